"""The registers of the sampled threads, with one NumPy element for each thread, or one for all where they agree."""

import functools
from typing import Any

import numpy as np
from numpy.typing import NDArray

from warpbook.estimator.walking.sass import Operand, following

WARP = 32
Value = NDArray[Any]

ZERO = np.zeros(1, np.uint32)
TRUE, FALSE = np.ones(1, bool), np.zeros(1, bool)
FIXED = {"RZ": ZERO, "URZ": ZERO, "PT": TRUE, "UPT": TRUE}


class Registers:
    """Reads operands, as each type that an instruction may take them for."""

    def __init__(self, lanes: int, block_lanes: int, special: dict[str, Value], banks: dict[int, Value]) -> None:
        self.lanes, self.block_lanes, self.special, self.banks = lanes, block_lanes, special, banks
        self.values: dict[str, Value] = dict(FIXED)
        self.active: Value = np.ones(lanes, bool)

    def get(self, name: str) -> Value:
        value = self.values.get(name)
        return (FALSE if "P" in name else ZERO) if value is None else value

    def bits(self, operand: Operand, word: int = 0) -> Value:
        """Read 32 bits, without the operand's sign."""
        if operand.kind == "register":
            return self.get(following(operand.name, word))
        if operand.kind == "number":
            return _integer(operand.name, word)
        if operand.kind == "constant":
            bank = self.banks.get(operand.bank, ZERO)
            if operand.terms:
                return bank.take((self.offset(operand) >> 2) + word, mode="wrap")
            index = (operand.offset >> 2) + word
            return bank[index : index + 1] if 0 <= index < len(bank) else ZERO
        return self.special.get(operand.name, ZERO)

    def unsigned(self, operand: Operand) -> Value:
        value = self.bits(operand)
        return value if not operand.sign else -value if operand.sign == "-" else ~value

    def integer(self, operand: Operand, signed: bool) -> Value:
        return self.unsigned(operand).view(np.int32) if signed else self.unsigned(operand)

    def wide(self, operand: Operand) -> Value:
        value = joined(self.bits(operand), self.bits(operand, 1))
        return value if not operand.sign else -value if operand.sign == "-" else ~value

    def single(self, operand: Operand) -> Value:
        if operand.kind == "number":
            return _real(operand.name).astype(np.float32)
        return _signed(self.bits(operand).view(np.float32), operand)

    def double(self, operand: Operand) -> Value:
        if operand.kind == "number":
            return _real(operand.name)
        return _signed(joined(self.bits(operand), self.bits(operand, 1)).view(np.float64), operand)

    def halves(self, operand: Operand) -> tuple[Value, Value]:
        bits = self.bits(operand)
        low, high = (_signed(part.astype(np.uint16).view(np.float16), operand) for part in (bits, bits >> 16))
        return (
            (low, low) if "H0_H0" in operand.suffixes else (high, high) if "H1_H1" in operand.suffixes else (low, high)
        )

    def predicate(self, operand: Operand) -> Value:
        return ~self.get(operand.name) if operand.sign else self.get(operand.name)

    def offset(self, operand: Operand) -> Value:
        """Add up a 32-bit address."""
        total = np.array([operand.offset & 0xFFFFFFFF], np.uint32)
        for term in operand.terms:
            scale = next((int(suffix[1:]) for suffix in term.suffixes if suffix[0] == "X"), 1)
            total = total + (self.bits(term) if scale == 1 else self.bits(term) * np.uint32(scale))
        return total

    def pointer(self, operand: Operand) -> Value:
        """Add up a 64-bit address."""
        total = np.array([operand.offset])
        for term in operand.terms:
            total = total + (self.bits(term) if "U32" in term.suffixes else self.wide(term).view(np.int64))
        return total

    def by_warp(self, value: Value) -> Value:
        return np.broadcast_to(value, self.lanes).reshape(-1, WARP)


class Reads(Registers):
    """Registers that note which of them an instruction reads."""

    def __init__(self) -> None:
        super().__init__(WARP, WARP, {}, {})
        self.names: set[str] = set()

    def get(self, name: str) -> Value:
        self.names.add(name)
        return super().get(name)


def joined(low: Value, high: Value) -> Value:
    value: Value = low.astype(np.uint64) | high.astype(np.uint64) << np.uint64(32)
    return value


def words(value: Value) -> list[Value]:
    """Split a result into the registers or the predicate that hold it."""
    if value.dtype == bool:
        return [value]
    if value.itemsize == 8:
        bits = value.view(np.uint64)
        return [bits.astype(np.uint32), (bits >> np.uint64(32)).astype(np.uint32)]
    return [value.view(np.uint32) if value.itemsize == 4 else value.view(f"u{value.itemsize}").astype(np.uint32)]


def _signed(value: Value, operand: Operand) -> Value:
    value = np.abs(value) if operand.absolute else value
    return -value if operand.sign else value


@functools.lru_cache(maxsize=1 << 14)
def _integer(text: str, word: int) -> Value:
    if "0x" not in text:
        return _real(text).astype(np.float32).view(np.uint32)
    return np.array([int(text, 16) >> 32 * word & 0xFFFFFFFF], np.uint32)


def _real(text: str) -> Value:
    if "0x" in text:
        return _integer(text, 0).view(np.float32).astype(np.float64)
    return np.array([np.nan if "NAN" in text else float(text)])
