"""Modules that hold other modules, or parameters, by position or by key."""

from __future__ import annotations

import operator
from collections.abc import Iterable, Iterator, Mapping
from typing import Any, Generic, TypeVar, overload

from wgtensor.errors import error, named_methods
from wgtensor.nn import pytorch
from wgtensor.nn.module import Module
from wgtensor.nn.parameter import Parameter
from wgtensor.tensor import Tensor

Item = TypeVar("Item")
L = TypeVar("L", bound="_List[Any]")


@named_methods
class _List(Module, Generic[Item]):
    """A list whose items are registered under their positions."""

    _table = "_modules"
    _kind: type = Module

    def __init__(self, items: Iterable[Item] | None = None) -> None:
        super().__init__()
        self.extend(items or ())

    def _names(self) -> list[str]:
        return list(self.__dict__[self._table])

    def _name_at(self, index: int) -> str:
        names = self._names()
        if not -len(names) <= operator.index(index) < len(names):
            kind = type(self).__name__
            raise error(IndexError, f"index {index} is out of range for a {kind} of {len(names)}")
        return names[index]

    def _checked(self, item: Any) -> Any:
        if item is not None and not isinstance(item, self._kind):
            kind, found = self._kind.__name__, pytorch.type_name(item)
            raise error(TypeError, f"{type(self).__name__} holds {kind}s, not {found}")
        return item

    def _renumber(self, items: Iterable[Item]) -> None:
        self.__dict__[self._table] = {str(position): item for position, item in enumerate(items)}

    def __len__(self) -> int:
        return len(self._names())

    def __iter__(self) -> Iterator[Item]:
        return (getattr(self, name) for name in self._names())

    @overload
    def __getitem__(self, index: int) -> Item: ...
    @overload
    def __getitem__(self: L, index: slice) -> L: ...
    def __getitem__(self, index: int | slice) -> Any:
        if not isinstance(index, slice):
            return getattr(self, self._name_at(index))
        return self._part({name: getattr(self, name) for name in self._names()[index]})

    def _part(self, items: dict[str, Any]) -> _List[Any]:
        return type(self)(items.values())

    def __setitem__(self, index: int, item: Item) -> None:
        setattr(self, self._name_at(index), self._checked(item))

    def __delitem__(self, index: int | slice) -> None:
        gone = self._names()[index] if isinstance(index, slice) else [self._name_at(index)]
        self._renumber([getattr(self, name) for name in self._names() if name not in gone])

    def __iadd__(self: L, items: Iterable[Any]) -> L:
        return self.extend(items)

    def append(self: L, item: Any) -> L:
        """Add one item at the end."""
        return self.extend([item])

    def extend(self: L, items: Iterable[Any]) -> L:
        """Add items at the end."""
        entries = self.__dict__[self._table]
        for item in [self._checked(item) for item in items]:
            # A slice of a Sequential keeps its names, so the next number may be taken.
            position = len(entries)
            while str(position) in entries:
                position += 1
            self._store(self._table, str(position), item, self._kind)
        return self

    def insert(self, index: int, item: Item) -> None:
        """Add one item before `index`."""
        items = list(self)
        items.insert(index, self._checked(item))
        self._renumber(items)

    def pop(self, index: int = -1) -> Item:
        """Remove and return the item at `index`."""
        item = self[index]
        del self[index]
        return item


@named_methods
class Sequential(_List[Module]):
    """Calls its modules in order, given one by one or as a mapping from names.

    >>> model = wt.nn.Sequential(wt.nn.Linear(4, 8), wt.nn.ReLU(), wt.nn.Linear(8, 2))
    >>> tuple(model(wt.ones(3, 4)).shape)
    (3, 2)
    """

    def __init__(self, *modules: Module | Mapping[str, Module]) -> None:
        super().__init__()
        if len(modules) == 1 and isinstance(modules[0], Mapping):
            for name, module in modules[0].items():
                self.add_module(name, module)
        else:
            self.extend(modules)

    def _part(self, items: dict[str, Any]) -> Sequential:
        return Sequential(items)

    def forward(self, input: Any) -> Any:
        for module in self:
            input = module(input)
        return input


@named_methods
class ModuleList(_List[Module]):
    """A list that registers the modules in it.

    >>> layers = wt.nn.ModuleList([wt.nn.Linear(2, 2, bias=False) for _ in range(2)])
    >>> list(layers.state_dict())
    ['0.weight', '1.weight']
    """

    def __init__(self, modules: Iterable[Module] | None = None) -> None:
        super().__init__(modules)


@named_methods
class ParameterList(_List[Tensor]):
    """A list that registers the tensors in it as parameters.

    >>> list(wt.nn.ParameterList([wt.zeros(2), wt.ones(3)]).state_dict())
    ['0', '1']
    """

    _table = "_parameters"
    _kind = Parameter

    def __init__(self, values: Iterable[Tensor] | None = None) -> None:
        super().__init__(values)

    def _checked(self, item: Any) -> Any:
        plain = isinstance(item, Tensor) and not isinstance(item, Parameter)
        return Parameter(item) if plain else super()._checked(item)


@named_methods
class ModuleDict(Module):
    """A dict that registers the modules in it.

    >>> list(wt.nn.ModuleDict({"head": wt.nn.Linear(2, 1, bias=False)}).state_dict())
    ['head.weight']
    """

    def __init__(
        self, modules: Mapping[str, Module] | Iterable[tuple[str, Module]] | None = None
    ) -> None:
        super().__init__()
        self.update(modules or {})

    def __getitem__(self, key: str) -> Any:
        return self._modules[key]

    def __setitem__(self, key: str, module: Module) -> None:
        self.add_module(key, module)

    def __delitem__(self, key: str) -> None:
        del self._modules[key]

    def __len__(self) -> int:
        return len(self._modules)

    def __iter__(self) -> Iterator[str]:
        return iter(self._modules)

    def keys(self) -> Iterable[str]:
        """Return the keys, in the order of insertion."""
        return self._modules.keys()

    def values(self) -> Iterable[Any]:
        """Return the modules."""
        return self._modules.values()

    def items(self) -> Iterable[tuple[str, Any]]:
        """Return the pairs of key and module."""
        return self._modules.items()

    def update(self, modules: Mapping[str, Module] | Iterable[tuple[str, Module]]) -> None:
        """Add or replace modules."""
        for key, module in dict(modules).items():
            self[key] = module

    def pop(self, key: str) -> Any:
        """Remove and return the module under `key`."""
        module = self[key]
        del self[key]
        return module
