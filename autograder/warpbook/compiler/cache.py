"""Compiled code, kept on disk under a hash of its inputs and of the warpbook code that built it."""

from __future__ import annotations

import functools
import hashlib
import os
import tempfile
from collections.abc import Callable, Collection, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from pathlib import Path
from typing import TYPE_CHECKING, Literal

import platformdirs

from warpbook.errors import MachineError

if TYPE_CHECKING:
    from warpbook.compiler.interface import Source

# "runtime" holds warpbook's own code alone, so a sandbox may share it, read-only. "kernels" holds users' code.
Section = Literal["runtime", "kernels", "tuning", "validated"]

_PACKAGE = Path(__file__).parents[1]

_ready: ContextVar[Collection[Source] | None] = ContextVar("ready", default=None)


def folder(section: Section) -> Path:
    return Path(os.environ.get("WARPBOOK_CACHE") or platformdirs.user_cache_dir("warpbook")) / section


def place(section: Section, key: object) -> Path:
    return folder(section) / hashlib.sha256(repr(key).encode()).hexdigest()[:32]


def cached(section: Section, key: object, build: Callable[[Path], None]) -> Path:
    """Return the key's folder, calling `build` to fill it the first time. The key's repr must be stable.

    The folder appears complete or not at all.
    """
    entry = place(section, key)
    if entry.is_dir():
        return entry
    try:
        entry.parent.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=entry.parent, prefix="building-") as scratch:
            work = Path(scratch, "entry")
            work.mkdir()
            build(work)
            work.rename(entry)
    except OSError as error:
        if not entry.is_dir():  # otherwise another process built it first
            raise MachineError(
                f"Cannot build compiled code in {entry.parent}: {error}. "
                "Free some space, or set WARPBOOK_CACHE to a folder that you can write."
            ) from error
    return entry


def _digest(paths: list[Path]) -> str:
    return hashlib.sha256(b"\0".join(path.read_bytes() for path in sorted(paths))).hexdigest()[:16]


@functools.cache
def runtime_version() -> str:
    patterns = (
        "emulator/runtime/*.*",
        "emulator/include/abi.h",
        "emulator/include/entry.h",
        "compiler/headers/type_codes.h",
    )
    return _digest([path for pattern in patterns for path in _PACKAGE.glob(pattern)])


@functools.cache
def headers_version() -> str:
    return _digest([*_PACKAGE.glob("*/include/*.h"), *_PACKAGE.glob("compiler/headers/*.h")])


@functools.cache
def code_version() -> str:
    patterns = ("emulator/**/*.py", "emulator/include/*.h", "compiler/*.py", "compiler/headers/*.h")
    return runtime_version() + _digest([path for pattern in patterns for path in _PACKAGE.glob(pattern)])


class Deferred(BaseException):
    """Compile `source`, and call the function again. A launch function's `except Exception` does not stop it."""

    def __init__(self, source: Source) -> None:
        self.source = source


@contextmanager
def deferring(ready: Collection[Source]) -> Iterator[None]:
    """Raise Deferred for any source that is neither cached nor `ready`, so that the tuner can compile many at once."""
    token = _ready.set(ready)
    try:
        yield
    finally:
        _ready.reset(token)


def compiled(source: Source, key: object, build: Callable[[Path], None]) -> Path:
    """Like `cached`, for a user's source. Inside `deferring`, it raises Deferred in place of compiling."""
    ready = _ready.get()
    if ready is not None and source not in ready and not place("kernels", key).exists():
        raise Deferred(source)
    return cached("kernels", key, build)
