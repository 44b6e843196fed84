"""The base classes of primitives, and `bind`, which calls one."""

from __future__ import annotations

from collections.abc import Collection, Sequence
from typing import Any, ClassVar, overload

from wgtensor.core.inlining import realize_all
from wgtensor.core.state import state
from wgtensor.core.value import Level, Spec, Tracer, Value
from wgtensor.kernels.array import Array
from wgtensor.kernels.elementwise import realize
from wgtensor.kernels.expression import Expr


def output(number: int) -> int:
    """Names a result in `Operation.saves`, where the arguments go by their positions."""
    return -1 - number


OUTPUT = output(0)


class Operation:
    """What primitives of one and of several results have in common. Subclasses are dataclasses.

    A primitive states its shape, kernel, gradient and batching. The last two are written with
    primitives, so they can be transformed in turn. The `**_` in the signatures lets a subclass
    name its own arguments.
    """

    __slots__ = ()

    is_cheap: ClassVar[bool] = False  # `run` gives an expression, which is free to repeat.
    has_effect: ClassVar[bool] = False  # It runs even if nothing uses its result.

    def inlines(self, position: int) -> bool:
        """Whether `run` takes a pending expression there. Otherwise it gets an array."""
        return False

    def compares(self) -> Collection[int]:
        """The arguments that the gradient compares with the result, to find the winners.

        A compiler must store these. Computed again in another kernel, they could round otherwise.
        """
        return ()

    def reserved_bindings(self) -> int:
        """The buffers that its kernel binds besides those of the expressions it inlines."""
        return 1

    def code_size(self) -> int:
        """What it adds to the code of those expressions; see `kernels/code_size.py`."""
        return 0

    def saves(self, position: int) -> Collection[int]:
        """The arguments and outputs whose data this argument's gradient needs.

        The others reach the gradient rule as specs.
        """
        return ()


class Primitive(Operation):
    """An operation with one result."""

    __slots__ = ()

    def spec(self, *args: Any, **_: Any) -> Spec:
        """The result's type, from the arguments' shapes and dtypes."""
        return Spec(args[0].shape, args[0].dtype)

    def run(self, *args: Any, **_: Any) -> Expr:
        raise NotImplementedError

    def gradient(self, position: int, g: Value, out: Any, *args: Any, **_: Any) -> Any:
        """The gradient of one float argument, given the result's gradient `g`; None for zero."""
        raise NotImplementedError

    def batch(self, size: int, mapped: Sequence[bool], *args: Any, **_: Any) -> Value:
        """Run `size` calls as one. Mapped arguments, and the result, have a leading batch axis."""
        raise NotImplementedError


class Update(Primitive):
    """A primitive whose result is its first argument, the base, with some elements changed."""

    __slots__ = ()

    def run_donated(self, base: Array, *args: Any, **_: Any) -> Array:
        """Like `run`, but free to write to the base. Only `transforms/donation.py` calls it."""
        raise NotImplementedError


class MultiPrimitive(Operation):
    """An operation with several results, such as a norm that also gives its statistics."""

    __slots__ = ()

    def specs(self, *args: Any, **_: Any) -> Sequence[Spec]:
        raise NotImplementedError

    def run(self, *args: Any, **_: Any) -> Sequence[Expr]:
        raise NotImplementedError

    def gradients(
        self,
        wanted: Sequence[bool],
        gs: Sequence[Value | None],
        outs: Sequence[Any],
        *args: Any,
        **_: Any,
    ) -> Sequence[Value | None]:
        """A gradient, or None, for each argument. They come together, so one kernel can give all.

        `gs` has the results' gradients, with None where nothing used a result.
        """
        raise NotImplementedError

    def batch(self, size: int, mapped: Sequence[bool], *args: Any, **_: Any) -> Sequence[Value]:
        """As for `Primitive`. Every result has the batch axis."""
        raise NotImplementedError


@overload
def bind(primitive: Primitive, *args: Value) -> Value: ...
@overload
def bind(primitive: MultiPrimitive, *args: Value) -> Sequence[Value]: ...
def bind(primitive: Primitive | MultiPrimitive, *args: Value) -> Value | Sequence[Value]:
    """Hand the call to the highest level among the arguments', or else run it."""
    top: Level | None = None
    for arg in args:
        if isinstance(arg, Tracer) and (top is None or arg.level.rank > top.rank):
            top = arg.level
    if top is None:
        top = state.base_level
    if isinstance(primitive, Primitive):
        return realize(primitive.run(*args)) if top is None else top.process(primitive, args)
    return realize_all(primitive.run(*args)) if top is None else top.process_multi(primitive, args)
