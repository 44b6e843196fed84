"""Tensors made from a shape or from another tensor's shape."""

import numpy as np

import wgtensor as wt
from tests.ops.rows import ALL, Bad, Op, Sample, data

HOST_DTYPE = {None: None, wt.float32: np.float64, wt.int32: np.int32, wt.bool: np.bool_}


def _shape(size):
    return size[0] if len(size) == 1 else size


def constant(name, value):
    def reference(*size, dtype=wt.float32):
        return np.full(_shape(size), value, HOST_DTYPE[dtype])

    def like(x, dtype=None):
        return np.full_like(x, value, HOST_DTYPE[dtype])

    def new(x, *size, dtype=None):
        return np.full(_shape(size), value, HOST_DTYPE[dtype] or x.dtype)

    sizes = [Sample(3, 4), Sample((3, 4)), Sample(()), Sample(0, 3)]
    typed = [Sample(3, dtype=wt.int32), Sample(3, dtype=wt.bool)]
    bad = [
        Bad(ValueError, 3, -1, mentions=("-1",)),
        Bad(ValueError, (1,) * 9, mentions=("8",)),
        Bad(TypeError, 3, dtype=np.uint32, mentions=("float32", "int32", "bool")),
    ]
    likes = [Sample(data(3, 4)), Sample(data()), Sample(data(0, 3), dtype=wt.int32)]
    news = [Sample(data(3, 4), (2, 3)), Sample(data(), (0,), dtype=wt.bool)]
    return [
        Op(name, reference, sizes + typed, bad=bad, home="function"),
        Op(f"{name}_like", like, likes, ALL, home="function"),
        Op(f"new_{name}", new, news, ALL, home="method"),
    ]


OPS = [
    *constant("zeros", 0),
    *constant("ones", 1),
    Op(
        "full",
        lambda size, value, dtype=None: np.full(size, value, HOST_DTYPE[dtype]),
        [
            Sample((3, 4), 2.5),
            Sample((3, 4), 2**24 + 1),
            Sample((), True),
            Sample((0, 3), 7, dtype=wt.float32),
            Sample((3,), -np.inf),
        ],
        bad=[Bad(OverflowError, (3,), 2**63), Bad(OverflowError, (3,), 2**31, dtype=wt.int32)],
        home="function",
    ),
    Op(
        "full_like",
        np.full_like,
        [Sample(data(3, 4), 1), Sample(data(), 1), Sample(data(0, 3), 1)],
        ALL,
        home="function",
    ),
    Op(
        "new_full",
        lambda x, size, value: np.full(size, value, x.dtype),
        [Sample(data(3, 4), (2, 3), 1)],
        ALL,
        home="method",
    ),
    Op(
        "arange",
        lambda *args, dtype=None: np.arange(*args, dtype=HOST_DTYPE[dtype]),
        [
            Sample(5),
            Sample(0),
            Sample(7, -3, -2),
            Sample(0.5, 2, 0.25),
            Sample(4, dtype=wt.float32),
            Sample(2**31 - 4, 2**31 - 1),
        ],
        bad=[
            Bad(ValueError, 0, 5, 0),
            Bad(OverflowError, 2**63 - 1, 2**63 + 1),
            Bad(OverflowError, 2**31 - 1, 2**31 + 1, dtype=wt.int32),
        ],
        home="function",
    ),
    Op(
        "linspace",
        np.linspace,
        [Sample(-1, 2, 7), Sample(3, 5, 1), Sample(0, 1, 0)],
        bad=[Bad(ValueError, 0, 1, -1)],
        home="function",
    ),
    Op(
        "logspace",
        np.logspace,
        [Sample(-1, 2, 7), Sample(3, -5, 4, base=2), Sample(0, 1, 0)],
        bad=[Bad(ValueError, 0, 1, -1), Bad(TypeError, 0, 1j, 3, dtype=wt.float32)],
        home="function",
    ),
    Op(
        "eye",
        lambda *size, dtype=wt.float32: np.eye(*size, dtype=HOST_DTYPE[dtype]),
        [Sample(3), Sample(2, 4), Sample(0), Sample(3, dtype=wt.bool)],
        bad=[Bad(ValueError, -1)],
        home="function",
    ),
    *(
        Op(
            name,
            lambda row, col, offset=0, name=name: np.stack(getattr(np, name)(row, offset, col)),
            [Sample(3, 4), Sample(4, 3, 1), Sample(4, 3, -2), Sample(0, 3)],
            bad=[Bad(ValueError, -1, 3)],
            home="function",
        )
        for name in ("tril_indices", "triu_indices")
    ),
]
