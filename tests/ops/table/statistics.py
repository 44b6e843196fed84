"""Quantiles, histograms, the norms of `linalg`, and two losses."""

import numpy as np

from tests.ops.rows import Bad, Op, Operand, Sample, data, fixed


def quantile(x, q, dim=None, keepdim=False, interpolation="linear"):
    return np.quantile(x, q, dim, keepdims=keepdim, method=interpolation)


def histc(x, bins=100, min=0, max=0):
    return np.histogram(x, bins, None if min == max else (min, max))[0].astype(float)


def norm(x, ord=None, dim=None, keepdim=False):
    return np.linalg.norm(x, ord, dim, keepdim)


def vector_norm(x, ord=2, dim=None, keepdim=False):
    return (np.abs(x) ** ord).sum(dim, keepdims=keepdim) ** (1 / ord)


def smooth_l1_loss(x, target, beta=1.0):
    size = np.abs(x - target)
    return np.where(size < beta, size**2 / (2 * beta or 1), size - beta / 2).mean()


def binary_cross_entropy(x, target, weight=1.0):
    return -(weight * (target * np.log(x) + (1 - target) * np.log1p(-x))).mean()


def chances(*shape):
    return data(*shape, low=0.2, high=0.8)


# Between two of 5 ranks, so that a small step in them does not cross one.
SHARES = Operand("shares", (2,), lambda rng, _: (rng.integers(0, 4, 2) + 0.375) / 4)

OPS = [
    Op(
        "quantile",
        quantile,
        [
            Sample(data(2, 5), SHARES, 1),
            Sample(data(2, 3), 0.3, keepdim=True),
            Sample(data(4, 2), 0.6, 0, interpolation="midpoint"),
            Sample(data(4), 0.6, interpolation="nearest"),
        ],
        bad=[
            Bad(ValueError, data(3), 1.5, mentions=("1.5",)),
            Bad(ValueError, data(0), 0.5),
            Bad(ValueError, data(3), fixed([[0.5]])),
            Bad(ValueError, data(3), 0.5, interpolation="cubic", mentions=("cubic",)),
            Bad(TypeError, data(3, dtype="int32"), 0.5),
        ],
    ),
    Op(
        "histc",
        histc,
        [Sample(data(3, 4), 4, -2, 2), Sample(data(9), 3), Sample(data(0), 2, 0, 1)],
        bad=[Bad(ValueError, data(3), 0), Bad(ValueError, data(3), 2, 1, -1)],
        differentiable=False,
    ),
    Op(
        "norm",
        norm,
        [Sample(data(3, 4), 1), Sample(data(2, 3, 2), -np.inf, (2, 0), True), Sample(data(2, 3))],
        bad=[
            Bad(ValueError, data(2, 2), 3, mentions=("ord",)),
            Bad(ValueError, data(2, 2, 2), 1),
            Bad(ValueError, data(2), "fro"),
        ],
        home="linalg",
        variant="linalg",
    ),
    Op("vector_norm", vector_norm, [Sample(data(3, 4), 2, 1)], home="linalg"),
    Op("cross", np.cross, [Sample(data(3, 3), data(1, 3))], home="linalg", variant="linalg"),
    Op(
        "smooth_l1_loss",
        smooth_l1_loss,
        [Sample(data(6), data(6), beta=2.0), Sample(data(6), data(6), beta=0)],
        bad=[Bad(ValueError, data(2), data(2), beta=-1)],
        home="functional",
    ),
    Op(
        "binary_cross_entropy",
        binary_cross_entropy,
        [Sample(chances(2, 3), chances(2, 3)), Sample(chances(2, 3), chances(2, 3), data(3))],
        bad=[Bad(ValueError, chances(2), chances(3))],
        home="functional",
    ),
]
