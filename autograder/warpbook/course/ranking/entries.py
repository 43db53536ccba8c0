"""Which submission each student or team is ranked by."""

from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path

from warpbook.course.gradebook.connection import Database
from warpbook.course.gradebook.models import Edition, Record
from warpbook.course.gradebook.scores import load_standing
from warpbook.course.layout import Course
from warpbook.course.policy.earlier import missed_dates
from warpbook.course.policy.history import history
from warpbook.course.policy.owners import submitters_of
from warpbook.errors import MachineError
from warpbook.labformat.cells import RANKING
from warpbook.labformat.submission import STAMPS, Submission


@dataclass(frozen=True)
class Entered:
    record: Record
    folder: Path
    withdrawn: bool = False  # since it was graded; the next grading takes the one before it


def entered(course: Course, database: Database, edition: Edition, check: str) -> dict[str, Entered]:
    """Choose each owner's entry, so a team counts once. A late one is ranked only if no correct one was on time."""
    found = {}
    for owner in submitters_of(course, edition.lab):  # the gradebook also has those who withdrew or were dropped
        standing = load_standing(database, edition.lab, owner)
        if standing is None or standing.record is None:
            continue
        withdrawn = bool(withdrawn_times(course, edition.lab, owner, filter(None, [standing.timestamp])))
        found[owner] = Entered(standing.record, course.submitted(owner, edition.lab), withdrawn)
        for date in missed_dates(course, database, edition, owner, standing.timestamp):
            if RANKING in date.cells and date.earlier and (record := date.earlier.record):
                correct = check in record.verdicts and record.verdicts[check].status != "fail"
                if correct or standing.record.problem:
                    found[owner] = Entered(record, date.earlier.filing.folder(course))
    return found


def withdrawn_times(course: Course, lab: str, owner: str, times: Iterable[datetime]) -> set[datetime]:
    """Return those of these UTC times at which the owner has no submission in submitted/ or the history."""
    latest = _time_in(course.submitted(owner, lab))
    others = {time for time in times if time.replace(tzinfo=UTC) != latest}
    try:
        kept = {_time_in(filing.folder(course)) for filing in history(course, lab, owner)} if others else set()
    except MachineError:  # `grade` reports a damaged history, which is no withdrawal
        return set()
    return {time for time in others if time.replace(tzinfo=UTC) not in kept}


def _time_in(folder: Path) -> datetime | None:
    with suppress(OSError), (folder / STAMPS[0]).open("rb") as file:
        time = Submission("", stamps={STAMPS[0]: file.read(4096)}).timestamp()
        return time and time.replace(tzinfo=UTC)
    return None
