"""How a layer above this one lets `export` take another library's tensors."""

from __future__ import annotations

from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from typing import Any

from wgtensor.tensor import Tensor


class Guest:
    """Each export makes one of the last of `GUESTS`. This one knows only wgtensor's tensors."""

    kinds: tuple[Any, ...] = (Tensor,)  # Of the tensors that may have a size from the page.

    def own(self, value: Any) -> Tensor | None:
        """A wgtensor tensor on the same data, if the value is a tensor on this device."""
        return value if isinstance(value, Tensor) else None

    def like(self, tensor: Tensor, model: Any) -> Any:
        """The tensor, as one of the model's library."""
        return tensor

    def record(self, value: Any, shapes: Any) -> tuple[dict[Any, Any], Callable[..., Any]] | None:
        """For an object that holds tensors: its fields, and a way to make it around others."""
        return None

    def tracing(self) -> AbstractContextManager[None]:
        """Around all the calls. It refuses what their ops would not show, and undoes the rest."""
        return nullcontext()


GUESTS = [Guest]
