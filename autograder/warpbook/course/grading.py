"""Grade a lab's submissions: workers assess them, and this one process writes the gradebook and the files."""

import json
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass
from typing import Literal

from warpbook.course import feedback
from warpbook.course.assessment import Assessed, Entry, Terms, assess
from warpbook.course.cells import Notebook
from warpbook.course.database import Database, opened, transaction
from warpbook.course.editions import load_edition
from warpbook.course.gradebook import load_standing, save_grade
from warpbook.course.layout import Course, write_whole, writing
from warpbook.course.policy.history import latest
from warpbook.course.records import Edition, Record, Standing
from warpbook.course.submissions import STAMPS, Submission
from warpbook.cuda.driver import cards
from warpbook.errors import Error, MachineError
from warpbook.jobs.workers import run_all
from warpbook.judge.sandbox import probe


@dataclass(frozen=True)
class Options:
    jobs: int | None = None
    scheduler: str | None = None
    force: bool = False
    sandbox: bool = True


@dataclass(frozen=True)
class Result:
    student: str
    action: Literal["graded", "unchanged", "failed"]
    error: str = ""  # of the machine, or of warpbook; the gradebook is as it was


def grade(
    course: Course,
    lab: str,
    students: Sequence[str],
    options: Options,
    report: Callable[[Result], None] = lambda result: None,
) -> list[Result]:
    """Raises MachineError if the course cannot be written. What was graded until then stays."""
    if options.sandbox and options.scheduler is None:  # on a cluster, each worker looks for its own
        require_sandbox()
    may_have_gpu = options.scheduler is not None or bool(cards())
    results: list[Result] = []

    def finish(result: Result) -> None:
        results.append(result)
        report(result)

    with course.locked(lab), opened(course.gradebook) as database:
        terms = Terms.of(course, load_edition(database, lab), options.sandbox)

        def entries() -> Iterator[Entry]:
            for student in dict.fromkeys(course.settings.owner(lab, name) for name in students):
                try:
                    submission = latest(course, lab, student)
                except MachineError as error:
                    finish(Result(student, "failed", str(error)))
                    continue
                standing = load_standing(database, lab, student)
                record = standing.record if standing else None
                due = options.force or record is None or (record.wants_gpu and may_have_gpu)
                if standing and not due and _stands(course, terms, submission, standing):
                    finish(Result(student, "unchanged"))
                else:
                    yield Entry(terms, submission, record)

        with closing(run_all(assess, entries(), jobs=options.jobs, scheduler=options.scheduler)) as finished:
            for entry, assessed in finished:
                student = entry.submission.student
                if isinstance(assessed, Exception):
                    finish(Result(student, "failed", _described(assessed)))
                else:
                    store(course, database, terms.edition, entry.submission, assessed)
                    finish(Result(student, "graded"))
    return sorted(results, key=lambda result: result.student)


def require_sandbox() -> None:
    found = probe()
    if found.kind is None:
        raise MachineError(f"Nothing is graded without a sandbox. {found.problem}")


def store(course: Course, database: Database, edition: Edition, submission: Submission, assessed: Assessed) -> None:
    """The transaction decides. Each file names the record that it shows, so a rerun mends any that was left behind."""
    student, lab = submission.student, edition.lab
    notebook, page = course.autograded(student, lab), course.feedback(student, lab)
    with writing(notebook):
        page.unlink(missing_ok=True)  # no earlier score may stand under this submission's time
        if assessed.notebook is None:
            notebook.unlink(missing_ok=True)
        else:
            write_whole(notebook, assessed.notebook)
    with transaction(database):
        save_grade(database, edition, student, submission.timestamp(), assessed.record)
        standing = load_standing(database, lab, student)
    assert standing is not None
    _write_feedback(course, edition, submission, standing, assessed.rendered)


def _stands(course: Course, terms: Terms, submission: Submission, standing: Standing) -> bool:
    """Whether the earlier grade still holds. If so, its feedback is brought up to date with the marks."""
    record, student, lab = standing.record, submission.student, terms.edition.lab
    if record is None or record.basis != terms.basis(submission):
        return False
    if any(standing.state(cell) == "not graded" for cell in standing.marks) and not record.problem:
        return False  # a check was taken out of the lab and put back
    notebook = None if record.problem else _autograded(course, student, lab, record)
    if notebook is None and not record.problem:
        return False
    if not feedback.is_current(course.feedback(student, lab), standing):
        rendered = feedback.render_cells(notebook, record) if notebook else ()
        _write_feedback(course, terms.edition, submission, standing, rendered)
    return True


def _autograded(course: Course, student: str, lab: str, record: Record) -> Notebook | None:
    try:
        notebook: Notebook = json.loads(course.autograded(student, lab).read_bytes())
        return notebook if notebook["metadata"]["warpbook"]["record"] == record.fingerprint() else None
    except (OSError, ValueError, LookupError, TypeError):
        return None


def _write_feedback(
    course: Course, edition: Edition, submission: Submission, standing: Standing, rendered: Sequence[tuple[str, str]]
) -> None:
    student, lab = submission.student, edition.lab
    page = course.feedback(student, lab)
    for folder in (course.autograded(student, lab).parent, page.parent):
        for name in STAMPS:
            if name in submission.stamps:
                write_whole(folder / name, submission.stamps[name])
            else:
                with writing(folder / name):
                    (folder / name).unlink(missing_ok=True)
    write_whole(page, feedback.page(edition, student, standing, rendered).encode())


def _described(error: Exception) -> str:
    if isinstance(error, Error):
        return str(error)
    return "\n".join([f"A fault in warpbook, worth reporting: {error!r}", *getattr(error, "__notes__", ())])
