"""Times the steps that have no code of the user's to walk: cuBLAS's products, copies and fills."""

import itertools
import math
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

from warpbook.compiler.cards import Card
from warpbook.cuda import plan
from warpbook.cuda.layout import row_major
from warpbook.estimator.caches import l2_capacity, survives
from warpbook.estimator.units import Busy, Timed, Unit, combined
from warpbook.estimator.walking.requests import SECTOR
from warpbook.estimator.whole_card import bandwidth

# The tiles of the output that cuBLAS chooses among. A smaller one loads more for each multiply-add.
_TILES = ((256, 128), (128, 128), (128, 64), (64, 64), (128, 32), (64, 32), (32, 32))
_VECTOR_TILE, _THIN_TILE = (32, 1), (128, 4)  # a matrix times one vector, or a few, has kernels of its own
_UNEVEN_TILE = (192, 96)  # FP16 has many more shapes, so its last wave is seldom nearly empty
_BYTES_AHEAD = 256  # of each row, that are on their way at once in its kernels for tensor cores and for vectors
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
    return float(survives(since, l2_capacity(card)))


def host_copy(step: HostCopy, card: Card) -> Timed:
    rate = card.pageable_download_gbs if step.to_host else card.pageable_upload_gbs
    return _timed({"host copies": card.pageable_copy_us * 1e-3 + nbytes(step.view) / rate * 1e-6})


def copy(target: plan.View, source: plan.View | None, cached: float, card: Card) -> Timed:
    """Time a copy on the card or, with no source, a fill. `cached` is the share of the source that is in L2."""
    written, read = _moved(target), _moved(source) if source else 0.0
    read *= 1 - cached
    l2 = max(_requested(source) / card.l2_read_gbs if source else 0, _requested(target) / card.l2_write_gbs)
    busy: dict[Unit, float] = {"DRAM": (read + written) / bandwidth(read, written, card) * 1e-6, "L2": l2 * 1e-6}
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


def precision(step: plan.GemmStep, card: Card) -> Literal["FP32", "TF32", "FP16"]:
    """Name the rate at which a product runs. Operands in FP32 go at TF32's even if the call allows FP16."""
    if step.a.dtype == "float16":
        return "FP16"
    if card.tensor_tf32_rate is None or (step.a.dtype, step.shape.compute) == ("float32", "fp32"):
        return "FP32"  # tensor cores that lack TF32 lack bfloat16 too
    return "TF32" if step.a.dtype == "float32" else "FP16"


def least_arithmetic(step: plan.GemmStep, card: Card) -> float:
    """Give the milliseconds of a product's arithmetic at the peak rate. TF32's is half of FP16's."""
    kind, operations = precision(step, card), 2 * math.prod(product_sizes(step)) * step.shape.batch
    if step.shape.compute == "fp16":  # the call allows that rate, whether or not cuBLAS reaches it
        kind = "FP16"
    return card.floor(0, operations, tensor_cores=kind != "FP32") * (2 if kind == "TF32" else 1)


def product(step: plan.GemmStep, cached: dict[int, float], card: Card) -> Timed:
    """Time a product as the best of cuBLAS's usual tilings, scaled from its rate on large matrices."""
    shape, (m, n, k) = step.shape, product_sizes(step)
    kind = precision(step, card)
    rate = 1e9 * {"FP32": card.gemm_fp32_tflops, "TF32": card.gemm_tf32_tflops, "FP16": card.gemm_fp16_tflops}[kind]
    operand, result = np.dtype(step.a.dtype).itemsize, np.dtype(step.c.dtype).itemsize
    written = m * n * shape.batch * result
    read = written * bool(shape.beta) * (1 - cached[step.c.buffer])
    for matrix, view in ((shape.a, step.a), (shape.b, step.b)):
        read += (
            matrix.rows * matrix.columns * (shape.batch if matrix.stride else 1) * operand * (1 - cached[view.buffer])
        )
    dram = (read + written) / bandwidth(read, written, card) * 1e-6
    tensor = kind != "FP32"
    if tensor and any(matrix.leading * operand % 16 for matrix in (shape.a, shape.b)):  # not for its fast kernels
        rate = min(rate, 1e9 * card.gemm_unaligned_tflops)
    tiles = [*_TILES, *[_VECTOR_TILE] * (min(m, n) == 1), *[_THIN_TILE] * (min(m, n) <= 4)]
    tiles += [_UNEVEN_TILE] * (operand == 2)
    ahead = _BYTES_AHEAD // operand if tensor or min(m, n) == 1 else _DEPTH
    options = []
    for (rows, columns), split in itertools.product([*tiles, *(tile[::-1] for tile in tiles)], _SPLITS):
        blocks, depth = -(-m // rows) * -(-n // columns) * shape.batch * split, -(-k // (split * _DEPTH)) * _DEPTH
        blocks += -blocks % card.multiprocessors  # the last wave takes as long as a full one
        slower = max(1, math.sqrt(64 / rows + 64 / columns))  # than a tile of 128 x 128
        arithmetic = blocks * 2 * rows * columns * depth * slower / rate
        waits = depth / ahead * card.l2_slowest_clocks / card.clock_mhz * 1e-3
        summing = (split > 1) * (card.next_launch_us * 1e-3 + 2 * written * split / card.l2_write_gbs * 1e-6)
        options.append((combined(arithmetic, dram, waits, order=2) + summing, arithmetic, waits))
    time, arithmetic, waits = min(options)
    unit: Unit = "tensor cores" if tensor else "FP32"
    start = max(0, (card.gemm_fp16_us if operand == 2 else card.gemm_us) - card.launch_us) * 1e-3
    return Timed(time + start, _timed({unit: arithmetic, "DRAM": dram, "latency": waits + start}).busy)


def _timed(times: dict[Unit, float]) -> Timed:
    busy = Busy()
    for unit, time in times.items():
        busy.add(unit, 0, time)
    return Timed(max(times.values()), busy)
