"""Estimates a recorded call: it times each step, follows what L2 holds between them, and adds them up."""

import math
from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from warpbook.compiler.cards import DEFAULT, Card, find_card
from warpbook.compiler.interface import Source
from warpbook.compiler.listing import Listing, list_source
from warpbook.cuda import plan
from warpbook.errors import LaunchError, MachineError, UsageError
from warpbook.estimator import library, wording
from warpbook.estimator.display import duration
from warpbook.estimator.kernels import Launch
from warpbook.estimator.library import HostCopy
from warpbook.estimator.result import Cause, Estimate, Part
from warpbook.estimator.units import Busy, Timed, Unit
from warpbook.estimator.walking import sass
from warpbook.estimator.walking.contents import FIRST_BUFFER, Buffer
from warpbook.estimator.walking.memory import VARIABLE
from warpbook.estimator.walking.requests import SECTOR
from warpbook.estimator.walking.walk import walk

Step = plan.LaunchStep | plan.UploadStep | plan.CopyStep | plan.SymbolStep | plan.GemmStep | HostCopy

# The range is the estimate divided and multiplied by a factor. The first covers the errors in docs/performance.md.
# The second is a choice: it widens the range once for a card that was not measured, and once for made-up values
# or for a call that is mostly cuBLAS's.
RANGE, WIDER = 1.3, 1.5
_MOST_WALKS = 16  # for a call. Past that, a launch is taken to be like an earlier one of its kernel
_MANY_STEPS = 8
_MOST_CAUSES, _SMALLEST_CAUSE = 4, 0.05


@dataclass(frozen=True)
class Call:
    """What a launch function asked for: a plan without its limits, and with the values that are known."""

    name: str
    sizes: Sequence[int]  # the bytes of each buffer
    arguments: int  # how many of the buffers, from the first, are arguments
    modules: Sequence[Source]
    steps: Sequence[Step]
    values: Mapping[int, NDArray[Any]] = field(default_factory=dict)  # by buffer, before the first step
    names: Mapping[int, str] = field(default_factory=dict)
    stale_symbols: Sequence[str] = ()
    on_card: Sequence[int] = ()  # the arguments that may have been meant to start on the host


def estimate_plan(
    recorded: plan.Plan,
    card: Card | str = DEFAULT,
    values: Sequence[NDArray[Any] | None] = (),
    name: str = "the call",
) -> Estimate:
    """Estimate a plan that was recorded with `card.properties`. `values` are its array arguments, where known."""
    sizes, known = recorded.arguments + recorded.scratch, {n: each for n, each in enumerate(values) if each is not None}
    call = Call(
        name, sizes, len(recorded.arguments), recorded.modules, recorded.steps, known, {}, recorded.stale_symbols
    )
    return estimate_call(call, find_card(card))


def estimate_call(call: Call, card: Card) -> Estimate:
    if not call.steps:
        raise UsageError(f"{call.name} launched no kernel and copied nothing, so there is nothing to estimate.")
    if call.modules and (reason := sass.unavailable()):
        raise MachineError(reason)
    run = _Run(call, card)
    for number, step in enumerate(call.steps):
        run.add(number, step)
    return run.finish()


@dataclass
class _Part:
    name: str
    listing: Listing | None
    count: int = 0
    milliseconds: float = 0
    busy: Busy = field(default_factory=Busy)
    longest: tuple[float, Launch | None] = (0, None)


class _Run:
    def __init__(self, call: Call, card: Card) -> None:
        self._call, self._card = call, card
        self._values = dict(call.values)
        self._symbols: dict[int, dict[str, bytes | None]] = defaultdict(lambda: dict.fromkeys(call.stale_symbols))
        self._parts: dict[tuple[int | None, str], _Part] = {}
        self._launches: dict[object, tuple[Launch, plan.LaunchStep]] = {}
        self._timed: dict[object, Timed] = {}
        self._recent: dict[
            tuple[int, int, int], float
        ] = {}  # the bytes used of each range of a buffer, the latest last
        self._touched: dict[int, dict[tuple[int, int], float]] = defaultdict(dict)
        self._written: dict[int, float] = defaultdict(float)  # bytes of each buffer, counted again for each step
        self._arithmetic = 0.0
        self._assumptions: dict[str, None] = {}
        self._guessed = False
        self._stand_ins = _stand_ins(call.steps)
        self._effort = 1 / math.sqrt(max(1, len(set(self._stand_ins.values()))))

    def add(self, number: int, step: Step) -> None:
        card, launch, module = self._card, None, None
        match step:
            case plan.LaunchStep():
                name, module = step.name, step.module
                timed, launch = self._launch(number, step)
            case plan.GemmStep():
                name, timed = "cuBLAS", self._product(step)
            case plan.CopyStep():
                name, timed = (
                    "copy on the card",
                    library.copy(step.target, step.source, self._cached(step.source), card),
                )
                self._use(step.source)
                self._write(step.target, self._read(step.source))
            case plan.UploadStep():
                host = np.frombuffer(bytes.fromhex(step.data), step.target.dtype).reshape(step.shape)
                name, timed = "copy from the host" if step.shape else "fill", library.copy(step.target, None, 0, card)
                self._write(step.target, host)
            case plan.SymbolStep():
                name, timed = (
                    "copy to a symbol",
                    library.copy(step.source, step.source, self._cached(step.source), card),
                )
                given = self._read(step.source)
                self._symbols[step.module][step.name] = None if given is None else given[: 1 << 16].tobytes()
                self._use(step.source)
            case HostCopy():
                name, timed = (
                    "copy to the host" if step.to_host else "copy from the host",
                    library.host_copy(step, card),
                )
                if step.to_host:
                    self._use(step.view)
                    self._assumptions["The values that the function read from the card were taken to be 0."] = None
                else:
                    self._write(step.view, step.values)
        if (module, name) not in self._parts:
            self._parts[module, name] = _Part(name, None if module is None else list_source(self._call.modules[module]))
        part = self._parts[module, name]
        start = 0 if isinstance(step, HostCopy) else (card.next_launch_us if number else card.launch_us) * 1e-3
        part.count, part.milliseconds = part.count + 1, part.milliseconds + timed.milliseconds + start
        length = math.inf if launch and launch.walked.unfinished else timed.milliseconds
        part.longest = max(part.longest, (length, launch), key=lambda each: each[0])
        part.busy.add("launches", 0, start)
        part.busy.include(timed.busy)

    def _launch(self, number: int, step: plan.LaunchStep) -> tuple[Timed, Launch]:
        key = self._stand_ins[number]
        if key not in self._launches:
            self._launches[key] = self._walk(step), step
        launch, walked = self._launches[key]
        if _shape_of(step) != _shape_of(walked):
            self._assumptions[f"{step.name} is launched in many ways. A few were walked, and stand for the rest."] = (
                None
            )
        # The same kernel on other arrays, or on another part of them, reaches the same offsets from its pointers.
        pairs = [
            (old, new)
            for old, new in zip(walked.arguments, step.arguments, strict=True)
            if isinstance(old, plan.View) and isinstance(new, plan.View)
        ]
        moved = {FIRST_BUFFER + old.buffer: (new.buffer, new.offset - old.offset) for old, new in pairs}
        cached, ranges = dict[int, float](), []
        for stream in launch.traffic.streams:
            if stream.region in moved:
                buffer, shift = moved[stream.region]
                ranges.append(
                    (buffer, stream.low + shift, stream.high + shift, stream.footprint[0] * SECTOR, stream.writes)
                )
                cached[stream.region] = max(cached.get(stream.region, 0), round(self._share_cached(*ranges[-1][:3]), 1))
        scale = math.prod(step.grid) / launch.blocks
        for buffer, low, high, size, writes in ranges:
            self._remember(buffer, low, high, min(size, high - low))
            if writes:
                self._values.pop(buffer, None)
                self._written[buffer] += size * max(1, scale)
        if (state := (key, scale, *cached.items())) not in self._timed:
            self._timed[state] = launch.timed(cached, scale)
        self._arithmetic += launch.least_arithmetic * scale
        return self._timed[state], launch

    def _walk(self, step: plan.LaunchStep) -> Launch:
        card, source = self._card, self._call.modules[step.module]
        kernel = sass.read_kernel(source, step.name, card.compute_capability)
        threads, shared = math.prod(step.block), kernel.resources.shared_bytes + step.shared_bytes
        occupancy = kernel.resources.occupancy(threads, step.shared_bytes)
        if not occupancy.blocks:
            raise LaunchError(
                f"{step.name} cannot be launched on the {card.name}: a block of {threads:,} threads, with "
                f"{kernel.resources.registers} registers each and {shared:,} bytes of shared memory, needs more "
                f"{occupancy.limited_by} than a multiprocessor has. Use a smaller block."
            )
        buffers = {FIRST_BUFFER + view.buffer: self._buffer(view) for view in plan.views(step)}
        walked = walk(kernel, step, buffers, self._symbols[step.module], self._effort)
        said = wording.assumptions(
            walked.assumptions, step.name, list_source(source), lambda n: buffers.get(n, VARIABLE)
        )
        self._assumptions.update(dict.fromkeys(said))
        self._guessed |= bool(said)
        if not sass.OLDEST <= card.compute_capability <= sass.NEWEST:
            self._assumptions[f"The {card.name} runs the same instructions as the nearest of Turing to Hopper."] = None
        return Launch(walked, occupancy, shared, kernel.resources.stack_bytes, card)

    def _product(self, step: plan.GemmStep) -> Timed:
        cached = {view.buffer: round(self._cached(view), 1) for view in (step.a, step.b, step.c)}
        if (key := (step.shape, step.a.dtype, step.c.dtype, *cached.items())) not in self._timed:
            self._timed[key] = library.product(step, cached, self._card)
        self._arithmetic += library.least_arithmetic(step, self._card)
        if library.precision(step, self._card) == "FP32" and (step.a.dtype, step.shape.compute) != ("float32", "fp32"):
            self._assumptions[f"The {self._card.name} has no TF32 or bfloat16, so the product is timed in FP32."] = None
        self._use(step.a)
        self._use(step.b)
        self._write(step.c, None)
        self._assumptions["cuBLAS's code is not read. Its time follows from its rate on large matrices."] = None
        return self._timed[key]

    def _name(self, buffer: int) -> str:
        unnamed = f"array argument {buffer + 1}" if buffer < self._call.arguments else "a scratch array"
        return self._call.names.get(buffer, unnamed)

    def _buffer(self, view: plan.View) -> Buffer:
        name = self._name(view.buffer)
        return Buffer(name, self._call.sizes[view.buffer], np.dtype(view.dtype), self._values.get(view.buffer))

    def _is_whole(self, view: plan.View) -> bool:
        return library.is_dense(view) and library.nbytes(view) == self._call.sizes[view.buffer]

    def _read(self, view: plan.View) -> NDArray[Any] | None:
        values = self._values.get(view.buffer)
        if (
            values is not None
            and self._is_whole(view)
            and (values.shape, values.dtype.name) == (view.shape, view.dtype)
        ):
            return values
        if values is None or not values.flags.c_contiguous or 0 in view.shape:
            return None
        return np.ndarray(view.shape, view.dtype, values, view.offset, view.strides)

    def _write(self, view: plan.View, values: NDArray[Any] | None) -> None:
        self._use(view)
        self._values.pop(view.buffer, None)
        self._written[view.buffer] += library.nbytes(view)
        if values is not None and values.dtype == view.dtype and self._is_whole(view):
            self._values[view.buffer] = np.broadcast_to(values, view.shape)

    def _use(self, view: plan.View) -> None:
        self._remember(view.buffer, *library.extent(view), library.nbytes(view))

    def _remember(self, buffer: int, low: int, high: int, size: float) -> None:
        self._touched[buffer][low, high] = max(size, self._touched[buffer].get((low, high), 0))
        self._recent.pop((buffer, low, high), None)
        self._recent[buffer, low, high] = size
        if len(self._recent) > 64:
            del self._recent[next(iter(self._recent))]

    def _cached(self, view: plan.View) -> float:
        return self._share_cached(view.buffer, *library.extent(view))

    def _share_cached(self, buffer: int, low: int, high: int) -> float:
        """Give the share of a range that earlier steps left in L2."""
        since, share = 0.0, 0.0
        for (other, begin, end), size in reversed(self._recent.items()):
            if (since := since + size) > self._card.l2_bytes * 1.5:
                break
            if other == buffer and min(high, end) > max(low, begin):
                share += (min(high, end) - max(low, begin)) / (high - low) * library.stays_in_l2(since, self._card)
        return min(share, 1)

    def _floor(self) -> float:
        moved = 0.0
        for buffer in range(self._call.arguments):
            if ranges := self._touched[buffer]:
                moved += min(sum(ranges.values()), max(high for _, high in ranges) - min(low for low, _ in ranges))
        return max(self._card.floor(moved, 0), self._arithmetic)

    def finish(self) -> Estimate:
        card, parts = self._card, sorted(self._parts.values(), key=lambda part: -part.milliseconds)
        totals = [part.busy.totals() for part in parts]
        busy: Counter[Unit] = Counter()
        for each in totals:
            busy.update(each)
        units = {unit: float(time) for unit, time in busy.most_common()}
        unit = next(iter(units))
        unfinished = next((part for part in parts if math.isinf(part.longest[0])), None)
        worst = unfinished or max(zip(parts, totals, strict=True), key=lambda each: each[1].get(unit, 0))[0]
        bottleneck, explanation = wording.bottleneck(unit, worst.longest[1], card)
        floor = float(self._floor())
        time = max(float(sum(part.milliseconds for part in parts)), floor)
        host = len(self._call.steps) * card.host_launch_us * 1e-3
        if len(self._call.steps) >= _MANY_STEPS and host > time:
            self._assumptions[
                f"The {len(self._call.steps):,} steps are queued in advance, as for Op Time. "
                f"Python needs {duration(host)} or more to queue them."
            ] = None
        if self._call.on_card:
            self._assumptions[wording.already_on_card([self._name(each) for each in self._call.on_card])] = None
        unread = any(part.name == "cuBLAS" and 2 * part.milliseconds > time for part in parts)
        factor = RANGE * WIDER ** ((self._guessed or unread) + (not card.measured))
        return Estimate(
            name=self._call.name,
            card=card,
            milliseconds=time,
            range=(max(time / factor, floor), math.inf if unfinished else time * factor),
            units=units,
            bottleneck=bottleneck,
            explanation=explanation,
            causes=_unfinished_loop(unfinished) if unfinished else _causes(parts, unit, units[unit]),
            parts=tuple(
                Part(
                    part.name,
                    part.count,
                    float(part.milliseconds),
                    wording.bottleneck(max(each, key=each.__getitem__), part.longest[1], card)[0],
                )
                for part, each in zip(parts, totals, strict=True)
            ),
            floor_milliseconds=floor,
            assumptions=tuple(self._assumptions),
            written=() if self._guessed else tuple(map(self._share_written, range(self._call.arguments))),
        )

    def _share_written(self, buffer: int) -> float:
        return min(1.0, float(self._written[buffer]) / max(1, self._call.sizes[buffer]))


def _shape_of(step: plan.LaunchStep) -> tuple[object, ...]:
    """Describe a launch without which arrays it is given, or which part of them."""
    arguments = (each.offset % SECTOR if isinstance(each, plan.View) else each and each.data for each in step.arguments)
    return (step.module, step.name, step.block, step.shared_bytes, step.grid, *arguments)


def _stand_ins(steps: Sequence[Step]) -> dict[int, object]:
    """For each launch, choose the one that is walked for it: the first alike or, among very many, a near one."""
    shapes = {number: _shape_of(step) for number, step in enumerate(steps) if isinstance(step, plan.LaunchStep)}
    kernels: dict[object, list[object]] = defaultdict(list)
    for shape in dict.fromkeys(shapes.values()):
        kernels[shape[:4]].append(shape)
    chosen: dict[object, object] = {}
    for variants in kernels.values():
        size = -(-len(variants) // max(1, _MOST_WALKS // len(kernels)))
        chosen |= {shape: variants[place - place % size] for place, shape in enumerate(variants)}
    return {number: chosen[shape] for number, shape in shapes.items()}


def _unfinished_loop(part: _Part) -> tuple[Cause, ...]:
    listing, launch = part.listing, part.longest[1]
    if not (listing and launch and (loop := launch.walked.unfinished) and loop.line):
        return ()
    return (Cause(part.name, listing.own_line(loop.line), listing.place(loop.line), listing.text(loop.line), 1, ""),)


def _causes(parts: list[_Part], unit: Unit, total: float) -> tuple[Cause, ...]:
    causes = []
    for part in parts:
        for line, time in part.busy.lines.get(unit, {}).items():
            cause = Cause(part.name, None, "", "", float(time / total), part.busy.remarks.get((unit, line), (0, ""))[1])
            if part.listing and line:
                listing = part.listing
                cause = replace(cause, line=listing.own_line(line), place=listing.place(line), code=listing.text(line))
            causes.append(cause)
    causes.sort(key=lambda cause: -cause.share)
    shown = [cause for cause in causes[:_MOST_CAUSES] if cause.share >= _SMALLEST_CAUSE] or causes[:1]
    return tuple(cause for cause in shown if cause.place or len(parts) > 1)
