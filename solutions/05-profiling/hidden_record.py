"""Record the measurements that lab 05 ships, on this machine's GPU, which should be otherwise idle.

    python solutions/05-profiling/hidden_record.py [FOLDER]

It runs the lesson's own cells (those tagged `measures`) with the reference answers, so students never get this file.
FOLDER is the lab's recorded/ by default. Release the lab again afterwards: hidden.py reads its answers from there.
"""

import argparse
import os
import sys
from pathlib import Path
from unittest import mock

import jupytext

import warpbook

LAB = Path(__file__).resolve().parent
# The lesson's variable, and its file.
SHIPPED = {
    "mine": "plain",
    "replayed": "graph",
    "replay_times": "graph-times",
    "uploads": "uploads",
    "piped": "pipeline",
    "sweep": "sweep",
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("folder", nargs="?", type=Path, default=LAB / "recorded")
    folder = parser.parse_args().folder.resolve()
    if not warpbook.cuda.on_gpu():
        sys.exit("Recording needs a GPU. `warpbook doctor` says what this machine can run.")
    folder.mkdir(parents=True, exist_ok=True)
    os.chdir(LAB)
    variables: dict = {}
    with mock.patch("warpbook.passed", return_value=True):
        for cell in jupytext.read(LAB / f"{LAB.name}.md").cells:
            tags, is_check = cell.metadata.get("tags", ()), cell.metadata.get("nbgrader", {}).get("grade")
            if cell.cell_type == "code" and not is_check and ("demo" not in tags or "measures" in tags):
                exec(cell.source, variables)
    for variable, name in SHIPPED.items():
        variables[variable].save(folder / f"{name}.json")
        print(f"{folder / name}.json: {variables[variable].label}")


if __name__ == "__main__":
    main()
