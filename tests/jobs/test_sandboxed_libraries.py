"""The libraries that labs use work in grading, in both sandboxes."""

import importlib.util
import inspect
import shutil

import pytest

from jobs import library_cells
from jobs.submissions import check, job, statuses, text
from warpbook import opencl
from warpbook.jobs.running import run_job
from warpbook.judge.display import as_text
from warpbook.judge.sandbox import probe

ON_A_GPU = ["opencl", "the_tuner", "nvcc", "cudnn", "cupti"]


@pytest.fixture(params=["bubblewrap", "landlock"])
def kind(request, monkeypatch):
    monkeypatch.setenv("WARPBOOK_SANDBOX", request.param)
    if problem := probe().problem:
        pytest.skip(problem)


def missing(library):
    if library in ("opencl", "the_tuner"):
        return opencl.unavailable()
    found = shutil.which(library) if library == "nvcc" else importlib.util.find_spec(library)
    return None if found else f"{library} is not installed"


@pytest.mark.parametrize(
    ("library", "gpu"),
    [
        *((library, False) for library in ("opencl", "the_tuner", "halide", "nvcc")),
        *(pytest.param(library, True, marks=pytest.mark.gpu) for library in ON_A_GPU),
    ],
)
def test_a_library_works_in_the_sandbox(kind, library, gpu):
    if reason := missing(library):
        pytest.skip(reason)
    answer = getattr(library_cells, f"with_{library}")
    submitted = job(f"{inspect.getsource(answer)}\ndouble = {answer.__name__}", check("double"), seed=b"s")
    exercises = submitted.lab_files["exercises.py"].replace(b"dict(", b"dict(seconds=60, needs_gpu=%a," % gpu)
    outcome = run_job(submitted.model_copy(update={"lab_files": submitted.lab_files | {"exercises.py": exercises}}))
    assert statuses(outcome) == {"double": "pass"}, as_text(outcome.verdicts["check-double"])


def test_a_notebook_cannot_choose_its_cores(kind):
    source = "before = os.sched_getaffinity(0)\nos.sched_setaffinity(0, [min(before)])\n"
    outcome = run_job(job(f"{source}print(os.sched_getaffinity(0) == before)"))
    assert text(outcome.outputs["0"]) == "True\n"
