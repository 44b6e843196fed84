"""How a layer above this one lets `export` take another library's tensors."""

from __future__ import annotations

from collections.abc import Callable
from contextlib import AbstractContextManager
from typing import Any, Protocol

from wgtensor.compiler.records import Change
from wgtensor.compiler.watch import Watch
from wgtensor.tensor import Tensor


class Guest(Protocol):
    """There is one for each export."""

    was_used: bool
    differentiates: bool
    names: list[tuple[str, Any]]  # Its modules' tensors, by their names in a state dict.
    replaced: list[Change]  # The assignments in the last trace that the watch could not see.

    def inward(self, value: Any) -> Tensor | None:
        """A tensor on the same data, if the value is a tensor of the guest's on this device."""

    def outward(self, tensor: Tensor, like: Any) -> Any:
        """The guest's tensor on the same data."""

    def tracing(self, watch: Watch) -> AbstractContextManager[None]:
        """Shows the watch what it cannot find, and afterwards undoes what it cannot see."""


GUESTS: list[Callable[[], Guest]] = []
