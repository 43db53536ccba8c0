"""Measures lab 02's own cells on this machine, and writes recorded.json. Release the lab again afterwards.

    python solutions/02-cpu-profiling/hidden_record.py

It needs Linux on x86-64, g++, gprof and Valgrind, and takes about a minute. Students never get this file.
"""

import json
import platform
import sys
from pathlib import Path

import numpy as np
import pandas as pd
from perceptron_lab import RECORDING, VERSION

from warpbook import Error, cpu
from warpbook.course.master import read_master
from warpbook.notebook.magics import cpp_cell

STAGES = ["forward", "find_gradients", "update"]


def lesson(*grade_ids: str) -> dict:
    """What these cells of the solved lesson define."""
    sources = {cell.id: cell.source for cell in read_master(Path(__file__).parent).cells}
    names = {"np": np}
    for source in map(sources.get, grade_ids):
        if source.startswith("%%cpp"):
            line, _, code = source.partition("\n")
            names |= cpp_cell(line.removeprefix("%%cpp"), code)
        else:
            exec(source, names)
    return names


def record(profile_seconds: float = 40) -> dict:
    machine = cpu.machine()
    if platform.machine() != "x86_64" or not machine.compiler.startswith("gcc") or not cpu.has("gprof", "mix"):
        raise Error("The lesson explains gcc's assembly for x86-64. Record there, with gprof and Valgrind installed.")
    cells = lesson("perceptron", "job", "update_rows", "train-rows")
    train, job = cells["train"], cells["job"]

    profile = cpu.profile(train, job(), flags="-O0", seconds=profile_seconds)
    flat = profile.flat.set_index("function")
    plain, profiled = cpu.measure(train, job(), flags=["-O0", "-O0 -pg"], quantities="cpu_seconds", repeats=51)[
        "cpu_seconds"
    ]
    mix = cpu.measure(train, job, {"images": 2, "classes": [4, 16, 64]}, flags=["-O0", "-O3"], quantities=cpu.MIX)
    large = job(images=2, classes=100, inputs=3072)
    orders = [
        cpu.measure(cells[name], large, flags="-O3", quantities=["instructions", "misses"]).assign(function=name)
        for name in ("train", "train_rows")
    ]
    tables = {
        "stages": pd.DataFrame({"stage": STAGES, "share": flat["total_seconds"][STAGES] / flat["self_seconds"].sum()}),
        "overhead": pd.DataFrame({"plain": [plain], "profiled": [profiled], "calls": [flat["calls"].sum()]}),
        "mix": mix,
        "order": pd.concat(orders),
    }
    loops = {flags: cpu.assembly(train, "find_gradients", flags=flags).loops for flags in ("-O0", "-O3")}
    if len(loops["-O0"]) != 1 or ["mulps" in str(loop) for loop in loops["-O3"]].count(True) != 1:
        raise Error(f"{machine.compiler} does not write the loops that the lesson asks about. Use another version.")
    counts = mix.attrs["sources"]["instructions"]
    return {
        "version": VERSION,
        "machine": f"{machine.processor}, {machine.system}, {machine.compiler}; CPU times, and counts from {counts}",
        "tables": {name: table.to_dict("list") for name, table in tables.items()},
        "loops": {flags: [loop.model_dump() for loop in found] for flags, found in loops.items()},
        "profile": profile.model_dump(),
    }


if __name__ == "__main__":
    try:
        RECORDING.write_text(json.dumps(record(), indent=1) + "\n", encoding="utf-8")
    except Error as error:
        sys.exit(str(error))
    print(f"Wrote {RECORDING}.")
