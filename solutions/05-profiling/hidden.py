"""The hidden cases of lab 05, its oracles, and the answers to its questions."""

from pathlib import Path

import numpy as np
from exercises import ANY_ORDER, APART, LONG, OVERLAPPING, SHORT, SHUFFLED, between, lopsided

from warpbook import Trace
from warpbook.judge import Case, Hidden

Arrays = tuple[np.ndarray, ...]
MANY = range(100, 400)


def reading(trace: Trace) -> dict[str, object]:
    batches = len(trace.ranges.query("name == 'batch'"))
    return {
        "kernels in a batch": len(trace.kernels) / batches,
        "range with the most kernel time": trace.kernel_table(by="range").index[0],
        "bytes uploaded in a batch": trace.copies.query("range == 'upload'")["bytes"].sum() / batches,
        "call with the most time": trace.call_table().index[0],
    }


def hotspots(totals: np.ndarray, share: float) -> int:
    return int((np.sort(totals)[::-1].cumsum() < share * totals.sum()).sum()) + 1


def busy_time(starts: np.ndarray, durations: np.ndarray) -> float:
    """Between each two neighbouring starts or ends, the GPU is busy or idle throughout."""
    moments = np.concatenate([starts, starts + durations])
    order = moments.argsort()
    running = np.repeat([1, -1], len(starts))[order].cumsum()
    return np.diff(moments[order])[running[:-1] > 0].sum()


def tradeoffs(batches: np.ndarray, seconds: np.ndarray, watts: np.ndarray, arrivals: float) -> Arrays:
    return batches / seconds, (batches - 1) / arrivals + seconds, watts * seconds / batches


def roofline(batches: np.ndarray, inputs: int, outputs: int, bandwidth: float, peak: float) -> Arrays:
    intensity = batches * inputs * outputs / (2 * (batches * (inputs + outputs) + (inputs + 1) * outputs))
    return intensity, np.minimum(peak, bandwidth * intensity)


HIDDEN = {
    "clocks": Hidden(
        answer={"the launches return at": 30, "the last kernel ends at": 310, "synchronize waits for": 280}
    ),
    "classify": Hidden(cases=[Case("another batch", {"batch": range(7, 12)})]),
    "hotspots": Hidden(
        oracle=hotspots,
        cases=[
            Case("hundreds of totals", {"n": MANY, "share": 0.9}, values=lopsided),
            Case("totals that are much alike", {"n": range(20, 60), "share": 0.75}, values=between(9, 11)),
            Case("a share that the largest covers alone", {"n": range(5, 20), "share": 0.01}, values=lopsided),
        ],
    ),
    "reading": Hidden(answer=reading(Trace.load(Path(__file__).parent / "recorded" / "plain.json"))),
    "busy_time": Hidden(
        oracle=busy_time,
        cases=[
            Case("many, one after another", {"n": MANY}, APART, SHORT),
            Case("many that overlap", {"n": MANY}, OVERLAPPING, LONG),
            Case("many, in any order", {"n": range(40, 80)}, ANY_ORDER, SHUFFLED),
        ],
    ),
    "replay": Hidden(
        answer={
            "kernels run": 12,
            "times forward runs": 1,
            "the second launch classifies": "b",
            "the third launch classifies": "b",
        }
    ),
    "graphed-gpu": Hidden(
        cases=[Case("other batches, of another size", {"batches": range(4, 7), "batch": range(33, 100, 2)})]
    ),
    "pinned-gpu": Hidden(cases=[Case("another shape and dtype", {"shape": (1001,), "dtype": "float64"})]),
    "overlap": Hidden(answer={"one stream": 40, "two streams": 26, "two streams, kernels twice as fast": 25}),
    "pipeline-gpu": Hidden(cases=[Case("another number of batches", {"batches": range(6, 8), "batch": 32})]),
    "tradeoffs": Hidden(
        oracle=tradeoffs, cases=[Case("other measurements", {"n": range(6, 20), "arrivals": range(1_000, 50_000)})]
    ),
    "roofline": Hidden(
        oracle=roofline,
        cases=[
            Case(
                "another layer, on another card",
                {"n": 12, "inputs": range(300, 900), "outputs": range(1000, 2000), "bandwidth": 2e12, "peak": 5e13},
            )
        ],
    ),
}
