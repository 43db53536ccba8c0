"""The whole CNN in PyTorch: stock, under torch.compile, and with operators made from lab 10's kernels, in one run.

    python benchmarks/cnn.py [--images 10000] [--no-compile]

The operators do a convolution, ReLU and pooling each, with FP16 operands and FP32 sums. The linear layers stay
PyTorch's. The images are on the device, and every model's scores are checked against the stock model's.
Timing needs PyTorch and a GPU of compute capability 8.0 or more. `--once` only checks, on the emulator too.
"""

import argparse
import functools
import statistics
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any

from solved_cells import run_cell

import warpbook
from warpbook import cuda
from warpbook.bundled import SOLUTIONS
from warpbook.course.master import read_master
from warpbook.cuda import driver
from warpbook.nets import cnn
from warpbook.process import locks

CONTEST, ENTRY = "10-conv-contest", "conv2d_fast-kernel"
STOCK, COMPILED, OURS = "Stock PyTorch", "Stock PyTorch under torch.compile", "Fused operators"
ROUNDS, REPEATS = 3, 10
MOST_DIFFERENCE = 0.005  # of the largest score. Both FP16 and cuDNN's TF32 keep ten bits of an operand

Model = Callable[[Any], Any]


@functools.cache
def kernels() -> cuda.RawModule:
    run_cell(CONTEST, next(cell for cell in read_master(SOLUTIONS / CONTEST).cells if cell["id"] == ENTRY), {})
    return cuda.RawModule(code=Path(__file__).with_suffix(".cu").read_text())


def operators() -> tuple[Any, Any]:
    """Return the two fused layers."""
    first, pack, second = (kernels().get_function(f"{name}_kernel") for name in ("pooled1", "pack", "pooled2"))

    def pooled1(y: cuda.Array, x: cuda.Array, w: cuda.Array) -> None:
        first((2 * len(x),), (320,), (y, x, w))

    def pooled2(y: cuda.Array, x: cuda.Array, w: cuda.Array) -> None:
        packed = cuda.empty((14, 32, 4), "uint32")
        pack((14,), (32,), (packed, w))
        second((len(x),), (192,), (y, x, packed))

    return (
        warpbook.torch_op(pooled1, shape=lambda x: (x.shape[0], 4, 40, 40)),
        warpbook.torch_op(pooled2, shape=lambda x: (x.shape[0], 16, 9, 9)),
    )


def models(compiled: bool) -> dict[str, Model]:
    import torch

    sys.path.append(str(SOLUTIONS / "14-pytorch"))
    from pytorch_cnn import stock_model

    stock, (first, second) = stock_model(), operators()
    w1, w2, rest = stock[0].weight, stock[3].weight, stock[6:]
    found: dict[str, Model] = {OURS: lambda x: rest(second(first(x, w1), w2)), STOCK: stock}
    return found | ({COMPILED: torch.compile(stock)} if compiled else {})


def check(scores: dict[str, Any]) -> dict[str, float]:
    """Return each model's accuracy. Exits if the fused operators' scores are not the stock model's."""
    for name, each in scores.items():
        difference = float((each - scores[STOCK]).abs().max())
        if difference <= MOST_DIFFERENCE * scores[STOCK].abs().max():
            print(f"{name}: scores within {difference:.2g} of the stock model's.", file=sys.stderr, flush=True)
            continue
        wrong = f"WRONG: {name}: a score differs from the stock model's by {difference:.3g}."
        if name == OURS:
            sys.exit(wrong)
        print(wrong, flush=True)
    return {name: cnn.accuracy(each.argmax(dim=1).cpu().numpy()) for name, each in scores.items()}


def measure(runs: dict[str, Callable[[], object]]) -> dict[str, list[float]]:
    """Return each run's median milliseconds in each round. The runs take turns."""
    times: dict[str, list[float]] = {name: [] for name in runs}
    with locks.holding(driver.cards()[0]):
        for _ in range(ROUNDS):
            for name, run in runs.items():
                times[name].append(cuda.milliseconds(run, REPEATS))
                print(f"{name}: {times[name][-1]:.3f} ms", file=sys.stderr, flush=True)
    return times


def table(times: dict[str, list[float]], accuracies: dict[str, float]) -> str:
    lines = ["| Model | ms | Its rounds | Times as fast as stock | Accuracy |", "|---|---:|---:|---:|---:|"]
    for name, rounds in sorted(times.items(), key=lambda each: -statistics.median(each[1])):
        median, span = statistics.median(rounds), f"{min(rounds):.3f} to {max(rounds):.3f}"
        ratio = statistics.median(times[STOCK]) / median
        lines.append(f"| {name} | {median:.3f} | {span} | {ratio:.2f} | {accuracies[name]:.4f} |")
    return "\n".join(lines)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--images", type=int, help="10,000 by default, and 3 with --once")
    parser.add_argument("--no-compile", action="store_true", help="leave out torch.compile, which takes long to start")
    parser.add_argument("--once", action="store_true", help="check the scores, and time nothing")
    given = parser.parse_args()
    warpbook.require("torch")
    import torch

    if not (given.once or cuda.on_gpu()) or cuda.properties().compute_capability < (8, 0):
        parser.error("this needs a GPU of compute capability 8.0 or more. On the emulator, --once checks the scores")
    torch.backends.cudnn.benchmark = True
    torch.set_grad_enabled(False)
    found = models(compiled=not (given.no_compile or given.once))
    from pytorch_cnn import images

    x = images(given.images or (3 if given.once else 10_000))
    accuracies = check({name: model(x) for name, model in found.items()})
    if not given.once:
        times = measure({name: functools.partial(model, x) for name, model in found.items()})
        versions = f"PyTorch {torch.__version__}, cuDNN {torch.backends.cudnn.version()}"
        print(f"{cuda.properties().name}, {versions}. {len(x):,} images.\n\n{table(times, accuracies)}")


if __name__ == "__main__":
    try:
        main()
    except warpbook.Error as error:
        sys.exit(str(error))
