"""half and half2."""

import numpy as np

from conformance.exact import ROUNDINGS, extreme, fractions, to_float, to_integer
from conformance.twins import Want, pairs, whole

f16, f32, i32 = np.float16, np.float32, np.int32
HALVES = [0.0, -0.0, 1, -1, 0.1, 2.5, -3.5, 2048, 6e-8, -3e-5, 6.104e-5, 0.007, 65504, np.inf, -np.inf, np.nan]
# Ties and their neighbours, among normal numbers, among subnormals, and at both ends of the range.
TIES = [1 + 2**-11, 1 + 3 * 2**-11, 1 + 2**-11 + 2**-23, 2049, 2051, 2**-25, 1.01 * 2**-25, 3 * 2**-25, 2**-14 - 2**-25]
SIZES = [*TIES, 0.1, 1, 1e-6, 1e-10, 1e-40, 65504, 65519.9, 65520, 1e5, 1e30]
FINITE = [*SIZES, *(-size for size in SIZES)]


def test_to_half(run):
    x = np.array([*FINITE, 0.0, -0.0, np.inf, -np.inf, np.nan], f32)
    rows = dict.fromkeys(["__float2half", "_rn", "cast", "implicit", "__float2half2_rn", "floats", "float2"], x)
    run("to_half", (1,), (x.size,), Want(rows, f16), x)


def test_to_half_directed(run):
    x = np.array(FINITE, f32)
    rows = {rounding: to_float(fractions(x), f16, rounding) for rounding in ("rz", "ru", "rd")}
    run("to_half_directed", (1,), (x.size,), Want(rows, f16), x)


def test_others_to_half(run):
    """The first value comes out wrong if it is rounded to float on the way."""
    x = np.array([1 + 2**-11 + 2**-40, *TIES, -2051, 65519, 65520, -70000])
    rows = {"__double2half": x, "__int2half_rn": x.astype(i32), "constructor": x.astype(i32)}
    run("others_to_half", (1,), (x.size,), Want(rows, f16), x)


def test_from_half(run):
    x = np.array(HALVES, f16)
    rows = {"__half2float": x, "cast": x, "implicit": x, "__low2float": x, "__high2float": -x, "__half22float2": -x}
    run("from_half", (1,), (x.size,), Want(rows, f32), x)


def test_half_to_integer(run):
    x = np.array(HALVES, f16)
    rows = {rounding: to_integer(x, i32, rounding) for rounding in ROUNDINGS}
    rows |= {"cast": rows["rz"], "short": to_integer(x, np.int16), "bits": x.view("u2"), "and back": np.arange(x.size)}
    run("half_to_integer", (1,), (x.size,), Want(rows, i32), x)


def test_half_arithmetic(run):
    a, b = pairs(HALVES, f16)
    rows = {"__hadd": a + b, "__hsub": a - b, "__hmul": a * b, "+": a + b, "-": a - b, "*": a * b, "+=": a + b}
    rows |= {"*=": a * b, "negation": -a, "__habs": abs(a), "__hmax": extreme(a, b, True)}
    rows |= {"__hmin": extreme(a, b, False), "__hadd_sat": np.where(a + b > 0, np.minimum(a + b, 1), 0)}
    run("half_arithmetic", (1,), (a.size,), Want(rows, f16), a, b)


def test_half_fused(run, random):
    """The first product is a tie that only the tiny addend breaks, so it must be rounded once."""
    a, b, c = random.standard_normal((3, 256)).astype(f16)
    a[0], b[0], c[0] = 3, 683, 2**-24
    exact = a.astype(float) * b + c
    rows = {"__hfma": exact, "__hfma2": exact, "__hfma_relu": np.maximum(exact, 0)}
    run("half_fused", (1,), (256,), Want(rows, f16), a, b, c)


def test_half_comparisons(run):
    a, b = pairs(HALVES, f16)
    rows = {"__hlt": a < b, "__hge": a >= b, "__heq": a == b, "__hne": (a < b) | (a > b), "__hgtu": ~(a <= b)}
    rows |= {">": a > b, "==": a == b, "!=": a != b, "__hisnan": np.isnan(a)}
    rows["__hisinf"] = np.where(np.isinf(a), np.sign(a), 0)
    run("half_comparisons", (1,), (a.size,), Want(rows, i32), a, b)


def test_half_library(run, random):
    """To one unit in the last place."""
    given = random.uniform(0.1, 3, 64).astype(f16)
    x = given.astype(float)
    rows = {"hsqrt": x**0.5, "hrsqrt": x**-0.5, "hrcp": 1 / x, "hexp": np.exp(x), "hlog": np.log(x), "hsin": np.sin(x)}
    rows |= {"hfloor": np.floor(x), "hceil": np.ceil(x), "hrint": np.rint(x), "__hdiv": x / 3, "/": x / 3}
    run("half_library", (1,), (64,), Want(rows | {"h2sqrt": x**0.5}, f16, relative=2**-10), given)


def test_half2_arithmetic(run):
    a, b = (each.reshape(-1, 2) for each in pairs(HALVES, f16))
    a = np.column_stack([a[:, 0], a[::-1, 1]])
    rows = {"__hadd2": a + b, "__hsub2": a - b, "__hmul2": a * b, "+": a + b, "*": a * b, "+=": a + b, "__hneg2": -a}
    rows |= {"__hmax2": extreme(a, b, True), "__hgt2": a > b}
    picks = {"swapped": [1, 0], "lows": [0, 2], "highs": [1, 3], "high twice": [1, 1], "make_half2": [3, 0]}
    rows |= {name: np.hstack([a, b])[:, columns] for name, columns in picks.items()}
    run("half2_arithmetic", (1,), (len(a),), Want(rows, f16), a, b)


def test_half_running_sum(run, random):
    x = random.uniform(0, 30, (32, 200)).astype(f16)
    sums = np.zeros(32, f16)
    for column in x.T:
        sums += column
    run("half_running_sum", (1,), (32,), Want(sums), x, 200)


def test_half_together(run, random):
    x = whole(random, 96, dtype=f16)
    totals, pair = Want(x.reshape(-1, 3).sum(axis=0), start=0), Want([x.sum(), 96], f16, start=0)
    run("half_together", (1,), (96,), totals, pair, Want(x[np.arange(96) ^ 3]), x)


def test_half2_filter(run, random):
    x, taps = whole(random, 69), whole(random, 6, dtype=f16)
    run("half2_filter", (1,), (64,), Want(np.correlate(x, taps) / 2 + 0, f32), x, 0.5, symbols={"taps": taps})
