"""Bilinear resizing, on NumPy and CuPy arrays alike."""

from typing import Any

import numpy as np


def bilinear(images: Any, size: int) -> Any:
    """Resize (n, height, width) floats to (n, size, size), with pixel centres at half-integers as in PyTorch."""
    wide = _resize_rows(images.swapaxes(1, 2), size).swapaxes(1, 2)
    return _resize_rows(wide.copy(order="C"), size)


def _resize_rows(images: Any, size: int) -> Any:
    # Elementwise arithmetic alone, unlike a matrix product, gives the same bits on every CPU and GPU.
    count, rows, columns = images.shape
    resized = np.empty_like(images, shape=(count, size, columns), order="C")
    for row in range(size):
        position = max(0.0, (row + 0.5) * rows / size - 0.5)
        above = int(position)
        below = min(above + 1, rows - 1)
        resized[:, row] = images[:, above] + (images[:, below] - images[:, above]) * (position - above)
    return resized
