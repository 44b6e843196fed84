"""Arithmetic, comparison, logic and the math functions."""

import math

import numpy as np

from tests.ops.rows import ALL, FLOAT, INTEGERS, NUMBERS, Bad, Op, Sample, data, nonzero, positive

MISMATCH = Bad(ValueError, data(3, 4), data(5), mentions=("3, 4", "5"))

erf = np.vectorize(math.erf, otypes=[float])
erfc = np.vectorize(math.erfc, otypes=[float])


def fraction(*shape):
    return data(*shape, low=-0.9, high=0.9)


def probability(*shape):
    return data(*shape, low=0.1, high=0.9)


def logit(p, eps=0):
    p = np.clip(p, eps, 1 - eps)
    return np.log(p / (1 - p))


def unary(name, reference, operand=data, dtypes=NUMBERS, in_place=True, extra=(), **row):
    samples = [Sample(operand(3, 4)), Sample(operand()), Sample(operand(0, 3)), *extra]
    return Op(name, reference, samples, dtypes, in_place=in_place, **row)


def binary(
    name, reference, left=data, right=data, dtypes=NUMBERS, scalar=2, in_place=True, extra=(), **row
):
    samples = [
        Sample(left(3, 4), right(3, 4)),
        Sample(left(2, 1, 4), right(3, 1)),
        Sample(left(3, 4), right()),
        Sample(left(), right()),
        Sample(left(0, 3), right(3)),
        *([] if scalar is None else [Sample(left(3, 4), scalar)]),
        *extra,
    ]
    bad = [MISMATCH, *row.pop("bad", ())]
    return Op(name, reference, samples, dtypes, bad, in_place=in_place, **row)


def ternary(name, reference, last=data, extra=(), **row):
    samples = [
        Sample(data(3, 4), data(3, 4), last(3, 4)),
        Sample(data(3, 4), data(3, 1), last(4)),
        Sample(data(), data(), last()),
        Sample(data(0, 3), data(3), last(3)),
        *extra,
    ]
    bad = [Bad(ValueError, data(3, 4), data(3, 4), data(5))]
    return Op(name, reference, samples, bad=bad, in_place=True, **row)


def divide(a, b, rounding_mode=None):
    if rounding_mode is None:
        return a / b
    return a // b if rounding_mode == "floor" else np.trunc(a / b).astype(np.result_type(a, b))


def clamp(x, min=None, max=None):
    x = x if min is None else np.maximum(x, min)
    return x if max is None else np.minimum(x, max)


def keeping_dtype(function):
    return lambda x: function(x).astype(x.dtype)


def small_exponent(*shape):
    return data(*shape, low=0, high=3)


def compare(name, reference):
    return binary(name, reference, dtypes=ALL, scalar=1)


def bitwise(name, reference):
    floats = Bad(TypeError, data(3, dtype="float32"), data(3), mentions=("float32",))
    return binary(name, reference, dtypes=INTEGERS, scalar=True, bad=[floats])


def sparse(*shape):
    return data(*shape, zeros=math.prod(shape) // 2)


OPS = [
    unary("neg", np.negative),
    unary("abs", np.abs),
    unary("sign", np.sign),
    unary("floor", keeping_dtype(np.floor)),
    unary("ceil", keeping_dtype(np.ceil)),
    unary("round", keeping_dtype(np.round)),
    unary("trunc", keeping_dtype(np.trunc)),
    unary("frac", lambda x: x - np.trunc(x), dtypes=FLOAT),
    unary("nan_to_num", np.nan_to_num),
    unary("signbit", np.signbit, in_place=False),
    unary("square", np.square),
    unary("relu", lambda x: np.maximum(x, 0)),
    unary("reciprocal", lambda x: 1 / x, nonzero),
    unary("sqrt", np.sqrt, positive),
    unary("rsqrt", lambda x: 1 / np.sqrt(x), positive),
    unary("exp", np.exp),
    unary("exp2", np.exp2),
    unary("expm1", np.expm1),
    unary("log", np.log, positive),
    unary("log2", np.log2, positive),
    unary("log10", np.log10, positive),
    unary("log1p", np.log1p, lambda *shape: data(*shape, low=-0.5)),
    unary("sin", np.sin),
    unary("cos", np.cos),
    unary("tan", np.tan, fraction),
    unary("asin", np.arcsin, fraction),
    unary("acos", np.arccos, fraction),
    unary("atan", np.arctan),
    unary("sinh", np.sinh),
    unary("cosh", np.cosh),
    unary("tanh", np.tanh),
    unary("asinh", np.arcsinh),
    unary("acosh", np.arccosh, lambda *shape: data(*shape, low=1.5)),
    unary("atanh", np.arctanh, fraction),
    unary("sigmoid", lambda x: 1 / (1 + np.exp(-x))),
    unary("logit", logit, probability, FLOAT, extra=[Sample(probability(3, 4), eps=0.3)]),
    unary("erf", erf),
    unary("erfc", erfc),
    unary("isnan", np.isnan, dtypes=ALL, in_place=False),
    unary("isinf", np.isinf, dtypes=ALL, in_place=False),
    unary("isfinite", np.isfinite, dtypes=ALL, in_place=False),
    unary("logical_not", np.logical_not, sparse, ALL),
    unary(
        "bitwise_not", np.invert, dtypes=INTEGERS, bad=[Bad(TypeError, data(3, dtype="float32"))]
    ),
    binary(
        "add",
        lambda a, b, alpha=None: a + (b if alpha is None else alpha * b),
        dtypes=ALL,
        extra=[Sample(data(3, 4), 0.5), Sample(data(3, 4), data(4, dtype="int32"), alpha=3)],
    ),
    binary(
        "sub",
        lambda a, b, alpha=1: a - alpha * b,
        extra=[Sample(data(3, 4), data(3, 4), alpha=3)],
    ),
    binary(
        "mul",
        np.multiply,
        dtypes=ALL,
        extra=[Sample(data(3, 4), data(3, 4, dtype="bool"))],
    ),
    binary(
        "div",
        divide,
        right=nonzero,
        extra=[
            Sample(data(3, 4), nonzero(3, 4), rounding_mode="floor"),
            Sample(data(3, 4), nonzero(3, 4), rounding_mode="trunc"),
        ],
        bad=[Bad(ValueError, data(3), data(3), rounding_mode="up", mentions=("up",))],
        aliases=("true_divide",),
    ),
    binary("floor_divide", np.floor_divide, right=nonzero),
    binary("remainder", np.remainder, right=nonzero),
    binary("fmod", np.fmod, right=nonzero),
    binary("pow", np.power, positive, small_exponent, extra=[Sample(nonzero(3, 4), 3)]),
    binary("maximum", np.maximum, dtypes=ALL, scalar=None, in_place=False),
    binary("minimum", np.minimum, dtypes=ALL, scalar=None, in_place=False),
    binary("logaddexp", np.logaddexp, dtypes=FLOAT, scalar=None, in_place=False),
    binary("xlogy", lambda x, y: x * np.log(y), right=positive),
    binary("atan2", np.arctan2, nonzero, nonzero, scalar=None),
    binary("hypot", np.hypot, nonzero, nonzero, FLOAT),
    binary("copysign", np.copysign, nonzero, nonzero),
    binary(
        "isclose",
        np.isclose,
        scalar=None,
        in_place=False,
        extra=[Sample(data(3, 4), data(3, 4), rtol=0.6, atol=0.7)],
    ),
    compare("eq", np.equal),
    compare("ne", np.not_equal),
    compare("lt", np.less),
    compare("le", np.less_equal),
    compare("gt", np.greater),
    compare("ge", np.greater_equal),
    binary("logical_and", np.logical_and, sparse, sparse, ALL, scalar=None),
    binary("logical_or", np.logical_or, sparse, sparse, ALL, scalar=None),
    binary("logical_xor", np.logical_xor, sparse, sparse, ALL, scalar=None),
    bitwise("bitwise_and", np.bitwise_and),
    bitwise("bitwise_or", np.bitwise_or),
    bitwise("bitwise_xor", np.bitwise_xor),
    binary("bitwise_left_shift", np.left_shift, right=small_exponent, dtypes=("int32",)),
    binary("bitwise_right_shift", np.right_shift, right=small_exponent, dtypes=("int32",)),
    ternary(
        "clamp",
        clamp,
        dtypes=NUMBERS,
        extra=[Sample(data(3, 4), -1, 2), Sample(data(3, 4), min=0), Sample(data(3, 4), max=1)],
        aliases=("clip",),
    ),
    binary("clamp_min", np.maximum, scalar=1),
    binary("clamp_max", np.minimum, scalar=1),
    ternary("lerp", lambda a, b, w: a + w * (b - a), extra=[Sample(data(3, 4), data(3, 4), 0.25)]),
    ternary(
        "addcmul",
        lambda x, a, b, value=1: x + value * a * b,
        dtypes=NUMBERS,
        extra=[Sample(data(3, 4), data(3, 4), data(3, 4), value=-2)],
    ),
    ternary(
        "addcdiv",
        lambda x, a, b, value=1: x + value * a / b,
        nonzero,
        extra=[Sample(data(3, 4), data(3, 4), nonzero(3, 4), value=-2)],
    ),
    Op(
        "type_as",
        lambda x, other: x.astype(other.dtype),
        [Sample(data(3, 4), data(2, dtype=dtype)) for dtype in ALL],
        ALL,
        home="method",
    ),
    unary("float", lambda x: x.astype(float), dtypes=ALL, in_place=False, home="method"),
    unary("bool", lambda x: x != 0, sparse, ALL, in_place=False, home="method"),
    unary("int", lambda x: x.astype(np.int32), dtypes=ALL, in_place=False, home="method"),
    unary("long", lambda x: x.astype(np.int64), dtypes=ALL, in_place=False, home="method"),
]
