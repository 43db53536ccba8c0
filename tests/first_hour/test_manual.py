"""The commands that the manual shows, run as they are written, on the real labs."""

import csv
import json
import os
import re
import shutil
import signal
import socket
import ssl
import subprocess
import sys
import zipfile
from contextlib import contextmanager, suppress
from pathlib import Path

import psutil
import pytest

from course import classroom, term
from first_hour import machines, manual
from first_hour.machines import ROOT
from runner.campus import command, configure
from warpbook.compiler import cache
from warpbook.course import samples
from warpbook.course.layout import find_course

KERNELS, CONVOLUTION, CONTEST = "03-gpu-kernels", "08-convolution", "10-conv-contest"


def solved(lab, *only):
    return samples.solved(
        classroom.built(ROOT / "solutions" / lab).master, classroom.blank(ROOT / "solutions" / lab), only
    )


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as taken:
        return taken.getsockname()[1]


@contextmanager
def running(folder, script):
    """A shell script, in an activated environment. Gives a function that waits for it to print something."""
    log = folder / f"{free_port()}.log"
    path = os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"]])
    variables = os.environ | {"PATH": path, "HOME": str(folder), "WARPBOOK_CACHE": str(cache.folder("kernels").parent)}
    with log.open("w") as output:
        shell = subprocess.Popen(
            ["bash", "-ec", script], cwd=folder, env=variables, stdout=output, stderr=output, start_new_session=True
        )

    def printed(text):
        while text not in log.read_text():
            try:
                shell.wait(0.1)
            except subprocess.TimeoutExpired:
                continue
            assert text in log.read_text(), log.read_text()
        return True

    try:
        yield printed
    finally:
        with suppress(ProcessLookupError):
            os.killpg(shell.pid, signal.SIGKILL)
        shell.wait()


@pytest.fixture(scope="module")
def begun(tmp_path_factory):
    """The course that the instructors' page starts, with three more labs released."""
    folder = tmp_path_factory.mktemp("begun")
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("WARPBOOK_DEVICE", "emulator")
        command(folder, *manual.commands("instructor/README", "init")[0])
        for lab in (KERNELS, CONVOLUTION, CONTEST):
            command(folder / "my-course", "release", lab)
    return find_course(folder / "my-course")


@pytest.fixture
def course(begun, tmp_path, monkeypatch):
    monkeypatch.setenv("WARPBOOK_CONFIG", str(tmp_path / "login"))
    return classroom.copied(begun, tmp_path / "course")


@pytest.fixture
def labs(course, tmp_path):
    """A student's, with one kernel written."""
    folder = shutil.copytree(course.root / "release", tmp_path / "labs")
    (folder / KERNELS / f"{KERNELS}.ipynb").write_bytes(classroom.as_bytes(solved(KERNELS, "relu", "relu-kernel")))
    return folder


def rows(path):
    return list(csv.DictReader(path.read_text(encoding="utf-8-sig").splitlines()))


def test_running_a_course(course):
    _, release, grade, lab, grade_again, export = manual.commands("instructor/README", "init")
    command(course.root, *release)
    classroom.submit(course, "sample-a", solved("01-cpu-inference", "relu"), lab="01-cpu-inference")
    assert "1 graded" in command(course.root, *grade)
    assert lab == ["lab"]  # which the tests in a browser run
    assert "1 unchanged" in command(course.root, *grade_again)
    command(course.root, *export)
    assert float(rows(course.root / "grades.csv")[0]["check-relu"]) > 0


def test_with_canvas(course):
    (course.root / "gradebook.csv").write_text(term.as_text(term.CANVAS))
    with zipfile.ZipFile(course.root / "submissions.zip", "w") as download:
        download.writestr(f"rightsample_101_5_{KERNELS}.ipynb", json.dumps(solved(KERNELS, "relu", "relu-kernel")))
    for words in manual.commands("instructor/course-sites", "roster"):
        command(course.root, *words)
    (student,) = (row for row in rows(course.root / "upload.csv") if row["ID"] == "101")
    assert classroom.rows(course, KERNELS)["sample-right"].score > 0
    assert [float(score) for column, score in student.items() if KERNELS in column] == [
        classroom.rows(course, KERNELS)["sample-right"].score
    ]


def test_similarity(course):
    for student in ("sample-a", "sample-b"):
        classroom.submit(course, student, solved(CONVOLUTION, "conv2d-kernel"), lab=CONVOLUTION)
    for words in manual.commands("instructor/similarity", "similarity"):
        assert "sample-b" in command(course.root, *words)


def test_grading_and_ranking_the_contest(course):
    classroom.submit(course, "sample-a", solved(CONTEST, "floor"), lab=CONTEST)
    for words in manual.commands("instructor/clusters", "--jobs"):
        command(course.root, *words)
    assert classroom.rows(course, CONTEST)["sample-a"].score > 0
    standings, final = manual.commands("instructor/ranking", "--final")
    assert "incorrect" in command(course.root, *standings)
    assert "GPU" in command(course.root, *final, status=1)


def assert_private(folder):
    """Every port of the Dask processes that run in this folder is on loopback, and answers nobody who has no key."""
    ports = [port for process in psutil.Process().children(recursive=True) for port in listening(process, folder)]
    assert len(ports) == 3  # the scheduler, the worker and its nanny
    keyless = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    keyless.check_hostname, keyless.verify_mode = False, ssl.CERT_NONE
    for port in ports:
        assert port.ip == "127.0.0.1"
        with socket.create_connection(port, 60) as line, suppress(ConnectionError):
            line.sendall(b"GET /health HTTP/1.0\r\n\r\n")
            assert line.recv(1) in (b"", b"\x15")  # nothing, or TLS's alert
        with keyless.wrap_socket(socket.create_connection(port, 60)) as line, suppress(ssl.SSLError, ConnectionError):
            assert line.recv(1) == b""  # Dask greets whom it lets in


def listening(process, folder):
    with suppress(psutil.NoSuchProcess):
        if Path(process.cwd()) == folder:
            return [each.laddr for each in process.net_connections() if each.status == "LISTEN"]
    return []


def test_a_dask_cluster(course):
    classroom.submit(course, "sample-a", solved(CONTEST, "floor"), lab=CONTEST)
    swaps = {"10.0.0.1": "127.0.0.1", "10.0.0.2": "127.0.0.1", "8786": free_port(), "--nworkers 8": "--nworkers 1"}
    with running(
        course.root, f"{manual.script('instructor/clusters', 'dask worker', **swaps)}echo Finished.; wait"
    ) as printed:
        assert printed("Finished.")
        assert_private(course.root)
    assert classroom.rows(course, CONTEST)["sample-a"].score > 0


def test_slurm(course):
    classroom.submit(course, "sample-a", solved(CONTEST, "floor"), lab=CONTEST)
    (recipe,) = manual.blocks("instructor/clusters", "python")
    pause = (
        "    print('Graded.', flush=True)\n    subprocess.run('until [ -e seen ]; do sleep 0.1; done', shell=True)\n"
    )
    swaps = {"ib0": "lo", "=8": "=1", "jobs=2": "jobs=1", "sys.exit(": f"{pause}sys.exit("}
    for old, new in swaps.items():
        assert old in recipe
        recipe = recipe.replace(old, new)
    (course.root / "grade_on_slurm.py").write_text(recipe)
    (course.root / "bin").mkdir()
    for name, text in {"sbatch": 'cp "$1" job.sh; echo Submitted batch job 1', "scancel": ""}.items():
        (course.root / "bin" / name).write_text(f"#!/bin/sh\n{text}\n")
        (course.root / "bin" / name).chmod(0o700)
    node = "(until [ -s job.sh ]; do sleep 0.1; done; bash job.sh) &"  # with none of the script's variables
    script = f"{node}\nPATH=$PWD/bin:$PATH python grade_on_slurm.py {CONTEST}\necho Finished."
    with running(course.root, script) as printed:
        assert printed("Graded.")
        assert_private(course.root)
        assert list(course.root.glob(".warpbook-keys-*"))
        (course.root / "seen").touch()
        assert printed("Finished.")
    assert classroom.rows(course, CONTEST)["sample-a"].score > 0
    assert not list(course.root.glob(".warpbook-keys-*"))


def test_the_runner(course, labs):
    address = f"http://127.0.0.1:{(port := free_port())}"
    swaps = {"https://gpu.example.edu": address, "~/": f"{labs}/"}
    roster, issue, serve, login, run, submit, status = manual.commands("instructor/runner", "serve", **swaps)
    (course.root / "class.csv").write_text("login\nsample-a\n")
    command(course.root, *roster)
    command(course.root, *issue)
    with running(course.root, f"warpbook {' '.join(serve)} --port {port} --jobs 1") as printed:
        assert printed(address)
        command(labs, *login, typed=f"{rows(labs / 'tokens.csv')[0]['token']}\n")
        assert "relu passes" in command(labs, *run, status=1)
        assert "Receipt" in command(labs, *submit)
        assert KERNELS in command(labs, *status)


def test_a_students_commands(course, labs):
    doctor, check, reset = manual.commands("student/README", "doctor")
    assert "The C++ compiler works" in command(labs, *doctor)
    assert "relu passes" in command(labs, *check, status=1)
    assert manual.commands("student/updates", "reset") == [reset] and "relu is reset" in command(labs, *reset)

    command(course.root, "release", KERNELS, "--note", "A fix.")
    url = machines.committed(course.root / "release")
    first, *later = manual.commands("student/updates", "--check", **{"https://git.example.edu/gpu/labs.git": url})
    assert "A fix." in command(labs, *first)
    assert all(f"{KERNELS}: up to date" in command(labs, *words) for words in later)


def test_moving_work_out_of_the_checkout(tmp_path):
    shutil.copytree(ROOT / "labs" / KERNELS, tmp_path / "origin" / "labs" / KERNELS)
    subprocess.run(["git", "clone", "-q", machines.committed(tmp_path / "origin"), tmp_path / "warpbook"], check=True)
    notebook = Path(KERNELS, f"{KERNELS}.ipynb")
    (tmp_path / "warpbook/labs" / notebook).write_bytes(classroom.as_bytes(solved(KERNELS, "relu", "relu-kernel")))
    with running(tmp_path, f"cd warpbook\n{manual.script('student/updates', 'git restore')}echo Finished.") as printed:
        assert printed("Finished.")
    assert "fmaxf" in (tmp_path / "my-labs" / notebook).read_text()


def test_writing_a_lab(course):
    folder = course.solutions / "20-scale"
    folder.mkdir()
    exercises, hidden, *_ = manual.blocks("author/README", "python")
    (lesson,), (wrong,) = manual.blocks("author/README", "markdown"), manual.blocks("author/validating", "toml")
    for name, text in {
        "exercises.py": exercises,
        "hidden.py": hidden,
        "20-scale.md": lesson,
        "wrong.toml": wrong,
    }.items():
        (folder / name).write_text(text)
    for words in manual.commands("author/README", "validate"):
        command(course.root, *words)
    right, (mistake,) = classroom.right(folder), samples.wrong_answers(folder)
    for student, notebook in {"sample-right": right, "sample-bug": mistake.applied(right)}.items():
        classroom.submit(course, student, notebook, lab="20-scale")
    command(course.root, "grade", "20", "--jobs", 1)
    scores = {student: row.score for student, row in classroom.rows(course, "20-scale").items()}
    assert scores == {"sample-right": 10, "sample-bug": 0}
    assert mistake.says in course.feedback("sample-bug", "20-scale").read_text()


def test_the_policy_example(course):
    configure(course, *manual.blocks("instructor/policy", "toml"))
    assert find_course(course.root).settings.lab(KERNELS).weight == 2


def test_the_api_example(capsys):
    exec(manual.blocks("student/api", "python")[0], {})
    assert capsys.readouterr().out == "[0. 2. 4. 6. 8.]\n"


def test_the_readmes_targets_exist():
    targets = re.findall(r"^make (\w+)", manual.script("README", "make demo"), re.MULTILINE)
    planned = subprocess.run(["make", "--dry-run", *targets], cwd=ROOT, capture_output=True, text=True, check=True)
    assert all(each in planned.stdout for each in ("warpbook demo", "warpbook lab", "pytest"))
