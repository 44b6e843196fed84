"""`wt.compile`: finds the capture that fits a call, or makes one."""

from __future__ import annotations

import functools
import inspect
import threading
import types
import warnings
from collections.abc import Callable, Hashable, Iterator
from contextlib import suppress
from typing import Any, NamedTuple, overload

import numpy as np

from wgtensor.core.value import state
from wgtensor.errors import error
from wgtensor.func.capture import signature
from wgtensor.func.program import Program
from wgtensor.func.trees import flatten, unflatten
from wgtensor.ops import are_deterministic_algorithms_enabled
from wgtensor.ops.arguments import int_of, tensor_of
from wgtensor.tensor import Tensor

ESCAPES_BEFORE_WARNING = 3


class _Identity:
    """Compares equal only for the very same object, which it keeps alive."""

    def __init__(self, target: object) -> None:
        self.target = target

    def __eq__(self, other: object) -> bool:
        return isinstance(other, _Identity) and other.target is self.target

    def __hash__(self) -> int:
        return id(self.target)


class _Entry(NamedTuple):
    key: Hashable
    named: list[_Identity]
    program: Program


class Compiled:
    """A compiled function. `captures` counts how often it has run its Python body to capture it."""

    def __init__(self, function: Callable[..., Any], cache_size: int) -> None:
        functools.update_wrapper(self, function, updated=())
        self.captures = 0
        self._function = function
        self._cache_size = cache_size
        self._entries: list[_Entry] = []  # The most recently used first.
        self._escapes = 0
        self._lock = threading.Lock()

    def __get__(self, instance: object, owner: type | None = None) -> Any:
        return self if instance is None else types.MethodType(self, instance)

    def __getattr__(self, name: str) -> Any:
        """A compiled module still answers `parameters()`, `eval()` and so on."""
        if name.startswith("_"):
            raise AttributeError(name)
        return getattr(self._function, name)

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        if state.levels or state.trace is not None or state.lazy:
            return self._function(*args, **kwargs)
        leaves, structure = flatten((args, kwargs))
        leaves = [tensor_of(leaf) if isinstance(leaf, np.ndarray) else leaf for leaf in leaves]
        tensors = list({id(leaf): leaf for leaf in leaves if isinstance(leaf, Tensor)}.values())
        places = {id(tensor): place for place, tensor in enumerate(tensors)}
        described = tuple(places[id(x)] if isinstance(x, Tensor) else _constant(x) for x in leaves)
        modes = state.floor, are_deterministic_algorithms_enabled()
        key = structure, described, tuple(map(signature, tensors)), modes

        def body(stand_ins: list[Any]) -> Any:
            given = [stand_ins[places[id(x)]] if isinstance(x, Tensor) else x for x in leaves]
            positional, by_name = unflatten(structure, given)
            return self._function(*positional, **by_name)

        program = self._find(key, tensors) or self._capture(key, body, tensors)
        if program.has_aliased_writes(tensors):
            _warn("runs eagerly, since it writes to a tensor that reaches it in two ways")
            return self._function(*args, **kwargs)
        return program.run(tensors)

    def _find(self, key: Hashable, tensors: list[Tensor]) -> Program | None:
        named = _named_state(self._function)
        for entry in self._entries:
            if entry.key == key and entry.named == named and entry.program.applies_to(tensors):
                self._remember(entry)
                return entry.program
        return None

    def _capture(
        self, key: Hashable, body: Callable[[list[Any]], Any], tensors: list[Tensor]
    ) -> Program:
        program = Program(body, tensors)
        self.captures += 1
        self._escapes = 0 if program.is_reusable else self._escapes + 1
        if program.is_reusable:
            self._remember(_Entry(key, _named_state(self._function), program))
        elif self._escapes == ESCAPES_BEFORE_WARNING:
            _warn(
                "is captured again on every call, since it stores a new tensor outside itself; "
                "return that tensor, or write to an existing one in place"
            )
        return program

    def _remember(self, entry: _Entry) -> None:
        with self._lock:
            others = [each for each in self._entries if each is not entry]
            self._entries = [entry, *others][: self._cache_size]


def _warn(problem: str) -> None:
    warnings.warn(f"compile: the function {problem}", RuntimeWarning, stacklevel=3)


def _constant(value: Any) -> object:
    if isinstance(value, (float, np.floating, slice)):
        return type(value), repr(value)  # Tells -0.0 from 0.0, and lets NaN equal NaN.
    try:
        hash(value)
    except TypeError:
        return _Identity(value)
    return type(value), value


def _named_state(function: Callable[..., Any]) -> list[_Identity]:
    """The tensors, modules and optimizers that the function names. Rebinding one recaptures."""
    return [
        _Identity(leaf)
        for leaf in flatten(list(_named_values(function)))[0]
        if isinstance(leaf, Tensor) or hasattr(type(leaf), "state_dict")
    ]


def _named_values(function: Callable[..., Any]) -> Iterator[Any]:
    function = inspect.unwrap(function)
    if inspect.isfunction(function):
        for cell in function.__closure__ or ():
            with suppress(ValueError):  # The variable is not set yet.
                yield cell.cell_contents
        for name in _global_names(function.__code__):
            yield function.__globals__.get(name)


@functools.lru_cache(maxsize=256)
def _global_names(code: types.CodeType) -> tuple[str, ...]:
    import dis

    names = [
        each.argval
        for each in dis.get_instructions(code)
        if each.opname in ("LOAD_GLOBAL", "LOAD_NAME")
    ]
    nested = [each for each in code.co_consts if isinstance(each, types.CodeType)]
    return tuple(dict.fromkeys(names + [name for each in nested for name in _global_names(each)]))


@overload
def compile(fn: Callable[..., Any], *, cache_size: int = 8) -> Compiled: ...
@overload
def compile(*, cache_size: int = 8) -> Callable[[Callable[..., Any]], Compiled]: ...
def compile(fn: Callable[..., Any] | None = None, *, cache_size: int = 8) -> Any:
    """Capture a function or a whole training step, fuse it, and replay it without its Python.

    The body runs again for new shapes or Python arguments; `cache_size` captures are kept. Other
    Python state is frozen at capture, unless it is read through `wt.compiler`.

    >>> @wt.compile
    ... def propagate(x, src, dst):
    ...     return wt.segment_sum(x[src] * 2, dst, 2)
    >>> propagate(wt.tensor([1.0, 2.0]), wt.tensor([0, 1, 1]), wt.tensor([1, 1, 0])).tolist()
    [4.0, 6.0]
    """
    size = int_of(cache_size, "cache_size", low=1)
    if fn is None:
        return functools.partial(compile, cache_size=size)
    if not callable(fn):
        raise error(TypeError, f"needs a function, not {type(fn).__name__}")
    return Compiled(fn, size)
