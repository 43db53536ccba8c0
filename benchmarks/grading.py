"""How fast a class is graded.

python benchmarks/grading.py stock   40 submissions of lab 01 on two cores, beside nbgrader's default preprocessors
python benchmarks/grading.py scale   40 and then 400 of them: the time for each, and the grader's own memory
python benchmarks/grading.py gpu     70 submissions of lab 10, and one's Op Time when idle and during that batch

Every timed run starts with empty caches of compiled code and fonts, and includes the feedback.
"""

import argparse
import json
import os
import shutil
import statistics
import sys
import tempfile
import time
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import psutil

from warpbook.course.export import formats
from warpbook.course.gradebook.connection import opened
from warpbook.course.layout import Course, find_course
from warpbook.course.master import read_master
from warpbook.course.release.publish import release
from warpbook.course.samples import solved, wrong_answers
from warpbook.course.setup.create import create_course
from warpbook.cuda.driver import cards
from warpbook.files import write_whole
from warpbook.labformat.cells import DEMO, has_tag, role
from warpbook.labformat.code import is_cpp

CPU_LAB, GPU_LAB = "01-cpu-inference", "10-conv-contest"
SHORT_SIZES = 4, 12  # nbgrader grades one at a time, so its time for a class lies on the line through these two
GRADINGS = 10  # of the one submission whose Op Time is followed


@dataclass(frozen=True)
class Run:
    seconds: float
    megabytes: float  # the most that the command's own process held


def make_class(root: Path, lab: str, count: int, mistakes: bool = True, demos: bool = True) -> Course:
    """No two submissions have the same code, so none gains from what another compiled. Every fourth has a bug."""
    course = create_course(root)
    blank = release(course, lab).edition.blank
    master, bugs = read_master(course.solutions / lab), wrong_answers(course.solutions / lab)
    for number in range(count):
        buggy = mistakes and bugs and number % 4 == 3
        notebook = solved(bugs[number // 4 % len(bugs)].applied(master) if buggy else master, blank)
        for place, cell in enumerate(notebook["cells"]):
            if role(cell) == "answer":
                own = f"sample_{place} = {number}"
                cell["source"] += f"\n\nconstexpr int {own};" if is_cpp(cell["source"]) else f"\n\n{own}"
            elif not demos and has_tag(cell, DEMO):
                cell["source"] = ""
        write_whole(course.submitted(f"sample-{number:03}", lab) / f"{lab}.ipynb", json.dumps(notebook).encode())
    return course


def timed(course: Course, *commands: list[str], cold: bool = True) -> Run:
    caches = course.root / ".caches"
    if cold:
        shutil.rmtree(caches, ignore_errors=True)
    variables = os.environ | {
        "WARPBOOK_CACHE": str(caches / "warpbook"),
        "MPLCONFIGDIR": str(caches / "matplotlib"),
        "CUPY_CACHE_DIR": str(caches / "cupy"),
        "PATH": os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"]]),
    }
    start, peak = time.perf_counter(), 0
    for command in commands:
        with tempfile.TemporaryFile("w+") as log:
            process = psutil.Popen(
                [sys.executable, "-m", *command], cwd=course.root, env=variables, stdout=log, stderr=log
            )
            while process.poll() is None:
                with suppress(psutil.Error):
                    peak = max(peak, process.memory_info().rss)
                time.sleep(0.05)
            if process.returncode:
                log.seek(0)
                sys.exit(f"{' '.join(command)} failed:\n{log.read()[-3000:]}")
    return Run(time.perf_counter() - start, peak / 1e6)


def graded(course: Course, lab: str) -> list[formats.Row]:
    with opened(course.gradebook) as database:
        return formats.rows(course, database, lab)


def show(name: str, count: int, run: Run) -> None:
    print(f"{name:<34}{count:>6}{run.seconds:>10.1f}{run.seconds / count:>10.2f}{run.megabytes:>12.0f}", flush=True)


def heading() -> None:
    print(f"{'':<34}{'count':>6}{'seconds':>10}{'each':>10}{'parent, MB':>12}")


def by_nbgrader(course: Course) -> Run:
    (course.root / "nbgrader_config.py").write_text("")
    return timed(course, ["nbgrader", "autograde", CPU_LAB], ["nbgrader", "generate_feedback", CPU_LAB])


def copy_of(course: Course, root: Path, count: int) -> Course:
    """Copy a course with its first submissions alone."""
    copy = find_course(Path(shutil.copytree(course.root, root)))
    for folder in sorted(root.glob("submitted/*"))[count:]:
        shutil.rmtree(folder)
    return copy


def beside_stock(folder: Path, count: int, demos: bool, short: bool) -> None:
    ours = make_class(folder / "warpbook", CPU_LAB, count, demos=demos)
    sizes = SHORT_SIZES if short else (count,)
    stocks = [copy_of(ours, folder / f"stock-{size}", size) for size in sizes]
    heading()
    fast = timed(ours, ["warpbook", "grade", CPU_LAB])
    show("warpbook grade", count, fast)
    runs = []
    for size, stock in zip(sizes, stocks, strict=True):
        runs.append(by_nbgrader(stock))
        show("nbgrader autograde and feedback", size, runs[-1])
    slow = runs[-1]
    if short:
        each, start = statistics.linear_regression(sizes, [run.seconds for run in runs])
        slow = Run(start + each * count, slow.megabytes)
        show("nbgrader, estimated from those two", count, slow)
    print(f"warpbook is {slow.seconds / fast.seconds:.2f} times as fast. It alone has a sandbox and hidden cases.")
    print("nbgrader alone runs the demo cells." if demos else "The demo cells are empty on both sides.")
    for name, course, size in (("warpbook", ours, count), ("nbgrader", stocks[-1], sizes[-1])):
        with opened(course.gradebook) as database:
            (total,) = database.execute("SELECT sum(auto_score) FROM grade").fetchone()
        pages = len(list(course.root.glob("feedback/*/*/*.html")))
        print(f"{name}: mean automatic score {total / size:.1f}, {pages} pages of feedback")


def at_scale(folder: Path, count: int) -> None:
    heading()
    for size in (count, 10 * count):
        course = make_class(folder / str(size), CPU_LAB, size)
        show("warpbook grade", size, timed(course, ["warpbook", "grade", CPU_LAB]))
    show("again, with nothing changed", size, timed(course, ["warpbook", "grade", CPU_LAB], cold=False))


def on_gpu(folder: Path, count: int) -> None:
    if not cards():
        sys.exit("This mode needs a GPU. `warpbook doctor` says why none is in use.")
    course = make_class(folder / "class", GPU_LAB, count, mistakes=False)
    # The batch holds ten copies of the first submission, spread among the others.
    copies = [f"sample-{number * count // GRADINGS:03}-copy" for number in range(GRADINGS)]
    for name in copies:
        shutil.copytree(course.submitted("sample-000", GPU_LAB), course.submitted(name, GPU_LAB))
    heading()
    show("warpbook grade", count + GRADINGS, timed(course, ["warpbook", "grade", GPU_LAB]))
    batch = graded(course, GPU_LAB)
    if untimed := [row.student for row in batch if row.op_time_ms is None]:
        sys.exit(f"No Op Time for {', '.join(untimed)}.")
    show_times("during the batch", [row for row in batch if row.student in copies])
    print(f"Marked unreliable: {sum(bool(row.notes) for row in batch)} of {len(batch)}.", flush=True)
    chosen = [part for name in copies for part in ("--student", name)]
    alone = timed(course, ["warpbook", "grade", GPU_LAB, "--force", "--jobs", "1", *chosen], cold=False)
    show("the copies, one at a time", GRADINGS, alone)
    idle = [row for row in graded(course, GPU_LAB) if row.student in copies]
    show_times("idle", idle)
    show_times("both", idle + [row for row in batch if row.student in copies])


def show_times(when: str, rows: list[formats.Row]) -> None:
    times = [row.op_time_ms or 0.0 for row in rows]
    least, middle, most = min(times), statistics.median(times), max(times)
    spread = f"{least:.4f} to {most:.4f}, a range of {(most - least) / middle:.2%}"
    print(f"Op Time on the {rows[0].card}, {when}: median {middle:.4f} ms, {spread}", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("mode", choices=["stock", "scale", "gpu"], nargs="?", default="stock")
    parser.add_argument("--count", type=int, help="submissions, in place of 40 or 60")
    parser.add_argument("--no-demos", action="store_true", help="empty the demo cells, which only nbgrader would run")
    parser.add_argument(
        "--short", action="store_true", help="time nbgrader on 4 and 12, and estimate the class from them"
    )
    arguments = parser.parse_args()
    if arguments.mode != "gpu":
        os.environ["WARPBOOK_DEVICE"] = "emulator"
        os.sched_setaffinity(0, sorted(os.sched_getaffinity(0))[:2])
    print(f"{len(os.sched_getaffinity(0))} cores, load average {os.getloadavg()[0]:.1f} before the run")
    with tempfile.TemporaryDirectory(prefix="warpbook-benchmark-") as folder:
        if arguments.mode == "stock":
            beside_stock(Path(folder), arguments.count or 40, demos=not arguments.no_demos, short=arguments.short)
        elif arguments.mode == "scale":
            at_scale(Path(folder), arguments.count or 40)
        else:
            on_gpu(Path(folder), arguments.count or 60)


if __name__ == "__main__":
    main()
