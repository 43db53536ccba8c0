"""The twelve labs of commit fdecb8e, released by that commit's code, are graded by today's.

A course grades by its stored copy of a lab, so whatever those copies import has to stay.
Each lab is judged on one exercise. With WARPBOOK_TEST_EXHAUSTIVE=1 its whole reference is.
"""

import json
import os
import re
import sys
from pathlib import Path
from subprocess import run

import pytest

from course import classroom
from released.commands import environment
from released.names import resolves, used_names
from runner.campus import command
from warpbook.course.layout import find_course

LABS = [
    "01-cpu-inference",
    "02-cpu-profiling",
    "03-gpu-kernels",
    "04-gpu-memory",
    "05-profiling",
    "06-cublas",
    "07-fusion",
    "08-convolution",
    "09-conv-optimizations",
    "10-conv-contest",
    "11-implicit-gemm",
    "12-mobilenet",
]
WHOLE = bool(os.environ.get("WARPBOOK_TEST_EXHAUSTIVE"))
CODE_CELL = re.compile(r"^```\{code-cell\}[^\n]*\n(?:---\n.*?\n---\n|(?::[^\n]*\n)*)\s*(.*?)^```$", re.M | re.S)

TUNE = '''
import json, warpbook
from warpbook import opencl
from warpbook.judge import Close, Input, Output

def twice(y, x, threads):
    source = """__kernel void twice(__global float* y, __global const float* x) {
        y[get_global_id(0)] = 2 * x[get_global_id(0)];
    }"""
    opencl.RawKernel(source, "twice")((64 // threads,), (threads,), (y, x))

tuning = warpbook.autotune(
    twice, {"threads": [16, 32]}, arguments={"y": Output((64,)), "x": Input((64,))}, oracle=lambda x: 2 * x,
    tolerance=Close(1e-6), backend="opencl",
)
print(json.dumps([tuning.remembered, tuning.best, tuning.milliseconds]))
'''


def python(*arguments, **variables):
    """Run Python, and return the JSON on the last line of its output."""
    done = run([sys.executable, *arguments], env=environment(**variables), capture_output=True, encoding="utf-8")
    assert done.returncode == 0, done.stdout + done.stderr
    return json.loads(done.stdout.splitlines()[-1])


def programs(folder):
    """Give the source of each Python file of a lab, and its lesson's Python cells as one program."""
    cells = CODE_CELL.findall((folder / f"{folder.name}.md").read_text(encoding="utf-8"))
    yield "the lesson", "\n".join(re.sub(r"(?m)^(\s*)[%!].*", r"\1pass", each) for each in cells if each[:2] != "%%")
    for path in folder.rglob("*.py"):
        yield path.name, path.read_text(encoding="utf-8")


@pytest.mark.parametrize("lab", LABS)
def test_every_name_that_a_stored_lab_uses_resolves(lab, old_checkout):
    """That includes what it imports inside functions, on a GPU alone, and in the scripts that record its data."""
    used = {(file, name) for file, source in programs(old_checkout / "solutions" / lab) for name in used_names(source)}
    assert {("the lesson", "warpbook.check"), ("hidden.py", "warpbook.judge.Hidden")} <= used
    assert [(file, name) for file, name in sorted(used) if not resolves(name)] == []


def test_names_that_are_gone_are_noticed():
    source = "from warpbook import cuda as c\ndef f():\n    from warpbook.gone import g\n    c.lost(c.zeros(1).size)"
    assert [name for name in used_names(source) if not resolves(name)] == ["warpbook.cuda.lost", "warpbook.gone.g"]


@pytest.fixture(scope="module")
def stored(old_checkout, tmp_path_factory):
    """Each lab's course, and the exercise that is answered in it. The released code starts slowly, so it runs once."""
    top = tmp_path_factory.mktemp("stored")
    script = [Path(__file__).with_name("store_lab.py"), top, "whole" if WHOLE else "one", *LABS]
    exercises = python(*script, PYTHONPATH=old_checkout / "autograder")
    return {lab: (top / lab / "course", exercise) for lab, exercise in exercises.items()}


@pytest.mark.slow
@pytest.mark.xdist_group("stored")
@pytest.mark.parametrize("lab", LABS)
def test_a_stored_lab_passes_a_right_answer_and_fails_a_wrong_one(lab, stored, tmp_path):
    course, exercise = stored[lab]
    assert classroom.grade(find_course(course), lab) == {"right": "graded", "wrong": "graded"}
    command(course, "export", "--format", "json", "--output", tmp_path / "grades.json")
    rows = json.loads((tmp_path / "grades.json").read_bytes())["grades"]
    cells = {row["student"]: row["exercises"] for row in rows}
    right, wrong = (cells[student][f"check-{exercise}"] for student in ("right", "wrong"))
    assert (right["verdict"], right["score"], wrong["verdict"]) == ("pass", right["max_score"], "fail")
    if WHOLE:
        checks = {name: cell for name, cell in cells["right"].items() if re.fullmatch(r"check-.*(?<!-gpu)", name)}
        assert [name for name, cell in checks.items() if cell["score"] != cell["max_score"]] == []


@pytest.mark.slow
def test_a_stored_trace_opens_whole(old_checkout):
    code = (
        "import json, sys, warpbook\n"
        "trace = warpbook.Trace.load(sys.argv[1])\n"
        "tables = {name: getattr(trace, name).to_dict('list') for name in ('kernels', 'copies', 'calls', 'ranges')}\n"
        "print(json.dumps([tables, trace.card, trace.label, trace.duration, trace.joules]).replace('NaN', 'null'))"
    )
    path = old_checkout / "solutions" / "05-profiling" / "recorded" / "pipeline.json"
    tables, *facts = python("-c", code, path, PYTHONPATH=old_checkout / "autograder")
    tables_now, *facts_now = python("-c", code, path)
    assert facts_now == facts
    for name, columns in tables.items():
        assert columns["name"] and {column: tables_now[name][column] for column in columns} == columns


@pytest.mark.slow
def test_stored_tuning_results_are_remembered(old_checkout, tmp_path):
    """A result belongs to one device and driver, so the released code makes it here."""
    from warpbook import opencl

    if reason := opencl.unavailable():
        pytest.skip(reason)
    remembered, *result = python("-c", TUNE, WARPBOOK_CACHE=tmp_path, PYTHONPATH=old_checkout / "autograder")
    assert remembered == 0
    assert python("-c", TUNE, WARPBOOK_CACHE=tmp_path) == [2, *result]
