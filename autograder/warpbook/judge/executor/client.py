"""The judge's end of its executors: it starts them, has them run plans, and decides whose fault an error is."""

import time
from collections.abc import Iterator, Mapping
from contextlib import AbstractContextManager, contextmanager, nullcontext
from dataclasses import dataclass
from typing import Any

import numpy as np
from pydantic import ValidationError

from warpbook.compiler.interface import EMULATED
from warpbook.cuda.devices.emulator import POISON
from warpbook.cuda.driver import Card
from warpbook.cuda.plan import Plan
from warpbook.cuda.report import Checking, Report
from warpbook.errors import MachineError, NotEmulated
from warpbook.judge.exercises import Arguments, InOut, Output
from warpbook.judge.failure import Failure, failure_from, printed_in
from warpbook.judge.trials import Arrays, Trial, arrays_of, outputs_of
from warpbook.process import locks
from warpbook.process.channel import ChannelError, ChannelTimeout, Message
from warpbook.process.child import Child, Launcher

_START_SECONDS = 300.0
# The emulator limits each launch's CPU time itself, so its deadline is only a backstop.
EMULATOR_SECONDS = 600.0
GPU_SECONDS = 90.0
_RUNS_A_PLAN = ("run", "time", "infer", "run_ends", "host")


class Executor:
    """One executor, for the emulator or for a card. Its process starts when it is first needed, and after a crash."""

    def __init__(self, launcher: Launcher, card: Card | None) -> None:
        self._launcher, self._card = launcher, card
        self._child: Child | None = None
        self._greeted = False

    def start_early(self) -> Child:
        """Start the process without waiting for it, so that it is ready by the first request."""
        if not self._child or self._child.stopped:
            process = self._launcher.start("warpbook.judge.executor.server", "executor", self._card)
            self._child, self._greeted = Child(process, self._launcher), False
        return self._child

    def start(self) -> Child:
        if self._child and not self._greeted and self._child.has_ended():
            self.stop()  # it ended while it was idle
        child = self.start_early()
        if not self._greeted:
            try:
                problem = child.ask(Message({"do": "hello"}), _START_SECONDS).fields.get("message")
            except ChannelError as error:
                problem = f"The judge's executor did not start: {error}. Run `warpbook doctor`."
            if problem:
                self.stop()
                raise MachineError(problem)
            self._greeted = True
        return child

    def stop(self) -> None:
        if self._child:
            self._child.stop()

    def ask(self, do: str, arrays: Arrays | None = None, **fields: Any) -> Message:
        """Send a request. Raises Failure for the answer's fault, NotEmulated, or MachineError."""
        locks.pause_if_asked()
        reply = self._exchange(Message({"do": do, **fields}, arrays or {}))
        error = reply.fields.get("error")
        if error is None:
            return reply
        if self._card and error in ("KernelFault", "MachineError"):
            self.stop()  # a CUDA context does not recover
        if error == "NotEmulated":
            raise NotEmulated(str(reply.fields.get("message")))
        if error in ("MachineError", "UsageError"):
            raise MachineError(str(reply.fields.get("message")))
        failure = failure_from(reply.fields)
        failure.printed = printed_in(reply.fields)
        raise failure

    def _exchange(self, request: Message) -> Message:
        """Try the request twice, since an executor may have been killed or stalled from outside."""
        seconds = GPU_SECONDS if self._card else EMULATOR_SECONDS
        timeouts = 0
        for _ in range(2):
            try:
                return self.start().ask(request, seconds)
            except ChannelError as error:
                timeouts += isinstance(error, ChannelTimeout)
                reason = str(error)
        if timeouts == 2 and request.fields["do"] in _RUNS_A_PLAN:
            if self._card:
                self.ask("check_gpu")  # raises MachineError unless the card works and nothing else uses it
            message = f"timeout: the launches did not finish in {seconds:.0f} s. Look for an endless loop."
            raise Failure(message, fatal=True)
        if self._card or timeouts:  # no kernel on a GPU can end its host process, and compilers have their own limit
            raise MachineError(f"The judge's executor failed twice: {reason}. Run `warpbook doctor`.")
        raise Failure(f"crash: the process that ran your kernels stopped twice: {reason}.", fatal=True)


@dataclass(frozen=True)
class Replayed:
    outputs: Arrays
    reports: tuple[Report, ...]
    printed: str = ""


class Executors:
    """A judge's two executors: the emulator's, and the GPU's if there is a card."""

    def __init__(self, launcher: Launcher, card: Card | None) -> None:
        self.card = card
        self.properties = card.properties if card else EMULATED
        self.emulator = Executor(launcher, None)
        self._gpu, self._began = Executor(launcher, card), time.time()
        # Replays that were right, so that a second check of the same plan on the same trial need not run it.
        self.passed: dict[tuple[Executor, Trial, Plan], Replayed] = {}
        self.passed_at_scale: set[Plan] = set()

    def close(self) -> None:
        self.emulator.stop()
        self._gpu.stop()

    @contextmanager
    def gpu(self, *plans: Plan) -> Iterator[Executor]:
        """Yield the GPU's executor, under the card's lock. It starts and compiles before the lock is taken."""
        assert self.card
        for plan in {plan.modules: plan for plan in plans}.values():
            self._gpu.ask("compile", plan=plan.model_dump_json())
        with locks.holding(self.card, since=self._began):
            yield self._gpu

    def gpu_for(self, plans: Mapping[Trial, Plan]) -> AbstractContextManager[Executor]:
        """Like `gpu`, but with no wait for the card if it has passed every trial already."""
        passed = all((self._gpu, trial, plan) in self.passed for trial, plan in plans.items())
        return nullcontext(self._gpu) if passed else self.gpu(*plans.values())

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
    """Run a plan on the inputs. Outputs start as NaN or -1, unless `start` gives another value."""
    outputs = outputs_of(arguments)
    arrays = {name: inputs[name] if name in inputs else blank(outputs[name], start) for name in arrays_of(arguments)}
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
    return Replayed(reply.arrays, reports, printed_in(reply.fields))


def _reports(fields: Mapping[str, Any]) -> tuple[Report, ...] | None:
    if not isinstance(fields.get("reports"), list) or not isinstance(fields.get("changed"), list):
        return None
    try:
        return tuple(Report.model_validate(report) for report in fields["reports"])
    except ValidationError:
        return None


def blank(output: Output | InOut, start: int | None = None) -> Any:
    """Return an output as it is before a call."""
    array = np.full(output.shape, start or 0, output.dtype)
    if start is None:
        array.reshape(-1).view(np.uint8).fill(POISON)
    return array
