"""Reductions along axes, as a tree of fixed-size chunks."""

from __future__ import annotations

import functools
from math import prod
from typing import Any

from wgtensor.dtypes import INT_MAX, WORD_MASK, DType, identity, to_bits
from wgtensor.gpu import device as devices
from wgtensor.kernels import teams, tuning
from wgtensor.kernels.access import Access, lanes_for
from wgtensor.kernels.array import Array, constant
from wgtensor.kernels.elementwise import assembled
from wgtensor.kernels.expression import Expr, permuted
from wgtensor.kernels.launch import empty, require_countable
from wgtensor.kernels.layout import inverse
from wgtensor.kernels.splitting import Limit, Piece, capacity, pieces


@functools.cache
def identity_arguments(combine: str, dtype: DType) -> dict[str, int]:
    """The parameters that `identities`, in shaders/entry.wgsl, reads."""
    bits = to_bits(identity(combine, dtype), dtype)
    return {"identity": bits & WORD_MASK, "identity_high": bits >> 32}


def reduce(combine: str, expr: Expr, axes: tuple[int, ...], dtype: DType | None = None) -> Array:
    """Remove the sorted `axes` with `add`, `mul`, `maximum` or `minimum`.

    The order of the arithmetic depends on the shape alone, so the layout never changes the bits.
    Partial results stay in the compute dtype. Only the last is stored as `dtype`, by default the
    expression's own.
    """
    shape, dtype, tuned = expr.shape, dtype or expr.dtype, tuning.current()
    kept = tuple(axis for axis in range(len(shape)) if axis not in axes)
    kept_shape = tuple(shape[axis] for axis in kept)
    if 0 in shape:
        return constant(identity(combine, dtype), dtype, kept_shape)
    require_countable(shape)
    last = max((axis for axis, size in enumerate(shape) if size > 1), default=-1)
    along_lanes = last in axes  # Lanes run along the last axis, whether it is reduced or kept.
    source = Access("source", [permuted(expr, kept + axes)], (len(kept), len(axes)), along_lanes)
    outputs, count = prod(kept_shape), prod(shape[axis] for axis in axes)
    widest = tuned.row_lanes if source.kind.has_lookup else 4  # Gathered rows share an index load.
    lanes = lanes_for(widest, source)
    if along_lanes:
        lanes = next(count for count in (widest, 4, 1) if shape[last] % count == 0)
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
    variant: dict[str, Any] = {
        "accessors": f"{source.reader(arguments, lanes)}\n{target.writer(arguments, stored)}",
        "combine": combine,
        "type": dtype.wgsl,
        "lanes": lanes,
        "along_lanes": along_lanes,
    }
    work = outputs * (count * source.work + chunks * target.work)
    units = outputs * chunks // stored
    teams.launch_teams("reduce", units, team, variant, arguments, work, not along_lanes)
    if chunks > 1:
        partials = reduce(combine, partials, (int(along_lanes),), dtype)
    layout = partials.layout.reshape(kept_shape)
    assert layout is not None
    return partials.seen_as(layout)


def reduce_in_pieces(
    combine: str, expr: Expr, axes: tuple[int, ...], dtype: DType, most: int = INT_MAX
) -> Array:
    """`reduce`, for an expression of any size that is not empty, `most` elements at a time."""
    kept = tuple(axis for axis in range(len(expr.shape)) if axis not in axes)
    moved, box, rank = permuted(expr, kept + axes), range(len(expr.shape)), len(kept)
    room = capacity(dtype.compute)
    # Each chunk leaves a partial result. With a ragged last one, chunks are half full at worst.
    most = min(most, room * tuning.current().reduce_chunk // 2)
    parts = pieces(moved.shape, [(moved, box)], [Limit(box[:rank], room), Limit(box, most)])

    def run(piece: Piece) -> Array:
        return reduce(combine, piece.of(expr, inverse(kept + axes)), axes, dtype.compute)

    return assembled(moved.shape[:rank], dtype, parts, run, combine)
