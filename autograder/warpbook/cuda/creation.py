"""Making arrays, and moving them between host and device, under CuPy's names."""

from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

from warpbook.cuda.array import Array, empty, on_device
from warpbook.cuda.device import current


def asarray(source: Any, dtype: DTypeLike | None = None) -> Array:
    """A row-major copy of a host array on the device. An array that is already there is not copied."""
    source = on_device(source)
    if isinstance(source, Array) and source.device.namespace != current().namespace:
        source = source.device.download(source)
    if isinstance(source, Array):
        return source if dtype is None or source.dtype == dtype else source.astype(dtype)
    host = np.asarray(source, dtype)
    return full(host.shape, host, host.dtype)


def asnumpy(array: Any) -> NDArray[Any]:
    array = on_device(array)
    return array.get() if isinstance(array, Array) else np.asarray(array)


def full(shape: Any, value: Any, dtype: DTypeLike | None = None) -> Array:
    array = empty(shape, np.asarray(value).dtype if dtype is None else dtype)
    array[...] = value
    return array


def zeros(shape: Any, dtype: DTypeLike = float) -> Array:
    return full(shape, 0, dtype)


def ones(shape: Any, dtype: DTypeLike = float) -> Array:
    return full(shape, 1, dtype)


def empty_like(array: Any, dtype: DTypeLike | None = None) -> Array:
    return empty(array.shape, array.dtype if dtype is None else dtype)


def zeros_like(array: Any, dtype: DTypeLike | None = None) -> Array:
    return zeros(array.shape, array.dtype if dtype is None else dtype)
