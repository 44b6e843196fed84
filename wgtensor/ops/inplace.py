"""Makes the in-place form of an op: compute the result, then reassign the tensor."""

from __future__ import annotations

import threading
from collections.abc import Callable
from typing import TYPE_CHECKING, Any, Concatenate, ParamSpec, TypeVar

from wgtensor.core.value import Value
from wgtensor.errors import error
from wgtensor.primitives.elementwise import cast

if TYPE_CHECKING:
    from wgtensor.tensor import Tensor

P = ParamSpec("P")
FunctionT = TypeVar("FunctionT", bound=Callable[..., Any])


class _Donor(threading.local):
    tensor: object = None


_donor = _Donor()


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


def is_donated(tensor: object) -> bool:
    """Whether the running op is an in-place one that may take over this tensor's buffer.

    It may only pass that on to its last primitive that reads the tensor.
    """
    return _donor.tensor is tensor


def assign(tensor: Tensor, value: Value) -> None:
    if value.shape != tensor._shape:
        raise error(ValueError, f"a result of shape {value.shape} does not fit {tensor._shape}")
    if value.dtype.order > tensor._dtype.order:
        raise error(TypeError, f"a {value.dtype.name} result does not fit {tensor._dtype.name}")
    tensor._assign(cast(value, tensor._dtype))


def inplace(op: Callable[Concatenate[Any, P], Tensor]) -> Callable[Concatenate[Any, P], Tensor]:
    def method(self: Any, /, *args: P.args, **kwargs: P.kwargs) -> Tensor:
        tensor: Tensor = self
        tensor._require_writable()
        try:
            _donor.tensor = tensor if tensor._cell.may_donate() else None
            value = op(tensor, *args, **kwargs)._value()
        finally:
            _donor.tensor = None
        assign(tensor, value)
        return tensor

    name = op.__name__
    return named(method, f"{name}_", f"The in-place form of `{name}`.")
