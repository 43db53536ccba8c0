"""Collect submissions. All of them are read once before any is filed, so a bad download imports nothing."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, field
from datetime import UTC, datetime, tzinfo
from pathlib import Path

from warpbook.course.database import opened
from warpbook.course.layout import Course
from warpbook.course.policy.dates import moment
from warpbook.course.policy.filing import Guess
from warpbook.course.policy.history import file_submission, history
from warpbook.course.policy.rules import LabRules
from warpbook.course.reading import MAX_BYTES
from warpbook.course.sites.archives import entry_name, opened_zip, read_entry
from warpbook.course.sites.downloads import Participant, Work, listing, sort_out
from warpbook.course.sites.matching import Directory, directory
from warpbook.course.sites.rosters import people
from warpbook.course.sites.tables import Table
from warpbook.course.stamps import parse_stamp
from warpbook.course.submissions import MAX_FILES, STAMPS
from warpbook.errors import UsageError

MAX_SUBMISSION_BYTES = 4 * MAX_BYTES
_DUE = "due"
_MOODLE_TIMES = ("%A, %d %B %Y, %I:%M %p", "%A, %d %B %Y, %H:%M", "%A, %B %d, %Y, %I:%M %p", "%Y-%m-%d %H:%M:%S")


@dataclass
class Collected:
    new: list[str] = field(default_factory=list)  # a login for each submission
    known: list[str] = field(default_factory=list)
    unmatched: dict[str, str] = field(default_factory=dict)  # why each of these was left out
    notices: list[str] = field(default_factory=list)


def collect(
    course: Course, lab: str, source: Path | None, sheet: Table | None = None, at: str | None = None
) -> Collected:
    """From a folder or a zip, or else from nbgrader's exchange. `at` dates the work that has no time of its own."""
    result = Collected(notices=list(sheet.notices) if sheet else [])
    if source is None:
        from warpbook.course.sites.exchange import from_exchange

        _file_all(course, lab, from_exchange(course, lab, result.unmatched, result.notices), at, result)
        return result
    with opened(course.gradebook) as database:
        roster = directory(database)
    due = course.settings.lab(lab).due
    participants = _participants(sheet, roster, _clock(course, lab)) if sheet else {}
    try:
        with listing(source, result.unmatched) as files:
            if not files and not result.unmatched:
                raise UsageError(f"{source} holds no files.")
            works = sort_out(files, lab, roster, participants, result.unmatched)
            _file_all(course, lab, works, at, result)
    except OSError as error:
        raise UsageError(f"Cannot read {source}: {error.strerror}.") from None
    if due is None and any(work.late for work in works):
        result.notices.append(f"Canvas marks some work as late, but {lab} has no due date in course.toml.")
    return result


def _file_all(course: Course, lab: str, works: Sequence[Work], at: str | None, result: Collected) -> None:
    now, ready, undated = datetime.now(UTC), [], []
    for work in works:
        size = sum(file.size for file in work.files.values())
        if size > MAX_SUBMISSION_BYTES or len(work.files) > MAX_FILES:
            limit = f"{MAX_SUBMISSION_BYTES >> 20} MB and {MAX_FILES:,} files"
            result.unmatched[f"The work of {work.student}"] = f"it is past the limit of {limit}"
            continue
        files = _contents(work, result.notices)
        stamp = files.get(STAMPS[0], b"").decode("utf-8-sig", errors="replace") if work.stamped else ""
        time = work.time or ((written := parse_stamp(stamp)) and written.replace(tzinfo=UTC))
        when = (time, None) if time else _assumed(course.settings.lab(lab), work, at, now)
        ready.append((work, *when))
        undated += [work] * bool(when[1])

    for work, time, guess in ready:
        before = {filing.id for filing in history(course, lab, work.student)}
        filing = file_submission(course, lab, work.student, _contents(work, []), time, guess)
        (result.known if filing.id in before else result.new).append(work.student)
        if guess and filing.id in before and history(course, lab, work.student)[-1].content != filing.content:
            result.notices.append(
                f"The work of {work.student} was collected before, and a different submission has followed it. "
                "The download has no times, so that other one is still the one to grade. If they went back to this "
                f"one, copy its notebook into submitted/{course.settings.owner(lab, work.student)}/{lab}/."
            )
    if undated and course.settings.lab(lab).dated:
        late = sum(work.late for work in undated)
        result.notices.append(
            f"The download has no times, so {len(undated) - late} submissions count as on time"
            + (f", and the {late} that Canvas marks as late count as late." if late else ".")
        )


def _contents(work: Work, notices: list[str]) -> dict[str, bytes]:
    """With a zip that the student made unpacked, if there is no notebook beside it."""
    files = {name: file.read() for name, file in work.files.items()}
    packed = [name for name in files if name.lower().endswith(".zip")]
    if len(packed) == 1 and not any(name.lower().endswith(".ipynb") for name in files):
        shown_as = f"{work.student}'s {packed[0]}"
        try:
            with opened_zip(files[packed[0]], shown_as, MAX_SUBMISSION_BYTES) as archive:
                inside = {entry_name(entry): entry for entry in archive.infolist()}
                inside = {name: entry for name, entry in inside.items() if name and not name.endswith("/")}
                folders = {name[: slash.start()] for name in inside for slash in re.finditer("/", name)}
                if len(inside) > MAX_FILES or folders & inside.keys():
                    raise UsageError(f"{shown_as} holds too many files, or a file and a folder of one name.")
                unpacked = {name: read_entry(archive, entry, shown_as) for name, entry in inside.items()}
            # It becomes a folder of the same name, which no other file can have.
            del files[packed[0]]
            files |= {f"{packed[0]}/{name}": data for name, data in unpacked.items()}
        except UsageError as error:
            notices.append(f"{error} It was filed as it is.")
    return files


def _assumed(rules: LabRules, work: Work, at: str | None, now: datetime) -> tuple[datetime, Guess | None]:
    """The time of work that has none."""
    if at is None and (passed := [name for name, point in rules.checkpoints.items() if point.due < now]):
        raise UsageError(
            f"The download does not say when {work.student} submitted, and the lab has a checkpoint that has passed. "
            f"Say which date it is for: --at {passed[0]}, or --at {_DUE} for the lab's own. Nothing was collected."
        )
    if at not in (None, _DUE, *rules.checkpoints):
        try:
            time = moment(at)
        except ValueError as error:
            raise UsageError(f"--at takes {', '.join([_DUE, *rules.checkpoints])} or a time, and {error}.") from None
        if not (work.late and (rules.due is None or time <= rules.due)):
            return time, None
    guess = Guess(checkpoint=at if at and at in rules.checkpoints else "", late=work.late)
    return guess.time(rules, now), guess


def _clock(course: Course, lab: str) -> tzinfo | None:
    rules = course.settings.lab(lab)
    return next((dated.due.tzinfo for dated in (rules, *rules.checkpoints.values()) if dated.due), None)


def _participants(sheet: Table, roster: Directory, clock: tzinfo | None) -> dict[str, Participant]:
    """Moodle writes times on its reader's clock, which is taken to be that of the lab's due date."""
    if sheet.column("Identifier") is None:
        raise UsageError(f"{sheet.name} is not a Moodle grading worksheet: it has no column 'Identifier'.")
    found = {}
    for line, cells in people(sheet):
        text, time = " ".join(line.at(sheet.column("Last modified (submission)")).split()), None
        if clock and text not in ("", "-"):
            time = _moodle_time(text)
            if time is None:
                raise UsageError(
                    f"{sheet.name}, line {line.number}: {text!r} is not a time as Moodle writes it in English. "
                    "Use the worksheet as it was downloaded."
                )
            time = time.replace(tzinfo=clock)
        number = re.sub(r"\D", "", cells["participant"])
        found[number] = Participant(roster.of_row(cells), cells["name"], time)
    return found


def _moodle_time(text: str) -> datetime | None:
    for form in _MOODLE_TIMES:
        try:
            return datetime.strptime(text, form)
        except ValueError:
            continue
    return None
