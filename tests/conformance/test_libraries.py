"""Cooperative groups, bfloat16 and the pipeline primitives."""

import numpy as np

from conformance.twins import Want, whole

f32 = np.float32


def test_tiles_of_eight(run, random):
    given, t = whole(random, 64, dtype=np.int32, most=1000), np.arange(64)
    x = given[::-1]
    rows = {"rank": t % 8, "tile": t // 8, "tiles": 8, "shfl": x[t // 8 * 8], "down": x[np.where(t % 8 < 6, t + 2, t)]}
    rows["ballot"] = (x.reshape(8, 8) % 2 @ (1 << np.arange(8))).repeat(8)
    run("tiles_of_eight", (1,), (64,), Want(rows, np.int32), given)


def test_bfloat16_arithmetic(run, random):
    def rounded(x):
        fraction, exponent = np.frexp(x.astype(float))
        return np.ldexp(np.rint(256 * fraction) / 256, exponent)

    given = random.standard_normal((2, 128), f32)
    given[0, :3] = 1 + 2**-8, 1 + 3 * 2**-8, 1e30
    a, b = rounded(given)
    rows = {"from float": a, "a pair": b, "+": rounded(a + b), "__hmul": rounded(a * b), "__hfma": rounded(a * b + a)}
    run("bfloat16_arithmetic", (1,), (128,), Want(rows, f32), *given)


def test_pipeline_copy(run, random):
    x = random.standard_normal(64, f32)
    run("pipeline_copy", (1,), (64,), Want(x[::-1].copy()), x)
