"""Ways for tests to share work that warpbook does afresh for each command or sandbox."""

import os
import sys
import tempfile
from contextlib import contextmanager, suppress
from pathlib import Path

import pytest

from warpbook.compiler import cache
from warpbook.jobs.pool import workers
from warpbook.jobs.pool.workers import LocalPool
from warpbook.process.sandbox import environment, launching

_kept = {}  # at most one idle pool, under all that its workers inherited


class _KeptPool(LocalPool):
    def close(self):
        end_workers()
        if self.busy():
            super().close()
        else:
            _kept[self.inherited] = self


def _kept_pool(size):
    if workers.cards():  # a kept worker would hold a context while other tests take Op Times
        return LocalPool(size)
    variables = {name: value for name, value in os.environ.items() if name != "PYTEST_CURRENT_TEST"}
    inherited = repr((size, Path.cwd().stat().st_ino, Path.cwd(), sys.path, sorted(variables.items())))
    pool = _kept.pop(inherited, None) or _KeptPool(size)
    pool.inherited = inherited
    return pool


def end_workers():
    while _kept:
        LocalPool.close(_kept.popitem()[1])


@contextmanager
def keeping_workers():
    """Grading leaves its workers running for the next time, as the runner does. They take a second to start."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(workers, "LocalPool", _kept_pool)
        yield


@contextmanager
def compiling_once():
    """The sandboxes that this process starts share a cache, which is empty at first and joins the user's at the end.

    So each source is still compiled in a sandbox, but not again in its executor's, or by a later test outside one.
    """
    if launching.probe().kind != "bubblewrap":  # under Landlock, a linker may chmod only in the sandbox's own folder
        yield
        return
    kernels = cache.folder("kernels").resolve()
    kernels.mkdir(parents=True, exist_ok=True)
    make_folders, command = environment.make_folders, launching._bubblewrap_command
    with tempfile.TemporaryDirectory(dir=kernels.parent) as folder, pytest.MonkeyPatch.context() as patch:
        shared = Path(folder)

        def with_link(scratch, files):
            make_folders(scratch, files)
            (scratch / "cache/kernels").symlink_to(shared)

        patch.setattr(environment, "make_folders", with_link)
        patch.setattr(
            launching,
            "_bubblewrap_command",
            lambda seen, scratch, writable, devices: command(seen, scratch, [*writable, shared], devices),
        )
        yield
        for entry in shared.glob("[0-9a-f]" * 32):
            with suppress(OSError):  # it is there already
                entry.rename(kernels / entry.name)
