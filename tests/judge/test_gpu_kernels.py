"""The executor's own kernels, against NumPy."""

import numpy as np
import pytest

from warpbook.cuda.layout import bfloat16
from warpbook.nets import layers

pytestmark = pytest.mark.gpu


@pytest.fixture(scope="module")
def kernels():
    from warpbook.judge.executor import gpu_kernels

    gpu_kernels.prepare()
    return gpu_kernels


def on_card(*arrays):
    import cupy

    return [cupy.asarray(array) for array in arrays]


@pytest.mark.parametrize("dtype", [np.float16, bfloat16, np.float32, np.float64])
def test_the_first_nan_is_found_in_the_order_of_the_indices(kernels, dtype):
    values = np.ones((300, 1001), dtype)
    assert kernels.first_difference(*on_card(values, values)) is None
    values[200:, 7] = values[299] = np.nan
    (array,) = on_card(values)
    assert kernels.first_difference(array, array) == 200 * 1001 + 7
    assert kernels.first_difference(array.T, array.T) == 299


def test_the_first_wrong_element_of_a_mask_is_found(kernels):
    none, last = on_card(np.zeros(5, bool), np.arange(5) == 4)
    assert (kernels.first_difference(none, np.False_), kernels.first_difference(last, np.False_)) == (None, 4)


@pytest.mark.parametrize("length", [7, 8])
def test_bits_are_compared(kernels, length):
    values = np.float32([np.nan] * (length - 1) + [0.0])
    assert kernels.same_bits(*on_card(values, values))
    assert not kernels.same_bits(*on_card(values, np.float32([*values[:-1], -0.0])))


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_linear_is_the_networks(kernels, dtype):
    given = [np.random.default_rng(0).normal(size=shape).astype(dtype) for shape in ((9, 1296), (32, 1296), 32)]
    np.testing.assert_allclose(kernels.linear(*on_card(*given)).get(), layers.linear(*given), atol=1e-3, strict=True)
