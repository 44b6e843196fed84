"""Hooks: functions that see a gradient, or run before and after a module's `forward`."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

Hook = Callable[..., Any]


class HookHandle:
    """Removes a hook through `remove()`, or at the end of a `with` block."""

    def __init__(self, hooks: list[HookHandle], hook: Hook) -> None:
        self.hook = hook
        self._hooks = hooks
        hooks.append(self)

    def remove(self) -> None:
        """Stop calling the hook. A second call does nothing."""
        if self in self._hooks:
            self._hooks.remove(self)

    def __enter__(self) -> HookHandle:
        return self

    def __exit__(self, *exception: object) -> None:
        self.remove()
