import enum
import sys
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from warpbook.cli.roster import Encoding
from warpbook.cli.terminal import complain, counted
from warpbook.errors import UsageError

if TYPE_CHECKING:
    from warpbook.course.layout import Course


class Format(enum.StrEnum):
    csv = "csv"
    json = "json"
    canvas = "canvas"
    moodle = "moodle"


def export(
    format: Annotated[Format, typer.Option(case_sensitive=False)] = Format.csv,
    lab: Annotated[str | None, typer.Option("--lab", metavar="LAB", help="Default: every released lab.")] = None,
    sheet: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Canvas's gradebook or Moodle's worksheet, to fill in.")
    ] = None,
    output: Annotated[Path | None, typer.Option(metavar="FILE", help="Default: standard output.")] = None,
    encoding: Encoding = None,
) -> None:
    """Write the grades: with accuracy and Op Time, or for Canvas or Moodle to import."""
    from datetime import UTC, datetime

    from warpbook.course.database import opened
    from warpbook.course.editions import choose_released, released_labs
    from warpbook.course.export import as_csv, as_json
    from warpbook.course.grades import rows
    from warpbook.course.layout import find_course
    from warpbook.course.policy.checking import doubts
    from warpbook.course.policy.marking import save_policy
    from warpbook.course.policy.totals import with_totals
    from warpbook.course.sites import sheets
    from warpbook.course.sites.matching import directory
    from warpbook.course.sites.rosters import HEADINGS
    from warpbook.course.sites.tables import read_table

    if sheet and format in (Format.csv, Format.json):
        raise UsageError("--sheet goes with --format canvas or --format moodle.")
    if sheet is None and format is Format.moodle:
        raise UsageError(
            "Moodle numbers students anew for each assignment. Download its grading worksheet, and give it as --sheet."
        )
    course, table = find_course(), read_table(sheet, HEADINGS, encoding) if sheet else None
    with opened(course.gradebook) as database:
        labs = released_labs(database) if lab is None else [choose_released(course, database, lab)]
        if format is Format.moodle and len(labs) != 1:
            raise UsageError("A Moodle worksheet is for one lab. Say which, with --lab.")
        grades = [row for name in labs for row in rows(course, database, name)]
        notices = [
            notice
            for name in labs
            for notice in (*doubts(course, database, name), *save_policy(course, database, name))
        ]
        roster = directory(database, also=[row.student for row in grades])

    if format in (Format.csv, Format.json):
        if lab is None:
            grades = with_totals(course.settings, grades, datetime.now(UTC))
        text = as_csv(grades) if format is Format.csv else as_json(grades)
        if waiting := sum(row.status not in ("graded", "missing") for row in grades):
            notices.append(f"Not final yet: {counted(waiting, 'grade')} of {len(grades)}. The status of each says why.")
    else:
        if table and format is Format.moodle:
            filled = sheets.for_moodle(grades, roster, table)
        else:
            filled = sheets.for_canvas(grades, roster, course.settings, table)
        text, notices = filled.text, [*notices, *filled.notices]
    _write(course, text, format, output)
    for notice in dict.fromkeys(notices):
        complain(notice)


def _write(course: "Course", text: str, format: Format, output: Path | None) -> None:
    from warpbook.course.layout import write_whole

    if output is None:
        sys.stdout.buffer.write(text.encode())
        return
    example = "grades.json" if format is Format.json else "grades.csv"
    if output.is_dir() or output.resolve() in (course.gradebook, course.root / "course.toml"):
        raise UsageError(f"The export cannot take the place of {output}. Name a file, such as {example}.")
    if output.suffix.lower() in (".xlsx", ".xls", ".ods"):
        raise UsageError(f"The export is text, which a spreadsheet would not open as {output}. Name it {example}.")
    # Without the byte order mark, Excel misreads names that are not ASCII.
    data = text.encode("utf-8" if format is Format.json or text.isascii() else "utf-8-sig")
    if output.exists() and not output.is_file():  # a device or a pipe, which must not be replaced
        output.write_bytes(data)
    else:
        write_whole(output.resolve(), data)
