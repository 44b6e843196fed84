"""Everything that relies on the internals of wgpu or cffi.

wgpu is pinned to one minor version for this module's sake. At an upgrade, tests/gpu/test_native.py
shows what has moved. wgpu is slow to import, so nothing here imports it before `load` is called.
"""

from __future__ import annotations

import copy
import functools
import re
from collections import deque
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
    """Submits, and what is known of their progress, without wgpu-py's promises.

    Those start a thread that waits inside wgpu-native, which aborts the process if the driver then
    reports a lost device. `submit` and `block_until_next` abort too; see docs/drivers.md.
    """

    def __init__(self, device: Any) -> None:
        from wgpu.backends.wgpu_native._api import get_wgpu_instance, libf
        from wgpu.backends.wgpu_native._ffi import ffi, lib

        self._ffi, self._library, self._instance = ffi, libf, get_wgpu_instance()
        self._owner, self._device, self._queue = device, device._internal, device.queue._internal
        self._process_events = lib.wgpuInstanceProcessEvents
        self._mapped = lib.WGPUMapAsyncStatus_Success
        self._modes = {False: lib.WGPUMapMode_Read, True: lib.WGPUMapMode_Write}
        self.submitted = self.finished = 0  # Counts of the submits that were made through `submit`.
        self._indices: deque[int] = deque()  # wgpu's numbers for those that have not finished.
        self._requests, self._request = 0, ffi.NULL  # To map a buffer.
        self._status: int | None = None  # Of the latest.
        mode, nothing = lib.WGPUCallbackMode_AllowProcessEvents, ffi.NULL
        on_done = ffi.callback("WGPUQueueWorkDoneCallback", self._on_done)
        on_mapped = ffi.callback("WGPUBufferMapCallback", self._on_mapped)
        self._when_done = nothing, mode, on_done, nothing, nothing
        self._when_mapped = nothing, mode, on_mapped

    def _on_done(self, *_: Any) -> None:
        self._indices.popleft()
        self.finished += 1

    def _on_mapped(self, status: int, message: Any, request: Any, _: Any) -> None:
        if request == self._request:  # An interrupted read leaves its own behind.
            self._status = status

    def submit(self, commands: Any) -> int:
        """Submit a command buffer, and give `submitted`."""
        library = self._library
        self._indices.append(library.wgpuQueueSubmitForIndex(self._queue, 1, [commands._internal]))
        self.submitted += 1
        library.wgpuQueueOnSubmittedWorkDone(self._queue, self._when_done)
        return self.submitted

    def poll(self) -> None:
        """Bring `finished` up to date. Alone among wgpu's polls, this one survives a loss."""
        self._process_events(self._instance)

    def raise_if_lost(self) -> None:
        self._owner.create_command_encoder().finish()

    def block_until_next(self) -> None:
        """Wait for the oldest submit, while later ones go on running."""
        for index in list(self._indices)[:1]:  # Another thread's poll may finish it at any time.
            self._library.wgpuDevicePoll(self._device, True, [index])

    def request_map(self, buffer: Any, nbytes: int, for_writing: bool) -> None:
        """It is met by a poll after the buffer's last use."""
        self._requests += 1
        self._request, self._status = self._ffi.cast("void *", self._requests), None
        when = *self._when_mapped, self._request, self._ffi.NULL
        mode = self._modes[for_writing]
        self._library.wgpuBufferMapAsync(buffer._internal, mode, 0, nbytes, when)

    def is_mapped(self) -> bool:
        if self._status not in (None, self._mapped):
            import wgpu

            raise wgpu.GPUError(f"a buffer could not be mapped, with status {self._status}")
        return self._status is not None

    def mapped_bytes(self, buffer: Any, nbytes: int) -> Any:
        """They are valid until `unmap`."""
        start = self._library.wgpuBufferGetConstMappedRange(buffer._internal, 0, nbytes)
        return self._ffi.buffer(start, nbytes)

    def unmap(self, buffer: Any) -> None:
        self._library.wgpuBufferUnmap(buffer._internal)

    def tick_ns(self) -> float:
        """The length of a timestamp's tick, which is not a nanosecond on every GPU."""
        return float(self._library.wgpuQueueGetTimestampPeriod(self._queue))


class Commands:
    """The calls that are made for every dispatch, without the checks and copies of wgpu-py.

    wgpu reports a command's error when its command buffer is finished, so none is lost here.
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
        self._copy = lib.wgpuCommandEncoderCopyBufferToBuffer

    def copy(self, encoder: Any, source: Any, start: int, target: Any, at: int, size: int) -> None:
        self._copy(encoder._internal, source._internal, start, target._internal, at, size)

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


def is_device_lost(failure: Exception) -> bool:
    """wgpu gives a lost device and a full heap the same type, so only the wording tells."""
    return "device is lost" in str(failure)


def is_out_of_memory(failure: Exception) -> bool:
    return "Not enough memory" in str(failure)
