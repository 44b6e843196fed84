"""Triangular solves and row swaps, on arrays of shape (batch, rows, columns)."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

from wgtensor.dtypes import WORD_MASK
from wgtensor.gpu import device as devices
from wgtensor.kernels import blocks
from wgtensor.kernels.array import Array
from wgtensor.kernels.blocks import BLOCK, Span, block
from wgtensor.kernels.elementwise import concatenate, copy, packed, realize
from wgtensor.kernels.expression import Expr, narrowed
from wgtensor.kernels.launch import launch
from wgtensor.kernels.matmul_software import bind_matrices
from wgtensor.kernels.work import SCATTERED_WORD, arithmetic_factor

MOST_SWAPS = 4096  # In one dispatch, which keeps it within the loop cap.
_BY_WORDS = {1: "f32", 2: "f64", 4: "c128"}  # Dtypes of one width share a shader.


def solve_triangular(a: Expr, b: Expr, upper: bool, is_unit: bool) -> Sequence[Expr]:
    blocks.require_bindable(a)
    return _on_copy(lambda x, own: substitute(own, x, upper, is_unit), b, realize(a))


def solve_factored(lu: Expr, b: Expr, pivots: Array, is_transposed: bool) -> Sequence[Expr]:
    """Solve with the matrix that has these factors, or with its transpose."""

    def solve(x: Array, lu: Array, pivots: Array) -> None:
        if is_transposed:
            substitute(blocks.transposed(lu), x, upper=False, is_unit=False)
            substitute(blocks.transposed(lu), x, upper=True, is_unit=True)
            swap_rows(x, pivots, (0, pivots.shape[1]), reverse=True)
        else:
            swap_rows(x, pivots, (0, pivots.shape[1]))
            substitute(lu, x, upper=False, is_unit=True)
            substitute(lu, x, upper=True, is_unit=False)

    return _on_copy(solve, b, realize(lu), pivots)


def with_rows_swapped(b: Array, pivots: Array, reverse: bool) -> Expr:
    return _on_copy(lambda x, own: swap_rows(x, own, (0, own.shape[1]), reverse), b, pivots)[0]


def _on_copy(update: Callable[..., None], b: Expr, *others: Array) -> Sequence[Expr]:
    """A copy of `b` after `update(copy, *others)`, which treats each column by itself."""

    def run(b: Expr, *others: Array) -> list[Array]:
        _, rows, columns = b.shape
        if blocks.can_bind(b):
            update(x := copy(b), *map(blocks.bindable, others))
            return [x]
        blocks.require_bindable(narrowed(b, 2, 0, 1))
        step = devices.get().max_binding // (rows * b.dtype.itemsize)
        parts = [narrowed(b, 2, at, min(step, columns - at)) for at in range(0, columns, step)]
        return [concatenate([run(part, *others)[0] for part in parts], 2, b.shape)]

    return [b] if 0 in b.shape else blocks.in_batches(run, b, *others)


def substitute(a: Array, b: Array, upper: bool, is_unit: bool) -> None:
    """Write the solution of `a x = b` over `b`. Halving leaves nearly all the work to products."""
    _, size, count = b.shape
    if size <= BLOCK:
        _substitute_block(a, b, upper, is_unit)
        return
    cut, columns = blocks.middle((0, size)), (0, count)
    first, second = ((cut, size), (0, cut)) if upper else ((0, cut), (cut, size))
    known, rest = block(b, first, columns), block(b, second, columns)
    substitute(block(a, first, first), known, upper, is_unit)
    blocks.subtract_product(rest, block(a, second, first), known)
    substitute(block(a, second, second), rest, upper, is_unit)


def _substitute_block(a: Array, b: Array, upper: bool, is_unit: bool) -> None:
    batch, n, columns = b.shape
    if upper:
        a, b = a.seen_as(a.layout.flip(1).flip(2)), b.seen_as(b.layout.flip(1))
    arguments: dict[str, Any] = {"batch": batch, "n": n, "columns": columns}
    arguments["is_unit"] = int(is_unit)
    bind_matrices("a", a, arguments)
    bind_matrices("b", b, arguments)
    variant: dict[str, Any] = {"number": b.dtype.wgsl, "shares_buffer": a.buffer is b.buffer}
    work = batch * columns * n * n * (arithmetic_factor(b.dtype) + SCATTERED_WORD)
    launch("substitute", batch * columns, variant, arguments, work)


def swap_rows(
    x: Array, pivots: Array, swaps: Span, reverse: bool = False, left_out: Span = (0, 0)
) -> None:
    """Make these of LAPACK's `pivots` in place, in all but some columns."""
    gap = left_out[1] - left_out[0]
    batch, rows, columns = x.shape[0], x.shape[1], x.shape[2] - gap
    if not columns or swaps[0] == swaps[1]:
        return
    arguments: dict[str, Any] = {"batch": batch, "rows": rows, "columns": columns}
    arguments |= {"pivots": packed(pivots).buffer, "pivot_count": pivots.shape[1]}
    arguments |= {"gap_start": left_out[0], "gap": gap, "direction": WORD_MASK if reverse else 1}
    bind_matrices("a", x, arguments)
    for done in range(0, swaps[1] - swaps[0], MOST_SWAPS):
        count = min(MOST_SWAPS, swaps[1] - swaps[0] - done)
        arguments |= {"first": swaps[1] - 1 - done if reverse else swaps[0] + done, "count": count}
        work = batch * columns * count * 4 * SCATTERED_WORD
        launch("swap_rows", batch * columns, {"type": _BY_WORDS[x.dtype.words]}, arguments, work)
