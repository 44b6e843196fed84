"""The standard's reductions and running totals."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import wgtensor as wt
from wgtensor.dtypes import DType
from wgtensor.errors import error
from wgtensor.ops.arguments import Dims
from wgtensor.ops.numpy_functions import reduced
from wgtensor.tensor import Tensor

__all__ = [
    *("all", "any", "argmax", "argmin", "count_nonzero", "cumulative_prod", "cumulative_sum"),
    *("diff", "max", "mean", "min", "prod", "std", "sum", "var"),
]

_Function = Callable[..., Tensor]


def _plain(name: str) -> _Function:
    return lambda x, /, *, axis=None, keepdims=False: reduced(name, x, axis, keepdims)


def _typed(name: str) -> _Function:
    return lambda x, /, *, axis=None, dtype=None, keepdims=False: reduced(
        name, x, axis, keepdims, dtype
    )


def _spread(name: str) -> _Function:
    return lambda x, /, *, axis=None, correction=0.0, keepdims=False: reduced(
        name, x, axis, keepdims, correction=correction
    )


def _position(function: _Function) -> _Function:
    return lambda x, /, *, axis=None, keepdims=False: function(x, axis, keepdims)


def _cumulative(function: _Function, initial: int) -> _Function:
    def running(
        x: Tensor,
        /,
        *,
        axis: int | None = None,
        dtype: DType | None = None,
        include_initial: bool = False,
    ) -> Tensor:
        if axis is None and x.ndim != 1:
            raise error(ValueError, f"needs an axis for an array of rank {x.ndim}")
        totals = function(x, axis or 0, dtype=dtype)
        if not include_initial:
            return totals
        shape = list(x.shape)
        shape[axis or 0] = 1
        return wt.cat([totals.new_full(shape, initial), totals], axis or 0)

    return running


all, any, max, min, mean = map(_plain, ("all", "any", "amax", "amin", "mean"))
sum, prod = _typed("sum"), _typed("prod")
std, var = _spread("std"), _spread("var")
argmax, argmin = _position(wt.argmax), _position(wt.argmin)
cumulative_sum, cumulative_prod = _cumulative(wt.cumsum, 0), _cumulative(wt.cumprod, 1)


def count_nonzero(x: Tensor, /, *, axis: Dims = None, keepdims: bool = False) -> Tensor:
    return sum(x.bool(), axis=axis, keepdims=keepdims)


def diff(
    x: Tensor, /, n: int = 1, *, axis: int = -1, prepend: Any = None, append: Any = None
) -> Tensor:
    """The standard has `n` by keyword only, but scikit-learn passes it by position."""
    return wt.diff(x, n, axis, prepend, append)
