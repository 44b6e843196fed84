"""Cases for reading and writing by index."""

from __future__ import annotations

from collections.abc import Iterator
from functools import partial

import numpy as np
from numpy import inf

import wgtensor as wt
from wgtensor.selfcheck.case import (
    LONG,
    ROUNDING,
    Case,
    combined,
    ids_below,
    normal,
    special_rows,
    whole,
)


def gathers() -> Iterator[Case]:
    ids = ids_below(5, 5000) - 2
    for width in (3, 32):
        x = special_rows(width)
        yield Case(f"rows of {width}", lambda x, ids: x[ids], [x, ids], x[ids])
    x, ids = whole(40, 50), ids_below(50, 40, 7)
    yield Case("gather", lambda x, ids: x.gather(1, ids), [x, ids], np.take_along_axis(x, ids, 1))
    x = whole(LONG)
    yield Case("mask", lambda x: x[x > 2], [x], x[x > 2])
    ids = np.where(np.arange(LONG) == 77_777, 11, 0)
    yield Case("index error", _reports_index_12, [whole(5), ids], True)


def _reports_index_12(x: wt.Tensor, ids: wt.Tensor) -> wt.Tensor:
    """The sum hides the indices from the host, so the device must find the bad one."""
    try:
        x[ids + 1].numpy()
    except IndexError as problem:
        return wt.tensor("index 12 is out of range" in str(problem))
    return wt.tensor(False)


def scatters() -> Iterator[Case]:
    add = partial(wt.segment_sum, num_segments=50)
    skewed = np.minimum(ids_below(200, LONG), 49)  # Most rows go to one segment.
    for width in (3, 16):
        x = whole(LONG, width)
        yield Case(f"sum of rows of {width}", add, [x, skewed], combined(np.add, 0, 50, skewed, x))
    x, ids = normal(LONG), ids_below(50, LONG)
    yield Case("rounded sum", add, [x, ids], combined(np.add, 0, 50, ids, x), ROUNDING, atol=1e-3)
    x, ordered = whole(LONG), np.sort(ids)
    by_runs = partial(add, indices_are_sorted=True)
    yield Case("sorted ids", by_runs, [x, ordered], combined(np.add, 0, 50, ordered, x))
    totals = combined(np.add, 0, 50, ids, x)
    for dtype in (np.dtype(np.int32), np.dtype(np.int64)):
        yield Case(
            f"{dtype} sum",
            lambda x, ids: x.new_zeros(50).index_add(0, ids, x),
            [x.astype(dtype), ids],
            totals.astype(dtype),
        )
    yield Case("float atomics, if offered", _sum_in_any_order, [x, ids], totals)
    last = np.zeros(50)
    last[ids] = x
    yield Case("last write wins", lambda x, ids: wt.zeros(50).scatter(0, ids, x), [x, ids], last)

    x, ids = whole(8000, 4), np.minimum(ids_below(2000, 8000), 999)
    totals = combined(np.add, 0, 1000, ids, x)
    yield Case("a mini-batch", partial(wt.segment_sum, num_segments=1000), [x, ids], totals)

    x, ids = special_rows(301).T, ids_below(3, 301)
    references = {"sum": (np.add, 0), "max": (np.maximum, -inf), "min": (np.minimum, inf)}
    for name, (ufunc, start) in references.items():
        function = partial(getattr(wt, f"segment_{name}"), num_segments=4)
        expected = combined(ufunc, start, 4, ids, x)
        yield Case(f"{name} with NaN and infinity", function, [x, ids], expected)

    x, ids = whole(300, 4), ids_below(30, 300) * 1000
    yield Case(
        "few rows into many",
        lambda x, ids: wt.ones(LONG, 4).index_add_(0, ids, x),
        [x, ids],
        combined(np.add, 1, LONG, ids, x),
    )
    x, ids = whole(9, 200), ids_below(7, 9, 200)
    yield Case(
        "an index for each element",
        lambda x, ids: wt.zeros(9, 7).scatter_add(1, ids, x),
        [x, ids],
        np.stack([combined(np.add, 0, 7, *pair) for pair in zip(ids, x, strict=True)]),
    )


def _sum_in_any_order(x: wt.Tensor, ids: wt.Tensor) -> wt.Tensor:
    before = wt.are_deterministic_algorithms_enabled()
    wt.use_deterministic_algorithms(False)
    try:
        return wt.segment_sum(x, ids, 50)
    finally:
        wt.use_deterministic_algorithms(before)
