"""A lab whose notebook needs the card. The card is an emulator, and a notebook that has it finds a file named so."""

import contextlib

import pytest

from jobs.submissions import DOUBLE, EXERCISES, TWICE, WITH_A_KERNEL, check, job, kernel, statuses
from warpbook.compiler.interface import EMULATED
from warpbook.cuda.driver import Card
from warpbook.jobs import run
from warpbook.judge.judging import Judge
from warpbook.process.sandbox.launching import Sandbox

ON_THE_CARD = (
    '\nEXERCISES.append(FunctionExercise(name="double-gpu", oracle=lambda x: 2 * x, needs_gpu=True, **shared))'
)
NEEDS_THE_CARD = "open('card')\n"


def outcome_of(defining, needs_the_card):
    cells = needs_the_card + DOUBLE, check("double", "double-gpu"), defining, TWICE, check("twice")
    given = job(*cells, seed=b"seed")
    files = given.lab_files | {"exercises.py": (EXERCISES + WITH_A_KERNEL + ON_THE_CARD).encode()}
    return run.run_job(given.model_copy(update={"lab_files": files}))


@pytest.fixture
def graded(monkeypatch):
    """Run cells, and return the statuses with a list of what happened."""
    events, start, stop, verdict = [], Sandbox.start, Sandbox.stop, Judge.verdict
    with_card = set()

    def starting(sandbox, module, role, card):
        process = start(sandbox, module, role, None)
        if card and role == "notebook":
            (sandbox.supervised(process).scratch / "work/card").touch()
            with_card.add(process)
        return process

    def stopping(sandbox, process):
        events.extend(["stop"] * (process in with_card))
        return stop(sandbox, process)

    @contextlib.contextmanager
    def holding(card):
        events.append("lock")
        yield
        events.append("unlock")

    monkeypatch.setattr(Sandbox, "start", starting)
    monkeypatch.setattr(Sandbox, "stop", stopping)
    monkeypatch.setattr(Judge, "verdict", lambda judge, name, given: events.append(name) or verdict(judge, name, given))
    monkeypatch.setattr(run, "cards", lambda: (Card("stand-in", EMULATED),))
    monkeypatch.setattr(run, "holding", holding)

    return lambda defining: (statuses(outcome_of(defining, NEEDS_THE_CARD)), events)


@pytest.mark.parametrize(("value", "status"), [("2 * x[threadIdx.x]", "pass"), ("x[threadIdx.x]", "fail")])
def test_a_kernel_is_judged_once_before_the_lock_and_the_notebook_ends_under_it(graded, value, status):
    found, events = graded(kernel(value))
    assert found == {"double": "pass", "twice": status}
    assert events == ["twice", "lock", "double-gpu", "stop", "unlock"]


def test_a_kernel_whose_cell_needs_the_card_is_judged_again_with_it(graded):
    found, events = graded(NEEDS_THE_CARD + kernel())
    assert found == {"double": "pass", "twice": "pass"}
    assert events == ["twice", "lock", "double-gpu", "twice", "stop", "unlock"]


@pytest.mark.gpu
@pytest.mark.parametrize("kernel_needs_it", [False, True])
def test_with_a_real_card(kernel_needs_it):
    needs_the_card = "from warpbook import cuda\nassert cuda.on_gpu()\n"
    outcome = outcome_of(needs_the_card * kernel_needs_it + kernel(), needs_the_card)
    assert statuses(outcome) == {"double": "pass", "twice": "pass"}
    assert outcome.verdicts["check-twice"].device.endswith(" and emulator")
