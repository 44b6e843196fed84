"""Sorting, searching and counting."""

from dataclasses import replace

import numpy as np

from tests.ops.rows import ALL, NUMBERS, Bad, Op, Operand, Sample, data, fixed, index


def argsort(x, dim=-1, descending=False, stable=True):
    keys = np.atleast_1d(x).astype(float)
    return np.argsort(-keys if descending else keys, dim, kind="stable").reshape(x.shape)


def sort(x, dim=-1, descending=False, stable=True):
    order = argsort(x, dim, descending)
    return (np.take_along_axis(x, order, dim) if x.ndim else x), order


def topk(x, k, dim=-1, largest=True):
    return tuple(out.take(range(k), dim) if x.ndim else out for out in sort(x, dim, largest))


def searchsorted(sequence, values, right=False, side=None):
    before = np.less_equal if right or side == "right" else np.less
    sequence = sequence if sequence.ndim == 1 else sequence[..., None, :]
    return before(sequence, np.asarray(values)[..., None]).sum(-1)


def ascending(*shape):
    values = data(*shape)
    return Operand("ascending", shape, lambda rng, dtype: np.sort(values.draw(rng, dtype)))


def unique(x, return_inverse=False, return_counts=False):
    values, inverse, counts = np.unique(x.ravel(), return_inverse=True, return_counts=True)
    return values, *[inverse.reshape(x.shape)][:return_inverse], *[counts][:return_counts]


def repeating(*shape):
    def draw(rng, dtype):
        return rng.choice(data(4).draw(rng, dtype), shape)

    return Operand("repeating", shape, lambda *args: np.asarray(draw(*args)), sets_shape=True)


def bins(count):
    return replace(index(count, below=5), sets_shape=True)


SORTS = [
    Sample(data(2, 3, 4), dim=1, stable=True),
    Sample(data(3, 4)),
    Sample(data(3, 4), dim=0, descending=True, stable=True),
    Sample(data()),
    Sample(data(0, 3), dim=0),
    Sample(data(0, 3), dim=1),
]
BAD_DIM = [Bad(IndexError, data(3, 4), dim=2)]


def unique_consecutive(x, return_inverse=False, return_counts=False):
    flat = x.ravel()
    starts = np.append(True, flat[1:] != flat[:-1])[: flat.size]
    runs = np.cumsum(starts) - 1
    inverse, counts = runs.reshape(x.shape), np.bincount(runs)
    return flat[starts], *[inverse][:return_inverse], *[counts][:return_counts]


def kthvalue(x, k, dim=-1, keepdim=False):
    return tuple(out.take([k - 1] if keepdim else k - 1, dim) for out in sort(x, dim))


def median(x, dim=None):
    if dim is None:
        return median(x.ravel(), 0)[0]
    return kthvalue(x, (x.shape[dim] + 1) // 2, dim)


OPS = [
    Op("sort", sort, SORTS, ALL, BAD_DIM),
    Op("argsort", argsort, SORTS, ALL, BAD_DIM),
    Op(
        "topk",
        topk,
        [
            Sample(data(2, 3, 4), 2, 1),
            Sample(data(3, 4), 3, largest=False),
            Sample(data(3, 4), 0),
            Sample(data(), 1),
            Sample(data(0, 3), 2),
        ],
        NUMBERS,
        [Bad(ValueError, data(3, 4), 5, mentions=("5",)), Bad(IndexError, data(3, 4), 1, 2)],
    ),
    Op(
        "searchsorted",
        searchsorted,
        [
            Sample(ascending(2, 5), data(2, 4)),
            Sample(ascending(5), data(3, 4), right=True),
            Sample(ascending(5), data(3), side="right"),
            Sample(ascending(5), data()),
            Sample(ascending(5), 1),
            Sample(ascending(0), data(3)),
            Sample(ascending(5), data(0)),
        ],
        NUMBERS,
        [
            Bad(ValueError, ascending(2, 5), data(3, 4)),
            Bad(ValueError, ascending(5), data(3), side="middle", mentions=("middle",)),
        ],
        home="function",
    ),
    Op(
        "bincount",
        np.bincount,
        [
            Sample(bins(9), data(9, dtype="float32")),
            Sample(bins(9)),
            Sample(bins(9), minlength=8),
            Sample(bins(0), minlength=2),
        ],
        bad=[
            Bad((ValueError, IndexError), fixed([1, -1])),
            Bad(ValueError, index(2, 2, below=3)),
            Bad(ValueError, index(3, below=3), data(4)),
            Bad(TypeError, data(3)),
        ],
    ),
    Op(
        "unique",
        unique,
        [
            Sample(repeating(3, 4), return_inverse=True, return_counts=True),
            Sample(repeating(9)),
            Sample(repeating(9), return_counts=True),
            Sample(repeating(), return_inverse=True),
            Sample(repeating(0, 3), return_inverse=True, return_counts=True),
        ],
        ALL,
        differentiable=False,
    ),
    Op(
        "unique_consecutive",
        unique_consecutive,
        [
            Sample(repeating(3, 4), return_inverse=True, return_counts=True),
            Sample(repeating(9)),
            Sample(repeating(0), return_counts=True),
        ],
        ALL,
        differentiable=False,
    ),
    Op(
        "kthvalue",
        kthvalue,
        [Sample(data(2, 3, 4), 2, 1), Sample(data(3, 4), 4, keepdim=True), Sample(data(0, 3), 1)],
        NUMBERS,
        [Bad((ValueError, IndexError), data(3), 4, mentions=("4",))],
    ),
    Op(
        "median",
        median,
        [Sample(data(2, 3, 4), 1), Sample(data(3, 4), -1), Sample(data(3, 4)), Sample(data())],
        NUMBERS,
        BAD_DIM,
    ),
    Op(
        "bucketize",
        lambda values, boundaries, right=False: searchsorted(boundaries, values, right),
        [
            Sample(data(3, 4), ascending(5)),
            Sample(data(3, 4), ascending(5), right=True),
            Sample(data(), ascending(0)),
        ],
        NUMBERS,
        [Bad(ValueError, data(2, 4), ascending(2, 5))],
        home="function",
    ),
    Op(
        "isin",
        np.isin,
        [
            Sample(data(3, 4), data(2, 2)),
            Sample(data(3, 4), data(3), invert=True),
            Sample(data(3, 4), 1),
            Sample(data(), data(0)),
        ],
        ("int32", "float32"),
        home="function",
    ),
]
