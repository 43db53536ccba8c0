"""Kernels as courses and textbooks write them."""

import numpy as np
import pytest
from numpy.lib.stride_tricks import sliding_window_view

from conformance.twins import Want, convolved, whole

TEMPLATES = ("conv_constant<3>",)
f32, i32 = np.float32, np.int32
B, M, C, H, W, K = 2, 3, 4, 13, 21, 3
GRID = (B, M, 2 * 3)


@pytest.fixture
def layer(random):
    x, w = whole(random, B, C, H, W), whole(random, M, C, K, K)
    return convolved(x, w).astype(f32), x, w


def test_vector_add(run, random):
    a, b = random.standard_normal((2, 1000), f32)
    run("vector_add", (4,), (256,), Want(a + b), a, b, 1000)


def test_saxpy(run, random):
    """A GPU may fuse the product into the sum, which saves one rounding of the product."""
    x, y = random.standard_normal((2, 1000), f32)
    want = Want(1.7 * x.astype(float) + y, f32, start=y, relative=2**-22, absolute=2**-22 * abs(1.7 * x))
    run("saxpy", (3,), (128,), want, x, 1.7, 1000)


def test_conv_macros(run, layer):
    y, x, w = layer
    run("conv_macros", GRID, (8, 8, 1), Want(y), x, w, M, C, H, W, K)


def test_conv_constant(run, layer):
    y, x, w = layer
    run("conv_constant<3>", GRID, (8, 8), Want(y), x, M, C, H, W, symbols={"mask": w})


def test_conv_shared(run, layer):
    y, x, w = layer
    run("conv_shared", GRID, (8, 8), Want(y), x, w, M, C, H, W, K, shared=4 * (10 * 10 + K * K))


def test_conv_atomic(run, layer):
    y, x, w = layer
    run("conv_atomic", GRID, (8, 8, C), Want(y, start=0), x, w, M, C, H, W, K)


def test_unroll_input(run, random):
    x = whole(random, C, H, W)
    unrolled = sliding_window_view(x, (K, K), axis=(1, 2)).transpose(0, 3, 4, 1, 2).ravel()
    run("unroll_input", (7,), (128,), Want(unrolled), x, C, H, W, K)


def test_matmul_tiled(run, random):
    a, b = random.standard_normal((19, 27), f32), random.standard_normal((27, 13), f32)
    want = Want(a.astype(float) @ b, f32, absolute=4 * 27**0.5 * 2**-24 * (abs(a) @ abs(b)))
    run("matmul_tiled", (2, 3), (8, 8), want, a, b, 19, 27, 13)


def test_matmul_registers(run, random):
    a, b = whole(random, 32, 24), whole(random, 24, 32)
    run("matmul_registers", (1,), (64,), Want(a @ b + 0), a, b, 24)


def test_transpose(run, random):
    x = random.standard_normal((45, 70), f32)
    run("transpose", (3, 2), (32, 8), Want(x.T.copy()), x, 45, 70)


def test_max_pool(run, random):
    x = random.standard_normal((3, 6, 10), f32) - 2
    run("max_pool", (3,), (5, 3), Want(x.reshape(3, 3, 2, 5, 2).max(axis=(2, 4))), x, 6, 10)


def test_argmax(run, random):
    x = whole(random, 9, 47) - 5
    run("argmax", (9,), (64,), Want(x.argmax(axis=1), i32), x, 47)


def test_softmax(run, random):
    x = 3 * random.standard_normal((20, 10), f32)
    powers = np.exp(x.astype(float))
    run("softmax", (1,), (20,), Want(powers / powers.sum(axis=1, keepdims=True), f32, relative=4e-6), x, 10)


def test_grayscale(run, random):
    rgb = random.integers(0, 256, (301, 3), np.uint8)
    run("grayscale", (5,), (64,), Want(rgb @ np.array([2, 5, 1]) // 8, np.uint8), rgb, 301)


def test_blur(run, random):
    image = random.integers(0, 256, (11, 19), np.uint8)
    sums = sliding_window_view(np.pad(image, 1, "edge"), (3, 3)).sum(axis=(2, 3))
    run("blur", (3, 3), (7, 5), Want(sums // 9, np.uint8), image, 11, 19)


def test_stencil(run, random):
    x = whole(random, 6, 6, 6)
    around = sum(np.roll(x, step, axis) for step in (-1, 1) for axis in range(3))
    run("stencil", (1,), (6, 6, 6), Want((around - 6 * x)[1:5, 1:5, 1:5].copy()), x)


def test_sum_interleaved(run, random):
    """The order of the sums is the kernel's own, so even their rounding is defined."""
    x = random.standard_normal(2500, f32)
    partial = np.pad(x, (0, 3 * 1024 - x.size))
    while partial.size > 3:
        partial = partial[::2] + partial[1::2]
    run("sum_interleaved", (3,), (1024,), Want(partial), x, x.size, shared=4096)


@pytest.mark.parametrize(("kernel", "n"), [("scan_kogge_stone", 128), ("scan_brent_kung", 256)])
def test_scans(run, random, kernel, n):
    x = whole(random, n, dtype=i32, most=1000)
    run(kernel, (1,), (128,), Want(x.cumsum(), i32), x)


def test_histogram(run, random):
    text = random.binomial(255, 0.5, 3000).astype(np.uint8)
    run("histogram", (4,), (96,), Want(np.bincount(text, minlength=256), np.uint32, start=0), text, text.size)


def test_bitonic_sort(run, random):
    keys = whole(random, 256, dtype=i32, most=100)
    run("bitonic_sort", (1,), (256,), Want(np.sort(keys), start=keys))


def test_sparse_product(run, random):
    a, x = whole(random, 40, 30, dtype=float) * (random.random((40, 30)) < 0.1), whole(random, 30, dtype=float)
    rows, columns = np.nonzero(a)
    starts = np.searchsorted(rows, np.arange(41)).astype(i32)
    run("sparse_product", (1,), (40,), Want(a @ x + 0), starts, columns.astype(i32), a[rows, columns], x)


def test_merge(run, random):
    a, b = np.sort(whole(random, 50, dtype=i32, most=20)), np.sort(whole(random, 37, dtype=i32, most=20))
    run("merge", (1,), (64,), Want(np.sort(np.concatenate([a, b]))), a, b, 50, 37)
