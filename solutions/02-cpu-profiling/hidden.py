"""The oracles and hidden cases of lab 02, and the answers to its questions."""

import exercises
import numpy as np

from warpbook.judge import Case, Hidden

SOME = {"rows": range(11, 30)}
MORE = f"more {exercises.ARBITRARY}"


def speedup(table: np.ndarray) -> np.ndarray:
    share, factor = table.T
    return 1 / (1 - share + share / factor)


def overhead(table: np.ndarray) -> np.ndarray:
    plain, profiled, calls = table.T
    return (profiled - plain) / calls * 1e9


def mix(table: np.ndarray) -> tuple[np.ndarray, ...]:
    images, instructions, loads, stores, branches = table.T
    return instructions / images, (loads + stores) / instructions, branches / instructions


def rates(table: np.ndarray) -> tuple[np.ndarray, ...]:
    _, seconds, instructions, cycles, joules = table.T
    return instructions / cycles, cycles / seconds / 1e9, joules / seconds


def least_energy(table: np.ndarray, deadline: float) -> np.ndarray:
    in_time = table[table[:, 1] <= deadline]
    return in_time[in_time[:, 4].argmin(), 0]


def loop_facts() -> dict[str, float]:
    """From the recording itself, so that they stay right when it is made again."""

    def instructions(flags: str) -> list[list[str]]:
        loops = exercises.RECORDED["loops"][flags]
        return [[line["text"] for line in loop["lines"] if not line["text"].endswith(":")] for loop in loops]

    (plain,) = instructions("-O0")
    (packed,) = [loop for loop in instructions("-O3") if any(text.startswith("mulps") for text in loop)]
    floats = 4 * sum(text.startswith("mulps") for text in packed)
    return {
        "calls in a turn at -O0": sum(text.startswith("call") for text in plain),
        "calls in a turn at -O3": sum(text.startswith("call") for text in packed),
        "gradients in a turn at -O3": floats,
        "instructions for each gradient at -O3": len(packed) / floats,
    }


HIDDEN = {
    "calls": Hidden(answer={"get, from forward": 15_680, "set, from forward": 10, "index, from update": 23_520}),
    "speedup": Hidden(
        oracle=speedup,
        cases=[Case(MORE, SOME, values=exercises.any_speedup)],
        mistakes={"the new time, as a share of the old": lambda table: 1 / speedup(table)},
    ),
    "overhead": Hidden(oracle=overhead, cases=[Case(MORE, SOME, values=exercises.any_overhead)]),
    "loops": Hidden(answer=loop_facts()),
    "mix": Hidden(oracle=mix, cases=[Case(MORE, SOME, values=exercises.any_mix)]),
    "growth": Hidden(answer={"EMNIST": 6.2, "CIFAR-10": 3072 / 784, "CIFAR-100": 30_720 / 784}),
    "lines": Hidden(answer={"along a row": 2, "down a column": 32}),
    "update_rows": Hidden(
        oracle=lambda w, gradients, rate: w - rate * gradients,
        cases=[
            Case("MNIST's shape", {"classes": 10, "inputs": 784, "rate": 2**-10}),
            Case("odd sizes", {"classes": range(11, 30, 2), "inputs": range(65, 200, 2), "rate": 0.75}),
            Case("one weight", {"classes": 1, "inputs": 1, "rate": 2.0}),
        ],
        mistakes={"a step up the gradient, not down it": lambda w, gradients, rate: w + rate * gradients},
    ),
    "rates": Hidden(oracle=rates, cases=[Case(MORE, SOME, values=exercises.any_sweep)]),
    "least_energy": Hidden(
        oracle=least_energy,
        cases=[
            Case("more arbitrary rows", SOME | {"deadline": 1.5}, values=exercises.any_choice),
            Case(
                "another row that takes exactly the deadline", SOME | {"deadline": 1.0}, values=exercises.just_in_time
            ),
        ],
    ),
}
