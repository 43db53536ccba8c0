"""One card's rates, bandwidths and latencies. `warpbook calibrate` has a microbenchmark for each."""

from typing import Annotated, Self

from pydantic import Field, model_validator

from warpbook.compiler import architectures
from warpbook.compiler.interface import Properties
from warpbook.model import Model

NAME = r"^[A-Za-z0-9][A-Za-z0-9 ._-]{0,59}$"  # it is also a file's name
Figure = Annotated[float, Field(ge=1e-6, le=1e9, allow_inf_nan=False)]
Count = Annotated[int, Field(gt=0, lt=1 << 50)]


class Card(Model):
    """A GPU model. The end of a figure's name is its unit.

    `rate`: in one clock, on one multiprocessor. `gbs`: 10^9 bytes a second, on the whole card. `per_ns`: on the whole
    card. `clocks` and `us`: a time. `tflops`: 10^12 operations a second, where a multiply-add is two.
    """

    version: Annotated[int, Field(ge=1)] = 1
    name: Annotated[str, Field(pattern=NAME)]
    measured: bool  # whether `warpbook calibrate` wrote the figures
    source: Annotated[str, Field(max_length=300)]  # where they come from, in a sentence
    assumed: tuple[str, ...] = ()  # the figures that were neither measured on this card nor given by its maker

    compute_capability: tuple[Annotated[int, Field(ge=5, le=99)], Annotated[int, Field(ge=0, le=9)]]
    multiprocessors: Annotated[int, Field(gt=0, le=10_000)]
    memory_bytes: Count
    l2_bytes: Count
    clock_mhz: Figure

    # These eight count each thread's instructions, so 32 for a warp.
    fp32_rate: Figure  # FFMA
    integer_rate: Figure  # LOP3, and so IADD3, shifts and comparisons
    integer_multiply_rate: Figure  # IMAD
    fp64_rate: Figure  # DFMA
    fp16_rate: Figure  # HFMA2, each of which does two multiply-adds
    conversion_rate: Figure  # F2I
    special_rate: Figure  # MUFU
    shuffle_rate: Figure  # SHFL
    tensor_fp16_rate: Figure  # multiply-adds through wmma, summed in FP32
    tensor_tf32_rate: Figure | None  # None before compute capability 8.0
    shared_rate: Figure  # wavefronts: passes through the 32 banks
    l1_rate: Figure  # wavefronts of coalesced loads that hit
    l1_line_rate: Figure  # 128-byte lines, where each lane hits in another line and another bank
    constant_rate: Figure  # distinct addresses, where each lane reads another word of constant memory
    l2_read_rate: Figure  # the bytes that one multiprocessor can read from L2, when the rest are idle
    l2_write_rate: Figure  # and write
    l2_line_rate: Figure  # the lines that it can ask for, with one sector in each

    l2_kept_share: Figure  # of its size: the table that all blocks can read again and again, with half of it hitting
    l2_read_gbs: Figure
    l2_write_gbs: Figure
    dram_read_gbs: Figure
    dram_write_gbs: Figure
    dram_copy_gbs: Figure  # bytes read plus bytes written

    # Accesses of 4 bytes, each to a 32-byte sector of its own. "Scattered": at random.
    l2_scattered_loads_per_ns: Figure
    l2_scattered_stores_per_ns: Figure
    dram_strided_loads_per_ns: Figure  # 128 bytes apart
    dram_scattered_loads_per_ns: Figure
    dram_strided_stores_per_ns: Figure
    dram_scattered_stores_per_ns: Figure

    # From the start of an instruction to that of one which needs its result.
    alu_clocks: Figure
    fp64_clocks: Figure
    special_clocks: Figure
    shuffle_clocks: Figure
    tensor_clocks: Figure  # a 16 x 16 x 16 product in FP16
    shared_clocks: Figure
    l1_clocks: Figure
    l2_clocks: Figure
    dram_clocks: Figure
    l2_slowest_clocks: Figure  # where each lane of a warp loads from another page, and all wait for the last
    dram_slowest_clocks: Figure
    dram_behind_writes_clocks: Figure  # what writes add to a load, scaled to writes at DRAM's whole bandwidth
    atomic_clocks: Figure  # an atomicAdd in L2 whose result is used
    jump_clocks: Figure  # what a branch adds by being taken
    wide_multiply_clocks: Figure  # for which IMAD.WIDE, as in an address, keeps its scheduler from other work
    barrier_clocks: Figure  # __syncthreads() in a block of 256 threads
    large_barrier_clocks: Figure  # and of 1,024

    block_starts_per_ns: Figure  # empty blocks of 32 threads
    warp_starts_per_ns: Figure  # the warps of empty blocks of 1,024 threads
    block_turnaround_clocks: Figure  # from one empty block's start to the next's, where only one fits
    large_block_turnaround_clocks: Figure  # and with 1,024 threads in place of 32

    # atomicAdd, counted for each thread, with its result unused. In global memory on floats that are in L2:
    same_address_atomics_per_ns: Figure  # every lane on one address
    same_address_integer_atomics_per_ns: Figure  # the same, on an integer
    same_line_atomics_per_ns: Figure  # every warp on the same 32 consecutive floats
    coalesced_atomics_per_ns: Figure  # each warp on 32 consecutive floats of its own
    scattered_atomics_per_ns: Figure
    # In shared memory, where a float's is a loop of compare-and-swap:
    shared_atomic_rate: Figure  # integers, each lane in its own bank
    shared_same_address_atomic_rate: Figure
    shared_float_atomic_rate: Figure
    shared_same_address_float_atomic_rate: Figure

    launch_us: Figure  # one empty kernel, by the stopwatch
    first_load_us: Figure  # what one load from DRAM adds to that
    next_launch_us: Figure  # what each further kernel adds, with one store, if it is already queued
    host_launch_us: Figure  # what one launch costs the host, from Python

    pinned_upload_gbs: Figure
    pinned_download_gbs: Figure
    pageable_upload_gbs: Figure
    pageable_download_gbs: Figure
    pinned_copy_us: Figure  # to upload 4 bytes and wait
    pageable_copy_us: Figure

    # cuBLAS, on square matrices of 4,096.
    gemm_fp32_tflops: Figure
    gemm_tf32_tflops: Figure  # the same as FP32's on a card without TF32
    gemm_fp16_tflops: Figure
    gemm_unaligned_tflops: Figure  # in FP16 on 4,095, so that rows do not begin at multiples of 16 bytes
    gemm_us: Figure  # one product of 32 x 32 matrices, by the stopwatch
    gemm_fp16_us: Figure

    @model_validator(mode="after")
    def _names_figures(self) -> Self:
        if unknown := set(self.assumed) - set(type(self).model_fields):
            raise ValueError(f"`assumed` names {min(unknown)!r}, which is not a figure")
        return self

    @property
    def label(self) -> str:
        """The name, as an estimate shows it."""
        return self.name if self.measured else f"{self.name} (figures not measured)"

    @property
    def architecture(self) -> architectures.Architecture:
        return architectures.architecture(self.compute_capability)

    @property
    def properties(self) -> Properties:
        """What a launch function sees when it is recorded for this card."""
        shared = architectures.max_shared_bytes(self.compute_capability)
        return Properties(self.name, self.compute_capability, self.multiprocessors, shared, self.memory_bytes)

    @property
    def copy_bandwidth(self) -> float:
        """Bytes read and written in a millisecond: the floor's bandwidth."""
        return self.dram_copy_gbs * 1e6

    def peak_rate(self, tensor_cores: bool) -> float:
        """Floating-point operations in a millisecond: the floor's arithmetic rate."""
        kilohertz = self.clock_mhz * 1e3
        return architectures.peak_rate(self.compute_capability, self.multiprocessors, kilohertz, tensor_cores)

    def floor(self, bytes_moved: float, operations: float, tensor_cores: bool = False) -> float:
        """The milliseconds that this card's bandwidth and peak rate allow at best."""
        return max(bytes_moved / self.copy_bandwidth, operations / self.peak_rate(tensor_cores))
