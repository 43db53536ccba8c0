"""A submission's cells in a sandboxed process. When one ends it, a new process runs the earlier cells again."""

import time
from contextlib import closing, suppress
from dataclasses import dataclass

from warpbook.cuda.driver import Card
from warpbook.errors import MachineError
from warpbook.jobs.job import Cell, Limits, Output
from warpbook.jobs.notebook import outputs
from warpbook.jobs.notebook.outputs import notice
from warpbook.judge.answer.client import AnswerLost
from warpbook.process import locks
from warpbook.process.channel import ChannelError, Message
from warpbook.process.child import Child
from warpbook.process.sandbox.launching import Sandbox

_CELLS_OF_OUTPUT = 10  # a notebook keeps as much as this many cells may
_HARMLESS_SECONDS = 0.004  # too short to use anything up, so not worth a sample by the supervisor
_LEAST_CHARGE = 1.0  # seconds for each process, so that one which dies at once cannot do so without end
_GPU_FAULT = "it caused a fault on the GPU, such as an illegal address"


class _ShellEnded(Exception):
    """The process is gone, or of no more use. The message says why, as "it crashed" does."""

    def __init__(self, why: str, shown: list[Output] | None = None) -> None:
        super().__init__(why)
        self.shown = shown or []


class _ShellProcess(Child):
    """One sandboxed process that runs `shell`."""

    def __init__(self, sandbox: Sandbox, card: Card | None) -> None:
        super().__init__(sandbox.start("warpbook.jobs.notebook.shell", "notebook", card), sandbox)
        self.supervised = sandbox.supervised(self.process)
        try:
            with self.supervised.allowing(60):
                self.ask(Message({"do": "hello"}))
        except ChannelError as error:  # before any of the student's code
            printed = self.supervised.printed().decode(errors="replace").strip()[-500:]
            raise MachineError(f"IPython did not start in the sandbox: {error}. {printed}") from error
        self.supervised.printed()

    def ask_within_limits(self, request: Message, seconds: float) -> Message:
        locks.pause_if_asked()  # before the allowance begins, so that the wait is not the student's
        try:
            with self.supervised.allowing(seconds):  # the supervisor ends the wait, by ending the process
                began = time.monotonic()
                reply = self.ask(request)
                # Memory, files or processes that are left over must not be blamed on whatever runs next.
                if time.monotonic() - began < _HARMLESS_SECONDS or self.supervised.within_limits():
                    return reply
        except ChannelError as error:
            raise _ShellEnded(str(error)) from error
        raise _ShellEnded(self.stop())


class Session:
    def __init__(self, sandbox: Sandbox, limits: Limits, card: Card | None) -> None:
        self._sandbox, self._limits, self._card = sandbox, limits, card
        self._shell: _ShellProcess | None = None
        self._spent = 0.0  # by processes that have ended
        self._room = _CELLS_OF_OUTPUT * limits.output_kb << 10
        self.completed: list[Cell] = []  # the cells that ran to their end, or to an exception
        self.notes: list[str] = []
        self.blames_machine = False  # something raised MachineError, as a student's code can too

    def start(self) -> None:
        """Start the process ahead of the first cell. Until then it runs nothing of the student's, and uses no card."""
        with suppress(_ShellEnded):  # the first cell reports it
            self._ready()

    def run(self, cell: Cell) -> list[Output]:
        try:
            shown = self._run(self._ready(), cell)
        except _ShellEnded as ended:
            self._leave_out(cell, ended)
            self._room = max(0, self._room - outputs.size(ended.shown))
            return [*ended.shown, notice(f"This cell was left out, because {ended}.\n")]
        self.completed.append(cell)
        self._room = max(0, self._room - outputs.size(shown))
        return shown

    def again(self, until: Cell) -> dict[str, list[Output]]:
        """Run the completed cells again in a process that the judge has never talked to, and return their outputs."""
        cells = self.completed[: self.completed.index(until) + 1] if until in self.completed else []
        other = Session(self._sandbox, self._limits, self._card)
        other._spent = self._spent
        with closing(other):
            return {cell.id: other.run(cell) for cell in cells}

    def ask(self, name: str, question: Message, seconds: float) -> Message:
        try:
            request = Message({"do": "answer", "name": name, "question": question.fields}, question.arrays)
            reply = self._ready().ask_within_limits(request, min(seconds, self._limits.cell_seconds))
            if reply.fields.get("gpu_fault"):
                raise _ShellEnded(_GPU_FAULT)
        except _ShellEnded as ended:
            self.close()
            raise AnswerLost(f"`{name}` gave no result, because {ended}.") from ended
        if self._shell:
            self._shell.supervised.printed()  # it may hold a hidden case
        if not isinstance(reply.fields.get("reply"), dict):
            raise AnswerLost(f"`{name}` is not defined. See whether the cell that should define it ran to its end.")
        self.blames_machine |= reply.fields["reply"].get("error") == "MachineError"
        return Message(reply.fields["reply"], reply.arrays)

    def output_files(self, room: int, most: int) -> Message | None:
        """Return the files that the process says its cells wrote, or None if there is no process left to ask."""
        try:
            request = Message({"do": "files", "room": room, "most": most})
            return self._ready().ask_within_limits(request, self._limits.cell_seconds)
        except _ShellEnded:
            return None

    def _ready(self) -> _ShellProcess:
        """Return a live process in which every completed cell has run."""
        while self._shell is None:
            left = self._limits.submission_seconds - self._spent
            if left <= 0:
                raise _ShellEnded(f"the notebook has used up its {self._limits.submission_seconds:g} s")
            self._shell = _ShellProcess(self._sandbox, self._card)
            self._shell.supervised.cap(left)
            for cell in self.completed:
                try:
                    self._run(self._shell, cell)
                except _ShellEnded as ended:
                    self.completed.remove(cell)
                    self._leave_out(cell, ended)
                    break
        return self._shell

    def _run(self, shell: _ShellProcess, cell: Cell) -> list[Output]:
        room = min(self._limits.output_kb << 10, self._room)
        request = Message({"do": "run", "source": cell.source, "room": room})
        reply = shell.ask_within_limits(request, self._limits.cell_seconds).fields
        claimed = reply.get("outputs")
        printed = shell.supervised.printed().decode(errors="replace")
        native = {"output_type": "stream", "name": "stdout", "text": printed}
        self.blames_machine |= reply.get("blames_machine") is True
        shown = outputs.kept([*claimed, native] if isinstance(claimed, list) else [], room)
        if reply.get("gpu_fault"):
            raise _ShellEnded(_GPU_FAULT, shown)
        return shown

    def _leave_out(self, cell: Cell, ended: _ShellEnded) -> None:
        if self._shell:
            self.notes.append(f"Cell {cell.id} was left out, because {ended}. Grading went on without it.")
            self.close()
        elif (note := f"The remaining cells were left out, because {ended}.") not in self.notes:
            self.notes.append(note)

    def close(self) -> None:
        shell, self._shell = self._shell, None
        if shell:
            shell.stop()
            self._spent += max(shell.supervised.seconds, _LEAST_CHARGE)


@dataclass(frozen=True)
class NotebookAnswer:
    """The judge's `Answer`: whatever has this name in the notebook now."""

    session: Session
    name: str

    def ask(self, question: Message, seconds: float) -> Message:
        return self.session.ask(self.name, question, seconds)
