"""The mappable buffers through which data passes between the host and the device.

wgpu's `write_buffer` makes such a buffer itself, but gives up the whole device if the heap has no
room for it. A buffer that we create fails without harm, so nothing here calls `write_buffer`.
"""

from __future__ import annotations

from typing import Any

import wgpu

from wgtensor.gpu.heap import create_buffer
from wgtensor.gpu.native import Queue

STAGING_BYTES = 2**24  # Larger transfers go in pieces.
RESERVE_BYTES = 2**17
_SHARED_BYTES = 2**16  # Small uploads share a buffer of this size.
_MAP_ALIGNMENT = 8

_FOR_WRITING = wgpu.BufferUsage.MAP_WRITE | wgpu.BufferUsage.COPY_SRC
_FOR_READING = wgpu.BufferUsage.MAP_READ | wgpu.BufferUsage.COPY_DST


class Staging:
    """The reserves are made while there is room. Submits and reads use them when there is none."""

    def __init__(self, device: Any, queue: Queue) -> None:
        self._device, self._queue = device, queue
        self.write_reserve = create_buffer(device, RESERVE_BYTES, _FOR_WRITING)
        self.read_reserve = create_buffer(device, RESERVE_BYTES, _FOR_READING)
        # Each with its bytes. Small uploads go on filling the last of these.
        self._mapped: list[tuple[Any, memoryview]] = []
        self._used = 0
        self.readback: Any = None  # Kept from the last read, for the next.

    def put(self, data: bytes | bytearray | memoryview) -> tuple[Any, int]:
        """Copy bytes to a buffer, at an offset, that commands may copy them from after `unmap`."""
        nbytes = len(data)
        # A signal's handler may submit in any call, so there is none from this test to the copy.
        while not self._mapped or self._used + nbytes > self._mapped[-1][1].nbytes:
            size = max(nbytes, _SHARED_BYTES)
            buffer = create_buffer(self._device, size, _FOR_WRITING, True)
            contents, self._used = self._queue.mapped_bytes(buffer, size), 0
            self._mapped.append((buffer, contents))
        (buffer, contents), offset = self._mapped[-1], self._used
        self._used = offset + nbytes + -nbytes % _MAP_ALIGNMENT
        contents[offset : offset + nbytes] = data
        return buffer, offset

    def unmap(self) -> None:
        """Hand everything that was put over to the device, which frees it after its last use."""
        while self._mapped:
            buffer, contents = self._mapped.pop()
            contents.release()  # A debugger could still reach it through a traceback.
            self._queue.unmap(buffer)

    def take_readback(self, nbytes: int) -> Any:
        """The caller gives it back unmapped, so an interrupted read leaves nothing half done."""
        if self.readback is None or self.readback.size < nbytes:
            self.readback = None
            return create_buffer(self._device, max(nbytes, 4096), _FOR_READING)
        buffer, self.readback = self.readback, None
        return buffer
