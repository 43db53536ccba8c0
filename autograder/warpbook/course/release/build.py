"""Build what students open, labs/LAB, from its source. Run as `python -m warpbook.course.release.build [LAB...]`."""

import re
import sys
import tempfile
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import nbformat
from nbformat import NotebookNode

from warpbook import bundled
from warpbook.compiler.cards import card_files
from warpbook.course.master import read_master
from warpbook.course.release.first_cell import first_cell
from warpbook.course.release.no_gpu import drop_gpu_points
from warpbook.course.release.stubs import student_copy
from warpbook.errors import Error, UsageError
from warpbook.files import write_whole
from warpbook.judge.lab import check_call, load_lab, same_expected, write_expected
from warpbook.labformat.cells import role
from warpbook.labformat.lab_files import EXPECTED, choose_lab, is_hidden, lab_names, read_files, student_files

__all__ = ["Workbook", "build", "read_master", "student_copy", "write_lab"]


@dataclass(frozen=True)
class Workbook:
    name: str
    master: NotebookNode  # solved
    blank: NotebookNode  # the students' copy
    student_files: dict[str, bytes]  # what lies beside their notebook
    grading_files: dict[str, bytes]  # hidden.py among them

    @property
    def given(self) -> tuple[str, ...]:
        """The names of the grading files that students get."""
        return tuple(sorted(self.grading_files.keys() & self.student_files.keys()))


def build(
    folder: Path, earlier: Path | None = None, address: str = "", cards: Path | None = None, gpu_points: bool = True
) -> Workbook:
    """Validate a lab and make the students' copy. An `earlier` build's stored outputs are kept if they still hold.

    The cards in the folder `cards` are put beside the notebook.
    """
    folder = Path(folder).resolve()
    master = read_master(folder)
    files = (card_files(cards) if cards else {}) | read_files(folder)
    if faults := [*_check_faults(folder, master), *_leaks(folder, files)]:
        raise UsageError("\n".join(faults))
    if not gpu_points:
        drop_gpu_points(master)
    blank = student_copy(master)
    solved_text, given_text = ("\n".join(cell.source for cell in notebook.cells) for notebook in (master, blank))
    for name in files:
        if is_hidden(name) and name != "hidden.py" and re.search(rf"[(\"']{re.escape(name)}", given_text):
            raise UsageError(f'The lesson uses {folder / name}, but students get no file named "hidden...". Rename it.')
    given = student_files(files, given_text, solved_text)
    for notebook in (master, blank):
        notebook.cells.insert(0, nbformat.from_dict(first_cell(folder.name, address)))
    return Workbook(folder.name, master, blank, given | _stored_outputs(folder, earlier), files)


def notebook_bytes(notebook: NotebookNode) -> bytes:
    return f"{nbformat.writes(notebook)}\n".encode()


def write_lab(folder: Path, target: Path) -> list[str]:
    """Make `target` hold the students' copy of the lab and nothing else. Returns the names of the files changed."""
    workbook = build(folder, earlier=target)
    files = workbook.student_files | {f"{workbook.name}.ipynb": notebook_bytes(workbook.blank)}
    changed = sorted(set(read_files(target)) - set(files))
    for name in changed:
        (target / name).unlink()
    for name, data in files.items():
        path = target / name
        if not path.is_file() or path.read_bytes() != data:
            write_whole(path, data)
            changed.append(name)
    return changed


def _check_faults(folder: Path, master: NotebookNode) -> Iterator[str]:
    source = folder / f"{folder.name}.md"
    exercises = load_lab(folder, hidden=True).exercises
    ids = {cell.id for cell in master.cells}
    for cell in master.cells:
        if role(cell) != "check":
            continue
        call = check_call(cell.source)
        if call is None:
            yield (
                f'{source}, cell {cell.id}: a test cell holds exactly one warpbook.check("NAME", variable, ...) '
                "with plain variable names. Move other code to a cell above it."
            )
        elif cell.id != f"check-{call[0]}":
            yield f"{source}, cell {cell.id}: it checks {call[0]!r}, so its grade id must be check-{call[0]}."
        elif call[0] not in exercises:
            yield f"{source}, cell {cell.id}: exercises.py has no {call[0]!r}. It has: {', '.join(exercises)}."
    checks = {cell.id for cell in master.cells if role(cell) == "check"}
    for name in exercises:
        if f"check-{name}" not in checks:
            advice = "Give it `grade: true` and points" if f"check-{name}" in ids else "Add one with that grade id"
            yield f"{source}: the exercise {name!r} has no test cell check-{name}. {advice}."


def _leaks(folder: Path, files: dict[str, bytes]) -> Iterator[str]:
    for name, data in files.items():
        if not is_hidden(name) and (b"BEGIN SOLUTION" in data or b"BEGIN MARK SCHEME" in data):
            yield (
                f"{folder / name} holds a solution, and students would get this file as it is. "
                'Move it out of the lab\'s folder, or start its name with "hidden".'
            )


def _stored_outputs(folder: Path, earlier: Path | None) -> dict[str, bytes]:
    with tempfile.TemporaryDirectory() as scratch:
        write_expected(folder, Path(scratch))
        stored = Path(scratch, EXPECTED)
        if not stored.exists():
            return {}
        # Rounding differs between machines, and that is no reason to change a file.
        if earlier and (earlier / EXPECTED).is_file() and same_expected(stored, earlier / EXPECTED):
            stored = earlier / EXPECTED
        return {EXPECTED: stored.read_bytes()}


def main(arguments: list[str]) -> int:
    known = lab_names(bundled.SOLUTIONS)
    status = 0
    for asked in arguments or known:
        try:
            name = choose_lab(asked, known)
            changed = write_lab(bundled.SOLUTIONS / name, bundled.SOLUTIONS.parent / "labs" / name)
            print(f"labs/{name}: {'wrote ' + ', '.join(changed) if changed else 'up to date'}")
        except Error as error:
            print(error, file=sys.stderr)
            status = 1
    return status


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
