"""Gradescope's results.json. What a student sees at once comes from the run with no seed; the rest waits.

Every output is declared as text, since the site would otherwise render a student's HTML.
"""

from collections.abc import Iterable
from typing import Any

from warpbook.course.gradebook.models import Record
from warpbook.course.gradebook.scores import auto_score
from warpbook.course.gradescope.bundle import Bundle
from warpbook.judge.display import as_text, without_controls
from warpbook.labformat.cells import Cell, points
from warpbook.labformat.parse import text
from warpbook.student.client.protocol import Check, Result

Json = dict[str, Any]
_AT_ONCE, _LATER = "visible", "after_published"
_STATUS = {"pass": "passed", "fail": "failed"}
_LONGEST_OUTPUT = 20_000  # characters


def results(bundle: Bundle, visible: Result, graded: Record) -> Json:
    """Word the two runs of a submission. The score is before any late credit: Gradescope has its own dates."""
    scored = [_scored(cell, graded) for cell in bundle.counted]
    tests = [*map(_visible, visible.checks), *scored]
    if later := [note for note in (*graded.flags, *graded.notes) if note not in visible.notes]:
        tests.append(_test("Notes from the grader", later, _LATER))
    summary = [
        f"{bundle.edition.lab}, release {bundle.edition.number}. These are your results on the visible cases. "
        f"Your score out of {bundle.maximum:g} counts hidden cases too, and is shown when grades are published.",
        *bundle.left_out(),
        *visible.notes,
        *visible.errors,
    ]
    return _whole(round(sum(test.get("score", 0.0) for test in scored), 6), summary, tests)


def unreadable(problem: str) -> Json:
    """Word a submission with no notebook to grade. Without a score, the site would not show the student why."""
    lines = [f"This cannot be graded. {problem}", "Submit your notebook again."]
    return _whole(0.0, lines, [_test("The notebook", lines, _AT_ONCE) | {"status": "failed"}])


def _whole(score: float, summary: Iterable[str], tests: list[Json]) -> Json:
    formats = dict.fromkeys(("output_format", "test_output_format", "test_name_format"), "text")
    return {"score": score, "output": _plain(summary), **formats, "stdout_visibility": "hidden", "tests": tests}


def _visible(check: Check) -> Json:
    if check.status not in _STATUS:
        return _test(f"{check.exercise}: needs a GPU", [check.text], _AT_ONCE)
    return _test(f"{check.exercise}: visible cases", [check.text], _AT_ONCE) | {"status": _STATUS[check.status]}


def _scored(cell: Cell, record: Record) -> Json:
    verdict, score, worth = record.verdicts[cell["id"]], auto_score(cell, record), points(cell)
    if verdict.status == "needs-gpu":  # the emulator cannot run this answer
        waits = f"Its {worth:g} points are not in this score. Ask the staff to grade it on a GPU."
        return _test(f"{verdict.exercise}: not scored", [as_text(verdict), waits], _LATER) | {"tags": ["needs-gpu"]}
    test = _test(verdict.exercise, [as_text(verdict)], _LATER)
    return test | {"score": score, "max_score": worth, "status": _STATUS[verdict.status]}


def _test(name: str, lines: Iterable[str], visibility: str) -> Json:
    return {"name": name, "output": _plain(lines), "output_format": "text", "visibility": visibility}


def _plain(paragraphs: Iterable[str]) -> str:
    """Join paragraphs, without the characters that a database or a terminal would not take as text."""
    whole = text("\n\n".join(paragraphs))
    return without_controls(whole[:_LONGEST_OUTPUT]) + "\n[The rest is cut.]" * (len(whole) > _LONGEST_OUTPUT)
