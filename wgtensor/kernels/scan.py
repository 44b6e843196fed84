"""Inclusive scans: total each chunk, scan the totals, then finish each chunk."""

from __future__ import annotations

from collections.abc import Sequence
from math import prod
from typing import Any

from wgtensor.dtypes import bool_, int32
from wgtensor.kernels import teams, tuning
from wgtensor.kernels.access import Access, lanes_for
from wgtensor.kernels.array import Array
from wgtensor.kernels.elementwise import copy, fill
from wgtensor.kernels.expression import (
    Apply,
    Expr,
    Position,
    converted,
    narrowed,
    relayout,
    with_ints,
)
from wgtensor.kernels.launch import as_part, empty, launch
from wgtensor.kernels.layout import Layout, Shape, replaced, without
from wgtensor.kernels.splitting import Limit, capacity, pieces
from wgtensor.kernels.storage import Stored
from wgtensor.kernels.work import FUNCTION, SCATTERED_WORD, WORD
from wgtensor.symbols import smaller


def scan(combine: str, operands: Sequence[Expr], axis: int, reverse: bool = False) -> Array:
    """Scan one operand with a function such as `add`, or three with `recurrence`.

    The recurrence over (a, b, start) is `y[i] = b[i] if start[i] else a[i] * y[i - 1] + b[i]`.
    """
    shape, dtype = operands[0].shape, operands[0].dtype
    result = empty(shape, dtype)
    if 0 in shape:
        return result
    if reverse:
        operands = [relayout(each, lambda layout: layout.flip(axis)) for each in operands]
    arguments: dict[str, Any] = {"outer": prod(shape[:axis]), "inner": prod(shape[axis + 1 :])}
    ranks = (axis, 1, len(shape) - axis - 1)
    source = Access("source", operands, ranks, 1)
    if source.fits and result.buffer is not None and not result.buffer.oversized:
        variant: dict[str, Any] = {"combine": combine, "type": dtype.wgsl}
        if combine == "recurrence":
            variant["number"] = dtype.wgsl
        is_shared = _team_for(shape[axis], arguments["inner"]) > 1
        lanes = variant["lanes"] = lanes_for(4, source) if is_shared else 1
        variant["accessors"] = source.reader(arguments, lanes)
        variant["result"] = Stored("out", dtype, writable=True)
        _scan_level(variant, arguments, shape[axis], result, source.work)
    else:
        _in_pieces(combine, operands, axis, result)
    return result.seen_as(result.layout.flip(axis)) if reverse else result


def _in_pieces(combine: str, operands: Sequence[Expr], axis: int, result: Array) -> None:
    """Each piece goes on from the last values of the one before it along the axis."""
    shape, box = result.shape, tuple(range(len(result.shape)))
    operands = [converted(each, each.dtype.compute) for each in operands]
    limit = Limit((*without(box, axis), axis), capacity(result.dtype.compute))
    lasts: dict[Shape, Array] = {}
    for piece in pieces(shape, [(each, box) for each in operands], [limit]):
        line, length = without(piece.starts, axis), piece.shape[axis]
        scanned = _continued(combine, piece.of_all(operands), axis, lasts.pop(line, None))
        fill([piece.of(result)], [converted(scanned, result.dtype)])
        if piece.starts[axis] + length < shape[axis]:
            lasts[line] = copy(narrowed(scanned, axis, length - 1, 1))


def _continued(combine: str, operands: Sequence[Expr], axis: int, last: Array | None) -> Expr:
    if last is None:
        return scan(combine, operands, axis)
    shape, dtype = operands[0].shape, last.dtype
    before = last.seen_as(last.layout.broadcast(shape))
    if combine != "recurrence":
        return Apply(combine, dtype, before, scan(combine, operands, axis))
    # The first step is taken here, and becomes a start.
    a, b, starts = operands
    steps = Position(Layout(shape, replaced((0,) * len(shape), axis, 1)))
    is_first = with_ints("eq", bool_, steps, 0)
    goes_on = Apply("logical_and", bool_, is_first, Apply("logical_not", bool_, starts))
    stepped = Apply("add", dtype, Apply("mul", dtype, a, before), b)
    b = Apply("select_word", dtype, goes_on, stepped, b)
    return scan(combine, [a, b, Apply("logical_or", bool_, is_first, starts)], axis)


def _team_for(length: int, inner: int) -> int:
    """Where many lines lie side by side, an invocation for each already loads them together."""
    tuned = tuning.current()
    if tuned.team == 1 or length <= tuned.scan_chunk or inner >= teams.NEIGHBOURS:
        return 1
    return teams.team_for(length, 4, tuned.team)


@as_part
def _scan_level(
    variant: dict[str, Any], arguments: dict[str, Any], length: int, out: Array, load_work: int
) -> None:
    team, each = _team_for(length, arguments["inner"]), tuning.current().scan_chunk
    chunks = -(-length // (team * each))
    units = arguments["outer"] * chunks * arguments["inner"]
    rounds = smaller(each // 4, -(-length // (4 * team)))
    arguments = arguments | {"length": length, "chunks": chunks, "rounds": rounds}
    # An invocation that walks a run of its own shares no cache line with its neighbours.
    element_work = load_work + SCATTERED_WORD + FUNCTION * (variant["combine"] == "recurrence")
    work = arguments["outer"] * length * arguments["inner"] * element_work

    def run(phase: str, **buffers: Any) -> None:
        own, given = variant | {"chunk": each, "phase": phase}, arguments | buffers
        if team > 1:
            teams.launch_teams("scan_teams", units, team, own, given, work)
        else:
            launch("scan", units, own, given, work)

    if chunks == 1:
        run("single", out=out.buffer)
        return
    words = variant["result"].dtype.words
    if variant["combine"] == "recurrence":  # A `State`, padded to the alignment of its numbers.
        words = 2 * words + max(2, words)
    totals, carries = empty((units, words), int32), empty((units, words), int32)
    run("totals", out=totals.buffer)
    upper = variant | {"accessors": "", "lanes": 1}
    _scan_level(upper, arguments | {"states": totals.buffer}, chunks, carries, words * WORD)
    run("carry", out=out.buffer, carries=carries.buffer)
