"""Arithmetic between tensors, with broadcasting and type promotion."""

from __future__ import annotations

from typing import TYPE_CHECKING

from wgtensor.cells.base import TensorBase, wrap
from wgtensor.core.lazy import fused
from wgtensor.core.value import Value
from wgtensor.dtypes import (
    INTEGER,
    DType,
    Number,
    bool_,
    float32,
    float64,
    int32,
    int64,
    scalar_dtype,
)
from wgtensor.errors import error
from wgtensor.kernels.array import Array
from wgtensor.kernels.transfer import holds_zero
from wgtensor.ops.arguments import (
    TensorLike,
    as_scalar,
    one_of,
    only_real,
    part_dtype,
    promoted,
    tensor_of,
    value_as,
    value_of,
)
from wgtensor.ops.declaration import op
from wgtensor.ops.halves import in_float32
from wgtensor.ops.indexing.checks import require
from wgtensor.primitives import elementwise as ew
from wgtensor.primitives import sparse

if TYPE_CHECKING:
    from wgtensor.tensor import Tensor

_BY_ZERO = "integer division by zero"
_SMALL_POWERS = (*range(-8, 0), *range(1, 9))


def _has_wide_scale(*operands: TensorLike) -> bool:
    """A 0-d float, such as a loss scale, does not widen a half, but may be beyond its range."""
    return any(isinstance(x, TensorBase) and x._dtype in (float32, float64) for x in operands)


def _scaled_in_float32(function: str, input: TensorLike, other: TensorLike, dtype: DType) -> Tensor:
    a, b = (sparse.cast(value_of(x), float32) for x in (input, other))
    return wrap(sparse.cast(sparse.scaled(function, a, b), dtype))


@op(method=True, in_place=True, operator="mul")
def mul(input: TensorLike, other: TensorLike) -> Tensor:
    """`input * other`.

    >>> wt.mul([1, 2], 3)
    tensor([3, 6])
    """
    a, b = promoted(input, other, wide=True)
    if a.dtype.is_half and _has_wide_scale(input, other):
        return _scaled_in_float32("mul", input, other, a.dtype)
    if type(a) is sparse.SparseRows or type(b) is sparse.SparseRows:
        return wrap(sparse.scaled("mul", a, b))
    return wrap(ew.apply("mul", a, b))


def _division(function: str, input: TensorLike, other: TensorLike) -> Tensor:
    """A rounded quotient or a remainder. Integers have no infinity or NaN to give for a 0."""
    divisor = tensor_of(other) if as_scalar(other) is None else other
    a, b = promoted(input, divisor, at_least=int32)
    if not b.dtype.is_inexact and 0 not in ew.broadcast_shapes(a.shape, b.shape):
        # What the host knows of an upload does not pass through a conversion, so both are asked.
        if _holds_zero(b) or _holds_zero(value_of(divisor)):
            raise error(ZeroDivisionError, _BY_ZERO)
        if _holds_zero(b) is None:
            require(_is_not_zero(b), _BY_ZERO, ZeroDivisionError)
    return wrap(ew.apply(function, a, b))


def _holds_zero(x: Value) -> bool | None:
    return holds_zero(x) if isinstance(x, Array) else None


@fused
def _is_not_zero(x: Value) -> Value:
    return ew.cast(ew.ne(x, 0), int32)


@op(method=True, in_place=True, operator="floordiv")
def floor_divide(input: TensorLike, other: TensorLike) -> Tensor:
    """`input // other`. Integer division by 0 is reported as a bad index is.

    >>> wt.floor_divide([7, -7], 2)
    tensor([ 3, -4])
    """
    return div(input, other, rounding_mode="floor")


@op(method=True, in_place=True, operator="mod")
def remainder(input: TensorLike, other: TensorLike) -> Tensor:
    """`input % other`, with the sign of `other`.

    >>> wt.remainder([-1, -7, 9], 5)
    tensor([4, 3, 4])
    """
    return _division("remainder", input, other)


@op(method=True, in_place=True)
def fmod(input: TensorLike, other: TensorLike) -> Tensor:
    """The remainder with the sign of `input`.

    >>> wt.fmod([-1, -7, 9], 5)
    tensor([-1, -2,  4])
    """
    return _division("fmod", input, other)


@op(method=True)
def maximum(input: TensorLike, other: TensorLike) -> Tensor:
    """The larger of each pair. NaN wins.

    >>> wt.maximum([1, 5], [3, 2])
    tensor([3, 5])
    """
    return wrap(ew.apply("maximum", *promoted(input, other)))


@op(method=True)
def minimum(input: TensorLike, other: TensorLike) -> Tensor:
    """The smaller of each pair. NaN wins.

    >>> wt.minimum([1, 5], [3, 2])
    tensor([1, 2])
    """
    return wrap(ew.apply("minimum", *promoted(input, other)))


@op(method=True, in_place=True)
def atan2(input: TensorLike, other: TensorLike) -> Tensor:
    """The angle of the point (`other`, `input`).

    >>> wt.atan2(1.0, -1.0)
    tensor(2.3562)
    """
    return wrap(ew.apply("atan2", *promoted(input, other, at_least=float32)))


@op(method=True, in_place=True)
def copysign(input: TensorLike, other: TensorLike) -> Tensor:
    """The size of `input` with the sign of `other`.

    >>> wt.copysign([1.0, -2.0], [-1.0, 1.0])
    tensor([-1.,  2.])
    """
    return wrap(ew.apply("copysign", *promoted(input, other, at_least=float32)))


@op(method=True, in_place=True)
def hypot(input: TensorLike, other: TensorLike) -> Tensor:
    """`sqrt(input ** 2 + other ** 2)`, without overflow.

    >>> wt.hypot(3.0, 4.0)
    tensor(5.)
    """
    return wrap(ew.apply("hypot", *promoted(input, other, at_least=float32)))


@op(method=True, in_place=True)
def nextafter(input: TensorLike, other: TensorLike) -> Tensor:
    """The next float32 or float64 after `input`, in the direction of `other`.

    >>> wt.nextafter(1.0, 2.0).item() == 1 + 2**-23
    True
    """
    start, toward = promoted(input, other, at_least=float32)
    part_dtype(start.dtype)
    return wrap(ew.apply("nextafter", start, toward))


@op(method=True)
def logaddexp(input: TensorLike, other: TensorLike) -> Tensor:
    """`log(exp(input) + exp(other))`, without overflow.

    >>> wt.logaddexp(0.0, 0.0)
    tensor(0.6931)
    """
    return wrap(ew.apply("logaddexp", *promoted(input, other, at_least=float32)))


@fused
def _scaled(function: str, a: Value, b: Value, alpha: Value) -> Value:
    if a.dtype.is_half:
        return ew.cast(ew.apply(function, ew.widened(a), ew.mul(ew.widened(b), alpha)), a.dtype)
    return ew.apply(function, a, ew.mul(b, ew.cast(alpha, a.dtype)))


def _sum(function: str, input: TensorLike, other: TensorLike, alpha: Number) -> Tensor:
    a, b = promoted(input, other, wide=True)
    if function == "sub" and a.dtype is bool_:
        raise error(TypeError, "cannot subtract bool tensors; use ^ or logical_xor")
    if as_scalar(alpha) == 1:
        return wrap(ew.apply(function, a, b))
    number = as_scalar(alpha)
    scale = tensor_of(alpha) if number is None else number
    kind = (scale.dtype if number is None else scalar_dtype(number)).category
    if kind > max(a.dtype.category, INTEGER):
        wanted = "real" if a.dtype.is_floating_point else "an int"
        raise error(TypeError, f"alpha must be {wanted} for {a.dtype.name} tensors, not {alpha}")
    factor = value_as(scale, a.dtype.compute if a.dtype.is_inexact else int64)
    return wrap(_scaled(function, a, b, ew.cast(factor, a.dtype.compute)))


@op(method=True, in_place=True, operator="add")
def add(input: TensorLike, other: TensorLike, *, alpha: Number = 1) -> Tensor:
    """`input + alpha * other`.

    >>> wt.add([1, 2], [10, 20], alpha=2)
    tensor([21, 42])
    """
    if type(alpha) is int and alpha == 1:  # The hot path of eager mode.
        a, b = promoted(input, other, wide=True)
        return wrap(ew.apply("add", a, b))
    return _sum("add", input, other, alpha)


@op(method=True, in_place=True, operator="sub")
def sub(input: TensorLike, other: TensorLike, *, alpha: Number = 1) -> Tensor:
    """`input - alpha * other`.

    >>> wt.sub([1, 2], 10)
    tensor([-9, -8])
    """
    return _sum("sub", input, other, alpha)


@op(method=True, in_place=True, operator="truediv")
def div(input: TensorLike, other: TensorLike, *, rounding_mode: str | None = None) -> Tensor:
    """`input / other`. Integers give float32, unless `rounding_mode` is "floor" or "trunc".

    >>> wt.div([7, -7], 2, rounding_mode="trunc")
    tensor([ 3, -3])
    """
    if rounding_mode is None:
        a, b = promoted(input, other, at_least=float32, wide=True)
        if a.dtype.is_half and _has_wide_scale(input, other):
            return _scaled_in_float32("div", input, other, a.dtype)
        return wrap(sparse.scaled("div", a, b))
    one_of(rounding_mode, "rounding_mode", (None, "floor", "trunc"))
    return _division(f"{rounding_mode}_divide", input, other)


@op(method=True, in_place=True)
def true_divide(input: TensorLike, other: TensorLike) -> Tensor:
    """`input / other`. Integers give float32.

    >>> wt.true_divide([7, -7], 2)
    tensor([ 3.5, -3.5])
    """
    return div(input, other)


@op(method=True, in_place=True, operator="pow")
def pow(input: TensorLike, exponent: TensorLike) -> Tensor:
    """`input ** exponent`.

    >>> wt.pow([-3, -2, 0], [2, 3, 0])
    tensor([ 9, -8,  1])
    """
    base, power = promoted(input, exponent, at_least=int32, wide=True)
    scalar = as_scalar(exponent)
    if scalar is not None and not base.dtype.is_inexact and scalar < 0:
        raise error(ValueError, f"integers cannot be raised to the negative power {scalar}")
    if scalar == 2:
        return wrap(ew.apply("mul", base, base))
    if scalar in (0.5, -0.5):
        return wrap(ew.apply("sqrt" if scalar == 0.5 else "rsqrt", base))
    if base.dtype.is_complex and scalar in _SMALL_POWERS:
        return wrap(_multiplied_out(base, _SMALL_POWERS[_SMALL_POWERS.index(scalar)]))
    return wrap(ew.apply("pow", base, power))


@fused
def _multiplied_out(base: Value, count: int) -> Value:
    """Through a logarithm, `1j ** 3` would not be exactly `-1j`."""
    if count < 0:
        return _multiplied_out(ew.div(1, base), -count)
    if count == 1:
        return base
    half = _multiplied_out(base, count // 2)
    square = ew.mul(half, half)
    return ew.mul(square, base) if count % 2 else square


@op(method=True, in_place=True)
def clamp(
    input: TensorLike, min: TensorLike | None = None, max: TensorLike | None = None
) -> Tensor:
    """Limit each element to a range. At a bound, the gradient goes to the input.

    >>> wt.clamp([-5, 1, 5], 0, 3)
    tensor([0, 1, 3])
    """
    if min is None and max is None:
        raise error(ValueError, "needs min, max or both")
    x, *bounds = promoted(input, *[bound for bound in (min, max) if bound is not None])
    return wrap(
        _clamped(x, None if min is None else bounds[0], None if max is None else bounds[-1])
    )


@fused
def _clamped(x: Value, low: Value | None, high: Value | None) -> Value:
    if low is not None:
        x = ew.where(ew.logical_or(ew.lt(x, low), ew.ne(low, low)), low, x)
    if high is not None:
        x = ew.where(ew.logical_or(ew.lt(high, x), ew.ne(high, high)), high, x)
    return x


@op(method=True, in_place=True)
def clip(input: TensorLike, min: TensorLike | None = None, max: TensorLike | None = None) -> Tensor:
    """Another name for `clamp`.

    >>> wt.clip([-5, 1, 5], 0, 3)
    tensor([0, 1, 3])
    """
    return clamp(input, min, max)


@op(method=True, in_place=True)
def clamp_min(input: TensorLike, min: TensorLike) -> Tensor:
    """Raise each element to at least `min`.

    >>> wt.clamp_min([-5, 1], 0)
    tensor([0, 1])
    """
    return clamp(input, min=min)


@op(method=True, in_place=True)
def clamp_max(input: TensorLike, max: TensorLike) -> Tensor:
    """Lower each element to at most `max`.

    >>> wt.clamp_max([-5, 1], 0)
    tensor([-5,  0])
    """
    return clamp(input, max=max)


@op(method=True, in_place=True)
@in_float32
def xlogy(input: TensorLike, other: TensorLike) -> Tensor:
    """`input * log(other)`, but 0 where `input` is 0.

    >>> wt.xlogy([0.0, 2.0], [0.0, 1.0])
    tensor([0., 0.])
    """
    return wrap(_times_log(*map(only_real, promoted(input, other, at_least=float32))))


@fused
def _times_log(x: Value, y: Value) -> Value:
    vanishes = ew.logical_and(ew.eq(x, 0), ew.logical_or(ew.le(y, 0), ew.eq(y, float("inf"))))
    return ew.mul(x, ew.log(ew.where(vanishes, 1, y)))


@op(method=True, in_place=True)
@in_float32
def lerp(input: TensorLike, end: TensorLike, weight: TensorLike) -> Tensor:
    """`input + weight * (end - input)`, exact at both ends.

    >>> wt.lerp([0.0, 10.0], [4.0, 2.0], 0.25)
    tensor([1., 8.])
    """
    return wrap(_interpolated(*promoted(input, end, weight, at_least=float32)))


@fused
def _interpolated(start: Value, end: Value, weight: Value) -> Value:
    near = ew.lt(ew.real(weight), 0.5)
    half_gap = ew.sub(ew.mul(end, 0.5), ew.mul(start, 0.5))  # The whole one could overflow.
    step = ew.mul(ew.mul(ew.where(near, weight, ew.sub(weight, 1)), 2), half_gap)
    return ew.add(ew.where(near, start, end), step)


@fused
def _plus_scaled(function: str, x: Value, a: Value, b: Value, scale: Value) -> Value:
    return ew.add(x, ew.apply(function, ew.mul(scale, a), b))


@op(method=True, in_place=True)
@in_float32
def addcmul(
    input: TensorLike, tensor1: TensorLike, tensor2: TensorLike, *, value: Number = 1
) -> Tensor:
    """`input + value * tensor1 * tensor2`.

    >>> wt.addcmul([1, 1], [2, 3], [4, 5], value=10)
    tensor([ 81, 151])
    """
    return wrap(_plus_scaled("mul", *promoted(input, tensor1, tensor2, value)))


@op(method=True, in_place=True)
@in_float32
def addcdiv(
    input: TensorLike, tensor1: TensorLike, tensor2: TensorLike, *, value: Number = 1
) -> Tensor:
    """`input + value * tensor1 / tensor2`.

    >>> wt.addcdiv([1.0, 1.0], [2.0, 3.0], [4.0, 2.0])
    tensor([1.5, 2.5])
    """
    return wrap(_plus_scaled("div", *promoted(input, tensor1, tensor2, value, at_least=float32)))
