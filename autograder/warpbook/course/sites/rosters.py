"""The students in a Canvas gradebook, a Moodle worksheet, a Gradescope roster or a plain list."""

import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path

from warpbook.course.database import opened, transaction
from warpbook.course.layout import Course
from warpbook.course.policy.roster import Member, load_roster, save_roster
from warpbook.course.policy.rules import checked_id
from warpbook.course.sites.tables import Line, Table, key, read_table
from warpbook.errors import UsageError

_COLUMNS = {
    "login": ("SIS Login ID", "login", "login id", "username", "netid"),
    "email": ("email", "email address", "mail"),
    "first_name": ("first name", "given name"),
    "last_name": ("last name", "surname", "family name"),
    "name": ("Student", "full name", "name", "student name"),
    "student_number": ("SIS User ID", "SID", "ID number", "student id"),
    "section": ("section",),
    "role": ("role", "roles"),
    "id": ("id",),  # Canvas's number, and nbgrader's word for the login
    "participant": ("Identifier",),
}
HEADINGS = [heading for headings in _COLUMNS.values() for heading in headings]
_STAFF = re.compile(r"(?i)\b(instructor|teacher|teaching|ta|reader|grader|tutor|manager|observer|designer|staff)\b")
_MOST_FAULTS = 10


@dataclass(frozen=True)
class Imported:
    added: tuple[str, ...]
    changed: tuple[str, ...]
    unchanged: tuple[str, ...]
    absent: tuple[str, ...]  # on the roster, and not in this file
    notices: tuple[str, ...]


def is_canvas(table: Table) -> bool:
    return table.column("Student") is not None and table.column("ID") is not None


def people(table: Table) -> Iterator[tuple[Line, dict[str, str]]]:
    """Each row that is about a person, with its cells under our names for them."""
    columns = {field: table.column(*headings) for field, headings in _COLUMNS.items()}
    canvas = is_canvas(table)
    for line in table.lines:
        cells = {field: " ".join(line.at(column).split()) for field, column in columns.items()}
        if canvas:
            cells["canvas_id"] = _whole(cells["id"])
            if not cells["id"] and key(cells["name"]) in ("", "pointspossible", "manualposting") and not cells["login"]:
                continue
            if key(cells["name"]) in ("studenttest", "teststudent") and _is_made_up(cells["login"]):
                continue
        else:
            cells |= {"canvas_id": "", "login": cells["login"] if columns["login"] is not None else cells["id"]}
        if any(cells.values()) and not _is_footer(line):
            yield line, cells | {"student_number": _whole(cells["student_number"])}


def import_roster(course: Course, path: Path, encoding: str | None = None) -> Imported:
    """Add and update students, all of them or none. Nobody is removed."""
    table = read_table(path, HEADINGS, encoding)
    with opened(course.gradebook) as database, transaction(database):
        known = load_roster(database)
        members, notices = read_members(table, known)
        save_roster(database, members.values())
    return Imported(
        added=tuple(name for name in members if name not in known),
        changed=tuple(name for name in members if name in known and members[name] != known[name]),
        unchanged=tuple(name for name in members if members[name] == known.get(name)),
        absent=tuple(name for name in known if name not in members),
        notices=(*table.notices, *notices),
    )


def read_members(table: Table, known: Mapping[str, Member]) -> tuple[dict[str, Member], list[str]]:
    """The table's students by login, each with what was known of them before, and notices."""
    _require_logins(table)
    members: dict[str, Member] = {}
    first_seen: dict[str, tuple[int, Member]] = {}
    faults, staff = [], []
    by_login = {member.id.casefold(): member for member in known.values()}
    by_email = {member.email.casefold(): member for member in known.values() if member.email}
    for line, cells in people(table):
        if _STAFF.search(cells["role"]) and "student" not in cells["role"].lower():
            staff.append(cells["login"] or cells["email"])
            continue
        try:
            member = _member(cells, by_login, by_email)
            number, twin = first_seen.setdefault(member.id.casefold(), (line.number, member))
            if _identity(twin) != _identity(member):
                raise ValueError(f"the login {member.id} is also that of someone else, on line {number}")
            members[twin.id] = twin
        except ValueError as error:
            faults.append(f"{table.name}, line {line.number}: {error}.")
    if faults:
        more = [f"And {len(faults) - _MOST_FAULTS} more."] * (len(faults) > _MOST_FAULTS)
        raise UsageError("\n".join([*faults[:_MOST_FAULTS], *more, "Nothing was imported."]))
    if not members:
        raise UsageError(f"{table.name} has headings, but no students.")
    return members, [f"Left out as staff: {', '.join(staff)}."] * bool(staff)


def _require_logins(table: Table) -> None:
    canvas = is_canvas(table)
    if table.column(*_COLUMNS["login"], *_COLUMNS["email"], *() if canvas else _COLUMNS["id"]) is None:
        cure = (
            "Canvas leaves out SIS Login ID unless you may read SIS data; ask for that, or add a column named login."
            if canvas
            else "Add a column named login, or email. Moodle leaves out addresses while marking is anonymous."
        )
        raise UsageError(f"{table.name} has no column of logins, only {', '.join(table.headings)[:200]}. {cure}")


def _member(cells: dict[str, str], by_login: Mapping[str, Member], by_email: Mapping[str, Member]) -> Member:
    """Raises ValueError, with the cause."""
    login, email = cells["login"], cells["email"].removeprefix("mailto:")
    for value in (login, cells["canvas_id"]):
        if re.fullmatch(r"\d[.,]\d+E\+\d+", value):
            raise ValueError(f"a spreadsheet has rounded an id to {value}; use the file as it was downloaded")
    if email and not re.fullmatch(r"[^@\s]+@[^@\s]+", email):
        raise ValueError(f"{email[:120]!r} is not an email address")
    if login:
        before = by_login.get(login.casefold())
    elif email:
        login = email.partition("@")[0].lower()
        before = by_email.get(email.casefold()) or by_login.get(email.casefold()) or by_login.get(login)
        if before and before.email and before.email.casefold() != email.casefold():
            raise ValueError(f"{email} gives the login {login}, as {before.email} did; add a column named login")
    else:
        raise ValueError(f"{cells['name'] or cells['last_name'] or 'this row'} has no login and no email address")

    member = before or Member(id=checked_id(login))
    given = {field: cells[field] for field in ("first_name", "last_name", "canvas_id", "student_number", "section")}
    if cells["name"] and not (given["first_name"] or given["last_name"]) and key(cells["name"]) != key(member.name):
        last, comma, first = cells["name"].partition(",")
        if not comma:
            first, _, last = cells["name"].rpartition(" ")
        given |= {"first_name": first.strip(), "last_name": last.strip()}
    return member.model_copy(update={field: value for field, value in (given | {"email": email}).items() if value})


def _identity(member: Member) -> tuple[str, ...]:
    """A student in two sections is listed twice."""
    return key(member.name), member.email.casefold(), member.canvas_id, member.student_number


def _is_footer(line: Line) -> bool:
    """A remark, or a row of totals, under the students."""
    first, *rest = (cell for cell in line.cells if cell)
    sums = re.fullmatch(r"(?i)(grand )?(totals?|sum|count|average)(:| .*)?", first) and len(line.cells) > 1
    if sums:
        return all(re.fullmatch(r"[\d., ]+", cell) for cell in rest)
    return first.startswith(("#", "```")) and not rest


def _is_made_up(login: str) -> bool:
    """Canvas gives its test student a hash for a login."""
    return re.fullmatch(r"([0-9a-f]{20,})?", login) is not None


def _whole(text: str) -> str:
    """An id that a spreadsheet has formatted as a number."""
    match = re.fullmatch(r"(\d{1,3}(?:[ .,']\d{3})+|\d+)(?:[.,]00?)?", text)
    return re.sub(r"\D", "", match[1]) if match else text
