"""Softmax and log-softmax along an axis."""

from __future__ import annotations

from math import prod
from typing import Any

from wgtensor.dtypes import float32
from wgtensor.kernels import teams, tuning
from wgtensor.kernels.access import Access
from wgtensor.kernels.array import Array
from wgtensor.kernels.elementwise import copy
from wgtensor.kernels.expression import Apply, Expr, has_loop
from wgtensor.kernels.launch import empty
from wgtensor.kernels.layout import Layout, inserted, moved_axes, row_major
from wgtensor.kernels.reduce import reduce
from wgtensor.kernels.splitting import capacity, fits, pieces, reach
from wgtensor.kernels.work import FUNCTION

MOST_CHUNKS = 1024  # Each chunk of a row joins the summaries of all the others.


def softmax(x: Array, axis: int, log: bool) -> Array:
    shape, length = x.shape, x.shape[axis]
    if 0 in shape:
        return empty(shape, x.dtype)
    tuned = tuning.current()
    if x.dtype.is_wide or length > MOST_CHUNKS * tuned.team * tuned.softmax_chunk:
        return _in_passes(x, axis, log)
    result = empty(shape, x.dtype)
    axes = moved_axes(len(shape), axis, len(shape) - 1)
    rows, target = x.seen_as(x.layout.permute(axes)), result.seen_as(result.layout.permute(axes))
    if fits(rows) and fits(target):
        _by_rows(rows, target, log)
        return result
    along_rows = [(length, each.layout.strides[-1]) for each in (rows, target)]
    if any(2 * reach([dim]) > capacity(x.dtype) for dim in along_rows):
        del result, target
        return _in_passes(x, axis, log)
    box = range(len(shape))
    for piece in pieces(rows.shape, [(rows, box), (target, box)], whole=box[-1]):
        _by_rows(piece.of(rows), piece.of(target), log)
    return result


def _by_rows(x: Array, result: Array, log: bool) -> None:
    shape, length, ranks = x.shape, x.shape[-1], (len(x.shape) - 1, 1)
    tuned, rows = tuning.current(), prod(shape) // length
    lanes, is_long = 1 if length % 4 else 4, length > tuned.team * tuned.softmax_chunk
    is_skewed = is_long and lanes == 1 and all(map(_is_packed, (x, result)))
    if is_skewed:
        lanes, ranks, whole = 4, (1, 1), row_major((1, -(-prod(shape) // 4) * 4))
        x, result = x.seen_as(whole), result.seen_as(whole)
    steps = (length + 6) // 4 if is_skewed else length // lanes
    team = teams.team_for(steps, 4, tuned.team)
    chunks = max(1 + is_skewed, -(-steps // (team * tuned.softmax_chunk)))
    units = rows * chunks
    arguments: dict[str, Any] = {"steps": steps, "span": -(-steps // chunks), "chunks": chunks}
    arguments["length"] = length
    source, sink = Access("source", [x], ranks), Access("sink", [result], ranks)
    reader, writer = source.reader(arguments, lanes), sink.writer(arguments, lanes)
    work = prod(shape) * (3 * source.work + 2 * FUNCTION + sink.work)

    def run(phase: str, code: str, log: bool) -> None:
        variant: dict[str, Any] = {"accessors": code, "lanes": lanes, "log": log, "phase": phase}
        variant["skewed"] = is_skewed
        teams.launch_teams("softmax", units, team, variant, arguments, work, workgroup=size)

    size = 8 if chunks > 1 else 0  # Few long chunks must still reach all of a CPU's cores.
    if chunks > 1:
        arguments["summaries"] = empty((units, 2), float32).buffer
        run("summary", reader, False)
    run("finish" if chunks > 1 else "whole", f"{reader}\n{writer}", log)


def _is_packed(x: Array) -> bool:
    """Whether it is all of a buffer whose padding can be read and written."""
    return x.is_whole() and x.buffer is not None and not x.buffer.oversized


def _in_passes(x: Array, axis: int, log: bool) -> Array:
    def spread(rows: Array) -> Expr:
        strides = inserted(rows.layout.strides, axis, 0)
        return rows.seen_as(Layout(x.shape, strides, rows.layout.offset))

    dtype = x.dtype.compute
    shifted = Apply("sub", dtype, x, spread(reduce("maximum", x, (axis,))))
    weights: Expr = Apply("exp", dtype, shifted)
    weights = copy(weights) if has_loop(weights) else weights
    total = spread(reduce("add", weights, (axis,)))
    if log:
        return copy(Apply("sub", x.dtype, shifted, Apply("log", dtype, total)))
    return copy(Apply("div", x.dtype, weights, total))
