"""The tensors of the weights' file: their names, and their data with nothing that is not needed."""

from __future__ import annotations

import itertools
from collections.abc import Sequence
from math import prod
from typing import Any, NamedTuple

import numpy as np
import numpy.typing as npt

from wgtensor.cells.cell import Storage
from wgtensor.errors import error
from wgtensor.exporting.folding import Cut, box_of
from wgtensor.exporting.needs import ALL, NONE, Mask, elements_of, needs
from wgtensor.exporting.nodes import Function, Node, ancestors, evaluated, split_view, view_of
from wgtensor.exporting.sizes import has_sizes
from wgtensor.exporting.variables import Variable
from wgtensor.kernels.layout import Layout, row_major
from wgtensor.kernels.transfer import download
from wgtensor.primitives.views import Place, Strided

MOST_NAMES = 4  # In one list.


class Entry(NamedTuple):
    name: str
    kind: str
    data: npt.NDArray[Any]
    box: Layout  # Where the data lies in its node.
    source: str = ""  # What it was computed from. A name may be private, so no file has this.
    tensor: str = ""  # The name in the report, which a tensor's scales and shards share.
    is_rounded: bool = False


def entries(
    functions: Sequence[Function], cut: Cut, variables: Sequence[Variable], keep_state: bool
) -> dict[Node, Entry]:
    names = _Names(variables)
    found = _states(functions, [x for x in variables if x.is_models or keep_state], names)
    held = [x.name for x in found.values() if x.kind == "unasked"]
    if held and not keep_state:
        raise error(
            RuntimeError,
            f"the state {_listed(held)} may hold data from earlier calls, such as a prompt. If it "
            "is a cache, reset it to zeros. If it is to ship as it is, as weights are, list it in "
            "keep_state, or pass keep_state=True for all state",
        )
    found = {x: y._replace(kind="state") if y.kind == "unasked" else y for x, y in found.items()}
    found |= _weights(cut, names)
    distinct = _distinct([entry.name for entry in found.values()])
    pairs = zip(found, distinct, strict=True)
    return {x: found[x]._replace(name=name, tensor=name) for x, name in pairs}


def _weights(cut: Cut, names: _Names) -> dict[Node, Entry]:
    boxes = {node: box_of(node, cut.needed[node]) for node in cut.shipped}
    arrays = evaluated([view_of(node, box) for node, (box, _) in boxes.items()])
    found = {}
    for (node, (box, mask)), array in zip(boxes.items(), arrays, strict=True):
        name, kind = names.of_fixed(node, bool(cut.needed[node].all()))
        data = _masked(download(array), mask)
        if kind == "computed":  # The ops inside a mean keep axes that its user never saw.
            found[node] = Entry(kind, kind, data.squeeze(), box, source=name)
        else:
            found[node] = Entry(name, kind, data, box)
    return found


def _states(
    functions: Sequence[Function], allowed: Sequence[Variable], names: _Names
) -> dict[Node, Entry]:
    """An element that no call reads starts as 0, unless one of the allowed tensors shows it."""
    nexts = [pair for each in functions for pair in each.nexts.items()]
    if not nexts:
        return {}
    written = dict.fromkeys([new for _, new in nexts], NONE)
    for old, new in nexts:
        written[new] = written[new] | _written(old, new)
    used = [x for each in functions for x in (*each.outputs, *each.checks)]
    read = needs(written | dict.fromkeys(used, ALL))
    shown: dict[Storage | None, list[Variable]] = {}
    for variable in allowed:
        shown.setdefault(variable.storage, []).append(variable)
    found = {}
    for node in dict(nexts):
        array, storage = node.source.first[0]
        is_allowed = _shown(node, shown.get(storage, []))
        data, is_read = download(array), read.get(node, NONE)
        others = data[np.broadcast_to(is_read & ~is_allowed, data.shape)]
        data = _masked(data, is_read | is_allowed)
        kind = "state" if data.any() else "blank state"
        if array.buffer is not None and not _is_a_starting_value(others):
            kind = "unasked"
        found[node] = Entry(names.of_storage(storage), kind, data, row_major(node.shape))
    return found


def _written(old: Node, new: Node) -> Mask:
    regions = []
    while type(new.primitive) is Place:
        regions.append(new.primitive.region)
        new = new.args[0]
    return elements_of(old.shape, regions) if new is old and not has_sizes(regions) else ALL


def _shown(state: Node, variables: Sequence[Variable]) -> Mask:
    if not any(x.layout.size for x in variables):
        return NONE
    if any(x.storage_shape != state.shape for x in variables):  # The state is itself a view.
        return ALL
    return elements_of(state.shape, [x.layout for x in variables if x.layout.size])


def _is_a_starting_value(values: npt.NDArray[Any]) -> bool:
    """One number throughout, as 0 or -inf. But a single element could be a total of anything."""
    bits = values[:, None].view(np.uint8)
    return bool((bits == bits[:1]).all() and (values.size != 1 or values.item() in (0, 1)))


def _masked(data: npt.NDArray[Any], mask: Mask) -> npt.NDArray[Any]:
    return data if mask.all() else np.where(mask, data, np.zeros((), data.dtype))


class _Names:
    def __init__(self, variables: Sequence[Variable]) -> None:
        self._storages: dict[Any, str] = {x.storage: x.name for x in reversed(variables)}
        self._views = {
            (x.storage, split_view(x.layout)[0]): x.name
            for x in reversed(variables)
            if x.layout.size
        }
        self._storages |= {
            x.storage: x.name for x in reversed(variables) if x.layout.size == prod(x.storage_shape)
        }

    def of_storage(self, storage: Storage | None) -> str:
        return self._storages.get(storage, "tensor")

    def of_fixed(self, node: Node, is_whole: bool) -> tuple[str, str]:
        """Its name or, if it is computed, its sources'; and its kind in the report."""
        nodes = ancestors([node])
        storages = [x.source.storage for x in nodes if x.has_data and not x.args]
        name = _listed([self.of_storage(x) if x else "constant" for x in storages])
        if any(x.args and type(x.primitive) is not Strided for x in nodes):
            return name, "computed"
        if len(nodes) == 2 and (own := self._views.get((storages[0], node.primitive.layout))):
            name = own
        elif node.args:
            is_whole = False
        return (name, "whole") if is_whole else (f"part of {name}", "part")


def _listed(names: Sequence[str]) -> str:
    distinct = list(dict.fromkeys(names))
    more = len(distinct) - MOST_NAMES
    return ", ".join(distinct[:MOST_NAMES]) + (f" and {more} more" if more > 0 else "")


def _distinct(names: Sequence[str]) -> list[str]:
    taken = {"__metadata__": None}  # safetensors keeps this one for itself.
    counts = itertools.count(1)
    for name in names:
        options = itertools.chain([name], (f"{name}.{number}" for number in counts))
        taken[next(each for each in options if each not in taken)] = None
    return list(taken)[1:]
