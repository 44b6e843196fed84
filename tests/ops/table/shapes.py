"""Ops that copy, join and rearrange."""

import numpy as np

from tests.ops.rows import ALL, Bad, Op, Sample, data, index
from tests.ops.table.views import as_strided, diagonal, slice_along


def embedded(view):
    """The reference that writes `src` where `view` would read."""

    def reference(x, src, *args, **kwargs):
        out = x.copy()
        out.flat[np.ravel(view(np.arange(x.size).reshape(x.shape), *args, **kwargs))] = src.ravel()
        return out

    return reference


def diag_embed(x, offset=0, dim1=-2, dim2=-1):
    side = x.shape[-1] + abs(offset)
    squares = np.zeros((*x.shape[:-1], side, side), x.dtype)
    return np.moveaxis(embedded(diagonal)(squares, x, offset, -2, -1), (-2, -1), (dim1, dim2))


def joined(name, *shape_lists):
    samples = [Sample([data(*shape) for shape in shapes]) for shapes in shape_lists]
    bad = [Bad(ValueError, [data(3, 4), data(2, 5)])]
    return Op(name, getattr(np, name), samples, ALL, bad, home="function")


def triangle(name, reference):
    samples = [
        Sample(data(2, 3, 4)),
        Sample(data(3, 4), 1),
        Sample(data(3, 4), -2),
        Sample(data(0, 3)),
    ]
    return Op(name, reference, samples, ALL, [Bad(ValueError, data(3))], in_place=True)


def repeat_interleave(x, repeats, dim=None, output_size=None):
    return np.repeat(x, repeats, dim)


def overwrite(name, reference, samples, bad=()):
    """An op that has only an in-place form."""

    def call(x, *args):
        return getattr(x.clone(), name)(*args)

    return Op(name, reference, samples, ALL, list(bad), call=call)


def filled(x, value=0):
    return np.broadcast_to(value, x.shape).astype(x.dtype)


OPS = [
    Op("clone", np.array, [Sample(data(3, 4)), Sample(data()), Sample(data(0, 3))], ALL),
    overwrite(
        "copy_",
        filled,
        [Sample(data(3, 4), data(4)), Sample(data(), data()), Sample(data(0, 3), data(3))],
        [Bad(ValueError, data(3, 4), data(3))],
    ),
    overwrite(
        "fill_",
        filled,
        [Sample(data(3, 4), data()), Sample(data(3, 4), 1), Sample(data(0, 3), 1)],
        [Bad(ValueError, data(3, 4), data(4))],
    ),
    Op("fill", filled, [Sample(data(3, 4), 1), Sample(data(), data())], ALL, home="function"),
    overwrite(
        "fill_diagonal_",
        lambda x, value: np.where(np.eye(*x.shape, dtype=bool), filled(x, value), x),
        [Sample(data(3, 4), 1), Sample(data(0, 3), 1)],
        [Bad(ValueError, data(3), 1)],
    ),
    overwrite("zero_", filled, [Sample(data(3, 4)), Sample(data())]),
    Op(
        "cat",
        lambda tensors, dim=0: np.concatenate(tensors, dim),
        [
            Sample([data(3, 2), data(3, 1), data(3, 4)], -1),
            Sample((data(3, 4), data(0, 4), data(1, 4))),
            Sample([data(3), data(2, dtype="int32")]),
            Sample([data(0, 3)]),
        ],
        ALL,
        [
            Bad(ValueError, [data(3, 4), data(3, 5)], mentions=("3, 5",)),
            Bad(ValueError, []),
            Bad(IndexError, [data(3, 4), data(3, 4)], 2),
        ],
        home="function",
        aliases=("concat", "concatenate"),
    ),
    Op(
        "stack",
        lambda tensors, dim=0: np.stack(tensors, dim),
        [
            Sample([data(3, 4), data(3, 4)], 1),
            Sample([data(), data(), data()]),
            Sample([data(0, 3), data(0, 3)], -1),
        ],
        ALL,
        [Bad(ValueError, [data(3, 4), data(4, 3)]), Bad(IndexError, [data(3), data(3)], 2)],
        home="function",
    ),
    joined("hstack", [(3, 2), (3, 1)], [(3,), ()]),
    joined("vstack", [(2, 4), (4,)], [(), ()]),
    joined("column_stack", [(3, 2), (3,)], [(), ()]),
    Op(
        "diag",
        np.diag,
        [Sample(data(3), 1), Sample(data(3, 4), -1), Sample(data(0))],
        ALL,
        [Bad(ValueError, data(2, 3, 4))],
    ),
    Op(
        "diag_embed",
        diag_embed,
        [Sample(data(2, 3)), Sample(data(2, 3), -1, 2, 0), Sample(data(0, 3))],
        ALL,
        [Bad(ValueError, data(3), 0, 1, 1)],
    ),
    Op(
        "repeat",
        lambda x, *counts: np.tile(x, counts),
        [Sample(data(3, 2), 2, 1, 2), Sample(data(), 3), Sample(data(3, 4), 0, 2)],
        ALL,
        [Bad(ValueError, data(3, 4), 2), Bad(ValueError, data(3), -1)],
        home="method",
    ),
    Op(
        "tile",
        np.tile,
        [Sample(data(3, 2), (2,)), Sample(data(), (2, 3)), Sample(data(0, 3), (2, 2))],
        ALL,
    ),
    Op(
        "flip",
        lambda x, dims: np.flip(x, dims if x.ndim else None),
        [Sample(data(2, 3, 4), (0, -1)), Sample(data(), (0,)), Sample(data(0, 3), (0, 1))],
        ALL,
        [Bad(IndexError, data(3, 4), (2,)), Bad(ValueError, data(3, 4), (0, 0))],
    ),
    Op(
        "roll",
        np.roll,
        [
            Sample(data(2, 3, 4), (1, -5), (1, -1)),
            Sample(data(3, 4), 5),
            Sample(data(3, 4), 3, 0),
            Sample(data(), 1),
            Sample(data(0, 3), 1, 0),
        ],
        ALL,
        [Bad(IndexError, data(3, 4), 1, 2), Bad(ValueError, data(3, 4), (1, 1), (0,))],
    ),
    Op(
        "repeat_interleave",
        repeat_interleave,
        [
            Sample(data(3, 4), 2, 1),
            Sample(data(3, 4), 2),
            Sample(data(3, 4), index(4, below=4, sets_shape=True), -1),
            Sample(data(), 3),
            Sample(data(3, 4), 0, 0),
            Sample(data(0, 3), index(0, below=3, sets_shape=True), 0),
        ],
        ALL,
        [Bad(ValueError, data(3), -1), Bad(ValueError, data(3), index(2, below=3))],
    ),
    triangle("tril", np.tril),
    triangle("triu", np.triu),
    Op(
        "slice_scatter",
        embedded(slice_along),
        [
            Sample(data(3, 5), data(3, 2), 1, 1, None, 2),
            Sample(data(3, 4), data(1, 4), start=-1),
            Sample(data(3, 4), data(0, 4), 0, 2, 2),
        ],
        ALL,
        [Bad(ValueError, data(3, 4), data(3, 3), 1, 0, 2), Bad(IndexError, data(3), data(3), 1)],
    ),
    Op(
        "select_scatter",
        embedded(lambda x, dim, position: x.take(position, dim)),
        [
            Sample(data(2, 3, 4), data(2, 4), 1, -1),
            Sample(data(3), data(), 0, 1),
            Sample(data(0, 3), data(0), 1, 2),
        ],
        ALL,
        [Bad(ValueError, data(3, 4), data(3), 0, 1), Bad(IndexError, data(3, 4), data(4), 0, 3)],
    ),
    Op(
        "diagonal_scatter",
        embedded(diagonal),
        [
            Sample(data(2, 3, 4), data(2, 3), 1, 1, 2),
            Sample(data(3, 4), data(2), -1),
            Sample(data(3, 4), data(0), 4),
        ],
        ALL,
        [Bad(ValueError, data(3, 4), data(4))],
    ),
    Op(
        "as_strided_scatter",
        embedded(as_strided),
        [
            Sample(data(3, 4), data(2, 3), (2, 3), (1, 3), 2),
            Sample(data(3, 4), data(), (), (), 5),
            Sample(data(3, 4), data(0), (0,), (1,)),
        ],
        ALL,
        [Bad(ValueError, data(3, 4), data(2, 2), (2, 3), (1, 3))],
        call=lambda x, *args: x.clone().as_strided_scatter(*args),
    ),
]
