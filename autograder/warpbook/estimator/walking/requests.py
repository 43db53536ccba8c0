"""What the addresses of a warp's request cost: passes through the banks, sectors and lines."""

from dataclasses import dataclass, field
from typing import Literal

import numpy as np

from warpbook.estimator.walking.registers import WARP, Value
from warpbook.estimator.walking.sampling import Sample

SECTOR, LINE, PAGE = 32, 128, 1024
SLOT_SHIFT = 56  # a traced sector's number has its block's place in the sample above this bit
Kind = Literal["load", "store", "atomic"]
# The rows of Pattern.costs. "best" is the fewest wavefronts that the same bytes could take, and "partial" the lines of
# a store that have a sector written in part. "rivals" is the most lanes of its block on one of an atomic's words.
FIELDS = ("requests", "bytes", "wavefronts", "best", "sectors", "lines", "pages", "partial", "rivals")


def _nothing() -> Value:
    return np.zeros(0, np.int64)


@dataclass(frozen=True)
class Pattern:
    """One instruction's requests in every sampled warp. Addresses count from a base, so that it can be used again."""

    costs: Value  # a row for each of FIELDS, and a column for each warp
    low: int = 0
    high: int = 0
    traced: Value = field(default_factory=_nothing)  # the distinct sectors of each traced block
    traced_sectors: Value = field(default_factory=_nothing)  # for each traced block, those of its warps added up
    # For atomics, a column for each line of each request: the warp, the line, its sectors, the most lanes on one word,
    # and that most for each of its sectors, added up.
    contention: Value = field(default_factory=_nothing)


def in_banks(addresses: Value, active: Value, width: int, broadcasts: bool, matrices: int, warps: int) -> Pattern:
    """Count a request to shared memory. Without `broadcasts`, lanes on one word take a pass each."""
    cells = np.where(active, addresses // max(width, 4), -1).reshape(-1, WARP)
    lanes = (cells >= 0).sum(axis=1)
    costs = np.zeros((len(FIELDS), len(cells)), np.float32)
    if matrices:  # ldmatrix reads each 8 x 8 matrix by itself
        passes = _passes(cells.reshape(-1, 8), 8).reshape(-1, 4)[:, :matrices].sum(axis=1)
        costs[:4] = lanes > 0, lanes * 4 * matrices, passes, (lanes > 0) * matrices
    else:
        passes = _wavefronts(cells, width) if broadcasts else _passes(cells, WARP, distinct=False)
        costs[:4] = lanes > 0, lanes * width, passes, np.minimum(passes, -(-lanes * max(width, 4) // LINE))
    if not broadcasts:
        keys = cells + (np.arange(len(cells))[:, None] // warps << 32)
        _, word, counts = np.unique(keys, return_inverse=True, return_counts=True)
        costs[-1] = (counts[word].reshape(cells.shape) * (cells >= 0)).max(axis=1)
    return Pattern(costs)


def in_constants(addresses: Value, active: Value) -> Pattern:
    """Count a request to constant memory, which serves one address at a time."""
    cells = np.sort(np.where(active, addresses, -1).reshape(-1, WARP), axis=1)
    distinct = _firsts(cells).sum(axis=1)
    costs = np.zeros((len(FIELDS), len(cells)), np.float32)
    costs[:4] = distinct > 0, (cells >= 0).sum(axis=1) * 4, distinct, distinct > 0
    return Pattern(costs)


def in_sectors(addresses: Value, active: Value, width: int, kind: Kind, sample: Sample) -> Pattern:
    """Count a request to global or local memory."""
    used = addresses[active]
    low, high = int(used.min()), int(used.max()) + width
    start = low - low % LINE
    narrowest = np.int32 if high - start < 1 << 31 else np.int64
    placed: Value = np.where(active, addresses - start, -1).astype(narrowest).reshape(-1, WARP)
    passes = _wavefronts(placed // max(width, 4), width, pairs=False)
    placed.sort(axis=1)
    sector = placed >> 5
    elements, sectors, lines = _firsts(placed), _firsts(sector), _firsts(placed >> 7)
    count, moved = sectors.sum(axis=1), elements.sum(axis=1) * width
    costs = np.zeros((len(FIELDS), len(placed)), np.float32)
    pages = _firsts(placed // PAGE).sum(axis=1)
    costs[:7] = count > 0, moved, passes, -(-moved // LINE), count, lines.sum(axis=1), pages
    warp = np.arange(len(placed))[:, None].repeat(WARP, axis=1)
    if kind == "store":
        filled = np.bincount(sectors.cumsum()[elements.ravel()] - 1) * width
        partial = np.bincount(lines.cumsum()[sectors.ravel()] - 1, filled < SECTOR) > 0
        costs[7] = np.bincount(warp[lines], partial, len(placed))
    rows = sample.traced * sample.warps
    slots = warp[:rows][sectors[:rows]] // sample.warps
    traced = np.sort((slots << SLOT_SHIFT) + sector[:rows][sectors[:rows]].astype(np.int64))
    traced = traced[_firsts(traced[None])[0]] + start // SECTOR
    contention = _nothing()
    if kind == "atomic":
        on_word = np.bincount(elements.cumsum()[placed.ravel() >= 0] - 1)
        on_sector = np.maximum.reduceat(on_word, np.flatnonzero(sectors[elements]))
        starts = np.flatnonzero(lines[sectors])
        contention = np.array(
            [
                warp[lines],
                (placed[lines] >> 7).astype(np.int64) + start // LINE,
                np.diff(starts, append=len(on_sector)),
                np.maximum.reduceat(on_sector, starts),
                np.add.reduceat(on_sector, starts),
            ]
        )
    return Pattern(costs, low, high, traced, np.bincount(slots, minlength=sample.traced), contention)


def _firsts(ordered: Value) -> Value:
    """Mark the first of each run of equal values in each sorted row. Idle lanes hold -1."""
    first: Value = ordered >= 0
    first[:, 1:] &= ordered[:, 1:] != ordered[:, :-1]
    return first


def _passes(cells: Value, banks: int, distinct: bool = True) -> Value:
    """For each row, find the most cells that lie in one bank."""
    cells = np.sort(cells, axis=1)
    counted = _firsts(cells) if distinct else cells >= 0
    slots = (cells & banks - 1) * len(cells) + np.arange(len(cells))[:, None]
    found: Value = np.bincount(slots[counted], minlength=len(cells) * banks).reshape(banks, -1).max(axis=0)
    return found


def _wavefronts(cells: Value, width: int, pairs: bool = True) -> Value:
    """Count each warp's passes through the banks.

    Accesses of 8 bytes go by half warps and those of 16 by quarters. In shared memory, which has `pairs`, two such
    groups go as one if neighbouring lanes read the same cells.
    """
    if width <= 4:
        return _passes(cells, WARP)
    group, lane = LINE // width, np.arange(WARP)
    paired = np.zeros(len(cells), bool)
    for other in (cells[:, lane ^ 1], cells[:, lane ^ 2]) if pairs else ():
        paired |= ((cells == other) | (cells < 0) | (other < 0)).all(axis=1)
    apart, together = (
        _passes(cells.reshape(-1, n), group).reshape(len(cells), -1).sum(axis=1) for n in (group, 2 * group)
    )
    found: Value = np.where(paired, together, apart)
    return found
