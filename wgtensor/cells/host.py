"""Values from host data, and host data from values."""

from __future__ import annotations

import functools
from collections import deque
from itertools import chain
from typing import Any, cast

import numpy as np
import numpy.typing as npt

from wgtensor.cells.base import TensorBase, require_rank
from wgtensor.core.export import is_exporting, refuse_export
from wgtensor.core.state import state
from wgtensor.core.value import Pending, Value, computed
from wgtensor.dtypes import (
    BOOLEAN,
    DTYPES,
    INT_MAX,
    INTEGER,
    NUMBERS,
    DType,
    complex64,
    complex128,
    float32,
    float64,
    int32,
    int64,
    overflow_error,
    unsupported_dtype,
)
from wgtensor.errors import error
from wgtensor.gpu import device as devices
from wgtensor.kernels.array import Array
from wgtensor.kernels.launch import require_countable
from wgtensor.kernels.transfer import download, upload
from wgtensor.primitives.sparse import dense
from wgtensor.transforms.batching import Batched
from wgtensor.transforms.history import detached


@functools.lru_cache  # NumPy takes microseconds to give a dtype's name.
def host_dtype(dtype: np.dtype[Any]) -> DType:
    """The dtype that host data gets, unless it is given one."""
    if dtype.kind not in "biufc" and dtype.name != "bfloat16":
        raise unsupported_dtype(dtype)
    if dtype.name in DTYPES:
        return DTYPES[dtype.name]
    if dtype.kind == "u":
        return int32 if dtype.itemsize == 2 else int64
    return complex128 if dtype.kind == "c" else float64


def from_host(data: object, dtype: DType | None = None, as_index: bool = False) -> Array:
    """Upload a scalar, nested lists, or a NumPy array. `as_index` makes integers int32."""
    if str(getattr(data, "device", "")).startswith("webgpu"):
        raise error(
            TypeError, "share a tensor of the PyTorch device with wgtensor.torch.from_torch"
        )
    try:
        array = np.asarray(data)
    except ValueError as cause:
        raise error(ValueError, f"the data is not rectangular ({cause})") from None
    kind = array.dtype.kind
    if kind in "fO" and not isinstance(data, np.ndarray) and _holds_huge_ints(data, array):
        array, own = np.asarray(data, object), int64
    elif kind == "O" and array is not data and all(isinstance(x, NUMBERS) for x in array.flat):
        # Floats beside an int that passes 64 bits, as in `[0.5, 10**23]`.
        kind = "c" if any(isinstance(x, complex) for x in array.flat) else "f"
        array = array.astype(complex if kind == "c" else float)
        own = dtype_for(data, array)
    elif kind == "O":
        raise error(TypeError, f"expected a tensor, numbers or an array, not {type(data).__name__}")
    else:
        own = dtype_for(data, array)
    if kind == "c" and dtype is not None and not dtype.is_complex and dtype.category != BOOLEAN:
        raise error(TypeError, f"complex data does not fit {dtype.name}")
    if dtype is None:
        untyped = not array.size and not isinstance(data, np.ndarray)
        dtype = int32 if as_index and (untyped or own.category == INTEGER) else own
    require_rank(array.ndim)
    devices.get().require_room(dtype.itemsize * array.size)
    require_countable(array.shape)
    if array.dtype == dtype.numpy:
        return upload(array, dtype)
    with np.errstate(over="ignore"):
        if kind == "V" or dtype.is_half:  # bfloat16 converts reliably only to and from float32.
            array = array.astype(np.float32, copy=False)
        if dtype.category == INTEGER and array.size and not np.can_cast(array.dtype, dtype.numpy):
            _require_within(array, dtype, as_index)
        return upload(array.astype(dtype.numpy, copy=False), dtype)


def dtype_for(data: object, array: npt.NDArray[Any]) -> DType:
    """The dtype that `data` gets, of which NumPy made `array`.

    NumPy takes Python's floats for doubles, and a mix of float32 and int32 too. PyTorch does not.
    """
    own = host_dtype(array.dtype)
    if own.real is float64 and data is not array and not _holds_doubles(data):
        return complex64 if own.is_complex else float32
    return own


def _holds_doubles(data: Any) -> bool:
    """Whether anything in it is typed as float64 or complex128."""
    items = [data]
    while (types := set(map(type, items))) and types <= {list, tuple}:
        items = list(chain.from_iterable(items))  # No Python runs for each element.
    return not types <= {bool, *NUMBERS} and any(map(is_double, items))


def is_double(item: Any) -> bool:
    if isinstance(item, TensorBase):
        return item._dtype.real is float64
    if isinstance(item, NUMBERS) and not isinstance(item, np.generic):
        return False
    if isinstance(item, (list, tuple, deque)):
        return _holds_doubles(list(item))
    return host_dtype(np.asarray(item).dtype).real is float64


def _require_within(array: npt.NDArray[Any], dtype: DType, as_index: bool) -> None:
    for extreme in np.asarray([array.min(), array.max()], array.dtype).tolist():
        if not dtype.lowest - 1 < extreme < dtype.highest + 1:
            if as_index:
                raise error(IndexError, f"index {extreme} is out of range: it passes int32")
            raise overflow_error(extreme, dtype)


def _holds_huge_ints(data: object, array: npt.NDArray[Any]) -> bool:
    """NumPy gives Python ints that pass 64 bits a float or an object dtype."""
    if not array.size or (array.dtype.kind == "f" and not float(np.abs(array).max()) >= 2.0**63):
        return False
    return all(isinstance(x, (int, np.integer)) for x in np.asarray(data, object).flat)


def to_host(value: Value) -> npt.NDArray[Any]:
    """Wait for a value."""
    if type(value) is Array:
        return download(value)
    return download(concrete(value, "the host cannot read a value", "; return it instead"))


def size_from(count: Value, low: int = 0, high: int = INT_MAX) -> int:
    """Wait for one int32 between those bounds, which decides the shape of a result.

    In an export it is the page that waits, and this gives a size to work with meanwhile.
    """
    count = dense(detached(count))
    if is_exporting() and isinstance(count, Pending):
        return state.base_level.size_from(count, (low, high))  # type: ignore[union-attr, no-any-return]
    hint = "; use where or nonzero_static, or give the size"
    return int(download(concrete(count, "this result's shape depends on data", hint)).item())


def concrete(value: Value, problem: str, if_mapped: str) -> Array:
    """A value's data. Where it has none, the error has the problem, and for vmap the hint."""
    data = dense(detached(value))
    if isinstance(data, Batched):
        data.level.require_alive()
        raise error(RuntimeError, f"{problem} that vmap maps{if_mapped}")
    if not isinstance(data, Array):
        refuse_export(problem)
    return cast(Array, computed([data])[0])
