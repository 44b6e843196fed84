"""The standard's functions on dtypes, and its description of what the device has."""

from __future__ import annotations

import functools
from typing import Any, NamedTuple

import wgtensor as wt
from wgtensor.cells.base import MAX_RANK
from wgtensor.core.value import Spec
from wgtensor.dtypes import DTYPES, DType, as_dtype, promote
from wgtensor.errors import error
from wgtensor.ops.arguments import as_scalar, common_dtype
from wgtensor.ops.conversion import Device, require_device
from wgtensor.tensor import Tensor

__all__ = ["astype", "can_cast", "finfo", "iinfo", "isdtype", "result_type"]

_KINDS = {  # As NumPy's letters.
    "bool": "b",
    "signed integer": "i",
    "unsigned integer": "u",
    "integral": "iu",
    "real floating": "f",
    "complex floating": "c",
    "numeric": "iufc",
}
Kind = DType | str | tuple[DType | str, ...]


class FloatInfo(NamedTuple):
    bits: int
    eps: float
    max: float
    min: float
    smallest_normal: float
    dtype: DType


class IntInfo(NamedTuple):
    bits: int
    max: int
    min: int
    dtype: DType


def _dtype_of(x: object) -> DType:
    return x.dtype if isinstance(x, Tensor) else as_dtype(x)


def astype(x: Tensor, dtype: DType, /, *, copy: bool = True, device: Device = None) -> Tensor:
    return x.to(dtype=as_dtype(dtype), device=device, copy=copy)


def can_cast(from_: Tensor | DType, to: DType, /) -> bool:
    given, wanted = _dtype_of(from_), as_dtype(to)
    is_same_kind = given.category == wanted.category or given.is_inexact
    return is_same_kind and promote(given, wanted) is wanted


def finfo(type: Tensor | DType, /) -> FloatInfo:
    own = wt.finfo(dtype := _dtype_of(type).real)
    return FloatInfo(own.bits, own.eps, own.max, own.min, own.smallest_normal, dtype)


def iinfo(type: Tensor | DType, /) -> IntInfo:
    own = wt.iinfo(dtype := _dtype_of(type))
    return IntInfo(own.bits, own.max, own.min, dtype)


def isdtype(dtype: DType, kind: Kind) -> bool:
    dtype = as_dtype(dtype)
    if isinstance(kind, tuple):
        return any(isdtype(dtype, each) for each in kind)
    if not isinstance(kind, str):
        return dtype is as_dtype(kind)
    if kind not in _KINDS:
        raise error(ValueError, f"kind must be a dtype or one of {list(_KINDS)}, not {kind!r}")
    return ("f" if dtype.is_floating_point else dtype.numpy.kind) in _KINDS[kind]


def result_type(*arrays_and_dtypes: Any) -> DType:
    """Unlike in PyTorch, a 0-d tensor counts as much as any other."""
    numbers = [x for x in map(as_scalar, arrays_and_dtypes) if x is not None]
    dtypes = [_dtype_of(x) for x in arrays_and_dtypes if as_scalar(x) is None]
    if not dtypes:
        raise error(ValueError, "needs at least one array or dtype")
    return common_dtype([Spec((1,), functools.reduce(promote, dtypes)), *numbers])


class Info:
    def capabilities(self) -> dict[str, Any]:
        return {"boolean indexing": True, "data-dependent shapes": True, "max dimensions": MAX_RANK}

    def default_device(self) -> wt.device:
        return wt.device()

    def devices(self) -> tuple[wt.device]:
        return (wt.device(),)

    def default_dtypes(self, *, device: Device = None) -> dict[str, DType]:
        require_device(device)
        inexact = {"real floating": wt.float32, "complex floating": wt.complex64}
        return inexact | {"integral": wt.int64, "indexing": wt.int64}

    def dtypes(self, *, device: Device = None, kind: Kind | None = None) -> dict[str, DType]:
        """The standard lists no halves."""
        require_device(device)
        listed = {name: dtype for name, dtype in DTYPES.items() if not dtype.is_half}
        return {name: x for name, x in listed.items() if kind is None or isdtype(x, kind)}
