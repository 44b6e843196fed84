"""Running an op of several steps in float32, when it is given float16 or bfloat16.

A single primitive computes in float32 by itself. But between primitives a half is rounded, and in
a variance or a loss, say, a square or a sum can overflow where the result would not.
"""

from __future__ import annotations

import functools
from typing import TYPE_CHECKING, Any, cast

import numpy as np

from wgtensor.cells.base import TensorBase, wrap
from wgtensor.dtypes import float32
from wgtensor.errors import FunctionT
from wgtensor.ops.arguments import common_dtype, tensor_of
from wgtensor.primitives import elementwise as ew

if TYPE_CHECKING:
    from wgtensor.tensor import Tensor


def in_float32(function: FunctionT) -> FunctionT:
    """Widen the half arguments, and round the float results once, to the operands' dtype.

    The function must not write to its arguments or return views of them.
    """

    @functools.wraps(function)
    def call(*args: Any, **kwargs: Any) -> Any:
        __tracebackhide__ = True
        if not any(map(_is_half, (*args, *kwargs.values()))):
            return function(*args, **kwargs)
        tensors = [tensor_of(x) for x in (*args, *kwargs.values()) if _is_data(x)]
        dtype = kwargs.get("dtype") or common_dtype([x._value() for x in tensors])
        results = function(*map(_widened, args), **{k: _widened(x) for k, x in kwargs.items()})
        if isinstance(results, tuple):
            return tuple(result.to(dtype) for result in results)
        return results if results.dtype.is_complex else results.to(dtype)

    return cast(FunctionT, call)


def widened(x: Tensor) -> Tensor:
    """A half as float32, and any other tensor as it is."""
    return x.float() if x._dtype.is_half else x


def _is_data(x: object) -> bool:
    return isinstance(x, (TensorBase, np.ndarray))


def _is_half(x: Any) -> bool:
    if isinstance(x, TensorBase):
        return x._dtype.is_half
    if isinstance(x, np.ndarray):
        return x.dtype.name in ("float16", "bfloat16")
    return getattr(x, "is_half", False)


def _widened(x: Any) -> Any:
    if not _is_half(x):
        return x
    return wrap(ew.cast(tensor_of(x)._value(), float32)) if _is_data(x) else float32
