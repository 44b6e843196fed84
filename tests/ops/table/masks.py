"""Ops driven by a mask."""

from dataclasses import replace

import numpy as np

from tests.ops.rows import ALL, Bad, Op, Sample, data, mask


def masked_select(x, where):
    x, where = np.broadcast_arrays(x, where)
    return x[where]


def masked_scatter(x, where, source):
    out, where = x.copy(), np.broadcast_to(where, x.shape)
    out[where] = source.ravel()[: where.sum()]
    return out


def nonzero_static(x, size, fill_value=-1):
    found = np.argwhere(x)[:size]
    return np.concatenate([found, np.full((size - len(found), x.ndim), fill_value)])


def sparse(*shape, sets_shape=True):
    return replace(data(*shape, zeros=int(np.prod(shape)) // 2), sets_shape=sets_shape)


def masked_fill(x, where, value):
    return np.where(where, value, x).astype(x.dtype)


def fill_by_subscript(x, where, value):
    out = x.clone()
    out[where] = value
    return out


OPS = [
    Op(
        "where",
        np.where,
        [
            Sample(mask(3, 4), data(3, 4), data(3, 4)),
            Sample(mask(3, 1), data(4), data(2, 1, 1)),
            Sample(mask(3, 4), data(3, 4), 1),
            Sample(mask(3, 4), 0.5, data(3, 4)),
            Sample(mask(3, 4), 1, 2),
            Sample(mask(), data(), data()),
            Sample(mask(0, 3), data(3), data()),
        ],
        ALL,
        [
            Bad(ValueError, mask(3), data(4), data(4)),
            Bad(TypeError, data(3), data(3), data(3), mentions=("bool",)),
        ],
        home="function",
    ),
    Op(
        "where",
        lambda x, condition, other: np.where(condition, x, other),
        [Sample(data(3, 4), mask(3, 4), data(3, 4))],
        home="method",
        variant="method",
    ),
    Op(
        "where",
        np.nonzero,
        [Sample(mask(2, 3, 4, sets_shape=True)), Sample(mask(0, 3, sets_shape=True))],
        home="function",
        variant="positions",
    ),
    Op(
        "masked_fill",
        masked_fill,
        [
            Sample(data(3, 4), mask(3, 4), data()),
            Sample(data(2, 3, 4), mask(3, 1), 1),
            Sample(data(), mask(), data()),
            Sample(data(0, 3), mask(3), 1),
        ],
        ALL,
        [
            Bad(ValueError, data(3, 4), mask(3), 1),
            Bad(ValueError, data(3, 4), mask(3, 4), data(4)),
            Bad(TypeError, data(3, 4), data(3, 4), 1, mentions=("bool",)),
        ],
        in_place=True,
    ),
    Op(
        "__setitem__",
        lambda x, where, value: masked_fill(x.T, where.T, value).T,
        [
            Sample(data(3, 4), mask(3, 4), 1),
            Sample(data(2, 3, 4), mask(2, 3), 1),
            Sample(data(3, 4), mask(3, 4), data()),
            Sample(data(), mask(), 1),
            Sample(data(0, 3), mask(0), 1),
        ],
        ALL,
        call=fill_by_subscript,
        variant="mask-scalar",
    ),
    Op(
        "masked_select",
        masked_select,
        [
            Sample(data(3, 4), mask(3, 4, sets_shape=True)),
            Sample(data(3, 1), mask(2, 1, 4, sets_shape=True)),
            Sample(data(), mask(sets_shape=True)),
            Sample(data(0, 3), mask(3, sets_shape=True)),
        ],
        ALL,
        [Bad(ValueError, data(3, 4), mask(3)), Bad(TypeError, data(3), data(3))],
    ),
    Op(
        "masked_scatter",
        masked_scatter,
        [
            Sample(data(3, 4), mask(3, 4), data(4, 3)),
            Sample(data(3, 4), mask(4), data(13)),
            Sample(data(), mask(), data()),
            Sample(data(0, 3), mask(3), data(0)),
        ],
        ALL,
        [Bad(ValueError, data(3, 4), mask(3), data(12)), Bad(TypeError, data(3), data(3), data(3))],
        in_place=True,
    ),
    Op(
        "nonzero",
        lambda x, as_tuple=False: np.nonzero(x) if as_tuple else np.argwhere(x),
        [
            Sample(sparse(2, 3, 4)),
            Sample(sparse(3, 4), as_tuple=True),
            Sample(sparse()),
            Sample(sparse(0, 3)),
        ],
        ALL,
    ),
    Op("argwhere", np.argwhere, [Sample(sparse(3, 4)), Sample(sparse(0, 3))], ALL),
    Op(
        "nonzero_static",
        nonzero_static,
        [
            Sample(sparse(3, 4, sets_shape=False), size=8),
            Sample(sparse(3, 4, sets_shape=False), size=2),
            Sample(sparse(5, sets_shape=False), size=7, fill_value=9),
            Sample(sparse(3, 4, sets_shape=False), size=0),
            Sample(sparse(sets_shape=False), size=2),
            Sample(sparse(0, 3, sets_shape=False), size=2),
        ],
        ALL,
        [Bad(ValueError, data(3), size=-1)],
    ),
]
