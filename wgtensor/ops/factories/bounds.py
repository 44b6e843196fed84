"""The ends of a distribution's range, as values of a float dtype."""

from __future__ import annotations

from math import inf
from typing import Any

import numpy as np

from wgtensor.dtypes import DType, float32
from wgtensor.errors import error

FLOAT_MAX = float(np.finfo(np.float32).max)


def nearest(x: float, dtype: DType) -> float:
    with np.errstate(over="ignore"):
        return float(dtype.numpy.type(x))


def nearest_float32(x: float) -> float:
    return nearest(x, float32)


def before(x: float, dtype: DType) -> float:
    """The next value of the dtype below its value `x`."""
    with np.errstate(over="ignore", under="ignore"):
        return float(np.nextafter(dtype.numpy.type(x), dtype.numpy.type(-inf)))


def at_most(x: float, dtype: DType) -> float:
    near = nearest(x, dtype)
    return near if near <= x else before(near, dtype)


def at_least(x: float, dtype: DType) -> float:
    return -at_most(-x, dtype)


def halves_within(low: float, high: float, dtype: DType) -> tuple[float, float]:
    """The least value of a half dtype from `low` on, and the greatest below `high`."""
    with np.errstate(all="ignore"):
        least, most, top = np.array([low, high, inf], np.float32).astype(dtype.numpy)
        if float(least) < low:
            least = np.nextafter(least, top)
        if float(most) >= high:
            most = np.nextafter(most, -top)
    return float(least), float(most)


def finite_number(x: Any, name: str, dtype: DType = float32) -> float:
    """A parameter that must be one number within the range of float32 or float64."""
    if not hasattr(x, "__float__"):
        raise error(TypeError, f"{name} must be a number, not {type(x).__name__}")
    number = float(x)
    if not abs(nearest(number, dtype)) < inf:
        raise error(ValueError, f"{name} must be a finite {dtype.name}, not {number}")
    return number
