"""The base class of primitives, and `bind`, which calls one."""

from __future__ import annotations

from collections.abc import Collection, Sequence
from typing import Any, ClassVar

from wgtensor.core.value import Spec, Tracer, Value, state
from wgtensor.gpu import device as devices
from wgtensor.kernels.elementwise import realize
from wgtensor.kernels.expression import Expr, arrays_read, has_loop, nodes

OUTPUT = -1  # In `Primitive.saves`, beside the arguments' positions.
MAX_PENDING_NODES = 96  # Larger expressions cost more to compile than they save.


class Primitive:
    """One operation with its shape, kernel, gradient and batching. Subclasses are dataclasses.

    Gradients and batching are written with primitives, so they can be transformed in turn. The
    `**_` in these signatures lets a subclass name its own arguments.
    """

    __slots__ = ()

    is_cheap: ClassVar[bool] = False  # `run` gives an expression, which is free to repeat.
    has_effect: ClassVar[bool] = False  # It runs even if nothing uses its result.

    def spec(self, *args: Any, **_: Any) -> Spec:
        """The result's type, from the arguments' shapes and dtypes."""
        return Spec(args[0].shape, args[0].dtype)

    def run(self, *args: Any, **_: Any) -> Expr:
        raise NotImplementedError

    def inlines(self, position: int) -> bool:
        """Whether `run` takes a pending expression there. Otherwise it gets an array."""
        return False

    def compares(self) -> Collection[int]:
        """The arguments that `gradient` compares with the result, to find the winners.

        A compiler must store these. Computed again in another kernel, they could round otherwise.
        """
        return ()

    def reserved_bindings(self) -> int:
        """The buffers that its kernel binds besides those of the expressions it inlines."""
        return 1

    def saves(self, position: int) -> Collection[int]:
        """The arguments, and `OUTPUT`, whose data `gradient` needs. The others arrive as specs."""
        return ()

    def gradient(self, position: int, g: Value, out: Any, *args: Any, **_: Any) -> Any:
        """The gradient of one float argument, given the result's gradient `g`; None for zero."""
        raise NotImplementedError

    def batch(self, size: int, mapped: Sequence[bool], *args: Any, **_: Any) -> Value:
        """Run `size` calls as one. Mapped arguments, and the result, have a leading batch axis."""
        raise NotImplementedError


def bind(primitive: Primitive, *args: Value) -> Value:
    top = None
    for arg in args:
        if isinstance(arg, Tracer) and (top is None or arg.level.rank > top.rank):
            top = arg.level
    if top is None:
        top = state.trace
        if top is None:
            if state.lazy:
                return run_lazily(primitive, args)  # type: ignore[arg-type, return-value]
            return realize(primitive.run(*args))
    return top.process(primitive, args)


def run_lazily(primitive: Primitive, args: Sequence[Expr]) -> Expr:
    """Run a primitive on pending expressions, computing only those that it cannot inline."""
    args = [arg if primitive.inlines(n) else realize(arg) for n, arg in enumerate(args)]
    if not primitive.is_cheap:
        args = [realize(arg) if has_loop(arg) else arg for arg in args]
    inlined = [n for n in range(len(args)) if primitive.inlines(n)]
    room = devices.get().max_bindings - primitive.reserved_bindings()
    for position in sorted(inlined, key=lambda n: -len(nodes([args[n]]))):
        pending = [args[n] for n in inlined]
        if len(arrays_read(pending)) <= room and len(nodes(pending)) <= MAX_PENDING_NODES:
            break
        args[position] = realize(args[position])
    return primitive.run(*args)
