"""Argument checks that the functions of this package share."""

from __future__ import annotations

from itertools import starmap
from typing import Any

from wgtensor import ops
from wgtensor.cells.base import wrap
from wgtensor.cells.host import from_host
from wgtensor.core.primitive import bind
from wgtensor.core.value import Value
from wgtensor.dtypes import INTEGER, int32
from wgtensor.errors import called_op, error
from wgtensor.gpu.faults import Site
from wgtensor.kernels.layout import can_broadcast
from wgtensor.ops.arguments import int_of, ints_of, tensor_beside, value_of
from wgtensor.primitives.indexing import Check, as_index
from wgtensor.tensor import Tensor


def floats(value: Any, name: str = "input", beside: Any = None) -> Tensor:
    tensor = ops.as_tensor(value) if beside is None else tensor_beside(value, beside)
    if not tensor.dtype.is_floating_point:
        raise error(TypeError, f"{name} must hold floats, not {tensor.dtype}")
    return tensor


def inexact(value: Any, name: str = "input") -> Tensor:
    tensor = ops.as_tensor(value)
    if not tensor.dtype.is_inexact:
        raise error(TypeError, f"{name} must hold floats, not {tensor.dtype}")
    return tensor


def as_precise_as(input: Tensor, value: Any, name: str) -> Tensor:
    """A weight or a mask of floats, which a kernel computes with as it does with the input."""
    tensor, dtype = floats(value, name, input), input._dtype.compute
    return tensor if tensor._dtype.compute is dtype else tensor.to(dtype)


def indices(value: Any, name: str = "input") -> Tensor:
    tensor = value if isinstance(value, Tensor) else wrap(from_host(value, as_index=True))
    if tensor.dtype is int32:
        return tensor
    if tensor.dtype.category != INTEGER:
        raise error(TypeError, f"{name} must hold integers, not {tensor.dtype}")
    return wrap(as_index(tensor._value()))


def within(
    tensor: Tensor,
    bounds: tuple[int, int],
    kind: type[Exception],
    message: str,
    ignored: int | None = None,
) -> None:
    """Check integers as indices are checked, with no read. The upper bound is outside.

    `message` may mention `{value}`.
    """
    site = Site(kind, f"{called_op()}: {message}")
    bind(Check(site, *bounds, ignored=ignored), tensor._value())


def ascending(tensor: Tensor, limit: int, message: str) -> None:
    """Check in the same way that integers below `limit` are sorted."""
    bind(Check(Site(ValueError, f"{called_op()}: {message}"), None, limit), tensor._value())


def probability(name: str, value: float) -> None:
    if not 0 <= value <= 1:
        raise error(ValueError, f"{name} must be between 0 and 1, not {value}")


def has_shape(name: str, tensor: Tensor, shape: tuple[int, ...]) -> None:
    if tuple(tensor.shape) != tuple(shape):
        raise error(ValueError, f"{name} must have shape {tuple(shape)}, not {tuple(tensor.shape)}")


def broadcasts_to(name: str, tensor: Tensor, shape: tuple[int, ...]) -> None:
    sizes = zip(reversed(tensor.shape), reversed(shape), strict=False)
    if tensor.ndim > len(shape) or not all(starmap(can_broadcast, sizes)):
        found = tuple(tensor.shape)
        raise error(ValueError, f"{name} of shape {found} does not broadcast to {tuple(shape)}")


def spatial(input: Any, rank: int) -> Value:
    """Channels with `rank` further dims, with or without a batch."""
    x = value_of(input)
    if len(x.shape) - rank not in (1, 2):
        wanted = f"{rank + 2} dims, or {rank + 1} without a batch"
        raise error(ValueError, f"input must have {wanted}, not shape {x.shape}")
    return x


def per_dim(given: Any, name: str, rank: int, low: int) -> tuple[int, ...]:
    """One int for each of `rank` dims, from as many or from one for all."""
    sizes = tuple(int_of(size, name, low) for size in ints_of(given, name))
    if len(sizes) not in (1, rank):
        raise error(ValueError, f"{name} must be an int or {rank} of them, not {sizes}")
    return sizes * (rank // len(sizes))


def result_for(input: Tensor, result: Tensor, inplace: bool) -> Tensor:
    return input.copy_(result) if inplace else result
