"""Works out how much of a launch's traffic misses L1 and L2, from the sectors that a few neighbouring blocks touch.

Within a block, a sector is still cached if little enough was touched since its last use. Between blocks, the overlap
of a block with its neighbour along each axis of the grid says how much they share.
"""

import math
from collections import defaultdict
from dataclasses import dataclass

import numpy as np

from warpbook.compiler.cards import Card
from warpbook.estimator.walking.contents import CONSTANT, LOCAL, REGION_SHIFT
from warpbook.estimator.walking.memory import Accesses
from warpbook.estimator.walking.registers import Value
from warpbook.estimator.walking.requests import LINE, SECTOR, SLOT_SHIFT
from warpbook.estimator.walking.sampling import Sample

# Traffic is counted in sectors, in DRAM's bursts of 64 bytes, in lines, and in the 256 bytes that DRAM serves best
# together. These are their sizes, in sectors.
GRAINS = np.array([1, 2, 4, 8])
_STREAM_SHIFT = REGION_SHIFT - 5


@dataclass(frozen=True)
class Stream:
    """All the loads from one array, or all the stores and atomics to it."""

    region: int
    writes: bool
    accesses: list[Accesses]
    low: int
    high: int
    footprint: Value  # the distinct grains of each size that the launch touches
    again: Value  # and those that it touches again after L2 has dropped them
    is_local: bool  # a block keeps to a small part of the whole range


@dataclass(frozen=True)
class Traffic:
    streams: list[Stream]
    missed: dict[Accesses, float]  # the share of a load's sectors that miss L1
    delayed: dict[Accesses, float]  # the share of its requests that wait for such a sector

    stack_missed: float  # the share of the loads from local memory that miss L1

    def share_missed(self, accesses: Accesses) -> float:
        """Give the share of any instruction's sectors that go to L2."""
        if accesses.region == LOCAL:
            return self.stack_missed if accesses.kind == "load" else 1
        return self.missed.get(accesses, 0)


@dataclass(frozen=True)
class _Touches:
    """The sectors that the traced blocks touched, in order. The arrays have an element for each."""

    keys: Value  # the block, the stream and the sector, in one number
    weights: Value
    owners: Value  # the number of its Accesses
    requests: Value  # the number of the request, which all the warps of a block make together
    asked: Value  # for each Accesses, the sectors that the warps of a traced block ask for
    turns: Value  # the weight of each request: a row for each instruction run, and a column for each block


def survives(distance: Value | float, capacity: float) -> Value:
    """Give the chance that data is still cached after `distance` other bytes. Replacement is not exactly LRU."""
    return np.clip(np.log2(1.5 * capacity / np.maximum(distance, 1)), 0, 1)


def l2_capacity(card: Card) -> float:
    """Give L2's capacity for `survives`. It is below its size, since each half may keep a copy of a line."""
    return card.l2_bytes * card.l2_kept_share * math.sqrt(2) / 1.5


def traffic(
    accesses: list[Accesses], sample: Sample, resident: int, stack: int, l1_bytes: float, card: Card
) -> Traffic:
    """Follow a launch's global accesses through the caches. `resident` blocks share a multiprocessor's L1."""
    stack_missed = max(0, 1 - l1_bytes / max(1, stack * math.prod(sample.block) * resident))
    accesses = [each for each in accesses if each.region > CONSTANT]
    grouped: dict[tuple[int, bool], list[Accesses]] = defaultdict(list)
    for each in accesses:
        grouped[each.region, each.kind != "load"].append(each)
    if not accesses:
        return Traffic([], {}, {}, stack_missed)
    stream_of = np.array([list(grouped).index((each.region, each.kind != "load")) for each in accesses])
    touches = _touches(accesses, stream_of, sample)
    blocks, streams = math.prod(sample.grid), stream_of[touches.owners]
    together = min(blocks, resident * card.multiprocessors)
    spans = [(min(each.low for each in group), max(each.high for each in group)) for group in grouped.values()]
    reach = np.array([(high - 1) // (SECTOR * GRAINS) - low // (SECTOR * GRAINS) + 1 for low, high in spans])

    # A row for each stream: what one block touches, and how much of that its neighbour along each axis does too.
    order = np.argsort(touches.keys, kind="stable")
    fresh, spread, own, overlap = _footprints(touches, order, len(grouped), sample)
    # L1 keeps room for a whole line, however few of its sectors are asked for.
    sparse = LINE / SECTOR * sum(each["lines"] for each in accesses) / sum(each["sectors"] for each in accesses)
    distance = _distances(touches, order, float(own[:, 0].sum()), l1_bytes / resident / SECTOR / sparse) * SECTOR
    sectors = np.bincount(stream_of, [each["sectors"] for each in accesses])
    asked = np.bincount(stream_of, touches.asked)
    like_traced = np.divide(sectors, asked, out=np.zeros(len(asked)), where=asked > 0)  # how many such blocks
    volume = np.where(asked[:, None] > 0, own * like_traced[:, None], sectors[:, None] / GRAINS)

    lengths = np.array([sample.grid[axis] for axis in sample.axes])
    kept = (1 + (lengths - 1) * (1 - overlap)) / lengths
    footprint = np.clip(volume * kept.prod(axis=2), np.minimum(own, volume), reach)
    # Neighbours that share everything may be a run of such blocks, as when blockIdx.x / k picks a row. The launch then
    # reaches far more than they do, and is taken to use all of it.
    runs = (overlap[:, 0] > 0.9).any(axis=1) & (reach[:, 0] > 8 * np.maximum(footprint[:, 0], spread))
    footprint = np.where(runs[:, None], np.minimum(volume, reach), np.maximum(footprint, footprint[:, :1] / GRAINS))
    for axis in range(len(lengths)):  # a neighbour along a later axis may start too late to find the data in L2
        earlier = int(lengths[:axis].prod())
        swept = np.minimum(volume[:, 0] / lengths[axis:].prod() * kept[:, 0, :axis].prod(axis=1), reach[:, 0]).sum()
        stays = float(survives(swept * SECTOR, l2_capacity(card)))
        overlap[:, :, axis] *= stays + (1 - stays) * max(0, 1 - earlier / together)
    near = volume * ((1 + (lengths - 1) * (1 - overlap)) / lengths).prod(axis=2)
    reused = near[:, 0] > 1.25 * footprint[:, 0]
    # Blocks that sweep an array in turn lose all of it if it does not fit. Random accesses find what does.
    is_local, wanted = 8 * spread < reach[:, 0], max(1, footprint[reused, 0].sum() * SECTOR)
    held = np.where(is_local, survives(wanted, l2_capacity(card)), min(1, card.l2_bytes / 2 / wanted))
    again = np.maximum(near - footprint, 0) * (1 - held * reused)[:, None]

    # A jump over turns hides some reuse: first touches past what the block can reach are really later ones.
    first = np.isinf(distance)
    really = np.where(first, (own[:, 0] / np.maximum(fresh, 1e-9))[streams], 0)
    distance = np.where(first, own[:, 0].sum() * SECTOR, distance)
    in_lines = np.maximum(distance, np.minimum(distance * sparse, own[:, 2].sum() * LINE))
    l1_miss = really + (1 - really) * (1 - survives(in_lines * resident, l1_bytes))
    everything = footprint[:, 0].sum() * SECTOR
    l2_miss = (1 - really) * (1 - survives(np.minimum(distance * together, everything), l2_capacity(card)))
    lost = np.bincount(streams, l2_miss * touches.weights, len(grouped)) / sample.traced
    again += (lost / np.maximum(own[:, 0], 1e-9))[:, None] * np.maximum(near, footprint)

    # An array stays in L1 from one block to the next if it fits, with what else is loaded while it is read once.
    misses = np.bincount(streams, l1_miss * touches.weights, len(grouped)) / sample.traced * like_traced
    misses = np.maximum(np.where(asked > 0, misses, sectors), 1)
    once = footprint[:, 0] * card.multiprocessors / misses
    between = np.minimum(misses * (footprint[:, :1] / misses[:, None]), footprint[:, 0]).sum(axis=1)
    evicted = np.clip(np.maximum(once, 1 - survives(between * SECTOR, l1_bytes)), 0, 1)
    missed, delayed = _by_instruction(touches, l1_miss * evicted[streams], evicted[stream_of], sample.traced)
    return Traffic(
        [
            Stream(region, writes, group, *spans[n], footprint[n], again[n], bool(is_local[n]))
            for n, ((region, writes), group) in enumerate(grouped.items())
        ],
        {each: 1.0 if _skips_l1(each) else float(missed[n]) for n, each in enumerate(accesses)},
        {each: 1.0 if _skips_l1(each) else float(delayed[n]) for n, each in enumerate(accesses)},
        stack_missed,
    )


def _skips_l1(accesses: Accesses) -> bool:
    modifiers = set(accesses.instruction.modifiers)
    volatile = "STRONG" in modifiers and not modifiers.isdisjoint({"GPU", "SYS"})
    return accesses.kind != "load" or volatile or "BYPASS" in modifiers


def _touches(accesses: list[Accesses], stream_of: Value, sample: Sample) -> _Touches:
    events = sorted(((*event, n) for n, each in enumerate(accesses) for event in each.history), key=lambda e: e[0])
    counts = [len(pattern.traced) for _, pattern, *_ in events]
    owners = np.array([event[4] for event in events])
    bases = np.array([event[2] // SECTOR for event in events]) + (stream_of[owners] << _STREAM_SHIFT)
    keys = np.concatenate([event[1].traced for event in events]) + np.repeat(bases, counts)
    turns = np.array([event[3][: sample.traced * sample.warps] for event in events])
    turns = turns.reshape(len(events), sample.traced, -1).max(axis=2)
    asked = (np.array([event[1].traced_sectors for event in events]) * turns).mean(axis=1)
    requests = np.repeat(np.arange(len(events)), counts) * sample.traced + (keys >> SLOT_SHIFT)
    return _Touches(
        keys,
        turns.ravel()[requests],
        np.repeat(owners, counts),
        requests,
        np.bincount(owners, asked, len(accesses)),
        turns,
    )


def _footprints(touches: _Touches, order: Value, streams: int, sample: Sample) -> tuple[Value, Value, Value, Value]:
    """For each stream, find a block's first touches, the sectors that they span, its grains, and its overlaps."""
    fresh, spread, own = np.zeros(streams), np.zeros(streams), np.zeros((streams, len(GRAINS)))
    overlap = np.zeros((streams, len(GRAINS), len(sample.axes)))
    keys, firsts = touches.keys[order], order
    for grain, size in enumerate(GRAINS if len(order) else ()):
        starts = np.flatnonzero(np.diff(keys // size, prepend=-1))
        keys, firsts = keys[starts] // size * size, np.minimum.reduceat(firsts, starts)
        for stream in range(streams):
            held = []
            for slot in range(sample.traced):
                start = (slot << SLOT_SHIFT) + (stream << _STREAM_SHIFT)
                begin, end = np.searchsorted(keys, [start, start + (1 << _STREAM_SHIFT)])
                held.append(keys[begin:end] - start)
                if end > begin:
                    count = touches.weights[firsts[begin:end]].sum()
                    fresh[stream] += count / sample.traced * (grain == 0)
                    spread[stream] = max(spread[stream], keys[end - 1] - keys[begin] + 1)
                    own[stream, grain] += min(count, (keys[end - 1] - keys[begin]) / size + 1) / sample.traced
            for axis, other in enumerate(held[1:]):
                shared = len(np.intersect1d(held[0], other, assume_unique=True))
                overlap[stream, grain, axis] = shared / max(1, min(len(held[0]), len(other)))
    return fresh, spread, own, overlap


def _distances(touches: _Touches, order: Value, most: float, near: float) -> Value:
    """For each touch, estimate the distinct sectors that its block touched since it last touched this one."""
    repeats = np.flatnonzero(np.diff(touches.keys[order]) == 0)
    later, (events, traced) = order[repeats + 1], touches.turns.shape
    now, then = touches.requests[later], touches.requests[order[repeats]]
    # Turns that stand for several are no further apart for that. Only a jump between the two touches adds distance.
    turns = touches.turns.max(axis=1)
    jumps = np.cumsum(np.diff(turns, prepend=0) < 0)
    begin, end = then // traced, now // traced
    scale = np.where(jumps[begin] == jumps[end], turns[end], _least(turns, begin, end))
    distance, counted = np.full(len(order), np.inf), touches.weights
    for _ in range(2):  # the first round finds the near reuses, which are not distinct sectors
        passed = np.bincount(touches.requests, counted, events * traced).reshape(events, traced).cumsum(axis=0).ravel()
        distance[later] = np.minimum((passed[now] - passed[then]) / scale, most)
        counted = touches.weights * (distance > near)
    return distance


def _least(values: Value, begin: Value, end: Value) -> Value:
    """Find the least value in each range, both ends included, with a sparse table."""
    table = [values]
    while (step := 1 << len(table) - 1) < len(values):
        table.append(np.minimum(table[-1], np.concatenate([table[-1][step:], table[-1][-step:]])))
    level, rows = np.log2(end - begin + 1).astype(int), np.array(table)
    least: Value = np.minimum(rows[level, begin], rows[level, end + 1 - (1 << level)])
    return least


def _by_instruction(touches: _Touches, chance: Value, otherwise: Value, traced: int) -> tuple[Value, Value]:
    """Turn each touch's chance of a miss into shares of each instruction's sectors and of its requests."""
    count, seen = len(otherwise), touches.asked > 0
    missed = np.bincount(touches.owners, chance * touches.weights, count) / traced / np.maximum(touches.asked, 1e-9)
    starts = np.flatnonzero(np.diff(touches.requests, prepend=-1))
    if not len(starts):
        return otherwise, otherwise
    worst, weights, owners = np.maximum.reduceat(chance, starts), touches.weights[starts], touches.owners[starts]
    delayed = np.bincount(owners, worst * weights, count) / np.maximum(np.bincount(owners, weights, count), 1e-9)
    return np.where(seen, np.minimum(missed, 1), otherwise), np.where(seen, delayed, otherwise)
