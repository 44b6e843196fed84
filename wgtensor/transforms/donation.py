"""The one place that decides whether a write may reuse the buffer that it replaces.

A small write to a large tensor should not copy it. Reusing the buffer is safe only if nothing else
can read the old contents, and Python's reference counts say so directly: whatever might read them
later, be it a clone, a tape, a cache, a pending op or a local variable in another thread,
has to refer to the array or to its buffer. No such code needs to register itself, and a stray
reference costs a copy, never a wrong value.
"""

from __future__ import annotations

import sys
from collections.abc import Callable, Sequence
from typing import Any, Protocol

from wgtensor.core.primitive import Update, bind
from wgtensor.core.state import state
from wgtensor.core.value import Value
from wgtensor.gpu import device as devices
from wgtensor.kernels import launch
from wgtensor.kernels.array import Array
from wgtensor.kernels.layout import Layout
from wgtensor.kernels.plans import planned
from wgtensor.symbols import cached_by_sizes
from wgtensor.transforms.tape import AMBIENT, saved_positions

_ONE_REFERENCE = 2  # `getrefcount` counts its own argument too.
_may_overlap = cached_by_sizes(4096)(Layout.may_overlap)  # Each weight asks in each step.


class Owner(Protocol):
    """Keeps one value at a time, as the storage of a tensor does."""

    @property
    def data(self) -> Value: ...


def bind_update(
    owner: Owner, read_base: Callable[[], Value], update: Update, *operands: Value
) -> Value:
    """`bind(update, read_base(), *operands)`, for an owner that is about to take the result.

    The base is the owner's data or a rearrangement of it. It comes as a function because the
    references are counted first, and the base would be one of them.
    """
    if state.base_level is not None:  # A graph decides for itself, when it is planned.
        return bind(update, read_base(), *operands)
    # Another thread may pick the array up just after the count. The lock keeps that thread's
    # dispatches behind this write, so it sees the new contents only.
    with devices.get().lock:
        is_sole_owner = is_sole_owner_of_data(owner)
        args = read_base(), *operands
        inner, parents = zip(*map(AMBIENT.unwrap, args), strict=True)
        if (
            not is_sole_owner
            or not all(isinstance(value, Array) for value in inner)
            or (AMBIENT.records() and 0 in saved_positions(update, parents))
        ):
            return bind(update, *args)
        copies, _ = planned(_write_over, update, inner, [inner[0].buffer])
        result = copies[0] if copies else inner[0]
    return AMBIENT.record(update, parents, inner, result) if any(parents) else result


def _write_over(update: Update, arrays: list[Any]) -> tuple[list[Array], None]:
    """Gives no array where the result is the base."""
    if launch.state.recording is None:
        arrays[0].buffer.derived.clear()
    else:
        launch.state.recording.overwrite(arrays[0].buffer)
    result = update.run_donated(*arrays)
    return [] if result is arrays[0] else [result], None


def held_elsewhere(objects: list[Any], known: Sequence[int]) -> list[bool]:
    """Whether each has more references than the `known` ones and this list's."""
    objects.append(object())  # What counting itself adds differs between versions of Python.
    *counts, overhead = map(sys.getrefcount, objects)
    objects.pop()
    return [count - overhead > own for count, own in zip(counts, known, strict=True)]


def is_sole_owner_of_data(owner: Owner) -> bool:
    # A local name for the array or the buffer would add to the counts.
    return (
        isinstance(owner.data, Array)
        and sys.getrefcount(owner.data) == _ONE_REFERENCE
        and sys.getrefcount(owner.data.buffer) == _ONE_REFERENCE
        # Elements that share a place, as in a broadcast gradient, would all change with one.
        and not _may_overlap(owner.data.layout)
    )
