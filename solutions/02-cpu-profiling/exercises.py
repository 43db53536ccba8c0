"""The exercises of lab 02. No check measures anything, so a score is the same on every machine.

Formulas are tried on the recorded measurements, on the model processor, and on arbitrary test inputs. Their oracles
would be the answers, so the checks compare with stored outputs.
"""

import runpy
from collections.abc import Callable, Sequence
from pathlib import Path

import numpy as np

from warpbook.judge import Case, Close, Exact, FunctionExercise, Input, Output, Question

# By their paths, since the judge does not run in the lab's folder.
_LAB = runpy.run_path(str(Path(__file__).with_name("perceptron_lab.py")))
RECORDED, MODEL = _LAB["recording"](), _LAB["model_columns"]()

MIX_COLUMNS = ("images", "instructions", "loads", "stores", "branches")
SWEEP_COLUMNS = ("set_mhz", "seconds", "instructions", "cycles", "joules")
ROWS = {"rows": (1, 100)}
FORMULA = Close(relative=1e-6)
ARBITRARY = "arbitrary test inputs"
Draw = Callable[[np.random.Generator, tuple[int, ...]], np.ndarray]


def rows_of(columns: dict, names: Sequence[str]) -> Draw:
    """A table's own rows, repeated if more are wanted."""
    return lambda random, shape: np.resize(np.column_stack([columns[name] for name in names]), shape)


def arbitrary(*ranges: tuple[float, float], whole: Sequence[int] = ()) -> Draw:
    """Each column is drawn from a range of its own."""

    def draw(random: np.random.Generator, shape: tuple[int, ...]) -> np.ndarray:
        table = random.uniform(*zip(*ranges, strict=True), shape)
        table[:, list(whole)] = table[:, list(whole)].round()
        return table

    return draw


def table_to(*outputs: str, columns: int) -> Callable[[int], dict]:
    return lambda rows: (
        {name: Output((rows,), "float64") for name in outputs} | {"table": Input((rows, columns), "float64")}
    )


def row_had(*names: str) -> Callable[..., str]:
    def explain(index: tuple[int, ...], got: np.ndarray, table: np.ndarray) -> str:
        return f"There, {', '.join(f'{name} = {value:.6g}' for name, value in zip(names, table[index], strict=True))}."

    return explain


calls = Question(name="calls", hint="Count the calls in one turn of each loop, and multiply by the number of turns.")

_shares = RECORDED["tables"]["stages"]["share"]
any_speedup = arbitrary((0, 1), (1, 50))
speedup = FunctionExercise(
    name="speedup",
    through="perceptron_checks:each_row",
    arguments=table_to("speedup", columns=2),
    tolerance=FORMULA,
    limits=ROWS,
    cases=[
        Case(
            "the recorded profile's three stages",
            {"rows": len(_shares)},
            values=rows_of({"share": _shares, "factor": [10] * len(_shares)}, ["share", "factor"]),
        ),
        Case("all or nothing", {"rows": 2}, values=rows_of({"share": [0, 1], "factor": [4, 4]}, ["share", "factor"])),
        Case(ARBITRARY, {"rows": 5}, values=any_speedup),
    ],
    hidden_kinds=[f"more {ARBITRARY}"],
    explain=row_had("share", "factor"),
    hint="Call the old time 1. Work out the new time from its two parts, and divide the old time by it.",
)

OVERHEAD_COLUMNS = ("plain", "profiled", "calls")
any_overhead = arbitrary((0.01, 1), (1.1, 9), (1e3, 1e8), whole=[2])
overhead = FunctionExercise(
    name="overhead",
    through="perceptron_checks:each_row",
    arguments=table_to("nanoseconds", columns=3),
    tolerance=FORMULA,
    limits=ROWS,
    cases=[
        Case("the recorded times", {"rows": 1}, values=rows_of(RECORDED["tables"]["overhead"], OVERHEAD_COLUMNS)),
        Case(ARBITRARY, {"rows": 5}, values=any_overhead),
    ],
    hidden_kinds=[f"more {ARBITRARY}"],
    explain=row_had(*OVERHEAD_COLUMNS),
    hint="Only the extra time is the profiler's. A second is 1e9 nanoseconds.",
)

loops = Question(name="loops", hint="Read the recorded loops, not your own. Each line but a label is one instruction.")

_mix = RECORDED["tables"]["mix"]
any_mix = arbitrary((1, 500), (1e8, 1e9), (1e6, 4e7), (1e6, 3e7), (1e5, 2e7), whole=range(5))
mix = FunctionExercise(
    name="mix",
    through="perceptron_checks:mix",
    arguments=table_to("per_image", "memory_share", "branch_share", columns=5),
    tolerance=FORMULA,
    limits=ROWS,
    cases=[
        Case("the recorded counts", {"rows": len(_mix["images"])}, values=rows_of(_mix, MIX_COLUMNS)),
        Case(ARBITRARY, {"rows": 5}, values=any_mix),
    ],
    hidden_kinds=[f"more {ARBITRARY}"],
    explain=row_had(*MIX_COLUMNS),
    hint="Shares are fractions of the instructions, not percentages. Loads and stores are both memory operations.",
)

growth = Question(name="growth", hint="The work is proportional to inputs * classes. Divide by MNIST's.")
lines = Question(name="lines", hint="A line holds 16 floats. How many floats apart are two turns of the inner loop?")


def weights(classes: int, inputs: int, rate: float) -> dict:
    shape = (classes, inputs)
    return {"new_w": Output(shape), "w": Input(shape), "gradients": Input(shape), "rate": rate}


def in_order(evidence: object) -> str | None:
    if evidence.facts["in order"] is not True:
        return "But the weights are not visited in the order in which they lie in memory. Which loop is the inner one?"
    return None


update_rows = FunctionExercise(
    name="update_rows",
    through="perceptron_checks:update_rows",
    arguments=weights,
    tolerance=Close(relative=1e-6, absolute=1e-5),
    limits={"classes": (1, 100), "inputs": (1, 3072)},
    cases=[
        Case("a small matrix", {"classes": 3, "inputs": 5, "rate": 0.5}),
        Case("a tall matrix", {"classes": 9, "inputs": 2, "rate": 0.125}),
        Case("long rows", {"classes": 4, "inputs": 131, "rate": 0.25}),
    ],
    hidden_kinds=["MNIST's shape", "odd sizes", "one weight"],
    require=in_order,
    hint="The weight of class c and input k is w[c * inputs + k]. Neighbours in memory differ in k.",
)

any_sweep = arbitrary((400, 5000), (0.1, 3), (1e9, 9e9), (1e9, 9e9), (1, 90), whole=[0, 2, 3])
model_sweep = rows_of(MODEL, SWEEP_COLUMNS)
_rates = len(MODEL["set_mhz"])
rates = FunctionExercise(
    name="rates",
    through="perceptron_checks:rates",
    arguments=table_to("ipc", "ghz", "watts", columns=5),
    tolerance=FORMULA,
    limits=ROWS,
    cases=[
        Case("the model processor", {"rows": _rates}, values=model_sweep),
        Case(ARBITRARY, {"rows": 5}, values=any_sweep),
    ],
    hidden_kinds=[f"more {ARBITRARY}"],
    explain=row_had(*SWEEP_COLUMNS),
    hint="Each is one column divided by another. Work out ghz from the cycles: set_mhz is only what was asked for.",
)


def any_choice(random: np.random.Generator, shape: tuple[int, ...]) -> np.ndarray:
    """At least one row takes less than a second."""
    table = any_sweep(random, shape)
    table[random.integers(len(table)), 1] = 0.5
    return table


def just_in_time(random: np.random.Generator, shape: tuple[int, ...]) -> np.ndarray:
    """The best row takes exactly a second."""
    table = any_sweep(random, shape)
    table[table[:, 4].argmin(), 1] = 1
    return table


least_energy = FunctionExercise(
    name="least_energy",
    through="perceptron_checks:least_energy",
    arguments=lambda rows, deadline: {
        "set_mhz": Output((), "float64"),
        "table": Input((rows, 5), "float64"),
        "deadline": deadline,
    },
    tolerance=Exact(),
    limits=ROWS,
    cases=[
        Case("the model processor, in no hurry", {"rows": _rates, "deadline": 60.0}, values=model_sweep),
        Case("the model processor, in a hurry", {"rows": _rates, "deadline": 0.75}, values=model_sweep),
        Case("arbitrary rows in no order", {"rows": 20, "deadline": 2.0}, values=any_choice),
        Case("a row that takes exactly the deadline", {"rows": 6, "deadline": 1.0}, values=just_in_time),
    ],
    hidden_kinds=["more arbitrary rows", "another row that takes exactly the deadline"],
    hint="Keep the rows that meet the deadline, find the one with the least joules, and return its set_mhz.",
)

EXERCISES = [calls, speedup, overhead, loops, mix, growth, lines, update_rows, rates, least_energy]
