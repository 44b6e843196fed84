"""The tape: a graph of the primitives that ran on tracked values."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Sequence
from typing import Any

from wgtensor.core.fused import can_fuse, lazily, realize_all
from wgtensor.core.primitive import OUTPUT, Primitive, bind
from wgtensor.core.value import AMBIENT_RANK, Level, Spec, Tracer, Value, state
from wgtensor.dtypes import float32
from wgtensor.primitives.views import Patch

serials = itertools.count()


class Node:
    """How one value came about. Without parents, it is a leaf."""

    __slots__ = ("__weakref__", "claimed", "hooks", "owner", "parents", "released", "serial")

    def __init__(self, parents: tuple[Node | None, ...] = ()) -> None:
        self.parents = parents
        self.serial = next(serials)  # Above its parents', which gives the sweep its fixed order.
        self.hooks: dict[object, Callable[[Value], Value]] | None = None
        self.owner: Callable[[], Any] | None = None  # A weak reference to whoever keeps `.grad`.
        self.released = False
        self.claimed = False  # Whether some tensor has it as its own.

    def backward(self, g: Any, wanted: Sequence[bool], create_graph: bool) -> Sequence[Any]:
        """The gradient of each wanted parent."""
        return ()

    def release(self) -> None:
        """Let go of the saved values."""

    def __repr__(self) -> str:
        return f"<{type(self).__name__}>"


class Tracked(Tracer):
    __slots__ = ("inner", "node")

    def __init__(self, level: Level, inner: Value, node: Node) -> None:
        self.level = level
        self.inner = inner
        self.node = node
        self.shape = inner.shape
        self.dtype = inner.dtype

    def hold(self) -> Value:
        return Tracked(self.level, self.inner.hold(), self.node)


class Tape(Level):
    def records(self) -> bool:
        return self.alive and self.rank >= state.floor

    def process(self, primitive: Primitive, args: Sequence[Value]) -> Value:
        inner, parents = zip(*map(self.unwrap, args), strict=True)
        out = bind(primitive, *inner)
        if out.dtype is not float32 or not self.records():
            return out
        return Tracked(self, out, PrimitiveNode(self, primitive, parents, (*inner, out)))

    def unwrap(self, value: Value) -> tuple[Value, Node | None]:
        if type(value) is Tracked and value.level is self:
            return value.inner, value.node
        return value, None


AMBIENT = Tape(AMBIENT_RANK)  # The tape behind `requires_grad`.


class PrimitiveNode(Node):
    __slots__ = ("primitive", "saved", "tape")

    def __init__(
        self,
        tape: Tape,
        primitive: Primitive,
        parents: tuple[Node | None, ...],
        values: tuple[Value, ...],
    ) -> None:
        super().__init__(parents)
        self.tape = tape
        self.primitive = primitive
        needed: set[int] = set()
        for position, parent in enumerate(parents):
            if parent is not None:
                needed.update(primitive.saves(position))
        if OUTPUT in needed:
            needed.add(len(parents))
        # The arguments, then the result. Data that no gradient needs is not kept alive.
        self.saved: list[Any] = [
            value.hold() if position in needed else Spec(value.shape, value.dtype)
            for position, value in enumerate(values)
        ]

    def backward(self, g: Value, wanted: Sequence[bool], create_graph: bool) -> Sequence[Any]:
        saved = self.saved
        if create_graph:
            saved = [
                value if node is None or type(value) is Spec else Tracked(self.tape, value, node)
                for value, node in zip(saved, (*self.parents, self), strict=True)
            ]
        if not can_fuse([g, *saved]):
            return self._gradients(g, wanted, saved)
        with lazily():
            pending = self._gradients(g, wanted, saved)
        if isinstance(pending[0], Patch):
            return [pending[0]._replace(value=realize_all([pending[0].value])[0])]
        return realize_all(pending)

    def _gradients(self, g: Value, wanted: Sequence[bool], saved: list[Any]) -> list[Any]:
        *args, out = saved
        gradient = self.primitive.gradient
        return [gradient(n, g, out, *args) if want else None for n, want in enumerate(wanted)]

    def release(self) -> None:
        if any(type(value) is not Spec for value in self.saved):
            self.released = True
            self.saved = []

    def __repr__(self) -> str:
        name = getattr(self.primitive, "function", type(self.primitive).__name__)
        return f"<{name.title().replace('_', '')}Backward>"


class AliasNode(Node):
    """Passes a gradient on unchanged. It tells apart two tensors that hold the same value."""

    __slots__ = ()

    def backward(self, g: Value, wanted: Sequence[bool], create_graph: bool) -> Sequence[Any]:
        return [g]


class JointNode(Node):
    """A step with several results. Its gradient is a dict, by the results' numbers."""

    __slots__ = ()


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
