"""warpbook.estimate names what beginners get wrong, says what it assumed, and refuses clearly."""

import math
import tracemalloc
from pathlib import Path

import numpy as np
import pytest

import warpbook
from warpbook import cuda, estimator, placeholder
from warpbook.compiler import nvrtc
from warpbook.compiler.cards import built_in, find_card
from warpbook.cuda.cublas import gemmEx
from warpbook.cuda.recorder import record
from warpbook.errors import UsageError
from warpbook.estimator.display import duration
from warpbook.estimator.walking import sass
from warpbook.estimator.wording import already_on_card

pytestmark = pytest.mark.skipif(bool(estimator.unavailable()), reason=estimator.unavailable() or "")
CODE = Path(__file__).with_name("kernels.cu").read_text()
MODULE = cuda.RawModule(code=CODE, name_expressions=["polynomial<float>", "polynomial<double>"])
N, FULL = 1 << 24, 132 * 16


def estimate(name, grid, block, *arguments, **keywords):
    return warpbook.estimate(MODULE.get_function(name), (grid,), (block,), arguments, **keywords)


def copy(y, x, block=256, load_stride=1, store_stride=1):
    n = min(y.size // store_stride, x.size // load_stride)
    MODULE.get_function("strided")((-(-n // block),), (block,), (y, x, n, load_stride, store_stride))


def looping(blocks, n=N, **keywords):
    return estimate("looping", blocks, 256, placeholder(n), placeholder(n), n, **keywords)


def test_a_good_copy_is_near_the_floor():
    found = estimate("in_fours", 1 << 18, 256, placeholder(1 << 28), placeholder(1 << 28))
    assert found.bottleneck == "DRAM" and found.assumptions == ()
    assert found.floor_milliseconds == pytest.approx(find_card().floor(8 << 28, 0), rel=0.01)
    assert found.floor_milliseconds <= found.range[0] <= found.milliseconds < 1.1 * found.floor_milliseconds
    assert found.range[0] < found.milliseconds < found.range[1]


def test_one_float_under_way_for_each_thread_cannot_keep_dram_busy():
    found = looping(FULL, 1 << 28)
    assert found.bottleneck == "latency" and found.milliseconds > 1.2 * found.floor_milliseconds


def test_large_blocks_leave_gaps_between_them():
    small, large = (warpbook.estimate(copy, placeholder(N), placeholder(N), block=block) for block in (256, 1024))
    assert large.bottleneck == "latency" and large.milliseconds > small.milliseconds


def test_barriers_are_named():
    assert estimate("synchronizes", FULL, 256, placeholder(N), 1000).bottleneck == "barriers"


def test_blocks_that_differ_in_their_work_get_a_larger_sample():
    def issue(slope, rounds):
        return estimate("ramp", 4096, 256, placeholder(N), slope, rounds).units["instruction issue"]

    assert issue(1, 0) == pytest.approx(issue(0, 4096 // 3), rel=0.05)


def test_a_small_grid_leaves_the_card_idle():
    found = looping(1)
    assert found.bottleneck == "too few blocks" and "1 block for the card's 132" in found.explanation
    assert found.milliseconds > 100 * looping(FULL).milliseconds


def test_low_occupancy_is_named_with_its_cause():
    found = estimate("looping", FULL, 128, placeholder(N), placeholder(N), N, shared_mem=48 << 10)
    assert found.bottleneck == "latency" and "16 of a possible 64 warps" in found.explanation
    assert "shared memory" in found.explanation and "global memory" in found.causes[0].remark


def test_tiny_blocks_cannot_start_fast_enough():
    assert warpbook.estimate(copy, placeholder(N), placeholder(N), block=8).bottleneck == "block starts"


@pytest.mark.parametrize(
    ("strides", "marked"), [({"load_stride": 32}, "// the load"), ({"store_stride": 8}, "// the store")]
)
def test_an_access_that_is_not_coalesced_is_named_with_its_line(strides, marked):
    y, x = (placeholder(N * strides.get(name, 1)) for name in ("store_stride", "load_stride"))
    found = warpbook.estimate(copy, y, x, **strides)
    cause = found.causes[0]
    assert cause.code.endswith(marked) and CODE.split("\n")[cause.line - 1].endswith(marked)
    assert "not coalesced: a warp touches 32 sectors" in cause.remark
    assert found.milliseconds > 3 * warpbook.estimate(copy, placeholder(N), placeholder(N)).milliseconds


def test_bank_conflicts_are_named():
    free, conflicted = (estimate("banks", FULL, 256, placeholder(N), stride, 1000) for stride in (1, 32))
    assert conflicted.bottleneck == "L1 and shared memory" and conflicted.milliseconds > 10 * free.milliseconds
    assert conflicted.causes[0].code.endswith("// the conflict") and "32 passes" in conflicted.causes[0].remark


def test_each_cache_serves_what_fits_in_it():
    def rereading(n):
        return estimate("rereads", 132 * 8, 256, placeholder(N), placeholder(n), n, (1 << 31) // n).units

    in_l1, in_l2, in_dram = map(rereading, (1 << 21, 1 << 22, 1 << 27))
    assert in_l1["L2"] < in_dram["L2"] / 50 and in_l2["DRAM"] < in_dram["DRAM"] / 50
    assert in_dram["DRAM"] == pytest.approx((4 << 31) / find_card().dram_read_gbs * 1e-6, rel=0.05)


@pytest.mark.parametrize(
    ("name", "grid", "block", "size"),
    [
        *(("shared_rows", (sharing << 18,), (256,), sharing) for sharing in (1, 2, 5, 16)),
        *(("patches", (8192 // x, 8192 // y), (x, y), 8192) for x, y in ((4, 4), (8, 32), (32, 8))),
    ],
)
def test_an_array_that_neighbouring_blocks_share_comes_from_dram_once(name, grid, block, size):
    found = warpbook.estimate(MODULE.get_function(name), grid, block, (placeholder(1), placeholder(1 << 26), size))
    assert found.units["DRAM"] == pytest.approx((4 << 26) / find_card().dram_read_gbs * 1e-6, rel=0.05)


def test_random_loads_from_a_large_table_go_at_the_scattered_rate():
    found = estimate("gather", 1 << 14, 256, placeholder(1 << 22), placeholder(1 << 28), placeholder(1 << 22, np.int32))
    assert found.units["DRAM"] == pytest.approx((1 << 22) / find_card().dram_scattered_loads_per_ns * 1e-6, rel=0.1)


def test_a_matrix_times_a_vector_by_cublas_waits_for_memory():
    def product(y, a, x):
        gemmEx("T", "N", 8192, 1, 8192, 1, a, 8192, x, 8192, 0, y, 8192)

    found = warpbook.estimate(product, placeholder(8192), placeholder((8192, 8192)), placeholder(8192))
    assert found.bottleneck == "DRAM" and found.milliseconds < 1.5 * found.floor_milliseconds


def test_a_step_finds_in_l2_what_the_one_before_left():
    def twice(z, y, x):
        copy(y, x)
        copy(z, y)

    def dram(function, n, count):
        return warpbook.estimate(function, *(placeholder(n) for _ in range(count))).units["DRAM"]

    assert dram(twice, 1 << 18, 3) == pytest.approx(1.5 * dram(copy, 1 << 18, 2), rel=0.05)  # y is not read
    assert dram(twice, 1 << 27, 3) == pytest.approx(2 * dram(copy, 1 << 27, 2))


def test_atomics_follow_the_given_values():
    def histogram(values):
        return estimate("histogram", 4096, 256, placeholder(1 << 20, np.int32), values, 1 << 20)

    spread, same = histogram(np.arange(1 << 20, dtype=np.int32)), histogram(np.broadcast_to(np.int32(7), 1 << 20))
    assert same.bottleneck == "atomics" and same.milliseconds > 20 * spread.milliseconds
    assert same.causes[0].code.endswith("// the atomic") and "same few addresses" in same.causes[0].remark
    assert same.assumptions == spread.assumptions == (already_on_card(["values"]),)
    unknown = histogram(placeholder(1 << 20, np.int32))
    assert "depends on values, whose values are not known" in unknown.assumptions[0]
    assert unknown.range[1] / unknown.milliseconds > same.range[1] / same.milliseconds


def test_a_symbol_has_the_values_that_the_call_copied_to_it():
    def look_up(y, x, places):
        cuda.copy_to_symbol(MODULE, "where", places)
        MODULE.get_function("lookup")((N // 256,), (256,), (y, x))

    near, far, unknown = (
        warpbook.estimate(look_up, placeholder(N), placeholder(N), places)
        for places in (np.zeros(64, np.int32), np.arange(64, dtype=np.int32) * 32, placeholder(64, np.int32))
    )
    assert far.units["L1 and shared memory"] > 5 * near.units["L1 and shared memory"]
    assert (
        not any("constant memory" in each for each in far.assumptions) and "constant memory" in unknown.assumptions[0]
    )


def test_slow_arithmetic_is_named():
    single, double = (
        estimate(f"polynomial<{t}>", FULL, 256, placeholder(N), 5000, card="T4") for t in ("float", "double")
    )
    assert double.bottleneck == "FP64" and double.milliseconds > 20 * single.milliseconds
    assert estimate("roots", FULL, 256, placeholder(N), 5000).bottleneck == "special functions"


def test_divergence_runs_both_sides():
    together, apart = (estimate("divergent", FULL, 256, placeholder(N), lanes, 5000) for lanes in (32, 1))
    assert apart.units["instruction issue"] == pytest.approx(2 * together.units["instruction issue"], rel=0.02)
    assert "16 of a warp's 32 lanes" in apart.causes[0].remark


def test_local_memory_is_named():
    assert "local memory" in estimate("indexed", FULL, 256, placeholder(N), 5, 1000).causes[0].remark


def test_tensor_cores_are_counted():
    found, card = estimate("tensors", FULL, 256, placeholder(N), placeholder(256, np.float16), 4096), find_card()
    clocks = 16 * 8 * 4096 * 16**3 / card.tensor_fp16_rate
    assert found.bottleneck == "tensor cores"
    assert found.units["tensor cores"] == pytest.approx(clocks / card.clock_mhz / 1e3)


def test_many_launches_cost_their_number():
    def in_pieces(y, x):
        for start in range(0, 5000 * 256, 256):
            copy(y[start : start + 256], x[start : start + 256])

    found = warpbook.estimate(in_pieces, placeholder(N), placeholder(N))
    assert found.bottleneck == "launches" and found.parts[0].count == 5000
    assert found.milliseconds > 5000 * find_card().next_launch_us / 1e3 and "Python needs" in found.assumptions[0]


def test_launches_that_all_differ_are_not_all_walked(monkeypatch):
    def growing(y, x):
        for n in range(1, 301):
            copy(y[: n << 14], x[: n << 14])

    walks, walk = [], estimator.estimating.walk
    monkeypatch.setattr(estimator.estimating, "walk", lambda *given: walks.append(1) or walk(*given))
    found = warpbook.estimate(growing, placeholder(N), placeholder(N))
    assert len(walks) <= 16 and "stand for the rest" in found.assumptions[0]
    blocks = sum(range(1, 301)) << 6
    assert found.units["block starts"] == pytest.approx(blocks / find_card().block_starts_per_ns / 1e6, rel=0.3)


def test_copies_and_cublas_are_timed():
    def layer(y, x, w, host):
        x[...] = host.weights
        gemmEx("N", "N", 4096, 4096, 4096, 1, w, 4096, x, 4096, 0, y, 4096)
        y.copy().get()

    host, card = type("Host", (), {"weights": np.zeros((4096, 4096), np.float32)}), find_card()
    found = warpbook.estimate(layer, *(placeholder((4096, 4096)) for _ in range(3)), host)
    times = {part.name: part.milliseconds for part in found.parts}
    assert found.bottleneck == "host copies" and "taken to be 0" in found.assumptions[-2]
    assert times["copy from the host"] == pytest.approx((64 << 20) / card.pageable_upload_gbs / 1e6, rel=0.05)
    assert times["cuBLAS"] == pytest.approx(2 * 4096**3 / card.gemm_fp32_tflops / 1e9, rel=0.1)
    assert times["copy on the card"] == pytest.approx(card.floor(128 << 20, 0), rel=0.25)


def test_a_loop_that_never_ends_is_left_and_named(monkeypatch):
    monkeypatch.setattr("warpbook.estimator.walking.walk._MOST_WORK", 50_000)
    found = estimate("endless", 1, 32, placeholder(32, np.uint32), 8)
    assert "had not ended" in found.assumptions[0] and found.range[1] == math.inf and "or more" in found.summary


def test_flags_locks_and_printf_do_not_stop_it():
    arrays = placeholder(N), np.zeros(1, np.int32)
    assert "waits for another thread" in estimate("waits", 64, 64, *arrays).assumptions[0]
    assert estimate("locked", 64, 64, *arrays).assumptions == (already_on_card(["lock"]),)
    assert "printf" in estimate("prints", 64, 64, arrays[0]).assumptions[0]


def test_a_huge_problem_takes_no_memory():
    looping(FULL)
    tracemalloc.start()
    found = looping(FULL, 1 << 33)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 200 << 20 and found.milliseconds == pytest.approx(32 * looping(FULL, 1 << 28).milliseconds, rel=0.05)


def test_every_card_gives_its_own_time_and_says_if_it_was_not_measured():
    found = {name: looping(FULL, card=name) for name in built_in()}
    assert found["T4"].milliseconds > found["A100"].milliseconds > found["H200"].milliseconds
    assert all(("not measured" in each.summary) != each.card.measured for each in found.values())


def test_a_recorded_plan_gives_the_same_estimate():
    arrays = placeholder(N), placeholder(N)
    recorded = record(copy, arrays, find_card().properties)
    assert repr(estimator.estimate_plan(recorded, name="copy")) == repr(warpbook.estimate(copy, *arrays))


def test_arrays_of_numpy_and_cuda_are_taken_and_left_as_they_are():
    y, x = np.zeros(4096, np.float32), cuda.ones(4096, np.float32)
    assert warpbook.estimate(copy, y, x=x).units == warpbook.estimate(copy, placeholder(4096), placeholder(4096)).units
    assert not y.any()


def test_it_shows_the_time_the_bars_and_the_lines_with_source_as_text():
    found = estimate("histogram", 4096, 256, placeholder(1, np.int32), placeholder(1 << 20, np.int32), 1 << 20)
    for shown in (repr(found), found._repr_html_()):
        for part in (
            "Estimate",
            "H200",
            duration(found.milliseconds),
            "probably",
            "floor",
            "atomics",
            "line 35",
            "Assumed",
        ):
            assert part in shown
    assert "if (INDEX < n)" in repr(found) and "if (INDEX &lt; n)" in found._repr_html_()


@pytest.mark.parametrize(
    ("time", "text"), [(0.004_56, "0.0046 ms"), (0.996, "1.0 ms"), (17.4, "17 ms"), (1234, "1,200 ms")]
)
def test_a_time_has_two_digits(time, text):
    assert duration(time) == text


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda: warpbook.estimate(None), UsageError, "takes a function and then its arguments"),
        (lambda: warpbook.estimate(len, ""), UsageError, "launched no kernel"),
        (lambda: looping(1, card="H2000"), UsageError, "no card named 'H2000'"),
        (lambda: placeholder((3, 2.5)), UsageError, "shape of integers"),
        (lambda: placeholder(3, str), UsageError, "dtype of numbers"),
        (lambda: placeholder(-1), UsageError, "negative"),
        (lambda: warpbook.estimate(copy, placeholder(8, int), placeholder(8)), warpbook.LaunchError, "needs float32"),
        (lambda: warpbook.estimate(cuda.ones(4).fill, 0), warpbook.LaunchError, "outside the estimated call"),
        (
            lambda: warpbook.estimate(lambda x: [x.fill(0) for _ in range(30_000)], placeholder(1)),
            warpbook.LaunchError,
            "at most 20,000",
        ),
    ],
)
def test_a_mistake_gets_a_message(call, error, message):
    with pytest.raises(error, match=message):
        call()


def test_a_missing_compiler_or_disassembler_is_named(monkeypatch):
    monkeypatch.setattr(sass, "_nvdisasm", lambda: None)
    with pytest.raises(warpbook.MachineError, match=r"nvdisasm, which is not installed\. Run `warpbook install`"):
        looping(1)
    monkeypatch.setattr(nvrtc, "installation", lambda: None)
    monkeypatch.setattr(nvrtc, "unavailable", nvrtc.unavailable.__wrapped__)
    monkeypatch.setattr(nvrtc, "identity", tuple)
    with pytest.raises(warpbook.MachineError, match=r"NVRTC is not installed.*Linux alone"):
        looping(1)
