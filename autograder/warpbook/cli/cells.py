"""The student's commands as calls in a notebook cell. They do nothing where a grader or the runner runs that cell."""

import os
from pathlib import Path

from warpbook.errors import UsageError


def login(address: str | None = None, allow_http: bool = False) -> None:
    """Remember your course's runner, and your token, which is asked for and stays out of the notebook."""
    if _at_home():
        from warpbook.cli.login import log_in

        log_in(address, allow_http, typed=True)


def run(notebook: str | Path | None = None, *, in_place: bool = False, lab: str = "", resume: str = "") -> None:
    """Run the notebook, as it was last saved, on the course's GPU."""
    if _at_home():
        from warpbook.cli.run import run_notebook

        run_notebook(_path(notebook), in_place, lab, resume)


def submit(notebook: str | Path | None = None, *, wait: bool = False, lab: str = "") -> None:
    """Hand the notebook in, as it was last saved. Run All runs this cell too."""
    if _at_home():
        from warpbook.cli.submit import submit_notebook

        submit_notebook(_path(notebook), wait, lab)


def status(lab: str | int = "") -> None:
    """Show your place in the queue, your submissions and your published grades."""
    if _at_home():
        from warpbook.cli.status import status as show

        show(str(lab))


def ranking(lab: str | int) -> None:
    """Show a lab's ranking, with your own line marked."""
    if _at_home():
        from warpbook.cli.ranking import ask_runner

        ask_runner(str(lab))


def _at_home() -> bool:
    return not (os.environ.get("WARPBOOK_GRADING") or os.environ.get("WARPBOOK_ON_RUNNER"))


def _path(notebook: str | Path | None) -> Path:
    """By default the notebook that this kernel was started for, or else the only one here."""
    if notebook is not None:
        return Path(notebook)
    # A run's copy holds the calling cell too, and is not where the student works.
    found = [path for path in sorted(Path().glob("*.ipynb")) if not path.stem.endswith("-run")]
    own = [path for path in found if path.name == Path(os.environ.get("JPY_SESSION_NAME", "")).name]
    if len(own or found) != 1:
        example = found[0].name if found else "01-cpu-inference.ipynb"
        raise UsageError(f'There is no telling which notebook is meant. Give its file, such as "{example}".')
    return (own or found)[0]
