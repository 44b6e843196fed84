"""Reads by index, and x[...] in both directions."""

import operator
from dataclasses import replace

import numpy as np

from tests.ops.rows import ALL, Bad, Op, Sample, data, fixed, index, mask

EVERY = slice(None)


def index_select(x, dim, positions):
    return x.take(positions.ravel(), dim) if x.ndim else x


def gather(x, dim, positions):
    x, grid = np.atleast_1d(x), list(np.indices(np.atleast_1d(positions).shape))
    grid[dim] = np.atleast_1d(positions)
    return x[tuple(grid)].reshape(positions.shape)


def take_along_dim(x, positions, dim=None):
    return x.ravel()[positions.ravel()] if dim is None else np.take_along_axis(x, positions, dim)


def assign(x, key, value):
    """Writes one element at a time, so that the last in row-major order wins."""
    out = x.copy()
    targets = np.arange(x.size).reshape(x.shape)[key]
    for target, element in zip(np.ravel(targets), np.broadcast_to(value, targets.shape).flat):
        out.flat[target] = element
    return out


def setitem(x, key, value):
    out = x.clone()
    out[key] = value
    return out


def embedding_bag(ids, weight, offsets=None, mode="mean", per_sample_weights=None):
    rows = (
        weight[ids] if per_sample_weights is None else weight[ids] * per_sample_weights[..., None]
    )
    bags = rows if offsets is None else np.split(rows, offsets[1:])
    reduce = {"sum": np.sum, "mean": np.mean, "max": np.max}[mode]
    out = [reduce(bag, axis=0) if len(bag) else np.zeros(weight.shape[1]) for bag in bags]
    return np.reshape(out, (len(bags), weight.shape[1]))


def bags(mode):
    samples = [
        Sample(index(6, below=4), data(4, 3), fixed([0, 2, 2, 5]), mode=mode),
        Sample(index(2, 3, below=4), data(4, 3), mode=mode),
        Sample(index(0, below=4), data(4, 3), fixed([0, 0]), mode=mode),
    ]
    if mode == "sum":
        weighted = {"mode": mode, "per_sample_weights": data(6)}
        samples.append(Sample(index(6, below=4), data(4, 3), fixed([0, 2]), **weighted))
    bad = [Bad(IndexError, fixed([[0, 7]]), data(4, 3), mode=mode, mentions=("7", "4"))]
    return Op("embedding_bag", embedding_bag, samples, bad=bad, home="functional", variant=mode)


def wrapping(*shape, size):
    return index(*shape, low=-size, below=size)


def subscripts(variant, cases, bad):
    """The rows for reading and for writing. Each case is a shape, a key and a value's shape."""
    reads = [Sample(data(*shape), key) for shape, key, _ in cases]
    writes = [Sample(data(*shape), key, data(*value)) for shape, key, value in cases]
    writes.append(Sample(data(*cases[0][0]), cases[0][1], 1))
    bad_reads = [Bad(error, data(3, 4), key, mentions=words) for error, key, words in bad]
    bad_writes = [Bad(error, data(3, 4), key, 1, mentions=words) for error, key, words in bad]
    bad_writes.append(Bad(ValueError, data(*cases[0][0]), cases[0][1], data(7)))
    read = operator.getitem
    return [
        Op("__getitem__", read, reads, ALL, bad_reads, call=read, variant=variant),
        Op("__setitem__", assign, writes, ALL, bad_writes, call=setitem, variant=variant),
    ]


def selector(*shape):
    return replace(mask(*shape, sets_shape=True), expandable=False)


OPS = [
    *subscripts(
        "basic",
        [
            ((2, 3, 4), (EVERY, -1, slice(1, None, 2)), (2, 2)),
            ((2, 3, 4), (..., None, slice(None, None, -1)), (4,)),
            ((3, 4), (1, 2), ()),
            ((3, 4), slice(2, 1), (4,)),
            ((), None, ()),
            ((), ..., ()),
        ],
        [
            (IndexError, (0, 7), ("7", "4")),
            (IndexError, -4, ("-4", "3")),
            (IndexError, (0, 0, 0), ()),
            (ValueError, slice(None, None, 0), ()),
            ((IndexError, TypeError), 1.5, ()),
        ],
    ),
    *subscripts(
        "adjacent",
        [
            ((2, 3, 4), (EVERY, wrapping(3, 1, size=3), wrapping(2, size=4)), (3, 2)),
            ((3, 4), wrapping(5, size=3), (5, 4)),
            ((3, 4), (..., wrapping(2, 3, size=4)), (3, 1, 1)),
            ((3, 4), wrapping(size=3), (4,)),
            ((3, 4), index(0, below=3), (4,)),
            ((0, 4), (EVERY, wrapping(2, size=4)), (2,)),
        ],
        [
            (IndexError, fixed([0, 7]), ("7", "3")),
            (IndexError, (fixed([0]), fixed([-5])), ("-5", "4")),
            ((IndexError, ValueError), (fixed([0, 1]), fixed([0, 1, 2])), ()),
            ((IndexError, TypeError), data(2), ()),
        ],
    ),
    *subscripts(
        "separated",
        [
            ((2, 3, 4), (wrapping(5, size=2), EVERY, wrapping(5, size=4)), (5, 3)),
            ((2, 3, 2, 2), (EVERY, wrapping(3, size=3), None, wrapping(1, size=2)), (2,)),
            ((2, 3, 4), (wrapping(2, 1, size=2), slice(1, None), wrapping(3, size=4)), ()),
        ],
        [],
    ),
    *subscripts(
        "mask",
        [
            ((2, 3, 4), selector(2, 3), (4,)),
            ((2, 3, 4), (EVERY, selector(3), slice(1, 3)), (2, 1, 2)),
            ((3, 4), (selector(3), wrapping(1, size=4)), (1,)),
            ((0, 4), selector(0), (4,)),
        ],
        [((IndexError, ValueError), mask(4), ("4", "3"))],
    ),
    Op(
        "index_select",
        index_select,
        [
            Sample(data(2, 3, 4), 1, index(5, below=3)),
            Sample(data(3, 4), 0, index(5, below=3)),
            Sample(data(3, 4), -1, index(below=4)),
            Sample(data(), 0, index(1, below=1)),
            Sample(data(3, 4), 0, index(0, below=3)),
            Sample(data(0, 4), 1, index(2, below=4)),
        ],
        ALL,
        [
            Bad(IndexError, data(3, 4), 0, fixed([0, 7]), mentions=("7", "3")),
            Bad(IndexError, data(3, 4), 0, fixed([-1]), mentions=("-1",)),
            Bad(IndexError, data(0, 4), 0, fixed([0])),
            Bad(IndexError, data(3, 4), 2, fixed([0])),
            Bad(TypeError, data(3, 4), 0, data(2)),
            Bad(ValueError, data(3, 4), 0, index(2, 2, below=3)),
        ],
    ),
    Op(
        "gather",
        gather,
        [
            Sample(data(2, 3, 4), 1, index(2, 5, 4, below=3)),
            Sample(data(3, 4), -1, index(2, 5, below=4)),
            Sample(data(3, 4), 0, index(5, 2, below=3)),
            Sample(data(), 0, index(below=1)),
            Sample(data(3, 4), 1, index(3, 0, below=4)),
        ],
        ALL,
        [
            Bad(IndexError, data(3, 5), 1, fixed([[7]]), mentions=("7", "5")),
            Bad(IndexError, data(3, 4), 1, fixed([[-1]]), mentions=("-1",)),
            Bad(IndexError, data(3, 4), 2, fixed([[0]])),
            Bad(TypeError, data(3, 4), 0, data(3, 4)),
            Bad(ValueError, data(3, 4), 0, index(3, below=3)),
            Bad(ValueError, data(3, 4), 0, index(3, 5, below=3)),
        ],
    ),
    Op(
        "take",
        lambda x, positions: x.ravel()[positions],
        [
            Sample(data(3, 4), wrapping(2, 5, size=12)),
            Sample(data(), wrapping(size=1)),
            Sample(data(3, 4), index(0, below=12)),
        ],
        ALL,
        [Bad(IndexError, data(3, 4), fixed([-13]), mentions=("-13", "12"))],
    ),
    Op(
        "take_along_dim",
        take_along_dim,
        [
            Sample(data(2, 3, 4), wrapping(2, 5, 1, size=3), 1),
            Sample(data(1, 4), wrapping(3, 2, size=4), -1),
            Sample(data(3, 4), index(2, 2, below=12)),
            Sample(data(3, 4), index(3, 0, below=4), 1),
        ],
        ALL,
        [
            Bad(IndexError, data(3, 4), fixed([[7]]), 1, mentions=("7", "4")),
            Bad(ValueError, data(3, 4), fixed([0]), 1),
        ],
    ),
    Op(
        "embedding",
        lambda ids, weight: weight[ids],
        [
            Sample(index(2, 3, below=4), data(4, 3)),
            Sample(index(below=4), data(4, 3)),
            Sample(index(0, below=4), data(4, 3)),
        ],
        bad=[
            Bad(IndexError, fixed([7]), data(4, 3), mentions=("7", "4")),
            Bad(IndexError, fixed([-1]), data(4, 3)),
            Bad(TypeError, data(2), data(4, 3)),
        ],
        home="functional",
    ),
    *(bags(mode) for mode in ("sum", "mean", "max")),
    Op(
        "one_hot",
        lambda ids, num_classes=-1: np.eye(max(num_classes, ids.max(initial=0) + 1), dtype=int)[
            ids
        ],
        [
            Sample(index(2, 3, below=4), 5),
            Sample(index(5, below=4, sets_shape=True)),
            Sample(index(below=4), 4),
            Sample(index(0, below=4), 4),
        ],
        bad=[
            Bad(IndexError, fixed([7]), 4, mentions=("7", "4")),
            Bad(TypeError, data(3), 4),
        ],
        home="functional",
    ),
]
