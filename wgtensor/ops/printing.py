"""A tensor as text."""

from __future__ import annotations

from math import prod
from typing import Any

import numpy as np
import numpy.typing as npt

from wgtensor.cells.gradients import GradientMethods
from wgtensor.cells.host import to_host
from wgtensor.core.value import Value
from wgtensor.dtypes import bool_, complex64, float32, int64
from wgtensor.errors import named
from wgtensor.primitives.views import concatenate, narrow
from wgtensor.transforms.batching import Batched
from wgtensor.transforms.history import detached

REPR_EDGE = 3
REPR_THRESHOLD = 1000
NUMPY_DEFAULTS = 8, "maxprec"  # They show 8 decimals, which cuts digits off a small number.
DEFAULT_DTYPES = bool_, int64, float32, complex64  # What the printed numbers would become.
HALF_DIGITS = 5  # Enough to tell any two apart.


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
        shown = (float32,) if parts[0] in ("<mapped>", "[]") else DEFAULT_DTYPES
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
    options = np.get_printoptions()
    is_default = (options["precision"], options["floatmode"]) == NUMPY_DEFAULTS
    return np.array2string(
        _shortest(to_host(value)) if value.dtype.is_half else to_host(value),
        floatmode="unique" if is_default else None,
        separator=", ",
        prefix="tensor(",
        threshold=0 if summarised else REPR_THRESHOLD,
        edgeitems=REPR_EDGE,
    )


def _shortest(halves: npt.NDArray[Any]) -> npt.NDArray[Any]:
    """For each, the float32 of fewest digits that rounds to it. NumPy lacks that for bfloat16."""
    exact = found = halves.astype(np.float32)
    with np.errstate(over="ignore"):
        for digits in range(HALF_DIGITS, 0, -1):
            short = np.char.mod(f"%.{digits}g", exact).astype(np.float32)
            found = np.where(short.astype(halves.dtype) == halves, short, found)
    return found
