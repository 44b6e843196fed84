"""The base classes of primitives, and `bind`, which calls one."""

from __future__ import annotations

from collections.abc import Collection, Container, Sequence
from typing import Any, ClassVar, overload

from wgtensor.core.inlining import realize_all
from wgtensor.core.state import state
from wgtensor.core.value import Level, Spec, Tracer, Typed, Value
from wgtensor.kernels.array import Array
from wgtensor.kernels.elementwise import realize
from wgtensor.kernels.expression import Expr
from wgtensor.kernels.launch import joined
from wgtensor.kernels.plans import planned


def output(number: int) -> int:
    """Names a result in `Operation.saves`, where the arguments go by their positions."""
    return -1 - number


OUTPUT = output(0)
EVERY_ARGUMENT = range(2**31)


class Operation:
    """What primitives of one and of several results have in common. Subclasses are dataclasses.

    A primitive states its shape, kernel, gradient and batching. The last two are written with
    primitives, so they can be transformed in turn. The `**_` in the signatures lets a subclass
    name its own arguments.
    """

    __slots__ = ()

    is_cheap: ClassVar[bool] = False  # `run` gives an expression, which is free to repeat.
    is_view: ClassVar[bool] = False  # On an array, `run` seldom has anything to launch.
    has_effect: ClassVar[bool] = False  # It runs even if nothing uses its result.
    # On concrete arrays it never waits in a graph, since it uses what is cached on their buffers.
    is_immediate: ClassVar[bool] = False
    # It launches until a read tells it to stop, so no graph can hold it but a page's.
    waits_for_device: ClassVar[bool] = False
    # The arguments that `run` takes as pending expressions. It gets the others as arrays.
    inlined: ClassVar[Container[int]] = ()
    reserved_bindings: ClassVar[int] = 1  # What its kernel binds besides their buffers.

    def compares(self) -> Collection[int]:
        """The arguments that the gradient compares with the result, to find the winners.

        A compiler must store these. Computed again in another kernel, they could round otherwise.
        """
        return ()

    def code_size(self) -> int:
        """What it adds to the code of the inlined expressions; see `kernels/code_size.py`."""
        return 0

    def saves(self, position: int) -> Collection[int]:
        """The arguments and outputs whose data this argument's gradient needs.

        The others reach the gradient rule as specs.
        """
        return ()


class Primitive(Operation):
    """An operation with one result."""

    __slots__ = ()

    # The gradient of a complex function takes the conjugate of its derivative. If the function is
    # analytic, that is the real rule on conjugated values, so the tape hands the rule those.
    is_analytic: ClassVar[bool] = True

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
        """Like `run`, but free to write to the base, which nothing else may read."""
        raise NotImplementedError


class MultiPrimitive(Operation):
    """An operation with several results, such as a norm that also gives its statistics."""

    __slots__ = ()

    def specs(self, *args: Any, **_: Any) -> Sequence[Typed]:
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


class MultiUpdate(MultiPrimitive):
    """A primitive each of whose results replaces one of its arguments. It runs only in a graph."""

    __slots__ = ()

    def replaces(self, count: int) -> Sequence[int]:
        """For each result, the position of its argument among so many."""
        raise NotImplementedError

    def run_donated(self, free: Collection[object], *args: Any, **_: Any) -> Sequence[Array]:
        """In place of `run`. It may write to the `free` buffers, which nothing else reads."""
        raise NotImplementedError


@overload
def bind(primitive: Primitive, *args: Value) -> Value: ...
@overload
def bind(primitive: MultiPrimitive, *args: Value) -> Sequence[Value]: ...
def bind(primitive: Primitive | MultiPrimitive, *args: Value) -> Any:
    """Hand the call to the highest level among the arguments', or else run it."""
    top: Level | None = None
    for arg in args:
        if isinstance(arg, Tracer) and (top is None or arg.level.rank > top.rank):
            top = arg.level
    if top is not None or (top := state.base_level) is not None:
        return top.process(primitive, args)
    if primitive.is_view or primitive.is_immediate:
        return realize(primitive.run(*args))  # type: ignore[arg-type]
    results = planned(_launch, primitive, args)[0]  # type: ignore[arg-type]
    return results[0] if isinstance(primitive, Primitive) else results


def _launch(primitive: Any, args: list[Array]) -> tuple[list[Array], None]:
    def launch() -> list[Array]:
        result = primitive.run(*args)
        return [realize(result)] if isinstance(primitive, Primitive) else realize_all(result)

    def specs() -> Sequence[Typed]:
        return (
            [primitive.spec(*args)] if isinstance(primitive, Primitive) else primitive.specs(*args)
        )

    return joined(launch, specs), None
