"""The profiler's kernel times beside those of CUDA events, and what profiling adds to a launch.

    python benchmarks/profiler.py

It needs a GPU that is otherwise idle. It exits with 1 if a kernel over 100 microseconds differs by more than 5%.
"""

import statistics
import sys
import time
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

import numpy as np

from warpbook import cuda, nvtx, profile

MODULE = cuda.RawModule(code=Path(__file__).with_suffix(".cu").read_text())
REPEATS, LAUNCHES = 21, 2000
LEAST_MICROSECONDS, MOST_DIFFERENCE = 100, 0.05

Run = Callable[[], object]


def kernels() -> Iterator[tuple[str, Run]]:
    """Bound by arithmetic and by memory, from well under 100 microseconds to several milliseconds."""
    blocks = 8 * cuda.properties().multiprocessors
    values = cuda.ones(min(1 << 30, cuda.properties().memory_bytes // 16), np.float32)
    for steps in (1_000, 6_500, 10_000, 30_000, 200_000):
        yield f"arithmetic, {steps:,} steps", partial(MODULE.get_function("spin"), (blocks,), (256,), (values, steps))
    for count in (values.size // 64, values.size // 24, values.size // 4, values.size):
        run = partial(MODULE.get_function("scale"), (blocks,), (256,), (values, count))
        yield f"memory, {4 * count >> 20:,} MB", run


def compare(run: Run, timed: Callable[[Run], float]) -> tuple[float, float, float]:
    """Median microseconds: by events with no profiler, and by events and the profiler on the very same launches."""
    run()
    alone = statistics.median(timed(run) for _ in range(REPEATS))

    def marked() -> None:
        with nvtx.annotate("timed"):
            run()

    with profile() as trace:
        watched = statistics.median(timed(marked) for _ in range(REPEATS))
    seen = trace.kernels.query("range == 'timed'")["duration"]
    if len(seen) != REPEATS:
        sys.exit(f"The profiler saw {len(seen)} of {REPEATS} launches.")
    return alone, watched, seen.median()


def host_microseconds(run: Run) -> float:
    began = time.perf_counter()
    for _ in range(LAUNCHES):
        run()
    return (time.perf_counter() - began) / LAUNCHES * 1e6


def main() -> int:
    if not cuda.on_gpu():
        sys.exit("This benchmark needs a GPU. `warpbook doctor` says what this machine can run.")
    from warpbook.cuda.stopwatch import Stopwatch

    stopwatch = Stopwatch()  # it queues the events and the kernel behind a wait, so the host's speed is left out
    print(f"{cuda.properties().name}, medians of {REPEATS}, in microseconds\n")
    print(
        "| Kernel | Events, no profiler | Events, same launches | Profiler | Larger difference |\n|---|---|---|---|---|"
    )
    differences = []
    for name, run in kernels():
        alone, watched, seen = compare(run, lambda run: 1000 * stopwatch.milliseconds(run)[0])
        difference = max(seen / alone - 1, seen / watched - 1, key=abs)
        print(f"| {name} | {alone:,.1f} | {watched:,.1f} | {seen:,.1f} | {difference:+.1%} |")
        differences += [abs(difference)] * (alone > LEAST_MICROSECONDS)
    print(f"\nOver {LEAST_MICROSECONDS} microseconds, the largest difference is {max(differences):.1%}.")

    tiny = partial(MODULE.get_function("scale"), (1,), (32,), (cuda.ones(32, np.float32), 32))
    plain = host_microseconds(tiny)
    with profile():
        profiled = host_microseconds(tiny)
    print(f"A launch takes the host {plain:.1f} microseconds, and {profiled:.1f} while it is profiled.")
    return int(max(differences) > MOST_DIFFERENCE)


if __name__ == "__main__":
    sys.exit(main())
