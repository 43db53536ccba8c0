"""The submission that stood at a date, where a later one has taken its place. It is graded too, and kept apart."""

import json
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import UTC, datetime

from warpbook.course.cells import Notebook
from warpbook.course.database import VERSION, Database, parsed
from warpbook.course.finding import choose
from warpbook.course.layout import Course
from warpbook.course.policy.filing import Filing
from warpbook.course.policy.history import history
from warpbook.course.policy.rules import Deadline
from warpbook.course.reading import Unreadable
from warpbook.course.records import Edition, Record
from warpbook.course.submissions import Submission, read_submission

_THE_ROW = "FROM warpbook_earlier WHERE lab = ? AND student = ? AND filing = ?"


@dataclass(frozen=True)
class Earlier:
    filing: Filing
    submission: Submission
    record: Record | None  # None until it is graded


@dataclass(frozen=True)
class Missed:
    """A date that the latest submission did not meet."""

    deadline: Deadline
    cells: tuple[str, ...]
    earlier: Earlier | None  # the last one that met it and can be read
    unreadable: str = ""  # why one that met it was passed over


def missed_dates(
    course: Course, database: Database, edition: Edition, owner: str, time: datetime | None
) -> list[Missed]:
    """`time` is the latest submission's, as the gradebook has it."""
    rules = course.settings.lab(edition.lab)
    if time is None or not rules.dated:
        return []
    filings = history(course, edition.lab, owner)
    guessed = guessed_at(filings, time)
    time = guessed.counted_time(rules) if guessed else time.replace(tzinfo=UTC)
    groups: dict[Deadline, list[str]] = {}
    for cell in edition.scored:
        deadline = course.settings.deadline(edition.lab, owner, cell["id"])
        if deadline and not deadline.met_by(time):
            groups.setdefault(deadline, []).append(cell["id"])
    missed = []
    for deadline, cells in groups.items():
        earlier, causes = None, []
        for filing in (filing for filing in reversed(filings) if deadline.met_by(filing.counted_time(rules))):
            try:
                earlier = _earlier(course, database, edition, owner, filing)
                break
            except Unreadable as error:
                causes.append(str(error))
        missed.append(Missed(deadline, tuple(cells), earlier, causes[0] if causes else ""))
    return missed


def guessed_at(filings: Sequence[Filing], time: datetime) -> Filing | None:
    """The submission that has this time in the gradebook, if that is only a guess."""
    same = [filing for filing in filings if filing.time == time.replace(tzinfo=UTC)]
    return same[-1] if same and same[-1].guess else None


def save_earlier(database: Database, filing: Filing, record: Record, notebook: bytes | None) -> None:
    row = (filing.lab, filing.student, filing.id, VERSION, record.model_dump_json(), notebook)
    database.execute("INSERT OR REPLACE INTO warpbook_earlier VALUES (?, ?, ?, ?, ?, ?)", row)


def graded_notebook(database: Database, filing: Filing) -> Notebook:
    """As it would be under autograded/, for an earlier submission that has a record."""
    (data,) = database.execute(f"SELECT notebook {_THE_ROW}", (filing.lab, filing.student, filing.id)).fetchone()
    notebook: Notebook = json.loads(data)
    return notebook


def _earlier(course: Course, database: Database, edition: Edition, owner: str, filing: Filing) -> Earlier:
    submission = read_submission(filing.folder(course), owner)
    key = (filing.lab, filing.student, filing.id)
    if row := database.execute(f"SELECT version, content {_THE_ROW}", key).fetchone():
        record = parsed(Record, row[0], row[1], f"record of {owner}'s {filing.lab}")
        if record.basis.submission == submission.fingerprint() and not record.problem:
            return Earlier(filing, submission, record)
    choose(submission, edition.lab, edition.blank)
    return Earlier(filing, submission, None)
