"""What `warpbook.placeholder` returns."""

import math
from dataclasses import dataclass
from typing import Any, NoReturn

from warpbook.cuda.array import Array
from warpbook.cuda.recorder import Blank
from warpbook.errors import UsageError


@dataclass(frozen=True, repr=False)
class Placeholder(Blank):
    """Has an array's sizes. Any other use, but as an argument of `estimate`, gets a message."""

    dtype: Any  # NumPy's, as an array's is

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @property
    def ndim(self) -> int:
        return len(self.shape)

    @property
    def itemsize(self) -> int:
        return int(self.dtype.itemsize)

    @property
    def nbytes(self) -> int:
        return self.size * self.itemsize

    def __len__(self) -> int:
        if not self.shape:
            raise TypeError("len() of unsized object")
        return self.shape[0]

    def __repr__(self) -> str:
        return f"placeholder({self.shape}, {self.dtype.name!r})"

    def _refuse(self, *_: Any, **__: Any) -> NoReturn:
        raise UsageError(
            f"{self!r} has no memory, and is an array only as an argument of warpbook.estimate. Write "
            "estimate(relu, y, x), not estimate(relu(y, x)) or estimate(lambda: relu(y, x))."
        )

    __array__ = __getitem__ = __setitem__ = _refuse

    def __getattr__(self, name: str) -> NoReturn:
        # A launch asks each argument that is not an Array for the interface.
        if name == "__cuda_array_interface__" or (not name.startswith("_") and hasattr(Array, name)):
            self._refuse()
        raise AttributeError(f"A placeholder has no attribute {name!r}.")
