"""Streams and events. The device has one queue, so to wait for either is to wait for all of it.

PyTorch's own methods do nothing on a device in Python. On any other device they run as before.
"""

from __future__ import annotations

import functools
import time
from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from typing import Any
from weakref import WeakKeyDictionary

import torch

import wgtensor as wt
from wgtensor.compiler.level import LazyGraph
from wgtensor.core.export import refuse_export
from wgtensor.core.state import state
from wgtensor.core.value import computed
from wgtensor.torch import private
from wgtensor.torch.patching import set_method
from wgtensor.torch.tensors import NAME, require_only_device, require_our_device

# For each event that was made with `enable_timing`, when it was recorded.
_seconds: WeakKeyDictionary[Any, float | None] = WeakKeyDictionary()
_record_untimed = torch.Event.record


def _is_ours(owner: Any) -> bool:
    return getattr(owner.device, "type", None) == NAME  # A new CUDA event has no device.


def _init_stream(stream: Any, /, *args: Any, **kwargs: Any) -> None:
    if _is_ours(stream) and len(args) < 3:  # Three are a stream's id, index and device type.
        require_only_device(args[0] if args else kwargs.get("device"))


def _init_event(event: Any, /, *args: Any, **kwargs: Any) -> None:
    if _is_ours(event):
        require_only_device(args[0] if args else kwargs.get("device"))
        if kwargs.get("enable_timing"):
            _seconds[event] = None


def _synchronize(_: Any) -> None:
    wt.synchronize()


def _query(_: Any) -> bool:
    """It waits, since a wait is also what reports an error."""
    wt.synchronize()
    return True


def _record_event(stream: Any, event: Any = None) -> Any:
    event = torch.Event(stream.device) if event is None else event
    event.record(stream)
    return event


def _record(event: Any, stream: Any = None) -> None:
    _record_untimed(event, stream)
    if event in _seconds:
        refuse_export("it times an event")
        if isinstance(level := state.base_level, LazyGraph):  # It puts its ops off.
            computed([owner.data for owner in level.live_owners()])
        wt.synchronize()
        _seconds[event] = time.perf_counter()


def _elapsed_time(event: Any, end_event: Any) -> float:
    start, end = _seconds.get(event), _seconds.get(end_event)
    if start is None or end is None:
        raise ValueError("both events must be made with enable_timing=True, and recorded")
    return 1000 * (end - start)


def current_stream(device: Any = None) -> Any:
    """By its ids, which spares a CPU program the guard: Dynamo asks as it starts to trace."""
    require_our_device(device)
    return torch.Stream(stream_id=0, device_index=0, device_type=int(private.DEVICE_TYPE))


def set_stream(stream: Any) -> None:
    require_our_device(stream.device)


def stream(stream: Any) -> AbstractContextManager[None]:
    if stream is not None:
        set_stream(stream)
    return nullcontext()


def _override(owner: type, **methods: Callable[..., Any]) -> None:
    def either(ours: Callable[..., Any], original: Callable[..., Any]) -> Callable[..., Any]:
        @functools.wraps(original)
        def method(self: Any, /, *args: Any, **kwargs: Any) -> Any:
            return (ours if _is_ours(self) else original)(self, *args, **kwargs)

        return method

    for name, ours in methods.items():
        set_method(owner, name, either(ours, getattr(owner, name)))


def register() -> None:
    set_method(torch.Stream, "__init__", _init_stream)
    set_method(torch.Event, "__init__", _init_event)
    _override(torch.Stream, synchronize=_synchronize, query=_query, record_event=_record_event)
    _override(torch.Event, synchronize=_synchronize, query=_query)
    _override(torch.Event, record=_record, elapsed_time=_elapsed_time)
