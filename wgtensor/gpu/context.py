"""An open device: the pool, the stream and the caches behind one lock."""

from __future__ import annotations

import gc
import os
from collections.abc import Callable, Hashable, Mapping, Sequence
from functools import partial
from typing import Any, TypeVar

import numpy as np
import numpy.typing as npt
import wgpu

from wgtensor.errors import DeviceLostError, OutOfMemoryError, called_op, error
from wgtensor.gpu import faults, native
from wgtensor.gpu.adapter import choose_adapter, describe
from wgtensor.gpu.buffer import ALIGNMENT, Binding, Block, Buffer, Window
from wgtensor.gpu.grid import MAX_WORKGROUPS, Grid, pieces
from wgtensor.gpu.heap import HeapFullError, create_buffer, create_query_set
from wgtensor.gpu.pipelines import Pipeline, Pipelines
from wgtensor.gpu.pool import Habits, Pool, default_limits
from wgtensor.gpu.staging import STAGING_BYTES
from wgtensor.gpu.stream import COPY_WORK_PER_BYTE, Dispatch, Span, Stream
from wgtensor.gpu.timing import Timer
from wgtensor.interrupts import Lock, uninterrupted
from wgtensor.symbols import limits

T = TypeVar("T")

OPTIONAL_FEATURES = (
    "immediates",
    "shader-f64",
    "shader-float32-atomic",
    "shader-int64",
    "subgroup",
    "timestamp-query",
)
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
IMMEDIATE_BYTES = 128
WINDOW_MARGIN = 2 * ALIGNMENT  # What aligning both ends may add to a window.
MAX_BYTES = 4 * (2**31 - 1)  # Kernels count elements in 32 bits.
# A Metal kernel has 31 slots for buffers, and wgpu offers them all for storage. But it needs one
# for the parameters, and another for the lengths of the storage buffers.
METAL_STORAGE_BUFFERS = 29
STORAGE = wgpu.BufferUsage.STORAGE | wgpu.BufferUsage.COPY_SRC | wgpu.BufferUsage.COPY_DST


def _enabled(variable: str) -> bool:
    return os.environ.get(variable, "").strip().lower() not in ("", "0", "false", "no")


class Device:
    whose = "the adapter's"  # In errors about limits.

    def __init__(self, raw: Any = None) -> None:
        """`raw` is the caller's own wgpu device, with whatever features and limits it has."""
        adapter = choose_adapter() if raw is None else raw.adapter
        self.info = describe(adapter)
        self.baseline = _enabled("WGTENSOR_BASELINE")
        self.poison = _enabled("WGTENSOR_POISON")
        offered = raw or adapter
        self.features = set() if self.baseline else set(OPTIONAL_FEATURES) & offered.features
        limits = _required_limits(offered.limits, self.info.backend, self.baseline)
        self.raw = raw or adapter.request_device_sync(
            required_features=sorted(self.features), required_limits=limits
        )
        if raw is not None:
            _require_default_limits(raw.limits)
            if raw.limits.get("max-immediate-size", 0) < IMMEDIATE_BYTES:
                self.features.discard("immediates")
        self.max_buffer = min(limits["max-buffer-size"], MAX_BYTES) // ALIGNMENT * ALIGNMENT
        largest = min(limits["max-storage-buffer-binding-size"], self.max_buffer)
        self._max_window = largest - largest % ALIGNMENT
        self.max_binding = min(self._max_window, _lowered_binding() or largest)
        # The most bytes from a window's first element to the end of its last.
        self.max_span = min(self.max_binding, self._max_window - WINDOW_MARGIN)
        self.max_bindings: int = limits["max-storage-buffers-per-shader-stage"]
        self.lock = Lock()
        self.failure: Exception | None = None  # Set once the device can never work again.
        # An f64 is made from its words through a u64, since naga casts no vector to one.
        offers_float64 = {"shader-f64", "shader-int64"} <= self.features
        immediate_bytes = IMMEDIATE_BYTES * ("immediates" in self.features)
        self.pipelines = Pipelines(self.raw, immediate_bytes, offers_float64)
        budget = default_limits(self.info.kind)
        self.pool = Pool(budget, self.max_binding, self.max_buffer, self.new_block, self._free)
        layout, is_software = self.pipelines.uniform_layout, self.info.kind == "software"
        try:
            self.stream = Stream(self.raw, layout, self.pool.recent_peak, is_software)
        except HeapFullError:
            raise error(OutOfMemoryError, "the device has no room for its first buffers") from None
        self.timer: Timer | None = None
        self.dispatches = self.readbacks = self.uploads = 0
        self.faults = faults.Faults()
        # It lies outside the pool, and is made now so that a full heap cannot stop a check.
        self.max_checks = min(faults.MAX_CHECKS, self._max_window // faults.SLOT_BYTES)
        record_bytes = self.max_checks * faults.SLOT_BYTES
        self.fault_record = Buffer(self.new_block(record_bytes), record_bytes, False)

    @limits
    def require_room(self, nbytes: int) -> None:
        if nbytes > self.max_buffer:
            raise error(
                OutOfMemoryError,
                f"{nbytes:,} bytes pass {self.whose} largest buffer, the limit of "
                f"{self.max_buffer:,} bytes",
            )

    def binding_error(self, nbytes: int) -> OutOfMemoryError:
        return error(
            OutOfMemoryError,
            f"a tensor of {nbytes:,} bytes passes {self.whose} binding limit of "
            f"{self.max_binding:,} bytes, and this op cannot work on it in pieces",
        )

    def allocate(self, nbytes: int, habits: Habits | None = None, slot: int = 0) -> Buffer:
        """The caller holds the lock, and has checked the size with `require_room`."""
        buffer = self.pool.take(nbytes, habits, slot)
        if self.poison:
            self._poison(buffer)
        return buffer

    def upload(self, data: memoryview) -> Buffer:
        """`data` is of bytes, in whole words."""
        self.require_room(len(data))
        with self.lock:
            buffer = self.pool.take(len(data))
            for start in range(0, len(data), STAGING_BYTES):
                piece = data[start : start + STAGING_BYTES]
                self._with_room(len(piece), self.stream.write, buffer.block, start, piece)
            buffer.written_in = self.faults.round.number
            self.uploads += 1
            return buffer

    def has_float64(self) -> bool:
        with self.lock:
            return self.pipelines.has_float64()

    def pipeline(self, name: str, variant: Mapping[str, Hashable]) -> Pipeline:
        with self.lock:
            try:
                return self.pipelines.get(name, variant)
            except wgpu.GPUError as cause:
                raise self._lost(cause) from None

    def dispatch(
        self,
        pipeline: Pipeline,
        bindings: Sequence[Binding],
        params: bytes,
        grid: Grid,
        op: str | None = None,
    ) -> None:
        """The caller holds the lock."""
        try:
            timer = self.timer
            timestamps = timer.next_pair(op or called_op(), pipeline.name) if timer else None
            bind_group = self.pipelines.bind_group(pipeline, bindings)
            (workgroups, work), stream, found = grid, self.stream, self.faults
            for place in pipeline.written:
                bindings[place].written_in = found.round.number
            if found.is_active:
                found.pass_on(bindings, pipeline.written)
            command = pipeline, bind_group, params, workgroups, timestamps
            if work > stream.max_work or workgroups > MAX_WORKGROUPS:
                self.dispatches += self._append_pieces(command, work)
                stream.advance()
                return
            self.dispatches += 1
            if stream.append(command, work, pipeline.uniform_bytes):
                stream.advance()
        except wgpu.GPUError as cause:
            raise self._lost(cause) from None

    def add_check(self) -> int:
        """A slot in the fault record. Hold the lock until the check is queued."""
        if len(self.faults.round.slots) == self.max_checks:
            self._end_round([])
        return self.faults.add_check()

    def read(self, buffer: Buffer, offset: int, nbytes: int) -> npt.NDArray[np.uint32]:
        """Wait for the bytes, and raise any error that affects them."""
        words = np.empty(nbytes // 4, np.uint32)
        target = words.data.cast("B")
        with self.lock:
            for start in range(0, nbytes, STAGING_BYTES):
                span = buffer.block, offset + start, target[start : start + STAGING_BYTES]
                self._wait([span], buffer)
            self.readbacks += 1
        return words

    def read_nothing(self) -> None:
        """For an empty tensor. It has no buffer, so it gets only the errors that none carries."""
        with self.lock:
            self._wait([], self.fault_record)

    def copy_out(self, source: Buffer, target: Any, offset: int, nbytes: int) -> None:
        """To the caller's wgpu buffer. No error can follow the data there, so it comes first."""
        with self.lock:
            if self.faults.current(source) is not None or self.stream.receipts.is_missing:
                self._wait([], source)
            self._copy_now(source.block.raw, 0, target, offset, nbytes)

    def copy_in(self, source: Any, start: int, target: Buffer) -> None:
        with self.lock:
            target.written_in = self.faults.round.number
            self._copy_now(source, start, target.block.raw, 0, target.nbytes)

    def _copy_now(self, *arguments: Any) -> None:
        """Submit all queued work and then the copy, ahead of the caller's own next submit."""
        try:
            self.stream.submit_now(partial(self.stream.commands.copy, *arguments))
        except wgpu.GPUValidationError as cause:
            if not native.is_device_lost(cause):
                raise error(ValueError, " ".join(str(cause).split())) from None
            raise self._lost(cause) from None
        except wgpu.GPUError as cause:
            raise self._lost(cause) from None

    def synchronize(self) -> None:
        with self.lock:
            self._wait([], None)

    def new_block(self, size: int, usage: int | str = STORAGE) -> Block:
        """A block that the pool does not know of. The caller holds the lock."""
        return Block(self._with_room(size, create_buffer, self.raw, size, usage), size)

    def new_query_set(self, count: int) -> Any:
        return self._with_room(8 * count, create_query_set, self.raw, count)

    def _with_room(self, nbytes: int, allocate: Callable[..., T], *arguments: Any) -> T:
        """Call `allocate`. If the heap is full, free all that can be freed and call it again."""
        try:
            self.stream.limit_held_memory()
            for attempt in range(3):
                if attempt == 2:
                    gc.collect()  # Slow, so it comes last. Unreachable cycles may hold tensors.
                if attempt:
                    self.pool.empty_cache()
                    self.stream.staging.readback = None
                    self.stream.finish()  # Queued work holds the memory of freed blocks.
                try:
                    return allocate(*arguments)
                except HeapFullError:
                    pass
        except wgpu.GPUError as cause:
            raise self._lost(cause) from None
        raise error(
            OutOfMemoryError,
            f"the device has no room for {nbytes:,} more bytes, with "
            f"{self.pool.stats().active_bytes:,} in use",
        )

    def _append_pieces(self, command: Dispatch, work: int) -> int:
        """Queue a dispatch as pieces that each fit a submit, and give their number."""
        pipeline, bind_group, params, workgroups, timestamps = command
        parts = list(pieces((workgroups, work), self.stream.max_work_of(pipeline)))
        timer = self.timer if timestamps else None
        stamps = [timestamps, *[timer.repeat_pair() if timer else None for _ in parts[1:]]]
        with uninterrupted():  # With only some of its pieces, a write in place would be torn.
            for (first, (count, share)), pair in zip(parts, stamps, strict=True):
                piece = pipeline, bind_group, pipeline.starting_at(first, params), count, pair
                self.stream.append(piece, share, pipeline.uniform_bytes)
        return len(parts)

    def _wait(self, spans: list[Span], read: Buffer | None) -> None:
        """The caller holds the lock."""
        if (dropped := self._end_round(spans)) is not None:
            raise faults.reported([dropped])
        if self.faults.has_failures:
            self.faults.raise_for(read, self.pool.lent)

    def _end_round(self, spans: list[Span]) -> faults.Failure | None:
        """Finish all queued work, fill the spans, and give the failure if not all of it ran."""
        if self.failure is not None:  # It was lost while this thread waited for the lock.
            raise type(self.failure)(*self.failure.args)
        stream, record = self.stream, self.fault_record
        ending, dispatches = self.faults.round, self.dispatches
        slots = bytearray(len(ending.slots) * faults.SLOT_BYTES)
        if not slots and not spans and stream.is_proven():
            return None
        try:
            stream.read([(record.block, 0, memoryview(slots)), *spans] if slots else spans)
        except wgpu.GPUError as cause:
            raise self._lost(cause) from None
        if self.faults.round is not ending or self.dispatches != dispatches:
            return self._end_round(spans)  # A signal's handler has used the device during the wait.
        record.doubt = None
        if not stream.receipts.is_missing and slots.count(0) == len(slots):
            self.faults.end_round(())
            return None
        with uninterrupted():
            stream.clear(record.block)
            if stream.receipts.is_missing:
                stream.receipts.is_missing = False
                return self.faults.end_dropped_round(self.pool.lent())
            self.faults.end_round(memoryview(slots).cast("I"))
            return None

    def _free(self, block: Block) -> None:
        # Dropping the references is safe while commands use the block; destroy() is not.
        self.pipelines.forget(block)
        self.stream.note_freed(block.size)

    def _poison(self, buffer: Buffer) -> None:
        pipeline = self.pipeline("poison", {"workgroup": 64})
        size = buffer.block.size
        for offset in range(0, size, self._max_window):
            window = Window(buffer, offset, min(self._max_window, size - offset))
            threads = window.nbytes // 16
            values = {"threads": threads, "first_group": 0}
            params = pipeline.pack(*[values[name] for name in pipeline.params])
            try:
                bind_group = self.pipelines.bind_group(pipeline, [window])
                command = pipeline, bind_group, params, -(-threads // 64), None
                self._append_pieces(command, COPY_WORK_PER_BYTE * window.nbytes)
                self.stream.advance()
            except wgpu.GPUError as cause:
                raise self._lost(cause) from None

    def _lost(self, cause: Exception) -> Exception:
        reason = " ".join(str(cause).split())
        self.failure = DeviceLostError(
            f"the device was lost, with all its tensors; restart the process ({reason})"
        )
        return self.failure


def _required_limits(offered: dict[str, int], backend: str, baseline: bool) -> dict[str, int]:
    limits = dict(offered)
    if backend == "Metal":
        name = "max-storage-buffers-per-shader-stage"
        limits[name] = min(METAL_STORAGE_BUFFERS, limits[name])
    if baseline:
        limits |= {name: min(limit, offered[name]) for name, limit in WEBGPU_DEFAULT_LIMITS.items()}
        limits["min-storage-buffer-offset-alignment"] = ALIGNMENT
        limits["min-uniform-buffer-offset-alignment"] = ALIGNMENT
    if lowered := _lowered_binding():
        name = "max-storage-buffer-binding-size"
        limits[name] = min(max(lowered, ALIGNMENT) + WINDOW_MARGIN, limits[name])
    return limits


def _require_default_limits(limits: dict[str, int]) -> None:
    for name, least in WEBGPU_DEFAULT_LIMITS.items():
        if limits[name] < least:
            raise error(
                ValueError, f"the device's {name} is {limits[name]}, below WebGPU's {least}"
            )


def _lowered_binding() -> int | None:
    lowered = os.environ.get("WGTENSOR_MAX_BINDING")
    if not lowered:
        return None
    if not lowered.isdigit() or int(lowered) < 8:
        raise ValueError(f"WGTENSOR_MAX_BINDING={lowered} must be 8 or more, in bytes")
    return int(lowered) - int(lowered) % (ALIGNMENT if int(lowered) > ALIGNMENT else 8)
