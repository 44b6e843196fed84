"""Arithmetic between tensors, with broadcasting and type promotion."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING, Any

from wgtensor.cells.base import TensorBase, wrap
from wgtensor.core.fused import fused
from wgtensor.core.value import Value
from wgtensor.dtypes import DType, Scalar, bool_, float32, int32
from wgtensor.errors import error
from wgtensor.ops.arguments import TensorLike, as_scalar, one_of, promoted
from wgtensor.ops.inplace import inplace, with_example
from wgtensor.primitives import elementwise as ew

if TYPE_CHECKING:
    from wgtensor.tensor import Tensor


Binary = Callable[[Any, Any], "Tensor"]


def _binary(name: str, at_least: DType, doc: str, example: str) -> Binary:
    def op(input: TensorLike, other: TensorLike) -> Tensor:
        return wrap(ew.apply(name, *promoted(input, other, at_least=at_least)))

    return with_example(op, name, doc, example)


def reflected(op: Binary) -> Binary:
    """The operator for a tensor on the right-hand side."""
    return lambda self, other: op(other, self)


mul = _binary("mul", bool_, "`input * other`.", "[1, 2], 3 -> tensor([3, 6])")
floor_divide = _binary(
    "floor_divide",
    int32,
    "`input // other`. Integer division by 0 gives 0.",
    "[7, -7], 2 -> tensor([ 3, -4])",
)
remainder = _binary(
    "remainder",
    int32,
    "`input % other`, with the sign of `other`.",
    "[-1, -7, 9], 5 -> tensor([4, 3, 4])",
)
fmod = _binary(
    "fmod",
    int32,
    "The remainder with the sign of `input`.",
    "[-1, -7, 9], 5 -> tensor([-1, -2,  4])",
)
maximum = _binary(
    "maximum", bool_, "The larger of each pair. NaN wins.", "[1, 5], [3, 2] -> tensor([3, 5])"
)
minimum = _binary(
    "minimum", bool_, "The smaller of each pair. NaN wins.", "[1, 5], [3, 2] -> tensor([1, 2])"
)
atan2 = _binary(
    "atan2", float32, "The angle of the point (`other`, `input`).", "1.0, -1.0 -> tensor(2.3562)"
)
copysign = _binary(
    "copysign",
    float32,
    "The size of `input` with the sign of `other`.",
    "[1.0, -2.0], [-1.0, 1.0] -> tensor([-1.,  2.])",
)
logaddexp = _binary(
    "logaddexp",
    float32,
    "`log(exp(input) + exp(other))`, without overflow.",
    "0.0, 0.0 -> tensor(0.6931)",
)


@fused
def _scaled(function: str, a: Value, b: Value, alpha: Value) -> Value:
    return ew.apply(function, a, ew.mul(b, alpha))


def _sum(function: str, input: TensorLike, other: TensorLike, alpha: Scalar) -> Tensor:
    a, b = promoted(input, other)
    if function == "sub" and a.dtype is bool_:
        raise error(TypeError, "cannot subtract bool tensors; use ^ or logical_xor")
    if as_scalar(alpha) == 1:
        return wrap(ew.apply(function, a, b))
    (scale,) = promoted(alpha, at_least=a.dtype)
    if scale.dtype is float32 and a.dtype is not float32:
        raise error(TypeError, f"alpha must be an int for {a.dtype.name} tensors, not {alpha}")
    return wrap(_scaled(function, a, b, ew.cast(scale, a.dtype)))


def add(input: TensorLike, other: TensorLike, *, alpha: Scalar = 1) -> Tensor:
    """`input + alpha * other`.

    >>> wt.add([1, 2], [10, 20], alpha=2)
    tensor([21, 42])
    """
    return _sum("add", input, other, alpha)


def sub(input: TensorLike, other: TensorLike, *, alpha: Scalar = 1) -> Tensor:
    """`input - alpha * other`.

    >>> wt.sub([1, 2], 10)
    tensor([-9, -8])
    """
    return _sum("sub", input, other, alpha)


def div(input: TensorLike, other: TensorLike, *, rounding_mode: str | None = None) -> Tensor:
    """`input / other`, in float32 unless `rounding_mode` is "floor" or "trunc".

    >>> wt.div([7, -7], 2, rounding_mode="trunc")
    tensor([ 3, -3])
    """
    if rounding_mode is None:
        return wrap(ew.div(*promoted(input, other, at_least=float32)))
    one_of(rounding_mode, "rounding_mode", (None, "floor", "trunc"))
    return wrap(ew.apply(f"{rounding_mode}_divide", *promoted(input, other, at_least=int32)))


def true_divide(input: TensorLike, other: TensorLike) -> Tensor:
    """`input / other`, in float32.

    >>> wt.true_divide([7, -7], 2)
    tensor([ 3.5, -3.5])
    """
    return div(input, other)


def pow(input: TensorLike, exponent: TensorLike) -> Tensor:
    """`input ** exponent`.

    >>> wt.pow([-3, -2, 0], [2, 3, 0])
    tensor([ 9, -8,  1])
    """
    base, power = promoted(input, exponent, at_least=int32)
    scalar = as_scalar(exponent)
    if scalar is not None and scalar < 0 and base.dtype is int32:
        raise error(ValueError, f"integers cannot be raised to the negative power {scalar}")
    if scalar == 2:
        return wrap(ew.mul(base, base))
    if scalar in (0.5, -0.5):
        return wrap(ew.apply("sqrt" if scalar == 0.5 else "rsqrt", base))
    return wrap(ew.apply("pow", base, power))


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


def clip(input: TensorLike, min: TensorLike | None = None, max: TensorLike | None = None) -> Tensor:
    """Another name for `clamp`.

    >>> wt.clip([-5, 1, 5], 0, 3)
    tensor([0, 1, 3])
    """
    return clamp(input, min, max)


def clamp_min(input: TensorLike, min: TensorLike) -> Tensor:
    """Raise each element to at least `min`.

    >>> wt.clamp_min([-5, 1], 0)
    tensor([0, 1])
    """
    return clamp(input, min=min)


def clamp_max(input: TensorLike, max: TensorLike) -> Tensor:
    """Lower each element to at most `max`.

    >>> wt.clamp_max([-5, 1], 0)
    tensor([-5,  0])
    """
    return clamp(input, max=max)


def xlogy(input: TensorLike, other: TensorLike) -> Tensor:
    """`input * log(other)`, but 0 where `input` is 0.

    >>> wt.xlogy([0.0, 2.0], [0.0, 1.0])
    tensor([0., 0.])
    """
    return wrap(_times_log(*promoted(input, other, at_least=float32)))


@fused
def _times_log(x: Value, y: Value) -> Value:
    vanishes = ew.logical_and(ew.eq(x, 0), ew.logical_or(ew.le(y, 0), ew.eq(y, float("inf"))))
    return ew.mul(x, ew.log(ew.where(vanishes, 1, y)))


def lerp(input: TensorLike, end: TensorLike, weight: TensorLike) -> Tensor:
    """`input + weight * (end - input)`, exact at both ends.

    >>> wt.lerp([0.0, 10.0], [4.0, 2.0], 0.25)
    tensor([1., 8.])
    """
    return wrap(_interpolated(*promoted(input, end, weight, at_least=float32)))


@fused
def _interpolated(start: Value, end: Value, weight: Value) -> Value:
    near = ew.lt(weight, 0.5)
    step = ew.mul(ew.where(near, weight, ew.sub(weight, 1)), ew.sub(end, start))
    return ew.add(ew.where(near, start, end), step)


@fused
def _plus_scaled(function: str, x: Value, a: Value, b: Value, scale: Value) -> Value:
    return ew.add(x, ew.apply(function, ew.mul(scale, a), b))


def addcmul(
    input: TensorLike, tensor1: TensorLike, tensor2: TensorLike, *, value: Scalar = 1
) -> Tensor:
    """`input + value * tensor1 * tensor2`.

    >>> wt.addcmul([1, 1], [2, 3], [4, 5], value=10)
    tensor([ 81, 151])
    """
    return wrap(_plus_scaled("mul", *promoted(input, tensor1, tensor2, value)))


def addcdiv(
    input: TensorLike, tensor1: TensorLike, tensor2: TensorLike, *, value: Scalar = 1
) -> Tensor:
    """`input + value * tensor1 / tensor2`.

    >>> wt.addcdiv([1.0, 1.0], [2.0, 3.0], [4.0, 2.0])
    tensor([1.5, 2.5])
    """
    return wrap(_plus_scaled("div", *promoted(input, tensor1, tensor2, value, at_least=float32)))


class ArithmeticMethods(TensorBase):
    __slots__ = ()

    add = add
    add_ = inplace(add)
    addcdiv = addcdiv
    addcdiv_ = inplace(addcdiv)
    addcmul = addcmul
    addcmul_ = inplace(addcmul)
    atan2 = atan2
    atan2_ = inplace(atan2)
    clamp = clamp
    clamp_ = inplace(clamp)
    clamp_max = clamp_max
    clamp_max_ = inplace(clamp_max)
    clamp_min = clamp_min
    clamp_min_ = inplace(clamp_min)
    clip = clip
    clip_ = inplace(clip)
    copysign = copysign
    copysign_ = inplace(copysign)
    div = div
    div_ = inplace(div)
    floor_divide = floor_divide
    floor_divide_ = inplace(floor_divide)
    fmod = fmod
    fmod_ = inplace(fmod)
    lerp = lerp
    lerp_ = inplace(lerp)
    logaddexp = logaddexp
    maximum = maximum
    minimum = minimum
    mul = mul
    mul_ = inplace(mul)
    pow = pow
    pow_ = inplace(pow)
    remainder = remainder
    remainder_ = inplace(remainder)
    sub = sub
    sub_ = inplace(sub)
    true_divide = true_divide
    true_divide_ = inplace(true_divide)
    xlogy = xlogy
    xlogy_ = inplace(xlogy)

    __add__ = add
    __radd__ = reflected(add)
    __iadd__ = add_
    __sub__ = sub
    __rsub__ = reflected(sub)
    __isub__ = sub_
    __mul__ = mul
    __rmul__ = reflected(mul)
    __imul__ = mul_
    __truediv__ = div
    __rtruediv__ = reflected(div)
    __itruediv__ = div_
    __floordiv__ = floor_divide
    __rfloordiv__ = reflected(floor_divide)
    __ifloordiv__ = floor_divide_
    __mod__ = remainder
    __rmod__ = reflected(remainder)
    __imod__ = remainder_
    __pow__ = pow
    __rpow__ = reflected(pow)
    __ipow__ = pow_
