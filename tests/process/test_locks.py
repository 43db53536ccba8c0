"""The lock that pauses a host's other jobs. A thread stands for a job here, as it does on a Dask worker."""

import os
import signal
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from jobs import tasks
from jobs.submissions import DOUBLE, check, job, statuses
from warpbook.compiler.interface import EMULATED
from warpbook.cuda.driver import Card
from warpbook.errors import MachineError
from warpbook.jobs.pool import PoolTask, perform
from warpbook.jobs.run import run_job
from warpbook.process import locks

A_WHILE = 0.2  # in which something must not happen
PATIENCE = 60


@pytest.fixture(autouse=True)
def own_locks(tmp_path, monkeypatch):
    monkeypatch.setenv("WARPBOOK_LOCKS", str(tmp_path))


@pytest.fixture
def start():
    with ThreadPoolExecutor(8) as threads:
        yield threads.submit


def be_alone():
    with locks.sharing(), locks.exclusive():
        return True


def gate_is_taken():
    with locks._cpu_locks() as (gate, _):
        return not gate.take(shared=True, seconds=0)


def test_nobody_works_while_a_job_is_alone(start):
    working, seen = set(), []

    def steps(name):
        with locks.sharing():
            for step in range(12):
                locks.pause_if_asked()
                working.add(name)
                time.sleep(0.003)
                working.remove(name)
                if step % 6 == name:
                    with locks.exclusive():
                        seen.extend(bool(working) or time.sleep(0.002) for _ in range(5))

    for future in [start(steps, name) for name in range(5)]:
        future.result(PATIENCE)
    assert len(seen) == 50 and not any(seen)


def test_a_workers_task_waits(start, tmp_path):
    with locks.exclusive():
        done = start(perform, PoolTask(tasks.act, ("run", 0, tmp_path / "count")).packed())
        time.sleep(A_WHILE)
        assert not tasks.attempts(tmp_path / "count")
    done.result(PATIENCE)
    assert tasks.attempts(tmp_path / "count")


def test_a_grading_pauses_between_cells(start, tmp_path):
    began, go, went_on = (tmp_path / name for name in ("began", "go", "went-on"))
    first = f"open({str(began)!r}, 'w')\nwhile not os.path.exists({str(go)!r}): time.sleep(0.01)"
    outcome = start(run_job, job(first, f"open({str(went_on)!r}, 'w')", DOUBLE, check("double"), sandbox=False))
    tasks.eventually(began.exists)
    start(lambda: (tasks.eventually(gate_is_taken), go.touch()))
    with locks.exclusive():
        assert go.exists()  # the cell was waited for
        time.sleep(A_WHILE)
        assert not went_on.exists()
    assert statuses(outcome.result(PATIENCE)) == {"double": "pass"} and went_on.exists()


def test_one_long_step_does_not_hold_up_the_other_jobs(start, monkeypatch):
    monkeypatch.setattr(locks, "FIRST_TURN_SECONDS", 0.3)

    def pass_through():
        with locks.sharing():
            return True

    with locks.sharing():
        timing = start(be_alone)
        tasks.eventually(gate_is_taken)
        assert start(pass_through).result(PATIENCE) and not timing.done()
    assert timing.result(PATIENCE)


def test_waiting_for_the_card_keeps_nobody_from_being_alone(start):
    card, inside = Card("stand-in", EMULATED), threading.Event()

    def want_the_card():
        with locks.sharing():
            inside.set()
            with locks.holding(card):
                return True

    with locks.holding(card):
        waiting = start(want_the_card)
        assert inside.wait(PATIENCE) and start(be_alone).result(PATIENCE)
    assert waiting.result(PATIENCE)


WAITER = """
import sys
from warpbook.cuda.driver import Card
from warpbook.process import locks
locks.OUT_OF_TURN_SECONDS, is_first, told = 600, locks._is_first, []
def telling(*given):
    first = is_first(*given)
    if not told and first == (sys.argv[1] == "1"):
        told.append(print(flush=True))
    return first
locks._is_first = telling
with locks.holding(Card("stand-in", None), since=float(sys.argv[1])), open(sys.argv[2], "a") as order:
    order.write(sys.argv[1])
"""


def waiter(since, order):
    """Start a process that wants the card, and return when it has its place. Only the one of time 1 is first."""
    process = subprocess.Popen([sys.executable, "-c", WAITER, str(since), order], stdout=subprocess.PIPE)
    with process.stdout:
        process.stdout.readline()
    return process


def test_the_oldest_job_gets_the_card_first(tmp_path):
    with locks.holding(Card("stand-in", EMULATED)):
        waiting = [waiter(since, tmp_path / "order") for since in (1, 4, 2, 3)]
    assert [process.wait(PATIENCE) for process in waiting] == [0] * 4
    assert (tmp_path / "order").read_text() == "1234"


def test_a_stopped_waiter_keeps_nobody_from_the_card(tmp_path, monkeypatch):
    monkeypatch.setattr(locks, "OUT_OF_TURN_SECONDS", 0.05)
    card = Card("stand-in", EMULATED)
    with locks.holding(card), locks.holding(card):
        stopped = waiter(1, tmp_path / "order")
        stopped.send_signal(signal.SIGSTOP)
        os.waitpid(stopped.pid, os.WUNTRACED)
    try:
        with locks.holding(card):
            assert not (tmp_path / "order").exists()
    finally:
        stopped.kill()
        stopped.wait()


def test_another_process_is_waited_for_until_it_dies(monkeypatch):
    hold = "from warpbook.process import locks\nwith locks.sharing(): print(flush=True); input()"
    monkeypatch.setattr(locks, "PATIENCE_SECONDS", A_WHILE)
    with subprocess.Popen([sys.executable, "-c", hold], stdin=subprocess.PIPE, stdout=subprocess.PIPE) as other:
        other.stdout.readline()
        with pytest.raises(MachineError, match="fuser"):
            be_alone()
        other.kill()
    assert be_alone()


def test_a_folder_that_cannot_hold_the_lock_is_named(tmp_path, monkeypatch):
    monkeypatch.setenv("WARPBOOK_LOCKS", str(tmp_path / "absent"))
    with pytest.raises(MachineError, match=r"absent.*WARPBOOK_LOCKS"):
        be_alone()
