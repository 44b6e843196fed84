"""Reductions, scans and softmax."""

import numpy as np

from tests.ops.rows import ALL, FLOAT, NUMBERS, Bad, Op, Operand, Sample, data, factors

BAD_DIM = Bad(IndexError, data(3, 4), dim=2, mentions=("2",))
NOTHING_TO_PICK = Bad(ValueError, data(0, 3), dim=0)
NOT_FLOAT = Bad(TypeError, data(3, 4, dtype="int32"), dim=1, mentions=("int32",))


def reducing(function):
    def reference(x, dim=None, keepdim=False, **options):
        return function(x, axis=dim if x.ndim else None, keepdims=keepdim, **options)

    return reference


def reduction(
    name, function, operand=data, dtypes=NUMBERS, many_dims=True, empty=True, extra=(), **row
):
    samples = [
        Sample(operand(2, 3, 4), dim=1),
        Sample(operand(3, 4)),
        Sample(operand(3, 4), dim=-1, keepdim=True),
        Sample(operand()),
        Sample(operand(), dim=0),
        Sample(operand(0, 3), dim=1),
        *([Sample(operand(2, 3, 4), dim=(0, -1))] if many_dims else []),
        *([Sample(operand(0, 3), dim=0)] if empty else []),
        *extra,
    ]
    bad = [BAD_DIM, *row.pop("bad", ())]
    return Op(name, reducing(function), samples, dtypes, bad, **row)


def extreme(name, function, position):
    """max or min: of everything, along a dim with positions, or of two tensors."""

    def reference(x, dim=None, keepdim=False):
        if isinstance(dim, np.ndarray):
            return function(np.broadcast_arrays(x, dim), axis=0)
        values = reducing(function)(x, dim, keepdim)
        return values if dim is None else (values, reducing(position)(x, dim, keepdim))

    samples = [
        Sample(data(2, 3, 4), dim=1),
        Sample(data(3, 4)),
        Sample(data(3, 4), -1, True),
        Sample(data(3, 4), data(4)),
        Sample(data()),
        Sample(data(), dim=0),
        Sample(data(0, 3), dim=1),
    ]
    return Op(name, reference, samples, ALL, [BAD_DIM, NOTHING_TO_PICK])


def spread(name, function):
    def reference(x, dim=None, keepdim=False, correction=1, unbiased=True):
        return function(x, axis=dim, keepdims=keepdim, ddof=correction if unbiased else 0)

    # Equal rows, as in an expanded operand, would put std at its kink along dim 0.
    samples = [
        Sample(data(2, 3, 4), dim=1),
        Sample(data(3, 4)),
        Sample(data(3, 4), dim=-1, keepdim=True, correction=0),
        Sample(data(2, 3, 4), dim=(0, 2), unbiased=False),
        Sample(data(0, 3), dim=1),
    ]
    return Op(name, reference, samples, bad=[BAD_DIM, NOT_FLOAT])


def norm(x, axis, keepdims, p=2):
    if p == np.inf:
        return np.abs(x).max(axis, keepdims=keepdims)
    return (np.abs(x) ** p).sum(axis, keepdims=keepdims) ** (1 / p)


def logsumexp(x, axis, keepdims):
    with np.errstate(divide="ignore"):
        return np.log(np.exp(x).sum(axis, keepdims=keepdims))


def softmax(x, axis):
    return np.exp(x) / np.exp(x).sum(axis, keepdims=True)


def along(name, function, operand=data, dtypes=FLOAT, extra=(), bad=(), **row):
    """An op that keeps the shape and works along one dim."""

    def reference(x, dim):
        return function(np.atleast_1d(x), dim).reshape(x.shape)

    samples = [
        Sample(operand(2, 3, 4), 1),
        Sample(operand(3, 4), -1),
        Sample(operand(), 0),
        Sample(operand(0, 3), 0),
        Sample(operand(0, 3), 1),
        *extra,
    ]
    return Op(name, reference, samples, dtypes, [BAD_DIM, *bad], **row)


def half_zeros(*shape):
    return data(*shape, zeros=int(np.prod(shape)) // 2)


WITH_ZEROS = [Sample(factors(5, zeros=zeros), dim=0) for zeros in (1, 2, 3)]


def with_a_nan(*shape):
    def draw(rng, dtype):
        values = data(*shape).draw(rng, dtype)
        values.flat[rng.permutation(values.size)[:1]] = np.nan
        return values

    return Operand("with_a_nan", shape, draw, expandable=False)


def with_mean(name, function):
    def reference(x, dim=None, keepdim=False, correction=1):
        return function(x, dim, keepdims=keepdim, ddof=correction), x.mean(dim, keepdims=keepdim)

    samples = [
        Sample(data(2, 3, 4), dim=1),
        Sample(data(3, 4)),
        Sample(data(3, 4), dim=-1, keepdim=True, correction=0),
    ]
    return Op(name, reference, samples, bad=[BAD_DIM, NOT_FLOAT], home="function")


def running_extreme(name, pick):
    """As in PyTorch, the position is that of the latest tie."""

    def reference(x, dim):
        rows = np.atleast_1d(x)
        values = pick.accumulate(rows, dim)
        positions = np.maximum.accumulate(np.indices(rows.shape)[dim] * (rows == values), dim)
        return values.reshape(x.shape), positions.reshape(x.shape)

    samples = [Sample(data(2, 3, 4), 1), Sample(data(5), -1), Sample(data(), 0), Sample(data(0), 0)]
    return Op(name, reference, samples, ALL, [BAD_DIM])


OPS = [
    reduction("sum", np.sum, dtypes=ALL, bad=[Bad(ValueError, data(3, 4), dim=(1, -1))]),
    reduction("mean", np.mean, dtypes=FLOAT, empty=False, bad=[NOT_FLOAT]),
    reduction("prod", np.prod, factors, ALL, many_dims=False, extra=WITH_ZEROS),
    reduction("amax", np.max, dtypes=ALL, empty=False, bad=[NOTHING_TO_PICK]),
    reduction("amin", np.min, dtypes=ALL, empty=False, bad=[NOTHING_TO_PICK]),
    reduction("argmax", np.argmax, many_dims=False, empty=False, bad=[NOTHING_TO_PICK]),
    reduction("argmin", np.argmin, many_dims=False, empty=False, bad=[NOTHING_TO_PICK]),
    reduction("any", np.any, half_zeros, ALL),
    reduction("all", np.all, half_zeros, ALL),
    reduction(
        "norm",
        norm,
        dtypes=FLOAT,
        extra=[Sample(data(3, 4), p=p, dim=1) for p in (1, 3, np.inf)],
    ),
    extreme("max", np.max, np.argmax),
    extreme("min", np.min, np.argmin),
    spread("var", np.var),
    spread("std", np.std),
    Op(
        "logsumexp",
        reducing(logsumexp),
        [
            Sample(data(2, 3, 4), 1),
            Sample(data(2, 3, 4), (0, -1), keepdim=True),
            Sample(data(), 0),
            Sample(data(0, 3), 0),
            Sample(data(0, 3), 1),
        ],
        bad=[BAD_DIM],
    ),
    Op(
        "count_nonzero",
        lambda x, dim=None: np.count_nonzero(x, axis=dim),
        [
            Sample(half_zeros(2, 3, 4), 1),
            Sample(half_zeros(3, 4)),
            Sample(half_zeros(2, 3, 4), (0, 2)),
            Sample(data()),
            Sample(data(0, 3), 0),
        ],
        ALL,
        [BAD_DIM],
    ),
    along("softmax", softmax, bad=[NOT_FLOAT]),
    along("log_softmax", lambda x, axis: np.log(softmax(x, axis)), bad=[NOT_FLOAT]),
    along("cumsum", np.cumsum, dtypes=ALL, in_place=True),
    along("cumprod", np.cumprod, factors, ALL, WITH_ZEROS, in_place=True),
    reduction("nansum", np.nansum, with_a_nan, FLOAT),
    Op(
        "nanmean",
        reducing(np.nanmean),
        [Sample(with_a_nan(2, 3, 4), dim=1), Sample(with_a_nan(3, 4)), Sample(data())],
        bad=[BAD_DIM],
    ),
    Op(
        "aminmax",
        lambda x, **options: (reducing(np.min)(x, **options), reducing(np.max)(x, **options)),
        [Sample(data(2, 3, 4), dim=1, keepdim=True), Sample(data(3, 4)), Sample(data())],
        ALL,
        [BAD_DIM, NOTHING_TO_PICK],
    ),
    with_mean("var_mean", np.var),
    with_mean("std_mean", np.std),
    running_extreme("cummax", np.maximum),
    running_extreme("cummin", np.minimum),
    Op(
        "diff",
        lambda x, n=1, dim=-1, **ends: np.diff(x, n, dim, **ends),
        [
            Sample(data(2, 3, 4), dim=1),
            Sample(data(3, 4), 2, prepend=data(3, 1), append=data(3, 2)),
            Sample(data(0, 3)),
        ],
        ALL,
        [BAD_DIM],
    ),
    Op(
        "trace",
        np.trace,
        [Sample(data(3, 4)), Sample(data(0, 3))],
        NUMBERS,
        [Bad(ValueError, data(3))],
    ),
]
