"""A stand-in for a browser's device, with WebGPU's default limits. It can only be planned for."""

from __future__ import annotations

import threading
from collections.abc import Hashable, Mapping

from wgtensor.errors import OutOfMemoryError, error
from wgtensor.gpu import overflow, shaders
from wgtensor.gpu.adapter import AdapterInfo
from wgtensor.gpu.buffer import ALIGNMENT, Block, Buffer
from wgtensor.gpu.context import WEBGPU_DEFAULT_LIMITS, WINDOW_MARGIN
from wgtensor.gpu.pipelines import Pipeline


class Browser:
    """Has those members of `Device` that a launcher uses while it records."""

    info = AdapterInfo("a browser", "WebGPU", "browser", "")
    features: frozenset[str] = frozenset()
    max_buffer = WEBGPU_DEFAULT_LIMITS["max-buffer-size"]
    max_binding = WEBGPU_DEFAULT_LIMITS["max-storage-buffer-binding-size"]
    max_bindings = WEBGPU_DEFAULT_LIMITS["max-storage-buffers-per-shader-stage"]
    max_span = max_binding - WINDOW_MARGIN

    def __init__(self) -> None:
        self.lock = threading.RLock()
        self.pool = self
        self.overflow = overflow.OverflowFlag(self.allocate(overflow.FLAG_BYTES))
        self.code: dict[Pipeline, str] = {}
        self._pipelines: dict[Hashable, Pipeline] = {}

    def pipeline(self, name: str, variant: Mapping[str, Hashable]) -> Pipeline:
        key = (name, *variant.values())
        if key not in self._pipelines:
            shader = shaders.build(name, variant, immediate_bytes=0)
            pipeline = self._pipelines[key] = Pipeline(name, shader, None, None)
            self.code[pipeline] = shader.code
        return self._pipelines[key]

    def size_class(self, nbytes: int) -> int:
        return -(-nbytes // ALIGNMENT) * ALIGNMENT

    def allocate(self, nbytes: int) -> Buffer:
        self.require_room(nbytes)
        return Buffer(Block(None, self.size_class(nbytes)), nbytes, nbytes > self.max_binding)

    def require_room(self, nbytes: int) -> None:
        if nbytes > self.max_buffer:
            limit = f"a browser's limit of {self.max_buffer:,} bytes"
            raise error(OutOfMemoryError, f"a tensor of {nbytes:,} bytes passes {limit}")

    def binding_error(self, nbytes: int) -> OutOfMemoryError:
        return error(
            OutOfMemoryError,
            f"a tensor of {nbytes:,} bytes passes a browser's binding limit of "
            f"{self.max_binding:,} bytes, and one of the ops cannot work on it in pieces",
        )
