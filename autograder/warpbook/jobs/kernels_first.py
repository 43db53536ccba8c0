"""In a lab whose notebook needs the card, kernel exercises are judged first, in a notebook that has none.

A notebook with the card holds its lock for as long as it lives, since nothing stops its threads from using the card.
A kernel exercise needs only plans of the notebook, and compiling and emulating them takes most of a submission's time.
"""

import hashlib
from collections.abc import Sequence
from contextlib import closing
from dataclasses import dataclass, field

from warpbook.jobs.job import Cell
from warpbook.jobs.notebook.session import NotebookAnswer, Session
from warpbook.judge.answer.client import Answer, AnswerLost
from warpbook.judge.judging import Judge
from warpbook.judge.lab import Lab
from warpbook.judge.verdict import Verdict
from warpbook.process.channel import Message


@dataclass
class _Transcribed:
    """An answer, with each question that it was asked and a hash of its reply."""

    answer: NotebookAnswer
    asked: list[tuple[Message, float, bytes]] = field(default_factory=list)

    def ask(self, request: Message, seconds: float) -> Message:
        try:
            reply = self.answer.ask(request, seconds)
        except AnswerLost as lost:
            self.asked.append((request, seconds, _hash(str(lost))))
            raise
        self.asked.append((request, seconds, _hash(reply.fields)))
        return reply

    def is_the_same_as(self, other: Answer) -> bool:
        return all(_hash_of_reply(other, request, seconds) == first for request, seconds, first in self.asked)


@dataclass(frozen=True)
class EarlyVerdict:
    verdict: Verdict
    answers: Sequence[_Transcribed]

    def stands(self, with_card: Sequence[Answer]) -> bool:
        """A failure stands only if the notebook with the card replies alike: a cell may have needed the card."""
        pairs = zip(self.answers, with_card, strict=True)
        return self.verdict.status == "pass" or all(first.is_the_same_as(second) for first, second in pairs)


def judge_kernels(cells: Sequence[Cell], judge: Judge, session: Session) -> dict[str, EarlyVerdict]:
    """Return the verdicts of the kernel exercises and their timings, by cell id. The session is closed afterwards."""
    places = [place for place, cell in enumerate(cells) if cell.check and _takes_plans(judge.lab, cell.check[0])]
    verdicts = {}
    with closing(session):
        for place, cell in enumerate(cells[: max(places, default=-1) + 1]):
            if not cell.check:
                session.run(cell)
            elif place in places:
                answers = [_Transcribed(NotebookAnswer(session, name)) for name in cell.check[1]]
                verdicts[cell.id] = EarlyVerdict(judge.verdict(cell.check[0], answers), answers)
    return verdicts


def _takes_plans(lab: Lab, name: str) -> bool:
    return lab.exercise(lab.exercise(name).cases_of).gpu_runs_it


def _hash_of_reply(answer: Answer, request: Message, seconds: float) -> bytes:
    try:
        return _hash(answer.ask(request, seconds).fields)
    except AnswerLost as lost:
        return _hash(str(lost))


def _hash(reply: object) -> bytes:
    return hashlib.sha256(repr(reply).encode()).digest()
