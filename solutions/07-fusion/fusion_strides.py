"""Reads arrays through dims and strides, as cuDNN does, so that a description can be tried without a GPU."""

from collections.abc import Callable, Mapping, Sequence

import numpy as np

from warpbook import Error

__tracebackhide__ = True  # so that a verdict points at a line of the answer
Description = tuple[Sequence[int], Sequence[int]]


def read(array: np.ndarray, dims: Sequence[int], strides: Sequence[int]) -> np.ndarray:
    """The tensor that these dims and strides find in an array's memory."""
    return array.ravel()[_positions("the array", array.size, (dims, strides))]


def described_layer(describe: Callable[..., object], x: np.ndarray, w: np.ndarray, b: np.ndarray) -> np.ndarray:
    """A product, a bias and ReLU, on the tensors that `describe` says are in the memory of x, w, b and y."""
    (batch, inputs), outputs = x.shape, len(w)
    y = np.full((batch, outputs), np.nan, np.float32)
    arrays = {"x": x, "w": w, "b": b, "y": y}
    described = describe(batch, inputs, outputs)
    if not isinstance(described, Mapping) or not arrays.keys() <= described.keys():
        raise Error('describe should return a dict with the keys "x", "w", "b" and "y".')
    at = {name: _positions(name, array.size, described[name]) for name, array in arrays.items()}
    _require_fit({name: list(positions.shape) for name, positions in at.items()}, batch, outputs)
    left, right, bias = (arrays[name].ravel()[at[name]] for name in "xwb")
    y.ravel()[at["y"]] = np.maximum(left @ right + bias, 0)
    return y


def _positions(name: str, size: int, description: Description) -> np.ndarray:
    """Where in memory each element of the tensor lies."""
    try:
        dims, strides = (list(part) for part in description)
    except (TypeError, ValueError):
        raise Error(f"The description of {name} should be a pair of lists: (dims, strides).") from None
    if len(dims) != 3 or len(strides) != 3:
        raise Error(f"{name} needs three dims and three strides, and has {dims} and {strides}.")
    if not all(isinstance(number, int | np.integer) and number >= 1 for number in dims + strides):
        raise Error(f"Dims and strides are whole numbers, 1 or more. {name} has {dims} and {strides}.")
    last = sum((dim - 1) * stride for dim, stride in zip(dims, strides, strict=True))
    if last >= size:
        raise Error(
            f"With dims {dims} and strides {strides}, the last element of {name} is at position {last:,}, "
            f"and its memory ends at {size - 1:,}. Strides count elements, not bytes."
        )
    if np.prod(dims) > size:
        raise Error(f"The dims of {name}, {dims}, make more elements than the {size:,} that it has.")
    return np.tensordot(strides, np.indices(dims), 1)


def _require_fit(dims: Mapping[str, list[int]], batch: int, outputs: int) -> None:
    x, w, b, y = (dims[name] for name in "xwby")
    if (x[0], w[0]) != (1, 1):
        raise Error(f"There is one product, so the dims of x and of w start with 1. They are {x} and {w}.")
    if x[2] != w[1]:
        raise Error(f"matmul takes [1, M, K] and [1, K, N]. x has the dims {x}, and w has {w}.")
    product = [1, x[1], w[2]]
    if product != [1, batch, outputs] or y != product:
        raise Error(f"The product has the dims {product}, and y has {y}. Both should be one row for each image.")
    if any(length not in (1, whole) for length, whole in zip(b, product, strict=True)):
        raise Error(f"b has the dims {b}. Each must be 1 or the same as the product's, which are {product}.")
