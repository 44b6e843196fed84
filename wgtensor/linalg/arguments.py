"""Checking the matrices that a function of `linalg` is given."""

from __future__ import annotations

from wgtensor.core.value import Value
from wgtensor.errors import error
from wgtensor.ops.arguments import value_of


def matrices_of(x: object, name: str = "A") -> Value:
    """A matrix or a batch of them, in one of the four dtypes that can be factored."""
    value = value_of(x)
    if len(value.shape) < 2:
        raise error(ValueError, f"{name} must have at least 2 dims, but has shape {value.shape}")
    if not value.dtype.is_inexact or value.dtype.is_half:
        wanted = "float32, float64, complex64 or complex128"
        raise error(TypeError, f"{name} must be {wanted}, not {value.dtype.name}")
    return value


def square_of(x: object, name: str = "A") -> Value:
    value = matrices_of(x, name)
    rows, columns = value.shape[-2:]
    if rows != columns:
        raise error(ValueError, f"{name} must hold square matrices, not {rows} by {columns} ones")
    return value
