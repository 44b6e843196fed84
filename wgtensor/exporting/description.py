"""A traced function's plan for a browser, as JSON. `runtime.js` declares its form."""

from __future__ import annotations

import itertools
from collections.abc import Mapping, Sequence
from math import prod
from typing import Any, NamedTuple

import numpy.typing as npt

from wgtensor.compiler.fusion import launch_graph
from wgtensor.compiler.graph import Graph, Step
from wgtensor.core.value import Typed
from wgtensor.dtypes import int32
from wgtensor.exporting.contents import Entry
from wgtensor.exporting.folding import Cut
from wgtensor.exporting.matching import Input
from wgtensor.exporting.nodes import Function, Node
from wgtensor.gpu import device as devices
from wgtensor.gpu import faults
from wgtensor.gpu.browser import Browser
from wgtensor.gpu.buffer import Binding, Buffer, Window
from wgtensor.gpu.grid import BATCH_WORK, pieces
from wgtensor.gpu.plan import CHECK_SLOT, Dispatch, Recording, buffers_of, shared_scratch
from wgtensor.kernels.array import Array, from_bits
from wgtensor.kernels.elementwise import copy
from wgtensor.kernels.launch import call_recording, empty
from wgtensor.primitives.views import Place

Json = dict[str, Any]


class Export(NamedTuple):
    plan: Json
    weights: dict[str, npt.NDArray[Any]]


def describe(
    specs: Sequence[Typed], function: Function, cut: Cut, entries: Mapping[Node, Entry]
) -> Export:
    browser, recording = Browser(), Recording()

    def launch_all() -> tuple[list[Array], dict[Node, Array], list[Array]]:
        inputs = [empty(x.shape, x.dtype) for x in specs]
        slots = {x: empty(entry.box.shape, x.dtype) for x, entry in entries.items()}
        given = {slot.buffer for slot in (*inputs, *slots.values())}
        recording.read_only.update(given)
        graph, leaves = _graph(function, cut, entries, slots, inputs)
        results = launch_graph(graph, leaves, recording)
        # The page copies each result from the start of a buffer, which must not be a state's own.
        results = {
            n: x if x.is_whole() and x.buffer not in given else copy(x) for n, x in results.items()
        }
        return inputs, slots, [results[place] for place in graph.outputs]

    recording.is_eager = recording.checks_ahead = False
    with devices.standing_in(browser):
        inputs, slots, arrays = call_recording(recording, launch_all)
        kept = [x.buffer for x in (*inputs, *slots.values(), *arrays) if x.buffer is not None]
        changing = {x.buffer for x in (*inputs, *[slots[each] for each in function.nexts])}
        layout = _Layout(browser, recording, changing, kept)
    nexts = dict(zip(function.nexts, arrays[len(function.outputs) :], strict=True))
    weights = [
        {**layout.slot(slots[node]), "name": entry.name}
        | ({"next": layout.slot(nexts[node])["buffer"]} if node in nexts else {})
        for node, entry in entries.items()
    ]
    plan = {
        "inputs": [layout.slot(x) for x in inputs],
        "outputs": [layout.slot(x) for x in arrays[: len(function.outputs)]],
        "weights": weights,
        **layout.described(),
    }
    return Export(plan, {entry.name: entry.data for entry in entries.values()})


def _graph(
    function: Function,
    cut: Cut,
    entries: Mapping[Node, Entry],
    slots: Mapping[Node, Array],
    inputs: Sequence[Array],
) -> tuple[Graph, list[Array]]:
    """The page's ops, and their leaves. Zeros stand in for whatever no result needs."""
    steps: list[Step] = []
    leaves: list[Array] = []
    places: dict[Node, int] = {}

    def leaf(array: Array) -> int:
        leaves.append(array)
        return -len(leaves)

    def step(primitive: Any, args: Sequence[int], node: Node) -> int:
        steps.append((primitive, tuple(args), node.shape))
        return len(steps) - 1

    def zeros(node: Node) -> int:
        return leaf(from_bits(0, node.dtype, node.shape))

    def place_of(node: Node) -> int:
        return places[node] if node in places else zeros(node)

    for node in reversed(cut.needed):
        if node in slots and (box := entries[node].box).shape != node.shape:
            places[node] = step(Place(box), (zeros(node), leaf(slots[node])), node)
        elif node in slots:
            places[node] = leaf(slots[node])
        elif node.primitive is not None:
            places[node] = step(node.primitive, [place_of(arg) for arg in node.args], node)
        else:
            source = node.source
            places[node] = leaf(inputs[source.number] if type(source) is Input else source.data)
    outputs = tuple(map(place_of, [*function.outputs, *function.nexts.values()]))
    return Graph(tuple(steps), outputs), leaves


def _varying(dispatches: Sequence[Dispatch], changing: set[Any]) -> list[bool]:
    """Which dispatches each call needs. The others, such as a fixed graph's sort, run once."""
    uses = [list(zip(buffers_of(each), each.pipeline.writable)) for each in dispatches]
    last_write = {x: step for step, own in enumerate(uses) for x, writes in own if writes}
    varies = [CHECK_SLOT in each.words for each in dispatches]
    known = -1
    while known < (known := len(changing) + sum(varies)):
        for step, own in enumerate(uses):
            varies[step] |= any(x in changing for x, _ in own)
            if varies[step]:  # What it reads must also not be overwritten once and for all.
                changing |= {x for x, _ in own if last_write.get(x, -1) >= step}
    return varies


class _Layout:
    """Numbers the buffers and the shaders, and shares scratch buffers by their lifetimes."""

    def __init__(
        self, browser: Browser, recording: Recording, changing: set[Any], kept: list[Buffer]
    ) -> None:
        self._browser, self._record = browser, recording.fault_record
        dispatches = recording.dispatches
        varies = _varying(dispatches, changing)
        self._setup = [each for each, does in zip(dispatches, varies, strict=True) if not does]
        self._steps = list(itertools.compress(dispatches, varies))
        first, second = (
            {x for each in part for x in buffers_of(each)} for part in (self._setup, self._steps)
        )
        lasting = {self._record, *(first & second), *kept}
        self._scratch = shared_scratch([*self._setup, *self._steps], lasting)
        self._buffers: dict[Buffer | None, int] = {self._record: 0}
        self._shaders: dict[Any, int] = {}
        self._errors: dict[int, int] = {}
        self._slots = itertools.count()
        self._record.nbytes = faults.SLOT_BYTES * sum(CHECK_SLOT in x.words for x in dispatches)

    def _number(self, buffer: Buffer | None) -> int:
        actual = buffer and self._scratch.get(buffer, buffer)
        return self._buffers.setdefault(actual, len(self._buffers))

    def _size(self, buffer: Buffer | None) -> int:
        """Kernels may touch the padding up to the next 16 bytes."""
        return self._browser.size_class(max(int32.itemsize, buffer.nbytes if buffer else 0))

    def slot(self, array: Array) -> Json:
        return {"buffer": self._number(array.buffer), **_spec(array)}

    def _binding(self, binding: Binding) -> list[int]:
        if isinstance(binding, Window):
            return [self._number(binding.buffer), binding.offset, binding.nbytes]
        return [self._number(binding), 0, self._size(binding)]

    def _batches(self, dispatches: list[Dispatch]) -> list[list[Json]]:
        """Each is one submit, short enough for the system's watchdog."""
        batches: list[list[Json]] = []
        total = BATCH_WORK + 1
        for pipeline, bindings, words, grid, _ in dispatches:
            params = dict(zip(pipeline.params, words, strict=True))
            if self._record in bindings:
                params["site"] = self._errors.setdefault(params["site"], len(self._errors))
                params["slot"] = next(self._slots)
            for first_group, (groups, work) in pieces(grid, BATCH_WORK) if grid[0] else ():
                if total + work > BATCH_WORK:
                    batches.append([])
                    total = 0
                total += work
                own = (params | {"first_group": first_group}).values()
                step = {
                    "shader": self._shaders.setdefault(pipeline, len(self._shaders)),
                    "bindings": [self._binding(each) for each in bindings],
                    "words": [int(word) for word in own],
                    "groups": groups,
                }
                batches[-1].append(step)
        return batches

    def described(self) -> Json:
        setup, steps = self._batches(self._setup), self._batches(self._steps)
        sites = map(faults.site_numbered, self._errors)
        return {
            "buffers": [self._size(buffer) for buffer in self._buffers],
            "errors": [site.message for site in sites],
            "setup": setup,
            "steps": steps,
            "shaders": [
                {"writable": x.writable, "code": self._browser.code[x]} for x in self._shaders
            ],
        }


def _spec(value: Typed) -> Json:
    length = prod(value.shape) * (2 if value.dtype.is_complex else 1)
    return {"dtype": value.dtype.name, "shape": list(value.shape), "length": length}
