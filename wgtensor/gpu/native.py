"""Everything that relies on the internals of wgpu or cffi.

wgpu is pinned to one minor version for this module's sake. At an upgrade, tests/gpu/test_native.py
shows what has moved. wgpu is slow to import, so nothing here imports it before `load` is called.
"""

from __future__ import annotations

import copy
import functools
import re
from collections import deque
from collections.abc import Iterable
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

        self._ffi, self._checked, self._unchecked = ffi, libf, lib
        self._owner, self._device, self._queue = device, device._internal, device.queue._internal
        # It brings `finished` up to date. Alone among wgpu's polls, this one survives a loss.
        self.poll = functools.partial(lib.wgpuInstanceProcessEvents, get_wgpu_instance())
        self._mapped = lib.WGPUMapAsyncStatus_Success
        self._modes = {False: lib.WGPUMapMode_Read, True: lib.WGPUMapMode_Write}
        self.submitted = self.finished = 0  # Counts of the submits that were made through `submit`.
        self._indices: deque[int] = deque()  # wgpu's numbers for those that have not finished.
        self._status: int | None = None  # Of the latest request to map a buffer.
        mode = lib.WGPUCallbackMode_AllowProcessEvents
        on_done = ffi.callback("WGPUQueueWorkDoneCallback", self._on_done)
        on_mapped = ffi.callback("WGPUBufferMapCallback", self._on_mapped)
        self._callbacks = on_done, on_mapped  # A struct does not keep them alive.
        self._when_done = ffi.new("WGPUQueueWorkDoneCallbackInfo *", (ffi.NULL, mode, on_done))[0]
        self._when_mapped = ffi.new("WGPUBufferMapCallbackInfo *", (ffi.NULL, mode, on_mapped))[0]
        self._request = ffi.cast("char *", 0)  # A number, in the only form that a callback gets.

    def _on_done(self, *_: Any) -> None:
        self._indices.popleft()
        self.finished += 1

    def _on_mapped(self, status: int, message: Any, request: Any, _: Any) -> None:
        if request == self._request:  # An interrupted read leaves its own behind.
            self._status = status

    def submit(self, encoder: Any) -> int:
        """Finish and submit an encoder of `Commands`, and give `submitted`."""
        # wgpu reports a lost device as an error here, but aborts if it gets to the submit.
        commands = self._checked.wgpuCommandEncoderFinish(encoder, self._ffi.NULL)
        try:
            self._indices.append(self._checked.wgpuQueueSubmitForIndex(self._queue, 1, [commands]))
        finally:
            self._unchecked.wgpuCommandBufferRelease(commands)
        self.submitted += 1
        self._unchecked.wgpuQueueOnSubmittedWorkDone(self._queue, self._when_done)
        return self.submitted

    def raise_if_lost(self) -> None:
        self._owner.create_command_encoder().finish()

    def block_until_next(self) -> None:
        """Wait for the oldest submit, while later ones go on running."""
        for index in list(self._indices)[:1]:  # Another thread's poll may finish it at any time.
            self._unchecked.wgpuDevicePoll(self._device, True, [index])

    def request_map(self, buffer: Any, nbytes: int, for_writing: bool) -> None:
        """It is met by a poll after the buffer's last use."""
        self._status = None
        self._when_mapped.userdata1 = self._request = self._request + 1
        mode = self._modes[for_writing]
        self._checked.wgpuBufferMapAsync(buffer._internal, mode, 0, nbytes, self._when_mapped)

    def is_mapped(self) -> bool:
        if self._status not in (None, self._mapped):
            import wgpu

            raise wgpu.GPUError(f"a buffer could not be mapped, with status {self._status}")
        return self._status is not None

    def mapped_bytes(self, buffer: Any, nbytes: int) -> memoryview:
        """They are valid until `unmap`."""
        start = self._checked.wgpuBufferGetConstMappedRange(buffer._internal, 0, nbytes)
        return memoryview(self._ffi.buffer(start, nbytes))

    def unmap(self, buffer: Any) -> None:
        self._checked.wgpuBufferUnmap(buffer._internal)

    def tick_ns(self) -> float:
        """The length of a timestamp's tick, which is not a nanosecond on every GPU."""
        return float(self._checked.wgpuQueueGetTimestampPeriod(self._queue))


class Commands:
    """The calls that are made for every dispatch or submit, without wgpu-py's checks and objects.

    An encoder is a bare handle, which its maker must `release`. wgpu reports a command's error when
    the encoder is finished, so none is lost here. A command takes the encoder last, for `partial`.
    """

    def __init__(self, device: Any) -> None:
        from wgpu.backends.wgpu_native._api import libf
        from wgpu.backends.wgpu_native._ffi import ffi, lib

        self._device, self._new, self._owning, self._library = device, ffi.new, ffi.gc, lib
        self._null, self._create_bind_group = ffi.NULL, libf.wgpuDeviceCreateBindGroup
        create = libf.wgpuDeviceCreateCommandEncoder
        self.new_encoder = functools.partial(create, device._internal, ffi.NULL)
        self.release = lib.wgpuCommandEncoderRelease
        self._copy = lib.wgpuCommandEncoderCopyBufferToBuffer

    def copy(self, source: Any, start: int, target: Any, at: int, size: int, encoder: Any) -> None:
        self._copy(encoder, source._internal, start, target._internal, at, size)

    def clear(self, buffer: Any, encoder: Any) -> None:
        self._library.wgpuCommandEncoderClearBuffer(encoder, buffer._internal, 0, buffer.size)

    def resolve(self, queries: Any, count: int, target: Any, encoder: Any) -> None:
        resolve = self._library.wgpuCommandEncoderResolveQuerySet
        resolve(encoder, queries._internal, 0, count, target._internal, 0)

    def encode(self, commands: Iterable[Any], uniforms: Any, alignment: int, encoder: Any) -> None:
        """Record a batch of `gpu/stream.py`. Neighbouring dispatches share a pass, unless timed.

        Parameters that are not immediates lie in the bind group `uniforms`, in order and aligned.
        """
        library, null = self._library, self._null
        set_pipeline = library.wgpuComputePassEncoderSetPipeline
        set_bind_group = library.wgpuComputePassEncoderSetBindGroup
        set_immediates = library.wgpuComputePassEncoderSetImmediates
        dispatch = library.wgpuComputePassEncoderDispatchWorkgroups
        compute = current = immediates = None
        offset = 0
        for command in commands:
            if type(command) is not tuple:
                compute = self._end_pass(compute)
                command(encoder)
                continue
            pipeline, bind_group, params, workgroups, timestamps = command
            if compute is None or timestamps:
                self._end_pass(compute)
                compute, current = self._begin_pass(encoder, timestamps), None
            if pipeline is not current:
                set_pipeline(compute, pipeline.raw._internal)
                current, immediates = pipeline, None
            set_bind_group(compute, 0, bind_group, 0, null)
            if not pipeline.immediate:
                set_bind_group(compute, 1, uniforms._internal, 1, [offset])
                offset += len(params) + -len(params) % alignment
            elif params != immediates:
                set_immediates(compute, 0, params, len(params))
                immediates = params
            dispatch(compute, workgroups, 1, 1)
            if timestamps:
                compute = self._end_pass(compute)
        self._end_pass(compute)

    def _begin_pass(self, encoder: Any, timestamps: tuple[Any, int] | None) -> Any:
        descriptor = null = self._null
        if timestamps:
            queries, first = timestamps
            pair = null, queries._internal, first, first + 1
            writes = self._new("WGPUPassTimestampWrites *", pair)
            descriptor = self._new("WGPUComputePassDescriptor *", (null, (null, 0), writes))
        return self._library.wgpuCommandEncoderBeginComputePass(encoder, descriptor)

    def _end_pass(self, compute: Any) -> Any:
        """Gives None, as the pass that is now open."""
        if compute is not None:
            self._library.wgpuComputePassEncoderEnd(compute)
            self._library.wgpuComputePassEncoderRelease(compute)

    def bind_group(self, layout: Any, ranges: list[tuple[Any, int, int]]) -> Any:
        """For buffers, each with an offset and a size. Dropping the handle releases it."""
        null = self._null
        each = [(null, n, raw._internal, at, size) for n, (raw, at, size) in enumerate(ranges)]
        entries = self._new("WGPUBindGroupEntry[]", each)
        fields = null, (null, 0), layout._internal, len(ranges), entries
        descriptor = self._new("WGPUBindGroupDescriptor *", fields)
        handle = self._create_bind_group(self._device._internal, descriptor)
        return self._owning(handle, self._library.wgpuBindGroupRelease)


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
