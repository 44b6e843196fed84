"""Makes the in-place form of an op: compute the result, then reassign the tensor."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import TYPE_CHECKING, Any, Concatenate, NamedTuple, ParamSpec, TypeVar

from wgtensor.cells.base import wrap
from wgtensor.cells.cell import write_lock
from wgtensor.core.primitive import bind
from wgtensor.core.value import Value
from wgtensor.errors import error
from wgtensor.kernels.layout import Shape, inverse
from wgtensor.primitives.elementwise import cast
from wgtensor.primitives.indexing import Scatter
from wgtensor.primitives.views import permute, reshape
from wgtensor.transforms.donation import bind_update

if TYPE_CHECKING:
    from wgtensor.tensor import Tensor

P = ParamSpec("P")
FunctionT = TypeVar("FunctionT", bound=Callable[..., Any])


def named(function: FunctionT, name: str, doc: str | None) -> FunctionT:
    """Name a function that a factory made, also on the stack, where error messages look."""
    function.__code__ = function.__code__.replace(co_name=name, co_qualname=name)
    function.__name__ = function.__qualname__ = name
    function.__doc__ = doc
    return function


def with_example(function: FunctionT, name: str, summary: str, example: str) -> FunctionT:
    """`named`, with a docstring whose doctest comes from `example`: "arguments -> result"."""
    arguments, result = example.split(" -> ")
    return named(function, name, f"{summary}\n\n>>> wt.{name}({arguments})\n{result}")


class PlannedScatter(NamedTuple):
    """A scatter into a tensor, checked but not yet run.

    An op that ends in a scatter returns this, so that its in-place form can run the scatter after
    the op's own references to the tensor's data are gone. The buffer may then be donated.
    """

    tensor: Tensor
    primitive: Scatter
    ids: Value
    source: Value
    shape: Shape  # Of the scatter's base, which is the tensor permuted and then reshaped.
    order: tuple[int, ...] | None = None

    def result(self) -> Value:
        return self._restored(bind(self.primitive, self._base(), self.ids, self.source))

    def write(self) -> None:
        storage = self.tensor._cell.storage
        written = bind_update(storage, self._base, self.primitive, self.ids, self.source)
        self.tensor._assign(self._restored(written))

    def _base(self) -> Value:
        x = self.tensor._value()
        return reshape(x if self.order is None else permute(x, self.order), self.shape)

    def _restored(self, scattered: Value) -> Value:
        shape = self.tensor._shape
        if self.order is None:
            return reshape(scattered, shape)
        moved = reshape(scattered, tuple(shape[axis] for axis in self.order))
        return permute(moved, inverse(self.order))


def scattering(plan: Callable[P, PlannedScatter | Tensor]) -> Callable[P, Tensor]:
    """The op for a function that may leave its last step, a scatter, to the caller."""

    def op(*args: P.args, **kwargs: P.kwargs) -> Tensor:
        planned = plan(*args, **kwargs)
        return wrap(planned.result()) if isinstance(planned, PlannedScatter) else planned

    return functools.update_wrapper(named(op, plan.__name__, None), plan)


def assign(tensor: Tensor, value: Value) -> None:
    if value.shape != tensor._shape:
        raise error(ValueError, f"a result of shape {value.shape} does not fit {tensor._shape}")
    if value.dtype.order > tensor._dtype.order:
        raise error(TypeError, f"a {value.dtype.name} result does not fit {tensor._dtype.name}")
    tensor._assign(cast(value, tensor._dtype))


def write(tensor: Tensor, outcome: PlannedScatter | Tensor) -> None:
    if isinstance(outcome, PlannedScatter):
        outcome.write()
    else:
        assign(tensor, outcome._value())


def inplace(op: Callable[Concatenate[Any, P], Tensor]) -> Callable[Concatenate[Any, P], Tensor]:
    plan = getattr(op, "__wrapped__", op)

    def method(self: Any, /, *args: P.args, **kwargs: P.kwargs) -> Tensor:
        tensor: Tensor = self
        with write_lock:
            tensor._require_writable()
            write(tensor, plan(tensor, *args, **kwargs))
        return tensor

    name = op.__name__
    return named(method, f"{name}_", f"The in-place form of `{name}`.")
