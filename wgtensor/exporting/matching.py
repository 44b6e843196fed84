"""Compares the traces of successive calls, to find the one graph and the state that they share.

Every call must have the same ops. Only the values that those take from outside may differ, and
each such *use* must do one of two things. It gets the same data in every call, and is a fixed
weight. Or it gets what a certain op gave in the call before, and is state. It makes no difference
whether the function wrote that into a tensor or put a new tensor in a variable.

A value may also wait some calls for its use, as in a sliding window. Then there is one state for
each call that it waits, and each passes its value on to the next.

A use may see its value through views. Those that all calls share become ops. One that only later
calls have, as in `cache = cat([cache, x])[-4:]`, belongs to the state.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple, cast

from wgtensor.cells.cell import Storage
from wgtensor.compiler.graph import PendingOp
from wgtensor.core.export import Unexportable
from wgtensor.core.value import Value, computed
from wgtensor.exporting.tracing import Trace, is_given
from wgtensor.kernels.array import Array
from wgtensor.kernels.layout import Layout, Shape
from wgtensor.kernels.transfer import download
from wgtensor.primitives.views import Strided, place, strided, zeros


class Input(NamedTuple):
    number: int


class Weight(NamedTuple):
    """Data from before the export, or that the function made from host data."""

    data: Array
    storage: Storage | None


class View(NamedTuple):
    base: Any  # A `Source`.
    layout: Layout
    base_shape: Shape


class State(NamedTuple):
    """It is each of the `first` values in turn, and from then on what its source gave."""

    source: int | View  # An op, or a view of one.
    first: tuple[Weight, ...]

    def next(self) -> Source:
        return State(self.source, self.first[1:]) if len(self.first) > 1 else self.source


class _Earlier(NamedTuple):
    """The result of an op in an earlier call."""

    calls_ago: int
    position: int


Source = int | Input | Weight | State | View  # An int is the position of an op in the same call.


class Matched(NamedTuple):
    """The first call's ops, with the source of each argument and output."""

    trace: Trace
    args: list[list[Source]]
    outputs: list[Source]
    effects: list[int]
    states: list[State]
    # The tensors whose variables it gave new ones, each with the state that this would be.
    replaced: Mapping[Storage, State | None] = {}


def require_same_ops(first: Trace, later: Trace) -> None:
    def outline(op: PendingOp) -> object:
        return op.primitive, op.shape, op.dtype, [(x.shape, x.dtype) for x in op.args]

    for position, (one, other) in enumerate(zip(first.ops, later.ops)):
        if outline(one) != outline(other):
            raise _difference("runs other ops", first.lines[position])
    if len(first.ops) != len(later.ops):
        lines = max(first.lines, later.lines, key=len)
        raise _difference("runs other ops", lines[min(len(first.ops), len(later.ops))])
    if [(x.shape, x.dtype) for x in first.outputs] != [(x.shape, x.dtype) for x in later.outputs]:
        raise _difference("gives other results", None)


def _difference(what: str, line: str | None) -> Unexportable:
    where = f" at {line}" if line else ""
    return Unexportable(
        f"a later call {what}{where}. It may change Python's state, of which only tensors last "
        "from call to call, or add to gradients that it has not cleared. If that happens just "
        "once, call the function before you export it"
    )


def matched(traces: Sequence[Trace]) -> Matched:
    """The traces have the same ops."""
    places: dict[Any, tuple[int, int]] = {
        op: (n, place) for n, each in enumerate(traces) for place, op in enumerate(each.ops)
    }

    def found_in(call: int, value: Any) -> Any:
        storage: Any = None
        if is_given(value):
            if type(value.primitive) is Strided:
                return View(
                    found_in(call, value.args[0]), value.primitive.layout, value.args[0].shape
                )
            if isinstance(storage := value.primitive.source, int):
                return Input(storage) if value.level is traces[call] else None
            (value,) = value.args
        if value not in places:
            return Weight(computed([value])[0], storage)
        made_in, position = places[value]
        return position if made_in == call else _Earlier(call - made_in, position)

    def source(values: Sequence[Any], line: str | None) -> Source:
        found = _common([found_in(call, value) for call, value in enumerate(values)])
        if found is None:
            raise _difference("uses another number or tensor", line)
        return found

    first = traces[0]
    args = [
        [source(values, line) for values in zip(*[op.args for op in ops], strict=True)]
        for line, *ops in zip(first.lines, *[each.ops for each in traces], strict=True)
    ]
    outputs = [source(values, None) for values in zip(*[x.outputs for x in traces], strict=True)]
    states = [x for own in (*args, outputs) for x in map(base_of, own) if type(x) is State]
    # The page can ask for a tensor that the function writes, even if the function never reads it.
    known = {each.first[0].storage for each in states}
    for storage, value in first.written.items():
        if storage not in known and value in places:
            original: Any = first.changes.originals[storage]
            states.append(State(places[value][1], (Weight(computed([original])[0], storage),)))
    waiting = [State(x.source, x.first[n:]) for x in states for n in range(1, len(x.first))]
    effects = [places[op][1] for op in first.effects]
    return Matched(first, args, outputs, effects, list(dict.fromkeys([*states, *waiting])))


def _common(found: Sequence[Any]) -> Source | None:
    """The source that explains what one use got in each call."""
    last = found[-1]
    if all(type(x) is View and x[1:] == last[1:] for x in [last, *found]):
        base = _common([x.base for x in found])
        return None if base is None else last._replace(base=base)
    earlier = last.base if type(last) is View else last
    if type(earlier) is not _Earlier:
        return last if all(_is_same(each, last) for each in found) else None
    before, after = found[: earlier.calls_ago], found[earlier.calls_ago :]
    if all(type(base_of(x)) is Weight for x in before) and all(_is_same(x, last) for x in after):
        source = earlier.position if last is earlier else last._replace(base=earlier.position)
        return State(source, tuple(map(_viewed, before)))
    return None


def base_of(source: Any) -> Any:
    return base_of(source.base) if type(source) is View else source


def _viewed(use: Any) -> Weight:
    if type(use) is Weight:
        return use
    data, storage = _viewed(use.base)
    return Weight(cast(Array, strided(data, use.layout)), storage)


def _is_same(one: Any, other: Any) -> bool:
    if type(one) is not Weight or type(other) is not Weight:
        return type(one) is type(other) and one == other
    a, b = (x.data.seen_as(x.data.layout.unexpanded()) for x in (one, other))
    if (a.buffer, a.layout, a.bits) == (b.buffer, b.layout, b.bits):
        return True
    # The function may upload the same numbers in every call.
    is_uploaded = one.storage is None and other.storage is None and a.buffer and b.buffer
    return (
        bool(is_uploaded) and a.shape == b.shape and download(a).tobytes() == download(b).tobytes()
    )


def rewind(traces: Sequence[Trace], states: Sequence[State]) -> None:
    """Give each tensor that the calls left in a variable the value that was there before them.

    An assignment cannot be undone. But the next call in Python will use those tensors just as the
    page's first call uses the states.
    """
    firsts: dict[tuple[PendingOp, Any], Weight] = {}
    for source, first in sorted(states, key=lambda each: type(each.source) is View):
        op, start = traces[-len(first)].ops[base_of(source)], Weight(first[0].data, None)
        if not _is_same(firsts.setdefault((op, source), start), start):
            raise Unexportable("it puts one tensor in variables that began with different values")
    values: dict[Any, Value] = {}
    for (op, source), (data, _) in firsts.items():
        if type(source) is View:
            region = source.layout.unexpanded()
            part = data.seen_as(Layout(region.shape, data.layout.strides, data.layout.offset))
            values[op] = place(values.get(op, zeros(op)), region, part)
        else:
            values[op] = data
    for storage in [each for trace in traces for each in trace.survivors()]:
        storage.data = values.get(storage.data, storage.data)
