"""Sorting in workgroup memory: short rows in one dispatch, and the first keys of long ones."""

from __future__ import annotations

from math import prod
from typing import Any

from wgtensor.dtypes import int32
from wgtensor.kernels import teams
from wgtensor.kernels.access import Access
from wgtensor.kernels.array import Array
from wgtensor.kernels.expression import Expr, Position
from wgtensor.kernels.launch import empty, launch
from wgtensor.kernels.layout import Layout, Shape
from wgtensor.kernels.work import WORD

LONGEST = 2048  # Keys and their positions fill the 16 KiB that every adapter has.
_SMALL_TILE = 512  # Less memory lets a GPU run more workgroups at once.


def columns(shape: Shape) -> Position:
    return Position(Layout(shape, (*[0] * (len(shape) - 1), 1)))


def sort_segments(keys: Expr, origins: Expr, kept: int) -> tuple[Array, Array]:
    """The first `kept` unsigned keys of every `LONGEST` of a row, in order, with their origins."""
    *outer, length = keys.shape
    rows, span = prod(outer), min(LONGEST, teams.power_of_two(length))
    segments, slots = -(-length // span), max(span, _SMALL_TILE)
    shape, run = (*outer, segments * kept), teams.power_of_two(kept)
    new_keys, new_order = empty(shape, int32), empty(shape, int32)
    arguments: dict[str, Any] = {"new_keys": new_keys.buffer, "new_order": new_order.buffer}
    arguments |= {"rows": rows, "length": length, "segments": segments}
    arguments |= {"slots": slots, "span": span, "run": run, "kept": kept}
    source = Access("source", [keys, origins], (len(outer), 1))
    tile = _SMALL_TILE if slots == _SMALL_TILE else LONGEST
    variant: dict[str, Any] = {"accessors": source.reader(arguments), "tile": tile}
    groups = -(-rows * segments * span // slots)
    work = groups * slots * (source.work + WORD * run.bit_length() ** 2)
    launch("bitonic_sort", groups * teams.WORKGROUP, variant, arguments, work, teams.WORKGROUP)
    return new_keys, new_order
