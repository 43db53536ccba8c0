"""The judge's end of an executor: it starts one when needed, and decides whose fault an error is."""

import subprocess
from typing import Any

from warpbook.cuda.driver import Card
from warpbook.errors import MachineError, NotEmulated
from warpbook.judge import quiet
from warpbook.judge.channel import Channel, ChannelError, ChannelTimeout, Message
from warpbook.judge.failure import Failure, failure_from
from warpbook.judge.launcher import Launcher
from warpbook.judge.trials import Arrays

_START_SECONDS = 300.0
# The emulator limits each launch's CPU time itself, so its deadline is only a backstop.
EMULATOR_SECONDS = 600.0
GPU_SECONDS = 90.0
_RUNS_A_PLAN = ("run", "time", "infer")


class Executor:
    def __init__(self, launcher: Launcher, card: Card | None) -> None:
        self._launcher, self._card = launcher, card
        self._running: tuple[subprocess.Popen[bytes], Channel] | None = None

    def start(self) -> Channel:
        if self._running is None:
            process = self._launcher.start("warpbook.judge.executor", "executor", self._card)
            assert process.stdin and process.stdout
            self._running = process, Channel(process.stdout.fileno(), process.stdin.fileno())
            try:
                problem = self._running[1].ask(Message({"do": "hello"}), _START_SECONDS).fields.get("message")
            except ChannelError as error:
                problem = f"The judge's executor did not start: {self.stop() or error}. Run `warpbook doctor`."
            except BaseException:
                self.stop()
                raise
            if problem:
                self.stop()
                raise MachineError(problem)
        return self._running[1]

    @property
    def pid(self) -> int:
        self.start()
        assert self._running
        return self._running[0].pid

    def stop(self) -> str:
        running, self._running = self._running, None
        return self._launcher.stop(running[0]) if running else ""

    def ask(self, do: str, arrays: Arrays | None = None, **fields: Any) -> Message:
        """Raises Failure for the answer's fault, NotEmulated, or MachineError."""
        quiet.give_way()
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
        raise failure_from(reply.fields)

    def _exchange(self, request: Message) -> Message:
        """An executor may have been killed or stalled from outside, so the plan gets a second chance."""
        seconds = GPU_SECONDS if self._card else EMULATOR_SECONDS
        timeouts = 0
        for _ in range(2):
            try:
                return self.start().ask(request, seconds)
            except ChannelError as error:
                timeouts += isinstance(error, ChannelTimeout)
                reason = self.stop() or str(error)
            except BaseException:  # such as Ctrl-C: the reply is still to come, and would answer the next request
                self.stop()
                raise
        if timeouts == 2 and request.fields["do"] in _RUNS_A_PLAN:
            if self._card:
                self.ask("vouch")  # raises MachineError unless the card is well, and ours alone
            message = f"timeout: the launches did not finish in {seconds:.0f} s. Look for an endless loop."
            raise Failure(message, fatal=True)
        if self._card or timeouts:  # no kernel on a GPU can end its host process, and compilers have their own limit
            raise MachineError(f"The judge's executor failed twice: {reason}. Run `warpbook doctor`.")
        raise Failure(f"crash: the process that ran your kernels stopped twice: {reason}.", fatal=True)
