"""Conversions as the PTX manual defines them, in Python's unbounded integers and fractions."""

import math
from fractions import Fraction

import numpy as np

ROUNDINGS = {"rn": round, "rz": math.trunc, "ru": math.ceil, "rd": math.floor}


def to_integer(values, dtype, rounding="rz"):
    """It saturates. A NaN gives 0, or the top bit alone if either type has 64 bits."""
    limits = np.iinfo(dtype)

    def converted(x):
        if math.isnan(x):
            return (limits.min or 1 << limits.bits - 1) if 8 in (values.itemsize, limits.bits // 8) else 0
        return min(max(x if math.isinf(x) else ROUNDINGS[rounding](x), limits.min), limits.max)

    return np.array([converted(x) for x in values.tolist()], dtype)


def to_float(values, dtype, rounding):
    """Finite fractions, rounded once in a direction: "rz", "ru" or "rd"."""

    def converted(x):
        up = rounding == "ru" or (rounding == "rz" and x < 0)
        near = dtype(float(x))
        held = float(near) if np.isinf(near) else Fraction(float(near))
        return np.nextafter(near, dtype(np.inf if up else -np.inf)) if (held < x if up else held > x) else near

    return np.array([converted(x) for x in values], dtype)


def fractions(values):
    return np.array([Fraction(x) for x in values.tolist()], object)


def extreme(a, b, largest):
    """A NaN loses to a number, and -0 is below +0."""
    tied = np.where(np.signbit(a) == largest, b, a)
    return np.where(a == b, tied, np.fmax(a, b) if largest else np.fmin(a, b))
