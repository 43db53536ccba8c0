"""Inline PTX: mma.sync, ldmatrix and cp.async."""

import numpy as np
import pytest

from conformance.twins import Want, whole

f16, f32, u32 = np.float16, np.float32, np.uint32


@pytest.mark.parametrize(
    ("kernel", "k", "operands", "sums"),
    [
        ("mma_m16n8k16", 16, f16, f32),
        ("mma_m16n8k8", 8, f16, f32),
        ("mma_half_sums", 16, f16, f16),
        ("mma_tf32", 8, f32, f32),
    ],
)
def test_mma(run, random, kernel, k, operands, sums):
    a, b, c = whole(random, 16, k, dtype=operands), whole(random, 8, k, dtype=operands), whole(random, 16, 8)
    run(kernel, (1,), (32,), Want(a.astype(float) @ b.T + c, sums, start=c), a, b)


def test_mma_keeps_subnormal_operands(run, random):
    a, b = whole(random, 16, 16, dtype=f16) * f16(2**-24), whole(random, 8, 16, dtype=f16)
    run("mma_m16n8k16", (1,), (32,), Want(a.astype(float) @ b.T + 0, f32, start=0), a, b)


def test_round_to_tf32(run, random):
    x = np.array([1 + 2**-11, -1 - 2**-11, 1 + 3 * 2**-11, 0, np.inf, *random.standard_normal(27)], f32)
    run("round_to_tf32", (1,), (32,), Want((x.view(u32) + 0x1000) & 0xFFFFE000), x)


def test_load_matrices(run):
    """Lane i gets elements 2i and 2i + 1 of each matrix, or of its transpose."""
    x = np.arange(256, dtype=np.uint16).reshape(4, 8, 8)
    want = np.concatenate([x[:1], x[:2], x, x.transpose(0, 2, 1)]).reshape(11, 64)
    run("load_matrices", (1,), (32,), Want(want.view(u32)), x.view(u32))


def test_copy_async(run, random):
    x = random.standard_normal(256, f32)
    run("copy_async", (1,), (64,), Want(x), x)


def test_copy_async_ragged(run, random):
    x = random.standard_normal(101, f32)
    run("copy_async_ragged", (1,), (32,), Want(np.pad(x, (0, 27)) + np.tile(x[31::-1], 4)), x, 101)


def test_pipelined_gemm(run, random):
    a, b = whole(random, 16, 80, dtype=f16), whole(random, 80, 8, dtype=f16)
    run("pipelined_gemm", (1,), (32,), Want(a.astype(float) @ b + 0, f32), a, b, 80)


def test_lane_number(run):
    run("lane_number", (1,), (10, 7), Want(np.arange(70) % 32, u32))


def test_scalar_ptx(run, random):
    x = random.standard_normal((20, 2), f32)
    first, second = np.vstack([x, np.tile(f32([1, 2]), (12, 1))]).T
    halves = np.column_stack([2 * first + second, second]).astype(f16)
    run("scalar_ptx", (1,), (32,), Want(halves.view(u32).ravel()), x, 20)
