"""Grades for Canvas and Moodle to import. Their cells take only numbers, so a grade that is not final stays empty."""

import html
import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from warpbook.course.export import csv_text
from warpbook.course.grades import Row
from warpbook.course.policy.rules import CourseRules
from warpbook.course.sites.matching import Directory
from warpbook.course.sites.rosters import is_canvas, people
from warpbook.course.sites.tables import Line, Table, key, number
from warpbook.errors import UsageError

_IDENTITY = ("Student", "ID", "SIS User ID", "SIS Login ID", "Integration ID", "Root Account", "Section")
_ASSIGNMENT = re.compile(r"(.*?) *\(\d+\)", re.DOTALL)
_POINTS = "    Points Possible"
_MOST_NAMES = 12


@dataclass(frozen=True)
class Sheet:
    text: str
    notices: tuple[str, ...]


def for_canvas(grades: Sequence[Row], roster: Directory, rules: CourseRules, sheet: Table | None) -> Sheet:
    """Only the labs' own columns are written, so an import leaves other assignments alone."""
    if sheet and not is_canvas(sheet):
        raise UsageError(f"{sheet.name} is not a Canvas gradebook: it lacks the column Student or ID.")
    worth = {row.lab: row.max_score for row in grades}
    rows = {(row.lab, row.student): row for row in grades}
    table = sheet or _roster_as_sheet(roster, dict.fromkeys(row.student for row in grades))
    identity = [name for name in _IDENTITY if name not in _IDENTITY[4:6] or table.column(name) is not None]
    columns = {lab: _canvas_column(table, lab, rules.lab(lab).canvas_column) for lab in worth}
    notices = list(table.notices)

    points = next((line for line in table.lines if key(line.at(table.column("Student"))) == key(_POINTS)), None)
    headings, maxima = [], {}
    for lab, column in columns.items():
        if column is not None and list(columns.values()).count(column) > 1:
            raise UsageError(f"Several labs fit {table.headings[column]!r}. Give each a canvas_column in course.toml.")
        headings.append(rules.lab(lab).canvas_column or lab if column is None else table.headings[column])
        maxima[lab] = _maximum(table, points, column) if points and points.at(column) else worth[lab]
        if sheet and column is None:
            notices.append(f"No column of {sheet.name} fits {lab}, so Canvas will offer to make an assignment for it.")
        notices += _scaled(lab, worth[lab], [maxima[lab]])

    lines: list[list[object]] = [[*identity, *headings], [_POINTS, *[""] * (len(identity) - 1), *maxima.values()]]
    matched = _matched(table, roster, notices) if sheet else {line: line.cells[3] for line in table.lines}
    for line, student in matched.items():
        cells: list[object] = [line.at(table.column(name)) for name in identity]
        for lab, column in columns.items():
            cells.append(_cell(rows.get((lab, student or "")), maxima[lab], line.at(column)))
        lines.append(cells)
    return Sheet(_as_csv(lines), (*notices, *_left_out(grades, set(matched.values()))))


def for_moodle(grades: Sequence[Row], roster: Directory, sheet: Table) -> Sheet:
    """One lab's worksheet, as it was but for the grades and the notes on lateness."""
    for name in ("Identifier", "Grade", "Maximum Grade"):
        if sheet.column(name) is None:
            raise UsageError(
                f"{sheet.name} is not a Moodle grading worksheet with points: it has no column {name!r}. "
                "Download the assignment's worksheet, with your language set to English."
            )
    grade, maximum = sheet.column("Grade"), sheet.column("Maximum Grade")
    comments, may_change = sheet.column("Feedback comments"), sheet.column("Grade can be changed")
    assert grade is not None
    rows, notices = {row.student: row for row in grades}, list(sheet.notices)
    matched = _matched(sheet, roster, notices)
    lines: list[list[object]] = [[*sheet.headings]]
    maxima, locked = [], []
    for line, student in matched.items():
        cells: list[object] = [*line.cells]
        if row := rows.get(student or ""):
            maxima.append(_maximum(sheet, line, maximum))
            cells[grade] = _cell(row, maxima[-1], line.at(grade))
            if comments is not None and row.status == "graded" and _is_ours(line.at(comments)):
                cells[comments] = html.escape(" ".join(row.timing), quote=False)
            if key(line.at(may_change)) == "no":
                locked.append(row.student)
        lines.append(cells)
    if grades:
        notices += _scaled(grades[0].lab, grades[0].max_score, maxima)
    if locked:
        notices.append(f"Moodle has locked these grades, and will not take ours: {listed(locked)}.")
    return Sheet(_as_csv(lines), (*notices, *_left_out(grades, set(matched.values()))))


def listed(names: Sequence[str]) -> str:
    return ", ".join(names[:_MOST_NAMES]) + f" and {len(names) - _MOST_NAMES} more" * (len(names) > _MOST_NAMES)


def _cell(row: Row | None, maximum: float, before: str) -> object:
    """What the site has stays where we have no work to go by, and where a student is excused."""
    if row is None or row.status == "missing" or before.upper() == "EX":
        return before if (value := number(before)) is None else value
    if row.status != "graded" or row.score is None:
        return ""
    return round(row.score * maximum / row.max_score if row.max_score and maximum else row.score, 4)


def _is_ours(comment: str) -> bool:
    """A note on lateness is replaced, since an extension may have undone it. A marker's comment stays."""
    ours = r"(<p>)?(Submitted late\b|The checkpoint \S+ \().*(of the points|added: \S+|no points|change them)\.(</p>)?"
    return not comment or re.fullmatch(ours, comment) is not None


def _maximum(table: Table, line: Line, column: int | None) -> float:
    value = number(line.at(column))
    if value is None or value < 0:
        raise UsageError(
            f"{table.name}, line {line.number}: the most points, {line.at(column)!r}, cannot be read as one number. "
            "Write it like 100.00."
        )
    return value


def _scaled(lab: str, worth: float, maxima: Iterable[float]) -> list[str]:
    others = sorted(set(maxima) - {worth, 0})
    return [f"{lab} has {worth:g} points here and {other:g} on the site, so its grades are scaled." for other in others]


def _roster_as_sheet(roster: Directory, students: Iterable[str]) -> Table:
    lines = []
    for place, student in enumerate(students):
        cells = (student, "", "", student, "")
        if member := roster.members.get(student):
            name = ", ".join(filter(None, (member.last_name, member.first_name))) or student
            cells = (name, member.canvas_id, member.student_number, student, member.section)
        lines.append(Line(place, cells))
    return Table("The roster", (*_IDENTITY[:4], "Section"), tuple(lines))


def _canvas_column(table: Table, lab: str, chosen: str) -> int | None:
    titles = {place: match[1] for place, text in enumerate(table.headings) if (match := _ASSIGNMENT.fullmatch(text))}
    exact = [at for at, title in titles.items() if key(chosen or lab) in (key(title), key(table.headings[at]))]
    if chosen and titles and not exact:
        raise UsageError(f"{table.name} has no assignment {chosen!r}, which is the canvas_column of {lab}.")
    digits, words = re.fullmatch(r"(\d*)(.*)", lab, re.DOTALL).groups()  # type: ignore[union-attr]
    numbered = rf"(?i)lab\W*0*{int(digits or -1)}\W*"
    fitting = exact or [
        at
        for at, title in titles.items()
        if re.fullmatch(numbered, title) or key(re.sub(f"{numbered}|^{digits}", "", title, count=1)) == key(words)
    ]
    if len(fitting) > 1:
        raise UsageError(
            f"{lab} fits several columns of {table.name}: {', '.join(table.headings[at] for at in fitting)}. "
            f"Name one as canvas_column under [labs.{lab}] in course.toml."
        )
    return fitting[0] if fitting else None


def _matched(sheet: Table, roster: Directory, notices: list[str]) -> dict[Line, str | None]:
    found = {line: (roster.of_row(cells), cells["name"] or cells["participant"]) for line, cells in people(sheet)}
    if unknown := [name for student, name in found.values() if student is None]:
        notices.append(f"In {sheet.name} but not on the roster, so left as they were: {listed(unknown)}.")
    return {line: student for line, (student, _) in found.items()}


def _left_out(grades: Sequence[Row], written: set[str | None]) -> list[str]:
    groups: dict[str, list[str]] = {}
    for row in grades:
        if row.student not in written:
            why = "" if row.status == "missing" else "not in the sheet, so not exported"
        else:
            why = {"graded": "", "missing": "nothing submitted, so no grade"}.get(
                row.status, f"{row.status}, so left empty"
            )
        if why:
            groups.setdefault(f"{row.lab}: {why}", []).append(row.student)
    return [f"{why}: {listed(names)}." for why, names in groups.items()]


def _as_csv(lines: Iterable[Iterable[object]]) -> str:
    return csv_text(lines, as_they_are=("-",))  # Moodle's word for no date is no formula, and it expects it back
