"""The standard's functions that make arrays."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import wgtensor as wt
from wgtensor.dtypes import DType
from wgtensor.errors import error
from wgtensor.ops.arguments import Sizes
from wgtensor.ops.conversion import Device, require_device
from wgtensor.tensor import Tensor

__all__ = [
    *("arange", "asarray", "empty", "empty_like", "eye", "from_dlpack", "full", "full_like"),
    *("linspace", "meshgrid", "ones", "ones_like", "tril", "triu", "zeros", "zeros_like"),
]


def _filled(factory: Callable[..., Tensor]) -> Callable[..., Tensor]:
    def make(shape: Sizes, *, dtype: DType | None = None, device: Device = None) -> Tensor:
        return factory(shape, dtype=dtype, device=device)

    return make


empty, ones, zeros = _filled(wt.empty), _filled(wt.ones), _filled(wt.zeros)
empty_like, full_like = wt.empty_like, wt.full_like
ones_like, zeros_like = wt.ones_like, wt.zeros_like


def full(
    shape: Sizes, fill_value: Any, *, dtype: DType | None = None, device: Device = None
) -> Tensor:
    return wt.full(shape, fill_value, dtype=dtype, device=device)


def arange(
    start: float,
    /,
    stop: float | None = None,
    step: float = 1,
    *,
    dtype: DType | None = None,
    device: Device = None,
) -> Tensor:
    if stop is None:
        start, stop = type(start)(0), start
    if step and (stop < start) != (step < 0):  # PyTorch refuses this empty range.
        start, stop = type(start)(0), type(stop)(0)
    return wt.arange(start, stop, step, dtype=dtype, device=device)


def asarray(
    obj: Any, /, *, dtype: DType | None = None, device: Device = None, copy: bool | None = None
) -> Tensor:
    result = wt.as_tensor(obj, dtype, device)
    if copy is False and result is not obj:
        raise error(ValueError, "copy=False, but this needs a copy")
    return result.clone() if copy and result is obj else result


def eye(
    n_rows: int,
    n_cols: int | None = None,
    /,
    *,
    k: int = 0,
    dtype: DType | None = None,
    device: Device = None,
) -> Tensor:
    shape = n_rows, n_rows if n_cols is None else n_cols
    return wt.ones(shape, dtype=dtype, device=device).tril(k).triu(k)


def from_dlpack(x: Any, /, *, device: Device = None, copy: bool | None = None) -> Tensor:
    require_device(device)
    if isinstance(x, Tensor) and not copy:
        return x.detach()
    if copy is False:
        raise error(BufferError, "another library's array can only be copied to the device")
    return wt.from_dlpack(x)


def linspace(
    start: Any,
    stop: Any,
    /,
    num: int,
    *,
    dtype: DType | None = None,
    device: Device = None,
    endpoint: bool = True,
) -> Tensor:
    if endpoint or num < 0:
        return wt.linspace(start, stop, num, dtype=dtype, device=device)
    return wt.linspace(start, stop, num + 1, dtype=dtype, device=device)[:-1]


def meshgrid(*arrays: Tensor, indexing: str = "xy") -> tuple[Tensor, ...]:
    return tuple(wt.meshgrid(*arrays, indexing=indexing)) if arrays else ()


def tril(x: Tensor, /, *, k: int = 0) -> Tensor:
    return wt.tril(x, k)


def triu(x: Tensor, /, *, k: int = 0) -> Tensor:
    return wt.triu(x, k)
