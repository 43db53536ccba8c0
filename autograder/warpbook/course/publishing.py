"""All that follows from a grade: its feedback, for each member of a team, and what nbgrader shows and sums."""

import json
from collections.abc import Sequence
from contextlib import suppress

from warpbook.course import feedback
from warpbook.course.cells import Notebook
from warpbook.course.database import Database, transaction
from warpbook.course.layout import Course, write_whole, writing
from warpbook.course.policy.credit import credited
from warpbook.course.policy.history import history
from warpbook.course.policy.marking import for_marker, save_penalty
from warpbook.course.records import Edition
from warpbook.course.submissions import STAMPS, Submission, read_submission


def publish(
    course: Course,
    database: Database,
    edition: Edition,
    submission: Submission,
    notebook: Notebook | None,
    rendered: Sequence[tuple[str, str]] = (),
) -> None:
    """Bring it up to date with the gradebook and course.toml. `notebook` is the submission's, if it can be read."""
    owner, lab = submission.student, edition.lab
    standing = credited(course, database, edition, owner)
    assert standing is not None
    assert standing.record is not None
    if course.settings.lab(lab).dated:
        with transaction(database):
            save_penalty(course, database, lab, owner, standing)
    name = feedback.addressee(owner, course.settings.members(lab, owner))
    pages = {reader: course.feedback(reader, lab) for reader in course.settings.holders(lab, owner)}
    if all(feedback.is_current(page, standing, name) for page in pages.values()):
        return

    shown = for_marker(course, database, edition, owner, standing, notebook)
    if shown is None:
        with suppress(OSError):
            course.autograded(owner, lab).unlink()
    elif shown != notebook:
        write_whole(course.autograded(owner, lab), json.dumps(shown, indent=1).encode())
        rendered = ()
    if shown and not rendered:
        rendered = feedback.render_cells(shown, standing.record)
    text = feedback.page(edition, name, standing, rendered).encode()
    for reader, page in pages.items():
        stamps = submission.stamps if reader == owner else _own_stamps(course, lab, reader) or submission.stamps
        for folder in (page.parent, *[course.autograded(owner, lab).parent] * (reader == owner)):
            for stamp in STAMPS:
                if stamp in stamps:
                    write_whole(folder / stamp, stamps[stamp])
                else:
                    with writing(folder / stamp):
                        (folder / stamp).unlink(missing_ok=True)
        write_whole(page, text)


def _own_stamps(course: Course, lab: str, member: str) -> dict[str, bytes]:
    """nbgrader's exchange hands feedback to whoever holds the secret of a submission, so each gets it by their own."""
    own = [filing for filing in history(course, lab, member) if filing.student == member]
    return read_submission(own[-1].folder(course), member).stamps if own else {}
