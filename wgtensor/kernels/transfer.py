"""Moving arrays between NumPy and the device."""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np
import numpy.typing as npt

from wgtensor.dtypes import DType, bool_, int32, int64
from wgtensor.gpu import device as devices
from wgtensor.gpu.faults import run_waiting_checks
from wgtensor.gpu.plan import Late
from wgtensor.kernels.array import Array, from_bits
from wgtensor.kernels.elementwise import copy
from wgtensor.kernels.launch import refuse_eager_plan, refuse_plan
from wgtensor.kernels.layout import row_major
from wgtensor.kernels.plans import is_input

HOST_SUMMARY = "host summary"


class Summary(NamedTuple):
    """What the host saw of the integers that it uploaded, so that it can check them as indices."""

    low: int
    high: int
    total: int
    top_negative: int | None
    descent: int | None  # The first value that is not negative and is below an earlier one.
    has_zero: bool = True


def upload(data: npt.NDArray[Any], dtype: DType) -> Array:
    """`data` is already of `dtype`, in any memory order."""
    refuse_plan()
    if not data.size:
        return from_bits(0, dtype, data.shape)
    flat = np.ascontiguousarray(data, dtype.numpy).ravel()
    stored = flat.view(np.uint8)
    if dtype is bool_:
        stored = np.minimum(stored, 1)  # NumPy takes any other byte for True as well.
    if padding := -stored.size % 4:
        stored = np.concatenate([stored, np.zeros(padding, np.uint8)])
    buffer = devices.get().upload(stored.data)
    if dtype is int32 or dtype is int64:
        buffer.derived[HOST_SUMMARY] = _summarised(flat)
    return Array(buffer, dtype, row_major(data.shape))


def _summarised(flat: npt.NDArray[Any]) -> Summary:
    # On a small array, `argmin` takes a fraction of the time of `min`.
    low, high = flat.item(flat.argmin()), flat.item(flat.argmax())
    total = int(np.add.reduce(flat, dtype=np.int64))
    descent = _first_descent(flat[:256], low) if flat.size > 256 else None
    descent = _first_descent(flat, low) if descent is None else descent
    if low >= 0:
        return Summary(low, high, total, None, descent, low == 0)
    top_negative = int(flat.view(f"u{flat.itemsize}").max()) - 256**flat.itemsize
    return Summary(low, high, total, top_negative, descent, high >= 0 and not flat.all())


def _first_descent(ids: npt.NDArray[Any], low: int) -> int | None:
    if low < 0:
        ids = ids[ids >= 0]
    if ids.size < 2:
        return None
    descents = ids[1:] < ids[:-1]
    first = descents.argmax()
    return int(ids[first + 1]) if descents[first] else None


def holds_zero(integers: Array) -> bool | None:
    """Whether one of them is 0, or None if the host does not know."""
    buffer, layout = integers.buffer, integers.layout
    if type(integers.bits) is Late or is_input(integers):
        refuse_eager_plan()
        return None
    if buffer is None:
        return layout.size > 0 and integers.bits == 0
    with devices.get().lock:  # A write in another thread may be about to drop the summary.
        summary: Summary | None = buffer.derived.get(HOST_SUMMARY)
    is_all = layout.size * integers.dtype.itemsize == buffer.nbytes and not layout.may_overlap()
    return summary.has_zero if summary and (is_all or not summary.has_zero) else None


def download(array: Array) -> npt.NDArray[Any]:
    """Wait for the array. This raises any error that affects it."""
    refuse_plan()
    run_waiting_checks()
    if 0 in array.shape:
        if devices.is_open():
            devices.get().read_nothing()
        return np.empty(array.shape, array.dtype.numpy)
    if array.buffer is None or not array.layout.is_contiguous():
        array = copy(array)
    assert array.buffer is not None
    size = array.dtype.itemsize
    start, nbytes = size * array.layout.offset, size * array.layout.size
    skipped = start % 4
    words = devices.get().read(array.buffer, start - skipped, (skipped + nbytes + 3) & -4)
    return np.ndarray(array.shape, array.dtype.numpy, words, skipped)
