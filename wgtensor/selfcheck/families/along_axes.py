"""Cases for kernels that work along an axis. Each has short rows, and rows for several passes."""

from __future__ import annotations

from collections.abc import Iterator
from functools import partial

import numpy as np

import wgtensor as wt
from wgtensor.selfcheck.case import LONG, ROUNDING, Case, ids_below, normal, special_rows, whole


def reductions() -> Iterator[Case]:
    x = whole(LONG, 4)
    for dim in (None, 0, 1):
        yield Case(f"sum over dim {dim}", partial(wt.sum, dim=dim), [x], x.sum(dim))
    yield Case("int32 sum", partial(wt.sum, dtype=wt.int32), [x.astype(np.int32)], int(x.sum()))
    x = normal(LONG)
    yield Case("rounded sum", wt.sum, [x], x.sum(), ROUNDING, atol=1e-3)
    yield Case("argmax", wt.argmax, [x], x.argmax())
    signs = np.where(x < 0, -1.0, 1.0)
    yield Case("prod", wt.prod, [signs], signs.prod())
    x = special_rows(1001)
    for name in ("sum", "amax", "amin"):
        function = partial(getattr(wt, name), dim=1)
        yield Case(f"{name} with NaN and infinity", function, [x], getattr(np, name)(x, 1))
    # This one fails if the shader compiler reorders subtractions that it must not.
    x = np.vstack([1e9 + 64 * whole(3, 384), np.full(384, 777.7)]).astype(np.float32)
    variances = x.astype(np.float64).var(1, ddof=1)
    yield Case("variance far from zero", partial(wt.var, dim=1), [x], variances, ROUNDING)


def scans() -> Iterator[Case]:
    x = whole(LONG, 3)
    for dim in (0, 1):
        yield Case(f"cumsum along dim {dim}", partial(wt.cumsum, dim=dim), [x], x.cumsum(dim))
    x = normal(LONG)
    yield Case("rounded cumsum", partial(wt.cumsum, dim=0), [x], x.cumsum(), ROUNDING, atol=1e-2)
    signs = np.where(x < 0, -1.0, 1.0)
    yield Case("cumprod", partial(wt.cumprod, dim=0), [signs], signs.cumprod())
    x = special_rows(1001)
    yield Case("cumsum with NaN and infinity", partial(wt.cumsum, dim=1), [x], x.cumsum(1))
    highest = np.maximum.accumulate(x, 1)
    yield Case("cummax with NaN and infinity", lambda x: x.cummax(1).values, [x], highest)


def softmax() -> Iterator[Case]:
    for length in (7, 1000, 5001):
        x = special_rows(length) + 500
        shifted = x - x.max(1, keepdims=True)
        logs = shifted - np.log(np.exp(shifted).sum(1, keepdims=True))
        for name, expected in (("softmax", np.exp(logs)), ("log_softmax", logs)):
            function = partial(getattr(wt, name), dim=1)
            atol = 1e-6 if name == "log_softmax" else 0
            yield Case(f"{name} of {length}", function, [x], expected, ROUNDING, atol)


def matmul() -> Iterator[Case]:
    for m, k, n in ((3, 5, 2), (67, 131, 71), (128, 256, 192), (4, LONG, 4)):
        a, b = whole(m, k), whole(k, n)
        yield Case(f"{m} x {k} x {n}", wt.matmul, [a, b], a @ b)
    a, b = normal(3, 100, 68), normal(3, 72, 100)
    product = a.swapaxes(1, 2) @ b.swapaxes(1, 2)
    yield Case("transposed batches", lambda a, b: a.mT @ b.mT, [a, b], product, ROUNDING, 1e-4)
    a, b = ids_below(2000, 33, 35).astype(np.int32), ids_below(2000, 35, 17).astype(np.int32)
    yield Case("int32", wt.matmul, [a, b], a @ b)
    a, b = np.tile(special_rows(19), (4, 1)), whole(19, 21)
    yield Case("NaN and infinity", wt.matmul, [a, b], (a[..., None] * b).sum(1))
    halves = np.arange(2**16, dtype=np.uint16).view(np.float16)
    halves = halves[~np.isnan(halves), None]
    yield Case("every float16, times 1", wt.matmul, [halves, np.ones((1, 1), np.float16)], halves)


def sorting() -> Iterator[Case]:
    for length in (50, 3001):
        x = special_rows(length)
        order = x.argsort(1, kind="stable")
        yield Case(f"rows of {length}", partial(wt.sort, dim=1), [x], (np.sort(x, 1), order))
    for k in (3, 200):
        least = partial(wt.topk, k=k, largest=False)
        yield Case(f"topk({k})", least, [x], (np.sort(x, 1)[:, :k], order[:, :k]))
    keys = (ids_below(2**32, LONG) - 2**31).astype(np.int32)
    middle = (keys % 1000).argsort(kind="stable")[LONG // 2]
    yield Case("median", lambda x: x.median(0).indices, [keys % 1000], middle)
    yield Case("int32", wt.argsort, [keys], keys.argsort(kind="stable"))
    haystack, needles = np.sort(normal(LONG)), special_rows(101) / 4
    found = np.searchsorted(haystack, needles)
    yield Case("searchsorted", wt.searchsorted, [haystack, needles], found)
    yield Case("unique", wt.unique, [keys % 1000], np.unique(keys % 1000))
