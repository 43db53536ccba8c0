"""Moves, and instructions on integers, bits and predicates."""

import functools
import operator
import re

import numpy as np

from warpbook.estimator.walking.operations.table import computes
from warpbook.estimator.walking.registers import FALSE, WARP, ZERO, Registers, Value, joined, words
from warpbook.estimator.walking.sass import Instruction

_32, _LOW = np.uint64(32), np.uint64(0xFFFFFFFF)
LANE = np.arange(WARP, dtype=np.uint32)
COMPARE = {name.upper(): getattr(operator, name) for name in ("lt", "le", "gt", "ge", "eq", "ne")}
_COMBINE = {"AND": operator.and_, "OR": operator.or_, "XOR": operator.xor}


@computes("MOV", "S2R", "S2UR", "CS2R", "R2UR", "MOVM")
def _move(i: Instruction, r: Registers) -> list[Value]:
    return [
        FALSE if "P" in name else r.bits(i.sources[0], word * ("P" not in i.targets[0]))
        for word, name in enumerate(i.targets)
    ]


@computes("LDC")
def _load_constant(i: Instruction, r: Registers) -> list[Value]:
    if i.width < 4:
        return [narrowed(i, r.bits(i.sources[0]), r.offset(i.sources[0]))]
    return [r.bits(i.sources[0], word) for word in range(len(i.targets))]


def narrowed(i: Instruction, word: Value, address: Value) -> Value:
    """Take the byte or two that a narrow load reads from their word."""
    part = word >> (address & 3).astype(np.uint32) * np.uint32(8)
    found: Value = part.astype(f"{'i' if {'S8', 'S16'} & set(i.modifiers) else 'u'}{i.width}").astype(np.uint32)
    return found


def _addend(value: Value, sign: str) -> Value:
    """Widen a term of a sum whose carry matters. A negated one is its complement plus 1."""
    return (~value if sign else value).astype(np.uint64) + np.uint64(sign == "-")


def _sum(i: Instruction, r: Registers, terms: list[tuple[Value, str]]) -> list[Value]:
    carries = [r.predicate(each) for each in i.sources if each.kind == "predicate" and each.name[-1] != "T"]
    carries += [r.predicate(each) for each in i.sources if each.name[-2:] == "PT" and not each.sign]
    if len(i.targets) == 1:
        plain = (value if not sign else -value if sign == "-" else ~value for value, sign in terms)
        return [functools.reduce(operator.add, (*plain, *carries))]
    total = functools.reduce(operator.add, (*(_addend(*term) for term in terms), *carries))
    return [total.astype(np.uint32), total > _LOW, total >> _32 > 1]


@computes("IADD3", "VIADD")
def _add(i: Instruction, r: Registers) -> list[Value]:
    terms = [each for each in i.sources if each.kind != "predicate" and (each.name != "RZ" or each.sign)]
    return _sum(i, r, [(r.bits(each), each.sign) for each in terms] or [(ZERO, "")])


@computes("LEA")
def _shift_and_add(i: Instruction, r: Registers) -> list[Value]:
    a, b, *others = (each for each in i.sources if each.kind != "predicate")
    shift = r.bits(others[-1])
    shifted: Value
    if "HI" in i.modifiers:
        high = (r.bits(a).view(np.int32) >> 31).view(np.uint32) if "SX32" in i.modifiers else r.bits(others[0])
        shifted = (joined(r.bits(a), high) << shift >> _32).astype(np.uint32)
    else:
        shifted = r.bits(a) << shift
    return _sum(i, r, [(shifted, a.sign), (r.bits(b), b.sign)])


@computes("IMAD")
def _multiply_add(i: Instruction, r: Registers) -> list[Value]:
    a, b, c = i.sources[:3]
    if "MOV" in i.modifiers:
        return [r.unsigned(c)]
    if "WIDE" not in i.modifiers and "HI" not in i.modifiers:
        return _sum(i, r, [(r.unsigned(a) * r.unsigned(b), ""), (r.bits(c), c.sign)])
    signed = "U32" not in i.modifiers
    product = (r.integer(a, signed).astype(np.int64) * r.integer(b, signed)).view(np.uint64)
    total = product + r.wide(c) + (r.predicate(i.sources[3]) if "X" in i.modifiers else FALSE)
    return [*words(total)["HI" in i.modifiers :], total < product]


@computes("SHF")
def _funnel_shift(i: Instruction, r: Registers) -> list[Value]:
    low, shift, high = (r.unsigned(each) for each in i.sources)
    size = 64 if "U64" in i.modifiers or "S64" in i.modifiers else 32
    shift = shift & np.uint32(size - 1) if "W" in i.modifiers else np.minimum(shift, size)
    value = joined(low, high)
    if "L" in i.modifiers:
        value = value << shift
    else:
        value = (value.view(np.int64) if "S32" in i.modifiers or "S64" in i.modifiers else value) >> shift
    return [words(value)["HI" in i.modifiers]]


def _look_up(table: int, inputs: list[Value]) -> Value:
    """Apply a truth table to each bit of the inputs, of which the first is the most significant."""
    first, *others = inputs
    half = 1 << len(others)
    ones = (1 << half) - 1
    clear, set_ = table & ones, table >> half
    if not others:
        return (
            ~first
            if (clear, set_) == (1, 0)
            else first
            if (clear, set_) == (0, 1)
            else ~(first ^ first)
            if set_
            else first ^ first
        )
    if clear == set_:
        return _look_up(clear, others)
    if clear == set_ ^ ones:
        return first ^ _look_up(clear, others)
    if clear == 0:
        return first & _look_up(set_, others)
    return first & _look_up(set_, others) | ~first & _look_up(clear, others)


@computes("LOP3")
def _logic(i: Instruction, r: Registers) -> list[Value]:
    value = _look_up(int(i.sources[3].name, 16), [r.unsigned(each) for each in i.sources[:3]])
    if len(i.targets) == 1:
        return [value]
    return [_COMBINE["AND" if "PAND" in i.modifiers else "OR"](value != 0, r.predicate(i.sources[4])), value]


@computes("PLOP3")
def _predicate_logic(i: Instruction, r: Registers) -> list[Value]:
    inputs = [r.predicate(each) if each.kind == "predicate" else r.integer(each, True) < 0 for each in i.sources[:3]]
    return [_look_up(int(table.name, 16), inputs) for table in i.sources[3:5]]


def set_predicates(i: Instruction, truth: Value, other: Value) -> list[Value]:
    combine = next(_COMBINE[each] for each in i.modifiers if each in _COMBINE)
    return [combine(truth, other), FALSE if i.targets[-1][-1] == "T" else combine(~truth, other)]


@computes("ISETP")
def _compare_integers(i: Instruction, r: Registers) -> list[Value]:
    a, b = (r.integer(each, "U32" not in i.modifiers) for each in i.sources[:2])
    truth = COMPARE[i.modifiers[0]](a, b)
    if "EX" in i.modifiers:  # these are the high words, and the last operand is the verdict on the low ones
        truth = np.where(a == b, r.predicate(i.sources[3]), truth)
    return set_predicates(i, truth, r.predicate(i.sources[2]))


@computes("SEL", "FSEL")
def _select(i: Instruction, r: Registers) -> list[Value]:
    a, b = map(r.single if i.name == "FSEL" else r.unsigned, i.sources[:2])
    return words(np.where(r.predicate(i.sources[2]), a, b))


@computes("IMNMX", "VIMNMX", "VIMNMX3", "VIADDMNMX", "FMNMX")
def _least_or_most(i: Instruction, r: Registers) -> list[Value]:
    signed = "U32" not in i.modifiers
    values = [r.single(each) if i.name == "FMNMX" else r.integer(each, signed) for each in i.sources[:-1]]
    if i.name == "VIADDMNMX":
        values = [values[0] + values[1], values[2]]
    result = np.where(r.predicate(i.sources[-1]), functools.reduce(np.fmin, values), functools.reduce(np.fmax, values))
    return words(np.maximum(result, 0) if "RELU" in i.modifiers else result)


@computes("IABS")
def _absolute(i: Instruction, r: Registers) -> list[Value]:
    return words(np.abs(r.integer(i.sources[0], True)))


@computes("PRMT")
def _permute(i: Instruction, r: Registers) -> list[Value]:
    low, selector, high = (r.unsigned(each) for each in i.sources)
    both = joined(low, high)
    result: Value = ZERO
    for place in range(4):
        choice = selector >> 4 * place
        byte = (both >> (choice & 7) * 8).astype(np.uint32) & 255
        result = result | np.where(choice & 8, (byte >> 7) * 255, byte) << 8 * place
    return [result]


@computes("SGXT")
def _extend(i: Instruction, r: Registers) -> list[Value]:
    value = r.integer(i.sources[0], "U32" not in i.modifiers)
    spare = (32 - np.minimum(r.unsigned(i.sources[1]), 32)).astype(value.dtype)
    return words(value << spare >> spare)


@computes("BMSK")
def _bit_mask(i: Instruction, r: Registers) -> list[Value]:
    return [~(~ZERO << r.unsigned(i.sources[1])) << r.unsigned(i.sources[0])]


@computes("POPC", "BREV")
def _count_or_reverse(i: Instruction, r: Registers) -> list[Value]:
    bits = r.unsigned(i.sources[0])[:, None] >> LANE & 1
    return [(bits if i.name == "POPC" else bits << LANE[::-1]).sum(axis=1, dtype=np.uint32)]


@computes("FLO")
def _leading_one(i: Instruction, r: Registers) -> list[Value]:
    value = r.integer(i.sources[0], "U32" not in i.modifiers)
    place = np.frexp(np.where(value < 0, ~value, value).astype(np.float64))[1].astype(np.int32) - 1
    return [*words(np.where(place < 0, place, 31 - place) if "SH" in i.modifiers else place), place >= 0]


@computes("P2R", "P2UR")
def _pack_predicates(i: Instruction, r: Registers) -> list[Value]:
    shift, mask = 8 * byte_named(i.modifiers), int(i.sources[2].name, 16)
    result: Value = r.unsigned(i.sources[1]) & ~np.uint32(mask << shift)
    for bit in range(7):
        if mask >> bit & 1:
            result = result | r.get(f"{i.sources[0].name[:-1]}{bit}").astype(np.uint32) << bit + shift
    return [result]


@computes("R2P", "R2UP")
def _unpack_predicates(i: Instruction, r: Registers) -> list[Value]:
    value = r.bits(i.sources[0]) >> 8 * byte_named(i.sources[0].suffixes)
    return [value >> int(name[-1]) & 1 != 0 for name in i.targets]


def byte_named(suffixes: tuple[str, ...]) -> int:
    """Find which byte of a register an instruction names."""
    return next((int(each[1]) * (1 + (each[0] == "H")) for each in suffixes if re.fullmatch(r"[BH]\d", each)), 0)
