"""What a launch asks of a multiprocessor's own units: its schedulers, its arithmetic and its memories."""

from collections import defaultdict
from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

import numpy as np

from warpbook.compiler.cards import Card
from warpbook.estimator import units
from warpbook.estimator.caches import Traffic
from warpbook.estimator.remarks import pattern_of
from warpbook.estimator.units import SCHEDULERS, Unit, combined
from warpbook.estimator.walking.contents import CONSTANT, SHARED
from warpbook.estimator.walking.flow import SPACES, Block
from warpbook.estimator.walking.memory import Accesses
from warpbook.estimator.walking.registers import WARP
from warpbook.estimator.walking.requests import SECTOR
from warpbook.estimator.walking.sass import Instruction
from warpbook.estimator.walking.walk import Walked

_RIVAL_WARPS = 8  # in a block of the microbenchmarks


class Cost(NamedTuple):
    instruction: Instruction
    unit: Unit
    clocks: float  # each time that a warp runs it
    remark: str = ""


def runs_of(walked: Walked) -> dict[Block, float]:
    """Count how often the launch's warps run each basic block."""
    weights, runs = np.repeat(walked.sample.weights, walked.sample.warps), defaultdict[Block, float](float)
    for block, turns in walked.path:
        runs[block] += float(turns @ weights)
    return runs


def costs_of(walked: Walked, runs: Mapping[Block, float], traffic: Traffic, card: Card) -> dict[Block, list[Cost]]:
    accesses = defaultdict[Instruction, list[Accesses]](list)
    for each in walked.accesses:
        accesses[each.instruction].append(each)
    costs: dict[Block, list[Cost]] = {}
    for block, count in runs.items():
        lanes = walked.lanes[block] / count
        idle = f"only {lanes:.3g} of a warp's 32 lanes are active" if lanes < 24 else ""
        costs[block] = list(_arithmetic(block, walked.jumps.get(block, 0) / count, idle, card))
        for i in block.code:
            costs[block] += _memory(i, accesses[i], count, traffic, card)
    return costs


def together(busy: Mapping[Unit, Any]) -> Any:
    """Combine the times of a multiprocessor's units. The FP32 units keep up with the schedulers, or else hold them."""
    issue = np.maximum(busy.get("instruction issue", 0), busy.get("FP32", 0))
    return combined(issue, *(busy[unit] for unit in busy if unit not in ("instruction issue", "FP32")))


def _arithmetic(block: Block, jumping: float, idle: str, card: Card) -> Iterator[Cost]:
    pipes = [units.pipe_of(i, card) for i in block.code]
    # Integers are multiplied by some of the FP32 units, and the others take floats meanwhile.
    floats = [
        (pipe[1], i.name[0] == "F") for i, pipe in zip(block.code, pipes, strict=True) if pipe and pipe[0] == "FP32"
    ]
    integers = sum(clocks for clocks, real in floats if not real)
    reals = sum(clocks for clocks, real in floats if real)
    shared = max(integers, reals + integers * card.integer_multiply_rate / card.fp32_rate) / max(integers + reals, 1e-9)
    for i, slots, pipe in zip(block.code, _issue_slots(block, card), pipes, strict=True):
        yield Cost(
            i, "instruction issue", (slots + jumping * (i is block.code[-1]) + (i.name == "BSYNC")) / SCHEDULERS, idle
        )
        if pipe:
            yield Cost(i, pipe[0], pipe[1] * (shared if pipe[0] == "FP32" else 1), idle)


def _issue_slots(block: Block, card: Card) -> Iterator[float]:
    """Give the clocks for which each instruction holds its scheduler.

    Even and odd registers are in two banks, each of which gives one in a clock. An operand that the instruction before
    marked for reuse needs no bank.
    """
    queued, kept = [0.0, 0.0], dict[int, str]()
    for i in block.code:
        operands = {n: each for n, each in enumerate(i.sources) if each.kind == "register" and each.name[1].isdigit()}
        for name in {each.name for n, each in operands.items() if kept.get(n) != each.name and i.name not in SPACES}:
            queued[int(name[1:]) % 2] += 1
        kept = {n: each.name for n, each in operands.items() if "reuse" in each.suffixes}
        is_wide = i.name == "IMAD" and not i.uniform and not {"WIDE", "HI"}.isdisjoint(i.modifiers)
        slots = max(card.wide_multiply_clocks if is_wide else 1, max(queued) - 1)
        queued = [max(0, each - slots) for each in queued]
        yield slots


def _memory(i: Instruction, found: list[Accesses], runs: float, traffic: Traffic, card: Card) -> Iterator[Cost]:
    if i.name == "BAR":
        yield Cost(i, "barriers", (card.large_barrier_clocks - card.barrier_clocks) / (32 - 8))
    elif i.name in SPACES or i.name == "S2R":  # it takes its turn in the pipe even if a condition leaves it no lane
        yield Cost(i, "L1 and shared memory", max(0, 1 - sum(each["requests"] for each in found) / runs))
    for each in found:
        unit: Unit = "constant memory" if each.region == CONSTANT else "L1 and shared memory"
        missed = traffic.share_missed(each)
        yield Cost(i, unit, pipe_clocks(each, missed, card) / runs, pattern_of(each))


def pipe_clocks(accesses: Accesses, missed: float, card: Card) -> float:
    """Give the clocks for which all of an instruction's requests hold their multiprocessors' memory."""
    requests, wavefronts, lines = accesses["requests"], accesses["wavefronts"], accesses["lines"]
    if accesses.region == CONSTANT:
        return wavefronts / card.constant_rate
    if accesses.region != SHARED:
        clocks = max(wavefronts / card.l1_rate, min(lines, requests + (lines - requests) / card.l1_line_rate))
        if accesses.kind == "load":
            return max(
                clocks, missed * max(accesses["sectors"] * SECTOR / card.l2_read_rate, lines / card.l2_line_rate)
            )
        return max(clocks, packets(accesses) * SECTOR / card.l2_write_rate)
    if accesses.kind != "atomic":
        return wavefronts / card.shared_rate
    if "CAST" not in accesses.instruction.modifiers:
        return wavefronts * WARP / card.shared_atomic_rate
    # A loop of compare-and-swap. Each pass lets one lane of a word through, unless another warp got there first.
    alone, contested = WARP / card.shared_float_atomic_rate, 1 / card.shared_same_address_float_atomic_rate
    return wavefronts * alone + max(0, accesses["rivals"] - wavefronts) * (contested - alone) / (_RIVAL_WARPS - 1)


def packets(accesses: Accesses) -> float:
    """Count what a store sends to L2: its sectors, and a mask of bytes for each line that it writes in part."""
    return accesses["sectors"] + accesses["partial"]
