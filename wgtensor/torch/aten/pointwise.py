"""Arithmetic, comparisons and the elementary functions."""

from __future__ import annotations

import math
from typing import Any

import wgtensor as wt
from wgtensor.cells.base import wrap
from wgtensor.compiler import fuse
from wgtensor.dtypes import INTEGER
from wgtensor.nn.functional.arguments import floats
from wgtensor.ops.arguments import common_dtype
from wgtensor.primitives import elementwise as ew
from wgtensor.tensor import Tensor
from wgtensor.torch.aten.table import (
    FLOAT_FORMATS,
    as_element,
    implements,
    same_as_ours,
    widened,
)

same_as_ours(
    """
    abs neg relu floor ceil trunc round sign signbit frac reciprocal isnan nan_to_num
    exp exp2 expm1 log log2 log10 log1p sqrt rsqrt sigmoid tanh sinh cosh erf erfc logit
    sin cos tan asin acos atan atan2 asinh acosh atanh hypot nextafter
    add sub mul div pow floor_divide remainder fmod maximum minimum copysign logaddexp xlogy
    clamp clamp_min clamp_max lerp addcdiv
    eq ne lt le gt ge equal logical_and logical_or logical_xor logical_not
    bitwise_and bitwise_or bitwise_xor bitwise_not bitwise_left_shift bitwise_right_shift
    where.self where.self_out
    """
)
implements("__lshift__ __ilshift__")(wt.bitwise_left_shift)
implements("__rshift__ __irshift__")(wt.bitwise_right_shift)
implements("sgn")(wt.sgn)
implements("angle", keeps_order=True)(wt.angle)
implements("conj_physical conj_physical_.default")(wt.conj_physical)
implements("complex")(wt.complex)
implements("polar")(wt.polar)


@implements("rsub")
def _rsub(x: Tensor, other: Tensor, alpha: Any = 1) -> Tensor:
    return wt.sub(other, x, alpha=alpha)


@implements("masked_fill", is_checked=True)
def _masked_fill(x: Tensor, mask: Tensor, value: Any) -> Tensor:
    return wt.masked_fill(x, mask, as_element(value, x.dtype))


@implements("addcmul", is_checked=True)
def _addcmul(x: Tensor, a: Tensor, b: Tensor, value: Any = 1) -> Tensor:
    """The factor takes the tensors' dtype, and does not widen it."""
    if x.dtype.is_inexact or a.dtype.is_inexact or b.dtype.is_inexact:
        return wt.addcmul(x, a, b, value=value)
    dtype = common_dtype([each._value() for each in (x, a, b)])
    return wt.addcmul(x, a, b, value=as_element(int(value), dtype))


@implements("heaviside")
@fuse
def _heaviside(x: Tensor, at_zero: Tensor) -> Tensor:
    return wt.where(x == 0, at_zero, (x > 0).to(x.dtype))


@implements("isposinf")
def _isposinf(x: Tensor) -> Tensor:
    return x == math.inf


@implements("isneginf")
def _isneginf(x: Tensor) -> Tensor:
    return x == -math.inf


@implements("fmax")
@fuse
def _fmax(a: Tensor, b: Tensor) -> Tensor:
    return wt.where(a.isnan(), b, wt.where(b.isnan(), a, wt.maximum(a, b)))


@implements("fmin")
@fuse
def _fmin(a: Tensor, b: Tensor) -> Tensor:
    return wt.where(a.isnan(), b, wt.where(b.isnan(), a, wt.minimum(a, b)))


@implements("gcd")
@fuse
def _gcd(a: Tensor, b: Tensor) -> Tensor:
    if (dtype := common_dtype([a._value(), b._value()])).category != INTEGER:
        raise TypeError(f"needs integers, not {dtype.name}")
    return wrap(ew.apply("gcd", a.to(dtype)._value(), b.to(dtype)._value()))


@implements("lcm")
@fuse
def _lcm(a: Tensor, b: Tensor) -> Tensor:
    divisor = _gcd(a, b)
    return (a.to(divisor.dtype) // wt.where(divisor == 0, 1, divisor) * b).abs()


@implements("frexp")
@fuse
def _frexp(x: Tensor) -> tuple[Tensor, Tensor]:
    """It works on the bits, since a driver may take a denormal for 0."""
    wide = widened(floats(x))
    integers, bias, digits = FLOAT_FORMATS[wide.dtype]
    bits = wide.view(integers)
    size = bits & integers.highest
    # A denormal is its bits as a whole number, times the smallest denormal.
    is_denormal = size < 1 << digits
    normal = wt.where(is_denormal, size.to(wide.dtype).view(integers), size)
    power = (normal >> digits) - (bias - 1) - is_denormal * (bias + digits - 1)
    fraction = (bits ^ size) | (bias - 1) << digits | (normal & (1 << digits) - 1)
    is_special = (size == 0) | (size >> digits > 2 * bias)
    fraction = wt.where(is_special, bits, fraction).view(wide.dtype)
    return fraction.to(x.dtype), wt.where(is_special, 0, power).int()


@implements("_amp_update_scale_.default")
def _next_loss_scale(
    scale: Tensor, streak: Tensor, found_inf: Tensor, growth: float, backoff: float, interval: int
) -> Tensor:
    has_failed = found_inf.reshape(()) != 0
    is_due = ~has_failed & (streak + 1 == interval)
    streak.copy_(wt.where(has_failed | is_due, 0, streak + 1))
    grown = wt.where(is_due & (scale * growth).isfinite(), scale * growth, scale)
    return wt.where(has_failed, scale * backoff, grown)


@implements("logspace", takes_dtype=True)
def _logspace(start: Any, end: Any, steps: int, base: float, dtype: wt.dtype) -> Tensor:
    return wt.logspace(start, end, steps, base, dtype=dtype)
