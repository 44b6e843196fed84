"""The schedule that follows others in turn."""

from __future__ import annotations

import bisect
from collections.abc import Mapping, Sequence
from contextlib import ExitStack
from typing import Any

from wgtensor.cells.cell import write_lock
from wgtensor.errors import error, named_methods
from wgtensor.interrupts import uninterrupted
from wgtensor.optim.lr_scheduler.base import LRScheduler, groups_of
from wgtensor.optim.lr_scheduler.plateau import ReduceLROnPlateau
from wgtensor.optim.optimizer import Optimizer


@named_methods
class SequentialLR(LRScheduler):
    """Follows each schedule in turn. At each milestone the next one starts, from its epoch 0.

    >>> from wgtensor.optim.lr_scheduler import ExponentialLR, LinearLR, SequentialLR
    >>> optimizer = wt.optim.SGD([wt.zeros(1)], lr=1.0)
    >>> parts = [LinearLR(optimizer, 0.5, total_iters=2), ExponentialLR(optimizer, 0.5)]
    >>> schedule = SequentialLR(optimizer, parts, milestones=[2])
    >>> [schedule.step() or schedule.get_last_lr() for _ in range(3)]
    [[0.75], [1.0], [0.5]]
    """

    _unsaved = ("optimizer", "_schedulers")

    def __init__(
        self,
        optimizer: Optimizer,
        schedulers: Sequence[LRScheduler],
        milestones: Sequence[int],
        last_epoch: int = -1,
    ) -> None:
        groups = groups_of(optimizer)
        self._schedulers, self._milestones = list(schedulers), list(milestones)
        for each in self._schedulers:
            if not isinstance(each, LRScheduler) or isinstance(each, ReduceLROnPlateau):
                raise error(ValueError, f"a {type(each).__name__} cannot be part of a sequence")
            if each.optimizer is not optimizer:
                raise error(ValueError, "every schedule must belong to the same optimizer")
        if len(milestones) != len(schedulers) - 1 or self._milestones != sorted(milestones):
            given = f"{len(schedulers)} schedules and the milestones {self._milestones}"
            raise error(ValueError, f"needs a rising milestone between each two, but got {given}")
        self.optimizer = optimizer
        self._set([group["initial_lr"] for group in groups])
        self._restart()
        for _ in range(last_epoch + 1):
            LRScheduler.step(self)
        optimizer._rates_are_loaded = False

    def _restart(self) -> None:
        self.last_epoch = 0
        self._set(self.get_lr())

    def get_lr(self) -> list[float]:
        turn = bisect.bisect_right(self._milestones, self.last_epoch)
        current = self._schedulers[turn]
        if self.last_epoch == [0, *self._milestones][turn]:
            current._restart()
        else:
            current.step()
        return current._last_lr

    def state_dict(self) -> dict[str, Any]:
        """Return the position, and the state of each schedule."""
        return {**super().state_dict(), "_schedulers": [x.state_dict() for x in self._schedulers]}

    def load_state_dict(self, state_dict: Mapping[str, Any]) -> None:
        """Restore the position and each schedule. A failure changes nothing."""
        saved = state_dict.get("_schedulers", ()) if isinstance(state_dict, Mapping) else None
        if saved is not None and len(saved) != len(self._schedulers):
            counts = f"{len(saved)} schedules, but the sequence has {len(self._schedulers)}"
            raise error(ValueError, f"the state has {counts}")
        with write_lock, uninterrupted(), ExitStack() as undo:
            undo.callback(setattr, self, "_last_lr", self._last_lr)
            undo.callback(self._set, [group["lr"] for group in self.optimizer.param_groups])
            for each, own in zip(self._schedulers, saved or ()):
                undo.callback(each.load_state_dict, each.state_dict())
                each.load_state_dict(own)
            super().load_state_dict(state_dict)
            undo.pop_all()
