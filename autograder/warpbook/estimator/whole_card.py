"""What a launch asks of the units that all multiprocessors share: L2, its atomic units and DRAM."""

from collections.abc import Iterator, Mapping

import numpy as np

from warpbook.compiler.cards import Card
from warpbook.estimator.caches import Stream, Traffic
from warpbook.estimator.multiprocessor import packets
from warpbook.estimator.remarks import pattern_of
from warpbook.estimator.units import Unit, combined
from warpbook.estimator.walking.memory import Accesses
from warpbook.estimator.walking.registers import WARP, Value
from warpbook.estimator.walking.requests import LINE, PAGE, SECTOR
from warpbook.estimator.walking.sampling import Sample

Share = tuple[Accesses, Unit, float, str]  # an instruction's nanoseconds in a unit, and a remark
_SLICES_OF_A_PAGE = 2  # of L2, among which the lines of a page are dealt


def in_l2(accesses: list[Accesses], traffic: Traffic, cached: Mapping[int, float], card: Card) -> Iterator[Share]:
    """Count what passes between the multiprocessors and L2. Reads and writes have their own wires."""
    fetched = {  # the share of a store's sectors for which L2 must also ask DRAM, to fill them
        each: (1 - cached.get(stream.region, 0))
        * min(1, stream.footprint[0] / sum(a["sectors"] for a in stream.accesses))
        for stream in traffic.streams
        if _is_only_written(stream, traffic)
        for each in stream.accesses
    }
    reads, writes = dict[Accesses, float](), dict[Accesses, float]()
    for each in accesses:
        if each.kind == "load":
            time = max(each["sectors"] * SECTOR / card.l2_read_gbs, each["lines"] / card.l2_scattered_loads_per_ns)
            reads[each] = time * traffic.share_missed(each)
        elif each.kind == "store":
            time = max(packets(each) * SECTOR / card.l2_write_gbs, each["lines"] / card.l2_scattered_stores_per_ns)
            writes[each] = time + fetched.get(each, 0) * each["partial"] / card.l2_scattered_stores_per_ns
    sums = sum(reads.values()), sum(writes.values())
    for each, time in (reads | writes).items():
        if time:
            yield each, "L2", time * combined(*sums) / sum(sums), pattern_of(each)


def in_atomic_units(stream: Stream, sample: Sample, at_once: float, card: Card) -> Iterator[Share]:
    """Count L2's atomic units: all together, and the most contended. A share `at_once` of the blocks is running."""
    atomics = [each for each in stream.accesses if each.kind == "atomic"]
    events = [(pattern.contention, base, turns) for each in atomics for _, pattern, base, turns in each.history]
    if not events:
        return
    warp, line, sectors, most, updates = np.concatenate([found for found, _, _ in events], axis=1)
    line = line + np.concatenate([np.full(found.shape[1], base // LINE) for found, base, _ in events])
    block = warp // sample.warps
    weights = np.concatenate([turns[found[0]] for found, _, turns in events]) * sample.weights[block]
    # A slice of L2 updates one sector at a time, and a float's word must also wait for its last sum.
    in_slice = sectors * (WARP / 4) / card.same_line_atomics_per_ns
    repeated = 1 / card.same_address_integer_atomics_per_ns
    in_slice = weights * (np.maximum(in_slice, repeated) + (updates - sectors) * repeated)
    is_real = any(name[0] == "F" for each in atomics for name in each.instruction.modifiers)
    on_word = weights * most * is_real / card.same_address_atomics_per_ns

    # Blocks that share no line use only a part of the array at any moment.
    touched = len(np.unique(line * len(sample.places) + block)) / len(sample.places)
    lines = whole = max(1, stream.footprint[2])
    if stream.is_local:
        lines = max(min(touched, whole), whole * at_once)
    pages = min(whole, lines + PAGE / LINE) * LINE / PAGE  # a part begins and ends inside a page
    slices = max(min(whole, _SLICES_OF_A_PAGE), pages * _SLICES_OF_A_PAGE)
    slice_of = line // (PAGE // LINE) * _SLICES_OF_A_PAGE + line % _SLICES_OF_A_PAGE
    hottest = max(
        _hottest(slice_of, block, in_slice, sample),
        _hottest(line, block, on_word, sample),
        in_slice.sum() / slices,
        on_word.sum() / lines,
    )
    spread = weights @ np.maximum(
        most / card.scattered_atomics_per_ns, updates * (WARP / 4) / card.coalesced_atomics_per_ns
    )
    remark = "many threads update the same few addresses, one after another" if hottest > spread else ""
    requests = sum(each["lines"] for each in atomics)
    for each in atomics:
        yield each, "atomics", (hottest + spread) * each["lines"] / requests, remark


def _hottest(places: Value, block: Value, times: Value, sample: Sample) -> float:
    """Find the most time at one place, among those that nearly all the sampled blocks use."""
    distinct, numbers = np.unique(places, return_inverse=True)
    users = np.bincount(np.unique(numbers * len(sample.places) + block) // len(sample.places), minlength=len(distinct))
    return float(np.bincount(numbers, times)[users > len(sample.places) * 0.75].max(initial=0))


def written_to_dram(traffic: Traffic, cached: Mapping[int, float]) -> float:
    """Count the bytes."""
    return SECTOR * float(sum(_moved(stream, cached)[0] for stream in traffic.streams if stream.writes))


def _moved(stream: Stream, cached: Mapping[int, float]) -> Value:
    return stream.footprint * (1 - cached.get(stream.region, 0)) + stream.again


def in_dram(traffic: Traffic, cached: Mapping[int, float], card: Card) -> Iterator[Share]:
    """Count DRAM's bytes, or its accesses where those are far apart. `cached` is the share of each region in L2."""
    moved = []  # for each stream: the bytes read, the bytes written, and the least time for its accesses
    for stream in traffic.streams:
        sectors, bursts, lines, spans = _moved(stream, cached)
        filled = sum(each["bytes"] for each in stream.accesses if each.kind == "store")
        partly = filled < 0.8 * SECTOR * (stream.footprint[0] + stream.again[0])
        if _is_only_written(stream, traffic) and partly:  # a sector that is written in part must be read first
            apart = max(lines / card.dram_strided_stores_per_ns, spans / card.dram_scattered_stores_per_ns)
            moved.append((2 * bursts * SECTOR, sectors * SECTOR, apart))
        else:
            apart = max(lines / card.dram_strided_loads_per_ns, spans / card.dram_scattered_loads_per_ns)
            moved.append((0, sectors * SECTOR, apart) if stream.writes else (2 * bursts * SECTOR, 0, apart))
    rate = bandwidth(sum(each[0] for each in moved), sum(each[1] for each in moved), card)
    for stream, (read, written, apart) in zip(traffic.streams, moved, strict=True):
        time = max((read + written) / rate, apart)
        shares = [each["sectors"] * traffic.share_missed(each) + 1e-9 for each in stream.accesses]
        again = "the data leaves L2 before it is used again" if stream.again[0] > stream.footprint[0] / 2 else ""
        for each, share in zip(stream.accesses, shares, strict=True):
            yield each, "DRAM", time * share / sum(shares), pattern_of(each) or again


def bandwidth(read: float, written: float, card: Card) -> float:
    """Give DRAM's bytes in a nanosecond. It loses some by turning between reading and writing."""
    mixed = 2 * min(read, written) / max(1, read + written)
    return 1 / (
        mixed / card.dram_copy_gbs + (1 - mixed) / (card.dram_read_gbs if read > written else card.dram_write_gbs)
    )


def _is_only_written(stream: Stream, traffic: Traffic) -> bool:
    return all(other.writes for other in traffic.streams if other.region == stream.region)
