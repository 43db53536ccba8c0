"""Replacing a file so that nobody ever sees half of it."""

import os
import stat
from contextlib import suppress
from pathlib import Path


def permissions(path: Path) -> int | None:
    """None if there is no such file."""
    with suppress(FileNotFoundError):
        return stat.S_IMODE(path.stat().st_mode)
    return None


def replace_whole(path: Path, data: bytes, mode: int | None = None) -> None:
    """The file has its old content or the new, whenever this process is killed. Raises OSError.

    Without a `mode` it keeps the one that it has, so a private file stays private.
    """
    partial = path.parent / f".{path.name}.partial"
    mode = permissions(path) if mode is None else mode
    try:
        partial.unlink(missing_ok=True)  # a killed process may have left one with another mode
        with open(partial, "wb", opener=lambda name, flags: os.open(name, flags, mode or 0o666)) as file:
            file.write(data)
        if mode is not None and permissions(partial) != mode:  # the umask took some of it
            partial.chmod(mode)
        partial.replace(path)
    finally:
        with suppress(OSError):
            partial.unlink()
