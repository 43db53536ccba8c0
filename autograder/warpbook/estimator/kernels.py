"""Turns the time that each unit is busy, and the time of a block alone, into a launch's time."""

import math
from collections import defaultdict
from collections.abc import Iterable, Mapping

import numpy as np

from warpbook.compiler.architectures import Occupancy
from warpbook.compiler.cards import Card
from warpbook.estimator import caches, latency, multiprocessor, units, whole_card
from warpbook.estimator.remarks import wait_for
from warpbook.estimator.units import LOOSELY, Busy, Timed, combined
from warpbook.estimator.walking.flow import Loop
from warpbook.estimator.walking.walk import Walked

_L1_BESIDE_SHARED = 28 << 10  # what L1 keeps when shared memory takes all that it can
Stages = dict[Loop | None, Busy]  # for each outermost loop, and for the rest of the kernel


class Launch:
    """One walked launch on one card."""

    def __init__(self, walked: Walked, occupancy: Occupancy, shared_bytes: int, stack_bytes: int, card: Card) -> None:
        self.walked, self.occupancy, self._card = walked, occupancy, card
        sample = walked.sample
        self.blocks = math.prod(sample.grid)
        self._each = -(-self.blocks // card.multiprocessors)  # blocks, on the busiest multiprocessor
        self.resident = min(occupancy.blocks, self._each)
        self._clock = 1 / (card.clock_mhz * 1e3)  # in milliseconds
        l1_bytes = (card.architecture.shared_kilobytes << 10) + _L1_BESIDE_SHARED - occupancy.blocks * shared_bytes
        self.traffic = caches.traffic(walked.accesses, sample, self.resident, stack_bytes, l1_bytes, card)
        loops = [part for part in walked.flow.routines[walked.flow.entry] if isinstance(part, Loop)]
        self._loop_of = {i: loop for loop in loops for block in loop.blocks for i in block.code}

        runs = multiprocessor.runs_of(walked)
        costs = multiprocessor.costs_of(walked, runs, self.traffic, card)
        self._own: Stages = defaultdict(Busy)
        for block, found in costs.items():
            each_clock = runs[block] * self._clock * self._each / self.blocks
            for i, unit, clocks, remark in found:
                self._own[self._loop_of.get(i)].add(unit, i.line, clocks * each_clock, remark)
        self._one_block = float(multiprocessor.together(_total(self._own.values()).totals())) / self._each
        least = (threads * units.least_clocks(i, card) for block, threads in walked.lanes.items() for i in block.code)
        self.least_arithmetic = sum(least) * self._clock / card.multiprocessors  # milliseconds, at the peak rate
        at_once = min(1, self.resident / self._each)
        self._atomics = [
            share
            for stream in self.traffic.streams
            for share in whole_card.in_atomic_units(stream, sample, at_once, card)
        ]
        self._alone = [latency.alone(walked, runs, costs, self.traffic, cold, card) for cold in (False, True)]

    def timed(self, cached: Mapping[int, float], scale: float = 1) -> Timed:
        """Time the launch, with `scale` times its grid, given the share of each region that is in L2."""
        card, sample, waves = self._card, self.walked.sample, -(-self._each // self.resident)
        if self.blocks * max(1, scale) <= self.resident * card.multiprocessors:
            scale = 1
        working, busy = self._working(cached, waves)
        read = [(each.footprint[0], cached.get(each.region, 0)) for each in self.traffic.streams if not each.writes]
        warmth = sum(size * share for size, share in read) / max(1, sum(size for size, _ in read))
        alone = list(zip((warmth, 1 - warmth), self._alone, strict=True))
        larger = (card.large_block_turnaround_clocks - card.block_turnaround_clocks) * (sample.warps - 1) / 31
        turnaround = card.block_turnaround_clocks + larger
        unloaded = (turnaround + sum(share * each.clocks for share, each in alone)) * self._clock
        # A load from DRAM waits behind writes, the longer the more of the time that they take.
        writing = whole_card.written_to_dram(self.traffic, cached) / card.dram_write_gbs * 1e-6
        behind = sum(share * each.from_dram for share, each in alone) * card.dram_behind_writes_clocks * self._clock
        time = self._in_waves(float(np.average(unloaded, weights=sample.weights)), working)
        for _ in range(3):
            blocks = unloaded + behind * writing / time
            block = float(np.average(blocks, weights=sample.weights))
            time = (time + 2 * self._in_waves(block, working)) / 3

        starts = 1e-6 * self.blocks * max(1 / card.block_starts_per_ns, sample.warps / card.warp_starts_per_ns)
        filling = card.first_load_us * 1e-3 * (1 - warmth) * bool(read) + card.block_turnaround_clocks * self._clock
        total = max(
            block + combined(max(0, time * scale - block), starts * scale),  # the last block runs
            filling + working * scale,  # no unit has work until the first load has come
            np.max(blocks),
        )
        busy.add("block starts", 0, starts)
        waits = [(i, share * wait) for share, each in alone for i, wait in each.waits.items()]
        waiting = sum(wait for _, wait in waits)
        queued = block - float(np.average(unloaded, weights=sample.weights))
        bar = max(waves, np.max(blocks) / block) * ((waiting + turnaround * (1 - 1 / waves)) * self._clock + queued)
        for i, wait in waits:
            busy.add("latency", i.line, bar * wait / waiting, wait_for(i))
        busy.lines = {unit: {line: part * scale for line, part in lines.items()} for unit, lines in busy.lines.items()}
        return Timed(float(total) - card.block_turnaround_clocks * self._clock, busy)  # a launch's cost has one block

    def _working(self, cached: Mapping[int, float], waves: int) -> tuple[float, Busy]:
        """Give the time that the units would need if no warp ever had to wait, and the time of each."""
        shared: Stages = defaultdict(Busy)
        for accesses, unit, nanoseconds, remark in (
            *whole_card.in_l2(self.walked.accesses, self.traffic, cached, self._card),
            *whole_card.in_dram(self.traffic, cached, self._card),
            *self._atomics,
        ):
            i = accesses.instruction
            shared[self._loop_of.get(i)].add(unit, i.line, nanoseconds * 1e-6, remark)
        own, whole = _total(self._own.values()), _total(shared.values())
        # The first wave's blocks go from loop to loop together. Later blocks start at odd times, and mix the loops.
        stages = dict.fromkeys([*self._own, *shared])
        in_step = sum(_busiest(self._own.get(stage, Busy()), shared.get(stage, Busy())) for stage in stages)
        return in_step / waves + _busiest(own, whole) * (1 - 1 / waves), _total((own, whole))

    def _in_waves(self, block: float, working: float) -> float:
        """Time the busiest multiprocessor's blocks. One `block` alone already includes its own use of the units."""

        def wave(count: int) -> float:
            others = (working * count / self._each) ** LOOSELY - self._one_block**LOOSELY
            return float((block**LOOSELY + max(0, others)) ** (1 / LOOSELY))

        full, rest = divmod(self._each, self.resident)
        return full * wave(self.resident) + (wave(rest) if rest else 0)


def _total(parts: Iterable[Busy]) -> Busy:
    total = Busy()
    for part in parts:
        total.include(part)
    return total


def _busiest(own: Busy, shared: Busy) -> float:
    """Combine the times of a multiprocessor's units and of the whole card's."""
    return float(combined(multiprocessor.together(own.totals()), max(shared.totals().values(), default=0)))
