"""Exponentials, logarithms, roots and trigonometry. Integers give float32."""

from __future__ import annotations

from typing import TYPE_CHECKING

from wgtensor.cells.base import wrap
from wgtensor.ops.arguments import TensorLike, as_float, only_real
from wgtensor.ops.declaration import op
from wgtensor.ops.halves import in_float32
from wgtensor.primitives import elementwise as ew

if TYPE_CHECKING:
    from wgtensor.tensor import Tensor


@op(method=True, in_place=True)
def exp(input: TensorLike) -> Tensor:
    """e to the power of each element.

    >>> wt.exp([0.0, 1.0])
    tensor([1.    , 2.7183])
    """
    return wrap(ew.apply("exp", as_float(input)))


@op(method=True, in_place=True)
def exp2(input: TensorLike) -> Tensor:
    """2 to the power of each element.

    >>> wt.exp2([3.0, -1.0])
    tensor([8. , 0.5])
    """
    return wrap(ew.apply("exp2", as_float(input)))


@op(method=True, in_place=True)
def expm1(input: TensorLike) -> Tensor:
    """`exp(x) - 1`, accurate near 0.

    >>> wt.expm1(1.0)
    tensor(1.7183)
    """
    return wrap(ew.apply("expm1", as_float(input)))


@op(method=True, in_place=True)
def log(input: TensorLike) -> Tensor:
    """The natural logarithm.

    >>> wt.log([1.0, 2.0])
    tensor([0.    , 0.6931])
    """
    return wrap(ew.apply("log", as_float(input)))


@op(method=True, in_place=True)
def log2(input: TensorLike) -> Tensor:
    """The logarithm to base 2.

    >>> wt.log2([8.0, 0.5])
    tensor([ 3., -1.])
    """
    return wrap(ew.apply("log2", as_float(input)))


@op(method=True, in_place=True)
def log10(input: TensorLike) -> Tensor:
    """The logarithm to base 10.

    >>> wt.log10([1.0, 2.0])
    tensor([0.   , 0.301])
    """
    return wrap(ew.apply("log10", as_float(input)))


@op(method=True, in_place=True)
def log1p(input: TensorLike) -> Tensor:
    """`log(1 + x)`, accurate near 0.

    >>> wt.log1p(1.0)
    tensor(0.6931)
    """
    return wrap(ew.apply("log1p", as_float(input)))


@op(method=True, in_place=True)
def sqrt(input: TensorLike) -> Tensor:
    """The square root.

    >>> wt.sqrt([4.0, 2.0])
    tensor([2.    , 1.4142])
    """
    return wrap(ew.apply("sqrt", as_float(input)))


@op(method=True, in_place=True)
def rsqrt(input: TensorLike) -> Tensor:
    """`1 / sqrt(x)`.

    >>> wt.rsqrt([4.0, 2.0])
    tensor([0.5   , 0.7071])
    """
    return wrap(ew.apply("rsqrt", as_float(input)))


@op(method=True, in_place=True)
def sigmoid(input: TensorLike) -> Tensor:
    """`1 / (1 + exp(-x))`.

    >>> wt.sigmoid([0.0, 1.0])
    tensor([0.5   , 0.7311])
    """
    return wrap(ew.apply("sigmoid", as_float(input)))


@op(method=True, in_place=True)
def tanh(input: TensorLike) -> Tensor:
    """The hyperbolic tangent.

    >>> wt.tanh([-200.0, 1.0])
    tensor([-1.    ,  0.7616])
    """
    return wrap(ew.apply("tanh", as_float(input)))


@op(method=True, in_place=True)
def sinh(input: TensorLike) -> Tensor:
    """The hyperbolic sine.

    >>> wt.sinh(1.0)
    tensor(1.1752)
    """
    return wrap(ew.apply("sinh", as_float(input)))


@op(method=True, in_place=True)
def cosh(input: TensorLike) -> Tensor:
    """The hyperbolic cosine.

    >>> wt.cosh(1.0)
    tensor(1.5431)
    """
    return wrap(ew.apply("cosh", as_float(input)))


@op(method=True, in_place=True)
def erf(input: TensorLike) -> Tensor:
    """The error function.

    >>> wt.erf(1.0)
    tensor(0.8427)
    """
    return wrap(ew.apply("erf", as_float(input)))


@op(method=True, in_place=True)
def erfc(input: TensorLike) -> Tensor:
    """`1 - erf(x)`, accurate for large x.

    >>> wt.erfc(1.0)
    tensor(0.1573)
    """
    return wrap(ew.apply("erfc", as_float(input)))


@op(method=True, in_place=True)
def sin(input: TensorLike) -> Tensor:
    """The sine.

    >>> wt.sin(1.0)
    tensor(0.8415)
    """
    return wrap(ew.apply("sin", as_float(input)))


@op(method=True, in_place=True)
def cos(input: TensorLike) -> Tensor:
    """The cosine.

    >>> wt.cos(1.0)
    tensor(0.5403)
    """
    return wrap(ew.apply("cos", as_float(input)))


@op(method=True, in_place=True)
def tan(input: TensorLike) -> Tensor:
    """The tangent.

    >>> wt.tan(1.0)
    tensor(1.5574)
    """
    return wrap(ew.apply("tan", as_float(input)))


@op(method=True, in_place=True)
def asin(input: TensorLike) -> Tensor:
    """The inverse sine.

    >>> wt.asin(1.0)
    tensor(1.5708)
    """
    return wrap(ew.apply("asin", as_float(input)))


@op(method=True, in_place=True)
def acos(input: TensorLike) -> Tensor:
    """The inverse cosine.

    >>> wt.acos(-1.0)
    tensor(3.1416)
    """
    return wrap(ew.apply("acos", as_float(input)))


@op(method=True, in_place=True)
def atan(input: TensorLike) -> Tensor:
    """The inverse tangent.

    >>> wt.atan(1.0)
    tensor(0.7854)
    """
    return wrap(ew.apply("atan", as_float(input)))


@op(method=True, in_place=True)
def asinh(input: TensorLike) -> Tensor:
    """The inverse hyperbolic sine.

    >>> wt.asinh(1.0)
    tensor(0.8814)
    """
    return wrap(ew.apply("asinh", as_float(input)))


@op(method=True, in_place=True)
def acosh(input: TensorLike) -> Tensor:
    """The inverse hyperbolic cosine.

    >>> wt.acosh(2.0)
    tensor(1.317)
    """
    return wrap(ew.apply("acosh", as_float(input)))


@op(method=True, in_place=True)
def atanh(input: TensorLike) -> Tensor:
    """The inverse hyperbolic tangent.

    >>> wt.atanh(0.5)
    tensor(0.5493)
    """
    return wrap(ew.apply("atanh", as_float(input)))


@op(method=True, in_place=True)
@in_float32
def logit(input: TensorLike, eps: float | None = None) -> Tensor:
    """The inverse of `sigmoid`. With `eps`, the input is first clamped to [eps, 1 - eps].

    >>> wt.logit([0.5, 1.0]).tolist()
    [0.0, inf]
    """
    chance = wrap(only_real(as_float(input)))
    chance = chance if eps is None else chance.clamp(eps, 1 - eps)
    return log(chance / (1 - chance))
