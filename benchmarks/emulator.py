"""The emulator beside Numba's CUDA simulator on one tiled matmul, and how its time and memory grow.

    warpbook install benchmarks
    python benchmarks/emulator.py

Times are CPU time, children included, so that other work on the machine does not count. The emulator gets
one core: emulator_cores.py has more.
Exits with 1 if a target is missed.
"""

import argparse
import importlib.util
import os
import resource
import sys
import threading
import time
import uuid
from collections.abc import Callable
from pathlib import Path

import numpy as np
import psutil

from warpbook import emulator
from warpbook.compiler import toolchain
from warpbook.compiler.interface import Source
from warpbook.cuda.report import Checking, Report

TILE = 16
KERNELS = Source(code=Path(__file__).with_name("emulator.cu").read_text(), options=(f"-DTILE={TILE}",))
SPEEDUP_TARGETS: dict[Checking, int] = {"off": 300, "whole": 100}
GROWTH_LIMIT, MEMORY_LIMIT = 15, 1e9


def cpu_seconds(run: Callable[[], object], repeats: int) -> float:
    """The least of several runs."""

    def now() -> float:
        return sum(sum(resource.getrusage(who)[:2]) for who in (resource.RUSAGE_SELF, resource.RUSAGE_CHILDREN))

    times = []
    for _ in range(repeats):
        start = now()
        run()
        times.append(now() - start)
    return min(times)


def on_device(array: np.ndarray) -> emulator.Pointer:
    memory = emulator.allocate(array.nbytes)
    memory[:] = array.reshape(-1).view(np.uint8)
    return emulator.Pointer(memory, 0, array.shape, array.dtype)


def operands(rows: int, size: int) -> tuple[np.ndarray, np.ndarray]:
    rng = np.random.default_rng(0)
    return rng.standard_normal((rows, size), np.float32), rng.standard_normal((size, size), np.float32)


def time_numba(size: int) -> float:
    os.environ["NUMBA_ENABLE_CUDASIM"] = "1"
    global cuda  # the simulator swaps this global inside a kernel
    from numba import cuda, float32

    @cuda.jit
    def matmul(c: np.ndarray, a: np.ndarray, b: np.ndarray, size: int) -> None:
        tile_a = cuda.shared.array((TILE, TILE), float32)
        tile_b = cuda.shared.array((TILE, TILE), float32)
        x, y = cuda.threadIdx.x, cuda.threadIdx.y
        row, column = cuda.blockIdx.y * TILE + y, cuda.blockIdx.x * TILE + x
        total = float32(0)
        for start in range(0, size, TILE):
            tile_a[y, x] = a[row, start + x]
            tile_b[y, x] = b[start + y, column]
            cuda.syncthreads()
            for k in range(TILE):
                total += tile_a[y, k] * tile_b[k, x]
            cuda.syncthreads()
        c[row, column] = total

    a, b = operands(size, size)
    c = np.zeros_like(a)
    seconds = cpu_seconds(lambda: matmul[(size // TILE, size // TILE), (TILE, TILE)](c, a, b, size), 1)
    np.testing.assert_allclose(c, a @ b, atol=1e-3)
    return seconds


def time_matmul(module: emulator.Module, rows: int, size: int, checking: Checking, repeats: int) -> float:
    a, b = operands(rows, size)
    c = on_device(np.zeros_like(a))
    arguments = (c, on_device(a), on_device(b), np.int32(size))
    grid = (size // TILE, rows // TILE, 1)
    seconds = cpu_seconds(
        lambda: module.launch("matmul", grid, (TILE, TILE, 1), arguments, 0, checking=checking, seconds=600), repeats
    )
    np.testing.assert_allclose(c.memory.view(np.float32).reshape(a.shape), a @ b, atol=1e-3)
    return seconds


def increment(module: emulator.Module, elements: int) -> Report:
    y = emulator.Pointer(emulator.allocate(4 * elements), 0, (elements,), np.dtype(np.float32))
    return module.launch("increment", (elements // 32, 1, 1), (32, 1, 1), (y,), 0, checking="whole", seconds=600)


def peak_memory(run: Callable[[], object]) -> int:
    """The most that a child process held while `run` ran, the launch's arrays included."""
    worker, peak = threading.Thread(target=run), 0
    worker.start()
    while worker.is_alive():
        try:
            peak = max([peak, *(child.memory_info().rss for child in psutil.Process().children())])
        except psutil.NoSuchProcess:
            continue
        time.sleep(0.02)
    return peak


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--size", type=int, default=128, help="of the matrices that both multiply: a multiple of 16")
    size = parser.parse_args().size
    if not importlib.util.find_spec("numba"):
        parser.error("the peer is Numba, which is not installed. Run `warpbook install benchmarks`")
    os.environ["WARPBOOK_CORES"] = "1"
    compiler = toolchain.find_compiler()
    print(f"{compiler.kind} {compiler.version}, CPU time")
    emulator.prepare()
    module, met = emulator.Module(KERNELS), []

    def compile_anew() -> None:
        emulator.Module(KERNELS.model_copy(update={"code": f"{KERNELS.code}// {uuid.uuid4()}"}))

    print(f"compiling a source, with NVRTC if it is installed: {cpu_seconds(compile_anew, 3):.2f} s")
    print(f"a checked launch of one warp: {cpu_seconds(lambda: increment(module, 32), 20) * 1e3:.1f} ms")

    numba_seconds = time_numba(size)
    print(f"\n{size}x{size}x{size} tiled matmul. Numba's simulator: {numba_seconds:.1f} s")
    for checking, target in SPEEDUP_TARGETS.items():
        seconds = time_matmul(module, size, size, checking, 5)
        speedup = numba_seconds / seconds
        met.append(speedup >= target)
        print(f"  checking {checking}: {seconds * 1e3:.1f} ms, {speedup:.0f} times as fast (target {target})")

    print("\nten times the threads, by ten times the rows of a 64-column matmul")
    for checking, rows in (("off", 8000), ("whole", 800), ("sample", 8000)):
        small, large = (time_matmul(module, count, 64, checking, 2) for count in (rows, 10 * rows))
        met.append(large / small <= GROWTH_LIMIT)
        print(
            f"  checking {checking}: {rows * 64:,} threads {small:.2f} s, then {large:.2f} s: {large / small:.1f} times"
        )

    print("\npeak memory of a checked launch that writes every element")
    for elements in (400_000, 4_000_000, 40_000_000):
        peak = peak_memory(lambda elements=elements: increment(module, elements))
        met.append(0 < peak < MEMORY_LIMIT)
        print(f"  {elements:,} floats: {peak / 1e6:.0f} MB")
    return 0 if all(met) else 1


if __name__ == "__main__":
    sys.exit(main())
