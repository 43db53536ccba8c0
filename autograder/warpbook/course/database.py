"""gradebook.db, through SQLite itself. nbgrader's own interface commits each cell, and takes seconds to import."""

import sqlite3
import uuid
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Any, TypeVar

from warpbook.course.layout import write_whole
from warpbook.course.settings import refuse_newer
from warpbook.errors import MachineError, UsageError
from warpbook.model import Model

VERSION = 1  # of a row in any of warpbook's tables
Database = sqlite3.Connection
Stored = TypeVar("Stored", bound=Model)

# In the same file as nbgrader's tables, so that a score and its verdict are written in one transaction.
_TABLES = """
CREATE TABLE IF NOT EXISTS warpbook_edition (lab TEXT PRIMARY KEY, version INTEGER, content TEXT);
CREATE TABLE IF NOT EXISTS warpbook_record (
    lab TEXT, student TEXT, version INTEGER, content TEXT, PRIMARY KEY (lab, student));
CREATE TABLE IF NOT EXISTS warpbook_ranking (lab TEXT PRIMARY KEY, version INTEGER, content TEXT);
CREATE TABLE IF NOT EXISTS warpbook_roster (student TEXT PRIMARY KEY, version INTEGER, content TEXT);
CREATE TABLE IF NOT EXISTS warpbook_dated (lab TEXT PRIMARY KEY, version INTEGER);
CREATE TABLE IF NOT EXISTS warpbook_earlier (
    lab TEXT, student TEXT, filing TEXT, version INTEGER, content TEXT, notebook BLOB,
    PRIMARY KEY (lab, student, filing));
CREATE TABLE IF NOT EXISTS warpbook_retired (
    submitted_notebook TEXT, cell TEXT, version INTEGER, manual_score FLOAT, extra_credit FLOAT, manual_comment TEXT,
    PRIMARY KEY (submitted_notebook, cell));
"""


@contextmanager
def opened(path: Path) -> Iterator[Database]:
    if not path.is_file():
        raise UsageError(f"{path} is missing. Restore it from a backup, or run `warpbook init .` for an empty one.")
    try:
        with closing(sqlite3.connect(path, timeout=60, isolation_level=None)) as database:
            database.executescript(_TABLES)
            yield database
    except sqlite3.DatabaseError as error:
        full = any(word in str(error) for word in ("full", "I/O", "unable to open", "readonly"))
        cure = "Free some space or mend the permissions" if full else "If it is damaged, restore it from a backup"
        raise MachineError(f"Cannot use {path}: {error}. {cure}, then run the same command again.") from error


@contextmanager
def transaction(database: Database) -> Iterator[None]:
    database.execute("BEGIN IMMEDIATE")
    try:
        yield
        database.commit()
    except BaseException:
        database.rollback()
        raise


def ensure(database: Database, table: str, key: dict[str, Any], **initial: Any) -> str:
    """The id of the row with this key, which is added if there is none. Names come from our code alone."""
    where = " AND ".join(f"{column} = :{column}" for column in key)
    if found := database.execute(f"SELECT id FROM {table} WHERE {where}", key).fetchone():
        return str(found[0])
    row = {"id": uuid.uuid4().hex, **key, **initial}
    database.execute(f"INSERT INTO {table} ({', '.join(row)}) VALUES ({', '.join('?' * len(row))})", [*row.values()])
    return str(row["id"])


def parsed(form: type[Stored], version: int, content: str, what: str) -> Stored:
    """A row of one of warpbook's tables. `what` names it, after "The gradebook's"."""
    refuse_newer(version, VERSION, f"The gradebook's {what}")
    return form.model_validate_json(content)


def create(path: Path) -> None:
    """An empty gradebook by nbgrader's own schema. nbgrader would run `alembic`, which may not be on the PATH."""
    import sqlalchemy
    from alembic.script import ScriptDirectory
    from nbgrader import api, dbutil

    engine = sqlalchemy.create_engine("sqlite://")
    with engine.begin() as connection:
        api.Base.metadata.create_all(connection)
        connection.exec_driver_sql("CREATE TABLE alembic_version (version_num VARCHAR(32) NOT NULL)")
        head = ScriptDirectory(dbutil.ALEMBIC_DIR).get_current_head()
        connection.exec_driver_sql("INSERT INTO alembic_version VALUES (?)", (head,))
    with closing(engine.raw_connection()) as raw:
        write_whole(path, raw.serialize())
    engine.dispose()
