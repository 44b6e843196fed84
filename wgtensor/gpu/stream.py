"""The command stream: commands wait in batches, and each batch goes to the device as one submit."""

from __future__ import annotations

import sys
from collections import deque
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Any

import wgpu

from wgtensor.gpu import native
from wgtensor.gpu.budget import MEASURED_WORK, Budget
from wgtensor.gpu.buffer import Block
from wgtensor.gpu.grid import BATCH_WORK, fixed_batch_work
from wgtensor.gpu.heap import HeapFullError, create_buffer
from wgtensor.gpu.pipelines import UNIFORM_BYTES, Pipeline
from wgtensor.gpu.receipts import MAX_RECEIPTS, Receipts
from wgtensor.gpu.staging import RESERVE_BYTES, Staging
from wgtensor.gpu.stopwatch import Stopwatch
from wgtensor.gpu.waits import Waits
from wgtensor.interrupts import uninterrupted

BATCH_DISPATCHES = 256
# An idle GPU gets a batch as soon as it has this many commands, or this share of a batch's work.
EARLY_DISPATCHES = 128
EARLY_WORK_DIVISOR = 16
EARLY_SECONDS = 0.002  # A GPU that would finish that share sooner waits for more, up to half.
MAX_SUBMITS_IN_FLIGHT = 8
# The driver holds staged and freed memory until the work that uses it ends. That may come to this
# many bytes, or to a quarter of the recent peak if that is more.
MIN_BYTES_IN_FLIGHT = 2**27
COPY_WORK_PER_BYTE = 4
UNIFORM_ALIGNMENT = 256
UNIFORM_RING_BYTES = RESERVE_BYTES

# A pipeline, its bind group, the parameters, the workgroups, and where to write timestamps.
Dispatch = tuple[Pipeline, Any, bytes, int, tuple[Any, int] | None]
Transfer = Callable[[Any], None]  # Records one command, such as a copy, on a command encoder.
Span = tuple[Block, int, memoryview]  # A block, an offset in it, and the host's bytes to fill.


class _Batch:
    __slots__ = ("commands", "held_bytes", "kernels", "review_at", "uniform_bytes", "work")

    def __init__(self, review_at: int) -> None:
        self.commands: list[Dispatch | Transfer] = []
        self.work = 0  # At the budget's prices, if there is one.
        self.kernels: dict[Pipeline, int] = {}  # The estimated work of each, for the budget.
        self.uniform_bytes = 0
        self.held_bytes = 0  # Staged or freed memory that the driver holds until this batch ends.
        self.review_at = review_at  # The work at which `advance` is next due.


class Stream:
    """Keeps uploads, dispatches and reads in program order. The caller holds the device's lock.

    Neither a submit nor a read fails for lack of memory, so queued work can always be finished.
    """

    def __init__(
        self,
        device: Any,
        uniform_layout: Any,
        recent_peak: Callable[[], int],
        is_software: bool,
    ) -> None:
        self._recent_peak = recent_peak
        self.queue = native.Queue(device)
        self.commands = native.Commands(device)
        self.staging = Staging(device, self.queue)
        fixed = fixed_batch_work(is_software)
        self._budget = None if fixed else Budget()
        self._measured_work = sys.maxsize if fixed else MEASURED_WORK
        self._capacity = fixed or BATCH_WORK
        self._early_work = self._capacity // EARLY_WORK_DIVISOR
        self.max_work = self._capacity  # A dispatch with no more than this need never be cut.
        self.stopwatch = Stopwatch(self._learn)
        usage = wgpu.BufferUsage.UNIFORM | wgpu.BufferUsage.COPY_DST
        self._uniforms = create_buffer(device, UNIFORM_RING_BYTES, usage)
        resource = {"buffer": self._uniforms, "offset": 0, "size": UNIFORM_BYTES}
        self._uniform_group = device.create_bind_group(
            layout=uniform_layout, entries=[{"binding": 0, "resource": resource}]
        )
        self._batches = deque([self._new_batch()])  # All but the last are full.
        self._in_flight: deque[int] = deque()  # The bytes that each of the latest submits holds.
        self.waits = Waits(self.queue, self.stopwatch, is_software)
        self.receipts = Receipts(device, self.commands)

    def append(self, command: Dispatch | Transfer, work: int, uniform_bytes: int = 0) -> bool:
        """Queue a command without calling the driver. Gives whether `advance` is due."""
        batch, cost, kernel = self._batches[-1], work, None
        if work >= self._measured_work and self._budget and isinstance(command, tuple):
            cost = self._budget.cost(kernel := command[0], work)
        count = len(batch.commands)
        if count and (
            count >= BATCH_DISPATCHES
            or batch.work + cost > self._capacity
            or batch.uniform_bytes > UNIFORM_RING_BYTES - 2 * UNIFORM_BYTES
        ):
            self._batches.append(_Batch(review_at=0))
        batch = self._batches[-1]  # In any call above, a signal's handler may have submitted it.
        batch.work += cost
        if uniform_bytes:
            batch.uniform_bytes += uniform_bytes + UNIFORM_ALIGNMENT
        batch.commands.append(command)
        if kernel is not None:
            batch.kernels[kernel] = batch.kernels.get(kernel, 0) + work
        return batch.work >= batch.review_at or count + 1 == EARLY_DISPATCHES

    def max_work_of(self, kernel: Pipeline) -> int:
        """The most that one of its dispatches may have."""
        return self._budget.limit(kernel) if self._budget else self.max_work

    def advance(self) -> None:
        """Submit the full batches, and the open one too if there is a reason not to fill it."""
        while len(self._batches) > 1:
            self._submit_and_throttle()
        batch, early_work = self._batches[0], self._early_work
        batch.review_at = batch.work + early_work
        is_worth_a_submit = batch.work >= early_work or len(batch.commands) >= EARLY_DISPATCHES
        if self._holds_too_much(batch) or (is_worth_a_submit and self._is_idle()):
            self._submit_and_throttle()

    def write(self, block: Block, offset: int, data: memoryview) -> None:
        """Queue a copy of the bytes. Raises `HeapFullError`, and queues nothing, without room."""
        nbytes = len(data)
        source, start = self.staging.put(data)
        copy = partial(self.commands.copy, source, start, block.raw, offset, nbytes)
        is_due = self.append(copy, COPY_WORK_PER_BYTE * nbytes)
        self._batches[-1].held_bytes += nbytes
        del source, copy  # So the buffer ends in its submit, where Ctrl-C is put off.
        if is_due:
            self.advance()

    def clear(self, block: Block) -> None:
        self.append(partial(self.commands.clear, block.raw), COPY_WORK_PER_BYTE * block.size)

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

    def read(self, spans: Sequence[Span]) -> None:
        """Finish all queued work, and fill the spans.

        They are not to be trusted if `receipts.is_missing` is then set.
        """
        while len(self._batches) > 1:
            self._submit_and_throttle()
        self._make_room_for_receipt()
        nbytes = 4 * (self.receipts.count + 1)
        for _, _, target in spans:
            nbytes += len(target)
        try:
            readback = self.staging.take_readback(nbytes)
        except HeapFullError:
            self._read_through_reserve(spans)
        else:
            self._read(spans, readback)
            self.staging.readback = readback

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
            encoder = self.commands.new_encoder()
            try:
                transfer(encoder)
                self.receipts.encode(encoder)
                self._hand_over(encoder, self._new_batch())
            finally:
                self.commands.release(encoder)
        self._throttle()

    def _submit_all(self) -> None:
        while self._batches[0].commands or len(self._batches) > 1:
            self._submit_and_throttle()

    def wait_for_submitted(self) -> None:
        self._wait_for(self.queue.submitted)

    def _wait_for(self, submit: int) -> None:
        self.waits.until_finished(submit)
        while len(self._in_flight) > self.queue.submitted - self.queue.finished:
            self._in_flight.popleft()

    def _new_batch(self) -> _Batch:
        return _Batch(review_at=self._early_work)

    def _learn(self, works: Mapping[Pipeline, int], at_least: float, at_most: float) -> None:
        assert self._budget is not None
        self._budget.learn(works, at_least, at_most)
        self.max_work = self._budget.lowest
        cost = sum([self._budget.cost(kernel, work) for kernel, work in works.items()])
        early_work = min(int(cost * EARLY_SECONDS / at_most), self._capacity // 2)
        self._early_work = max(early_work, self._capacity // EARLY_WORK_DIVISOR)

    def _max_held_bytes(self) -> int:
        return max(MIN_BYTES_IN_FLIGHT, self._recent_peak() // 4)

    def _holds_too_much(self, batch: _Batch) -> bool:
        """Four batches share the limit, so that the GPU has work while the host waits for one."""
        held = 4 * batch.held_bytes
        return held >= MIN_BYTES_IN_FLIGHT and held >= self._max_held_bytes()

    def _is_idle(self) -> bool:
        if self._in_flight:
            self.waits.poll()
            if self.queue.finished == self.queue.submitted:
                self._in_flight.clear()
        return not self._in_flight

    def _read(self, spans: Sequence[Span], readback: Any) -> None:
        """Only one batch may be waiting."""
        queue = self.queue
        with uninterrupted():
            nbytes = self._submit(spans, readback)
            queue.request_map(readback, nbytes, for_writing=False)
            submit, start = queue.submitted, 4 * self.receipts.count
        self.waits.until_mapped()
        with uninterrupted():  # A read in a signal's handler would start the receipts anew.
            if is_latest := queue.submitted == submit:
                self._in_flight.clear()
                with queue.mapped_bytes(readback, nbytes) as found:
                    self.receipts.check(found[:start].tobytes())
                    for _, _, target in spans:
                        target[:] = found[start : (start := start + len(target))]
            queue.unmap(readback)
        if not is_latest:  # Such a handler has used the device during the wait.
            self.read(spans)

    def _read_through_reserve(self, spans: Sequence[Span]) -> None:
        self.finish()
        size = RESERVE_BYTES - 4 * MAX_RECEIPTS
        pieces = [
            [(block, offset + start, target[start : start + size])]
            for block, offset, target in spans
            for start in range(0, len(target), size)
        ]
        # The reserve may hold any earlier token, so an empty read first leaves a known one there.
        for piece in [[], *pieces]:
            with uninterrupted():  # The reserve cannot be replaced if it is left mapped.
                self._read(piece, self.staging.read_reserve)

    def _make_room_for_receipt(self) -> None:
        """A program that never reads has its receipts checked now and then. That needs no batch."""
        if self.receipts.count >= MAX_RECEIPTS - 1:
            with uninterrupted():
                self._batches.appendleft(self._new_batch())
                self._read([], self.staging.read_reserve)

    def _submit_and_throttle(self) -> None:
        self._make_room_for_receipt()
        with uninterrupted():
            self._submit()
        self._throttle()

    def _throttle(self) -> None:
        """Waits for the oldest submits only, so that the GPU keeps the newer ones to work on."""
        in_flight = self._in_flight
        while len(in_flight) > MAX_SUBMITS_IN_FLIGHT or sum(in_flight) > self._max_held_bytes():
            self._wait_for(self.queue.submitted - len(in_flight) + 1)

    def _submit(self, spans: Sequence[Span] = (), readback: Any = None) -> int:
        """Submit the oldest batch, and copies of the spans. Gives the bytes of `readback` in use.

        The caller puts off Ctrl-C, which the finalizers of the batch's buffers would swallow too.
        """
        batch, commands, position = self._batches[0], self.commands, 0
        encoder = commands.new_encoder()
        try:
            if batch.uniform_bytes:
                self._encode_uniforms(encoder, batch)
            if batch.commands:
                commands.encode(batch.commands, self._uniform_group, UNIFORM_ALIGNMENT, encoder)
            self.receipts.encode(encoder)
            if readback is not None:
                position = self.receipts.encode_read(encoder, readback)
                for block, offset, target in spans:
                    commands.copy(block.raw, offset, readback, position, len(target), encoder)
                    position += len(target)
            self.staging.unmap()
            self._hand_over(encoder, batch)
        finally:
            commands.release(encoder)
        self._batches.popleft().commands.clear()  # A caller may still hold the batch.
        if not self._batches:
            self._batches.append(self._new_batch())
        return position

    def _hand_over(self, encoder: Any, batch: _Batch) -> None:
        self.waits.before_submit()
        before = self.stopwatch.clock()
        number = self.queue.submit(encoder)
        if batch.kernels:
            self.stopwatch.start(number, batch.kernels, before, self.queue.finished)
        self._in_flight.append(batch.held_bytes)
        self.receipts.count += 1

    def _encode_uniforms(self, encoder: Any, batch: _Batch) -> None:
        uniforms = bytearray()
        for command in batch.commands:
            if type(command) is tuple and not command[0].immediate:
                uniforms += command[2] + bytes(-len(command[2]) % UNIFORM_ALIGNMENT)
        if not uniforms:  # An interrupt came before the dispatch was queued.
            return
        try:
            source, start = self.staging.put(uniforms)
        except HeapFullError:
            source, start = self.staging.write_reserve, 0
            self.queue.request_map(source, len(uniforms), for_writing=True)
            self.waits.until_mapped()
            self.queue.mapped_bytes(source, len(uniforms))[:] = uniforms
            self.queue.unmap(source)
        self.commands.copy(source, start, self._uniforms, 0, len(uniforms), encoder)
