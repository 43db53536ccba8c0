"""The points that count, given the dates. Nothing of this is stored, so a change to course.toml counts at once."""

from collections.abc import Sequence
from dataclasses import replace
from datetime import datetime

from warpbook.course.gradebook.connection import Database
from warpbook.course.gradebook.models import Counted, Edition, LateCredit, Mark, Record, Standing
from warpbook.course.gradebook.ranking_results import load_results
from warpbook.course.gradebook.scores import auto_score, load_standing, marked_under_other_dates
from warpbook.course.layout import Course
from warpbook.course.policy.earlier import Missed, counted_time, missed_dates, stamped_with
from warpbook.course.policy.history import timeline_of
from warpbook.course.policy.owners import deadlines_of
from warpbook.course.policy.timeline import Dated, doubts
from warpbook.course.settings.dates import shown
from warpbook.labformat.cells import RANKING, Cell, digest, role


def credited(course: Course, database: Database, edition: Edition, owner: str) -> Standing | None:
    """The owner's standing, with late credit and checkpoints applied."""
    standing = load_standing(database, edition.lab, owner)
    if standing is None or standing.record is None:
        return standing
    lab, submissions = edition.lab, timeline_of(course, edition.lab, owner)
    graded = stamped_with(submissions, standing.timestamp)
    deadlines = deadlines_of(course, lab, owner, (cell["id"] for cell in edition.scored)).values()
    open_questions = doubts(submissions, dict.fromkeys(filter(None, deadlines)), owner)
    missed = missed_dates(course, database, edition, owner, standing.timestamp, submissions)
    for date in missed:
        if date.unreadable and date.earlier:  # an earlier one counts, so the order of those matters too
            place = [each.filing for each in submissions].index(date.earlier.filing)
            open_questions += doubts(submissions[: place + 1], (), owner)
    time = counted_time(submissions, standing.timestamp) if graded is None or graded.exact else None
    flags = [flag for date in missed for flag in _flags(date)]
    if open_questions:
        flags += [*open_questions, f"`warpbook history {lab} {owner}` lists the submissions, and sets a time."]
    elif graded and graded.source.assumed and graded.time is None and course.settings.lab(lab).dated:
        flags.append("The submission has no time, so it counts as on time.")

    cells, counted = {cell["id"]: cell for cell in edition.scored}, {}
    for date in missed:
        for name in date.cells:
            on_time = date.earlier
            if name == RANKING and _ranked_late(database, lab, owner, submissions, date):
                on_time = None
            if on_time and on_time.record is None:
                counted[name] = Counted("not graded")
            else:
                counted[name] = _count(cells[name], standing, on_time.record if on_time else None, date)
    records = [date.earlier.record for date in missed if date.earlier]
    timing = LateCredit(
        cells=counted,
        notes=tuple(_explained(date, time) for date in missed),
        flags=tuple(dict.fromkeys(flags)),
        shares={name: date.deadline.late_credit for date in missed for name in changed_since(date, standing.record)},
        in_doubt=bool(open_questions),
        submitted=graded.filing.time if graded and graded.source.assumed and not graded.exact else time,
        earlier=tuple(record for record in records if record),
        outdated=any(record is None or record.basis.edition != edition.fingerprint() for record in records),
    )
    standing = replace(standing, timing=timing)
    again = marked_under_other_dates(database, lab, owner, standing)
    return replace(
        standing, marks=standing.marks | {cell: replace(standing.marks[cell], needs_grader=True) for cell in again}
    )


def changed_since(date: Missed, latest: Record) -> list[str]:
    """The cells for a grader that were answered by this date, and are different in the latest submission."""
    record = date.earlier.record if date.earlier else None
    if record is None or latest.problem:
        return []
    return [name for name in date.cells if answered(record, name) and record.answers[name] != latest.answers.get(name)]


def answered(record: Record, cell: str) -> bool:
    """Whether a submission has something for a person to mark in this cell."""
    return record.answers.get(cell) not in (None, digest())


def _count(cell: Cell, standing: Standing, on_time: Record | None, date: Missed) -> Counted:
    """Score one cell: all that was earned on time, and the late credit on what the latest submission adds."""
    name, mark, credit = cell["id"], standing.marks[cell["id"]], date.deadline.late_credit
    assert standing.record is not None
    before: float | None = 0.0
    if on_time and (role(cell) == "check" or answered(on_time, name)):
        if mark.manual is not None:  # the grader is shown what was on time
            return _scored(mark, mark.manual, "")
        if role(cell) != "check":
            return Counted("unmarked")
        if name not in on_time.verdicts:  # a check that is newer than that grading
            return Counted("not graded")
        before = auto_score(cell, on_time)
    if before is None:
        return Counted("pending")

    latest = mark.auto if mark.manual is None else mark.manual
    if latest is None and credit and before < mark.points and not (standing.record.problem and on_time):
        return Counted(standing.state(name))
    gain = max((latest or 0.0) - before, 0.0)
    return _scored(mark, before + credit * gain, _why(name, before, latest, on_time, date))


def _scored(mark: Mark, score: float, why: str) -> Counted:
    return Counted("scored", round(score + (mark.extra or 0.0), 6), why)


def _why(name: str, before: float, latest: float | None, on_time: Record | None, date: Missed) -> str:
    credit, checkpoint = date.deadline.late_credit, date.deadline.checkpoint
    if latest == before:
        return ""
    if latest is not None and latest > before and credit:
        return f"{f'{before:g} on time, and ' * bool(before)}{_percent(credit)} of {latest - before:g} for being late."
    verdict = on_time.verdicts.get(name) if on_time else None
    found = f" {verdict.summary.splitlines()[0]}" if verdict and verdict.status == "fail" and verdict.summary else ""
    return f"As it stood at {f'the checkpoint {checkpoint}' if checkpoint else 'the due date'}.{found}"


def _explained(date: Missed, time: datetime | None) -> str:
    deadline, credit = date.deadline, _percent(date.deadline.late_credit)
    due = f"{shown(deadline.due)}{', with the extension' * deadline.extended}"
    if deadline.checkpoint:
        start = f"The checkpoint {deadline.checkpoint} ({', '.join(date.cells)}) was due {due}."
    else:
        start = f"Submitted late{f', {shown(time, deadline.due)}' if time else ''}. It was due {due}."
    if date.earlier is None:
        if not deadline.late_credit:
            return f"{start} Nothing that can be graded was submitted by then, and later work earns no points."
        return f"{start} Late credit is applied: {credit} of the points."
    which = f"of {shown(date.earlier.time, deadline.due)}" if date.earlier.time else "that was on time"
    if not deadline.late_credit:
        return f"{start} The points are those of the submission {which}; later ones do not change them."
    return f"{start} The submission {which} keeps its points. Late credit is applied to what was added: {credit}."


def _flags(date: Missed) -> list[str]:
    flags = [f"A submission that was on time cannot be graded: {date.unreadable}"] * bool(date.unreadable)
    record = date.earlier.record if date.earlier else None
    return flags + [f"In the submission that was on time: {flag}" for flag in (record.flags if record else ())]


def _ranked_late(database: Database, lab: str, owner: str, submissions: Sequence[Dated], date: Missed) -> bool:
    """Whether the submission that the final ranking timed is one that missed this date."""
    results = load_results(database, lab)
    final = results.final.get(owner) if results else None
    if final is None or final.submitted is None:
        return False
    return not date.deadline.met_by(counted_time(submissions, final.submitted))


def _percent(share: float) -> str:
    return f"{100 * share:g}%"
