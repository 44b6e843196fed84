"""Scatters: each row of the result combines the source rows whose index points to it.

The axes along which the index varies are the batch, and those along which it is constant are the
width. The kernels see rows (batch and scatter axis together) and columns (the width).
"""

from __future__ import annotations

from math import prod
from typing import Any, NamedTuple

from wgtensor.dtypes import float32, int32
from wgtensor.gpu import device as devices
from wgtensor.kernels import grouping, tuning
from wgtensor.kernels.access import Access, lanes_for
from wgtensor.kernels.array import Array
from wgtensor.kernels.elementwise import copy, realize
from wgtensor.kernels.expression import Expr, halves, narrowed, permuted, with_ints
from wgtensor.kernels.launch import empty, launch, launch_striped, require_countable
from wgtensor.kernels.reduce import identity_arguments
from wgtensor.kernels.work import SCATTERED_WORD

SPARSE_RATIO = 4  # With this many rows per index position, invocations follow the positions.
RESERVED_BINDINGS = 5  # The base, the result, two of the grouping's arrays, and the tree.


class Options(NamedTuple):
    axis: int
    combine: str  # add, mul, maximum, minimum; assign (the last wins); or unique (none collide).
    wraps: bool = False
    is_sorted: bool = False
    atomic: bool = False  # Whether float sums may come in any order.


def scatter(base: Expr, index: Array, source: Expr, options: Options) -> Array:
    """`index` has the source's rank, and may be 1 long on any axis but the scatter axis."""
    if 0 in base.shape or 0 in source.shape:
        return realize(base)
    require_countable(source.shape)
    job = _Job(index, source, base.shape[options.axis], options)
    if job.is_dense and not job.is_direct and _bindable(base) and _bindable(source):
        target = empty(base.shape, base.dtype)
        if _bindable(target):
            job.combine_groups(target, base)
            return target
        del target
    target = copy(base)
    _update(target, index, source, options)
    return target


def scatter_in_place(target: Array, index: Array, source: Expr, options: Options) -> None:
    if 0 not in target.shape and 0 not in source.shape:
        require_countable(source.shape)
        _update(target, index, source, options)


def _axis_to_split(expr: Expr) -> int | None:
    return Access("probe", [expr], (len(expr.shape),)).axis_to_split()


def _bindable(expr: Expr) -> bool:
    return _axis_to_split(expr) is None


def _update(target: Array, index: Array, source: Expr, options: Options) -> None:
    """Scatter in place, in halves for as long as an array is too large to bind."""
    axis = options.axis
    source_axis = _axis_to_split(source)
    split = _axis_to_split(target) if source_axis is None else source_axis
    if split is None:
        job = _Job(index, source, target.shape[axis], options)
        job.write_directly(target) if job.is_direct else job.combine_groups(target, None)
        return
    if split == axis and source_axis is None:
        if options.wraps:
            index = copy(with_ints("wrap_index", int32, index, target.shape[axis]))
        for start, length in halves(target.shape[axis]):
            local = copy(with_ints("sub", int32, index, start))
            rows = target.seen_as(target.layout.narrow(axis, start, length))
            _update(rows, local, source, options._replace(wraps=False))
        return
    for half in halves(source.shape[split]):
        part = target if split == axis else target.seen_as(target.layout.narrow(split, *half))
        ids = index if index.shape[split] == 1 else index.seen_as(index.layout.narrow(split, *half))
        _update(part, ids, narrowed(source, split, *half), options)


class _Job:
    def __init__(self, index: Array, source: Expr, size: int, options: Options) -> None:
        axis, shape, combine = options.axis, source.shape, options.combine
        varies = [n > 1 and stride != 0 for n, stride in index.layout.dims()]
        batch = [a for a in range(len(shape)) if a != axis and varies[a]]
        width = [a for a in range(len(shape)) if a != axis and not varies[a]]
        self.axes = (*batch, axis, *width)
        self.ranks = (len(batch) + 1, len(width))
        by_rows = index.layout.permute(self.axes[: len(batch) + 1])
        self.index = index.seen_as(by_rows)
        self.source = source
        self.combine = combine
        self.rows = grouping.Rows(size, options.wraps, options.is_sorted)
        self.count = by_rows.size
        self.row_count = prod(by_rows.shape[:-1]) * size
        self.width = prod(shape[a] for a in width)
        self.is_dense = self.row_count < SPARSE_RATIO * self.count
        self.is_dense &= 4 * self.row_count < devices.get().max_binding  # For the offsets.
        exact = source.dtype is int32
        allowed = options.atomic and "shader-float32-atomic" in devices.get().features
        self.is_atomic = (
            combine == "add"
            and (exact or (allowed and source.dtype is float32))
            and self.width <= tuning.current().atomic_width
            and not grouping.is_grouped(self.index, self.rows)
        )
        # Colliding writes of one constant need no order.
        same_word = combine == "assign" and isinstance(source, Array) and source.buffer is None
        self.is_direct = self.is_atomic or same_word or combine == "unique"

    def access(self, name: str, expr: Expr) -> Access:
        return Access(name, [permuted(expr, self.axes)], self.ranks)

    def write_directly(self, target: Array) -> None:
        """One invocation per source element, without grouping."""
        arguments: dict[str, Any] = {}
        keys = grouping.row_numbers(self.index, self.rows, dropped=-1)
        source, sink = self.access("source", self.source), self.access("sink", target)
        lanes = 1 if self.is_atomic else lanes_for(4, source, sink)
        code = [Access("keys", [keys], self.ranks[:1]).reader(arguments)]
        code.append(source.reader(arguments, lanes))
        if self.is_atomic:
            code.append(sink.locator(arguments))
        else:
            code.append(sink.writer(arguments, lanes))
        arguments["columns"] = self.width // lanes
        variant: dict[str, Any] = {"accessors": "\n".join(code), "lanes": lanes}
        variant["atomic"] = target.dtype.wgsl if self.is_atomic else ""
        size = self.count * self.width
        # Atomics on one address take turns, and every index may point to the same row.
        work = size * (source.plan.work + SCATTERED_WORD * (4 if self.is_atomic else 1))
        launch("scatter_direct", size // lanes, variant, arguments, work)

    def combine_groups(self, target: Array, base: Expr | None) -> None:
        """Deterministic: each row is one invocation's. Without `base`, `target` is the base."""
        dtype, assigns = target.dtype, self.combine == "assign"
        keys, order = grouping.group(self.index, self.rows)
        arguments: dict[str, Any] = {"keys": keys.buffer, "order": order.buffer}
        source, sink = self.access("source", self.source), self.access("sink", target)
        before = [] if base is None else [self.access("base", base)]
        lanes = lanes_for(tuning.current().row_lanes, source, sink, *before)
        columns = self.width // lanes
        arguments |= {"count": self.count, "rows": self.row_count, "columns": columns}
        variant: dict[str, Any] = {
            "accessors": source.reader(arguments, lanes),
            "combine": self.combine,
            "type": dtype.wgsl,
            "lanes": lanes,
            "words": lanes * dtype.words,
            "skips": grouping.has_skips(self.index, self.rows),
            "fanout": tuning.SEGMENT_FANOUT,
        }
        row_work = self.width * (source.plan.work + SCATTERED_WORD)  # To read a row of the source.
        if not assigns:
            arguments |= identity_arguments(self.combine, dtype)
            self._build_tree(variant, arguments, self.count * row_work)
        if self.is_dense:
            arguments["offsets"] = grouping.offsets(self.index, self.rows).buffer
        code = [variant["accessors"], sink.writer(arguments, lanes)]
        code += [access.reader(arguments, lanes) for access in before]
        variant |= {"accessors": "\n".join(code), "dense": self.is_dense, "in_place": base is None}
        threads = (self.row_count if self.is_dense else self.count) * columns
        # The tree has combined the middle of each long segment, which leaves its two ends.
        rows_read = min(self.count, self.row_count * 2 * tuning.SEGMENT_FANOUT)
        work = rows_read * row_work + threads * lanes * (sink.plan.work + SCATTERED_WORD)
        launch_striped("scatter_rows", threads, variant, arguments, work)

    def _build_tree(self, variant: dict[str, Any], arguments: dict[str, Any], work: int) -> None:
        """Combine every aligned block of sorted positions that lies within one row."""
        fanout = tuning.SEGMENT_FANOUT
        levels: list[int] = []  # The blocks in each.
        blocks = self.count // fanout
        longest = self.count if self.rows.is_sorted else self.index.shape[-1]
        while fanout ** (len(levels) + 1) <= longest:
            levels.append(blocks)
            blocks //= fanout
        words = self.width * self.source.dtype.words
        arguments["tree"] = empty((max(1, sum(levels)), words), int32).buffer
        start = 0
        for level, blocks in enumerate(levels):
            below = start - levels[level - 1] if level else 0
            place = {"start": start, "below": below, "span": fanout ** (level + 1)}
            leaves = variant | {"leaves": level == 0}
            if level:
                leaves |= {"accessors": "", "skips": False}
            threads = blocks * arguments["columns"]
            launch_striped(
                "scatter_tree", threads, leaves, arguments | place, work // fanout**level
            )
            start += blocks
