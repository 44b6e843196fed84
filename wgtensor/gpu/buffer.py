"""Device memory: a `Block` belongs to the pool, and a `Buffer` is one loan of it."""

from __future__ import annotations

import itertools
from collections.abc import Hashable
from operator import attrgetter
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from wgtensor.gpu.faults import Doubt

ALIGNMENT = 256  # Of a window's offset; no adapter asks for more.

_block_keys = itertools.count(0, -1)  # An older block has a larger key.
serials = itertools.count()  # Of buffers.


class Block:
    """A wgpu buffer of one size class."""

    __slots__ = ("bind_groups", "key", "raw", "released", "size")

    def __init__(self, raw: Any, size: int) -> None:
        self.raw = raw
        self.size = size
        self.key = next(_block_keys)
        self.released = 0  # How many requests the pool had met when it last came back.
        self.bind_groups: set[Hashable] = set()  # Cache entries to drop when it is freed.


class Buffer:
    """Memory that returns to the pool when the last reference goes."""

    __slots__ = (
        *("__weakref__", "block", "derived", "doubt", "key"),
        *("nbytes", "oversized", "serial", "written_in"),
    )

    def __init__(self, block: Block, nbytes: int, oversized: bool) -> None:
        self.block = block
        self.key: Hashable = block.key
        self.serial = next(serials)
        self.nbytes = nbytes
        self.oversized = oversized  # Past the binding limit: kernels see it through windows.
        self.derived: dict[Hashable, Any] = {}  # Cached results that follow from its contents.
        self.doubt: Doubt | None = None
        self.written_in = -1  # The number of the round.


def _of_buffer(name: str) -> Any:
    return property(attrgetter(f"buffer.{name}"), lambda self, x: setattr(self.buffer, name, x))


class Window:
    """A byte range of a buffer, small enough to bind."""

    __slots__ = ("block", "buffer", "key", "nbytes", "offset")
    oversized = False

    def __init__(self, buffer: Buffer, offset: int, nbytes: int) -> None:
        self.buffer = buffer
        self.block = buffer.block
        self.offset = offset
        self.nbytes = nbytes
        self.key: Hashable = (buffer.key, offset, nbytes)

    doubt = _of_buffer("doubt")
    written_in = _of_buffer("written_in")


Binding = Buffer | Window
