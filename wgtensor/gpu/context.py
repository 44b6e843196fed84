"""An open device: the pool, the stream and the caches behind one lock."""

from __future__ import annotations

import os
import threading
from collections.abc import Hashable, Mapping, Sequence
from typing import Any

import numpy as np
import wgpu

from wgtensor.errors import DeviceLostError, OutOfMemoryError, called_op, error
from wgtensor.gpu import faults
from wgtensor.gpu.adapter import choose_adapter, describe
from wgtensor.gpu.buffer import ALIGNMENT, Binding, Block, Buffer, Window
from wgtensor.gpu.grid import grid_of
from wgtensor.gpu.pipelines import Pipeline, Pipelines
from wgtensor.gpu.pool import Pool, default_limits
from wgtensor.gpu.stream import STAGING_BYTES, Span, Stream, Words
from wgtensor.gpu.timing import Timer

OPTIONAL_FEATURES = ("immediates", "shader-float32-atomic", "shader-int64", "timestamp-query")
WEBGPU_DEFAULT_LIMITS = {
    "max-buffer-size": 2**28,
    "max-storage-buffer-binding-size": 2**27,
    "max-uniform-buffer-binding-size": 2**16,
    "max-storage-buffers-per-shader-stage": 8,
    "max-compute-invocations-per-workgroup": 256,
    "max-compute-workgroup-size-x": 256,
    "max-compute-workgroup-size-y": 256,
    "max-compute-workgroup-size-z": 64,
    "max-compute-workgroup-storage-size": 2**14,
    "max-compute-workgroups-per-dimension": 65535,
}
MAX_BYTES = 4 * (2**31 - 1)  # Kernels count elements in 32 bits.


def _enabled(variable: str) -> bool:
    return os.environ.get(variable, "").strip().lower() not in ("", "0", "false", "no")


class Device:
    def __init__(self) -> None:
        adapter = choose_adapter()
        self.info = describe(adapter)
        self.baseline = _enabled("WGTENSOR_BASELINE")
        self.poison = _enabled("WGTENSOR_POISON")
        self.features = set() if self.baseline else set(OPTIONAL_FEATURES) & adapter.features
        limits = _required_limits(adapter.limits, self.baseline)
        self.raw = adapter.request_device_sync(
            required_features=sorted(self.features), required_limits=limits
        )
        self.max_buffer = min(limits["max-buffer-size"], MAX_BYTES) // ALIGNMENT * ALIGNMENT
        self.max_binding = min(limits["max-storage-buffer-binding-size"], self.max_buffer)
        self.max_binding -= self.max_binding % ALIGNMENT
        self.max_bindings: int = limits["max-storage-buffers-per-shader-stage"]
        self.lock = threading.RLock()
        self.failure: Exception | None = None  # Set once the device can never work again.
        self.pipelines = Pipelines(self.raw, 128 if "immediates" in self.features else 0)
        self.stream = Stream(self.raw, self.pipelines.uniform_layout)
        budget = default_limits(self.info.kind == "software")
        self.pool = Pool(budget, self.max_binding, self.max_buffer, self._new_block, self._free)
        self.timer: Timer | None = None
        self.dispatches = self.readbacks = self.uploads = 0
        self._faults = faults.FaultRecord()

    def require_room(self, nbytes: int) -> None:
        if nbytes > self.max_buffer:
            raise error(
                OutOfMemoryError,
                f"{nbytes:,} bytes pass the adapter's largest buffer, the limit of "
                f"{self.max_buffer:,} bytes",
            )

    def binding_error(self, nbytes: int) -> OutOfMemoryError:
        return error(
            OutOfMemoryError,
            f"a tensor of {nbytes:,} bytes passes the adapter's binding limit of "
            f"{self.max_binding:,} bytes, and this op cannot work on it in pieces",
        )

    def allocate(self, nbytes: int) -> Buffer:
        self.require_room(nbytes)
        with self.lock:
            buffer = self.pool.take(nbytes)
            if self.poison:
                self._poison(buffer)
            return buffer

    def upload(self, words: Words) -> Buffer:
        self.require_room(words.nbytes)
        with self.lock:
            buffer = self.pool.take(words.nbytes, avoid_batch=self.stream.batch)
            try:
                self.stream.write(buffer.block, words)
            except wgpu.GPUError as cause:
                raise self._lost(cause) from None
            self.uploads += 1
            return buffer

    def pipeline(self, name: str, variant: Mapping[str, Hashable]) -> Pipeline:
        with self.lock:
            try:
                return self.pipelines.get(name, variant)
            except wgpu.GPUError as cause:
                raise self._lost(cause) from None

    def bind_group(self, pipeline: Pipeline, bindings: Sequence[Binding]) -> Any:
        with self.lock:
            try:
                return self.pipelines.bind_group(pipeline, bindings)
            except wgpu.GPUError as cause:
                raise self._lost(cause) from None

    def dispatch(
        self,
        pipeline: Pipeline,
        bindings: Sequence[Binding],
        params: bytes,
        grid: tuple[int, int],
        bind_group: Any = None,
        op: str | None = None,
    ) -> None:
        with self.lock:
            try:
                timer = self.timer
                timestamps = timer.next_pair(op or called_op(), pipeline.name) if timer else None
                bind_group = bind_group or self.pipelines.bind_group(pipeline, bindings)
                self.stream.enqueue((pipeline, bind_group, params, grid, timestamps), bindings)
            except wgpu.GPUError as cause:
                raise self._lost(cause) from None
            self.dispatches += 1

    def fault_record(self) -> tuple[Buffer, int]:
        """This thread's record, and the ticket for one more check. It lies outside the pool."""
        record = self._faults
        if record.buffer is None:
            with self.lock:
                block = self._new_block(faults.RECORD_BYTES)
            record.buffer = Buffer(block, faults.RECORD_BYTES, False)
        return record.buffer, record.next_ticket()

    def read(self, buffer: Buffer, offset: int, nbytes: int) -> Words:
        """Wait for the bytes, and raise this thread's first pending error if it has one."""
        words = np.empty(nbytes // 4, np.uint32)
        for start in range(0, nbytes, STAGING_BYTES):
            span = Span(buffer.block, offset + start, min(STAGING_BYTES, nbytes - start))
            words[start // 4 : (start + span.nbytes) // 4] = self._wait([span])
        with self.lock:
            self.readbacks += 1
        return words

    def synchronize(self) -> None:
        self._wait([])

    def _wait(self, spans: list[Span]) -> Words:
        record = self._faults.buffer if self._faults.checks else None
        if record is not None:
            spans = [*spans, Span(record.block, 0, faults.RECORD_BYTES)]
        with self.lock:
            try:
                if not spans:
                    self.stream.finish()
                    return np.empty(0, np.uint32)
                words = self.stream.read(spans)
                if record is None:
                    return words
                fault = faults.decode(words[-4:].tolist())
                if fault is not None:
                    self.stream.write(record.block, np.zeros(4, np.uint32))
            except wgpu.GPUError as cause:
                raise self._lost(cause) from None
        self._faults.checks = 0
        if fault is not None:
            raise fault
        return words[:-4]

    def _new_block(self, size: int) -> Block:
        try:
            return Block(self.raw.create_buffer(size=size, usage="STORAGE|COPY_SRC|COPY_DST"), size)
        except wgpu.GPUError as cause:
            if "lost" in str(cause):
                raise self._lost(cause) from None
            raise error(OutOfMemoryError, f"the device has no room for {size:,} bytes") from None

    def _free(self, block: Block) -> None:
        # Dropping the references is safe while commands use the block; destroy() is not.
        self.pipelines.forget(block)
        self.stream.note_freed(block.size)

    def _poison(self, buffer: Buffer) -> None:
        pipeline = self.pipeline("poison", {"workgroup": 64})
        size = buffer.block.size
        for offset in range(0, size, self.max_binding):
            window = Window(buffer, offset, min(self.max_binding, size - offset))
            threads = window.nbytes // 16
            grid = grid_of(-(-threads // 64))
            values = {"threads": threads, "grid_width": grid[0]}
            params = pipeline.pack(*[values[name] for name in pipeline.params])
            command = pipeline, self.bind_group(pipeline, [window]), params, grid, None
            try:
                self.stream.enqueue(command, [window])
            except wgpu.GPUError as cause:
                raise self._lost(cause) from None

    def _lost(self, cause: Exception) -> Exception:
        reason = " ".join(str(cause).split())
        self.failure = DeviceLostError(
            f"the device was lost, with all its tensors; restart the process ({reason})"
        )
        return self.failure


def _required_limits(offered: dict[str, int], baseline: bool) -> dict[str, int]:
    limits = dict(offered)
    if baseline:
        limits |= {name: min(limit, offered[name]) for name, limit in WEBGPU_DEFAULT_LIMITS.items()}
        limits["min-storage-buffer-offset-alignment"] = ALIGNMENT
        limits["min-uniform-buffer-offset-alignment"] = ALIGNMENT
    if lowered := os.environ.get("WGTENSOR_MAX_BINDING"):
        if not lowered.isdigit() or int(lowered) < 16 * ALIGNMENT:
            raise ValueError(f"WGTENSOR_MAX_BINDING={lowered} must be 4096 or more, in bytes")
        name = "max-storage-buffer-binding-size"
        limits[name] = min(int(lowered), limits[name])
    return limits
