"""Finds the Python state that a function may read or write, so that replays can follow it.

Python has no hook for reading a variable. So the watch starts from the function and its arguments,
and looks into each object that it can reach through a name that the running code mentions. It is
told of each function as that starts, so it always sees an entry before the code can touch it. That
finds somewhat more than the function really uses, which can cost a capture but never an answer.

A class of wgtensor's says how it is to be watched in `_watched_as`: a "layer" and all that it
holds are followed, an "optimizer" likewise but for its options, and a "wrapper" is looked through.

Each holder that it finds gets a `Record`. Comparing those with the present shows what the function
wrote, when the capture ends, and what the caller has changed, before each replay.
"""

from __future__ import annotations

import functools
import io
import queue
import random
import sys
import time
import types
from collections import UserDict, UserList
from collections.abc import Callable, Collection, Iterable, Iterator
from contextlib import contextmanager
from typing import Any

from wgtensor.autograd.store import GradientStore
from wgtensor.compiler import holders
from wgtensor.compiler.code_names import is_library, mentions, on_each_call
from wgtensor.compiler.guards import ATOMS
from wgtensor.compiler.holders import MISSING, Holder, Identity, Slot
from wgtensor.compiler.records import Change, Policy, Record
from wgtensor.core.capture import Unreplayable
from wgtensor.tensor import Tensor

MAX_ENTRIES = 2048  # Of a longer container, only the length and the tensors in use are watched.

# What a layer's methods reach without naming it as an attribute.
_LAYER_TABLES = ("_parameters", "_modules", "_buffers", "_plain_tensors", "_training")
_WHOLE_DICT = {"items", "values", "keys", "copy"}
_CLOCKS = (time.time, time.time_ns, time.monotonic, time.perf_counter)

Found = tuple[Any, str, Policy]  # An object, its name, and the policy of the way that led to it.


class _Names:
    """All that the code so far mentions."""

    def __init__(self) -> None:
        self.attributes: set[str] = set()
        self.layer_attributes = set(_LAYER_TABLES)  # By wgtensor's own layers.
        self.variables: set[str] = set()
        self.strings: set[str] = set()


class Watch:
    def __init__(self) -> None:
        self.records: dict[int, Record] = {}  # By the id of the holder's target.
        self.unrepeatable: list[str] = []  # The names of clocks and of the host's random numbers.
        self.keyed_tensors: list[Tensor] = []
        self._names = _Names()
        self._seen: dict[int, tuple[Any, Policy]] = {}
        self._ignored: set[int] = set()
        self._codes: dict[int, types.CodeType] = {}  # By id, since hashing one is slow.
        self._globals: dict[int, set[str]] = {}  # The names mentioned, by the id of their dict.
        self._functions: list[Found] = []
        self._libraries: list[Found] = []
        self._long: list[tuple[Holder, str]] = []
        self._loaded = set(sys.modules)
        self._is_paused = False

    @contextmanager
    def following(self, roots: Iterable[Found]) -> Iterator[None]:
        self.visit(roots)
        with on_each_call(self._note_call):
            yield

    def existed(self, value: object) -> bool:
        return id(value) in self._seen

    def ignore(self, made_inside: object) -> None:
        self._ignored.add(id(made_inside))

    def follow(self, owner: object, attributes: Collection[str] = ()) -> None:
        """Watch an object of wgtensor's that is in use, even if no name has led to it."""
        is_new = id(owner) not in self._seen and id(owner) not in self._ignored
        if not self._is_paused and (is_new or not self._names.attributes.issuperset(attributes)):
            with self.paused():
                self._names.attributes.update(attributes)
                self.visit([(owner, type(owner).__name__, Policy.FOLLOWED), *self._newly_named()])

    @contextmanager
    def paused(self) -> Iterator[None]:
        """The names in the code that runs meanwhile do not count."""
        was_paused, self._is_paused = self._is_paused, True
        try:
            yield
        finally:
            self._is_paused = was_paused

    @contextmanager
    def accepting_changes(self) -> Iterator[None]:
        """What the block changes counts as having been so from the start."""
        earlier = [(record, record.holder.entries()) for record in self.records.values()]
        with self.paused():
            yield
            for record, before in earlier:
                now = record.holder.entries()
                for key in before | now:
                    if before.get(key, MISSING) is not now.get(key, MISSING):
                        record.before[key] = now.get(key, MISSING)
                        record.visited.discard(key)
            self.visit(self._newly_named())

    def _note_call(self, frame: types.FrameType) -> None:
        code = frame.f_code
        if id(code) in self._codes or self._is_paused:
            return
        self._codes[id(code)] = code
        module, names = frame.f_globals.get("__name__"), self._names
        if str(module).startswith("wgtensor.nn."):
            names.layer_attributes |= mentions(code).attributes
            self.visit(self._newly_named())
        elif not is_library(module) and (module in self._loaded or module not in sys.modules):
            mentioned = mentions(code)
            names.attributes |= mentioned.attributes
            names.variables |= mentioned.variables
            names.strings |= mentioned.strings
            self._watch_globals(frame.f_globals, "").update(mentioned.globals)
            imported = [(sys.modules.get(name), name, Policy.FROZEN) for name in mentioned.imports]
            self.visit([*imported, *self._newly_named()])

    def _newly_named(self) -> list[Found]:
        found = [each for record in self.records.values() for each in self._unvisited(record)]
        found += [each for function in self._functions for each in self._variables(*function)]
        return found + [each for module in self._libraries for each in self._exports(*module)]

    def _unvisited(self, record: Record) -> list[Found]:
        if len(record.visited) == len(record.before):
            return []
        keys = [
            key
            for key, value in record.before.items()
            if key not in record.visited and record.is_watched(key, value)
        ]
        record.visited.update(keys)
        label = functools.partial(record.holder.label, record.name)
        return [(record.before[key], label(key), record.policy) for key in keys]

    def visit(self, found: Iterable[Found]) -> None:
        pending = list(found)[::-1]
        while pending:
            value, name, policy = pending.pop()
            if isinstance(value, str):
                self._names.strings.add(value)  # It may be used as a key.
            if isinstance(value, ATOMS) or id(value) in self._ignored:
                continue
            kind = getattr(type(value), "_watched_as", "")
            policy = {"layer": Policy.FOLLOWED, "optimizer": Policy.OPTIONS}.get(kind, policy)
            if id(value) not in self._seen or self._seen[id(value)][1] < policy:
                self._seen[id(value)] = value, policy
                pending += self._inside(value, name, policy)[::-1]

    def _inside(self, value: Any, name: str, policy: Policy) -> list[Found]:
        """Start to watch an object, and give those that it leads to."""
        if (parts := _fixed_parts(value)) is not None:
            return [(part, name, policy) for part in parts]
        if isinstance(value, types.FunctionType):
            self._functions.append((value, name, policy))
            return self._variables(value, name, policy)
        if isinstance(value, types.CellType):
            return self._record(holders.Variable(value), name, policy)
        if isinstance(value, types.ModuleType):
            if not is_library(value.__name__):
                self._watch_globals(vars(value), name).add("*")
                return self._unvisited(self.records[id(vars(value))])
            self._libraries.append((value, name, policy))
            return self._exports(value, name, policy)
        if _is_unrepeatable(value):
            self.unrepeatable.append(name)
            return []
        if _is_stream(value):
            raise Unreplayable(f"it takes items from {name}")
        if holders.is_host_array(value):
            return self._record(holders.Summary(value, policy > Policy.FROZEN), name, policy)
        holder = (
            holders.Members(value) if isinstance(value, set) else holders.container_holder(value)
        )
        if holder is not None:
            return self._container(holder, name, policy)
        return self._instance(value, name, policy)

    def _container(self, holder: Holder, name: str, policy: Policy) -> list[Found]:
        if holder.size() > MAX_ENTRIES:
            self._long.append((holder, name))
            return self._record(holders.Summary(holder.target, False), name, policy)
        if isinstance(holder.target, tuple):
            return [(x, holder.label(name, n), policy) for n, x in enumerate(holder.target)]
        if isinstance(holder.target, GradientStore):
            policy = Policy.FOLLOWED
        keys, names = list(holder.entries()), self._names
        self.keyed_tensors += [key.target for key in keys if isinstance(key, Identity)]

        def is_watched(key: Any, value: Any) -> bool:
            if policy is Policy.FOLLOWED or not isinstance(key, str) or key in names.strings:
                return True
            if not isinstance(value, ATOMS) and (policy is Policy.FROZEN or key == "params"):
                return True
            # A dict that no code indexes by name is presumably used whole.
            is_whole = names.strings.isdisjoint(keys) or bool(_WHOLE_DICT & names.attributes)
            return policy is Policy.FROZEN and is_whole

        return self._record(holder, name, policy, is_watched)

    def _instance(self, value: Any, name: str, policy: Policy) -> list[Found]:
        names, is_class = self._names, isinstance(value, type)
        if is_class and is_library(value.__module__):
            return []
        if isinstance(value, Tensor) and not vars(value):
            return []
        is_layer = getattr(type(value), "_watched_as", None) == "layer"
        always = ("data",) if isinstance(value, (UserDict, UserList)) else ()

        def is_watched(key: Any, value: Any) -> bool:
            # A class's methods may run without being named, as operators do.
            return (
                key in names.attributes
                or key in always
                or (is_layer and key in names.layer_attributes)
                or (is_class and isinstance(value, types.FunctionType))
            )

        classes = value.__bases__ if is_class else (type(value),)
        found = self._record(holders.Attributes(value), name, policy, is_watched)
        return found + [(each, each.__name__, policy) for each in classes]

    def _record(
        self,
        holder: Holder,
        name: str,
        policy: Policy,
        is_watched: Callable[[Any, Any], bool] = lambda key, value: True,
    ) -> list[Found]:
        record, earlier = (
            Record(holder, name, policy, is_watched),
            self.records.get(id(holder.target)),
        )
        if earlier is not None and type(earlier.holder) is not holders.Summary:
            record.before = earlier.before  # Only the policy has changed.
        self.records[id(holder.target)] = record
        return self._unvisited(record)

    def _watch_globals(self, namespace: dict[str, Any], name: str) -> set[str]:
        """The set of its names in use. A "*" there stands for its module's attributes too."""
        if id(namespace) not in self._globals:
            own = self._globals[id(namespace)] = set()
            names = self._names

            def is_watched(key: Any, value: Any) -> bool:
                return key in own or ("*" in own and key in names.attributes)

            record = Record(holders.Globals(namespace), name, Policy.FROZEN, is_watched)
            self.records[id(namespace)] = record
        return self._globals[id(namespace)]

    def _variables(self, function: Any, name: str, policy: Policy) -> list[Found]:
        code = function.__code__
        if id(code) not in self._codes:
            return []
        cells = zip(code.co_freevars, function.__closure__ or (), strict=True)
        found = [(cell, own, policy) for own, cell in cells if own in self._names.variables]
        defaults = [*(function.__defaults__ or ()), *(function.__kwdefaults__ or {}).values()]
        return found + [(value, f"a default of {code.co_name}", policy) for value in defaults]

    def _exports(self, module: Any, name: str, policy: Policy) -> list[Found]:
        """A library's module matters only as a way to a clock or to the host's random numbers."""
        if module.__name__ not in ("numpy", "numpy.random", "random", "time"):
            return []
        exports = [(vars(module).get(each), f"{name}.{each}") for each in self._names.attributes]
        return [
            (value, label, policy)
            for value, label in exports
            if isinstance(value, types.ModuleType) or _is_unrepeatable(value)
        ]

    def changes(self) -> list[Change]:
        with self.paused():
            return [change for record in self.records.values() for change in record.changes()]

    def finish(self, is_used: Callable[[Tensor], bool], skipped: Iterable[Slot]) -> list[Record]:
        """The records to check before a replay. They also cover each tensor that was used."""
        for holder, name in self._long:
            self.records[-id(holder)] = Record(holder, name, Policy.FROZEN, lambda *_: False)
        for record in self.records.values():
            keys = {key for key, x in record.before.items() if isinstance(x, Tensor) and is_used(x)}
            if keys and not isinstance(record.holder, holders.Globals):
                record.is_watched = functools.partial(_either, keys, record.is_watched)
        for slot in skipped:
            if (own := self.records.get(id(slot.holder.target))) is not None:
                own.skipped.add(slot.key)
        records = list(self.records.values())
        for record in records:
            record.narrow()
        return records

    def close(self) -> None:
        self.records, self._seen, self._functions, self._long = {}, {}, [], []
        self.keyed_tensors = []


def _either(keys: set[Any], is_watched: Callable[[Any, Any], bool], key: Any, value: Any) -> bool:
    return key in keys or is_watched(key, value)


def _fixed_parts(value: Any) -> list[Any] | None:
    """For a wrapper that nobody changes, such as a bound method or a transform, what it wraps."""
    if _is_unrepeatable(value):
        return None
    if isinstance(value, (types.MethodType, types.BuiltinMethodType)):
        owner = None if isinstance(value.__self__, types.ModuleType) else value.__self__
        return [getattr(value, "__func__", None), owner]
    if isinstance(value, functools.partial):
        return [value.func, *value.args, *value.keywords.values()]
    if isinstance(value, property):
        return [value.fget, value.fset]
    if isinstance(value, types.FunctionType):
        if not is_library(value.__globals__.get("__name__")):
            return None
        contents = [holders.Variable(cell).get(None) for cell in value.__closure__ or ()]
        return [each for each in contents if callable(each)]
    is_ours = getattr(type(value), "_watched_as", None) == "wrapper"
    return (
        [value.__wrapped__] if is_ours or isinstance(value, (staticmethod, classmethod)) else None
    )


def _is_unrepeatable(value: Any) -> bool:
    if isinstance(value, (types.BuiltinMethodType, types.MethodType)):
        return value in _CLOCKS or _is_unrepeatable(value.__self__)
    numpy_random = sys.modules.get("numpy.random")
    generators = (numpy_random.Generator, numpy_random.RandomState) if numpy_random else ()
    return isinstance(value, (random.Random, *generators))


def _is_stream(value: Any) -> bool:
    if isinstance(value, (type, io.IOBase)):
        return False
    return hasattr(type(value), "__next__") or isinstance(value, (queue.Queue, queue.SimpleQueue))
