"""A lab for a course that has no GPU to grade on. What needs one stays in the lesson, and has no points."""

import nbformat
from nbformat import NotebookNode

from warpbook.labformat.cells import RANKING, lesson_id, points, role

_NO_RANKING = "The ranking has no points in this course."


def drop_gpu_points(master: NotebookNode) -> None:
    """Make the checks that need a GPU optional, take out the ranking's task, and say so near the top."""
    checks = [cell for cell in master.cells if role(cell) == "check" and cell.id.endswith("-gpu") and points(cell)]
    ranked = any(cell.id == RANKING and role(cell) == "task" for cell in master.cells)
    if not checks and not ranked:
        return
    for cell in checks:
        cell.metadata.nbgrader.points = 0
    if ranked:
        master.cells = [_text(_NO_RANKING) if cell.id == RANKING else cell for cell in master.cells]
    total, names = sum(points(cell) or 0 for cell in master.cells), (cell.id.removeprefix("check-") for cell in checks)
    notice = (
        f"**In this course the lab has {total:g} points, and none of them needs a GPU.** Where the lesson counts "
        "out of other points, or says that some are pending or come from a ranking, that does not apply."
    )
    if checks:
        notice += f" These checks are optional, and have no points: {', '.join(f'`{name}`' for name in names)}."
    first_text = next((place for place, cell in enumerate(master.cells) if cell.cell_type == "markdown"), -1)
    master.cells.insert(first_text + 1, _text(notice))


def _text(source: str) -> NotebookNode:
    cell: NotebookNode = nbformat.from_dict(
        {"cell_type": "markdown", "id": lesson_id(source), "metadata": {}, "source": source}
    )
    return cell
