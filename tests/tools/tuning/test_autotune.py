"""The autotuner on the emulator, on PoCL, and on a GPU through CUDA and OpenCL."""

import functools
import json
import math
import os
import re
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np
import pytest

import warpbook
from warpbook import cuda, estimator, opencl
from warpbook.compiler import cache, nvrtc
from warpbook.errors import UsageError
from warpbook.judge import Close, Input, Output
from warpbook.tools.tuning import remote
from warpbook.tools.tuning.outcome import CandidateResult
from warpbook.tools.tuning.problem import content_hash
from warpbook.tools.tuning.result import Tuning

HERE = Path(__file__).parent
DIALECTS = {
    "cuda": "#define KERNEL __global__\n#define GLOBAL\n#define INDEX blockIdx.x * blockDim.x + threadIdx.x\n",
    "opencl": "#define KERNEL __kernel\n#define GLOBAL __global\n#define INDEX get_global_id(0)\n",
}
UNWRITTEN, WILD, CHANGES_INPUT, FIRST_IMAGE, ENDLESS = range(1, 6)
needs_nvrtc = pytest.mark.skipif(bool(estimator.unavailable()), reason=estimator.unavailable() or "")


def scale(backend, y, x, factor, threads=32, fault=0, delay=0):
    if threads % 32:
        raise ValueError("whole warps only")
    code = f"{DIALECTS[backend]}#define DELAY {delay}\n{(HERE / 'scale.cl').read_text()}"
    kernel = getattr(warpbook, backend).RawKernel(code, "scale")
    kernel((-(-x.size // threads),), (threads,), (y, x, factor, x.size, fault))


def tune(backend, settings, batch=40, **changes):
    problem = {
        "arguments": {"y": Output((batch, 16)), "x": Input((batch, 16)), "factor": 3},
        "oracle": lambda x, factor: factor * x,
        "tolerance": Close(1e-6),
        "batched": ["y", "x"],
    }
    return warpbook.autotune(functools.partial(scale, backend), settings, backend=backend, **problem | changes)


@pytest.fixture(autouse=True)
def store(tmp_path, monkeypatch):
    """An empty store, beside the usual cache of compiled code."""
    usual = cache.folder
    monkeypatch.setattr(cache, "folder", lambda shelf: tmp_path / shelf if shelf == "tuning" else usual(shelf))
    return tmp_path / "tuning"


@pytest.fixture(params=["cuda", "opencl"])
def backend(request):
    if request.param == "opencl":
        request.getfixturevalue("platform")
    return request.param


def statuses(tuning, by):
    return dict(zip(tuning.table[by], tuning.table["status"], strict=True))


def test_only_a_candidate_that_is_right_can_win(device, backend):
    faults = [UNWRITTEN, CHANGES_INPUT, WILD, FIRST_IMAGE, 0]
    tuning = tune(backend, {"fault": faults})
    timed = device == "gpu" or backend == "opencl"
    expected = ["wrong", "wrong", "crashed", "wrong", "timed" if timed else "checked"]
    assert statuses(tuning, "fault") == dict(zip(faults, expected, strict=True))
    assert tuning.best == {"fault": 0}
    assert (tuning.milliseconds is not None) == timed and tuning.table["ms"].count() == timed
    why = tuning.table.set_index("fault")["why"]
    assert "y[39, 15] is NaN, or was never written" in why[UNWRITTEN]
    assert "changed its input x" in why[CHANGES_INPUT]
    assert why[UNWRITTEN] in repr(tuning) and "never written" in tuning._repr_html_()


def test_what_cannot_launch_is_skipped_with_its_reason(device, backend):
    tuning = tune(backend, [{"threads": 2048}, {"threads": 33}, {"delay": "nonsense"}, {"threads": 64}])
    assert tuning.best == {"threads": 64}
    assert list(tuning.table["status"][1:]) == ["refused", "refused", "does not compile"]
    for why, says in zip(tuning.table["why"][1:], ["1,024", "whole warps only", "nonsense"], strict=True):
        assert says in why


def test_an_endless_candidate_is_given_up_and_the_next_one_runs(platform):
    tune("opencl", [{"threads": 32}], batch=2)  # PoCL finishes compiling at the first launch
    tuning = tune("opencl", {"fault": [ENDLESS, 0]}, batch=2, seconds=3)
    assert statuses(tuning, "fault") == {0: "timed", ENDLESS: "too slow"}
    assert tune("opencl", {"fault": [ENDLESS]}, batch=2, seconds=3).remembered == 1


def test_the_best_has_the_least_time(device, platform):
    tuning = tune("opencl", {"delay": [20_000, 0]})
    assert tuning.milliseconds == tuning.table["ms"].min() and tuning.table["ms"].is_monotonic_increasing
    assert tuning.best == {"delay": tuning.table["delay"][0]}
    assert ("a CPU's times" in repr(tuning)) == (device == "emulator")


def test_a_second_run_starts_nothing_and_asks_no_oracle(device, backend, monkeypatch):
    settings = [{"threads": 32}, {"threads": 64}, {"fault": UNWRITTEN}, {"delay": "nonsense"}]
    first = tune(backend, settings)
    monkeypatch.setattr(subprocess, "Popen", None)
    monkeypatch.setattr(remote.Worker, "start", None)
    monkeypatch.setattr("warpbook.tools.tuning.problem.expectation", None)
    second = tune(backend, settings)
    assert (first.remembered, second.remembered) == (0, 3)
    assert second.table.equals(first.table)


def test_results_are_kept_by_shape_source_oracle_and_device(platform):
    assert tune("opencl", [{}]).remembered == 0
    assert tune("opencl", [{}]).remembered == 1
    assert tune("opencl", [{}], again=True).remembered == 0
    assert tune("opencl", [{}], batch=41).remembered == 0
    assert tune("opencl", [{"delay": 20_000}]).remembered == 0
    assert tune("cuda", [{}]).remembered == 0
    assert tune("opencl", [{}], oracle=lambda x, factor: factor + x).table["status"][0] == "wrong"


def test_another_process_finds_the_results(platform, tmp_path):
    script = "import test_autotune as t; print(t.tune('opencl', {'threads': [32, 64]}).remembered)"
    environment = os.environ | {"WARPBOOK_CACHE": str(tmp_path)}
    run = functools.partial(subprocess.check_output, [sys.executable, "-c", script], cwd=HERE, env=environment)
    assert [int(run()), int(run())] == [0, 2]


def edited(path):
    entry = json.loads(path.read_text())
    entry["outcome"]["loads"] += 1
    path.write_text(json.dumps(entry))


def replaced_by_a_folder(path):
    path.unlink()
    (path / "inside").mkdir(parents=True)


def store_replaced_by_a_file(path):
    path.unlink()
    path.parent.rmdir()
    path.parent.write_text("")


@pytest.mark.parametrize(
    "damage",
    [
        lambda path: path.write_bytes(path.read_bytes()[:30]),
        lambda path: path.write_bytes(b"\xff\0" * 50),
        lambda path: path.write_text(path.read_text().replace('"version":1', '"version":2')),
        edited,
        replaced_by_a_folder,
        store_replaced_by_a_file,
    ],
)
def test_a_damaged_store_is_rebuilt(store, damage):
    first = tune("cuda", [{}])
    (path,) = store.iterdir()
    damage(path)
    second = tune("cuda", [{}])
    assert second.table.equals(first.table) and second.remembered == 0 and "damaged" in repr(second)
    assert tune("cuda", [{}]).remembered == 1


@needs_nvrtc
def test_without_a_gpu_the_lowest_estimate_of_a_right_candidate_wins(store):
    settings = [{"delay": 20_000}, {"delay": 0, "fault": UNWRITTEN}, {"delay": 0}]
    tuning = tune("cuda", settings, batch=2, card="T4")
    table = tuning.table
    assert tuning.best == {"delay": 0} and list(table["status"]) == ["checked", "checked", "wrong"]
    assert table["low"][0] < table["estimated ms"][0] == tuning.estimate.milliseconds < table["estimated ms"][1]
    assert table["estimated ms"].count() == 2 and tuning.milliseconds is None and table["ms"].count() == 0
    assert all("By the estimates for the T4" in shown for shown in (repr(tuning), tuning._repr_html_()))
    assert not any(json.loads(path.read_text())["outcome"]["milliseconds"] for path in store.iterdir())
    other = tune("cuda", settings, batch=2)
    assert other.remembered == 3 and other.estimate.card.name == "H200" and other.milliseconds is None


@pytest.mark.gpu
@needs_nvrtc
def test_with_a_gpu_a_named_cards_estimates_stand_beside_the_times():
    settings = [{"delay": 20_000}, {"delay": 0}]
    assert tune("cuda", settings).estimate is None
    tuning = tune("cuda", settings, card="T4")
    print(tuning)
    assert tuning.best == {"delay": 0} and tuning.milliseconds == tuning.table["ms"][0]
    assert tuning.table["ms"].count() == tuning.table["estimated ms"].count() == 2
    assert "The estimates are for the T4" in repr(tuning)


@needs_nvrtc
def test_a_measured_time_outranks_an_estimate_and_an_open_range_does_not_win():
    low = tune("cuda", [{}]).estimate
    high, endless = replace(low, milliseconds=9, range=(6, 13)), replace(low, range=(low.range[0], math.inf))
    timed = [CandidateResult(status="timed", milliseconds=time) for time in (2, 1)]
    tuning = Tuning([{"n": 0}, {"n": 1}], timed, "", "a card", 0, [], {0: low, 1: high})
    assert (tuning.best, tuning.milliseconds) == ({"n": 1}, 1) and "The best is n=1, at 1 ms" in repr(tuning)
    checked = [CandidateResult(status="checked")] * 3
    tuning = Tuning(
        [{"n": n} for n in range(3)], checked, "", "emulator", 0, [], {0: "It failed.", 1: endless, 2: high}
    )
    assert tuning.best == {"n": 2} and "n=0: It has no estimate. It failed." in repr(tuning)
    tuning.plot()
    plt.gcf().canvas.draw()
    plt.close("all")


def test_grading_estimates_nothing(monkeypatch):
    monkeypatch.setenv("WARPBOOK_GRADING", "1")
    assert tune("cuda", [{}]).estimate is None


def test_without_nvrtc_the_emulator_gives_counts_and_never_a_time(monkeypatch):
    monkeypatch.setattr(estimator, "unavailable", lambda: "NVRTC is not installed.")
    small, large = tune("cuda", {"threads": [64, 32]}), tune("cuda", {"fault": [UNWRITTEN]}, batch=100_000)
    assert small.best == {"threads": 64} and small.milliseconds is None
    assert list(small.table["loads"]) == [640, 640] and "nothing was timed" in repr(small) and " ms" not in repr(small)
    assert small.estimate is None and "There are no estimates. NVRTC is not installed." in small.notes
    assert nvrtc.unavailable() or (small.table["registers"] > 0).all()
    assert large.table["status"][0] == "compiled" and "too large to check" in repr(large)


def test_with_no_working_setting_best_says_why():
    with pytest.raises(warpbook.Error, match=r"No setting works.\nthreads=1 and 1 more: whole warps only"):
        _ = tune("cuda", {"threads": [1, 2]}).best


def test_a_mistake_in_the_function_is_not_swallowed():
    with pytest.raises(TypeError, match="tread"):
        tune("cuda", {"tread": [32]})


def test_the_plot_has_a_bar_for_each_working_setting(backend):
    tune(backend, {"threads": [32, 33, 64]}).plot()
    axis = plt.gcf().axes[0]
    assert sorted(text.get_text() for text in axis.get_yticklabels()) == ["threads=32", "threads=64"]
    assert axis.get_xlabel().startswith(
        "ms" if backend == "opencl" else "loads" if estimator.unavailable() else "estimated ms"
    )
    plt.close("all")


@pytest.mark.parametrize(
    ("settings", "changes", "says"),
    [
        ({"threads": 32}, {}, "dict of choices"),
        ({"threads": []}, {}, "not empty"),
        ([32, 64], {}, "list of dicts"),
        ({name: range(1000) for name in "abc"}, {}, "more than 10,000"),
        ([{}], {"arguments": {"y": np.zeros(3)}}, "describe the call"),
        ([{}], {"oracle": None}, "needs an oracle"),
        ([{}], {"oracle": lambda x, factor: x[:, 0]}, "the shape"),
        ([{}], {"tolerance": 1e-5}, "needs a tolerance"),
        ([{}], {"batched": ["x"]}, "every output"),
        ([{}], {"batched": "x"}, "list of names"),
        ([{}], {"case": "layer 1"}, "exercise=NAME"),
        ([{}], {"seconds": 0}, "seconds"),
        ([{}], {"card": "H2OO"}, "no card named"),
    ],
)
def test_a_wrong_call_is_explained(settings, changes, says):
    with pytest.raises(UsageError, match=says):
        tune("cuda", settings, **changes)


def test_a_launch_function_may_not_tune_or_mix_the_backends(platform):
    problem = {"arguments": {"y": Output((1,))}, "oracle": lambda: np.ones(1), "tolerance": Close()}
    with pytest.raises(UsageError, match="cell of its own"):
        warpbook.autotune(lambda y: tune("cuda", [{}]), [{}], **problem)
    assert 'backend="opencl"' in repr(warpbook.autotune(lambda y: opencl.zeros(1), [{}], **problem))
    kernel = cuda.RawKernel("__global__ void one(float* y) { *y = 1; }", "one")
    mixed = warpbook.autotune(lambda y: kernel((1,), (1,), (y,)), [{}], backend="opencl", **problem)
    assert 'backend="opencl"' in repr(mixed) and mixed.table["status"][0] == "refused"


def test_an_exercise_gives_the_problem(device, monkeypatch):
    monkeypatch.chdir(HERE.parents[2] / "solutions/10-conv-contest")
    monkeypatch.setattr("warpbook.student.check._judge", None)
    warpbook.use("10-conv-contest")
    kernel = cuda.RawKernel((HERE / "conv.cu").read_text(), "conv")

    def conv(y, x, w, threads, rows):
        kernel((-(-y.size // threads),), (threads,), (y, x, w, y.size, *w.shape[:2], x.shape[2], rows))

    tuning = warpbook.autotune(conv, {"threads": [128], "rows": [6, 7]}, exercise="conv2d_fast", case="layer 1")
    assert tuning.best == {"threads": 128, "rows": 7} and tuning.table["status"][1] == "wrong"
    assert "conv2d_fast, layer 1" in repr(tuning)
    with pytest.raises(UsageError, match="case='layer 1' or case='layer 2'"):
        warpbook.autotune(conv, [{}], exercise="conv2d_fast")


def test_an_oracles_fingerprint_follows_what_it_calls_and_encloses():
    def made(source, stride=1):
        names = {"np": np}
        exec(f"{source}\ndef make(stride): return lambda x: inner(x[::stride])", names)
        return content_hash(names["make"](stride))

    plain = "def inner(x): return np.abs(x)"
    assert made(plain) == made(f"\n\n{plain}")
    assert len({made(plain), made(plain, 2), made(plain.replace("abs", "exp")), made(f"{plain} + inner(1)")}) == 4


def test_in_jupyter_the_manuals_examples_run_and_progress_comes_and_goes(platform, tmp_path):
    import nbformat  # it takes seconds, and another process imports this file
    from nbclient import NotebookClient

    examples = re.findall(
        r"```python\n(.*?)```", (HERE.parents[2] / "docs/student/autotuning.md").read_text(), re.DOTALL
    )
    examples[0] = examples[0].replace("    batched", "    again=True,\n    batched")
    notebook = nbformat.v4.new_notebook(cells=list(map(nbformat.v4.new_code_cell, examples)))
    shown = []

    class Client(NotebookClient):
        def process_message(self, message, *rest):
            shown.append(message["content"].get("data", {}).get("text/plain"))
            return super().process_message(message, *rest)

    Client(notebook, resources={"metadata": {"path": tmp_path}}).execute()
    (progress, table), (doubled,) = (cell.outputs for cell in notebook.cells)
    assert "checking, 1 of 6 done" in shown and progress.data["text/html"] == ""
    assert "checked: 4, refused: 2" in table.text and doubled.text == "[0. 2. 4. 6. 8.]\n"


@pytest.mark.skipif(bool(estimator.unavailable()), reason="needs NVRTC and nvdisasm")
def test_a_setting_that_is_too_large_to_check_does_not_win_by_doing_less():
    kernel = cuda.RawKernel(
        "__global__ void copy(float* y, const float* x, int n) {"
        "    int i = blockIdx.x * blockDim.x + threadIdx.x; if (i < n) y[i] = x[i]; }",
        "copy",
    )
    tuning = warpbook.autotune(
        lambda x, y, threads: kernel((16384,), (threads,), (y, x, x.size)),
        {"threads": [32, 512, 1024]},
        arguments={"x": Input((4096, 4096)), "y": Output((4096, 4096))},
        oracle=lambda x: x,
        tolerance=Close(1e-6),
    )
    assert tuning.best == {"threads": 1024}
    assert list(tuning.table["status"]) == ["compiled", "wrong", "wrong"]
    assert "3% of y" in tuning.table["why"][1] and "50% of y" in tuning.table["why"][2]
