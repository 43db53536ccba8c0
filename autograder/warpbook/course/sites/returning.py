"""Feedback on its way back through nbgrader's exchange, which finds a page by a submission's secret and file name."""

from pathlib import Path

from nbgrader.exchange.default import ExchangeReleaseFeedback
from nbgrader.utils import notebook_hash

from warpbook.course.layout import Course, find_course
from warpbook.course.policy.history import history
from warpbook.course.submissions import STAMPS
from warpbook.files import replace_whole


class ReleaseFeedback(ExchangeReleaseFeedback):  # type: ignore[misc]
    """nbgrader's own stops at work that came another way, and a renamed notebook never finds its page."""

    def copy_files(self) -> None:
        course, lab = find_course(Path(self.coursedir.root)), self.coursedir.assignment_id
        excluded = self.coursedir.student_id_exclude.split(",")
        for page in sorted((course.root / "feedback").glob(f"{self.coursedir.student_id or '*'}/{lab}/*.html")):
            student, stamp = page.parents[1].name, page.with_name(STAMPS[1])
            if student in excluded:
                continue
            secret = stamp.read_text(errors="replace") if stamp.is_file() else ""
            if not secret:
                self.log.warning("%s did not submit through the exchange. Send them %s yourself.", student, page)
                continue
            for name in _notebook_names(course, page.parent.name, student) or {page.stem}:
                target = Path(self.dest_path, f"{notebook_hash(secret=secret, notebook_id=name)}.html")
                # The folder cannot be listed, so only the secret leads to it.
                replace_whole(target, page.read_bytes(), mode=0o644)
            self.log.info("Released the feedback of %s on %s.", student, page.parent.name)


def _notebook_names(course: Course, lab: str, student: str) -> set[str]:
    """Those under which the student's `fetch_feedback` may look."""
    filed = [filing.folder(course) for filing in history(course, lab, student) if filing.student == student]
    return {path.stem for folder in (course.submitted(student, lab), *filed) for path in folder.glob("*.ipynb")}
