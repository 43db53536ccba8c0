"""The arrays that a call reaches: where the walk places them, their values if those are known, and stand-ins if not."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from warpbook import dtypes
from warpbook.estimator.walking.registers import Value, words

# An address is a region's number, shifted, plus an offset. Buffer 0 of a plan is region FIRST_BUFFER.
REGION_SHIFT = 44
SHARED, LOCAL, CONSTANT = 1, 2, 3
FIRST_VARIABLE, FIRST_BUFFER = 16, 256  # __device__ variables come before the buffers
MARGIN = 1 << 20  # before each array, for pointers that start below it
SMALL = 16  # an unknown integer that decides a branch is taken to be below this


@dataclass(frozen=True)
class Buffer:
    name: str
    nbytes: int
    dtype: np.dtype[Any]
    values: NDArray[Any] | None = None  # of any shape and strides, in row-major order; None if they are not known


def address_of(region: int, offset: int = 0) -> int:
    return (region << REGION_SHIFT) + MARGIN + offset


def known_words(values: NDArray[Any], offsets: Value) -> Value:
    """Read the aligned 32-bit word at each byte offset, without copying the array."""
    flat: Any = values.reshape(-1) if values.flags.c_contiguous else values.flat
    size, first = values.itemsize, (offsets & ~3) // values.itemsize
    parts = [words(flat[np.minimum(first + n, values.size - 1)]) for n in range(max(1, 4 // size))]
    if size == 8:
        return np.where(offsets & 4, parts[0][1], parts[0][0])
    return sum(
        (part[0].astype(np.uint32) << np.uint32(8 * size * n) for n, part in enumerate(parts)), np.zeros(1, np.uint32)
    )


def assumed_words(addresses: Value, dtype: np.dtype[Any], decides: bool) -> Value:
    """Make up the word at each address: always the same, and as if at random.

    Reals are normal, with a mean of 0 and a deviation of 1. Integers are small if a branch depends on them, and
    otherwise of any size, so that an index reaches all of its array.
    """
    mixed = (addresses >> (3 if dtype.itemsize == 8 else 2)).astype(np.uint64) + np.uint64(0x9E3779B97F4A7C15)
    for shift, factor in ((30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB), (31, 1)):
        mixed = (mixed ^ mixed >> np.uint64(shift)) * np.uint64(factor)
    low, high = words(mixed)
    if dtypes.kind(dtype) == "f":
        radius, angle = np.sqrt(-2 * np.log((low + 1.0) / 2**32)), high * (2 * np.pi / 2**32)
        parts = words((radius * np.cos(angle)).astype(dtype))
        if dtype.itemsize == 2:
            found: Value = parts[0] | words((radius * np.sin(angle)).astype(dtype))[0] << 16
            return found
        return np.where(addresses & 4, parts[-1], parts[0])
    if dtype.itemsize < 4:
        return low & 0x01010101 if dtype.kind == "b" else low
    value = low % SMALL if decides else low >> 1
    return np.where(addresses & 4, 0, value) if dtype.itemsize == 8 else value
