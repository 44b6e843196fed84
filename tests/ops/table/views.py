"""Ops that give a view of their input."""

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from tests.ops.rows import ALL, Bad, Op, Sample, data


def view(name, reference, samples, bad=(), **row):
    return Op(name, reference, samples, ALL, list(bad), **row)


def attribute(name, reference, samples):
    return Op(name, reference, samples, ALL, call=lambda x: getattr(x, name))


def cube():
    return data(2, 3, 4)


def flatten(x, start_dim=0, end_dim=-1):
    x = np.atleast_1d(x)
    start, end = start_dim % x.ndim, end_dim % x.ndim + 1
    return x.reshape(*x.shape[:start], np.prod(x.shape[start:end]), *x.shape[end:])


def squeeze(x, dim=None):
    dims = range(x.ndim) if dim is None else np.atleast_1d(dim)
    return x.squeeze(tuple(d for d in dims if x.ndim and x.shape[d] == 1))


def expand(x, *size):
    given = (None,) * (len(size) - x.ndim) + x.shape
    return np.broadcast_to(x, [old if new == -1 else new for old, new in zip(given, size)])


def narrow(x, dim, start, length):
    return x.take(np.arange(start, start + length), dim)


def slice_along(x, dim=0, start=None, end=None, step=1):
    return x.take(np.arange(x.shape[dim])[start:end:step], dim)


def split(x, size, dim=0):
    cuts = range(size, x.shape[dim], size) if isinstance(size, int) else np.cumsum(size)[:-1]
    return np.split(x, list(cuts), dim)


def diagonal(x, offset=0, dim1=0, dim2=1):
    return np.diagonal(x, offset, dim1, dim2)


def as_strided(x, size, stride, storage_offset=0):
    positions = storage_offset + np.tensordot(np.array(stride, int), np.indices(size), 1)
    return x.ravel()[positions]


def transpose(x, dim0, dim1):
    return x.swapaxes(dim0, dim1) if x.ndim else x


OPS = [
    view(
        "reshape",
        np.reshape,
        [
            Sample(cube(), (4, -1)),
            Sample(data(), (1, 1)),
            Sample(data(1), ()),
            Sample(data(0, 3), (3, 0, 2)),
        ],
        [
            Bad(ValueError, data(3, 4), (5, 2), mentions=("5, 2",)),
            Bad(ValueError, data(3, 4), (-1, -1)),
            Bad(ValueError, data(1), (1,) * 9, mentions=("8",)),
        ],
    ),
    view(
        "view",
        lambda x, *shape: x.reshape(shape),
        [Sample(cube(), 2, 3, 2, -1), Sample(data(), 1), Sample(data(0, 3), 3, 0)],
        [Bad(ValueError, data(3, 4), 5, 2)],
        home="method",
    ),
    view(
        "view_as",
        lambda x, other: x.reshape(other.shape),
        [Sample(data(3, 4), data(3, 2, 2))],
        home="method",
        aliases=("reshape_as",),
    ),
    view(
        "flatten",
        flatten,
        [Sample(cube(), 1), Sample(cube(), 0, -2), Sample(data()), Sample(data(0, 3))],
        [Bad(IndexError, cube(), 3), Bad(ValueError, cube(), 2, 1)],
    ),
    view(
        "unflatten",
        lambda x, dim, sizes: x.reshape(*x.shape[:dim], *sizes, *x.shape[dim:][1:]),
        [Sample(cube(), -1, (2, -1)), Sample(data(0, 3), 1, (1, 3))],
        [Bad(ValueError, cube(), 1, (2, 2))],
    ),
    view(
        "squeeze",
        squeeze,
        [
            Sample(data(3, 1, 4, 1)),
            Sample(data(3, 1, 4, 1), -1),
            Sample(data(3, 1, 4, 1), (0, 1)),
            Sample(data(), 0),
            Sample(data(0, 1)),
        ],
        [Bad(IndexError, data(3, 1), 2)],
    ),
    view(
        "unsqueeze",
        np.expand_dims,
        [Sample(data(3, 4), 1), Sample(data(3, 4), -1), Sample(data(), 0), Sample(data(0), 1)],
        [Bad(IndexError, data(3, 4), 3), Bad(ValueError, data(*[1] * 8), 0, mentions=("8",))],
    ),
    view(
        "transpose",
        transpose,
        [Sample(cube(), 0, -1), Sample(data(), 0, -1), Sample(data(0, 3), 0, 1)],
        [Bad(IndexError, data(3, 4), 0, 2)],
    ),
    view(
        "t",
        np.transpose,
        [Sample(data(3, 4)), Sample(data(3)), Sample(data())],
        [Bad(ValueError, cube())],
    ),
    attribute("T", np.transpose, [Sample(data(3, 4)), Sample(data(0, 3))]),
    attribute("mT", lambda x: x.swapaxes(-1, -2), [Sample(cube())]),
    view(
        "permute",
        np.transpose,
        [Sample(cube(), (2, 0, -2)), Sample(data(), ()), Sample(data(0, 3), (1, 0))],
        [
            Bad(ValueError, cube(), (0, 0, 1)),
            Bad(ValueError, cube(), (0, 1)),
            Bad(IndexError, cube(), (0, 1, 3)),
        ],
    ),
    view(
        "movedim",
        np.moveaxis,
        [Sample(cube(), 0, -1), Sample(cube(), (0, 1), (2, 0)), Sample(data(0, 3), 0, 1)],
        [Bad(IndexError, cube(), 0, 3)],
    ),
    view(
        "expand",
        expand,
        [Sample(data(3, 1), 2, -1, 4), Sample(data(), 3), Sample(data(1, 3), 0, 3)],
        [Bad(ValueError, data(3, 4), 3, 5), Bad(ValueError, data(3, 4), 4)],
        home="method",
    ),
    view(
        "expand_as",
        lambda x, other: np.broadcast_to(x, other.shape),
        [Sample(data(3, 1), cube())],
        home="method",
    ),
    view(
        "broadcast_to",
        np.broadcast_to,
        [Sample(data(3, 1), (2, 3, 4)), Sample(data(), (0,))],
        [Bad(ValueError, data(3, 4), (3, 5))],
    ),
    view(
        "broadcast_tensors",
        np.broadcast_arrays,
        [Sample(data(3, 1), data(4)), Sample(data(), data(0, 3))],
        [Bad(ValueError, data(3), data(4))],
        home="function",
    ),
    view(
        "narrow",
        narrow,
        [Sample(cube(), 2, 1, 2), Sample(cube(), -2, -2, 2), Sample(cube(), 0, 1, 0)],
        [Bad(IndexError, cube(), 3, 0, 1), Bad((IndexError, ValueError), cube(), 1, 2, 2)],
    ),
    view(
        "select",
        lambda x, dim, index: x.take(index, dim),
        [Sample(cube(), 1, -1), Sample(data(3), 0, 1), Sample(data(0, 3), 1, 2)],
        [Bad(IndexError, cube(), 1, 7, mentions=("7", "3")), Bad(IndexError, data(), 0, 0)],
    ),
    view(
        "split",
        split,
        [Sample(cube(), 3, 2), Sample(cube(), [1, 0, 2], -2), Sample(data(0, 3), 2, 1)],
        [Bad(ValueError, cube(), [1, 1], 1), Bad(IndexError, cube(), 1, 3)],
    ),
    view(
        "chunk",
        lambda x, chunks, dim=0: split(x, -(-x.shape[dim] // chunks), dim),
        [Sample(cube(), 2, 1), Sample(cube(), 3, -1), Sample(data(0, 3), 2, 1)],
        [Bad(ValueError, cube(), 0)],
    ),
    view(
        "tensor_split",
        np.array_split,
        [Sample(cube(), 3, 2), Sample(cube(), [1, 1, 2], -2), Sample(data(0, 3), 2)],
        [Bad(ValueError, cube(), 0)],
    ),
    view(
        "unfold",
        lambda x, dim, size, step: slice_along(sliding_window_view(x, size, dim), dim, step=step),
        [Sample(data(3, 5), 1, 3, 2), Sample(data(3, 4), 0, 1, 2), Sample(data(0, 3), 1, 2, 1)],
        [Bad(ValueError, data(3), 0, 4, 1), Bad(ValueError, data(3), 0, 1, 0)],
        home="method",
    ),
    view(
        "meshgrid",
        np.meshgrid,
        [Sample(data(3), data(4), indexing="ij"), Sample(data(3), data(), data(2), indexing="xy")],
        [Bad(ValueError, data(3, 4), data(3), indexing="ij")],
        home="function",
    ),
    view("ravel", np.ravel, [Sample(cube()), Sample(data()), Sample(data(0, 3))]),
    view(
        "unbind",
        lambda x, dim=0: tuple(np.moveaxis(x, dim, 0)),
        [Sample(cube(), 1), Sample(data(3)), Sample(data(0, 3), 1)],
        [Bad(IndexError, cube(), 3)],
    ),
    view(
        "diagonal",
        diagonal,
        [
            Sample(cube(), 1, -2, -1),
            Sample(data(3, 4)),
            Sample(cube(), -1, 2, 0),
            Sample(data(3, 4), 5),
            Sample(data(0, 3)),
        ],
        [Bad(ValueError, data(3, 4), 0, 1, 1), Bad(IndexError, data(3, 4), 0, 0, 2)],
    ),
    # as_strided addresses its base's storage, so the operand is made a base of its own first.
    Op(
        "as_strided",
        as_strided,
        [
            Sample(data(3, 4), (3, 3), (2, 1), 1),
            Sample(data(3, 4), (2, 3), (0, 4)),
            Sample(data(3, 4), (), (), 5),
            Sample(data(), (2,), (0,)),
            Sample(data(3, 4), (0, 2), (1, 1)),
        ],
        ALL,
        [Bad(ValueError, data(3, 4), (4, 4), (4, 1)), Bad(ValueError, data(3, 4), (2, 2), (1,))],
        call=lambda x, *args: x.clone().as_strided(*args),
    ),
    view(
        "contiguous",
        np.array,
        [Sample(cube()), Sample(data()), Sample(data(0, 3))],
        home="method",
    ),
    view("detach", np.array, [Sample(data(3, 4))], home="method", differentiable=False),
]
