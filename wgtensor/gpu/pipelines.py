"""The caches of compute pipelines and bind groups."""

from __future__ import annotations

import struct
from collections.abc import Hashable, Mapping, Sequence
from operator import attrgetter
from typing import Any

import wgpu

from wgtensor.gpu import native, shaders
from wgtensor.gpu.buffer import Binding, Block, Window
from wgtensor.gpu.denormals import keeps_denormals
from wgtensor.interrupts import uninterrupted

MAX_PIPELINES = 4096
MAX_BIND_GROUPS = 16384
UNIFORM_BYTES = 4096  # The most parameters that one dispatch can have.

_key_of = attrgetter("key")


class Pipeline:
    """A compiled shader, with the names of its buffers and parameters in their order."""

    def __init__(
        self, template: str, name: str, shader: shaders.Shader, raw: Any, layout: Any
    ) -> None:
        self.template, self.name = template, name  # They differ for a user's kernel.
        self.raw = raw
        self.layout = layout
        self.buffers = shader.buffers
        self.writable = shader.writable
        self.written = [place for place, writes in enumerate(shader.writable) if writes]
        self.params = shader.params
        self.immediate = shader.immediate
        self.pack = struct.Struct(f"<{len(shader.params)}I").pack
        self.uniform_bytes = 0 if shader.immediate else 4 * len(shader.params)

    def starting_at(self, first_group: int, params: bytes) -> bytes:
        """The packed parameters, for a piece of a dispatch that starts at this workgroup."""
        at = 4 * self.params.index("first_group")
        return params[:at] + struct.pack("<I", first_group) + params[at + 4 :]


class Pipelines:
    """Both caches drop their oldest entry when full. The caller holds the device's lock."""

    def __init__(self, device: Any, immediate_bytes: int, offers_float64: bool) -> None:
        self._device = device
        self._commands = native.Commands(device)
        self._immediate_bytes = immediate_bytes
        self._has_float64 = None if offers_float64 else False
        self._pipelines: dict[Hashable, Pipeline] = {}
        self._layouts: dict[tuple[bool, ...], Any] = {}
        self._bind_groups: dict[Hashable, tuple[Any, list[Block]]] = {}
        self.compiled = 0
        self.uniform_layout = self._layout([{"type": "uniform", "has_dynamic_offset": True}])

    def get(self, name: str, variant: Mapping[str, Hashable]) -> Pipeline:
        key = (name, *variant.values())
        pipeline = self._pipelines.get(key)
        if pipeline is None:
            with uninterrupted():  # The finalizers of wgpu's objects would swallow Ctrl-C.
                pipeline = self._compile(name, variant)
                if len(self._pipelines) >= MAX_PIPELINES:
                    del self._pipelines[next(iter(self._pipelines))]
                self._pipelines[key] = pipeline
                self.compiled += 1
        return pipeline

    def has_float64(self) -> bool:
        """Whether the device's own float64 serves. It is tried when a shader first needs it."""
        if self._has_float64 is None:
            with uninterrupted():
                self._has_float64 = keeps_denormals(self._device)
        return self._has_float64

    def bind_group(self, pipeline: Pipeline, bindings: Sequence[Binding]) -> Any:
        key = (pipeline.layout, *map(_key_of, bindings))
        entry = self._bind_groups.get(key)
        if entry is not None:
            return entry[0]
        group = self._commands.bind_group(pipeline.layout, list(map(_range_of, bindings)))
        if len(self._bind_groups) >= MAX_BIND_GROUPS:
            self._drop(next(iter(self._bind_groups)))
        blocks = [binding.block for binding in bindings]
        for block in blocks:
            block.bind_groups.add(key)
        self._bind_groups[key] = group, blocks
        return group

    def forget(self, block: Block) -> None:
        """Drop the bind groups that would keep a freed block's memory alive."""
        for key in list(block.bind_groups):
            self._drop(key)

    def _drop(self, key: Hashable) -> None:
        for block in self._bind_groups.pop(key, (None, ()))[1]:
            block.bind_groups.discard(key)

    def _compile(self, name: str, variant: Mapping[str, Hashable]) -> Pipeline:
        shader = shaders.build(name, variant, self._immediate_bytes, self.has_float64)
        if 4 * len(shader.params) > UNIFORM_BYTES:
            problem = f"{len(shader.params)} sizes, strides and scalars pass the limit of"
            raise shaders.ShaderError(f"{problem} {UNIFORM_BYTES // 4} for one kernel", shader.code)
        layout = self._layouts.get(shader.writable)
        if layout is None:
            kinds = ["storage" if each else "read-only-storage" for each in shader.writable]
            layout = self._layouts[shader.writable] = self._layout([{"type": k} for k in kinds])
        try:
            raw = self._device.create_compute_pipeline(
                layout=self._device.create_pipeline_layout(
                    bind_group_layouts=[layout]
                    if shader.immediate
                    else [layout, self.uniform_layout],
                    immediate_size=4 * len(shader.params) if shader.immediate else 0,
                ),
                compute={
                    "module": self._device.create_shader_module(code=shader.code),
                    "entry_point": "main",
                },
            )
        except wgpu.GPUError as failure:
            if native.is_device_lost(failure) or native.is_out_of_memory(failure):
                raise  # Here, wgpu gives up the device for either.
            raise shaders.ShaderError(str(failure), shader.code) from None
        return Pipeline(name, str(variant.get("label", name)), shader, raw, layout)

    def _layout(self, buffers: list[dict[str, Any]]) -> Any:
        entries = [
            {"binding": number, "visibility": wgpu.ShaderStage.COMPUTE, "buffer": buffer}
            for number, buffer in enumerate(buffers)
        ]
        return self._device.create_bind_group_layout(entries=entries)


def _range_of(binding: Binding) -> tuple[Any, int, int]:
    if isinstance(binding, Window):
        return binding.block.raw, binding.offset, binding.nbytes
    return binding.block.raw, 0, binding.block.size
