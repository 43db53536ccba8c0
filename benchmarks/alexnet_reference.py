"""Lab 11's library, taken from its solved notebook."""

import functools
import sys
from types import SimpleNamespace
from typing import Any

from warpbook.bundled import SOLUTIONS
from warpbook.course.cells import DEMO, has_tag
from warpbook.course.master import read_master
from warpbook.judge.lab import check_call
from warpbook.notebook.magics import piece_cell

LAB = SOLUTIONS / "11-implicit-gemm"


@functools.cache
def library() -> SimpleNamespace:
    """The variables that the cells which grading runs leave behind. `minidnn` can be imported afterwards."""
    sys.path.insert(0, str(LAB))
    variables: dict[str, Any] = {}
    for cell in read_master(LAB).cells:
        if cell.cell_type != "code" or has_tag(cell, DEMO) or check_call(cell.source):
            continue
        if cell.source.startswith("%%piece"):
            line, _, code = cell.source.removeprefix("%%piece").partition("\n")
            variables |= piece_cell(line, code)
        else:
            exec(compile(cell.source, f"{LAB.name}: {cell.id}", "exec"), variables)
    return SimpleNamespace(**variables)
