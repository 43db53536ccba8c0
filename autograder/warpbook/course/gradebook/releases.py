"""Released labs in the gradebook. Unlike nbgrader, this lets a lab's checks change after grading has begun."""

import json

from warpbook.course.gradebook.connection import VERSION, Database, ensure, parsed
from warpbook.course.gradebook.models import Edition
from warpbook.course.layout import Course
from warpbook.errors import UsageError
from warpbook.labformat.cells import Cell, points, role
from warpbook.labformat.lab_files import choose_lab, lab_names

_TABLES = {"GradeCell": "grade_cells", "SolutionCell": "solution_cells", "TaskCell": "task_cells"}
_TYPES = {
    "check": ("GradeCell",),
    "answer": ("SolutionCell",),
    "written": ("GradeCell", "SolutionCell"),
    "task": ("TaskCell",),
}
_RESTORE = """
UPDATE grade SET manual_score = (
    SELECT manual_score FROM warpbook_retired WHERE submitted_notebook = grade.notebook_id AND cell = :name
) WHERE cell_id = :id AND manual_score IS NULL
"""


def released_labs(database: Database) -> list[str]:
    return [lab for (lab,) in database.execute("SELECT lab FROM warpbook_edition ORDER BY lab")]


def choose_released(course: Course, database: Database, asked: str) -> str:
    released = released_labs(database)
    if asked not in (*released, *lab_names(course.solutions)) and asked in (
        path.name for path in course.root.glob("source/*/")
    ):
        raise UsageError(
            f"{asked} is an ordinary nbgrader assignment, so nbgrader's own commands collect and grade it. "
            f"Put each student's files in submitted/LOGIN/{asked}/, and run `nbgrader autograde {asked}`."
        )
    lab = choose_lab(asked, {*released, *lab_names(course.solutions)})
    if lab not in released:
        raise UsageError(f"{lab} has not been released in this course. Run `warpbook release {lab}` first.")
    return lab


def load_edition(database: Database, lab: str) -> Edition:
    row = database.execute("SELECT version, content FROM warpbook_edition WHERE lab = ?", (lab,)).fetchone()
    if row is None:
        raise UsageError(f"{lab} was not released by warpbook. Run `warpbook release {lab}` first.")
    return parsed(Edition, row[0], row[1], f"copy of {lab}")


def save_edition(database: Database, edition: Edition) -> None:
    """Make nbgrader's cells those of this edition, keeping every manual mark. Call it in a transaction."""
    row = (edition.lab, VERSION, edition.model_dump_json())
    database.execute("INSERT OR REPLACE INTO warpbook_edition VALUES (?, ?, ?)", row)
    _, notebook = lab_rows(database, edition.lab)
    kernelspec = json.dumps(edition.blank["metadata"]["kernelspec"])
    database.execute("UPDATE notebook SET kernelspec = ? WHERE id = ?", (kernelspec, notebook))

    cells = [cell for cell in edition.blank["cells"] if role(cell) != "lesson"]
    wanted = {(cell["id"], kind) for cell in cells for kind in _TYPES.get(role(cell), ())}
    stored = database.execute("SELECT id, name, type FROM base_cell WHERE notebook_id = ?", (notebook,)).fetchall()
    for identity, name, kind in stored:
        if (name, kind) not in wanted:
            _retire(database, identity, name, kind)
    database.execute("DELETE FROM source_cell WHERE notebook_id = ?", (notebook,))
    for cell in cells:
        _save_cell(database, notebook, cell)
    for (submitted,) in database.execute("SELECT id FROM submitted_notebook WHERE notebook_id = ?", (notebook,)):
        add_missing_marks(database, notebook, submitted)


def lab_rows(database: Database, lab: str) -> tuple[str, str]:
    """The ids of the lab's assignment and of its notebook."""
    course = ensure(database, "course", {"id": "default_course"})
    assignment = ensure(database, "assignment", {"name": lab}, course_id=course)
    return assignment, ensure(database, "notebook", {"name": lab, "assignment_id": assignment})


def add_missing_marks(database: Database, notebook: str, submitted: str) -> None:
    """Give a submission a grade and a comment for each cell that takes one, with any that an earlier release had."""
    retired = "SELECT cell, manual_score, extra_credit, manual_comment FROM warpbook_retired WHERE submitted_notebook=?"
    earlier = {name: rest for name, *rest in database.execute(retired, (submitted,))}
    cells = database.execute("SELECT id, name, type FROM base_cell WHERE notebook_id = ?", (notebook,)).fetchall()
    for identity, name, kind in cells:
        key = {"cell_id": identity, "notebook_id": submitted}
        manual, extra, comment = earlier.get(name, (None, None, None))
        if kind != "SolutionCell":
            ensure(database, "grade", key, manual_score=manual, extra_credit=extra, needs_manual_grade=True)
        if kind != "GradeCell":
            ensure(database, "comment", key, manual_comment=comment)


def _save_cell(database: Database, notebook: str, cell: Cell) -> None:
    marks, worth = cell["metadata"]["nbgrader"], points(cell)
    key = {"name": cell["id"], "notebook_id": notebook}
    text = {"source": cell["source"], "checksum": marks.get("checksum"), "locked": marks["locked"]}
    ensure(database, "source_cell", key, cell_type=cell["cell_type"], **text)
    for kind in _TYPES.get(role(cell), ()):
        identity, table = ensure(database, "base_cell", key | {"type": kind}), _TABLES[kind]
        if kind == "SolutionCell":
            ensure(database, table, {"id": identity})
            continue
        ensure(database, table, {"id": identity}, max_score=worth, cell_type=cell["cell_type"])
        (before,) = database.execute(f"SELECT max_score FROM {table} WHERE id = ?", (identity,)).fetchone()
        values = {"id": identity, "before": before, "worth": worth, "type": cell["cell_type"]}
        database.execute(f"UPDATE {table} SET max_score = :worth, cell_type = :type WHERE id = :id", values)
        if before and not worth and role(cell) == "check":  # a score out of points that are gone would be extra credit
            _set_aside(database, "grade", ("manual_score",), identity, cell["id"])
            database.execute("UPDATE grade SET manual_score = NULL WHERE cell_id = :id", values)
        elif worth and not before and role(cell) == "check":
            database.execute(_RESTORE, values | {"name": cell["id"]})
        if before != worth:
            # An automatic score keeps its share; from 0 points it becomes null. A manual mark waits for review.
            database.execute(
                "UPDATE grade SET auto_score = round(auto_score / :before * :worth, 6), needs_manual_grade = "
                "needs_manual_grade OR manual_score IS NOT NULL OR :before = 0 WHERE cell_id = :id",
                values,
            )


def _retire(database: Database, identity: str, name: str, kind: str) -> None:
    """Remove a cell. What graders gave for it is set aside, and comes back if the cell does."""
    for table, columns in (("grade", ("manual_score", "extra_credit")), ("comment", ("manual_comment",))):
        _set_aside(database, table, columns, identity, name)
        database.execute(f"DELETE FROM {table} WHERE cell_id = ?", (identity,))
    for table in (_TABLES[kind], "base_cell"):
        database.execute(f"DELETE FROM {table} WHERE id = ?", (identity,))


def _set_aside(database: Database, table: str, columns: tuple[str, ...], identity: str, name: str) -> None:
    listed = ", ".join(columns)
    database.execute(
        f"INSERT INTO warpbook_retired (submitted_notebook, cell, version, {listed}) "
        f"SELECT notebook_id, ?, ?, {listed} FROM {table} WHERE cell_id = ? ON CONFLICT (submitted_notebook, cell) "
        f"DO UPDATE SET {', '.join(f'{column} = excluded.{column}' for column in columns)}",
        (name, VERSION, identity),
    )
