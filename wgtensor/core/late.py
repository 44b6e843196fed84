"""Late words: host numbers that a compiled function reads again on every call."""

from __future__ import annotations

from collections.abc import Callable, Sequence

from wgtensor.core.state import state
from wgtensor.core.value import Value
from wgtensor.dtypes import DType
from wgtensor.kernels.array import from_bits


def late_words(read: Callable[[], Sequence[int]], count: int, dtype: DType) -> tuple[Value, ...]:
    """`count` 0-d values. A capture does not call `read`; each compiled call does, once."""
    if state.capture is None:
        return tuple(from_bits(word, dtype) for word in read())
    return state.capture.late_words(read, count, dtype)
