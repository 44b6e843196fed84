"""The backward pass of a compiled function, as a second graph and a node on the tape."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

from wgtensor.compiler.capture import CallCapture
from wgtensor.compiler.fusion import compared
from wgtensor.compiler.planning import Executable
from wgtensor.compiler.tracing import Traced, ancestors, evaluate, numbers
from wgtensor.core.fused import runs_at_once
from wgtensor.core.primitive import MultiPrimitive
from wgtensor.core.state import grad_mode
from wgtensor.core.value import Value
from wgtensor.errors import always_named, error
from wgtensor.kernels.array import Array, constant, from_bits
from wgtensor.primitives.sparse import SparseRows, sparse_gradient
from wgtensor.transforms.sweep import reachable, sweep
from wgtensor.transforms.tape import JointNode, Node


class Pullback:
    """Traced while `trace` is still running, from the tracked outputs to the `sources`."""

    def __init__(
        self, trace: CallCapture, outputs: Sequence[tuple[Value, Node]], sources: Sequence[Node]
    ) -> None:
        forward_end, forward_effects = next(numbers), len(trace.device_effects)
        self._cotangents = [Traced(trace, value) for value, _ in outputs]
        seeds = [(node, g) for (_, node), g in zip(outputs, self._cotangents, strict=True)]
        graphs = [set(reachable([node], trace.first_serial)) for _, node in outputs]
        # For each source, the outputs that depend on it.
        self._users = [
            {n for n, graph in enumerate(graphs) if source in graph} for source in sources
        ]
        self._failure: tuple[type[Exception], tuple[Any, ...]] | None = None
        found: dict[Node, Value] = {}
        try:
            with grad_mode(False):
                found = always_named("backward", sweep)(
                    seeds, set(sources), retain_graph=False, hook_targets=False
                )
        except (RuntimeError, TypeError, ValueError) as failure:
            self._failure = type(failure), failure.args  # It matters only if a backward pass comes.
        grads = [found.get(source) for source in sources]
        # A sparse gradient's rows take its place, and its ids come after all the gradients.
        self._sparse = {n: g for n, g in enumerate(grads) if isinstance(g, SparseRows)}
        self._grads = [g.rows if isinstance(g, SparseRows) else g for g in grads]
        self._grads += [g.ids for g in self._sparse.values()]
        self._effects = trace.device_effects[forward_effects:]
        del trace.device_effects[forward_effects:]
        self._roots = [*[g for g in self._grads if g is not None], *self._effects]

        # Cheap values are computed again rather than saved, so gathered rows are never stored.
        graph = ancestors([*self._roots, *[value for value, _ in outputs]])
        exact = compared(graph)
        costly = {
            node
            for node in graph
            if node.late is None
            and node not in self._cotangents
            and (
                node.primitive is None
                or (node.number < forward_end and (node in exact or not node.primitive.is_cheap))
            )
        }
        self.residuals = [node for node in ancestors(self._roots, costly) if node in costly]
        self._variants: dict[frozenset[int], tuple[Executable, set[Traced]]] = {}

    def __call__(
        self, g: Mapping[int, Value], residuals: Sequence[Array], late: Sequence[int]
    ) -> list[Value | None]:
        if self._failure is not None:
            raise self._failure[0](*self._failure[1])
        present = frozenset(g)
        if present not in self._variants:
            zeros = self._zero_nodes(present)
            grads = [x for x in self._grads if x is not None and x not in zeros]
            self._variants[present] = (
                Executable(grads, self._effects, [*self.residuals, *zeros]),
                zeros,
            )
        executable, zeros = self._variants[present]
        given: dict[Traced, Any] = {node: constant(0, node.dtype, node.shape) for node in zeros}
        given |= dict(zip(self.residuals, residuals, strict=True))
        given |= {self._cotangents[number]: value for number, value in g.items()}
        results: Sequence[Value]
        if runs_at_once(g.values()):
            results = executable.planned(given, {})(lambda: late)
        else:
            given |= {node: from_bits(late[node.late or 0], node.dtype) for node in executable.late}
            results = evaluate([*executable.outputs, *executable.effects], given)
        remaining = iter(results)
        found: list[Any] = [
            x and (given[x] if x in zeros else next(remaining)) for x in self._grads
        ]
        for (number, like), ids in zip(
            self._sparse.items(), found[len(self._users) :], strict=True
        ):
            found[number] = sparse_gradient(like.shape, ids, found[number])
        return [
            x if users & present else None for x, users in zip(found, self._users, strict=False)
        ]

    def _zero_nodes(self, present: frozenset[int]) -> set[Traced]:
        """What only absent cotangents reach. Computing it could multiply 0 by an infinity."""
        live: set[Value] = {self._cotangents[number] for number in present}
        absent: set[Traced] = set(self._cotangents) - live
        for node in ancestors(self._roots, set(self.residuals)) if absent else ():
            if any(arg in live for arg in node.args):
                live.add(node)
            elif node.dtype.is_floating_point and any(arg in absent for arg in node.args):
                absent.add(node)
        return {node for node in absent if not isinstance(node.primitive, MultiPrimitive)}


class CompiledNode(JointNode):
    __slots__ = ("late", "pullback", "residuals")

    def __init__(
        self,
        parents: tuple[Node | None, ...],
        pullback: Pullback,
        residuals: Sequence[Array],
        late: Sequence[int],
    ) -> None:
        super().__init__(parents)
        self.pullback, self.late = pullback, late
        self.residuals = residuals

    def backward(
        self, g: dict[int, Value], wanted: Sequence[bool], create_graph: bool
    ) -> Sequence[Any]:
        if create_graph:
            raise error(
                RuntimeError,
                "create_graph=True cannot pass through a compiled function; compile the code that "
                "takes the derivatives, or use wt.func.grad",
            )
        return self.pullback(g, self.residuals, self.late)

    def release(self) -> None:
        self.released, self.residuals = bool(self.residuals), []

    def __repr__(self) -> str:
        return "<CompiledBackward>"
