"""The labs' own kernels: lab 04's, the convolutions of labs 08 and 09, and every setting of lab 09's sweep."""

import functools
import itertools
from collections.abc import Iterator
from typing import Any

from convolution import both_layers
from convolution_references import references
from solved_cells import run_cell

from estimate_corpus.cases import Case, Size, floats
from warpbook.bundled import SOLUTIONS
from warpbook.course.master import read_master
from warpbook.cuda.cublas import gemmEx
from warpbook.judge.lab import check_call
from warpbook.labformat.cells import DEMO, has_tag

SWEEP = "sweep, layer"
_LABS = ("08-convolution", "09-conv-optimizations")  # the contest's reference changes too often to keep a time
_SWEPT = "09 conv_layers"
_STRIPS, _GROUPS = (2, 10, 17, 34), (2, 4)  # the lesson's choices
_DEFAULTS = {1: (10, 4), 2: (17, 4)}  # by layer


def memory_lab(size: Size) -> Iterator[Case]:
    """Each joins the family of its job, at that family's size."""
    lab, solved = "04-gpu-memory", {}
    for cell in read_master(SOLUTIONS / lab).cells:
        runs = cell.cell_type == "code" and not has_tag(cell, DEMO) and not check_call(cell.source)
        if runs:
            run_cell(lab, cell, solved)
    side, rows = size(6144, 64), size(1 << 15, 8)
    square, matrix = floats(side, side), floats(rows, 512)
    batch, inputs, outputs = size(10_000, 16), size(784, 32), size(128, 16)
    layer = (floats(batch, outputs), floats(batch, inputs), floats(outputs, inputs), floats(outputs))
    for job, name, arguments in (
        ("bias", "add_bias", (square, square, floats(side))),
        ("transpose", "transpose", (square, square)),
        ("transpose", "transpose_tiled", (square, square)),
        ("transpose", "transpose_fast", (square, square)),
        ("row reduction", "row_sums", (floats(rows), matrix)),
        ("row reduction", "row_maxima", (floats(rows), matrix)),
        ("sum", "total", (floats(1), floats(size(1 << 23, 1 << 11)))),
        ("softmax", "softmax", (matrix, matrix)),
        ("smoothing", "smooth", (matrix, matrix, 10)),
        ("linear layer", "linear_tiled", layer),
    ):
        yield Case(job, f"04 {name}", solved[name], arguments)

    def by_cublas(y: Any, x: Any, w: Any, b: Any) -> None:
        y[...] = b
        gemmEx("T", "N", outputs, batch, inputs, 1, w, inputs, x, inputs, 1, y, outputs)

    yield Case("linear layer", "a copy of the bias, and cuBLAS", by_cublas, layer)


def convolutions(size: Size) -> Iterator[Case]:
    found = list(references(_LABS))
    for layer, given in enumerate(both_layers(size(10_000, 1)), start=1):
        arguments = tuple(floats(*array.shape) for array in given.values())
        for each in found:
            if each.name != _SWEPT:
                yield Case(f"convolution, layer {layer}", each.name, each.launch, arguments, published=True)
                continue
            for setting in itertools.product(_STRIPS, _GROUPS):
                launch, version = functools.partial(each.launch, setting=setting), "strip {}, group {}".format(*setting)
                yield Case(f"{SWEEP} {layer}", version, launch, arguments, published=setting == _DEFAULTS[layer])


FAMILIES = (memory_lab, convolutions)
