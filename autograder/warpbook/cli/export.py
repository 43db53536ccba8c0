import enum
import sys
from pathlib import Path
from typing import Annotated

import typer

from warpbook.cli.terminal import complain, counted
from warpbook.errors import UsageError


class Format(enum.StrEnum):
    csv = "csv"
    json = "json"


def export(
    format: Annotated[Format, typer.Option(case_sensitive=False)] = Format.csv,
    lab: Annotated[str | None, typer.Option("--lab", metavar="LAB", help="Default: every released lab.")] = None,
    output: Annotated[Path | None, typer.Option(metavar="FILE", help="Default: standard output.")] = None,
) -> None:
    """Write the grades, with accuracy and Op Time."""
    from warpbook.course.database import opened
    from warpbook.course.editions import choose_released, released_labs
    from warpbook.course.export import as_csv, as_json, rows
    from warpbook.course.layout import find_course, write_whole

    course = find_course()
    with opened(course.gradebook) as database:
        labs = released_labs(database) if lab is None else [choose_released(course, database, lab)]
        grades = [row for name in labs for row in rows(course, database, name)]
    text = as_csv(grades) if format is Format.csv else as_json(grades)
    if output is None:
        sys.stdout.buffer.write(text.encode())
    elif output.is_dir() or output.resolve() in (course.gradebook, course.root / "course.toml"):
        raise UsageError(f"The export cannot take the place of {output}. Name a file, such as grades.{format}.")
    else:
        # Without the byte order mark, Excel misreads names that are not ASCII.
        data = text.encode("utf-8-sig" if format is Format.csv and not text.isascii() else "utf-8")
        if output.exists() and not output.is_file():  # a device or a pipe, which must not be replaced
            output.write_bytes(data)
        else:
            write_whole(output.resolve(), data)
    if waiting := sum(row.status not in ("graded", "missing") for row in grades):
        complain(f"Not final yet: {counted(waiting, 'grade')} of {len(grades)}. The status of each says why.")
