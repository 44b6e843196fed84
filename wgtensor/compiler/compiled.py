"""`wt.compile`: finds the capture that fits a call, or makes one, or else runs the Python."""

from __future__ import annotations

import functools
import sys
import threading
import types
from collections.abc import Callable, Hashable, Iterable
from dataclasses import is_dataclass
from typing import TYPE_CHECKING, Any, NamedTuple, overload

from wgtensor.cells.cell import write_lock
from wgtensor.compiler.dynamic import run_dynamic
from wgtensor.compiler.guards import has_own_hash, signature
from wgtensor.compiler.holders import MISSING, Attributes, Slot
from wgtensor.compiler.program import Program
from wgtensor.compiler.records import Change
from wgtensor.compiler.templates import Arguments
from wgtensor.core.capture import Unreplayable
from wgtensor.core.state import state
from wgtensor.dtypes import mode
from wgtensor.errors import error, named, named_as, user_code, warn_at_caller
from wgtensor.ops import are_deterministic_algorithms_enabled
from wgtensor.ops.arguments import int_of
from wgtensor.tensor import Tensor

if TYPE_CHECKING:
    from wgtensor.nn.compiled import CompiledModule
    from wgtensor.nn.module import Module

# A function is captured too often once its captures outnumber its replays by this much, or by its
# cache's size. One for arguments that it has seen before counts extra, as no cache cures that.
CAPTURES_BEFORE_WARNING = 8
REPEATED_CAPTURE_WEIGHT = 3
MAX_CALLS_BETWEEN_ATTEMPTS = 1024


class _Entry(NamedTuple):
    key: Hashable
    program: Program


class _Search(NamedTuple):
    program: Program | None
    changes: list[Change]  # Those that the program ignores or, without one, those that rule it out.
    is_known: bool = False  # Whether some capture was made for these arguments.


class Compiled:
    """A compiled function. `captures` counts how often it has run its Python body to capture it."""

    _watched_as = "wrapper"

    def __init__(self, function: Callable[..., Any], cache_size: int, dynamic: bool) -> None:
        functools.update_wrapper(self, function, updated=())
        self.captures = 0
        self._function = function
        self._cache_size, self._dynamic = cache_size, dynamic
        self._entries: list[_Entry] = []  # The most recently used first.
        # Variables and attributes that keep getting new tensors. Their values count as arguments.
        # They are kept by the objects among the real ones, since each `self` has its own.
        self._rebound: dict[tuple[int, ...], list[Slot]] = {}
        self._excess_captures = 0
        self._failed_captures = self._eager_calls_left = 0
        self._warned: set[str] = set()
        self._lock = threading.Lock()

    def __reduce__(self) -> tuple[Any, ...]:
        return Compiled, (self._function, self._cache_size, self._dynamic)

    def __get__(self, instance: object, owner: type | None = None) -> Any:
        return self if instance is None else types.MethodType(self, instance)

    def __getattr__(self, name: str) -> Any:
        """A callable object's own attributes can still be reached."""
        if name.startswith("_"):
            raise AttributeError(name)
        return getattr(self._function, name)

    @named_as("compile")
    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        run_python = functools.partial(user_code(self._function), *args, **kwargs)
        if state.levels or state.base_level is not None:
            return run_python()
        if self._dynamic:
            return run_dynamic(run_python)
        grad_mode, trace = state.paused_below, sys.gettrace()
        try:
            return self._replay(args, kwargs, run_python)
        except KeyboardInterrupt:  # It can skip the exit of any `with` block in a capture.
            state.base_level, state.capture, state.paused_below = None, None, grad_mode
            sys.settrace(trace)
            raise

    def _replay(
        self, args: tuple[Any, ...], kwargs: dict[str, Any], run_python: Callable[[], Any]
    ) -> Any:
        owner = args[0] if args and self._is_trainer(args[0]) else None
        while True:
            arguments = Arguments(args, kwargs, owner)
            program = self._program_for(arguments)
            if program is None:
                return run_python()
            if program.has_aliased_writes(arguments):
                self._warn("runs eagerly, since it writes to something that reaches it in two ways")
                return run_python()
            if not program.has_effects:
                return program.run(arguments)
            with write_lock:
                # Another thread may have changed an input, as by setting a `.grad` that was None.
                if program.inputs_match(arguments.tensors):
                    return program.run(arguments)

    def _is_trainer(self, first: object) -> bool:
        """Whether it is a dataclass that has this as a method, and holds a model or an optimizer.

        Taken apart like a batch, it would be captured again whenever a counter or a log changed.
        """
        kind = type(first)
        if not is_dataclass(kind) or getattr(kind, getattr(self, "__name__", ""), None) is not self:
            return False
        return any(hasattr(type(x), "_watched_as") for x in Attributes(first).entries().values())

    def _program_for(self, arguments: Arguments) -> Program | None:
        """None if this call must run the Python. It adds the rebound values to the arguments."""
        owners = tuple(id(x) for x in arguments.objects if not has_own_hash(x))
        slots = self._rebound.get(owners, [])
        _add_values(arguments, slots)
        search = self._search(_key(arguments, slots), arguments)
        if search.program is not None:
            self._excess_captures = max(0, self._excess_captures - 1)
            for problem in search.program.python.warnings(search.changes):
                self._warn(problem)
            return search.program
        if self._eager_calls_left:
            self._eager_calls_left -= 1
            return None
        if new := [change.slot for change in search.changes if _is_rebinding(change)]:
            _add_values(arguments, new)
            slots = slots + new
            with self._lock:
                others = [item for item in self._rebound.items() if item[0] != owners]
                self._rebound = dict([(owners, slots), *others][: self._cache_size])
        return self._capture(arguments, slots, search)

    def _search(self, key: Hashable, arguments: Arguments) -> _Search:
        nearest = _Search(None, [])
        for entry in self._entries:
            if entry.key == key:
                changes = entry.program.python.changes()
                followed = [change for change in changes if change.is_followed]
                if not followed and entry.program.applies_to(arguments.tensors):
                    self._remember(entry)
                    return _Search(entry.program, changes)
                if not nearest.is_known:
                    nearest = _Search(None, followed, is_known=True)
        return nearest

    def _capture(self, arguments: Arguments, slots: list[Slot], search: _Search) -> Program | None:
        key = _key(arguments, slots)
        try:
            program = Program(self._function, arguments, slots)
        except Unreplayable as reason:
            # One failure is usual, for a function that makes its state on the first call.
            self._failed_captures += 1
            if self._failed_captures > 1:
                self._warn(f"runs eagerly, since {reason}; dynamic=True would still fuse it")
                self._eager_calls_left = min(2**self._failed_captures, MAX_CALLS_BETWEEN_ATTEMPTS)
            return None
        self.captures += 1
        self._failed_captures = 0
        if program.is_reusable:
            self._remember(_Entry(key, program))
        is_repeated = search.is_known or not program.is_reusable
        self._excess_captures += REPEATED_CAPTURE_WEIGHT if is_repeated else 1
        if self._excess_captures > max(CAPTURES_BEFORE_WARNING, self._cache_size):
            self._warn(_why_captured_again(program, search), once_for="captured again")
        return program

    def _remember(self, entry: _Entry) -> None:
        if not self._entries or self._entries[0] is not entry:
            with self._lock:
                others = [each for each in self._entries if each is not entry]
                self._entries = [entry, *others][: self._cache_size]

    def _warn(self, problem: str, once_for: str | None = None) -> None:
        if (once_for or problem) not in self._warned:
            self._warned.add(once_for or problem)
            warn_at_caller(RuntimeWarning(f"compile: the function {problem}"))


def _add_values(arguments: Arguments, slots: Iterable[Slot]) -> None:
    for holder, key in slots:
        arguments.add(holder.get(key))


def _key(arguments: Arguments, slots: Iterable[Slot]) -> Hashable:
    modes = state.paused_below, are_deterministic_algorithms_enabled(), mode.is_pytorch
    signatures = tuple(map(signature, arguments.tensors))
    described = tuple(arguments.templates), tuple(arguments.extras)
    return modes, signatures, tuple(map(Slot.identity, slots)), described


def _is_rebinding(change: Change) -> bool:
    """Whether the entry has got new tensors, which a capture could take as it takes arguments.

    A leaf is left out, because optimizers and stores know it by its identity.
    """
    if change.old is MISSING or not change.slot.holder.can_store:
        return False
    described = Arguments((), {})
    described.add(change.new)
    are_plain = all(type(x) is Tensor and not x._cell.is_leaf for x in described.tensors)
    return bool(described.tensors) and are_plain and not described.objects


def _why_captured_again(program: Program, search: _Search) -> str:
    if not program.is_reusable:
        cause = "it stores a new tensor outside itself; return that tensor"
    elif search.changes:
        cause = f"{search.changes[0].label} keeps changing; keep that in a tensor"
    elif search.is_known:
        cause = "a guard or a tensor that it uses keeps changing; keep that the same"
    else:
        cause = (
            "its arguments keep changing, in shape or in anything but a tensor's values; "
            "pad them to a few sizes, pass numbers as tensors and batches as dataclasses"
        )
    return f"is captured again on every call, since {cause}, or compile with dynamic=True"


@overload
def compile(fn: Module, *, cache_size: int = 8, dynamic: bool = False) -> CompiledModule: ...  # type: ignore[overload-overlap]
@overload
def compile(fn: Callable[..., Any], *, cache_size: int = 8, dynamic: bool = False) -> Compiled: ...
@overload
def compile(*, cache_size: int = 8, dynamic: bool = False) -> Callable[[Any], Compiled]: ...
@named
def compile(
    fn: Callable[..., Any] | None = None, *, cache_size: int = 8, dynamic: bool = False
) -> Any:
    """Fuse a function, a module or a whole training step.

    By default it is captured once and replayed without its Python. It is captured again for new
    shapes or Python arguments, and `cache_size` captures are kept. Numbers outside it stay frozen,
    with a warning if they change. With `dynamic=True` nothing is frozen: the Python runs in every
    call, so sizes, branches and host reads may all vary.

    >>> @wt.compile
    ... def propagate(x, src, dst):
    ...     return wt.segment_sum(x[src] * 2, dst, 2)
    >>> propagate(wt.tensor([1.0, 2.0]), wt.tensor([0, 1, 1]), wt.tensor([1, 1, 0])).tolist()
    [4.0, 6.0]
    >>> wt.compile(lambda x: x[x > 0] * len(x), dynamic=True)(wt.tensor([-1, 2])).tolist()
    [4]
    """
    size = int_of(cache_size, "cache_size", low=1)
    if not isinstance(dynamic, bool):
        raise error(TypeError, f"dynamic must be True or False, not {dynamic!r}")
    if fn is None:
        return functools.partial(compile, cache_size=size, dynamic=dynamic)
    if not callable(fn):
        raise error(TypeError, f"needs a function, not {type(fn).__name__}")
    compiled = Compiled(fn, size, dynamic)
    as_module = getattr(type(fn), "_as_module", None)  # `Module` is in a layer above this one.
    return compiled if as_module is None else as_module(fn, compiled)
