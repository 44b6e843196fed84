"""The command stream: commands wait in batches, and each batch goes to the device as one submit."""

from __future__ import annotations

from collections import deque
from collections.abc import Callable, Sequence
from operator import methodcaller
from typing import Any, NamedTuple

import numpy as np
import numpy.typing as npt
import wgpu

from wgtensor.gpu import native
from wgtensor.gpu.buffer import Block
from wgtensor.gpu.heap import HeapFullError, create_buffer
from wgtensor.gpu.pipelines import UNIFORM_BYTES, Pipeline
from wgtensor.gpu.receipts import MAX_RECEIPTS, Receipts
from wgtensor.gpu.staging import RESERVE_BYTES, Staging
from wgtensor.gpu.waits import Waits
from wgtensor.interrupts import uninterrupted

BATCH_DISPATCHES = 256
# An idle GPU gets a batch as soon as it has this many commands, or this share of a batch's work.
EARLY_DISPATCHES = 128
EARLY_WORK_DIVISOR = 16
MAX_SUBMITS_IN_FLIGHT = 8
# The driver holds staged and freed memory until the work that uses it ends. That may come to this
# many bytes, or to a quarter of the recent peak if that is more.
MIN_BYTES_IN_FLIGHT = 2**27
COPY_WORK_PER_BYTE = 4
UNIFORM_ALIGNMENT = 256
UNIFORM_RING_BYTES = RESERVE_BYTES

Words = npt.NDArray[np.uint32]
# A pipeline, its bind group, the parameters, the workgroups, and where to write timestamps.
Dispatch = tuple[Pipeline, Any, bytes, int, dict[str, Any] | None]
Transfer = Callable[[Any], None]  # Records one command, such as a copy, on a command encoder.


class Span(NamedTuple):
    """Bytes of a block to read back."""

    block: Block
    offset: int
    nbytes: int


class _Batch:
    __slots__ = ("commands", "held_bytes", "review_at", "uniform_bytes", "work")

    def __init__(self, review_at: int) -> None:
        self.commands: list[Dispatch | Transfer] = []
        self.work = 0
        self.uniform_bytes = 0
        self.held_bytes = 0  # Staged or freed memory that the driver holds until this batch ends.
        self.review_at = review_at  # The work at which `advance` is next due.


class _Submit(NamedTuple):
    number: int
    held_bytes: int


class Stream:
    """Keeps uploads, dispatches and reads in program order. The caller holds the device's lock.

    Neither a submit nor a read fails for lack of memory, so queued work can always be finished.
    """

    def __init__(
        self,
        device: Any,
        uniform_layout: Any,
        max_work: int,
        recent_peak: Callable[[], int],
        is_software: bool,
    ) -> None:
        self._device = device
        self._recent_peak = recent_peak
        self.queue = native.Queue(device)
        self._commands = native.Commands(device)
        self.staging = Staging(device)
        self.max_work = max_work
        usage = wgpu.BufferUsage.UNIFORM | wgpu.BufferUsage.COPY_DST
        self._uniforms = create_buffer(device, UNIFORM_RING_BYTES, usage)
        resource = {"buffer": self._uniforms, "offset": 0, "size": UNIFORM_BYTES}
        self._uniform_group = device.create_bind_group(
            layout=uniform_layout, entries=[{"binding": 0, "resource": resource}]
        )
        self._batches = deque([self._new_batch()])  # All but the last are full.
        self._in_flight: deque[_Submit] = deque()
        self.waits = Waits(self.queue, is_software)
        self.receipts = Receipts(device, self._commands)

    def append(self, command: Dispatch | Transfer, work: int, uniform_bytes: int = 0) -> bool:
        """Queue a command without calling the driver. Gives whether `advance` is due."""
        batch = self._batches[-1]
        count = len(batch.commands)
        if count and (
            count >= BATCH_DISPATCHES
            or batch.work + work > self.max_work
            or batch.uniform_bytes > UNIFORM_RING_BYTES - 2 * UNIFORM_BYTES
        ):
            batch = _Batch(review_at=0)
            self._batches.append(batch)
        batch.work += work
        if uniform_bytes:
            batch.uniform_bytes += uniform_bytes + UNIFORM_ALIGNMENT
        batch.commands.append(command)
        return batch.work >= batch.review_at or count + 1 == EARLY_DISPATCHES

    def advance(self) -> None:
        """Submit the full batches, and the open one too if there is a reason not to fill it."""
        while len(self._batches) > 1:
            self._submit_and_throttle()
        batch, early_work = self._batches[0], self.max_work // EARLY_WORK_DIVISOR
        batch.review_at = batch.work + early_work
        is_worth_a_submit = batch.work >= early_work or len(batch.commands) >= EARLY_DISPATCHES
        if self._holds_too_much(batch) or (is_worth_a_submit and self._is_idle()):
            self._submit_and_throttle()

    def write(self, block: Block, offset: int, words: Words) -> None:
        """Queue a copy of the words. Raises `HeapFullError`, and queues nothing, without room."""
        nbytes = words.nbytes
        source, start = self.staging.put(words, nbytes)
        copy = methodcaller("copy_buffer_to_buffer", source, start, block.raw, offset, nbytes)
        is_due = self.append(copy, COPY_WORK_PER_BYTE * nbytes)
        self._batches[-1].held_bytes += nbytes
        del source, copy  # So the buffer ends in its submit, where Ctrl-C is put off.
        if is_due:
            self.advance()

    def clear(self, block: Block) -> None:
        self.append(methodcaller("clear_buffer", block.raw), COPY_WORK_PER_BYTE * block.size)

    def note_freed(self, nbytes: int) -> None:
        batch = self._batches[-1]
        if batch.commands or self._in_flight:
            batch.held_bytes += nbytes
            if self._holds_too_much(batch):
                batch.review_at = 0

    def limit_held_memory(self) -> None:
        """Before an allocation, wait if queued work keeps too much memory that is already freed."""
        if self._holds_too_much(self._batches[-1]):
            self.advance()

    def read(self, spans: Sequence[Span]) -> Words:
        """Finish all queued work, and return the spans end to end.

        They are not to be trusted if `receipts.is_missing` is then set.
        """
        while len(self._batches) > 1:
            self._submit_and_throttle()
        self._make_room_for_receipt()
        nbytes = 4 * (self.receipts.count + 1) + sum([span.nbytes for span in spans])
        try:
            readback = self.staging.take_readback(nbytes)
        except HeapFullError:
            return self._read_through_reserve(spans)
        words = self._read(spans, readback)
        self.staging.readback = readback
        return words

    def is_proven(self) -> bool:
        """Whether all work so far is known to have run."""
        is_empty = len(self._batches) == 1 and not self._batches[0].commands
        return is_empty and not self.receipts.count and not self.receipts.is_missing

    def finish(self) -> None:
        """Finish all queued work."""
        self._submit_all()
        self.wait_for_submitted()

    def submit_now(self, transfer: Transfer) -> None:
        """Submit all queued work, and then a command that so cannot spoil a batch if it is bad."""
        self._submit_all()
        self._make_room_for_receipt()
        with uninterrupted():
            encoder = self._device.create_command_encoder()
            transfer(encoder)
            self.receipts.encode(encoder)
            self._hand_over(encoder, 0)
            del encoder
        self._throttle()

    def _submit_all(self) -> None:
        while self._batches[0].commands or len(self._batches) > 1:
            self._submit_and_throttle()

    def wait_for_submitted(self) -> None:
        self.waits.until_finished(self.queue.submitted)
        self._in_flight.clear()

    def _new_batch(self) -> _Batch:
        return _Batch(review_at=self.max_work // EARLY_WORK_DIVISOR)

    def _max_held_bytes(self) -> int:
        return max(MIN_BYTES_IN_FLIGHT, self._recent_peak() // 4)

    def _holds_too_much(self, batch: _Batch) -> bool:
        """Four batches share the limit, so that the GPU has work while the host waits for one."""
        return 4 * batch.held_bytes >= self._max_held_bytes()

    def _is_idle(self) -> bool:
        if self._in_flight:
            self.waits.poll()
            if self.queue.finished == self.queue.submitted:
                self._in_flight.clear()
        return not self._in_flight

    def _read(self, spans: Sequence[Span], readback: Any) -> Words:
        """Only one batch may be waiting."""
        self._submit(spans, readback)
        nbytes = 4 * self.receipts.count + sum([span.nbytes for span in spans])
        self.waits.until_mapped(readback, nbytes)
        self._in_flight.clear()
        words = np.frombuffer(self.queue.mapped_bytes(readback, nbytes), np.uint32).copy()
        self.queue.unmap(readback)
        return self.receipts.checked(words)

    def _read_through_reserve(self, spans: Sequence[Span]) -> Words:
        self.finish()
        size = RESERVE_BYTES - 4 * MAX_RECEIPTS
        pieces = [
            [Span(block, offset + start, min(size, nbytes - start))]
            for block, offset, nbytes in spans
            for start in range(0, nbytes, size)
        ]
        parts = []
        # The reserve may hold any earlier token, so an empty read first leaves a known one there.
        for piece in [[], *pieces]:
            with uninterrupted():  # The reserve cannot be replaced if it is left mapped.
                parts.append(self._read(piece, self.staging.read_reserve))
        return np.concatenate(parts)

    def _make_room_for_receipt(self) -> None:
        """A program that never reads has its receipts checked now and then. That needs no batch."""
        if self.receipts.count >= MAX_RECEIPTS - 1:
            with uninterrupted():
                self._batches.appendleft(self._new_batch())
                self._read([], self.staging.read_reserve)

    def _submit_and_throttle(self) -> None:
        self._make_room_for_receipt()
        self._submit()
        self._throttle()

    def _throttle(self) -> None:
        """Waits for the oldest submits only, so that the GPU keeps the newer ones to work on."""
        in_flight, max_held_bytes = self._in_flight, self._max_held_bytes()
        while (
            len(in_flight) > MAX_SUBMITS_IN_FLIGHT
            or sum([submit.held_bytes for submit in in_flight]) > max_held_bytes
        ):
            self.waits.until_finished(in_flight[0].number)
            in_flight.popleft()

    def _submit(self, spans: Sequence[Span] = (), readback: Any = None) -> None:
        """Submit the oldest batch, followed by copies of the spans."""
        # The inner call's locals end inside the block. Their finalizers would swallow Ctrl-C.
        with uninterrupted():
            self._submit_oldest(spans, readback)

    def _submit_oldest(self, spans: Sequence[Span], readback: Any) -> None:
        batch = self._batches[0]
        encoder = self._device.create_command_encoder()
        if batch.uniform_bytes:
            self._encode_uniforms(encoder, batch)
        self._encode(encoder, batch)
        self.receipts.encode(encoder)
        position = readback and self.receipts.encode_read(encoder, readback)
        for block, offset, nbytes in spans:
            self._commands.copy(encoder, block.raw, offset, readback, position, nbytes)
            position += nbytes
        self.staging.unmap()
        self._hand_over(encoder, batch.held_bytes)
        self._batches.popleft().commands.clear()  # A caller may still hold the batch.
        if not self._batches:
            self._batches.append(self._new_batch())

    def _hand_over(self, encoder: Any, held_bytes: int) -> None:
        # wgpu reports a lost device as an error in finish(), but aborts if it gets to a submit.
        self.waits.before_submit()
        self._in_flight.append(_Submit(self.queue.submit(encoder.finish()), held_bytes))
        self.receipts.count += 1

    def _encode_uniforms(self, encoder: Any, batch: _Batch) -> None:
        uniforms = bytearray()
        for command in batch.commands:
            if type(command) is tuple and not command[0].immediate:
                uniforms += command[2] + bytes(-len(command[2]) % UNIFORM_ALIGNMENT)
        if not uniforms:  # An interrupt came before the dispatch was queued.
            return
        try:
            source, start = self.staging.put(uniforms, len(uniforms))
        except HeapFullError:
            source, start = self.staging.write_reserve, 0
            self.waits.until_mapped(source, len(uniforms), for_writing=True)
            self.queue.mapped_bytes(source, len(uniforms))[:] = uniforms
            self.queue.unmap(source)
        encoder.copy_buffer_to_buffer(source, start, self._uniforms, 0, len(uniforms))

    def _encode(self, encoder: Any, batch: _Batch) -> None:
        calls, handle = self._commands, native.handle
        compute: Any = None
        current, immediates = None, b""
        timed = False
        uniform_offset = 0
        for command in batch.commands:
            if not isinstance(command, tuple):
                if compute is not None:
                    compute.end()
                    compute = None
                command(encoder)
                continue
            pipeline, bind_group, params, workgroups, timestamps = command
            if compute is None or timed or timestamps:  # A timed dispatch has a pass of its own.
                if compute is not None:
                    compute.end()
                compute = encoder.begin_compute_pass(timestamp_writes=timestamps)
                current, timed, target = None, timestamps is not None, handle(compute)
            if pipeline is not current:
                calls.set_pipeline(target, handle(pipeline.raw))
                current, immediates = pipeline, b""
            calls.set_bind_group(target, 0, handle(bind_group), 0, calls.no_offsets)
            if pipeline.immediate:
                if params != immediates:
                    calls.set_immediates(target, 0, params, len(params))
                    immediates = params
            else:
                calls.set_bind_group(target, 1, handle(self._uniform_group), 1, [uniform_offset])
                uniform_offset += len(params) + -len(params) % UNIFORM_ALIGNMENT
            calls.dispatch(target, workgroups, 1, 1)
        if compute is not None:
            compute.end()
