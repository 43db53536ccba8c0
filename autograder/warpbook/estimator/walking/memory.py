"""The memory instructions of a walk: it counts their requests, and keeps the values that matter."""

from collections.abc import Mapping
from dataclasses import dataclass, field

import numpy as np

from warpbook.estimator.walking import contents, requests
from warpbook.estimator.walking.contents import CONSTANT, LOCAL, MARGIN, REGION_SHIFT, SHARED, Buffer
from warpbook.estimator.walking.flow import ATOMICS, SPACES, STORES, Flow, stored
from warpbook.estimator.walking.operations import narrowed
from warpbook.estimator.walking.registers import TRUE, WARP, ZERO, Registers, Value
from warpbook.estimator.walking.requests import FIELDS, LINE, SECTOR, Kind, Pattern
from warpbook.estimator.walking.sampling import Sample
from warpbook.estimator.walking.sass import Instruction

VARIABLE = Buffer("a __device__ variable", 1 << 28, np.dtype(np.float32))
_MOST_LOCAL_WORDS = 1024


@dataclass(eq=False)
class Accesses:
    """What one instruction asked of one region of memory, in the whole launch."""

    instruction: Instruction
    region: int
    kind: Kind
    totals: Value = field(default_factory=lambda: np.zeros(len(FIELDS)))
    low: int = 1 << 62  # the bytes that it reached, as offsets
    high: int = 0
    # For each time that it ran: the turn of the walk, the pattern, the pattern's base, and each warp's weight.
    history: list[tuple[int, Pattern, int, Value]] = field(default_factory=list)

    def __getitem__(self, name: str) -> float:
        return float(self.totals[FIELDS.index(name)])

    def pages_of_a_block(self, sample: Sample) -> float:
        """Count the pages that all the warps of a block reach together, in one of its requests."""
        traced = self.history[len(self.history) // 2][1].traced if self.history else ()
        return len(np.unique(np.floor_divide(traced, requests.PAGE // SECTOR))) / sample.traced


class Memory:
    def __init__(self, flow: Flow, sample: Sample, buffers: Mapping[int, Buffer], shared: int, stack: int) -> None:
        self.accesses: dict[tuple[Instruction, int, Kind], Accesses] = {}
        self.overran = 0  # the array that the latest instruction reached outside of, as a region, or 0
        self.work = 0.0  # about the microseconds spent
        self._flow, self._sample, self._buffers = flow, sample, buffers
        self._patterns: dict[tuple[object, ...], Pattern] = {}
        self._counters: dict[int, int] = {}
        self._time = 0
        lane = np.arange(sample.lanes)
        self._lane, self._weights = lane % WARP, np.repeat(sample.weights, sample.warps)
        # Shared memory has a row for each block, and local memory one for each thread.
        self._rows = {SHARED: lane // (sample.warps * WARP), LOCAL: lane}
        if any(block.callee for block in flow.blocks):  # the compiler cannot bound a recursion's stack
            stack += 1 << 10
        self._lengths = {SHARED: (shared + 1024) // 4 + 4, LOCAL: min(stack // 4 + 4, _MOST_LOCAL_WORDS)}
        self._kept: dict[int, tuple[Value, Value]] = {}  # the words, and where each was guessed from

    def buffer(self, region: int) -> Buffer:
        return self._buffers.get(region, VARIABLE)

    def run(self, i: Instruction, r: Registers, active: Value, turns: Value, guess: int) -> tuple[list[Value], int]:
        """Count an instruction's requests, each warp's `turns` times.

        Returns its results if they matter, and the region whose values they were guessed from, or 0. `guess` is the
        same for what it stores.
        """
        operands = [each for each in i.sources if each.kind in ("memory", "constant")]
        kind: Kind = "store" if i.name in STORES else "atomic" if i.name in ATOMICS else "load"
        space, reading, self.overran = SPACES.get(i.name), active, 0
        if i.name == "LDGSTS" and i.sources[-1].kind == "predicate":
            reading = active & r.predicate(i.sources[-1])
        if space in ("global", "generic"):
            pointers = np.broadcast_to(r.pointer(operands[-1]), r.lanes)
            region = int(pointers[reading.argmax()]) >> REGION_SHIFT & 0xFFF
            offsets = pointers - contents.address_of(region) if region > CONSTANT else pointers & 0xFFFFFF
            region = region or contents.FIRST_VARIABLE
        else:
            region = {"shared": SHARED, "local": LOCAL, None: CONSTANT}[space]
            offsets = np.broadcast_to(r.offset(operands[0]).view(np.int32), r.lanes)
        if reading is active or reading.any():
            offsets = self._count(i, region, kind, offsets, reading, turns)
        if i.name == "LDGSTS":
            places = np.broadcast_to(r.offset(operands[0]).view(np.int32), r.lanes)
            self._count(i, SHARED, "store", places, active, turns)
        if i not in self._flow.needed or region == CONSTANT:
            return [], 0
        self.work += 40 * max(1, i.width // 4)
        if kind == "atomic":
            return self._atomic(i, r, region, offsets, active), 0
        if kind == "store":
            self._store(
                region, offsets, [r.bits(stored(i)[0], n) for n in range(max(1, i.width // 4))], i.width, active, guess
            )
            return [], 0
        loaded = [self._load(i, region, offsets + 4 * n, active) for n in range(len(i.targets) or i.width // 4)]
        values, guess = [value for value, _ in loaded], max(each for _, each in loaded)
        if i.name == "LDGSTS":
            self._store(SHARED, places, values, i.width, active, guess)
        return [narrowed(i, values[0], offsets)] if i.width < 4 else values, guess

    def _count(self, i: Instruction, region: int, kind: Kind, offsets: Value, active: Value, turns: Value) -> Value:
        """Add a request to the totals. Returns the offsets, with any outside their array wrapped into it."""
        if (i, region, kind) not in self.accesses:
            self.accesses[i, region, kind] = Accesses(i, region, kind)
        accesses = self.accesses[i, region, kind]
        pattern, base = self._pattern(i, region, kind, offsets, active)
        if region > CONSTANT:
            size = max(self.buffer(region).nbytes, i.width)
            if base + pattern.low < 0 or base + pattern.high > size:
                self.overran = region if region in self._buffers else 0
                offsets = offsets % (size - size % i.width)
                pattern, base = self._pattern(i, region, kind, offsets, active)
            accesses.low, accesses.high = min(accesses.low, base + pattern.low), max(accesses.high, base + pattern.high)
            self._time += 1
            accesses.history.append((self._time, pattern, base, turns))
            self.work += 15 + len(pattern.traced) / 3
        accesses.totals += pattern.costs @ (turns * self._weights)
        return offsets

    def _pattern(self, i: Instruction, region: int, kind: Kind, offsets: Value, active: Value) -> tuple[Pattern, int]:
        """Analyse a request, unless one with the same shape has been. Returns the base of its addresses too."""
        first, width, cell = int(offsets[active.argmax()]), i.width, max(i.width, 4)
        banked = region in (SHARED, CONSTANT)
        base = 0 if region == LOCAL else first - first % (cell if banked else LINE)

        def relative() -> Value:
            # In local memory, the threads' words are interleaved.
            found: Value = (
                (offsets - first) // cell * WARP * cell + self._lane * cell if region == LOCAL else offsets - base
            )
            return np.where(active, found, 0)

        matrices = (int(i.modifiers[-1]) if i.modifiers[-1] in ("2", "4") else 1) if i.name in ("LDSM", "STSM") else 0
        broadcasts = kind != "atomic" or "POPC" in i.modifiers
        one_place = region <= CONSTANT and offsets.strides == (0,)  # as for every spill, so this is kept quick
        shape = hash(active.tobytes() + (b"" if one_place else relative().astype(np.int32).tobytes()))
        key = min(region, CONSTANT + 1), kind, width, matrices, broadcasts, shape
        self.work += 15 + len(offsets) / 150
        if key not in self._patterns:
            self.work += 100 + len(offsets) / (40 if banked else 12)
            if region == CONSTANT:
                pattern = requests.in_constants(relative() + MARGIN, active)
            elif region == SHARED:
                pattern = requests.in_banks(
                    relative() + MARGIN, active, 16 if matrices else width, broadcasts, matrices, self._sample.warps
                )
            else:
                pattern = requests.in_sectors(relative(), active, width, kind, self._sample)
            self._patterns[key] = pattern
        return self._patterns[key], base

    def _words(self, region: int, offsets: Value) -> tuple[Value, Value, Value]:
        length, rows = self._lengths[region], self._rows[region]
        if region not in self._kept:
            size = length * (int(rows[-1]) + 1)
            self._kept[region] = np.zeros(size, np.uint32), np.zeros(size, np.uint16)
        return *self._kept[region], rows * length + (offsets >> 2) % length

    def _store(self, region: int, offsets: Value, values: list[Value], width: int, active: Value, guess: int) -> None:
        for word, value in enumerate(values if region in (SHARED, LOCAL) else ()):
            kept, guesses, places = self._words(region, offsets + 4 * word)
            given, places = np.broadcast_to(value, len(active))[active], places[active]
            if width < 4:
                kept.view(f"u{width}")[places * (4 // width) + (offsets[active] & 3) // width] = given
            else:
                kept[places] = given
            guesses[places] = guess

    def _load(self, i: Instruction, region: int, offsets: Value, active: Value) -> tuple[Value, int]:
        if region in (SHARED, LOCAL):
            kept, guesses, places = self._words(region, offsets)
            return kept[places], int(guesses[places[active]].max())
        buffer = self.buffer(region)
        if buffer.values is not None and buffer.values.size:
            return contents.known_words(buffer.values, np.clip(offsets, 0, buffer.nbytes - 1)), 0
        self.work += len(offsets) / 15
        addresses = offsets + contents.address_of(region)
        return contents.assumed_words(addresses, buffer.dtype, i in self._flow.deciding), region

    def _atomic(self, i: Instruction, r: Registers, region: int, offsets: Value, active: Value) -> list[Value]:
        """Make up an atomic's result: a compare-and-swap succeeds, a lock is free, and a counter counts."""
        registers = [name for name in i.targets if "P" not in name]
        results = [ZERO] * len(registers)
        if "CAST" in i.modifiers:
            results = [ZERO + 1] * len(registers)
        elif "CAS" in i.modifiers:
            results = [r.bits(stored(i)[0], word) for word in range(len(registers))]
        elif {"ADD", "INC"} & set(i.modifiers) and not {"F32", "F64", "F16x2"} & set(i.modifiers):
            amount = (r.bits(stored(i)[0]) if "ADD" in i.modifiers and stored(i) else ZERO + 1) * active
            if region in (SHARED, LOCAL):
                kept, _, places = self._words(region, offsets)
                results[:1] = [kept[places] + _earlier(places, amount)]
                np.add.at(kept, places, amount)
            else:  # the blocks that are not walked count too
                counter = contents.address_of(region, int(offsets[active.argmax()]) // SECTOR)
                before = self._counters.get(counter, 0)
                results[:1] = [_earlier(offsets, amount) + np.uint32(before % 2**32)]
                share = (amount * (offsets == offsets[active.argmax()])).reshape(-1, WARP).sum(axis=1)
                self._counters[counter] = before + int(share @ self._weights)
        return [TRUE] * (len(i.targets) - len(registers)) + results[: len(registers)]


def _earlier(places: Value, amounts: Value) -> Value:
    """For each lane, add up the amounts of the lanes before it that have the same place."""
    order = np.argsort(places, kind="stable")
    sums = np.cumsum(amounts[order], dtype=np.uint32) - amounts[order]
    result = np.empty_like(sums)
    result[order] = sums - sums[np.searchsorted(places[order], places[order])]
    return result
