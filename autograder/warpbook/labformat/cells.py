"""What a cell of a lab is for. Cells are plain dictionaries here, since importing nbformat slows every worker."""

import hashlib
import re
from typing import Any, Literal

Cell = dict[str, Any]  # as nbformat 4.5 has it, with the source as one string
Notebook = dict[str, Any]

# An answer is code that checks judge. A written answer, in prose or code, and a task are marked by hand.
Role = Literal["lesson", "locked", "answer", "check", "written", "task"]

DEMO = "demo"
SOLUTION_ONLY = "solution-only"
RANKING = "ranking"  # the grade id of the task cell that takes the ranking's points
_NOTICE = re.compile(r"<!-- warpbook update: ([\w-]+) (\w+) -->")
_USE = re.compile(r"""^[ \t]*warpbook\.use\(\s*["']([^"'\n]+)["']\s*\)""", re.MULTILINE)


def role(cell: Cell) -> Role:
    marks = cell["metadata"].get("nbgrader", {})
    if marks.get("task"):
        return "task"
    if marks.get("solution"):
        return "written" if marks.get("grade") else "answer"
    if marks.get("grade"):
        return "check"
    return "locked" if marks.get("locked") else "lesson"


def points(cell: Cell) -> float | None:
    """Return a cell's points, or None if it is not scored."""
    return float(cell["metadata"]["nbgrader"]["points"]) if role(cell) in ("check", "written", "task") else None


def is_own(cell: Cell) -> bool:
    """Whether a cell of a repaired notebook holds the student's text, not the lab's."""
    return "warpbook" in cell["metadata"]


def has_tag(cell: Cell, tag: str) -> bool:
    return tag in cell["metadata"].get("tags", ())


def lesson_id(source: str) -> str:
    """Make the id of a cell with no grade id. It depends on the source alone, so it shows whether that was edited."""
    return "cell-" + digest(source)[:12]


def signed_notice(subject: str, body: str) -> str:
    """Make the source of a cell that `update` adds. Its last line tells it from a student's text."""
    return f"{body}\n\n<!-- warpbook update: {subject} {digest(' '.join(body.split()))[:12]} -->"


def notice_subject(source: str) -> str | None:
    """Return what a notice of `update` is about. None for any other cell, or a notice that was edited."""
    body, _, last = source.rstrip().rpartition("\n")
    mark = _NOTICE.fullmatch(last)
    return mark[1] if mark and signed_notice(mark[1], body).endswith(last) else None


def lab_used(source: str) -> str | None:
    """Return the lab that a cell names in `warpbook.use`."""
    match = _USE.search(source)
    return match[1] if match else None


def digest(*parts: str | bytes) -> str:
    total = hashlib.sha256()
    for part in parts:
        data = part.encode(errors="surrogatepass") if isinstance(part, str) else part
        total.update(len(data).to_bytes(8, "little"))
        total.update(data)
    return total.hexdigest()
