"""The exception types, and messages that start with the op that the user called.

Shared code, such as a check of a dim, cannot know which public function it is serving. So each
public function is `named`: the outermost such call in a thread leaves its name here, and errors,
deferred index errors and profiles read it. Where the package calls back into the user's code, as a
transform or a hook does, `user_code` clears the name, and the ops in there give their own.
"""

import functools
import inspect
import re
import sys
import threading
import traceback
import warnings
from collections.abc import Callable
from types import FunctionType
from typing import Any, TypeVar, cast

__all__ = ["DeviceLostError", "LinAlgError", "NoAdapterError", "OutOfMemoryError"]

T = TypeVar("T")
ErrorT = TypeVar("ErrorT", bound=Exception)
ClassT = TypeVar("ClassT", bound=type)
FunctionT = TypeVar("FunctionT", bound=Callable[..., Any])

_SPECIAL_METHODS = {"__delitem__", "__getitem__", "__iadd__", "__setattr__", "__setitem__"}
_NOT_THE_USERS = ("wgtensor.", "contextlib")
_ARGUMENT_ERRORS = (AttributeError, OverflowError, TypeError, ValueError)


class OutOfMemoryError(MemoryError):
    """A tensor does not fit the memory budget or a limit of the adapter."""


class NoAdapterError(RuntimeError):
    """No usable WebGPU adapter was found."""


class DeviceLostError(RuntimeError):
    """The device stopped working or dropped some work, and the tensors concerned are gone."""


class LinAlgError(RuntimeError):
    """A matrix is singular or not positive definite, or an iteration did not converge."""


class TorchIndexError(IndexError, RuntimeError):
    """A bad index in PyTorch's op. Its own kernels raise either, by the op and even by the rank."""


class _Call:
    """The public call that a thread is in."""

    __slots__ = ("__weakref__", "doubt", "keeps_doubt", "name")

    def __init__(self) -> None:
        self.name: str | None = None
        self.doubt: Any = None  # The checks that affect the rest of it; see gpu/faults.py.
        self.keeps_doubt = False  # Whether it is a part of a longer call.


class _Thread(threading.local):
    def __init__(self) -> None:
        self.call = _Call()  # A slot is cheaper to reach than a thread's own attribute.


_thread = _Thread()


def running_call() -> _Call:
    return _thread.call


def as_one_call(function: Callable[[], T]) -> T:
    """Run the function so that a failed check in one of its ops affects all the later ones."""
    call = _thread.call
    outer = call.keeps_doubt
    try:
        call.keeps_doubt = True
        return function()
    finally:
        call.keeps_doubt = outer
        if not outer and call.name is None:
            call.doubt = None


def called_op() -> str:
    """The name of the public function that the user called, and that this thread is now in."""
    return _thread.call.name or "wgtensor"


def error(kind: type[ErrorT], message: str) -> ErrorT:
    """An exception that reads like `gather: index 7 is out of range for dim 1 of size 5`."""
    return kind(f"{called_op()}: {message}")


def warn(message: str) -> None:
    """Warn of a likely mistake, naming the call and pointing at the user's line."""
    level, frame = 1, sys._getframe()
    while frame.f_back and frame.f_globals.get("__name__", "").startswith(_NOT_THE_USERS):
        level, frame = level + 1, frame.f_back
    warnings.warn(error(UserWarning, message), stacklevel=level)


def named_as(name: str) -> Callable[[FunctionT], FunctionT]:
    """Decorates a public function whose errors start with `name`, unless another one called it."""

    def decorate(function: FunctionT) -> FunctionT:
        @functools.wraps(function, updated=())
        def public_call(*args: Any, **kwargs: Any) -> Any:
            __tracebackhide__ = True
            call = _thread.call
            if call.name is not None:
                return function(*args, **kwargs)
            # Python handles Ctrl-C at calls and loops. The `finally` has neither, so it completes.
            try:
                call.name = name
                # Passing on even an empty `kwargs` copies it, which shows in a tiny op's cost.
                return function(*args, **kwargs) if kwargs else function(*args)
            except _ARGUMENT_ERRORS as problem:
                put_name_first(name, problem)
                raise
            finally:
                call.name = None
                if not call.keeps_doubt:
                    call.doubt = None

        return cast(FunctionT, public_call)

    return decorate


def put_name_first(name: str, problem: Exception) -> None:
    """Name an error that Python itself raised in the package, as for a string in a number's place.

    One that has passed through other code, such as the user's hook, is theirs and stays as it is.
    """
    frames = [frame for frame, _ in traceback.walk_tb(problem.__traceback__)]
    is_ours = all(frame.f_globals.get("__name__", "").startswith("wgtensor.") for frame in frames)
    has_name = re.match(rf"\S+: |{re.escape(name)}[:(]", str(problem))
    if is_ours and not has_name and type(problem) in _ARGUMENT_ERRORS:
        problem.args = (f"{name}: {problem}",)


def named(function: FunctionT) -> FunctionT:
    """`named_as` the function's own name: `len` for `__len__`, and the class for `__init__`."""
    *outer, name = function.__qualname__.split(".")
    if name == "__init__":
        name = outer[-1]
    public = named_as(name.strip("_") if name.endswith("__") else name)(function)
    function.__qualname__ = name  # Python's own message for a wrong argument starts with this.
    return public


def named_methods(cls: ClassT) -> ClassT:
    """`named`, for the constructor and the public methods of a layer, an optimizer or the like.

    `forward` is left alone, so that the ops in it give their own names. So are generators, whose
    bodies run after the call has returned.
    """
    for name, member in list(vars(cls).items()):
        if name != "forward" and (not name.startswith("_") or name in _SPECIAL_METHODS):
            if isinstance(member, classmethod):
                setattr(cls, name, classmethod(named(member.__func__)))
            elif inspect.isfunction(member) and not inspect.isgeneratorfunction(member):
                setattr(cls, name, named(member))
    # A private base has no name to show, so its constructor takes that of each public subclass.
    owner = next(base for base in cls.__mro__ if "__init__" in vars(base))
    if not cls.__name__.startswith("_") and (owner is cls or owner.__name__.startswith("_")):
        constructor = _copy(vars(owner)["__init__"])
        constructor.__qualname__ = f"{cls.__qualname__}.__init__"
        cls.__init__ = named(constructor)  # type: ignore[misc]
    return cls


def _copy(function: FunctionType) -> FunctionType:
    twin = FunctionType(function.__code__, function.__globals__, closure=function.__closure__)
    twin.__defaults__, twin.__kwdefaults__ = function.__defaults__, function.__kwdefaults__
    twin.__annotations__, twin.__doc__ = function.__annotations__, function.__doc__
    return twin


def always_named(name: str | None, function: FunctionT) -> FunctionT:
    """The function, run under `name` whichever public call it is inside."""

    def call_back(*args: Any, **kwargs: Any) -> Any:
        __tracebackhide__ = True
        call = _thread.call
        outer = call.name
        try:
            call.name = name
            return function(*args, **kwargs)
        finally:
            call.name = outer

    return cast(FunctionT, call_back)


def user_code(function: FunctionT) -> FunctionT:
    """The user's function, in which each public call counts as the outermost again."""
    return always_named(None, function)


def keeping_name(function: FunctionT) -> FunctionT:
    """The function, to be run later as if from here: as the user's code or as part of this call."""
    return always_named(_thread.call.name, function)
