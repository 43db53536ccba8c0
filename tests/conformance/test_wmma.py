"""Tensor cores through nvcuda::wmma."""

import numpy as np
import pytest

from conformance.twins import Want, whole

f16, f32 = np.float16, np.float32
SHAPES = {
    "wmma_shape<16, 16, half>": (16, 16, f16),
    "wmma_shape<32, 8, float>": (32, 8, f32),
    "wmma_shape<8, 32, float>": (8, 32, f32),
}
TEMPLATES = tuple(SHAPES)


def test_wmma_gemm(run, random):
    a, b, c = whole(random, 32, 48, dtype=f16), whole(random, 64, 48, dtype=f16), whole(random, 32, 64)
    run("wmma_gemm", (1, 2), (64, 2), Want(2 * a.astype(float) @ b.T + c, f32), a, b, c, 64, 48)


def test_wmma_shared(run, random):
    """The products are exact. The order and rounding of their sums are not defined."""
    a, b = random.standard_normal((19, 37), f32), random.standard_normal((37, 21), f32)
    product = a.astype(f16).astype(float) @ b.astype(f16)
    want = Want(product, f32, absolute=4 * 37**0.5 * 2**-24 * (abs(a) @ abs(b)))
    run("wmma_shared", (2, 2), (16, 16), want, a, b, 19, 21, 37)


@pytest.mark.parametrize("kernel", SHAPES)
def test_wmma_shapes(run, random, kernel):
    m, n, dtype = SHAPES[kernel]
    a, b = whole(random, 16, m, dtype=f16), whole(random, 16, n, dtype=f16)
    run(kernel, (1,), (32,), Want(b.T.astype(float) @ a + 1, dtype), a, b)


@pytest.mark.parametrize("round_first", [True, False], ids=["rounded", "truncated"])
def test_wmma_tf32(run, random, round_first):
    """Tensor cores ignore an operand's last 13 bits. __float_to_tf32 rounds them off, with ties away from zero."""
    a, b = random.standard_normal((16, 8), f32), random.standard_normal((8, 16), f32)
    a[0, :2] = 1 + 2**-11, -1 - 2**-11
    left, right = (((each.view("u4") + 0x1000 * round_first) & 0xFFFFE000).view(f32) for each in (a, b))
    want = Want(left.astype(float) @ right, f32, absolute=4 * 8**0.5 * 2**-24 * (abs(a) @ abs(b)))
    run("wmma_tf32", (1,), (32,), want, a, b, round_first)


def test_wmma_accumulator_layout(run):
    c = np.arange(256, dtype=f32).reshape(16, 16)
    lane, i = np.indices((32, 8))
    held = c[lane // 4 + 8 * (i // 2 % 2), lane % 4 * 2 + i % 2 + 8 * (i // 4)]
    run("wmma_accumulator_layout", (1,), (32,), Want(held), c)
