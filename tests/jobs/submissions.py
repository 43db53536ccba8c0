"""A small lab, and submissions to it, written as lists of cells."""

from warpbook.jobs.job import Cell, Job, Limits

EXERCISES = """
from warpbook.judge import Case, Exact, FunctionExercise, Input, KernelExercise, Output

shared = dict(
    arguments=lambda n: {"y": Output((n,)), "x": Input((n,))},
    tolerance=Exact(),
    limits={"n": (1, 1000)},
    groups={"all": 1},
    cases=[Case("five numbers", {"n": 5}, group="all")],
    hidden_kinds=["more numbers"],
)
EXERCISES = [
    FunctionExercise(name="double", oracle=lambda x: 2 * x, **shared),
    FunctionExercise(name="negate", oracle=lambda x: -x, **shared),
]
"""
WITH_A_KERNEL = 'EXERCISES.append(KernelExercise(name="twice", oracle=lambda x: 2 * x, **shared))'  # needs a compiler
HIDDEN = """
from exercises import EXERCISES
from warpbook.judge import Case, Hidden

# hidden-secret
cases = [Case("more numbers", {"n": 777}, group="all")]
HIDDEN = {exercise.name: Hidden(cases=cases) for exercise in EXERCISES}
"""

SETUP = "import os, sys, time, subprocess"
DOUBLE = "def double(x):\n    return 2 * x"
NEGATE = "def negate(x):\n    return -x"
KERNEL = "__global__ void twice_kernel(float* y, const float* x, int n) { if (threadIdx.x < n) y[threadIdx.x] = %s; }"
TWICE = "def twice(y, x):\n    twice_kernel((1,), (1024,), (y, x, x.size))"


def check(name, exercise=None):
    return Cell(id=f"check-{name}", check=(exercise or name, (name,)))


def kernel(value="2 * x[threadIdx.x]", top=""):
    source = f"{top}\n{KERNEL % value}"
    return f"from warpbook import cuda\ntwice_kernel = cuda.RawKernel({source!r}, 'twice_kernel')"


def job(*cells, seed=None, sandbox=True, private=(), **limits):
    """A cell is its source, or an id and a source. The first kind is named by its place, from 0."""
    named = [(str(place), cell) if isinstance(cell, str) else cell for place, cell in enumerate(cells)]
    exercises = EXERCISES + WITH_A_KERNEL * (TWICE in cells)
    return Job(
        lab="90-small",
        lab_files={"exercises.py": exercises.encode(), "hidden.py": HIDDEN.encode(), "table.csv": b"1,2\n"},
        cells=[
            Cell(id="setup", source=SETUP),
            *(cell if isinstance(cell, Cell) else Cell(id=cell[0], source=cell[1]) for cell in named),
        ],
        seed=seed,
        sandbox=sandbox,
        private=[str(path) for path in private],
        limits=Limits(**limits),
    )


def statuses(outcome):
    return {name.removeprefix("check-"): verdict.status for name, verdict in outcome.verdicts.items()}


def text(outputs):
    return "".join(
        output.get("text", "") + output.get("data", {}).get("text/plain", "") + "".join(output.get("traceback", ""))
        for output in outputs
    )
