"""The schedule that follows a metric."""

from __future__ import annotations

import math
from collections.abc import Sequence

from wgtensor.cells.cell import write_lock
from wgtensor.core.export import refuse_export
from wgtensor.errors import error, named_methods
from wgtensor.interrupts import uninterrupted
from wgtensor.ops.arguments import one_of
from wgtensor.optim.lr_scheduler.base import LRScheduler, groups_of
from wgtensor.optim.optimizer import Optimizer
from wgtensor.tensor import Tensor


@named_methods
class ReduceLROnPlateau(LRScheduler):
    """Multiplies the rate by `factor` once a metric has not improved for over `patience` epochs.

    >>> optimizer = wt.optim.SGD([wt.zeros(1)], lr=1.0)
    >>> schedule = wt.optim.lr_scheduler.ReduceLROnPlateau(optimizer, factor=0.5, patience=1)
    >>> [schedule.step(loss) or schedule.get_last_lr() for loss in (3.0, 3.0, 3.0)]
    [[1.0], [1.0], [0.5]]
    """

    def __init__(
        self,
        optimizer: Optimizer,
        mode: str = "min",
        factor: float = 0.1,
        patience: int = 10,
        threshold: float = 1e-4,
        threshold_mode: str = "rel",
        cooldown: int = 0,
        min_lr: float | Sequence[float] = 0,
        eps: float = 1e-8,
    ) -> None:
        groups = groups_of(optimizer)
        one_of(mode, "mode", ("min", "max"))
        one_of(threshold_mode, "threshold_mode", ("rel", "abs"))
        if not 0 <= factor < 1:
            raise error(ValueError, f"factor must be in [0, 1), not {factor}")
        self.optimizer, self.mode, self.factor, self.patience = optimizer, mode, factor, patience
        self.threshold, self.threshold_mode = threshold, threshold_mode
        self.cooldown, self.eps = cooldown, eps
        self.default_min_lr = None if isinstance(min_lr, Sequence) else min_lr
        self.min_lrs = list(min_lr) if isinstance(min_lr, Sequence) else [min_lr] * len(groups)
        self._check_count(self.min_lrs)
        self.best = math.inf if mode == "min" else -math.inf
        self.last_epoch = self.num_bad_epochs = self.cooldown_counter = 0
        self._last_lr = [group["lr"] for group in groups]

    def step(self, metrics: float | Tensor) -> None:  # type: ignore[override]
        """Take one epoch's metric. For a tensor, the host waits."""
        refuse_export("its schedule follows a metric")
        current, groups = float(metrics), self.optimizer.param_groups
        with write_lock, uninterrupted():
            if self.default_min_lr is not None:  # The optimizer may have gained a group.
                self.min_lrs += [self.default_min_lr] * (len(groups) - len(self.min_lrs))
            self._check_count(self.min_lrs)
            self.last_epoch += 1
            if self._improves(current):
                self.best, self.num_bad_epochs = current, 0
            else:
                self.num_bad_epochs += 1
            if self.cooldown_counter > 0:
                self.cooldown_counter, self.num_bad_epochs = self.cooldown_counter - 1, 0
            rates = [group["lr"] for group in groups]
            if self.num_bad_epochs > self.patience:
                lower = [max(old * self.factor, low) for old, low in zip(rates, self.min_lrs)]
                rates = [new if old - new > self.eps else old for old, new in zip(rates, lower)]
                self.cooldown_counter, self.num_bad_epochs = self.cooldown, 0
            self._set(rates)
            self.optimizer._rates_are_loaded = False

    def _improves(self, current: float) -> bool:
        margin = self.threshold if self.mode == "max" else -self.threshold
        bar = self.best * (1 + margin) if self.threshold_mode == "rel" else self.best + margin
        return current > bar if self.mode == "max" else current < bar
