"""How long a block would take with a multiprocessor to itself and no queues.

The compiler writes its schedule into each instruction: the clocks until the next one, and the scoreboards to wait for.
Following it along the walk's path gives the waits that only other warps can hide.
"""

import math
from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from warpbook.compiler.cards import Card
from warpbook.estimator.units import pipe_of
from warpbook.estimator.walking.flow import Block
from warpbook.estimator.walking.registers import Value
from warpbook.estimator.walking.sass import Instruction
from warpbook.estimator.walking.walk import Walked

SCHEDULERS = 4
_GROUPS = 8  # of asynchronous copies, that are remembered
# For each scoreboard: the clocks until each of its results arrives, and the instruction that it comes from.
Pending = tuple[tuple[tuple[float, Instruction], ...], ...]


@dataclass(frozen=True)
class Latency:
    clocks: Value  # for each sampled block
    waits: dict[Instruction, float]  # the mean block's clocks, by the instruction that it waits for


def latency(walked: Walked, memory: Mapping[Instruction, tuple[float, float]], card: Card) -> Latency:
    """`memory` has, for each memory instruction, the clocks until its result and those for which it holds the pipe."""
    sample = walked.sample
    threads = math.prod(sample.block)
    barrier = card.barrier_clocks + (card.large_barrier_clocks - card.barrier_clocks) * max(0, threads - 256) / 768
    known: dict[tuple[Block, Pending], tuple[dict[Instruction, float], Pending]] = {}
    visits: dict[tuple[Block, Pending], list[Value]] = defaultdict(list)
    pending: Pending = ((),) * 7
    for block, turns in walked.path:
        if (key := (block, pending)) not in known:
            known[key] = _follow(block, pending, memory, barrier, card)
        visits[key].append(turns)
        pending = known[key][1]
    clocks, waits = np.zeros(len(sample.places)), defaultdict[Instruction, float](float)
    for key, turns_of_each in visits.items():
        turns = np.reshape(turns_of_each, (-1, len(sample.places), sample.warps)).max(axis=2).sum(axis=0)
        clocks += turns * sum(known[key][0].values())
        mean = float(np.average(turns, weights=sample.weights))
        for instruction, wait in known[key][0].items():
            waits[instruction] += wait * mean
    return Latency(clocks, waits)


def _follow(
    block: Block, before: Pending, memory: Mapping[Instruction, tuple[float, float]], barrier: float, card: Card
) -> tuple[dict[Instruction, float], Pending]:
    """Run one warp through a basic block. Returns the clocks that each instruction caused, and what is still due."""
    *boards, copies = map(list, before)
    spent: dict[Instruction, float] = defaultdict(float)
    free: dict[str, float] = defaultdict(float)  # when each unit can take the warp's next instruction
    now = 0.0

    def wait(due: float, cause: Instruction) -> None:
        nonlocal now
        if due > now:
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
        if i in memory:
            delay, holds = memory[i]
            free["memory"] = max(now, free["memory"]) + holds
            due = free["memory"] + delay
        else:
            if pipe := pipe_of(i, card):
                wait(free[pipe[0]], i)
                free[pipe[0]] = now + pipe[1] * (1 if pipe[0] == "L1 and shared memory" else SCHEDULERS)
            due = now + _delay(i, card)
        if i.name == "LDGSTS":
            copies = [max([*copies, (due, i)], key=lambda each: each[0])]
        elif i.sets is not None and i.sets < len(boards):
            boards[i.sets].append(copies.pop() if i.name == "LDGDEPBAR" and copies else (due, i))
        wait(
            now + max(1, i.stall) + (barrier if i.name == "BAR" else card.atomic_clocks if i.name == "MEMBAR" else 0), i
        )
    after = (
        tuple((round(due - now), cause) for due, cause in board[-_GROUPS:] if due > now) for board in (*boards, copies)
    )
    return spent, tuple(after)


def _delay(i: Instruction, card: Card) -> float:
    """Give the clocks until the result of an instruction that the compiler cannot schedule exactly."""
    if i.name[0] == "D":
        return card.fp64_clocks
    if i.name.endswith("MMA"):
        return card.tensor_clocks
    if i.name in ("SHFL", "MATCH", "REDUX", "S2R", "S2UR", "LDC"):
        return card.shuffle_clocks
    return card.special_clocks
