"""Runs totals over rows, and the elementwise work between and after them, as one dispatch."""

from __future__ import annotations

from collections.abc import Sequence
from math import prod
from typing import Any, NamedTuple

from wgtensor.gpu import device as devices
from wgtensor.kernels import teams, tuning
from wgtensor.kernels.access import Access, lanes_for
from wgtensor.kernels.array import Array
from wgtensor.kernels.expression import Expr, Supplied, bindings_of, nodes, relayout_all
from wgtensor.kernels.launch import empty
from wgtensor.kernels.layout import Shape

MOST_STEPS = 4096  # Of one invocation over its row, which keeps all stages within lavapipe's cap.
# Fewer rows than this leave a GPU idle, so if they are long, a reduction for each total is faster.
FEW_ROWS = 32
FEW_ROWS_MOST_STEPS = 256


class _Value(NamedTuple):
    combine: str | None  # None for a value that is worked out once for its row.
    expr: Expr
    stage: int
    guard: int | None = None  # The number of a value. Where that is false, nobody uses this total.


class RowProgram:
    """The values of each row of `shape`, whose elements lie along `axes`."""

    def __init__(self, shape: Shape, axes: tuple[int, ...]) -> None:
        self.shape, self.axes = shape, axes
        self.row_shape = tuple([1 if axis in axes else size for axis, size in enumerate(shape)])
        self._outer = tuple([axis for axis in range(len(shape)) if axis not in axes])
        self._values: list[_Value] = []
        self._kept: dict[Expr, Supplied] = {}
        self._rows, length = prod(self.row_shape), prod([shape[axis] for axis in axes])
        last = max([axis for axis, size in enumerate(shape) if size > 1], default=-1)
        self._interleaved = last not in axes
        self._lanes = 1 if self._interleaved or shape[last] % 4 else 4
        self._steps, tuned = length // self._lanes, tuning.current()
        most = teams.largest_interleaved(self._rows) if self._interleaved else teams.WORKGROUP
        self._team = teams.team_for(self._steps, tuned.row_steps, most)
        limit = MOST_STEPS if self._rows >= FEW_ROWS else max(FEW_ROWS_MOST_STEPS, tuned.row_steps)
        can_bind = 0 < 4 * prod(shape) <= devices.get().max_binding
        self.is_usable = can_bind and length > 1 and self._steps <= limit * self._team

    def total(self, combine: str, terms: Expr, is_needed: Expr | None = None) -> Supplied:
        """`add` or `maximum` of float32 terms. The result lacks the axes."""
        shape = tuple([self.shape[axis] for axis in self._outer])
        guards = [] if is_needed is None else [self.keep(is_needed)]
        stage = 1 + max(map(self._stage_of, [terms, *guards]))
        return self._add(_Value(combine, terms, stage, *[x.number for x in guards]), shape)

    def keep(self, expr: Expr) -> Supplied:
        """An expression of `row_shape`, to be computed once for a row and not for each element."""
        if isinstance(expr, Supplied):
            return expr
        if expr not in self._kept:
            self._kept[expr] = self._add(_Value(None, expr, self._stage_of(expr)), expr.shape)
        return self._kept[expr]

    def _add(self, value: _Value, shape: Shape) -> Supplied:
        self._values.append(value)
        return Supplied(len(self._values) - 1, shape, value.expr.dtype)

    def _stage_of(self, expr: Expr) -> int:
        read = [self._values[x.number].stage for x in nodes([expr]) if type(x) is Supplied]
        return max(read, default=0)

    def run(self, results: Sequence[Expr]) -> list[Array] | None:
        """Each result has `shape` or `row_shape`. None if one kernel cannot bind all of it."""
        numbers = tuple([self.keep(x).number for x in results if x.shape != self.shape])
        exprs = [value.expr for value in self._values]
        exprs += [x for x in results if x.shape == self.shape]
        order, ranks = self._outer + self.axes, (len(self._outer), len(self.axes))
        exprs = relayout_all(exprs, lambda layout: layout.broadcast(self.shape).permute(order))
        source = Access("source", exprs, ranks)
        if not source.fits or bindings_of(nodes(exprs)) + len(results) > devices.get().max_bindings:
            return None
        arrays = [empty(x.shape, x.dtype) for x in results]
        moved = [x.seen_as(x.layout.permute(order)) for x in arrays]
        whole = [y for x, y in zip(arrays, moved, strict=True) if x.shape == self.shape]
        by_row = [y for x, y in zip(arrays, moved, strict=True) if x.shape != self.shape]
        lanes = min(self._lanes, lanes_for(4, source))
        arguments: dict[str, Any] = {"steps": self._steps * self._lanes // lanes}
        stages, readers = self._stages(exprs)
        code = []
        if whole:
            readers["elements"] = exprs[len(self._values) :]
            code.append(Access("sink", whole, ranks).writer(arguments, lanes))
        if by_row:
            code.append(Access("row_sink", by_row, (len(order),)).writer(arguments))
        code.append(source.readers(arguments, lanes, readers))
        variant: dict[str, Any] = {"accessors": "\n".join(code), "lanes": lanes, "stages": stages}
        variant |= {
            "values": len(self._values),
            "row_results": numbers,
            "has_elements": bool(whole),
        }
        work = prod(self.shape) * len(stages) * source.work
        teams.launch_teams(
            "rows", self._rows, self._team, variant, arguments, work, self._interleaved, 16
        )
        return arrays

    def _stages(self, exprs: Sequence[Expr]) -> tuple[Any, dict[str, Sequence[Expr]]]:
        """For each stage its totals, its kept values and its guard; and the functions they read."""
        stages, readers = [], dict[str, Sequence[Expr]]()
        for stage in range(1 + max([value.stage for value in self._values], default=0)):
            own = [(n, x.combine) for n, x in enumerate(self._values) if x.stage == stage]
            totals = tuple([(n, combine) for n, combine in own if combine])
            kept = tuple([n for n, combine in own if not combine])
            if totals:
                readers[f"terms{stage}"] = [exprs[n] for n, _ in totals]
            readers |= {f"value{n}": [exprs[n]] for n in kept}
            guards = {self._values[n].guard for n, _ in totals}
            stages.append((totals, kept, guards.pop() if len(guards) == 1 else None))
        return tuple(stages), readers
