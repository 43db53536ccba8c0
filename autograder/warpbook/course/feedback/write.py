"""All that follows from a grade: its feedback, for each member of a team, and what nbgrader shows and sums."""

import json
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace

from warpbook.course.feedback import page
from warpbook.course.gradebook.connection import Database, transaction
from warpbook.course.gradebook.models import Edition, Record, Standing
from warpbook.course.gradebook.scores import save_bonus_marks, save_shown_shares
from warpbook.course.layout import Course
from warpbook.course.policy import pseudonyms
from warpbook.course.policy.credit import credited
from warpbook.course.policy.history import history
from warpbook.course.policy.marking import for_grader, save_penalty
from warpbook.course.policy.owners import holders_of, members_of
from warpbook.course.policy.students import names_of
from warpbook.files import write_whole, writing
from warpbook.labformat.cells import RANKING, Notebook
from warpbook.labformat.submission import STAMPS, Submission, read_submission


def publish(
    course: Course,
    database: Database,
    edition: Edition,
    submission: Submission,
    notebook: Notebook | None,
    rendered: Sequence[tuple[str, str]] = (),
) -> None:
    """Write an owner's feedback and nbgrader's totals, as the gradebook and course.toml now have them.

    `notebook` is the graded one, if the submission can be read.
    """
    owner, lab = submission.student, edition.lab
    standing = credited(course, database, edition, owner)
    assert standing is not None
    assert standing.record is not None
    if course.settings.lab(lab).dated or any(mark.extra is not None for mark in standing.marks.values()):
        with transaction(database):
            save_bonus_marks(database, lab, owner)
            save_penalty(course, database, lab, owner, standing)
    save_shown_shares(database, lab, owner, standing)
    name = page.addressee(owner, members_of(course, lab, owner))
    pages = {reader: course.feedback(reader, lab) for reader in holders_of(course, lab, owner)}
    named = _with_pseudonym(course, owner, standing)
    if all(page.is_current(path, named, name) for path in pages.values()):
        return

    shown = for_grader(course, database, edition, owner, standing, notebook)
    if shown is None:
        with suppress(OSError):
            course.autograded(owner, lab).unlink()
    elif shown != notebook:
        write_whole(course.autograded(owner, lab), json.dumps(shown, indent=1).encode())
        rendered = ()
    if shown and not rendered:
        rendered = page.render_cells(shown, standing.record)
    text = page.render_page(edition, name, named, rendered).encode()
    for reader, path in pages.items():
        stamps = submission.stamps if reader == owner else _own_stamps(course, lab, reader) or submission.stamps
        for folder in (path.parent, *[course.autograded(owner, lab).parent] * (reader == owner)):
            for stamp in STAMPS:
                if stamp in stamps:
                    write_whole(folder / stamp, stamps[stamp])
                else:
                    with writing(folder / stamp):
                        (folder / stamp).unlink(missing_ok=True)
        write_whole(path, text)


def current_page(course: Course, database: Database, edition: Edition, owner: str) -> bytes | None:
    """The owner's feedback with the marks and settings of this moment, or None if nothing is graded.

    It writes nothing, so it needs no lock and may run beside a grader.
    """
    standing, lab = credited(course, database, edition, owner), edition.lab
    if standing is None or (record := standing.record) is None:
        return None
    name = page.addressee(owner, members_of(course, lab, owner))
    named = _with_pseudonym(course, owner, standing)
    with suppress(OSError):
        if page.shows(stored := course.feedback(owner, lab).read_bytes(), named, name):
            return stored
    notebook = autograded_notebook(course, owner, lab, record)
    if notebook or record.problem:
        shown = for_grader(course, database, edition, owner, standing, notebook)
        rendered = page.render_cells(shown, record) if shown else ()
    else:
        rendered = page.render_scores(edition, record)
    return page.render_page(edition, name, named, rendered).encode()


def autograded_notebook(course: Course, owner: str, lab: str, record: Record) -> Notebook | None:
    """The notebook under autograded/, unless it is missing, damaged or of another grading."""
    try:
        notebook: Notebook = json.loads(course.autograded(owner, lab).read_bytes())
        return notebook if notebook["metadata"]["warpbook"]["record"] == record.fingerprint() else None
    except (OSError, ValueError, LookupError, TypeError):
        return None


def _with_pseudonym(course: Course, owner: str, standing: Standing) -> Standing:
    """The standing as its page shows it. The grader's note has the pseudonym of the login that was graded."""
    if standing.record is None or RANKING not in standing.marks:
        return standing
    graded, ranked = pseudonyms.pseudonym(course.seed(), owner), pseudonyms.pseudonym_of(course, owner)
    notes = tuple(note.replace(graded, ranked) for note in standing.record.notes)
    return replace(standing, record=standing.record.model_copy(update={"notes": notes}))


def _own_stamps(course: Course, lab: str, member: str) -> dict[str, bytes]:
    """Return a member's own timestamp and secret. nbgrader's exchange gives feedback to the holder of that secret."""
    names = names_of(course, member)
    own = [filing for filing in history(course, lab, member) if filing.student in names]
    return read_submission(own[-1].folder(course), member).stamps if own else {}
