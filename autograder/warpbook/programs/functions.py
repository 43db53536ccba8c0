"""A source's host functions, called with NumPy arrays. Each call is a process of its own: see caller.h."""

import mmap
import signal
import tempfile
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from warpbook.compiler import type_codes
from warpbook.compiler.interface import Signature, Source
from warpbook.emulator.process import MAX_PRINTED_BYTES
from warpbook.errors import CompileError, KernelFault, LaunchError, MachineError
from warpbook.programs import build, native, session, sources, translate
from warpbook.programs.calls import Call

_PAGE = 1 << 16  # a multiple of every system's

Argument = NDArray[Any] | np.generic | None
Show = Callable[[str], None]


@dataclass(frozen=True)
class Result:
    returned: int | float | None
    printed: str
    warnings: tuple[str, ...] = ()
    calls: tuple[Call, ...] = ()


class Library:
    """The host functions of a source with no main, built for the emulator, or for a GPU of this compute capability."""

    def __init__(self, source: Source, capability: tuple[int, int] | None = None) -> None:
        self.source, self._capability = source, capability
        (expanded,), listing = sources.preprocess(sources.of_cell(source), toolkit=capability is not None)
        self.parsed = translate.parse(expanded, listing)
        self._executable: build.Executable | None = None
        self.signatures = self._read_signatures()

    def _run(
        self, words: list[str], settings: session.Settings, show: Show, warn: Show | None = None
    ) -> session.Outcome:
        if self._capability:
            program = native.build(sources.of_cell(self.source, build.entry_table(self.parsed)), self._capability)
            return session.Outcome(native.run(program, words, show), (), ())
        if not (self._executable and self._executable.path.exists()):  # the cache may have been emptied
            expanded, listing = [self.parsed.expanded], self.parsed.unit.listing
            self._executable = build.build_expanded(sources.of_cell(self.source), expanded, listing, build.entry_table)
        outcome = session.run(self._executable, words, settings, show=show, warn=warn)
        if outcome.status == -signal.SIGKILL:
            raise MachineError("The program was killed, most likely because the machine ran out of memory.")
        return outcome

    def _read_signatures(self) -> dict[str, Signature]:
        unit = self.parsed.host_unit
        with tempfile.NamedTemporaryFile() as file:
            if self._run([file.name], session.Settings(seconds=10), lambda _: None).status:
                raise CompileError("The source compiles, but it crashes while its global variables are set up.")
            data = file.read()
        found = {}
        for name in unit.entries:
            end = 8 * (int.from_bytes(data[8:16], "little") + 3)
            if data[0]:
                found[name] = type_codes.signature(name, type_codes.unpack(data[8:end]), unit.outline, None)
            data = data[end:]
        return found

    def call(
        self,
        name: str,
        arguments: Sequence[Argument],
        settings: session.Settings,
        *,
        show: Show | None = None,
        warn: Show | None = None,
    ) -> Result:
        """Call a function, and copy what it wrote back to the arrays. Raises KernelFault or NotEmulated.

        `show` takes its output as it comes, in place of the result, and `warn` gets each warning at once.
        """
        signature = self.signatures.get(name)
        if signature is None or len(arguments) != len(signature.parameters):
            raise LaunchError(f"The source has no host function {name!r} of {len(arguments)} parameters.")
        names = tuple(each.name or f"argument {number}" for number, each in enumerate(signature.parameters, 1))
        places, size = _lay_out(signature, arguments)
        printed = Printed()
        with tempfile.NamedTemporaryFile() as file:
            file.truncate(size)
            memory = np.frombuffer(mmap.mmap(file.fileno(), size), np.uint8)
            spans = [memory[offset + max(start, 0) :] for offset, _, start in places]
            for value, span in zip(arguments, spans, strict=True):
                if value is not None:
                    span[: value.nbytes] = np.asarray(value).reshape(-1).view(np.uint8)
            words = [
                file.name,
                self.parsed.host_unit.entries.index(name),
                *(each for place in places for each in place),
            ]
            outcome = self._run(
                list(map(str, words)), replace(settings, argument_names=names), show or printed.add, warn
            )
            if not memory[16]:
                said = f" It printed:\n{printed.text[-1000:]}" if printed.text else ""
                raise KernelFault(f"crash in {name}: it ended the program, with status {outcome.status}.{said}")
            for value, span in zip(arguments, spans, strict=True):
                if isinstance(value, np.ndarray) and value.flags.writeable:
                    value.reshape(-1).view(np.uint8)[:] = span[: value.nbytes]
            returned = memory[:16].view(signature.returns)[0].item() if signature.returns else None
        return Result(returned, printed.text, outcome.warnings, outcome.calls)


class Printed:
    """Collects the first megabyte of a program's output."""

    def __init__(self) -> None:
        self.text = ""

    def add(self, text: str) -> None:
        self.text += text[: MAX_PRINTED_BYTES - len(self.text)]


def _lay_out(signature: Signature, arguments: Sequence[Argument]) -> tuple[list[tuple[int, int, int]], int]:
    """Give each argument its offset, size and start in the file, and return the file's size. Arrays may overlap."""
    groups: list[list[int]] = []  # the first and last addresses of arrays that overlap
    for array in sorted((each for each in arguments if isinstance(each, np.ndarray)), key=lambda a: a.ctypes.data):
        if not array.flags.c_contiguous:
            raise LaunchError(
                f"{signature.name} was given a transposed or strided view. A pointer carries no strides: "
                "pass np.ascontiguousarray(array)."
            )
        if not groups or array.ctypes.data >= groups[-1][1]:
            groups.append([array.ctypes.data] * 2)
        groups[-1][1] = max(groups[-1][1], array.ctypes.data + array.nbytes)
    offsets, end = [], _PAGE
    for first, last in groups:
        offsets.append(end)
        end += ((last - first) // _PAGE + 1) * _PAGE
    places = []
    for parameter, value in zip(signature.parameters, arguments, strict=True):
        if isinstance(value, np.ndarray):
            group = max(index for index, (first, _) in enumerate(groups) if first <= value.ctypes.data)
            first, last = groups[group]
            places.append((offsets[group], last - first, value.ctypes.data - first))
        else:
            places.append((end, parameter.nbytes, -1))
            end += (parameter.nbytes // 64 + 1) * 64
    return places, end
