"""Printing. Names and messages come from users, so none is read as markup or as a terminal's control code."""

import sys
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

_LOGGED_STEPS = 10


def say(text: str = "") -> None:
    print(printable(text), flush=True)


def complain(text: str) -> None:
    print(printable(text), file=sys.stderr, flush=True)


def printable(text: str) -> str:
    encoding = sys.stdout.encoding or "utf-8"
    shown = "".join(c if c.isprintable() or c == "\n" else "?" for c in text)
    return shown.encode(encoding, errors="replace").decode(encoding)


def near(path: Path) -> str:
    """A path as the user would type it from here."""
    return str(path.relative_to(Path.cwd()) if path.is_relative_to(Path.cwd()) else path)


def counted(count: int, noun: str) -> str:
    return f"{count} {noun}{'' if count == 1 else 's'}"


def show_table(
    headings: Sequence[str], sections: Iterable[Iterable[Sequence[str]]], numeric: Sequence[str] = ()
) -> None:
    """A column that is empty throughout is left out."""
    from rich import box
    from rich.console import Console
    from rich.table import Table
    from rich.text import Text

    groups = [list(rows) for rows in sections]
    used = [place for place in range(len(headings)) if any(row[place] for rows in groups for row in rows)]
    table = Table(box=box.HORIZONTALS, show_edge=False, pad_edge=False, padding=(0, 1, 0, 0))
    for place in used:
        table.add_column(headings[place], justify="right" if headings[place] in numeric else "left", overflow="fold")
    for rows in groups:
        for row in rows:
            table.add_row(*(Text(printable(row[place])) for place in used))
        table.add_section()
    Console(width=None if sys.stdout.isatty() else 120).print(table)


@contextmanager
def progress(title: str, total: int) -> Iterator[Callable[..., None]]:
    """Gives a function to call for each step: a bar on a terminal, and a few lines in a log."""
    from rich import progress as bars
    from rich.console import Console

    console = Console(stderr=True)
    columns = (bars.TextColumn("{task.description}", markup=False), bars.BarColumn(), bars.MofNCompleteColumn())
    times = (bars.TimeElapsedColumn(), bars.TimeRemainingColumn())
    with bars.Progress(*columns, *times, console=console, refresh_per_second=2, disable=not console.is_terminal) as bar:
        task, done = bar.add_task(printable(title), total=total), 0

        def step(*_: object) -> None:
            nonlocal done
            done += 1
            bar.advance(task)
            if not console.is_terminal and (done == total or done % max(total // _LOGGED_STEPS, 1) == 0):
                complain(f"{title}: {done}/{total}")

        yield step
