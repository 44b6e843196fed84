"""Checks of the caller's own wgpu buffers. wgpu would abort the process over some of these."""

from __future__ import annotations

from typing import Any

from wgtensor.errors import error
from wgtensor.gpu import device as devices
from wgtensor.gpu import native


def require_range(buffer: Any, usage: str, offset: int, nbytes: int) -> None:
    import wgpu

    if not isinstance(buffer, wgpu.GPUBuffer):
        raise error(TypeError, f"expected a wgpu.GPUBuffer, not {type(buffer).__name__}")
    if native.owner(buffer) is not devices.get().raw:
        raise error(ValueError, "the buffer is of another device; see wt.use_wgpu_device")
    if not buffer.usage & getattr(wgpu.BufferUsage, usage):
        raise error(ValueError, f"the buffer needs the usage {usage}")
    if buffer.map_state != "unmapped":
        raise error(ValueError, "the buffer is mapped; unmap it first")
    if native.is_destroyed(buffer):
        raise error(ValueError, "the buffer has been destroyed")
    if offset % 4 or nbytes % 4:
        problem = f"{nbytes:,} bytes at offset {offset:,}"
        raise error(ValueError, f"WebGPU copies multiples of 4 bytes, not {problem}")
    if offset + nbytes > buffer.size:
        problem = f"{nbytes:,} bytes at offset {offset:,}"
        raise error(ValueError, f"{problem} pass the buffer's size of {buffer.size:,}")
