"""Makes tensors that were written in place readable again, once their error has been raised.

A failed result raises at every read. But weights are affected too, if a step ran before anyone
read its loss, and one bad batch must not cost the model. What they hold is well defined, since a
bad read gives 0 and a bad write is left out.
"""

from __future__ import annotations

from contextlib import suppress
from typing import TYPE_CHECKING, Any
from weakref import WeakSet

from wgtensor.errors import OutOfMemoryError
from wgtensor.gpu import device as devices
from wgtensor.gpu import faults
from wgtensor.kernels.array import Array
from wgtensor.kernels.elementwise import copy

if TYPE_CHECKING:
    from wgtensor.cells.cell import Storage
    from wgtensor.core.value import Value

_written: WeakSet[Storage] = WeakSet()  # Guarded by the device's lock.


def note_written(storage: Storage) -> None:
    """Its data has just taken the place of a tensor's earlier value."""
    if (data := _array_of(storage.data)) is not None and data.is_in_doubt():
        device = devices.get()
        with device.lock:
            _written.add(storage)
            if device.faults.has_failures:
                _recover(storage)


def _array_of(value: Value) -> Array | None:
    """A compiled call that reads and then raises leaves its writes as ops that have run."""
    data = value if type(value) is Array else getattr(value, "data", None)
    return data if type(data) is Array else None


def _recover(storage: Storage) -> None:
    data = _array_of(value := storage.data)
    if data is None or data.buffer is None:
        return
    found = devices.get().faults
    doubt = found.current(data.buffer)
    if (rest := found.without_reported_checks(doubt)) is not doubt:
        # Another tensor may show the same buffer, and has to go on raising.
        with suppress(OutOfMemoryError):
            fresh: Any = copy(data)
            fresh.buffer.doubt = rest
            if storage.data is value:
                storage.data = fresh


def _recover_all() -> None:
    for storage in list(_written):
        _recover(storage)


faults.after_report.append(_recover_all)
