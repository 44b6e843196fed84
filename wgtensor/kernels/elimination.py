"""The Cholesky and LU factorizations, of arrays of shape (batch, rows, columns).

A matrix of one block takes one dispatch, with a team for each matrix of the batch. In a larger one
the teams only factor narrow panels, and products do nearly all the work.
"""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from functools import partial
from itertools import pairwise
from typing import Any

from wgtensor.dtypes import bool_, int32
from wgtensor.errors import OutOfMemoryError, error
from wgtensor.kernels import blocks, teams, tuning
from wgtensor.kernels.array import Array, constant
from wgtensor.kernels.blocks import BLOCK, Span, block
from wgtensor.kernels.elementwise import realize
from wgtensor.kernels.expression import Apply, Expr, Position, with_ints
from wgtensor.kernels.launch import empty
from wgtensor.kernels.layout import Layout
from wgtensor.kernels.matmul_software import SIMD_LANES, bind_matrices
from wgtensor.kernels.substitution import substitute, swap_rows
from wgtensor.kernels.work import SCATTERED_WORD, arithmetic_factor

# From this size on, LU updates the rest of the matrix only once for each wide panel. That takes
# more dispatches, and far fewer passes over memory.
LARGE = 1025
WIDE_PANEL = 256
PANEL_ITERATIONS = 20_000  # Of one invocation's loops: well within lavapipe's cap.
MOST_ROWS = 2**20  # A panel of one column is within that.


def cholesky(a: Expr) -> Sequence[Expr]:
    """The lower factor, from the lower triangle, and the order of the first bad minor or 0."""
    blocks.require_bindable(a)
    if 0 in a.shape:
        return a, constant(0, int32, a.shape[:1])
    return blocks.in_batches(_cholesky, a)


def _cholesky(a: Expr) -> Sequence[Expr]:
    factor, info = blocks.copy_by_columns(a), empty(a.shape[:1], int32)
    _cholesky_columns(factor, info, (0, a.shape[1]))
    is_above = with_ints("lt", bool_, Position(Layout(a.shape, (0, 1, -1))), 0)
    return Apply("select_word", a.dtype, is_above, constant(0, a.dtype, a.shape), factor), info


def _cholesky_columns(a: Array, info: Array, columns: Span) -> None:
    """Finish some columns, from which the earlier ones' part has already been taken."""
    (start, end), size = columns, a.shape[1]
    if end - start > BLOCK:
        cut = blocks.middle(columns)
        left, right, rows = (start, cut), (cut, end), (cut, size)
        _cholesky_columns(a, info, left)
        across = blocks.conjugated(blocks.transposed(block(a, right, left)))
        blocks.subtract_product(block(a, rows, right), block(a, rows, left), across)
        _cholesky_columns(a, info, right)
        return
    corner = block(a, columns, columns)
    _launch("cholesky", corner, {"first": start, "info": info.buffer})
    if end < size:
        below = blocks.transposed(block(a, (end, size), columns))
        substitute(realize(blocks.conjugated(corner)), below, upper=False, is_unit=False)


def lu(a: Expr, swaps: bool) -> Sequence[Expr]:
    """As LAPACK gives them: both factors in one matrix, the pivots, and the first zero pivot."""
    blocks.require_bindable(a)
    batch, rows, columns = a.shape
    if 0 in a.shape:
        return a, constant(0, int32, (batch, min(rows, columns))), constant(0, int32, (batch,))
    if rows > MOST_ROWS:
        raise error(OutOfMemoryError, f"takes up to {MOST_ROWS:,} rows, not {rows:,}")
    return blocks.in_batches(partial(_lu, swaps=swaps), a)


def _lu(given: Expr, swaps: bool) -> Sequence[Expr]:
    batch, rows, columns = given.shape
    a, count = blocks.copy_by_columns(given), min(rows, columns)
    pivots, info = empty((batch, count), int32), empty((batch,), int32)
    shared = {"pivots": pivots.buffer, "pivot_count": count, "info": info.buffer}

    def eliminate(span: Span, width: int, *narrower: int) -> None:
        """Factor these columns in panels, as if the matrix had no others."""
        start, stop = span
        for first, end in _panels(start, min(stop, rows), width):
            panel, below, right = (first, end), (end, rows), (end, stop)
            if narrower:
                eliminate(panel, *narrower)
            else:
                arguments = shared | {"first": first, "swaps": int(swaps)}
                _launch("lu_panel", block(a, (first, rows), panel), arguments)
            swap_rows(block(a, (0, rows), span), pivots, panel, False, (first - start, end - start))
            if end < stop:
                upper = block(a, panel, right)
                substitute(block(a, panel, panel), upper, upper=False, is_unit=True)
                blocks.subtract_product(block(a, below, right), block(a, below, panel), upper)

    eliminate((0, columns), *[WIDE_PANEL] * (count >= LARGE), _panel_width(rows))
    return a, pivots, info


def _panels(start: int, stop: int, width: int) -> Iterable[Span]:
    """The last takes columns from the one before, so that it has at least half of the width.

    If a matrix is nearly singular, subtracting a product cancels all but a few last bits of each
    element. A small corner of such elements is often exactly singular, and a large one is not.
    """
    cuts = [*range(start, stop, width), stop]
    if len(cuts) > 2 and stop - cuts[-2] < width // 2:
        cuts[-2] -= width // 2
    return pairwise(cuts)


def _panel_width(rows: int) -> int:
    """For each of its rows and each column, a member has a few loops and half a row's update."""
    width, steps = BLOCK, -(-rows // _team_for(rows))
    while width > 1 and steps * width * (width // 2 + 3) > PANEL_ITERATIONS:
        width //= 2
    return width


def _team_for(rows: int) -> int:
    """A software driver runs a barrier slowly, so there one invocation takes a small matrix."""
    is_alone = rows <= BLOCK and tuning.current().team == 1
    return 1 if is_alone else teams.team_for(rows, 1, teams.WORKGROUP)


def _launch(shader: str, panel: Array, arguments: dict[str, Any]) -> None:
    batch, rows, columns = panel.shape
    team = _team_for(rows)
    arguments |= {"batch": batch, "rows": rows, "columns": columns}
    arguments |= {"steps": -(-rows // team), "swap_steps": -(-columns // team)}
    bind_matrices("a", panel, arguments)
    work = batch * rows * columns * columns * (arithmetic_factor(panel.dtype) + SCATTERED_WORD)
    variant: dict[str, Any] = {"number": panel.dtype.wgsl}
    teams.launch_teams(
        shader, batch, team, variant, arguments, work, workgroup=SIMD_LANES, shuffles=False
    )
