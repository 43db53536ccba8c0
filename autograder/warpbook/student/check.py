"""What a lesson calls: use(), check(), and the tests that let later cells skip unsolved work."""

from __future__ import annotations

import atexit
import functools
import os
import sys
from pathlib import Path
from typing import TYPE_CHECKING, Any

from warpbook.bundled import SOLUTIONS
from warpbook.cuda import driver
from warpbook.errors import CheckFailed, Stopped, UsageError, wrapped

if TYPE_CHECKING:
    from warpbook.judge.answer.client import LocalAnswer
    from warpbook.judge.judging import Judge
    from warpbook.judge.verdict import CpuTime, OpTime, Verdict
    from warpbook.labformat.manifest import Manifest
    from warpbook.student.verdicts import Session

HOW_TO_GET_A_GPU = (
    "If your course has a runner, save the notebook and call warpbook.run() in a cell, or `warpbook run NOTEBOOK` in a "
    "terminal. Or open the lab on a machine with an NVIDIA card, such as a Colab GPU runtime. "
    "`warpbook doctor` says what this machine can run."
)

_judge: Judge | None = None


def use(lab: str) -> None:
    """Find the lab's exercises, and load %%cuda and %%cpp."""
    global _judge
    if shell := _shell():
        from warpbook.notebook import magics

        magics.register(shell)
    if _grading():
        return
    from warpbook.judge.judging import Judge
    from warpbook.judge.lab import load_lab

    folder = _folder_of(lab)
    # A lab's own source has no stored outputs: its hidden oracles stand in, and with no seed no hidden case runs.
    loaded = load_lab(folder, hidden=(folder / "hidden.py").exists(), name=lab)
    earlier, _judge = _judge, Judge(loaded, card=next(iter(driver.cards()), None))
    atexit.register(_judge.close)
    if os.name == "posix" and any(each.needs.compiler for each in loaded.exercises.values()):
        _judge.executors.emulator.start_early()
    if shell:
        _session(shell).use(folder)
    if earlier:
        earlier.close()
        if earlier.lab.name == lab:
            _judge.verdicts = earlier.verdicts


def check(name: str, *answers: Any) -> None:
    """Judge an answer on the visible cases and show the verdict. Raises CheckFailed if it fails."""
    if _grading():
        return
    try:
        verdict = current_judge().verdict(name, [_local(answer) for answer in answers])
    except KeyboardInterrupt:
        raise Stopped(
            f"The check of {name} did not finish.\nIf it seemed endless, look for a loop that never reaches its limit."
        ) from None
    _show(verdict.model_copy(update={"notes": (*verdict.notes, *_how_to_rerun(name, answers))}))
    if verdict.status == "fail":
        _stop(verdict)
    elif verdict.status == "needs-gpu" and not driver.cards():
        _show_estimates(name, answers)


def last_case(name: str) -> tuple[Any, ...]:
    """The arguments of the visible case that the latest check failed on, for `observe` or for a call of the answer."""
    if _grading():
        raise UsageError("Grading runs the checks outside the notebook, so there is no last case.")
    judge = current_judge()
    if failed := judge.failed_case(name):
        return failed[0].call_arguments(failed[1])
    verdict = judge.verdicts.get(name)
    why = (
        "It has not been checked yet." if not verdict else "Its latest check did not fail on a case that can be rerun."
    )
    raise UsageError(f"{name} has no failing case. {why}")


def passed(*names: str) -> bool:
    """Whether the latest check of each exercise passed. If not, it says so."""
    if _grading():
        return False
    judge = current_judge()
    verdicts = {name: judge.verdicts.get(judge.lab.exercise(name).name) for name in names}
    waiting = [name for name, verdict in verdicts.items() if not verdict or verdict.status != "pass"]
    if waiting:
        checks = f"checks of {', '.join(waiting[:-1])} and {waiting[-1]} pass"
        print(f"Run this cell again when the {checks if waiting[1:] else f'check of {waiting[0]} passes'}.")
    return not waiting


def has_gpu() -> bool:
    """Whether kernels run on a GPU. If not, it says how to get one."""
    found = bool(driver.cards())
    if not found:
        print(wrapped(f"This cell needs a GPU, and kernels here run on the emulator. {HOW_TO_GET_A_GPU}"))
    return found


def can_estimate() -> bool:
    """Whether `warpbook.estimate` works on this machine. If not, it says why."""
    from warpbook.estimator import unavailable

    if reason := unavailable():
        print(wrapped(f"There is no estimate here. {reason} warpbook.observe still counts what a kernel does."))
    return not reason


def op_times(name: str, answer: Any, **sizes: Any) -> tuple[OpTime, ...]:
    """Return the judge's Op Times of a launch function on an exercise's timed cases, with some sizes replaced."""
    from warpbook.judge.failure import Failure, NeedsGpu

    try:
        return current_judge().op_times(name, _local(answer), sizes)
    except Failure as failure:
        raise CheckFailed(failure.message) from None
    except NeedsGpu as reason:
        raise UsageError(f"{reason} {HOW_TO_GET_A_GPU}") from None


def cpu_times(name: str) -> tuple[CpuTime, ...]:
    """Return what the latest check of a speed exercise measured, for each timed case whose outputs were right."""
    if _grading():
        return ()
    judge = current_judge()
    return judge.cpu_times.get(judge.lab.exercise(name).name, ())


def _how_to_rerun(name: str, answers: tuple[Any, ...]) -> list[str]:
    failed = current_judge().failed_case(name)
    if not failed or failed[2].tells in ("code", "unsolved"):
        return []
    variables = shell.user_ns if (shell := _shell()) else {}
    names = (each for each, value in variables.items() if value is answers[0] and not each.startswith("_"))
    line = failed[0].rerun_line(next(names, getattr(answers[0], "__name__", "answer")))
    return [f"To run this case again, in a cell of its own: {line}"] if line else []


def _local(answer: Any) -> LocalAnswer:
    from warpbook.judge.answer.client import LocalAnswer
    from warpbook.notebook import stale

    if not (shell := _shell()):
        return LocalAnswer(answer)
    cells = stale.watch(shell)
    return LocalAnswer(answer, cells.guard(cells.names_of(answer)))


def _grading() -> bool:
    """Whether the grader runs this notebook. It has its own judge, outside this process."""
    return bool(os.environ.get("WARPBOOK_GRADING"))


def _shell() -> Any:
    return sys.modules["IPython"].get_ipython() if "IPython" in sys.modules else None


def current_judge() -> Judge:
    if _judge is None:
        raise UsageError("No lab is loaded. Run the notebook's first code cell, which calls warpbook.use().")
    return _judge


def _folder_of(lab: str) -> Path:
    here = Path.cwd()
    if (here / "exercises.py").exists() and (here.name == lab or (here / f"{lab}.ipynb").exists() or _fetched() == lab):
        return here
    folders = [folder for above in (here, *here.parents) for folder in (above, above / "labs")] + [SOLUTIONS]
    for folder in folders:
        if os.path.exists(folder / lab / "exercises.py"):  # noqa: PTH110 - Path.exists raises in an unreadable folder
            return folder / lab
    known = sorted({path.parent.name for folder in (here.parent, SOLUTIONS) for path in folder.glob("*/exercises.py")})
    raise UsageError(
        f"Cannot find the lab {lab!r}: there is no exercises.py for it in {here} or a folder above. "
        f"Keep the notebook in the lab's folder, or get its files with warpbook.fetch({lab!r}, YOUR_COURSES_ADDRESS)."
        f"{' Labs found: ' + ', '.join(known) + '.' if known else ''}"
    )


def _fetched() -> str | None:
    """Return the lab whose files are in this folder, whatever the folder and the notebook are called."""
    return manifest.lab if (manifest := _manifest()) else None


def _manifest() -> Manifest | None:
    from warpbook.labformat.manifest import MANIFEST, read_manifest

    try:
        return read_manifest(Path(MANIFEST))
    except (OSError, UsageError):
        return None


def _is_optional(name: str) -> bool:
    """Whether the release in this folder gives the exercise's check no points."""
    from warpbook.labformat.cells import points

    cells = manifest.notebook["cells"] if (manifest := _manifest()) else []
    return any(cell["id"] == f"check-{name}" and points(cell) == 0 for cell in cells)


def _show(verdict: Verdict) -> None:
    from warpbook.judge.display import as_html, as_text

    if verdict.status == "needs-gpu":
        pending = "Its points are pending until it is graded on one."
        note = "It is optional, and has no points of its own." if _is_optional(verdict.exercise) else pending
        verdict = verdict.model_copy(update={"notes": (*verdict.notes, f"{note} {HOW_TO_GET_A_GPU}")})
    if not _shell():
        print(as_text(verdict))
        return
    from IPython.display import display

    result = _session(_shell()).record(verdict, current_judge().lab.exercise(verdict.exercise).parts).model_dump()
    display({"text/html": as_html(verdict), "text/plain": as_text(verdict)}, metadata={"warpbook": result}, raw=True)


def _show_estimates(name: str, answers: tuple[Any, ...]) -> None:
    """Show a timed check's estimates. Its verdict is already shown and recorded, so they cannot change it."""
    from warpbook.judge.kinds.timed import TimedExercise

    exercise = current_judge().lab.exercise(name)
    if not isinstance(exercise, TimedExercise) or os.environ.get("NBGRADER_VALIDATING"):
        return
    from warpbook.student.estimates import beside_pending_points

    try:
        shown = beside_pending_points(exercise.of, _local(answers[0]))
    except KeyboardInterrupt:
        raise Stopped(f"The estimate did not finish. The verdict of {name} stands.") from None
    if not _shell():
        print(shown["text/plain"])
        return
    from IPython.display import display

    display(shown, raw=True)


def _stop(verdict: Verdict) -> None:
    """Raise CheckFailed. nbgrader's Validate shows the error and no other output, so there it holds the verdict."""
    name = verdict.exercise
    if not os.environ.get("NBGRADER_VALIDATING"):
        where = "Run All stops here, unless this exercise is optional."
        raise CheckFailed(f"{name} does not pass yet. The verdict above says why.\n{where}")
    from warpbook.judge.display import as_text
    from warpbook.student.progress import skipped_exercises

    if name not in skipped_exercises(Path(f"{current_judge().lab.name}.ipynb")):
        raise CheckFailed(as_text(verdict))


@functools.cache
def _session(shell: Any) -> Session:
    from warpbook.student.verdicts import Session

    return Session(shell)
