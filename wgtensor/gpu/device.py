"""The process's one device, opened on first use."""

from __future__ import annotations

import atexit
import ctypes
import os
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import TYPE_CHECKING, Any, NamedTuple

from wgtensor.errors import error, named
from wgtensor.gpu import faults
from wgtensor.gpu.adapter import AdapterInfo, describe, find_adapters
from wgtensor.interrupts import Lock

if TYPE_CHECKING:
    from wgtensor.gpu.buffer import Buffer
    from wgtensor.gpu.context import Device

_FORKED = (
    "this process was forked after its parent used the device, and the driver would hang; "
    "start workers with multiprocessing's 'spawn' method"
)

_device: Device | None = None
_opening = Lock()
_driver_loaded = False
_forked = False
_stand_ins: dict[int, Device] = {}  # By thread.


class Counters(NamedTuple):
    """Running totals for the process."""

    dispatches: int
    submits: int
    readbacks: int
    uploads: int
    pipelines: int


def get() -> Device:
    if _stand_ins and (stand_in := _stand_ins.get(threading.get_ident())):
        return stand_in
    device = _device or _open()
    if device.failure is not None:
        raise type(device.failure)(*device.failure.args)
    return device


@contextmanager
def standing_in(stand_in: Any) -> Iterator[None]:
    """Have this thread plan its launches for another device."""
    try:
        _stand_ins[threading.get_ident()] = stand_in
        yield
    finally:
        _stand_ins.pop(threading.get_ident(), None)


def is_open() -> bool:
    return _device is not None


def inherit_doubt(buffer: Buffer | None) -> None:
    """Whatever the rest of this call writes is affected by the errors that affect the buffer."""
    if buffer is not None and buffer.doubt is not None and _device is not None:
        with _device.lock:
            _device.faults.inherit(buffer)


@named
def adapters() -> list[AdapterInfo]:
    """Every adapter on this machine, the best first.

    >>> wt.adapter_info() in wt.adapters()
    True
    """
    _load_driver()
    return [describe(adapter) for adapter in find_adapters()]


@named
def adapter_info() -> AdapterInfo:
    """The adapter in use: the best GPU, else a software driver. `WGTENSOR_ADAPTER` overrides.

    >>> wt.adapter_info().kind in ("discrete", "integrated", "software", "unknown")
    True
    """
    return get().info


@named
def use_wgpu_device(device: Any) -> None:
    """Work on the caller's `wgpu.GPUDevice`, such as a renderer's. Call it before the first op."""
    import wgpu

    if not isinstance(device, wgpu.GPUDevice):
        raise error(TypeError, f"expected a wgpu.GPUDevice, not {type(device).__name__}")
    if _open(device).raw is not device:
        raise error(RuntimeError, "wgtensor has opened another device; call this before any op")


@named
def wgpu_device() -> Any:
    """The `wgpu.GPUDevice` that wgtensor works on."""
    return get().raw


@named
def synchronize() -> None:
    """Wait for all queued work, and raise this thread's first error that nobody has had yet.

    >>> wt.synchronize()
    """
    faults.run_waiting_checks()
    if _device is not None:
        get().synchronize()


@named
def counters() -> Counters:
    """How many dispatches, submits, reads, uploads and pipelines the process has made.

    >>> x = wt.ones(3)
    >>> before = wt.counters().dispatches
    >>> y = x + x
    >>> wt.counters().dispatches - before
    1
    """
    if _device is None:
        return Counters(0, 0, 0, 0, 0)
    submits, pipelines = _device.stream.queue.submitted, _device.pipelines.compiled
    return Counters(_device.dispatches, submits, _device.readbacks, _device.uploads, pipelines)


def _load_driver() -> None:
    global _driver_loaded
    if _forked:
        raise RuntimeError(_FORKED)
    _driver_loaded = True


def _open(raw: Any = None) -> Device:
    global _device
    _load_driver()
    with _opening:
        if _device is None:
            from wgtensor.gpu.context import Device

            _device = Device(raw)
            atexit.register(_close, _device)
    return _device


def _close(device: Device) -> None:
    """A driver's threads crash if the process unloads it while they work."""
    if device.failure is None:
        with suppress(Exception), device.lock:
            device.stream.wait_for_submitted()
            device.failure = RuntimeError("the device is closed, since the process is exiting")
    _keep_forever(device)


def _after_fork() -> None:
    global _forked
    _forked = _driver_loaded
    if _forked and hasattr(libc := ctypes.CDLL(None), "on_exit"):
        # Mesa's exit handlers crash in a child. This one runs before them, and keeps the status.
        libc.on_exit(libc._exit, None)
    if _device is not None:
        _device.failure = RuntimeError(_FORKED)
        _device.lock = Lock()
        _keep_forever(_device)


def _keep_forever(device: Device) -> None:
    """Releasing wgpu's objects at exit would call into a driver that may hang."""
    ctypes.pythonapi.Py_IncRef(ctypes.py_object(device))


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_after_fork)
