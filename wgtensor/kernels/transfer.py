"""Moving arrays between NumPy and the device."""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np
import numpy.typing as npt

from wgtensor.dtypes import DType, bool_, int32
from wgtensor.gpu import device as devices
from wgtensor.kernels.array import Array, from_bits
from wgtensor.kernels.elementwise import copy
from wgtensor.kernels.layout import row_major

HOST_SUMMARY = "host summary"


class Summary(NamedTuple):
    """What the host saw of the integers that it uploaded, so that it can check them as indices."""

    low: int
    high: int
    total: int
    top_negative: int | None
    descent: int | None  # The first value that is not negative and is below an earlier one.


def upload(data: npt.NDArray[Any], dtype: DType) -> Array:
    """`data` is already of `dtype`, in any memory order."""
    if not data.size:
        return from_bits(0, dtype, data.shape)
    flat = np.ascontiguousarray(data, np.uint32 if dtype is bool_ else dtype.numpy).reshape(-1)
    buffer = devices.get().upload(flat.view(np.uint32))
    if dtype is int32:
        descent = _first_descent(flat[:256]) if flat.size > 256 else None
        descent = _first_descent(flat) if descent is None else descent
        low, total = int(flat.min()), int(flat.sum(dtype=np.int64))
        top_negative = int(flat.view(np.uint32).max()) - 2**32 if low < 0 else None
        buffer.derived[HOST_SUMMARY] = Summary(low, int(flat.max()), total, top_negative, descent)
    return Array(buffer, dtype, row_major(data.shape))


def _first_descent(ids: npt.NDArray[Any]) -> int | None:
    descents = (ids >= 0) & (ids < np.maximum.accumulate(ids))
    return int(ids[descents.argmax()]) if descents.any() else None


def download(array: Array) -> npt.NDArray[Any]:
    """Wait for the array. Like every read, this raises the thread's pending index error."""
    if 0 in array.shape:
        devices.synchronize()
        return np.empty(array.shape, array.dtype.numpy)
    if array.buffer is None or not array.layout.is_contiguous():
        array = copy(array)
    assert array.buffer is not None
    words = devices.get().read(array.buffer, 4 * array.layout.offset, 4 * array.layout.size)
    flat = words != 0 if array.dtype is bool_ else words.view(array.dtype.numpy)
    return flat.reshape(array.shape)
