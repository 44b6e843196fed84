"""A stand-in for a browser's device, with WebGPU's default limits. It can only be planned for."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Mapping

from wgtensor.gpu import shaders
from wgtensor.gpu.adapter import AdapterInfo
from wgtensor.gpu.context import WEBGPU_DEFAULT_LIMITS, WINDOW_MARGIN, Device
from wgtensor.gpu.pipelines import Pipeline
from wgtensor.interrupts import Lock
from wgtensor.symbols import Symbolic

LARGEST_BUFFER = 2**31


class Browser(Device):
    """It opens nothing, and has only the members that a launcher uses while it records."""

    whose = "a browser's"
    info = AdapterInfo("a browser", "WebGPU", "browser", "")
    max_buffer = WEBGPU_DEFAULT_LIMITS["max-buffer-size"]
    max_binding = WEBGPU_DEFAULT_LIMITS["max-storage-buffer-binding-size"]
    max_bindings = WEBGPU_DEFAULT_LIMITS["max-storage-buffers-per-shader-stage"]
    max_span = max_binding - WINDOW_MARGIN

    def __init__(self, has_sizes: bool = False) -> None:
        """With sizes from the page nothing is split, and the page minds its device's own limits."""
        if has_sizes:
            self.max_buffer = self.max_binding = LARGEST_BUFFER
            self.max_span = LARGEST_BUFFER - WINDOW_MARGIN
        self.require_plain: Callable[[str], None] = lambda code: None
        self.lock, self.features = Lock(), set()
        self.code: dict[Pipeline, str] = {}
        self._pipelines: dict[Hashable, Pipeline] = {}

    def has_float64(self) -> bool:
        return False

    def pipeline(self, name: str, variant: Mapping[str, Hashable]) -> Pipeline:
        variant = {key: x.pinned() if isinstance(x, Symbolic) else x for key, x in variant.items()}
        key = (name, *variant.values())
        if key not in self._pipelines:
            shader = shaders.build(name, variant, 0, self.has_float64)
            self.require_plain(shader.code)
            pipeline = self._pipelines[key] = Pipeline(name, name, shader, None, None)
            self.code[pipeline] = shader.code
        return self._pipelines[key]
