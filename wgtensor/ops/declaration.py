"""`@op`: the one declaration that gives an op its forms, its export and its name in errors.

`ops/__init__.py` exports what is declared, and `ops/methods.py` hands the methods to `Tensor`.
Editors and type checkers read the `.pyi` beside each, which `python -m scripts.stubs` writes.
"""

from __future__ import annotations

import functools
import inspect
import operator as python_operators
from collections.abc import Callable
from typing import TYPE_CHECKING, Any, Literal, NamedTuple, ParamSpec, Protocol, cast, overload

from wgtensor.cells.base import wrap
from wgtensor.cells.cell import write_lock
from wgtensor.errors import FunctionT, error, named
from wgtensor.ops.inplace import PlannedScatter, write

if TYPE_CHECKING:
    from wgtensor.tensor import Tensor

P = ParamSpec("P")
Function = Callable[..., Any]


class Method(NamedTuple):
    """An attribute of `Tensor` that a declaration gives."""

    function: Function
    op: Function
    form: Literal["plain", "in place", "reflected"]


EXPORTS: dict[str, Function] = {}
METHODS: dict[str, Method] = {}


class _ScatterDecorator(Protocol):
    def __call__(self, plan: Callable[P, PlannedScatter | Tensor], /) -> Callable[P, Tensor]: ...


@overload
def op(*, method: bool, in_place: bool, scatters: Literal[True]) -> _ScatterDecorator: ...
@overload
def op(
    *, method: bool = False, in_place: bool = False, operator: str = "", export: bool = True
) -> Callable[[FunctionT], FunctionT]: ...
def op(
    *,
    method: bool = False,
    in_place: bool = False,
    operator: str = "",
    export: bool = True,
    scatters: bool = False,
) -> Any:
    """Declare a function `f` as the op `wt.f`, whose errors and dispatches carry its name.

    - `method` gives `x.f(...)`.
    - `in_place` gives `x.f_(...)`, which writes the result to `x`.
    - `operator="add"` gives `__add__`. For arithmetic it also gives `__radd__` and, with
      `in_place`, `__iadd__`.
    - `export=False` leaves out `wt.f`.
    - `scatters` says that `f` may return a `PlannedScatter`. The op then runs that, and the
      in-place form runs it in the tensor's own buffer if it can.
    """

    def declare(body: Function) -> Function:
        name, body = body.__name__, with_numpy_spellings(body)
        function = named(_completed(body) if scatters else body)
        if export:
            EXPORTS[name] = function
        if method:
            METHODS[name] = Method(function, function, "plain")
        if in_place:
            METHODS[f"{name}_"] = Method(_in_place(body), function, "in place")
        if operator:
            METHODS[f"__{operator}__"] = Method(function, function, "plain")
        if operator and hasattr(python_operators, f"__i{operator}__"):
            METHODS[f"__r{operator}__"] = Method(_reflected(function), function, "reflected")
            if in_place:
                METHODS[f"__i{operator}__"] = METHODS[f"{name}_"]
        return function

    return declare


def with_numpy_spellings(body: FunctionT) -> FunctionT:
    """Let it take `axis=` for `dim=`, and `keepdims=` for `keepdim=`, as PyTorch's ops do."""
    code = inspect.unwrap(body).__code__
    parameters = code.co_varnames[: code.co_argcount + code.co_kwonlyargcount]
    dim = "dims" if body.__name__ in ("flip", "roll") else "dim"
    if dim not in parameters:
        return body
    spellings = {"axis": dim} | ({"keepdims": "keepdim"} if "keepdim" in parameters else {})

    @functools.wraps(body)
    def respelled(*args: Any, **kwargs: Any) -> Any:
        for theirs in spellings.keys() & kwargs if kwargs else ():
            if spellings[theirs] in kwargs:
                raise error(TypeError, f"got both {theirs}= and {spellings[theirs]}=")
            kwargs[spellings[theirs]] = kwargs.pop(theirs)
        return body(*args, **kwargs)

    return cast(FunctionT, respelled)


def _completed(plan: Function) -> Function:
    plan.__annotations__["return"] = "Tensor"  # What `help` should show.

    @functools.wraps(plan)
    def completed(*args: Any, **kwargs: Any) -> Any:
        planned = plan(*args, **kwargs)
        return wrap(planned.result()) if isinstance(planned, PlannedScatter) else planned

    return completed


def _in_place(body: Function) -> Function:
    def method(self: Tensor, /, *args: Any, **kwargs: Any) -> Tensor:
        with write_lock:
            self._require_writable()
            write(self, body(self, *args, **kwargs))
        return self

    method.__name__ = f"{body.__name__}_"
    method.__module__, method.__qualname__ = "wgtensor.tensor", f"Tensor.{method.__name__}"
    method.__doc__ = f"The in-place form of `{body.__name__}`."
    vars(method)["__wrapped__"] = body  # So that `help` and notebooks show its parameters.
    return named(method)


def _reflected(function: Function) -> Function:
    """The operator for a tensor on the right-hand side."""
    return lambda self, other: function(other, self)
