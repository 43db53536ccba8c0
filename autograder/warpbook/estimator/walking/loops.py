"""Finds how many turns a loop has left and how its registers move, so that a walk can jump over turns."""

import functools
import itertools
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from warpbook.estimator.walking.flow import Loop
from warpbook.estimator.walking.registers import FIXED, ZERO, Registers, Value, joined, words
from warpbook.estimator.walking.sass import Instruction

ENDLESS = 1 << 40
Test = tuple[Instruction, ...]  # one comparison, or those of the low and the high words of 64 bits


@dataclass(frozen=True)
class Turn:
    """The state after one turn of a loop."""

    registers: dict[str, Value]  # those that matter at its header
    compared: dict[Instruction, tuple[Value, Value]]  # the two sides of each comparison that can end it


@dataclass(frozen=True)
class Pace:
    left: Value  # for each lane, the turns that it is sure to begin before a counter ends the loop
    steps: dict[tuple[str, ...], Value]  # what a turn adds to each register, or pair of them
    regular: bool  # only counters can end the loop
    closing: dict[Test, Value]  # what a turn adds to the gap between each test's two sides

    def again(self, before: dict[str, Value], first: Turn, active: Value) -> "Pace | None":
        """Work out the pace of a later run of the same loop from its first turn, if every lane's was the same."""
        alike = all(len(step) == 1 for step in self.closing.values())
        if not (self.regular and alike and all(each in first.compared for test in self.closing for each in test)):
            return None
        steps = {names: _value(first.registers, names) - _value(before, names) for names in self.steps}
        return Pace(_left(self.closing, first, active), steps, True, self.closing)

    def advance(self, r: Registers, turns: Value) -> None:
        for names, step in self.steps.items():
            value = _value(r.values, names)
            r.values.update(zip(names, words(value + step * turns.astype(value.dtype)), strict=True))


@functools.lru_cache(maxsize=1024)
def exit_tests(loop: Loop) -> tuple[frozenset[Test], bool]:
    """Find the comparisons of integers that can end a loop, and whether nothing else can."""
    code, tests, regular = loop.code, set[Test](), all(block in loop.body for block in loop.exits)

    def writer_of(name: str, place: int) -> int | None:
        earlier = (at % len(code) for at in range(place - 1, place - 1 - len(code), -1))
        return None if name in FIXED else next((at for at in earlier if name in code[at].targets), None)

    exits = (block for block in loop.exits if block in loop.body)
    unread = [(each.name, code.index(block.code[-1])) for block in exits for each in block.conditions]
    seen = set(unread)
    while unread:
        name, place = unread.pop()
        if (at := writer_of(name, place)) is None:
            continue
        writer = code[at]
        inputs = [each.name for each in writer.sources if each.kind == "predicate"]
        if writer.name == "ISETP":
            low = writer_of(inputs.pop(), at) if "EX" in writer.modifiers else None
            tests.add((writer,) if low is None or code[low].name != "ISETP" else (code[low], writer))
        regular &= writer.name in ("ISETP", "PLOP3")
        inputs += [writer.guard.name, name] if writer.guard else []
        unread += [(each, at) for each in inputs if (each, at) not in seen]
        seen.update(unread)
    return frozenset(tests), regular


@functools.lru_cache(maxsize=1024)
def _counters(loop: Loop) -> list[tuple[str, ...]]:
    """List the integer registers that a loop changes and that matter at its header. A pointer's two come together."""
    code = [each for block in sorted(loop.blocks, key=lambda block: block.code[0].address) for each in block.steps]
    last = {name: each for each in code for name in each.targets if name in loop.header.needs and "P" not in name}
    names = {name for name, each in last.items() if each.name[0] not in "FDH" or each.name == "FLO"}
    pairs, carried = [], dict[str, str]()
    for each in code:
        carry = next((source.name for source in each.sources if source.kind == "predicate"), "")
        if "X" in each.modifiers and carry in carried:
            pairs.append((carried.pop(carry), each.targets[0]))
        elif each.name == "IMAD" and "WIDE" in each.modifiers:
            pairs.append((each.targets[0], each.targets[1]))
        elif each.name in ("IADD3", "LEA") and len(each.targets) > 1:
            carried[each.targets[1]] = each.targets[0]
    found: list[tuple[str, ...]] = []
    for pair in reversed(pairs):
        if len(names & set(pair)) == 2:
            found.append(pair)
            names -= set(pair)
    return found + [(name,) for name in sorted(names)]


def pace_of(loop: Loop, turns: Sequence[Turn], active: Value) -> Pace:
    """Work out a loop's pace from three turns in a row."""
    tests, regular = exit_tests(loop)
    closing = {}
    for test in tests:
        if not all(each in turn.compared for turn in turns for each in test):
            regular = False
            continue
        first, second, third = (_gap(turn, test) for turn in turns)
        if ((third - second != second - first) & active).any():
            regular = False
            continue
        step = (third - second).view(f"i{third.itemsize}").astype(np.int64)
        distinct = np.unique(np.broadcast_to(step, len(active))[active])
        closing[test] = distinct if len(distinct) == 1 else step
    steps = {}
    for names in _counters(loop):
        first, second, third = (_value(turn.registers, names) for turn in turns)
        if not ((third - second != second - first) & active).any():
            steps[names] = third - second
    return Pace(_left(closing, turns[-1], active), steps, regular, closing)


def _left(closing: dict[Test, Value], last: Turn, active: Value) -> Value:
    left = np.where(active, ENDLESS, 0)
    for test, step in closing.items():
        gap = _gap(last, test)
        distance = np.where(step < 0, gap, -gap)  # it wraps, as the counter does
        needed = np.minimum(distance // np.maximum(abs(step), 1).astype(np.uint64), ENDLESS).astype(np.int64)
        left = np.where(step != 0, np.minimum(left, needed), left)
    return left


def is_waiting(turns: Sequence[Turn], active: Value) -> bool:
    """Say whether nothing changes from turn to turn, as when threads wait for a flag."""
    first, *others = ([*turn.registers.values(), *itertools.chain(*turn.compared.values())] for turn in turns)
    return not any(((a != b) & active).any() for other in others for a, b in zip(first, other, strict=False))


def _value(registers: dict[str, Value], names: tuple[str, ...]) -> Value:
    parts = [registers.get(name, ZERO) for name in names]
    return joined(*parts) if len(parts) == 2 else parts[0]


def _gap(turn: Turn, test: Test) -> Value:
    left, right = (
        joined(*side) if len(test) == 2 else side[0] for side in zip(*map(turn.compared.__getitem__, test), strict=True)
    )
    gap: Value = left - right
    return gap
