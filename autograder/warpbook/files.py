"""Replacing a file so that nobody ever sees half of it."""

from contextlib import suppress
from pathlib import Path


def replace_whole(path: Path, data: bytes, mode: int | None = None) -> None:
    """The file has its old content or the new, whenever this process is killed. Raises OSError."""
    partial = path.parent / f".{path.name}.partial"
    try:
        partial.write_bytes(data)
        if mode is not None:
            partial.chmod(mode)
        partial.replace(path)
    finally:
        with suppress(OSError):
            partial.unlink()
