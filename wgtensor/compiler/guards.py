"""What decides whether a capture fits a call: its arguments, and the objects that it names."""

from __future__ import annotations

import functools
import inspect
import types
from collections.abc import Callable, Hashable, Iterator
from contextlib import suppress
from typing import Any

import numpy as np

from wgtensor.tensor import Tensor
from wgtensor.trees import flatten


class Identity:
    """Compares equal only for the very same object, which it keeps alive."""

    def __init__(self, target: object) -> None:
        self.target = target

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Identity) and other.target is self.target

    def __hash__(self) -> int:
        return id(self.target)


def signature(tensor: Tensor | None) -> Hashable:
    """All that a capture assumes of a tensor that may be another in each call."""
    if tensor is None:
        return None
    node = tensor._node()
    history = node and (bool(node.parents), *(() if node.parents else node.hooks or ()))
    return tensor._shape, tensor._dtype, tensor._cell.is_leaf, history


def constant_key(value: Any) -> object:
    """Equal for two arguments, other than tensors, that one capture can serve."""
    if isinstance(value, (float, np.floating, slice)):
        return type(value), repr(value)  # Tells -0.0 from 0.0, and lets NaN equal NaN.
    try:
        hash(value)
    except TypeError:
        return Identity(value)
    return type(value), value


def named_state(function: Callable[..., Any]) -> list[Identity]:
    """The tensors, modules and optimizers that the function names. Rebinding one recaptures."""
    return [
        Identity(leaf)
        for leaf in flatten(list(_named_values(function)))[0]
        if isinstance(leaf, Tensor) or hasattr(type(leaf), "state_dict")
    ]


def _named_values(function: Callable[..., Any]) -> Iterator[Any]:
    function = inspect.unwrap(function)
    if inspect.isfunction(function):
        for cell in function.__closure__ or ():
            with suppress(ValueError):  # The variable is not set yet.
                yield cell.cell_contents
        for name in _global_names(function.__code__):
            yield function.__globals__.get(name)


@functools.lru_cache(maxsize=256)
def _global_names(code: types.CodeType) -> tuple[str, ...]:
    import dis

    names = [
        each.argval
        for each in dis.get_instructions(code)
        if each.opname in ("LOAD_GLOBAL", "LOAD_NAME")
    ]
    nested = [each for each in code.co_consts if isinstance(each, types.CodeType)]
    return tuple(dict.fromkeys(names + [name for each in nested for name in _global_names(each)]))
