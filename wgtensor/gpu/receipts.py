"""Proof that each submit ran. Metal can drop a command buffer while wgpu reports success.

A submit ends by copying a token into a slot of its own, and a read brings the slots back. The token
changes with each read, so neither an old slot nor an old readback buffer can pass for a new one.
Copies are used since they cost far less than a dispatch.
"""

from __future__ import annotations

from typing import Any

import numpy as np
import wgpu

from wgtensor.gpu.heap import create_buffer
from wgtensor.gpu.native import Commands

MAX_RECEIPTS = 4096
TOKENS = 1024  # 0 is none, as new and cleared buffers hold it.

_USAGE = wgpu.BufferUsage


class Receipts:
    def __init__(self, device: Any, commands: Commands) -> None:
        self._copy, self._clear = commands.copy, commands.clear
        self._tokens = create_buffer(device, 4 * TOKENS, _USAGE.MAP_WRITE | _USAGE.COPY_SRC, True)
        self._tokens.write_mapped(np.arange(TOKENS, dtype=np.uint32))
        self._tokens.unmap()
        self._slots = create_buffer(device, 4 * MAX_RECEIPTS, _USAGE.COPY_SRC | _USAGE.COPY_DST)
        self._token = 1
        self.count = 0  # The submits since the last proof.
        self.is_missing = False  # Whoever acts on this resets it.

    def encode(self, encoder: Any) -> None:
        """End a command buffer with this, and add to `count` once it is submitted."""
        if self._token == 1 and not self.count:  # The tokens are about to repeat.
            self._clear(self._slots, encoder)
        self._copy(self._tokens, 4 * self._token, self._slots, 4 * self.count, 4, encoder)

    def encode_read(self, encoder: Any, readback: Any) -> int:
        """After `encode`, copy all receipts to the start of a buffer. Gives their bytes."""
        self._copy(self._slots, 0, readback, 0, nbytes := 4 * (self.count + 1), encoder)
        return nbytes

    def check(self, found: bytes) -> None:
        """`found` has what `encode_read` copied."""
        if found != self._token.to_bytes(4, "little") * self.count:
            self.is_missing = True
        self.count, self._token = 0, self._token % (TOKENS - 1) + 1
