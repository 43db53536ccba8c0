"""A function of a %%cpp cell: host code, called with NumPy arrays."""

from typing import Any

import numpy as np

from warpbook.cuda import compiler
from warpbook.cuda.array import Array
from warpbook.cuda.creation import asarray
from warpbook.cuda.device import Device, current, using
from warpbook.cuda.emulated import Emulated
from warpbook.cuda.interface import Signature, Source
from warpbook.cuda.launch import Launch, cast_arguments
from warpbook.errors import LaunchError


class CppFunction:
    """Runs in a process of its own, so a crash or an endless loop cannot take the notebook with it."""

    def __init__(self, source: Source, signature: Signature, checked: bool = True) -> None:
        self.source, self.signature, self._checked = source, signature, checked

    @property
    def unchecked(self) -> "CppFunction":
        """The same function, optimised and without bounds checks: the one to time."""
        return CppFunction(self.source, self.signature, checked=False)

    def __call__(self, *arguments: Any) -> int | float | None:
        if any(isinstance(argument, Array) for argument in arguments):
            if current().has_values:
                raise LaunchError(f"{self.signature.name} is C++ for the host. Pass it NumPy arrays, not cuda arrays.")
            return self._call(current(), arguments)
        arrays = {id(value): value for value in arguments if isinstance(value, np.ndarray) and value.ndim}
        if not all(array.flags.c_contiguous for array in arrays.values()):
            raise LaunchError(
                f"{self.signature.name} was given a transposed or strided view. A pointer carries no strides: "
                "pass np.ascontiguousarray(array)."
            )
        host = Emulated(checking="whole" if self._checked else "off")
        with using(host):
            copies = {key: asarray(array) for key, array in arrays.items()}
            result = self._call(host, tuple(copies.get(id(value), value) for value in arguments))
        for key, array in arrays.items():
            if array.flags.writeable:
                array[...] = host.native(copies[key])
        return result

    def _call(self, device: Device, arguments: tuple[Any, ...]) -> int | float | None:
        call = Launch(self.signature.name, (1, 1, 1), (1, 1, 1), cast_arguments(self.signature, arguments))
        return device.launch(device.load(self.source), call)

    def __repr__(self) -> str:
        return f"<C++ function {self.signature.name}>"


def functions(source: Source) -> dict[str, CppFunction]:
    return {name: CppFunction(source, signature) for name, signature in compiler.describe(source).functions.items()}
