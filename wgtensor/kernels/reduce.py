"""Reductions along axes, as a tree of fixed-size chunks."""

from __future__ import annotations

import functools
from math import prod
from typing import Any

from wgtensor.dtypes import INT_MAX, DType, identity, to_bits
from wgtensor.gpu import device as devices
from wgtensor.kernels import teams, tuning
from wgtensor.kernels.access import Access, lanes_for
from wgtensor.kernels.array import Array, constant, from_bits
from wgtensor.kernels.elementwise import assembled, copy
from wgtensor.kernels.expression import Expr, has_loop, permuted, relayout_all
from wgtensor.kernels.launch import empty, joined, require_countable
from wgtensor.kernels.layout import Shape, inverse
from wgtensor.kernels.splitting import Limit, Piece, capacity, pieces
from wgtensor.kernels.storage import constant_arguments
from wgtensor.symbols import shortcuts

MOST_STORED_TERMS = 2**21  # At a time, of those whose function loops: see `has_loop`.


@functools.cache
def identity_arguments(combine: str, dtype: DType) -> dict[str, int]:
    """The parameters that `identities`, in shaders/entry.wgsl, reads."""
    return constant_arguments("identity", to_bits(identity(combine, dtype), dtype), dtype)


def reduce(combine: str, expr: Expr, axes: tuple[int, ...], dtype: DType | None = None) -> Array:
    """Remove the sorted `axes` with `add`, `mul`, `maximum` or `minimum`.

    The order of the arithmetic depends on the shape alone, so the layout never changes the bits.
    Partial results stay in the compute dtype. Only the last is stored as `dtype`, by default the
    expression's own.
    """
    stored = dtype or expr.dtype
    shape = tuple(size for axis, size in enumerate(expr.shape) if axis not in axes)
    specs = [from_bits(0, stored, shape)]
    return joined(lambda: [_reduce(combine, expr, axes, stored)], lambda: specs)[0]


def _reduce(combine: str, expr: Expr, axes: tuple[int, ...], dtype: DType) -> Array:
    shape, tuned = expr.shape, tuning.current()
    kept = tuple(axis for axis in range(len(shape)) if axis not in axes)
    kept_shape = tuple(shape[axis] for axis in kept)
    if 0 in shape:
        return constant(identity(combine, dtype), dtype, kept_shape)
    require_countable(shape)
    along_lanes = _last_axis(shape) in axes  # Lanes run along that axis, be it reduced or kept.
    source = Access("source", [permuted(expr, kept + axes)], (len(kept), len(axes)), along_lanes)
    outputs, count = prod(kept_shape), prod(shape[axis] for axis in axes)
    widest = tuned.row_lanes if source.kind.has_lookup else 4  # Gathered rows share an index load.
    lanes = _reduced_lanes(shape, expr.dtype) if along_lanes else lanes_for(widest, source)
    # Wider loads are still added a step at a time, so that fusing a gather changes no bits.
    loads_more = along_lanes and widest > 4 and shape[_last_axis(shape)] % widest == 0
    loaded = widest // lanes if loads_more and not source.kind.is_wide else 1
    steps = count // lanes if along_lanes else count
    team = teams.team_for(steps, tuned.reduce_chunk, tuned.team)
    if team > 1 and not along_lanes:
        team = min(team, teams.largest_interleaved(-(-outputs // 4)))
    chunks = -(-steps // (team * tuned.reduce_chunk))
    held = dtype.compute if chunks > 1 else dtype
    if not source.fits or outputs * chunks * held.itemsize > devices.get().max_binding:
        return reduce_in_pieces(combine, expr, axes, dtype)
    partials = empty((outputs, chunks) if along_lanes else (chunks, outputs), held)
    stored = 1 if along_lanes else lanes
    arguments: dict[str, Any] = {
        **identity_arguments(combine, dtype),
        "steps": steps,
        "chunks": chunks,
        "span": team * tuned.reduce_chunk,
        "columns": outputs // stored,
    }
    target = Access("sink", [partials], (2,))
    reader = source.reader(arguments, loaded * lanes)
    variant: dict[str, Any] = {
        "accessors": f"{reader}\n{target.writer(arguments, stored)}",
        "combine": combine,
        "type": dtype.wgsl,
        "lanes": lanes,
        "loaded": loaded,
        "along_lanes": along_lanes,
        "spreads": False,
    }
    work = outputs * (count * source.work + chunks * target.work)
    units = outputs * chunks // stored
    teams.launch_teams("reduce", units, team, variant, arguments, work, not along_lanes)
    if chunks > 1:
        partials = reduce(combine, partials, (int(along_lanes),), dtype)
    layout = partials.layout.reshape(kept_shape)
    assert layout is not None
    return partials.seen_as(layout)


@shortcuts
def _last_axis(shape: Shape) -> int:
    return max((axis for axis, size in enumerate(shape) if size > 1), default=-1)


def _reduced_lanes(shape: Shape, dtype: DType) -> int:
    return 1 if dtype.is_wide or shape[_last_axis(shape)] % 4 else 4


def can_spread(shape: Shape, dtype: DType, axes: tuple[int, ...]) -> bool:
    """Whether one team would add up each whole row, with its lanes along it."""
    if _last_axis(shape) not in axes or not 0 < prod(shape) <= INT_MAX:
        return False
    tuned = tuning.current()
    steps = prod(shape[axis] for axis in axes) // _reduced_lanes(shape, dtype)
    return steps <= tuned.team * tuned.reduce_chunk


def reduce_and_spread(
    combine: str, terms: Expr, axes: tuple[int, ...], of_row: Expr, elements: Expr
) -> Array | None:
    """`elements`, in one dispatch, for terms that `can_spread`. None if it cannot be bound.

    They read `of_row` as the supplied value 1. That is 1 long on the axes, and reads the terms'
    total, with the bits that `reduce` gives, as the supplied value 0.
    """
    shape, tuned = terms.shape, tuning.current()
    order = (*[axis for axis in range(len(shape)) if axis not in axes], *axes)
    ranks, size = (len(shape) - len(axes), len(axes)), prod(shape)
    parts = relayout_all([terms, of_row, elements], lambda x: x.broadcast(shape).permute(order))
    source = Access("source", parts, ranks)
    can_store = size * elements.dtype.itemsize <= devices.get().max_binding
    if not source.fits or not can_store or of_row.dtype.words > 1:
        return None
    result = empty(shape, elements.dtype)
    sink = Access("sink", [permuted(result, order)], ranks)
    count, lanes = prod(shape[axis] for axis in axes), _reduced_lanes(shape, terms.dtype)
    steps = count // lanes
    arguments: dict[str, Any] = {"steps": steps, "span": steps, "chunks": 1}
    arguments |= identity_arguments(combine, terms.dtype)
    readers: dict[str, Any] = {"source": parts[:1], "of_row": parts[1:2], "elements": parts[2:]}
    code = f"{source.readers(arguments, lanes, readers)}\n{sink.writer(arguments, lanes)}"
    variant: dict[str, Any] = {"accessors": code, "combine": combine, "type": terms.dtype.wgsl}
    variant |= {"lanes": lanes, "loaded": 1, "along_lanes": True, "spreads": True}
    team, work = teams.team_for(steps, tuned.reduce_chunk, tuned.team), 2 * source.work + sink.work
    teams.launch_teams("reduce", size // count, team, variant, arguments, size * work)
    return result


def reduce_in_pieces(
    combine: str, expr: Expr, axes: tuple[int, ...], dtype: DType, most: int = INT_MAX
) -> Array:
    """`reduce`, for an expression of any size that is not empty, `most` elements at a time."""
    kept = tuple(axis for axis in range(len(expr.shape)) if axis not in axes)
    moved, box, rank = permuted(expr, kept + axes), range(len(expr.shape)), len(kept)
    room = capacity(dtype.compute)
    # Each chunk leaves a partial result. With a ragged last one, chunks are half full at worst.
    most = min(most, room * tuning.current().reduce_chunk // 2)
    is_stored = expr.dtype.is_wide and has_loop(expr)
    if is_stored:
        most = min(most, MOST_STORED_TERMS, capacity(expr.dtype))
    parts = pieces(moved.shape, [(moved, box)], [Limit(box[:rank], room), Limit(box, most)])

    def run(piece: Piece) -> Array:
        terms = piece.of(expr, inverse(kept + axes))
        return reduce(combine, copy(terms) if is_stored else terms, axes, dtype.compute)

    return assembled(moved.shape[:rank], dtype, parts, run, combine)
