"""A kernel exercise: record each trial's plan, and replay it on the checked emulator and then on the GPU."""

import functools
import hmac
import secrets
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, ClassVar

import numpy as np

from warpbook.compiler import toolchain
from warpbook.compiler.interface import EMULATED
from warpbook.cuda.creation import asarray
from warpbook.cuda.plan import CopyStep, Plan
from warpbook.errors import NotEmulated
from warpbook.judge import values
from warpbook.judge.answer.client import Answer, Overheard, plan_of
from warpbook.judge.diagnosis import compare
from warpbook.judge.evidence import Evidence, fingerprint
from warpbook.judge.executor.client import Executor, Replayed, blank, replay
from warpbook.judge.exercises import (
    Arguments,
    Case,
    CaseExercise,
    Exercise,
    Needs,
)
from warpbook.judge.failure import Failure, NeedsGpu, Unmet
from warpbook.judge.judging import Judge, Scorecard
from warpbook.judge.kinds.at_scale import faults_at_scale
from warpbook.judge.kinds.experiments import clues
from warpbook.judge.lab import Lab
from warpbook.judge.trials import Trial, generator, outputs_of, values_for
from warpbook.judge.verdict import OpTime, Verdict

_AT_SCALE = (
    "Smaller batches pass, so look at what size changes: an index that overflows a 32-bit int (use size_t), "
    "a grid past 65,535 in y or z, or scratch memory that grows with the batch."
)


@dataclass(frozen=True, kw_only=True, eq=False)
class KernelExercise(CaseExercise):
    allow: Collection[str] = frozenset({"launch", "copy"})
    timed: Sequence[Case] = ()
    batched: Sequence[str] = ()
    operations: Callable[..., int] | None = None
    gpu_runs_it: ClassVar[bool] = True
    takes_in_outs: ClassVar[bool] = True

    @property
    def needs(self) -> Needs:
        return Needs(compiler=True)

    def faults(self, earlier: Sequence[Exercise], folder: Path) -> Iterator[str]:
        yield from super().faults(earlier, folder)
        if not set(self.allow) <= {"launch", "copy", "gemm"}:
            yield "`allow` may hold 'launch', 'copy' and 'gemm'."
        if self.timed and not (self.oracle and self.batched and self.operations):
            yield "With `timed` cases it needs `oracle`, `batched` and `operations` in exercises.py."
        for case in self.timed:
            yield from self._limit_faults(case)

    def draw_cases(self, lab: Lab, seed: bytes) -> None:
        super().draw_cases(lab, seed)
        for case in self.timed:  # they are too large for an oracle on the CPU
            with lab.drawing(self, case):
                random = generator(seed)
                for name, each in case.inputs(self.arguments(**case.sizes)).items():
                    kind = values_for(case, name, each)
                    values.draw(kind, random, (1,) if isinstance(kind, str) else each.shape, each.dtype)

    def verdict(self, judge: Judge, answers: Sequence[Answer]) -> Verdict:
        judge.require_gpu(self)
        return _KernelCheck(judge, self, answers[0]).verdict()

    def hint_fits(self, failure: Failure, scores: Scorecard) -> bool:
        """A hint tells how to start, which technique to use, or what some cases need. It fits no other fault."""
        passed = [trial for trial, each in scores.results.items() if not each]
        only_hidden = all(trial.hidden for trial, each in scores.results.items() if each)
        only_some = bool(passed) and failure.tells == "values"
        return failure.tells == "unsolved" or isinstance(failure, Unmet) or only_hidden or only_some

    def call_arguments(self, trial: Trial) -> tuple[Any, ...]:
        place = asarray if self.gpu_runs_it else np.array
        arrays = {name: blank(each) for name, each in outputs_of(trial.arguments).items()} | trial.inputs
        return tuple(place(arrays[name]) if name in arrays else each for name, each in trial.arguments.items())

    def rerun_line(self, answer: str) -> str:
        case = f'*warpbook.last_case("{self.name}")'
        return f"run = warpbook.observe({answer}, {case})" if self.gpu_runs_it else f"{answer}({case})"

    def op_times(self, judge: Judge, answer: Answer, sizes: Mapping[str, Any]) -> tuple[OpTime, ...]:
        if not self.timed:
            return super().op_times(judge, answer, sizes)
        if not judge.executors.card:
            raise NeedsGpu("Op Time needs a GPU.")
        judge.require_capability(self)
        times, key = [], judge.seed or secrets.token_bytes(16)  # in grading, a regrade draws the same inputs
        for index, case in enumerate(self.timed):
            chosen = {**case.sizes, **sizes}
            try:
                plan = self.record(judge, answer, self.arguments(**chosen), for_gpu=True)
                with judge.executors.gpu(plan) as gpu:
                    reply = gpu.ask(
                        "time",
                        plan=plan.model_dump_json(),
                        exercises=judge.lab.source,
                        exercise=self.name,
                        case=index,
                        sizes=chosen,
                        seed=hmac.new(key, f"{self.name}: {case.kind}".encode(), "sha256").hexdigest(),
                    )
                if "wrong" in reply.fields:
                    raise Failure(reply.fields["wrong"])
            except Failure as failure:
                shapes = ", ".join(f"{name}={size}" for name, size in chosen.items())
                raise Failure(f"The case “{case.kind}” fails ({shapes}).\n{failure.message}\n{_AT_SCALE}") from None
            times.append(OpTime.model_validate(reply.fields["time"]))
        return tuple(times)

    def record(self, judge: Judge, answer: Answer, arguments: Arguments, for_gpu: bool) -> Plan:
        """Record the answer's plan. A launch function may ask about its device, so each device has its own."""
        toolchain.find_compiler()  # without one the answer's cell has failed, through no fault of the student
        plan = plan_of(answer, arguments, judge.executors.properties if for_gpu else EMULATED)
        if refusal := self._refusal(plan):
            raise Failure(refusal, tells="cause" if plan.launches or plan.gemms else "unsolved")
        return plan

    def _refusal(self, plan: Plan) -> str | None:
        if any(source.language == "c++" for source in plan.modules):
            return "This exercise asks for CUDA, and the answer calls a function of a %%cpp cell."
        if plan.gemms and "gemm" not in self.allow:
            return "This exercise asks for your own kernel, so it does not allow cuBLAS."
        if plan.launches and "launch" not in self.allow:
            return "This exercise asks for a library call, so it does not allow a kernel of your own."
        if "copy" not in self.allow and any(isinstance(step, CopyStep) for step in plan.steps):
            return "This exercise does not allow copying one array to another."
        if not plan.launches and not plan.gemms:
            return f"Your function {'launched no kernel' if 'launch' in self.allow else 'made no call to cuBLAS'}."
        return None


@dataclass(frozen=True, kw_only=True, eq=False)
class CppExercise(KernelExercise):
    """Judged as a launch of one thread that only the emulator runs."""

    gpu_runs_it: ClassVar[bool] = False

    def _refusal(self, plan: Plan) -> str | None:
        alone = {source.language for source in plan.modules} == {"c++"} and len(plan.steps) == len(plan.launches) == 1
        return None if alone else "The answer must be a function of a %%cpp cell."


class _KernelCheck:
    """One check of one answer."""

    def __init__(self, judge: Judge, exercise: KernelExercise, answer: Answer) -> None:
        self.executors, self.exercise, self.trials = judge.executors, exercise, judge.trials(exercise)
        self._scores, self._answer = judge.scorecard(exercise), Overheard(answer)
        self._record = functools.partial(exercise.record, judge, self._answer)
        new_enough = judge.executors.properties.compute_capability >= (exercise.capability or (0, 0))
        self._use_gpu = bool(judge.executors.card) and exercise.gpu_runs_it and new_enough
        self._identify = any(exercise.name in each.parts for each in judge.lab.exercises.values())
        self._plans: dict[Trial, Plan] = {}  # for the GPU
        self._evidence: dict[Trial, Evidence] = {}
        self._lacking: dict[Trial, str] = {}  # why the emulator could not run these trials
        self._uncounted = False  # a requirement needs counts of one of them

    def verdict(self) -> Verdict:
        scores, device = self._scores, "emulator"
        scores.attempt(self._emulate)
        if self.exercise.gpu_runs_it and scores.passing():
            seen = {trial: each for trial, each in self._evidence.items() if not trial.hidden}
            record = functools.partial(self._record, for_gpu=False)
            scores.results |= faults_at_scale(self.exercise, self.exercise.timed, seen, record, self.executors)
        lacking = next(iter(self._lacking.values()), None)
        if lacking and not self._use_gpu and scores.passing():
            raise NeedsGpu(f"Only a GPU can judge this answer. {lacking}{self._known_failure()}")
        on_gpu = self._use_gpu and bool(scores.passing())
        if on_gpu:
            self._on_gpu(scores)
            device = self.executors.properties.name + ("" if lacking else " and emulator")
        if lacking and on_gpu:
            unmade = "races, bounds or the counts that the task asks for" if self._uncounted else "races or bounds"
            scores.notes.append(f"Judged on the GPU alone, with no check for {unmade}. {lacking}")
        elif lacking:
            scores.results = {t: each for t, each in scores.results.items() if each or t not in self._lacking}
            scores.notes.append(f"Some cases were not run. {lacking}")
        scores.notes += self._warnings()[:3]
        first = self._evidence.get(self.trials[0])
        return scores.verdict(
            device=device if self.exercise.gpu_runs_it else "CPU",
            counts=first.counts if first and first.reports else None,
            unchecked=bool(lacking) and on_gpu,
            fingerprint=fingerprint(next(iter(self._evidence.values()))) if self._identify and self._evidence else "",
        )

    def _known_failure(self) -> str:
        if not (failed := self._scores.first_failure()) or failed[0].hidden:
            return ""
        return f"\nThe case “{failed[0].case.kind}” does run here, and fails. {failed[1].message}"

    def _warnings(self) -> list[str]:
        """The emulator's warnings on the visible cases, those of the failing one first, unless they are its cause."""
        trial, failure = self._scores.first_failure() or (None, None)
        own = failure.warnings if trial and failure and not trial.hidden else ()
        reports = [report for t, each in self._evidence.items() if not t.hidden for report in each.reports]
        by_place: dict[str, str] = {}  # the same warning names other threads on other cases
        for warning in (*own, *(warning for report in reports for warning in report.warnings)):
            by_place.setdefault(warning.partition("thread (")[0] + warning.rpartition("\n")[2], warning)
        return [warning for warning in by_place.values() if not failure or warning not in failure.message]

    def _emulate(self, trial: Trial) -> None:
        """Check the emulator's own plan on every machine: a grid sized for a large GPU might never reach a race."""
        with self._answer.on_one_case():
            plan = self._plans[trial] = self._record(trial.arguments, for_gpu=False)
            self._check(trial, plan)
            if self._use_gpu:
                self._plans[trial] = self._record(trial.arguments, for_gpu=True)
                if self._plans[trial] != plan:
                    self._check(trial, self._plans[trial])

    def _check(self, trial: Trial, plan: Plan) -> None:
        try:
            replayed = self._replay(self.executors.emulator, trial, plan)
        except NotEmulated as error:
            if not self.exercise.gpu_runs_it:  # nothing else would run it
                raise Failure(str(error), "Your function could not be run.", fatal=True) from None
            self._lacking[trial] = "A hidden case uses what the emulator lacks." if trial.hidden else str(error)
            return
        evidence = Evidence(trial.sizes, plan, replayed.reports, functools.partial(self.executors.ptx, plan))
        self._evidence.setdefault(trial, evidence)
        self._require(trial, evidence, replayed.printed)

    def _require(self, trial: Trial, evidence: Evidence, printed: str = "") -> None:
        for requirement in filter(None, (self.exercise.require, trial.case.require)):
            try:
                missing = requirement(evidence)
            except NotEmulated:
                self._uncounted = True
                continue
            if missing:
                unmet = Unmet(f"The values are right. {missing}", Unmet.REDACTED)
                unmet.printed = printed
                raise unmet

    def _on_gpu(self, scores: Scorecard) -> None:
        def run(trial: Trial) -> None:
            plan = self._plans[trial]
            self._replay(gpu, trial, plan)
            if trial in self._lacking:  # what needs only the plan or the PTX can still be required
                self._require(trial, Evidence(trial.sizes, plan, None, functools.partial(self.executors.ptx, plan)))

        try:
            with self.executors.gpu_for({trial: self._plans[trial] for trial in scores.passing()}) as gpu:
                scores.attempt(run)
        except Failure as failure:  # it does not compile for this card
            scores.results[scores.passing()[0]] = failure

    def _replay(self, executor: Executor, trial: Trial, plan: Plan) -> Replayed:
        if known := self.executors.passed.get((executor, trial, plan)):
            return known
        emulated, seconds = executor is self.executors.emulator, self.exercise.seconds
        replayed = replay(executor, plan, trial.arguments, trial.inputs, seconds)
        try:
            compare(self.exercise, trial, replayed.outputs, clues(executor, emulated, trial, plan, seconds, replayed))
        except Failure as failure:
            failure.printed = replayed.printed
            failure.warnings = tuple(warning for report in replayed.reports for warning in report.warnings)
            if plan.stale_symbols:
                failure.message += (
                    f"\n{', '.join(plan.stale_symbols)} was filled outside this call. The judge loads modules afresh, "
                    "so call cuda.copy_to_symbol inside your launch function."
                )
            if not emulated and trial not in self._lacking:
                failure.message += "\nThe emulator passes this case, and the GPU does not."
            raise
        passed = self.executors.passed[executor, trial, plan] = replace(replayed, outputs={})
        return passed
