"""The class: nbgrader's students, and what a course site knows each of them by."""

from collections.abc import Iterable
from typing import Literal

from warpbook.course.database import VERSION, Database, ensure, parsed
from warpbook.course.gradebook import students
from warpbook.course.policy.rules import TEAM
from warpbook.model import Model

_NBGRADERS = {"first_name", "last_name", "email"}


class Member(Model):
    version: Literal[1] = 1
    id: str  # the login
    first_name: str = ""
    last_name: str = ""
    email: str = ""
    canvas_id: str = ""
    student_number: str = ""
    section: str = ""

    @property
    def name(self) -> str:
        return f"{self.first_name} {self.last_name}".strip()


def load_roster(database: Database) -> dict[str, Member]:
    """By login: everyone in the gradebook, however they came there. A team is not a student."""
    known = {}
    for student, version, content in database.execute("SELECT student, version, content FROM warpbook_roster"):
        known[student] = parsed(Member, version, content, f"entry for {student}")
    return {
        student.id: (known.get(student.id) or Member(id=student.id)).model_copy(
            update={field: getattr(student, field) or "" for field in _NBGRADERS}
        )
        for student in sorted(students(database), key=lambda student: student.id)
        if not student.id.startswith(TEAM)
    }


def has_roster(database: Database) -> bool:
    return database.execute("SELECT 1 FROM warpbook_roster").fetchone() is not None


def save_roster(database: Database, members: Iterable[Member]) -> None:
    """Call it in a transaction."""
    for member in members:
        ensure(database, "student", {"id": member.id})
        database.execute(
            "UPDATE student SET first_name = :first_name, last_name = :last_name, email = :email, "
            "lms_user_id = coalesce(:canvas_id, lms_user_id) WHERE id = :id",
            {field: value or None for field, value in member.model_dump().items()},
        )
        row = (member.id, VERSION, member.model_dump_json(exclude=_NBGRADERS))
        database.execute("INSERT OR REPLACE INTO warpbook_roster VALUES (?, ?, ?)", row)
