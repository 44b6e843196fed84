"""Results cached on the buffer that they were derived from, such as an index's grouping."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Sequence
from typing import Any

from wgtensor.dtypes import int32
from wgtensor.errors import running_call
from wgtensor.gpu import device as devices
from wgtensor.gpu.buffer import Buffer
from wgtensor.kernels.array import Array
from wgtensor.kernels.launch import empty, refuse_plan, state
from wgtensor.kernels.layout import Layout, Shape
from wgtensor.kernels.plans import is_input, planned, run_ahead

# Per buffer. The least recently used goes first. A result for part of the buffer counts as that
# share of one, so that an index that is split into pieces keeps the groupings of all of them.
MAX_DERIVED = 8
SMALLEST_SHARE = 1 / 32
# A placeholder's results are in a list under this key, since a hash would pin their sizes.
_RECORDED = "recorded"

Arrays = Sequence[Array]


def derived(array: Array, key: Hashable, build: Callable[[Array], Arrays]) -> Arrays:
    """`build(array)`, whose results must not share the array's buffer."""
    refuse_plan()
    buffer = array.buffer
    if buffer is None:
        return build(array)
    with devices.get().lock:
        results: Arrays | None = buffer.derived.pop(entry := (key, array.layout), None)
        if results is None:
            results = _built(array, build)
            _make_room(buffer, array)
        buffer.derived[entry] = results
    return results


def derivation(
    array: Array,
    build: Callable[[Array, Any], Arrays],
    rule: Hashable,
    shapes: Sequence[Shape],
    carried: str | None = None,
) -> Arrays:
    """`derived`, for plans too. `build(array, rule)` gives whole int32 arrays of those shapes.

    It must depend on nothing else. A plan looks the results up on its real input before it runs.
    `carried` names something that is cached on the array's buffer, and holds for the results too.
    """
    recording, buffer = state.recording, array.buffer
    if buffer is None:
        return build(array, rule)
    if recording is None:
        return _looked_up(array, build, rule, carried)
    if recording.derive is not None:
        return recording.derive(array, build, rule, shapes)  # type: ignore[no-any-return]
    if (results := _recorded(array, build, rule)) is None:
        if is_input(array):
            results = [empty(shape, int32) for shape in shapes]
            run_ahead(_looked_up, array, (build, rule, carried), results)
        else:
            results = build(array, rule)
        recording.read_only.update([each.buffer for each in results])  # The cache reads them too.
        buffer.derived.setdefault(_RECORDED, []).append(((build, rule, array.layout), results))
    return results


def is_derived(array: Array, build: Callable[[Array, Any], Arrays], rule: Hashable) -> bool:
    if array.buffer is None:
        return False
    if state.recording is not None:
        return _recorded(array, build, rule) is not None
    return ((build, rule), array.layout) in array.buffer.derived


def _recorded(array: Array, build: Any, rule: Hashable) -> Arrays | None:
    assert array.buffer is not None
    known = array.buffer.derived.get(_RECORDED, ())
    return next((results for key, results in known if key == (build, rule, array.layout)), None)


def _looked_up(array: Array, build: Any, rule: Hashable, carried: str | None) -> Arrays:
    def build_by_plan(array: Any) -> Arrays:
        results: Any = planned(_trace, (build, rule), [array])[0]
        if carried in array.buffer.derived:
            for result in results:
                result.buffer.derived[carried] = array.buffer.derived[carried]
        return results  # type: ignore[no-any-return]

    return derived(array, (build, rule), build_by_plan)


def _trace(description: Any, arrays: list[Array]) -> tuple[Arrays, None]:
    build, rule = description
    return build(arrays[0], rule), None


def _built(array: Array, build: Callable[[Array], Arrays]) -> Arrays:
    """Later calls use the results, so a check that fails in this one must not affect them."""
    call = running_call()
    doubt = call.doubt
    try:
        call.doubt = None
        return build(array)
    finally:
        call.doubt = doubt


def _make_room(buffer: Buffer, array: Array) -> None:
    def share(layout: Layout) -> float:
        return min(1, max(SMALLEST_SHARE, layout.size * array.dtype.itemsize / buffer.nbytes))

    if len(buffer.derived) < MAX_DERIVED:
        return
    cached = [each for each in buffer.derived if isinstance(each, tuple)]
    held = share(array.layout) + sum(share(layout) for _, layout in cached)
    for key in cached:
        if held <= MAX_DERIVED:
            return
        held -= share(key[1])
        del buffer.derived[key]
