"""The kinds of values that a case's inputs are drawn from."""

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

Draw = Callable[[np.random.Generator, tuple[int, ...]], NDArray[Any]]
Values = str | Draw
ValuesByArgument = Values | Mapping[str, Values]


def _log_uniform(least: int, most: int) -> Draw:
    return lambda random, shape: random.choice([-1.0, 1.0], shape) * 10 ** random.uniform(least, most, shape)


NAMED: dict[str, Draw] = {
    "normal": lambda random, shape: random.standard_normal(shape),
    "positive": lambda random, shape: random.uniform(0.1, 2, shape),
    "negative": lambda random, shape: random.uniform(-2, -0.1, shape),
    "wide": _log_uniform(-3, 3),
    "huge": _log_uniform(0, 30),
    "large": lambda random, shape: random.uniform(100, 200, shape),
    "ties": lambda random, shape: random.integers(-2, 3, shape),
}


def draw(values: Values, random: np.random.Generator, shape: tuple[int, ...], dtype: str) -> NDArray[Any]:
    if isinstance(values, str) and values not in NAMED:
        raise ValueError(f"there are no values named {values!r}; choose from {', '.join(NAMED)}")
    drawn = NAMED[values](random, shape) if isinstance(values, str) else values(random, shape)
    return np.array(np.broadcast_to(drawn, shape), dtype, order="C")
