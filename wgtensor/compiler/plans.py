"""Finds the plan for a graph and its leaves, or makes it, and runs it."""

from __future__ import annotations

from collections import OrderedDict
from collections.abc import Callable, Collection, Hashable, Sequence
from typing import Any

from wgtensor.compiler.fusion import launch_graph
from wgtensor.compiler.graph import Graph
from wgtensor.gpu.buffer import Buffer
from wgtensor.gpu.plan import Late, Placeholder, Plan
from wgtensor.kernels import tuning
from wgtensor.kernels.array import Array
from wgtensor.kernels.derived import DerivingRecording, derived, with_buffers
from wgtensor.kernels.launch import recording_into

MAX_CACHED_STEPS = 2**15  # In one cache. A step takes about a kilobyte of host memory.

Commit = Callable[[dict[int, Array]], object]


class _Key:
    """All that decides a plan. It has no data and no constant's value, which a run supplies."""

    __slots__ = ("_hash", "_parts")

    def __init__(self, *parts: Hashable) -> None:
        self._parts, self._hash = parts, hash(parts)

    def __hash__(self) -> int:
        return self._hash

    def __eq__(self, other: Any) -> bool:
        return bool(self._parts == other._parts)


class _GraphPlan:
    """A plan, with the way from a graph's leaves to its inputs, and from its outputs to arrays."""

    def __init__(
        self, key: _Key, graph: Graph, leaves: Sequence[Array], donated: Collection[Buffer]
    ) -> None:
        self.key, self.size = key, len(graph.steps)
        recording = DerivingRecording()
        stand_ins = {x: recording.stand_in(x) for x in buffers_among(leaves)}
        self._inputs = list(stand_ins.values())
        recording.read_only.update([own for real, own in stand_ins.items() if real not in donated])
        given = [
            with_buffers(x, stand_ins) if x.buffer else Array(None, x.dtype, x.layout, Late(number))
            for number, x in enumerate(leaves)
        ]
        with recording_into(recording):
            self._results = launch_graph(graph, given, recording)
        self._derivations = recording.derivations
        outputs = buffers_among(self._results.values())
        self._plan = Plan(recording, [x for x in outputs if type(x) is Placeholder])

    def run(self, leaves: Sequence[Array], commit: Commit, label: str | None) -> None:
        buffers: dict[Any, Any] = dict(zip(self._inputs, buffers_among(leaves), strict=True))
        for source, key, build, placeholders in self._derivations:
            found = derived(with_buffers(source, buffers), key, build)
            buffers.update({x.buffer: y.buffer for x, y in zip(placeholders, found, strict=True)})

        def real(x: Array) -> Array:
            bits = leaves[x.bits.number].bits if type(x.bits) is Late else x.bits
            return Array(buffers.get(x.buffer, x.buffer), x.dtype, x.layout, bits)

        def finish() -> None:
            commit({place: real(result) for place, result in self._results.items()})

        self._plan.run(buffers, [leaf.bits for leaf in leaves], finish, label)


class PlanCache:
    """Keeps the plans for about `size` kinds of call. The caller holds the device's lock."""

    def __init__(self, size: int, label: str | None = None) -> None:
        self.size, self.label = size, label
        self.made = 0
        self._plans: OrderedDict[_Key, _GraphPlan] = OrderedDict()  # The least recent first.
        self._steps = 0
        self.per_call = 1  # The most plans that one call has run. Each host read adds one.

    def run(
        self, graph: Graph, leaves: Sequence[Array], donated: Collection[Buffer], commit: Commit
    ) -> None:
        """`commit` gets the results by their places. An error before that changes nothing."""
        numbers = {buffer: number for number, buffer in enumerate(buffers_among(leaves))}
        key = _Key(
            graph,
            tuple([(numbers.get(x.buffer), x.dtype, x.layout) for x in leaves]),  # type: ignore[arg-type]
            tuple([(buffer.nbytes, buffer in donated) for buffer in numbers]),
            tuning.current(),
        )
        plan = self._plans.get(key)
        if plan is None:
            plan = self._plans[key] = _GraphPlan(key, graph, leaves, donated)
            self.made += 1
            self._steps += plan.size
            self._evict()
        else:
            self._plans.move_to_end(plan.key)
        plan.run(leaves, commit, self.label)

    def _evict(self) -> None:
        plans = self._plans
        while len(plans) > self.size * self.per_call or (
            self._steps > MAX_CACHED_STEPS and len(plans) > 1
        ):
            self._steps -= plans.popitem(last=False)[1].size


# For the graphs of no compiled function: optimizer steps, backward passes, and composite ops.
SHARED = PlanCache(256)


def buffers_among(arrays: Collection[Array]) -> list[Buffer]:
    return list(dict.fromkeys([x.buffer for x in arrays if x.buffer is not None]))
