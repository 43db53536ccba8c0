"""A course in GPU inference, and the autograder that goes with it."""

from warpbook.lazy import exports

__version__ = "0.1.0"
__getattr__, __all__ = exports(
    __name__,
    {
        "": "cuda nets",
        "cli.cells": "fetch login progress ranking run status submit",
        "cuda": "opencl",
        "errors": "CheckFailed CompileError Error KernelFault LaunchError",
        "notebook": "cpu",
        "notebook.checking": "check cpu_times has_gpu op_times passed use",
        "notebook.ladder": "ladder",
        "notebook.observation.observing": "compare observe",
        "notebook.profiler": "Trace nvtx profile",
        "notebook.tuning": "autotune",
    },
)


def __dir__() -> list[str]:
    return __all__
