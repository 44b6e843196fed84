"""Schedules that set each parameter group's `lr`."""

from __future__ import annotations

import copy
import math
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any

from wgtensor import compiler
from wgtensor.errors import error
from wgtensor.optim.optimizer import Optimizer

__all__ = ["CosineAnnealingLR", "ExponentialLR", "LRScheduler", "LambdaLR", "MultiStepLR", "StepLR"]


class LRScheduler:
    """The base class of schedules. A subclass defines `get_lr` in terms of `last_epoch`.

    >>> class Harmonic(wt.optim.lr_scheduler.LRScheduler):
    ...     def get_lr(self):
    ...         return [lr / (self.last_epoch + 1) for lr in self.base_lrs]
    >>> schedule = Harmonic(wt.optim.SGD([wt.zeros(1)], lr=1.0))
    >>> schedule.step()
    >>> schedule.get_last_lr()
    [0.5]
    """

    _unsaved: tuple[str, ...] = ("optimizer",)

    def __init__(self, optimizer: Optimizer, last_epoch: int = -1) -> None:
        if not isinstance(optimizer, Optimizer):
            raise error(TypeError, f"expected an optimizer, not {type(optimizer).__name__}")
        groups = optimizer.param_groups
        if last_epoch != -1 and any("initial_lr" not in group for group in groups):
            raise error(ValueError, "to resume at last_epoch, load the optimizer's state first")
        self.optimizer = optimizer
        for group in groups:
            group.setdefault("initial_lr", group["lr"])
        self.base_lrs: list[float] = [group["initial_lr"] for group in groups]
        self.last_epoch = last_epoch + 1
        self._set(self._first_lr())

    def get_lr(self) -> list[float]:
        """Return each group's rate for the epoch `last_epoch`."""
        raise NotImplementedError(f"{type(self).__name__} does not define get_lr()")

    def _first_lr(self) -> list[float]:
        return self.get_lr()

    def get_last_lr(self) -> list[float]:
        """Return the rates that the schedule last set."""
        return list(self._last_lr)

    def step(self) -> None:
        """Move on by one epoch. Inside a compiled function, this happens on every call."""
        compiler.scalars(self._advance, 0)

    def _advance(self) -> tuple[()]:
        self.last_epoch += 1
        self._set(self.get_lr())
        return ()

    def _set(self, rates: Sequence[float]) -> None:
        groups = self.optimizer.param_groups
        if len(rates) != len(groups):
            counts = f"{len(rates)} rates for {len(groups)} parameter groups"
            raise error(ValueError, f"the schedule has {counts}")
        for group, rate in zip(groups, rates, strict=True):
            group["lr"] = rate
        self._last_lr = list(rates)

    def state_dict(self) -> dict[str, Any]:
        """Return the schedule's settings and position."""
        return {k: copy.deepcopy(v) for k, v in vars(self).items() if k not in self._unsaved}

    def load_state_dict(self, state_dict: Mapping[str, Any]) -> None:
        """Restore what `state_dict` returned, and the rates that went with it."""
        names = list(self.state_dict())
        if missing := [name for name in names if name not in state_dict]:
            raise error(ValueError, f"the state lacks {type(self).__name__}'s {missing}")
        self._set(state_dict["_last_lr"])
        vars(self).update({name: copy.deepcopy(state_dict[name]) for name in names})


class _Relative(LRScheduler):
    """Derives each rate from the current one, so that schedules and manual changes combine."""

    def _first_lr(self) -> list[float]:
        return [group["lr"] for group in self.optimizer.param_groups]

    def _scaled(self, factor: float) -> list[float]:
        return [group["lr"] * factor for group in self.optimizer.param_groups]


class StepLR(_Relative):
    """Multiplies the rate by `gamma` every `step_size` epochs.

    >>> schedule = wt.optim.lr_scheduler.StepLR(wt.optim.SGD([wt.zeros(1)], lr=1.0), 2, 0.5)
    >>> [schedule.step() or schedule.get_last_lr() for _ in range(4)]
    [[1.0], [0.5], [0.5], [0.25]]
    """

    def __init__(
        self, optimizer: Optimizer, step_size: int, gamma: float = 0.1, last_epoch: int = -1
    ) -> None:
        self.step_size = _positive("step_size", step_size)
        self.gamma = gamma
        super().__init__(optimizer, last_epoch)

    def get_lr(self) -> list[float]:
        return self._scaled(1.0 if self.last_epoch % self.step_size else self.gamma)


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
        self.milestones = list(milestones)
        self.gamma = gamma
        super().__init__(optimizer, last_epoch)

    def _first_lr(self) -> list[float]:
        return self.get_lr()

    def get_lr(self) -> list[float]:
        return self._scaled(self.gamma ** list(self.milestones).count(self.last_epoch))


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


class CosineAnnealingLR(_Relative):
    """Lowers the rate to `eta_min` along half a cosine wave of `T_max` epochs.

    >>> schedule = wt.optim.lr_scheduler.CosineAnnealingLR(wt.optim.SGD([wt.zeros(1)], lr=1.0), 3)
    >>> [schedule.step() or round(schedule.get_last_lr()[0], 6) for _ in range(3)]
    [0.75, 0.25, 0.0]
    """

    def __init__(
        self, optimizer: Optimizer, T_max: int, eta_min: float = 0.0, last_epoch: int = -1
    ) -> None:
        self.T_max = _positive("T_max", T_max)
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


class LambdaLR(LRScheduler):
    """Sets the rate to the initial one times `lr_lambda(epoch)`; a list gives one per group.

    >>> optimizer = wt.optim.SGD([wt.zeros(1)], lr=1.0)
    >>> warm_up = wt.optim.lr_scheduler.LambdaLR(optimizer, lambda epoch: min(1, (epoch + 1) / 4))
    >>> warm_up.get_last_lr()
    [0.25]
    """

    _unsaved = ("optimizer", "lr_lambdas")

    def __init__(
        self,
        optimizer: Optimizer,
        lr_lambda: Callable[[int], float] | Sequence[Callable[[int], float]],
        last_epoch: int = -1,
    ) -> None:
        count = len(optimizer.param_groups)
        self.lr_lambdas = [lr_lambda] * count if callable(lr_lambda) else list(lr_lambda)
        if len(self.lr_lambdas) != count:
            raise error(ValueError, f"got {len(self.lr_lambdas)} functions for {count} groups")
        super().__init__(optimizer, last_epoch)

    def get_lr(self) -> list[float]:
        pairs = zip(self.base_lrs, self.lr_lambdas, strict=True)
        return [base * factor(self.last_epoch) for base, factor in pairs]


def _positive(name: str, value: int) -> int:
    if not value > 0:
        raise error(ValueError, f"{name} must be positive, not {value}")
    return value
