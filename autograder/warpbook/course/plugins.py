"""Wire warpbook into nbgrader, so that its commands and formgrader's buttons do for a lab what warpbook's do.

nbgrader has no setting that replaces a step, and its own steps delete their output before any plugin is asked. So a few
of its methods are wrapped. For an assignment that is not a lab, each wrapper calls nbgrader's own.
"""

import fnmatch
import functools
import glob
import html
import json
import os
import textwrap
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from datetime import datetime
from pathlib import Path
from typing import Any

from nbformat import NotebookNode
from nbgrader import converters
from nbgrader.apps import api, dbapp
from nbgrader.converters.base import NbGraderException
from nbgrader.exchange import ExchangeError, ExchangeFactory
from nbgrader.server_extensions.formgrader.apihandlers import AssignmentHandler, CommentHandler
from nbgrader.server_extensions.formgrader.handlers import SubmissionHandler
from traitlets.config import Config

from warpbook.course import nbgrader_steps
from warpbook.course.feedback import formgrader
from warpbook.course.feedback.page import render_comment
from warpbook.course.gradebook.connection import opened
from warpbook.course.gradebook.releases import released_labs
from warpbook.course.layout import Course, find_course
from warpbook.course.policy import due_dates
from warpbook.course.policy.owners import submitters_of
from warpbook.course.release.publish import published_manifest
from warpbook.course.release.stubs import Resources
from warpbook.course.settings.course_toml import Settings
from warpbook.course.setup.join_nbgrader import require_same_places
from warpbook.errors import Error
from warpbook.labformat.lab_files import SETTINGS, lab_names
from warpbook.labformat.submission import STAMPS
from warpbook.labformat.timestamps import parse_stamp
from warpbook.terminal import printable

_DIALOG_COLUMNS = 76

Method = Callable[..., Any]
Step = Callable[[Any, Course, str], None]  # takes nbgrader's converter or exchange object, the course and the lab


def configure(config: Config) -> None:
    """Call this in a course's nbgrader_config.py. It replaces none of the course's own settings."""
    _install()
    escape = f"{__name__}.{escape_names.__name__}"  # by name, since formgrader shows its settings as JSON
    config.HTMLExporter.setdefault("preprocessors", []).append(escape)


def escape_names(nb: NotebookNode, resources: Resources) -> tuple[NotebookNode, Resources]:
    """Escape a student's name, which formgrader's template puts in the page as it is."""
    for key in ("student", "first_name", "last_name", "notebook_path"):
        if resources.get(key):
            resources[key] = html.escape(resources[key])
    return nb, resources


@functools.cache
def _install() -> None:
    """Wrap nbgrader's methods, once: formgrader reads the settings again for each request."""
    _wrap(converters.GenerateAssignment, "start", functools.partial(_convert, nbgrader_steps.generate))
    _wrap(converters.Autograde, "start", functools.partial(_convert, nbgrader_steps.autograde))
    _wrap(converters.GenerateFeedback, "start", functools.partial(_convert, nbgrader_steps.generate_feedback))
    _wrap(ExchangeFactory, "ReleaseAssignment", functools.partial(_exchange, nbgrader_steps.release_assignment))
    _wrap(ExchangeFactory, "Collect", functools.partial(_exchange, nbgrader_steps.collect))
    _wrap(ExchangeFactory, "ReleaseFeedback", functools.partial(_exchange, nbgrader_steps.release_feedback))
    _wrap(api, "capture_log", _fit_to_dialog)
    _wrap(api.NbGraderAPI, "get_source_assignments", _list_labs)
    _wrap(api.NbGraderAPI, "get_submitted_students", _list_submitters)
    _wrap(api.NbGraderAPI, "get_submitted_timestamp", _read_timestamp)
    _wrap(AssignmentHandler, "put", _save_typed_date)
    _wrap(CommentHandler, "get", _preview_comment)
    SubmissionHandler.exporter = property(_SubmissionExporter)
    _wrap(dbapp.DbAssignmentAddApp, "start", _save_dates)
    _wrap(dbapp.DbAssignmentImportApp, "start", _save_dates)


def _wrap(owner: Any, name: str, wrapper: Method) -> None:
    """Replace a function with `wrapper`, which gets the original as its first argument."""
    stock = getattr(owner, name)
    setattr(owner, name, functools.wraps(stock)(lambda *arguments, **named: wrapper(stock, *arguments, **named)))


def _convert(step: Step, stock: Method, app: Any) -> None:
    def has_work(name: str) -> bool:
        student = "." if step is nbgrader_steps.generate else app.coursedir.student_id
        return bool(glob.glob(app._format_source(name, student)))  # noqa: PTH207 - nbgrader's own pattern

    _dispatch(app, step, lambda: stock(app), NbGraderException, has_work)


def _exchange(step: Step, stock: Method, factory: Any, *arguments: Any, **named: Any) -> Any:
    """Make the course's own exchange object, of whatever class, with a `start` that knows the labs."""
    app = stock(factory, *arguments, **named)
    app.start = functools.partial(_dispatch, app, step, app.start, ExchangeError, lambda name: True)
    return app


def _dispatch(
    app: Any, step: Step, stock: Callable[[], None], failure: type[Exception], has_work: Callable[[str], bool]
) -> None:
    """Run `step` for each lab that was asked for, and `stock` for the rest. nbgrader takes a pattern for a name."""
    coursedir, pattern = app.coursedir, os.path.normpath(app.coursedir.assignment_id)
    with _explained(app, failure):
        labs = [lab for lab in _labs(coursedir) if fnmatch.fnmatch(lab.lower(), pattern.lower())]
    if not labs:
        stock()
        return
    names, app.for_a_lab = labs, True
    if glob.escape(pattern) != pattern:
        sources = Path(coursedir.root, coursedir.source_directory).glob("[!.]*/")
        others = fnmatch.filter((folder.name for folder in sources), pattern)
        names = list(filter(has_work, sorted({*labs, *others}))) or labs
    failures = []
    for name in names:
        coursedir.assignment_id = name
        try:
            if name in labs:
                with _explained(app, failure):
                    course = find_course(Path(coursedir.root))
                    require_same_places(course, coursedir)
                    step(app, course, name)
            else:
                stock()
        except failure as error:
            failures.append(error)
        finally:
            coursedir.assignment_id = pattern
    if failures:
        raise failures[0]


@contextmanager
def _explained(app: Any, failure: type[Exception]) -> Iterator[None]:
    """Log an error that is meant for the user, and fail as nbgrader expects."""
    try:
        yield
    except ExchangeError:  # the exchange has logged it
        app.explained = True
        raise
    except Error as error:
        app.explained = True
        app.log.error("%s", printable(str(error)))
        raise failure(str(error)) from None


def _fit_to_dialog(stock: Method, app: Any, *arguments: Any, **named: Any) -> dict[str, Any]:
    """Shorten a lab's result for formgrader's dialog, which wraps no line and shows every level of the log."""
    result: dict[str, Any] = stock(app, *arguments, **named)
    if getattr(app, "explained", False):
        result.pop("error", None)
    if getattr(app, "for_a_lab", False) and "log" in result:
        wrapper = textwrap.TextWrapper(_DIALOG_COLUMNS, subsequent_indent="  ", break_on_hyphens=False)
        lines = (line for line in result["log"].splitlines() if not line.startswith("[DEBUG]"))
        result["log"] = "\n".join(map(wrapper.fill, lines))
    return result


def _labs(coursedir: Any) -> list[str]:
    """The course's labs, and what deleted ones left in source/.

    course.toml is not read, so that a mistake in it stops no other assignment.
    """
    root = Path(coursedir.root)
    if not (root / SETTINGS).is_file():
        return []
    labs = set(lab_names(root / "solutions"))
    if (root / "gradebook.db").is_file():
        with opened(root / "gradebook.db") as database:
            labs.update(released_labs(database))
    left = [folder.name for folder in root.glob("source/*/") if folder.name not in labs and published_manifest(folder)]
    return sorted([*labs, *left])


def _list_labs(stock: Method, self: Any) -> Any:
    """Give each lab the folder that formgrader lists it by, and the due date that course.toml has."""
    labs = _labs(self.coursedir)
    for lab in labs:
        with suppress(OSError):  # a grader may have no right to write
            Path(self.coursedir.format_path(self.coursedir.source_directory, ".", lab)).mkdir(parents=True)
    if labs:
        with suppress(Error):  # the next button says what is wrong
            due_dates.show(find_course(Path(self.coursedir.root)), labs)
    return stock(self)


def _list_submitters(stock: Method, self: Any, assignment_id: str) -> Any:
    """List those who get a grade: a team once, and not its members."""
    with suppress(Error):  # the next button says what is wrong
        if assignment_id in _labs(self.coursedir):
            return set(submitters_of(find_course(Path(self.coursedir.root)), assignment_id))
    return stock(self, assignment_id)


def _read_timestamp(stock: Method, self: Any, assignment_id: str, student_id: str) -> datetime | None:
    """Read a lab's timestamp.txt as grading does. One that nbgrader cannot read would break the whole page."""
    root = Path(self.coursedir.root)
    if not (root / "solutions" / assignment_id / "exercises.py").is_file():
        return stock(self, assignment_id, student_id)  # type: ignore[no-any-return]
    stamp = root / "submitted" / student_id / assignment_id / STAMPS[0]
    return parse_stamp(stamp.read_text(encoding="utf-8-sig", errors="replace")) if stamp.is_file() else None


def _save_typed_date(stock: Method, self: Any, assignment_id: str) -> None:
    """Write a lab's due date from formgrader's dialog to course.toml, or show why not in the date's place."""
    lab, root = assignment_id.strip(), Path(self.coursedir.root)
    if self.settings["nbgrader_bad_setup"] or lab not in _labs(self.coursedir):
        stock(self, assignment_id)
        return
    try:
        with due_dates.following(root, [lab], even_if_unchanged=True):
            stock(self, assignment_id)
    except Error as error:
        self.gradebook.db.expire_all()
        shown = self.api.get_assignment(lab)
        self.clear()
        self.write(json.dumps(shown | {"duedate": shown["duedate"] or "", "display_duedate": str(error)}))


class _SubmissionExporter:
    """Takes the place of the exporter in formgrader's handler of a submission, and nowhere else."""

    def __init__(self, handler: Any) -> None:
        self._stock, self._coursedir = handler.settings["nbgrader_exporter"], handler.coursedir

    def from_filename(self, filename: str, resources: Resources) -> tuple[str, Resources]:
        root, name = Path(self._coursedir.root), resources["assignment_id"]
        if name in _labs(self._coursedir):
            with opened(root / "gradebook.db") as database:
                is_released = name in released_labs(database)
            if is_released:
                return formgrader.render(self._stock, _course_for_marking(root), filename, resources), resources
        return self._stock.from_filename(filename, resources=resources)  # type: ignore[no-any-return]


def _course_for_marking(root: Path) -> Course:
    """Find the course. A mistake in course.toml does not stop the graders: the next button says what is wrong."""
    try:
        return find_course(root)
    except Error:
        return Course(root, Settings(version=1))


def _preview_comment(stock: Method, self: Any, comment_id: str) -> None:
    """With ?as=feedback, answer with the comment as the feedback will show it."""
    stock(self, comment_id)  # which checks the login and the id
    if self.get_argument("as", "") == "feedback" and self.current_user and not self.settings["nbgrader_bad_setup"]:
        self.clear()
        self.write(render_comment(self.gradebook.find_comment_by_id(comment_id).manual_comment or ""))


def _save_dates(stock: Method, self: Any) -> None:
    try:
        with due_dates.following(Path(self.coursedir.root), _labs(self.coursedir)):
            stock(self)
    except Error as error:
        self.fail("%s", str(error))
