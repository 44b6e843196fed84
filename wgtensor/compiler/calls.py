"""Runs a function of tensors through a plan that is found before any of its Python runs.

This is for the library's own functions, such as an ATen op or a graph of them, which depend only on
their arguments. A user's function is run in every call: see `function.py`.
"""

from __future__ import annotations

from collections.abc import Callable, Hashable, Sequence
from functools import partial
from typing import Any

from wgtensor.cells.cell import Storage, StoredCell, note_in_place, trimmed, write_lock
from wgtensor.compiler.fusion import launch_graph
from wgtensor.compiler.graph import Graph, PendingOp, flattened, in_order
from wgtensor.compiler.level import LazyGraph
from wgtensor.core.modes import call_on_level
from wgtensor.core.value import Typed, Value
from wgtensor.gpu import device as devices
from wgtensor.gpu.plan import Unplannable
from wgtensor.kernels import launch
from wgtensor.kernels.array import Array
from wgtensor.kernels.plans import PlanCache
from wgtensor.transforms.donation import is_sole_owner_of_data

# It may write to the cells. It gives new values, and whatever else its caller needs.
CellFunction = Callable[[Any, list[StoredCell]], tuple[Sequence[Value], Any]]


def run_planned(
    cache: PlanCache,
    function: CellFunction,
    description: Hashable,
    storages: Sequence[Storage],
    written: Sequence[Storage] = (),
) -> tuple[list[Array], Any]:
    """`function(description, cells)`, with a cell on each of the distinct storages.

    Those that are known to be `written` may be written over, and change all together or not at all.
    No transform, graph or export may be running in this thread, since they have to see each op.
    Raises `Unplannable`, having changed nothing, if the function has to run by itself.
    """
    with write_lock, (device := devices.get()).lock:
        donated: Any = ()
        commit = None
        if written:
            donated = {x.data.buffer for x in written if is_sole_owner_of_data(x)}  # type: ignore[union-attr]
            commit = partial(_store, storages)
        arrays = []
        for storage in storages:
            if type(data := storage.data) is not Array:
                raise Unplannable
            arrays.append(data)
        results, extra = cache.run(device, _trace, (function, description), arrays, donated, commit)
        if extra[0] and not written:
            _store(storages, results, extra)
    return results, extra[2]


def _store(storages: Sequence[Storage], results: list[Array], extra: Any) -> None:
    replaced, rewritten, _ = extra
    for place in reversed(replaced):
        storages[place].replace(results.pop())
    for place in rewritten:
        note_in_place(storages[place])


class _Tracing(LazyGraph):
    """Its tensors all end with the trace, and none of its ops can run before that."""

    keeps_held = is_bounded = False

    def compute(self, wanted: list[PendingOp]) -> None:
        raise Unplannable

    def _require_room(self, *specs: Typed) -> None:
        """A run fails before it has written anything."""

    def adopt(self, *_: Any) -> None:
        pass

    note_write = note_in_place = if_lost = adopt  # type: ignore[assignment]


def _trace(key: Any, arrays: list[Array]) -> tuple[list[Array], Any]:
    """The function's values, and then the data for the cells that need another array."""
    (function, description), recording = key, launch.state.recording
    assert recording is not None
    level, cells = _Tracing(), [StoredCell(Storage(x)) for x in arrays]
    values, extra = call_on_level(level, function, description, cells)
    finals = [cell.storage.data for cell in cells]
    changed = tuple([place for place, x in enumerate(arrays) if finals[place] is not x])
    wanted: list[Any] = [*values, *[finals[place] for place in changed]]
    recording.read_only.update([x.buffer for x in (*values, *finals) if type(x) is Array])
    pending = [x for x in wanted if type(x) is PendingOp]
    steps, leaves, places, _ = flattened(in_order([*pending, *level.checks], level))
    graph = Graph(steps, tuple(sorted({places[op] for op in pending})))
    found = launch_graph(graph, leaves, recording)
    results: Any = [trimmed(found[places[x]] if type(x) is PendingOp else x) for x in wanted]
    news = dict(zip(changed, results[len(values) :], strict=True))
    rewritten = [place for place, new in news.items() if _is_same(new, arrays[place])]
    replaced = [place for place in changed if place not in rewritten]
    return results[: len(values)] + [news[x] for x in replaced], (replaced, rewritten, extra)


def _is_same(a: Array, b: Array) -> bool:
    return a.buffer is not None and (a.buffer, a.dtype, a.layout) == (b.buffer, b.dtype, b.layout)
