"""Finds the part of a stage's work that is the same in every call, such as a fixed graph's sort."""

from __future__ import annotations

from collections.abc import Collection
from itertools import compress
from typing import Any, NamedTuple

from wgtensor.exporting.exploring import Fork, Path
from wgtensor.exporting.formulas import Formula
from wgtensor.exporting.variants import FAULT_RECORD, Alias, Launch, Loop, Name, New, Once, Repeat


class Setup(NamedTuple):
    """It runs the first time that a call comes to it."""

    path: Path
    kept: tuple[Name, ...]


def with_setup(path: Path, changing: set[Any], results: Collection[Name]) -> Path:
    uses = [_uses(event) for event in path]
    last_write = {x: step for step, own in enumerate(uses) for x, writes in own if writes}
    varies, changing = [not _is_fixed(event) for event in path], changing | {FAULT_RECORD}
    known = -1
    while known < (known := len(changing) + sum(varies)):
        for step, own in enumerate(uses):
            varies[step] |= any(x in changing for x, _ in own)
            if varies[step]:  # What it reads must also not be overwritten once and for all.
                changing |= {x for x, _ in own if last_write.get(x, -1) >= step}
    setup = tuple(event for event, does in zip(path, varies, strict=True) if not does)
    if all(type(event) is New for event in setup):
        return path
    made = dict.fromkeys(
        x for own, does in zip(uses, varies) if not does for x, writes in own if writes
    )
    used = {x for own in compress(uses, varies) for x, _ in own}.union(results)
    return Setup(setup, tuple(x for x in made if x in used)), *compress(path, varies)


def _is_fixed(event: Any) -> bool:
    if type(event) in (Once, Loop):
        return all(map(_is_fixed, event.path))
    if type(event) is Repeat:
        return type(event.times) is not Formula and all(map(_is_fixed, event.path))
    if type(event) is Launch:
        return Formula not in map(type, (*event.words, event.groups, event.work))
    return type(event) is Alias or (type(event) is New and type(event.nbytes) is not Formula)


def _uses(event: Any) -> list[tuple[Name, bool]]:
    """Its buffers, each with whether it may write there."""
    if type(event) is Launch:
        return [(x[0], writes) for x, writes in zip(event.bindings, event.pipeline.writable)]
    if type(event) in (New, Alias):
        return [(name, True) for name in event[: 1 + (type(event) is Alias)]]
    inner = event.if_true + event.if_false if type(event) is Fork else getattr(event, "path", ())
    return list(dict.fromkeys(use for each in inner for use in _uses(each)))
