"""Cases for tensors that pass a limit of one dispatch."""

from __future__ import annotations

from collections.abc import Iterator
from functools import partial

import numpy as np

import wgtensor as wt
from wgtensor.selfcheck.case import Case, combined, ids_below, whole

LOW_BINDING_LIMIT = 2**16  # Bytes. Under it, small tensors take the path of huge ones.


def long_grids() -> Iterator[Case]:
    side = 2897  # Its square needs more than 65,535 workgroups of 128.
    x = whole(side, side).astype(np.float32)
    yield Case("transposed add", lambda x: x.T + x, [x], x.T + x)
    yield Case("sum", wt.sum, [x], x.sum(dtype=np.float64))
    yield Case("many submits", lambda x: sum([x] * 3000, x), [x[0, :8]], 3001 * x[0, :8])


def binding_windows() -> Iterator[Case]:
    rows = LOW_BINDING_LIMIT // 10  # Nearly five bindings' worth.
    x, ids = whole(rows, 12), ids_below(rows, 3000)
    yield Case("elementwise", lambda x: x * x + 1, [x], x * x + 1)
    for dim in (0, 1):
        yield Case(f"sum over dim {dim}", partial(wt.sum, dim=dim), [x], x.sum(dim))
    yield Case("gather", lambda x, ids: x[ids], [x, ids], x[ids])
    totals = combined(np.add, 0, rows, ids, x[:3000])
    yield Case("scatter", partial(wt.segment_sum, num_segments=rows), [x[:3000], ids], totals)
    yield Case("matmul", lambda x: x.T @ x, [x], x.T @ x)
    yield Case("cumsum", partial(wt.cumsum, dim=0), [x], x.cumsum(0))
    flat = x.reshape(-1)
    yield Case("sort", partial(wt.argsort, stable=True), [flat], flat.argsort(kind="stable"))
