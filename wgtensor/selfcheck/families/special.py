"""Cases for the special functions and the samplers, against what Python and NumPy can work out."""

from __future__ import annotations

import math
from collections.abc import Iterator
from statistics import NormalDist

import numpy as np
from numpy.polynomial import legendre

import wgtensor as wt
from wgtensor import special
from wgtensor.selfcheck.case import ROUNDING, Case, HostArray

_DRAWS = 20_000


def _spread(low: float, high: float) -> HostArray:
    return np.linspace(low, high, 301, dtype=np.float32).astype(np.float64)


def _moments(draw: str, *parameters: float) -> tuple[wt.Tensor, wt.Tensor]:
    operands = [wt.full((_DRAWS,), each) for each in parameters]
    draws = getattr(wt, draw)(*operands, generator=wt.Generator().manual_seed(0))
    return draws.mean(), draws.var()


def functions_and_samplers() -> Iterator[Case]:
    x = _spread(-9.01, 40)
    logs = np.vectorize(math.lgamma)(x)
    yield Case("lgamma", wt.lgamma, [x], logs, ROUNDING, ROUNDING)
    yield Case("lgamma of float64", wt.lgamma, [x], logs, 1e-13, 1e-13, is_double=True)
    yield Case("i0", wt.i0, [x], np.i0(x), ROUNDING)
    angles = (np.arange(128) + 0.5) * math.pi / 128
    j0 = np.cos(np.outer(x, np.sin(angles))).mean(1)  # Bessel's integral.
    yield Case("bessel_j0", special.bessel_j0, [x], j0, ROUNDING, 1e-6)

    x = _spread(1e-30, 0.999)
    yield Case("ndtri", special.ndtri, [x], np.vectorize(NormalDist().inv_cdf)(x), ROUNDING)
    expected = legendre.legval(x, [0] * 20 + [1])
    yield Case(
        "a polynomial", lambda x: special.legendre_polynomial_p(x, 20), [x], expected, 0, 1e-5
    )

    x = _spread(0.01, 60)
    fewer = sum(np.exp(k * np.log(x) - x - math.lgamma(k + 1)) for k in range(15))
    yield Case("igammac", lambda x: wt.igammac(15.0, x), [x], fewer, ROUNDING)

    # Each has the variance 12. The tolerance is at least five standard errors.
    for draw, parameters, mean in [
        ("standard_gamma", (12.0,), 12),
        ("poisson", (12.0,), 12),
        ("binomial", (48.0, 0.5), 24),
    ]:
        yield Case(draw, lambda d=draw, p=parameters: _moments(d, *p), [], (mean, 12), 0.06)
