"""Collect submissions. All of them are read once before any is filed, so a bad download imports nothing."""

import re
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from datetime import UTC, datetime
from pathlib import Path
from zoneinfo import ZoneInfo

from warpbook.course.gradebook.connection import opened
from warpbook.course.gradebook.releases import load_edition
from warpbook.course.layout import Course
from warpbook.course.lms import gradescope
from warpbook.course.lms.archives import entry_name, opened_zip, read_entry
from warpbook.course.lms.downloads import Class, Participant, Work, listing, sort_out
from warpbook.course.lms.matching import Directory, directory
from warpbook.course.lms.rosters import people
from warpbook.course.lms.tables import Table
from warpbook.course.policy.filing import Lateness, Source
from warpbook.course.policy.history import file_submission, timeline_of
from warpbook.course.policy.owners import deadlines_of, owner_of
from warpbook.course.policy.roster import note_submitter
from warpbook.course.policy.timeline import doubts
from warpbook.course.settings.dates import moment, named_zone
from warpbook.course.settings.policy import LabRules
from warpbook.errors import UsageError
from warpbook.labformat.cells import Notebook
from warpbook.labformat.choose_notebook import other_lab
from warpbook.labformat.parse import MAX_BYTES
from warpbook.labformat.submission import MAX_FILES, MAX_NOTEBOOKS, STAMPS
from warpbook.labformat.timestamps import is_one_moment, readings, stamp_text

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
    course: Course,
    lab: str,
    source: Path | None,
    sheet: Table | None = None,
    at: str | None = None,
    zone: str | None = None,
) -> Collected:
    """From a folder or a zip, or else from nbgrader's exchange.

    `at` dates the work that has no time of its own, and `zone` is the clock of times that name none.
    """
    result, rules = Collected(notices=list(sheet.notices) if sheet else []), course.settings.lab(lab)
    told = _Told.of(rules, at, zone)
    if source is None:
        from warpbook.course.lms.exchange import from_exchange

        _file_all(course, lab, from_exchange(course, lab, result.unmatched, result.notices), told, result)
        return result
    with opened(course.gradebook) as database:
        roster, blank = directory(database), load_edition(database, lab).blank
    teams = [name for name, team in course.settings.teams.items() if team.works_on(lab)]
    known = Class(roster, _participants(sheet, roster) if sheet else {}, teams)
    try:
        with listing(source, result.unmatched) as files:
            if not files and not result.unmatched:
                raise UsageError(f"{source} holds no files.")
            if (top := gradescope.export_folder(files, roster)) is None:
                works = sort_out(files, lab, known, result.unmatched, result.notices)
            else:
                works = gradescope.sort_out(files, top, roster, result.unmatched)
            _file_all(course, lab, works, told, result, blank)
    except OSError as error:
        raise UsageError(f"Cannot read {source}: {error.strerror}.") from None
    if not rules.dated and any(work.late or work.source.late for work in works):
        result.notices.append(f"The site marks some work as late, but {lab} has no due date in course.toml.")
    return result


@dataclass(frozen=True)
class _Told:
    """What the instructor says of a download."""

    date: str | None = None  # that it is for: a checkpoint's name, or "" for the lab's own
    time: datetime | None = None
    zone: str = ""

    @classmethod
    def of(cls, rules: LabRules, at: str | None, zone: str | None) -> "_Told":
        try:
            zone = named_zone(zone).key if zone else ""
        except ValueError as error:
            raise UsageError(f"--zone takes the name of a time zone, and {error}.") from None
        if at in (None, _DUE, *rules.checkpoints):
            return cls(at if at is None or at in rules.checkpoints else "", zone=zone)
        try:
            return cls(time=moment(at), zone=zone)
        except ValueError as error:
            raise UsageError(f"--at takes {', '.join([_DUE, *rules.checkpoints])} or a time, and {error}.") from None


def _file_all(
    course: Course, lab: str, works: Sequence[Work], told: _Told, result: Collected, blank: Notebook | None = None
) -> None:
    """With the lab's `blank` notebook, a download that is mostly of other labs is refused."""
    rules, ready, others = course.settings.lab(lab), [], Counter[str]()
    passed = [name for name, checkpoint in rules.checkpoints.items() if checkpoint.due < datetime.now(UTC)]
    for work in works:
        size = sum(file.size for file in work.files.values())
        if size > MAX_SUBMISSION_BYTES or len(work.files) > MAX_FILES:
            limit = f"{MAX_SUBMISSION_BYTES >> 20} MB and {MAX_FILES:,} files"
            result.unmatched[f"The work of {work.student}"] = f"it is past the limit of {limit}"
            continue
        files = _contents(work, result.notices)
        notebooks = [data for name, data in files.items() if name.lower().endswith(".ipynb")][:MAX_NOTEBOOKS]
        if blank and (other := other_lab(notebooks, lab, blank)):
            others[other] += 1
        time, source = _facts(work, files, told, rules)
        if passed and time is None and told.date is None and told.time is None:
            raise UsageError(
                f"The download does not say when {work.student} submitted, and the lab has a checkpoint that has "
                f"passed. Say which date it is for: --at {passed[0]}, or --at {_DUE} for the lab's own. "
                "Nothing was collected."
            )
        ready.append((work, time, source))
    if 2 * others.total() > len(ready):  # as the newest submissions, they would take the place of everyone's work
        raise UsageError(
            f"This looks like the download for {others.most_common(1)[0][0]}: {others.total()} of its {len(ready)} "
            f"submissions are of another lab than {lab}. Nothing was collected. If it is the right download, take "
            "those submissions out of it."
        )

    start, unsure = datetime.now(UTC), []
    with opened(course.gradebook):
        for work, time, source in ready:
            if work.submitter:
                note_submitter(course, work.submitter)
            filing = file_submission(course, lab, work.student, _contents(work, []), time, source)
            (result.new if filing.filed >= start else result.known).append(work.student)
        for student in dict.fromkeys(work.student for work, *_ in ready):
            owner, cells = owner_of(course, lab, student), ["", *(each.cells[0] for each in rules.checkpoints.values())]
            deadlines = filter(None, deadlines_of(course, lab, owner, cells).values())
            unsure += [(student, doubt) for doubt in doubts(timeline_of(course, lab, owner), deadlines, owner)[:1]]
    if unsure:
        student, doubt = unsure[0]
        result.notices.append(
            f"The grades of {len(unsure)} of these students will wait for review, since the download does not say "
            f"enough. For {student}: {doubt} `warpbook history {lab} {student}` lists the submissions, and sets a time."
        )


def _facts(
    work: Work, files: Mapping[str, bytes], told: _Told, rules: LabRules
) -> tuple[datetime | None, Source | None]:
    """The time to write in its timestamp.txt, if it has one, and what else its source says."""
    if work.time:
        return work.time, work.source if work.source.site else None
    source = work.source
    if work.stamped and STAMPS[0] in files:
        source = source.model_copy(update={"written": stamp_text(files[STAMPS[0]])})
    clock = ZoneInfo(told.zone) if told.zone else next((date.tzinfo for date in reversed(rules.dates.values())), None)
    if times := readings(source.written, clock, certain=bool(told.zone or source.site)):
        return times[0], None if is_one_moment(source.written) else source.model_copy(update={"zone": told.zone})
    marked = told.date is not None or work.late is not None
    due = rules.date(told.date or "") if work.late else None
    lateness = (Lateness(date=told.date, late=bool(work.late), due=due),) * marked
    return None, source.model_copy(update={"lateness": lateness, "given": (told.time,) if told.time else ()})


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


def _participants(sheet: Table, roster: Directory) -> dict[str, Participant]:
    """The rows of Moodle's worksheet, or of Canvas's list of groups, by the site's number for each student."""
    if (group := sheet.column("group_name")) is not None and (user := sheet.column("canvas_user_id")) is not None:
        return {
            line.at(user): Participant(
                roster.of_row(cells | {"canvas_id": line.at(user)}), cells["name"], line.at(group)
            )
            for line, cells in people(sheet)
        }
    if sheet.column("Identifier") is None:
        raise UsageError(
            f"{sheet.name} is neither a Moodle grading worksheet, with a column 'Identifier', "
            "nor Canvas's list of groups, with 'canvas_user_id' and 'group_name'."
        )
    modified, status, group = (sheet.column(name) for name in ("Last modified (submission)", "Status", "Group"))
    has_date = any(re.search(r"\b(late|overdue)\b", line.at(status)) for line in sheet.lines)
    found = {}
    for line, cells in people(sheet):
        text, time = " ".join(line.at(modified).split()), None
        if text not in ("", "-") and (time := _moodle_time(text)) is None:
            raise UsageError(
                f"{sheet.name}, line {line.number}: {text!r} is not a time as Moodle writes it in English. "
                "Use the worksheet as it was downloaded."
            )
        late = bool(re.search(r"\blate\b", line.at(status))) if has_date else None
        number = re.sub(r"\D", "", cells["participant"])
        found[number] = Participant(roster.of_row(cells), cells["name"], line.at(group), str(time or ""), late)
    return found


def _moodle_time(text: str) -> datetime | None:
    for form in _MOODLE_TIMES:
        try:
            return datetime.strptime(text, form)
        except ValueError:
            continue
    return None
