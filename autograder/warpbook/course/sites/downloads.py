"""Whose work each file is, in a folder or in a zip from Canvas or Moodle."""

import functools
import os
import re
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field
from datetime import datetime
from pathlib import Path

from warpbook.course.policy.rules import checked_id
from warpbook.course.sites.archives import MAX_ENTRIES, entry_name, opened_zip, read_entry
from warpbook.course.sites.matching import Directory
from warpbook.course.submissions import is_safe_name
from warpbook.errors import UsageError

_CANVAS = re.compile(r"(?P<name>[^_/]*)(?P<late>_(?i:late))?_(?P<id>\d+)_(?P<attachment>\d+)_(?P<file>[^/]+)")
_MOODLE = re.compile(r"(?P<name>[^/]*)_(?P<id>\d+)_assignsubmission_(?P<kind>[a-z]+)_?/?(?P<file>.+)")
_STRAY = ("__MACOSX", "__pycache__", "Thumbs.db", "desktop.ini")


@dataclass(frozen=True)
class File:
    name: str
    size: int
    read: Callable[[], bytes]


@dataclass
class Work:
    """One submission, as it is found."""

    student: str
    files: dict[str, File] = field(default_factory=dict)  # by the name that each will have
    time: datetime | None = None
    late: bool = False  # the site says so
    stamped: bool = False  # its timestamp.txt is believed; in an upload to a site, the student wrote it


@dataclass(frozen=True)
class Participant:
    """A row of the Moodle assignment's worksheet."""

    student: str | None
    name: str
    time: datetime | None


@dataclass(frozen=True)
class _Claim:
    student: str | None
    source: str  # who the download says it is
    file: str
    why: str = ""  # there is no student
    time: datetime | None = None
    late: bool = False
    stamped: bool = False


@contextmanager
def listing(path: Path, skipped: dict[str, str]) -> Iterator[list[File]]:
    """The files of a folder or a zip, but for hidden ones. `skipped` gets those that may not be read, and why."""
    if path.is_dir():
        yield list(_walk(path, skipped))
    elif not path.is_file():
        raise UsageError(f"There is no folder or zip at {path}.")
    else:
        with opened_zip(path, str(path)) as archive:
            named = ((entry_name(entry), entry) for entry in archive.infolist())
            yield [
                File(name, entry.file_size, functools.partial(read_entry, archive, entry, str(path)))
                for name, entry in named
                if name and not name.endswith("/") and not any(map(_is_stray, name.split("/")))
            ]


def sort_out(
    files: list[File], lab: str, roster: Directory, participants: Mapping[str, Participant], unmatched: dict[str, str]
) -> list[Work]:
    """`unmatched` gets the files that are nobody's for certain, and why."""
    wrapper = _wrapper(files, lab, roster)
    claims = [(file, _claim(file.name.removeprefix(wrapper), lab, roster, participants)) for file in files]
    sources: dict[str | None, set[str]] = {}
    for _, claim in claims:
        sources.setdefault(claim.student, set()).add(claim.source)
    works: dict[str, Work] = {}
    for file, claim in claims:
        if claim.student is None:
            unmatched[file.name] = claim.why
        elif len(sources[claim.student]) > 1:
            unmatched[file.name] = f"{' and '.join(sorted(sources[claim.student]))} both fit {claim.student}"
        else:
            work = works.setdefault(claim.student, Work(claim.student, time=claim.time, stamped=claim.stamped))
            work.late |= claim.late
            name = claim.file if is_safe_name(claim.file) else "file"
            while any(f"{name}/".startswith(f"{taken}/") or taken.startswith(f"{name}/") for taken in work.files):
                name = f"another-{name}"
            work.files[name] = file
    return list(works.values())


def _claim(name: str, lab: str, roster: Directory, participants: Mapping[str, Participant]) -> _Claim:
    if match := _MOODLE.fullmatch(name):
        return _moodle(match, roster, participants)
    if match := _CANVAS.fullmatch(name):
        student = roster.one("canvas_id", match["id"])
        if student is None and (named := roster.one("name", match["name"])) and not roster.members[named].canvas_id:
            student = named
        why = f"nobody on the roster has the Canvas ID {match['id']}; import the Canvas gradebook as the roster"
        return _Claim(student, f"Canvas ID {match['id']}", match["file"], why, late=bool(match["late"]))

    login, _, rest = name.partition("/")
    if not rest:
        if not name.endswith(".ipynb"):
            return _Claim(None, "", name, "it is in no student's folder")
        login, rest = name.removesuffix(".ipynb"), f"{lab}.ipynb"
    elif re.match(r"\d\d-[^/]+/", rest) and not rest.startswith(f"{lab}/"):
        return _Claim(None, "", name, "it is in the folder of another lab")
    student = roster.one("login", login)
    if student is None and not roster.enrolled:
        try:
            student = checked_id(login)
        except ValueError as error:
            return _Claim(None, "", name, str(error))
    why = f"nobody on the roster has the login {login}"
    return _Claim(student, login, rest.removeprefix(f"{lab}/"), why, stamped=True)


def _moodle(match: re.Match[str], roster: Directory, participants: Mapping[str, Participant]) -> _Claim:
    source, file = f"Participant {match['id']}", match["file"]
    if participants:
        row = participants.get(match["id"])
        if row is None:
            return _Claim(None, source, file, f"{source} is not in the sheet; is it of this assignment?")
        return _Claim(row.student, source, file, f"{row.name or source} is not on the roster", row.time)
    found = roster.all("name", match["name"])
    if len(found) > 1:
        return _Claim(None, source, file, f"{' and '.join(found)} have this name; give the worksheet with --sheet")
    return _Claim(found[0] if found else None, source, file, f"nobody on the roster is named {match['name']}")


def _wrapper(files: list[File], lab: str, roster: Directory) -> str:
    """The folder that holds everything, as when a download was unpacked and packed again."""
    top = files[0].name.partition("/")[0] if files else ""
    inside = [file.name.removeprefix(f"{top}/") for file in files if file.name.startswith(f"{top}/")]
    if len(inside) < len(files) or roster.one("login", top) or _MOODLE.fullmatch(f"{top}/file"):
        return ""
    from_a_site = any(_CANVAS.fullmatch(name) or _MOODLE.fullmatch(name) for name in inside)
    of_students = all("/" in name and not name.startswith(f"{lab}/") for name in inside)
    return f"{top}/" if from_a_site or of_students or roster.enrolled else ""


def _walk(root: Path, skipped: dict[str, str]) -> Iterator[File]:
    folders, count = [root], 0
    for folder in folders:
        try:
            paths = sorted(path for path in folder.iterdir() if not _is_stray(path.name))
        except OSError as error:
            raise UsageError(f"Cannot read {folder}: {error.strerror}.") from None
        if (count := count + len(paths)) > MAX_ENTRIES:
            raise UsageError(f"{root} holds more than the limit of {MAX_ENTRIES:,} files.")
        for path in paths:
            name = os.fsencode(path.relative_to(root).as_posix()).decode(errors="replace")
            if path.is_symlink() or not (path.is_dir() or path.is_file()):  # a link could lead to the solutions
                skipped[name] = "it is a link or a device"
            elif not os.access(path, os.R_OK):
                skipped[name] = "you may not read it"
            elif path.is_dir():
                folders.append(path)
            else:
                yield File(name, path.stat().st_size, functools.partial(_read, path))


def _read(path: Path) -> bytes:
    try:
        with os.fdopen(os.open(path, os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK), "rb") as file:
            return file.read()
    except OSError as error:
        raise UsageError(f"Cannot read {path}: {error.strerror}.") from None


def _is_stray(name: str) -> bool:
    return name.startswith(".") or name in _STRAY
