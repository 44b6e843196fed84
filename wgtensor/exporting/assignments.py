"""Takes back assignments that replaced a tensor by one which follows from the export's example."""

from __future__ import annotations

import collections
import inspect
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from functools import partial
from itertools import islice
from typing import Any, NamedTuple

from wgtensor.compiler.graph import PendingOp
from wgtensor.exporting.guests import Guest
from wgtensor.exporting.tracing import Trace, is_given
from wgtensor.exporting.variables import reachable

MOST_MEMBERS = 256  # That are looked at in a container, which may be a whole data set.
_SEQUENCES = (list, collections.deque)


class _Place(NamedTuple):
    get: Callable[[], Any]
    put: Callable[[Any], object]


class Assignments:
    """Remembers what each variable with a tensor holds, and which ones hold None."""

    def __init__(self, function: Callable[..., Any], guest: Guest) -> None:
        self._guest = guest
        places = [place for _, value in reachable(function) for place in _places(value)]
        self._olds = [(x, old) for x in places if self._values_in(old := x.get())]
        self._empty = [x for x in places if x.get() is None]
        self.filled: set[int] = set()  # Those of them that were last taken back, by number.

    def take_back(self, traces: Sequence[Trace]) -> None:
        following = {x for trace in traces for x in trace.inputs}
        for op in [op for trace in traces for op in trace.ops]:
            if any(_is_among(arg, following) for arg in op.args):
                following.add(op)

        def follows(place: _Place) -> bool:
            return any(_is_among(x, following) for x in self._values_in(place.get()))

        self.filled = {number for number, place in enumerate(self._empty) if follows(place)}
        olds = [(place, old) for place, old in self._olds if follows(place)]
        for place, old in olds + [(self._empty[number], None) for number in self.filled]:
            place.put(old)

    def take_back_all(self) -> None:
        for place, old in self._olds:
            place.put(old)

    def _values_in(self, held: Any) -> list[Any]:
        """Of the tensors in it, and in the containers that it holds directly."""
        members = [x for each in _members(held) for x in _members(each)]
        return [x._cell.storage.data for x in map(self._guest.own, members) if x is not None]


def _members(value: Any) -> list[Any]:
    if isinstance(value, dict):
        return list(islice(value.values(), MOST_MEMBERS))
    return list(islice(value, MOST_MEMBERS)) if isinstance(value, (tuple, *_SEQUENCES)) else [value]


def _is_among(value: Any, ops: set[PendingOp]) -> bool:
    """A trace does not list its views of values from outside, so they count as those values."""
    while is_given(value) and value not in ops:
        value = value.args[0]
    return value in ops


def _places(value: Any) -> Iterator[_Place]:
    if inspect.isfunction(value):
        for cell in value.__closure__ or ():
            yield _Place(partial(_contents, cell), partial(setattr, cell, "cell_contents"))
        yield from _entries(value.__globals__, value.__code__.co_names)
    elif isinstance(value, _SEQUENCES):
        yield _Place(partial(list, value), partial(_refill, value))
    elif isinstance(members := value if isinstance(value, dict) else _attributes(value), dict):
        yield from _entries(members, list(members))


def _attributes(value: Any) -> Any:
    return None if inspect.ismodule(value) else getattr(value, "__dict__", None)


def _entries(members: dict[Any, Any], keys: Sequence[Any]) -> list[_Place]:
    return [_Place(partial(members.get, key), partial(members.__setitem__, key)) for key in keys]


def _contents(cell: Any) -> Any:
    with suppress(ValueError):  # It has no value yet.
        return cell.cell_contents


def _refill(sequence: Any, items: list[Any]) -> None:
    sequence.clear()
    sequence.extend(items)
