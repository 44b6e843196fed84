"""Schedules that set each parameter group's `lr`."""

from __future__ import annotations

import copy
import inspect
import math
import numbers
from collections import Counter
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any

import numpy as np

from wgtensor.cells.cell import write_lock
from wgtensor.core.late import host_effect, refuse_capture
from wgtensor.core.state import state
from wgtensor.errors import error, named_methods
from wgtensor.interrupts import uninterrupted
from wgtensor.nn.loading import restored
from wgtensor.nn.utils import warn
from wgtensor.optim.optimizer import Optimizer
from wgtensor.tensor import Tensor

__all__ = ["CosineAnnealingLR", "ExponentialLR", "LRScheduler", "LambdaLR", "MultiStepLR", "StepLR"]

# What PyTorch's schedules save for their own warnings and messages.
_PYTORCH_ONLY = ("_get_lr_called_within_step", "_is_initial", "_step_count", "verbose")


@named_methods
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

    _watched_as = "optimizer"  # See compiler/watch.py.
    _unsaved: tuple[str, ...] = ("optimizer",)
    # The settings that count epochs, and so must be positive.
    _periods: tuple[str, ...] = ()

    def __init__(self, optimizer: Optimizer, last_epoch: int = -1) -> None:
        if not isinstance(optimizer, Optimizer):
            raise error(TypeError, f"expected an optimizer, not {type(optimizer).__name__}")
        refuse_capture("it makes a schedule")
        groups = optimizer.param_groups
        if last_epoch != -1 and any("initial_lr" not in group for group in groups):
            raise error(ValueError, "to resume at last_epoch, load the optimizer's state first")
        self.optimizer = optimizer
        for group in groups:
            group.setdefault("initial_lr", group["lr"])
        self.base_lrs: list[float] = [group["initial_lr"] for group in groups]
        self.last_epoch = last_epoch + 1
        before = [group["lr"] for group in groups]
        self._set(self._first_lr())
        if self._last_lr != before:
            optimizer._rates_are_loaded = False

    def get_lr(self) -> list[float]:
        """Return each group's rate for the epoch `last_epoch`."""
        raise NotImplementedError(f"{type(self).__name__} does not define get_lr()")

    def _first_lr(self) -> list[float]:
        return self.get_lr()

    def get_last_lr(self) -> list[float]:
        """Return the rates that the schedule last set."""
        if state.capture is not None:
            state.capture.follow(self, ["_last_lr"])
        return list(self._last_lr)

    def step(self) -> None:
        """Move on by one epoch. Inside a compiled function, this happens on every call."""
        changes = [(group, "lr") for group in self.optimizer.param_groups]
        host_effect(self._advance, [*changes, (self, "last_epoch"), (self, "_last_lr")])

    def _advance(self) -> None:
        with write_lock, uninterrupted():
            self.last_epoch += 1
            try:
                self._set(self.get_lr())
            except BaseException:
                self.last_epoch -= 1
                raise
            self.optimizer._rates_are_loaded = False

    def _set(self, rates: Sequence[float]) -> None:
        self._check_count(rates)
        for group, rate in zip(self.optimizer.param_groups, rates, strict=True):
            group["lr"] = rate
        self._last_lr = list(rates)

    def _check_count(self, rates: Sequence[float]) -> None:
        if len(rates) != len(groups := self.optimizer.param_groups):
            counts = f"{len(rates)} rates for {len(groups)} parameter groups"
            raise error(ValueError, f"the schedule has {counts}")

    def _saved_attributes(self) -> dict[str, Any]:
        refuse_capture("it saves or loads a schedule's state")
        return {name: value for name, value in vars(self).items() if name not in self._unsaved}

    def state_dict(self) -> dict[str, Any]:
        """Return the schedule's settings and position."""
        return copy.deepcopy(self._saved_attributes())

    def load_state_dict(self, state_dict: Mapping[str, Any]) -> None:
        """Restore what `state_dict` returned, here or in PyTorch. A failure changes nothing.

        It sets the rates too, unless the optimizer has just loaded its own. Those are the later
        ones: they include what another schedule, or the user, did after this one's last step.
        """
        if not isinstance(state_dict, Mapping):
            raise error(TypeError, f"the state must be a mapping, not {type(state_dict).__name__}")
        own = self._saved_attributes()
        # Early versions of PyTorch saved no last rates.
        saved = {"_last_lr": [group["lr"] for group in self.optimizer.param_groups], **state_dict}
        # A subclass that leaves an attribute out of its state need not find it there.
        needed = [name for name in self.state_dict() if name in own]
        if missing := [name for name in needed if name not in saved]:
            raise error(ValueError, f"the state lacks {type(self).__name__}'s {missing}")
        values = {
            name: restored(name, value, like=own.get(name))
            for name, value in saved.items()
            if name in own or name not in (*self._unsaved, *_PYTORCH_ONLY)
        }
        self._check_count(values["_last_lr"])
        if not all(isinstance(rate, numbers.Real | Tensor) for rate in values["_last_lr"]):
            raise error(TypeError, f"the rates must be numbers, not {values['_last_lr']}")
        for name in self._periods:
            _positive(name, values.get(name, own[name]))
        with uninterrupted():
            if not self.optimizer._rates_are_loaded:
                self._set(values["_last_lr"])
            vars(self).update(values)


class _Relative(LRScheduler):
    """Derives each rate from the current one, so that schedules and manual changes combine."""

    def _first_lr(self) -> list[float]:
        return [group["lr"] for group in self.optimizer.param_groups]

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
        self.step_size = _positive("step_size", step_size)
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


@named_methods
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

    def state_dict(self) -> dict[str, Any]:
        """Return the position, and for each callable object those attributes that hold data."""
        return {**super().state_dict(), "lr_lambdas": [_data_of(f) for f in self.lr_lambdas]}

    def load_state_dict(self, state_dict: Mapping[str, Any]) -> None:
        """Restore the position, and the attributes of the callable objects."""
        saved = state_dict.get("lr_lambdas", ()) if isinstance(state_dict, Mapping) else ()
        if saved and len(saved) != len(self.lr_lambdas):
            counts = f"{len(saved)} functions, but the schedule has {len(self.lr_lambdas)}"
            raise error(ValueError, f"the state has {counts}")
        updates = []
        for function, attributes in zip(self.lr_lambdas, saved):
            if attributes and inspect.isroutine(function):
                warn(f"the saved attributes {list(attributes)} have no callable object to go to")
            elif attributes:
                if not hasattr(function, "__dict__") and set(attributes) - set(dir(function)):
                    kind = type(function).__name__
                    raise error(ValueError, f"a {kind} cannot hold {list(attributes)}")
                updates.append((function, restored("lr_lambdas", attributes, _data_of(function))))
        with uninterrupted():
            super().load_state_dict(state_dict)
            for function, attributes in updates:
                for name, value in attributes.items():
                    object.__setattr__(function, name, value)  # A frozen dataclass allows this.


def _data_of(function: object) -> dict[str, Any] | None:
    """A copy of the attributes that `wt.save` can write. Functions have none, as in PyTorch."""
    if inspect.isroutine(function) or inspect.isclass(function):
        return None
    state: Any = object.__getstate__(function)
    in_dict, in_slots = state if isinstance(state, tuple) else (state, {})
    attributes = {**(in_dict or {}), **in_slots}
    return {name: copy.deepcopy(value) for name, value in attributes.items() if _is_data(value)}


def _is_data(value: object) -> bool:
    if isinstance(value, Mapping):
        return all(map(_is_data, value.items()))
    if isinstance(value, list | tuple):
        return all(map(_is_data, value))
    return value is None or isinstance(value, int | float | str | np.number | np.ndarray | Tensor)


def _positive(name: str, value: int) -> int:
    if not value > 0:
        raise error(ValueError, f"{name} must be positive, not {value}")
    return value
