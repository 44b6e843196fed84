"""Copies a step's dispatches from an earlier step just like it, without running its launcher.

A graph of new sizes needs a new plan. But most of its steps are not new: a model's layers repeat
one another, and its loss and its optimizer keep their sizes.
"""

from __future__ import annotations

from collections.abc import Callable, Hashable, Sequence
from typing import Any, NamedTuple

from wgtensor.gpu import device as devices
from wgtensor.gpu.plan import CHECK_SLOT, Dispatch, Late, Placeholder, Recording
from wgtensor.kernels import tuning
from wgtensor.kernels.array import Array
from wgtensor.kernels.expression import Apply, Expr, Lookup, nodes

MAX_STEPS = 512


class _Launches(NamedTuple):
    sources: list[Any]  # The placeholders that it was given, and its late constants' numbers.
    dispatches: list[Dispatch]
    results: Any


class _Renamed(dict[Any, Any]):
    """Whatever an earlier step made for itself, the copy makes again."""

    def __missing__(self, old: Any) -> Any:
        new = self[old] = Placeholder(old.nbytes) if type(old) is Placeholder else old
        return new

    def word(self, old: Any) -> Any:
        is_number = type(old) is Late and old is not CHECK_SLOT
        return Late(self[old.number], old.shift) if is_number else old

    def array(self, old: Array) -> Array:
        return Array(self[old.buffer], old.dtype, old.layout, self.word(old.bits))


_known: dict[Hashable, _Launches] = {}  # The least recently used first.


def launched(
    launch: Callable[[], Any], step: Hashable, args: Sequence[Expr], recording: Recording
) -> Any:
    """`launch()`, which depends on nothing but `step` and the form of `args`."""
    places: dict[Expr, int] = {}
    sources: dict[Any, int] = {recording.fault_record: 0}
    form: list[Hashable] = [step, devices.get(), tuning.current()]
    for node in nodes(args):
        places[node] = len(places)
        x = node.table if type(node) is Lookup else node
        if type(x) is Apply:
            form.append((x.function, x.dtype, *map(places.__getitem__, x.operands)))
        elif type(x) is not Array:
            form.append((x.dtype, x.layout, getattr(x, "number", None)))  # type: ignore[union-attr]
        elif x.buffer is None and type(x.bits) is not Late:
            form.append((x.dtype, x.layout, "bits", x.bits))
        else:
            source = sources.setdefault(x.buffer or x.bits.number, len(sources))
            form.append((x.dtype, x.layout, source, x.buffer and x.buffer.nbytes))
        if type(node) is Lookup:
            form.append((node.axis, places[node.index]))
    key = *form, *map(places.__getitem__, args)
    if (known := _known.pop(key, None)) is not None:
        _known[key] = known
        return _copied(known, list(sources), recording)
    start, lookups = len(recording.dispatches), recording.derived_lookups
    results = launch()
    dispatches = recording.dispatches[start:]
    is_plain = all(type(x) is Placeholder for each in dispatches for x in each.bindings)
    # What is derived from a buffer differs between one use of it and the next.
    if is_plain and lookups == recording.derived_lookups and type(results) in (Array, list):
        _known[key] = _Launches(list(sources), dispatches, results)
        if len(_known) > MAX_STEPS:
            del _known[next(iter(_known))]
    return results


def _copied(known: _Launches, sources: list[Any], recording: Recording) -> Any:
    new = _Renamed(zip(known.sources, sources, strict=True))
    for pipeline, bindings, words, grid, _ in known.dispatches:
        words = [new.word(x) if type(x) is Late else x for x in words]
        recording.dispatches.append(
            Dispatch(pipeline, [new[x] for x in bindings], words, grid, recording.op)
        )
    return (
        new.array(known.results)
        if type(known.results) is Array
        else list(map(new.array, known.results))
    )
