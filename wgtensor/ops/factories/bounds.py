"""The ends of a distribution's range, as values of a float dtype."""

from __future__ import annotations

from math import inf
from typing import Any

import numpy as np

from wgtensor.dtypes import DType
from wgtensor.errors import error

FLOAT_MAX = float(np.finfo(np.float32).max)
FLOAT_TINY = float(np.finfo(np.float32).smallest_normal)


def nearest_float32(x: float) -> float:
    with np.errstate(over="ignore"):
        return float(np.float32(x))


def float32_before(x: float) -> float:
    """The next float32 below the float32 `x`."""
    with np.errstate(over="ignore", under="ignore"):
        return float(np.nextafter(np.float32(x), np.float32(-inf)))


def float32_at_most(x: float) -> float:
    nearest = nearest_float32(x)
    return nearest if nearest <= x else float32_before(nearest)


def float32_at_least(x: float) -> float:
    return -float32_at_most(-x)


def halves_within(low: float, high: float, dtype: DType) -> tuple[float, float]:
    """The least value of a half dtype from `low` on, and the greatest below `high`."""
    with np.errstate(all="ignore"):
        least, most, top = np.array([low, high, inf], np.float32).astype(dtype.numpy)
        if float(least) < low:
            least = np.nextafter(least, top)
        if float(most) >= high:
            most = np.nextafter(most, -top)
    return float(least), float(most)


def finite_number(x: Any, name: str) -> float:
    """A parameter that must be one number within float32's range."""
    if not hasattr(x, "__float__"):
        raise error(TypeError, f"{name} must be a number, not {type(x).__name__}")
    number = float(x)
    if not abs(nearest_float32(number)) < inf:
        raise error(ValueError, f"{name} must be a finite float32, not {number}")
    return number
