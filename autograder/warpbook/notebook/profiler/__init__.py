"""Where a program's time and energy go, on the host and on the GPU, as docs/profiling-gpu.md describes."""

from warpbook.notebook.profiler.profiling import profile
from warpbook.notebook.profiler.ranges import nvtx
from warpbook.notebook.profiler.trace import Trace

__all__ = ["Trace", "nvtx", "profile"]
