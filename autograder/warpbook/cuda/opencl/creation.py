"""Making arrays on the OpenCL device. They are `cuda.Array`s, and are made in the same ways."""

import functools
from collections.abc import Callable
from typing import ParamSpec, TypeVar

from warpbook.cuda import array, creation
from warpbook.cuda.array import Array
from warpbook.cuda.creation import asnumpy
from warpbook.cuda.device import using
from warpbook.cuda.opencl import platforms

__all__ = ["Array", "asarray", "asnumpy", "empty", "empty_like", "full", "ones", "zeros", "zeros_like"]

Parameters = ParamSpec("Parameters")
Result = TypeVar("Result")


def _on_opencl(function: Callable[Parameters, Result]) -> Callable[Parameters, Result]:
    @functools.wraps(function)
    def there(*arguments: Parameters.args, **keywords: Parameters.kwargs) -> Result:
        with using(platforms.current()):
            return function(*arguments, **keywords)

    return there


asarray = _on_opencl(creation.asarray)
empty = _on_opencl(array.empty)
empty_like = _on_opencl(creation.empty_like)
full = _on_opencl(creation.full)
ones = _on_opencl(creation.ones)
zeros = _on_opencl(creation.zeros)
zeros_like = _on_opencl(creation.zeros_like)
