"""Estimates of lab 11's kernels, beside the times that docs/performance.md records for them. It needs no GPU.

python benchmarks/estimate_alexnet.py
"""

import argparse
from collections.abc import Iterator
from functools import partial
from pathlib import Path

from alexnet import PASSES, call, exercise
from alexnet_reference import library
from alexnet_settings import BEST
from estimate_accuracy import table
from estimate_scores import NEAR, Result, score

import warpbook

PAGE = Path(__file__).parents[1] / "docs" / "performance.md"
# By the title of each one's row on that page: its pass, and its algorithm.
ROWS = {
    "Generated CUDA": ("Forward", "forward"),
    "Gather": ("Backward data", "backward_data_gather"),
    "Scatter": ("Backward data", "backward_data_scatter"),
    "Direct": ("Backward weights", "backward_weights_direct"),
    "Atomic": ("Backward weights", "backward_weights_atomic"),
    "Partial sums": ("Backward weights", "backward_weights_partial"),
}


def recorded_times() -> dict[str, list[float]]:
    """The milliseconds of each of ROWS on the five layers, from the section's first table."""
    section = PAGE.read_text(encoding="utf-8").partition("\n## AlexNet\n")[2].partition("\n#")[0]
    rows = [[cell.strip() for cell in line.split("|")[2:]] for line in section.splitlines() if line.startswith("|")]
    return {row[0]: [float(cell) for cell in row[1:6]] for row in rows if row[0] in ROWS}


def results() -> Iterator[Result]:
    recorded = recorded_times()
    library()
    from minidnn import alexnet

    for title, (name, algorithm) in ROWS.items():
        for number, layer in enumerate(alexnet().values()):
            arguments = exercise(PASSES[name][1]).arguments(**exercise("forward_tuned").timed[number].sizes)
            arrays = [warpbook.placeholder(each.shape) for each in list(arguments.values())[:3]]
            found = warpbook.estimate(partial(call, algorithm, setting=BEST[algorithm][number]), *arrays, *layer)
            measured = recorded[title][number]
            family = f"{name}, conv{number + 1}"
            yield Result(family, title, False, measured, found.milliseconds, *found.range, found.bottleneck)


def main() -> None:
    argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter).parse_args()
    found = list(results())
    s, low = score(found, held_out=False), sum(each.estimated < each.measured for each in found)
    row = (
        f"{s.median_error:.1%}",
        *(f"{n} of {s.cases}" for n in (s.near, s.in_range, low)),
        f"{s.pairs_in_order} of {s.pairs}",
    )
    print(
        table(("Median error", f"Within {NEAR} times", "In the range shown", "Too low", "Pairs in order"), [row]),
        end="\n\n",
    )
    rows = ((each.name, f"{each.measured:.3g}", f"{each.estimated:.3g}", each.bottleneck) for each in found)
    print(table(("Case", "Measured, ms", "Estimated, ms", "Its bottleneck"), rows))


if __name__ == "__main__":
    main()
