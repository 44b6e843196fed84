"""Matrix products whose rows, columns and depth each stand for several strided axes.

The windows of a convolution are such a matrix. They overlap, so they are a view of the input that
no reshape could express, and that would be many times the input's size as a copy.
"""

from __future__ import annotations

from math import prod
from typing import Any

from wgtensor.dtypes import INT_MAX, DType
from wgtensor.kernels import matmul_hardware, matmul_software, tuning
from wgtensor.kernels.array import Array, from_bits
from wgtensor.kernels.elementwise import assembled
from wgtensor.kernels.expression import Apply, Expr, converted, relayout
from wgtensor.kernels.launch import empty
from wgtensor.kernels.layout import Layout, Shape, row_major
from wgtensor.kernels.matmul import MAX_PARTIALS, longest_part, product_in_epilogue
from wgtensor.kernels.reduce import reduce, reduce_in_pieces
from wgtensor.kernels.splitting import Limit, Piece, capacity, pieces


def contract(a: Expr, b: Expr, depth_rank: int) -> Array:
    """(batch, rows..., depth...) and (batch, columns..., depth...) give a row-major array of
    shape (batch, rows..., columns...). On a software driver, both must be arrays."""
    rows, columns, depth = a.shape[1:-depth_rank], b.shape[1:-depth_rank], a.shape[-depth_rank:]
    shape, dtype = (a.shape[0], *rows, *columns), a.dtype
    if 0 in shape or 0 in depth:
        return from_bits(0, dtype, shape)
    box = (*shape, *depth)
    kept, summed = range(len(shape)), range(len(shape), len(box))
    a_axes = (*kept[: 1 + len(rows)], *summed)
    b_axes = (0, *kept[1 + len(rows) :], *summed)
    # With a single row or column, as in a depthwise convolution, a tile would be mostly padding.
    if dtype.words > 1 or 1 in (prod(rows), prod(columns)):
        left, right = (
            converted(_in_box(*x, box), dtype.compute) for x in ((a, a_axes), (b, b_axes))
        )
        return reduce_in_pieces(
            "add", Apply("mul", dtype.compute, left, right), tuple(summed), dtype
        )

    room = capacity(dtype.compute)
    size = min(prod(shape), room)
    part = longest_part(shape[0], prod(rows), prod(columns), prod(depth))
    longest = min(INT_MAX, part * max(1, min(MAX_PARTIALS, room) // size))
    limits = [Limit(kept, room), Limit(summed, longest)]
    parts = list(pieces(box, [(a, a_axes), (b, b_axes)], limits))
    if len(parts) == 1:
        return _product(a, b, depth_rank, part, dtype)

    def run(piece: Piece) -> Array:
        return _product(piece.of(a, a_axes), piece.of(b, b_axes), depth_rank, part, dtype.compute)

    return assembled(shape, dtype, iter(parts), run, "add")


def _in_box(operand: Expr, axes: tuple[int, ...], box: Shape) -> Expr:
    def spread(layout: Layout) -> Layout:
        strides = dict(zip(axes, layout.strides, strict=True))
        return Layout(box, tuple(strides.get(axis, 0) for axis in range(len(box))), layout.offset)

    return relayout(operand, spread)


def _product(a: Expr, b: Expr, depth_rank: int, part: int, dtype: DType) -> Array:
    rows, columns, k = a.shape[1:-depth_rank], b.shape[1:-depth_rank], prod(a.shape[-depth_rank:])
    shape = (a.shape[0], *rows, *columns)
    arguments: dict[str, Any] = {"batch": shape[0], "m": prod(rows), "n": prod(columns), "k": k}
    arguments["depth"] = -(-k // (16 * -(-k // part))) * 16
    parts = -(-k // arguments["depth"])
    result = empty((parts, prod(shape)), dtype.compute if parts > 1 else dtype)
    if tuning.current().team > 1:
        plain = product_in_epilogue(result.shape, result.dtype)
        matmul_hardware.contract(a, b, (1, depth_rank), plain, result, arguments)
    else:
        assert isinstance(a, Array) and isinstance(b, Array)
        matmul_software.contract(a, b, depth_rank, result, arguments)
    return (reduce("add", result, (0,), dtype) if parts > 1 else result).seen_as(row_major(shape))
