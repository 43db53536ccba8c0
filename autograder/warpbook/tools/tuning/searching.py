"""autotune(): find each candidate's outcome, in the store or by trying it."""

import functools
import math
import os
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any

from warpbook.compiler import cache
from warpbook.compiler.cards import Card, find_card
from warpbook.cuda import device
from warpbook.cuda.plan import Plan
from warpbook.errors import CompileError, MachineError, UsageError
from warpbook.estimator import Estimate
from warpbook.judge.answer.client import LocalAnswer
from warpbook.judge.exercises import Arguments, CaseExercise, Exercise, Input, Oracle, Output
from warpbook.judge.tolerance import Tolerance
from warpbook.student import check
from warpbook.student.estimates import card_for, estimate_each
from warpbook.terminal import ProgressBar
from warpbook.tools.tuning import remote
from warpbook.tools.tuning.outcome import USABLE, CandidateResult, Store
from warpbook.tools.tuning.problem import Problem, choose_case
from warpbook.tools.tuning.recording import Setting, Target, find_target, list_settings, record_all
from warpbook.tools.tuning.result import Tuning

MOST_EMULATED_ELEMENTS = 200_000
_EMULATOR_PATIENCE = 30  # it limits its own CPU time, so this wall-clock limit is a last resort
_LEAST_WRITTEN = 0.6  # of an output. An estimate samples the grid, so it can tell only a large shortfall


def autotune(
    function: Callable[..., object],
    settings: Mapping[str, Iterable[Any]] | Iterable[Mapping[str, Any]],
    *,
    arguments: Arguments | None = None,
    oracle: Oracle | None = None,
    tolerance: Tolerance | None = None,
    batched: Sequence[str] | None = None,
    exercise: str | None = None,
    case: str | int | Mapping[str, Any] | None = None,
    backend: str = "cuda",
    label: str = "",
    again: bool = False,
    seconds: float = 30.0,
    card: Card | str | os.PathLike[str] | None = None,
) -> Tuning:
    """Try `function(*arguments, **setting)` with each setting: check it against the oracle, and then time it.

    `exercise` and `case` take the arguments, oracle, tolerance and batched from the lab. Outcomes are kept on disk;
    `again` measures afresh. A candidate that takes longer than `seconds` is stopped. Without a GPU, the candidates
    that are right are estimated for `card`. With one, they are estimated only if `card` is given.
    """
    _require_valid_call(function, seconds)
    listed, target, notes = list_settings(settings), find_target(backend), list[str]()
    given = {"arguments": arguments, "oracle": oracle, "tolerance": tolerance, "batched": batched}
    parts: dict[str, Any] = {name: part for name, part in given.items() if part is not None}
    named_card, grading = None if card is None else find_card(card), bool(os.environ.get("WARPBOOK_GRADING"))
    if named_card and backend != "cuda":
        raise UsageError("autotune: card is for estimates, and only CUDA has those.")
    full_size, of = arguments, None
    if exercise is not None:
        if grading:  # the lab's exercises are not in this process
            untried = [CandidateResult(status="compiled")] * len(listed)
            return Tuning(listed, untried, label, target.properties.name, 0, ["Nothing is tuned in grading."])
        of = check.current_judge().lab.exercise(exercise)
        kind, uncut, of_the_lab = _from_exercise(of, case, target, notes)
        parts, label = of_the_lab | parts, label or f"{exercise}, {kind}"
        full_size = full_size or uncut
    elif case is not None:
        raise UsageError("autotune: case names a case of an exercise, so it needs exercise=NAME too.")
    problem = Problem(**dict.fromkeys(given) | {"batched": ()} | parts)  # type: ignore[arg-type]

    store, worker = Store(again), remote.lasting(backend)
    runs = _can_run(target, problem.arguments)
    with ProgressBar(label) as progress:
        early_start = worker.start if runs else lambda: None
        plans = record_all(function, listed, problem.arguments, target, store, progress, early_start)
        evaluator = _Evaluator(problem, target, store, worker if runs else None, seconds)
        outcomes: list[CandidateResult] = []
        try:
            for plan in plans:
                outcomes.append(evaluator.outcome(plan, lambda: _announce(progress, target, outcomes, len(plans))))
        finally:
            worker.clear()
        estimates: dict[int, Estimate | str] = {}
        if full_size and (target.emulated or named_card) and not grading:
            usable = {index: listed[index] for index, each in enumerate(outcomes) if each.status in USABLE}
            estimates = _estimates(function, usable, full_size, card_for(of, named_card), progress, notes)
            for index, found in estimates.items():
                if outcomes[index].status == "compiled" and (why := _unwritten(found, full_size)):
                    outcomes[index] = outcomes[index].model_copy(update={"status": "wrong", "why": why})
    notes += _notes(target, runs, outcomes, store, any(isinstance(each, Estimate) for each in estimates.values()))
    return Tuning(listed, outcomes, label, target.properties.name, evaluator.remembered, notes, estimates)


def _estimates(
    function: Callable[..., object],
    settings: Mapping[int, Setting],
    arguments: Arguments,
    card: Card | str,
    progress: ProgressBar,
    notes: list[str],
) -> dict[int, Estimate | str]:
    """Estimate each setting at the problem's full size, or say why not. The store never holds an estimate."""
    if isinstance(card, str):
        notes.append(f"There are no estimates. {card}")
        return {}
    calls = {index: (LocalAnswer(functools.partial(function, **each)), arguments) for index, each in settings.items()}
    found: dict[int, Estimate | str] = {}
    progress.show(f"estimating, 0 of {len(calls)} done", 0, len(calls))
    for index, each in estimate_each(calls, card):
        found[index] = each
        progress.show(f"estimating, {len(found)} of {len(calls)} done", len(found), len(calls))
    return found


def _unwritten(found: Estimate | str, arguments: Arguments) -> str | None:
    """Say which output a candidate leaves largely unwritten. It was not run, and would win by doing less work."""
    arrays = [(name, each) for name, each in arguments.items() if isinstance(each, Input | Output)]
    for (name, array), share in zip(arrays, found.written if isinstance(found, Estimate) else (), strict=False):
        if isinstance(array, Output) and share < _LEAST_WRITTEN:
            return f"By its estimate, it writes only about {share:.0%} of {name}. Does the grid cover it?"
    return None


class _Evaluator:
    """Finds each candidate's result, in the store or by trying it. With no worker, candidates are only compiled."""

    def __init__(
        self, problem: Problem, target: Target, store: Store, worker: remote.Worker | None, seconds: float
    ) -> None:
        self._problem, self._target, self._store = problem, target, store
        self._worker, self._seconds = worker, seconds
        self.remembered = 0

    def outcome(self, plan: Plan | CandidateResult, announce: Callable[[], None]) -> CandidateResult:
        if isinstance(plan, CandidateResult):
            return plan
        key = (self._target.backend, self._target.identity, self._problem.identity, plan.model_dump_json())
        too_slow = (key, float(self._seconds))  # with more time, it may finish
        for each in (key, too_slow):
            if known := self._store.find(each):
                self.remembered += not self._store.is_new(each)
                return known
        announce()
        try:
            outcome = self._target.compiled(plan)
        except CompileError as error:
            outcome = CandidateResult(status="does not compile", why=str(error))
        if self._worker and outcome.status == "compiled":
            posed, patience = self._problem.posed, self._seconds * (_EMULATOR_PATIENCE if self._target.emulated else 1)
            with self._target.turn():
                self._worker.pose(posed)
                try:
                    tried = self._worker.attempt(plan, self._seconds, patience)
                except (
                    MachineError
                ) as error:  # such as no room for its scratch arrays: not stored, since that can change
                    return outcome.model_copy(update={"status": "refused", "why": str(error)})
            outcome = outcome.model_copy(update=tried.model_dump(exclude_defaults=True))
        self._store.keep(too_slow if outcome.status == "too slow" else key, outcome)
        return outcome


def _require_valid_call(function: object, seconds: object) -> None:
    if not callable(function) or hasattr(function, "module"):
        raise UsageError("autotune takes the Python function that launches the kernel, and then the settings.")
    if not isinstance(seconds, int | float) or not 0 < seconds <= 3600:
        raise UsageError(f"autotune: seconds is {seconds!r}, and must be above 0 and at most 3,600.")
    if (chosen := device.chosen()) and not chosen.has_values:
        raise UsageError("A launch function cannot call autotune. Tune in a cell of its own, and write the winner in.")


def _can_run(target: Target, arguments: Arguments) -> bool:
    elements = sum(math.prod(each.shape) for each in arguments.values() if isinstance(each, Input | Output))
    return not target.emulated or elements <= MOST_EMULATED_ELEMENTS


def _from_exercise(
    exercise: Exercise, case: object, target: Target, notes: list[str]
) -> tuple[str, Arguments, dict[str, Any]]:
    """Return the case's kind, its arguments at full size, and the parts of the problem that is run."""
    if not isinstance(exercise, CaseExercise):
        raise UsageError(f"autotune needs an exercise that has arguments and cases, and {exercise.name} has none.")
    kind, sizes = choose_case(exercise, case)
    full_size = exercise.arguments(**sizes)
    if not _can_run(target, full_size) and sizes.get("batch", 1) > 1:
        sizes["batch"] = 1
        notes.append("On the emulator, the batch is cut to one image.")
    return (
        kind,
        full_size,
        {
            "arguments": exercise.arguments(**sizes),
            "oracle": exercise.oracle,
            "tolerance": exercise.tolerance,
            "batched": getattr(exercise, "batched", ()),
        },
    )


def _announce(progress: ProgressBar, target: Target, outcomes: list[CandidateResult], total: int) -> None:
    best = min((each.milliseconds for each in outcomes if each.milliseconds), default=None)
    doing = "checking" if target.emulated else "checking and timing"
    leader = f"; the best so far takes {best:.3g} ms" if best else ""
    progress.show(f"{doing}, {len(outcomes)} of {total} done{leader}", len(outcomes), total)


def _notes(target: Target, runs: bool, outcomes: list[CandidateResult], store: Store, estimated: bool) -> Iterable[str]:
    if target.emulated:
        done = "checked on the emulator" if runs else "compiled, but the arrays are too large to check on the emulator"
        best = (
            "is chosen by its estimate, at the problem's full size. A GPU may put close ones in another order."
            if estimated
            else "is only the first in which no fault was found."
        )
        yield f"There is no GPU, so nothing was timed: the candidates were {done}. `best` {best}"
    elif not target.is_gpu:
        yield "These are a CPU's times. A GPU would rank the candidates differently."
    if any(each.disturbed for each in outcomes):
        yield "Some times are unreliable: something else was using the GPU. When it is free, tune with again=True."
    if store.damaged:
        yield "Some stored results were damaged, and have been measured again."
    if store.unwritable:
        yield f"The results could not be kept in {cache.folder('tuning')} ({store.unwritable}). Set WARPBOOK_CACHE."
