"""Lab 10 beyond what holds for every lab: other cards, other honest entries, and the convolution benchmark."""

import dataclasses
import functools

import cnn
import convolution
import pytest
from convolution_references import CONTEST, ENTRY, FASTEST, references
from convolution_results import CUDNN_FP32, CUDNN_TF32, FLOOR, plot, ratios, table

from labs.references import master
from warpbook import cuda
from warpbook.bundled import SOLUTIONS
from warpbook.compiler import nvrtc
from warpbook.compiler.interface import EMULATED, Source
from warpbook.cuda import driver
from warpbook.cuda.recorder import Blank, record
from warpbook.judge.answer.client import LocalAnswer
from warpbook.judge.display import as_text
from warpbook.judge.judging import Judge
from warpbook.judge.lab import load_lab

OLDER = f"{FASTEST}, path for older cards"

# One thread for each output. OPERAND and SUM say what is rounded.
PLAIN = """
#include <cuda_fp16.h>
__device__ float to_half(float v) { return __half2float(__float2half(v)); }
__device__ float cut(float v, int bits) { return __uint_as_float(__float_as_uint(v) >> bits << bits); }

__global__ void plain(float* y, const float* x, const float* w, int channels, int size) {
    const int out = size - 6, row = blockIdx.z, col = threadIdx.x, m = blockIdx.y, image = blockIdx.x;
    float sum = 0;
    for (int c = 0; c < channels; c++)
        for (int p = 0; p < 7; p++)
            for (int q = 0; q < 7; q++) {
                const float pixel = x[((image * channels + c) * size + row + p) * size + col + q];
                sum = SUM(sum + OPERAND(pixel) * OPERAND(w[((m * channels + c) * 7 + p) * 7 + q]));
            }
    y[((image * gridDim.y + m) * out + row) * out + col] = sum;
}
"""


@functools.cache
def found():
    return {reference.name: reference for reference in references([CONTEST])}


def judged(launch, batches=(1, 2)):
    """On the visible cases of these batch sizes, since FP32 kernels are slow to emulate."""
    lab = load_lab(SOLUTIONS / CONTEST)
    cases = [case for case in lab.exercise(ENTRY).cases if case.sizes["batch"] in batches]
    groups = {case.group: 1 for case in cases}
    lab = dataclasses.replace(
        lab, exercises={ENTRY: dataclasses.replace(lab.exercise(ENTRY), cases=cases, groups=groups)}
    )
    with Judge(lab, card=next(iter(driver.cards()), None)) as judge:
        return judge.verdict(ENTRY, [LocalAnswer(launch)])


def plain(operand, total):
    kernel = cuda.RawKernel(f"#define OPERAND(v) {operand}\n#define SUM(v) {total}\n{PLAIN}", "plain")
    return lambda y, x, w: kernel(y.shape[:3], (y.shape[3],), (y, x, w, x.shape[1], x.shape[2]))


def plan_for_layer_2(name):
    shapes = (2, 16, 34, 34), (2, 4, 40, 40), (16, 4, 7, 7)
    return record(found()[name].launch, [Blank(shape, "float32") for shape in shapes], EMULATED)


def test_the_path_for_older_cards_is_right(device):
    assert [launch.name for launch in plan_for_layer_2(OLDER).launches] == ["layer2_fp32_kernel"]
    verdict = judged(found()[OLDER].launch)
    assert verdict.status == "pass", as_text(verdict)


@pytest.mark.parametrize("capability", [(7, 5), (8, 6), (9, 0)])
def test_the_reference_fits_each_kind_of_card(capability):
    if why := nvrtc.unavailable():
        pytest.skip(why)
    (source,) = plan_for_layer_2(FASTEST).modules
    resources = nvrtc.build(source, capability).resources
    assert len(resources) == 5
    for name, used in resources.items():
        assert used.spill_bytes == 0 and used.shared_bytes <= 48 << 10, name


def test_a_plain_entry_that_truncates_to_tf32_passes():
    verdict = judged(plain(operand="cut(v, 13)", total="(v)"), batches=[1])
    assert verdict.status == "pass", as_text(verdict)


@pytest.mark.parametrize(("operand", "total"), [("cut(v, 16)", "(v)"), ("to_half(v)", "to_half(v)")])
def test_bfloat16_operands_and_fp16_sums_fail(operand, total):
    verdict = judged(plain(operand, total), batches=[1])
    assert verdict.status == "fail" and "should be" in as_text(verdict)


def test_the_benchmark_runs_the_references(device):
    assert (found()[FASTEST].strict_fp32, found()[OLDER].strict_fp32) == (False, True)
    assert convolution.run_once(found()[FASTEST], 1) == convolution.run_once(found()[OLDER], 1) == []


def test_the_benchmark_finds_the_convolutions_of_earlier_labs():
    everything = list(references())
    names = [reference.name for reference in everything]
    for reference in everything:
        exercise = reference.lab.exercise(reference.exercise)
        timed = [exercise.arguments(**{**case.sizes, "batch": 100}) for case in exercise.timed]
        assert timed == convolution.both_layers(100), reference.name
    assert [name for name in names if name.startswith("08")] == ["08 conv2d"]
    assert len([name for name in names if name.startswith("09")]) >= 12


def test_the_benchmark_reports_sums_and_ratios(tmp_path):
    times = {
        FLOOR: {10: [0.1, 0.1], 100: [1, 1]},
        CUDNN_FP32: {10: [2, 2], 100: [30, 30]},
        CUDNN_TF32: {10: [1, 2], 100: [30, 15]},
        "tiled": {100: [4, 8]},
        "fast": {10: [0.2, 0.3], 100: [1, 2]},
        "out of memory": {10: [1, 1]},
    }
    assert table(times).splitlines()[4:] == [
        "| tiled | failed | 12.000 | 4.000 | 8.000 | 6.00 | 3.75 |",
        "| fast | 0.500 | 3.000 | 1.000 | 2.000 | 1.50 | 15.00 |",
        "| Floor | 0.200 | 2.000 | 1.000 | 1.000 | 1.00 | 22.50 |",
    ]
    said = ratios(times, "fast", ["tiled", "out of memory"])
    assert "1.50 times the floor" in said and "15.0 times as fast" in said and "tiled, is 5.0 times" in said
    plot(times, "a card", tmp_path / "plot.png")
    assert (tmp_path / "plot.png").read_bytes().startswith(b"\x89PNG")


@pytest.mark.skipif(bool(nvrtc.unavailable()), reason="needs NVRTC")
def test_the_lessons_experiment_stores_whole_float4s():
    """NVRTC splits some ways of writing such a store into four, and the experiment would then show nothing."""
    cell = next(each.source for each in master("10-conv-contest").cells if "void fill_planes_kernel" in each.source)
    ptx = nvrtc.build(Source(code=cell.removeprefix("%%cuda")), (9, 0)).ptx
    assert 0 < ptx.count("st.global") == ptx.count("st.global.v4")


def test_the_cnn_benchmarks_operators_convolve_rectify_and_pool(device):
    torch = pytest.importorskip("torch")
    if cuda.properties().compute_capability < (8, 0):
        pytest.skip("needs mma.sync")
    random, place = torch.Generator().manual_seed(0), "cuda" if cuda.on_gpu() else "cpu"
    for operator, arguments, pool in zip(cnn.operators(), convolution.both_layers(2), (2, 4), strict=True):
        # FP16 holds small whole numbers exactly.
        x, w = (torch.randint(-9, 10, arguments[name].shape, generator=random).float() for name in "xw")
        expected = torch.max_pool2d(torch.conv2d(x.double(), w.double()).relu(), pool, ceil_mode=True)
        assert torch.equal(operator(x.to(place), w.to(place)).cpu(), expected.float())
