"""What nbgrader's commands and formgrader's buttons do for a lab. Each calls the routine of warpbook's own command.

`app` is nbgrader's converter or exchange object. It has the options, and the log that the user is shown.
"""

import fnmatch
from pathlib import Path
from typing import Any

import nbformat
from traitlets import Bool
from traitlets.config import Configurable

from warpbook.course.gradebook.connection import opened
from warpbook.course.gradebook.releases import load_edition, released_labs
from warpbook.course.grading import batch
from warpbook.course.layout import Course
from warpbook.course.lms import collecting, exchange
from warpbook.course.master import read_master
from warpbook.course.policy.owners import holders_of, members_of, submitters_of
from warpbook.course.release.no_gpu import drop_gpu_points
from warpbook.course.release.publish import published_manifest, release
from warpbook.course.release.stubs import student_copy
from warpbook.course.release.wheel import write_install
from warpbook.errors import Error, UsageError
from warpbook.labformat.cells import Notebook
from warpbook.labformat.lab_files import lab_names, read_files, source_fingerprint
from warpbook.labformat.manifest import checksum
from warpbook.terminal import printable


class Assess(Configurable):
    """The settings of `nbgrader autograde` for labs."""

    sandbox = Bool(True, help="Whether students' code runs in a sandbox.").tag(config=True)


def generate(app: Any, course: Course, lab: str) -> None:
    """Do what `warpbook release` does, unless that would replace edits under source/."""
    if (course.root / "release" / lab).exists() and not app.force and _is_released(course, lab):
        app.log.info("release/%s exists. To build it again, add --force.", lab)
        return
    if lab not in lab_names(course.solutions):
        raise UsageError(
            f"source/{lab} was built from solutions/{lab}, which is gone. Put that back, or delete source/{lab}."
        )
    if edited := _edited_sources(course, lab):
        raise UsageError(
            f"source/{lab}/{edited[0]} was edited, but a lab is built from solutions/{lab}. "
            f"Make the change there, delete source/{lab}, and generate again. Nothing was changed."
        )
    released = release(course, lab)
    write_install(course.root / "release")
    app.log.info("Release %s of %s is in release/%s.", released.edition.number, lab, lab)
    for change in released.changes:
        app.log.info("%s.", change)
    for line in released.unchecked:
        app.log.warning("%s", line)
    if released.backup:
        app.log.info("What source/%s held is in %s.", lab, released.backup.relative_to(course.root))
    if released.is_new and submitters_of(course, lab):
        app.log.warning("Autograde the submissions again, to grade them by this release.")


def release_assignment(app: Any, course: Course, lab: str) -> None:
    """Put the lab in the exchange, as nbgrader does."""
    _require_released(course, lab)
    type(app).start(app)


def collect(app: Any, course: Course, lab: str) -> None:
    """Do what `warpbook collect` does: keep every upload, since one that was on time keeps its points."""
    _require_released(course, lab)
    with opened(course.gradebook) as database:
        batch.prepare(course, database, load_edition(database, lab))
    with exchange.through(app):
        done = collecting.collect(course, lab, None)
    app.log.info("Submissions of %s: %s new, %s collected before.", lab, len(done.new), len(done.known))
    for notice in done.notices:
        app.log.warning("%s", printable(notice))
    if done.unmatched:
        raise Error("\n".join(f"Not collected: {name}: {why}." for name, why in done.unmatched.items()))


def autograde(app: Any, course: Course, lab: str) -> None:
    """Do what `warpbook grade` does, one submission at a time."""
    owners = _owners(app, course, lab)
    with opened(course.gradebook) as database:
        for warning in batch.warnings_for(course, database, lab):
            app.log.warning("%s", printable(warning))
    # With no workers: one would run the caller's script again, and a script that drives nbgrader has no guard for that.
    options = batch.Options(force=app.force, sandbox=Assess(config=app.config).sandbox, in_process=True)
    results = batch.grade(course, lab, owners, options)
    faults = [f"{result.student} was not graded. {result.error}" for result in results if result.error]
    for row in batch.rows_of(course, lab, (result.student for result in results if not result.error)):
        if row.status == "unreadable":
            faults.append(" ".join([f"{row.student} has no grade, and is flagged.", *row.notes]))
            continue
        waiting = {"a GPU": row.pending_points, "a grader": row.unmarked_points}
        rest = "".join(f"; {points:g} wait for {what}" for what, points in waiting.items() if points)
        score = row.status if row.score is None else f"{row.score:g} of {row.max_score:g} points"
        app.log.info("%s", printable(" ".join([f"{row.student}: {score}{rest}.", *row.timing])))
        for note in row.notes:
            app.log.warning("%s", printable(f"{row.student}: {note}"))
    if faults:
        raise Error("\n".join(faults))


def generate_feedback(app: Any, course: Course, lab: str) -> None:
    """Put the marks in the feedback, as a second `warpbook grade` does. No student's code is run."""
    owners = _owners(app, course, lab)
    ready = _with_current_feedback(app, course, lab, owners)
    app.log.info("The feedback on %s is up to date for %s of %s.", lab, len(ready), len(owners))


def release_feedback(app: Any, course: Course, lab: str) -> None:
    """Send each student's page through the exchange, with the latest marks. One that is out of date stays behind."""
    students = []
    for owner in _with_current_feedback(app, course, lab, _owners(app, course, lab)):
        members = (name for name in members_of(course, lab, owner) if not _is_excluded(app, name))
        students += [name for name in members if _is_chosen(app, name) or _is_chosen(app, owner)]
    exchange.send_feedback(app, course, lab, students)


def _with_current_feedback(app: Any, course: Course, lab: str, owners: list[str]) -> list[str]:
    """Bring the pages up to date. Returns the owners who have one, and names the others."""
    stale = batch.refresh_feedback(course, lab, owners)
    if stale:
        message = f"Autograde these first, since they have no grade or it is out of date: {', '.join(stale)}."
        if stale == owners:
            raise UsageError(message)
        app.log.warning("%s", printable(message))
    return sorted(set(owners) - set(stale))


def _owners(app: Any, course: Course, lab: str) -> list[str]:
    """The students and teams that nbgrader's options select. A member stands for their team."""
    _require_released(course, lab)
    holders = {owner: holders_of(course, lab, owner) for owner in submitters_of(course, lab)}
    owners = [owner for owner, names in holders.items() if any(_is_chosen(app, name) for name in names)]
    if not owners:
        who = app.coursedir.student_id
        raise UsageError(f"{'Nobody has' if who in ('', '*') else f'{who} has not'} submitted {lab}.")
    return owners


def _is_chosen(app: Any, name: str) -> bool:
    asked, folded = (app.coursedir.student_id or "*").casefold(), name.casefold()
    return (folded == asked or fnmatch.fnmatchcase(folded, asked)) and not _is_excluded(app, name)


def _is_excluded(app: Any, name: str) -> bool:
    return name.casefold() in app.coursedir.student_id_exclude.casefold().split(",")


def _is_released(course: Course, lab: str) -> bool:
    with opened(course.gradebook) as database:
        return lab in released_labs(database)


def _require_released(course: Course, lab: str) -> None:
    if not _is_released(course, lab):
        raise UsageError(
            f"{lab} has not been generated in this course. Press Generate, or run `warpbook release {lab}`."
        )


def _edited_sources(course: Course, lab: str) -> list[str]:
    """The files of source/LAB that someone changed or added since it was built. Running the notebook is no edit."""
    source, name = course.root / "source" / lab, f"{lab}.ipynb"
    built = published_manifest(source)
    known = built.files if built else {}
    edited = [file for file, data in read_files(source).items() if known.get(file) != checksum(data)]
    edited += [path.name for path in sorted(source.glob("[!.]*.ipynb")) if path.name not in (name, *known)]
    if (source / name).is_file() and not (built and _is_as_built(course, lab, source / name, built.notebook)):
        edited.insert(0, name)
    return edited


def _is_as_built(course: Course, lab: str, path: Path, blank: Notebook) -> bool:
    """Whether the solved notebook is as it was built. Its solutions are compared while the lab's are the same."""
    try:
        found = nbformat.read(path, 4)
        if _texts(student_copy(found)) != _texts(blank):
            return False
    except (ValueError, RuntimeError, nbformat.ValidationError):
        return False
    with opened(course.gradebook) as database:
        last = load_edition(database, lab).sources if lab in released_labs(database) else None
    if last != source_fingerprint(course.solutions / lab):
        return True
    master = read_master(course.solutions / lab)
    usual = _texts(master)
    drop_gpu_points(master)  # the setting may have changed since
    return _texts(found)[1:] in (usual, _texts(master))  # a release adds the first cell


def _texts(notebook: Notebook) -> list[tuple[str, Any]]:
    """Each cell's text and points. JupyterLab adds an empty cell when the last one is run."""
    cells = (cell for cell in notebook["cells"] if cell["source"].strip())
    return [(cell["source"], cell["metadata"].get("nbgrader", {}).get("points")) for cell in cells]
