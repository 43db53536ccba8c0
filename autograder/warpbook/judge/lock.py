"""The lock that gives one judge a GPU to itself, across all the processes and users of a host."""

import contextlib
import functools
from collections.abc import Iterator
from pathlib import Path

from filelock import FileLock, Timeout

from warpbook.cuda.driver import Card
from warpbook.errors import MachineError
from warpbook.judge import quiet

PATIENCE_SECONDS = 1800


@contextlib.contextmanager
def holding(card: Card) -> Iterator[None]:
    """Re-entrant within a thread. The system frees it if the holder dies."""
    with contextlib.ExitStack() as held:
        with quiet.aside():
            held.enter_context(_acquire(quiet.folder() / f"warpbook-{card.uuid}.lock"))
        yield


def _acquire(path: Path) -> contextlib.AbstractContextManager[object]:
    try:
        return _lock(path).acquire(PATIENCE_SECONDS, poll_interval=0.01)
    except Timeout:
        raise MachineError(f"Another process has held {path} for half an hour. Find it with `fuser`.") from None
    except OSError as error:
        raise MachineError(f"Cannot take the GPU's lock: {error}. Set WARPBOOK_LOCKS to a shared folder.") from None


@functools.cache
def _lock(path: Path) -> FileLock:
    return FileLock(path, mode=0o666)
