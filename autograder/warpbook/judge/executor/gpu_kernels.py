"""The executor's own work on a GPU, where CuPy's usual way would be slow to start while the card's lock is held.

`any()` compiles CUB for seconds on a machine, and `matmul` loads cuBLAS's kernels in every process.
"""

from typing import Any

import cupy
import numpy as np

_NOWHERE = 2**64 - 1

_find = cupy.ElementwiseKernel(
    "T left, T right",
    "raw uint64 first",
    "if (left != right && (unsigned long long)i < first[0]) atomicMin(&first[0], (unsigned long long)i)",
    "warpbook_first_difference",
)
_dot = cupy.ReductionKernel("T x, T w", "T y", "x * w", "a + b", "y = a", "0", "warpbook_dot")


def first_difference(left: Any, right: Any) -> int | None:
    """Return the flat index of the first elements that are unequal, as NaN is to itself. `right` may be a scalar."""
    first = cupy.empty(1, np.uint64)
    first.data.memset_async(0xFF, first.nbytes)
    _find(left, right, first)
    found = int(first.get()[0])
    return None if found == _NOWHERE else found


def same_bits(left: Any, right: Any) -> bool:
    """Whether two contiguous arrays of one shape and type are equal, NaN included."""
    word = np.uint8 if left.nbytes % 8 else np.uint64
    return first_difference(*(each.reshape(-1).view(np.uint8).view(word) for each in (left, right))) is None


def linear(x: Any, w: Any, b: Any) -> Any:
    """The networks' linear layer. Theirs are small."""
    return _dot(x[:, None, :], w, axis=2) + b


def prepare() -> None:
    """Have CuPy set up its compiler and load these kernels, with no need of the card's lock.

    The launches are captured in a graph that is never run, so they disturb nobody's timing.
    """
    with cupy.cuda.Stream(non_blocking=True) as stream:
        x, words, first = cupy.empty((2, 2), np.float32), cupy.empty(2, np.uint64), cupy.empty(1, np.uint64)
        stream.begin_capture()
        try:
            linear(x, x, x[0])
            _find(x, x, first)
            _find(words, words, first)
        finally:
            stream.end_capture()
