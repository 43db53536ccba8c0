"""Students' grades in the gradebook: nbgrader's scores and comments, and warpbook's record beside them."""

import json
from dataclasses import dataclass
from datetime import datetime, timedelta

from warpbook.course.gradebook.connection import VERSION, Database, ensure, parsed, transaction
from warpbook.course.gradebook.models import Edition, Mark, Record, Standing
from warpbook.course.gradebook.releases import add_missing_marks, lab_rows
from warpbook.labformat.cells import Cell, points, role

# CROSS JOIN fixes SQLite's order of tables, so that each step finds its row by one of nbgrader's unique keys.
# Left to itself, it goes through the whole class.
_SUBMISSION = """
SELECT submitted_notebook.id, notebook.id, timestamp FROM assignment
CROSS JOIN notebook ON notebook.name = :lab AND notebook.assignment_id = assignment.id
CROSS JOIN submitted_assignment ON submitted_assignment.assignment_id = assignment.id AND student_id = :student
CROSS JOIN submitted_notebook
    ON submitted_notebook.notebook_id = notebook.id AND submitted_notebook.assignment_id = submitted_assignment.id
WHERE assignment.name = :lab
"""
_MARKS = """
SELECT name, coalesce(grade_cells.max_score, task_cells.max_score), auto_score, manual_score, extra_credit,
    needs_manual_grade
FROM base_cell CROSS JOIN grade ON grade.cell_id = base_cell.id AND grade.notebook_id = :submitted
LEFT JOIN grade_cells ON grade_cells.id = base_cell.id LEFT JOIN task_cells ON task_cells.id = base_cell.id
WHERE base_cell.notebook_id = :notebook ORDER BY name
"""
_COMMENTS = """
SELECT name, coalesce(manual_comment, auto_comment)
FROM base_cell CROSS JOIN comment ON comment.cell_id = base_cell.id AND comment.notebook_id = :submitted
WHERE base_cell.notebook_id = :notebook ORDER BY name
"""
# Written answers and tasks that are worth no points. Unlike a check, each has a cell that takes a comment.
_BONUS_CELLS = """
SELECT scored.id FROM base_cell AS scored JOIN base_cell AS commented USING (name, notebook_id)
LEFT JOIN grade_cells ON grade_cells.id = scored.id LEFT JOIN task_cells ON task_cells.id = scored.id
WHERE scored.notebook_id = :notebook AND commented.type != 'GradeCell'
    AND coalesce(grade_cells.max_score, task_cells.max_score) = 0
"""
_WAITING = """
SELECT submitted_notebook.id, student_id FROM assignment
CROSS JOIN notebook ON notebook.name = :lab AND notebook.assignment_id = assignment.id
CROSS JOIN base_cell ON base_cell.name = :cell AND base_cell.notebook_id = notebook.id
CROSS JOIN grade ON grade.cell_id = base_cell.id AND needs_manual_grade
CROSS JOIN submitted_notebook ON submitted_notebook.id = grade.notebook_id AND submitted_notebook.id != :after
CROSS JOIN submitted_assignment ON submitted_assignment.id = submitted_notebook.assignment_id
WHERE assignment.name = :lab ORDER BY submitted_notebook.id < :after, submitted_notebook.id
"""
_THE_CELL = (
    "notebook_id = :submitted AND cell_id IN (SELECT id FROM base_cell WHERE name = :cell AND notebook_id = :notebook)"
)


@dataclass(frozen=True)
class Student:
    id: str
    first_name: str | None = None
    last_name: str | None = None
    email: str | None = None


def students(database: Database) -> list[Student]:
    return [Student(*row) for row in database.execute("SELECT id, first_name, last_name, email FROM student")]


def load_standing(database: Database, lab: str, student: str) -> Standing | None:
    """Read one student's marks, comments and record. None if there is no such submission."""
    key = {"lab": lab, "student": student}
    submission = database.execute(_SUBMISSION, key).fetchone()
    if submission is None:
        return None
    submitted, notebook, time = submission
    ids = {"submitted": submitted, "notebook": notebook}
    comments, marks = dict(database.execute(_COMMENTS, ids).fetchall()), {}
    for name, worth, auto, manual, extra, needs_grader in database.execute(_MARKS, ids):
        if not worth and name in comments and manual is None and extra is not None:  # see save_bonus_marks
            manual, needs_grader = 0.0, False
        marks[name] = Mark(worth, auto, manual, extra, bool(needs_grader))
    query = "SELECT version, content FROM warpbook_record WHERE lab = :lab AND student = :student"
    record = None
    if row := database.execute(query, key).fetchone():
        record = parsed(Record, row[0], row[1], f"record of {student}'s {lab}")
    written = {name: comment for name, comment in comments.items() if comment}
    return Standing(marks, written, time and datetime.fromisoformat(time), record)


def formgrader_entry(database: Database, lab: str, student: str) -> tuple[str, bool]:
    """Return the id by which formgrader knows a graded submission, and whether it is flagged there."""
    submitted = database.execute(_SUBMISSION, {"lab": lab, "student": student}).fetchone()[0]
    (flagged,) = database.execute("SELECT flagged FROM submitted_notebook WHERE id = ?", (submitted,)).fetchone()
    return submitted, bool(flagged)


def waiting_for_mark(database: Database, lab: str, cell: str, after: str) -> list[tuple[str, str]]:
    """List the id and owner of each other submission whose cell needs a grader, in order of id from `after` on."""
    return database.execute(_WAITING, {"lab": lab, "cell": cell, "after": after}).fetchall()


def save_grade(database: Database, edition: Edition, student: str, timestamp: datetime | None, record: Record) -> None:
    """Replace all that is automatic, and nothing that a grader gave. Call it in a transaction."""
    assignment, notebook = lab_rows(database, edition.lab)
    ensure(database, "student", {"id": student})
    submission = ensure(database, "submitted_assignment", {"assignment_id": assignment, "student_id": student})
    key = {"notebook_id": notebook, "assignment_id": submission}
    submitted = ensure(database, "submitted_notebook", key, flagged=False)
    restored = _restore_marks(database, edition.lab, student, submitted)
    add_missing_marks(database, notebook, submitted)
    if restored:
        query = "UPDATE grade SET needs_manual_grade = 0 WHERE notebook_id = ? AND manual_score IS NOT NULL"
        database.execute(query, (submitted,))
    save_bonus_marks(database, edition.lab, student)
    before = load_standing(database, edition.lab, student)
    assert before is not None

    moment = timestamp and timestamp.isoformat(" ", "microseconds")
    database.execute("UPDATE submitted_assignment SET timestamp = ? WHERE id = ?", (moment, submission))
    if _causes(record) != _causes(before.record):  # otherwise the flag is as a grader left it
        database.execute("UPDATE submitted_notebook SET flagged = ? WHERE id = ?", (bool(_causes(record)), submitted))
    for cell in edition.scored:
        auto, mark = auto_score(cell, record), before.marks[cell["id"]]
        values = {"submitted": submitted, "notebook": notebook, "cell": cell["id"], "auto": auto}
        values["needs"] = auto is None if mark.manual is None else _needs_review(cell["id"], mark, before, record)
        database.execute(f"UPDATE grade SET auto_score = :auto, needs_manual_grade = :needs WHERE {_THE_CELL}", values)
        values["comment"] = "No response." if role(cell) == "written" and auto is not None else None
        database.execute(f"UPDATE comment SET auto_comment = :comment WHERE {_THE_CELL}", values)
    row = (edition.lab, student, VERSION, record.model_dump_json())
    database.execute("INSERT OR REPLACE INTO warpbook_record VALUES (?, ?, ?, ?)", row)


def set_manual_mark(database: Database, lab: str, student: str, cell: str, score: float, comment: str) -> None:
    """Enter a score and a comment as formgrader does, on a graded submission. Call it in a transaction."""
    submitted, notebook, _ = database.execute(_SUBMISSION, {"lab": lab, "student": student}).fetchone()
    values = {"submitted": submitted, "notebook": notebook, "cell": cell, "score": score, "comment": comment}
    database.execute(f"UPDATE grade SET manual_score = :score, needs_manual_grade = 0 WHERE {_THE_CELL}", values)
    database.execute(f"UPDATE comment SET manual_comment = :comment WHERE {_THE_CELL}", values)


def save_bonus_marks(database: Database, lab: str, student: str | None = None) -> None:
    """Fill in the score of 0 where a bonus has extra credit alone, for one student or for all.

    A cell that is worth no points has nothing else to mark, but nbgrader counts no extra credit beside an empty score.
    """
    query = (
        "UPDATE grade SET manual_score = 0, needs_manual_grade = 0 "
        f"WHERE manual_score IS NULL AND extra_credit IS NOT NULL AND cell_id IN ({_BONUS_CELLS})"
    )
    if student is None:
        database.execute(query, {"notebook": lab_rows(database, lab)[1]})
    else:
        submitted, notebook, _ = database.execute(_SUBMISSION, {"lab": lab, "student": student}).fetchone()
        database.execute(f"{query} AND notebook_id = :submitted", {"notebook": notebook, "submitted": submitted})


def save_lateness(
    database: Database,
    lab: str,
    student: str,
    extension: timedelta | None,
    penalty: float | None,
    waiting: dict[str, bool],
) -> None:
    """Store an extension, a penalty, and which unmarked cells are `waiting`. Call it in a transaction."""
    submitted, notebook, _ = database.execute(_SUBMISSION, {"lab": lab, "student": student}).fetchone()
    # SQLAlchemy stores a length of time as a date that long after 1970 began.
    interval = (datetime(1970, 1, 1) + extension).isoformat(" ", "microseconds") if extension else None
    assignment = "SELECT assignment_id FROM submitted_notebook WHERE id = ?"
    database.execute(f"UPDATE submitted_assignment SET extension = ? WHERE id = ({assignment})", (interval, submitted))
    database.execute("UPDATE submitted_notebook SET late_submission_penalty = ? WHERE id = ?", (penalty, submitted))
    key = {"submitted": submitted, "notebook": notebook}
    database.executemany(
        f"UPDATE grade SET needs_manual_grade = :needs WHERE manual_score IS NULL AND {_THE_CELL}",
        [key | {"cell": cell, "needs": needs} for cell, needs in waiting.items()],
    )


def marked_under_other_dates(database: Database, lab: str, student: str, standing: Standing) -> list[str]:
    """The marked cells for which formgrader shows another share of a late change than today's dates give."""
    row = database.execute("SELECT shares FROM warpbook_shown WHERE lab = ? AND student = ?", (lab, student)).fetchone()
    shown, shares = json.loads(row[0]) if row else standing.timing.shares, standing.timing.shares
    return [
        cell for cell, mark in standing.marks.items() if mark.manual is not None and shown.get(cell) != shares.get(cell)
    ]


def save_shown_shares(database: Database, lab: str, student: str, standing: Standing) -> None:
    """Note the shares that formgrader is about to show, and ask for a review of marks that were given under others."""
    key, shares = {"lab": lab, "student": student}, json.dumps(standing.timing.shares, sort_keys=True)
    query = "SELECT shares FROM warpbook_shown WHERE lab = :lab AND student = :student"
    if database.execute(query, key).fetchone() == (shares,):
        return
    with transaction(database):
        cells = {"submitted": database.execute(_SUBMISSION, key).fetchone()[0], "notebook": lab_rows(database, lab)[1]}
        for cell in marked_under_other_dates(database, lab, student, standing):
            database.execute(f"UPDATE grade SET needs_manual_grade = 1 WHERE {_THE_CELL}", cells | {"cell": cell})
        database.execute("INSERT OR REPLACE INTO warpbook_shown VALUES (?, ?, ?)", (lab, student, shares))


def auto_score(cell: Cell, record: Record) -> float | None:
    """A cell's automatic score, or None while it waits for a GPU, a grader or a notebook that can be read."""
    if record.problem or cell["id"] in record.answers:
        return None
    if role(cell) != "check":
        return 0.0  # left blank
    verdict, worth = record.verdicts[cell["id"]], points(cell) or 0.0
    return None if verdict.status == "needs-gpu" and worth else min(round(verdict.credit * worth, 6), worth)


def _restore_marks(database: Database, lab: str, student: str, submitted: str) -> bool:
    """Set aside for this submission the marks that went when nbgrader removed the student. False if there are none."""
    restored = database.execute(
        "INSERT OR IGNORE INTO warpbook_retired SELECT ?, cell, ?, manual_score, extra_credit, manual_comment "
        "FROM warpbook_removed WHERE lab = ? AND student = ? AND submitted_notebook != ?",
        (submitted, VERSION, lab, student, submitted),
    )
    database.execute("DELETE FROM warpbook_removed WHERE lab = ? AND student = ?", (lab, student))
    return restored.rowcount > 0


def _needs_review(cell: str, mark: Mark, before: Standing, record: Record) -> bool:
    """A manual mark stays, but a grader is asked to look again if what it was given for has changed."""
    if mark.needs_grader or before.record is None:
        return mark.needs_grader
    old, new = before.record.verdicts.get(cell), record.verdicts.get(cell)
    return before.record.answers.get(cell) != record.answers.get(cell) or (old and old.credit) != (new and new.credit)


def _causes(record: Record | None) -> tuple[str, ...]:
    return tuple(filter(None, (record.problem, *record.flags))) if record else ()
