"""Records a call for an estimate. Unlike the judge, it sets no limits, and allows copies to and from the host."""

from collections.abc import Callable, Collection, Mapping
from contextlib import suppress
from typing import Any, NoReturn

import numpy as np
from numpy.typing import NDArray

from warpbook.compiler.cards import Card
from warpbook.cuda import tensors
from warpbook.cuda.array import Array, empty, on_device
from warpbook.cuda.device import using
from warpbook.cuda.recorder import Blank, Recorder, view_of
from warpbook.errors import LaunchError
from warpbook.estimator import Call, HostCopy

MAX_STEPS = 20_000
_OUTSIDE = (
    "was made outside the estimated call. Pass it to warpbook.estimate as an argument, or make it with cuda.empty."
)


def record_call(
    name: str,
    function: Callable[..., object],
    arguments: tuple[Any, ...],
    keywords: Mapping[str, Any],
    names: Mapping[int, str],
    card: Card,
) -> Call:
    """Call a function with arrays that have no memory. `names` has the name of each argument, by its id.

    A NumPy argument stays on the host if the function can take it so, and its copies are then those of a real call.
    Otherwise it stands for an array on the card. Only calling the function tells which.
    """
    given = arguments, dict(keywords)

    def recorded(on_host: Collection[int]) -> Call:
        device = _Unlimited(card)
        stand_ins, named = _replaced(given, lambda array: device.stand_in(array, id(array) in on_host))
        device.begin_scratch()
        with using(device):
            function(*stand_ins, **named)
        return device.call(name, names)

    def attempt(on_host: Collection[int]) -> Call | None:
        with suppress(Exception):  # a fault of the function's own comes again with all of them on the card
            return call if (call := recorded(on_host)).steps else None
        return None

    arrays: dict[int, Any] = {}
    _replaced(given, lambda array: arrays.setdefault(id(array), array))
    of_numpy = [key for key, array in arrays.items() if isinstance(array, np.ndarray)]
    if of_numpy and (call := attempt(of_numpy)):
        return call
    call, on_host = recorded(()), list[int]()
    for key in of_numpy:
        if len(on_host) + 1 < len(of_numpy) and (other := attempt([*on_host, key])):
            call, on_host = other, [*on_host, key]
    return call


def _replaced(value: Any, change: Callable[[Any], Any]) -> Any:
    """Change each array in some arguments."""
    if type(value) in (tuple, list):
        return type(value)(_replaced(item, change) for item in value)
    if type(value) is dict:
        return {key: _replaced(item, change) for key, item in value.items()}
    is_array = isinstance(value, Blank | np.ndarray | Array) or tensors.is_tensor(value)
    return change(value) if is_array or hasattr(value, "__cuda_array_interface__") else value


class _Unchanged(np.ndarray[Any, Any]):
    """A read-only view of a host argument. It drops what is assigned to it, as in `out[...] = y.get()`."""

    def __setitem__(self, key: Any, value: Any) -> None:
        if self.flags.writeable:  # an array that was computed from the argument
            super().__setitem__(key, value)
        else:
            np.asarray(value)  # refuses an array on the card, as the assignment would


class _Unlimited(Recorder):
    def __init__(self, card: Card) -> None:
        super().__init__(card.properties, "cuda")
        self._given: dict[int, tuple[Any, Array]] = {}  # each argument that is on the card, and its stand-in, by id
        self._values: dict[int, NDArray[Any]] = {}

    def stand_in(self, value: Any, on_host: bool) -> Array | NDArray[Any]:
        if on_host:
            view: NDArray[Any] = value.view(_Unchanged)
            view.flags.writeable = False
            return view
        if id(value) not in self._given:
            given = value if isinstance(value, Blank | np.ndarray) else on_device(tensors.host_values(value))
            with using(self):
                array = empty(given.shape, given.dtype)
            self._given[id(value)] = value, array
            if not isinstance(given, Blank):
                host = given.device.download(given) if isinstance(given, Array) else given
                self._values[array.memory.index] = np.asarray(host, array.dtype)
        return self._given[id(value)][1]

    def call(self, name: str, names: Mapping[int, str]) -> Call:
        stale = sorted(symbol for _, symbol in self._stale)
        named = {array.memory.index: names[key] for key, (_, array) in self._given.items() if key in names}
        # In a call that copies to or from the host, a placeholder too may have been meant for a host array.
        copies = any(isinstance(step, HostCopy) for step in self._steps)
        on_card = [
            array.memory.index
            for value, array in self._given.values()
            if isinstance(value, np.ndarray)
            or (tensors.is_tensor(value) and not value.is_cuda)
            or (copies and isinstance(value, Blank))
        ]
        arguments = self._arguments or 0
        return Call(name, self._buffers, arguments, self._modules, self._steps, self._values, named, stale, on_card)

    def claim(self, array: Array, what: str) -> None:
        if array.device is not self:
            raise LaunchError(f"{what} {_OUTSIDE}")

    def adopt(self, foreign: Any, by_dlpack: bool = False) -> NoReturn:
        raise LaunchError(f"An array of CuPy or PyTorch {_OUTSIDE}")

    def borrow(self, address: int, nbytes: int, owner: object, place: str, what: str) -> NoReturn:
        raise LaunchError(f"{what} {_OUTSIDE}")

    def upload(self, target: Array, host: NDArray[Any]) -> None:
        if host.ndim:
            self._add(HostCopy(view_of(target), to_host=False, values=host))  # type: ignore[arg-type]
        else:
            super().upload(target, host)

    def download(self, array: Array) -> NDArray[Any]:  # type: ignore[override]
        self._add(HostCopy(view_of(array), to_host=True))  # type: ignore[arg-type]
        return np.zeros(array.shape, array.dtype)

    def _enforce_limits(self) -> None:
        if len(self._steps) > MAX_STEPS:
            raise LaunchError(
                f"An estimate takes a call of at most {MAX_STEPS:,} launches and copies. Estimate a part of the work. "
                "A loop that waits for a value from the card may never end here, since every such value is 0."
            )
