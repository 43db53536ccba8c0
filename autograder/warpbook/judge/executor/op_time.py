"""Op Time, as the GPU's executor takes it: every repeat on fresh inputs, and every repeat checked afterwards."""

import math
from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING, Any

import cupy
import numpy as np

from warpbook.cuda import stopwatch
from warpbook.cuda.array import empty
from warpbook.cuda.device import current
from warpbook.cuda.devices.emulator import POISON
from warpbook.cuda.gpu import translated
from warpbook.cuda.plan import Plan, read_plan
from warpbook.cuda.replay import Replay
from warpbook.cuda.timing import repeat
from warpbook.errors import MachineError
from warpbook.judge.executor import gpu_kernels
from warpbook.judge.executor.gpu_kernels import first_difference, same_bits
from warpbook.judge.exercises import Case, InOut, Input
from warpbook.judge.gpu_values import filler
from warpbook.judge.lab import run_source
from warpbook.judge.tolerance import wrong_elements
from warpbook.judge.trials import arrays_of, expectation, generator, outputs_of, values_for
from warpbook.judge.verdict import OpTime
from warpbook.process.channel import Message

if TYPE_CHECKING:
    from warpbook.judge.kinds.kernel import KernelExercise

WARM_UPS = 2
REPEATS = 11
FEWEST_REPEATS = 3  # for an answer so slow that more would keep the card from others
SECONDS_FOR_REPEATS = 2.0
SAMPLED_IMAGES = 32
_CHUNK_BYTES = 256 << 20  # of arguments at a time in the checks
_ROOM_FOR_A_CHUNK = 32  # in chunks: the oracle, its bound and their temporaries are in float64
_ROOM_FOR_BANDWIDTH = 4 << 30  # with less free memory, stopwatch.copy_bandwidth makes a smaller copy


class _WrongOutput(Exception):
    pass


def prepare() -> None:
    with translated():
        stopwatch.prepare()
        gpu_kernels.prepare()


def require_free_card(request: Message) -> Message:
    with translated():
        watch = stopwatch.Stopwatch()
        if all(watch.milliseconds(lambda: None)[1] for _ in range(REPEATS)):
            raise MachineError("A plan timed out while something else was using the GPU. Free the card, and try again.")
    return Message({})


def measure(request: Message) -> Message:
    fields = request.fields
    listed = run_source(fields["exercises"], "exercises.py").EXERCISES
    exercise = next(each for each in listed if each.name == fields["exercise"])
    try:
        with translated():
            plan, random = read_plan(fields["plan"]), generator(fields["seed"])
            measured = _Timer(exercise, exercise.timed[fields["case"]], fields["sizes"], plan, random).op_time()
            return Message({"time": measured.model_dump()})
    except _WrongOutput as wrong:
        return Message({"wrong": str(wrong)})


class _Timer:
    def __init__(
        self, exercise: "KernelExercise", case: Case, sizes: dict[str, Any], plan: Plan, random: np.random.Generator
    ) -> None:
        self._exercise, self._case, self._sizes, self._random = exercise, case, sizes, random
        self._arguments = exercise.arguments(**sizes)
        device = current()
        arrays = {name: empty(each.shape, each.dtype) for name, each in arrays_of(self._arguments).items()}
        self._replay = Replay(plan, device, list(arrays.values()))
        self._arrays = {name: device.native(array) for name, array in arrays.items()}
        self._outputs = list(outputs_of(self._arguments))
        self._drawn = {name: each for name, each in self._arguments.items() if isinstance(each, Input)}
        self._inputs = [name for name, each in self._drawn.items() if not isinstance(each, InOut)]
        self._starts = {name: cupy.empty_like(self._arrays[name]) for name in self._outputs if name in self._drawn}
        self._batch = len(self._arrays[exercise.batched[0]])
        self._stopwatch = stopwatch.Stopwatch()
        free = cupy.cuda.Device().mem_info[0] + cupy.get_default_memory_pool().free_bytes()
        self._chunk_bytes = max(1 << 20, min(_CHUNK_BYTES, free // _ROOM_FOR_A_CHUNK))

    def op_time(self) -> OpTime:
        warm = [self._repeat(in_full=False)[0] for _ in range(WARM_UPS)][-1]
        count = max(FEWEST_REPEATS, min(REPEATS, int(1000 * SECONDS_FOR_REPEATS / warm)))
        chosen = self._random.integers(count)
        timing = repeat(lambda number: self._repeat(in_full=number == chosen), count)
        assert self._exercise.operations
        moved, operations = sum(a.nbytes for a in self._arrays.values()), self._exercise.operations(**self._sizes)
        moved += sum(array.nbytes for array in self._starts.values())  # read, and written again
        properties = current().properties
        # FP16 operands meet the tolerance for TF32 too, and are the faster.
        strict = getattr(self._exercise.tolerance, "precision", "fp32") == "fp32"
        peak = stopwatch.peak_rate(properties, tensor_cores=not strict)
        if cupy.cuda.Device().mem_info[0] < _ROOM_FOR_BANDWIDTH:
            cupy.get_default_memory_pool().free_all_blocks()
        return OpTime(
            label=self._case.kind,
            milliseconds=timing.median,
            spread=timing.spread,
            floor=max(moved / stopwatch.copy_bandwidth(), operations / peak),
            card=properties.name,
            repeats=len(timing.times),
            reliable=timing.reliable,
            bytes_moved=moved,
            operations=operations,
        )

    def _repeat(self, in_full: bool) -> tuple[float, bool]:
        fills = {}
        for name, each in self._drawn.items():
            seed = int(self._random.integers(1 << 63))
            fills[name] = filler(values_for(self._case, name, each), seed, each.shape, each.dtype)
            fills[name](self._arrays[name])
        for name in self._outputs:
            if name not in self._drawn:
                self._arrays[name].data.memset_async(POISON, self._arrays[name].nbytes)
        result = self._stopwatch.milliseconds(self._replay.fresh())
        for name, array in self._starts.items():  # what each InOut held, for the oracle
            fills[name](array)
        self._check(fills, in_full)
        return result

    def _check(self, fills: dict[str, Callable[[Any], None]], in_full: bool) -> None:
        """Check the inputs and outputs. No expected value is on the card until the timed run is over."""
        for name in self._inputs:
            if self._changed(self._arrays[name], fills[name]):
                raise _WrongOutput(f"Your code changed its input {name}. Inputs must come back as they were.")
        for name in self._outputs:
            if (at := first_difference(self._arrays[name], self._arrays[name])) is not None:
                index = ", ".join(map(str, np.unravel_index(at, self._arrays[name].shape)))
                raise _WrongOutput(f"{name}[{index}] is NaN, or was never written.")
        if not set(self._outputs) <= set(self._exercise.batched):  # such an output depends on the whole batch
            self._compare(np.arange(self._batch))
            return
        for images in self._chunks() if in_full else [self._random.integers(self._batch, size=SAMPLED_IMAGES)]:
            self._compare(images)

    def _changed(self, array: Any, fill: Callable[[Any], None]) -> bool:
        again = cupy.empty_like(array)
        fill(again)
        return not same_bits(again, array)

    def _chunks(self) -> Iterator[Any]:
        total = sum(self._arrays[name].nbytes for name in self._exercise.batched)
        yield from np.array_split(np.arange(self._batch), min(self._batch, math.ceil(total / self._chunk_bytes)))

    def _compare(self, images: Any) -> None:
        exercise, rows = self._exercise, cupy.asarray(images)
        part = {name: array[rows] if name in exercise.batched else array for name, array in self._arrays.items()}
        assert exercise.oracle
        inputs = {name: part[name] for name in self._inputs}
        inputs |= {name: array[rows] if name in exercise.batched else array for name, array in self._starts.items()}
        expected, bounds = expectation(exercise.oracle, exercise.tolerance, self._arguments, inputs)
        for name in self._outputs:
            # Integers would wrap around in the difference, and booleans have none.
            result = part[name] if part[name].dtype.kind == "f" else part[name].astype(np.float64)
            wrong = wrong_elements(result, expected[name], bounds[name])
            if (first := first_difference(wrong, np.False_)) is not None:
                at = np.unravel_index(first, wrong.shape)
                index = ", ".join(map(str, (images[at[0]], *at[1:]) if name in exercise.batched else at))
                got, wanted = float(part[name][at]), float(expected[name][at])
                raise _WrongOutput(f"{name}[{index}] is {got:.7g}, and should be {wanted:.7g}.")
