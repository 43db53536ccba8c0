"""The MobileNet block of lab 12: its references beside ONNX Runtime on the CPU, and beside PyTorch on a GPU.

    python benchmarks/mobilenet.py [--only cpu|gpu] [--threads 2] [--rounds 20] [--sweep]

The CPU part needs the halide extra, and an idle machine. The GPU part needs CuPy and PyTorch.
--sweep adds a row for each of several other tiles of the TF32 kernel.
"""

import argparse
import functools
import importlib.metadata
import math
import os
import platform
import re
import statistics
import sys
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
from solved_cells import run_cell

from warpbook import cuda
from warpbook.bundled import SOLUTIONS
from warpbook.course.master import read_master
from warpbook.cuda import driver
from warpbook.errors import Error
from warpbook.judge.answer.client import LocalAnswer
from warpbook.judge.display import as_text
from warpbook.judge.judging import Judge
from warpbook.judge.lab import Lab, load_lab
from warpbook.judge.tolerance import wrong_elements
from warpbook.judge.trials import expectation
from warpbook.process import locks

LAB = SOLUTIONS / "12-mobilenet"
INPUTS = ("x", "dw", "db", "pw", "pb")
BURST = 25  # calls in a row
PAUSE_SECONDS = 0.1  # for the other library's threads to stop spinning
# For the early and the late block, the TF32 kernel's (rows, warps). The first is its setting: the H200's fastest.
TF32_TILES = (
    [(5, 2), (1, 2), (2, 2), (3, 2), (4, 2), (7, 2), (8, 2)],
    [(7, 8), (7, 4), (5, 8), (5, 4), (4, 8), (2, 8), (2, 16)],
)
TF32 = "Fused, TF32"

Table = dict[str, list[str]]


def reference(*cells: str) -> dict[str, Any]:
    """What those cells of the solved notebook define."""
    variables: dict[str, Any] = {}
    for cell in read_master(LAB).cells:
        if cell.id in cells:
            run_cell(LAB.name, cell, variables)
    return variables


def on_cpu(lab: Lab, threads: int, rounds: int) -> None:
    """Both libraries in this process, in alternating bursts on the same inputs."""
    os.environ["HL_NUM_THREADS"] = str(threads)
    peers, halide_block = map(importlib.import_module, ("mobilenet_peers", "halide_block"))
    exercise, hl, answers = lab.exercises["fast_block"], halide_block.halide(), reference("schedule", "block_cpp")
    if not peers.installed("onnx", "onnxruntime", cure="pip install '.[halide]'"):
        sys.exit(1)
    table: Table = {}
    for case in exercise.timed:
        inputs = [aligned(array) for array in peers.random_inputs(**case.sizes)]
        arguments = exercise.arguments(**case.sizes)
        y = aligned(np.full(arguments["y"].shape, np.nan, np.float32))
        block = halide_block.scheduled(answers["schedule"], **case.sizes)
        halide = functools.partial(block.y.compile_to_callable(block.inputs), *map(hl.Buffer, (*inputs, y)))
        library = peers.onnx_runtime(*inputs, threads=threads)
        with locks.exclusive():
            times = interleaved({"Halide": halide, "ONNX Runtime": library}, rounds)
        named = dict(zip(INPUTS, inputs, strict=True))
        expected, bounds = expectation(exercise.oracle, exercise.tolerance, arguments, named)
        if any(wrong_elements(got, expected["y"], bounds["y"]).any() for got in (y, library())):
            sys.exit(f"A result for {case.kind} is wrong.")
        for how, summary in (("best", min), ("median", statistics.median)):
            ours, theirs = (summary(each) for each in times.values())
            table.setdefault(f"Halide reference, {how}", []).append(f"{ours:.3f}")
            table.setdefault(f"ONNX Runtime, {how}", []).append(f"{theirs:.3f}")
            table.setdefault(f"**Times as fast, {how}**", []).append(f"**{theirs / ours:.2f}**")
    del library
    with Judge(lab) as judge:
        for name, answer in (("Halide", answers["schedule"]), ("C++", answers["block_cpp"])):
            if (verdict := judge.verdict(exercise.name, [LocalAnswer(answer)])).status != "pass":
                sys.exit(as_text(verdict))
            measured = judge.cpu_times[exercise.name]
            table[f"{name} reference, by the judge's clock"] = [f"{each.milliseconds:.3f}" for each in measured]
        table["The judge's baseline, one core"] = [f"{each.baseline:.1f}" for each in measured]
    versions = [importlib.metadata.version(name) for name in ("halide", "onnxruntime")]
    show(f"{processor()}, {threads} threads, Halide {versions[0]}, ONNX Runtime {versions[1]}. One image", table)


def interleaved(runs: dict[str, Callable[[], object]], rounds: int) -> dict[str, list[float]]:
    times: dict[str, list[float]] = {name: [] for name in runs}
    for _ in range(rounds):
        for name, run in runs.items():
            time.sleep(PAUSE_SECONDS)
            run()
            for _ in range(BURST):
                began = time.perf_counter()
                run()
                times[name].append(1000 * (time.perf_counter() - began))
    return times


def fused_tf32(y: Any, *inputs: Any, tile: tuple[int, int]) -> None:
    """The reference for the lesson's optional step."""
    importlib.import_module("tensor_pointwise").launch(_tensor_kernel(), y, *inputs, *tile)


@functools.cache
def _tensor_kernel() -> str:
    return (LAB / "hidden_tensor_kernel.cu").read_text()


def tf32_expectation(exercise: Any, inputs: list[np.ndarray]) -> tuple[np.ndarray, np.ndarray]:
    """The block in float64, and how far each element may be from it in TF32."""
    batch, height, width, channels = inputs[0].shape
    arguments = exercise.arguments(batch, height=height, width=width, channels=channels, outputs=len(inputs[-1]))
    named = dict(zip(INPUTS, inputs, strict=True))
    expected, bounds = expectation(exercise.oracle, replace(exercise.tolerance, precision="tf32"), arguments, named)
    return expected["y"], bounds["y"]


def checked_tf32(exercise: Any, inputs: list[Any], tiles: list[tuple[int, int]]) -> list[Callable[[], None]]:
    """A call for each tile. Each has written all of y, and its first and last images are right."""
    x, *weights = (array.get() for array in inputs)
    expected, bound = tf32_expectation(exercise, [x[[0, -1]], *weights])
    y = cuda.empty((*x.shape[:3], len(weights[-1])), np.float32)
    runs: list[Callable[[], None]] = [functools.partial(fused_tf32, y, *inputs, tile=tile) for tile in tiles]
    with ThreadPoolExecutor() as pool:  # a first call compiles
        list(pool.map(lambda run: run(), runs))
    for tile, run in zip(tiles, runs, strict=True):
        y.fill(np.nan)
        run()
        got = y.get()
        if np.isnan(got).any() or wrong_elements(got[[0, -1]], expected, bound).any():
            raise Error(f"The TF32 kernel's result is wrong, with the tile {tile} and x of shape {x.shape}.")
    return runs


def on_gpu(lab: Lab, card: driver.Card, sweep: bool) -> None:
    """The FP32 reference by the judge's Op Time, and the TF32 kernel and PyTorch by the same stopwatch."""
    import torch

    from warpbook.cuda.stopwatch import Stopwatch
    from warpbook.judge.executor.op_time import REPEATS, WARM_UPS

    peers, exercise = importlib.import_module("mobilenet_peers"), lab.exercises["fused"]
    with Judge(lab, card=card) as judge:
        ours = judge.op_times(exercise.name, LocalAnswer(reference("fused-kernel", "fused")["fused"]))
    if not all(each.reliable for each in ours):
        sys.exit("Something else was using the card.")
    times: dict[str, list[float]] = {}
    tiled: list[dict[tuple[int, int], float]] = []
    with locks.holding(card):
        watch = Stopwatch()

        def median(run: Callable[[], object]) -> float:
            return statistics.median([watch.milliseconds(run)[0] for _ in range(WARM_UPS + REPEATS)][WARM_UPS:])

        for case, tiles in zip(exercise.timed, TF32_TILES, strict=True):
            inputs = [cuda.asarray(array) for array in peers.random_inputs(**case.sizes)]
            expected = exercise.oracle(inputs[0][:1].get(), *(array.get() for array in inputs[1:]))
            for layout, tf32 in ((layout, tf32) for layout in ("NCHW", "NHWC") for tf32 in (True, False)):
                torch.backends.cudnn.allow_tf32 = tf32
                run = peers.pytorch(*inputs, channels_last=layout == "NHWC")
                if not abs(run()[:1].cpu().numpy() - expected).max() < 0.01 * expected.max():
                    sys.exit(f"PyTorch's result for {case.kind} is wrong.")
                name = f"PyTorch, {layout}, {'TF32 allowed' if tf32 else 'strict FP32'}"
                times.setdefault(name, []).append(median(run))
            if card.properties.compute_capability >= (8, 0):
                tried = tiles if sweep else tiles[:1]
                tiled.append(dict(zip(tried, map(median, checked_tf32(exercise, inputs, tried)), strict=True)))
    fastest, strict = (
        [min(column) for column in zip(*(row for name, row in times.items() if word in name), strict=True)]
        for word in ("PyTorch", "strict")
    )
    rows = {"Floor": [each.floor for each in ours], "Fused reference, FP32": [each.milliseconds for each in ours]}
    table = {name: [f"{each:.3f}" for each in row] for name, row in (rows | times).items()}
    ratios = (theirs / each.milliseconds for theirs, each in zip(strict, ours, strict=True))
    table["**FP32, times as fast as PyTorch's best in FP32**"] = [f"**{ratio:.2f}**" for ratio in ratios]
    table |= tf32_rows(tiled, fastest) if tiled else {TF32: ["needs compute capability 8.0"] * len(ours)}
    show(
        f"{card.properties.name}, PyTorch {torch.__version__}, cuDNN {torch.backends.cudnn.version()}. Batch 64", table
    )


def tf32_rows(tiled: list[dict[tuple[int, int], float]], pytorch: list[float]) -> Table:
    """From each block's time by tile, and PyTorch's best time. The first tile of each is its setting."""
    cells = [[f"{time:.3f} with {tile}" for tile, time in block.items()] for block in tiled]
    first, *others = map(list, zip(*cells, strict=True))
    ratios = (theirs / next(iter(block.values())) for theirs, block in zip(pytorch, tiled, strict=True))
    table = {TF32: first, "**TF32, times as fast as PyTorch's best**": [f"**{ratio:.2f}**" for ratio in ratios]}
    return table | {f"{TF32}, other tile {number}": row for number, row in enumerate(others, 1)}


def aligned(array: np.ndarray) -> np.ndarray:
    """A copy that starts a cache line, as the judge's arrays and ONNX Runtime's own do."""
    spare = np.empty(math.prod(array.shape) + 16, np.float32)
    copy = spare[-spare.ctypes.data % 64 // 4 :][: array.size].reshape(array.shape)
    copy[...] = array
    return copy


def processor() -> str:
    described = Path("/proc/cpuinfo")
    found = re.search(r"model name\s*: (.*)", described.read_text()) if described.exists() else None
    return found[1] if found else platform.machine()


def show(title: str, table: Table) -> None:
    print(f"{title}, in ms:\n\n| | 112x112x32>64 | 14x14x512>512 |\n|---|--:|--:|")
    print(*(f"| {' | '.join([name, *row])} |" for name, row in table.items()), "", sep="\n", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--only", choices=["cpu", "gpu"])
    parser.add_argument("--threads", type=int, default=2, help="for Halide and ONNX Runtime alike")
    parser.add_argument("--rounds", type=int, default=20, help=f"of {BURST} calls each")
    parser.add_argument("--sweep", action="store_true", help="also time other tiles of the TF32 kernel")
    options = parser.parse_args()
    if min(options.threads, options.rounds) < 1:
        parser.error("--threads and --rounds must be 1 or more")
    sys.path.insert(0, str(LAB))
    lab, cards = load_lab(LAB), driver.cards()
    if options.only == "gpu" and not cards:
        sys.exit("The GPU part needs a GPU. `warpbook doctor` says what this machine has.")
    if options.only != "gpu":
        on_cpu(lab, options.threads, options.rounds)
    if options.only != "cpu" and cards:
        on_gpu(lab, cards[0], options.sweep)


if __name__ == "__main__":
    try:
        main()
    except Error as error:
        sys.exit(str(error))
