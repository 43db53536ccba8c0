"""Turns the counts of one launch into the time that each unit is busy, and those into the launch's time."""

import math
from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from warpbook.compiler.architectures import Occupancy
from warpbook.compiler.cards import Card
from warpbook.estimator import caches, latency, units
from warpbook.estimator.caches import Stream
from warpbook.estimator.units import ARITHMETIC, Busy, Unit
from warpbook.estimator.walking.contents import CONSTANT, LOCAL, SHARED
from warpbook.estimator.walking.flow import Block
from warpbook.estimator.walking.memory import Accesses
from warpbook.estimator.walking.registers import WARP, Value
from warpbook.estimator.walking.requests import LINE, SECTOR
from warpbook.estimator.walking.sass import Instruction
from warpbook.estimator.walking.walk import Walked

# Units overlap, but not perfectly. Times combine as a norm of this order: two that are equally busy take 26% longer.
OVERLAP = 3
_L1_BESIDE_SHARED = 28 << 10  # what L1 keeps when shared memory takes all that it can
_WHOLE_CARD: tuple[Unit, ...] = ("L2", "DRAM", "atomics", "block starts")


@dataclass(frozen=True)
class Timed:
    milliseconds: float
    busy: Busy


def combined(*times: float) -> float:
    return float(sum(each**OVERLAP for each in times) ** (1 / OVERLAP))


class Launch:
    """One walked launch on one card."""

    def __init__(self, walked: Walked, occupancy: Occupancy, shared_bytes: int, stack_bytes: int, card: Card) -> None:
        self.walked, self.occupancy, self._card = walked, occupancy, card
        sample = walked.sample
        self.blocks = math.prod(sample.grid)
        self._each = -(-self.blocks // card.multiprocessors)  # blocks, on the busiest multiprocessor
        self.resident = min(occupancy.blocks, self._each)
        self._clock = 1 / (card.clock_mhz * 1e3)  # in milliseconds
        self._spread = self._clock * self._each / self.blocks  # from all blocks' clocks to that multiprocessor's time
        l1_bytes = (card.architecture.shared_kilobytes << 10) + _L1_BESIDE_SHARED - occupancy.blocks * shared_bytes
        self.traffic = caches.traffic(walked.accesses, sample, self.resident, l1_bytes, card)
        self._stack_missed = 1 - float(caches.survives(stack_bytes * sample.warps * WARP * self.resident, l1_bytes))
        self._busy = Busy()
        self.least_arithmetic = 0.0  # milliseconds, for its floating-point work at the peak rate
        self._instructions = self._count_instructions()
        for accesses in walked.accesses:
            self._count_in_multiprocessor(accesses)
        self._count_l2()
        for stream in self.traffic.streams:
            self._count_atomics(stream)
        starts = max(self.blocks / card.block_starts_per_ns, self.blocks * sample.warps / card.warp_starts_per_ns)
        self._busy.add("block starts", 0, starts * 1e-6)
        self._latencies = [latency.latency(walked, self._memory_clocks(cold), card) for cold in (False, True)]

    def timed(self, cached: Mapping[int, float], scale: float = 1) -> Timed:
        """Time the launch, with `scale` times its grid, given the share of each region that is in L2."""
        busy, streams = Busy(), self.traffic.streams
        busy.lines.update(self._busy.lines)
        busy.remarks.update(self._busy.remarks)
        self._count_dram(busy, cached)
        read = [(stream.footprint[0], cached.get(stream.region, 0)) for stream in streams if not stream.writes]
        warmth = sum(size * share for size, share in read) / max(1, sum(size for size, _ in read))
        warm, cold = self._latencies
        clocks = warmth * warm.clocks + (1 - warmth) * cold.clocks
        clocks = clocks + self._card.block_turnaround_clocks
        weights, waves = self.walked.sample.weights, -(-self._each // self.resident)
        block = float(np.average(clocks, weights=weights)) * self._clock
        for share, each in ((warmth, warm), (1 - warmth, cold)):
            for i, wait in each.waits.items():
                busy.add("latency", i.line, share * wait * waves * self._clock, _waits_for(i))

        totals = defaultdict[Unit, float](float, busy.totals())
        computing = max(totals["instruction issue"], *(totals[unit] for unit in ARITHMETIC))
        own = combined(computing, totals["L1 and shared memory"], totals["constant memory"])
        shared = max(totals[unit] for unit in _WHOLE_CARD)
        full, rest = divmod(self._each, self.resident)
        time = sum(
            count * combined(block, own * blocks / self._each, shared * blocks / self._each)
            for count, blocks in ((full, self.resident), (rest > 0, rest))
        )
        # No launch ends before its longest block does.
        heaviest = self._instructions.max() / np.average(self._instructions, weights=weights)
        longest = combined(float(clocks.max()) * self._clock, own * heaviest / self._each)
        if longest > time:
            busy.lines["latency"] = {
                line: part * longest / totals["latency"] for line, part in busy.lines["latency"].items()
            }
        if scale != 1 and self.blocks * max(1, scale) > self.resident * self._card.multiprocessors:
            busy.lines = {
                unit: {line: part * scale for line, part in lines.items()} for unit, lines in busy.lines.items()
            }
            time *= scale
        return Timed(max(time, longest), busy)

    def _count_instructions(self) -> Value:
        """Count issue slots and arithmetic. Returns each sampled block's instructions."""
        card, sample = self._card, self.walked.sample
        visits: dict[Block, list[Value]] = defaultdict(list)
        for block, turns in self.walked.path:
            visits[block].append(turns)
        instructions = np.zeros(len(sample.places))
        for block, turns_of_each in visits.items():
            turns = np.sum(turns_of_each, axis=0).reshape(len(sample.places), -1).sum(axis=1)
            instructions += turns * len(block.code)
            warps, threads = float(turns @ sample.weights), self.walked.lanes[block]
            idle = f"only {threads / warps:.3g} of a warp's 32 lanes are active" if threads < 24 * warps else ""
            for i in block.code:
                self._busy.add("instruction issue", i.line, warps / card.issue_rate * self._spread, idle)
                if pipe := units.pipe_of(i, card):
                    self._busy.add(pipe[0], i.line, warps * pipe[1] * self._spread, idle)
                    self.least_arithmetic += threads * units.least_clocks(i, card) * self._clock / card.multiprocessors
        return instructions

    def _pipe_clocks(self, accesses: Accesses) -> float:
        """Give the clocks for which all of an instruction's requests hold their multiprocessors' memory."""
        card, requests, wavefronts = self._card, accesses["requests"], accesses["wavefronts"]
        if accesses.region == CONSTANT:
            return wavefronts / card.constant_rate
        if accesses.region != SHARED:
            return max(wavefronts / card.l1_rate, accesses["lines"] / card.l1_line_rate)
        if accesses.kind != "atomic":
            return wavefronts / card.shared_rate
        apart, together = card.shared_atomic_rate, card.shared_same_address_atomic_rate
        if "CAST" in accesses.instruction.modifiers:
            apart, together = card.shared_float_atomic_rate, card.shared_same_address_float_atomic_rate
        return WARP * (requests / apart + (wavefronts - requests) / (WARP - 1) * (1 / together - 1 / apart))

    def _count_in_multiprocessor(self, accesses: Accesses) -> None:
        unit: Unit = "constant memory" if accesses.region == CONSTANT else "L1 and shared memory"
        self._busy.add(unit, accesses.instruction.line, self._pipe_clocks(accesses) * self._spread, _pattern(accesses))

    def _missed(self, accesses: Accesses) -> float:
        if accesses.region == LOCAL:
            return self._stack_missed if accesses.kind == "load" else 1
        return self.traffic.missed.get(accesses, 0)

    def _count_l2(self) -> None:
        """Count what passes between the multiprocessors and L2. Reads and writes have their own wires."""
        card, parts = self._card, defaultdict[bool, list[tuple[Accesses, float]]](list)
        for accesses in self.walked.accesses:
            sectors, lines = (accesses[name] * self._missed(accesses) for name in ("sectors", "lines"))
            if accesses.kind == "load":
                nanoseconds = max(sectors * SECTOR / card.l2_read_gbs, lines / card.l2_scattered_loads_per_ns)
                clocks = sectors * SECTOR / card.l2_read_rate
            else:
                partial = accesses["partial"]
                nanoseconds = (sectors - partial) * SECTOR / card.l2_write_gbs + partial / card.l2_partial_stores_per_ns
                nanoseconds = max(nanoseconds, lines / card.l2_scattered_stores_per_ns)
                clocks = sectors * SECTOR / card.l2_write_rate
            parts[accesses.kind == "load"].append((accesses, max(nanoseconds * 1e-6, clocks * self._spread)))
        sums = [sum(time for _, time in part) for part in parts.values()]
        for accesses, time in (each for part in parts.values() for each in part):
            if time:
                self._busy.add("L2", accesses.instruction.line, time * combined(*sums) / sum(sums), _pattern(accesses))

    def _count_atomics(self, stream: Stream) -> None:
        """Count L2's atomic units: all of them together, or the one that has the most contended line."""
        card, sample = self._card, self.walked.sample
        atomics = [each for each in stream.accesses if each.kind == "atomic"]
        events = [(pattern.contention, base, turns) for each in atomics for _, pattern, base, turns in each.history]
        if not events:
            return
        warp, line, sectors, most = np.concatenate([found for found, _, _ in events], axis=1)
        line = line + np.concatenate([np.full(found.shape[1], base // LINE) for found, base, _ in events])
        block = warp // sample.warps
        weights = np.concatenate([turns[found[0]] for found, _, turns in events]) * sample.weights[block]
        serial = weights * np.maximum(
            most / card.same_address_atomics_per_ns, sectors * (WARP / 4) / card.same_line_atomics_per_ns
        )
        spread = weights * np.maximum(
            most / card.scattered_atomics_per_ns, sectors * (WARP / 4) / card.coalesced_atomics_per_ns
        )
        lines, numbers = np.unique(line, return_inverse=True)
        users = np.bincount(np.unique(numbers * len(sample.places) + block) // len(sample.places), minlength=len(lines))
        common = np.bincount(numbers, serial)[users > len(sample.places) * 0.75]
        hottest = max(common.max(initial=0), serial.sum() / max(1, stream.footprint[1]))
        remark = "many threads update the same few addresses, one after another" if hottest > spread.sum() else ""
        requests = sum(each["lines"] for each in atomics)
        for each in atomics:
            time = max(hottest, spread.sum()) * 1e-6 * each["lines"] / requests
            self._busy.add("atomics", each.instruction.line, time, remark)

    def _count_dram(self, busy: Busy, cached: Mapping[int, float]) -> None:
        card, streams = self._card, self.traffic.streams
        written = sum(stream.footprint[0] for stream in streams if stream.writes) * SECTOR
        left_dirty = min(1, card.l2_bytes / 2 / max(1, written))  # a launch does not wait for that to be written
        moved = [
            stream.footprint * (1 - (left_dirty if stream.writes else cached.get(stream.region, 0))) + stream.again
            for stream in streams
        ]
        reads, writes = (sum(m[0] for m, s in zip(moved, streams, strict=True) if s.writes is w) for w in (False, True))
        mixed = 2 * min(reads, writes) / max(1, reads + writes)
        alone = card.dram_read_gbs if reads > writes else card.dram_write_gbs
        bandwidth = 1 / (mixed / card.dram_copy_gbs + (1 - mixed) / alone)
        loaded = {stream.region for stream in streams if not stream.writes}
        for stream, (sectors, lines, pages) in zip(streams, moved, strict=True):
            time = sectors * SECTOR / bandwidth
            if not stream.writes:
                time = max(time, lines / card.dram_strided_loads_per_ns, pages / card.dram_scattered_loads_per_ns)
            elif stream.region not in loaded:  # a sector that is written in part, or updated, must be read first
                filled = sum(each["bytes"] for each in stream.accesses if each.kind == "store")
                partial = sectors * (filled < 0.8 * SECTOR * (stream.footprint[0] + stream.again[0]))
                if any(each.kind == "atomic" for each in stream.accesses):
                    time += (
                        (stream.footprint[0] * (1 - cached.get(stream.region, 0)) + stream.again[0])
                        * SECTOR
                        / bandwidth
                    )
                    time = max(time, pages / card.dram_scattered_stores_per_ns)
                elif partial:
                    time = max(
                        time, partial / card.dram_partial_stores_per_ns, pages / card.dram_scattered_stores_per_ns
                    )
            shares = [each["sectors"] * self._missed(each) + 1e-9 for each in stream.accesses]
            for each, share in zip(stream.accesses, shares, strict=True):
                again = stream.again[0] > stream.footprint[0] / 2
                remark = _pattern(each) or ("the data leaves L2 before it is used again" if again else "")
                busy.add("DRAM", each.instruction.line, time * 1e-6 * share / sum(shares), remark)

    def _memory_clocks(self, cold: bool) -> dict[Instruction, tuple[float, float]]:
        """For each memory instruction: the clocks until its result, and those for which one request holds the pipe."""
        card, from_dram = self._card, {}
        for stream in self.traffic.streams:
            missed = sum(each["sectors"] * self._missed(each) for each in stream.accesses)
            from_dram[stream.region, stream.writes] = min(
                1, (stream.footprint[0] * cold + stream.again[0]) / max(1, missed)
            )
        found: dict[Instruction, tuple[float, float]] = {}
        for each in self.walked.accesses:
            delay = card.shared_clocks
            if each.region not in (SHARED, CONSTANT):
                far = from_dram.get((each.region, each.kind != "load"), 0) * (card.dram_clocks - card.l2_clocks)
                beyond = (card.atomic_clocks if each.kind == "atomic" else card.l2_clocks) + far - card.l1_clocks
                delay = card.l1_clocks + self.traffic.delayed.get(each, self._missed(each)) * beyond
            holds = self._pipe_clocks(each) / max(1, each["requests"])
            found[each.instruction] = max(found.get(each.instruction, (0, 0)), (delay, holds))
        return found


def _pattern(accesses: Accesses) -> str:
    """Say what is wasteful about an instruction's addresses, if anything."""
    requests = max(1, accesses["requests"])
    if accesses.region == LOCAL:
        return "spilled registers, or an array indexed at run time, live in local memory"
    if accesses.region == CONSTANT:
        each = accesses["wavefronts"] / requests
        return f"a warp reads {each:.3g} addresses of constant memory, one after another" if each >= 2 else ""
    if accesses.region == SHARED:
        ways = accesses["wavefronts"] / max(1, accesses["best"])
        if accesses.kind == "atomic":
            return f"{ways:.3g} lanes of a warp update one bank, one after another" if ways >= 2 else ""
        return f"bank conflicts: {ways:.3g} passes where one would do" if ways >= 1.75 else ""
    used = accesses["bytes"] / max(1, accesses["sectors"] * SECTOR)
    if used > 0.5 or accesses["sectors"] < 2 * requests:
        return ""
    verb = "writes" if accesses.kind == "store" else "uses"
    each = accesses["sectors"] / requests
    return f"not coalesced: a warp touches {each:.3g} sectors, and {verb} {used:.0%} of their bytes"


def _waits_for(i: Instruction) -> str:
    if i.name in ("LDG", "LD", "LDGSTS"):
        return "waits for a load from global memory"
    names = {
        "LDS": "shared memory",
        "LDL": "local memory",
        "BAR": "a barrier",
        "ATOMG": "an atomic",
        "SHFL": "a shuffle",
    }
    return f"waits for {names[i.name]}" if i.name in names else "each instruction waits for an earlier one"
