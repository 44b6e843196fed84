"""What the libraries' files share."""

from __future__ import annotations

import sys
from collections.abc import Callable
from types import ModuleType
from typing import Any

import wrapt

from wgtensor.errors import OutOfMemoryError


def wrap_everywhere(module: ModuleType, name: str, wrapper: Callable[..., Any]) -> None:
    """Wrap a function, also in the modules that have already imported it by name.

    As in wrapt, the wrapper takes the function, None, the arguments and the keywords.
    """
    theirs = getattr(module, name)
    ours = wrapt.FunctionWrapper(theirs, wrapper)
    for each in list(sys.modules.values()):
        if issubclass(type(each), ModuleType):
            names = object.__getattribute__(each, "__dict__")  # `vars` would load a lazy module.
            if names.get(name) is theirs:
                names[name] = ours


def only_argument(args: Any, kwargs: Any) -> Any:
    return args[0] if args else next(iter(kwargs.values()))


def or_out_of_memory(ask: Any, owner: None, args: Any, kwargs: Any) -> bool:
    """Wraps a library's test of whether an error calls for a smaller batch."""
    return isinstance(only_argument(args, kwargs), OutOfMemoryError) or bool(ask(*args, **kwargs))
