"""`wt.compile`: finds the capture that fits a call, or makes one."""

from __future__ import annotations

import functools
import threading
import types
import warnings
from collections.abc import Callable, Hashable
from typing import Any, NamedTuple, overload

import numpy as np

from wgtensor.cells.cell import write_lock
from wgtensor.compiler.guards import Identity, constant_key, named_state, signature
from wgtensor.compiler.program import Program
from wgtensor.core.state import state
from wgtensor.errors import error, named, named_as, user_code
from wgtensor.ops import are_deterministic_algorithms_enabled
from wgtensor.ops.arguments import int_of, tensor_of
from wgtensor.tensor import Tensor
from wgtensor.trees import flatten, unflatten

ESCAPES_BEFORE_WARNING = 3


class _Entry(NamedTuple):
    key: Hashable
    named: list[Identity]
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

    @named_as("compile")
    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        if state.levels or state.base_level is not None:
            return user_code(self._function)(*args, **kwargs)
        leaves, structure = flatten((args, kwargs))
        leaves = [tensor_of(leaf) if isinstance(leaf, np.ndarray) else leaf for leaf in leaves]
        tensors = list({id(leaf): leaf for leaf in leaves if isinstance(leaf, Tensor)}.values())
        places = {id(tensor): place for place, tensor in enumerate(tensors)}
        described = tuple(
            places[id(x)] if isinstance(x, Tensor) else constant_key(x) for x in leaves
        )
        modes = state.paused_below, are_deterministic_algorithms_enabled()
        key = structure, described, tuple(map(signature, tensors)), modes

        def body(stand_ins: list[Any]) -> Any:
            given = [stand_ins[places[id(x)]] if isinstance(x, Tensor) else x for x in leaves]
            positional, by_name = unflatten(structure, given)
            return user_code(self._function)(*positional, **by_name)

        program = self._find(key, tensors) or self._capture(key, body, tensors)
        if program.has_aliased_writes(tensors):
            _warn("runs eagerly, since it writes to a tensor that reaches it in two ways", depth=2)
            return user_code(self._function)(*args, **kwargs)
        if not program.has_effects:
            return program.run(tensors)
        with write_lock:
            if program.inputs_match(tensors):
                return program.run(tensors)
        # Another thread changed an input since the search, as by setting a `.grad` that was None.
        return self(*args, **kwargs)

    def _find(self, key: Hashable, tensors: list[Tensor]) -> Program | None:
        named = named_state(self._function)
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
            self._remember(_Entry(key, named_state(self._function), program))
        elif self._escapes == ESCAPES_BEFORE_WARNING:
            _warn(
                "is captured again on every call, since it stores a new tensor outside itself; "
                "return that tensor, or write to an existing one in place",
                depth=3,
            )
        return program

    def _remember(self, entry: _Entry) -> None:
        with self._lock:
            others = [each for each in self._entries if each is not entry]
            self._entries = [entry, *others][: self._cache_size]


def _warn(problem: str, depth: int) -> None:
    """`depth` counts the frames between this function and the user's line."""
    warnings.warn(f"compile: the function {problem}", RuntimeWarning, stacklevel=depth + 2)


@overload
def compile(fn: Callable[..., Any], *, cache_size: int = 8) -> Compiled: ...
@overload
def compile(*, cache_size: int = 8) -> Callable[[Callable[..., Any]], Compiled]: ...
@named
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
