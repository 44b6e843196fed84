"""A stand-in for a browser's device, with WebGPU's default limits. It can only be planned for."""

from __future__ import annotations

from collections.abc import Hashable, Mapping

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
    max_buffer = WEBGPU_DEFAULT_LIMITS["max-buffer-size"]
    max_binding = WEBGPU_DEFAULT_LIMITS["max-storage-buffer-binding-size"]
    max_bindings = WEBGPU_DEFAULT_LIMITS["max-storage-buffers-per-shader-stage"]
    max_span = max_binding - WINDOW_MARGIN

    def __init__(self, is_software: bool, has_sizes: bool) -> None:
        """With sizes from the page nothing is split, and the page minds its device's own limits."""
        self.info = AdapterInfo("a browser", "WebGPU", "software" if is_software else "gpu", "")
        self.lock, self.features = Lock(), set()
        self._pipelines: dict[Hashable, Pipeline] = {}
        if has_sizes:
            self.max_buffer = self.max_binding = LARGEST_BUFFER
            self.max_span = LARGEST_BUFFER - WINDOW_MARGIN

    def has_float64(self) -> bool:
        return False

    def pipeline(self, name: str, variant: Mapping[str, Hashable]) -> Pipeline:
        """Its `raw` is its text, for the page to compile."""
        variant = {key: x.pinned() if isinstance(x, Symbolic) else x for key, x in variant.items()}
        key = (name, *variant.values())
        if key not in self._pipelines:
            shader = shaders.build(name, variant, 0, self.has_float64)
            self._pipelines[key] = Pipeline(name, name, shader, shader.code, None)
        return self._pipelines[key]
