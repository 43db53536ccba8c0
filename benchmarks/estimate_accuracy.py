"""How near `warpbook.estimate` comes to the recorded times of the corpus. It needs no GPU.

    python benchmarks/estimate_accuracy.py [--cards H200 H100] [--only TEXT] [--each] [--plot FILE] [--times FOLDER]

`estimate_times.py` records the times.
Held-out cases are estimated only if their file is in the folder.
"""

import argparse
import math
import sys
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path

from estimate_corpus import Case, corpus, digest
from estimate_corpus.labs import SWEEP
from estimate_scores import NEAR, TIMES, Result, pairs, pick, recorded_cards, recorded_times, score

import warpbook
from warpbook.compiler.cards import find_card
from warpbook.errors import Error, MachineError

ByCard = Mapping[str, Sequence[Result]]
_PARTS = {True: "held out", False: "training"}


def estimate_all(cases: Iterable[Case], card: str, folder: Path = TIMES) -> Iterator[Result]:
    """Estimate each case that has a recorded time. One whose code has changed since then has none."""
    aside = recorded_times(card, True, folder)
    times = recorded_times(card, False, folder) | aside
    for case in cases:
        if (key := (case.name, digest(case.plan(find_card(card).properties)))) not in times:
            continue
        known = case.family, case.version, key in aside, times[key]
        try:
            found = warpbook.estimate(case.launch, *case.given(), card=card)
        except MachineError:
            raise
        except Error as error:
            yield Result(*known, math.nan, bottleneck=f"refused: {error}")
        else:
            yield Result(*known, found.milliseconds, *found.range, found.bottleneck)


def table(heading: Sequence[str], rows: Iterable[Sequence[object]]) -> str:
    return "\n".join(f"| {' | '.join(map(str, row))} |" for row in (heading, ["---"] * len(heading), *rows))


def scores(by_card: ByCard) -> str:
    def share(part: int, whole: int) -> str:
        return f"{part} of {whole} ({part / whole:.0%})" if whole else "none"

    rows = []
    for card, results in by_card.items():
        for held_out in (part for part in _PARTS if any(each.held_out == part for each in results)):
            s = score(results, held_out)
            shares = share(s.near, s.cases), share(s.pairs_in_order, s.pairs), share(s.in_range, s.cases)
            rows.append((card, _PARTS[held_out], f"{s.median_error:.1%}", *shares))
    return table(
        ("Card", "Cases", "Median error", f"Within {NEAR} times", "Pairs in order", "In the range shown"), rows
    )


def picks(by_card: ByCard) -> str:
    rows = []
    for card, results in by_card.items():
        for family in sorted({each.family for each in results if each.family.startswith(SWEEP)}):
            sweep = [each for each in results if each.family == family]
            if len(sweep) < 2:
                continue
            chosen, best = pick(sweep)
            slower = f"{chosen.measured / best.measured - 1:.1%}"
            rows.append((card, family.removeprefix(SWEEP).strip(), len(sweep), chosen.version, best.version, slower))
    return table(("Card", "Layer", "Settings", "The estimate picks", "The fastest", "The pick is slower by"), rows)


def listing(by_card: ByCard, each_case: bool) -> str:
    rows = (
        (card, r.name, _PARTS[r.held_out], f"{r.measured:.3g}", f"{r.estimated:.3g}", r.bottleneck)
        for card, results in by_card.items()
        for r in results
        if each_case or not r.is_near
    )
    return table(("Card", "Case", "Part", "Measured, ms", "Estimated, ms", "Its bottleneck"), rows)


def reversed_pairs(by_card: ByCard) -> str:
    rows = (
        (card, a.family, a.version, b.version, f"{b.measured / a.measured:.2f}", f"{b.estimated / a.estimated:.2f}")
        for card, results in by_card.items()
        for a, b in pairs(results)
        if not a.estimated < b.estimated
    )
    return table(("Card", "Family", "Faster", "Slower", "Measured ratio", "Estimated ratio"), rows)


def plot(by_card: ByCard, path: Path) -> None:
    from matplotlib.figure import Figure

    figure = Figure(figsize=(5 * len(by_card), 5), layout="constrained")
    times = [each.measured for results in by_card.values() for each in results]
    ends = min(times) / 2, max(times) * 2
    for axis, (card, results) in zip(figure.subplots(1, len(by_card), squeeze=False)[0], by_card.items(), strict=True):
        band = [end / NEAR for end in ends], [end * NEAR for end in ends]
        axis.fill_between(ends, *band, color="#e4e9ef", label=f"within {NEAR} times")
        axis.plot(ends, ends, color="#9aa5b1", linewidth=0.8)
        for held_out, style in ((False, {"facecolors": "none", "edgecolors": "#1c63a8"}), (True, {"color": "#c2410c"})):
            if points := [(each.measured, each.estimated) for each in results if each.held_out == held_out]:
                axis.scatter(*zip(*points, strict=True), s=16, label=_PARTS[held_out], zorder=2, **style)
        axis.set(xscale="log", yscale="log", xlim=ends, ylim=ends, aspect="equal", title=card)
        axis.set(xlabel="Measured, ms", ylabel="Estimated, ms")
        axis.legend(loc="upper left")
    figure.savefig(path, dpi=120)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--times", type=Path, default=TIMES, metavar="FOLDER")
    parser.add_argument("--cards", nargs="+", help="default: all that have recorded times")
    parser.add_argument("--only", default="", help="just the cases with this text in their names")
    parser.add_argument("--each", action="store_true", help="list every case, and not only the misses")
    parser.add_argument("--plot", type=Path)
    given = parser.parse_args()
    if given.plot and not given.plot.parent.is_dir():
        parser.error(f"there is no folder {given.plot.parent} for the plot")
    cases = [case for case in corpus() if given.only in case.name]
    by_card = {
        card: list(estimate_all(cases, card, given.times)) for card in given.cards or recorded_cards(given.times)
    }
    if not by_card or not all(by_card.values()):
        parser.error(f"{given.times} has no times of those cases on those cards")
    print(scores(by_card), picks(by_card), listing(by_card, given.each), reversed_pairs(by_card), sep="\n\n")
    if given.plot:
        plot(by_card, given.plot)


if __name__ == "__main__":
    try:
        main()
    except Error as error:
        sys.exit(str(error))
