"""What a course's nbgrader_config.py plugs into nbgrader, so that its own commands and formgrader work as ours do."""

import html
import json
from pathlib import Path
from typing import Any

import nbformat
from nbconvert.exporters import Exporter
from nbformat import NotebookNode
from nbgrader.preprocessors import AssignLatePenalties, NbGraderPreprocessor
from traitlets import Bool
from traitlets.config import Config

from warpbook.course import feedback
from warpbook.course.assessment import Entry, Terms, assess
from warpbook.course.database import opened
from warpbook.course.editions import load_edition
from warpbook.course.gradebook import load_standing
from warpbook.course.grading import earlier_entries, prepare, require_sandbox, store
from warpbook.course.layout import Course, find_course
from warpbook.course.policy.credit import credited
from warpbook.course.policy.earlier import save_earlier
from warpbook.course.policy.history import latest
from warpbook.course.sites.returning import ReleaseFeedback
from warpbook.course.stubs import PREPROCESSORS, Resources
from warpbook.errors import Error, UsageError


def configure(config: Config) -> None:
    def named(*classes: type) -> list[str]:  # formgrader shows its settings as JSON
        return [f"{plugin.__module__}.{plugin.__name__}" for plugin in classes]

    config.GenerateAssignment.preprocessors = named(*PREPROCESSORS, RequireReleased)
    # All in the first pass, since nbgrader writes its result to where formgrader can show it.
    config.Autograde.sanitize_preprocessors = named(Assess)
    config.Autograde.autograde_preprocessors = named(KeepLateCredit)
    config.GenerateFeedback.preprocessors = []
    config.GenerateFeedback.exporter_class = named(FeedbackExporter)[0]
    config.HTMLExporter.preprocessors = named(EscapeNames)
    config.ExchangeFactory.release_feedback = named(ReleaseFeedback)[0]


class RequireReleased(NbGraderPreprocessor):  # type: ignore[misc]
    """Grading goes by what `warpbook release` recorded, so students must not be given anything else."""

    def preprocess(self, nb: NotebookNode, resources: Resources) -> tuple[NotebookNode, Resources]:
        course, lab, _ = _subject(resources)
        with opened(course.gradebook) as database:
            released = load_edition(database, lab).blank["cells"]
        if [_essence(cell) for cell in nb.cells] != [_essence(cell) for cell in released]:
            raise UsageError(
                f"source/{lab} was edited. Edit solutions/{lab} instead, and run `warpbook release {lab}`."
            )
        return nb, resources


class Assess(NbGraderPreprocessor):  # type: ignore[misc]
    """Repair the submission, run it in the sandbox, judge it and save its grade."""

    sandbox = Bool(True, help="Whether students' code runs in a sandbox.").tag(config=True)

    def preprocess(self, nb: NotebookNode, resources: Resources) -> tuple[NotebookNode, Resources]:
        course, lab, student = _subject(resources)
        if self.sandbox:
            require_sandbox()
        with course.locked(lab), opened(course.gradebook) as database:
            terms = Terms.of(course, load_edition(database, lab), self.sandbox)
            prepare(course, database, terms.edition)
            if not course.settings.members(lab, student):
                raise Error(f"{student} is graded with their team. Run `warpbook grade {lab}`.")
            # The whole folder, not `nb`: the work may be in another file.
            submission = latest(course, lab, student)
            for filing, entry in earlier_entries(course, database, terms, submission):
                earlier = assess(entry)
                save_earlier(database, filing, earlier.record, earlier.notebook)
            standing = load_standing(database, lab, student)
            assessed = assess(Entry(terms, submission, standing.record if standing else None))
            store(course, database, terms.edition, submission, assessed)
        if assessed.notebook is None:
            raise Error(f"{student} has no grade for {lab}: {assessed.record.problem}")
        return nbformat.from_dict(json.loads(course.autograded(student, lab).read_bytes())), resources


class KeepLateCredit(AssignLatePenalties):  # type: ignore[misc]
    """nbgrader's own late penalties apply only to a lab with no date in course.toml."""

    def preprocess(self, nb: NotebookNode, resources: Resources) -> tuple[NotebookNode, Resources]:
        course, lab, _ = _subject(resources)
        if not course.settings.lab(lab).dated:
            nb, resources = super().preprocess(nb, resources)
        return nb, resources


class FeedbackExporter(Exporter):
    """The page that `warpbook grade` writes."""

    def from_notebook_node(self, nb: NotebookNode, resources: Any = None, **kw: Any) -> tuple[Any, Resources]:
        course, lab, student = _subject(resources)
        with opened(course.gradebook) as database:
            edition = load_edition(database, lab)
            standing = credited(course, database, edition, student)
        if standing is None or standing.record is None:
            raise UsageError(f"{student} has no grade for {lab}. Run `warpbook grade {lab}`.")
        name = feedback.addressee(student, course.settings.members(lab, student))
        page = feedback.page(edition, name, standing, feedback.render_cells(nb, standing.record))
        return page, {**resources, "output_extension": ".html"}


class EscapeNames(NbGraderPreprocessor):  # type: ignore[misc]
    """formgrader's template puts a student's name in the page as it is."""

    def preprocess(self, nb: NotebookNode, resources: Resources) -> tuple[NotebookNode, Resources]:
        for key in ("student", "first_name", "last_name", "notebook_path"):
            if resources.get(key):
                resources[key] = html.escape(resources[key])
        return nb, resources


def _subject(resources: Resources) -> tuple[Course, str, str]:
    """The course, the lab and the student that nbgrader is working on. It has changed to the course's folder."""
    return find_course(Path.cwd()), resources["nbgrader"]["assignment"], resources["nbgrader"]["student"]


def _essence(cell: dict[str, Any]) -> tuple[str, Any]:
    return cell["source"], cell["metadata"].get("nbgrader")
