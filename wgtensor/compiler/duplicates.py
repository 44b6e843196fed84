"""Narrows and checks a computed index once for all of its uses, as of a key and a value cache."""

from __future__ import annotations

from dataclasses import dataclass

from wgtensor.compiler.graph import Graph, Step
from wgtensor.core.primitive import Primitive
from wgtensor.kernels.array import Array
from wgtensor.symbols import shortcuts


@dataclass(slots=True, unsafe_hash=True)
class Duplicate(Primitive):
    """Its argument, which is an earlier step that did the same work."""

    def run(self, first: Array) -> Array:
        return first


@shortcuts
def without_duplicates(graph: Graph) -> list[Step]:
    """The steps, each at its old position."""
    steps = list(graph.steps)
    first_of: dict[int, int] = {}
    seen: dict[tuple[int, ...], list[int]] = {}  # By their arguments.
    for position, (primitive, args, shape) in enumerate(graph.steps):
        # A duplicate that is left pending relies on its arguments, which an output lets go of.
        if primitive.is_immediate and not primitive.is_cheap and position not in graph.outputs:
            alike = seen.setdefault(tuple([first_of.get(arg, arg) for arg in args]), [])
            first = next((each for each in alike if steps[each][0] == primitive), None)
            if first is None:
                alike.append(position)
            else:
                first_of[position], steps[position] = first, (Duplicate(), (first,), shape)
    return steps
