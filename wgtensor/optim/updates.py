"""Writes a step's new values: all of them or none, and without copies where that can be done."""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from typing import Any, NamedTuple

from wgtensor import compiler
from wgtensor.cells.base import wrap
from wgtensor.core.in_place import realize_over
from wgtensor.core.lazy import Lazy, Pending, computed, expressions
from wgtensor.core.modes import call_lazily, call_on_level
from wgtensor.core.state import state
from wgtensor.dtypes import float32
from wgtensor.gpu import device as devices
from wgtensor.kernels import many
from wgtensor.kernels.array import Array, constant
from wgtensor.kernels.expression import Expr
from wgtensor.kernels.launch import empty
from wgtensor.nn.loading import copy_all
from wgtensor.ops.indexing.sparse import read_rows, sparse_rows, write_rows
from wgtensor.tensor import Tensor
from wgtensor.transforms.donation import donated_data
from wgtensor.transforms.history import detached


class Rule(NamedTuple):
    """`function(parameter, gradient, *coefficients, *moments)` gives their next values."""

    function: Callable[..., Sequence[Tensor]]
    coefficients: int


class ParameterStep(NamedTuple):
    rule: Rule
    read_coefficients: Callable[[], Sequence[float]]
    gradient: Tensor
    targets: list[Tensor]  # A parameter and its moments.
    by_rows: bool  # Whether only the rows of a sparse gradient change.

    def next_values(self, gradient: Tensor, parameter: Tensor, *moments: Tensor) -> list[Tensor]:
        """The step and the moments are float32, since a square underflows float16 at once."""
        numbers = compiler.scalars(self.read_coefficients, self.rule.coefficients)
        step = compiler.fuse(self.rule.function)
        new, *others = step(parameter.float(), gradient.float(), *numbers, *moments)
        return [new.to(parameter.dtype), *others]


def apply_updates(updates: Sequence[ParameterStep]) -> None:
    """Call it under `no_grad`, with the write lock, and with Ctrl-C put off."""
    for update in updates:
        for target in update.targets:
            target._require_writable()
    # Rows can be put back. Whole tensors are overwritten in place and cannot, so they come last.
    with ExitStack() as undo:
        for update in updates:
            if update.by_rows:
                _update_rows(update, undo)
        _update_whole([update for update in updates if not update.by_rows])
        undo.pop_all()


def _update_rows(update: ParameterStep, undo: ExitStack) -> None:
    sparse = sparse_rows(update.gradient).coalesced()
    before = [read_rows(target, sparse.ids) for target in update.targets]
    after = update.next_values(wrap(sparse.rows), *before)
    for target, old, new in zip(update.targets, before, after, strict=True):
        write_rows(target, sparse.ids, new)
        undo.callback(write_rows, target, sparse.ids, old)


def _update_whole(updates: Sequence[ParameterStep]) -> None:
    targets = [target for update in updates for target in update.targets]

    def next_values() -> list[Tensor]:
        return [new for each in updates for new in each.next_values(each.gradient, *each.targets)]

    if len(updates) > 1 and len({id(x._cell.storage) for x in targets}) < len(targets):
        # Parameters that share data take their steps in turn, so that none is lost.
        for update in updates:
            _update_whole([update])
        return
    is_transformed = state.capture or state.levels or any(target._view for target in targets)
    if not is_transformed and all(map(_is_plain, updates)):
        _update_by_formulas(updates)
    elif is_transformed or state.base_level:
        copy_all(zip(targets, next_values(), strict=True))
    elif targets:
        with devices.get().lock:
            donated = [donated_data(target._cell.storage) for target in targets]
            pending: Any = call_lazily(lambda: [detached(x._value()) for x in next_values()])
            for target, new in zip(
                targets, realize_over(expressions(pending), donated), strict=True
            ):
                target._assign(new)


def _is_plain(update: ParameterStep) -> bool:
    is_float32 = all(x._dtype is float32 for x in (update.gradient, *update.targets))
    # Unless they are donated, one kernel binds the gradient, and each target's old and new value.
    fits = 1 + 2 * len(update.targets) <= devices.get().max_bindings
    return is_float32 and fits and not update.gradient.is_sparse


@functools.cache
def _formula(rule: Rule, moments: int) -> list[Expr]:
    level = Lazy()
    variables = [Pending(level, many.variable(n)) for n in range(2 + rule.coefficients + moments)]
    results = call_on_level(level, lambda: rule.function(*map(wrap, variables)))
    return expressions([result._value() for result in results])


def _update_by_formulas(updates: Sequence[ParameterStep]) -> None:
    """The usual step. It builds no expression, and parameters of one rule share dispatches."""
    gradients: list[Any] = computed([detached(update.gradient._value()) for update in updates])
    jobs: dict[tuple[Rule, int], list[many.Job]] = {}
    constants: dict[Sequence[float], list[Array]] = {}
    written: list[tuple[Tensor, Array]] = []
    with devices.get().lock:
        for update, gradient in zip(updates, gradients, strict=True):
            numbers = update.read_coefficients()
            if numbers not in constants:
                constants[numbers] = [constant(float(number), float32) for number in numbers]
            olds, news = zip(*map(_old_and_new, update.targets), strict=True)
            job = many.Job([olds[0], gradient, *constants[numbers], *olds[1:]], news)
            jobs.setdefault((update.rule, len(olds) - 1), []).append(job)
            written += zip(update.targets, news, strict=True)
        for key, own in jobs.items():  # Only now, since an allocation above may fail.
            many.map_many(_formula(*key), own)
        for target, new in written:
            target._assign(new)


def _old_and_new(target: Tensor) -> tuple[Any, Array]:
    storage = target._cell.storage
    if (old := donated_data(storage)) is not None and old.is_whole():
        return old, old
    return computed([storage.data])[0], empty(target._shape, float32)
