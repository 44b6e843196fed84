"""Streams and events. The device has one queue, so to wait for either is to wait for all of it.

PyTorch's own do nothing on a device in Python, and their methods cannot be replaced. So subclasses
take their names. On any other device those behave as before.
"""

from __future__ import annotations

import time
from typing import Any

import torch

import wgtensor as wt
from wgtensor.torch.tensors import NAME, require_only_device


class _StandIn(type):
    """PyTorch's class and its other subclasses count as the class that took its name."""

    def __instancecheck__(cls, instance: Any) -> bool:
        return cls.__subclasscheck__(type(instance))

    def __subclasscheck__(cls, other: Any) -> bool:
        return type.__subclasscheck__(cls.__bases__[-1] if cls in (Stream, Event) else cls, other)


def _is_ours(owner: Any) -> bool:
    return bool(owner.device.type == NAME)


class _Waiting:
    """What a stream and an event share. It comes before PyTorch's class among their bases."""

    def synchronize(self) -> None:
        (wt.synchronize if _is_ours(self) else super().synchronize)()  # type: ignore[misc]

    def query(self) -> bool:
        """It waits, since a wait is also what reports an error."""
        if _is_ours(self):
            wt.synchronize()
        return bool(super().query())  # type: ignore[misc]


class Stream(_Waiting, torch.Stream, metaclass=_StandIn):  # type: ignore[misc]
    def __init__(self, *args: Any, **kwargs: Any) -> None:
        if _is_ours(self) and len(args) < 3:  # Three are a stream's id, index and device type.
            require_only_device(args[0] if args else kwargs.get("device"))

    def record_event(self, event: Any = None) -> Any:
        if not _is_ours(self):
            return super().record_event(event)
        event = Event(self.device) if event is None else event
        event.record(self)
        return event


class Event(_Waiting, torch.Event, metaclass=_StandIn):  # type: ignore[misc]
    _is_timed = False
    _seconds: float | None = None

    def __init__(self, device: Any = None, *, enable_timing: bool = False, **_: Any) -> None:
        self._is_timed = enable_timing
        if _is_ours(self):
            require_only_device(device)

    def record(self, *args: Any, **kwargs: Any) -> None:
        super().record(*args, **kwargs)
        if self._is_timed and _is_ours(self):
            wt.synchronize()
            self._seconds = time.perf_counter()

    def elapsed_time(self, end_event: Any) -> float:
        if not _is_ours(self):
            return float(super().elapsed_time(end_event))
        end: float | None = getattr(end_event, "_seconds", None)
        if self._seconds is None or end is None:
            raise ValueError("both events must be made with enable_timing=True, and recorded")
        return 1000 * (end - self._seconds)


def current_stream(device: Any = None) -> Stream:
    require_only_device(device)
    return Stream(NAME)


def register() -> None:
    torch.Stream, torch.Event = Stream, Event
    torch.accelerator.current_stream = current_stream
