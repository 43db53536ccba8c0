"""Which submission each student or team is ranked by."""

from dataclasses import dataclass
from pathlib import Path

from warpbook.course.database import Database
from warpbook.course.gradebook import load_standing
from warpbook.course.layout import Course
from warpbook.course.policy.earlier import missed_dates
from warpbook.course.ranking.pseudonyms import CELL
from warpbook.course.records import Edition, Record


@dataclass(frozen=True)
class Entered:
    record: Record
    folder: Path


def entered(course: Course, database: Database, edition: Edition, check: str) -> dict[str, Entered]:
    """By owner, so a team counts once. A late submission is ranked only if no correct one was on time."""
    found = {}
    submitters = course.submitters(edition.lab)  # the gradebook also has those who withdrew
    for owner in (name for name in submitters if course.settings.members(edition.lab, name)):
        standing = load_standing(database, edition.lab, owner)
        if standing is None or standing.record is None:
            continue
        found[owner] = Entered(standing.record, course.submitted(owner, edition.lab))
        for date in missed_dates(course, database, edition, owner, standing.timestamp):
            if CELL in date.cells and date.earlier and (record := date.earlier.record):
                correct = check in record.verdicts and record.verdicts[check].status != "fail"
                if correct or standing.record.problem:
                    found[owner] = Entered(record, date.earlier.filing.folder(course))
    return found
