"""Writes a step's new values, as one graph: all of them or none, and over the old ones."""

from __future__ import annotations

import functools
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from wgtensor.cells.base import wrap
from wgtensor.compiler.level import LazyGraph
from wgtensor.core.export import is_exporting
from wgtensor.core.lazy import Lazy, LazyExpr, expressions
from wgtensor.core.modes import call_on_level
from wgtensor.core.primitive import MultiUpdate, bind
from wgtensor.core.state import state
from wgtensor.core.value import Typed
from wgtensor.dtypes import float32
from wgtensor.gpu import device as devices
from wgtensor.kernels import many
from wgtensor.kernels.array import Array, constant
from wgtensor.kernels.expression import Expr
from wgtensor.kernels.launch import empty
from wgtensor.ops.indexing.sparse import read_rows, sparse_rows, write_rows
from wgtensor.optim.rules import Formula, Rule
from wgtensor.tensor import Tensor
from wgtensor.transforms.history import detached


class ParameterStep(NamedTuple):
    rule: Rule
    gradient: Tensor
    targets: list[Tensor]  # A parameter and its moments.
    by_rows: bool  # Whether only the rows of a sparse gradient change.


@dataclass(slots=True, unsafe_hash=True)
class ApplyRule(MultiUpdate):
    """One rule on many float32 parameters, which then share dispatches.

    Its arguments are the coefficients, and then each parameter with its moments and its gradient.
    """

    formula: Formula
    coefficients: int
    moments: int

    def _starts(self, count: int) -> range:
        return range(self.coefficients, count, self.moments + 2)

    def replaces(self, count: int) -> list[int]:
        return [start + n for start in self._starts(count) for n in range(self.moments + 1)]

    def specs(self, *args: Typed) -> Sequence[Typed]:
        return [args[place] for place in self.replaces(len(args))]

    def run_donated(self, free: Collection[object], *args: Array) -> Sequence[Array]:
        jobs = []
        for start in self._starts(len(args)):
            *olds, gradient = args[start : start + self.moments + 2]
            news = [old if old.buffer in free else empty(old.shape, float32) for old in olds]
            jobs.append(many.Job([olds[0], gradient, *args[: self.coefficients], *olds[1:]], news))
        many.map_many(_traced(self.formula, self.coefficients, self.moments), jobs)
        return [new for job in jobs for new in job.outputs]


@functools.cache
def _traced(formula: Formula, numbers: int, moments: int) -> list[Expr]:
    level = Lazy()
    variables = [LazyExpr(level, many.variable(n)) for n in range(2 + numbers + moments)]
    weight, grad, *rest = map(wrap, variables)
    results = call_on_level(level, lambda: formula(weight, grad, rest[:numbers], rest[numbers:]))
    return expressions([result._value() for result in results])


def apply_updates(updates: Sequence[ParameterStep]) -> None:
    """Call it under `no_grad`, with the write lock, and with Ctrl-C put off."""
    level = state.base_level
    if not isinstance(level, LazyGraph):
        return LazyGraph().call(functools.partial(apply_updates, updates))
    # Run in parts, the step could fail with only some of the parameters moved.
    was_bounded, level.is_bounded = level.is_bounded, False
    try:
        _write_all(updates)
    finally:
        level.is_bounded = was_bounded


def _write_all(updates: Sequence[ParameterStep]) -> None:
    storages = []
    for target in [each for update in updates for each in update.targets]:
        target._require_writable()
        storages.append(target._cell.storage)
    # Parameters that share data take their steps in turn, so that none is lost. In an export the
    # coefficients are tensors, for which a shared dispatch has no bindings to spare.
    may_batch = len(set(storages)) == len(storages) and not (state.levels or is_exporting())
    batches: dict[tuple[Rule, int], list[ParameterStep]] = {}
    for update in updates:
        rule, gradient, targets, by_rows = update
        if by_rows:
            _write_rows(update)
        elif may_batch and _is_plain(update):
            batches.setdefault((rule, len(targets) - 1), []).append(update)
        else:
            news = rule.next_values(targets[0], gradient, *targets[1:])
            for target, new in zip(targets, news, strict=True):
                target._assign(new.to(target.dtype)._value())
    for (rule, moments), batch in batches.items():
        _write_batch(rule, moments, batch)


def _is_plain(update: ParameterStep) -> bool:
    tensors = update.gradient, *update.targets
    # Unless they are donated, one kernel binds the gradient, and each target's old and new value.
    fits = 1 + 2 * len(update.targets) <= devices.get().max_bindings
    is_float32 = all(x._dtype is float32 for x in tensors)
    return fits and is_float32 and not update.gradient.is_sparse


def _write_rows(update: ParameterStep) -> None:
    sparse = sparse_rows(update.gradient).coalesced()
    parameter, *moments = [read_rows(target, sparse.ids) for target in update.targets]
    news = update.rule.next_values(parameter, wrap(sparse.rows), *moments)
    for target, new in zip(update.targets, news, strict=True):
        write_rows(target, sparse.ids, new.to(target.dtype))


def _write_batch(rule: Rule, moments: int, batch: Sequence[ParameterStep]) -> None:
    numbers = [
        x._value() if isinstance(x, Tensor) else constant(float(x), float32)
        for x in rule.coefficients
    ]
    tensors = [x for update in batch for x in (*update.targets, update.gradient)]
    values = [x._cell.data() if x._view is None else detached(x._value()) for x in tensors]
    news = bind(ApplyRule(rule.formula, len(numbers), moments), *numbers, *values)
    for target, new in zip([x for update in batch for x in update.targets], news, strict=True):
        target._assign(new)
