"""Every submission is kept in history/LAB/STUDENT/. An owner's latest is also in submitted/, where nbgrader looks."""

import os
import shutil
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from datetime import UTC, datetime
from pathlib import Path

import filelock
from pydantic import ValidationError

from warpbook.course.layout import HISTORY, PRIVATE, Course, writing
from warpbook.course.policy.filing import Filing, Guess
from warpbook.course.policy.rules import TEAM, checked_id
from warpbook.course.submissions import (
    STAMPS,
    Submission,
    content_of,
    history_id,
    is_safe_name,
    read_folder,
    read_submission,
)
from warpbook.errors import MachineError, UsageError

_RECEIPT = "filing.json"


def file_submission(
    course: Course, lab: str, student: str, files: Mapping[str, bytes], time: datetime, guess: Guess | None = None
) -> Filing:
    """Keep a submission, whole or not at all. It becomes the one to grade, unless its owner has a later one.

    Filing the same files with the same time again changes nothing, and so does a guess at the time of known files.
    """
    try:
        checked_id(student)
    except ValueError as error:
        raise UsageError(f"{error}.") from None
    if time.tzinfo is None:
        raise UsageError(f"The time of {student}'s submission, {time}, has no time zone.")
    if unsafe := [name for name in files if not is_safe_name(name)]:
        raise UsageError(f"A submission cannot hold a file named {unsafe[0][:120]!r}. Rename it.")
    stamp = f"{time.astimezone(UTC):%Y-%m-%d %H:%M:%S.%f} UTC".encode()
    files = {**files, STAMPS[0]: stamp}
    owner = course.settings.owner(lab, student)
    with _locked(course, lab, owner) as scratch:
        current = _gather(course, lab, owner, scratch)
        filing = _describe(lab, student, files, time.astimezone(UTC), guess)
        for known in _filings(course, lab, student):
            if known.content == filing.content and _covers(known, filing):
                return known
        _keep(course, filing, files, scratch)
        if current is None or filing.order >= current.order:
            _place(course, filing, owner, scratch)
    return filing


def history(course: Course, lab: str, student: str) -> list[Filing]:
    """All that this student, or their team, has submitted, oldest first."""
    found = _of_owner(course, lab, course.settings.owner(lab, student))
    timed = {filing.content for filing in found if filing.time and not filing.guess}
    return [filing for filing in found if not (filing.guess and filing.content in timed)]


def latest(course: Course, lab: str, owner: str) -> Submission:
    """What is in submitted/, read while nobody replaces it. A folder that was put there by hand joins the history."""
    alone = course.settings.members(lab, owner) == (owner,)
    with _locked(course, lab, owner) as scratch:
        kept = (course.root / HISTORY / lab / owner).is_dir()
        if course.settings.lab(lab).dated or kept or not alone or not course.submitted(owner, lab).is_dir():
            _gather(course, lab, owner, scratch)
        return read_submission(course.submitted(owner, lab), owner)


def _covers(known: Filing, again: Filing) -> bool:
    """Whether filing the same files again adds nothing. A guess adds nothing to a true time, or to a better guess."""
    if again.guess is None:
        return known.guess is None and known.time == again.time
    if known.guess is None or known.guess == again.guess:
        return True
    return known.order <= again.order and not (known.guess.late and known.guess.checkpoint == again.guess.checkpoint)


@contextmanager
def _locked(course: Course, lab: str, owner: str) -> Iterator[Path]:
    """Gives a scratch folder. The lock is held briefly, and is not the one that a grader holds."""
    folder = course.root / PRIVATE / "filing" / lab
    with writing(course.root / HISTORY / lab):
        folder.mkdir(parents=True, exist_ok=True)
        scratch = folder / f"{owner}.partial"
        with filelock.FileLock(folder / f"{owner}.lock"):
            shutil.rmtree(scratch, ignore_errors=True)
            try:
                yield scratch
            finally:
                shutil.rmtree(scratch, ignore_errors=True)


def _gather(course: Course, lab: str, owner: str, scratch: Path) -> Filing | None:
    """Keep what else is under submitted/, and put the owner's latest there. This also ends a filing that was killed."""
    known = {filing.id: filing for filing in _of_owner(course, lab, owner)}
    newest = max((filing.time for filing in known.values() if filing.time), default=None)
    current = None
    for name in course.settings.holders(lab, owner):
        folder = course.submitted(name, lab)
        if not folder.is_dir():
            continue
        files, time = read_folder(folder), read_submission(folder, name).timestamp()
        filing = _describe(lab, name, files, time and time.replace(tzinfo=UTC))
        if filing.id not in known:
            if name.startswith(TEAM) and course.handed_in(lab, filing.id):  # it goes with the member who left
                scratch.mkdir(exist_ok=True)
                shutil.move(folder, scratch / "left")
                continue
            if time is None:
                filing = filing.model_copy(update={"follows": newest})
            known[filing.id] = filing
            _keep(course, filing, files, scratch)
        if name == owner:
            current = known[filing.id]
    last = max(known.values(), key=lambda filing: filing.order, default=None)
    if last is None or (current and not _displaces(last, current, owner)):
        return current
    _place(course, last, owner, scratch)
    return last


def _displaces(last: Filing, current: Filing, owner: str) -> bool:
    """A folder that was corrected by hand stays, even if the correction is taken back."""
    if last.student not in (owner, current.student) or (last.time and not current.time):
        return last.order > current.order
    return last.order[0] > current.order[0] and bool(current.time or last.time)


def _describe(
    lab: str, student: str, files: Mapping[str, bytes], time: datetime | None, guess: Guess | None = None
) -> Filing:
    content = content_of(files)
    name = history_id(content, time)
    now = datetime.now(UTC)
    return Filing(id=name, lab=lab, student=student, time=time, guess=guess, content=content, filed=now)


def _keep(course: Course, filing: Filing, files: Mapping[str, bytes], scratch: Path) -> None:
    target, new = filing.folder(course).parent, scratch / "kept"
    inside = {f"{filing.lab}/{name}": data for name, data in files.items()}
    (new / filing.lab).mkdir(parents=True)
    for name, data in (inside | {_RECEIPT: filing.model_dump_json(indent=1).encode()}).items():
        (new / name).parent.mkdir(parents=True, exist_ok=True)
        with (new / name).open("wb") as file:
            file.write(data)
            file.flush()
            os.fsync(file.fileno())  # a receipt must outlast a power cut
    target.parent.mkdir(parents=True, exist_ok=True)
    if target.exists():  # a guess at the time has proved right
        (new / _RECEIPT).replace(target / _RECEIPT)
        shutil.rmtree(new)
    else:
        new.rename(target)


def _place(course: Course, filing: Filing, owner: str, scratch: Path) -> None:
    """What it replaces is in the history by now."""
    target, new, old = course.submitted(owner, filing.lab), scratch / "new", scratch / "old"
    shutil.rmtree(old, ignore_errors=True)
    shutil.copytree(filing.folder(course), new)
    target.parent.mkdir(parents=True, exist_ok=True)
    if os.path.lexists(target):
        shutil.move(target, old)
    shutil.move(new, target)


def _of_owner(course: Course, lab: str, owner: str) -> list[Filing]:
    found = (filing for name in course.settings.holders(lab, owner) for filing in _filings(course, lab, name))
    return sorted(found, key=lambda filing: filing.order)


def _filings(course: Course, lab: str, student: str) -> Iterator[Filing]:
    for path in (course.root / HISTORY / lab / student).glob(f"*/{_RECEIPT}"):
        try:
            # The folder says whose it is, so that renaming one corrects a login.
            yield Filing.model_validate_json(path.read_bytes()).model_copy(update={"student": student})
        except (OSError, ValidationError):
            raise MachineError(
                f"{path} is damaged, or a newer warpbook wrote it. Restore it from a backup, or upgrade warpbook."
            ) from None
