import dataclasses
import itertools
import sys

import matplotlib.pyplot as plt
import pytest

import warpbook
from judging import LAB, linear
from warpbook import cuda, estimator
from warpbook.compiler.cards import find_card
from warpbook.cuda import driver
from warpbook.cuda.report import Counts
from warpbook.errors import MachineError, UsageError
from warpbook.judge.lab import load_lab
from warpbook.student import check
from warpbook.tools.ladder import ladder as module
from warpbook.tools.ladder import measuring
from warpbook.tools.ladder.ladder import Ladder
from warpbook.tools.ladder.tables import LOADS, Timings, Workload

CASE = "a large batch"
needs_nvrtc = pytest.mark.skipif(bool(estimator.unavailable()), reason=estimator.unavailable() or "")
TIMINGS = Timings(
    card="a card",
    batch=1000,
    bandwidth=1e9,
    peak_rates={"FP32": 30e9, "tensor cores": 120e9},
    work={"thin": Workload(bytes_moved=10**9, operations=15 * 10**9), "fat": Workload(10**9, 60 * 10**9)},
    versions={"baseline": [10, 30], "$\\bad{$ <b>": [4, 4], **{f"close {n}": [9 + n / 99, 20] for n in range(12)}},
    peers={"cuDNN, FP32": [12, 8]},
)


@pytest.fixture(autouse=True)
def lab(monkeypatch):
    plt.switch_backend("agg")
    monkeypatch.chdir(LAB)
    monkeypatch.setattr(check, "_judge", None)
    warpbook.use(LAB.name)
    yield
    check.current_judge().close()
    plt.close("all")


def with_cublas(y, x, w, b):
    y[...] = b
    cuda.cublas.gemmEx("T", "N", len(w), len(x), x.shape[1], 1, w, x.shape[1], x, x.shape[1], 1, y, len(w))


def unsolved(y, x, w, b):
    raise NotImplementedError


def in_doubles():
    return linear({"float sum": "double sum", "sum += x[": "sum += (double)x["})


@needs_nvrtc
def test_without_a_gpu_it_shows_estimates_and_never_as_times():
    ladder = warpbook.ladder({"doubles": in_doubles()}, baseline=linear(), exercise="linear", card="T4")
    table, whole = ladder.estimates.loc[CASE], ladder.explain("doubles", CASE)
    assert ladder.times is None and "measured ms" not in table and not ladder.counts.empty
    assert table.loc["doubles", "estimated speed-up"] < 1 and table.loc["doubles", "bottleneck"] == "FP64"
    assert table.loc["doubles", ["low", "estimated ms", "high"]].is_monotonic_increasing
    assert (whole.name, whole.milliseconds) == ("doubles", table.loc["doubles", "estimated ms"])
    for shown in (repr(ladder), ladder._repr_html_()):
        assert "Estimates at a batch of 262,144, for the T4" in shown and "probably" in shown
        assert "Op Time" not in shown
    with pytest.raises(UsageError, match=r"a version \(baseline, doubles\)"):
        ladder.explain("double", CASE)

    ladder.plot()
    assert [bar.get_width() for bar in plt.gcf().axes[0].patches] == sorted(table["estimated ms"], reverse=True)
    ladder.roofline()
    points = {label.get_text().partition(",")[0]: label.xy[1] for label in plt.gcf().axes[0].texts}
    assert points["doubles"] == pytest.approx(2 * 262_144 * 64 * 32 / whole.milliseconds / 1e9)
    for figure in map(plt.figure, plt.get_fignums()):
        figure.canvas.draw()
        assert figure.get_suptitle().startswith("Estimates") and "T4" in figure.get_suptitle()


@needs_nvrtc
@pytest.mark.parametrize(("multiprocessors", "card"), [(40, "T4"), (28, "H200")])
def test_an_estimate_stands_beside_a_measurement_and_the_plot_is_of_the_measurement(monkeypatch, multiprocessors, card):
    gpu = dataclasses.replace(find_card("T4").properties, name="a card", multiprocessors=multiprocessors)
    timings = dataclasses.replace(TIMINGS, work={CASE: Workload(10**9, 10**9)}, versions={"baseline": [7]}, peers={})
    monkeypatch.setattr(driver, "cards", lambda: (driver.Card("", gpu),))
    monkeypatch.setattr(measuring, "count", lambda *_: measuring.VersionCounts(Counts(), 1, 1))
    monkeypatch.setattr(module, "_timings", lambda *_: timings)
    ladder = warpbook.ladder({}, baseline=linear(), exercise="linear", batch=1000)
    assert ladder.estimates.loc[(CASE, "baseline"), "measured ms"] == ladder.times.loc["baseline", CASE] == 7
    assert f"for the {card}" in repr(ladder) and ("not their milliseconds" in repr(ladder)) == (card == "H200")
    ladder.plot()
    assert plt.gcf().axes[0].patches[0].get_width() == 7


@needs_nvrtc
def test_a_version_with_no_estimate_keeps_its_counts():
    ladder = warpbook.ladder({"library": with_cublas}, baseline=linear(), exercise="linear", batch=1 << 10)
    assert list(ladder.estimates.index) == [(CASE, "baseline"), (CASE, "library")]

    def small_only(y, x, w, b):
        assert len(x) == 1, "too large"
        linear()(y, x, w, b)

    ladder = warpbook.ladder({"small": small_only}, baseline=linear(), exercise="linear", batch=1 << 10)
    assert list(ladder.estimates.index) == [(CASE, "baseline")] and (CASE, "small") in ladder.counts.index
    assert ladder.notes[0].startswith("small has no estimate.") and "too large" in ladder.notes[0]


def test_without_a_gpu_or_nvrtc_it_compares_counts(capsys, monkeypatch):
    monkeypatch.setattr(estimator, "unavailable", lambda: "NVRTC is not installed.")
    ladder = warpbook.ladder({"library": with_cublas}, baseline=linear(), exercise="linear", cudnn="linear")
    assert ladder.times is None and "needs a GPU" in ladder.notes[-1]
    assert ladder.estimates is None and "There are no estimates. NVRTC is not installed." in ladder.notes
    # An output takes 64 multiply-adds, each of two loads, and one load of its bias.
    assert ladder.counts[LOADS, "all"][CASE].to_dict() == {"baseline": 129 / 64, "library": 0}
    assert "library leave out what cuBLAS does" in repr(ladder)
    ladder.plot()
    labels = [label.get_text() for label in plt.gcf().axes[0].get_yticklabels()]
    assert labels == ["baseline", "library (cuBLAS not counted)"]
    ladder.roofline()
    assert "GPU" in capsys.readouterr().out


def test_a_version_named_after_an_exercise_joins_when_its_check_passes():
    answer = linear()
    before = warpbook.ladder({"linear": answer})
    assert before.counts.empty and before.notes[0] == "Left out until their checks pass: linear."
    before.plot()
    warpbook.check("linear", answer)
    assert list(warpbook.ladder({"linear": answer}).counts.index) == [(CASE, "linear")]


def test_a_version_that_fails_does_not_stop_the_others():
    ladder = warpbook.ladder({"<stub>": unsolved, "good": linear()}, exercise="linear")
    assert list(ladder.counts.index) == [(CASE, "good")]
    assert "&lt;stub&gt; has no counts. It raised NotImplementedError()" in ladder._repr_html_()


@pytest.mark.parametrize(
    ("versions", "options", "says"),
    [
        ([unsolved], {}, "by name"),
        ({"mine": unsolved}, {}, "exercise=NAME"),
        ({"again": unsolved}, {}, "timed cases have a batch"),
        ({}, {"exercise": "liner"}, "no exercise named 'liner'"),
        ({"linear": unsolved}, {"batch": 0}, "from 1 up"),
    ],
)
def test_a_wrong_call_says_what_to_do(versions, options, says):
    with pytest.raises(UsageError, match=says):
        warpbook.ladder(versions, **options)


def test_times_stand_beside_the_peers_and_the_floors():
    ladder = Ladder({}, TIMINGS)
    assert ladder.times.loc["cuDNN, FP32"].tolist() == [12, 8, 20, 2]
    assert ladder.times.loc["floor, FP32", ["thin", "fat"]].tolist() == [1, 2]
    assert ladder.times.loc["floor, tensor cores", ["thin", "fat"]].tolist() == [1, 1]
    assert "<b></th>" not in ladder._repr_html_()
    ladder.plot()
    plt.gcf().canvas.draw()
    widths = [bar.get_width() for bar in plt.gcf().axes[1].patches]
    assert (widths[0], widths[-1]) == (30, 4)


def test_the_roofline_puts_each_version_at_its_rate_with_a_label_of_its_own():
    Ladder({}, TIMINGS).roofline()
    plt.gcf().canvas.draw()
    labels = plt.gcf().axes[1].texts
    assert next(label.xy for label in labels if label.get_text() == "baseline") == (60, 2)
    boxes = [label.get_bbox_patch().get_window_extent() for label in labels]
    assert len(boxes) == 15 and not any(a.overlaps(b) for a, b in itertools.combinations(boxes, 2))


@pytest.mark.parametrize(("free", "batch"), [(80 << 30, 1 << 18), (1 << 30, 100_000), (0, 100)])
def test_the_batch_shrinks_to_fit_the_card(free, batch):
    assert measuring.fitting_batch(load_lab(LAB).exercises["linear"], free) == batch


def test_without_pytorch_it_says_how_to_get_cudnn(monkeypatch):
    monkeypatch.setitem(sys.modules, "torch", None)
    with pytest.raises(MachineError, match="warpbook install pytorch"):
        measuring.cudnn_times("conv2d", [])


@pytest.mark.gpu
def test_on_a_gpu_it_takes_op_times():
    versions = {"library": with_cublas, "stub": unsolved}
    ladder = warpbook.ladder(versions, baseline=linear(), exercise="linear", cudnn="linear", batch=100_000)
    print(ladder)
    assert {"baseline", "floor, FP32"} <= set(ladder.times.index) and (ladder.times > 0).all(axis=None)
    assert "cuDNN, FP32" in ladder.times.index or measuring.NO_PYTORCH in ladder.notes
    assert any(note.startswith("stub has no Op Time") for note in ladder.notes)
    again = warpbook.ladder({}, baseline=linear(), exercise="linear", batch=100_000)
    if not any("unreliable" in note for note in ladder.notes):
        assert again.times.loc["baseline"].equals(ladder.times.loc["baseline"])
    ladder.plot()
    ladder.roofline()
    assert len(plt.get_fignums()) == 2
