"""Verdicts that count rather than run: the parts of a question, and the best of several checks."""

from collections.abc import Mapping
from typing import Any

from warpbook.judge.exercises import BestOf, Question
from warpbook.judge.questions import WHOLE
from warpbook.judge.verdict import GroupResult, Verdict


def judge_parts(question: Question, expected: Mapping[str, str], given: Mapping[str, Any]) -> Verdict:
    wrong = [part for part, digest in expected.items() if given.get(part) != digest]
    several = list(expected) != [WHOLE]
    parts = [GroupResult(name=part, share=1 / len(expected), passed=part not in wrong) for part in expected]
    return Verdict(
        exercise=question.name,
        status="fail" if wrong else "pass",
        credit=1 - len(wrong) / len(expected),
        summary="Right." if not wrong else f"Not right yet: {', '.join(wrong)}." if several else "That is not right.",
        groups=tuple(parts) if several else (),
        hint=question.hint if wrong else "",
    )


def best_of(exercise: BestOf, verdicts: Mapping[str, Verdict]) -> Verdict:
    judged = sorted((verdicts[name] for name in exercise.of if name in verdicts), key=lambda each: -each.credit)
    distinct: dict[str, Verdict] = {}
    notes = []
    for verdict in (each for each in judged if each.credit):
        first = distinct.setdefault(verdict.fingerprint or verdict.exercise, verdict)
        if first is not verdict:
            notes.append(f"{verdict.exercise} launches the same code as {first.exercise}, so they count once.")
    counted = list(distinct.values())[: exercise.count]
    if spare := list(distinct.values())[exercise.count :]:
        notes.append(f"Also earning credit, beyond the {exercise.count} that count: {_named(spare)}.")
    credit = sum(verdict.credit for verdict in counted) / exercise.count
    pending = credit < 1 and any(verdict.status == "needs-gpu" for verdict in judged)
    names = _named(counted)
    return Verdict(
        exercise=exercise.name,
        status="needs-gpu" if pending else "pass" if credit == 1 else "fail",
        credit=0.0 if pending else credit,
        summary=f"{len(counted)} of the {exercise.count} that count{f': {names}' if names else ''}.",
        notes=tuple(notes),
        hint="" if credit == 1 else exercise.hint,
    )


def _named(verdicts: list[Verdict]) -> str:
    return ", ".join(each.exercise + ("" if each.credit == 1 else f" ({each.credit:.0%})") for each in verdicts)
