"""What a case of the corpus is, and the rule that holds a third of the cases out."""

import copy
import functools
import hashlib
import itertools
import math
import re
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from warpbook import cuda
from warpbook.compiler.interface import Properties
from warpbook.cuda.plan import Plan
from warpbook.cuda.recorder import Blank, record

SEED = "warpbook estimate 1"  # fixed before anything was timed

Launch = Callable[..., None]
Size = Callable[[int, int], int]  # chooses between a full size, and a small one for the emulator
Values = Callable[[np.random.Generator], NDArray[Any]]


@dataclass(frozen=True)
class Case:
    """One version of a job. `launch(*arguments)` does it, and the versions of a family can be compared."""

    family: str
    version: str
    launch: Launch
    arguments: tuple[Blank | int, ...]
    values: Mapping[int, Values] = field(default_factory=dict)  # by position: the arrays on which the time depends
    published: bool = False  # its time was known before the estimate was written, so it cannot be held out

    @property
    def name(self) -> str:
        return f"{self.family}: {self.version}"

    def plan(self, properties: Properties) -> Plan:
        return record(self.launch, self.arguments, properties)

    def arrays(self) -> dict[int, NDArray[Any]]:
        """The arrays on which the time depends, by position. Other floats are timed on normal values."""
        return {at: _drawn(draw, at) for at, draw in self.values.items()}

    def given(self) -> list[Any]:
        """The arguments for `warpbook.estimate`: those arrays, and a placeholder of its own for each other one."""
        arrays = self.arrays()
        return [arrays.get(at, copy.copy(argument)) for at, argument in enumerate(self.arguments)]


@functools.cache
def _drawn(draw: Values, seed: int) -> NDArray[Any]:
    return draw(np.random.default_rng(seed))


def held_out(cases: Iterable[Case]) -> set[str]:
    """The names of a third of each family, rounded up: those whose hashes come first."""
    chosen = set()
    unknown = sorted((case for case in cases if not case.published), key=lambda case: case.family)
    for _, family in itertools.groupby(unknown, lambda case: case.family):
        names = sorted(
            (case.name for case in family), key=lambda name: hashlib.sha256(f"{SEED} {name}".encode()).digest()
        )
        chosen |= set(names[: math.ceil(len(names) / 3)])
    return chosen


def digest(plan: Plan) -> str:
    """Tell one timed plan from another by its steps and its code, apart from comments and spacing."""
    texts = (text for source in plan.modules for text in (source.code, *source.options, *dict(source.headers).values()))
    code = re.sub(r"(?s)//[^\n]*|/\*.*?\*/|\s", "", "\n".join(texts))
    return hashlib.sha256((code + plan.model_dump_json(include={"arguments", "steps"})).encode()).hexdigest()[:10]


def floats(*shape: int) -> Blank:
    return Blank(shape, "float32")


def integers(*shape: int) -> Blank:
    return Blank(shape, "int32")


class Kernels:
    """The kernels of one .cu file of the corpus."""

    def __init__(self, file: str, *instances: str) -> None:
        self._code, self._instances = (Path(__file__).parent / file).read_text(), instances

    @functools.cached_property
    def module(self) -> cuda.RawModule:
        return cuda.RawModule(code=self._code, name_expressions=self._instances)

    def __call__(
        self, name: str, grid: Any, block: Any, *scalars: int, shared: int = 0, clears: int | None = None
    ) -> Launch:
        """A launch function that passes its arrays, then `scalars`. It first zeroes the array at `clears`."""
        assert name in self._instances or re.search(rf"\b{name}\b", self._code), name
        grid, block = (each if isinstance(each, tuple) else (each,) for each in (grid, block))

        def launch(*arrays: Any) -> None:
            if clears is not None:
                arrays[clears].fill(0)
            self.module.get_function(name)(grid, block, (*arrays, *scalars), shared)

        return launch


def family(
    name: str,
    arguments: tuple[Blank | int, ...],
    versions: Mapping[str, Launch],
    values: Mapping[int, Values] | None = None,
) -> list[Case]:
    return [Case(name, version, launch, arguments, values or {}) for version, launch in versions.items()]
