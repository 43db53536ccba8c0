"""A readers-writer lock for CPU timing, and the lock that gives one judge a GPU to itself. Both are host-wide.

Every job holds the CPU lock as a reader. A job that times an answer first takes a second lock, the gate, and then waits
for the CPU lock as its writer. The other jobs test the gate between their steps, and pause while it is taken.

filelock's ReadWriteLock does not serve: its file is private to the first user, with no option for the mode, and it
makes a missing folder, so that a mistyped WARPBOOK_LOCKS would give a lock that nobody shares.
"""

import contextlib
import functools
import os
import socket
import threading
import time
from collections.abc import Iterator
from pathlib import Path

from filelock import FileLock, Timeout

from warpbook.cuda.driver import Card
from warpbook.errors import MachineError

PATIENCE_SECONDS = 1800.0
FIRST_TURN_SECONDS = 10.0  # for which a writer keeps the gate while readers remain; it doubles each time
OUT_OF_TURN_SECONDS = 1.0
_POLL_SECONDS = 0.01
_TURN_POLL_SECONDS = 0.003  # a card is idle for half of this between two holders


def folder() -> Path:
    """Return the locks' folder. It is not TMPDIR, which Slurm and sandboxes make different for each job."""
    return Path(os.environ.get("WARPBOOK_LOCKS", "/tmp"))


def _open_shared(path: Path) -> int:
    """Open a file that every user may lock."""
    try:  # Linux refuses O_CREAT on another user's file in /tmp
        return os.open(path, os.O_RDWR | os.O_NOFOLLOW)
    except FileNotFoundError:
        descriptor = os.open(path, os.O_RDWR | os.O_NOFOLLOW | os.O_CREAT, 0o666)
        with contextlib.suppress(PermissionError):
            os.fchmod(descriptor, 0o666)
        return descriptor


class _Flock:
    """A file lock, shared or exclusive. The system frees it if its holder dies."""

    def __init__(self, name: str) -> None:
        self.path = folder() / f"warpbook-cpu-{_host()}.{name}"
        try:
            self._descriptor = _open_shared(self.path)
        except OSError as error:
            raise _unusable(error) from None

    def take(self, shared: bool, seconds: float) -> bool:
        import fcntl  # Windows has none, and imports the judge all the same

        deadline = time.monotonic() + seconds
        while True:
            try:
                fcntl.flock(self._descriptor, (fcntl.LOCK_SH if shared else fcntl.LOCK_EX) | fcntl.LOCK_NB)
                return True
            except BlockingIOError:
                if time.monotonic() >= deadline:
                    return False
                time.sleep(_POLL_SECONDS)
            except OSError as error:
                raise _unusable(error) from None

    def require(self, shared: bool) -> None:
        if not self.take(shared, PATIENCE_SECONDS):
            raise _timed_out(self.path)

    def release(self) -> None:
        import fcntl

        fcntl.flock(self._descriptor, fcntl.LOCK_UN)

    def close(self) -> None:
        os.close(self._descriptor)


class _ThreadState(threading.local):
    """A Dask worker runs a job in each of its threads."""

    held: tuple[_Flock, _Flock] | None = None  # the gate and the CPU lock, while this thread is a reader


_thread = _ThreadState()


@contextlib.contextmanager
def sharing() -> Iterator[None]:
    """Hold the CPU lock as a reader, around work that would disturb a timing. Re-entrant within a thread."""
    if _thread.held:
        yield
        return
    with _cpu_locks() as (gate, cpu):
        _take_shared(gate, cpu)
        _thread.held = gate, cpu
        try:
            yield
        finally:
            _thread.held = None


def pause_if_asked() -> None:
    """Pause between two steps of a job, if another job is waiting to time an answer."""
    if _thread.held:
        gate, cpu = _thread.held
        if gate.take(shared=True, seconds=0):
            gate.release()
        else:
            cpu.release()
            _take_shared(gate, cpu)


@contextlib.contextmanager
def released() -> Iterator[None]:
    """Release the CPU lock during a wait, such as for another lock whose holder may be waiting at the gate."""
    held, _thread.held = _thread.held, None
    if held:
        held[1].release()
    try:
        yield
    finally:
        _thread.held = held
    if held:
        _take_shared(*held)


@contextlib.contextmanager
def exclusive() -> Iterator[None]:
    """Hold the CPU lock as its writer: every other job on this host, of any user, is paused until the block ends."""
    with released(), _cpu_locks() as (gate, cpu):
        deadline, turn = time.monotonic() + PATIENCE_SECONDS, FIRST_TURN_SECONDS
        gate.require(shared=False)
        while not cpu.take(shared=False, seconds=min(turn, deadline - time.monotonic())):
            if time.monotonic() >= deadline:
                raise _timed_out(cpu.path)
            gate.release()  # one job's long step must not keep all the others waiting
            if cpu.take(shared=False, seconds=turn):
                break
            gate.require(shared=False)
            turn *= 2
        yield


def _take_shared(gate: _Flock, cpu: _Flock) -> None:
    gate.require(shared=True)
    gate.release()
    cpu.require(shared=True)


@contextlib.contextmanager
def _cpu_locks() -> Iterator[tuple[_Flock, _Flock]]:
    # The files keep their names, so that releases which share a host wait for each other.
    with contextlib.closing(_Flock("door")) as gate, contextlib.closing(_Flock("room")) as cpu:
        yield gate, cpu


@functools.cache
def _host() -> str:
    """Identify the host. The folder may be on a network, and containers on one host have names of their own."""
    try:
        return Path("/proc/sys/kernel/random/boot_id").read_text().strip()
    except OSError:
        return socket.gethostname()


def _timed_out(path: Path) -> MachineError:
    return MachineError(f"Another process has held {path} for half an hour. Find it with `fuser`.")


def _unusable(error: OSError) -> MachineError:
    return MachineError(f"Cannot take the CPU's lock: {error}. Set WARPBOOK_LOCKS to a folder that all can write.")


@contextlib.contextmanager
def holding(card: Card, since: float | None = None) -> Iterator[None]:
    """Hold a GPU's lock. It is re-entrant within a thread, and the system frees it if the holder dies.

    Among those who wait, the earliest `since` goes first: the time at which its job began, or else now. In any other
    order, jobs with several turns would all end together, and leave the card idle while the next ones compile.
    """
    path = folder() / f"warpbook-{card.uuid}.lock"
    with contextlib.ExitStack() as stack:
        try:
            with released():
                stack.enter_context(_in_turn(_gpu_lock(path), since or time.time()))
        except Timeout:
            raise _timed_out(path) from None
        except OSError as error:
            raise MachineError(f"Cannot take the GPU's lock: {error}. Set WARPBOOK_LOCKS to a shared folder.") from None
        yield


def _in_turn(lock: FileLock, since: float) -> contextlib.AbstractContextManager[object]:
    """Acquire the lock. A waiter locks the byte of an empty file that stands for its time, and tests those before it.

    The queue only gives an order. A waiter tries out of turn too, now and then, so a stopped process blocks nobody.
    """
    if lock.is_locked:
        return lock.acquire()
    place, deadline = int(since * 1000), time.monotonic() + PATIENCE_SECONDS
    path = Path(lock.lock_file).with_suffix(".queue")
    path.parent.mkdir(parents=True, exist_ok=True)  # as FileLock does
    with os.fdopen(_open_shared(path), "r+b", 0) as queue:
        while True:
            out_of_turn = time.monotonic() + OUT_OF_TURN_SECONDS
            while not _is_first(queue.fileno(), place) and time.monotonic() < out_of_turn:
                time.sleep(_TURN_POLL_SECONDS)
            try:
                return lock.acquire(blocking=False)
            except Timeout:
                if time.monotonic() >= deadline:
                    raise
                time.sleep(_TURN_POLL_SECONDS)


def _is_first(queue: int, place: int) -> bool:
    import fcntl

    try:
        fcntl.lockf(queue, fcntl.LOCK_SH | fcntl.LOCK_NB, 1, place)
        fcntl.lockf(queue, fcntl.LOCK_EX | fcntl.LOCK_NB, place)
    except (BlockingIOError, PermissionError):
        return False
    fcntl.lockf(queue, fcntl.LOCK_UN, place)
    return True


@functools.cache
def _gpu_lock(path: Path) -> FileLock:
    return FileLock(path, mode=0o666)
