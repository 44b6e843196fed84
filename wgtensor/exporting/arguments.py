"""The example's arguments: which of them are inputs, under what names, and with what sizes."""

from __future__ import annotations

import inspect
import itertools
from collections import Counter
from collections.abc import Callable, Container, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from wgtensor.dtypes import DType
from wgtensor.errors import error
from wgtensor.exporting import formulas
from wgtensor.exporting.guests import Guest
from wgtensor.nn import pytorch
from wgtensor.ops.arguments import tensor_of
from wgtensor.tensor import Tensor

_FIXED = (bool, int, float, complex, str, type(None), DType, np.generic)

Place = tuple[Any, ...]  # The keys that lead to a value.
_Build = Callable[[Sequence[Any]], Any]  # Makes an argument again, around other tensors.


class Example(NamedTuple):
    given: Any  # Of whichever library.
    tensor: Tensor
    shape: tuple[Any, ...]  # With a formula for each named size.
    place: Place


class Arguments:
    def __init__(self, function: Any, args: Sequence[Any], shapes: Any, guest: Guest) -> None:
        self._guest = guest
        self.inputs: list[Example] = []
        self.sizes: dict[str, int] = {}  # In the example.
        named = dict(zip(_parameter_names(function), args))
        if isinstance(shapes, dict) and len(args) == 1 and all(type(key) is int for key in shapes):
            shapes = (shapes,)  # Like the one argument, they need no tuple.
        elif shapes is not None and not isinstance(shapes, dict | tuple | list):
            raise error(TypeError, f"dynamic_shapes must be a tuple or a dict, not {shapes!r}")
        if isinstance(shapes, tuple | list):
            shapes = dict(zip(named, _for_each(shapes, args, ("the arguments",))))
        self._build = self._members(named, shapes, (), False)
        self.names = names_of([each.place for each in self.inputs])

    def around(self, tensors: Sequence[Any]) -> tuple[Any, ...]:
        return tuple(self._build(tensors).values())

    def _taken(self, value: Any, shapes: Any, place: Place, is_field: bool) -> _Build:
        if isinstance(value, dict):
            members = self._members(value, shapes, place, is_field)
            return lambda tensors: _refilled(type(value)(), members(tensors))
        if isinstance(value, tuple | list):
            own = dict(enumerate(_for_each(shapes, value, place)))
            items = self._members(dict(enumerate(value)), own, place, is_field)
            kind: Any = getattr(value, "_make", type(value))
            return lambda tensors: kind(items(tensors).values())
        if (record := self._guest.record(value, shapes)) is not None:
            fields, rebuild = self._members(record[0], shapes, place, True), record[1]
            return lambda tensors: rebuild(fields(tensors))
        own_tensor = tensor_of(value) if isinstance(value, np.ndarray) else self._guest.own(value)
        if own_tensor is not None:
            shape, number = self._shape(own_tensor.shape, shapes, place), len(self.inputs)
            self.inputs.append(Example(value, own_tensor, shape, place))
            return lambda tensors: tensors[number]
        if pytorch.is_tensor(value):
            raise error(TypeError, f'needs a dense tensor on "webgpu" for {_dotted(place)}')
        if not (is_field or isinstance(value, _FIXED)):
            problem = f"an argument must be a tensor or a plain value, not {type(value).__name__}"
            raise error(TypeError, problem)
        if shapes is not None:
            raise error(ValueError, f"dynamic_shapes names {_dotted(place)}, which is no tensor")
        return lambda _: value

    def _members(self, values: dict[Any, Any], shapes: Any, place: Place, is_field: bool) -> _Build:
        if not isinstance(shapes := {} if shapes is None else shapes, dict):
            raise error(TypeError, f"dynamic_shapes needs a dict for {_dotted(place)}")
        for key in [key for key in shapes if key not in values]:
            problem = f"dynamic_shapes has {key!r}, which is none of {list(values)}"
            raise error(ValueError, problem + f" in {_dotted(place)}" * bool(place))
        builds = {
            key: self._taken(x, shapes.get(key), (*place, key), is_field)
            for key, x in values.items()
        }
        return lambda tensors: {key: build(tensors) for key, build in builds.items()}

    def _shape(self, example: Sequence[int], names: Any, place: Place) -> tuple[Any, ...]:
        if not isinstance(names, dict):
            names = dict(enumerate(_for_each(names, example, ("the dims of", _dotted(place)), " ")))
        shape: list[Any] = list(example)
        for dim, name in [pair for pair in names.items() if pair[1] is not None]:
            where = f"dim {dim!r} of {_dotted(place)}"
            if type(dim) is not int or not -len(shape) <= dim < len(shape):
                raise error(ValueError, f"dynamic_shapes has {where}, whose shape is {example}")
            if not isinstance(name, str) or not name:
                raise error(TypeError, f"dynamic_shapes must name {where} by a string: {name!r}")
            if (known := self.sizes.setdefault(name, example[dim])) != example[dim]:
                raise error(ValueError, f"{name!r} is {known}, but {example[dim]} as {where}")
            shape[dim] = formulas.size(list(self.sizes).index(name))
        return tuple(shape)


def _for_each(shapes: Any, values: Sequence[Any], place: Place, joint: str = ".") -> Sequence[Any]:
    if shapes is None:
        return [None] * len(values)
    if not isinstance(shapes, tuple | list) or len(shapes) != len(values):
        wanted = f"one entry for each of {joint.join(map(str, place))}, {len(values)} in all"
        raise error(ValueError, f"dynamic_shapes needs {wanted}, not {shapes!r}")
    return shapes


def _refilled(mapping: Any, members: dict[Any, Any]) -> Any:
    mapping.update(members)
    return mapping


def _parameter_names(function: Any) -> Iterator[str]:
    try:
        parameters = inspect.signature(getattr(function, "forward", function)).parameters.values()
    except ValueError:  # A builtin may have none.
        parameters = {}.values()
    names = [x.name for x in parameters if x.kind <= x.POSITIONAL_OR_KEYWORD]
    yield from names
    yield from (name for n in itertools.count(len(names)) if (name := f"input{n}") not in names)


def places_in(tree: Any, place: Place = ()) -> Iterator[tuple[Place, Any]]:
    """Each leaf, after the keys that lead to it."""
    if not isinstance(tree, dict | tuple | list):
        yield place, tree
        return
    keys = tree if isinstance(tree, dict) else getattr(tree, "_fields", range(len(tree)))
    for key, member in zip(keys, tree.values() if isinstance(tree, dict) else tree):
        yield from places_in(member, (*place, key))


def names_of(places: Sequence[Place], taken: Container[str] = ()) -> list[str]:
    """Each is its last key, if that is a string which no other ends in, and else all of them."""
    lasts = Counter([place[-1] for place in places])
    names: list[str] = []
    for place in places:
        name = place[-1] if type(place[-1]) is str and lasts[place[-1]] == 1 else _dotted(place)
        while name in names or name in taken:
            name += "_"
        names.append(name)
    return names


def _dotted(place: Place) -> str:
    return ".".join(_dotted(key) if type(key) is tuple else str(key) for key in place)
