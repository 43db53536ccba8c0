"""estimate() and placeholder(), as docs/student/estimating.md describes them."""

import inspect
import operator
import os
from collections.abc import Callable, Iterable
from contextlib import suppress
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from warpbook.compiler.cards import Card, find_card
from warpbook.cuda.layout import numeric
from warpbook.cuda.module import RawKernel
from warpbook.errors import Error, UsageError
from warpbook.estimator import Estimate, estimate_call
from warpbook.student.estimates import usual_card
from warpbook.tools.estimation.placeholder import Placeholder
from warpbook.tools.estimation.recording import record_call


def estimate(
    function: Callable[..., object],
    /,
    *arguments: Any,
    card: Card | str | os.PathLike[str] | None = None,
    **keywords: Any,
) -> Estimate:
    """Estimate how long a launch function, or a kernel, would take on a card, and why. No kernel runs."""
    if not callable(function):
        raise UsageError(
            "warpbook.estimate takes a function and then its arguments: estimate(relu, y, x), not estimate(relu(y, x))."
        )
    if type(function).__module__.startswith("torch._"):
        raise UsageError(
            "A PyTorch operator cannot be estimated. Estimate the launch function that it was made from, "
            "with its output first: estimate(relu, y, x)."
        )
    chosen = usual_card() if card is None else find_card(card)
    name = str(getattr(function, "__name__", None) or getattr(function, "name", "the function"))
    call = record_call(name, function, arguments, keywords, _names(function, arguments, keywords), chosen)
    return estimate_call(call, chosen)


def placeholder(shape: int | Iterable[int], dtype: DTypeLike = np.float32) -> Placeholder:
    """Stand for an array in `estimate`. It has a shape and a dtype, and takes no memory."""
    try:
        lengths = tuple(map(operator.index, shape if isinstance(shape, Iterable) else (shape,)))
        element = numeric(dtype)
    except (TypeError, Error):
        raise UsageError(
            f"placeholder takes a shape of integers and a dtype of numbers, as in placeholder((100, 784), np.float32), "
            f"not {shape!r:.60} and {dtype!r:.40}."
        ) from None
    if min(lengths, default=0) < 0:
        raise UsageError(f"The shape {lengths} has a negative length.")
    return Placeholder(lengths, element)


def _names(function: Callable[..., object], arguments: tuple[Any, ...], keywords: dict[str, Any]) -> dict[int, str]:
    """Name each argument, by its id, as the function's parameters do."""
    given: Iterable[tuple[str, Any]] = ()
    with suppress(TypeError, ValueError):  # the call itself will say what is wrong
        bound = inspect.signature(function).bind(*arguments, **keywords).arguments
        given = bound.items()
        if isinstance(function, RawKernel):
            parameters = function.module.signature(function.name).parameters
            given = zip((each.name for each in parameters), bound["args"], strict=False)
    return {id(value): name for name, value in given if name}
