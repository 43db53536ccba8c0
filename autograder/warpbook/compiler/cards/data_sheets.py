"""Cards that were not measured. What a data sheet does not give is scaled from the H200's figures."""

from typing import Any, NamedTuple

from warpbook.compiler.architectures import architecture
from warpbook.compiler.cards.figures import Card


class Sheet(NamedTuple):
    compute_capability: tuple[int, int]
    multiprocessors: int
    clock_mhz: float  # boost
    gigabytes: int
    l2_megabytes: int
    dram_gbs: float
    link_gbs: float  # PCIe, one way
    tensor_fp16_rate: float  # summed in FP32, which a GeForce card does at half the rate of its architecture
    tensor_tf32_rate: float | None
    fp16_rate: float
    shuffle_rate: float = 32


SHEETS = {
    "A100": Sheet((8, 0), 108, 1410, 40, 40, 1555, 32, 1024, 512, 128),
    "T4": Sheet((7, 5), 40, 1590, 16, 4, 320, 16, 512, None, 64, shuffle_rate=16),
    "RTX 4090": Sheet((8, 9), 128, 2520, 24, 72, 1008, 32, 256, 128, 64),
}
# The lender's own data sheet, against which its figures are shares.
_LENDER = Sheet((9, 0), 132, 1980, 141, 50, 4800, 64, 2048, 1024, 128)


def from_data_sheet(name: str, lender: Card) -> Card:
    """Make a card that reaches the same share of its data sheet's figures as `lender`, the H200, does of its own."""
    sheet = SHEETS[name]
    rates = architecture(sheet.compute_capability)
    given: dict[str, Any] = {
        "name": name,
        "measured": False,
        "source": f"NVIDIA's data sheet, with what it lacks scaled from the {lender.name}'s figures.",
        "compute_capability": sheet.compute_capability,
        "multiprocessors": sheet.multiprocessors,
        "memory_bytes": sheet.gigabytes << 30,
        "l2_bytes": sheet.l2_megabytes << 20,
        "clock_mhz": sheet.clock_mhz,
        "fp32_rate": rates.fp32_rate,
        "integer_rate": 64,
        "integer_multiply_rate": 64,
        "fp64_rate": rates.fp64_rate,
        "fp16_rate": sheet.fp16_rate,
        "conversion_rate": 16,
        "special_rate": 16,
        "shuffle_rate": sheet.shuffle_rate,
        "tensor_fp16_rate": sheet.tensor_fp16_rate,
        "tensor_tf32_rate": sheet.tensor_tf32_rate,
    }
    lent = lender.model_dump(exclude={"version", "assumed", *given})
    scaled = {figure: value * _scale(figure, sheet) for figure, value in lent.items()}
    if sheet.tensor_tf32_rate is None:
        scaled["gemm_tf32_tflops"] = scaled["gemm_fp32_tflops"]
    return Card(**given, **scaled, assumed=tuple(scaled))


def _scale(figure: str, sheet: Sheet) -> float:
    """By how much a figure of the lender's is multiplied. Latencies and rates for each clock stay as they are."""
    clock = sheet.clock_mhz / _LENDER.clock_mhz
    chip = clock * sheet.multiprocessors / _LENDER.multiprocessors
    if figure.startswith("dram_") and not figure.endswith("_clocks"):
        return sheet.dram_gbs / _LENDER.dram_gbs
    if figure.startswith("pinned_") and figure.endswith("_gbs"):
        return sheet.link_gbs / _LENDER.link_gbs
    if figure == "gemm_fp32_tflops":
        return (
            chip * architecture(sheet.compute_capability).fp32_rate / architecture(_LENDER.compute_capability).fp32_rate
        )
    if figure in ("gemm_tf32_tflops", "gemm_fp16_tflops", "gemm_unaligned_tflops"):
        return chip * sheet.tensor_fp16_rate / _LENDER.tensor_fp16_rate
    if figure.startswith("same_") or figure == "block_starts_per_ns":
        return clock  # one unit of the chip does all of this work
    if figure.endswith("_per_ns") or figure in ("l2_read_gbs", "l2_write_gbs"):
        return chip
    return 1
