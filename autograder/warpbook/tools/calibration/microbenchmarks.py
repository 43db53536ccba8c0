"""The microbenchmark behind each of a card's figures.

Most are timed at two sizes, and the figure comes from the difference. That leaves out the launch and the cold cache.
"""

from __future__ import annotations

import functools
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from warpbook import cuda
from warpbook.cuda.cublas import Compute, gemmEx
from warpbook.errors import MachineError

if TYPE_CHECKING:
    from warpbook.tools.calibration.instruments import Instruments

STEPS, LOADS, ACCESSES = 512, 32, 8  # in a round, as in microbenchmarks.cu
_THREADS, _BLOCKS_EACH = 256, 4  # which every multiprocessor can hold at once
_LONG_ENOUGH_MILLISECONDS, _LARGEST_SIZE = 0.3, 1 << 26
_SCATTERED = 0  # as a stride
_SCHEDULED_CLOCKS = 24  # that the compiler's schedule gives a turn of short_loop: to count, to compare and to branch
_TEMPLATES = (
    *(f"{name}<{chains}>" for name in ("fp32", "fp64", "special", "shuffle") for chains in (1, 8)),
    *("tensor_fp16<1>", "tensor_fp16<4>", "shared_atomics<int>", "shared_atomics<float>"),
    *(f"{name}<{truth}>" for name in ("among_additions", "trickle") for truth in ("false", "true")),
)


def module() -> cuda.RawModule:
    code = Path(__file__).with_suffix(".cu").read_text()
    return cuda.RawModule(code=code, options=("--use_fast_math",), name_expressions=_TEMPLATES)  # rsqrtf is one MUFU


class Microbenchmarks:
    """Runs on the current device. `words` is the floats that stand for DRAM, and `side` that of cuBLAS's matrices."""

    def __init__(self, instruments: Instruments, words: int = 1 << 28, side: int = 4096) -> None:
        self._instruments, self._properties, self._side = instruments, cuda.properties(), side
        self._kernel = functools.cache(module().get_function)
        self._dram_words = min(words, _power_of_two(self._properties.memory_bytes // 16))
        self._l2_words = _power_of_two(instruments.l2_bytes // 16)  # a quarter at most: each half may keep a copy
        self._sink = cuda.empty(1, np.float32)
        self._data = cuda.empty(self._dram_words, np.float32)
        self._floats = cuda.empty((3, side * side), np.float32)
        self._halves = cuda.empty((3, side * side), np.float16)
        instruments.fill(self._data)
        instruments.fill(self._floats)
        self._kernel("to_half")((64,), (_THREADS,), (self._halves, self._floats, self._floats.size))

    def figures(self) -> dict[str, Callable[[], float | None]]:
        """A function that measures each figure, by the figure's name in `Card`."""
        l2, dram, half = self._l2_words, self._dram_words, 0.5
        rate, clocks, accesses = self._rate, self._clocks, self._accesses
        has_tf32 = self._properties.compute_capability >= (8, 0)
        return {
            "clock_mhz": lambda: self._kilohertz / 1e3,
            "fp32_rate": partial(rate, "fp32<8>", STEPS, half),
            "integer_rate": partial(rate, "integer", STEPS, half),
            "integer_multiply_rate": partial(rate, "integer_multiply", STEPS, half),
            "fp64_rate": partial(rate, "fp64<8>", STEPS, half),
            "fp16_rate": partial(rate, "fp16", STEPS, half),
            "conversion_rate": partial(rate, "conversion", STEPS, half),
            "special_rate": partial(rate, "special<8>", STEPS, half),
            "shuffle_rate": partial(rate, "shuffle<8>", STEPS, half),
            "tensor_fp16_rate": partial(rate, "tensor_fp16<4>", LOADS * 16 * 16 * 16 / 32, self._halves),
            "tensor_tf32_rate": lambda: (
                rate("tensor_tf32", LOADS * 16 * 16 * 8 / 32, self._floats) if has_tf32 else None
            ),
            "shared_rate": partial(rate, "shared_loads", LOADS / 32, 0),
            "l1_rate": partial(rate, "l1_loads", LOADS / 32, 0, self._data, 1),
            "l1_line_rate": partial(rate, "l1_loads", LOADS, 0, self._data, 33),
            "constant_rate": partial(rate, "constant_loads", ACCESSES, 0),
            "l2_read_rate": partial(self._bytes_of_one_multiprocessor, "wide_loads"),
            "l2_write_rate": partial(self._bytes_of_one_multiprocessor, "wide_stores"),
            "l2_line_rate": lambda: ACCESSES * 1024 / self._round_clocks("loads", 1, 1024, self._data, l2 - 1, 32),
            "l2_kept_share": self._kept_share,
            "l2_read_gbs": lambda: 16 * accesses("wide_loads", l2 // 4, 1),
            "l2_write_gbs": lambda: 16 * accesses("wide_stores", l2 // 4, 1),
            "dram_read_gbs": lambda: 16 * accesses("wide_loads", dram // 4, 1),
            "dram_write_gbs": lambda: 16 * accesses("wide_stores", dram // 4, 1),
            "dram_copy_gbs": lambda: self._instruments.copy_bandwidth() / 1e6,
            "l2_scattered_loads_per_ns": partial(accesses, "loads", l2, _SCATTERED),
            "l2_scattered_stores_per_ns": partial(accesses, "stores", l2, _SCATTERED),
            "dram_strided_loads_per_ns": partial(accesses, "loads", dram, 32),
            "dram_scattered_loads_per_ns": partial(accesses, "loads", dram, _SCATTERED),
            "dram_strided_stores_per_ns": partial(accesses, "stores", dram, 32),
            "dram_scattered_stores_per_ns": partial(accesses, "stores", dram, _SCATTERED),
            "alu_clocks": lambda: self._alu_clocks,
            "fp64_clocks": partial(clocks, "fp64<1>", 32, STEPS, half),
            "special_clocks": partial(clocks, "special<1>", 32, STEPS, half),
            "shuffle_clocks": partial(clocks, "shuffle<1>", 32, STEPS, half),
            "tensor_clocks": partial(clocks, "tensor_fp16<1>", 32, LOADS, self._halves),
            "shared_clocks": partial(clocks, "follow_shared", 1, LOADS),
            "l1_clocks": partial(self._load_clocks, "follow_l1", 32, 32),
            "l2_clocks": partial(self._load_clocks, "follow_l2", 256, 1056),
            # The stopwatch empties L2, and no run gets all the way round this ring.
            "dram_clocks": partial(self._load_clocks, "follow_l2", min(1 << 15, dram // 1056), 1056),
            "l2_slowest_clocks": partial(self._load_clocks, "follow_l2", min(2048, dram // 264), 264, 32),
            "dram_slowest_clocks": partial(self._load_clocks, "follow_l2", min(1 << 19, dram // 264), 264, 32),
            "dram_behind_writes_clocks": self._behind_writes,
            "atomic_clocks": partial(self._load_clocks, "follow_atomics", 256, 1056),
            "jump_clocks": lambda: max(1, clocks("short_loop", 32, 1, half) - _SCHEDULED_CLOCKS),
            "wide_multiply_clocks": self._wide_multiply,
            "barrier_clocks": partial(clocks, "barriers", 256, LOADS),
            "large_barrier_clocks": partial(clocks, "barriers", 1024, LOADS),
            "block_starts_per_ns": partial(self._block_starts, 32),
            "warp_starts_per_ns": lambda: 32 * self._block_starts(1024),
            "block_turnaround_clocks": partial(self._block_turnaround, 32),
            "large_block_turnaround_clocks": partial(self._block_turnaround, 1024),
            "same_address_atomics_per_ns": partial(accesses, "atomics", 1, 1),
            "same_address_integer_atomics_per_ns": partial(accesses, "integer_atomics", 1, 1),
            "same_line_atomics_per_ns": partial(accesses, "atomics", 32, 1),
            "coalesced_atomics_per_ns": partial(accesses, "atomics", l2, 1),
            "scattered_atomics_per_ns": partial(accesses, "atomics", l2, _SCATTERED),
            "shared_atomic_rate": partial(rate, "shared_atomics<int>", ACCESSES, 1),
            "shared_same_address_atomic_rate": partial(rate, "shared_atomics<int>", ACCESSES, 0),
            "shared_float_atomic_rate": partial(rate, "shared_atomics<float>", ACCESSES, 1),
            "shared_same_address_float_atomic_rate": partial(rate, "shared_atomics<float>", ACCESSES, 0),
            "launch_us": partial(self._launch_us, "nothing"),
            "first_load_us": lambda: max(
                0.1, self._launch_us("one_load", self._sink, self._data) - self._launch_us("nothing")
            ),
            "next_launch_us": lambda: 1e3 * self._difference(self._launches, 32),
            "host_launch_us": lambda: 1e3 * self._instruments.host_milliseconds(self._launches_with_arguments, 5) / 100,
            "pinned_upload_gbs": partial(self._transfer_gbs, pinned=True, upload=True),
            "pinned_download_gbs": partial(self._transfer_gbs, pinned=True, upload=False),
            "pageable_upload_gbs": partial(self._transfer_gbs, pinned=False, upload=True),
            "pageable_download_gbs": partial(self._transfer_gbs, pinned=False, upload=False),
            "pinned_copy_us": lambda: 1e3 * self._instruments.transfer_milliseconds(self._sink, True, True, 51),
            "pageable_copy_us": lambda: 1e3 * self._instruments.transfer_milliseconds(self._sink, False, True, 51),
            "gemm_fp32_tflops": partial(self._gemm_tflops, self._floats, "fp32"),
            "gemm_tf32_tflops": partial(self._gemm_tflops, self._floats, "tf32" if has_tf32 else "fp32"),
            "gemm_fp16_tflops": partial(self._gemm_tflops, self._halves, "fp32"),
            "gemm_unaligned_tflops": partial(self._gemm_tflops, self._halves, "fp32", shorter=1),
            "gemm_us": lambda: 1e3 * self._gemm_milliseconds(self._floats, "fp32", 32),
            "gemm_fp16_us": lambda: 1e3 * self._gemm_milliseconds(self._halves, "fp32", 32),
        }

    def _warm(self, run: Callable[[], object]) -> float:
        run()
        return self._instruments.milliseconds(run)

    def _difference(self, run: Callable[[int], object], size: int) -> float:
        """The milliseconds that one more unit of size adds."""
        short, long = (self._instruments.milliseconds(partial(run, each)) for each in (size, 2 * size))
        if long <= short:
            raise MachineError("Twice the work took no longer, so the GPU's speed is not steady. Try again.")
        return (long - short) / size

    def _slope(self, run: Callable[[int], object]) -> float:
        """The same, at a size that takes long enough on this card."""
        size = 1
        run(size)
        while size < _LARGEST_SIZE and self._too_short(partial(run, size)):
            size *= 2
        return self._difference(run, size)

    def _too_short(self, run: Callable[[], object]) -> bool:
        """Whether any of three runs is short. One could seem long because the host paused."""
        return any(self._instruments.roughly(run) < _LONG_ENOUGH_MILLISECONDS for _ in range(3))

    def _round_clocks(self, kernel: str, blocks: int, threads: int, *arguments: object) -> float:
        launch = self._kernel(kernel)
        return self._kilohertz * self._slope(lambda n: launch((blocks,), (threads,), (self._sink, n, *arguments)))

    @functools.cached_property
    def _kilohertz(self) -> float:
        def spin(clocks: int) -> None:
            self._kernel("spin")((1,), (1,), (clocks,))

        self._instruments.roughly(partial(spin, 100_000_000))  # an idle card has a low clock
        return 1 / self._difference(spin, 2_000_000)

    @functools.cached_property
    def _alu_clocks(self) -> float:
        return self._clocks("fp32<1>", 32, STEPS, 0.5)

    def _rate(self, kernel: str, each_round: float, *arguments: object) -> float:
        """What a multiprocessor does in a clock, if a thread does `each_round` in a round."""
        blocks = _BLOCKS_EACH * self._properties.multiprocessors
        return each_round * _THREADS * _BLOCKS_EACH / self._round_clocks(kernel, blocks, _THREADS, *arguments)

    def _clocks(self, kernel: str, threads: int, each_round: int, *arguments: object) -> float:
        return self._round_clocks(kernel, 1, threads, *arguments) / each_round

    def _load_clocks(self, kernel: str, nodes: int, stride: int, lanes: int = 1) -> float:
        ring = cuda.empty(nodes * stride, np.uint32)
        self._kernel("make_ring")((1,), (_THREADS,), (ring, nodes, stride, lanes))
        return (
            self._clocks(kernel, lanes, LOADS, ring, stride, 0) - self._alu_clocks
        )  # an IMAD makes each index an address

    def _behind_writes(self) -> float:
        blocks, threads = self._properties.multiprocessors, 2 * _THREADS
        reading, copying = (
            self._round_clocks(f"trickle<{stores}>", blocks, threads, self._data, self._dram_words // 2 - 1)
            for stores in ("false", "true")
        )
        written = 4 * blocks * threads / copying * self._kilohertz / 1e6  # bytes in a nanosecond
        return max(1, copying - reading) * 16 * self._accesses("wide_stores", self._dram_words // 4, 1) / written

    def _wide_multiply(self) -> float:
        narrow, wide = (1 / self._rate(f"among_additions<{each}>", LOADS, 0.5) for each in ("false", "true"))
        # For a warp, on one of four schedulers. The wide product comes with an addition, as short as the narrow one.
        return max(1, (wide - narrow) * 32 * 4)

    def _kept_share(self) -> float:
        """Find by bisection the table whose reading takes halfway between L2's time and DRAM's."""
        launch = self._kernel("rereads_in_l2")
        whole = max(1, self._instruments.l2_bytes // (32 * ACCESSES * _THREADS))  # the blocks that read L2's size

        def milliseconds(share: float) -> float:
            arguments = self._sink, 1, self._data, max(1, round(share * whole))
            return self._warm(lambda: launch((32 * whole,), (_THREADS,), arguments))

        low, high = 0.125, 2.0
        halfway = (milliseconds(low) + milliseconds(high)) / 2
        for _ in range(6):
            middle = (low + high) / 2
            low, high = (middle, high) if milliseconds(middle) < halfway else (low, middle)
        return (low + high) / 2

    def _bytes_of_one_multiprocessor(self, kernel: str) -> float:
        elements = min(self._l2_words // 4, 1 << 16)
        return 16 * ACCESSES * 1024 / self._round_clocks(kernel, 1, 1024, self._data, elements - 1, 1)

    def _accesses(self, kernel: str, elements: int, stride: int) -> float:
        """The accesses in a nanosecond, by many short blocks, to the first `elements` of the data."""
        launch, arguments = self._kernel(kernel), (self._sink, 1, self._data, elements - 1, stride)
        return ACCESSES * _THREADS / (1e6 * self._slope(lambda blocks: launch((blocks,), (_THREADS,), arguments)))

    def _block_starts(self, threads: int) -> float:
        return 1 / (1e6 * self._slope(lambda blocks: self._kernel("nothing")((blocks,), (threads,), ())))

    def _block_turnaround(self, threads: int) -> float:
        kernel, shared = module().get_function("nothing"), self._properties.max_shared_bytes
        kernel.max_dynamic_shared_size_bytes = shared  # so that a multiprocessor holds one block at a time
        wave = self._properties.multiprocessors
        return self._kilohertz * self._slope(lambda waves: kernel((waves * wave,), (threads,), (), shared))

    def _launches(self, count: int) -> None:
        for _ in range(count):
            self._kernel("one_store")((1,), (1,), (self._sink,))

    def _launch_us(self, kernel: str, *arguments: object) -> float:
        return 1e3 * self._warm(lambda: self._kernel(kernel)((1,), (32,), arguments))

    def _launches_with_arguments(self) -> None:
        for _ in range(100):
            self._kernel("to_half")((1,), (32,), (self._halves, self._floats, 0))

    def _transfer_gbs(self, pinned: bool, upload: bool) -> float:
        array = self._data[: 1 << 23]
        return array.nbytes / (1e6 * self._instruments.transfer_milliseconds(array, pinned, upload, 9))

    def _gemm_milliseconds(self, matrices: cuda.Array, compute: Compute, n: int) -> float:
        a, b, c = (matrices[index] for index in range(3))
        return self._warm(lambda: gemmEx("N", "N", n, n, n, 1, a, n, b, n, 0, c, n, compute))

    def _gemm_tflops(self, matrices: cuda.Array, compute: Compute, shorter: int = 0) -> float:
        side = self._side - shorter
        return 2 * side**3 / (1e9 * self._gemm_milliseconds(matrices, compute, side))


def _power_of_two(most: int) -> int:
    return 1 << most.bit_length() - 1
