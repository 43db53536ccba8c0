"""Release a lab: check it, build it beside the last release, and swap the folders and gradebook cells together."""

import json
import shutil
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from pathlib import Path

from warpbook.course.gradebook.connection import opened, transaction
from warpbook.course.gradebook.models import Edition
from warpbook.course.gradebook.releases import load_edition, released_labs, save_edition
from warpbook.course.layout import Course
from warpbook.course.release.build import Workbook, notebook_bytes
from warpbook.course.release.validation import build_lab, require_valid, unchecked_lines
from warpbook.course.setup.git import require_no_solutions
from warpbook.errors import Error
from warpbook.files import write_whole, writing
from warpbook.labformat.cells import digest, points
from warpbook.labformat.lab_files import PRIVATE, is_stray, source_fingerprint
from warpbook.labformat.manifest import MANIFEST, Manifest, checksum, read_manifest
from warpbook.labformat.submission import read_folder
from warpbook.student.update.released import dated, released_at


@dataclass(frozen=True)
class Released:
    edition: Edition
    folder: Path
    is_new: bool  # False if it is the same as the last release
    changes: tuple[str, ...]  # to the points, since the last release
    backup: Path | None = None  # of the notebook under source/, if someone had edited it there
    unchecked: tuple[str, ...] = ()  # sentences that name the exercises which this machine could not check


def release(course: Course, lab: str, note: str = "") -> Released:
    """Release a lab. One that is broken raises BrokenLab, and nothing changes."""
    source, target = course.root / "source" / lab, course.root / "release" / lab
    require_no_solutions(course.root, course.settings.address)
    sources = source_fingerprint(course.solutions / lab)
    workbook = build_lab(course, lab)
    unchecked = tuple(unchecked_lines(require_valid(course, workbook)))  # before the lock, so that grading goes on
    with course.locked(lab), opened(course.gradebook) as database:
        last = load_edition(database, lab) if lab in released_labs(database) else None
        # A clone has the folders and no gradebook, and either may come from a backup: the longer history counts.
        published = published_manifest(target, source)
        notes = max(published.notes if published else (), last.notes if last else (), key=len)
        edition = Edition(
            lab=lab,
            notes=notes,
            blank=json.loads(json.dumps(workbook.blank)),
            files=workbook.grading_files,
            given=workbook.given,
            sources=sources,
        )
        is_new = (
            not notes
            or note not in ("", notes[-1])
            or (last is not None and last.fingerprint() != edition.fingerprint())
            or (published is not None and not _gives_the_same(published, _manifest(edition, workbook)))
        )
        if is_new:
            edition = edition.model_copy(update={"notes": (*notes, note)})
        if published and published.notes == edition.notes:
            manifest = published
        else:
            manifest = dated(_manifest(edition, workbook), _time_after(published))

        # nbgrader copies all of source/LAB to students but the notebook, so it holds their files and no others.
        files = workbook.student_files | {MANIFEST: manifest.as_file()}
        scratch = course.root / PRIVATE / f"releasing-{lab}"
        with writing(target), _scratch(scratch):
            backup = _keep_edits(course, lab, notebook_bytes(workbook.master))
            _fill(scratch / "source", files | {f"{lab}.ipynb": notebook_bytes(workbook.master)})
            _fill(scratch / "release", files | {f"{lab}.ipynb": notebook_bytes(workbook.blank)})
            with ExitStack() as swaps, transaction(database):  # a failed commit swaps the folders back
                save_edition(database, edition)
                swaps.enter_context(_swapped(scratch / "source", source))
                swaps.enter_context(_swapped(scratch / "release", target))
    return Released(edition, target, is_new, tuple(_changes(last, edition)) if last else (), backup, unchecked)


def published_manifest(*folders: Path) -> Manifest | None:
    """Return the manifest from the first of a lab's folders that has an undamaged one."""
    for folder in folders:
        with suppress(Error, OSError):  # damaged, as by a conflict in git; the release writes it anew
            if (manifest := read_manifest(folder / MANIFEST)) and manifest.lab == folder.name:
                return manifest
    return None


def _gives_the_same(published: Manifest, new: Manifest) -> bool:
    return (dated(published, None).notebook, published.files) == (new.notebook, new.files)


def _time_after(published: Manifest | None) -> datetime:
    """Return the time of a new release: now, or just after the last one if that was made on a faster clock."""
    now, before = datetime.now(UTC), released_at(published) if published else None
    return max(now, before + timedelta(microseconds=1)) if before else now


def _keep_edits(course: Course, lab: str, master: bytes) -> Path | None:
    """Back up what was edited or added in source/LAB, which a release writes anew. Returns where that went."""
    path, built = course.root / "source" / lab / f"{lab}.ipynb", course.root / PRIVATE / "built" / lab
    backup = None
    if path.is_file() and (found := path.read_bytes()) != master and not (built / digest(found)).exists():
        backup = course.root / ".backups" / f"{lab}-{digest(found)[:8]}.ipynb"
        write_whole(backup, found)
    write_whole(built / digest(master), b"")
    known = manifest.files if (manifest := published_manifest(path.parent)) else {}
    for name, data in (read_folder(path.parent) if path.parent.is_dir() else {}).items():
        if name != path.name and not is_stray(name) and known.get(name) != checksum(data):
            backup = course.root / ".backups"
            write_whole(backup / f"{lab}-{digest(data)[:8]}" / name, data)
    return backup


def _manifest(edition: Edition, workbook: Workbook) -> Manifest:
    files = {name: checksum(data) for name, data in sorted(workbook.student_files.items())}
    return Manifest(lab=edition.lab, release=edition.number, notes=edition.notes, notebook=edition.blank, files=files)


def _changes(last: Edition, edition: Edition) -> Iterator[str]:
    before, now = ({cell["id"]: points(cell) for cell in each.scored} for each in (last, edition))
    for cell in before | now:
        if cell not in now:
            yield f"{cell} is removed; any manual marks for it are set aside, and return if it does"
        elif cell not in before:
            yield f"{cell} is new, with {now[cell]:g} points"
        elif before[cell] and not now[cell] and cell.startswith("check-"):
            yield f"{cell} has no points now; any manual scores for it are set aside, and return if its points do"
        elif before[cell] != now[cell]:
            yield f"{cell} has {now[cell]:g} points in place of {before[cell]:g}"


def _fill(folder: Path, files: dict[str, bytes]) -> None:
    for name, data in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(data)


@contextmanager
def _scratch(folder: Path) -> Iterator[None]:
    shutil.rmtree(folder, ignore_errors=True)
    try:
        yield
    finally:
        shutil.rmtree(folder, ignore_errors=True)


@contextmanager
def _swapped(new: Path, target: Path) -> Iterator[None]:
    """Put `new` in the place of `target`, and undo that if the block fails."""
    old = new.with_name(f"{new.name}-before")
    target.parent.mkdir(exist_ok=True)
    with ExitStack() as undo:
        if target.exists():
            shutil.move(target, old)
            undo.callback(shutil.move, old, target)
        shutil.move(new, target)
        undo.callback(shutil.move, target, new)
        yield
        undo.pop_all()
