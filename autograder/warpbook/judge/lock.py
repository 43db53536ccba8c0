"""The lock that gives one judge a GPU to itself, across all the processes and users of a host."""

import contextlib
import functools
import os
from collections.abc import Iterator
from pathlib import Path

from filelock import FileLock, Timeout

from warpbook.cuda.driver import Card
from warpbook.errors import MachineError

PATIENCE_SECONDS = 1800


@contextlib.contextmanager
def holding(card: Card) -> Iterator[None]:
    """Re-entrant within a thread. The system frees it if the holder dies."""
    # Not the temporary folder of the environment, which Slurm and sandboxes make different for each job.
    path = Path(os.environ.get("WARPBOOK_LOCKS", "/tmp"), f"warpbook-{card.uuid}.lock")
    try:
        held = _lock(path).acquire(PATIENCE_SECONDS, poll_interval=0.01)
    except Timeout:
        raise MachineError(f"Another process has held {path} for half an hour. Find it with `fuser`.") from None
    except OSError as error:
        raise MachineError(f"Cannot take the GPU's lock: {error}. Set WARPBOOK_LOCKS to a shared folder.") from None
    with held:
        yield


@functools.cache
def _lock(path: Path) -> FileLock:
    return FileLock(path, mode=0o666)
