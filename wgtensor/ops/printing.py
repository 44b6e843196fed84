"""A tensor as text."""

from __future__ import annotations

from math import prod

import numpy as np

from wgtensor.cells.gradients import GradientMethods
from wgtensor.cells.host import to_host
from wgtensor.core.value import Value
from wgtensor.dtypes import bool_, float32, int64
from wgtensor.errors import named
from wgtensor.primitives.elementwise import widened
from wgtensor.primitives.views import concatenate, narrow
from wgtensor.transforms.batching import Batched
from wgtensor.transforms.history import detached

REPR_EDGE = 3
REPR_THRESHOLD = 1000


class PrintingMethods(GradientMethods):
    __slots__ = ()

    @named
    def __format__(self, spec: str) -> str:
        return format(repr(self) if self._shape else to_host(self._value()).item(), spec)

    @named
    def __repr__(self) -> str:
        value = self._value()
        if self.is_sparse:  # Printing the edges of the dense matrix would make all of it.
            return f"tensor(<sparse rows>, size={self._shape})"
        if not isinstance(detached(value), Batched):
            parts = [_formatted(value)]
        else:
            parts = ["<mapped>"]
        if parts[0] in ("<mapped>", "[]") and self._shape != (0,):
            parts.append(f"size={self._shape}")
        shown = (float32,) if parts[0] in ("<mapped>", "[]") else (float32, bool_, int64)
        if self._dtype not in shown:
            parts.append(f"dtype={self._dtype}")
        if self.requires_grad:
            parts.append("requires_grad=True" if self.is_leaf else f"grad_fn={self.grad_fn}")
        return f"tensor({', '.join(parts)})"


def _formatted(value: Value) -> str:
    """Of a large tensor, only the edges that are printed are read."""
    value, summarised = detached(value), prod(value.shape) > REPR_THRESHOLD
    for axis, size in enumerate(value.shape if summarised else ()):
        if size > 2 * REPR_EDGE:
            edges = (
                narrow(value, axis, 0, REPR_EDGE + 1),
                narrow(value, axis, size - REPR_EDGE, REPR_EDGE),
            )
            value = concatenate(edges, axis)
    return np.array2string(
        to_host(widened(value)),
        precision=4,
        separator=", ",
        prefix="tensor(",
        threshold=0 if summarised else REPR_THRESHOLD,
        edgeitems=REPR_EDGE,
    )
