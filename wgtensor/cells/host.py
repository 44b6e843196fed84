"""Values from host data, and host data from values."""

from __future__ import annotations

import traceback
from typing import Any

import numpy as np
import numpy.typing as npt

from wgtensor.cells.base import require_rank
from wgtensor.core.capture import escaped_error
from wgtensor.core.lazy import computed
from wgtensor.core.value import Tracer, Value
from wgtensor.dtypes import INT_MAX, INT_MIN, DType, bool_, float32, int32, unsupported_dtype
from wgtensor.errors import error
from wgtensor.gpu import device as devices
from wgtensor.kernels.array import Array
from wgtensor.kernels.transfer import download, upload
from wgtensor.transforms.batching import Batched
from wgtensor.transforms.history import detached

_KINDS = {"b": bool_, "i": int32, "u": int32, "f": float32}


def from_host(data: object, dtype: DType | None = None, as_index: bool = False) -> Array:
    """Upload a scalar, nested lists, or a NumPy array."""
    try:
        array = np.asarray(data)
    except ValueError as cause:
        raise error(ValueError, f"the data is not rectangular ({cause})") from None
    kind = array.dtype.kind
    if kind in "fO" and not isinstance(data, np.ndarray) and _holds_huge_ints(data, array):
        array, kind = np.asarray(data, object), "i"
    if kind == "O":
        raise error(TypeError, f"expected a tensor, numbers or an array, not {type(data).__name__}")
    if kind not in _KINDS:
        raise unsupported_dtype(array.dtype)
    if dtype is None:
        untyped = as_index and not array.size and not isinstance(data, np.ndarray)
        dtype = int32 if untyped else _KINDS[kind]
    require_rank(array.ndim)
    devices.get().require_room(dtype.itemsize * array.size)
    if dtype is int32 and array.size and not np.can_cast(array.dtype, np.int32):
        for extreme in np.asarray([array.min(), array.max()]).tolist():
            if not INT_MIN - 1 < extreme < INT_MAX + 1:
                if as_index:
                    raise error(IndexError, f"index {extreme} is out of range: it passes int32")
                raise error(OverflowError, f"{extreme} does not fit int32")
    with np.errstate(over="ignore"):
        return upload(array.astype(dtype.numpy, copy=False), dtype)


def _holds_huge_ints(data: object, array: npt.NDArray[Any]) -> bool:
    """NumPy gives Python ints that pass 64 bits a float or an object dtype."""
    if not array.size or (array.dtype.kind == "f" and not float(np.abs(array).max()) >= 2.0**63):
        return False
    return all(isinstance(x, (int, np.integer)) for x in np.asarray(data, object).flat)


def to_host(value: Value, for_shape: bool = False) -> npt.NDArray[Any]:
    """Wait for a value. `for_shape` says that it decides the shape of a result."""
    (data,) = computed([detached(value)])
    if not isinstance(data, Tracer):
        return download(data)
    what = "this result's shape depends on data" if for_shape else "the host cannot read a value"
    hint = "; use where or nonzero_static, or give the size" if for_shape else ""
    if isinstance(data, Batched):
        data.level.require_alive()
        raise error(RuntimeError, f"{what} that vmap maps{hint or '; return it instead'}")
    if not data.level.alive:
        raise escaped_error()
    raise error(RuntimeError, f"{what} inside a compiled function, at {_users_line()}{hint}")


def _users_line() -> str:
    for frame, number in traceback.walk_stack(None):
        if not frame.f_globals.get("__name__", "").startswith(("wgtensor.", "numpy.")):
            summary = traceback.FrameSummary(frame.f_code.co_filename, number, "")
            return f"{summary.filename}, line {number}: {summary.line}"
    return "an unknown line"
