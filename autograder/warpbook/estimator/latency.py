"""How long a block would take with a multiprocessor to itself.

The compiler writes its schedule into each instruction: the clocks until the next one, and the scoreboards to wait for.
Following it along the walk's path gives each warp's waits. Between two barriers, a block takes as long as its slowest
warp waits, or as its warps together keep a unit busy.
"""

import math
from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from warpbook.compiler.cards import Card
from warpbook.estimator.caches import Traffic
from warpbook.estimator.multiprocessor import Cost, pipe_clocks, together
from warpbook.estimator.units import LOOSELY, SCHEDULERS, Unit, combined, pipe_of
from warpbook.estimator.walking.contents import CONSTANT, SHARED
from warpbook.estimator.walking.flow import Block
from warpbook.estimator.walking.registers import WARP, Value
from warpbook.estimator.walking.sass import Instruction
from warpbook.estimator.walking.walk import Walked

_GROUPS = 8  # of asynchronous copies, that are remembered
# For each scoreboard: the clocks until each of its results arrives, and the instruction that it comes from.
Pending = tuple[tuple[tuple[float, Instruction], ...], ...]


@dataclass(frozen=True)
class Alone:
    clocks: Value  # for each sampled block
    from_dram: Value  # the times that each waits for DRAM, one after another
    waits: dict[Instruction, float]  # the mean block's clocks of waiting, by the instruction that it waits for


class _Followed(NamedTuple):
    """One warp's way through a basic block."""

    spent: dict[Instruction, float]  # the clocks that each instruction caused
    first: float  # those of the first wait for something beyond L1
    from_dram: float  # the waits for DRAM
    pending: Pending  # what is still due


class _Request(NamedTuple):
    """What one warp's request to memory waits for, on average."""

    holds: float  # the clocks for which it holds the pipe
    hit: float  # and those until its result, if it goes no further than the multiprocessor
    missing: float = 0  # the chance that it does go further
    pages: float = 0  # that it then waits for, with the other warps' if they wait for each other
    from_dram: float = 0  # the share of those


def alone(
    walked: Walked,
    runs: Mapping[Block, float],
    costs: Mapping[Block, list[Cost]],
    traffic: Traffic,
    cold: bool,
    card: Card,
) -> Alone:
    """Time each sampled block. If it is `cold`, nothing that it reads is in L2 at first."""
    sample, memory = walked.sample, _requests(walked, traffic, cold, card)
    numbers: dict[tuple[Block, Pending], int] = {}
    followed: list[_Followed] = []
    pending: Pending = ((),) * 7
    visits = []
    for block, _ in walked.path:
        if (block, pending) not in numbers:
            numbers[block, pending] = len(followed)
            followed.append(_follow(block, pending, memory, walked.jumps.get(block, 0) / runs[block], card))
        visits.append(numbers[block, pending])
        pending = followed[visits[-1]].pending

    # Axes: the visit or the phase between two barriers, the sampled block, and its warp.
    turns = np.reshape([each for _, each in walked.path], (len(visits), len(sample.places), sample.warps))
    barred = np.array([block.code[-1].name == "BAR" for block, _ in walked.path])
    starts = np.flatnonzero(np.r_[True, barred[:-1]])
    ends = np.r_[starts[1:], len(visits)] - 1
    spent = np.array([sum(each.spent.values()) for each in followed])[visits]
    waiting = np.add.reduceat(turns * spent[:, None, None], starts).max(axis=2)
    own: dict[Unit, Value] = defaultdict(lambda: np.zeros(len(followed)))
    for (block, _), number in numbers.items():
        for cost in (each for each in costs[block] if each.unit != "barriers"):
            own[cost.unit][number] += cost.clocks
    warps, most = turns.sum(axis=2), turns.max(axis=2)
    working = together({unit: np.add.reduceat(warps * each[visits, None], starts) for unit, each in own.items()})
    # The warps start a phase together, so none has work while they wait for its first load.
    first = np.array([each.first for each in followed])[visits]
    at = np.minimum(np.minimum.reduceat(np.where(first > 0, np.arange(len(visits)), len(visits)), starts), ends)
    idle = np.minimum(first[at, None] * np.minimum(most[at], np.maximum(most[ends], 1)), waiting)
    barrier = card.barrier_clocks + (card.large_barrier_clocks - card.barrier_clocks) * (sample.warps - 8) / (32 - 8)
    clocks = (idle + combined(waiting - idle, working, order=LOOSELY)).sum(axis=0) + barrier * (barred @ most)
    # A new block's warps all read their parameters first. Reading the stack's address is part of the turnaround.
    clocks += (
        max(0, sum(i.name == "LDC" and not i.uniform for i in walked.flow.entry.code) - 1)
        * sample.warps
        / card.constant_rate
    )

    shares = sample.weights / sample.weights.sum()
    means, waits = np.bincount(visits, most @ shares), defaultdict[Instruction, float](float)
    on_path = float(waiting.sum(axis=0) @ shares) / float(spent @ most @ shares)  # warps may take different paths
    for (block, _), number in numbers.items():
        for i, wait in followed[number].spent.items():
            waits[i] += wait * means[number] * on_path
        waits[block.code[-1]] += barrier * means[number] * (block.code[-1].name == "BAR")
    return Alone(clocks, np.array([each.from_dram for each in followed])[visits] @ most, waits)


def _requests(walked: Walked, traffic: Traffic, cold: bool, card: Card) -> dict[Instruction, _Request]:
    sample, from_dram = walked.sample, {}
    for stream in traffic.streams:
        missed = sum(each["sectors"] * traffic.share_missed(each) for each in stream.accesses)
        from_dram[stream.region, stream.writes] = min(
            1, (stream.footprint[0] * cold + stream.again[0]) / max(1, missed)
        )
    has_barriers = any(block.code[-1].name == "BAR" for block in walked.lanes)
    found: dict[Instruction, _Request] = {}
    for each in walked.accesses:
        requests, missed = max(1, each["requests"]), traffic.share_missed(each)
        request = _Request(pipe_clocks(each, missed, card) / requests, card.shared_clocks)
        if each.region not in (SHARED, CONSTANT):
            missing = traffic.delayed.get(each, missed)
            pages = each["pages"] / requests * missed / max(missing, 1e-9)
            warps = requests / math.prod(sample.grid)
            if has_barriers or warps <= sample.warps:  # the block waits for the last of its warps
                pages = max(pages, each.pages_of_a_block(sample))
            far = from_dram.get((each.region, each.kind != "load"), 0)
            request = _Request(request.holds, card.l1_clocks, missing, pages, far)
        found[each.instruction] = max(found.get(each.instruction, request), request, key=lambda each: each[1:])
    return found


def _beyond_l1(pages: float, from_dram: float, card: Card) -> float:
    """Give the clocks until the last of several pages has answered. Some are further off, or are being refreshed."""

    def slowest(count: float, one: float, of_a_warp: float) -> float:
        return one + max(0, of_a_warp - WARP / card.l2_line_rate - one) * math.log(min(max(count, 1), 4 * WARP), WARP)

    in_l2 = slowest(pages, card.l2_clocks, card.l2_slowest_clocks)
    in_dram = slowest(pages * from_dram, card.dram_clocks, card.dram_slowest_clocks)
    chance: float = 1 - (1 - from_dram) ** max(1, pages)
    return in_l2 + chance * (in_dram - in_l2) - card.l1_clocks


def _follow(
    block: Block, before: Pending, memory: Mapping[Instruction, _Request], jumping: float, card: Card
) -> _Followed:
    *boards, copies = map(list, before)
    spent: dict[Instruction, float] = defaultdict(float)
    free: dict[str, float] = defaultdict(float)  # when each unit can take the warp's next instruction
    now = pages = first = from_dram = 0.0
    hits = 1.0  # the chance that all the loads since the last wait were served by L1
    waited = False

    def wait(due: float, cause: Instruction) -> None:
        nonlocal now, pages, first, hits, waited
        if due > now:
            if cause in memory and memory[cause].missing:
                first += (due - now) * (not waited)
                pages, hits = 0, 1
            spent[cause] += due - now
            now = due

    for i in block.code:
        for number, board in enumerate(boards if i.waits else ()):
            while i.waits >> number & 1 and board:
                wait(*board.pop())
        if i.name == "DEPBAR" and len(i.sources) > 1:
            board, allowed = boards[int(i.sources[0].name[2:])], int(i.sources[1].name, 16)
            while len(board) > allowed:
                wait(*board.pop(0))
        if request := memory.get(i):
            free["memory"] = max(now, free["memory"]) + request.holds
            due = free["memory"] + request.hit
            if request.missing and (i.targets or i.name == "LDGSTS"):
                waited |= first > 0
                from_dram += request.missing * request.from_dram * (pages == 0)
                pages, hits = pages + request.pages * request.missing, hits * (1 - request.missing)
                due += request.missing * _beyond_l1(pages / max(1 - hits, 1e-9), request.from_dram, card)
                due += (card.atomic_clocks - card.l2_clocks) * i.name.startswith("ATOM")
        else:
            if pipe := pipe_of(i, card):
                wait(free[pipe[0]], i)
                free[pipe[0]] = now + pipe[1] * (1 if pipe[0] == "L1 and shared memory" else SCHEDULERS)
            due = now + _delay(i, card)
        if i.name == "LDGSTS":
            copies = [max([*copies, (due, i)], key=lambda each: each[0])]
        elif i.sets is not None and i.sets < len(boards):
            boards[i.sets].append(copies.pop() if i.name == "LDGDEPBAR" and copies else (due, i))
        stall = {"BAR": 0, "MEMBAR": card.atomic_clocks}.get(i.name, max(1, i.stall))
        stall += card.jump_clocks * (jumping * (i is block.code[-1]) + (i.name == "BSYNC"))
        spent[i] += stall
        now += stall
    after = (
        tuple((round(due - now), cause) for due, cause in board[-_GROUPS:] if due > now) for board in (*boards, copies)
    )
    return _Followed(spent, first, from_dram, tuple(after))


def _delay(i: Instruction, card: Card) -> float:
    """Give the clocks until the result of an instruction that the compiler cannot schedule exactly."""
    if i.name[0] == "D":
        return card.fp64_clocks
    if i.name.endswith("MMA"):
        return card.tensor_clocks
    if i.name in ("SHFL", "MATCH", "REDUX", "S2R", "S2UR", "LDC"):
        return card.shuffle_clocks
    return card.special_clocks
