"""A token for each student. Only its hash is kept; with 256 random bits, no slow hash is needed."""

import hashlib
import secrets
import time
from collections.abc import Iterable, Mapping
from dataclasses import dataclass

from warpbook.service.storage import Storage


@dataclass(frozen=True)
class Holder:
    student: str
    issued: float
    revoked: float | None


def new_token() -> str:
    return f"wb_{secrets.token_urlsafe(32)}"


def save(storage: Storage, tokens: Mapping[str, str]) -> None:
    """Each replaces the student's earlier token."""
    rows = [(student, _hash(token), time.time()) for student, token in tokens.items()]
    with storage.changing() as database:
        database.executemany("INSERT OR REPLACE INTO token VALUES (?, ?, ?, NULL)", rows)


def revoke(storage: Storage, students: Iterable[str]) -> None:
    rows = [(time.time(), student) for student in students]
    with storage.changing() as database:
        database.executemany("UPDATE token SET revoked = ? WHERE student = ? AND revoked IS NULL", rows)


def holder(storage: Storage, token: str) -> Holder | None:
    rows = storage.rows("SELECT student, issued, revoked FROM token WHERE hash = ?", _hash(token))
    return Holder(*rows[0]) if rows else None


def holders(storage: Storage) -> dict[str, Holder]:
    return {row[0]: Holder(*row) for row in storage.rows("SELECT student, issued, revoked FROM token")}


def _hash(token: str) -> str:
    return hashlib.sha256(token.encode()).hexdigest()
