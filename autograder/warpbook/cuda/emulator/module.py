"""A loaded source, and its launches."""

import math
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from warpbook.cuda import compiler
from warpbook.cuda.emulator import build, counts, faults, process
from warpbook.cuda.emulator.arrays import View, Views
from warpbook.cuda.emulator.memory import Bytes, Pointer, allocate
from warpbook.cuda.emulator.process import Job, Mode, Outcome, Region
from warpbook.cuda.interface import Dim3, Signature, Source
from warpbook.cuda.listing import list_source
from warpbook.cuda.report import Checking, Report
from warpbook.errors import LaunchError, NotEmulated

# What "sample" checks before the optimised build takes over: about this many accesses.
SAMPLE_BUDGET = {"cuda": 8_000_000, "c++": 60_000_000}
TRACE_LIMIT = 200_000

_MODES = {"off": Mode.UNCHECKED, "sample": Mode.SAMPLED, "whole": Mode.WHOLE}

Argument = Pointer | np.generic | None


class Module:
    """Its __constant__ and __device__ variables start anew, and keep their values between its launches."""

    def __init__(self, source: Source) -> None:
        self.source = source
        self._listing = list_source(source)
        compiled, _ = compiler.compile_source(source)
        if compiled.interface.not_emulated:
            raise NotEmulated(compiled.interface.not_emulated)
        self._compiled = compiled
        self._symbols = {name: allocate(symbol.nbytes) for name, symbol in compiled.interface.symbols.items()}
        for name, digits in compiled.initial_values.items():
            self._symbols[name][: len(digits) // 2] = np.frombuffer(bytes.fromhex(digits), np.uint8)

    def symbol(self, name: str) -> Bytes:
        if name not in self._symbols:
            known = ", ".join(self._symbols) or "none"
            raise LaunchError(f"There is no __constant__ or __device__ variable {name!r}. The module has: {known}.")
        return self._symbols[name]

    def launch(
        self,
        name: str,
        grid: Dim3,
        block: Dim3,
        args: Sequence[Argument],
        shared_bytes: int,
        *,
        checking: Checking,
        seconds: float,
        trace: bool = False,
        trace_block: Dim3 | None = None,
        trace_warp: int | None = None,
    ) -> Report:
        """Run to the end, or raise KernelFault. `trace_block` and `trace_warp` narrow a trace, which has a limit."""
        signature = self._signature(name, grid, block, args)
        regions, views, arguments = _lay_out(signature, args)
        regions += [Region(memory, True, symbol) for symbol, memory in self._symbols.items()]
        trace = trace or trace_block is not None
        x, y, z = trace_block or (-1, 0, 0)
        job = Job(
            mode=_MODES["sample" if trace and checking == "off" else checking],
            seconds=seconds,
            entry=self._compiled.entries.index(name),
            grid=grid,
            block=block,
            shared_bytes=shared_bytes,
            arguments=arguments,
            budget=SAMPLE_BUDGET[self.source.language],
            trace_limit=TRACE_LIMIT * trace,
            trace_block=x + grid[0] * (y + grid[1] * z),
            trace_warp=-1 if trace_warp is None else trace_warp,
            fenced=self._compiled.fenced,
        )

        def scene(outcome: Outcome) -> faults.Scene:
            known = Views(views, outcome.all("array"))
            return faults.Scene(
                name, grid, block, shared_bytes, seconds, self._listing, known, self.source.language == "cuda"
            )

        def run(job: Job, placements: list[process.Placement]) -> Outcome:
            outcome = process.run_job(self._program(job.mode), job, placements)
            if not outcome.first("over_budget") and (fault := faults.find_fault(outcome, scene(outcome))):
                raise fault
            return outcome

        if self.source.language == "c++":
            # A call cannot change builds midway. So a long one is abandoned, with its copies, and made again.
            for mode in (job.mode, Mode.UNCHECKED):
                with process.placed(regions, copy_all=mode == Mode.SAMPLED) as placements:
                    outcome = run(replace(job, mode=mode), placements)
                    if done := outcome.first("done"):
                        process.copy_back(placements)
                        break
            returned = None
            if signature.returns and done:
                returned = np.frombuffer(bytes.fromhex(done["result"]), signature.returns)[0].item()
            checked = int(mode != Mode.UNCHECKED)
            return Report(kernel=name, blocks=1, checked_blocks=checked, printed=outcome.printed, returned=returned)

        with process.placed(regions) as placements:
            outcomes = [run(job, placements)]
            if sample := outcomes[0].all("done")[0].get("sample"):
                rest = replace(job, mode=Mode.UNCHECKED, trace_limit=0, blocks_done=tuple(sorted(sample)))
                outcomes.append(run(rest, placements))
            process.copy_back(placements)
        return _report(job, outcomes, scene(outcomes[0]), signature)

    def _signature(self, name: str, grid: Dim3, block: Dim3, args: Sequence[Argument]) -> Signature:
        """Callers validate a launch, in better words. This only keeps a mistake of theirs from the runtime."""
        signature = self._compiled.interface.functions.get(name)
        if signature is None or len(args) != len(signature.parameters):
            raise LaunchError(f"The source has no function {name!r} of {len(args)} parameters.")
        if min(*grid, *block) < 1 or math.prod(block) > 1024:
            raise LaunchError(f"{name} cannot be launched with the grid {grid} and the block {block}.")
        return signature

    def _program(self, mode: Mode) -> Path:
        _, folder = compiler.compile_source(self.source)  # built again, if the cache has been emptied
        if mode == Mode.UNCHECKED and not self._compiled.needs_hooks:
            return build.fast_program(self.source, folder)
        return folder / build.CHECKED


def _lay_out(
    signature: Signature, args: Sequence[Argument]
) -> tuple[list[Region], list[View], tuple[tuple[int, bytes], ...]]:
    regions: list[Region] = []
    region_of: dict[tuple[int, int], int] = {}
    views, arguments = [], []
    for position, (parameter, value) in enumerate(zip(signature.parameters, args, strict=True), 1):
        if not isinstance(value, Pointer):
            arguments.append((-1, (b"" if value is None else value.tobytes()).ljust(parameter.nbytes, b"\0")))
            continue
        memory = value.memory
        index = region_of.setdefault((memory.ctypes.data, memory.nbytes), len(regions))
        if index == len(regions):
            regions.append(Region(memory, writable=False))
        old = regions[index]
        starts = tuple(sorted({*old.view_starts, value.offset}))
        regions[index] = replace(old, writable=old.writable or not parameter.read_only, view_starts=starts)
        name, itemsize = parameter.name or f"argument {position}", np.dtype(value.dtype).itemsize
        views.append(View(name, index, value.offset, tuple(value.shape), itemsize, is_argument=True))
        arguments.append((index, value.offset.to_bytes(8, "little", signed=True)))
    return regions, views, tuple(arguments)


def _report(job: Job, outcomes: list[Outcome], scene: faults.Scene, signature: Signature) -> Report:
    first, blocks = outcomes[0], math.prod(job.grid)
    sample = first.all("done")[0].get("sample")
    total, by_line, by_array = counts.read_counts(first, scene)
    prints = sorted((record for outcome in outcomes for record in outcome.all("printed")), key=lambda r: r["block"])
    warnings = faults.find_warnings(first, scene)
    if any(record["cut"] for record in prints):
        warnings.append(f"warning in {scene.kernel}: it printed more than 1 MB, and the rest was dropped.")
    pointers = {index: each.name for index, each in enumerate(signature.parameters) if each.pointer}
    return Report(
        kernel=scene.kernel,
        blocks=blocks,
        checked_blocks=0 if job.mode == Mode.UNCHECKED else len(sample) if sample else blocks,
        counts=total,
        by_line=by_line,
        by_array=by_array,
        by_argument={index: by_array[name] for index, name in pointers.items() if name in by_array},
        warnings=tuple(warnings),
        printed="".join(process.text_of(record, "text") for record in prints),
        trace=counts.read_trace(first, scene) if job.trace_limit else None,
    )
