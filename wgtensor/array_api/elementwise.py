"""The standard's elementwise functions. Most are ours, with its promotion."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any

import wgtensor as wt
from wgtensor.array_api.dtypes import result_type
from wgtensor.dtypes import DType
from wgtensor.errors import error
from wgtensor.ops.arguments import as_scalar, tensor_of
from wgtensor.tensor import Tensor

_SAME = """
    abs acos acosh asin asinh atan atanh ceil cos cosh exp expm1 floor imag isfinite isinf isnan log
    log1p log2 log10 logical_not real reciprocal signbit sin sinh sqrt square tan tanh trunc
"""
_SAME_OF_TWO = """
    add atan2 bitwise_and bitwise_left_shift bitwise_or bitwise_right_shift bitwise_xor copysign
    hypot logaddexp logical_and logical_or logical_xor matmul maximum minimum nextafter pow
"""
_RENAMED = {"bitwise_invert": "bitwise_not", "negative": "neg", "conj": "conj_physical"}
_RENAMED_OF_TWO = {
    "divide": "true_divide",
    "equal": "eq",
    "greater": "gt",
    "greater_equal": "ge",
    "less": "lt",
    "less_equal": "le",
    "multiply": "mul",
    "not_equal": "ne",
    "subtract": "sub",
}


def promoted(*operands: Any) -> list[Any]:
    """Tensors in one dtype. Numbers stay as they are."""
    dtype = result_type(*operands)
    return [x.to(dtype) if isinstance(x, Tensor) else x for x in operands]


def _of_two(function: Callable[..., Tensor]) -> Callable[[Any, Any], Tensor]:
    return lambda x1, x2, /: function(*promoted(x1, x2))


def clip(x: Tensor, /, min: Any = None, max: Any = None) -> Tensor:
    if min is None and max is None:
        return x.clone()
    if not x.dtype.is_inexact:
        min, max = _whole_bound(min, math.ceil, x.dtype), _whole_bound(max, math.floor, x.dtype)
    return wt.clamp(x, min, max).to(x.dtype)


def _whole_bound(bound: Any, inwards: Callable[[float], int], dtype: DType) -> Any:
    """A float would take the integers through float32, which rounds the large ones."""
    if (number := as_scalar(bound)) is not None:
        return inwards(min(max(number, dtype.lowest), dtype.highest))
    if bound is not None and tensor_of(bound).dtype.is_inexact:
        raise error(TypeError, f"an array of floats cannot bound {dtype.name}")
    return bound


def floor_divide(x1: Any, x2: Any, /) -> Tensor:
    """With an infinity, the standard floors the quotient, where Python goes by the remainder."""
    a, b = promoted(x1, x2)
    if not (whole := wt.floor_divide(a, b)).is_floating_point():
        return whole
    a, b = (wt.as_tensor(x, whole.dtype) for x in (a, b))  # 1e300 is infinite as a float32.
    return wt.where(a.isinf() | b.isinf(), a / b, whole)


def positive(x: Tensor, /) -> Tensor:
    return +x


def remainder(x1: Any, x2: Any, /) -> Tensor:
    """A zero has the divisor's sign too."""
    rest = wt.remainder(*promoted(x1, x2))
    return rest.copysign(x2).to(rest.dtype) if rest.is_floating_point() else rest


def round(x: Tensor, /) -> Tensor:
    return wt.complex(x.real.round(), x.imag.round()) if x.is_complex() else x.round()


def sign(x: Tensor, /) -> Tensor:
    return wt.where(x.isnan(), x, x.sign()) if x.is_floating_point() else x.sgn()


def where(condition: Tensor, x1: Any, x2: Any, /) -> Tensor:
    has_tensor = isinstance(x1, Tensor) or isinstance(x2, Tensor)
    yes, no = promoted(x1, x2) if has_tensor else (x1, x2)
    return wt.where(condition, yes, no)


FUNCTIONS: dict[str, Callable[..., Tensor]] = {
    **{name: getattr(wt, _RENAMED.get(name, name)) for name in (*_SAME.split(), *_RENAMED)},
    **{
        name: _of_two(getattr(wt, _RENAMED_OF_TWO.get(name, name)))
        for name in (*_SAME_OF_TWO.split(), *_RENAMED_OF_TWO)
    },
    **{
        each.__name__: each
        for each in (clip, floor_divide, positive, remainder, round, sign, where)
    },
}
