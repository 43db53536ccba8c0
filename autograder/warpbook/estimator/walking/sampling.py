"""Chooses the blocks of a launch that are walked, and how many others each stands for."""

import itertools
import math
from dataclasses import dataclass

import numpy as np

from warpbook.compiler.interface import Dim3
from warpbook.estimator.walking.registers import WARP, Value

_LANES, _FEWEST_BLOCKS, _MOST_BLOCKS = 3072, 6, 48
_STANDARD_ERROR = 0.1


@dataclass(frozen=True)
class Sample:
    grid: Dim3
    block: Dim3
    places: tuple[Dim3, ...]
    weights: Value  # for each place; they add up to the grid's size
    # The first places are traced through the caches: one in the middle, then its neighbour along each of these axes.
    axes: tuple[int, ...]

    @property
    def traced(self) -> int:
        return 1 + len(self.axes)

    @property
    def warps(self) -> int:
        """In one block."""
        return -(-math.prod(self.block) // WARP)

    @property
    def lanes(self) -> int:
        return len(self.places) * self.warps * WARP

    def is_enough(self, work: Value) -> bool:
        """Say whether the mean of some work, given for each warp, is known well enough from this many blocks."""
        each, shares = work.reshape(len(self.places), -1).sum(axis=1), self.weights / self.weights.sum()
        inner = shares > shares.max() / 2  # an edge differs from the rest, and has its own weight for that
        error = each[inner].std() / math.sqrt(inner.sum())
        return len(self.places) == math.prod(self.grid) or bool(error <= _STANDARD_ERROR * (each @ shares))

    def special_registers(self) -> dict[str, Value]:
        block, thread = np.divmod(np.arange(self.lanes), self.warps * WARP)
        lane, (x, y, _) = thread % WARP, self.block
        found = {"LANEID": lane, "EQMASK": 1 << lane, "LTMASK": (1 << lane) - 1, "LEMASK": (2 << lane) - 1}
        found |= {"GEMASK": ~found["LTMASK"], "GTMASK": ~found["LEMASK"]}
        for axis, (name, index) in enumerate(zip("XYZ", (thread % x, thread // x % y, thread // (x * y)), strict=True)):
            found |= {f"TID.{name}": index, f"CTAID.{name}": np.array(self.places)[block, axis]}
        return {f"SR_{name}": value.astype(np.uint32) for name, value in found.items()}

    def threads(self) -> Value:
        """Mark the lanes that hold a thread. A block's last warp may not be full."""
        return np.arange(self.lanes) % (self.warps * WARP) < math.prod(self.block)


def sample_of(grid: Dim3, block: Dim3, larger: int = 1) -> Sample:
    """Take the first block, some from each far edge, where a bounds check idles threads, and some of the rest."""
    size = min(max(_LANES // math.prod(block), _FEWEST_BLOCKS), _MOST_BLOCKS) * larger
    axes = tuple(axis for axis in range(3) if grid[axis] > 1)
    middle = [_middle(length) for length in grid]
    probes = [_place(middle), *(_place([at + (n == axis) for n, at in enumerate(middle)]) for axis in axes)]
    if (total := math.prod(grid)) <= size:
        places = list(dict.fromkeys([*probes, *map(_place, map(list, itertools.product(*map(range, grid))))]))
        return Sample(grid, block, tuple(places), np.ones(total), axes)

    def edges(place: Dim3) -> tuple[bool, ...]:
        return tuple(place[axis] == grid[axis] - 1 for axis in axes)

    random, first = np.random.default_rng(0), (0, 0, 0)
    chosen, shares = [*probes, first, _place([length - 1 for length in grid])], {}
    for edge in itertools.product((False, True), repeat=len(axes)):
        shares[edge] = math.prod(1 if last else grid[axis] - 1 for axis, last in zip(axes, edge, strict=True))
        if shares[edge] < total / 50:
            continue
        have = sum(edges(place) == edge for place in chosen if place != first)
        count = max(max(1, round((size - 2) * shares[edge] / total)) - have, 0)
        spread = [
            np.full(count, length - 1)
            if length == 1 or edge[axes.index(axis)]
            else random.permutation(
                (np.arange(count) + random.uniform(0.3, 0.7, count)) * (length - 1) // max(count, 1)
            )
            for axis, length in enumerate(grid)
        ]
        chosen += [_place(list(place)) for place in zip(*spread, strict=True)]
    places = list(dict.fromkeys(chosen))
    kinds = [None if place == first and place != probes[0] else edges(place) for place in places]
    votes = [1 / len(probes) if place in probes else 1 for place in places]  # neighbours are much alike
    totals = {kind: sum(vote for vote, other in zip(votes, kinds, strict=True) if other == kind) for kind in kinds}
    weights = np.array(
        [1 if kind is None else shares[kind] * vote / totals[kind] for kind, vote in zip(kinds, votes, strict=True)]
    )
    return Sample(grid, block, tuple(places), weights * total / weights.sum(), axes)


def _middle(length: int) -> int:
    """Choose an index near the middle that begins a run, if blocks share their data in runs of a small length."""
    half = max(0, (length - 2) // 2)
    return half - half % next((run for run in (6720, 480, 48, 4) if 8 * run <= length), 1)


def _place(indices: list[int]) -> Dim3:
    x, y, z = map(int, indices)
    return x, y, z
