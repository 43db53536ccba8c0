from pathlib import Path
from typing import Annotated

import typer

from warpbook.cli.terminal import complain, counted, say

Encoding = Annotated[str | None, typer.Option(metavar="NAME", help="Of the CSV file, if it is guessed wrongly.")]


def roster(
    file: Annotated[Path, typer.Argument(metavar="FILE", help="From Canvas, Moodle or Gradescope; CSV or xlsx.")],
    encoding: Encoding = None,
) -> None:
    """Add the students of a roster, and update those who are known."""
    from warpbook.course.layout import find_course
    from warpbook.course.sites.rosters import import_roster
    from warpbook.course.sites.sheets import listed

    done = import_roster(find_course(), file, encoding)
    total = counted(len(done.added) + len(done.changed) + len(done.unchanged), "student")
    say(f"{total}: {len(done.added)} new, {len(done.changed)} changed, {len(done.unchanged)} unchanged.")
    for title, names in (("New", done.added), ("Changed", done.changed), ("Not in this file, and kept", done.absent)):
        if names:
            say(f"{title}: {listed(names)}.")
    for notice in done.notices:
        complain(notice)
