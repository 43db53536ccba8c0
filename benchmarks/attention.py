"""Lab 15's references on a GPU: attention beside FlashAttention-2 and cuDNN, and a decoding step beside its floor.

    python benchmarks/attention.py [--sweep]

It needs CuPy, PyTorch and a card of compute capability 8.0 or more. The references' times are the judge's Op Times,
so each repeat is checked. PyTorch's back ends run under the same stopwatch, from an empty cache.
--sweep adds a row for each of several other settings of the references.
"""

import argparse
import dataclasses
import sys
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np
from solved_cells import run_cell

import warpbook
from warpbook import cuda
from warpbook.bundled import SOLUTIONS
from warpbook.course.master import read_master
from warpbook.cuda import driver
from warpbook.judge.answer.client import LocalAnswer
from warpbook.judge.judging import Judge
from warpbook.judge.lab import load_lab
from warpbook.judge.verdict import OpTime
from warpbook.labformat.cells import DEMO, has_tag, role
from warpbook.process import locks

LAB = SOLUTIONS / "15-attention"
FLASH, REFERENCE, FLOOR = "FlashAttention-2", "Reference", "Floor"
# Batch, heads, length and width.
PREFILL = [(8, 12, 1024, 64), (4, 16, 4096, 128)]
DECODING = [(64, 12, 1024, 64), (4, 16, 4096, 128), (8, 32, 4096, 128), (8, 12, 1024, 64)]

Shape = tuple[int, int, int, int]
Times = dict[str, list[float]]
Edits = Mapping[str, str]  # from a text in the solved notebook to what replaces it


def tiling(warps: int, bands: int, keys: int, blocks: int) -> Edits:
    """The edits for other tiles. A warp has `bands` times 16 queries, and a multiprocessor has `blocks` blocks."""
    return {
        "THREADS = 128;": f"THREADS = {32 * warps};",
        "KEYS = 64;": f"KEYS = {keys};",
        "attend<64, 2>": f"attend<64, {bands}>",
        "attend<128, 2>": f"attend<128, {bands}>",
        "(THREADS, 2)": f"(THREADS, {blocks})",
        "queries, keys = 128, 64": f"queries, keys = {16 * bands * warps}, {keys}",
        "kernel(grid, (128,)": f"kernel(grid, ({32 * warps},)",
    }


SWEEP: dict[str, dict[str, Edits]] = {
    "attention_fast": {
        "128 queries by 32 keys": tiling(4, 2, 32, 2),
        "64 queries by 64 keys": tiling(4, 1, 64, 3),
        "64 queries by 128 keys": tiling(4, 1, 128, 2),
        "8 warps of 16 queries": tiling(8, 1, 64, 1),
        "Shrinking at every tile": {"__any_sync(0xffffffff, outgrown)": "true"},
        "One head at a time": {"(32 << 20)": "0"},
        "All heads at once": {"(32 << 20)": "(1 << 40)"},
    },
    "decode": {
        "4 rows at a time": {"ROWS = 8;": "ROWS = 4;", "(THREADS, 2)": "(THREADS, 4)", "min(2 * cuda": "min(4 * cuda"},
        "One block for each head": {"min(2 * cuda": "min(0 * cuda"},
        "Twice as many parts": {"min(2 * cuda": "min(4 * cuda"},
    },
}


def references(edits: Edits | None = None) -> dict[str, Any]:
    """Return what the solved notebook's graded cells define, after the edits."""
    variables: dict[str, Any] = {"np": np, "cuda": cuda}
    for cell in read_master(LAB).cells:
        if cell.cell_type == "code" and not has_tag(cell, DEMO) and role(cell) != "check" and cell.id != "setup":
            for old, new in (edits or {}).items():
                cell.source = cell.source.replace(old, new)
            run_cell(LAB.name, cell, variables)
    return variables


def sizes_of(name: str, shape: Shape) -> dict[str, int]:
    batch, heads, length, width = shape
    return {"heads": batch * heads, "length": length, "width": width} | ({"spare": 0} if name == "decode" else {})


def flash_step(out: object, q: object, k: object, v: object, length: int) -> object:
    """One decoding step by FlashAttention-2."""
    import torch
    from torch.nn.attention import SDPBackend, sdpa_kernel

    query, keys, values = (torch.from_dlpack(array)[None] for array in (q, k, v))
    with sdpa_kernel(SDPBackend.FLASH_ATTENTION):
        return torch.nn.functional.scaled_dot_product_attention(query[:, :, None], keys, values)


def empty_launch(*arguments: object) -> None:
    """What the stopwatch gives for a launch alone. The floor leaves it out."""
    import cupy

    cupy.RawKernel('extern "C" __global__ void nothing() {}', "nothing")((1,), (1,), ())


def op_times(judge: Judge, name: str, shapes: Sequence[Shape], edits: Edits | None = None) -> list[OpTime]:
    exercise: Any = judge.lab.exercise(name)
    once, answer = dataclasses.replace(exercise, timed=exercise.timed[:1]), LocalAnswer(references(edits)[name])
    times = [once.op_times(judge, answer, sizes_of(name, shape))[0] for shape in shapes]
    if not all(each.reliable for each in times):
        sys.exit("Something else was using the card.")
    return times


def measure(
    judge: Judge, card: driver.Card, name: str, shapes: Sequence[Shape], peers: Mapping[str, Callable[..., object]]
) -> Times:
    from warpbook.judge.peers import peer_milliseconds

    exercise: Any = judge.lab.exercise(name)
    ours = op_times(judge, name, shapes)
    times = {FLOOR: [each.floor for each in ours], REFERENCE: [each.milliseconds for each in ours]}
    with locks.holding(card):
        for label, peer in peers.items():
            times[label] = [peer_milliseconds(peer, exercise.arguments(**sizes_of(name, shape))) for shape in shapes]
    return times


def table(title: str, shapes: Sequence[Shape], times: Times, against: str) -> str:
    """Lay the times out in Markdown, with the reference's as a multiple of the row `against`."""
    rows = [[title, *(", ".join(map(str, shape)) for shape in shapes)], ["---", *["--:"] * len(shapes)]]
    rows += [[label, *(f"{time:.4f}" for time in row)] for label, row in times.items()]
    ratios = (ours / theirs for ours, theirs in zip(times[REFERENCE], times[against], strict=True))
    rows.append([f"{REFERENCE} / {against}", *(f"**{ratio:.2f}**" for ratio in ratios)])
    return "".join(f"| {' | '.join(row)} |\n" for row in rows)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--sweep", action="store_true", help="also time other settings of the references")
    options = parser.parse_args()
    card = next(iter(driver.cards()), None)
    if not card or card.properties.compute_capability < (8, 0):
        sys.exit("This needs a GPU of compute capability 8.0 or more. `warpbook doctor` says what this machine has.")
    warpbook.require("torch")
    import torch

    lab = load_lab(LAB)
    ranked: Any = lab.exercise("attention_fast-gpu")
    versions = f"PyTorch {torch.__version__}, cuDNN {torch.backends.cudnn.version()}"
    print(f"{card.properties.name}, {versions}. FP16, in ms, by batch, heads, length and width:\n", flush=True)
    step_peers: dict[str, Callable[..., object]] = {FLASH: flash_step, "An empty kernel": empty_launch}
    with Judge(lab, card=card) as judge:
        for title, name, shapes, peers, against in (
            ("Causal attention", "attention_fast", PREFILL, ranked.peers, FLASH),
            ("One decoding step", "decode", DECODING, step_peers, FLOOR),
        ):
            times = measure(judge, card, name, shapes, peers)
            for label, edits in SWEEP[name].items() if options.sweep else ():
                times[label] = [each.milliseconds for each in op_times(judge, name, shapes, edits)]
            print(table(title, shapes, times, against), flush=True)


if __name__ == "__main__":
    try:
        main()
    except warpbook.Error as error:
        sys.exit(str(error))
