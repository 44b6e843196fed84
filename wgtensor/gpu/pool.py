"""The buffer pool: size classes, a cache that follows the workload, and a total budget.

A step needs the most blocks of each size class at different moments, so all of them together come
to more than its peak. The pool may therefore hold twice the recent peak, plus a fixed allowance.
Only a miss makes it grow, so that is when the blocks that have been idle longest are freed. Blocks
that stay idle for a whole period go too, so that a past peak does not hold memory for ever.

A request always gets the oldest free block of its class, in whatever order they came back. So a
step uses the same blocks for the same things each time, and finds its bind groups in the cache.
But a program that keeps or frees one more tensor in each step, such as its loss or a batch, shifts
that order for all later requests. So a long plan asks for the very blocks that it had last time.
"""

from __future__ import annotations

import ctypes
import functools
import gc
import os
import sys
import weakref
from bisect import bisect_left, insort
from collections import Counter, defaultdict, deque
from collections.abc import Callable
from operator import attrgetter
from pathlib import Path
from typing import NamedTuple

from wgtensor.errors import OutOfMemoryError, error
from wgtensor.gpu.buffer import Block, Buffer

SMALLEST_CLASS = 256
CLASSES_PER_DOUBLING = 4
UNLIMITED = sys.maxsize
PERIOD = 2**16  # In requests. "Recent" means in this period or the last.
# What may be cached whatever the workload, unless the user sets a cap.
ALLOWED_BYTES = 2**30
ALLOWED_PER_BUCKET = 1024
# By the adapter's kind. The rest is for the system and for the program's own data.
HOST_SHARES = {"software": 1 / 2, "integrated": 2 / 3}
CONTAINER_LIMITS = ("/sys/fs/cgroup/memory.max", "/sys/fs/cgroup/memory/memory.limit_in_bytes")

_seniority = attrgetter("key")


class Limits(NamedTuple):
    """Caps on the bytes cached, the buffers cached per size class, and all bytes together."""

    cached_bytes: int
    per_bucket: int
    total_bytes: int


class Stats(NamedTuple):
    """Bytes in use, bytes kept for reuse, the most ever in use, and how requests were met."""

    active_bytes: int
    cached_bytes: int
    peak_bytes: int
    hits: int
    misses: int


class Habits:
    """The blocks that the slots of a plan had last, by their keys."""

    __slots__ = ("claims", "keys")

    def __init__(self) -> None:
        self.keys: dict[int, int] = {}  # By slot.
        self.claims: Counter[int] = Counter()  # How many slots have each key.

    def change(self, slot: int, key: int) -> None:
        if (old := self.keys.get(slot)) is not None:
            self.claims[old] -= 1
            if self.claims[old] <= 0:
                del self.claims[old]
        self.keys[slot] = key
        self.claims[key] += 1


def default_limits(kind: str) -> Limits:
    """WebGPU does not tell a GPU's memory. If that is the host's, no allocation fails in time."""
    share = HOST_SHARES.get(kind)
    total = UNLIMITED if share is None else int(share * _host_memory())
    return Limits(cached_bytes=UNLIMITED, per_bucket=UNLIMITED, total_bytes=total)


def _host_memory() -> int:
    if sys.platform == "win32":
        status = (ctypes.c_uint64 * 8)(64)  # A MEMORYSTATUSEX, which starts with its own size.
        ctypes.windll.kernel32.GlobalMemoryStatusEx(status)
        return int(status[1])
    import resource

    bounds = [os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES")]
    address_space, usage = resource.getrlimit(resource.RLIMIT_AS)[0], Path("/proc/self/statm")
    if address_space > 0 and usage.is_file():  # The driver alone can have mapped over 1 GB.
        mapped = int(usage.read_text().split()[0]) * os.sysconf("SC_PAGE_SIZE")
        address_space = max(1, address_space - mapped)
    bounds.append(address_space)
    for container in map(Path, CONTAINER_LIMITS):
        if container.is_file() and (text := container.read_text().strip()).isdigit():
            bounds.append(int(text))
    return min(bound for bound in bounds if bound > 0)


class Pool:
    """Hands out whole blocks. The caller holds the device's lock."""

    def __init__(
        self,
        limits: Limits,
        max_binding: int,
        max_buffer: int,
        create: Callable[[int], Block],
        free: Callable[[Block], None],
    ) -> None:
        self.limits = limits
        self._max_binding = max_binding
        self._max_buffer = max_buffer
        self._create = create
        self._free = free
        self._buckets: defaultdict[int, list[Block]] = defaultdict(list)  # The least used first.
        self._lent: dict[weakref.ref[Buffer], Block] = {}
        # A buffer can die in any thread, even inside these methods, so its death is only queued.
        self._returned: deque[weakref.ref[Buffer]] = deque()
        self._note_return = self._returned.append
        self._cached_size_class = functools.lru_cache(4096)(self.size_class)
        self._active = self._cached = self._peak = self._requests = self._misses = 0
        self._period_peak = self._last_period_peak = 0
        self.peak_reserved = 0  # The most bytes that were in use and cached together.

    def size_class(self, nbytes: int) -> int:
        if nbytes <= SMALLEST_CLASS:
            return SMALLEST_CLASS
        step = (1 << (nbytes - 1).bit_length() - 1) // CLASSES_PER_DOUBLING
        ceiling = self._max_binding if nbytes <= self._max_binding else self._max_buffer
        return min(-(-nbytes // step) * step, ceiling)

    def take(self, nbytes: int, habits: Habits | None = None, slot: int = 0) -> Buffer:
        """A buffer of at least `nbytes`, if possible on the block that `slot` had last."""
        if self._returned:
            self._collect()
        size = SMALLEST_CLASS if nbytes <= SMALLEST_CLASS else self._cached_size_class(nbytes)
        bucket = self._buckets[size]
        usual = habits.keys.get(slot) if habits else None
        place = _usual_place(bucket, usual, habits) if habits and bucket else -1
        if bucket and place is not None:
            block = bucket.pop(place)
            self._cached -= size
        else:
            block = self._new_block(size)
        if habits and block.key != usual:
            habits.change(slot, block.key)
        buffer = Buffer(block, nbytes, nbytes > self._max_binding)
        self._lent[weakref.ref(buffer, self._note_return)] = block
        self._active += size
        if self._active > self._peak:
            self._peak = self._active
        if self._active > self._period_peak:
            self._period_peak = self._active
        self._requests += 1
        if not self._requests % PERIOD:
            self._end_period()
        return buffer

    def require_budget(self, nbytes: int, active: int = 0) -> None:
        if active + nbytes > self.limits.total_bytes:
            raise error(
                OutOfMemoryError,
                f"{nbytes:,} more bytes, with {self._active:,} in use, would pass the budget of "
                f"{self.limits.total_bytes:,} bytes; see wt.memory.set_limits(total_bytes=)",
            )

    def lent(self) -> list[Buffer]:
        return [buffer for loan in list(self._lent) if (buffer := loan()) is not None]

    def recent_peak(self) -> int:
        return max(self._period_peak, self._last_period_peak)

    def stats(self) -> Stats:
        self._collect()
        hits = self._requests - self._misses
        return Stats(self._active, self._cached, self._peak, hits, self._misses)

    def reset_peak(self) -> None:
        self._collect()
        self._peak, self.peak_reserved = self._active, self._active + self._cached

    def set_limits(self, limits: Limits) -> None:
        self._collect()
        self.limits = limits
        for block in self._drain():
            self._keep_or_free(block)

    def empty_cache(self) -> None:
        self._collect()
        for block in self._drain():
            self._free(block)

    def _new_block(self, size: int) -> Block:
        budget = self.limits.total_bytes
        if self._active + self._cached + size > budget:
            if self._active + size > budget >= size:
                gc.collect()  # Tensors in unreachable cycles still count as active.
            self.empty_cache()
            self.require_budget(size, self._active)
        needed = self._active + size
        room = 2 * max(needed, self.recent_peak()) + self._allowance()[0] - needed
        while self._cached > room:
            self._evict(min(filter(None, self._buckets.values()), key=_oldest_release), 0)
        block = self._create(size)
        self._misses += 1
        self.peak_reserved = max(self.peak_reserved, needed + self._cached)
        return block

    def _allowance(self) -> tuple[int, int]:
        cached_bytes, per_bucket, _ = self.limits
        return (
            ALLOWED_BYTES if cached_bytes == UNLIMITED else cached_bytes,
            ALLOWED_PER_BUCKET if per_bucket == UNLIMITED else per_bucket,
        )

    def _end_period(self) -> None:
        self._last_period_peak, self._period_peak = self._period_peak, self._active
        allowed_bytes, allowed_per_bucket = self._allowance()
        for bucket in sorted(filter(None, self._buckets.values()), key=_oldest_release):
            place = 0
            while place < len(bucket) and (
                self._cached > allowed_bytes or len(bucket) > allowed_per_bucket
            ):
                if bucket[place].released <= self._requests - PERIOD:
                    self._evict(bucket, place)
                else:
                    place += 1  # A plan's habits keep new blocks busy while older ones lie idle.

    def _evict(self, bucket: list[Block], place: int) -> None:
        block = bucket[place]
        del bucket[place]  # Unlike a call, this lets no Ctrl-C come before the next line.
        self._cached -= block.size
        self._free(block)

    def _collect(self) -> None:
        while self._returned:
            block = self._lent.pop(self._returned.popleft())
            self._active -= block.size
            block.released = self._requests
            self._keep_or_free(block)

    def _keep_or_free(self, block: Block) -> None:
        bucket = self._buckets[block.size]
        cached_bytes, per_bucket, total_bytes = self.limits
        cached = self._cached + block.size
        if (
            len(bucket) < per_bucket
            and cached <= cached_bytes
            and cached <= total_bytes - self._active
        ):
            if bucket and block.key < bucket[-1].key:
                insort(bucket, block, key=_seniority)
            else:
                bucket.append(block)
            self._cached = cached
        else:
            self._free(block)

    def _drain(self) -> list[Block]:
        blocks = [block for bucket in self._buckets.values() for block in bucket]
        self._buckets.clear()
        self._cached = 0
        return blocks


def _oldest_release(bucket: list[Block]) -> int:
    return bucket[0].released


def _usual_place(bucket: list[Block], usual: int | None, habits: Habits) -> int | None:
    """Where a slot's block is, or else one that it can do with. None asks for a new block."""
    if usual is None:
        return -1
    place = bisect_left(bucket, usual, key=_seniority)
    if place < len(bucket) and bucket[place].key == usual:
        return place
    # To take another slot's block would make that one take a third's, and so on through the plan.
    # Only a small block is worth making to avoid that.
    unclaimed = (place for place, block in enumerate(bucket) if block.key not in habits.claims)
    return next(unclaimed, None if bucket[0].size == SMALLEST_CLASS else 0)
