"""An estimate counts what a real call would do, and gives no advice that misleads."""

import numpy as np
import pytest

from warpbook import cuda, estimate, estimator
from warpbook import placeholder as P
from warpbook.compiler.cards import find_card
from warpbook.cuda.cublas import gemmEx
from warpbook.errors import UsageError

pytestmark = pytest.mark.skipif(bool(estimator.unavailable()), reason=estimator.unavailable() or "")
MODULE = cuda.RawModule(
    code="""
#define INDEX (blockIdx.x * blockDim.x + threadIdx.x)
__global__ void copy(float* y, const float* x, int n) { if (INDEX < n) y[INDEX] = x[INDEX]; }
__global__ void gather(float* y, const float* x, const int* at) { y[INDEX] = x[at[INDEX]]; }
__global__ void stuck(float* y, const float* x, int n) {
    for (int i = INDEX; i < n; i += 0) y[i] += x[i];
}
__global__ void stuck_sum(float* y, const float* x, int n) {
    float sum = 0;
    for (int i = INDEX; i < n; i += 0) sum += x[i];
    y[INDEX] = sum;
}
__global__ void product(float* c, const float* a, const float* b, int n, int swap) {
    int col = blockIdx.x * 16 + (swap ? threadIdx.y : threadIdx.x);
    int row = blockIdx.y * 16 + (swap ? threadIdx.x : threadIdx.y);
    float s = 0;
    for (int i = 0; i < n; i++) s += a[row * n + i] * b[i * n + col];
    c[row * n + col] = s;
}
"""
)
N = 1 << 24
HOST = np.broadcast_to(np.float32(1), N)


def copy(y, x, name="copy"):
    MODULE.get_function(name)((y.size // 256,), (256,), (y, x, y.size))


def assigned(x):
    d = cuda.empty(x.shape, x.dtype)
    d[...] = x
    return d


@pytest.mark.parametrize("upload", [cuda.asarray, assigned, lambda x: cuda.asarray(np.asarray(x)[::2])])
def test_a_numpy_argument_that_is_uploaded_costs_what_it_does_in_a_real_call(upload):
    def whole(x):
        d = upload(x)
        copy(y := cuda.empty_like(d), d)
        return y.get()

    found = estimate(whole, HOST)
    assert found.milliseconds == estimate(lambda: whole(HOST)).milliseconds
    assert "copy from the host" in [part.name for part in found.parts] and "on the card" not in found.assumptions[-1]


def test_each_argument_starts_where_the_function_needs_it_and_the_estimate_says_so():
    def mixed(y, x):
        y.fill(0)
        copy(y, cuda.asarray(x))

    y = np.ones(1024, np.float32)
    found = estimate(mixed, y, HOST[:1024])
    assert {part.name for part in found.parts} == {"fill", "copy from the host", "copy"} and y.all()
    assert found.assumptions == ("The time has no copy from the host for y, taken to be on the card already.",)
    assert "for x, taken to be on the card" in estimate(lambda x: cuda.asarray(x).get(), P(8)).assumptions[-1]
    assert "host copies" not in estimate(mixed, P(1024), cuda.ones(1024, np.float32)).units


def test_a_result_that_is_assigned_to_a_numpy_argument_is_only_downloaded():
    def fetch(out, x):
        out[:] = x.get()

    out = np.ones(8, np.float32)
    assert [part.name for part in estimate(fetch, out, P(8)).parts] == ["copy to the host"] and out.all()


def test_the_floor_is_that_of_the_bytes_used():
    found = estimate(MODULE.get_function("copy"), 1, 256, (P(N), P(N), N))
    assert found.floor_milliseconds == pytest.approx(find_card().floor(2 * 256 * 4, 0))
    assert "the bytes that it uses" in found._repr_html_()


@pytest.mark.parametrize("swap", [0, 1])
def test_a_broadcast_is_not_blamed_but_a_column_is(swap):
    found = estimate(MODULE.get_function("product"), (32, 32), (16, 16), (*(P((512, 512)) for _ in "cab"), 512, swap))
    assert ("not coalesced" in found.causes[0].remark) == swap


def test_tf32_has_its_own_peak_and_a_t4_has_none():
    def product(card, compute="fp32", dtype=np.float32, n=4096):
        given = "N", "N", n, n, n, 1, P((n, n), dtype), n, P((n, n), dtype), n, 0, P((n, n)), n, compute
        return estimate(gemmEx, *given, card=card)

    asked, plain = product("T4", "tf32"), product("T4")
    assert asked.bottleneck == "FP32" and "no TF32" in asked.assumptions[0]
    assert (asked.milliseconds, asked.floor_milliseconds) == (plain.milliseconds, plain.floor_milliseconds)
    tf32, fp16 = product("H200", "tf32"), product("H200", dtype=np.float16)
    assert tf32.bottleneck == product("T4", dtype=np.float16).bottleneck == "tensor cores"
    assert tf32.floor_milliseconds == pytest.approx(2 * fp16.floor_milliseconds)


@pytest.mark.parametrize(
    "use", [lambda x: copy(x, x), cuda.asarray, np.asarray, lambda x: x[1:], lambda x: x.reshape(2, -1)]
)
def test_a_placeholder_that_is_not_an_argument_gets_a_message(use):
    for call in (lambda: use(P(256)), lambda: estimate(lambda: use(P(256)))):
        with pytest.raises(UsageError, match=r"placeholder\(\(256,\), 'float32'\) .* estimate\(relu, y, x\)"):
            call()


def test_a_placeholder_has_the_sizes_of_an_array():
    x = P((3, 5), np.float16)
    assert (x.shape, x.size, x.ndim, x.itemsize, x.nbytes, len(x)) == ((3, 5), 15, 2, 2, 30, 3)
    assert x.dtype == np.float16


def test_a_full_multiprocessor_is_not_told_to_hold_more_warps():
    found = estimate(copy, P(N), P(N))
    assert found.bottleneck == "latency" and "already holds 64" in found.explanation
    assert "more warps" not in found.explanation and found.assumptions == ()


@pytest.mark.parametrize("name", ["stuck", "stuck_sum"])
def test_a_loop_whose_counter_stands_still_is_the_bottleneck(name):
    def both(y, x):
        copy(y, x)
        copy(y[:256], x, name)

    found = estimate(both, P(N), P(N))
    assert found.bottleneck == "unfinished loop" and found.range[1] == np.inf
    assert found.causes[0].step == name and "i += 0" in found.causes[0].code


def test_an_index_outside_its_array_is_named_unless_it_was_made_up():
    for n in (1000, N - 1):
        assert f"is outside x, which has {n:,} elements" in estimate(copy, P(N), P(n)).assumptions[0]
    found = estimate(MODULE.get_function("gather"), 4, 256, (P(1024), P(10), P(1024, np.int32)))
    assert "outside" not in repr(found)
