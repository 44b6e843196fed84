"""Scatters: each row of the result combines the source rows whose index points to it.

The axes along which the index varies are the batch, and those along which it is constant are the
width. The kernels see rows (batch and scatter axis together) and columns (the width).
"""

from __future__ import annotations

from math import prod
from typing import Any, NamedTuple

from wgtensor.dtypes import float32, int32
from wgtensor.gpu import device as devices
from wgtensor.kernels import grouping, teams, tuning
from wgtensor.kernels.access import Access, lanes_for
from wgtensor.kernels.array import Array
from wgtensor.kernels.elementwise import copy, fill, realize
from wgtensor.kernels.expression import Expr, converted, permuted
from wgtensor.kernels.launch import empty, launch, launch_striped, require_countable
from wgtensor.kernels.layout import replaced
from wgtensor.kernels.reduce import identity_arguments
from wgtensor.kernels.splitting import Limit, capacity, fits, grouped, pieces
from wgtensor.kernels.work import SCATTERED_WORD

RESERVED_BINDINGS = 5  # The base, the result, and three of the grouping's arrays and the tree.
TOP_BLOCKS = teams.WORKGROUP  # The most that a row has in the tree's top level.
# A software driver builds no tree for segments up to this length, and with up to this many
# elements, which one core soon adds up.
LONGEST_WALK, MOST_WALKED = 2048, 2**18


class IndexRule(NamedTuple):
    """How an index is read. Gather hands it to scatter, and back."""

    wraps: bool = False  # Negative values count from the end.
    is_sorted: bool = False  # Values ascend along the axis, but for negative padding.
    atomic: bool = False  # Float sums may come in any order.


class Options(NamedTuple):
    axis: int
    combine: str  # add, mul, maximum or minimum; assign (the last wins); or unique (none collide).
    rule: IndexRule


def scatter(base: Expr, index: Array, source: Expr, options: Options) -> Array:
    """`index` has the source's rank, and may be 1 long on any axis but the scatter axis."""
    if 0 in base.shape or 0 in source.shape:
        return realize(base)
    require_countable(source.shape)
    job = _Job(index, source, base.shape[options.axis], options)
    if job.is_dense and not job.is_direct and job.fits() and fits(base):
        target = empty(base.shape, base.dtype)
        if fits(target):
            job.combine_groups(target, base)
            return target
        del target
    target = copy(base)
    _update(target, index, job, options)
    return target


def scatter_in_place(target: Array, index: Array, source: Expr, options: Options) -> None:
    if 0 not in target.shape and 0 not in source.shape:
        require_countable(source.shape)
        _update(target, index, _Job(index, source, target.shape[options.axis], options), options)


def _update(target: Array, index: Array, job: _Job, options: Options) -> None:
    if job.fits() and fits(target):
        job.update(target)
    else:
        _update_in_pieces(target, index, job, options)


def _update_in_pieces(target: Array, index: Array, job: _Job, options: Options) -> None:
    """The box is the target's axes, and then the index's positions.

    Each piece of the target takes every piece of the source in turn, and drops the positions that
    point elsewhere.
    """
    source, axis, rank, dtype = job.source, options.axis, len(target.shape), target.dtype
    index = index.seen_as(index.layout.broadcast(source.shape))
    own, along = range(rank), replaced(tuple(range(rank)), axis, rank)
    by_rows = [along[each] for each in job.axes]
    rows, columns = by_rows[: job.ranks[0]], by_rows[job.ranks[0] :]
    room = capacity(int32) // source.dtype.words
    limits = [
        Limit(rows, capacity(int32)),  # For the grouping. The next two are for the tree.
        Limit(columns, room),
        Limit(by_rows, room * (tuning.SEGMENT_FANOUT - 1)),
    ]
    if dtype.is_half:
        limits.append(Limit(own, room))
    box = (*target.shape, source.shape[axis])
    operands = [(target, own), (source, along), (index, along)]
    for group in grouped(pieces(box, operands, limits), rank):
        part = group[0].of(target)
        size = part.shape[axis]
        part_of = None if size == box[axis] else (group[0].starts[axis], box[axis])
        total = part
        if dtype.is_half and len(group) > 1:  # Halves are rounded once, not after every piece.
            total = copy(converted(part, float32))
        for piece in group:
            values = converted(piece.of(source, along), total.dtype)
            _Job(piece.of(index, along), values, size, options, part_of).update(total)
        if total is not part:
            fill([part], [converted(total, dtype)])


class _Job:
    def __init__(
        self,
        index: Array,
        source: Expr,
        size: int,
        options: Options,
        part_of: tuple[int, int] | None = None,
    ) -> None:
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
        self.rows = grouping.Rows(size, options.rule.wraps, options.rule.is_sorted, part_of)
        self.count = by_rows.size
        self.row_count = grouping.row_count(self.index, self.rows)
        self.width = prod(shape[a] for a in width)
        self.is_dense = grouping.is_dense(self.index, self.rows)
        exact = source.dtype is int32
        allowed = options.rule.atomic and "shader-float32-atomic" in devices.get().features
        # With one position for each batch entry, as in a write to a cache, none can collide.
        is_distinct = combine == "unique" or shape[axis] == 1
        self.is_atomic = (
            combine == "add"
            and not is_distinct
            and (exact or (allowed and source.dtype is float32))
            and self.width <= tuning.current().atomic_width
            and not grouping.is_grouped(self.index, self.rows)
        )
        # Colliding writes of one constant need no order.
        same_word = combine == "assign" and isinstance(source, Array) and source.buffer is None
        self.is_direct = self.is_atomic or same_word or is_distinct

    def fits(self) -> bool:
        """Whether a kernel can bind the index, the source, the grouping and the tree."""
        blocks = max(1, self.count // (tuning.SEGMENT_FANOUT - 1))
        words = max(self.count, blocks * self.width * self.source.dtype.words)
        return 4 * words <= devices.get().max_binding and fits(self.index) and fits(self.source)

    def update(self, target: Array) -> None:
        if self.is_direct:
            self.write_directly(target)
        else:
            self.combine_groups(target, None)

    def access(self, name: str, expr: Expr) -> Access:
        return Access(name, [permuted(expr, self.axes)], self.ranks)

    def write_directly(self, target: Array) -> None:
        """One invocation per source element, without grouping."""
        arguments: dict[str, Any] = {}
        keys = grouping.row_numbers(self.index, self.rows, dropped=-1)
        source, sink = self.access("source", self.source), self.access("sink", target)
        lanes = 1 if self.is_atomic else lanes_for(tuning.current().row_lanes, source, sink)
        code = [Access("keys", [keys], self.ranks[:1]).reader(arguments)]
        code.append(source.reader(arguments, lanes))
        if self.is_atomic:
            code.append(sink.locator(arguments))
        else:
            code.append(sink.writer(arguments, lanes))
        arguments["columns"] = self.width // lanes
        variant: dict[str, Any] = {"accessors": "\n".join(code), "lanes": lanes}
        variant |= {"atomic": self.is_atomic, "type": target.dtype.wgsl}
        variant["combine"] = "" if self.combine in ("assign", "unique") else self.combine
        size = self.count * self.width
        # Atomics on one address take turns, and every index may point to the same row.
        work = size * (source.work + SCATTERED_WORD * (4 if self.is_atomic else 1))
        launch("scatter_direct", size // lanes, variant, arguments, work)

    def combine_groups(self, target: Array, base: Expr | None) -> None:
        """Deterministic: each row is one invocation's. Without `base`, `target` is the base."""
        dtype, tree = self.source.dtype, self._kind_of_tree()
        keys, order, *offsets = grouping.group(self.index, self.rows)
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
        row_work = self.width * (source.work + SCATTERED_WORD)  # To read a row of the source.
        if self.combine != "assign":
            arguments |= identity_arguments(self.combine, dtype)
        if tree == "stored":
            self._build_tree(variant, arguments, self.count * row_work)
        if self.is_dense:
            arguments["offsets"] = offsets[0].buffer
        code = [variant["accessors"], sink.writer(arguments, lanes)]
        code += [access.reader(arguments, lanes) for access in before]
        variant |= {"accessors": "\n".join(code), "dense": self.is_dense, "in_place": base is None}
        variant["tree"] = tree
        threads = (self.row_count if self.is_dense else self.count) * columns
        rows_read = self.count
        if tree == "stored":  # It has combined the middle of each long segment.
            rows_read = min(rows_read, self.row_count * 2 * tuning.SEGMENT_FANOUT)
        work = rows_read * row_work + threads * lanes * (sink.work + SCATTERED_WORD)
        if tree == "shared":
            arguments["used"], size = threads, teams.WORKGROUP
            launch("scatter_rows", columns * size + threads, variant, arguments, work, size)
        else:
            launch_striped("scatter_rows", threads, variant, arguments, work)

    def _kind_of_tree(self) -> str:
        """None, one that is "shared" in workgroup memory, or one "stored" by earlier dispatches.

        This decides the order of a sum, so it follows from the shapes, which fusion keeps.
        """
        longest, fanout = self.index.shape[-1], tuning.SEGMENT_FANOUT
        if self.combine == "assign" or longest < 2 * fanout:
            return ""
        if tuning.current().team > 1:
            return "shared" if self.count <= TOP_BLOCKS * fanout else "stored"
        is_small = longest <= LONGEST_WALK and longest * self.width <= MOST_WALKED
        return "" if is_small else "stored"

    def _build_tree(self, variant: dict[str, Any], arguments: dict[str, Any], work: int) -> None:
        """Combine every aligned block of sorted positions that lies within one row."""
        fanout = tuning.SEGMENT_FANOUT
        levels = [self.count // fanout]  # The blocks in each.
        while self.index.shape[-1] > TOP_BLOCKS * fanout ** len(levels):
            levels.append(levels[-1] // fanout)
        words = self.width * self.source.dtype.words
        arguments["tree"] = empty((sum(levels), words), int32).buffer
        arguments["levels"] = len(levels)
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
