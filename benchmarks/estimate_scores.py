"""The recorded times of the corpus, and how estimates are scored against them."""

import csv
import itertools
import math
import statistics
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path

TIMES = Path(__file__).parent / "estimate_corpus" / "times"
NEAR, APART = 1.5, 1.25  # an estimate within this factor is near; two versions this far apart must be in order


@dataclass(frozen=True)
class Result:
    family: str
    version: str
    held_out: bool
    measured: float
    estimated: float  # NaN if the estimate refused the case, which counts as a miss in every score
    low: float = math.nan
    high: float = math.nan
    bottleneck: str = ""

    @property
    def name(self) -> str:
        return f"{self.family}: {self.version}"

    @property
    def error(self) -> float:
        return math.inf if math.isnan(self.estimated) else abs(self.estimated / self.measured - 1)

    @property
    def is_near(self) -> bool:
        return 1 / NEAR <= self.estimated / self.measured <= NEAR


@dataclass(frozen=True)
class Score:
    cases: int
    median_error: float
    near: int
    in_range: int
    pairs: int
    pairs_in_order: int


def recorded_cards(folder: Path = TIMES) -> list[str]:
    return sorted((path.stem.removeprefix("training_") for path in folder.glob("training_*.csv")), reverse=True)


def recorded_times(card: str, held_out: bool, folder: Path = TIMES) -> dict[tuple[str, str], float]:
    """The milliseconds of each case that was timed without a problem, by its name and the digest of its plan."""
    path = folder / f"{'held_out' if held_out else 'training'}_{card}.csv"
    if not path.exists():
        return {}
    with path.open(newline="") as file:
        rows = [row for row in csv.DictReader(file) if not row["problem"]]
    return {(f"{row['family']}: {row['version']}", row["digest"]): float(row["milliseconds"]) for row in rows}


def pairs(results: Iterable[Result]) -> list[tuple[Result, Result]]:
    """The versions of one job that are over 25% apart, the faster first."""
    ordered = itertools.permutations(results, 2)
    return [
        (fast, slow) for fast, slow in ordered if fast.family == slow.family and slow.measured > APART * fast.measured
    ]


def score(results: Sequence[Result], held_out: bool) -> Score:
    """Score one part of the corpus. A pair is held out if either of its versions is."""
    own = [each for each in results if each.held_out == held_out]
    compared = [(fast, slow) for fast, slow in pairs(results) if (fast.held_out or slow.held_out) == held_out]
    return Score(
        cases=len(own),
        median_error=statistics.median(each.error for each in own),
        near=sum(each.is_near for each in own),
        in_range=sum(each.low <= each.measured <= each.high for each in own),
        pairs=len(compared),
        pairs_in_order=sum(fast.estimated < slow.estimated for fast, slow in compared),
    )


def pick(sweep: Sequence[Result]) -> tuple[Result, Result]:
    """The setting with the lowest estimate, and the one that is the fastest. A tie goes against the estimate."""
    chosen = min(sweep, key=lambda each: (math.inf if math.isnan(each.estimated) else each.estimated, -each.measured))
    return chosen, min(sweep, key=lambda each: each.measured)
