"""Bilinear resizing, on NumPy and CuPy arrays alike."""

from typing import Any

import numpy as np


def bilinear(images: Any, size: int) -> Any:
    """Resize (n, height, width) floats to (n, size, size), with pixel centres at half-integers as in PyTorch."""
    wide = _resize_rows(images.swapaxes(1, 2), size).swapaxes(1, 2)
    return _resize_rows(wide.copy(order="C"), size)


def _resize_rows(images: Any, size: int) -> Any:
    # Elementwise arithmetic alone, unlike a matrix product, gives the same bits on every CPU and GPU.
    rows = images.shape[1]
    positions = np.maximum(0.0, (np.arange(size) + 0.5) * rows / size - 0.5)
    above = positions.astype(np.int64)
    below = np.minimum(above + 1, rows - 1)
    upper, resized = (images.take(np.asarray(each, like=images), axis=1) for each in (above, below))
    resized -= upper
    resized *= np.asarray((positions - above).astype(images.dtype)[:, None], like=images)
    resized += upper
    return resized
