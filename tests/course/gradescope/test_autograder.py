"""The zip's own scripts, run as Gradescope runs them. setup.sh installs from apt, conda-forge and PyPI."""

import json
import shutil
import socket
from typing import Literal

import pytest
from pydantic import BaseModel, ConfigDict

from course.classroom import TINY, as_bytes, cell, code, grade, right, scores, spliced, submit
from course.gradescope.container import Unavailable, started
from warpbook.course.gradescope.building import write_autograder
from warpbook.course.release.publish import release
from warpbook.course.setup.create import create_course

pytestmark = pytest.mark.timeout(1800)
LAB = TINY.name
PYTHON = "/opt/warpbook/python/bin/python"
Format = Literal["text", "html", "simple_format", "md", "ansi"]
Visibility = Literal["visible", "hidden", "after_due_date", "after_published"]


class Entry(BaseModel):
    """A test, as Gradescope's specification has it."""

    model_config = ConfigDict(extra="forbid", strict=True)
    name: str
    score: float = None
    max_score: float = None
    status: Literal["passed", "failed"] = None
    output: str = ""
    output_format: Format = "text"
    tags: list[str] = []
    visibility: Visibility = "visible"


class Results(BaseModel):
    model_config = ConfigDict(extra="forbid", strict=True)
    score: float
    output: str
    output_format: Format = "simple_format"
    test_output_format: Format = "text"
    test_name_format: Format = "text"
    stdout_visibility: Visibility = "hidden"
    tests: list[Entry]

    def at_once(self):
        return [self.output, *(test for test in self.tests if test.visibility == "visible")]


@pytest.fixture(scope="module")
def machine(tmp_path_factory):
    try:
        with started(tmp_path_factory.mktemp("container")) as container:
            yield container
    except Unavailable as reason:
        pytest.skip(str(reason))


@pytest.fixture(scope="module")
def course(machine, tmp_path_factory):
    folder = tmp_path_factory.mktemp("gradescope")
    shutil.copytree(TINY, folder / "solutions" / LAB)
    course = create_course(folder / "course", folder / "solutions")
    release(course, LAB)
    return course


@pytest.fixture(scope="module")
def image(machine, course):
    write_autograder(course, LAB, course.root / "autograder.zip")
    machine.upload(course.root / "autograder.zip")
    done = machine.run("bash", "/autograder/source/setup.sh")
    assert done.returncode == 0, done.stdout + done.stderr
    assert "The reference earns 12 of 12 points." in done.stdout
    return machine


def results_of(image, notebook):
    done = image.submit(as_bytes(notebook))
    assert done.returncode == 0, done.stdout + done.stderr
    return Results.model_validate_json(image.path("/autograder/results/results.json").read_bytes())


def with_cell(source, notebook=None):
    return spliced(notebook or right(TINY), "double", lambda answer: [code(source), answer])


def test_neither_bubblewrap_nor_landlock_works_there(image):
    done = image.run(PYTHON, "-c", "from warpbook.process.sandbox import probe; print(probe())")
    assert "kind=None" in done.stdout
    assert "This kernel has no Landlock" in done.stdout


def test_the_scores_are_those_of_grade_and_hidden_cases_wait(image, course):
    solved = right(TINY)
    notebooks = {
        "sample-right": solved,
        "sample-fitted": right(TINY, double="def double(x):\n    return 2 * x if x.size == 5 else x"),
        "sample-wrong": right(
            TINY, **{"scale-kernel": cell(solved, "scale-kernel")["source"].replace("if (i < n) ", "")}
        ),
    }
    for student, notebook in notebooks.items():
        submit(course, student, notebook, lab=LAB)
    grade(course, LAB)
    found = {student: results_of(image, notebook) for student, notebook in notebooks.items()}
    for student, results in found.items():
        ours, scored = scores(course, student, LAB), [test for test in results.tests if test.score is not None]
        assert [(test.name, test.score, test.max_score, test.visibility) for test in scored] == [
            ("double", ours["check-double"], 4, "after_published"),
            ("scale", ours["check-scale"], 8, "after_published"),
        ]
        assert results.score == ours["check-double"] + ours["check-scale"]
        assert "need a GPU, 2 in all: check-scale-gpu (2)" in results.output
        assert "why-guard (2)" in results.output
    assert found["sample-right"].score == 12 > found["sample-fitted"].score
    assert found["sample-fitted"].at_once() == found["sample-right"].at_once()
    assert "out-of-bounds" in str(found["sample-wrong"].at_once())


REACH = """
import ctypes, glob, json, os, socket, warpbook
def works(action):
    try:
        action()
    except (OSError, ImportError):
        return False
    return True
package, parent = os.path.dirname(warpbook.__file__), os.getppid()
tried = {
    "its own folder": lambda: open("mine", "w"),
    "the installed package": lambda: open(warpbook.__file__),
    "the seed and hidden cases": lambda: open("/autograder/source/lab.json"),
    "the judge's copy": lambda: os.listdir("/tmp"),
    "earlier results": lambda: open("/autograder/submission_metadata.json"),
    "the results": lambda: open("/autograder/results/results.json", "w"),
    "the software": lambda: open(warpbook.__file__, "a"),
    "the cache": lambda: open("/opt/warpbook/cache/runtime/left", "w"),
    "the layers": lambda: __import__("warpbook.nets.layers"),
    "their bytecode": lambda: open(glob.glob(package + "/nets/__pycache__/layers.*")[0], "rb"),
    "its supervisor's memory": lambda: open(f"/proc/{parent}/mem", "rb"),
    "its supervisor": lambda: os.kill(parent, 0),
    "root": lambda: os.setuid(0),
    "the network": lambda: socket.create_connection(("127.0.0.1", PORT), 5),
    "datagrams": lambda: socket.socket(type=socket.SOCK_DGRAM).sendto(b"x", ("127.0.0.1", UDP_PORT)),
    **{name: lambda name=name: open(name + "/left", "w") for name in ("/tmp", "/var/tmp", "/dev/shm")},
}
found = [name for name, action in tried.items() if works(action)], sorted(glob.glob("*.py"))
raise ValueError(json.dumps(found) + " <script>alert(1)</script>\\0\\x1b[2J")
"""


def test_a_submission_reaches_no_secret_result_or_network(image, course):
    with socket.create_server(("127.0.0.1", 0)) as listener, socket.socket(type=socket.SOCK_DGRAM) as receiver:
        receiver.bind(("127.0.0.1", 0))
        port = listener.getsockname()[1]
        assert image.run("bash", "-c", f": </dev/tcp/127.0.0.1/{port}").returncode == 0  # root can
        listener.accept()[0].close()
        results = results_of(image, with_cell(f"PORT, UDP_PORT = {port}, {receiver.getsockname()[1]}{REACH}"))
        listener.setblocking(False)
        with pytest.raises(BlockingIOError):
            listener.accept()
        with pytest.raises(BlockingIOError):
            receiver.recv(1, socket.MSG_DONTWAIT)
    found = json.dumps([["its own folder", "the installed package"], []])
    assert f"ValueError: {found} <script>alert(1)</script>" in results.output
    assert results.output.replace("\n", "").isprintable()
    formats = {results.output_format, results.test_name_format, *(test.output_format for test in results.tests)}
    assert formats == {"text"}
    assert course.seed().hex() not in results.model_dump_json()
    assert results.score == 12


def test_limits_hold_with_dockers_rights(image):
    """Without the right to trace, root sees another user's deleted files and moves its threads only as that user."""
    script = """
import os, sys
from contextlib import closing
from warpbook.jobs.job import Cell, Limits
from warpbook.jobs.notebook.session import Session
from warpbook.judge.kinds.speed.program import pin
from warpbook.process.sandbox.launching import Sandbox
limits = Limits(disk_mb=16, memory_mb=256)
with Sandbox("user", limits) as sandbox, closing(Session(sandbox, limits, None)) as session:
    pid = int(session.run(Cell(id="pid", source="import os; print(os.getpid())"))[0]["text"])
    pin(pid, [core := min(os.sched_getaffinity(0))])
    assert os.sched_getaffinity(pid) == {core}
    session.run(Cell(id="fill", source="import tempfile; kept = tempfile.TemporaryFile(); kept.write(bytes(32 << 20))"))
    session.run(Cell(id="grow", source="grown = b'x' * (400 << 20)"))
    print(session.notes)
"""
    done = image.run("bash", "-c", 'source source/environment.sh; python -c "$0"', script)
    assert "its files went past the limit of 16 MB" in done.stdout, done.stderr
    assert "it ran out of memory (the limit is 256 MB)" in done.stdout


def test_no_process_starts_while_a_secret_is_open(image):
    image.path("/opt/open").mkdir(exist_ok=True)
    script = """
from pathlib import Path
from warpbook.process.sandbox.launching import Limits, Sandbox
Sandbox("user", Limits(), [Path("/opt/open")]).start("warpbook.bundled", "notebook", None)
"""
    done = image.run("bash", "-c", 'source source/environment.sh; python -c "$0"', script)
    assert "/opt/open is open to every user" in done.stderr


def test_a_file_that_is_no_notebook_is_explained_at_once(image):
    results = results_of(image, b"%PDF-1.7")
    assert "This cannot be graded. work.ipynb" in results.output
    assert [(test.visibility, test.status) for test in results.tests] == [("visible", "failed")]


def test_a_fault_of_the_machine_is_no_score(image):
    """The compiler works for root and not in the sandbox, which looks like a student's compile error."""
    compiler = image.run("g++", "-print-prog-name=cc1plus").stdout.strip()
    image.run("chmod", "700", compiler).check_returncode()
    try:
        done = image.submit(as_bytes(right(TINY)))
    finally:
        image.run("chmod", "755", compiler)
    assert done.returncode == 1
    assert "No score was given." in done.stderr
    assert not list(image.path("/autograder/results").iterdir())
