"""The grades as rows, one for each student and lab. Points that wait are named as such, and are never a 0."""

from collections.abc import Collection
from datetime import UTC, datetime
from typing import Any, Literal

from warpbook.course.cells import points
from warpbook.course.database import Database
from warpbook.course.editions import load_edition
from warpbook.course.gradebook import Student, students
from warpbook.course.layout import Course
from warpbook.course.policy.checking import require_fit
from warpbook.course.policy.credit import credited
from warpbook.course.policy.history import history, latest
from warpbook.course.policy.rules import TEAM
from warpbook.course.records import Edition, Record, Standing, State
from warpbook.course.submissions import read_submission
from warpbook.errors import MachineError
from warpbook.judge.verdict import Accuracy, OpTime
from warpbook.model import Model

# The first that applies: nothing submitted; a file that cannot be graded; not graded yet; changed since it was graded;
# points that wait for a GPU; for a marker; a manual mark to look at again; final.
Status = Literal["missing", "unreadable", "not graded", "outdated", "pending", "unmarked", "review", "graded"]

_WITHDRAWN = "A submission was graded, but is no longer in submitted/ or history/, so it counts as withdrawn."


class Exercise(Model):
    state: State
    score: float | None
    max_score: float
    verdict: str | None = None
    accuracy: Accuracy | None = None
    op_time_ms: float | None = None  # the sum of op_times, for an answer that passed
    op_times: tuple[OpTime, ...] = ()


class Row(Model):
    student: str
    last_name: str | None
    first_name: str | None
    email: str | None
    lab: str
    status: Status
    score: float | None  # so far, after late credit
    max_score: float
    pending_points: float | None
    unmarked_points: float | None
    accuracy: float | None = None
    accuracy_images: int | None = None
    op_time_ms: float | None = None
    card: str | None = None
    submitted_at: datetime | None
    due: datetime | None = None  # with any extension
    late_penalty: float | None = None  # points of the latest submission that came too late to count
    timing: tuple[str, ...] = ()  # which dates it missed, and what follows
    team: str | None = None
    weight: float = 1.0
    course_total: float | None = None  # in percent
    notes: tuple[str, ...]  # what the instructor should look at
    exercises: dict[str, Exercise]  # by grade id, in the lab's order


def rows(course: Course, database: Database, lab: str, only: Collection[str] | None = None) -> list[Row]:
    """One for each student who is in the gradebook or has submitted the lab. Members of a team have the same grade."""
    edition, settings = load_edition(database, lab), course.settings
    require_fit(course, database, edition)
    released, submitters = edition.fingerprint(), set(course.submitters(lab))
    everyone = {name: Student(name) for owner in submitters for name in settings.members(lab, owner)}
    everyone |= {student.id: student for student in students(database) if not student.id.startswith(TEAM)}
    found = []
    for name, student in sorted(everyone.items()):
        if only is not None and name not in only:
            continue
        owner = settings.owner(lab, name)
        standing = credited(course, database, edition, owner)
        record = standing.record if standing else None
        withdrawn = record is not None and owner not in submitters
        if withdrawn:  # its marks stay in the gradebook, in case it comes back
            standing = record = None
        resubmitted = record is not None and _differs(course, owner, lab, record)
        if standing is None or record is None:
            status: Status = "not graded" if owner in submitters else "missing"
        elif standing.problem:
            status = "not graded" if resubmitted or standing.timing.outdated else "unreadable"
        elif resubmitted or record.basis.edition != released or standing.timing.outdated:
            status = "outdated"
        else:
            status = _progress(standing)
        deadline = settings.deadline(lab, owner)
        policy = {
            "team": owner.removeprefix(TEAM) if owner != name else None,
            "due": deadline and deadline.due.astimezone(UTC),
            "weight": settings.lab(lab).weight,
        }
        row = _row(edition, student, status, standing).model_copy(update=policy)
        found.append(row.model_copy(update={"notes": (_WITHDRAWN,)}) if withdrawn else row)
    return found


def _differs(course: Course, owner: str, lab: str, record: Record) -> bool:
    try:
        if owner.startswith(TEAM):  # a member's own folder may be newer than the team's
            return record.basis.submission != latest(course, lab, owner).fingerprint()
        submission = read_submission(course.submitted(owner, lab), owner)
        time = submission.timestamp()
        if any(last.time != (time and time.replace(tzinfo=UTC)) for last in history(course, lab, owner)[-1:]):
            submission = latest(course, lab, owner)  # a newer one may have been handed in for a team that has ended
        return record.basis.submission != submission.fingerprint()
    except MachineError:  # `grade` reports that, and the other students' rows do not depend on it
        return True


def _progress(standing: Standing) -> Status:
    states = {standing.state(cell) for cell in standing.marks}
    if "not graded" in states:
        return "outdated"
    if "pending" in states:
        return "pending"
    if "unmarked" in states:
        return "unmarked"
    return "review" if _to_review(standing) else "graded"


def _to_review(standing: Standing) -> list[str]:
    return [cell for cell, mark in standing.marks.items() if mark.needs_marker and mark.manual is not None]


def _row(edition: Edition, student: Student, status: Status, standing: Standing | None) -> Row:
    exercises = {cell["id"]: _exercise(cell["id"], points(cell) or 0.0, standing) for cell in edition.scored}
    record = standing.record if standing else None
    # With no grade there is no total, unless a marker has settled every cell by hand.
    settled = all(exercise.score is not None for exercise in exercises.values())
    counted = standing if settled or status not in ("missing", "unreadable", "not graded") else None
    notes = [*filter(None, [record.problem]), *record.flags] if record else []
    notes += standing.timing.flags if standing else ()
    if standing and (again := _to_review(standing)):
        notes.append(f"Manual marks to look at again: {', '.join(again)}.")
    if any(not time.reliable for exercise in exercises.values() for time in exercise.op_times):
        notes.append("Op Time is unreliable: something else was using the card.")
    return Row(
        student=student.id,
        last_name=student.last_name,
        first_name=student.first_name,
        email=student.email,
        lab=edition.lab,
        status=status,
        score=round(counted.score, 6) if counted else None,
        max_score=round(sum(exercise.max_score for exercise in exercises.values()), 6),
        pending_points=counted.open_points("pending") if counted else None,
        unmarked_points=counted.open_points("unmarked") if counted else None,
        submitted_at=standing.timestamp.replace(tzinfo=UTC) if standing and standing.timestamp else None,
        late_penalty=_lost(counted) if counted else None,
        timing=standing.timing.notes if standing else (),
        notes=tuple(notes),
        exercises=exercises,
        **_measures(list(exercises.values())),
    )


def _lost(standing: Standing) -> float:
    scores = ((standing.marks[cell].score, counted.score) for cell, counted in standing.timing.cells.items())
    return round(sum((max(full - kept, 0.0) for full, kept in scores if full and kept is not None), 0.0), 6)


def _exercise(cell: str, worth: float, standing: Standing | None) -> Exercise:
    if standing is None or cell not in standing.marks:
        return Exercise(state="not graded", score=None, max_score=worth)
    scored = Exercise(state=standing.state(cell), score=standing.earned(cell), max_score=worth)
    verdict = standing.record.verdicts.get(cell) if standing.record else None
    if verdict is None:
        return scored
    times = {"op_time_ms": verdict.op_time, "op_times": verdict.op_times} if verdict.status == "pass" else {}
    return scored.model_copy(update={"verdict": verdict.status, "accuracy": verdict.accuracy, **times})


def _measures(exercises: list[Exercise]) -> dict[str, Any]:
    """The lab's headline figures: its accuracy on the most images, and the last Op Time in the notebook."""
    measures: dict[str, Any] = {}
    for exercise in exercises:
        if exercise.accuracy and exercise.accuracy.images >= measures.get("accuracy_images", 0):
            measures |= {"accuracy": exercise.accuracy.accuracy, "accuracy_images": exercise.accuracy.images}
        if exercise.op_times:
            measures |= {"op_time_ms": exercise.op_time_ms, "card": exercise.op_times[0].card}
    return measures
