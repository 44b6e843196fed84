"""The math functions across their range and at special values, and the error of long sums.

Some drivers flush denormals to zero, so results below the smallest normal number only need to be
that small.
"""

import numpy as np
import pytest
from numpy import inf, nan

import wgtensor as wt
from tests.ops.compare import assert_equals, floats, leaf
from tests.ops.table.elementwise import erf, erfc

pytestmark = [pytest.mark.kernel, pytest.mark.filterwarnings("ignore::RuntimeWarning")]

TINY = float(np.finfo(np.float32).tiny)
RELATIVE_ERROR = 1e-5
SPECIAL = np.array([nan, -inf, -2.5, -2, -1, -0.5, -0.0, 0, 0.5, 1, 2, 3, inf])


def magnitudes(low, high):
    return np.concatenate([np.geomspace(low, high, 2000), np.linspace(low, min(high, 10), 2000)])


def both_signs(low, high):
    return np.concatenate([-magnitudes(low, high), magnitudes(low, high)])


def near_one():
    return 1 + both_signs(1e-7, 0.5)


def sigmoid(x):
    return 1 / (1 + np.exp(-x))


POSITIVE = np.concatenate([magnitudes(1e-37, 1e38), near_one()])

# The reference, the inputs, and the reference's derivative.
FUNCTIONS = {
    "exp": (np.exp, both_signs(1e-30, 87), np.exp),
    "expm1": (np.expm1, both_signs(1e-30, 87), None),
    "log": (np.log, POSITIVE, np.reciprocal),
    "log2": (np.log2, POSITIVE, None),
    "log10": (np.log10, POSITIVE, None),
    "log1p": (np.log1p, np.concatenate([POSITIVE, -magnitudes(1e-30, 0.9999)]), None),
    "sqrt": (np.sqrt, POSITIVE, lambda x: 0.5 / np.sqrt(x)),
    "rsqrt": (lambda x: 1 / np.sqrt(x), POSITIVE, None),
    "reciprocal": (np.reciprocal, both_signs(1e-37, 1e37), None),
    "exp2": (np.exp2, both_signs(1e-30, 125), None),
    "asin": (np.arcsin, both_signs(1e-30, 1), None),
    "acos": (np.arccos, both_signs(1e-30, 1), None),
    "atan": (np.arctan, both_signs(1e-30, 1e30), None),
    "sinh": (np.sinh, both_signs(1e-30, 89), None),
    "cosh": (np.cosh, both_signs(1e-30, 89), None),
    "tanh": (np.tanh, both_signs(1e-30, 1e30), None),
    "sigmoid": (sigmoid, both_signs(1e-30, 1e30), None),
    "erf": (erf, both_signs(1e-30, 1e30), None),
    "erfc": (erfc, both_signs(1e-30, 1e30), None),
    "sin": (np.sin, both_signs(1e-30, 1.5), None),
    "cos": (np.cos, both_signs(1e-30, 1.5), None),
    "tan": (np.tan, both_signs(1e-30, 1.5), None),
}

EXACT = {
    "abs": np.abs,
    "neg": np.negative,
    "floor": np.floor,
    "ceil": np.ceil,
    "trunc": np.trunc,
    "round": np.round,
    "relu": lambda x: np.maximum(x, 0),
    "frac": lambda x: x - np.trunc(x),
    "signbit": np.signbit,
    "nan_to_num": lambda x: np.nan_to_num(x.astype(np.float32)),
    "isnan": np.isnan,
    "isinf": np.isinf,
    "isfinite": np.isfinite,
    "logical_not": np.logical_not,
}


def rounded(values):
    return np.asarray(values, np.float32).astype(np.float64)


def assert_accurate(tensor, expected, atol=TINY):
    np.testing.assert_allclose(tensor.numpy(), rounded(expected), rtol=RELATIVE_ERROR, atol=atol)


@pytest.mark.parametrize("name", FUNCTIONS)
def test_relative_error_across_the_range(name):
    reference, inputs, derivative = FUNCTIONS[name]
    x = leaf(inputs)
    out = getattr(wt, name)(x)
    assert_accurate(out, reference(rounded(inputs)))
    if derivative:
        out.backward(wt.ones_like(x))
        assert_accurate(x.grad, derivative(rounded(inputs)), atol=2 * TINY)


@pytest.mark.parametrize("name", FUNCTIONS)
def test_special_values(name):
    reference = FUNCTIONS[name][0]
    # Outside its domain, or past overflow, a function gives NaN, an infinity or zero.
    inputs = SPECIAL if name in ("sin", "cos", "tan") else np.append(SPECIAL, [-200, 89, 200])
    assert_accurate(getattr(wt, name)(floats(inputs)), reference(inputs))


@pytest.mark.parametrize("name", ["sin", "cos"])
def test_sin_and_cos_over_many_periods(name):
    inputs = rounded(np.linspace(-5000, 5000, 8000))
    assert_accurate(getattr(wt, name)(floats(inputs)), getattr(np, name)(inputs), atol=1e-6)


@pytest.mark.parametrize("name", EXACT)
def test_exact_functions(name):
    halves = [1.5, 2.5, -1.5, 0.49999997, 2**23 - 0.5, 2**23 + 1, 2.0**31, -1e30]
    inputs = rounded([*SPECIAL, *halves])
    assert_equals(getattr(wt, name)(floats(inputs)), EXACT[name](inputs))


PAIRS = {
    "maximum": np.maximum,
    "minimum": np.minimum,
    "eq": np.equal,
    "ne": np.not_equal,
    "lt": np.less,
    "le": np.less_equal,
    "gt": np.greater,
    "ge": np.greater_equal,
    "logical_and": np.logical_and,
    "add": np.add,
    "sub": np.subtract,
    "mul": np.multiply,
    "div": np.divide,
    "pow": np.power,
    "atan2": np.arctan2,
    "copysign": np.copysign,
    "isclose": np.isclose,
    "logaddexp": np.logaddexp,
}


@pytest.mark.parametrize("name", PAIRS)
def test_every_pair_of_special_values(name):
    a, b = np.meshgrid(SPECIAL, SPECIAL)
    assert_accurate(getattr(wt, name)(floats(a), floats(b)).float(), PAIRS[name](a, b))


@pytest.mark.parametrize("exponent", [-2, -1, 0, 1, 2, 3, 0.25, 7.0])
def test_pow_with_a_scalar_exponent(exponent):
    assert_accurate(floats(SPECIAL) ** exponent, np.power(SPECIAL, exponent))


def test_pow_across_the_range():
    a, b = map(rounded, np.meshgrid(np.geomspace(1e-3, 1e3, 60), np.linspace(-8, 8, 65)))
    assert_accurate(floats(a) ** floats(b), a**b)
    assert_accurate(floats(-a) ** floats(np.round(b)), (-a) ** np.round(b))


def test_float_remainders_of_whole_numbers_are_exact():
    a, b = np.meshgrid(np.arange(-300.0, 300), [-49.0, -7, -3, 3, 7, 41, 49])
    assert_equals(floats(a) % floats(b), a % b)
    assert_equals(floats(a).fmod(floats(b)), np.fmod(a, b))
    assert_equals(floats(a) // floats(b), a // b)


def test_nan_propagates_through_clamps_and_reductions():
    x = floats([[1, nan, 3], [nan, inf, -inf], [2, 5, nan]])
    assert_equals(x.clamp(2, 4), [[2, nan, 3], [nan, 4, 2], [2, 4, nan]])
    for reduce in (wt.sum, wt.mean, wt.prod, wt.amax, wt.amin, wt.logsumexp):
        assert_equals(reduce(x, 1), [nan] * 3)
    assert_equals(x.argmax(1), [1, 0, 2])
    assert_equals(x.argmin(1), [1, 0, 2])
    assert_equals(x.count_nonzero(), 9)


def test_sort_puts_nan_last_and_keeps_the_zeros_in_order():
    x = floats([nan, 0.0, inf, -0.0, -nan, -inf, -1, 0.0])
    assert_equals(x.argsort(stable=True), [5, 6, 1, 3, 7, 2, 0, 4])
    assert_equals(x.argsort(descending=True, stable=True), [0, 4, 2, 1, 3, 7, 6, 5])
    assert_equals(x.topk(3).values, [nan, nan, inf])


def test_softmax_of_large_and_masked_logits():
    x = leaf([[1000, 1000, -inf], [-1000, -1001, -1e30]])
    shifted = np.array([[0, 0, -inf], [0, -1, -1e30]])
    expected = shifted - np.log(np.exp(shifted).sum(1, keepdims=True))
    assert_accurate(x.log_softmax(1), expected)
    assert_accurate(x.softmax(1), np.exp(expected))
    assert_accurate(x.logsumexp(1), [1000 + np.log(2), -1000 + np.log1p(np.exp(-1))])
    assert_equals(floats([-inf, -inf]).logsumexp(0), -inf)
    x.softmax(1)[0, 0].backward()
    assert_accurate(x.grad, [[0.25, -0.25, 0], [0, 0, 0]])


def test_variance_far_from_zero():
    values = 10_000 + np.arange(8) / 4
    assert_accurate(floats(values).var(), values.var(ddof=1))


SUMS = {
    "sum": lambda x: x.sum(),
    "cumsum": lambda x: x.cumsum(0)[-1],
    "segment_sum": lambda x: wt.segment_sum(x, wt.zeros(len(x), dtype=wt.long), 1)[0],
}


@pytest.mark.parametrize("total", SUMS.values(), ids=SUMS)
def test_error_of_a_long_sum_stays_small(total):
    """Added one after another in float32, these are 1% off."""
    count = 1_000_003
    assert_accurate(total(wt.full((count,), 0.1)), count * rounded(0.1))
