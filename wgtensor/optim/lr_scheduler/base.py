"""What all schedules share: their steps, and saving and loading their state."""

from __future__ import annotations

import copy
import numbers
from collections.abc import Mapping, Sequence
from typing import Any

from wgtensor.cells.cell import write_lock
from wgtensor.core.export import refuse_export
from wgtensor.errors import error, named_methods
from wgtensor.interrupts import uninterrupted
from wgtensor.nn.loading import restored
from wgtensor.optim.optimizer import Optimizer
from wgtensor.tensor import Tensor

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

    _unsaved: tuple[str, ...] = ("optimizer",)
    # The settings that count epochs, and so must be positive.
    _periods: tuple[str, ...] = ()

    def __init__(self, optimizer: Optimizer, last_epoch: int = -1) -> None:
        groups = groups_of(optimizer)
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
        return list(self._last_lr)

    def step(self) -> None:
        """Move on by one epoch."""
        refuse_export("it needs Python in every call, for a schedule")
        with write_lock, uninterrupted():
            self.last_epoch += 1
            try:
                self._set(self.get_lr())
            except BaseException:
                self.last_epoch -= 1
                raise
            self.optimizer._rates_are_loaded = False

    def _restart(self) -> None:
        """Take over from another schedule, at epoch 0."""
        self.last_epoch = 0
        self._set(self._first_lr())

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
        refuse_export("it saves or loads a schedule's state")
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
            positive(name, values.get(name, own[name]))
        with uninterrupted():
            if not self.optimizer._rates_are_loaded:
                self._set(values["_last_lr"])
            vars(self).update(values)


def groups_of(optimizer: Optimizer) -> list[dict[str, Any]]:
    if not isinstance(optimizer, Optimizer):
        raise error(TypeError, f"expected an optimizer, not {type(optimizer).__name__}")
    refuse_export("it makes a schedule")
    return optimizer.param_groups


def positive(name: str, value: int) -> int:
    if not value > 0:
        raise error(ValueError, f"{name} must be positive, not {value}")
    return value
