"""Matrix products."""

import numpy as np

from tests.ops.rows import NUMBERS, Bad, Op, Sample, data


def product(name, reference, shapes, mismatched, **row):
    def operands(pair):
        return [data(*shape) for shape in pair]

    samples = [Sample(*operands(pair)) for pair in shapes]
    bad = [Bad(ValueError, *operands(pair)) for pair in mismatched]
    return Op(name, reference, samples, NUMBERS, bad, **row)


def add_product(x, a, b, beta=1, alpha=1):
    return beta * x + alpha * (a @ b)


def distances(a, b, p=2):
    return np.linalg.norm(a[..., :, None, :] - b[..., None, :, :], p, axis=-1)


OPS = [
    product(
        "matmul",
        np.matmul,
        [
            ((2, 3, 4), (4, 2)),
            ((3, 4), (4, 2)),
            ((4,), (4,)),
            ((3, 4), (4,)),
            ((4,), (2, 4, 3)),
            ((2, 1, 3, 2), (3, 2, 2)),
            ((2, 1, 2, 1, 2), (3, 2, 2, 3)),
            ((3, 0), (0, 2)),
            ((0, 4), (4, 2)),
            ((0, 3, 4), (0, 4, 2)),
        ],
        [((3, 4), (3, 4)), ((), (3,)), ((2, 3, 4), (3, 4, 2))],
    ),
    product("mm", np.matmul, [((3, 4), (4, 2)), ((3, 0), (0, 2))], [((2, 3, 4), (4, 2))]),
    product("bmm", np.matmul, [((2, 3, 4), (2, 4, 2))], [((3, 4), (4, 2))]),
    product("mv", np.matmul, [((3, 4), (4,)), ((3, 0), (0,))], [((3, 4), (3,))]),
    product("dot", np.dot, [((4,), (4,)), ((0,), (0,))], [((4,), (3,))]),
    product("vdot", np.vdot, [((4,), (4,)), ((0,), (0,))], [((4,), (3,))]),
    product("outer", np.outer, [((3,), (4,)), ((0,), (4,))], [((3, 4), (4,))]),
    Op(
        "addmm",
        add_product,
        [
            Sample(data(3, 2), data(3, 4), data(4, 2)),
            Sample(data(2), data(3, 4), data(4, 2), beta=-2, alpha=3),
            Sample(data(), data(3, 0), data(0, 2)),
        ],
        NUMBERS,
        [Bad(ValueError, data(3), data(3, 4), data(4, 2))],
        in_place=True,
    ),
    Op(
        "baddbmm",
        add_product,
        [
            Sample(data(2, 3, 2), data(2, 3, 4), data(2, 4, 2)),
            Sample(data(2), data(2, 3, 4), data(2, 4, 2), beta=-2, alpha=3),
        ],
        NUMBERS,
        [Bad(ValueError, data(2), data(3, 4), data(4, 2))],
        in_place=True,
    ),
    Op(
        "tensordot",
        np.tensordot,
        [
            Sample(data(2, 3, 4), data(4, 2), ([2, 0], [0, 1])),
            Sample(data(2, 3, 4), data(3, 4)),
            Sample(data(3), data(), 0),
            Sample(data(3, 0), data(0, 2), 1),
        ],
        NUMBERS,
        [Bad(ValueError, data(3, 4), data(3, 4), 1)],
        home="function",
    ),
    Op(
        "cross",
        lambda a, b, dim: np.cross(a, b, axis=dim),
        [Sample(data(3, 4), data(3, 4), 0), Sample(data(0, 3), data(0, 3), -1)],
        NUMBERS,
        [Bad(ValueError, data(3, 4), data(3, 4), 1)],
    ),
    Op(
        "cdist",
        distances,
        [
            Sample(data(3, 4), data(2, 4)),
            Sample(data(2, 3, 4), data(2, 4), p=1),
            Sample(data(3, 4), data(2, 1, 4), p=3),
            Sample(data(3, 4), data(2, 4), p=1.5),
            Sample(data(3, 4), data(2, 2, 4), p=np.inf),
            Sample(data(3, 1), data(2, 1), p=0),
            Sample(data(0, 4), data(2, 4)),
            Sample(data(3, 0), data(2, 0), p=1),
        ],
        bad=[Bad(ValueError, data(3, 4), data(3, 2))],
        home="function",
    ),
]
