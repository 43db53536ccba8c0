"""The course's two trained networks, with their test images."""

import importlib
from typing import Any

from warpbook.nets import guard
from warpbook.nets.network import NETWORKS, Network, cnn, mlp

__all__ = ["NETWORKS", "Network", "cnn", "guard", "layers", "load", "mlp"]


def __getattr__(name: str) -> Any:
    """Load `layers` on first use: it holds answers, so the grading sandbox hides it. `load` is slow to import."""
    if name == "layers":
        return importlib.import_module("warpbook.nets.layers")
    if name == "load":
        return importlib.import_module("warpbook.nets.loading").load
    raise AttributeError(f"module 'warpbook.nets' has no attribute {name!r}")
