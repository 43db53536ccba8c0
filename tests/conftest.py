import atexit
import gc
import os
import re
import sys
from pathlib import Path

import pytest

import warpbook.course  # noqa: F401 - it spares nbformat a slow import, if it comes first

# Tests run side by side, and their arrays are small.
os.environ.setdefault("OMP_NUM_THREADS", "1")
os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
# Tests start Python a thousand times, and each would compile again what it imports.
os.environ.pop("PYTHONDONTWRITEBYTECODE", None)
sys.dont_write_bytecode = False
# Collecting garbage walks through every library that a test has imported. This makes it rare.
gc.set_threshold(10_000)
atexit.register(gc.freeze)  # and this spares the last few walks, which take seconds

# The files test_NAME.py that `make quick` runs, by folder. All others are marked `slow`.
# A file belongs here if it takes a few seconds of CPU time. Mark single tests in it `slow` to keep it so.
QUICK = {
    "tests": "cores errors files terminal",
    "course": "formulas similarity stamps",
    "grading": "reading",
    "lms": "collecting rosters sheets",
    "policy": "history policy_settings timeline",
    "release": "build",
    "setup": "lesson_text merging upgrade",
    "labformat": "repair",
    "cuda": "array cards cublas driver launcher plan timing",
    "emulator": "counts",
    "judge": "capability fingerprint function_exercises kernel_exercises lab questions tolerance",
    "process": "channel child",
    "first_hour": "pages",
    "nets": "data layers loading",
    "tools": "pictures",
    "released": "documented_names stored_course stored_labs",
    "runner": "access queue",
    "update": "merging",
}
# The files whose names do not hold the numbers of the labs that they test.
LABS_OF_FILE = {"test_perceptron_labs.py": ("01", "03"), "test_conv_contest.py": ("10",)}
# The folders whose tests are about what is graded, and not about the workers that grade it.
KEEPING_WORKERS = ("cli", "course", "first_hour", "released")
# Those whose tests are about verdicts, and not about the executor's process, as tests/judge/test_lab.py is.
KEEPING_EXECUTORS = ("judge", "labs", "student", "tools")


def pytest_addoption(parser):
    parser.addoption("--lab", help="run only the tests of the lab with this number or name")


def pytest_configure(config):
    config.addinivalue_line("markers", "slow: left out of `make quick`")
    config.option.loadscopereorder = False  # xdist would sort the files by size, and a folder's share what is kept


def labs_of(item):
    """List the numbers of the labs that a test is about, from its file's name or its parameters."""
    return LABS_OF_FILE.get(item.path.name) or re.findall(r"(?:/test_|\[|-)(\d\d)[-_][a-z]", item.nodeid)


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(config, items):
    """Mark the slow tests, apply --lab, and say which tests go first and which to one worker.

    GPU tests take turns, since an Op Time on a shared card is unreliable. A file's other tests share fixtures and
    compiled kernels, unless each is about a lab of its own.
    """
    if (lab := config.getoption("lab")) is not None:
        number = lab.split("-")[0].zfill(2)
        config.hook.pytest_deselected(items=[item for item in items if number not in labs_of(item)])
        items[:] = [item for item in items if number in labs_of(item)]
    items.sort(key=lambda item: item.path.name != "test_every_lab.py")  # the longest, and others use what they compile
    for item in items:
        if item.path.stem.removeprefix("test_") not in QUICK.get(item.path.parent.name, "").split():
            item.add_marker(pytest.mark.slow)
        if item.get_closest_marker("gpu"):
            item.add_marker(pytest.mark.xdist_group("gpu"))
        elif "lab" not in getattr(getattr(item, "callspec", None), "params", ()):
            item.add_marker(pytest.mark.xdist_group(f"{item.path.parent.name}.{item.path.stem}"))


def pytest_collection_finish():
    gc.freeze()  # what the tests have imported stays


@pytest.hookimpl(tryfirst=True)
def pytest_runtest_setup(item):
    """A test marked `gpu` runs on one, and every other on the emulator, whatever the machine has."""
    from warpbook.cuda.driver import survey

    wants_gpu = item.get_closest_marker("gpu")
    if wants_gpu and not survey().cards:
        pytest.skip(survey().problem or "needs an NVIDIA GPU, and this machine has none")
    os.environ["WARPBOOK_DEVICE"] = "gpu" if wants_gpu else "emulator"


@pytest.fixture(autouse=True, scope="module")
def _workers(request):
    import sharing

    if request.path.relative_to(Path(__file__).parent).parts[0] in KEEPING_WORKERS:
        with sharing.keeping_workers():
            yield
    else:
        sharing.end_workers()
        yield


@pytest.fixture(autouse=True, scope="module")
def _executors(request):
    import sharing

    path = request.path.relative_to(Path(__file__).parent)
    if path.parts[0] in KEEPING_EXECUTORS and path != Path("judge/test_lab.py"):
        with sharing.keeping_executors():
            yield
    else:
        sharing.end_executors()
        yield


@pytest.fixture(params=["emulator", pytest.param("gpu", marks=pytest.mark.gpu)])
def device(request):
    """Runs a test once on each."""
    return request.param
