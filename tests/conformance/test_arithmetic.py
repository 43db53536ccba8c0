"""Arithmetic, and the corners where a CPU's differs from a GPU's."""

import math

import numpy as np
import pytest

from conformance.exact import extreme, fractions, to_float, to_integer
from conformance.twins import Want, pairs

f32, i32, u32, i64, u64 = np.float32, np.int32, np.uint32, np.int64, np.uint64
NEAR = [0.0, -0.0, 0.3, -0.3, 0.49999997, 0.5, -0.5, 1.5, -1.5, 2.5, -2.5, 2.7, -2.7, 1e-40, 255.9, -32767.5]
FAR = [8388609, 2**31 - 128, 2**31, -(2**31), 3e9, -3e9, 2**32, 1e19, -1e19, 1e30, np.inf, -np.inf, np.nan]
FLOATS = [0.0, -0.0, 1, -1, 0.1, 3, -7.3, 1e-45, -3e-39, 1.2e-38, 1e-20, 16777216, 3e38, np.inf, -np.inf, np.nan]
INTEGERS = [0, 1, -1, 2, 7, -7, 200, -129, 40000, 0x123456, -0x7654321, 0x7F80FF01, 2**31 - 1, -(2**31)]


def table(run, kernel, dtype, rows, *inputs, **tolerance):
    run(kernel, (1,), (inputs[0].size,), Want(rows, dtype, **tolerance), *inputs)


def test_casts_in_range(run):
    x = np.array(NEAR, f32)
    rows = dict.fromkeys(["(int)", "implicit", "(long long)", "(short)"], np.trunc(x))
    rows |= {"(unsigned)": np.trunc(abs(x)), "from double": np.trunc(x), "(bool)": x != 0}
    table(run, "casts_in_range", i64, rows, x)


def test_casts_out_of_range(run):
    x = np.array([-2.7, *FAR], f32)
    rows = {"(int)": to_integer(x, i32), "(unsigned)": to_integer(x, u32), "(long long)": to_integer(x, i64)}
    table(run, "casts_out_of_range", i64, rows | {"from double": to_integer(x.astype(float), i32)}, x)


@pytest.mark.parametrize(
    ("source", "dtype", "names"),
    [
        ("float", f32, "int_rn int_rz int_ru int_rd uint_rn uint_rz ll_rn ll_rd"),
        ("double", float, "int_rn int_rz uint_ru ll_rd"),
    ],
    ids=["float", "double"],
)
def test_rounding_to_integers(run, source, dtype, names):
    x, types = np.array(NEAR + FAR, dtype), {"int": i32, "uint": u32, "ll": i64}
    rows = {f"__{source}2{name}": to_integer(x, types[name[:-3]], name[-2:]) for name in names.split()}
    table(run, f"{source}_to_integer", i64, rows, x)


def test_integer_to_float(run):
    x = np.array([*INTEGERS, 2**24 + 1, 2**24 + 3, -(2**24) - 1, 2**40 + 2**16, 2**62 + 2**38 + 1], i64)
    signed, unsigned = x.astype(i32), x.astype(u32)
    rows = {"int": signed, "unsigned": unsigned, "long long": x, "__int2float_rn": signed}
    rows |= {"__uint2float_rn": unsigned, "__ll2float_rn": x, "__double2float_rn": signed}
    table(run, "integer_to_float", f32, rows, x)


def test_to_whole_numbers(run):
    x = np.array(NEAR + FAR, f32)
    away = np.copysign(np.floor(abs(x.astype(float)) + 0.5), x)
    rows = {"floorf": np.floor(x), "ceilf": np.ceil(x), "truncf": np.trunc(x), "rintf": np.rint(x)}
    rows |= {"nearbyintf": np.rint(x), "roundf": away, "ceil": np.ceil(x), "round": away}
    table(run, "to_whole_numbers", f32, rows, x)


@pytest.mark.parametrize("counts", [(0, 1, 5, 31), (32, 33, 64, 100)], ids=["within the width", "past the width"])
def test_shifts(run, counts):
    """A GPU shifts every bit out, where a CPU takes the count modulo the width."""
    xs, ns = np.repeat(np.array(INTEGERS, i32), 4), np.tile(np.array(counts, i32), len(INTEGERS))
    x, n = xs.astype(object), ns.astype(object)
    rows = {"unsigned <<": (x << n) % 2**32, "unsigned >>": x % 2**32 >> n, "int >>": x >> n}
    rows |= {"mask": ((1 << n) - 1) % 2**32, "64-bit <<": ((x << 2 * n) % 2**64).astype(u64), "64-bit >>": x >> 2 * n}
    table(run, "shifts", i64, rows, xs, ns)


def test_division_truncates(run):
    a, b = pairs(INTEGERS[1:-1], i32)

    def divided(name, a, b):
        return {f"{name} /": (a - np.fmod(a, b)) // b, f"{name} %": np.fmod(a, b)}

    rows = divided("int", a, b) | divided("by 4", a, 4) | divided("unsigned", a.astype(u32), b.astype(u32))
    table(run, "division", i64, rows | divided("64-bit", a.astype(i64) * 1000003, b), a, b)


def test_wrapping(run):
    a, b = pairs(INTEGERS, i32)
    u, v, t = a.astype(u32), b.astype(u32), np.arange(a.size)
    rows = {"+": u + v, "-": u - v, "*": u * v, "char": a.astype("i1"), "uchar": a.astype("u1")}
    rows |= {"short": a.astype("i2"), "int < unsigned": u < v, "threadIdx.x - 1": (t >= 1) & (t < 6)}
    table(run, "wrapping", i64, rows | {"promotion": a % 256 + b % 256}, a, b)


def test_float_extremes(run):
    a, b = pairs(FLOATS, f32)
    least, most = extreme(a, b, False), extreme(a, b, True)
    rows = {"fminf": least, "fmaxf": most, "min": least, "max": most, "fmax": most, "fmin": least, "mixed": most}
    rows |= {"relu": np.where(a > 0, a, 0), "__saturatef": np.where(a > 0, np.minimum(a, 1), 0)}
    table(run, "float_extremes", f32, rows, a, b)


def test_mixed_extremes(run):
    a, b = pairs(INTEGERS, i32)
    u, v, low, high = a.astype(u32), b.astype(u32), np.minimum, np.maximum
    rows = {"min": low(a, b), "max": high(a, b), "int, unsigned": low(u, v), "unsigned, int": high(u, v)}
    rows |= {"blockDim": low(u, a.size), "umin": low(u, v), "long long": high(a, b)}
    rows |= {"mixed 64-bit": low(a.astype(u64), b.astype(u64)), "short": high(a.astype("i2"), b.astype("i2"))}
    rows |= {"chars": low(a.astype("u1"), b.astype("i1")), "llmax": high(a, b)}
    table(run, "mixed_extremes", i64, rows, a, b)


def test_correctly_rounded(run):
    a, b = pairs(FLOATS, f32)
    rows = {"+": a + b, "-": a - b, "*": a * b, "/": a / b, "sqrtf": np.sqrt(a), "fmodf": np.fmod(a, b)}
    rows |= {"copysignf": np.copysign(a, b), "fabsf": abs(a), "negation": -a, "__fadd_rn": a + b, "__fmul_rn": a * b}
    rows |= {"__fdiv_rn": a / b, "__frcp_rn": 1 / a, "__fsqrt_rn": np.sqrt(a), "ldexpf": a / 8}
    rows |= {"nextafterf": np.where(a == b, b, np.nextafter(a, b)), "double literal": a.astype(float) * 0.1}
    table(run, "correctly_rounded", f32, rows, a, b)


def test_fused(run, random):
    a, b = random.standard_normal((2, 64), f32)
    lost = a.astype(float) * b - a * b
    table(run, "fused", f32, {"fmaf": lost, "__fmaf_rn": lost, "never fused": 0}, a, b)


def test_comparisons(run):
    a, b = pairs(FLOATS, f32)
    rows = {"<": a < b, ">=": a >= b, "==": a == b, "!=": a != b}
    rows |= {function.__name__: function(a) for function in (np.isnan, np.isinf, np.isfinite, np.signbit)}
    table(run, "comparisons", i32, rows, a, b)


def test_library(run, random):
    """CUDA promises 4 units in the last place for the worst of these, and a C library about 1."""
    given = np.concatenate([random.uniform(-8, 8, 120), [0, 1, -1, 100, -200, np.inf, np.nan]]).astype(f32)
    x = given.astype(float)
    size = abs(x)
    rows = {"expf": np.exp(x), "exp2f": np.exp2(x), "expm1f": np.expm1(x), "logf": np.log(size), "log2f": np.log2(size)}
    rows |= {"log10f": np.log10(size), "log1pf": np.log1p(size), "sinf": np.sin(x), "cosf": np.cos(x)}
    rows |= {"tanf": np.tan(x), "tanhf": np.tanh(x), "atan2f": np.arctan2(x, 2), "erff": [*map(math.erf, x)]}
    rows |= {"powf": size**1.5, "pow": x**2, "rsqrtf": 1 / np.sqrt(size), "cbrtf": np.cbrt(x), "hypotf": np.hypot(x, 3)}
    table(run, "library", f32, rows | {"sigmoid": 1 / (1 + np.exp(-x))}, given, relative=5 * 2**-23)


def test_double_library(run, random):
    x = random.uniform(-8, 8, 64)
    size = abs(x)
    rows = {"exp": np.exp(x), "log": np.log(size), "sin": np.sin(x), "tanh": np.tanh(x), "pow": size**x}
    rows |= {"sqrt": np.sqrt(size), "rsqrt": size**-0.5, "of an index": np.sqrt(np.arange(64))}
    table(run, "double_library", float, rows, x, relative=4 * 2**-52)


def test_fast_intrinsics(run, random):
    """Between -pi and pi, CUDA promises about 2^-21 absolute for sines and logarithms, and 6 units for the rest."""
    given = random.uniform(-3, 3, 64).astype(f32)
    x = given.astype(float)
    rows = {"__expf": np.exp(x), "__logf": np.log(abs(x)), "__log2f": np.log2(abs(x)), "__sinf": np.sin(x)}
    rows |= {"__cosf": np.cos(x), "sine": np.sin(x), "cosine": np.cos(x), "__powf": abs(x) ** 1.5, "__fdividef": x / 3}
    table(run, "fast_intrinsics", f32, rows, given, relative=2**-20, absolute=2**-20)


def test_bits(run):
    given = np.array(INTEGERS, i32).astype(u32)
    columns = []
    for x in given.tolist():
        wide, joined = x << 20, (x ^ 0xFFFFFFFF) << 32 | x
        column = {}
        for suffix, value, width in (("", x, 32), ("ll", wide, 64)):
            column[f"__popc{suffix}"] = value.bit_count()
            column[f"__clz{suffix}"] = width - value.bit_length()
            column[f"__ffs{suffix}"] = (value & -value).bit_length()
            column[f"__brev{suffix}"] = int(f"{value:0{width}b}"[::-1], 2)
        column["__byte_perm"] = 0x44110000 | (x & 255) << 8 | x >> 24
        column |= {"_l": (joined >> 24) % 2**32, "_r": (joined >> 8) % 2**32, "_lc": x}
        columns.append(column)
    table(run, "bits", i64, {name: np.array([each[name] for each in columns], u64) for name in columns[0]}, given)


def test_integer_intrinsics(run):
    given = pairs(INTEGERS, i32)
    a, b = (each.astype(i64) for each in given)
    u, v = (each.astype(u32).astype(u64) for each in given)
    a24, b24 = ((each + 2**23) % 2**24 - 2**23 for each in (a, b))
    a8, b8 = (each.view("i1").reshape(-1, 4).astype(int) for each in given)
    rows = {"__mulhi": a * b >> 32, "__umulhi": u * v >> 32, "__mul24": (a24 * b24).astype(i32)}
    rows |= {"__umul24": (u % 2**24 * (v % 2**24)).astype(u32), "__mul64hi": a * b >> 40}
    rows |= {"__sad": (abs(a - b) + 1).astype(u32), "__usad": (abs(a % 2**32 - b % 2**32) + 1).astype(u32)}
    rows |= {"__rhadd": a + b + 1 >> 1, "__dp4a": (a8 * b8).sum(axis=1) + 5, "llabs": abs(a)}
    table(run, "integer_intrinsics", i64, rows, *given)


def test_reinterpreting(run):
    x = np.array(FLOATS[:-1], f32)
    bits, wide = x.view(i32), x.astype(float).view(i64)
    rows = {"int": bits, "uint": x.view(u32), "and back": bits ^ 1, "long long": wide, "high": wide >> 32}
    rows |= {"low": wide.astype(i32), "by pointer": bits, "joined": x.view(u32).astype(i64) + 2**32}
    table(run, "reinterpreting", i64, rows, x)


def test_directed(run, random):
    given = random.standard_normal((2, 64), f32)
    given[:, :3] = [1, 1, 3], [1e-30, -1e-30, 2]
    a, b = map(fractions, given)
    exact = {"add": a + b, "mul": a * b, "div": a / b, "maf": a * b + a}
    rows = {f"__f{name}_{way}": to_float(x, f32, way) for name, x in exact.items() for way in ("rz", "ru", "rd")}
    table(run, "directed", f32, rows, *given)
