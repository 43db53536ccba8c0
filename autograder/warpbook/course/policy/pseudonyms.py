"""The names that entries go by. Only the course's seed links one to a student."""

import hmac

from warpbook.course.gradebook.connection import opened
from warpbook.course.layout import Course
from warpbook.course.policy.students import names_of
from warpbook.course.settings.policy import TEAM

_ADJECTIVES = (
    *("amber", "bold", "brisk", "calm", "clever", "coral", "eager", "fleet", "gentle", "golden", "hardy", "indigo"),
    *("jade", "keen", "lively", "lucid", "merry", "misty", "nimble", "noble", "polar", "quiet", "rapid", "scarlet"),
    *("silver", "solar", "steady", "sunny", "swift", "tidy", "violet", "witty"),
)
_ANIMALS = (
    *("badger", "bison", "crane", "dolphin", "egret", "falcon", "finch", "gecko", "heron", "ibex", "jaguar", "kestrel"),
    *("koala", "lemur", "lynx", "marten", "narwhal", "ocelot", "orca", "osprey", "otter", "panda", "petrel", "puffin"),
    *("quail", "raven", "seal", "tapir", "tern", "walrus", "wren", "zebra"),
)


def pseudonym_of(course: Course, owner: str) -> str:
    """The name that a student or team is ranked under. It goes by a student's first login, so a new one keeps it."""
    if owner.startswith(TEAM):
        return pseudonym(course.seed(), owner)
    with opened(course.gradebook) as database:
        names = names_of(course, owner)
        query = f"SELECT id FROM student WHERE id IN ({', '.join('?' * len(names))}) ORDER BY rowid"
        (first,) = database.execute(query, names).fetchone() or names[:1]
    return pseudonym(course.seed(), first)


def pseudonym(seed: bytes, student: str) -> str:
    digest = hmac.digest(seed, f"pseudonym of {student}".encode(), "sha256")
    number = 1000 + int.from_bytes(digest[2:6]) % 9000
    return f"{_ADJECTIVES[digest[0] % len(_ADJECTIVES)]}-{_ANIMALS[digest[1] % len(_ANIMALS)]}-{number}"
