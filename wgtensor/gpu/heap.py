"""Taking memory from the driver, with a full heap told apart from a lost device."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import wgpu

from wgtensor.gpu import native


class HeapFullError(Exception):
    """The driver refused an allocation, and the device still works."""


def create_buffer(device: Any, size: int, usage: int | str, mapped: bool = False) -> Any:
    return _create(device.create_buffer, size=size, usage=usage, mapped_at_creation=mapped)


def create_query_set(device: Any, count: int) -> Any:
    return _create(device.create_query_set, type="timestamp", count=count)


def _create(constructor: Callable[..., Any], **arguments: Any) -> Any:
    try:
        return constructor(**arguments)
    except wgpu.GPUError as failure:
        if native.is_device_lost(failure):
            raise
        # wgpu's error refers to itself through its traceback, which would keep the callers' frames,
        # and so their tensors, until the next collection of cycles.
        failure.__traceback__ = None
    raise HeapFullError
