"""What NumPy's functions other than ufuncs do with a tensor.

Left to itself, NumPy would call a method of the same name, which has PyTorch's meaning: `max` gives
indices too, `var` has a correction, and `nonzero` gives one matrix.
"""

from __future__ import annotations

import functools
import inspect
from collections.abc import Callable, Collection, Mapping
from math import prod
from typing import Any

import numpy as np

from wgtensor.cells.base import TensorBase
from wgtensor.dtypes import DTYPES, DType, float64, int32, int64, uint8
from wgtensor.errors import named_as
from wgtensor.ops.ufuncs import read

Function = Callable[..., Any]

_WRITERS = {np.copyto, np.put, np.put_along_axis, np.putmask, np.place, np.fill_diagonal}
_AVERAGES = "mean", "std", "var"
_ORDERED = "amax", "amin", "argmax", "argmin"
_ANY_ARRAY = np.empty(0)
_signature = functools.cache(inspect.signature)


def _axes(x: Any, axis: Any) -> tuple[int, ...]:
    return tuple(range(x.ndim)) if axis is None else axis if isinstance(axis, tuple) else (axis,)


def reduced(
    name: str, x: Any, axis: Any = None, keepdims: bool = False, dtype: Any = None, **options: Any
) -> Any:
    """The method of that name, with NumPy's meaning for its options."""
    if not (axes := _axes(x, axis)):  # PyTorch would take that for all of them.
        x, axes, keepdims = x.unsqueeze(-1), (-1,), False
    if name in _AVERAGES:
        if name != "mean" and x.dtype in (int32, int64) and x.numel():
            x = _centred(x.long(), axes)
        floats = x.to(dtype or (x.dtype if x.dtype.is_inexact else float64))
        return getattr(floats, name)(axes, keepdim=bool(keepdims), **options)
    if name in ("any", "all") and x.dtype is uint8:  # PyTorch would keep that dtype.
        x = x.bool()
    return getattr(x, name)(axes, bool(keepdims), **({} if dtype is None else {"dtype": dtype}))


def _centred(x: Any, axes: tuple[int, ...]) -> Any:
    """Less the middle of its range. As floats, large integers would lose their differences."""
    lowest, highest = x.amin(axes, True), x.amax(axes, True)
    return x - ((lowest >> 1) + (highest >> 1) + (highest & 1))  # This cannot overflow.


def _spread(name: str, x: Any, ddof: float = 0, **options: Any) -> Any:
    return reduced(name, x, correction=ddof, **options)


def _select(name: str, x: Any, axis: Any = None, keepdims: bool = False) -> Any:
    return getattr(x, name)(axis, bool(keepdims))


def _scan(name: str, x: Any, axis: Any = None, dtype: Any = None) -> Any:
    if axis is None or not x.ndim:
        x, axis = x.flatten(), axis or 0
    return getattr(x, name)(axis, dtype=dtype)


def _size(name: str, x: Any, axis: Any = None) -> int:
    return int(prod(map(x.size, _axes(x, axis))))


# Names, what calls the method for them, and the options that this takes.
_FAMILIES: list[tuple[str, Function, str]] = [
    ("sum prod mean", reduced, "axis keepdims dtype"),
    ("max amax min amin any all", reduced, "axis keepdims"),
    ("std var", _spread, "axis keepdims dtype ddof"),
    ("argmax argmin", _select, "axis keepdims"),
    ("cumsum cumprod", _scan, "axis dtype"),
    ("size", _size, "axis"),
    ("shape", lambda _, x: tuple(x.shape), ""),
    ("ndim", lambda _, x: x.ndim, ""),
]
_ON_DEVICE = {
    getattr(np, name): (
        {"max": "amax", "min": "amin"}.get(name, name),
        named_as(name)(call),
        set(options.split()),
    )
    for names, call, options in _FAMILIES
    for name in names.split()
}


def _has_numpys_meaning(name: str, x: Any, dtype: DType) -> bool:
    """NumPy also orders complex numbers, and can round an average to integers."""
    if name in _ORDERED:
        return not x.dtype.is_complex
    if name in _AVERAGES:
        return dtype.is_floating_point or (dtype.is_complex and name == "mean")
    return True


def _written(function: Function, args: tuple[Any, ...], kwargs: Mapping[str, Any]) -> Any:
    """The argument that the call changes, other than `out`."""
    if function is np.nan_to_num:
        given = _signature(function).bind(*args, **kwargs).arguments
        return None if given.get("copy", True) else given["x"]
    if function not in _WRITERS:
        return None
    return args[0] if args else kwargs.get("dst", kwargs.get("a", kwargs.get("arr")))


def array_function(
    self: TensorBase,
    function: Function,
    types: Collection[type],
    args: tuple[Any, ...],
    kwargs: Mapping[str, Any],
) -> Any:
    """Reductions run on the device. All else reads the tensors, and runs in NumPy."""
    if not all(issubclass(each, (TensorBase, np.ndarray)) for each in types):
        return NotImplemented
    if function in _ON_DEVICE:
        name, call, known = _ON_DEVICE[function]
        signature = _signature(function)
        given = signature.bind(*args, **kwargs).arguments
        x = given.pop("a")
        options = {key: y for key, y in given.items() if y is not signature.parameters[key].default}
        dtype = DTYPES.get(np.dtype(options.get("dtype", "f4")).name)
        if options.keys() <= known and dtype and _has_numpys_meaning(name, x, dtype):
            options |= {"dtype": dtype} if "dtype" in options else {}
            return call(name, x, **options)
    if isinstance(_written(function, args, kwargs), TensorBase):
        return NotImplemented  # NumPy could only write to a copy.
    # NumPy reads the later arguments itself, and refuses a tensor where one of them is `out`.
    args = (*map(read, args[:1]), *args[1:])
    kwargs = {key: x if key == "out" else read(x) for key, x in kwargs.items()}
    return _ANY_ARRAY.__array_function__(function, (np.ndarray,), args, kwargs)
