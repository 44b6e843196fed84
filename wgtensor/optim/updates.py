"""Writes a step's new values: all of them or none, and without copies where that can be done."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from contextlib import ExitStack
from typing import Any, NamedTuple

from wgtensor.cells.base import wrap
from wgtensor.core.in_place import realize_over
from wgtensor.core.lazy import expressions
from wgtensor.core.modes import call_lazily
from wgtensor.core.state import state
from wgtensor.gpu import device as devices
from wgtensor.nn.loading import copy_all
from wgtensor.ops.indexing.sparse import read_rows, sparse_rows, write_rows
from wgtensor.tensor import Tensor
from wgtensor.transforms.donation import donated_data
from wgtensor.transforms.history import detached


class Update(NamedTuple):
    """`rule(gradient, *targets)` gives the next value of each target, and changes nothing."""

    rule: Callable[..., Sequence[Tensor]]
    gradient: Tensor
    targets: list[Tensor]  # A parameter and its moments.
    by_rows: bool  # Whether only the rows of a sparse gradient change.


def apply_updates(updates: Sequence[Update]) -> None:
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


def _update_rows(update: Update, undo: ExitStack) -> None:
    sparse = sparse_rows(update.gradient).coalesced()
    before = [read_rows(target, sparse.ids) for target in update.targets]
    after = update.rule(wrap(sparse.rows), *before)
    for target, old, new in zip(update.targets, before, after, strict=True):
        write_rows(target, sparse.ids, new)
        undo.callback(write_rows, target, sparse.ids, old)


def _update_whole(updates: Sequence[Update]) -> None:
    targets = [target for update in updates for target in update.targets]

    def next_values() -> list[Tensor]:
        return [new for rule, gradient, own, _ in updates for new in rule(gradient, *own)]

    if state.base_level or state.levels or any(target._view for target in targets):
        copy_all(zip(targets, next_values(), strict=True))
    elif targets:
        with devices.get().lock:
            donated = [donated_data(target._cell.storage) for target in targets]
            pending: Any = call_lazily(lambda: [detached(x._value()) for x in next_values()])
            for target, new in zip(
                targets, realize_over(expressions(pending), donated), strict=True
            ):
                target._assign(new)
