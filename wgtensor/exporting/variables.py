"""The variables and attributes that can be reached from a function, under their names.

No plan depends on this search. It names the weights, tells which state is the model's, and gives
more reasons to refuse.
"""

from __future__ import annotations

import collections
import functools
import inspect
from collections.abc import Callable, Container, Iterable, Iterator
from contextlib import suppress
from numbers import Complex
from operator import length_hint
from typing import Any, NamedTuple

from wgtensor import trees
from wgtensor.cells.cell import Storage
from wgtensor.exporting.guests import Guest
from wgtensor.exporting.tracing import LIBRARIES
from wgtensor.kernels.layout import Layout, Shape, row_major
from wgtensor.symbols import Symbolic

MAX_OBJECTS = 50_000
# Buffers that belong to a model: those of batch norms, and of spectral norm in its two forms.
_STATISTICS = (
    *("running_mean", "running_var", "num_batches_tracked"),
    *("weight_u", "weight_v", "_u", "_v"),
)


class Variable(NamedTuple):
    """A tensor, as the export found it."""

    name: str
    storage: Storage
    storage_shape: Shape
    layout: Layout  # The storage's elements that it shows in full. `z.real` has none.
    is_models: bool  # It is a parameter, a norm's statistic or an optimizer's, or the user kept it.


def tensors(function: Callable[..., Any], guest: Guest, kept: Iterable[Any]) -> list[Variable]:
    """A module's tensor comes first under its key in the state dict, and then by its variables."""
    found = list(reachable(function))
    modules = [x for _, x in found if _is_module(x)]
    keyed = [pair for x in modules for pair in (*x.named_parameters(), *x.named_buffers())]
    models = {id(x): x for _, value in found for x in _model_state(value)}
    models |= {id(x): x for x in kept}
    named = [*keyed, *found, *[("tensor", x) for x in models.values()]]
    return [
        Variable(name, cell.storage, cell.shape, layout or row_major((0,)), is_models)
        for name, x in named
        if (own := guest.own(x)) is not None
        for cell, layout in [own._cell.stored_at(own._layout())]
        for is_models in [id(x) in models or (x.requires_grad and x.is_leaf)]
    ]


def _model_state(value: Any) -> Iterator[Any]:
    """Other buffers do not count, since a module may keep a cache in one."""
    if _is_module(value):
        yield from value.parameters()
        yield from [x for key, x in value.named_buffers() if key.rpartition(".")[2] in _STATISTICS]
    elif hasattr(type(value), "add_param_group"):
        yield from [x for group in value.param_groups for x in group["params"]]
        yield from trees.flatten(list(value.state.values()))[0]


def counters(function: Callable[..., Any]) -> dict[str, object]:
    """The plain numbers, and what can be seen of how far each iterator has got."""
    found = list(reachable(function))
    numbers = {name: x for name, x in found if _is_plain_number(x)}
    return numbers | {
        name: (repr(x), length_hint(x)) for name, x in found if isinstance(x, Iterator)
    }


def _is_plain_number(x: object) -> bool:
    return isinstance(x, Complex) and not isinstance(x, Symbolic) and x == x


def settings(function: Callable[..., Any], guest: Guest) -> dict[str, object]:
    """The variables' plain values, and which of them hold a tensor."""
    return {
        name: "a tensor" if is_tensor else repr(x)
        for name, x in reachable(function)
        if (is_tensor := guest.own(x) is not None)
        or x is None
        or type(x) is str
        or _is_plain_number(x)
    }


def holders(function: Any, guest: Guest, left_out: Container[Storage]) -> dict[str, Storage]:
    return {name: x for name, x in _storages(reachable(function), guest) if x not in left_out}


def _storages(named: Iterable[tuple[str, Any]], guest: Guest) -> list[tuple[str, Storage]]:
    return [(name, own._cell.storage) for name, x in named if (own := guest.own(x)) is not None]


def _is_module(value: object) -> bool:
    """Of either library."""
    return hasattr(type(value), "named_buffers")


def reachable(function: Callable[..., Any]) -> Iterator[tuple[str, Any]]:
    """The nearest first."""
    queue: collections.deque[tuple[str, Any]] = collections.deque([("self", function)])
    seen: dict[int, object] = {}
    while queue and len(seen) < MAX_OBJECTS:
        name, value = queue.popleft()
        yield name, value
        if id(value) not in seen:
            seen[id(value)] = value
            queue += _members(name, value)


def _members(name: str, value: Any) -> Iterator[tuple[str, Any]]:
    if inspect.isfunction(value):
        yield from _variables(value)
    elif inspect.ismethod(value):
        yield from [("self", value.__self__), (name, value.__func__)]
    elif isinstance(value, functools.partial):
        yield from [(name, value.func), ("args", value.args), *value.keywords.items()]
    elif isinstance(value, dict):
        for place, (key, member) in enumerate(list(value.items())[:MAX_OBJECTS]):
            yield f"{name}[{(key if isinstance(key, str | int) else place)!r}]", member
    elif isinstance(value, list | tuple | collections.deque):
        yield from [(f"{name}[{place}]", x) for place, x in zip(range(MAX_OBJECTS), value)]
    elif inspect.isgenerator(value) and value.gi_frame is not None:
        yield from value.gi_frame.f_locals.items()
    elif not inspect.ismodule(value) and not inspect.isclass(value):
        members = dict(getattr(value, "__dict__", {}))
        if "__wrapped__" in members:
            yield name, members["__wrapped__"]
        if _is_module(value):
            members |= {**members.get("_plain_tensors", {}), **dict(value.named_children())}
        if str(type(value).__module__).partition(".")[0] in LIBRARIES:
            members = {key: x for key, x in members.items() if not key.startswith("_")}
        yield from [(f"{name}.{key}", x) for key, x in members.items()]


def _variables(function: Any) -> Iterator[tuple[str, Any]]:
    code = function.__code__
    for name, cell in zip(code.co_freevars, function.__closure__ or (), strict=True):
        with suppress(ValueError):  # It has no value yet.
            yield name, cell.cell_contents
    if str(function.__module__).partition(".")[0] not in LIBRARIES:
        named = [(x, function.__globals__[x]) for x in code.co_names if x in function.__globals__]
        yield from named
        for name, owner in named:  # As in `config.optimizer`.
            if inspect.ismodule(owner) or inspect.isclass(owner):
                home = getattr(owner, "__module__", owner.__name__)
                members = {} if home.partition(".")[0] in LIBRARIES else vars(owner)
                yield from [(f"{name}.{x}", members[x]) for x in code.co_names if x in members]
