"""Running an exercise's trials, and turning what failed into a verdict."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any

from warpbook.judge.exercises import CaseExercise
from warpbook.judge.failure import Failure, Unmet
from warpbook.judge.trials import Trial
from warpbook.judge.verdict import CaseResult, GroupResult, Verdict


@dataclass
class Scorecard:
    exercise: CaseExercise
    trials: Sequence[Trial]
    results: dict[Trial, Failure | None] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)

    def attempt(self, run: Callable[[Trial], object]) -> None:
        """Run each trial that has not failed yet, for as long as there is something to earn or to tell."""
        for trial in self.trials:
            if self._fatal() or (trial.hidden and not self._standing()):
                return
            if self.results.get(trial) is None:
                try:
                    run(trial)
                    self.results[trial] = None
                except Failure as failure:
                    self.results[trial] = failure

    def passing(self) -> list[Trial]:
        """The trials that have passed so far, unless all the points are lost already."""
        return [trial for trial, failure in self.results.items() if not failure] if self._standing() else []

    def verdict(self, device: str, **details: Any) -> Verdict:
        exercise, standing = self.exercise, self._standing()
        total = sum(exercise.groups.values())
        groups = tuple(
            GroupResult(
                name=name,
                share=weight / total,
                passed=name in standing,
                cases=tuple(_result(t, failure) for t, failure in self.results.items() if t.case.group == name),
            )
            for name, weight in exercise.groups.items()
        )
        failed = {trial: failure for trial, failure in self.results.items() if failure}
        details |= {"exercise": exercise.name, "device": device, "groups": groups}
        if not failed:
            summary = f"{len(self.results)} cases pass." if len(self.results) > 1 else "The one case passes."
            notes = (*self.notes, *self._what_grading_adds())
            return Verdict(status="pass", credit=1.0, summary=summary, notes=notes, **details)
        trial = next((trial for trial, failure in failed.items() if failure.fatal), next(iter(failed)))
        return Verdict(
            status="fail",
            credit=sum(exercise.groups[name] for name in standing) / total,
            summary=_summary(trial, failed[trial]),
            notes=(*self._contrast(), *self.notes),
            hint=exercise.hint,
            mismatch=None if trial.hidden else failed[trial].mismatch,
            **details,
        )

    def _fatal(self) -> bool:
        return any(failure and failure.fatal for failure in self.results.values())

    def _standing(self) -> set[str]:
        lost = {trial.case.group for trial, failure in self.results.items() if failure}
        return set() if self._fatal() else set(self.exercise.groups) - lost

    def _contrast(self) -> list[str]:
        # A requirement sits on some cases only, so its failure says nothing about their shapes.
        visible = {t: failure for t, failure in self.results.items() if not t.hidden and not isinstance(failure, Unmet)}
        good = dict.fromkeys(trial.shapes for trial, failure in visible.items() if not failure)
        bad = dict.fromkeys(trial.shapes for trial, failure in visible.items() if failure)
        notes = ["A fault like this costs all the exercise's points, even where values are right."] * self._fatal()
        # Where one shape both passes and fails, the values are to blame, and a list of shapes would mislead.
        if good and bad and good.keys().isdisjoint(bad):
            notes.append(f"These shapes pass: {'; '.join(good)}. These do not: {'; '.join(bad)}. What sets them apart?")
        return notes if good else []

    def _what_grading_adds(self) -> list[str]:
        if any(trial.hidden for trial in self.trials) or not self.exercise.hidden_kinds:
            return []
        limits = ", ".join(f"{name} {least:,} to {most:,}" for name, (least, most) in self.exercise.limits.items())
        return [f"Grading adds hidden cases: {'; '.join(self.exercise.hidden_kinds)}. Limits: {limits or 'none'}."]


def _result(trial: Trial, failure: Failure | None) -> CaseResult:
    message = "" if not failure else failure.discreet if trial.hidden else failure.message
    shapes = "" if trial.hidden else trial.shapes
    return CaseResult(kind=trial.case.kind, hidden=trial.hidden, passed=not failure, shapes=shapes, message=message)


def _summary(trial: Trial, failure: Failure) -> str:
    if trial.hidden:
        return f"A hidden case fails: {trial.case.kind}.\n{failure.discreet}"
    return f"The case “{trial.case.kind}” fails{f' ({trial.shapes})' if trial.shapes else ''}.\n{failure.message}"
