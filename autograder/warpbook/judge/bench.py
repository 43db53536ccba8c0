"""Where one submission's plans are recorded and run: the emulator, and the GPU if there is one."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import numpy as np
from pydantic import ValidationError

from warpbook.cuda import toolchain
from warpbook.cuda.driver import Card
from warpbook.cuda.emulated import POISON
from warpbook.cuda.interface import EMULATED
from warpbook.cuda.plan import CopyStep, Plan
from warpbook.cuda.report import Checking, Report
from warpbook.judge import lock
from warpbook.judge.answers import Answer, plan_of
from warpbook.judge.exercises import Arguments, CppExercise, Input, KernelExercise, Output
from warpbook.judge.failure import Failure
from warpbook.judge.launcher import Launcher
from warpbook.judge.remote import Executor
from warpbook.judge.trials import Arrays, Trial, outputs_of


@dataclass(frozen=True)
class Replayed:
    outputs: Arrays
    reports: tuple[Report, ...]


class Bench:
    def __init__(self, launcher: Launcher, card: Card | None) -> None:
        self.card = card
        self.properties = card.properties if card else EMULATED
        self.emulator = Executor(launcher, None)
        self._gpu = Executor(launcher, card)
        # Replays that were right, so that a second check of the same plan on the same trial need not run it.
        self.right: dict[tuple[Executor, Trial, Plan], Replayed] = {}

    def close(self) -> None:
        self.emulator.stop()
        self._gpu.stop()

    def record(self, exercise: KernelExercise, answer: Answer, arguments: Arguments, for_gpu: bool) -> Plan:
        """A launch function may ask about its device, so the plan for the emulator can differ from the GPU's."""
        toolchain.find_compiler()  # without one the answer's cell has failed, through no fault of the student
        plan = plan_of(answer, arguments, self.properties if for_gpu else EMULATED)
        if refusal := _refusal(exercise, plan):
            raise Failure(refusal)
        return plan

    @contextmanager
    def gpu(self, *plans: Plan) -> Iterator[Executor]:
        """The GPU's executor, under the card's lock. Starting it and compiling are done before the lock is taken."""
        assert self.card
        for plan in {plan.modules: plan for plan in plans}.values():
            self._gpu.ask("compile", plan=plan.model_dump_json())
        with lock.holding(self.card):
            yield self._gpu

    def ptx(self, plan: Plan) -> str | None:
        ptx = self.emulator.ask("compile", plan=plan.model_dump_json()).fields.get("ptx")
        return ptx if isinstance(ptx, str) else None


def replay(
    executor: Executor,
    plan: Plan,
    arguments: Arguments,
    inputs: Arrays,
    seconds: float,
    checking: Checking = "whole",
    start: int | None = None,
) -> Replayed:
    """Outputs start as NaN or -1, unless `start` gives another value."""
    outputs = outputs_of(arguments)
    arrays = {
        name: _blank(each, start) if isinstance(each, Output) else inputs[name]
        for name, each in arguments.items()
        if isinstance(each, Input | Output)
    }
    reply = executor.ask(
        "run", arrays, plan=plan.model_dump_json(), outputs=list(outputs), checking=checking, seconds=seconds
    )
    reports = _reports(reply.fields)
    if reports is None or {name: (a.shape, a.dtype) for name, a in reply.arrays.items()} != {
        name: (arrays[name].shape, arrays[name].dtype) for name in outputs
    }:
        raise Failure("crash: your kernel damaged the process that ran it.", fatal=True)
    if changed := [name for name in inputs if name in reply.fields["changed"]]:
        raise Failure(f"Your code changed its input {changed[0]}. Inputs must come back as they were.", fatal=True)
    return Replayed(reply.arrays, reports)


def _reports(fields: Mapping[str, Any]) -> tuple[Report, ...] | None:
    if not isinstance(fields.get("reports"), list) or not isinstance(fields.get("changed"), list):
        return None
    try:
        return tuple(Report.model_validate(report) for report in fields["reports"])
    except ValidationError:
        return None


def _blank(output: Output, start: int | None) -> Any:
    array = np.full(output.shape, start or 0, output.dtype)
    if start is None:
        array.reshape(-1).view(np.uint8).fill(POISON)
    return array


def _refusal(exercise: KernelExercise, plan: Plan) -> str | None:
    languages = {source.language for source in plan.modules}
    if isinstance(exercise, CppExercise):
        alone = languages == {"c++"} and len(plan.steps) == len(plan.launches) == 1
        return None if alone else "The answer must be a function of a %%cpp cell."
    if "c++" in languages:
        return "This exercise asks for CUDA, and the answer calls a function of a %%cpp cell."
    if plan.gemms and "gemm" not in exercise.allow:
        return "This exercise asks for your own kernel, so it does not allow cuBLAS."
    if plan.launches and "launch" not in exercise.allow:
        return "This exercise asks for a library call, so it does not allow a kernel of your own."
    if "copy" not in exercise.allow and any(isinstance(step, CopyStep) for step in plan.steps):
        return "This exercise does not allow copying one array to another."
    if not plan.launches and not plan.gemms:
        return f"Your function {'launched no kernel' if 'launch' in exercise.allow else 'made no call to cuBLAS'}."
    return None
