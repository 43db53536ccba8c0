"""Whether a failure is the machine's: cells that are known to be right run in the same sandbox."""

import re
from collections.abc import Iterable

from warpbook.cuda import emulator
from warpbook.errors import MachineError
from warpbook.jobs import outputs
from warpbook.jobs.job import Cell, Limits
from warpbook.jobs.session import Session
from warpbook.judge.exercises import KernelExercise
from warpbook.judge.lab import Lab
from warpbook.judge.sandbox.launching import Kind, Sandbox

_COMPILES = re.compile(r"%%cuda|%%cpp|RawKernel|RawModule")
_KERNEL = Cell(
    id="kernel",
    source="""
from warpbook import cuda
y = cuda.zeros((1,), "float32")
cuda.RawKernel("#include <mma.h>\\n__global__ void one(float* y) { *y = 1; }", "one")((1,), (1,), (y,))
assert cuda.asnumpy(y)[0] == 1
""",
)
_DATA = Cell(
    id="data",
    source="""
from warpbook import nets
for network in (nets.mlp, nets.cnn):
    network.weights(), network.test_set()
""",
)
_compiled_in: set[Kind | None] = set()


def prepare(lab: Lab, cells: Iterable[Cell]) -> None:
    """Build the emulator's runtime if the job may need it: a sandbox can only read it."""
    if _compile(cells) or any(isinstance(exercise, KernelExercise) for exercise in lab.exercises.values()):
        emulator.prepare()


def require_compiler(cells: Iterable[Cell], sandbox: Sandbox) -> None:
    """A compiler that fails in the sandbox alone looks, from a cell, like a student's compile error."""
    if _compile(cells) and sandbox.kind not in _compiled_in:
        _require([_KERNEL], sandbox)
        _compiled_in.add(sandbox.kind)


def require_everything(sandbox: Sandbox) -> None:
    """For a cell that raised MachineError, which a student can do too."""
    emulator.prepare()
    _require([_DATA, _KERNEL], sandbox)


def _compile(cells: Iterable[Cell]) -> bool:
    return any(_COMPILES.search(cell.source) for cell in cells)


def _require(cells: list[Cell], sandbox: Sandbox) -> None:
    with sandbox:
        session = Session(sandbox, Limits(), None)
        for cell in cells:
            failures = [error["evalue"] for error in outputs.errors(session.run(cell))] + session.notes
            if failures:
                raise MachineError(f"A cell that is known to be right fails in this machine's sandbox. {failures[0]}")
