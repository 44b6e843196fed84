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
import re
import sys
import types
from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any, TypeVar

from wgtensor.autograd.store import GradientStore
from wgtensor.compiler import holders, library_objects
from wgtensor.compiler.code_names import is_library, mentions, on_each_call
from wgtensor.compiler.guards import ATOMS
from wgtensor.compiler.holders import MISSING, Attribute, Holder, Identity, Slot
from wgtensor.compiler.library_objects import is_unrepeatable
from wgtensor.compiler.records import Change, Policy, Record
from wgtensor.core.capture import Unreplayable
from wgtensor.tensor import Tensor

T = TypeVar("T")

MAX_ENTRIES = 2048  # Of a longer container, only the length and the tensors in use are watched.

# What a layer's methods reach without naming it as an attribute.
_LAYER_TABLES = ("_parameters", "_modules", "_buffers", "_plain_tensors", "_training")
_DICT_METHODS = {*dir(dict), "__dict__"}
_OWNER = "self"
_FINAL_NAME = re.compile(r"(\w*)['\]]*$")

Found = tuple[Any, str, Policy]  # An object, its name, and the policy of the way that led to it.


class _Names:
    """All that the code so far mentions."""

    def __init__(self) -> None:
        self.attributes: set[str] = set()
        self.data_attributes: set[str] = set()  # Those of them that are not only called.
        self.layer_attributes = set(_LAYER_TABLES)  # By wgtensor's own layers.
        self.variables: set[str] = set()
        self.strings: set[str] = set()
        self.indexed: set[str] = set()
        self.passed_on = {_OWNER}  # A library's method may use any entry of its owner.
        self.inspected: set[str] = set()
        self.parameters: set[str] = set()
        self.has_computed_attributes = self.spreads_keywords = False


class Watch:
    def __init__(self) -> None:
        self.records: dict[int, Record] = {}  # By the id of the holder's target.
        self.unrepeatable: list[str] = []  # The names of clocks and of the host's random numbers.
        self.keyed_tensors: list[Tensor] = []
        self.is_exact = False  # Whether long containers and arrays are watched whole.
        # The function may have cleared an optimizer's state, which does not show while it is empty.
        self.is_provisional = False
        self._names = _Names()
        self._seen: dict[int, tuple[Any, Policy]] = {}
        self._known_as: dict[int, set[str]] = defaultdict(set)  # The final names of an object.
        self._inspected: set[int] = set()  # Those that a function inspects as its own argument.
        self._inspecting: dict[int, frozenset[str]] = {}  # Its variables for them, by its code.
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
        if not self._is_paused and (is_new or not self._names.data_attributes >= {*attributes}):
            with self.paused():
                self._names.attributes.update(attributes)
                self._names.data_attributes.update(attributes)
                self.visit([(owner, type(owner).__name__, Policy.FOLLOWED), *self._newly_named()])

    def note_entries(self, container: Any, name: str) -> None:
        """Watch all that a library's dict or list holds, without looking any further."""
        if id(container) not in self.records and (holder := holders.container_holder(container)):
            self.records[id(container)] = Record(holder, name, Policy.FOLLOWED, lambda *_: True)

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
                    # What the function itself has changed, as by clearing a state, still counts.
                    is_untouched = before.get(key, MISSING) is record.before.get(key, MISSING)
                    if is_untouched and before.get(key, MISSING) is not now.get(key, MISSING):
                        record.before[key] = now.get(key, MISSING)
                        record.visited.discard(key)
                        is_optimizers = record.policy is Policy.OPTIONS
                        self.is_provisional |= (
                            is_optimizers and "state" in self._names.data_attributes
                        )
            self.visit(self._newly_named())

    def _note_call(self, frame: types.FrameType) -> None:
        if self._is_paused:
            return
        if library_objects.starts_a_thread(frame):
            raise Unreplayable("it hands work to another thread")
        if library_objects.seeds_from_the_system(frame):
            self.unrepeatable.append("an unseeded random generator")
        if id(frame.f_code) not in self._codes:
            self._note_code(frame)
        if variables := self._inspecting.get(id(frame.f_code)):
            objects = {id(value) for name, value in frame.f_locals.items() if name in variables}
            if not objects <= self._inspected:
                self._inspected |= objects
                self.visit(self._newly_named())

    def _note_code(self, frame: types.FrameType) -> None:
        code = frame.f_code
        self._codes[id(code)] = code
        module, names = frame.f_globals.get("__name__"), self._names
        if str(module).startswith("wgtensor.nn."):
            names.layer_attributes |= mentions(code).attributes | mentions(code).methods
            self.visit(self._newly_named())
        elif not is_library(module) and (module in self._loaded or module not in sys.modules):
            mentioned = mentions(code)
            names.attributes |= mentioned.attributes | mentioned.methods
            names.data_attributes |= mentioned.attributes
            names.variables |= mentioned.variables
            names.strings |= mentioned.strings
            names.parameters.update(code.co_varnames[: code.co_argcount + code.co_kwonlyargcount])
            names.spreads_keywords |= mentioned.spreads_keywords
            names.indexed |= mentioned.indexed
            names.passed_on |= mentioned.passed_on
            own = {*code.co_varnames, *code.co_cellvars, *code.co_freevars}
            self._inspecting[id(code)] = mentioned.inspected & own
            names.inspected |= mentioned.inspected - own
            names.has_computed_attributes |= bool(mentioned.inspected)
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
            self._known_as[id(value)].add(_FINAL_NAME.findall(name)[0])
            if id(value) in self.records:  # Under its new name, more of it may be in use.
                pending += self._unvisited(self.records[id(value)])
            kind = getattr(type(value), "_watched_as", "")
            policy = {"layer": Policy.FOLLOWED, "optimizer": Policy.OPTIONS}.get(kind, policy)
            if id(value) not in self._seen or self._seen[id(value)][1] < policy:
                self._seen[id(value)] = value, policy
                pending += self._inside(value, name, policy)[::-1]

    def _inside(self, value: Any, name: str, policy: Policy) -> list[Found]:
        """Start to watch an object, and give those that it leads to."""
        if isinstance(value, types.MethodType) and not is_unrepeatable(value):
            return [(value.__func__, name, policy), (value.__self__, _OWNER, policy)]
        if (parts := library_objects.fixed_parts(value)) is not None:
            return [(part, name, policy) for part in parts]
        if isinstance(value, types.FunctionType):
            self._functions.append((value, name, policy))
            own = self._instance(value, name, policy) if vars(value) else []
            return own + self._variables(value, name, policy)
        if isinstance(value, ContextVar):
            return self._record(holders.InContext(value), name, policy)
        if isinstance(value, types.CellType):
            return self._record(holders.Variable(value), name, policy)
        if isinstance(value, types.ModuleType):
            if not is_library(value.__name__):
                self._watch_globals(vars(value), name).add("*")
                return self._unvisited(self.records[id(vars(value))])
            self._libraries.append((value, name, policy))
            return self._exports(value, name, policy)
        if is_unrepeatable(value):
            self.unrepeatable.append(name)
            return []
        if library_objects.is_stream(value):
            raise Unreplayable(f"it takes items from {name}")
        if holders.is_host_array(value):
            is_exact = self.is_exact or policy > Policy.FROZEN
            return self._record(holders.Summary(value, is_exact), name, policy)
        holder = (
            holders.Members(value) if isinstance(value, set) else holders.container_holder(value)
        )
        if holder is not None:
            return self._container(holder, name, policy)
        return self._instance(value, name, policy)

    def _container(self, holder: Holder, name: str, policy: Policy) -> list[Found]:
        if holder.size() > MAX_ENTRIES and not self.is_exact:
            self._long.append((holder, name))
            return self._record(holders.Summary(holder.target, False), name, policy)
        if isinstance(holder.target, tuple):
            return [(x, holder.label(name, n), policy) for n, x in enumerate(holder.target)]
        if isinstance(holder.target, GradientStore):
            policy = Policy.FOLLOWED
        names, known_as = self._names, self._known_as[id(holder.target)]
        self.keyed_tensors += [key.target for key in holder.entries() if isinstance(key, Identity)]
        is_subclass = type(holder.target) is not dict
        own_methods = {*dir(type(holder.target))} - _DICT_METHODS if is_subclass else set()

        def is_watched(key: Any, value: Any) -> bool:
            if isinstance(key, Attribute):
                return key.name in names.attributes
            if policy is Policy.FOLLOWED or not isinstance(key, str) or key in names.strings:
                return True
            if policy is Policy.OPTIONS:
                return key == "params" or (names.spreads_keywords and key in names.parameters)
            is_only_indexed = known_as <= names.indexed and known_as.isdisjoint(names.passed_on)
            if not is_only_indexed or not own_methods.isdisjoint(names.attributes):
                return True
            return is_subclass and key in names.attributes  # It may give its keys as attributes.

        return self._record(holder, name, policy, is_watched)

    def _instance(self, value: Any, name: str, policy: Policy) -> list[Found]:
        names, is_class = self._names, isinstance(value, type)
        if is_class and is_library(value.__module__):
            return []
        if isinstance(value, Tensor) and not vars(value):
            return []
        is_layer = getattr(type(value), "_watched_as", None) == "layer"
        contents = library_objects.contents_attribute(value)
        number, known_as = id(value), self._known_as[id(value)]

        def is_watched(key: Any, value: Any) -> bool:
            # A trainer's counter `step` is not read by a call of `optimizer.step()`.
            # A class's methods may run without being named, as operators do.
            return (
                key in names.data_attributes
                or (key in names.attributes and (is_class or callable(value)))
                or (names.has_computed_attributes and key in names.strings)
                or key == contents
                or number in self._inspected
                or (not is_class and not known_as.isdisjoint(names.inspected))
                or (is_layer and key in names.layer_attributes)
                or (is_class and isinstance(value, types.FunctionType))
            )

        classes = value.__bases__ if is_class else (type(value),)
        if contents is not None:
            names.passed_on.add(contents)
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
        if module.__name__ not in library_objects.WITH_UNREPEATABLE_EXPORTS:
            return []
        exports = [(vars(module).get(each), f"{name}.{each}") for each in self._names.attributes]
        return [
            (value, label, policy)
            for value, label in exports
            if isinstance(value, types.ModuleType) or is_unrepeatable(value)
        ]

    def found(self, kind: type[T]) -> list[T]:
        return [value for value, _ in self._seen.values() if isinstance(value, kind)]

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
        self._known_as.clear()


def _either(keys: set[Any], is_watched: Callable[[Any, Any], bool], key: Any, value: Any) -> bool:
    return key in keys or is_watched(key, value)
