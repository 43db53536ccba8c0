"""The networks' own layers, which are also the oracles of the labs.

Everything here dispatches through `__array_function__`, so the same code runs on NumPy and on CuPy arrays, and each
result has its inputs' dtype. These are answers to the first lab, and the grading sandbox hides this file: import it
only where it is called.
"""

import functools
import importlib
from typing import Any

import numpy as np

from warpbook.nets.guard import refuse_if_judging

# The most bytes of unrolled patches at a time. A GPU wants few large launches; a CPU wants to stay in its cache.
_GPU_PATCH_BYTES = 256 * 2**20
_CPU_PATCH_BYTES = 4 * 2**20
# In float64, as an oracle, moving the patches takes a GPU longer than the sums. A thread has a pixel of four filters.
_DIRECT_CONV2D = """
extern "C" __global__ void direct_conv2d(double* y, const double* x, const double* w, long long threads,
                                         int channels, int height, int width, int filters, int rows, int columns) {
    const long long thread = (long long)blockIdx.x * blockDim.x + threadIdx.x;
    if (thread >= threads) return;
    const int out_width = width - columns + 1, groups = (filters + 3) / 4, terms = channels * rows * columns;
    const long long pixels = (long long)(height - rows + 1) * out_width, pixel = thread % pixels;
    const long long first = thread / pixels % groups * 4, image = thread / pixels / groups;
    const double* corner = x + (image * channels * height + pixel / out_width) * width + pixel % out_width;
    const double* filter[4];
    double sums[4] = {};
    for (int n = 0; n < 4; n++) filter[n] = w + (first + n < filters ? first + n : first) * terms;
    for (int channel = 0, term = 0; channel < channels; channel++)
        for (int row = 0; row < rows; row++) {
            const double* line = corner + ((long long)channel * height + row) * width;
            for (int column = 0; column < columns; column++, term++)
                for (int n = 0; n < 4; n++) sums[n] += line[column] * filter[n][term];
        }
    for (int n = 0; n < 4; n++)
        if (first + n < filters) y[(image * filters + first + n) * pixels + pixel] = sums[n];
}
"""


def linear(x: Any, w: Any, b: Any) -> Any:
    """x w^T + b, for x (batch, inputs), w (outputs, inputs) and b (outputs,)."""
    refuse_if_judging()
    return np.matmul(x, w.T) + b


def relu(x: Any) -> Any:
    """x with every negative element replaced by zero."""
    refuse_if_judging()
    return np.maximum(x, 0)


def argmax(x: Any) -> Any:
    """The int32 index of each row's largest element. Ties go to the lowest index."""
    refuse_if_judging()
    return x.argmax(axis=1).astype(np.int32)


def conv2d(x: Any, w: Any) -> Any:
    """The valid cross-correlation of x (batch, channels, height, width) with w (filters, channels, rows, columns)."""
    refuse_if_judging()
    batch, channels, height, width = x.shape
    filters, filter_channels, rows, columns = w.shape
    if filter_channels != channels or rows > height or columns > width:
        raise ValueError(f"conv2d: filters of shape {w.shape} do not fit images of shape {x.shape}.")
    out_height, out_width = height - rows + 1, width - columns + 1
    terms, pixels = channels * rows * columns, out_height * out_width
    if not isinstance(x, np.ndarray) and x.dtype == w.dtype == np.float64 and x.size and w.size:
        y = np.empty_like(x, shape=(batch, filters, out_height, out_width), order="C")
        _launch_direct(_direct_kernel(), y, *(each.astype(np.float64, order="C", copy=False) for each in (x, w)))
        return y

    budget = _CPU_PATCH_BYTES if isinstance(x, np.ndarray) else _GPU_PATCH_BYTES
    chunk = max(1, min(batch, budget // max(1, terms * pixels * x.dtype.itemsize)))
    patches = np.empty_like(x, shape=(chunk, channels, rows, columns, out_height, out_width), order="C")
    y = np.empty_like(x, shape=(batch, filters, pixels), dtype=np.result_type(x.dtype, w.dtype), order="C")
    for start in range(0, batch, chunk):
        images = x[start : start + chunk]
        count = len(images)
        patches[:count] = _as_strided(images, patches[:count].shape, (*images.strides, *images.strides[2:]))
        y[start : start + count] = np.matmul(w.reshape(filters, terms), patches[:count].reshape(count, terms, pixels))
    return y.reshape(batch, filters, out_height, out_width)


@functools.cache
def _direct_kernel() -> Any:
    return importlib.import_module("cupy").RawKernel(_DIRECT_CONV2D, "direct_conv2d")


def _launch_direct(kernel: Any, y: Any, x: Any, w: Any) -> None:
    batch, filters, out_height, out_width = y.shape
    threads = batch * -(-filters // 4) * out_height * out_width
    sizes = map(np.int32, (*x.shape[1:], filters, *w.shape[2:]))
    kernel((-(-threads // 256),), (256,), (y, x, w, np.int64(threads), *sizes))


def depthwise(x: Any, w: Any) -> Any:
    """Each channel of x (..., height, width, channels), padded with zeros, by its own filter of w (3, 3, channels)."""
    refuse_if_judging()
    padded = np.pad(x, [(0, 0)] * (x.ndim - 3) + [(1, 1), (1, 1), (0, 0)])
    windows = _as_strided(padded, (3, 3, *x.shape), (*padded.strides[-3:-1], *padded.strides))
    y = np.zeros_like(x, dtype=np.result_type(x.dtype, w.dtype))
    for tap in np.ndindex(3, 3):
        y += windows[tap] * w[tap]
    return y


def _as_strided(x: Any, shape: tuple[int, ...], strides: tuple[int, ...]) -> Any:
    """`as_strided` for NumPy or CuPy. NumPy does not dispatch it to CuPy."""
    library = "numpy" if isinstance(x, np.ndarray) else "cupy"
    return importlib.import_module(f"{library}.lib.stride_tricks").as_strided(x, shape, strides)


def max_pool(x: Any, size: int) -> Any:
    """The largest value in each size x size square of the last two axes. Squares cut off by the edge count too."""
    refuse_if_judging()
    y = x[..., ::size, ::size].copy()
    for p in range(size):
        for q in range(size):
            values = x[..., p::size, q::size]
            squares = y[..., : values.shape[-2], : values.shape[-1]]
            np.maximum(squares, values, out=squares)
    return y
