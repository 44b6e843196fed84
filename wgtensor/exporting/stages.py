"""Plans the page's work for each case. A read of a size ends a *stage*, and the next goes on."""

from __future__ import annotations

import itertools
from collections.abc import Mapping, Sequence
from math import prod
from typing import Any, NamedTuple

from wgtensor.compiler.fusion import launch_graph
from wgtensor.compiler.graph import Graph, Result, Step
from wgtensor.core.value import Spec
from wgtensor.errors import OutOfMemoryError
from wgtensor.exporting.cases import Case, Cases, SizeRead
from wgtensor.exporting.contents import Entry
from wgtensor.exporting.exploring import TOO_LARGE, Failure, Fork, Path, TooManyWays, events_in
from wgtensor.exporting.folding import Cut
from wgtensor.exporting.matching import Input
from wgtensor.exporting.nodes import Function, Node, ancestors
from wgtensor.exporting.samples import Samples
from wgtensor.exporting.setup import with_setup
from wgtensor.exporting.sizes import Pinned, moved_to, with_sizes
from wgtensor.exporting.tracing import Read
from wgtensor.exporting.variants import Launching, Name, Variants
from wgtensor.gpu import device as devices
from wgtensor.gpu.browser import Browser
from wgtensor.gpu.faults import Site
from wgtensor.kernels.array import Array, from_bits, padded_bytes
from wgtensor.kernels.elementwise import copy
from wgtensor.kernels.launch import call_recording
from wgtensor.kernels.layout import Layout, row_major
from wgtensor.primitives.indexing import Check
from wgtensor.primitives.views import Place


class ReadBack(NamedTuple):
    buffer: Name
    size: int
    kept: tuple[Name, ...]  # For later stages.


class Results(NamedTuple):
    outputs: tuple[tuple[Name | None, tuple[Any, ...]], ...]  # Each with its shape.
    nexts: tuple[tuple[Name, Name], ...]  # Each state, and the buffer that takes its place.


class InputSite(NamedTuple):
    """A `Site`, with the inputs that its values come from."""

    site: Site
    inputs: tuple[int, ...]


class _Stored(NamedTuple):
    """An array that is there when a stage begins."""

    buffer: Name | None
    nbytes: Any
    layout: Layout
    bits: Any = 0


def input_name(number: int) -> Name:
    return "input", number


def weight_name(number: int) -> Name:
    return "weight", number


class Stages:
    def __init__(
        self, cases: Cases, functions: Sequence[Function], cut: Cut, entries: Mapping[Node, Entry]
    ) -> None:
        self.cases, self.entries = cases, entries
        self._functions = {id(case): x for case, x in zip(cases.all, functions, strict=True)}
        self._numbers = itertools.count()
        self._given = {
            node: _whole(weight_name(n), Spec(entry.box.shape, node.dtype))
            for n, (node, entry) in enumerate(entries.items())
        }
        self.states = {self._given[x].buffer for each in functions for x in each.nexts}
        everything = ancestors(x for each in functions for x in each.roots)
        for node in everything:
            if type(node.source) is Input:
                self._given[node] = _whole(input_name(node.source.number), node)
        self.ends = {x for x in everything if x not in cut.needed}
        # What is converted from these is not kept between calls, since it would take their saving.
        self.rounded = {self._given[x].buffer for x, entry in entries.items() if entry.is_rounded}
        self.has_sizes = any(case.samples.count for case in cases.all)

    def planned(self, is_software: bool) -> Path:
        with devices.standing_in(Browser(is_software, self.has_sizes)):
            return self._path(self.cases.path, self._given, set())

    def _path(self, path: Path, stored: Mapping[Node, _Stored], checked: set[Node]) -> Path:
        """The function's own conditions stay as they are, and its reads and cases become work."""
        planned: list[Any] = []
        for place, event in enumerate(path):
            below = [self._functions[id(x)] for x in events_in(path[place:]) if type(x) is Case]
            if type(event) is Fork:
                ways = [self._path(way, stored, checked) for way in event[1:]]
                planned.append(Fork(event.test, *ways))
            elif type(event) is SizeRead and not below:
                return *planned, next(x for x in events_in(path[place:]) if type(x) is Failure)
            elif type(event) in (SizeRead, Case):
                stage = _Stage(self, event.samples, stored, next(self._numbers))
                try:
                    if type(event) is Case:
                        return *planned, *stage.last(below[0], checked)
                    work, stored, checked = stage.up_to(event.number, below, checked)
                except (OutOfMemoryError, OverflowError):
                    if event.samples.has_example:
                        raise
                    return *planned, Failure(TOO_LARGE)
                planned += work
            else:
                planned.append(event)
        return tuple(planned)


def _whole(name: Name, spec: Any) -> _Stored:
    return _Stored(name, padded_bytes(prod(spec.shape), spec.dtype), row_major(spec.shape))


class _Stage:
    def __init__(
        self, stages: Stages, samples: Samples, stored: Mapping[Node, _Stored], number: int
    ) -> None:
        self._stages, self._stored = stages, stored
        self._explorer = Launching(samples, stages.cases.names)
        self._recording = Variants(self._explorer, stages.cases.settled, ("stage", number))
        self._ends = stages.ends.union(stored)

    def last(self, function: Function, checked: set[Node]) -> Path:
        checks = [x for x in function.checks if x not in checked]
        results, count = [*function.outputs, *function.nexts.values()], len(function.outputs)
        work, arrays = self._planned(checks, results, count)
        names = [self._recording.names.get(x.buffer) for x in arrays]
        shapes = with_sizes([x.shape for x in function.outputs], self._explorer.enter)
        states = [self._stored[x].buffer for x in function.nexts]
        nexts = tuple((old, new) for old, new in zip(states, names[count:]) if old and new)
        results_event = Results(tuple(zip(names, shapes)), nexts)
        used = [name for name in names if name]
        return *with_setup(work, self._changing() | {x for _, x in nexts}, used), results_event

    def up_to(
        self, size: int, functions: Sequence[Function], checked: set[Node]
    ) -> tuple[Path, dict[Node, _Stored], set[Node]]:
        """It does what the size and the checks before it need, and keeps the costly results."""
        effects = functions[0].checks
        place = [x.primitive for x in effects].index(Read(size))
        checks = [x for x in effects[: place + 1] if x not in checked]
        checked = checked.union(checks)
        now = {x for x in ancestors(checks, self._ends) if x.args and x not in self._ends}
        costly = {x for x in now if not x.primitive.is_cheap}
        later = [x for each in functions for x in each.roots if x not in checked]
        calls = {x.args[0] for x in costly if type(x.primitive) is Result}
        users = [x for x in ancestors(later, self._ends | costly) if x not in self._ends]
        kept = [x for x in users if x not in calls and (x in costly or calls & {*x.args[:1]})]
        work, (count, *arrays) = self._planned(checks[:-1], [checks[-1], *kept], None)
        names, stored = self._recording.names, dict(self._stored)
        for node, x in zip(kept, arrays, strict=True):
            own = _Stored(names.get(x.buffer), x.buffer and x.buffer.nbytes, x.layout, x.bits)
            stored[node] = moved_to(self._stages.cases.settled, own)
        lasting = dict.fromkeys(x.buffer for x in stored.values() if x.buffer)
        read = ReadBack(names[count.buffer], size, tuple(x for x in lasting if x[0] != "weight"))
        return (
            (*with_setup(work, self._changing(), [read.buffer, *read.kept]), read),
            stored,
            checked,
        )

    def _changing(self) -> set[Any]:
        own = {x.buffer for x in self._stored.values() if x.buffer and x.buffer[0] != "weight"}
        return own | self._stages.states | self._stages.rounded

    def _planned(
        self, checks: Sequence[Node], results: Sequence[Node], outputs: int | None
    ) -> tuple[Path, list[Array]]:
        """After so many outputs, the results are states."""
        recording = self._recording
        nodes = ancestors([*checks, *results], self._ends)
        lines: dict[int, str | None] = {}

        def launch() -> list[Array]:
            graph, leaves = self._graph(nodes, results, lines)
            found = launch_graph(graph, leaves, recording)
            arrays = [found[place] for place in graph.outputs]
            # The page reads from the start of a buffer, and a state takes a buffer for itself.
            taken = {x.buffer for x in leaves}
            for place, x in enumerate(arrays if outputs is not None else ()):
                if not x.is_whole() or (place >= (outputs or 0) and x.buffer in taken):
                    arrays[place] = x = copy(x)
                taken.add(x.buffer if place >= (outputs or 0) else None)
            return arrays

        specs = {n: self._spec(x) for n, x in enumerate(results)}
        try:
            return call_recording(recording, recording.variants_of, launch, specs)
        except (Pinned, TooManyWays) as problem:
            what = problem if type(problem) is Pinned else "a size"
            reason = f"the kernels of one op ({recording.op}) are planned for one value of {what}"
            line = lines.get(recording.position or 0)
            raise self._stages.cases.refusal(reason, line) from None

    def _spec(self, node: Node) -> Spec:
        return Spec(moved_to(self._explorer, node.shape), node.dtype)

    def _graph(
        self, nodes: Sequence[Node], results: Sequence[Node], lines: dict[int, str | None]
    ) -> tuple[Graph, list[Array]]:
        """The page's ops, and their leaves. Zeros stand in for whatever no result needs."""
        recording, entries = self._recording, self._stages.entries
        steps: list[Step] = []
        leaves: list[Array] = []
        places: dict[Node, int] = {}
        specs: dict[int, Any] = {}
        buffers: dict[Name, Any] = {}

        def leaf(array: Array) -> int:
            leaves.append(array)
            return -len(leaves)

        def step(primitive: Any, args: Sequence[int], node: Node) -> int:
            place, spec = len(steps), self._spec(node)
            steps.append((moved_to(self._explorer, primitive), tuple(args), spec.shape))
            specs[place], lines[place] = {} if hasattr(primitive, "specs") else spec, node.line
            if type(primitive) is Result:
                specs[args[0]][primitive.number] = spec
            return place

        def zeros(node: Node) -> int:
            return leaf(from_bits(0, node.dtype, self._spec(node).shape))

        def stored(node: Node) -> int:
            name, nbytes, layout, bits = moved_to(self._explorer, self._stored[node])
            if name is None or (type(nbytes) is int and not nbytes):
                return leaf(from_bits(bits, node.dtype, layout.shape))
            if name not in buffers:
                recording.read_only.add(buffers.setdefault(name, recording.named(name, nbytes)))
            return leaf(Array(buffers[name], node.dtype, layout))

        for node in nodes:
            if node in entries and (box := entries[node].box).shape != node.shape:
                places[node] = step(Place(box), (zeros(node), stored(node)), node)
            elif node in self._stored:
                places[node] = stored(node)
            elif node in self._ends:
                places[node] = zeros(node)
            elif node.primitive is not None:
                places[node] = step(_naming_inputs(node), [places[x] for x in node.args], node)
            else:
                places[node] = leaf(moved_to(self._explorer, node.source.data))
        recording.results = specs
        return Graph(tuple(steps), tuple(places[x] for x in results)), leaves


def _naming_inputs(node: Node) -> Any:
    if type(check := node.primitive) is not Check:
        return check
    whole = [x for x in node.inputs if not x.dtype.is_inexact]
    numbers = sorted(x.source.number for x in whole or node.inputs)
    return Check(InputSite(check.site, tuple(numbers)), check.low, check.limit, check.ignored)  # type: ignore[arg-type]
