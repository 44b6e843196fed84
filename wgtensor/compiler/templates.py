"""Nested containers as templates, from which each call builds its own, with its own tensors."""

from __future__ import annotations

import dataclasses
import enum
import types
from collections import defaultdict, deque
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from wgtensor.autograd.store import GradientStore
from wgtensor.compiler.guards import constant_key, has_own_hash
from wgtensor.compiler.holders import MISSING, Attributes, Holder, Identity, container_holder
from wgtensor.core.capture import Unreplayable
from wgtensor.dtypes import DType
from wgtensor.ops.arguments import tensor_of
from wgtensor.tensor import Tensor


@dataclasses.dataclass(slots=True, frozen=True)
class Constant:
    key: object
    value: Any = dataclasses.field(compare=False)


class Seen(NamedTuple):
    """A mutable container that came earlier, by its number."""

    number: int


class Container(NamedTuple):
    kind: type
    keys: tuple[Any, ...]
    children: tuple[Template, ...]


Template = int | Constant | Seen | Container  # An int is a tensor's place.


def holder_of(value: object) -> Holder | None:
    """For the containers that a call takes apart. Any other object counts by its identity."""
    is_record = isinstance(value, types.SimpleNamespace) or (
        dataclasses.is_dataclass(type(value)) and not hasattr(value, "_watched_as")
    )
    return container_holder(value) or (Attributes(value) if is_record else None)


def blank_like(container: Any) -> Any:
    if isinstance(container, GradientStore):
        return GradientStore()
    # A subclass's constructor may need arguments, and its `clear` may be forbidden.
    blank = container.__class__.__new__(container.__class__)
    if isinstance(container, deque):
        deque.__init__(blank, maxlen=container.maxlen)
    if isinstance(container, defaultdict):
        blank.default_factory = container.default_factory
    if getattr(container, "__dict__", None) is container:
        blank.__dict__ = blank
    return blank


class Describer:
    """Makes templates, and numbers the distinct tensors and mutable containers that it meets."""

    def __init__(self) -> None:
        self.tensors: list[Tensor] = []
        self.containers: list[Any] = []
        self.keyed_tensors: list[Tensor] = []  # Those that a dict or a store has as keys.
        self._numbers: dict[int, int] = {}

    def describe(self, value: Any) -> Template:
        if isinstance(value, Tensor):
            if id(value) not in self._numbers:
                self._numbers[id(value)] = len(self.tensors)
                self._add_tensor(value)
            return self._numbers[id(value)]
        if id(value) in self._numbers:
            return Seen(self._numbers[id(value)])
        holder = self._holder(value)
        if holder is None:
            return self._leaf(value)
        if not isinstance(value, tuple):
            self.number(value)
        entries = holder.entries()
        self.keyed_tensors += [key.target for key in entries if type(key) is Identity]
        return Container(type(value), tuple(entries), self._children(holder, entries))

    def _add_tensor(self, tensor: Tensor) -> None:
        self.tensors.append(tensor)

    def number(self, container: Any) -> None:
        self._numbers[id(container)] = len(self.containers)
        self.containers.append(container)

    def _children(self, holder: Holder, entries: Mapping[Any, Any]) -> tuple[Template, ...]:
        return tuple([self.describe(child) for child in entries.values()])

    def _holder(self, value: Any) -> Holder | None:
        return holder_of(value)

    def _leaf(self, value: Any) -> Template:
        raise NotImplementedError


class Arguments(Describer):
    """What one call is given. Two calls with equal templates differ only in their tensors."""

    def __init__(self, args: tuple[Any, ...], kwargs: dict[str, Any], owner: Any = None) -> None:
        """`owner` counts by its identity, even if it is a dataclass."""
        super().__init__()
        self.extras: list[object] = []  # The classes and attributes of tensors that have their own.
        self._owner = owner
        self.objects: list[Any] = []  # The leaves that can change while they stay the same object.
        self.uploaded: list[Tensor] = []
        self._uploads_arrays = True
        self.templates = [self.describe(args), self.describe(kwargs)]

    def add(self, value: Any) -> None:
        """One more argument, which the function reads from a variable or an attribute."""
        self._uploads_arrays = False
        self.templates.append(self.describe(value))

    def _add_tensor(self, tensor: Tensor) -> None:
        if type(tensor) is not Tensor or vars(tensor):
            own = [(name, self._constant(value)) for name, value in vars(tensor).items()]
            self.extras.append((len(self.tensors), type(tensor), *own))
        self.tensors.append(tensor)

    def _holder(self, value: Any) -> Holder | None:
        return None if value is self._owner else holder_of(value)

    def _children(self, holder: Holder, entries: Mapping[Any, Any]) -> tuple[Template, ...]:
        # A function may use a dataclass's arrays on the host, so only other arrays become tensors.
        outer = self._uploads_arrays
        self._uploads_arrays = outer and not isinstance(holder, Attributes)
        children = super()._children(holder, entries)
        self._uploads_arrays = outer
        return children

    def _leaf(self, value: Any) -> Template:
        if isinstance(value, np.ndarray) and self._uploads_arrays:
            self.uploaded.append(tensor_of(value))
            return self.describe(self.uploaded[-1])
        return self._constant(value)

    def _constant(self, value: Any) -> Constant:
        if not isinstance(value, (int, float, str, type(None))) and value is not MISSING:
            self.objects.append(value)
        return Constant(constant_key(value), value)


class Outcome(Describer):
    """What a captured function returned, or left in a container or a variable."""

    def __init__(self, given: Sequence[Any], existed: Callable[[Any], bool]) -> None:
        super().__init__()
        self._existed = existed
        for container in given:
            self.number(container)

    def _holder(self, value: Any) -> Holder | None:
        return None if self._existed(value) else holder_of(value)

    def _leaf(self, value: Any) -> Template:
        if not (_is_value(value) or self._existed(value)):
            raise Unreplayable(f"it makes a new {type(value).__name__} that outlives the call")
        return Constant(None, value)


def _is_value(leaf: object) -> bool:
    """Whether calls can share it."""
    shareable = type, types.FunctionType, types.ModuleType, enum.Enum, DType, slice, type(None)
    return leaf is MISSING or has_own_hash(leaf) or isinstance(leaf, shareable)


class Builder:
    """Builds values from templates, in the order in which they were described."""

    def __init__(
        self, tensors: Sequence[Any], models: Sequence[Any], given: Sequence[Any] = ()
    ) -> None:
        """`models` has a container to imitate for each number. The first few may be `given`."""
        self.containers = list(given)
        self._tensors, self._models = tensors, models

    def build(self, template: Template) -> Any:
        if isinstance(template, int):
            return self._tensors[template]
        if isinstance(template, Constant):
            return template.value
        if isinstance(template, Seen):
            return self.containers[template.number]
        kind, keys, children = template
        if issubclass(kind, tuple):
            items = [self.build(child) for child in children]
            return kind(*items) if hasattr(kind, "_fields") else kind(items)
        container = blank_like(self._models[len(self.containers)])
        self.containers.append(container)
        holder = holder_of(container)
        assert holder is not None
        for key, child in zip(keys, children, strict=True):
            holder.store(key, self.build(child))
        return container
