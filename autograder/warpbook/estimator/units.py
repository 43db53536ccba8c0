"""The units of a card that can be a bottleneck, and what an instruction asks of them."""

import re
from collections import defaultdict
from dataclasses import dataclass, field
from typing import Any, Literal

from warpbook.compiler.cards import Card
from warpbook.estimator.walking.registers import WARP
from warpbook.estimator.walking.sass import Instruction

Unit = Literal[
    "instruction issue",
    "FP32",
    "FP16",
    "FP64",
    "integer",
    "special functions",
    "tensor cores",
    "L1 and shared memory",
    "constant memory",
    "barriers",
    "L2",
    "DRAM",
    "atomics",
    "block starts",
    "latency",
    "launches",
    "host copies",
]
# How well work overlaps. Two units that are equally busy take 12% longer than one, and work that is as long as the
# waits that it could hide takes 19% longer.
CLOSELY, LOOSELY = 6, 4
SCHEDULERS = 4  # in a multiprocessor. Each starts one warp's instruction in a clock

_FP32 = {"FFMA", "FMUL", "FADD"}
_FP16 = {"HFMA2", "HMUL2", "HADD2"}
_FP64 = {"DFMA", "DMUL", "DADD", "DSETP"}
_CONVERSIONS = {"F2I", "I2F", "F2F", "FRND", "POPC", "FLO", "BREV", "FCHK"}
_INTEGER = {
    "IADD3",
    "LOP3",
    "PLOP3",
    "SHF",
    "LEA",
    "ISETP",
    "SEL",
    "PRMT",
    "IABS",
    "IMNMX",
    "VIMNMX",
    "VIADDMNMX",
    "VOTE",
}
_INTEGER |= {"MOV", "SGXT", "BMSK", "P2R", "R2P", "I2FP", "F2FP", "FSETP", "FSET", "FSEL", "FMNMX", "VIMNMX3", "HMNMX2"}
_TENSOR = {"HMMA", "IMMA", "DMMA", "HGMMA"}
_SHAPES = {"884": 256, "1684": 512, "1688": 1024, "16816": 2048, "8816": 1024, "16832": 4096, "16864": 8192}


@dataclass
class Busy:
    """How long each unit is busy, in milliseconds, and with which source line."""

    lines: dict[Unit, dict[int, float]] = field(default_factory=lambda: defaultdict(lambda: defaultdict(float)))
    remarks: dict[tuple[Unit, int], tuple[float, str]] = field(default_factory=dict)  # on a line's largest part

    def add(self, unit: Unit, line: int, milliseconds: float, remark: str = "") -> None:
        if milliseconds > 0:
            self.lines[unit][line] += milliseconds
            if remark:
                self.remarks[unit, line] = max(self.remarks.get((unit, line), (0, "")), (milliseconds, remark))

    def include(self, other: "Busy") -> None:
        for unit, lines in other.lines.items():
            for line, milliseconds in lines.items():
                self.lines[unit][line] += milliseconds
        for place, remark in other.remarks.items():
            self.remarks[place] = max(self.remarks.get(place, remark), remark)

    def totals(self) -> dict[Unit, float]:
        return {unit: sum(lines.values()) for unit, lines in self.lines.items()}


@dataclass(frozen=True)
class Timed:
    milliseconds: float
    busy: Busy


def combined(*times: Any, order: float = CLOSELY) -> Any:
    """Give the time of work that overlaps, but not perfectly, as a norm."""
    return sum(each**order for each in times) ** (1 / order)


def pipe_of(i: Instruction, card: Card) -> tuple[Unit, float] | None:
    """Name the unit that does an instruction's arithmetic, with the multiprocessor's clocks that one warp's takes."""
    if i.uniform:
        return None
    if i.name in _FP32:
        return "FP32", WARP / card.fp32_rate
    if i.name in ("IMAD", "IDP"):
        return "FP32", WARP / card.integer_multiply_rate * (2 if {"WIDE", "HI"} & set(i.modifiers) else 1)
    if i.name in _FP16:
        return "FP16", WARP / card.fp16_rate
    if i.name in _FP64:
        return "FP64", WARP / card.fp64_rate
    if i.name in _INTEGER:
        return "integer", WARP / card.integer_rate
    if i.name == "MUFU":
        return "special functions", WARP / card.special_rate
    if i.name in _CONVERSIONS:
        if "F64" in i.modifiers and card.fp64_rate < card.conversion_rate:
            return "FP64", WARP / card.fp64_rate
        return "special functions", WARP / card.conversion_rate
    if i.name in _TENSOR:
        return "tensor cores", multiply_adds(i) / _tensor_rate(i, card)
    if i.name in ("SHFL", "MATCH"):
        return "L1 and shared memory", WARP / card.shuffle_rate
    return None


def multiply_adds(i: Instruction) -> int:
    """Count what a tensor instruction does for one warp."""
    if found := re.fullmatch(r"(\d+)x(\d+)x(\d+)", i.modifiers[0]):
        return int(found[1]) * int(found[2]) * int(found[3]) // (4 if i.name == "HGMMA" else 1)
    return _SHAPES.get(i.modifiers[0], 2048)


def _tensor_rate(i: Instruction, card: Card) -> float:
    if i.name == "DMMA":
        return 2 * card.fp64_rate
    if i.name == "HGMMA":
        return card.architecture.tensor_rate / (2 if "TF32" in i.modifiers else 1)
    if "TF32" in i.modifiers:
        return card.tensor_tf32_rate or card.fp32_rate
    return card.tensor_fp16_rate * (2 if i.name == "IMMA" else 1)


def least_clocks(i: Instruction, card: Card) -> float:
    """Give the multiprocessor's clocks for one thread's floating-point work in an instruction, at the peak rate."""
    if i.name in _TENSOR:
        peak = card.architecture.tensor_rate * (2 if i.name == "IMMA" else 0.5 if "TF32" in i.modifiers else 1)
        return multiply_adds(i) / WARP / peak
    if i.name in _FP32 | _FP16 | _FP64 and (pipe := pipe_of(i, card)):
        return pipe[1] / WARP
    return 0
