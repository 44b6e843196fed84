"""Row-sparse gradients: a matrix that is zero but for some rows, kept as those rows and their ids.

Such a value stands for the dense matrix. Any primitive that has no rule here gets that matrix, so
code that knows nothing of sparsity is slower on one, but never wrong.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from wgtensor.core.lazy import realized
from wgtensor.core.primitive import bind
from wgtensor.core.value import SPARSE_RANK, Level, Tracer, Typed, Value
from wgtensor.dtypes import DType, int32
from wgtensor.errors import running_call
from wgtensor.kernels import grouping
from wgtensor.kernels.array import Array, constant
from wgtensor.kernels.elementwise import copy
from wgtensor.kernels.layout import Layout, Shape
from wgtensor.primitives import elementwise as ew
from wgtensor.primitives.indexing import Gather, IndexRule, Ranking, gather, in_range, scatter
from wgtensor.primitives.scans import scan
from wgtensor.primitives.views import concatenate, flat, iota, reshape, roll, zeros

NO_ROW = -1  # As an id, it marks a row of values that belongs nowhere.


class SparseRows(Tracer):
    """`rows[n]` is added to row `ids[n, 0]`. Ids may repeat, unless it `is_coalesced`.

    The count of ids never depends on the data, so nothing here reads from the device.
    """

    __slots__ = ("ids", "is_coalesced", "rows")

    def __init__(self, shape: Shape, ids: Value, rows: Value, is_coalesced: bool = False) -> None:
        self.level = _SPARSE
        self.shape, self.dtype = shape, rows.dtype
        self.ids, self.rows, self.is_coalesced = ids, rows, is_coalesced

    def parts(self) -> Sequence[Value]:
        return self.ids, self.rows

    def with_rows(self, rows: Value) -> SparseRows:
        return SparseRows(self.shape, self.ids, rows, self.is_coalesced)

    def coalesced(self) -> SparseRows:
        """One row for each id, in ascending order. After them come zeros, under `NO_ROW`."""
        count, size = self.ids.shape[0], self.shape[0]
        if self.is_coalesced or not count:
            return self
        ranking = bind(Ranking(grouping.Rows(size, wraps=False)), flat(self.ids))
        order = reshape(ranking, (count, 1))
        ids = gather(self.ids, order, 0)
        starts = ew.logical_or(ew.ne(ids, roll(ids, 0, 1)), ew.eq(iota(ids.shape, 0), 0))
        runs = ew.sub(scan("add", ew.cast(starts, int32), 0), 1)
        places, rule = ew.where(in_range(ids, size), runs, NO_ROW), IndexRule(is_sorted=True)
        totals = scatter("add", zeros(self.rows), places, gather(self.rows, order, 0), 0, rule)
        firsts = ew.where(starts, places, NO_ROW)
        distinct = scatter("unique", constant(NO_ROW, int32, ids.shape), firsts, ids, 0)
        return SparseRows(self.shape, distinct, totals, is_coalesced=True)


def sparse_gradient(shape: Shape, ids: Value, rows: Value) -> Value:
    """Under vmap, or for a higher derivative, it is dense, so that the transforms see each step."""
    ids, rows = realized([ids, rows])  # No expression may outlive the gradient's formula.
    if type(rows) is Array and not rows.is_in_doubt() and running_call().doubt is not None:
        rows = copy(rows)  # The pass has not written them, so they would not carry its errors.
    sparse = SparseRows(shape, ids, rows)
    return sparse if _is_plain(ids) and _is_plain(rows) else dense(sparse)


def scaled(function: str, a: Value, b: Value) -> Value:
    """`mul` or `div`. A single number goes straight to the rows of a sparse gradient.

    Once a pending number has been broadcast, nothing shows that it is the same everywhere.
    """
    sparse, factor = (b, a) if function == "mul" and isinstance(b, SparseRows) else (a, b)
    if isinstance(sparse, SparseRows) and factor.shape in ((), (1,), (1, 1)) and _is_plain(factor):
        return sparse.with_rows(ew.apply(function, sparse.rows, factor))
    return ew.apply(function, a, b)


def cast(x: Value, dtype: DType) -> Value:
    """A cast that leaves a sparse gradient sparse."""
    return x.with_rows(ew.cast(x.rows, dtype)) if isinstance(x, SparseRows) else ew.cast(x, dtype)


def _is_plain(value: Value) -> bool:
    return isinstance(value, Array) or value.level.rank < SPARSE_RANK


def dense(value: Value) -> Value:
    return (
        scatter("add", zeros(value), value.ids, value.rows, 0)
        if isinstance(value, SparseRows)
        else value
    )


class _Sparse(Level):
    def process(self, primitive: Any, args: Sequence[Value]) -> Any:
        result = _elementwise(primitive, *args) if type(primitive) is ew.Elementwise else None
        return result or bind(primitive, *map(dense, args))


_SPARSE = _Sparse(SPARSE_RANK)


def _elementwise(primitive: ew.Elementwise, a: Value, *others: Value) -> Value | None:
    """Sums of gradients, copies and scaling need not fill in the zeros."""
    function, b = primitive.function, others[0] if others else None
    if function in ("add", "mul") and b is not None and not isinstance(a, SparseRows):
        a, b = b, a
    if not isinstance(a, SparseRows) or primitive.dtype is not a.dtype:
        return None
    if function in ("copy", "neg"):
        return a if function == "copy" else a.with_rows(ew.neg(a.rows))
    if function == "add" and isinstance(b, SparseRows):
        ids, rows = concatenate([a.ids, b.ids], 0), concatenate([a.rows, b.rows], 0)
        return SparseRows(a.shape, ids, rows)
    if function in ("mul", "div") and isinstance(b, Array) and not any(b.layout.strides):
        factor = b.seen_as(Layout(a.rows.shape, b.layout.strides, b.layout.offset))
        return a.with_rows(bind(primitive, a.rows, factor))
    return None


@dataclass(slots=True, unsafe_hash=True)
class SparseGather(Gather):
    """Rows of a matrix, whose gradient is sparse. That of `padding_row` is left out of it."""

    padding_row: int | None = None

    def gradient(self, position: int, g: Value, out: Any, x: Typed, index: Value) -> Value:
        if self.padding_row is not None:
            index = ew.where(ew.eq(index, self.padding_row), NO_ROW, index)
        return sparse_gradient(x.shape, index, dense(g))

    def batch(self, size: int, mapped: Sequence[bool], x: Value, index: Value) -> Value:
        if mapped[0]:
            return Gather.batch(self, size, mapped, x, index)
        # One table for all entries: a tape beneath the vmap still gets its sparse gradient.
        count, width = index.shape[1], x.shape[1]
        rows = bind(self, x, reshape(index, (size * count, 1)))
        return reshape(rows, (size, count, width))
