"""Changes PyTorch's functions and classes themselves, and not the names that refer to them.

A module that ran `from torch import Stream` before the device was added has its own name for the
class, and must get the device's behaviour too.
"""

from __future__ import annotations

import ctypes
from collections.abc import Callable
from typing import Any

from wgtensor.torch import private

_IMMUTABLE = 1 << 8  # Py_TPFLAGS_IMMUTABLETYPE
_NEW_SLOT = 65  # Py_tp_new
_FLAGS_OFFSET = object.__basicsize__ + 19 * ctypes.sizeof(ctypes.c_void_p)  # Of tp_flags.


def _forward(*args: Any, _target: Callable[..., Any], **kwargs: Any) -> Any:
    return _target(*args, **kwargs)


private.hide_from_dynamo(_forward.__code__)  # Dynamo calls `current_stream` as it starts to trace.


def redirect(function: Any, target: Callable[..., Any]) -> None:
    """From now on, a Python function calls the target."""
    function.__code__, function.__kwdefaults__ = _forward.__code__, {"_target": target}
    function.__defaults__, function.__wrapped__ = None, target


def set_method(owner: type, name: str, method: Callable[..., Any]) -> None:
    """A class that is written in C refuses this only because of a flag, which is lifted for it."""
    flags = ctypes.c_ulong.from_address(id(owner) + _FLAGS_OFFSET)
    if flags.value != owner.__flags__:
        raise ImportError("wgtensor.torch does not know how this Python lays out its classes")
    was_immutable = flags.value & _IMMUTABLE
    flags.value &= ~_IMMUTABLE
    try:
        setattr(owner, name, method)
    finally:
        flags.value |= was_immutable


def constructor_of(owner: type) -> Callable[[type, tuple[Any, ...], dict[str, Any]], Any]:
    """The C function behind `__new__`. Once that is replaced, the old `__new__` calls the new."""
    get_slot = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object, ctypes.c_int)
    address = get_slot(("PyType_GetSlot", ctypes.pythonapi))(owner, _NEW_SLOT)
    return ctypes.PYFUNCTYPE(*[ctypes.py_object] * 4)(address)
