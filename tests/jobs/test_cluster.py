"""A real Dask cluster on loopback."""

import os
import signal
import socket
import subprocess
import sys
import threading

import psutil
import pytest

from jobs import tasks
from jobs.submissions import DOUBLE, NEGATE, check, job, statuses
from warpbook.errors import MachineError, UsageError
from warpbook.jobs.running import run_job
from warpbook.jobs.workers import run_all

distributed = pytest.importorskip("distributed")


@pytest.fixture
def scheduler():
    with distributed.LocalCluster(n_workers=0, host="127.0.0.1", dashboard_address="127.0.0.1:0") as cluster:
        yield cluster


@pytest.fixture
def start_worker(scheduler, tmp_path):
    """Each worker has its own working and temporary folder, as on another machine."""
    workers = []

    def start(name, preload=""):
        (folder := tmp_path / name).mkdir()
        command = [sys.executable, "-m", "distributed.cli.dask_worker", scheduler.scheduler_address, "--name", name]
        command += ["--host", "127.0.0.1", "--nthreads", "1", "--no-nanny", "--no-dashboard"]
        command += ["--dashboard-address", "127.0.0.1:0", "--preload", f"import warpbook\n{preload}"]
        variables = {"PYTHONPATH": os.pathsep.join(filter(None, sys.path)), "TMPDIR": str(folder)}
        workers.append(subprocess.Popen(command, cwd=folder, env=os.environ | variables))
        return workers[-1]

    yield start
    for worker in workers:
        worker.kill()
        worker.wait()


def test_a_killed_workers_job_is_run_again_and_its_sandbox_ends(scheduler, start_worker):
    doomed, left_behind = psutil.Process(start_worker("doomed").pid), []

    def kill_it_midway():
        try:
            tasks.eventually(lambda: tasks.sleepers(doomed))
            left_behind.extend(doomed.children(recursive=True))
            doomed.send_signal(signal.SIGKILL)
        finally:
            start_worker("survivor")

    slow_on_the_first_worker = "if 'doomed' in os.getcwd():\n    !sleep 600"
    jobs = [
        job(slow_on_the_first_worker, DOUBLE, check("double"), seed=b"seed", cell_seconds=600),
        job(NEGATE.replace("-x", "x"), check("negate"), seed=b"seed"),
    ]
    killer = threading.Thread(target=kill_it_midway)
    killer.start()
    results = list(run_all(run_job, jobs, scheduler=scheduler.scheduler_address))
    killer.join()
    assert {jobs.index(job): statuses(outcome) for job, outcome in results} == {
        0: {"double": "pass"},
        1: {"negate": "fail"},
    }
    assert left_behind
    tasks.eventually(lambda: not tasks.alive(left_behind))


def test_only_workers_that_fit_get_jobs(scheduler, start_worker):
    address = scheduler.scheduler_address
    start_worker("old", "warpbook.__version__ = '0.0.1'")
    with pytest.warns(UserWarning, match="has warpbook 0.0.1"):
        results = dict(run_all(tasks.square, range(3), scheduler=address))
    assert sorted(results) == [0, 1, 2]
    assert all(isinstance(error, MachineError) and "0.0.1" in str(error) for error in results.values())

    start_worker("cpu", "import os; os.environ['WARPBOOK_DEVICE'] = 'emulator'")
    start_worker("gpu", "import warpbook.cuda.driver as driver; driver.cards = lambda: ['a card']")
    scheduler.wait_for_workers(3)
    with pytest.warns(UserWarning, match="has warpbook 0.0.1"):
        assert {name for _, name in run_all(tasks.worker_name, range(6), scheduler=address)} == {"gpu"}


def test_a_cluster_without_workers_is_not_waited_on_forever(scheduler, monkeypatch):
    monkeypatch.setenv("WARPBOOK_WORKER_WAIT", "0.2")
    results = dict(run_all(tasks.square, range(3), scheduler=scheduler.scheduler_address))
    assert sorted(results) == [0, 1, 2]
    assert all(isinstance(error, MachineError) and "no worker" in str(error) for error in results.values())


def test_losing_the_scheduler_is_reported(scheduler, start_worker, tmp_path, monkeypatch):
    monkeypatch.setenv("WARPBOOK_WORKER_WAIT", "1")
    start_worker("only")
    scheduler.wait_for_workers(1)

    def close_it_midway():
        tasks.eventually(lambda: tasks.attempts(tmp_path / "count"))
        scheduler.close()

    closer = threading.Thread(target=close_it_midway)
    closer.start()
    [(_, result)] = run_all(tasks.act, [("hang", 9, tmp_path / "count")], scheduler=scheduler.scheduler_address)
    closer.join()
    assert isinstance(result, MachineError)


def test_a_wrong_address_gets_a_message(monkeypatch):
    monkeypatch.setattr("warpbook.jobs.cluster._SECONDS_TO_CONNECT", 0.2)
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        with pytest.raises(MachineError, match="No Dask scheduler answers"):
            list(run_all(tasks.square, [1], scheduler=f"tcp://127.0.0.1:{deaf.getsockname()[1]}"))
    with pytest.raises(UsageError, match="not a scheduler's address"):
        list(run_all(tasks.square, [1], scheduler="127.0.0.1:port"))
