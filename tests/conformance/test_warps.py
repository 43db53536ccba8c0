"""Threads that work together: shuffles, votes, barriers and atomics."""

import numpy as np
import pytest

from conformance.twins import Want, pairs, whole

f32, i32, u32 = np.float32, np.int32, np.uint32
T = np.arange(64)


@pytest.fixture
def x(random):
    return random.permutation(np.arange(-500, 500, dtype=i32))[:64]


@pytest.mark.parametrize("width", [32, 16, 8, 4])
def test_shuffles(run, x, width):
    """An index wraps within its group. A step out of it gives the lane's own value, but xor reaches earlier groups."""
    place, first = T % width, T - T % width
    sources = {"lane 3": first + 3, "next": first + (T + 1) % width, "previous": first + (T - 1) % width}
    sources |= {"up": np.where(place >= 3, T - 3, T), "down": np.where(place + 3 < width, T + 3, T)}
    sources |= {"xor 1": T ^ 1, "xor 9": np.where(first + width > T ^ 9, T ^ 9, T)}
    run("shuffles", (1,), (64,), Want({name: x[source] for name, source in sources.items()}, i32), x, width)


def test_shuffled_types(run, random):
    x = random.standard_normal(64)
    got = x[T ^ 5]
    rows = {"double": got, "float": got.astype(f32), "long long": np.trunc(got * 1e12)}
    run("shuffled_types", (1,), (64,), Want(rows, float), x)


def test_partial_masks(run, x):
    run("partial_masks", (1,), (64,), Want(x[np.where(T % 32 < 20, T // 32 * 32 + 19 - T % 32, T ^ 3)]), x)


def test_warps_of_a_box(run):
    t = np.arange(5 * 3 * 5)
    want = np.column_stack([t // 32 * 32, np.where(t < 64, 2**32 - 1, 2**11 - 1)])
    run("warps_of_a_box", (1,), (5, 3, 5), Want(want, u32))


def test_block_sum(run, random):
    x = whole(random, 3, 160, most=1000)
    run("block_sum", (3,), (160,), Want(x.sum(axis=1)), x)


def test_warp_scan(run, x):
    run("warp_scan", (1,), (64,), Want(x.reshape(2, 32).cumsum(axis=1).ravel(), i32), x)


def test_votes(run, random):
    x = np.stack([random.integers(0, 4, 32), np.zeros(32), np.full(32, -2)]).astype(i32)
    bits, same = 1 << np.arange(32), (x == x[:, :1]).all(axis=1)
    rows = {"ballot": ((x != 0) @ bits).repeat(32), "match_any": ((x[:, :, None] == x[:, None]) @ bits).ravel()}
    rows |= {"any": x.any(axis=1).repeat(32), "all": x.all(axis=1).repeat(32)}
    rows |= {"match_all": (same * (2**32 - 1)).repeat(32), "its predicate": same.repeat(32)}
    run("votes", (1,), (96,), Want(rows, u32), x.ravel())


def test_warp_reductions(run, x):
    warps = x.reshape(2, 32)
    rows = {"add": warps.sum(axis=1), "min": warps.min(axis=1), "unsigned max": warps.view(u32).max(axis=1)}
    rows["xor"] = np.bitwise_xor.reduce(warps, axis=1)
    run("warp_reductions", (1,), (64,), Want({name: row.repeat(32) for name, row in rows.items()}, i32), x)


def test_counting_barriers(run, random):
    x = whole(random, 100, dtype=i32, most=2)
    rows = {"count": np.full(100, np.count_nonzero(x)), "and": 0, "or": 1, "and of all": 1, "or of none": 0}
    run("counting_barriers", (1,), (100,), Want(rows, i32), x)


def test_last_warp_unrolled(run, x):
    run("last_warp_unrolled", (1,), (64,), Want([x.sum()], i32), x)


def test_keep_positive(run, random):
    x = whole(random, 192, dtype=i32, most=1000)
    run("keep_positive", (3,), (64,), Want(x[x > 0], any_order=True), Want([(x > 0).sum()], i32, start=0), x)


def test_integer_atomics(run, random):
    x = whole(random, 192, dtype=i32, most=10**6)
    folded = [np.bitwise_and.reduce(x | 0xFF0), np.bitwise_or.reduce(x & 0xFF0), np.bitwise_xor.reduce(x)]
    want = [x.sum(), -x.sum(), x.min(), x.max(), *folded, x[x < 0].max()]
    run("integer_atomics", (3,), (64,), Want(want, i32, start=[0, 0, 0, 0, -1, 0, 0, 0]), x)


def test_wide_atomics(run, random):
    x = whole(random, 64, dtype=np.int64, most=2**40)
    outputs = Want([x.sum()], np.uint64, start=0), Want([x.min()], start=0), Want([x.sum()], float, start=0)
    run("wide_atomics", (1,), (64,), *outputs, x)


def test_single_atomics(run):
    old, operand = pairs([0, 1, 2, 5, 6, 2**31, 2**32 - 2, 2**32 - 1], u32)
    rows = dict.fromkeys(["atomicInc returns", "atomicCAS returns", "atomicExch returns"], old)
    rows["atomicInc"] = np.where(old >= operand, 0, old + 1)
    rows["atomicDec"] = np.where((old == 0) | (old > operand), operand, old - 1)
    rows |= {"atomicCAS": np.where(old == operand, 99, old), "atomicExch": operand}
    run("single_atomics", (1,), (64,), Want(rows, u32), old, operand)


def test_tickets(run):
    taken = Want(np.arange(144) % 10, u32, any_order=True)
    run("tickets", (3,), (48,), taken, Want([144 % 10, -144 % 7], u32, start=0))


def test_float_maximum(run, random):
    x = random.standard_normal(192, f32) - 9
    run("float_maximum", (3,), (64,), Want([x.max()], start=-np.inf), x)


def test_float_atomics(run, random):
    """The order of the sums is not defined."""
    x = random.standard_normal(192, f32)
    want = Want([x.sum(dtype=float)], f32, start=0, absolute=4 * 192**0.5 * 2**-24 * abs(x).sum())
    run("float_atomics", (3,), (64,), want, x)


def test_last_block_sums(run, x):
    run("last_block_sums", (64,), (64,), Want([2 * x.sum()], i32, start=0), Want(2 * x), x)


def test_locked_sum(run):
    run("locked_sum", (20,), (32,), Want([190], i32, start=0), Want([0], i32, start=0))
