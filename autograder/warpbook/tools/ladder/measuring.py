"""Measures a version: its counts on the emulator and, on a GPU, its Op Times beside the card's limits and cuDNN."""

import functools
import math
from collections.abc import Callable

import numpy as np

from warpbook.compiler import nvrtc
from warpbook.cuda import driver
from warpbook.cuda.creation import zeros
from warpbook.cuda.device import properties, using
from warpbook.cuda.devices.emulator import Emulated, FinishedLaunch
from warpbook.cuda.plan import Plan
from warpbook.cuda.recorder import Blank, record
from warpbook.cuda.replay import Replay
from warpbook.cuda.report import Counts, total_counts
from warpbook.errors import MachineError, UsageError
from warpbook.judge.answer.client import LocalAnswer, plan_of
from warpbook.judge.exercises import Arguments, Case, Input, Output
from warpbook.judge.failure import Failure
from warpbook.judge.kinds.kernel import KernelExercise
from warpbook.judge.lab import Lab
from warpbook.judge.trials import outputs_of
from warpbook.judge.verdict import OpTime
from warpbook.process import locks
from warpbook.student import check
from warpbook.tools.ladder.tables import VersionCounts

NO_PYTORCH = (
    "cuDNN is left out. It is timed through PyTorch with CUDA support, which is not installed here: "
    "`warpbook install pytorch`."
)
# Beside the arrays: the judge's own process, its float64 check of a part of the batch, and a version's scratch.
_RESERVED_BYTES = 3 << 30
_LEAST_BATCH = 100

_taken: dict[object, tuple[OpTime, ...]] = {}


def count(exercise: KernelExercise, case: Case, version: Callable[..., object]) -> VersionCounts:
    sizes = {**case.sizes, "batch": 1}
    arguments = exercise.arguments(**sizes)
    given = [Blank(a.shape, a.dtype) if isinstance(a, Input | Output) else a for a in arguments.values()]
    plan = record(version, given, properties())
    launched = [] if nvrtc.unavailable() else plan.launches
    capability = properties().compute_capability
    used = [nvrtc.build(plan.modules[step.module], capability).resources[step.name] for step in launched]
    assert exercise.operations
    return VersionCounts(
        counts=_replayed(plan, tuple(each for each in given if isinstance(each, Blank)), exercise.seconds),
        multiply_adds=exercise.operations(**sizes) / 2,
        outputs=sum(math.prod(output.shape) for output in outputs_of(arguments).values()),
        scratch_bytes=sum(plan.scratch),
        uses_library=bool(plan.gemms),
        registers=max((each.registers for each in used), default=0),
        spilled_bytes=max((each.spill_bytes for each in used), default=0),
    )


@functools.lru_cache(maxsize=256)  # a lesson draws the baseline again and again
def _replayed(plan: Plan, arrays: tuple[Blank, ...], seconds: float) -> Counts:
    runs: list[FinishedLaunch] = []
    device = Emulated("whole", seconds, watch=runs.append)
    with using(device):
        Replay(plan, device, [zeros(each.shape, each.dtype) for each in arrays]).fresh()()
    return total_counts(run.report for run in runs)


def bytes_of(arguments: Arguments) -> int:
    arrays = (each for each in arguments.values() if isinstance(each, Input | Output))
    return sum(math.prod(each.shape) * np.dtype(each.dtype).itemsize for each in arrays)


def fitting_batch(exercise: KernelExercise, free_bytes: int) -> int:
    """The timed cases' own batch, or a round number below it that leaves room for two more copies of the arrays."""
    wanted: int = min(case.sizes["batch"] for case in exercise.timed)
    needed = 3 * max(bytes_of(exercise.arguments(**{**case.sizes, "batch": wanted})) for case in exercise.timed)
    fits = max(_LEAST_BATCH, wanted * max(free_bytes - _RESERVED_BYTES, free_bytes // 8) // needed)
    unit: int = 10 ** (len(str(fits)) - 1)
    return wanted if fits >= wanted else fits // unit * unit


def free_bytes() -> int:
    import cupy

    cupy.get_default_memory_pool().free_all_blocks()
    return int(cupy.cuda.Device().mem_info[0])


def op_times(lab: Lab, exercise: KernelExercise, version: Callable[..., object], batch: int) -> tuple[OpTime, ...]:
    """Get a version's Op Times from the judge. An unchanged plan is timed once, however many ladders show it."""
    card = driver.cards()[0]
    cases = [exercise.arguments(**{**case.sizes, "batch": batch}) for case in exercise.timed]
    try:
        plans = tuple(plan_of(LocalAnswer(version), arguments, card.properties) for arguments in cases)
    except Failure:
        return check.op_times(exercise.name, version, batch=batch)  # this raises the error that explains it
    # Exercises share a time only if their checks are equal. The lab in the key keeps these objects alive.
    key = (lab, id(exercise.oracle), id(exercise.tolerance), tuple(sorted(exercise.allow)), repr(cases), plans)
    times = _taken.get(key) or check.op_times(exercise.name, version, batch=batch)
    if all(time.reliable for time in times):
        _taken[key] = times
    return times


def ceilings() -> tuple[float, dict[str, float]]:
    """The card's peak bytes, and its peak operations in each precision, in a millisecond."""
    from warpbook.cuda import stopwatch
    from warpbook.cuda.gpu import translated

    card = driver.cards()[0]
    with locks.holding(card), translated():
        bandwidth = stopwatch.copy_bandwidth()
    plain, tensor = (stopwatch.peak_rate(card.properties, tensor_cores) for tensor_cores in (False, True))
    return bandwidth, {"FP32": plain} | ({"tensor cores": tensor} if tensor > plain else {})


def cudnn_times(function: str, cases: list[Arguments]) -> dict[str, list[float]]:
    """Time a function of torch.nn.functional on each case's inputs. Raises MachineError if it cannot."""
    try:
        import torch
    except (ImportError, OSError):
        raise MachineError(NO_PYTORCH) from None
    if not hasattr(torch.nn.functional, function):
        raise UsageError(f'cudnn={function!r} must name a function of torch.nn.functional, such as "conv2d".')
    if not torch.cuda.is_available():
        raise MachineError(NO_PYTORCH)
    card, times = driver.cards()[0], {}
    precisions = {"FP32": False} | ({"TF32": True} if card.properties.compute_capability >= (8, 0) else {})
    try:
        for precision, tf32 in precisions.items():
            with locks.holding(card), torch.backends.cudnn.flags(enabled=True, benchmark=True, allow_tf32=tf32):
                times[f"cuDNN, {precision}"] = [_cudnn_time(function, arguments) for arguments in cases]
    except RuntimeError as error:  # such as a full card, or one that this build of PyTorch does not know
        raise MachineError(f"cuDNN is left out, since PyTorch failed: {error!s:.300}") from None
    finally:
        torch.cuda.empty_cache()
    return times


def _cudnn_time(function: str, arguments: Arguments) -> float:
    import torch

    from warpbook.cuda.gpu import translated
    from warpbook.judge.peers import peer_milliseconds

    inputs = {name: each for name, each in arguments.items() if not isinstance(each, Output)}

    def call(*given: object) -> None:
        pairs = zip(inputs.values(), given, strict=True)
        getattr(torch.nn.functional, function)(*(torch.from_dlpack(v) if isinstance(a, Input) else v for a, v in pairs))

    with translated():
        return peer_milliseconds(call, inputs)
