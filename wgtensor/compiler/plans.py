"""Runs a graph through its plan."""

from __future__ import annotations

from collections.abc import Callable, Collection, Sequence
from typing import Any

from wgtensor.compiler.fusion import launch_graph
from wgtensor.compiler.graph import Graph
from wgtensor.gpu import device as devices
from wgtensor.gpu.buffer import Buffer
from wgtensor.kernels import launch
from wgtensor.kernels.array import Array
from wgtensor.kernels.plans import PlanCache

# For the graphs of no compiled function: optimizer steps, backward passes, and composite ops.
SHARED = PlanCache(256, patience=2)


class _Wiring:
    """What a graph has besides primitives and shapes. Its ints are places and no sizes, so a key
    must keep them in its form, as it does with any object that is not a tuple."""

    __slots__ = ("_hash", "parts")

    def __init__(self, *parts: Any) -> None:
        self.parts, self._hash = parts, hash(parts)

    def __hash__(self) -> int:
        return self._hash

    def __eq__(self, other: Any) -> bool:
        return type(other) is _Wiring and self.parts == other.parts


def run_graph(
    cache: PlanCache,
    graph: Graph,
    leaves: Sequence[Array],
    donated: Collection[Buffer],
    commit: Callable[[dict[int, Array]], object],
) -> None:
    """`commit` gets the results by their places. An error before that changes nothing."""
    primitives, args, shapes = zip(*graph.steps, strict=True)
    description = _Wiring(args, *graph[1:]), primitives, shapes

    def by_places(results: list[Array], places: Sequence[int]) -> None:
        commit(dict(zip(places, results, strict=True)))

    cache.run(devices.get(), _trace, description, leaves, donated, by_places)


def _trace(description: Any, leaves: list[Array]) -> tuple[list[Array], tuple[int, ...]]:
    (wiring, primitives, shapes), recording = description, launch.state.recording
    assert recording is not None
    recording.is_eager = recording.checks_ahead = False
    args, *others = wiring.parts
    graph = Graph(tuple(zip(primitives, args, shapes, strict=True)), *others)
    results = launch_graph(graph, leaves, recording)
    return list(results.values()), tuple(results)
