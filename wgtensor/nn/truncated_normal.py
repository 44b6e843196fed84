"""The quantiles of a truncated normal distribution, which turn uniform draws into its draws."""

from __future__ import annotations

import math

import numpy as np
from numpy.polynomial import Polynomial, legendre

from wgtensor import ops
from wgtensor.dtypes import float32, float64
from wgtensor.ops.factories.bounds import at_least, at_most
from wgtensor.tensor import Tensor

# Over a range where erf changes by less than this, it takes too few float32 values to be inverted.
_LEAST_ERF_SPAN = 2.0**-10
_LEVEL_STEPS = {float32: 2.0**-24, float64: 2.0**-53}  # Between neighbouring levels.
_LONGEST_WAITS = {float32: 17.0, float64: 37.0}  # -log(1 - level) stays below these.


def quantiles(levels: Tensor, mean: float, std: float, a: float, b: float) -> Tensor:
    """The points of [a, b] below which the given shares of the distribution lie."""
    largest = float(np.finfo(levels.dtype.numpy).max)
    a, b = max(a, -largest), min(b, largest)
    if max(abs(mean), std) > largest / 255:  # The steps on the way could overflow.
        return quantiles(levels, mean / 256, std / 256, a / 256, b / 256) * 256
    spread = std * math.sqrt(2)
    low, high = (math.erf((edge - mean) / spread) for edge in (a, b))
    if high - low >= _LEAST_ERF_SPAN:
        points = mean + spread * _inverse_erf(low + (high - low) * levels)
    elif abs(a - mean) <= abs(b - mean) and b > mean:
        points = a + _past_edge(levels, (a - mean) / std, (b - a) / std, std)
    else:
        mirrored = (1 - _LEVEL_STEPS[levels.dtype]) - levels
        points = b - _past_edge(mirrored, (mean - b) / std, (b - a) / std, std)
    least, most = at_least(a, levels.dtype), at_most(b, levels.dtype)
    return points.clamp(least, most) if least <= most else points.clamp(a, b)


def _inverse_erf(y: Tensor) -> Tensor:
    """Winitzki's closed form, good to 0.2%, refined by Newton's method on erfc."""
    tail = (1 - y.abs()).clamp(min=_LEVEL_STEPS[y.dtype] / 2)
    log_term = (tail * (2 - tail)).log()
    middle = 2 / (math.pi * 0.147) + log_term / 2
    x = ((middle * middle - log_term / 0.147).sqrt() - middle).clamp(min=0.0).sqrt()
    for _ in range(4 if y.dtype is float64 else 2):
        x = x + (x.erfc() - tail) * (x * x).exp() * (math.sqrt(math.pi) / 2)
    return ops.where(y < 0, -x, x)


def _past_edge(levels: Tensor, edge: float, width: float, std: float) -> Tensor:
    """Quantiles for a narrow range, or one far out in a tail, as distances from its inner edge.

    `edge` and `width` are in standard deviations. The integral of the hazard rate, from the edge to
    a draw, is exponentially distributed. So the levels become exponential waits, and the waits
    become distances through that integral's inverse. The inverse is smooth and almost straight,
    so a polynomial, fitted here in float64, follows it closely.
    """
    edge, most = min(edge, 1e100), _LONGEST_WAITS[levels.dtype]
    reach = min(width, 2 * most / (edge + math.sqrt(edge**2 + 2 * most)))
    shares = (1 - np.cos(np.linspace(0, math.pi, 33)[1:])) / 2  # Chebyshev's points in (0, 1].
    nodes, weights = legendre.leggauss(12)
    rates = np.vectorize(_hazard)(edge + reach * np.outer(shares, (nodes + 1) / 2))
    integrals = shares * (rates @ weights) / 2  # In units of `reach`.
    scaled = integrals / integrals[-1]
    ratio = Polynomial.fit(
        scaled, shares / scaled, 24 if levels.dtype is float64 else 12, domain=[0, 1]
    )

    # Below this floor the waits could underflow, and the distribution is as good as uniform.
    longest = max(float(reach * integrals[-1]), 1e-30 if levels.dtype is float64 else 1e-9)
    waits = (levels * math.expm1(-longest)).log1p() / -longest  # As shares of the longest.
    argument = 2 * waits - 1
    factor = ops.zeros_like(waits)
    for coefficient in reversed(ratio.coef.tolist()):
        factor = factor * argument + coefficient
    return waits * factor * (reach * std)


def _hazard(x: float) -> float:
    """The standard normal density at `x`, over the probability beyond `x`."""
    if x > 30:  # Both underflow soon, and the continued fraction is accurate by here.
        return x + 1 / (x + 2 / (x + 3 / (x + 4 / (x + 5 / (x + 6 / x)))))
    return math.sqrt(2 / math.pi) * math.exp(-x * x / 2) / math.erfc(x / math.sqrt(2))
