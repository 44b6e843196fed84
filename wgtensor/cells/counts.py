"""Counts that are kept in tensors: an optimizer's steps, and a generator's draws.

The value is a constant, whose bits the host has, so counting costs no dispatch and no read. But to
an export it is a tensor like any other, which becomes state that the page advances.
"""

from __future__ import annotations

from typing import Any

from wgtensor.cells.base import cell_of, wrap
from wgtensor.cells.cell import Cell, StoredCell
from wgtensor.cells.host import to_host
from wgtensor.core.export import is_exporting
from wgtensor.core.modes import call_on_level
from wgtensor.dtypes import int64
from wgtensor.kernels.array import Array, constant


def new_count(start: int = 0) -> StoredCell:
    """It is lasting state, even if a function that is being exported makes it."""
    return call_on_level(None, cell_of, constant(start, int64))


def read_count(cell: Cell) -> Any:
    """An int or, during an export, a tensor. Arithmetic on it must suit both."""
    data = cell.data()
    if is_exporting():
        return wrap(data)
    if type(data) is Array and data.buffer is None and data.dtype is int64:
        return data.bits
    return int(to_host(data))  # It was unpickled, or the user wrote to it.


def count_key(cell: Cell) -> object:
    """Counts with one key are equal, so they can share the work that follows from them."""
    data = cell.storage.data
    return data.bits if type(data) is Array and data.buffer is None else data


def write_count(cell: Cell, count: Any) -> None:
    dtype = cell.storage.data.dtype
    cell.write(constant(count, dtype) if isinstance(count, int) else count.to(dtype)._value())
