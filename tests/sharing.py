"""Ways for tests to share work that warpbook does afresh for each command or sandbox."""

import os
import sys
import tempfile
from contextlib import contextmanager, suppress
from pathlib import Path

import psutil
import pytest

from warpbook.compiler import cache
from warpbook.jobs.pool import workers
from warpbook.jobs.pool.workers import LocalPool
from warpbook.judge.executor.client import Executors
from warpbook.process.child import PlainLauncher
from warpbook.process.sandbox import environment, launching

_kept = {}  # at most one idle pool, under all that its workers inherited
_idle = {}  # the emulator's executors that no judge is using, the oldest first, each under its environment
_MOST_IDLE = 3


class _KeptPool(LocalPool):
    def close(self):
        end_workers()
        if self.busy():
            super().close()
        else:
            _kept[self.inherited] = self


def _variables(*ignored):
    return tuple(sorted(each for each in os.environ.items() if each[0] not in ("PYTEST_CURRENT_TEST", *ignored)))


def _kept_pool(size):
    if workers.cards():  # a kept worker would hold a context while other tests take Op Times
        return LocalPool(size)
    inherited = repr((size, Path.cwd().stat().st_ino, Path.cwd(), sys.path, _variables()))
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


def end_executors(keep=0):
    while len(_idle) > keep:
        _idle.pop(next(iter(_idle))).stop()


@contextmanager
def keeping_executors():
    """A judge with no sandbox leaves its emulator's executor to the next, as a notebook keeps one for all its checks.

    It takes a third of a second to start. One that has a program running is ended as usual.
    """
    start, close = PlainLauncher.start, Executors.close

    def start_or_take(launcher, module, role, card):
        if role != "executor" or card:
            return start(launcher, module, role, card)
        variables = _variables("IPYTHONDIR")
        idle = _idle.pop(variables, None)
        process = idle.process if idle and not idle.has_ended() else start(launcher, module, role, card)
        process.variables = variables
        return process

    def close_or_keep(executors):
        child = executors.emulator._child
        variables = child and not child.has_ended() and getattr(child.process, "variables", None)
        if variables and variables not in _idle and not psutil.Process(child.process.pid).children():
            _idle[variables], executors.emulator._child = child, None
            end_executors(keep=_MOST_IDLE)
        close(executors)

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(PlainLauncher, "start", start_or_take)
        patch.setattr(Executors, "close", close_or_keep)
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
