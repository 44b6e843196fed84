"""Signs, rounding, tests and other simple functions of one tensor."""

from __future__ import annotations

import builtins
from typing import TYPE_CHECKING, Self

from wgtensor.cells.base import TensorBase, wrap
from wgtensor.cells.cell import write_lock
from wgtensor.core.lazy import fused
from wgtensor.core.value import Value
from wgtensor.dtypes import bool_, float32
from wgtensor.errors import error, named
from wgtensor.ops.arguments import (
    TensorLike,
    as_float,
    as_scalar,
    int_of,
    only_real,
    promoted,
    tensor_of,
    value_as,
    value_of,
)
from wgtensor.ops.declaration import op
from wgtensor.ops.limits import finfo
from wgtensor.primitives import elementwise as ew

if TYPE_CHECKING:
    from wgtensor.tensor import Tensor


def _numeric(input: TensorLike) -> Value:
    value = value_of(input)
    if value.dtype is bool_:
        raise error(TypeError, "needs numbers, not bool")
    return value


def _rounded(function: str, input: TensorLike) -> Tensor:
    value = _numeric(input)
    return wrap(ew.apply(function, value) if value.dtype.is_inexact else value)


@op(method=True, operator="abs")
def abs(input: TensorLike) -> Tensor:
    """The absolute value.

    >>> wt.abs([-3, 2])
    tensor([3, 2])
    """
    return wrap(ew.absolute(_numeric(input)))


@op(method=True, in_place=True, operator="neg")
def neg(input: TensorLike) -> Tensor:
    """`-x`.

    >>> wt.neg([-3, 2])
    tensor([ 3, -2])
    """
    x = _numeric(input)
    return wrap(ew.apply("neg", x))


@op(method=True, in_place=True)
def relu(input: TensorLike) -> Tensor:
    """`max(x, 0)`.

    >>> wt.relu([-3, 2])
    tensor([0, 2])
    """
    return wrap(ew.apply("relu", _numeric(input)))


@op(method=True, in_place=True)
def floor(input: TensorLike) -> Tensor:
    """Round down.

    >>> wt.floor([-1.5, 1.5])
    tensor([-2.,  1.])
    """
    return _rounded("floor", input)


@op(method=True, in_place=True)
def ceil(input: TensorLike) -> Tensor:
    """Round up.

    >>> wt.ceil([-1.5, 1.5])
    tensor([-1.,  2.])
    """
    return _rounded("ceil", input)


@op(method=True, in_place=True)
def trunc(input: TensorLike) -> Tensor:
    """Round towards 0.

    >>> wt.trunc([-1.5, 1.5])
    tensor([-1.,  1.])
    """
    return _rounded("trunc", input)


@op(method=True)
def isnan(input: TensorLike) -> Tensor:
    """Whether each element is NaN.

    >>> wt.isnan([wt.nan, wt.inf])
    tensor([ True, False])
    """
    return wrap(ew.apply("isnan", as_float(input), dtype=bool_))


@op(method=True)
def isinf(input: TensorLike) -> Tensor:
    """Whether each element is infinite.

    >>> wt.isinf([wt.nan, -wt.inf])
    tensor([False,  True])
    """
    return wrap(ew.apply("isinf", as_float(input), dtype=bool_))


@op(method=True)
def isfinite(input: TensorLike) -> Tensor:
    """Whether each element is neither NaN nor infinite.

    >>> wt.isfinite([1.0, wt.inf])
    tensor([ True, False])
    """
    return wrap(ew.apply("isfinite", as_float(input), dtype=bool_))


@op(method=True)
def signbit(input: TensorLike) -> Tensor:
    """Whether each element's sign is negative, as that of -0.0 is.

    >>> wt.signbit([0.0, -0.0])
    tensor([False,  True])
    """
    return wrap(ew.apply("signbit", as_float(input), dtype=bool_))


@op(method=True, in_place=True)
def round(input: TensorLike, *, decimals: int = 0) -> Tensor:
    """Round to the nearest, and halves to the even neighbour.

    >>> wt.round([0.5, 1.5, 2.6])
    tensor([0., 2., 3.])
    """
    value, decimals = only_real(_numeric(input)), int_of(decimals, "decimals")
    if not decimals:
        return wrap(ew.apply("round", value) if value.dtype.is_floating_point else value)
    if not value.dtype.is_floating_point:
        raise error(TypeError, f"decimals needs floats, not {value.dtype.name}")
    # A negative power of ten is no exact float, so the positive one divides.
    steps = ("mul", "div") if decimals > 0 else ("div", "mul")
    return wrap(_rounded_at(value, float(f"1e{builtins.abs(decimals)}"), *steps))


@fused
def _rounded_at(value: Value, scale: float, there: str, back: str) -> Value:
    """A float that overflows when it is scaled has no digit that small to lose."""
    x = ew.widened(value)
    whole = ew.apply("round", ew.apply(there, x, scale))
    rounded = ew.where(ew.eq(whole, 0), whole, ew.apply(back, whole, scale))
    fits = ew.apply("isfinite", whole, dtype=bool_)
    return ew.cast(ew.where(fits, rounded, x), value.dtype)


@op(method=True, in_place=True)
def sign(input: TensorLike) -> Tensor:
    """-1, 0 or 1.

    >>> wt.sign([-3, 0, 2])
    tensor([-1,  0,  1])
    """
    value = value_of(input)
    return wrap(value if value.dtype is bool_ else ew.apply("sign", value))


@op(method=True, in_place=True)
def frac(input: TensorLike) -> Tensor:
    """The fractional part, with the input's sign.

    >>> wt.frac([1.25, -1.25])
    tensor([ 0.25, -0.25])
    """
    return wrap(ew.apply("fmod", as_float(input), 1))


@op(method=True, in_place=True)
def reciprocal(input: TensorLike) -> Tensor:
    """`1 / input`.

    >>> wt.reciprocal([2, 4])
    tensor([0.5 , 0.25])
    """
    return wrap(ew.div(1, as_float(input)))


@op(method=True, in_place=True)
def square(input: TensorLike) -> Tensor:
    """`input * input`.

    >>> wt.square([-3, 2])
    tensor([9, 4])
    """
    value, _ = promoted(input, 0)
    return wrap(ew.apply("mul", value, value))


@op(method=True, in_place=True)
def nan_to_num(
    input: TensorLike,
    nan: float | None = 0.0,
    posinf: float | None = None,
    neginf: float | None = None,
) -> Tensor:
    """Replace NaN, and infinities, which by default become the largest finite numbers.

    >>> wt.nan_to_num([wt.nan, wt.inf], posinf=9.0)
    tensor([0., 9.])
    """
    value = value_of(input)
    is_float = value.dtype.is_inexact
    limits = finfo(value.dtype.real if is_float else float32)
    high, low = limits.max if posinf is None else posinf, limits.min if neginf is None else neginf
    if any(as_scalar(each) is None for each in (nan or 0.0, high, low)):
        raise error(TypeError, "nan, posinf and neginf must be Python numbers")
    return wrap(_made_finite(value, nan or 0.0, high, low) if is_float else value)


@fused
def _made_finite(x: Value, nan: float, high: float, low: float) -> Value:
    if x.dtype.is_complex:
        parts = ew.real(x), ew.imag(x)
        return ew.make_complex(*[_made_finite(part, nan, high, low) for part in parts])
    bounded = ew.where(ew.eq(x, float("inf")), high, ew.where(ew.eq(x, float("-inf")), low, x))
    return ew.where(ew.ne(x, x), nan, bounded)


@op(method=True, in_place=True)
def logical_not(input: TensorLike) -> Tensor:
    """Whether each element is 0.

    >>> wt.logical_not([0, 7]).tolist()
    [True, False]
    """
    return wrap(ew.logical_not(value_as(input, bool_)))


@op(method=True, in_place=True, operator="invert")
def bitwise_not(input: TensorLike) -> Tensor:
    """`~input`.

    >>> wt.bitwise_not([0, 7])
    tensor([-1, -8])
    """
    value = value_of(input)
    if value.dtype.is_inexact:
        raise error(TypeError, f"needs integers or bool, not {value.dtype.name}")
    return wrap(ew.apply("logical_not" if value.dtype is bool_ else "bitwise_not", value))


class UnaryMethods(TensorBase):
    __slots__ = ()

    @named
    def abs_(self) -> Self:
        """The in-place form of `abs`, for real numbers.

        >>> wt.tensor([-3, 2]).abs_()
        tensor([3, 2])
        """
        with write_lock:
            self._require_writable()
            self._assign(ew.absolute(only_real(_numeric(tensor_of(self)))))
        return self

    @named
    def __pos__(self) -> Tensor:
        return wrap(self._value())
