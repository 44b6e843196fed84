"""Schedules that scale the current rate by a formula of the epoch."""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Iterable

from wgtensor.errors import error, named_methods
from wgtensor.optim.lr_scheduler.base import LRScheduler, positive
from wgtensor.optim.optimizer import Optimizer


class _Relative(LRScheduler):
    """Derives each rate from the current one, so that schedules and manual changes combine."""

    def _first_lr(self) -> list[float]:
        return [group["lr"] for group in self.optimizer.param_groups]

    def _restart(self) -> None:
        self._set(self.base_lrs)
        super()._restart()

    def _scaled(self, factor: float) -> list[float]:
        return [group["lr"] * factor for group in self.optimizer.param_groups]


@named_methods
class StepLR(_Relative):
    """Multiplies the rate by `gamma` every `step_size` epochs.

    >>> schedule = wt.optim.lr_scheduler.StepLR(wt.optim.SGD([wt.zeros(1)], lr=1.0), 2, 0.5)
    >>> [schedule.step() or schedule.get_last_lr() for _ in range(4)]
    [[1.0], [0.5], [0.5], [0.25]]
    """

    _periods = ("step_size",)

    def __init__(
        self, optimizer: Optimizer, step_size: int, gamma: float = 0.1, last_epoch: int = -1
    ) -> None:
        self.step_size = positive("step_size", step_size)
        self.gamma = gamma
        super().__init__(optimizer, last_epoch)

    def get_lr(self) -> list[float]:
        return self._scaled(1.0 if self.last_epoch % self.step_size else self.gamma)


@named_methods
class MultiStepLR(_Relative):
    """Multiplies the rate by `gamma` at each of the epochs in `milestones`.

    >>> schedule = wt.optim.lr_scheduler.MultiStepLR(wt.optim.SGD([wt.zeros(1)], lr=1.0), [2], 0.5)
    >>> [schedule.step() or schedule.get_last_lr() for _ in range(3)]
    [[1.0], [0.5], [0.5]]
    """

    def __init__(
        self,
        optimizer: Optimizer,
        milestones: Iterable[int],
        gamma: float = 0.1,
        last_epoch: int = -1,
    ) -> None:
        self.milestones = list(Counter(milestones).elements())
        self.gamma = gamma
        super().__init__(optimizer, last_epoch)

    def _first_lr(self) -> list[float]:
        return self.get_lr()

    def get_lr(self) -> list[float]:
        # A state from PyTorch maps each milestone to how often it was given.
        return self._scaled(self.gamma ** Counter(self.milestones)[self.last_epoch])


@named_methods
class ExponentialLR(_Relative):
    """Multiplies the rate by `gamma` every epoch.

    >>> schedule = wt.optim.lr_scheduler.ExponentialLR(wt.optim.SGD([wt.zeros(1)], lr=1.0), 0.5)
    >>> [schedule.step() or schedule.get_last_lr() for _ in range(2)]
    [[0.5], [0.25]]
    """

    def __init__(self, optimizer: Optimizer, gamma: float, last_epoch: int = -1) -> None:
        self.gamma = gamma
        super().__init__(optimizer, last_epoch)

    def get_lr(self) -> list[float]:
        return self._scaled(self.gamma)


@named_methods
class LinearLR(_Relative):
    """Scales the rate by a factor that goes from `start_factor` to `end_factor` in a straight line.

    >>> schedule = wt.optim.lr_scheduler.LinearLR(wt.optim.SGD([wt.zeros(1)], lr=1.0), 0.5, 1.0, 2)
    >>> [schedule.step() or schedule.get_last_lr() for _ in range(3)]
    [[0.75], [1.0], [1.0]]
    """

    def __init__(
        self,
        optimizer: Optimizer,
        start_factor: float = 1 / 3,
        end_factor: float = 1.0,
        total_iters: int = 5,
        last_epoch: int = -1,
    ) -> None:
        if not (0 < start_factor <= 1 and 0 <= end_factor <= 1):
            factors = f"{start_factor} and {end_factor}"
            raise error(ValueError, f"the factors must be in (0, 1] and [0, 1], not {factors}")
        self.start_factor = start_factor
        self.end_factor = end_factor
        self.total_iters = total_iters
        super().__init__(optimizer, last_epoch)

    def _first_lr(self) -> list[float]:
        return self._scaled(1.0 if self.last_epoch else self.start_factor)

    def get_lr(self) -> list[float]:
        if self.last_epoch > self.total_iters:
            return self._scaled(1.0)
        slope = (self.end_factor - self.start_factor) / self.total_iters
        before, now = (self.start_factor + slope * (self.last_epoch - back) for back in (1, 0))
        return self._scaled(now / before)


@named_methods
class CosineAnnealingLR(_Relative):
    """Lowers the rate to `eta_min` along half a cosine wave of `T_max` epochs.

    >>> schedule = wt.optim.lr_scheduler.CosineAnnealingLR(wt.optim.SGD([wt.zeros(1)], lr=1.0), 3)
    >>> [schedule.step() or round(schedule.get_last_lr()[0], 6) for _ in range(3)]
    [0.75, 0.25, 0.0]
    """

    _periods = ("T_max",)

    def __init__(
        self, optimizer: Optimizer, T_max: int, eta_min: float = 0.0, last_epoch: int = -1
    ) -> None:
        self.T_max = positive("T_max", T_max)
        self.eta_min = eta_min
        super().__init__(optimizer, last_epoch)

    def get_lr(self) -> list[float]:
        before, now = (
            (1 + math.cos(math.pi * epoch / self.T_max)) / 2
            for epoch in (self.last_epoch - 1, self.last_epoch)
        )
        rates = self._scaled(1.0)
        if (self.last_epoch - 1) % (2 * self.T_max) == self.T_max:
            # At the bottom of the wave there is nothing to scale, so climb from the base rate.
            pairs = zip(rates, self.base_lrs, strict=True)
            return [rate + (base - self.eta_min) * now for rate, base in pairs]
        return [self.eta_min + (rate - self.eta_min) * now / before for rate in rates]
