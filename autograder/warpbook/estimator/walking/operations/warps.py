"""Instructions that pass values between the lanes of a warp, or the threads of a block."""

import numpy as np

from warpbook.estimator.walking.operations.integers import LANE
from warpbook.estimator.walking.operations.table import computes
from warpbook.estimator.walking.registers import WARP, Registers, Value, words
from warpbook.estimator.walking.sass import BARRIER_RESULT, Instruction


@computes("SHFL")
def _shuffle(i: Instruction, r: Registers) -> list[Value]:
    value, other, limits = (r.by_warp(r.bits(each).view(np.int32)) for each in i.sources)
    lane, other, segment = LANE.view(np.int32), other & 31, limits >> 8 & 31
    bound = lane & segment | limits & 31 & ~segment
    chosen = {"UP": lane - other, "DOWN": lane + other, "BFLY": lane ^ other, "IDX": lane & segment | other & ~segment}
    source = chosen[i.modifiers[0]]
    valid = source >= bound if i.modifiers[0] == "UP" else source <= bound
    return [valid.ravel(), *words(np.take_along_axis(value, np.where(valid, source, lane), axis=1).ravel())]


@computes("VOTE", "VOTEU")
def _vote(i: Instruction, r: Registers) -> list[Value]:
    active = r.by_warp(r.active)
    votes = r.by_warp(r.predicate(i.sources[0])) & active
    some, every = votes.any(axis=1), (votes == active).all(axis=1)
    verdict = {"ANY": some, "ALL": every, "EQ": every | ~some}[i.modifiers[0]]
    ballot = (votes << LANE).sum(axis=1, dtype=np.uint32)
    return [np.repeat(verdict if "P" in name else ballot, WARP) for name in i.targets]


@computes("BAR")
def _vote_in_block(i: Instruction, r: Registers) -> list[Value]:
    votes = (r.predicate(i.sources[-1]) & r.active).reshape(-1, r.block_lanes).sum(axis=1, dtype=np.uint32)
    if "AND" in i.modifiers:
        votes = (votes == r.active.reshape(-1, r.block_lanes).sum(axis=1)).astype(np.uint32)
    return [np.repeat(votes, r.block_lanes)]


@computes("B2R")
def _result_of_barrier(i: Instruction, r: Registers) -> list[Value]:
    return [r.get(BARRIER_RESULT) != 0 if "P" in name else r.get(BARRIER_RESULT) for name in i.targets]


@computes("MATCH")
def _match(i: Instruction, r: Registers) -> list[Value]:
    value, active = r.by_warp(r.bits(i.sources[0])), r.by_warp(r.active)
    same = (value[:, :, None] == value[:, None, :]) & active[:, None, :]
    every = (same == active[:, None, :]).all(axis=2).ravel()
    peers = (same << LANE).sum(axis=2, dtype=np.uint32).ravel()
    return [every if "P" in name else peers * every if "ALL" in i.modifiers else peers for name in i.targets]


@computes("REDUX")
def _reduce(i: Instruction, r: Registers) -> list[Value]:
    value, active = r.by_warp(r.integer(i.sources[0], "S32" in i.modifiers)), r.by_warp(r.active)
    limits = np.iinfo(value.dtype)
    ways = {"SUM": (np.add, 0), "MIN": (np.minimum, limits.max), "MAX": (np.maximum, limits.min)}
    ways |= {"OR": (np.bitwise_or, 0), "XOR": (np.bitwise_xor, 0)}
    function, start = next(
        (ways[each] for each in i.modifiers if each in ways), (np.bitwise_and, limits.max | limits.min)
    )
    return words(np.repeat(function.reduce(value, axis=1, dtype=value.dtype, where=active, initial=start), WARP))
