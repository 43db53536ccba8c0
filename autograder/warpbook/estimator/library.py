"""Times the steps that have no code of the user's to walk: cuBLAS's products, copies and fills."""

import itertools
import math
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from warpbook.compiler.cards import Card
from warpbook.cuda import plan
from warpbook.cuda.layout import row_major
from warpbook.estimator.caches import survives
from warpbook.estimator.kernels import Timed, combined
from warpbook.estimator.units import Busy, Unit
from warpbook.estimator.walking.requests import SECTOR

# The tiles of the output that cuBLAS chooses among. A smaller one loads more for each multiply-add.
_TILES = ((256, 128), (128, 128), (128, 64), (64, 64), (128, 32), (64, 32), (32, 32))
_VECTOR_TILE = (32, 1)  # a matrix times a vector has kernels of its own
_SPLITS, _DEPTH = (1, 2, 4, 8, 16, 32), 32  # a long sum is split among blocks, and is rounded up to steps of this depth


@dataclass(frozen=True)
class HostCopy:
    """A copy between an array and NumPy's memory. A plan has none that is large, but an estimated call may."""

    view: plan.View
    to_host: bool
    values: NDArray[Any] | None = None


def nbytes(view: plan.View) -> int:
    """Count the distinct bytes of a view."""
    return (
        math.prod(length for length, stride in zip(view.shape, view.strides, strict=True) if stride or not length)
        * np.dtype(view.dtype).itemsize
    )


def extent(view: plan.View) -> tuple[int, int]:
    """Give the offsets of a view's first byte, and of the one after its last."""
    reaches = [max(0, length - 1) * stride for length, stride in zip(view.shape, view.strides, strict=True)]
    return view.offset + sum(min(0, each) for each in reaches), view.offset + sum(
        max(0, each) for each in reaches
    ) + np.dtype(view.dtype).itemsize * (0 not in view.shape)


def stays_in_l2(since: float, card: Card) -> float:
    """Give the share of some data that is still in L2 once `since` bytes, its own included, have been used."""
    return float(survives(since, card.l2_bytes / 2))


def most_in_l2(card: Card) -> float:
    return 0.75 * card.l2_bytes


def host_copy(step: HostCopy, card: Card) -> Timed:
    rate = card.pageable_download_gbs if step.to_host else card.pageable_upload_gbs
    return _timed({"host copies": card.pageable_copy_us * 1e-3 + nbytes(step.view) / rate * 1e-6})


def copy(target: plan.View, source: plan.View | None, cached: float, card: Card) -> Timed:
    """Time a copy on the card or, with no source, a fill. `cached` is the share of the source that is in L2."""
    written, read = _moved(target), _moved(source) if source else 0
    to_dram, from_dram = max(0, written - card.l2_bytes / 2), read * (1 - cached)
    bandwidth = card.dram_copy_gbs if source else card.dram_write_gbs
    l2 = max(_requested(source) / card.l2_read_gbs if source else 0, _requested(target) / card.l2_write_gbs)
    busy: dict[Unit, float] = {"DRAM": (to_dram + from_dram) / bandwidth * 1e-6, "L2": l2 * 1e-6}
    if not (source and target.dtype == source.dtype and is_dense(target) and is_dense(source)):
        # CuPy's kernel has a thread for each element, in blocks of 128.
        busy["block starts"] = math.prod(target.shape) / 128 / card.block_starts_per_ns * 1e-6
    return _timed(busy | {"latency": (card.dram_clocks if source else card.l2_clocks) / card.clock_mhz * 1e-3})


def is_dense(view: plan.View) -> bool:
    steps = zip(view.shape, view.strides, row_major(view.shape, np.dtype(view.dtype).itemsize), strict=True)
    return all(length == 1 or stride == dense for length, stride, dense in steps)


def _step(view: plan.View) -> int:
    """Give the bytes between the elements of neighbouring threads."""
    strides = [abs(stride) for length, stride in zip(view.shape, view.strides, strict=True) if length > 1]
    return strides[-1] if strides else np.dtype(view.dtype).itemsize


def _requested(view: plan.View) -> int:
    size = np.dtype(view.dtype).itemsize
    return nbytes(view) // size * min(max(_step(view), size), SECTOR)


def _moved(view: plan.View) -> int:
    low, high = extent(view)
    return min(_requested(view), high - low)


def product_sizes(step: plan.GemmStep) -> tuple[int, int, int]:
    shape = step.shape
    return shape.c.rows, shape.c.columns, shape.a.rows if shape.transa else shape.a.columns


def uses_tensor_cores(step: plan.GemmStep) -> bool:
    return step.a.dtype != "float32" or step.shape.compute != "fp32"


def product(step: plan.GemmStep, cached: dict[int, float], card: Card) -> Timed:
    """Time a product as the best of cuBLAS's usual tilings, scaled from its rate on large matrices."""
    shape, (m, n, k) = step.shape, product_sizes(step)
    tflops = {"fp32": card.gemm_fp32_tflops, "tf32": card.gemm_tf32_tflops, "fp16": card.gemm_fp16_tflops}
    rate = 1e9 * tflops[shape.compute if step.a.dtype == "float32" else "fp16"]
    operand, result = np.dtype(step.a.dtype).itemsize, np.dtype(step.c.dtype).itemsize
    written = m * n * shape.batch * result
    read = written * bool(shape.beta) * (1 - cached[step.c.buffer])
    for matrix, view in ((shape.a, step.a), (shape.b, step.b)):
        read += (
            matrix.rows * matrix.columns * (shape.batch if matrix.stride else 1) * operand * (1 - cached[view.buffer])
        )
    dram = (read + max(0, written - card.l2_bytes / 2)) / card.dram_copy_gbs * 1e-6
    tiles = [*_TILES, _VECTOR_TILE] if min(m, n) == 1 else _TILES
    options = []
    for (rows, columns), split in itertools.product([*tiles, *(tile[::-1] for tile in tiles)], _SPLITS):
        blocks, depth = -(-m // rows) * -(-n // columns) * shape.batch * split, -(-k // (split * _DEPTH)) * _DEPTH
        blocks += -blocks % card.multiprocessors  # the last wave takes as long as a full one
        slower = max(1, math.sqrt(64 / rows + 64 / columns))  # than a tile of 128 x 128
        arithmetic = blocks * 2 * rows * columns * depth * slower / rate
        l2 = blocks * ((rows + columns) * depth * operand + rows * columns * result) / card.l2_read_gbs * 1e-6
        waits = depth / _DEPTH * card.l2_clocks / card.clock_mhz * 1e-3
        summing = (split > 1) * (card.next_launch_us * 1e-3 + written * split / card.l2_write_gbs * 1e-6)
        options.append((combined(arithmetic, max(l2, dram), waits) + summing, arithmetic, l2, waits))
    time, arithmetic, l2, waits = min(options)
    unit: Unit = "tensor cores" if uses_tensor_cores(step) else "FP32"
    start = max(0, card.gemm_us - card.launch_us) * 1e-3
    return Timed(time + start, _timed({unit: arithmetic, "L2": l2, "DRAM": dram, "latency": waits + start}).busy)


def _timed(times: dict[Unit, float]) -> Timed:
    busy = Busy()
    for unit, time in times.items():
        busy.add(unit, 0, time)
    return Timed(max(times.values()), busy)
