"""Floating-point arithmetic, comparisons and conversions."""

import re
from collections.abc import Callable

import numpy as np

from warpbook.estimator.walking.operations.integers import COMPARE, byte_named, set_predicates
from warpbook.estimator.walking.operations.table import computes
from warpbook.estimator.walking.registers import FALSE, ZERO, Registers, Value, joined, words
from warpbook.estimator.walking.sass import Instruction, Operand

_ROUND = {"TRUNC": np.trunc, "FLOOR": np.floor, "CEIL": np.ceil}
_SPECIAL: dict[str, Callable[[Value], Value]] = {
    "RCP": np.reciprocal,
    "RSQ": lambda x: 1 / np.sqrt(x),
    "SQRT": np.sqrt,
    "EX2": np.exp2,
    "LG2": np.log2,
    "TANH": np.tanh,
    "SIN": lambda turns: np.sin(turns * np.float32(2 * np.pi)),
    "COS": lambda turns: np.cos(turns * np.float32(2 * np.pi)),
}


def _compare(how: str, a: Value, b: Value) -> Value:
    unordered: Value = np.isnan(a) | np.isnan(b)
    if how in ("NAN", "NUM"):
        return unordered if how == "NAN" else ~unordered
    truth: Value = COMPARE[{"MIN": "LT", "MAX": "GT"}.get(how, how[:2])](a, b)
    return truth | unordered if how.endswith("U") else truth & ~unordered


@computes("FSETP", "DSETP", "FSET")
def _compare_reals(i: Instruction, r: Registers) -> list[Value]:
    a, b = map(r.double if i.name == "DSETP" else r.single, i.sources[:2])
    how = next(each for each in i.modifiers if each != "BF")
    results = set_predicates(i, _compare(how, a, b), r.predicate(i.sources[2]))
    if how in ("MIN", "MAX"):
        return [results[0], np.isnan(a) & np.isnan(b)]
    return words(results[0].astype(np.float32)) if i.name == "FSET" else results


@computes("FCHK")
def _needs_slow_division(i: Instruction, r: Registers) -> list[Value]:
    return [FALSE]


@computes("FADD", "FMUL", "FFMA", "DADD", "DMUL", "DFMA")
def _arithmetic(i: Instruction, r: Registers) -> list[Value]:
    a, b, *c = map(r.double if i.name[0] == "D" else r.single, i.sources)
    exact = a.astype(np.float64) if i.modifiers or c else a
    exact = exact + b if i.name[1:] == "ADD" else exact * b + c[0] if c else exact * b
    for scale in filter(re.compile(r"[MD][248]").fullmatch, i.modifiers):
        exact = exact * int(scale[1]) ** (1 if scale[0] == "M" else -1)
    return words(_rounded(np.clip(exact, 0, 1) if "SAT" in i.modifiers else exact, a.dtype, i))


def _rounded(exact: Value, dtype: np.dtype[np.generic], i: Instruction) -> Value:
    result = exact.astype(dtype)
    if "RP" in i.modifiers:
        return np.where(result < exact, np.nextafter(result, np.array(np.inf, dtype)), result)
    if "RM" in i.modifiers:
        return np.where(result > exact, np.nextafter(result, np.array(-np.inf, dtype)), result)
    if "RZ" in i.modifiers:
        return np.where(abs(result) > abs(exact), np.nextafter(result, np.array(0, dtype)), result)
    return result


def _half_pairs(i: Instruction, r: Registers) -> list[tuple[Value, Value]]:
    pairs, rest = [], [each for each in i.sources if each.kind != "predicate"]
    while rest:
        if (first := rest.pop(0)).kind == "number":  # a pair of numbers, the high one first
            second = rest.pop(0) if rest and rest[0].kind == "number" else first
            pairs.append((r.single(second).astype(np.float16), r.single(first).astype(np.float16)))
        else:
            pairs.append(r.halves(first))
    return pairs


@computes("HSETP2")
def _compare_halves(i: Instruction, r: Registers) -> list[Value]:
    low, high = (_compare(i.modifiers[0], a, b) for a, b in zip(*_half_pairs(i, r), strict=True))
    truths = (low & high, ~(low & high)) if "H_AND" in i.modifiers else (low, high)
    return [set_predicates(i, truth, r.predicate(i.sources[-1]))[0] for truth in truths]


@computes("HADD2", "HMUL2", "HFMA2")
def _half_arithmetic(i: Instruction, r: Registers) -> list[Value]:
    pairs = _half_pairs(i, r)
    low, high = (a + b if i.name == "HADD2" else a * b + c[0] if c else a * b for a, b, *c in zip(*pairs, strict=True))
    return words(low.astype(np.float32)) if "F32" in i.modifiers else [words(low)[0] | words(high)[0] << 16]


@computes("F2FP")
def _pack_halves(i: Instruction, r: Registers) -> list[Value]:
    if "PACK_AB" not in i.modifiers:  # to TF32
        return [r.bits(i.sources[0])]
    high, low = (
        r.bits(each) >> 16 if "BF16" in i.modifiers else words(r.single(each).astype(np.float16))[0]
        for each in i.sources[:2]
    )
    return [high << 16 | low]


@computes("MUFU")
def _special_function(i: Instruction, r: Registers) -> list[Value]:
    function = _SPECIAL[i.modifiers[0].removesuffix("64H")]
    if i.modifiers[0].endswith("64H"):
        operand = i.sources[0]
        value = r.double(operand) if operand.kind == "number" else joined(ZERO, r.bits(operand)).view(np.float64)
        return words(function(value))[1:]
    return words(function(r.single(i.sources[0])))


def _formats(i: Instruction, kinds: str) -> list[str]:
    """List the NumPy types that an instruction's modifiers name, of these kinds."""
    found = (re.fullmatch(rf"B?([{kinds}])(\d+)", each) for each in i.modifiers)
    return [f"{'i' if each[1] == 'S' else each[1].lower()}{int(each[2]) // 8}" for each in found if each]


def _real(r: Registers, operand: Operand, dtype: str) -> Value:
    if dtype == "f2":
        return r.halves(operand)["H1" in operand.suffixes]
    return r.double(operand) if dtype == "f8" else r.single(operand)


@computes("I2F", "I2FP")
def _to_real(i: Instruction, r: Registers) -> list[Value]:
    given, operand = (*_formats(i, "SU"), "i4")[0], i.sources[0]
    bits = r.wide(operand) if given[1] == "8" else r.unsigned(operand) >> 8 * byte_named(operand.suffixes)
    return words(_rounded(bits.astype(given).astype(np.float64), np.dtype((*_formats(i, "F"), "f4")[0]), i))


@computes("F2I", "FRND")
def _to_whole(i: Instruction, r: Registers) -> list[Value]:
    value = _real(r, i.sources[0], (*_formats(i, "F"), "f4")[0])
    value = next((_ROUND[each] for each in i.modifiers if each in _ROUND), np.rint)(value)
    if i.name == "FRND":
        return words(value)
    limits = np.iinfo((*_formats(i, "SU"), "i4")[0])
    value = np.clip(np.nan_to_num(value.astype(np.float64)), limits.min, np.nextafter(float(limits.max + 1), 0))
    return words(value.astype(f"{limits.kind}{max(4, limits.bits // 8)}"))


@computes("F2F")
def _to_other_real(i: Instruction, r: Registers) -> list[Value]:
    formats = _formats(i, "F") or ["f4"]
    return words(_real(r, i.sources[0], formats[-1]).astype(formats[0]))
