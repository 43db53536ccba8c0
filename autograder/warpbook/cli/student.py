"""A student's commands: doctor, install, lab, check, and those that talk to the runner."""

import importlib.util
import os
import shlex
import subprocess
import sys
from pathlib import Path
from typing import Annotated

import typer

from warpbook import bundled
from warpbook.cli.arguments import (
    course_root,
)
from warpbook.errors import MachineError, UsageError, require_posix
from warpbook.terminal import complain, counted, say, show_table


def doctor() -> None:
    """Say what this machine can run, and how to get the rest."""
    from warpbook.tools.doctor import findings

    found = list(findings())
    words = {"ok": "ok", "absent": "absent", "broken": "BROKEN"}
    # A cause and its fix go below the table, where a command in them is not wrapped.
    below = [each for each in found if each.state == "broken" or (each.state == "absent" and "`" in each.detail)]
    lines = [
        (each.topic, words[each.state], "\n".join(each.labs), "See below." if each in below else each.detail)
        for each in found
    ]
    show_table(("What", "State", "Used in", "Detail"), [lines])
    for each in below:
        say(f"\n{each.topic}: {each.detail}")
    if any(each.state == "broken" for each in found):
        raise typer.Exit(1)
    partly = any(each.state == "absent" and each.labs for each in found)
    rest = ", apart from the parts that use what is absent." if partly else ". What is absent is optional."
    say(f"\nThis machine can run the labs{rest}")


def install(
    extras: Annotated[list[str] | None, typer.Argument(metavar="[EXTRA]...", help="Such as staff or halide.")] = None,
) -> None:
    """Install the packages for this machine's GPU, and those of any extras."""
    from warpbook.tools import install as packages

    packages.install(extras or (), retry=True)


def lab(context: typer.Context) -> None:
    """Open JupyterLab on a list of the labs, with your progress.

    Other options, such as --no-browser, are passed on to it.
    """
    if importlib.util.find_spec("jupyterlab") is None:
        raise MachineError("JupyterLab is not installed. Run `warpbook install`.")
    folder = _labs_folder(Path.cwd())
    complain(f"Opening {folder} in JupyterLab. Stop it with Ctrl-C.")
    os.chdir(folder)  # formgrader reads a course's settings from here
    # The environment may not be activated, and a notebook's kernel and shell commands have to find it.
    path = os.pathsep.join([str(Path(sys.executable).parent), os.environ.get("PATH", os.defpath)])
    variables = os.environ | {"PATH": path} | _authoring(folder)
    # jsonschema would spend seconds on this optional grammar, which none of Jupyter's schemas uses.
    start = "import sys; sys.modules['rfc3987_syntax'] = None; from jupyterlab.labapp import main; sys.exit(main())"
    command = [sys.executable, "-c", start, *_landing(folder, context.args), *_shell(context.args), *context.args]
    if sys.platform == "win32":  # whose exec returns to the prompt while the server runs
        raise typer.Exit(subprocess.call(command, env=variables))
    os.execve(sys.executable, command, variables)


def _authoring(folder: Path) -> dict[str, str]:
    """In a course, return the variable that adds Jupyter's settings for editing a lab's source as a notebook."""
    if not (folder / "course.toml").is_file() or importlib.util.find_spec("jupytext") is None:
        return {}
    folders = [os.environ.get("JUPYTER_CONFIG_PATH"), str(bundled.PACKAGE / "course" / "templates" / "jupyter")]
    return {"JUPYTER_CONFIG_PATH": os.pathsep.join(filter(None, folders))}


def _shell(options: list[str]) -> list[str]:
    """Return the option that keeps the PATH in terminals. With its output redirected, Jupyter starts login shells."""
    if sys.platform == "win32" or sys.stdout.isatty() or any("terminado_settings" in option for option in options):
        return []
    return [f"--ServerApp.terminado_settings=shell_command={shlex.quote(os.environ.get('SHELL') or 'sh')}"]


def _landing(folder: Path, options: list[str]) -> list[str]:
    """Return the option that opens the index. There is none in a course, or if the caller has chosen a page."""
    from warpbook.student.index import write_index

    index = None if (folder / "course.toml").is_file() else write_index(folder)
    chosen = any("default_url" in option or option.endswith(".ipynb") for option in options)
    return [f"--LabApp.default_url=/lab/tree/{index.name}"] if index and not chosen else []


def _labs_folder(here: Path) -> Path:
    if course := course_root():
        return course
    if _is_a_lab(here):
        return here.parent
    for folder in (here, here / "labs", here / "release", bundled.SOLUTIONS.parent / "labs"):
        if any(map(_is_a_lab, folder.glob("*"))):
            return folder
    if not bundled.SOLUTIONS.is_dir() or (here / "labs").exists():
        raise UsageError(f"There are no labs in {here}. Change to the folder that holds them, and run this again.")

    from warpbook.course.release.build import write_lab
    from warpbook.labformat.lab_files import lab_names

    complain(f"Writing a copy of the labs for you to work in, in {here / 'labs'} ...")
    for name in lab_names(bundled.SOLUTIONS):
        write_lab(bundled.SOLUTIONS / name, here / "labs" / name)
    return here / "labs"


def _is_a_lab(folder: Path) -> bool:
    return os.access(folder / "exercises.py", os.R_OK) and any(folder.glob("*.ipynb"))


def check(notebook: Annotated[Path, typer.Argument(metavar="NOTEBOOK", help="In its lab's folder.")]) -> None:
    """Run a notebook as the grader does, on the visible cases."""
    require_posix()
    from warpbook.jobs.notebook.outputs import errors
    from warpbook.jobs.run import run_job
    from warpbook.judge.display import as_text
    from warpbook.labformat.parse import text
    from warpbook.student.check_notebook import notebook_job
    from warpbook.student.progress import skipped_exercises
    from warpbook.student.verdicts import remember_run

    job, repairs = notebook_job(notebook)
    complain(f"Running {notebook}, with {counted(sum(bool(cell.check) for cell in job.cells), 'check')} ...")
    outcome = run_job(job)
    remember_run(notebook.resolve().parent, [cell.source for cell in job.cells], outcome.verdicts.values())
    options = skipped_exercises(notebook)
    skipped = [cell for cell, each in outcome.verdicts.items() if each.exercise in options and each.status == "fail"]
    for cell in job.cells:
        if cell.check:
            verdict = outcome.verdicts[cell.id]
            say(f"{verdict.exercise} is optional, and not attempted" if cell.id in skipped else as_text(verdict))
        for error in errors(outcome.outputs.get(cell.id, [])):
            say(f"Cell {cell.id} raised {text(error['ename'])}: {text(error['evalue'])}")
    for note in (*repairs, *outcome.notes):
        say(f"Note: {note}")
    statuses = [verdict.status for cell, verdict in outcome.verdicts.items() if cell not in skipped]
    waiting = f", {statuses.count('needs-gpu')} waiting for a GPU" if "needs-gpu" in statuses else ""
    say(f"\n{statuses.count('pass')} passed, {statuses.count('fail')} failed{waiting}. Grading adds hidden cases.")
    if "fail" in statuses:
        raise typer.Exit(1)


def login(
    address: Annotated[str | None, typer.Argument(metavar="[ADDRESS]", help="Default: the last one.")] = None,
    allow_http: Annotated[bool, typer.Option("--allow-http", help="Send the token unencrypted.")] = False,
) -> None:
    """Remember your course's runner, and your token, which is asked for."""
    from warpbook.student.client.commands import log_in

    log_in(address, allow_http, typed=sys.stdin.isatty())


def run(
    notebook: Annotated[Path, typer.Argument(metavar="NOTEBOOK")],
    in_place: Annotated[
        bool, typer.Option("--in-place", help="Put the outputs in NOTEBOOK itself, after a backup.")
    ] = False,
    lab: Annotated[str, typer.Option("--lab", metavar="LAB", help="Default: the one that the notebook names.")] = "",
    resume: Annotated[str, typer.Option(metavar="ID", help="Fetch an earlier run, and start none.")] = "",
) -> None:
    """Run a whole notebook on the course's GPU, and bring back its outputs and files."""
    from warpbook.student.client.commands import run_notebook

    if not run_notebook(notebook, in_place, lab, resume):
        raise typer.Exit(1)


def submit(
    notebook: Annotated[Path, typer.Argument(metavar="NOTEBOOK")],
    wait: Annotated[bool, typer.Option("--wait", help="Stay for the verdicts on the visible cases.")] = False,
    lab: Annotated[str, typer.Option("--lab", metavar="LAB", help="Default: the one that the notebook names.")] = "",
) -> None:
    """Hand a notebook in to the course's runner, and get a receipt."""
    from warpbook.student.client.commands import submit_notebook

    if not submit_notebook(notebook, wait, lab):
        raise typer.Exit(1)


def status(
    lab: Annotated[str, typer.Argument(metavar="[LAB]", help="Also show its verdicts, and fetch its feedback.")] = "",
) -> None:
    """Show your place in the runner's queue, your submissions, and your published grades."""
    from warpbook.student.client.commands import show_status

    show_status(lab)
