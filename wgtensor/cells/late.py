"""Host numbers that a compiled function must read again on every call."""

from __future__ import annotations

from collections.abc import Callable, Sequence

from wgtensor.core.value import Value, state
from wgtensor.dtypes import DType
from wgtensor.kernels.array import from_bits


def late_words(read: Callable[[], Sequence[int]], count: int, dtype: DType) -> tuple[Value, ...]:
    """`count` 0-d values. A capture does not call `read`; each compiled call does, once."""
    if state.trace is None:
        return tuple(from_bits(word, dtype) for word in read())
    values: tuple[Value, ...] = state.trace.late(read, count, dtype)
    return values
