"""Puts off changes to PyTorch until the device has a tensor, so a CPU program never meets them."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from wgtensor.interrupts import Lock, uninterrupted
from wgtensor.torch import private
from wgtensor.torch.guard import Guard


def before_first_tensor(*changes: Callable[[], None]) -> None:
    """One function makes every tensor. Its stand-in steps aside, so later ones cost no more."""
    make, waiting, lock = private.tensor_without_data, list(changes), Lock()

    def make_first(*args: Any) -> Any:
        with lock, uninterrupted():
            while waiting:
                waiting.pop(0)()
            private.tensor_without_data = make
        return make(*args)

    private.tensor_without_data = make_first


def before_first_guard(change: Callable[[], None]) -> None:
    """Autograd asks the guard as it records an op, even one on fake tensors. Nothing may raise."""
    usual = vars(Guard)["type_"]

    def first(guard: Guard) -> Any:
        answer = usual.fget(guard)  # From here on, Ctrl-C waits until C++ has the answer.
        Guard.type_ = usual
        change()
        return answer

    Guard.type_ = property(first)
