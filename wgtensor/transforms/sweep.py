"""The backward sweep: iterative, in a fixed order, freeing each value once it is used."""

from __future__ import annotations

from collections.abc import Collection, Sequence
from typing import Any

from wgtensor.core.state import state
from wgtensor.core.value import Value
from wgtensor.errors import error
from wgtensor.kernels.array import constant
from wgtensor.primitives.elementwise import add
from wgtensor.primitives.views import Patch, Place, strided
from wgtensor.transforms.donation import bind_update
from wgtensor.transforms.tape import Node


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

    def result(self) -> Any:
        for shape, region, g in self.patches:
            if self.data is None:
                self.data = constant(0, g.dtype, shape)
            else:
                g = add(strided(self.data, region), g)
            self.data = bind_update(self, lambda: self.data, Place(region), g)
        return self.data


def reachable(roots: Sequence[Node], first_serial: int = 0) -> list[Node]:
    """The roots and their ancestors, the newest first. Older nodes count as leaves."""
    found, stack = set(roots), list(roots)
    while stack:
        node = stack.pop()
        if node.serial >= first_serial:
            for parent in node.parents:
                if parent is not None and parent not in found:
                    found.add(parent)
                    stack.append(parent)
    return sorted(found, key=lambda node: -node.serial)


def sweep(
    seeds: Sequence[tuple[Node, Value]],
    targets: Collection[Node] | None,
    retain_graph: bool,
    create_graph: bool = False,
    hook_targets: bool = True,
) -> dict[Node, Value]:
    """The gradients of the targets that the seeds reach; by default, of all owned nodes."""
    capture = state.capture
    first_serial = 0 if capture is None else capture.first_serial
    order = reachable([node for node, _ in seeds], first_serial)
    if capture is not None:
        capture.note_sweep(order)
    if targets is None:
        targets = {node for node in order if node.owner is not None}
        if capture is not None:
            capture.require_leaves(order)
    wanted: dict[Node, list[bool]] = {}  # For each node to run, the parents that lead to a target.
    for node in reversed(order):
        leads = [parent in targets or parent in wanted for parent in node.parents]
        if any(leads) and node.serial >= first_serial:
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
    for node in order:
        if node not in totals:
            continue
        g = totals.pop(node).result()
        if node.hooks and (hook_targets or node not in targets):
            for hook in list(node.hooks.values()):
                g = hook(g)
        if node in targets:
            results[node] = g
        if node in wanted:
            _pass_on(node, node.backward(g, wanted[node], create_graph), wanted[node], totals)
            if not retain_graph:
                node.release()
    return results


def _pass_on(
    node: Node, grads: Sequence[Any], wanted: list[bool], totals: dict[Node, _Total]
) -> None:
    for parent, g, want in zip(node.parents, grads, wanted, strict=True):
        if want and parent is not None and g is not None:
            totals.setdefault(parent, _Total()).add(g)
