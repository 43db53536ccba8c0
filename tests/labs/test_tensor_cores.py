"""The optional TF32 steps of labs 11 and 12, and their rows in the benchmarks."""

import dataclasses
import importlib
import re

import alexnet
import estimate_alexnet
import mobilenet
import numpy as np
import pytest
from alexnet_reference import library
from alexnet_settings import BEST, tf32_candidates, weight_candidates

import warpbook
from labs.references import EXHAUSTIVE, loaded, master
from warpbook import cuda
from warpbook.compiler import nvrtc
from warpbook.compiler.interface import Source
from warpbook.errors import CompileError
from warpbook.judge.answer.client import LocalAnswer
from warpbook.judge.judging import Judge
from warpbook.judge.tolerance import wrong_elements
from warpbook.judge.trials import expectation
from warpbook.labformat.lab_files import read_files, student_files


@pytest.fixture
def tensor_cores(device):
    if cuda.properties().compute_capability < (8, 0):
        pytest.skip("TF32 needs compute capability 8.0")
    with cuda.checking("whole"):
        yield


@pytest.fixture
def compiler():
    if cause := nvrtc.unavailable():
        pytest.skip(cause)


@pytest.fixture
def minidnn(monkeypatch):
    monkeypatch.setenv("WARPBOOK_GRADING", "1")  # so that the notebook's first cell starts no judge
    monkeypatch.syspath_prepend(alexnet.LAB)
    library()
    return importlib.import_module("minidnn")


@pytest.fixture
def pointwise(monkeypatch):
    monkeypatch.syspath_prepend(mobilenet.LAB)
    return importlib.import_module("tensor_pointwise")


def block_inputs(*sizes):
    return importlib.import_module("mobilenet_peers").random_inputs(*sizes)


# Lab 11. In the first layer no tile divides m, n or k. In the second they all do.
SIZES = "batch", "groups", "group_channels", "group_filters", "height", "width", "side", "stride", "padding", "dilation"
ODD = dict(zip(SIZES, (2, 2, 3, 37, 9, 8, 3, 2, 3, 2), strict=True))
WHOLE = dict(zip(SIZES, (1, 1, 8, 32, 5, 9, 2, 1, 0, 1), strict=True))


@pytest.mark.parametrize(
    ("name", "sizes", "tiling", "pipelined"),
    [
        ("forward", ODD, (96, 64, 48, 32), True),
        ("forward", WHOLE, (32, 32, 16, 32), False),
        ("backward_data_scatter", ODD, (16, 48, 16, 16), True),  # neither operand along k, and three warps
        ("backward_weights_atomic", ODD | {"splits": 3}, (32, 16, 32, 16), True),  # both, and one warp
        *(("forward", ODD, tiling, True) for tiling in (tf32_candidates(384) if EXHAUSTIVE else ())),
    ],
)
def test_the_generators_tf32_core_is_right(tensor_cores, minidnn, name, sizes, tiling, pipelined):
    exercise, random = alexnet.exercise(name), np.random.default_rng(0)
    arguments = exercise.arguments(**sizes)
    (result, output), *given = list(arguments.items())[:3]
    inputs = {each: random.standard_normal(array.shape, np.float32) for each, array in given}
    loop = library().pipelined if pipelined else minidnn.TWO_BARRIERS
    generator = minidnn.Generator(minidnn.WarpTiling(*tiling), minidnn.TF32_MULTIPLY, loop)
    got, numbers = cuda.full(output.shape, np.nan, np.float32), list(arguments.values())[3:]
    getattr(library(), name)(got, *map(cuda.asarray, inputs.values()), *numbers, generator=generator)

    tolerance = dataclasses.replace(exercise.tolerance, precision="tf32")
    expected, bounds = (each[result] for each in expectation(exercise.oracle, tolerance, arguments, inputs))
    assert not wrong_elements(got.get(), expected, bounds).any()
    # Rounded operands are off by 3e-4, and truncated ones by 8e-4.
    assert 1e-4 < np.linalg.norm(got.get() - expected) / np.linalg.norm(expected) < 4e-4


@pytest.mark.parametrize("number", range(5) if EXHAUSTIVE else [1])
def test_alexnets_tf32_kernels_spill_nothing_on_sm_90(compiler, minidnn, number):
    product = library().forward_product(list(minidnn.alexnet().values())[number])
    source = Source(code=alexnet.generator_for("forward_tf32", BEST["forward_tf32"][number]).source(product))
    used = nvrtc.build(source, (9, 0)).resources["gemm"]
    assert (used.spill_bytes, used.stack_bytes) == (0, 0)


def test_an_older_card_is_told_what_tf32_needs(compiler, minidnn, pointwise):
    product = minidnn.Product(minidnn.MATRICES, 16, 16, 16)
    for source in (
        Source(code=alexnet.generator_for("forward_tf32", (16, 16, 16, 16)).source(product)),
        pointwise.kernel("", 1, 1, 1, 1, 1, 1).module.source,
    ):
        with pytest.raises(CompileError, match=r"TF32 needs a GPU of compute capability 8\.0"):
            nvrtc.build(source, (7, 5))


@pytest.mark.parametrize(
    ("call", "says"),
    [
        (lambda m: m.WarpTiling(64, 64, 24, 32), "multiple of 16"),
        (lambda m: m.WarpTiling(64, 64, 48, 32), "must divide"),
        (lambda m: m.WarpTiling(128, 128, 16, 16), "2,048 threads"),
        (lambda m: m.WarpTiling(256, 256, 64, 64), "shared memory"),
        (lambda m: m.Generator(m.WarpTiling(64, 64, 32, 32), library().multiply), "needs TF32_MULTIPLY"),
        (lambda m: m.Generator(m.Tiling(64, 64, 8, 4, 4, 4), m.TF32_MULTIPLY), "needs a WarpTiling"),
        (lambda m: library().in_opencl(m.Generator(m.WarpTiling(64, 64, 32, 32), m.TF32_MULTIPLY)), "CUDA dialect"),
    ],
)
def test_a_bad_tf32_generator_is_explained(minidnn, call, says):
    with pytest.raises(warpbook.Error, match=says):
        call(minidnn)


def test_the_sweep_tries_only_settings_that_can_run(minidnn):
    for layer in minidnn.alexnet().values():
        tilings = [minidnn.WarpTiling(*each) for each in tf32_candidates(layer.group_filters)]
        split = weight_candidates(layer.group_filters, layer.taps, layer.groups, 132)
        assert len(tilings) >= 5 and len(split) >= 6
        for *sizes, splits in split:
            product = minidnn.Product(minidnn.MATRICES, layer.group_filters, layer.taps, 1, layer, splits=splits)
            assert 132 < np.prod(minidnn.Generator(minidnn.Tiling(*sizes), "").build(product).grid) <= 6 * 132


def results(row, times, errors=(1e-6,) * 5, setting=()):
    entry, layers = alexnet.Entry(row, lambda: None, setting=setting), (f"conv{n}" for n in range(1, 6))
    return {row: {each[0]: alexnet.Result(entry, *each) for each in zip(layers, times, errors, strict=True)}}


def test_the_report_takes_each_layers_winner_and_says_where_cudnn_is_not_strict(minidnn):
    table = results(f"{alexnet.ATOMIC} (1,)", [1, 4, 1, 4, 1], setting=(1,))
    table |= results(f"{alexnet.ATOMIC} (2,)", [2, 2, 2, 2, 2], setting=(2,))
    table |= results("Backward weights: cuDNN, FP32", [1, 0.2, 1, 1, 1], [1e-6, 3e-3, 1e-5, 1e-5, 1e-6])
    assert '"backward_weights_atomic": [(1,), (2,), (1,), (2,), (1,)],' in alexnet.sweep_report(table)
    report = alexnet.report(alexnet.winners(table))
    assert "takes 1.67 of cuDNN's time" in report
    assert re.findall(r"On (\w+) cuDNN is not strict: its error is ([^,]+)", report) == [("conv2", "3.0e-03")]
    assert "strict (conv1, conv3, conv4, conv5), that ratio is 1.25" in report


def test_the_docs_record_a_time_for_each_estimated_case():
    recorded = estimate_alexnet.recorded_times()
    assert {title: len(times) for title, times in recorded.items()} == dict.fromkeys(estimate_alexnet.ROWS, 5)


@pytest.mark.gpu
def test_the_report_names_the_kernels_that_cudnn_ran(minidnn):
    peers, layer = importlib.import_module("minidnn.peers"), minidnn.alexnet(batch=2)["conv3"]
    if reason := peers.cudnn_unavailable():
        pytest.skip(reason)
    x, w, dy = (cuda.full(shape, 1, np.float32) for shape in (layer.x_shape, layer.w_shape, layer.y_shape))
    entry = alexnet.Entry("cuDNN", peers.cudnn("dw", layer, x, w, dy), allowed_error=1)
    entry.run()
    assert re.search(r"`.+` \d+", alexnet.cudnn_kernels({"cuDNN": {"conv3": alexnet.Result(entry, "conv3", 1, 0)}}))


# Lab 12.


@pytest.mark.parametrize(
    ("sizes", "tile"),
    [
        ((5, 19, 37, 70, 2), (2, 2)),  # height, width, channels, outputs and batch
        ((7, 14, 64, 256, 1), mobilenet.TF32_TILES[1][0]),
        *(((9, 17, 70, 36, 1), tile) for tile in (sum(mobilenet.TF32_TILES, [(10, 1)]) if EXHAUSTIVE else ())),
    ],
)
def test_the_tf32_block_is_right(tensor_cores, pointwise, sizes, tile):
    exercise, inputs = loaded("12-mobilenet").exercise("fused"), block_inputs(*sizes)
    y = cuda.full((sizes[4], *sizes[:2], sizes[3]), np.nan, np.float32)
    mobilenet.fused_tf32(y, *map(cuda.asarray, inputs), tile=tile)
    assert not wrong_elements(y.get(), *mobilenet.tf32_expectation(exercise, inputs)).any()


def test_the_lessons_kernel_is_the_pointwise_layer_alone(tensor_cores, pointwise):
    (piece,) = (cell.source for cell in master("12-mobilenet").cells if cell.source.startswith("%%piece"))
    x, dw, db, pw, pb = block_inputs(3, 17, 33, 36, 1)
    y = cuda.full((1, 3, 17, 36), np.nan, np.float32)
    pointwise.launch(piece.partition("\n")[2], y, *map(cuda.asarray, (x, dw, db, pw, pb)), rows=2, warps=1)
    np.testing.assert_allclose(y.get(), np.maximum(np.maximum(x, 0) @ pw + pb, 0), atol=0.02)


def test_the_benchmark_refuses_a_wrong_tf32_block(pointwise, monkeypatch):
    monkeypatch.setattr(mobilenet, "fused_tf32", lambda y, *inputs, tile: y.fill(0))
    inputs = list(map(cuda.asarray, block_inputs(2, 2, 4, 4, 2)))
    with pytest.raises(warpbook.Error, match="result is wrong"):
        mobilenet.checked_tf32(loaded("12-mobilenet").exercise("fused"), inputs, [(1, 1)])


def test_the_late_block_spills_nothing_on_sm_90(compiler, pointwise):
    piece = (mobilenet.LAB / "hidden_tensor_kernel.cu").read_text()
    kernel = pointwise.kernel(piece, 14, 14, 512, 512, *mobilenet.TF32_TILES[1][0])
    used = nvrtc.build(kernel.module.source, (9, 0)).resources["tensor_kernel"]
    assert (used.spill_bytes, used.stack_bytes) == (0, 0)


def test_students_get_the_core_but_no_depthwise_kernel():
    lesson = "".join(cell.source for cell in master("12-mobilenet").cells)
    given = {name for name in student_files(read_files(mobilenet.LAB), lesson, lesson) if "tensor" in name}
    assert given == {"tensor_pointwise.h", "tensor_pointwise.py"}
    assert "dw" not in re.findall(r"\w+", (mobilenet.LAB / "tensor_pointwise.h").read_text())


@pytest.mark.skipif(not EXHAUSTIVE, reason="each case costs a compile; set WARPBOOK_TEST_EXHAUSTIVE=1")
def test_the_tf32_block_earns_none_of_the_points_of_fused(pointwise):
    with Judge(loaded("12-mobilenet")) as judge:
        verdict = judge.verdict("fused", [LocalAnswer(lambda *arrays: mobilenet.fused_tf32(*arrays, tile=(2, 2)))])
    assert verdict.credit == 0 and "should be" in verdict.summary, verdict.summary


@pytest.mark.parametrize(
    ("changes", "says"),
    [
        ({"rows": 11}, "rows must be"),
        ({"warps": 3}, "warps one of"),
        ({"piece": None}, "%%piece"),
        ({"x": np.empty((2, 3, 4))}, "x must be"),
        ({"pw": np.empty((5, 4))}, r"pw must have the shape \(4, 5\)"),
    ],
)
def test_a_bad_tf32_launch_is_explained(pointwise, changes, says):
    arrays = dict(zip(mobilenet.INPUTS, block_inputs(2, 3, 4, 5, 1), strict=True))
    with pytest.raises(warpbook.Error, match=says):
        pointwise.launch(**{"piece": "", "y": np.empty((1, 2, 3, 5)), **arrays} | changes)
