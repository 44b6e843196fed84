"""What `wt.compile(module)` gives: a module that stands for the original in every way but speed."""

from __future__ import annotations

import functools
import inspect
from collections.abc import Callable
from typing import Any

from wgtensor.compiler.function import Compiled
from wgtensor.nn.module import Module


class CompiledModule(Module):
    """It has no state of its own. Its attributes and methods are the original's.

    `named_modules` gives the original in its place, so no name in a state dict changes.
    """

    def __init__(self, module: Module, compiled: Compiled) -> None:
        vars(self).update(__wrapped__=module, _call=compiled)

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        return self._call(*args, **kwargs)

    forward = __call__

    @property
    def captures(self) -> int:
        """How many plans its calls have made."""
        return int(self._call.captures)

    def _original(self) -> Module:
        module: Module = self.__wrapped__
        return module._original()

    def __getattr__(self, name: str) -> Any:
        if name.startswith("__"):  # As `copy` looks for `__deepcopy__`, which must be this one's.
            raise AttributeError(name)
        return getattr(self.__wrapped__, name)

    def __setattr__(self, name: str, value: Any) -> None:
        setattr(self.__wrapped__, name, value)

    def __delattr__(self, name: str) -> None:
        delattr(self.__wrapped__, name)

    def __dir__(self) -> list[str]:
        return sorted({*dir(self.__wrapped__), "captures"})

    def __getitem__(self, key: Any) -> Any:
        return self.__wrapped__[key]

    def __setitem__(self, key: Any, value: Any) -> None:
        self.__wrapped__[key] = value

    def __delitem__(self, key: Any) -> None:
        del self.__wrapped__[key]

    def __len__(self) -> int:
        return len(self.__wrapped__)

    def __bool__(self) -> bool:
        return bool(self.__wrapped__)

    def __iter__(self) -> Any:
        return iter(self.__wrapped__)

    def __reduce__(self) -> tuple[Any, ...]:
        return CompiledModule, (self.__wrapped__, self._call)

    def __repr__(self) -> str:
        return f"compile({self.__wrapped__!r})"


def _passed_on(method: Callable[..., Any]) -> Callable[..., Any]:
    """Calls the original's own version of the method, which its class may have overridden."""

    @functools.wraps(method)
    def pass_on(self: CompiledModule, /, *args: Any, **kwargs: Any) -> Any:
        result = getattr(self.__wrapped__, method.__name__)(*args, **kwargs)
        return self if result is self.__wrapped__ else result

    return pass_on


for _name, _method in vars(Module).items():
    if inspect.isfunction(_method) and not _name.startswith("_") and _name != "forward":
        setattr(CompiledModule, _name, _passed_on(_method))
