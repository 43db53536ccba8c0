import numpy as np
import pytest

from warpbook import LaunchError, cuda

random = np.random.default_rng(0)


def column_major(matrix, leading):
    stored = np.full((matrix.shape[1], leading), np.nan, matrix.dtype)
    stored[:, : len(matrix)] = matrix.T
    return cuda.asarray(stored)


@pytest.mark.parametrize("transa", "NT")
@pytest.mark.parametrize("transb", "NT")
def test_transposes_leading_dimensions_alpha_and_beta(device, transa, transb):
    a, b, c = (random.standard_normal(shape, np.float32) for shape in [(3, 5), (5, 4), (3, 4)])
    da, db = column_major(a if transa == "N" else a.T, 7), column_major(b if transb == "N" else b.T, 8)
    dc = column_major(c, 6)
    cuda.cublas.gemmEx(transa, transb, 3, 4, 5, 2, da, 7, db, 8, 0.5, dc, 6)
    np.testing.assert_allclose(dc.get()[:, :3].T, 2 * a @ b + 0.5 * c, atol=1e-5)
    assert np.isnan(dc.get()[:, 3:]).all()


@pytest.mark.parametrize(("compute", "least", "most"), [("fp32", 0, 1e-6), ("tf32", 1e-4, 1e-3), ("fp16", 1e-4, 1e-3)])
def test_precision(device, compute, least, most):
    a, b = random.standard_normal((2, 256, 256), np.float32)
    c = cuda.full((256, 256), np.nan, np.float32)
    cuda.cublas.gemmEx(0, 0, 256, 256, 256, 1, cuda.asarray(b), 256, cuda.asarray(a), 256, 0, c, 256, compute=compute)
    exact = a.astype(float) @ b
    assert least <= np.linalg.norm(c.get() - exact) / np.linalg.norm(exact) < most


@pytest.mark.parametrize("dtype", [np.float32, np.float16, cuda.bfloat16])
def test_a_batch_with_one_matrix_reused(device, dtype):
    w, x = random.integers(-3, 4, (2, 5)).astype(dtype), random.integers(-3, 4, (3, 5, 4)).astype(dtype)
    y = cuda.empty((3, 2, 4), np.float32)
    dx, dw = cuda.asarray(x), cuda.asarray(w)
    cuda.cublas.gemmStridedBatchedEx("N", "N", 4, 2, 5, 1, dx, 4, 20, dw, 5, 0, 0, y, 4, 8, 3)
    np.testing.assert_array_equal(y.get(), w.astype(float) @ x.astype(float))


@pytest.mark.parametrize(
    ("change", "says"),
    [
        ({"lda": 2}, "lda is 2, and must be at least 3"),
        ({"ldb": 6}, "b holds 20 elements, and the call reaches 23"),
        ({"m": 0}, "must be from 1"),
        ({"k": 5.0}, "k must be an integer"),
        ({"k": [5]}, "k must be an integer"),
        ({"k": 5.0, "a": 1}, "k must be an integer"),
        ({"n": 1, "ldb": 2**32 + 5}, "ldb is 4,294,967,301, and must be less"),
        ({"transa": "C"}, "transa is 'C'"),
        ({"compute": "bf16"}, "compute is"),
        ({"a": np.zeros(15, np.float32)}, "a is a NumPy array"),
    ],
)
def test_the_bad_argument_is_named(change, says):
    a, b, c = (cuda.zeros(n, np.float32) for n in (15, 20, 12))
    call = {"transa": "N", "transb": "N", "m": 3, "n": 4, "k": 5, "alpha": 1, "beta": 0}
    call |= {"a": a, "lda": 3, "b": b, "ldb": 5, "c": c, "ldc": 3}
    cuda.cublas.gemmEx(**call)  # a valid call is remembered, and must not let its like through
    with pytest.raises(LaunchError, match=says):
        cuda.cublas.gemmEx(**call | change)


def test_a_transposed_view_is_refused():
    a = cuda.zeros((3, 3), np.float32)
    with pytest.raises(LaunchError, match="b is a transposed"):
        cuda.cublas.gemmEx("N", "N", 3, 3, 3, 1, a, 3, a.T, 3, 0, cuda.empty_like(a), 3)


def test_a_repeated_call_follows_its_arrays_and_factors(device):
    eye = cuda.asarray(np.eye(4, dtype=np.float32))
    values = np.arange(32, dtype=np.float32).reshape(2, 4, 4)
    x, y = cuda.asarray(values), cuda.empty((2, 4, 4), np.float32)
    for alpha, read, written in [(1.0, 0, 0), (1.0, 1, 0), (2.0, 1, 0), (2.0, 1, 1), (1.0, 0, 0)]:
        cuda.cublas.gemmEx("N", "N", 4, 4, 4, alpha, eye, 4, x[read], 4, 0.0, y[written], 4)
        np.testing.assert_array_equal(y[written].get(), alpha * values[read])
