"""A course in GPU inference, and the autograder that goes with it."""

from warpbook.lazy import exports

__version__ = "0.1.0"
__getattr__, __all__ = exports(
    __name__,
    {
        "": "cuda nets",
        "cli.cells": "login ranking run status submit",
        "errors": "CheckFailed CompileError Error KernelFault LaunchError",
        "notebook.checking": "check has_gpu op_times passed use",
        "notebook.ladder": "ladder",
        "notebook.observation.observing": "compare observe",
    },
)


def __dir__() -> list[str]:
    return __all__
