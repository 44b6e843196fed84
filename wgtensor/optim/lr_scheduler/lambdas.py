"""The schedule that calls the user's functions, and saves the data that they hold."""

from __future__ import annotations

import copy
import inspect
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

from wgtensor.errors import error, named_methods, warn
from wgtensor.interrupts import uninterrupted
from wgtensor.nn.loading import restored
from wgtensor.optim.lr_scheduler.base import LRScheduler
from wgtensor.optim.optimizer import Optimizer
from wgtensor.tensor import Tensor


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
