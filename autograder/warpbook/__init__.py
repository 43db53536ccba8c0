"""A course in GPU inference, and the autograder that goes with it."""

import importlib
from typing import Any

from warpbook.errors import CheckFailed, CompileError, Error, KernelFault, LaunchError

__version__ = "0.1.0"
__all__ = ["CheckFailed", "CompileError", "Error", "KernelFault", "LaunchError", "check", "cuda", "nets", "use"]


def __getattr__(name: str) -> Any:
    """Load the heavy parts on first use, so that the command line starts quickly."""
    if name in ("check", "use"):
        return getattr(importlib.import_module("warpbook.notebook.checking"), name)
    if name in ("cuda", "nets"):
        return importlib.import_module(f"warpbook.{name}")
    raise AttributeError(f"module 'warpbook' has no attribute {name!r}")
