"""The receipt that the history keeps with a submission: who handed it in, and when."""

from datetime import UTC, datetime, timedelta
from pathlib import Path
from typing import Literal

from warpbook.course.layout import HISTORY, Course
from warpbook.course.policy.rules import LabRules
from warpbook.model import Model

_FIRST = datetime.min.replace(tzinfo=UTC)


class Guess(Model):
    """All that is known of the time of work from a source that gives none."""

    checkpoint: str = ""  # that it was handed in for; empty for the lab's own date
    late: bool = False

    def time(self, rules: LabRules, latest: datetime) -> datetime:
        """It follows the date, so that adding or correcting one makes nobody late."""
        date = rules.date(self.checkpoint)
        if date is None:
            return latest
        return date.astimezone(UTC) + timedelta(seconds=1) if self.late else min(date.astimezone(UTC), latest)


class Filing(Model):
    version: Literal[1] = 1
    id: str  # follows from the files and the time
    lab: str
    student: str  # who handed it in
    time: datetime | None  # of submission, in UTC; None for a folder that was placed without one
    guess: Guess | None = None  # if so, `time` serves only to put filings in order
    content: str  # a fingerprint of the files, without the time
    filed: datetime
    follows: datetime | None = None  # for one with no time: the latest time in the history when it was found

    @property
    def order(self) -> tuple[datetime, datetime]:
        """A folder with no time comes after all that was there before it, and before anything newer than that."""
        return self.time or self.follows or _FIRST, self.filed

    def counted_time(self, rules: LabRules) -> datetime | None:
        return self.guess.time(rules, self.time) if self.guess and self.time else self.time

    def folder(self, course: Course) -> Path:
        """Where its files are."""
        return course.root / HISTORY / self.lab / self.student / self.id / self.lab
