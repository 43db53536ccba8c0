from pathlib import Path
from typing import Annotated

import typer

from warpbook.cli.terminal import counted, near, say


def init(directory: Annotated[Path, typer.Argument(metavar="DIR", help="A new or empty folder.")]) -> None:
    """Make an nbgrader course with a copy of every lab."""
    from warpbook.course.creation import create_course
    from warpbook.course.labfiles import lab_names
    from warpbook.course.layout import SEED, SETTINGS

    existed = (directory / SETTINGS).exists()
    course = create_course(directory)
    labs = lab_names(course.solutions)
    say(f"{'Completed the' if existed else 'Made a'} course in {course.root}, with {counted(len(labs), 'lab')}.")
    say(f"Hidden cases are drawn from the secret in {near(course.root / SEED)}. Back it up with the gradebook.")
    say(f"Next, in that folder: warpbook release {labs[0] if labs else 'LAB'}")
