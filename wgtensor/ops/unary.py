"""Elementwise functions of one tensor."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING, Any

from wgtensor.cells.base import TensorBase, wrap
from wgtensor.core.fused import fused
from wgtensor.core.value import Value
from wgtensor.dtypes import bool_, float32
from wgtensor.errors import error
from wgtensor.ops.arguments import TensorLike, int_of, promoted, value_as, value_of
from wgtensor.ops.inplace import inplace, named
from wgtensor.primitives import elementwise as ew

if TYPE_CHECKING:
    from wgtensor.tensor import Tensor

__all__ = [
    "abs",
    "acos",
    "asin",
    "atan",
    "bitwise_not",
    "ceil",
    "cos",
    "cosh",
    "erf",
    "erfc",
    "exp",
    "exp2",
    "expm1",
    "floor",
    "frac",
    "isfinite",
    "isinf",
    "isnan",
    "log",
    "log1p",
    "log2",
    "log10",
    "logical_not",
    "nan_to_num",
    "neg",
    "reciprocal",
    "relu",
    "round",
    "rsqrt",
    "sigmoid",
    "sign",
    "signbit",
    "sin",
    "sinh",
    "sqrt",
    "square",
    "tan",
    "tanh",
    "trunc",
]

FLOAT_MAX = 3.4028234663852886e38

Unary = Callable[[Any], "Tensor"]


def _numeric(input: TensorLike) -> Value:
    value = value_of(input)
    if value.dtype is bool_:
        raise error(TypeError, "needs float32 or int32, not bool")
    return value


def _of_floats(name: str, doc: str) -> Unary:
    def op(input: TensorLike) -> Tensor:
        return wrap(ew.apply(name, value_as(input, float32)))

    return named(op, name, doc)


def _of_numbers(name: str, doc: str) -> Unary:
    def op(input: TensorLike) -> Tensor:
        return wrap(ew.apply(name, _numeric(input)))

    return named(op, name, doc)


def _rounding(name: str, doc: str) -> Unary:
    def op(input: TensorLike) -> Tensor:
        value = _numeric(input)
        return wrap(ew.apply(name, value) if value.dtype is float32 else value)

    return named(op, name, doc)


def _test(name: str, doc: str) -> Unary:
    def op(input: TensorLike) -> Tensor:
        return wrap(ew.apply(name, value_as(input, float32), dtype=bool_))

    return named(op, name, doc)


exp = _of_floats("exp", "e to the power of each element.")
exp2 = _of_floats("exp2", "2 to the power of each element.")
expm1 = _of_floats("expm1", "`exp(x) - 1`, accurate near 0.")
log = _of_floats("log", "The natural logarithm.")
log2 = _of_floats("log2", "The logarithm to base 2.")
log10 = _of_floats("log10", "The logarithm to base 10.")
log1p = _of_floats("log1p", "`log(1 + x)`, accurate near 0.")
sqrt = _of_floats("sqrt", "The square root.")
rsqrt = _of_floats("rsqrt", "`1 / sqrt(x)`.")
sigmoid = _of_floats("sigmoid", "`1 / (1 + exp(-x))`.")
tanh = _of_floats("tanh", "The hyperbolic tangent.")
sinh = _of_floats("sinh", "The hyperbolic sine.")
cosh = _of_floats("cosh", "The hyperbolic cosine.")
erf = _of_floats("erf", "The error function.")
erfc = _of_floats("erfc", "`1 - erf(x)`, accurate for large x.")
sin = _of_floats("sin", "The sine.")
cos = _of_floats("cos", "The cosine.")
tan = _of_floats("tan", "The tangent.")
asin = _of_floats("asin", "The inverse sine.")
acos = _of_floats("acos", "The inverse cosine.")
atan = _of_floats("atan", "The inverse tangent.")
abs = _of_numbers("abs", "The absolute value.")
neg = _of_numbers("neg", "`-x`.")
sign = _of_numbers("sign", "-1, 0 or 1.")
relu = _of_numbers("relu", "`max(x, 0)`.")
floor = _rounding("floor", "Round down.")
ceil = _rounding("ceil", "Round up.")
trunc = _rounding("trunc", "Round towards 0.")
isnan = _test("isnan", "Whether each element is NaN.")
isinf = _test("isinf", "Whether each element is infinite.")
isfinite = _test("isfinite", "Whether each element is neither NaN nor infinite.")
signbit = _test("signbit", "Whether each element's sign is negative, as that of -0.0 is.")


def round(input: TensorLike, *, decimals: int = 0) -> Tensor:
    """Round to the nearest, and halves to the even neighbour."""
    value, scale = _numeric(input), 10.0 ** int_of(decimals, "decimals")
    if not decimals:
        return wrap(ew.apply("round", value) if value.dtype is float32 else value)
    if value.dtype is not float32:
        raise error(TypeError, "decimals needs float32, not int32")
    return wrap(ew.div(ew.apply("round", ew.mul(value, scale)), scale))


def frac(input: TensorLike) -> Tensor:
    return wrap(ew.apply("fmod", value_as(input, float32), 1))


def reciprocal(input: TensorLike) -> Tensor:
    return wrap(ew.div(1, value_as(input, float32)))


def square(input: TensorLike) -> Tensor:
    value, _ = promoted(input, 0)
    return wrap(ew.mul(value, value))


def nan_to_num(
    input: TensorLike,
    nan: float | None = 0.0,
    posinf: float | None = None,
    neginf: float | None = None,
) -> Tensor:
    value = value_of(input)
    high, low = FLOAT_MAX if posinf is None else posinf, -FLOAT_MAX if neginf is None else neginf
    return wrap(_made_finite(value, nan or 0.0, high, low) if value.dtype is float32 else value)


@fused
def _made_finite(x: Value, nan: float, high: float, low: float) -> Value:
    bounded = ew.where(ew.eq(x, float("inf")), high, ew.where(ew.eq(x, float("-inf")), low, x))
    return ew.where(ew.ne(x, x), nan, bounded)


def logical_not(input: TensorLike) -> Tensor:
    return wrap(ew.logical_not(value_as(input, bool_)))


def bitwise_not(input: TensorLike) -> Tensor:
    value = value_of(input)
    if value.dtype is float32:
        raise error(TypeError, "needs int32 or bool, not float32")
    return wrap(ew.apply("logical_not" if value.dtype is bool_ else "bitwise_not", value))


class UnaryMethods(TensorBase):
    __slots__ = ()

    abs = abs
    abs_ = inplace(abs)
    acos = acos
    acos_ = inplace(acos)
    asin = asin
    asin_ = inplace(asin)
    atan = atan
    atan_ = inplace(atan)
    bitwise_not = bitwise_not
    bitwise_not_ = inplace(bitwise_not)
    ceil = ceil
    ceil_ = inplace(ceil)
    cos = cos
    cos_ = inplace(cos)
    cosh = cosh
    cosh_ = inplace(cosh)
    erf = erf
    erf_ = inplace(erf)
    erfc = erfc
    erfc_ = inplace(erfc)
    exp = exp
    exp_ = inplace(exp)
    exp2 = exp2
    exp2_ = inplace(exp2)
    expm1 = expm1
    expm1_ = inplace(expm1)
    floor = floor
    floor_ = inplace(floor)
    frac = frac
    frac_ = inplace(frac)
    isfinite = isfinite
    isinf = isinf
    isnan = isnan
    log = log
    log_ = inplace(log)
    log10 = log10
    log10_ = inplace(log10)
    log1p = log1p
    log1p_ = inplace(log1p)
    log2 = log2
    log2_ = inplace(log2)
    logical_not = logical_not
    logical_not_ = inplace(logical_not)
    nan_to_num = nan_to_num
    nan_to_num_ = inplace(nan_to_num)
    neg = neg
    neg_ = inplace(neg)
    reciprocal = reciprocal
    reciprocal_ = inplace(reciprocal)
    relu = relu
    relu_ = inplace(relu)
    round = round
    round_ = inplace(round)
    rsqrt = rsqrt
    rsqrt_ = inplace(rsqrt)
    sigmoid = sigmoid
    sigmoid_ = inplace(sigmoid)
    sign = sign
    sign_ = inplace(sign)
    signbit = signbit
    sin = sin
    sin_ = inplace(sin)
    sinh = sinh
    sinh_ = inplace(sinh)
    sqrt = sqrt
    sqrt_ = inplace(sqrt)
    square = square
    square_ = inplace(square)
    tan = tan
    tan_ = inplace(tan)
    tanh = tanh
    tanh_ = inplace(tanh)
    trunc = trunc
    trunc_ = inplace(trunc)
    __neg__ = neg
    __abs__ = abs
    __invert__ = bitwise_not

    def __pos__(self) -> Tensor:
        return wrap(self._value())
