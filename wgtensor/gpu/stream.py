"""The command stream: dispatches wait in a list, and go to the device in batches."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import numpy.typing as npt
import wgpu

from wgtensor.gpu.buffer import Binding, Block
from wgtensor.gpu.pipelines import UNIFORM_BYTES, Pipeline
from wgtensor.interrupts import uninterrupted

BATCH_DISPATCHES = 256
MAX_SUBMITS_IN_FLIGHT = 8
MAX_BYTES_IN_FLIGHT = 2**27  # Uploaded or freed memory that the driver holds until work ends.
STAGING_BYTES = 2**24  # Larger reads come in pieces.
INTERRUPT_SECONDS = 0.05  # The longest that a wait puts off Ctrl-C.
UNIFORM_ALIGNMENT = 256
UNIFORM_RING_BYTES = 2**17

Words = npt.NDArray[np.uint32]
# A pipeline, its bind group, the parameters, the grid, and where to write timestamps.
Command = tuple[Pipeline, Any, bytes, tuple[int, int], dict[str, Any] | None]


class Span(NamedTuple):
    """Bytes of a block to read back."""

    block: Block
    offset: int
    nbytes: int


class Stream:
    """Keeps uploads, dispatches and reads in program order. The caller holds the device's lock."""

    def __init__(self, device: Any, uniform_layout: Any) -> None:
        self._device = device
        self._commands: list[Command] = []
        self._uniform_bytes = 0
        self._uniforms = device.create_buffer(size=UNIFORM_RING_BYTES, usage="UNIFORM|COPY_DST")
        resource = {"buffer": self._uniforms, "offset": 0, "size": UNIFORM_BYTES}
        self._uniform_group = device.create_bind_group(
            layout=uniform_layout, entries=[{"binding": 0, "resource": resource}]
        )
        self._staging: Any = None
        self._awaited: list[Any] = []  # An interrupted wait must keep its native callback alive.
        self._submits_in_flight = 0
        self._bytes_in_flight = 0
        self.batch = 0
        self.submits = 0

    def enqueue(self, command: Command, bindings: Sequence[Binding]) -> None:
        if (
            len(self._commands) >= BATCH_DISPATCHES
            or self._uniform_bytes > UNIFORM_RING_BYTES - 2 * UNIFORM_BYTES
            or self._bytes_in_flight > MAX_BYTES_IN_FLIGHT
        ):
            self._submit_and_throttle()
        for binding in bindings:
            binding.block.batch = self.batch
        if not command[0].immediate:
            self._uniform_bytes += len(command[2]) + UNIFORM_ALIGNMENT
        self._commands.append(command)

    def write(self, block: Block, words: Words) -> None:
        step = STAGING_BYTES // 4
        for start in range(0, words.size, step):
            # write_buffer acts before every unsubmitted command, even one queued earlier.
            if block.batch == self.batch or self._bytes_in_flight > MAX_BYTES_IN_FLIGHT:
                self._submit_and_throttle()
            piece = words[start : start + step]
            self._device.queue.write_buffer(block.raw, 4 * start, piece)
            self._bytes_in_flight += piece.nbytes

    def note_freed(self, nbytes: int) -> None:
        if self._commands or self._submits_in_flight:
            self._bytes_in_flight += nbytes

    def read(self, spans: Sequence[Span]) -> Words:
        """Finish all queued work, and return the spans end to end."""
        nbytes = sum(span.nbytes for span in spans)
        # Taken out, so that an interrupt cannot leave a map-pending buffer for the next read.
        staging, self._staging = self._staging, None
        if staging is None or staging.size < nbytes:
            staging = self._device.create_buffer(size=max(nbytes, 4096), usage="MAP_READ|COPY_DST")
        self._submit(spans, staging)
        with uninterrupted():
            self._awaited.append(staging.map_async("READ_NOSYNC", 0, nbytes))
        self._await_last()
        words = np.frombuffer(staging.read_mapped(0, nbytes, copy=True), np.uint32)
        staging.unmap()
        self._staging = staging
        return words

    def finish(self) -> None:
        """Finish all queued work."""
        if self._commands or self._bytes_in_flight:
            self._submit()
        self.wait_for_submitted()

    def wait_for_submitted(self) -> None:
        if self._submits_in_flight:
            with uninterrupted():
                self._awaited.append(self._device.queue.on_submitted_work_done_async())
            self._await_last()

    def _await_last(self) -> None:
        promise, done = self._awaited[-1], False
        try:
            # Ctrl-C inside the wait could leave its lock held, and wgpu's poll thread stuck on it.
            while not done:
                with uninterrupted():
                    if done := promise._thread_event.wait(INTERRUPT_SECONDS):
                        promise.sync_wait()
        except RuntimeError as failure:
            raise wgpu.GPUError(str(failure)) from None
        self._awaited.clear()
        self._submits_in_flight = self._bytes_in_flight = 0

    def _submit_and_throttle(self) -> None:
        self._submit()
        if (
            self._submits_in_flight >= MAX_SUBMITS_IN_FLIGHT
            or self._bytes_in_flight > MAX_BYTES_IN_FLIGHT
        ):
            self.wait_for_submitted()

    def _submit(self, spans: Sequence[Span] = (), staging: Any = None) -> None:
        with uninterrupted():
            encoder = self._device.create_command_encoder()
            self._encode(encoder)
            position = 0
            for block, offset, nbytes in spans:
                encoder.copy_buffer_to_buffer(block.raw, offset, staging, position, nbytes)
                position += nbytes
            self._device.queue.submit([encoder.finish()])
            self._commands = []
            self._uniform_bytes = 0
            self._submits_in_flight += 1
            self.batch += 1
            self.submits += 1

    def _encode(self, encoder: Any) -> None:
        uniforms = bytearray()
        compute: Any = None
        current, immediates = None, b""
        timed = False
        for pipeline, bind_group, params, grid, timestamps in self._commands:
            if compute is None or timed or timestamps:  # A timed dispatch has a pass of its own.
                if compute is not None:
                    compute.end()
                compute = encoder.begin_compute_pass(timestamp_writes=timestamps)
                current, timed = None, timestamps is not None
            if pipeline is not current:
                compute.set_pipeline(pipeline.raw)
                current, immediates = pipeline, b""
            compute.set_bind_group(0, bind_group)
            if pipeline.immediate:
                if params != immediates:
                    compute.set_immediates(0, params, 0, len(params))
                    immediates = params
            else:
                compute.set_bind_group(1, self._uniform_group, [len(uniforms)])
                uniforms += params + bytes(-len(params) % UNIFORM_ALIGNMENT)
            compute.dispatch_workgroups(*grid)
        if compute is not None:
            compute.end()
        if uniforms:
            self._device.queue.write_buffer(self._uniforms, 0, uniforms)
