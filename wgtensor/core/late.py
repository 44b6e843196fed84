"""Host work that a compiled function does again on every call: reading numbers, and effects."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence

from wgtensor.core.capture import Unreplayable
from wgtensor.core.state import state
from wgtensor.core.value import Value
from wgtensor.dtypes import DType
from wgtensor.errors import keeping_name
from wgtensor.kernels.array import from_bits


def late_words(
    read: Callable[[], Sequence[int]], count: int, dtype: DType, source: object
) -> tuple[Value, ...]:
    """`count` 0-d values. A capture does not call `read`; each compiled call does, once.

    `source` is what they come from, for an export, which has to work them out without Python.
    """
    if state.capture is None:
        return tuple(from_bits(word, dtype) for word in read())
    state.capture.note_host_work(source)
    return state.capture.late_words(read, count, dtype)


def host_effect(action: Callable[[], object], changes: Iterable[tuple[object, str]] = ()) -> None:
    """`action()`, now or in each compiled call. See `Capture.add_host_effect` for `changes`."""
    if state.capture is None:
        action()
    else:
        state.capture.note_host_work(action)
        state.capture.add_host_effect(keeping_name(action), changes)


def refuse_capture(reason: str) -> None:
    """Make the function that is being compiled, if any, run its Python in every call."""
    if state.capture is not None:
        raise Unreplayable(reason)
