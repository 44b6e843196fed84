"""The exception types, and messages that start with the op that the user called."""

import sys
from types import FrameType
from typing import TypeVar

__all__ = ["DeviceLostError", "NoAdapterError", "OutOfMemoryError"]

ErrorT = TypeVar("ErrorT", bound=Exception)

_ANONYMOUS = {"forward", "__call__"}
_OPERATORS = {"__getitem__": "index", "__setitem__": "index_put", "__truediv__": "div"}


class OutOfMemoryError(MemoryError):
    """A tensor does not fit the memory budget or a limit of the adapter."""


class NoAdapterError(RuntimeError):
    """No usable WebGPU adapter was found."""


class DeviceLostError(RuntimeError):
    """The device stopped working, and its tensors are gone."""


def called_op() -> str:
    """The outermost public function of this package in the innermost run of its frames.

    Reading the stack lets shared code name the user's op without every caller passing it down.
    """
    name = "wgtensor"
    in_op = False
    frame: FrameType | None = sys._getframe(1)
    while frame is not None:
        module = frame.f_globals.get("__name__", "")
        if not module.startswith("wgtensor."):
            if module != "contextlib":
                break
        elif in_op and module.startswith(("wgtensor.func.", "wgtensor.comp", "wgtensor.testing")):
            break  # A transform was handed the op itself, as in vmap(wt.gather).
        else:
            function = frame.f_code.co_name
            if function == "__init__":
                name = frame.f_code.co_qualname.partition(".")[0]
            elif function[0] not in "_<" or function.endswith("__"):
                name = name if function in _ANONYMOUS else function
            in_op = in_op or (
                module.startswith("wgtensor.ops.") and module != "wgtensor.ops.arguments"
            )
        frame = frame.f_back
    return _OPERATORS.get(name, name.strip("_") if name.startswith("__") else name)


def error(kind: type[ErrorT], message: str) -> ErrorT:
    """An exception that reads like `gather: index 7 is out of range for dim 1 of size 5`."""
    return kind(f"{called_op()}: {message}")
