"""The backward sweep: iterative, in a fixed order, freeing each value once it is used."""

from __future__ import annotations

from collections.abc import Collection, Sequence
from typing import Any

from wgtensor.core.fused import can_fuse
from wgtensor.core.value import Value, state
from wgtensor.errors import error
from wgtensor.kernels.array import constant
from wgtensor.primitives.elementwise import add
from wgtensor.primitives.views import Patch, place, strided
from wgtensor.transforms.tape import Node


class _Total:
    """The gradient that has reached one node so far."""

    __slots__ = ("dense", "patches")

    def __init__(self) -> None:
        self.dense: Any = None
        self.patches: list[Patch] = []

    def add(self, g: Any) -> None:
        if isinstance(g, Patch):
            self.patches.append(g._replace(value=g.value.hold()))
        elif isinstance(g, dict):
            parts = self.dense = self.dense or {}
            for number, part in g.items():
                parts[number] = add(parts[number], part).hold() if number in parts else part
        else:
            self.dense = (g if self.dense is None else add(self.dense, g)).hold()

    def result(self) -> Any:
        total = self.dense
        for number, (shape, region, g) in enumerate(self.patches):
            if total is None:
                total = constant(0, g.dtype, shape)
            else:
                g = add(strided(total, region), g)
            # After the first patch, the total is a buffer that nothing else has seen.
            total = place(total, region, g, donated=number > 0 and can_fuse([total, g]))
        return total.hold() if self.patches else total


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
    trace = state.trace
    first_serial = 0 if trace is None else trace.first_serial
    order = reachable([node for node, _ in seeds], first_serial)
    if targets is None:
        targets = {node for node in order if node.owner is not None}
        if trace is not None:
            trace.require_leaves(order)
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
