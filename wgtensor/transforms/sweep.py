"""The backward sweep: iterative, in a fixed order, freeing each value once it is used."""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterable, Sequence
from functools import partial
from itertools import groupby
from operator import attrgetter
from typing import Any, TypeVar

from wgtensor.core.state import state
from wgtensor.core.value import Value, computed, innermost
from wgtensor.errors import as_one_call, error
from wgtensor.gpu import device as devices
from wgtensor.kernels.array import Array, constant
from wgtensor.primitives.elementwise import add
from wgtensor.primitives.views import Patch, Place, strided
from wgtensor.transforms.donation import bind_update
from wgtensor.transforms.tape import Node

T = TypeVar("T")


class _Total:
    """The gradient that has reached one node so far: a dense part, and patches to add to it."""

    __slots__ = ("data", "patches")

    def __init__(self) -> None:
        self.data: Any = None
        self.patches: list[Patch] = []

    def add(self, g: Any) -> None:
        if isinstance(g, Patch):
            self.patches.append(g)
        elif isinstance(g, dict):
            parts = self.data = self.data or {}
            for number, part in g.items():
                parts[number] = add(parts[number], part) if number in parts else part
        else:
            self.data = g if self.data is None else add(self.data, g)

    def values(self) -> list[Value]:
        dense = self.data.values() if isinstance(self.data, dict) else [self.data]
        return [*dense, *[patch.value for patch in self.patches]]

    def result(self) -> Any:
        for shape, region, g in self.patches:
            if self.data is None:
                self.data = constant(0, g.dtype, shape)
            else:
                g = add(strided(self.data, region), g)
            self.data = bind_update(self, lambda: self.data, Place(region), g)
        return self.data


def reachable(roots: Sequence[Node]) -> list[Node]:
    """The roots and their ancestors, the newest first."""
    found, stack = set(roots), list(roots)
    while stack:
        for parent in stack.pop().parents:
            if parent is not None and parent not in found:
                found.add(parent)
                stack.append(parent)
    return sorted(found, key=lambda node: -node.serial)


def as_backward_pass(outputs: Iterable[Value], run: Callable[[], T]) -> T:
    """An error that affects an output affects its gradients, which need not be computed from it."""

    def inheriting() -> T:
        for part in [each for output in outputs for each in innermost(output)]:
            array: Any = part if type(part) is Array else getattr(part, "data", None)
            devices.inherit_doubt(array and array.buffer)
        return run()

    return as_one_call(inheriting)


def sweep(
    seeds: Sequence[tuple[Node, Value]],
    targets: Collection[Node] | None,
    retain_graph: bool,
    create_graph: bool = False,
    hook_targets: bool = True,
) -> dict[Node, Value]:
    """The gradients of the targets that the seeds reach; by default, of all owned nodes."""
    order = reachable([node for node, _ in seeds])
    if targets is None:
        targets = {node for node in order if node.owner is not None}
    wanted: dict[Node, list[bool]] = {}  # For each node to run, the parents that lead to a target.
    for node in reversed(order):
        leads = [parent in targets or parent in wanted for parent in node.parents]
        if any(leads):
            if node.released:
                raise error(
                    RuntimeError,
                    "this graph's saved values were freed by an earlier backward pass; "
                    "give that one retain_graph=True",
                )
            wanted[node] = leads

    totals: dict[Node, _Total] = {}
    for node, seed in seeds:
        totals.setdefault(node, _Total()).add(seed)
    results: dict[Node, Value] = {}

    def visit(nodes: Iterable[Node]) -> None:
        for node in nodes:
            if node not in totals:
                continue
            g = totals.pop(node).result()
            if node.hooks and (hook_targets or node not in targets):
                for hook in [handle.hook for handle in node.hooks]:
                    g = hook(g)
            if node in targets:
                results[node] = g
            if node in wanted:
                _pass_on(node, node.backward(g, wanted[node], create_graph), wanted[node], totals)
                if not retain_graph:
                    node.release()

    def visit_and_compute(nodes: Iterable[Node]) -> None:
        visit(nodes)
        values = [*results.values(), *[x for total in totals.values() for x in total.values()]]
        computed([part for value in values for part in innermost(value)])
        results.update(zip(results, computed(list(results.values())), strict=True))
        for total in totals.values():
            (total.data,) = computed([total.data])

    if state.base_level is not None or state.levels:
        visit(order)
        return results
    # The stretches of the tape that compiled calls recorded are fused, as those calls were.
    for fuse, nodes in groupby(order, attrgetter("fuse_backward")):
        if fuse is None:
            visit(nodes)
        else:
            fuse(partial(visit_and_compute, nodes))
    return results


def _pass_on(
    node: Node, grads: Sequence[Any], wanted: list[bool], totals: dict[Node, _Total]
) -> None:
    for parent, g, want in zip(node.parents, grads, wanted, strict=True):
        if want and parent is not None and g is not None:
            totals.setdefault(parent, _Total()).add(g)
