"""The digit classifier's ladder, in images a second: the references of labs 01 to 07 and PyTorch, in one run.

    python benchmarks/mlp.py [--batches 64 10000] [--seconds 0.25]

Every way takes pixels to labels, from inputs that already lie where it computes. Each is checked against float64, and
then timed by the host's clock: calls one after another, and a wait for the last. So Python's time counts, and caches
are warm. Timing needs a GPU, PyTorch and lab 07's libraries. `--once` only checks, on the emulator too.
"""

import argparse
import contextlib
import importlib.util
import math
import statistics
import sys
import time
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from mlp_references import NUMPY, PEER, Batch, Run, Way, peers, references

import warpbook
from warpbook import cuda
from warpbook.cuda import driver
from warpbook.nets import mlp
from warpbook.process import locks

ROUNDS = 5
SETTLING_SECONDS = 0.5
Rates = dict[str, dict[int, list[float]]]  # images a second, by way, batch and round


def fault(way: Way, batch: Batch, expected: np.ndarray) -> str | None:
    """Scores are held to the way's precision, and each label to the scores that came with it."""
    batch.spoil()
    cuda.synchronize()
    results = way.run()
    cuda.synchronize()
    scores, labels = (each.cpu().numpy() if hasattr(each, "cpu") else cuda.asnumpy(each) for each in results)
    error = np.linalg.norm(scores - expected) / np.linalg.norm(expected)
    if not error < (2e-3 if way.tf32 else 1e-5):
        return f"its scores have a relative error of {error:.1e}"
    return None if np.array_equal(labels, scores.argmax(axis=1)) else "its labels are not those of its scores"


def seconds_a_call(run: Run, calls: int) -> float:
    cuda.synchronize()
    began = time.perf_counter()
    for _ in range(calls):
        run()
    cuda.synchronize()
    return (time.perf_counter() - began) / calls


def time_ways(ways: Sequence[Way], images: int, seconds: float, rates: Rates) -> None:
    """The ways take turns, so that a change in the machine's pace falls on all of them."""
    calls = [math.ceil(seconds / ROUNDS / seconds_a_call(way.run, 10)) for way in ways]
    for _ in range(ROUNDS):
        for way, count in zip(ways, calls, strict=True):
            rates.setdefault(way.name, {}).setdefault(images, []).append(images / seconds_a_call(way.run, count))


def report(rates: Mapping[str, Mapping[int, Sequence[float]]]) -> str:
    medians = {name: {size: statistics.median(each) for size, each in row.items()} for name, row in rates.items()}
    peer = medians[PEER]
    lines = ["| Way |" + "".join(f" Batch {size:,} | Against PyTorch |" for size in peer)]
    lines.append("|---|" + "---:|" * 2 * len(peer))
    for name, row in medians.items():
        lines.append(f"| {name} |" + "".join(f" {row[size]:,.0f} | {row[size] / peer[size]:.2f} |" for size in peer))
    lines.append("")
    for size in peer:
        best = max((name for name in medians if not name.startswith("PyTorch")), key=lambda name: medians[name][size])
        spread = max(
            (max(each) - min(each)) / statistics.median(each) for each in (rates[best][size], rates[PEER][size])
        )
        lines.append(
            f"Batch {size:,}: {best} is {medians[best][size] / peer[size]:.2f} times as fast as eager PyTorch. "
            f"The rounds of each lie within {spread:.0%}."
        )
    return "\n".join(lines)


def options(arguments: Sequence[str] | None) -> Any:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--batches", type=int, nargs="+", help="default: 64 10000, or 3 with --once")
    parser.add_argument("--seconds", type=float, default=0.25, help="for each way and batch; default: %(default)s")
    parser.add_argument("--once", action="store_true", help="run and check each reference once, with no timing")
    given = parser.parse_args(arguments)
    given.batches = sorted(set(given.batches or ([3] if given.once else [64, 10_000])))
    if not 1 <= given.batches[0] <= given.batches[-1] <= 10_000:
        parser.error("a batch has from 1 to 10,000 images")
    if not 0 < given.seconds < math.inf:
        parser.error("--seconds must be more than 0")
    if not given.once and not driver.cards():
        parser.error("timing needs a GPU. --once checks the references on the emulator")
    if not given.once and not importlib.util.find_spec("torch"):
        parser.error("the peer is PyTorch, which is not installed. Run `warpbook install pytorch`")
    return given


def main(arguments: Sequence[str] | None = None) -> int:
    given = options(arguments)
    rates: Rates = {}
    with contextlib.nullcontext() if given.once else locks.holding(driver.cards()[0]):
        for images in given.batches:
            batch = Batch(images)
            ways = [*references(batch), *([] if given.once else peers(batch))]
            expected = mlp.scores(mlp.images(images).astype(np.float64))
            if faults := [f"{way.name}: {why}" for way in ways if (why := fault(way, batch, expected))]:
                print(f"FAILED at batch {images:,}", *faults, sep="\n", file=sys.stderr)
                return 1
            if given.once:
                print(f"Right at batch {images:,}:", *(way.name for way in ways), sep="\n  ")
            else:
                # NumPy's threads spin for a while after a product, which would slow the host for whoever came next.
                time_ways([way for way in ways if way.name == NUMPY], images, given.seconds, rates)
                time.sleep(SETTLING_SECONDS)
                time_ways([way for way in ways if way.name != NUMPY], images, given.seconds, rates)
    if rates:
        versions = f"PyTorch {sys.modules['torch'].__version__}, cuDNN {sys.modules['cudnn'].backend_version_string()}"
        print(f"{cuda.properties().name}; {versions}. Images a second, the median of {ROUNDS} rounds.\n")
        print(report(rates))
    return 0


if __name__ == "__main__":
    try:
        sys.exit(main())
    except warpbook.Error as error:
        sys.exit(str(error))
