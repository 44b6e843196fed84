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
from wgtensor.ops.inplace import inplace, with_example
from wgtensor.primitives import elementwise as ew

if TYPE_CHECKING:
    from wgtensor.tensor import Tensor


FLOAT_MAX = 3.4028234663852886e38

Unary = Callable[[Any], "Tensor"]


def _numeric(input: TensorLike) -> Value:
    value = value_of(input)
    if value.dtype is bool_:
        raise error(TypeError, "needs float32 or int32, not bool")
    return value


def _of_floats(name: str, doc: str, example: str) -> Unary:
    def op(input: TensorLike) -> Tensor:
        return wrap(ew.apply(name, value_as(input, float32)))

    return with_example(op, name, doc, example)


def _of_numbers(name: str, doc: str, example: str) -> Unary:
    def op(input: TensorLike) -> Tensor:
        return wrap(ew.apply(name, _numeric(input)))

    return with_example(op, name, doc, example)


def _rounding(name: str, doc: str, example: str) -> Unary:
    def op(input: TensorLike) -> Tensor:
        value = _numeric(input)
        return wrap(ew.apply(name, value) if value.dtype is float32 else value)

    return with_example(op, name, doc, example)


def _test(name: str, doc: str, example: str) -> Unary:
    def op(input: TensorLike) -> Tensor:
        return wrap(ew.apply(name, value_as(input, float32), dtype=bool_))

    return with_example(op, name, doc, example)


exp = _of_floats("exp", "e to the power of each element.", "[0.0, 1.0] -> tensor([1.    , 2.7183])")
exp2 = _of_floats("exp2", "2 to the power of each element.", "[3.0, -1.0] -> tensor([8. , 0.5])")
expm1 = _of_floats("expm1", "`exp(x) - 1`, accurate near 0.", "1.0 -> tensor(1.7183)")
log = _of_floats("log", "The natural logarithm.", "[1.0, 2.0] -> tensor([0.    , 0.6931])")
log2 = _of_floats("log2", "The logarithm to base 2.", "[8.0, 0.5] -> tensor([ 3., -1.])")
log10 = _of_floats("log10", "The logarithm to base 10.", "[1.0, 2.0] -> tensor([0.   , 0.301])")
log1p = _of_floats("log1p", "`log(1 + x)`, accurate near 0.", "1.0 -> tensor(0.6931)")
sqrt = _of_floats("sqrt", "The square root.", "[4.0, 2.0] -> tensor([2.    , 1.4142])")
rsqrt = _of_floats("rsqrt", "`1 / sqrt(x)`.", "[4.0, 2.0] -> tensor([0.5   , 0.7071])")
sigmoid = _of_floats("sigmoid", "`1 / (1 + exp(-x))`.", "[0.0, 1.0] -> tensor([0.5   , 0.7311])")
tanh = _of_floats("tanh", "The hyperbolic tangent.", "[-200.0, 1.0] -> tensor([-1.    ,  0.7616])")
sinh = _of_floats("sinh", "The hyperbolic sine.", "1.0 -> tensor(1.1752)")
cosh = _of_floats("cosh", "The hyperbolic cosine.", "1.0 -> tensor(1.5431)")
erf = _of_floats("erf", "The error function.", "1.0 -> tensor(0.8427)")
erfc = _of_floats("erfc", "`1 - erf(x)`, accurate for large x.", "1.0 -> tensor(0.1573)")
sin = _of_floats("sin", "The sine.", "1.0 -> tensor(0.8415)")
cos = _of_floats("cos", "The cosine.", "1.0 -> tensor(0.5403)")
tan = _of_floats("tan", "The tangent.", "1.0 -> tensor(1.5574)")
asin = _of_floats("asin", "The inverse sine.", "1.0 -> tensor(1.5708)")
acos = _of_floats("acos", "The inverse cosine.", "-1.0 -> tensor(3.1416)")
atan = _of_floats("atan", "The inverse tangent.", "1.0 -> tensor(0.7854)")
abs = _of_numbers("abs", "The absolute value.", "[-3, 2] -> tensor([3, 2])")
neg = _of_numbers("neg", "`-x`.", "[-3, 2] -> tensor([ 3, -2])")
relu = _of_numbers("relu", "`max(x, 0)`.", "[-3, 2] -> tensor([0, 2])")
floor = _rounding("floor", "Round down.", "[-1.5, 1.5] -> tensor([-2.,  1.])")
ceil = _rounding("ceil", "Round up.", "[-1.5, 1.5] -> tensor([-1.,  2.])")
trunc = _rounding("trunc", "Round towards 0.", "[-1.5, 1.5] -> tensor([-1.,  1.])")
isnan = _test("isnan", "Whether each element is NaN.", "[wt.nan, wt.inf] -> tensor([ True, False])")
isinf = _test(
    "isinf", "Whether each element is infinite.", "[wt.nan, -wt.inf] -> tensor([False,  True])"
)
isfinite = _test(
    "isfinite",
    "Whether each element is neither NaN nor infinite.",
    "[1.0, wt.inf] -> tensor([ True, False])",
)
signbit = _test(
    "signbit",
    "Whether each element's sign is negative, as that of -0.0 is.",
    "[0.0, -0.0] -> tensor([False,  True])",
)


def round(input: TensorLike, *, decimals: int = 0) -> Tensor:
    """Round to the nearest, and halves to the even neighbour.

    >>> wt.round([0.5, 1.5, 2.6])
    tensor([0., 2., 3.])
    """
    value, scale = _numeric(input), 10.0 ** int_of(decimals, "decimals")
    if not decimals:
        return wrap(ew.apply("round", value) if value.dtype is float32 else value)
    if value.dtype is not float32:
        raise error(TypeError, "decimals needs float32, not int32")
    return wrap(ew.div(ew.apply("round", ew.mul(value, scale)), scale))


def sign(input: TensorLike) -> Tensor:
    """-1, 0 or 1.

    >>> wt.sign([-3, 0, 2])
    tensor([-1,  0,  1])
    """
    value = value_of(input)
    return wrap(value if value.dtype is bool_ else ew.apply("sign", value))


def logit(input: TensorLike, eps: float | None = None) -> Tensor:
    """The inverse of `sigmoid`. With `eps`, the input is first clamped to [eps, 1 - eps].

    >>> wt.logit([0.5, 1.0]).tolist()
    [0.0, inf]
    """
    chance = wrap(value_as(input, float32))
    chance = chance if eps is None else chance.clamp(eps, 1 - eps)
    return log(chance / (1 - chance))


def frac(input: TensorLike) -> Tensor:
    """The fractional part, with the input's sign.

    >>> wt.frac([1.25, -1.25])
    tensor([ 0.25, -0.25])
    """
    return wrap(ew.apply("fmod", value_as(input, float32), 1))


def reciprocal(input: TensorLike) -> Tensor:
    """`1 / input`.

    >>> wt.reciprocal([2, 4])
    tensor([0.5 , 0.25])
    """
    return wrap(ew.div(1, value_as(input, float32)))


def square(input: TensorLike) -> Tensor:
    """`input * input`.

    >>> wt.square([-3, 2])
    tensor([9, 4])
    """
    value, _ = promoted(input, 0)
    return wrap(ew.mul(value, value))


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
    high, low = FLOAT_MAX if posinf is None else posinf, -FLOAT_MAX if neginf is None else neginf
    return wrap(_made_finite(value, nan or 0.0, high, low) if value.dtype is float32 else value)


@fused
def _made_finite(x: Value, nan: float, high: float, low: float) -> Value:
    bounded = ew.where(ew.eq(x, float("inf")), high, ew.where(ew.eq(x, float("-inf")), low, x))
    return ew.where(ew.ne(x, x), nan, bounded)


def logical_not(input: TensorLike) -> Tensor:
    """Whether each element is 0.

    >>> wt.logical_not([0, 7]).tolist()
    [True, False]
    """
    return wrap(ew.logical_not(value_as(input, bool_)))


def bitwise_not(input: TensorLike) -> Tensor:
    """`~input`.

    >>> wt.bitwise_not([0, 7])
    tensor([-1, -8])
    """
    value = value_of(input)
    if value.dtype is float32:
        raise error(TypeError, "needs int32 or bool, not float32")
    return wrap(ew.apply("logical_not" if value.dtype is bool_ else "bitwise_not", value))


class UnaryMethods(TensorBase):
    __slots__ = ()

    __abs__ = abs
    __invert__ = bitwise_not
    __neg__ = neg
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
    exp2 = exp2
    exp2_ = inplace(exp2)
    exp_ = inplace(exp)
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
    log10 = log10
    log10_ = inplace(log10)
    log1p = log1p
    log1p_ = inplace(log1p)
    log2 = log2
    log2_ = inplace(log2)
    log_ = inplace(log)
    logical_not = logical_not
    logical_not_ = inplace(logical_not)
    logit = logit
    logit_ = inplace(logit)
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

    def __pos__(self) -> Tensor:
        return wrap(self._value())
