"""Python objects that hold other objects, behind one interface: entries that can be read and set.

They reach past `__getattr__`, properties and `__missing__`, so that looking runs no user code.
"""

from __future__ import annotations

import sys
import types
import zlib
from collections import deque
from collections.abc import Iterable
from typing import Any, ClassVar, NamedTuple

import numpy as np

from wgtensor.autograd.store import GradientStore
from wgtensor.tensor import Tensor

MISSING: Any = type("Missing", (), {"__repr__": lambda _: "<missing>"})()
MAX_BACKUP_BYTES = 2**26
SAMPLED_ELEMENTS = 16384


class Identity:
    """Compares equal only for the very same object, which it keeps alive."""

    __slots__ = ("target",)

    def __init__(self, target: Any) -> None:
        self.target = target

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Identity) and other.target is self.target

    def __hash__(self) -> int:
        return id(self.target)


class Holder:
    can_store: ClassVar[bool] = True

    def __init__(self, target: Any) -> None:
        self.target = target

    def entries(self) -> dict[Any, Any]:
        """A shallow copy."""
        raise NotImplementedError

    def size(self) -> int:
        return len(self.target)

    def get(self, key: Any) -> Any:
        """The value, or `MISSING`."""
        return self.entries().get(key, MISSING)

    def store(self, key: Any, value: Any) -> None:
        """`MISSING` deletes the entry."""
        raise NotImplementedError

    def store_all(self, changes: Iterable[tuple[Any, Any]]) -> None:
        # Deletions go first and backwards, so that a list's positions stay valid.
        changes = list(changes)
        for key in [key for key, value in reversed(changes) if value is MISSING]:
            if self.get(key) is not MISSING:
                self.store(key, MISSING)
        for key, value in changes:
            if value is not MISSING:
                self.store(key, value)

    def label(self, name: str, key: Any) -> str:
        """How the user would write an entry, given how they would write the holder."""
        is_tensor = isinstance(key, Identity) or is_foreign_array(key)  # Its repr would read it.
        return f"{name}[{'...' if is_tensor else repr(key)}]"


class Slot(NamedTuple):
    holder: Holder
    key: Any

    def identity(self) -> tuple[int, Any]:
        return id(self.holder.target), self.key


class Items(Holder):
    """A dict. A tensor as a key is wrapped, because its `==` does not give a bool."""

    def entries(self) -> dict[Any, Any]:
        items = self.target.items()
        return {Identity(key) if isinstance(key, Tensor) else key: value for key, value in items}

    def get(self, key: Any) -> Any:
        return dict.get(self.target, key.target if type(key) is Identity else key, MISSING)

    def store(self, key: Any, value: Any) -> None:
        key = key.target if type(key) is Identity else key
        if value is MISSING:
            del self.target[key]
        else:
            self.target[key] = value


class Globals(Items):
    def label(self, name: str, key: Any) -> str:
        return f"{name}.{key}" if name else str(key)


class Elements(Holder):
    """A list, a deque or a tuple."""

    def entries(self) -> dict[Any, Any]:
        return dict(enumerate(self.target))

    def get(self, key: Any) -> Any:
        return self.target[key] if key < len(self.target) else MISSING

    def store(self, key: Any, value: Any) -> None:
        if value is MISSING:
            del self.target[key]
        elif key < len(self.target):
            self.target[key] = value
        else:
            self.target.append(value)


class Members(Holder):
    """A set."""

    def entries(self) -> dict[Any, Any]:
        return {Identity(x) if isinstance(x, Tensor) else x: True for x in self.target}

    def get(self, key: Any) -> Any:
        return (key.target if type(key) is Identity else key) in self.target or MISSING

    def store(self, key: Any, value: Any) -> None:
        member = key.target if type(key) is Identity else key
        (self.target.discard if value is MISSING else self.target.add)(member)

    def label(self, name: str, key: Any) -> str:
        return name


class Gradients(Holder):
    """A `GradientStore`."""

    def entries(self) -> dict[Any, Any]:
        return {Identity(tensor): grad for tensor, grad in self.target._entries.values()}

    def size(self) -> int:
        return len(self.target._entries)

    def get(self, key: Any) -> Any:
        return self.target._entries.get(id(key.target), (None, MISSING))[1]

    def store(self, key: Any, value: Any) -> None:
        if value is MISSING:
            del self.target._entries[id(key.target)]
        else:
            self.target._entries[id(key.target)] = key.target, value


class Attributes(Holder):
    """An instance, with its slots, or a class."""

    def __init__(self, target: Any) -> None:
        super().__init__(target)
        self._slots = {
            name: member
            for base in (() if isinstance(target, type) else type(target).__mro__)
            if "__slots__" in vars(base) and not isinstance(target, Tensor)
            for name, member in vars(base).items()
            if isinstance(member, types.MemberDescriptorType)
        }

    def _namespace(self) -> Any:
        try:
            return object.__getattribute__(self.target, "__dict__")
        except AttributeError:
            return getattr(self.target, "__dict__", {})

    def entries(self) -> dict[Any, Any]:
        filled = {name: x for name in self._slots if (x := self.get(name)) is not MISSING}
        return filled | dict(self._namespace())

    def size(self) -> int:
        return len(self.entries() if self._slots else self._namespace())

    def get(self, key: Any) -> Any:
        if key not in self._slots:
            return self._namespace().get(key, MISSING)
        try:
            return self._slots[key].__get__(self.target)
        except AttributeError:
            return MISSING

    def store(self, key: Any, value: Any) -> None:
        if isinstance(self.target, type) or key in self._slots:
            base: Any = type if isinstance(self.target, type) else object
            if value is MISSING:
                base.__delattr__(self.target, key)
            else:
                base.__setattr__(self.target, key, value)
        else:
            Items(self._namespace()).store(key, value)

    def label(self, name: str, key: Any) -> str:
        return f"{name}.{key}"


class Variable(Holder):
    """The cell of an enclosing function's variable. Its one key is None."""

    def entries(self) -> dict[Any, Any]:
        return {None: self.get(None)}

    def size(self) -> int:
        return 1

    def get(self, key: Any) -> Any:
        try:
            return self.target.cell_contents
        except ValueError:
            return MISSING

    def store(self, key: Any, value: Any) -> None:
        if value is MISSING:
            del self.target.cell_contents
        else:
            self.target.cell_contents = value

    def label(self, name: str, key: Any) -> str:
        return name


class InContext(Variable):
    """A `ContextVar`."""

    can_store = False

    def get(self, key: Any) -> Any:
        return self.target.get(MISSING)


class Attribute(NamedTuple):
    """The key of a container's attribute, as against one of its items."""

    name: str


class WithAttributes(Holder):
    """An instance of a subclass of dict or list, which has attributes besides its items."""

    def __init__(self, items: Holder) -> None:
        super().__init__(items.target)
        self._items, self._attributes = items, Items(vars(items.target))

    def entries(self) -> dict[Any, Any]:
        own = {Attribute(name): value for name, value in self._attributes.target.items()}
        return self._items.entries() | own

    def size(self) -> int:
        return self._items.size() + self._attributes.size()

    def get(self, key: Any) -> Any:
        return self._attributes.get(key.name) if type(key) is Attribute else self._items.get(key)

    def store(self, key: Any, value: Any) -> None:
        if type(key) is Attribute:
            self._attributes.store(key.name, value)
        else:
            self._items.store(key, value)

    def label(self, name: str, key: Any) -> str:
        return f"{name}.{key.name}" if type(key) is Attribute else super().label(name, key)


class Summary(Holder):
    """An array or a long container, seen as one value that changes when it does."""

    can_store = False

    def __init__(self, target: Any, is_exact: bool) -> None:
        super().__init__(target)
        self._is_exact = is_exact
        self.backup = _backup(target)  # For a capture that is abandoned after it has written.

    def entries(self) -> dict[Any, Any]:
        target = self.target
        return {None: digest(target, self._is_exact) if is_host_array(target) else len(target)}

    def size(self) -> int:
        return 1

    def label(self, name: str, key: Any) -> str:
        return name


def _backup(target: Any) -> Any:
    if isinstance(target, np.ndarray):
        return (
            target.copy() if target.flags.writeable and target.nbytes <= MAX_BACKUP_BYTES else None
        )
    is_plain = is_host_array(target) and str(target.layout) == "torch.strided"
    is_kept = is_plain and not target.requires_grad and target.nbytes <= MAX_BACKUP_BYTES
    return target.clone() if is_kept else None


def is_foreign_array(value: object) -> bool:
    """NumPy's or PyTorch's. One of the latter can exist only if the program imported it."""
    return isinstance(value, (np.ndarray, getattr(sys.modules.get("torch"), "Tensor", ())))


def is_host_array(value: Any) -> bool:
    """A tensor of the PyTorch device is none: a capture sees each use of its cell."""
    return (
        is_foreign_array(value) and str(getattr(value, "device", "")).partition(":")[0] != "webgpu"
    )


def digest(array: Any, is_exact: bool) -> tuple[Any, ...]:
    """Without `is_exact`, a large array is only sampled, so that a call does not read all of it."""
    if not isinstance(array, np.ndarray):
        array = array.detach().cpu().to_dense()
        array = (array.float() if array.is_floating_point() else array).numpy()
    step = 1 if is_exact else max(1, array.size // SAMPLED_ELEMENTS) | 1
    sample = array if step == 1 else array.flat[::step]
    return array.shape, array.dtype.str, zlib.crc32(sample.tobytes())


def container_holder(value: object) -> Holder | None:
    """For the containers whose entries are all data, whatever names the code mentions."""
    if not isinstance(value, (dict, list, tuple, deque)):
        return Gradients(value) if isinstance(value, GradientStore) else None
    holder = Items(value) if isinstance(value, dict) else Elements(value)
    # A dict may be its own `__dict__`, so that its keys are its attributes.
    if isinstance(value, tuple) or getattr(value, "__dict__", value) is value:
        return holder
    return WithAttributes(holder)


def is_sequence(holder: Holder) -> bool:
    return isinstance(holder.target, (list, deque)) and holder.can_store
