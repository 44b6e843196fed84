"""Cases for float64: its arithmetic, its functions, and the kernels that carry two words."""

from __future__ import annotations

import operator
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import numpy as np

import wgtensor as wt
from wgtensor.selfcheck.case import LONG, Case, HostArray, combined, ids_below, whole

_double = partial(Case, is_double=True)
_FOUR_ULPS = 4 * 2.0**-52
_SPECIAL = [0.0, -0.0, 1.0, np.inf, -np.inf, np.nan, 5e-324, 2.0**-1022, 1.7976931348623157e308]


def _any_bits() -> HostArray:
    """Two rows, with every pair of special values, random bits, and numbers that nearly cancel."""
    rng = np.random.default_rng(0)
    near = rng.normal(size=1000) * (1 + rng.normal(size=(2, 1000)) * 1e-9)
    anything = rng.integers(0, 2**64, (2, 2000), np.uint64).view(np.float64)
    return np.hstack([np.reshape(np.meshgrid(_SPECIAL, _SPECIAL), (2, -1)), anything, near])


def arithmetic() -> Iterator[Case]:
    a, b = _any_bits()
    exact: list[Callable[..., Any]] = [operator.add, operator.mul, operator.truediv, operator.lt]
    with np.errstate(all="ignore"):
        cases = [_double(each.__name__, each, [a, b], each(a, b)) for each in exact]
        cases.append(_double("sqrt", wt.sqrt, [a], np.sqrt(a)))
    yield from cases
    x = np.random.default_rng(0).uniform(0, 30, 3000)
    for name in ("exp", "log", "sin", "tanh"):
        yield _double(name, getattr(wt, name), [x], getattr(np, name)(x), _FOUR_ULPS)


def kernels() -> Iterator[Case]:
    """The sums need more than float32's digits, and are exact in any order."""
    x, ids = whole(LONG) + 2.0**30, ids_below(50, LONG)
    yield _double("sum", wt.sum, [x], x.sum())
    yield _double("mean", wt.mean, [x], x.mean())
    yield _double("running sum", lambda x: x.cumsum(0), [x], x.cumsum())
    yield _double("sort", lambda x: x.sort().values, [x[:5000]], np.sort(x[:5000]))
    totals = combined(np.add, 0, 50, ids, x)
    yield _double("scatter", lambda x: wt.segment_sum(x, ids, 50), [x], totals)
    points = 2.0**30 + np.array([0.0, 3, 1, 20, 7])
    farthest = partial(wt.graph.fps, ratio=1.0, random_start=False)
    yield _double("fps", farthest, [points], np.array([0, 3, 4, 1, 2]))
