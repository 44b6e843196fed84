"""Each special function's exact values, points over its domain, and its error's unit."""

from collections.abc import Callable
from itertools import pairwise
from typing import NamedTuple

import mpmath as mp
import numpy as np

from wgtensor import special


class Points:
    """Random arguments of one dtype."""

    def __init__(self, dtype, count):
        self.rng, self.count = np.random.default_rng(0), count
        self.decades = 37 if dtype == np.float32 else 307

    def between(self, *edges):
        """The same number between each two neighbours."""
        return np.concatenate([self.rng.uniform(*pair, self.count) for pair in pairwise(edges)])

    def sizes(self, *powers):
        return 10 ** self.between(*np.clip(powers, -self.decades, self.decades))

    def positive(self):
        return np.concatenate([self.between(0, 1, 3, 10, 30, 800), self.sizes(-307, -5, 0, 8, 307)])

    def signed(self):
        return np.concatenate([self.positive(), -self.positive()])

    def shapes_and_quantiles(self):
        a = np.tile(self.sizes(-30, -3, 0, 1, 2, 3, 4, 5.5), 3)
        near, far, anywhere = np.split(self.rng.standard_normal(len(a)), 3)
        deviations = np.concatenate([near, 6 * far, 0 * anywhere])
        factors = np.concatenate([0 * near, 0 * far, anywhere])
        return a, np.abs(a + deviations * np.sqrt(a + 1) + (factors != 0)) * 4**factors


class Reference(NamedTuple):
    exact: Callable
    points: Callable
    scale: Callable = lambda value, *_: abs(value)
    call: Callable | None = None
    bound: float = 8  # On the error, in units of `eps * scale`.


def exponential(value, *_):
    """A function that is worked out through its logarithm has the error of that."""
    return abs(value) * (1 + abs(mp.log(abs(value)))) if value else 0


def reflected(value, x):
    """Below 0, two terms cancel at each root."""
    return abs(value) + (4 * mp.log(2 - x) if x < 0 else 0.25 if 1.2 < x < 1.7 else 0)


def wave(value, x):
    return max(abs(value), abs(x) ** -0.5 if abs(x) > 0.5 else 0)


def erfcx(x):
    return mp.exp(x * x) * mp.erfc(x) if x < 1e9 else (1 - 0.5 / x**2) / (x * mp.sqrt(mp.pi))


def ndtr(x):
    return mp.ncdf(max(min(x, 100), -100))


def log_ndtr(x):
    return mp.log(erfcx(-x / mp.sqrt(2)) / 2) - x * x / 2 if x < 0 else mp.log1p(-ndtr(-x))


def ndtri(p):
    start = -mp.sqrt(-2 * mp.log(p))
    return (
        mp.sqrt(2) * mp.erfinv(2 * p - 1)
        if p > 1e-9
        else mp.findroot(lambda x: log_ndtr(x) - mp.log(p), start)
    )


def zeta(s, q):
    """mpmath's own loses its digits where the value is tiny."""
    count = 40 + int(max(0, -q))
    last = q + count
    tail = mp.fsum(
        mp.bernoulli(2 * j) / mp.factorial(2 * j) * mp.rf(s, 2 * j - 1) / last ** (2 * j)
        for j in range(1, 16)
    )
    head = mp.fsum((q + k) ** -s for k in range(count))
    return head + last ** (1 - s) * (1 / (s - 1) + 1 / (2 * last) + tail)


def gamma_tails(a, x):
    """The lower and the upper one, by a series whose terms are all positive."""
    if x > a + 40 * mp.sqrt(a) + 800:
        return mp.mpf(1), mp.mpf(0)
    if x > a + 3 * mp.sqrt(a) + 30:
        fraction = 0
        for n in range(400, 0, -1):
            fraction = n * (a - n) / (x - a + 2 * n + 1 + fraction)
        upper = mp.exp(a * mp.log(x) - x - mp.loggamma(a)) / (x - a + 1 + fraction)
        return 1 - upper, upper
    with mp.workdps(90):
        series = mp.hyp1f1(1, a + 1, x, maxterms=10**6)
        lower = mp.exp(a * mp.log(x) - x - mp.loggamma(a + 1)) * series
        return lower, 1 - lower


def polygamma(n):
    return Reference(
        lambda x: (-1) ** (n + 1) * mp.factorial(n) * zeta(mp.mpf(n + 1), x),
        lambda p: np.concatenate([p.positive(), p.between(-30, -1, 0)]),
        lambda value, x: abs(value) + (mp.factorial(n) * 2**n if x < 0 else 0),
        lambda x: special.polygamma(n, x),
        max(8, n),
    )


def polynomial(exact, low, high):
    """Its unit is the largest value of this degree or the one before, times the degree."""

    def points(p):
        x = p.between(low - 1, low, (low + high) / 2, high, high + 1)
        return x, np.floor(p.rng.uniform(0, 10, len(x)) ** 2)

    return Reference(
        lambda x, n: exact(int(n), x),
        points,
        lambda value, x, n: (n + 1) * max(abs(value), abs(exact(max(int(n) - 1, 0), x))),
    )


def third_kind(n, x, sign=-1):
    return mp.chebyu(n, x) + (sign * mp.chebyu(n - 1, x) if n else 0)


CHEBYSHEV = {"t": mp.chebyt, "u": mp.chebyu, "v": third_kind, "w": lambda n, x: third_kind(n, x, 1)}
POLYNOMIALS = {
    **{f"chebyshev_polynomial_{kind}": (f, -1, 1) for kind, f in CHEBYSHEV.items()},
    **{
        f"shifted_chebyshev_polynomial_{kind}": (lambda n, x, f=f: f(n, 2 * x - 1), 0, 1)
        for kind, f in CHEBYSHEV.items()
    },
    "legendre_polynomial_p": (mp.legendre, -1, 1),
    "laguerre_polynomial_l": (lambda n, x: mp.laguerre(n, 0, x), 0, 60),
    "hermite_polynomial_h": (mp.hermite, -8, 8),
    "hermite_polynomial_he": (lambda n, x: mp.hermite(n, x / mp.sqrt(2)) / mp.sqrt(2) ** n, -8, 8),
}

REFERENCES = {
    "gammaln": Reference(
        lambda x: mp.inf if x <= 0 and x == int(x) else mp.loggamma(x).real,
        Points.signed,
        reflected,
    ),
    "digamma": Reference(
        lambda x: (
            mp.nan
            if x <= 0 and x == int(x)
            else mp.digamma(x)
            if x > 0
            else mp.digamma(1 - x) - mp.pi * mp.cospi(x) / mp.sinpi(x)
        ),
        Points.signed,
        reflected,
    ),
    **{f"polygamma {n}": polygamma(n) for n in (1, 2, 9, 100)},
    "zeta": Reference(
        zeta,
        lambda p: (
            1 + p.sizes(-5, -1, 0, 1, 1.5, 2.5),
            p.rng.permutation(p.sizes(-5, -1, 0, 1, 3, 20)),
        ),
        lambda value, s, q: exponential(value) + s * value,
    ),
    "gammainc": Reference(
        lambda a, x: gamma_tails(a, x)[0], Points.shapes_and_quantiles, exponential
    ),
    "gammaincc": Reference(
        lambda a, x: gamma_tails(a, x)[1], Points.shapes_and_quantiles, exponential
    ),
    "erfcx": Reference(lambda x: erfcx(max(x, -30)), Points.signed),
    "ndtr": Reference(ndtr, Points.signed),
    "log_ndtr": Reference(log_ndtr, Points.signed),
    "ndtri": Reference(
        ndtri, lambda p: np.concatenate([p.between(0, 0.25, 0.75, 1), p.sizes(-307, -9, 0)])
    ),
    "erfinv": Reference(
        mp.erfinv,
        lambda p: np.concatenate(
            [p.between(-1, -0.5, 0.5, 1), p.sizes(-307, 0), 1 - p.sizes(-16, -7, 0)]
        ),
    ),
    "entr": Reference(lambda x: -x * mp.log(x), Points.positive),
    "sinc": Reference(mp.sincpi, Points.signed),
    "spherical_bessel_j0": Reference(mp.sinc, Points.signed),
    "bessel_j0": Reference(lambda x: mp.besselj(0, x), Points.signed, wave),
    "bessel_j1": Reference(lambda x: mp.besselj(1, x), Points.signed, wave),
    "bessel_y0": Reference(lambda x: mp.bessely(0, x), Points.positive, wave),
    "bessel_y1": Reference(lambda x: mp.bessely(1, x), Points.positive, wave),
    "i0": Reference(lambda x: mp.besseli(0, x), Points.signed),
    "i1": Reference(lambda x: mp.besseli(1, x), Points.signed),
    "i0e": Reference(lambda x: mp.besseli(0, x) * mp.exp(-abs(x)), Points.signed),
    "i1e": Reference(lambda x: mp.besseli(1, x) * mp.exp(-abs(x)), Points.signed),
    "modified_bessel_k0": Reference(lambda x: mp.besselk(0, x), Points.positive),
    "modified_bessel_k1": Reference(lambda x: mp.besselk(1, x), Points.positive),
    "scaled_modified_bessel_k0": Reference(lambda x: mp.besselk(0, x) * mp.exp(x), Points.positive),
    "scaled_modified_bessel_k1": Reference(lambda x: mp.besselk(1, x) * mp.exp(x), Points.positive),
    "airy_ai": Reference(
        mp.airyai,
        lambda p: p.between(-1000, -30, -5, -2, 0, 1, 2, 5, 25, 110),
        lambda value, x: (1 + abs(x) ** 1.5) * ((-x) ** -0.25 if x < -1 else abs(value)),
    ),
    **{name: polynomial(*row) for name, row in POLYNOMIALS.items()},
}


def worst_error(name, dtype, count):
    """The largest error in units, and where. What lies below the normal range may be flushed."""
    reference, limits = REFERENCES[name], np.finfo(dtype)
    points = np.atleast_2d(reference.points(Points(dtype, count))).astype(dtype)
    found = (reference.call or getattr(special, name))(*points).numpy()
    assert found.dtype == dtype
    errors = []
    with mp.workdps(30), np.errstate(over="ignore"):
        for got, point in zip(found.tolist(), points.T.tolist(), strict=True):
            exact = reference.exact(*map(mp.mpf, point))
            rounded = float(dtype(float(exact)))
            if not np.isfinite([got, rounded]).all():
                errors.append(0 if np.array_equal(got, rounded, equal_nan=True) else np.inf)
                continue
            unit = float(limits.eps) * reference.scale(exact, *map(mp.mpf, point))
            errors.append(float(abs(got - exact) / (unit + float(limits.tiny))))
    return max(errors), points[:, np.argmax(errors)]
