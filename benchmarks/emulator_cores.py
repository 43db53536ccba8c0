"""The checked emulator on one core and on several, beside the first release.

    python benchmarks/emulator_cores.py [--cores N] [--rounds N]

Times are the least wall-clock time of a whole launch with every block checked. The sides take turns, each in its own
process, and must give the same bytes. Exits with 1 if the tiled matmul misses the target.
"""

import argparse
import hashlib
import json
import resource
import sys
import tempfile
import time
from pathlib import Path
from typing import Any

import first_release
import numpy as np

TILE = 16
SIZES = {"matmul": 256, "convolve": 512, "add": 1024, "dot": 512}  # of the square arrays
TARGET = 3


def cpu_seconds() -> float:
    return sum(sum(resource.getrusage(who)[:2]) for who in (resource.RUSAGE_SELF, resource.RUSAGE_CHILDREN))


def time_kernels(code: str) -> dict[str, Any]:
    """Run in each side's own process, through the names that both releases document."""
    from warpbook import cuda

    module, found = cuda.RawModule(code=code, options=(f"-DTILE={TILE}",)), {}
    for name, size in SIZES.items():
        x, y = map(cuda.asarray, np.random.default_rng(0).standard_normal((2, size, size), np.float32))

        def launch(out: Any, name: str = name, size: int = size, x: Any = x, y: Any = y) -> None:
            module.get_function(name)((size // TILE, size // TILE), (TILE, TILE), (out, x, y, np.int32(size)))

        times = []
        with cuda.checking("whole"):
            for _ in range(2):
                out = cuda.zeros((size, size), np.float32)
                wall, cpu = time.perf_counter(), cpu_seconds()
                launch(out)
                times.append((time.perf_counter() - wall, cpu_seconds() - cpu))
        found[name] = {"times": times, "result": hashlib.sha256(out.get().tobytes()).hexdigest()}
    return found


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--cores", type=int, default=2)
    parser.add_argument("--rounds", type=int, default=3)
    options = parser.parse_args()
    code = Path(__file__).with_name("emulator.cu").read_text()
    with tempfile.TemporaryDirectory() as scratch:
        old, new = first_release.unpack(Path(scratch, "tree")), first_release.TODAY
        sides = [(old, "then", 1), (new, "now", 1), (new, "now", options.cores)]
        rounds = [
            [
                first_release.run(tree, __file__, code, Path(scratch, cache), WARPBOOK_CORES=str(n))
                for tree, cache, n in sides
            ]
            for _ in range(options.rounds)
        ]
    print(
        f"{'ms (CPU time)':<22}{first_release.COMMIT:>14}{'1 core':>14}{f'{options.cores} cores':>14}   times as fast"
    )
    speedups = {}
    for name, size in SIZES.items():
        assert len({side[name]["result"] for each in rounds for side in each}) == 1, f"{name}'s results differ"
        least = [np.min([each[side][name]["times"] for each in rounds], axis=(0, 1)) * 1e3 for side in range(3)]
        speedups[name] = least[0][0] / least[2][0]
        cells = "".join(f"{f'{wall:.0f} ({cpu:.0f})':>14}" for wall, cpu in least)
        print(f"{f'{name}, {size} x {size}':<22}{cells}   {least[0][0] / least[1][0]:.1f} and {speedups[name]:.1f}")
    met = speedups["matmul"] >= TARGET
    print(f"The matmul {'meets' if met else 'misses'} its target of {TARGET} times the first release's speed.")
    return 0 if met else 1


if __name__ == "__main__":
    if sys.argv[1:] == ["--side"]:
        print(json.dumps(time_kernels(json.load(sys.stdin))))
    else:
        sys.exit(main())
