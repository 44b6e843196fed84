"""Runs a function of tensors through a plan that is found before any of its Python runs.

This is for the library's own functions, such as an ATen op or a graph of them, which depend only on
their arguments. A user's function is run in every call: see `function.py`.
"""

from __future__ import annotations

from collections.abc import Callable, Hashable, Sequence
from typing import Any

from wgtensor.cells.base import trimmed
from wgtensor.cells.cell import Storage, StoredCell, write_lock
from wgtensor.compiler.fusion import launch_graph
from wgtensor.compiler.graph import Graph, PendingOp, flattened, in_order
from wgtensor.compiler.level import LazyGraph
from wgtensor.core.modes import call_on_level
from wgtensor.core.state import state
from wgtensor.core.value import Typed, Value
from wgtensor.gpu import device as devices
from wgtensor.gpu.plan import Unplannable
from wgtensor.kernels import launch
from wgtensor.kernels.array import Array
from wgtensor.kernels.plans import PlanCache
from wgtensor.transforms.donation import is_sole_owner_of_data

# It may write to the cells. It gives new values, and whatever else its caller needs.
CellFunction = Callable[[Any, list[StoredCell]], tuple[Sequence[Value], Any]]


def can_plan() -> bool:
    """Whether no transform, graph or export of this thread's has to see the ops."""
    return state.base_level is None and not state.levels


def run_planned(
    cache: PlanCache,
    function: CellFunction,
    description: Hashable,
    storages: Sequence[Storage],
    written: Sequence[Storage] = (),
) -> tuple[list[Array], Any]:
    """`function(description, cells)`, with a cell on each of the distinct storages.

    Those that are known to be `written` may be written over, and change all together or not at all.
    Raises `Unplannable`, having changed nothing, if the function has to run by itself.
    """

    def store(results: list[Array], extra: Any) -> None:
        for place in reversed(extra[0]):
            storages[place].replace(results.pop())

    with write_lock, devices.get().lock:
        donated = written and {x.data.buffer for x in written if is_sole_owner_of_data(x)}  # type: ignore[union-attr]
        arrays: list[Any] = [storage.data for storage in storages]
        for array in arrays:
            if type(array) is not Array:
                raise Unplannable
        is_atomic = donated or len(written) > 1
        key = function, description
        results, extra = cache.run(_trace, key, arrays, donated, store if is_atomic else None)  # type: ignore[arg-type]
        if extra[0] and not is_atomic:
            store(results, extra)
    return results, extra[1]


class _Tracing(LazyGraph):
    """Its tensors all end with the trace, and none of its ops can run before that."""

    keeps_held = is_bounded = False

    def compute(self, wanted: list[PendingOp]) -> None:
        raise Unplannable

    def _require_room(self, *specs: Typed) -> None:
        """A run fails before it has written anything."""

    def adopt(self, *_: Any) -> None:
        pass

    note_write = note_in_place = if_lost = adopt


def _trace(key: Any, arrays: list[Array]) -> tuple[list[Array], Any]:
    """The function's values, then the new data of the cells that it wrote, and their places."""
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
    return results, (changed, extra)
