"""`python -m warpbook.nets.train mlp|cnn --output FILE` trains a network again from its training set."""

import argparse
import dataclasses
import importlib.util
import os
import sys
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import pooch

from warpbook.errors import Error, MachineError, UsageError
from warpbook.nets import NETWORKS, Network, datasets, weights


def training_set(dataset: datasets.Dataset, folder: Path | None) -> datasets.LabelledImages:
    """The 60,000 training images and labels: from `folder`, or else downloaded once into the user's cache."""
    files = " and ".join(f"{name}.gz" for name in datasets.TRAINING_FILES)
    cure = f"Get {files} from {dataset.url} or a mirror, and name their folder with --data."
    if folder is None:
        folder = Path(pooch.os_cache("warpbook")) / dataset.folder_name
        for name in datasets.TRAINING_FILES:
            try:
                # No hash for pooch: read_pair verifies the uncompressed content.
                pooch.retrieve(f"{dataset.url}{name}.gz", known_hash=None, fname=f"{name}.gz", path=folder)
            except OSError as error:
                raise MachineError(f"Cannot download {dataset.name}: {error}\n{cure}") from None
        cure = f"Delete it, and it will be downloaded again. Or: {cure}"
    return datasets.read_pair(dataset, folder, datasets.TRAINING_FILES, cure)


def train(network: Network, output: Path, folder: Path | None, epochs: int | None, seed: int) -> None:
    # Whatever can go wrong is found out before the minutes of training, not after.
    if epochs is not None and epochs < 1:
        raise UsageError(f"--epochs must be at least 1, not {epochs}.")
    if seed < 0:
        raise UsageError(f"--seed must be at least 0, not {seed}.")
    if output.is_dir() or not output.parent.is_dir() or not os.access(output.parent, os.W_OK):
        raise UsageError(f"Cannot write {output}. Give --output a file's name, in a folder that you can write to.")
    if importlib.util.find_spec("torch") is None:
        raise MachineError("Training needs PyTorch, which is not installed. Run: pip install 'warpbook[train]'")
    test_images, _ = network.test_set()
    examples = training_set(datasets.DATASETS[network.dataset], folder)

    from warpbook.nets import fitting

    recipe = fitting.RECIPES[network.name]
    recipe = dataclasses.replace(recipe, epochs=epochs or recipe.epochs)

    def report(epoch: int, loss: float, accuracy: float) -> None:
        print(f"Epoch {epoch} of {recipe.epochs}: loss {loss:.4f}, validation accuracy {accuracy:.4f}", flush=True)

    weights.save(output, fitting.fit(network, examples, recipe, seed, report))
    saved = network.weights(output)
    predictions = [network.predict(network.prepare(batch), saved) for batch in np.array_split(test_images, 100)]
    print(f"Wrote {output}. Test accuracy: {network.accuracy(np.concatenate(predictions)):.4f}")


def main(arguments: Sequence[str] | None = None) -> int:
    parser = argparse.ArgumentParser(prog="python -m warpbook.nets.train", description="Train a network again.")
    parser.add_argument("network", choices=NETWORKS)
    parser.add_argument("--output", type=Path, required=True, metavar="FILE", help="the .npz file to write")
    parser.add_argument("--data", type=Path, metavar="DIR", help="a folder of training IDX files (default: download)")
    parser.add_argument("--epochs", type=int, help="passes over the training set (default: as the shipped weights)")
    parser.add_argument("--seed", type=int, default=0, help="fixes the first weights and the order of the images")
    options = parser.parse_args(arguments)
    pooch.get_logger().setLevel("WARNING")
    try:
        train(NETWORKS[options.network], options.output, options.data, options.epochs, options.seed)
    except Error as error:
        print(error, file=sys.stderr)
        return 2 if isinstance(error, UsageError) else 1
    return 0


if __name__ == "__main__":
    sys.exit(main())
