"""Walks a kernel's machine code for a sample of a launch's blocks, with all their threads in step.

It computes only what an address or a branch depends on. In a long loop it walks a few stretches of turns, jumps over
the rest, and lets each turn that it walked stand for several. So its time does not grow with the problem.
"""

from collections import deque
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Literal

import numpy as np

from warpbook.cuda import plan
from warpbook.estimator.walking import contents, loops
from warpbook.estimator.walking.contents import FIRST_BUFFER, FIRST_VARIABLE, LOCAL, REGION_SHIFT, SHARED, Buffer
from warpbook.estimator.walking.flow import (
    SPACES,
    Block,
    Flow,
    Loop,
    accesses_memory,
    address_reads,
    flow_of,
    operation_of,
    value_reads,
)
from warpbook.estimator.walking.memory import Accesses, Memory
from warpbook.estimator.walking.registers import FALSE, FIXED, WARP, Registers, Value
from warpbook.estimator.walking.sampling import Sample, sample_of
from warpbook.estimator.walking.sass import Instruction, Kernel

# Work is counted in units of about a microsecond, and never read from a clock: an estimate is the same on every run.
_LOOP_WORK = 200_000  # that an outermost loop may take before turns are jumped over
_INNER_SHARE = 1 / 6  # of its outer loop's work, for an inner loop
_PATIENCE = 4  # times as much, for a loop that data can end
_MOST_WORK = 3_000_000  # after which such a loop is left
_HURRY = 3  # times an outermost loop's work, after which a loop that has run before gets two turns
_DEEPEST_CALL = 48
_LARGER_SAMPLE = 6  # times as many blocks are walked, if those of the first sample differ much in their work
UNKNOWN_INSTRUCTION = 4  # in place of a region, as the source of a guess

Cause = Literal["branch", "address", "unfinished", "to its bound", "waits", "call", "outside"]


@dataclass(frozen=True)
class Assumption:
    cause: Cause
    line: int
    region: int = 0  # whose values were made up


@dataclass(frozen=True)
class Walked:
    flow: Flow
    sample: Sample
    # The basic blocks in the order that they ran, each with how often it did so in each sampled warp.
    path: list[tuple[Block, Value]]
    jumps: dict[Block, float]  # how many warps of the launch left each by a jump
    lanes: dict[Block, float]  # how many threads of the launch ran each
    accesses: list[Accesses]
    assumptions: list[Assumption]

    @property
    def unfinished(self) -> Assumption | None:
        """The first loop or recursion that was left before its end."""
        return next((each for each in self.assumptions if each.cause == "unfinished"), None)


def walk(
    kernel: Kernel,
    step: plan.LaunchStep,
    buffers: Mapping[int, Buffer],
    symbols: Mapping[str, bytes | None],
    effort: float = 1,
) -> Walked:
    """Walk one launch. `buffers` are by region, and `symbols` are what was copied to __constant__ variables."""
    with np.errstate(all="ignore"):  # idle threads divide by anything
        for larger in (1, _LARGER_SAMPLE):
            walker = _Walker(kernel, step, sample_of(step.grid, step.block, larger), buffers, symbols, effort)
            walker.call(walker.flow.entry, walker.alive)
            work = sum(turns * len(block.code) for block, turns in walker.path)
            if walker.work > _MOST_WORK / _LARGER_SAMPLE or walker.sample.is_enough(np.asarray(work)):
                break
    accesses = list(walker.memory.accesses.values())
    return Walked(
        walker.flow, walker.sample, walker.path, walker.jumps, walker.lanes, accesses, list(walker.assumptions)
    )


def _banks(kernel: Kernel, step: plan.LaunchStep, symbols: Mapping[str, bytes | None]) -> dict[int, Value]:
    """Fill the constant banks, as the driver does."""
    banks = {number: bytearray(data) for number, data in kernel.constants.items()}
    windows = np.array([SHARED << REGION_SHIFT, LOCAL << REGION_SHIFT], np.uint64).tobytes()
    sizes = np.array([*step.block, *step.grid], np.uint32).tobytes()
    banks[0] = bytearray(
        (sizes + windows + np.array([1 << 20, step.shared_bytes], np.uint32).tobytes()).ljust(1 << 13, b"\0")
    )
    for offset, argument in zip(kernel.parameters, step.arguments, strict=True):
        if isinstance(argument, plan.View):
            data = contents.address_of(FIRST_BUFFER + argument.buffer, argument.offset).to_bytes(8, "little")
        else:
            data = bytes.fromhex(argument.data if argument else "")
        banks[0][offset : offset + len(data)] = data
    for name, given in symbols.items():
        if given and name in kernel.symbols:
            banks[3][kernel.symbols[name] : kernel.symbols[name] + len(given)] = given
    variables = (
        contents.address_of(min(FIRST_VARIABLE + n, FIRST_BUFFER - 1)) for n in range(len(banks.get(4, b"")) // 8)
    )
    banks[4] = bytearray(np.array(list(variables), np.uint64).tobytes())
    return {number: np.frombuffer(bytes(data) + bytes(4 - len(data) % 4), np.uint32) for number, data in banks.items()}


class _Walker:
    def __init__(
        self,
        kernel: Kernel,
        step: plan.LaunchStep,
        sample: Sample,
        buffers: Mapping[int, Buffer],
        symbols: Mapping[str, bytes | None],
        effort: float,
    ) -> None:
        self.flow, self.sample = flow_of(kernel), sample
        special = self.sample.special_registers()
        special["SR_SWINHI"] = np.array([SHARED << REGION_SHIFT - 32], np.uint32)
        self.registers = Registers(self.sample.lanes, self.sample.warps * WARP, special, _banks(kernel, step, symbols))
        shared = kernel.resources.shared_bytes + step.shared_bytes
        self.memory = Memory(self.flow, self.sample, buffers, shared, kernel.resources.stack_bytes)
        self.alive = self.sample.threads()
        self.path: list[tuple[Block, Value]] = []
        self.jumps: dict[Block, float] = {}
        self.lanes: dict[Block, float] = {}
        self.assumptions: dict[Assumption, None] = {}
        self._waiting: dict[Block, Value] = {}  # the lanes that are about to run each block
        self._turns: Value = np.ones(self.sample.lanes // WARP)  # how many turns this one stands for, in each warp
        self._weights = np.repeat(self.sample.weights, self.sample.warps)
        # For each register that holds made-up values: the region that they are from, and the lanes that have them.
        self._guesses: dict[str, tuple[int, Value]] = {}
        self._blank_constants = any(given is None and name in kernel.symbols for name, given in symbols.items())
        self._compared: dict[Instruction, tuple[Value, Value]] = {}
        self._paces: dict[Loop, loops.Pace] = {}  # as each loop last ran
        self._jumped: dict[Loop, int] = {}  # the turns that each running loop had left before its jump
        self._tests: set[Instruction] = set()
        self._effort, self._depth, self._calls, self._steps = effort, 0, 0, 0.0
        self._counted: tuple[Value | None, Value | None, Value, float, bool] = None, None, self._turns, 0, True

    @property
    def work(self) -> float:
        return self._steps + self.memory.work

    def call(self, start: Block, active: Value) -> None:
        outer, self._waiting = self._waiting, {start: active}
        self._calls += 1
        self._run(self.flow.routines[start])
        self._calls -= 1
        self._waiting = outer

    def _run(self, parts: list[Block | Loop]) -> None:
        for part in parts:
            if isinstance(part, Loop):
                self._loop(part)
            elif (active := self._waiting.pop(part, None)) is not None:
                self._block(part, active)

    def _send(self, block: Block | None, active: Value | None) -> None:
        if block and active is not None:
            self._waiting[block] = self._waiting[block] | active if block in self._waiting else active

    def _block(self, block: Block, active: Value) -> None:
        if self._counted[0] is not active or self._counted[1] is not self._turns:
            lanes = active.reshape(-1, WARP).sum(axis=1)
            threads = float(lanes * self._turns @ self._weights)
            self._counted = active, self._turns, (lanes > 0) * self._turns, threads, not (self.alive & ~active).any()
            self._steps += 25
        _, _, turns, threads, everyone = self._counted
        self.path.append((block, turns))
        self.lanes[block] = self.lanes.get(block, 0) + threads
        self._steps += 10 + len(block.walked) * (7 + len(active) / 1000)
        for i in block.walked:
            if (
                chosen := active if i.guard is None else self._split(active, self.registers.predicate(i.guard))[0]
            ) is not None:
                self._execute(i, chosen, everyone and chosen is active)
        self._leave(block, active)

    def _execute(self, i: Instruction, active: Value, everyone: bool) -> None:
        r, guess = (
            self.registers,
            self._guessed(value_reads(i), active) if self._guesses and i in self.flow.needed else 0,
        )
        r.active = active
        values: list[Value] = []
        if accesses_memory(i):
            if region := self._guessed(address_reads(i), active) if self._guesses else 0:
                cause: Cause = "branch" if i.guard and self._guessed([i.guard.name], active) else "address"
                self.assumptions[Assumption(cause, i.line, region)] = None
            values, loaded = self.memory.run(i, r, active, self._turns, guess)
            guess = loaded or guess
            if self.memory.overran and not region:  # a made-up index is meant to be wrapped
                self.assumptions[Assumption("outside", i.line, self.memory.overran)] = None
        if i not in self.flow.needed:
            return
        if i in self._tests:
            self._compared[i] = r.unsigned(i.sources[0]), r.unsigned(i.sources[1])
        if operation := operation_of(i):
            values = operation(i, r)
            if self._blank_constants and any(each.kind == "constant" and each.bank == 3 for each in i.sources):
                guess = contents.CONSTANT
        elif not values and i.targets:
            made_up = contents.assumed_words(
                4 * (np.arange(r.lanes) + len(self.path) * r.lanes), np.dtype(np.float32), True
            )
            values, guess = [np.ones(1, bool) if "P" in name else made_up for name in i.targets], UNKNOWN_INSTRUCTION
        if i.guard:
            guess = guess or self._guessed([i.guard.name], active)
        for name, value in zip(i.targets, values, strict=False):
            if name not in FIXED:
                r.values[name] = value if everyone or name not in r.values else np.where(active, value, r.values[name])
                region, lanes = self._guesses.pop(name, (0, FALSE))
                if guess:
                    self._guesses[name] = guess, active if everyone else lanes | active
                elif region and not everyone:
                    self._guesses[name] = region, lanes & ~active

    def _guessed(self, names: Iterable[str], active: Value) -> int:
        """Find a region from which one of these registers has a made-up value, or return 0."""
        found = (self._guesses[name] for name in names if name in self._guesses)
        return max((region for region, lanes in found if lanes is active or (lanes & active).any()), default=0)

    @staticmethod
    def _split(active: Value, condition: Value) -> tuple[Value | None, Value | None]:
        """Divide lanes into those for which a condition holds, and the rest. None stands for no lanes."""
        if len(condition) == 1:
            return (active, None) if condition[0] else (None, active)
        chosen = active & condition
        count = np.count_nonzero(chosen)
        return (
            (None, active)
            if not count
            else (active, None)
            if count == np.count_nonzero(active)
            else (chosen, active ^ chosen)
        )

    def _leave(self, block: Block, active: Value) -> None:
        last, condition = block.code[-1], FIXED["PT"]
        for each in block.conditions:
            condition = condition & self.registers.predicate(each)
            if region := self._guessed([each.name], active):
                self.assumptions[Assumption("branch", last.line, region)] = None
        jumping, staying = self._split(active, condition)
        if jumping is not None and (block.jumps or last.name in ("CALL", "RET")):
            turns = self._counted[2] if jumping is active else jumping.reshape(-1, WARP).any(axis=1) * self._turns
            self.jumps[block] = self.jumps.get(block, 0) + float(turns @ self._weights)
        if last.name == "CALL" and not block.jumps:
            if jumping is not None and block.callee and self._calls < _DEEPEST_CALL and self.work < _MOST_WORK:
                self.call(block.callee, jumping)
            elif jumping is not None:
                self.assumptions[Assumption("unfinished" if block.callee else "call", last.line)] = None
            self._send(block.onward, active)
        elif not block.conditions and not block.jumps and block.onward:
            self._send(block.onward, active)
        else:
            self._send(block.onward, staying)
            if jumping is not None and len(block.jumps) > 1:
                self._switch(block, jumping)
            elif block.jumps:
                self._send(block.jumps[0], jumping)
            elif jumping is not None and last.name == "EXIT":
                self.alive = self.alive & ~jumping

    def _switch(self, block: Block, active: Value) -> None:
        last = block.code[-1]
        offset = sum(int(each.name, 16) for each in last.sources if each.kind == "number")
        addresses = self.registers.bits(last.sources[0]).view(np.int32) + (last.address + 16 + offset)
        rest: Value | None = active
        for target in block.jumps:
            if rest is not None:
                chosen, rest = self._split(rest, addresses == target.code[0].address)
                self._send(target, chosen)
        self._send(block.jumps[0], rest)

    def _loop(self, loop: Loop) -> None:
        if loop.blocks.isdisjoint(self._waiting):
            return
        self._tests.update(*loops.exit_tests(loop)[0])
        began, allowed = self.work, _LOOP_WORK * self._effort
        budget = allowed * _INNER_SHARE**self._depth / max(1, began / (2 * allowed)) ** 2
        recent: deque[loops.Turn] = deque(maxlen=3)
        self._depth += 1
        if began > _HURRY * allowed and loop in self._paces:
            self._hurry(loop)
        count, look_at = 0, 3
        while not loop.blocks.isdisjoint(self._waiting):
            before = self.work
            self._run(loop.body)
            count += 1
            if count > look_at - 3:
                recent.append(self._turn(loop))
            if count >= look_at and not loop.blocks.isdisjoint(self._waiting):
                cost = min(self.work - before, (self.work - began) / count)
                look_at = count + (3 if self._shorten(loop, list(recent), cost, budget, self.work - began) else count)
        self._depth -= 1
        self._jumped.pop(loop, None)

    def _turn(self, loop: Loop) -> loops.Turn:
        tests = (each for test in loops.exit_tests(loop)[0] for each in test if each in self._compared)
        state = {name: self.registers.get(name) for name in loop.header.needs}
        return loops.Turn(state, {each: self._compared.pop(each) for each in tests})

    def _hurry(self, loop: Loop) -> None:
        """Walk the first turn of a loop whose pace is known, and let the last one stand for all the others."""
        before = self._turn(loop).registers
        self._run(loop.body)
        active = self._waiting.get(loop.header)
        pace = None if active is None else self._paces[loop].again(before, self._turn(loop), active)
        if pace and 1 < pace.left.max() < loops.ENDLESS:
            pace.advance(self.registers, np.maximum(pace.left - 1, 0))
            outer = self._turns
            self._turns = outer * np.maximum(pace.left.reshape(-1, WARP).max(axis=1), 1)
            self._run(loop.body)
            self._turns = outer
            self._jumped[loop] = int(pace.left.max())

    def _shorten(self, loop: Loop, recent: list[loops.Turn], cost: float, budget: float, spent: float) -> bool:
        """Jump over turns if the rest would cost too much, or leave a loop that has no known end. Says if it did."""
        active = self._waiting.get(loop.header)
        line = (loop.exits[0] if loop.exits else loop.header).code[-1].line
        if active is not None and loops.is_waiting(recent, active):
            return self._abandon(loop, Assumption("waits" if any(map(self._polls, loop.code)) else "unfinished", line))
        if active is not None and self.work < 2 * _MOST_WORK:
            self._steps += 150
            pace = self._paces[loop] = loops.pace_of(loop, recent, active)
            most, affordable = int(pace.left.max()), int(max(0, budget - spent) / cost)
            soon = affordable + (4 if affordable or self._depth > 1 else 2)  # turns, which cost no more than a jump
            patient = not pace.regular and spent < _PATIENCE * budget
            if loop in self._jumped and most > max(4, self._jumped[loop] / 2):
                # Every turn has been counted, but the jump did not move the counter: it must be in memory.
                return self._abandon(loop, None)
            if soon < most < (loops.ENDLESS if pace.regular else 1 << 31) and not patient:
                if not pace.regular:
                    self.assumptions[Assumption("to its bound", line)] = None
                self._jump(loop, pace, affordable)
                self._jumped[loop] = most
                return True
            if most <= soon and pace.regular:
                return False
        return self.work > _MOST_WORK and self._abandon(loop, Assumption("unfinished", line))

    def _polls(self, i: Instruction) -> bool:
        """Say whether an instruction decides a branch by a value that another thread can change."""
        is_plain_load = i.name in ("LDG", "LDL") and "STRONG" not in i.modifiers
        return i.name in SPACES and i in self.flow.deciding and not is_plain_load

    def _jump(self, loop: Loop, pace: loops.Pace, affordable: int) -> None:
        """Cut the turns that are left into stretches, and walk a few in the middle of each."""
        stretches = min(max(affordable // 12, 1), 4)
        walked = 1 << min(max(affordable // stretches - 1, 1), 32).bit_length() - 1  # patterns repeat in powers of 2
        left, outer = pace.left, self._turns
        length = -(-int(left.max()) // stretches)
        warming = int(affordable > 0 or self._depth > 1)  # a turn that costs the whole budget reuses little of another

        def skip(turns: Value) -> None:
            nonlocal left
            if (active := self._waiting.get(loop.header)) is not None:
                each = np.minimum(np.repeat(turns, WARP), np.maximum(left - 1, 0)) * active
                pace.advance(self.registers, each)
                left = left - each

        for _ in range(stretches):
            covered = np.minimum(left.reshape(-1, WARP).max(axis=1) - 1, length)
            skipped = np.maximum(covered - walked - warming, 0)
            skip(skipped // 2)
            if warming:
                self._run(loop.body)  # this turn fills the caches, and stands for itself alone
            self._turns = outer * (1 + skipped / walked)
            for _ in range(walked):
                self._run(loop.body)
            self._turns, left = outer, left - walked - warming
            skip(skipped - skipped // 2)

    def _abandon(self, loop: Loop, why: Assumption | None) -> bool:
        if why:
            self.assumptions[why] = None
        outside = [each for block in loop.exits for each in block.successors if each not in loop.blocks]
        for block in loop.blocks.intersection(self._waiting):
            self._send(outside[0] if outside else None, self._waiting.pop(block))
        return True
