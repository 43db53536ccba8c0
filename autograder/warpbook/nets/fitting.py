"""Fitting a network's weights with PyTorch. The network's own `scores` runs the layers, so the two cannot differ."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch.nn import functional

from warpbook.nets.datasets import LabelledImages
from warpbook.nets.network import Layers, Network
from warpbook.nets.weights import Weights


@dataclass(frozen=True)
class Recipe:
    epochs: int
    peak_rate: float
    weight_decay: float
    most_shift: int  # each batch is moved by up to this many pixels each way
    batch: int = 128


RECIPES = {
    "mlp": Recipe(epochs=20, peak_rate=5e-3, weight_decay=0.05, most_shift=1),
    "cnn": Recipe(epochs=8, peak_rate=5e-3, weight_decay=0.05, most_shift=0),
}

_LAYERS: Layers = {
    "linear": functional.linear,
    "relu": functional.relu,
    # With so few channels, PyTorch's CPU code is quicker when they come last in memory.
    "conv2d": lambda x, w: functional.conv2d(x, w.to(memory_format=torch.channels_last)),
    "max_pool": lambda x, size: functional.max_pool2d(x, size, ceil_mode=True),
}


def fit(
    network: Network, examples: LabelledImages, recipe: Recipe, seed: int, report: Callable[[int, float, float], None]
) -> Weights:
    """Train with AdamW on a one-cycle schedule, holding back the last twelfth of the examples.

    After each epoch, `report` gets its number, its mean loss and the accuracy on the examples held back.
    """
    images, labels = examples
    count = len(images) - len(images) // 12
    rng = np.random.default_rng(seed)
    weights = {name: _initial(shape, rng) for name, shape in network.weight_shapes.items()}
    optimizer = torch.optim.AdamW(weights.values(), weight_decay=recipe.weight_decay)
    steps = math.ceil(count / recipe.batch)
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimizer, recipe.peak_rate, total_steps=recipe.epochs * steps)

    def scores(raw_images: NDArray[np.uint8]) -> Any:
        return network.scores(torch.from_numpy(network.prepare(raw_images)), weights, **_LAYERS)

    for epoch in range(1, recipe.epochs + 1):
        total_loss = 0.0
        for chosen in np.array_split(rng.permutation(count), steps):
            shift = rng.integers(-recipe.most_shift, recipe.most_shift + 1, size=2)
            batch = np.roll(images[chosen], tuple(shift), axis=(1, 2))
            loss = functional.cross_entropy(scores(batch), torch.from_numpy(labels[chosen]).long())
            optimizer.zero_grad()
            loss.backward()
            optimizer.step()
            schedule.step()
            total_loss += loss.item()
        with torch.no_grad():
            starts = range(count, len(images), recipe.batch)
            held_back = torch.cat([scores(images[start : start + recipe.batch]) for start in starts])
        report(epoch, total_loss / steps, float(np.mean(held_back.argmax(1).numpy() == labels[count:])))
    return {name: tensor.detach().numpy() for name, tensor in weights.items()}


def _initial(shape: tuple[int, ...], rng: np.random.Generator) -> Any:
    """Zero for a bias; for weights, noise scaled so that values keep their size from layer to layer."""
    values = np.zeros(shape) if len(shape) == 1 else rng.normal(size=shape) / math.sqrt(math.prod(shape[1:]))
    return torch.tensor(values, dtype=torch.float32, requires_grad=True)
