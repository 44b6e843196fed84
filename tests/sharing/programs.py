"""Random functions of an input and a private table, which run on NumPy's arrays and on tensors."""

import random

import numpy as np

import wgtensor as wt

SHAPE = 6, 4


def library(x):
    return np if isinstance(x, np.ndarray) else wt


def like(x, values):
    return values if isinstance(x, np.ndarray) else wt.tensor(values)


def overwritten(x, key):
    x = x * 1
    x[key] = 0.5
    return x


def softmax(x, axis):
    if library(x) is wt:
        return x.softmax(axis)
    return np.exp(x) / np.exp(x).sum(axis, keepdims=True)


def windows(x):
    if library(x) is wt:
        return x.reshape(-1).unfold(0, 2, 1)
    return np.lib.stride_tricks.sliding_window_view(x.reshape(-1), 2)


def random_step(rng, rows, columns):
    """An op from a matrix of this shape to a matrix."""
    start, axis = rng.randrange(rows), rng.randrange(2)
    part = slice(start, rng.randint(start + 1, rows), rng.choice([1, 1, 2]))
    ids = np.array([rng.randrange(-rows, rows) for _ in range(rng.choice([1, 2, 2 * rows]))])
    chosen = np.arange(rows * columns).reshape(rows, columns) % 3 != rng.randrange(3)
    mixing = np.linspace(0.1, 0.9, 3 * columns, dtype=np.float32).reshape(columns, 3)
    return rng.choice(
        [
            lambda x: x[part],
            lambda x: x[part],
            lambda x: x[:, : max(1, columns - 1)],
            lambda x: x.T,
            lambda x: x.reshape(columns, rows),
            lambda x: library(x).flip(x, (axis,)),
            lambda x: x[like(x, ids)],
            lambda x: x * 0.5 + 0.25,
            lambda x: library(x).concatenate([x[part] * 2, x], 0),
            lambda x: library(x).broadcast_to(x[start], (9, columns)) * 1,
            lambda x: library(x).where(like(x, chosen), x, 0.5),
            lambda x: overwritten(x, part),
            lambda x: overwritten(x, like(x, ids)),
            lambda x: x.mean(axis)[None],
            lambda x: x.cumsum(axis) / 8,
            lambda x: softmax(x, axis),
            lambda x: x @ like(x, mixing),
            windows,
        ]
    )


def random_steps(rng, x, count):
    """A function of so many steps, and its result's shape."""
    steps = []
    for _ in range(count):
        steps.append(random_step(rng, *x.shape))
        x = steps[-1](x)

    def function(x):
        for step in steps:
            x = step(x)
        return x

    return function, x.shape


def slicing(seed):
    """`function(x, table)`, which may drop parts of the table before and after it meets `x`."""
    rng = random.Random(seed)
    before, shape = random_steps(rng, np.ones(SHAPE), rng.randrange(4))
    after, _ = random_steps(rng, np.ones(shape), rng.randint(1, 4))
    return lambda x, table: after(x + before(table))


def summarising(seed):
    """`function(x, table)`, which depends on the table but not on the order of its rows.

    On a table of small whole numbers the summaries are exact.
    """
    rng = random.Random(seed)
    summaries = [
        lambda t: t.sum(0),
        lambda t: library(t).amax(t, 0),
        lambda t: (t * 2 + 1).sum(0),
        lambda t: (t[:, None] * t[None]).sum(0).sum(0),
        lambda t: (t.T @ t)[0],
        lambda t: library(t).concatenate([t, t * t], 0).sum(0),
        lambda t: library(t).broadcast_to(t, (5, *SHAPE)).sum(1)[2],
    ]
    parts = []
    for summary in rng.choices(summaries, k=rng.randint(1, 7)):
        parts.append((summary, random_steps(rng, np.ones((1, SHAPE[1])), rng.randrange(3))[0]))
    return lambda x, table: [x + then(summary(table)[None] / 2**24) for summary, then in parts]
