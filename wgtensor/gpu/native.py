"""Everything that relies on the internals of wgpu or cffi.

wgpu is pinned to one minor version for this module's sake. At an upgrade, tests/gpu/test_native.py
shows what has moved. wgpu is slow to import, so nothing here imports it before `load` is called.
"""

from __future__ import annotations

import copy
import functools
import re
from contextlib import suppress
from operator import attrgetter
from typing import Any


@functools.cache
def load() -> Any:
    """wgpu's entry point, without the start-up work that nothing here needs."""
    import wgpu
    from wgpu.backends.wgpu_native import _ffi, extras

    _parse_only_what_is_named(getattr(_ffi.ffi, "_parser", None))
    # By default, wgpu compiles shaders that validate indirect dispatches, which we never make.
    with suppress(RuntimeError):  # The process already has its instance.
        extras.set_instance_extras(flags=["DiscardHalLabels"])
    return wgpu.gpu


def _parse_only_what_is_named(parser: Any) -> None:
    """For each new C type, cffi parses all of wgpu's typedefs again, which takes most of a start.

    A parser that knows only the declarations that the type mentions gives the same answer.
    """
    if not hasattr(parser, "_declarations") or not hasattr(parser, "parse_type"):
        return

    def parse_type(text: str) -> Any:
        words = set(re.findall(r"\w+", text))
        narrowed = copy.copy(parser)
        narrowed._declarations = {
            key: value for key, value in parser._declarations.items() if key.split()[-1] in words
        }
        return type(parser).parse_type(narrowed, text)

    parser.parse_type = parse_type


class Queue:
    """The calls on a device's queue that wgpu-py does not wrap.

    If the driver reports a lost device inside `submit`, `wait_for` or `is_idle`, wgpu-native aborts
    the process. So do its other ways to submit and to poll; docs/drivers.md has the details.
    """

    def __init__(self, device: Any) -> None:
        from wgpu.backends.wgpu_native._api import libf
        from wgpu.backends.wgpu_native._ffi import ffi

        self._library, self._null = libf, ffi.NULL
        self._device, self._queue = device._internal, device.queue._internal

    def submit(self, commands: Any) -> int:
        """Submit a command buffer, and give the submit's number."""
        return int(self._library.wgpuQueueSubmitForIndex(self._queue, 1, [commands._internal]))

    def wait_for(self, submit: int) -> None:
        """Wait for one submit, while later ones go on running. wgpu-py can only wait for all."""
        self._library.wgpuDevicePoll(self._device, True, [submit])

    def is_idle(self) -> bool:
        """Whether every submit has finished."""
        # The header declares 32 bits, but the library returns a Rust bool, which sets only 8.
        return bool(self._library.wgpuDevicePoll(self._device, False, self._null) & 0xFF)

    def tick_ns(self) -> float:
        """The length of a timestamp's tick, which is not a nanosecond on every GPU."""
        return float(self._library.wgpuQueueGetTimestampPeriod(self._queue))


class Commands:
    """The calls that are made for every dispatch, without the checks and copies of wgpu-py.

    wgpu reports an error in a pass when its command buffer is finished, so none is lost here.
    """

    def __init__(self, device: Any) -> None:
        from wgpu.backends.wgpu_native._api import GPUBindGroup, libf
        from wgpu.backends.wgpu_native._ffi import ffi, lib

        self._device, self._new, self._wrap = device, ffi.new, GPUBindGroup
        self._null, self._create_bind_group = ffi.NULL, libf.wgpuDeviceCreateBindGroup
        self.set_pipeline = lib.wgpuComputePassEncoderSetPipeline
        self.set_bind_group = lib.wgpuComputePassEncoderSetBindGroup
        self.set_immediates = lib.wgpuComputePassEncoderSetImmediates
        self.dispatch = lib.wgpuComputePassEncoderDispatchWorkgroups
        self.no_offsets = ffi.NULL

    def bind_group(self, layout: Any, ranges: list[tuple[Any, int, int]]) -> Any:
        """For buffers, each with an offset and a size."""
        null = self._null
        each = [(null, n, raw._internal, at, size) for n, (raw, at, size) in enumerate(ranges)]
        entries = self._new("WGPUBindGroupEntry[]", each)
        fields = null, (null, 0), layout._internal, len(ranges), entries
        descriptor = self._new("WGPUBindGroupDescriptor *", fields)
        device = self._device
        return self._wrap("", self._create_bind_group(device._internal, descriptor), device)


handle = attrgetter("_internal")  # Of a wgpu object, for the functions of `Commands`.


def map_for_reading(buffer: Any, nbytes: int) -> Any:
    """A promise, like `map_async("READ")` but without the empty submit that it makes first."""
    return buffer.map_async("READ_NOSYNC", 0, nbytes)


owner = attrgetter("_device")  # Of a buffer.


def is_destroyed(buffer: Any) -> bool:
    """Of a buffer that is not mapped. Only the wording of the refusal to unmap it tells."""
    import wgpu
    from wgpu.backends.wgpu_native._api import libf

    if buffer._internal is None:
        return True
    try:
        libf.wgpuBufferUnmap(buffer._internal)
    except wgpu.GPUError as refusal:
        return "destroyed" in str(refusal)
    return False


def is_settled(promise: Any, timeout: float) -> bool:
    """Wait for a promise for at most `timeout` seconds. wgpu-py's own wait has no limit."""
    return bool(promise._thread_event.wait(timeout))


def is_device_lost(failure: Exception) -> bool:
    """wgpu gives a lost device and a full heap the same type, so only the wording tells."""
    return "device is lost" in str(failure)


def is_out_of_memory(failure: Exception) -> bool:
    return "Not enough memory" in str(failure)
