"""A worker's part of grading: find, repair, run and render one submission. It touches no file of the course."""

import json
from dataclasses import dataclass

from warpbook import __version__
from warpbook.course.feedback.notebook import present
from warpbook.course.feedback.page import render_cells
from warpbook.course.gradebook.models import Basis, Edition, Record
from warpbook.course.layout import Course
from warpbook.course.policy import pseudonyms
from warpbook.course.safe_html import IMAGE_TYPES, Images
from warpbook.jobs.job import Job, Limits
from warpbook.jobs.run import WITHHELD
from warpbook.jobs.submission import run_submission
from warpbook.judge.verdict import Verdict
from warpbook.labformat.cells import RANKING, digest, is_own, points, role
from warpbook.labformat.parse import Unreadable, text
from warpbook.labformat.repair import Repaired
from warpbook.labformat.submission import Submission


@dataclass(frozen=True)
class Terms:
    """What is the same for every submission of a lab."""

    edition: Edition
    seed: bytes
    limits: Limits
    sandbox: bool
    root: str  # the course's folder, for the sandbox to hide

    @classmethod
    def of(cls, course: Course, edition: Edition, sandbox: bool) -> "Terms":
        return cls(edition, course.seed(), course.settings.limits, sandbox, str(course.root))

    @property
    def job(self) -> Job:
        """The lab's job, with no cells yet."""
        return Job(
            lab=self.edition.lab,
            lab_files=self.edition.files,
            given=self.edition.given,
            cells=(),
            seed=self.seed,
            limits=self.limits,
            sandbox=self.sandbox,
            private=(self.root,),
        )

    def basis(self, submission: Submission) -> Basis:
        conditions = self.conditions(__version__)
        return Basis(submission=submission.fingerprint(), edition=self.edition.fingerprint(), conditions=conditions)

    def conditions(self, version: str) -> str:
        return digest(self.seed, self.limits.model_dump_json(), version)


@dataclass(frozen=True)
class Entry:
    terms: Terms
    submission: Submission
    earlier: Record | None


@dataclass(frozen=True)
class Assessed:
    record: Record
    notebook: bytes | None = None  # for autograded/; None if the submission cannot be graded
    rendered: tuple[tuple[str, str], ...] = ()  # each cell's id and HTML, for the feedback


def assess(entry: Entry) -> Assessed:
    terms, submission, edition = entry.terms, entry.submission, entry.terms.edition
    basis = terms.basis(submission)
    try:
        choice, job, outcome = run_submission(submission, edition.blank, terms.job)
    except Unreadable as error:
        return Assessed(Record(basis=basis, problem=str(error)))

    fingerprint, flags = _fingerprint(job), list(choice.flags)
    if "timestamp.txt" in submission.stamps and submission.timestamp() is None:
        flags.append("timestamp.txt holds no date and time that can be read, so the submission has none.")
    verdicts, carried_over = _fuller(_storable(outcome.verdicts), entry.earlier, fingerprint, terms)
    flags += [
        f"{cell} was judged on the GPU alone, since the emulator could not run its kernel. "
        "A race, a bad memory access or a missing technique may have gone unseen."
        for cell, verdict in verdicts.items()
        if verdict.unchecked
    ]
    record = Record(
        basis=basis,
        graded_by=__version__,
        carried_over=carried_over,
        file=choice.name,
        job=fingerprint,
        verdicts=verdicts,
        answers=_to_mark(choice.repaired),
        notes=tuple(map(text, (*choice.notes, *outcome.notes, *_ranked_as(terms, submission.student)))),
        flags=tuple(flags),
    )
    images = Images(edition.student_files), Images(edition.student_files | submission.images)
    # Where the grader keeps no output, the student's own is of more use than a notice.
    outputs = {cell: made for cell, made in outcome.outputs.items() if [o.get("text") for o in made] != [WITHHELD]}
    shown = present(choice.repaired.notebook, outputs, record, *images)
    return Assessed(record, json.dumps(shown, indent=1).encode(), render_cells(shown, record))


def _ranked_as(terms: Terms, student: str) -> list[str]:
    ranked = any(cell["id"] == RANKING for cell in terms.edition.scored)
    return [f"In the ranking you are {pseudonyms.pseudonym(terms.seed, student)}."] * ranked


def _fingerprint(job: Job) -> str:
    names = sorted(name for name in job.lab_files if not name.lower().endswith(tuple(IMAGE_TYPES)))
    files = (part for name in names for part in (name, job.lab_files[name]))
    given = [name for name in names if job.given is None or name in job.given]
    return digest(job.seed or b"", json.dumps(given), *files, *(cell.source for cell in job.cells))


def _storable(verdicts: dict[str, Verdict]) -> dict[str, Verdict]:
    """Clean the verdicts' text. An answer's error message may hold half a surrogate pair, which no file can."""
    return {
        cell: Verdict.model_validate(json.loads(text(json.dumps(verdict.model_dump(), ensure_ascii=False))))
        for cell, verdict in verdicts.items()
    }


def _fuller(
    fresh: dict[str, Verdict], earlier: Record | None, job: str, terms: Terms
) -> tuple[dict[str, Verdict], bool]:
    """Choose the earlier or the fresh verdicts, and say whether they are an older warpbook's.

    A run without a GPU does not undo what a GPU found out about the same code under the same checks and limits.
    """
    if earlier is None or earlier.job != job or earlier.basis.conditions != terms.conditions(earlier.graded_by):
        return fresh, False
    before, now = (
        {cell for cell, verdict in verdicts.items() if verdict.status == "needs-gpu"}
        for verdicts in (earlier.verdicts, fresh)
    )
    if not before < now:
        return fresh, False
    if earlier.graded_by == __version__:
        return earlier.verdicts, earlier.carried_over
    found = {
        cell: new for cell, new in fresh.items() if new.status == "fail" and new.credit < earlier.verdicts[cell].credit
    }
    return earlier.verdicts | found, True  # a newer judge may find a fault that the older one missed


def _to_mark(repaired: Repaired) -> dict[str, str]:
    cells = repaired.notebook["cells"]
    work = digest(*(cell["source"] for cell in cells if is_own(cell)))
    answers = {cell["id"]: work for cell in cells if role(cell) == "task" and points(cell)}
    for cell in cells:
        if role(cell) == "written" and cell["id"] in repaired.answered:
            answers[cell["id"]] = digest(cell["source"])
    return answers
