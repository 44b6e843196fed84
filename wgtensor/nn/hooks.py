"""Functions that run before and after a module's `forward`."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from wgtensor.nn.module import Module

Hook = Callable[..., Any]


class HookHandle:
    """Removes a hook through `remove()`, or at the end of a `with` block."""

    def __init__(self, module: Module, hooks: list[HookHandle], hook: Hook) -> None:
        self.hook = hook
        self._module = module
        self._hooks = hooks
        hooks.append(self)
        module._changed()

    def remove(self) -> None:
        """Stop calling the hook. A second call does nothing."""
        if self in self._hooks:
            self._hooks.remove(self)
            self._module._changed()

    def __enter__(self) -> HookHandle:
        return self

    def __exit__(self, *exception: object) -> None:
        self.remove()
