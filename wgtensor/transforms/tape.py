"""The tape: a graph of the primitives that ran on tracked values."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Iterator, Sequence
from typing import Any

from wgtensor.core.hooks import HookHandle
from wgtensor.core.lazy import Lazy, realized, runs_at_once
from wgtensor.core.modes import call_on_level
from wgtensor.core.primitive import Operation, Primitive, bind
from wgtensor.core.state import is_recording, state
from wgtensor.core.value import AMBIENT_RANK, Level, Spec, Tracer, Value, computed
from wgtensor.kernels.array import Array
from wgtensor.kernels.layout import Layout, Shape
from wgtensor.kernels.plans import planned
from wgtensor.primitives.elementwise import conj
from wgtensor.primitives.sparse import SparseRows
from wgtensor.primitives.views import Patch

_serials = itertools.count()


class Node:
    """How one value came about. Without parents, it is a leaf."""

    __slots__ = (
        *("__weakref__", "claimed", "fuse_backward", "hooks"),
        *("owner", "parents", "released", "serial"),
    )

    def __init__(self, parents: tuple[Node | None, ...] = ()) -> None:
        self.parents = parents
        self.serial = next(_serials)  # Above its parents', which gives the sweep its fixed order.
        self.hooks: list[HookHandle] | None = None
        self.owner: Callable[[], Any] | None = None  # A weak reference to whoever keeps `.grad`.
        self.released = False
        self.claimed = False  # Whether some tensor has it as its own.
        level = state.base_level
        self.fuse_backward = None if level is None else level.fuse_backward

    def backward(self, g: Any, wanted: Sequence[bool], create_graph: bool) -> Sequence[Any]:
        """The gradient of each wanted parent."""
        return ()

    def release(self) -> None:
        """Let go of the saved values."""

    def __repr__(self) -> str:
        return f"<{type(self).__name__}>"


Parents = tuple[Node | None, ...]  # For each argument, its node if it is tracked.


class Tracked(Tracer):
    __slots__ = ("inner", "node")

    def __init__(self, level: Level, inner: Value, node: Node) -> None:
        self.level = level
        self.inner = inner
        self.node = node
        self.shape = inner.shape
        self.dtype = inner.dtype

    def parts(self) -> Sequence[Value]:
        return (self.inner,)


class Tape(Level):
    def records(self) -> bool:
        return self.alive and is_recording(self.rank)

    def process(self, primitive: Any, args: Sequence[Value]) -> Any:
        inner, parents = zip(*map(self.unwrap, args), strict=True)
        outs: Any = bind(primitive, *inner)
        if isinstance(primitive, Primitive):
            return self.record(primitive, parents, inner, outs)
        if not self.records():
            return outs
        node = MultiPrimitiveNode(self, primitive, parents, inner, outs)
        return [
            Tracked(self, out, ResultNode(node, number)) if out.dtype.is_inexact else out
            for number, out in enumerate(outs)
        ]

    def record(
        self, primitive: Primitive, parents: Parents, args: Sequence[Value], out: Value
    ) -> Value:
        """`out`, with a history on this tape if it can have one."""
        if not out.dtype.is_inexact or not self.records():
            return out
        return Tracked(self, out, PrimitiveNode(self, primitive, parents, args, (out,)))

    def unwrap(self, value: Value) -> tuple[Value, Node | None]:
        if type(value) is Tracked and value.level is self:
            return value.inner, value.node
        return value, None


AMBIENT = Tape(AMBIENT_RANK)  # The tape behind `requires_grad`.


def saved_positions(primitive: Operation, parents: Parents) -> set[int]:
    """The arguments and outputs that the gradients of the tracked arguments need."""
    needed: set[int] = set()
    for position, parent in enumerate(parents):
        if parent is not None:
            needed.update(primitive.saves(position))
    return needed


class _OperationNode(Node):
    """A call of a primitive. Data that no gradient needs is not kept alive."""

    __slots__ = ("primitive", "saved", "tape")

    def __init__(
        self,
        tape: Tape,
        primitive: Operation,
        parents: Parents,
        args: Sequence[Value],
        outs: Sequence[Value],
    ) -> None:
        super().__init__(parents)
        self.tape = tape
        self.primitive: Any = primitive
        needed = saved_positions(primitive, parents)
        # The arguments, then the outputs from the last to the first, so `saved[output(n)]` works.
        self.saved: list[Any] = [Spec(x.shape, x.dtype) for x in (*args, *outs[::-1])]
        for position in needed:
            self.saved[position] = args[position] if position >= 0 else outs[-1 - position]

    def _output_nodes(self) -> Sequence[Node]:
        """A node for each output, in the order of `saved`."""
        raise NotImplementedError

    @staticmethod
    def _gradients(primitive: Any, g: Any, wanted: Sequence[bool], saved: list[Any]) -> Any:
        raise NotImplementedError

    def backward(self, g: Any, wanted: Sequence[bool], create_graph: bool) -> Sequence[Any]:
        # A compiled call, or a checkpoint, may have saved values that it never stored.
        saved = self.saved if state.base_level else computed(self.saved)
        if create_graph:
            saved = [
                Tracked(self.tape, value, node)
                if node is not None and type(value) is not Spec and value.dtype.is_inexact
                else value
                for value, node in zip(saved, (*self.parents, *self._output_nodes()), strict=True)
            ]
        values = [*(g.values() if type(g) is dict else (g,)), *saved]
        if not runs_at_once(values):
            return self._gradients(self.primitive, g, wanted, saved)  # type: ignore[no-any-return]
        specs = tuple([x if type(x) is Spec else None for x in saved])
        numbers = tuple(g) if type(g) is dict else None
        description = self._gradients, self.primitive, numbers, tuple(wanted), specs
        arrays, forms = planned(_run_rule, description, [x for x in values if type(x) is Array])
        found = iter(arrays)
        return [None if form is None else form[0](found, *form[1:]) for form in forms]

    def release(self) -> None:
        if any(type(value) is not Spec for value in self.saved):
            self.released = True
            self.saved = []

    def __repr__(self) -> str:
        name = getattr(self.primitive, "function", type(self.primitive).__name__)
        return f"<{name.title().replace('_', '')}Backward>"


def _run_rule(description: Any, arrays: list[Array]) -> tuple[list[Array], list[Any]]:
    """The gradients' arrays. For each gradient, a function and sizes that make it from those."""
    (rule, primitive, numbers, wanted, specs), given = description, iter(arrays)
    g = next(given) if numbers is None else {number: next(given) for number in numbers}
    saved = [spec or next(given) for spec in specs]
    parts: list[Any] = []
    forms: list[Any] = []
    for grad in call_on_level(Lazy(), rule, primitive, g, wanted, saved):
        if grad is None:
            forms.append(None)
        elif isinstance(grad, Patch):
            parts.append(grad.value)
            forms.append((_patch, grad.shape, grad.region))
        elif isinstance(grad, SparseRows):
            parts += grad.parts()
            forms.append((_sparse_rows, grad.shape, grad.is_coalesced))
        else:
            parts.append(grad)
            forms.append((next,))
    return realized(parts), forms


def _patch(arrays: Iterator[Array], shape: Shape, region: Layout) -> Patch:
    return Patch(shape, region, next(arrays))


def _sparse_rows(arrays: Iterator[Array], shape: Shape, is_coalesced: bool) -> SparseRows:
    return SparseRows(shape, next(arrays), next(arrays), is_coalesced)


class PrimitiveNode(_OperationNode):
    __slots__ = ()

    def _output_nodes(self) -> Sequence[Node]:
        return (self,)

    @staticmethod
    def _gradients(primitive: Any, g: Value, wanted: Sequence[bool], saved: list[Any]) -> Any:
        if g.dtype.is_complex and primitive.is_analytic:
            saved = [x if type(x) is Spec else conj(x) for x in saved]
        *args, out = saved
        gradient = primitive.gradient
        return [gradient(n, g, out, *args) if want else None for n, want in enumerate(wanted)]


class AliasNode(Node):
    """Passes a gradient on unchanged. It tells apart two tensors that hold the same value."""

    __slots__ = ()

    def backward(self, g: Value, wanted: Sequence[bool], create_graph: bool) -> Sequence[Any]:
        return [g]


class JointNode(Node):
    """A step with several results. Its gradient is a dict, by the results' numbers."""

    __slots__ = ()


class MultiPrimitiveNode(_OperationNode, JointNode):
    __slots__ = ()

    def _output_nodes(self) -> Sequence[Node]:
        count = len(self.saved) - len(self.parents)
        return [ResultNode(self, number) for number in reversed(range(count))]

    @staticmethod
    def _gradients(
        primitive: Any, g: dict[int, Value], wanted: Sequence[bool], saved: list[Any]
    ) -> Any:
        args, outs = saved[: len(wanted)], saved[len(wanted) :][::-1]
        gs = [g.get(number) for number in range(len(outs))]
        return primitive.gradients(wanted, gs, outs, *args)


class ResultNode(Node):
    """One result of a `JointNode`."""

    __slots__ = ("number",)

    def __init__(self, joint: JointNode, number: int) -> None:
        super().__init__((joint,))
        self.number = number

    def backward(self, g: Value, wanted: Sequence[bool], create_graph: bool) -> Sequence[Any]:
        return [{self.number: g}]

    def __repr__(self) -> str:
        return repr(self.parents[0])
