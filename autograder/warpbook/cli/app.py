"""The commands, in the order of --help."""

from typing import Annotated

import typer

from warpbook import __version__
from warpbook.cli import check, demo, doctor, export, grade, init, lab, release

app = typer.Typer(add_completion=False, no_args_is_help=True, pretty_exceptions_enable=False, rich_markup_mode="rich")

_PANELS = {
    "For anyone": (demo.demo, doctor.doctor, lab.lab),
    "For students": (check.check,),
    "For instructors": (init.init, release.release, grade.grade, export.export),
}
for _panel, _commands in _PANELS.items():
    for _command in _commands:
        _passes_on = {"allow_extra_args": True, "ignore_unknown_options": True} if _command is lab.lab else {}
        app.command(rich_help_panel=_panel, context_settings=_passes_on)(_command)


def _show_version(asked: bool) -> None:
    if asked:
        print(f"warpbook {__version__}")
        raise typer.Exit


@app.callback()
def _warpbook(
    version: Annotated[
        bool, typer.Option("--version", help="Show the version.", callback=_show_version, is_eager=True)
    ] = False,
) -> None:
    """A course in GPU inference as JupyterLab notebooks, and the autograder that goes with it."""
