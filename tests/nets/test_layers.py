"""The oracles, each against its definition written as plain loops."""

import itertools
import threading
import tracemalloc

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import warpbook
from warpbook import cuda
from warpbook.cuda.device import using
from warpbook.cuda.devices.emulator import Emulated
from warpbook.nets import guard, layers

quick = settings(max_examples=25, derandomize=True, deadline=None)
small = st.integers(1, 5)


def noise(*shape, dtype=np.float64):
    return np.random.default_rng(shape).normal(size=shape).astype(dtype)


def calls(dtype):
    return {
        "linear": (noise(3, 5, dtype=dtype), noise(2, 5, dtype=dtype), noise(2, dtype=dtype)),
        "relu": (noise(3, 5, dtype=dtype),),
        "argmax": (noise(3, 5, dtype=dtype),),
        "conv2d": (noise(3, 2, 7, 6, dtype=dtype), noise(4, 2, 3, 3, dtype=dtype)),
        "max_pool": (noise(3, 2, 7, 6, dtype=dtype), 4),
    }


def test_linear_takes_weights_as_outputs_by_inputs():
    y = layers.linear(np.array([[1.0, 2, 3]]), np.array([[1.0, 0, -1], [2, 2, 2]]), np.array([10.0, 20]))
    assert y.tolist() == [[8, 32]]


def test_relu():
    assert layers.relu(np.array([[-2.0, 0, 3]])).tolist() == [[0, 0, 3]]


def test_argmax_prefers_the_first_of_a_tie():
    assert layers.argmax(np.array([[-3.0, -1, -1], [5, 5, 5], [0, 1, 2]])).tolist() == [1, 0, 2]


@quick
@given(small, small, small, small, small, small, small)
def test_conv2d_is_a_valid_cross_correlation(batch, channels, filters, rows, columns, out_height, out_width):
    x = noise(batch, channels, out_height + rows - 1, out_width + columns - 1)
    w = noise(filters, channels, rows, columns)
    expected = np.empty((batch, filters, out_height, out_width))
    for n, m, i, j in np.ndindex(expected.shape):
        expected[n, m, i, j] = np.sum(x[n, :, i : i + rows, j : j + columns] * w[m])
    np.testing.assert_allclose(layers.conv2d(x, w), expected, atol=1e-12)


def test_conv2d_unrolls_a_large_batch_a_part_at_a_time():
    x, w = noise(101, 4, 40, 40, dtype=np.float32), noise(2, 4, 7, 7, dtype=np.float32)
    tracemalloc.start()
    y = layers.conv2d(x, w)
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert peak < y[:, 0].nbytes * w[0].size / 4
    np.testing.assert_allclose(y, np.concatenate([layers.conv2d(image[None], w) for image in x]), atol=1e-4)


@pytest.mark.parametrize("filters", [(1, 3, 2, 2), (1, 2, 6, 2), (1, 2, 2, 6)])
def test_conv2d_refuses_filters_that_do_not_fit(filters):
    with pytest.raises(ValueError, match="do not fit"):
        layers.conv2d(noise(1, 2, 5, 5), noise(*filters))


@quick
@given(st.integers(1, 11), st.integers(1, 11), small)
def test_max_pool_rounds_up(height, width, size):
    x = noise(2, 3, height, width) - 10  # all negative, so that padding with zeros would show
    y = layers.max_pool(x, size)
    assert y.shape == (2, 3, -(-height // size), -(-width // size))
    for i, j in np.ndindex(y.shape[2:]):
        square = x[:, :, i * size : (i + 1) * size, j * size : (j + 1) * size]
        np.testing.assert_array_equal(y[:, :, i, j], square.max(axis=(2, 3)))


@pytest.mark.parametrize(("name", "dtype"), list(itertools.product(calls(float), [np.float32, np.float64])))
def test_a_layer_keeps_its_dtype_and_leaves_its_inputs_alone(name, dtype):
    arguments = calls(dtype)[name]
    assert getattr(layers, name)(*arguments).dtype == (np.int32 if name == "argmax" else dtype)
    np.testing.assert_equal(arguments, calls(dtype)[name])


@pytest.mark.parametrize("name", calls(float))
def test_an_answer_may_not_call_a_layer(name):
    layer, arguments = getattr(layers, name), calls(np.float32)[name]
    with pytest.raises(warpbook.Error, match="may not call the networks' own layers"), guard.judging():
        layer(*arguments)
    assert len(layer(*arguments)) == 3


def test_judging_in_one_thread_leaves_the_oracles_of_another_alone():
    results = []
    inside = threading.Event()
    other = threading.Thread(target=lambda: inside.wait() and results.append(layers.relu(np.array([-1.0]))))
    other.start()
    with guard.judging():
        inside.set()
        other.join()
    assert results == [0]


DIRECT_SHAPES = [((2, 3, 9, 7), (6, 3, 4, 2)), ((3, 1, 12, 20), (4, 1, 3, 3)), ((1, 2, 3, 5), (1, 2, 3, 5))]


@pytest.mark.parametrize(("images", "filters"), DIRECT_SHAPES)
def test_the_gpus_float64_convolution_is_right_on_the_checked_emulator(images, filters):
    x, w = noise(*images), noise(*filters)
    expected = layers.conv2d(x, w)
    with using(Emulated("whole")):
        y, kernel = cuda.empty(expected.shape, np.float64), cuda.RawKernel(layers._DIRECT_CONV2D, "direct_conv2d")
        layers._launch_direct(kernel, y, cuda.asarray(x), cuda.asarray(w))
        np.testing.assert_allclose(y.get(), expected, atol=1e-12)


@pytest.mark.gpu
@pytest.mark.parametrize(("images", "filters"), DIRECT_SHAPES)
def test_the_gpus_float64_convolution_takes_views(images, filters):
    import cupy

    x, w = noise(*images), noise(*filters)
    result = layers.conv2d(cupy.asarray(x)[..., ::-1], cupy.asarray(w)[:, :, ::-1])
    np.testing.assert_allclose(result.get(), layers.conv2d(x[..., ::-1], w[:, :, ::-1]), atol=1e-12, strict=True)


@pytest.mark.gpu
@pytest.mark.parametrize(("name", "dtype"), list(itertools.product(calls(float), [np.float32, np.float64])))
def test_a_layer_runs_on_cupy_arrays(name, dtype):
    import cupy

    layer, arguments = getattr(layers, name), calls(dtype)[name]
    result = layer(*(cupy.asarray(a) if isinstance(a, np.ndarray) else a for a in arguments))
    assert isinstance(result, cupy.ndarray)
    np.testing.assert_allclose(result.get(), layer(*arguments), atol=1e-5, strict=True)
