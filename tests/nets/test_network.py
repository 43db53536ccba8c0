import subprocess
import sys

import numpy as np
import pytest

from warpbook import nets
from warpbook.errors import UsageError
from warpbook.nets import layers

each_network = pytest.mark.parametrize("network", nets.NETWORKS.values(), ids=nets.NETWORKS)


@pytest.mark.parametrize(("network", "least"), [(nets.mlp, 0.976), (nets.cnn, 0.88)], ids=nets.NETWORKS)
def test_trained_accuracy_on_the_whole_test_set(network, least):
    weights = network.weights()
    batches = np.array_split(network.test_set()[0], 200)
    predictions = np.concatenate([network.predict(network.prepare(batch), weights) for batch in batches])
    assert predictions.shape == (10_000,)
    assert network.accuracy(predictions) >= least > network.pass_mark


@each_network
def test_inputs_run_from_zero_to_one(network):
    x = network.images(5)
    assert (x.shape, x.dtype) == ((5, *network.input_shape), np.float32)
    assert x.flags.c_contiguous
    assert x.min() == 0
    assert 0.9 < x.max() <= 1


def test_resizing_is_bilinear_about_pixel_centres():
    steps = np.arange(28, dtype=np.uint8)
    raw = (2 * steps[:, None] + 7 * steps[None, :])[None]
    centres = np.clip((np.arange(86) + 0.5) * 28 / 86 - 0.5, 0, 27)
    np.testing.assert_allclose(nets.cnn.prepare(raw)[0, 0] * 255, 2 * centres[:, None] + 7 * centres, atol=1e-4)


def test_the_cnn_makes_the_two_published_calls():
    seen = []

    def conv2d(x, w):
        y = layers.conv2d(x, w)
        seen.append((x.shape, w.shape, y.shape))
        return y

    nets.cnn.predict(nets.cnn.images(3), conv2d=conv2d)
    assert seen == [((3, 1, 86, 86), (4, 1, 7, 7), (3, 4, 80, 80)), ((3, 4, 40, 40), (16, 4, 7, 7), (3, 16, 34, 34))]


@each_network
def test_float64_stays_float64(network):
    x = network.images(4)
    wide = network.scores(x.astype(np.float64), {name: w.astype(np.float64) for name, w in network.weights().items()})
    narrow = network.scores(x)
    assert (wide.dtype, narrow.dtype, wide.shape) == (np.float64, np.float32, (4, 10))
    np.testing.assert_allclose(narrow, wide, atol=1e-3)


@each_network
def test_shuffled_class_i_is_the_old_class_order_i(network):
    x, weights, order = network.images(20), network.weights(), np.roll(np.arange(10), 3)
    shuffled = network.shuffle_classes(weights, order)
    np.testing.assert_array_equal(order[network.predict(x, shuffled)], network.predict(x, weights))
    np.testing.assert_equal(weights, network.weights())


def test_a_caller_cannot_spoil_the_data_for_the_next():
    nets.mlp.weights()["w1"][:] = 0
    nets.mlp.labels()[:] = 0
    nets.mlp.images(3)[:] = 0
    assert nets.mlp.predict(nets.mlp.images(3)).tolist() == nets.mlp.labels(3).tolist() == [7, 2, 1]
    assert not any(array.flags.writeable for array in nets.mlp.test_set())


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: nets.mlp.images(10_001), "1 to 10,000"),
        (lambda: nets.mlp.labels(-1), "1 to 10,000"),
        (lambda: nets.mlp.images(1e3), "not 1000.0"),
        (lambda: nets.cnn.prepare(np.zeros((28, 28))), r"\(n, 28, 28\)"),
        (lambda: nets.cnn.scores(nets.mlp.images(2)), r"\(n, 1, 86, 86\)"),
        (lambda: nets.mlp.scores(nets.mlp.images(2), softmax=abs), "no layer named softmax"),
        (lambda: nets.mlp.accuracy(np.zeros((5, 1))), "one label for each image"),
        (lambda: nets.mlp.shuffle_classes({}, [0] * 10), "each class"),
    ],
)
def test_wrong_calls_are_explained(call, message):
    with pytest.raises(UsageError, match=message):
        call()


def test_a_network_runs_on_replaced_layers_while_its_own_are_hidden():
    script = """
import sys
sys.modules["warpbook.nets.layers"] = None
from warpbook import Error, nets
x = nets.mlp.images(3)
print(nets.mlp.predict(x, linear=lambda x, w, b: x @ w.T + b, relu=lambda x: x * (x > 0), argmax=lambda x: x.argmax(1)))
try:
    nets.mlp.predict(x)
except Error as error:
    print(error)
"""
    lines = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, check=True).stdout
    assert lines.splitlines() == [
        "[7 2 1]",
        "The networks' own linear is hidden during grading. Pass yours as linear=.",
    ]


@pytest.mark.gpu
@each_network
def test_a_network_runs_on_cupy_arrays(network):
    import cupy

    x = network.prepare(cupy.asarray(network.test_set()[0]))
    np.testing.assert_array_equal(x[:50].get(), network.images(50))
    np.testing.assert_allclose(network.scores(x[:50]).get(), network.scores(network.images(50)), atol=1e-3)
    weights = {name: cupy.asarray(w, np.float64) for name, w in network.weights().items()}
    order = np.roll(np.arange(10), 1)
    shuffled = network.predict(x.astype(np.float64), network.shuffle_classes(weights, order))
    assert network.accuracy(cupy.asarray(order)[shuffled]) > network.pass_mark
