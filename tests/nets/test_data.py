import gzip
import shutil

import numpy as np
import pytest

from warpbook import bundled, nets
from warpbook.errors import MachineError
from warpbook.nets import weights

IMAGES = "mnist/t10k-images-idx3-ubyte.gz"
LABELS = "mnist/t10k-labels-idx1-ubyte.gz"
WEIGHTS = "weights/mlp.npz"


@pytest.fixture
def data(tmp_path, monkeypatch):
    for folder in ("mnist", "weights"):
        shutil.copytree(bundled.DATA / folder, tmp_path / folder)
    monkeypatch.setenv("WARPBOOK_DATA", str(tmp_path))
    return tmp_path


def rewrite(path, **changes):
    with np.load(path) as archive:
        arrays = {**archive, **changes}
    np.savez(path, **arrays)


def flip_a_bit(path):
    content = bytearray(path.read_bytes())
    content[len(content) // 2] ^= 1
    path.write_bytes(content)


DAMAGE = {
    "missing": lambda path: path.unlink(),
    "empty": lambda path: path.write_bytes(b""),
    "cut off": lambda path: path.write_bytes(path.read_bytes()[:2000]),
    "one bit": flip_a_bit,
    "a web page": lambda path: path.write_text("<html>Not found</html>"),
    "a folder": lambda path: (path.unlink(), path.mkdir()),
}


@pytest.mark.parametrize(("network", "first"), [(nets.mlp, [7, 2, 1, 0, 4]), (nets.cnn, [9, 2, 1, 1, 6])])
def test_the_test_sets_are_whole(network, first):
    images, labels = network.test_set()
    assert (images.shape, images.dtype, labels.shape) == ((10_000, 28, 28), np.uint8, (10_000,))
    assert labels[:5].tolist() == first
    assert np.unique(labels).tolist() == list(range(len(network.classes)))


@pytest.mark.parametrize("damage", DAMAGE)
@pytest.mark.parametrize("name", [IMAGES, LABELS, WEIGHTS])
def test_a_damaged_file_is_named_with_its_cure(data, name, damage):
    DAMAGE[damage](data / name)
    with pytest.raises(MachineError, match=r"(missing|damaged|cannot be read).*WARPBOOK_DATA") as caught:
        nets.mlp.predict(nets.mlp.images(1))
    assert str(data / name) in str(caught.value)


def test_another_datasets_file_is_refused(data):
    shutil.copy(bundled.DATA / f"fashion-{LABELS}", data / LABELS)
    with pytest.raises(MachineError, match="checksum"):
        nets.mlp.labels()


@pytest.mark.parametrize("name", [LABELS, LABELS.removesuffix(".gz")])
def test_an_unpacked_file_reads_the_same(data, name):
    content = gzip.decompress((data / LABELS).read_bytes())
    (data / LABELS).unlink()
    (data / name).write_bytes(content)
    assert nets.mlp.labels(3).tolist() == [7, 2, 1]


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"b2": np.zeros(10, np.float32)}, "checksum"),
        ({"version": 2}, "version 2.*Upgrade"),
        ({"b2": np.array([{}], object)}, "not written by warpbook"),
    ],
)
def test_edited_weights_are_refused(data, changes, message):
    rewrite(data / WEIGHTS, **changes)
    with pytest.raises(MachineError, match=message):
        nets.mlp.weights()


def test_the_other_networks_weights_are_refused():
    with pytest.raises(MachineError, match="another network's"):
        nets.cnn.weights(bundled.DATA / WEIGHTS)


def test_weights_of_ones_own_replace_the_shipped_ones(data):
    halved = {name: array / 2 for name, array in nets.mlp.weights().items()}
    weights.save(data / WEIGHTS, halved)
    np.testing.assert_equal(nets.mlp.weights(), halved)
