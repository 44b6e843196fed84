"""What a capture assumes of each argument, and when two Python values count as the same."""

from __future__ import annotations

from collections.abc import Hashable
from typing import Any

import numpy as np

from wgtensor.compiler.code_names import is_library
from wgtensor.compiler.holders import (
    MISSING,
    Attributes,
    Identity,
    digest,
    is_foreign_array,
    is_host_array,
)
from wgtensor.tensor import Tensor

ATOMS = (bool, int, float, complex, str, bytes, type(None), np.generic, range, type(MISSING))


def signature(tensor: Tensor | None) -> Hashable:
    """All that a capture assumes of a tensor that may be another in each call."""
    if tensor is None:
        return None
    node = tensor._node()
    history = node and (bool(node.parents), *(node.hooks or ()))
    return tensor._shape, tensor._dtype, tensor._cell.is_leaf, history


def view_signature(tensor: Tensor | None) -> Hashable:
    """What decides whether `reshape` and `contiguous` give a view of the tensor."""
    layout = None if tensor is None else tensor._layout()
    return None if layout is None or layout.is_contiguous() else layout.strides


def has_own_hash(value: object) -> bool:
    """Such an object is taken to be immutable, and to count by its value."""
    return type(value).__hash__ not in (None, object.__hash__) and not is_foreign_array(value)


def constant_key(value: Any) -> object:
    """Equal for two arguments, other than tensors, that one capture can serve."""
    if isinstance(value, (float, np.floating, slice)):
        return type(value), repr(value)  # Tells -0.0 from 0.0, and lets NaN equal NaN.
    if not has_own_hash(value):
        return Identity(value)
    try:
        hash(value)
    except TypeError:
        return Identity(value)
    if isinstance(value, ATOMS) or is_library(type(value).__module__):
        return type(value), value
    # The user's `==` may ignore attributes that the function reads.
    entries = Attributes(value).entries().items()
    own = [(k, Identity(x) if isinstance(x, Tensor) else plain_key(x, True)) for k, x in entries]
    return type(value), value, *own


def plain_key(value: Any, with_containers: bool, depth: int = 8) -> object:
    """Equal for equal plain data: numbers, strings and tuples of them. None for anything else.

    `with_containers` also admits host arrays, and lists, sets and dicts of plain data.
    """
    if isinstance(value, ATOMS):
        return constant_key(value)
    if with_containers and is_host_array(value):
        return digest(value, is_exact=False)
    kinds = (tuple, frozenset, list, set, dict) if with_containers else (tuple, frozenset)
    if not depth or not isinstance(value, kinds):
        return None
    keys = []
    for item in value.items() if isinstance(value, dict) else value:
        keys.append(plain_key(item, with_containers, depth - 1))
        if keys[-1] is None:
            return None
    return type(value), *keys
