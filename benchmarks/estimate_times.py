"""Time every case of the estimate's corpus on this machine's card, by the judge's stopwatch.

    python benchmarks/estimate_times.py FOLDER [--only TEXT]
    python benchmarks/estimate_times.py --emulate [--only TEXT]

It writes training_CARD.csv and held_out_CARD.csv in FOLDER, a row at a time, and prints no held-out time. A second run
times only the cases that have no row, or whose code has changed since.
`--emulate` needs no GPU: it runs each case at a small size, with the emulator's checks.
"""

import argparse
import csv
import os
import sys
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from warpbook import cuda
from warpbook.compiler import nvrtc
from warpbook.cuda.device import current
from warpbook.cuda.plan import Plan
from warpbook.cuda.recorder import Blank
from warpbook.cuda.replay import Replay
from warpbook.cuda.timing import repeat
from warpbook.errors import Error, KernelFault
from warpbook.process import locks
from warpbook.tools.calibration.calibrating import require_card, short_name

COLUMNS = ("family", "version", "digest", "milliseconds", "spread", "problem")
REPEATS, _FEW_STEPS = 3, 16


@dataclass(frozen=True)
class Prepared:
    """A case, recorded and compiled."""

    family: str
    version: str
    digest: str
    held_out: bool
    plan: Plan
    blanks: dict[int, Blank]
    values: dict[int, Any]

    def arrays(self) -> list[cuda.Array]:
        return [cuda.asarray(self.values[at]) if at in self.values else _normal(b) for at, b in self.blanks.items()]


def _normal(blank: Blank) -> cuda.Array:
    if not cuda.on_gpu():
        return cuda.asarray(np.random.default_rng(0).standard_normal(blank.shape).astype(blank.dtype))
    from warpbook.cuda.stopwatch import fill_normal

    array = cuda.empty(blank.shape, np.float32)
    fill_normal(current().native(array), 1)
    if blank.dtype == "float32":
        return array
    converted = cuda.empty(blank.shape, blank.dtype)
    current().copy(converted, array)
    return converted


def prepare(small: bool, only: str) -> list[Prepared]:
    from estimate_corpus import corpus, digest, held_out

    cases, properties = sorted(corpus(small), key=lambda case: case.published), cuda.properties()
    aside = held_out(cases)

    def one(case: Any) -> Prepared | None:
        try:
            plan = case.plan(properties)
            for source in plan.modules:
                nvrtc.build(source, properties.compute_capability)
        except Exception as error:
            print(f"FAILED {case.name}: {error}", flush=True)
            return None
        blanks = {at: each for at, each in enumerate(case.arguments) if isinstance(each, Blank)}
        return Prepared(case.family, case.version, digest(plan), case.name in aside, plan, blanks, case.arrays())

    with ThreadPoolExecutor(os.cpu_count()) as pool:  # the compilers are other processes
        return [each for each in pool.map(one, (case for case in cases if only in case.name)) if each]


def emulate(cases: list[Prepared]) -> int:
    failures = 0
    for case in cases:
        try:
            Replay(case.plan, current(), case.arrays()).fresh()()
            cuda.synchronize()
        except Error as error:
            failures += 1
            print(f"FAILED {case.family}: {case.version}: {error}", flush=True)
    print(f"{len(cases)} cases, {failures} failed")
    return 1 if failures else 0


def read_rows(path: Path) -> list[dict[str, str]]:
    with path.open(newline="") as file:
        return list(csv.DictReader(file))


def add_row(path: Path, row: tuple[object, ...]) -> None:
    with path.open("a", newline="") as file:
        csv.writer(file, lineterminator="\n").writerow(row)


def time_all(cases: list[Prepared], files: dict[bool, Path]) -> bool:
    """Time the cases that have no row. Returns False after a fault, which leaves this process unable to use the GPU."""
    import cupy

    from warpbook.cuda.gpu import translated
    from warpbook.cuda.stopwatch import Stopwatch

    done = {(row["family"], row["version"], row["digest"]) for path in files.values() for row in read_rows(path)}
    watch = Stopwatch()
    for case in (each for each in cases if (each.family, each.version, each.digest) not in done):
        try:
            with translated():
                if cupy.get_default_memory_pool().total_bytes() > cuda.properties().memory_bytes // 2:
                    cupy.get_default_memory_pool().free_all_blocks()
                run = Replay(case.plan, current(), case.arrays()).fresh()
                if len(case.plan.steps) > _FEW_STEPS:
                    watch.milliseconds(run)  # the stopwatch learns how long the host needs to queue them
                else:
                    run()
                timing = repeat(lambda _, run=run: watch.milliseconds(run), REPEATS)
            result = f"{timing.median:.5f}", f"{timing.spread:.5f}", "" if timing.reliable else "the card was in use"
        except Exception as error:  # the other cases can still be timed
            add_row(files[case.held_out], (case.family, case.version, case.digest, "", "", str(error)))
            print(f"FAILED {case.family}: {case.version}: {error}", flush=True)
            if isinstance(error, KernelFault):
                return False
            continue
        add_row(files[case.held_out], (case.family, case.version, case.digest, *result))
        print(
            f"{case.family}: {case.version}:", "held out" if case.held_out else f"{result[0]} ms", result[2], flush=True
        )
    return True


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("folder", type=Path, nargs="?")
    parser.add_argument("--emulate", action="store_true")
    parser.add_argument("--only", default="", help="just the cases with this text in their names")
    given = parser.parse_args()
    if given.emulate:
        os.environ["WARPBOOK_DEVICE"] = "emulator"
        return emulate(prepare(True, given.only))
    if not given.folder:
        parser.error("name the folder for the times")
    card = require_card()
    cases = prepare(False, given.only)
    name = short_name(card.properties.name)
    files = {False: given.folder / f"training_{name}.csv", True: given.folder / f"held_out_{name}.csv"}
    given.folder.mkdir(parents=True, exist_ok=True)
    for path in files.values():
        if not path.exists():
            add_row(path, COLUMNS)
    with locks.holding(card):
        finished = time_all(cases, files)
    if not finished:
        os.execv(sys.executable, [sys.executable, *sys.argv])
    return 0


if __name__ == "__main__":
    try:
        sys.exit(main())
    except Error as error:
        sys.exit(str(error))
