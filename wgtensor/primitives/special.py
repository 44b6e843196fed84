"""The gradients of the special functions, as further rows of the elementwise primitive's table."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from typing import Any

from wgtensor.core.value import Value
from wgtensor.dtypes import int32
from wgtensor.errors import error
from wgtensor.kernels.array import constant
from wgtensor.primitives.elementwise import (
    GRADIENTS,
    absolute,
    add,
    apply,
    div,
    eq,
    exp,
    log,
    lt,
    mul,
    neg,
    sub,
    where,
)

_ROOT_PI, _ROOT_TWO_PI = math.sqrt(math.pi), math.sqrt(2 * math.pi)


def polygamma(order: int, x: Value) -> Value:
    return apply("polygamma", constant(order, int32), x) if order else apply("digamma", x)


def _refused(what: str) -> Callable[[Value], Value]:
    def gradient(g: Value) -> Value:
        raise error(NotImplementedError, f"{what} has no gradient")

    return gradient


def _none(g: Value) -> None:
    """For an operand that never has a history."""


def _exp_square(x: Value, factor: float) -> Value:
    return exp(mul(mul(x, factor), x))


def _log_ndtr_slope(a: Value, out: Value) -> Value:
    """The density over the probability. Below 0 both vanish, but their ratio is in `erfcx`."""
    is_negative = lt(a, 0)
    below = div(2, apply("erfcx", mul(where(is_negative, a, 0), -math.sqrt(0.5))))
    above = div(_exp_square(a, -0.5), exp(where(is_negative, 0, out)))
    return div(where(is_negative, below, above), _ROOT_TWO_PI)


def _near_zero(x: Value, coefficients: Sequence[float]) -> tuple[Value, Value]:
    """Where a quotient by `x` would cancel, and a series in the square of `x` to stand in there."""
    is_near = lt(absolute(x), 0.25)
    small = where(is_near, x, 0)
    square = mul(small, small)
    series = mul(square, coefficients[-1])
    for coefficient in reversed(coefficients[1:-1]):
        series = mul(square, add(series, coefficient))
    return is_near, add(series, coefficients[0])


def _sine_ratio_slope(angle: Value, ratio: Value) -> Value:
    """Of `ratio`, which is sin(angle) / angle."""
    is_near, series = _near_zero(angle, (-1 / 3, 1 / 30, -1 / 840, 1 / 45360, -1 / 3991680))
    far = div(sub(apply("cos", angle), ratio), where(is_near, 1, angle))
    return where(is_near, mul(angle, series), far)


def _over_argument(out: Value, a: Value, sign: int, is_scaled: bool = False) -> Value:
    """`out / a` for a Bessel function of order 1: J with the sign -1, and I with 1."""
    terms = [(sign / 4) ** k / (2 * math.factorial(k) * math.factorial(k + 1)) for k in range(6)]
    is_near, series = _near_zero(a, terms)
    if is_scaled:
        series = mul(series, exp(neg(absolute(a))))
    return where(is_near, series, div(out, where(is_near, 1, a)))


def _i1e_slope(a: Value, out: Value) -> Value:
    over = _over_argument(out, a, 1, is_scaled=True)
    return sub(sub(apply("i0e", a), mul(apply("sign", a), out)), over)


def _lower_tail_by_shape(g: Value, a: Value, b: Value) -> Value:
    return neg(mul(g, mul(apply("gamma_density", a, b), apply("gamma_slope", a, b))))


def _density_by_point(g: Value, a: Value, b: Value, out: Value) -> Value:
    return mul(g, mul(out, sub(div(sub(a, 1), where(eq(a, 1), 1, b)), 1)))


def _times(function: str, g: Value, *operands: Value) -> Value:
    return mul(g, apply(function, *operands))


_RULES: dict[str, tuple[Callable[..., Any], ...]] = {
    "lgamma": (lambda g, a: _times("digamma", g, a),),
    "digamma": (lambda g, a: mul(g, polygamma(1, a)),),
    "polygamma": (_none, lambda g, a, b: _times("polygamma", g, add(a, 1), b)),
    "zeta": (
        _refused("the exponent of zeta"),
        lambda g, a, b: _times("zeta", neg(mul(g, a)), add(a, 1), b),
    ),
    "igamma": (_lower_tail_by_shape, lambda g, a, b: _times("gamma_density", g, a, b)),
    "igammac": (
        lambda g, a, b: _lower_tail_by_shape(neg(g), a, b),
        lambda g, a, b: _times("gamma_density", neg(g), a, b),
    ),
    "gamma_density": (
        lambda g, a, b, out: mul(g, mul(out, sub(log(b), apply("digamma", a)))),
        _density_by_point,
    ),
    "erfinv": (lambda g, out: mul(g, mul(_exp_square(out, 1), _ROOT_PI / 2)),),
    "erfcx": (lambda g, a, out: mul(g, mul(sub(mul(a, out), 1 / _ROOT_PI), 2)),),
    "ndtr": (lambda g, a: mul(g, div(_exp_square(a, -0.5), _ROOT_TWO_PI)),),
    "ndtri": (lambda g, out: mul(g, mul(_exp_square(out, 0.5), _ROOT_TWO_PI)),),
    "log_ndtr": (lambda g, a, out: mul(g, _log_ndtr_slope(a, out)),),
    "entr": (lambda g, a: mul(g, sub(-1, log(a))),),
    "sinc": (lambda g, a, out: mul(mul(g, math.pi), _sine_ratio_slope(mul(a, math.pi), out)),),
    "spherical_bessel_j0": (lambda g, a, out: mul(g, _sine_ratio_slope(a, out)),),
    "bessel_j0": (lambda g, a: _times("bessel_j1", neg(g), a),),
    "bessel_j1": (
        lambda g, a, out: mul(g, sub(apply("bessel_j0", a), _over_argument(out, a, -1))),
    ),
    "bessel_y0": (lambda g, a: _times("bessel_y1", neg(g), a),),
    "bessel_y1": (lambda g, a, out: mul(g, sub(apply("bessel_y0", a), div(out, a))),),
    "i0": (lambda g, a: _times("i1", g, a),),
    "i1": (lambda g, a, out: mul(g, sub(apply("i0", a), _over_argument(out, a, 1))),),
    "i0e": (lambda g, a, out: mul(g, sub(apply("i1e", a), mul(apply("sign", a), out))),),
    "i1e": (lambda g, a, out: mul(g, _i1e_slope(a, out)),),
    "k0": (lambda g, a: _times("k1", neg(g), a),),
    "k1": (lambda g, a, out: neg(mul(g, add(apply("k0", a), div(out, a)))),),
    "k0e": (lambda g, a, out: mul(g, sub(out, apply("k1e", a))),),
    "k1e": (lambda g, a, out: mul(g, sub(sub(out, apply("k0e", a)), div(out, a))),),
    "airy_ai": (lambda g, a: _times("airy_slope", g, a),),
    "airy_slope": (lambda g, a: _times("airy_ai", mul(g, a), a),),
    "orthogonal_polynomial": (_none, *[_refused("an orthogonal polynomial")] * 2),
    "gamma_draw": (lambda g, a, b: _times("gamma_slope", g, a, b), _none),
    "dirichlet_draw": (_none, lambda g, a, b, c: _times("dirichlet_slope", g, a, b, c), _none),
    "gamma_slope": (_refused("the derivative of a gamma distribution by its shape"),) * 2,
    "dirichlet_slope": (_refused("the derivative of a beta or Dirichlet draw"),) * 3,
}
GRADIENTS.update(_RULES)
