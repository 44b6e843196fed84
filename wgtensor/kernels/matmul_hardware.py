"""The matrix products for GPUs, which read through expressions and store through an epilogue."""

from __future__ import annotations

from math import prod
from typing import Any

from wgtensor.kernels import teams
from wgtensor.kernels.access import Access, lanes_for
from wgtensor.kernels.array import Array
from wgtensor.kernels.elementwise import realize
from wgtensor.kernels.expression import Expr, Lookup, nodes, permuted
from wgtensor.kernels.launch import launch
from wgtensor.kernels.layout import moved_axes
from wgtensor.kernels.work import WORD

TILE = 64
SKINNY = 16  # A product with fewer rows or columns than this has no use for a tile.
FEW_TILES = 64  # With fewer, a GPU would have idle cores, so the tiles are made smaller.
ENOUGH_INVOCATIONS = 2**16
CHEAP_WORK = 2 * WORD  # An element of no more work than this may be computed any number of times.


def team_for(batch: int, m: int, n: int, k: int) -> int:
    """How many invocations share the depth of each sum."""
    if min(m, n) >= SKINNY:
        return 1
    tiles = batch * -(-m // 4) * -(-n // 4)
    most = min(teams.largest_interleaved(tiles), teams.power_of_two(ENOUGH_INVOCATIONS // tiles))
    return teams.team_for(k, 16, most)


def multiply(a: Expr, b: Expr, epilogue: Expr, out: Array, arguments: dict[str, Any]) -> None:
    """Store each part's products, of `arguments["depth"]` steps, through the epilogue."""
    rank = len(b.shape)
    columns = permuted(b, moved_axes(rank, rank - 1, rank - 2))
    contract(a, columns, (rank - 2, 1), epilogue, out, arguments)


def contract(
    a: Expr, b: Expr, ranks: tuple[int, int], epilogue: Expr, out: Array, arguments: dict[str, Any]
) -> None:
    """The operands are (batch..., outer..., depth...). `ranks` is of the batch and the depth."""
    batch, m, n, k = (arguments[name] for name in ("batch", "m", "n", "k"))
    matrices, is_skinny = prod(out.shape) // (m * n), min(m, n) < SKINNY
    tile = 4 if is_skinny else TILE
    if not is_skinny and matrices * -(-m // tile) * -(-n // tile) < FEW_TILES:
        tile //= 2
    down, across = -(-m // tile), -(-n // tile)
    left, a_along = _operand("a", a, ranks, across)
    right, b_along = _operand("b", b, ranks, down)
    last, sink = (
        Access(x, [y], (len(y.shape),)) for x, y in (("epilogue", epilogue), ("sink", out))
    )
    lanes = 1 if n % 4 else lanes_for(4, last)
    code = [
        left.reader(arguments, 4 if a_along else 1),
        right.reader(arguments, 4 if b_along else 1),
    ]
    code += last.reader(arguments, lanes), sink.writer(arguments, lanes)
    variant: dict[str, Any] = {"accessors": "\n".join(code), "type": a.dtype.wgsl, "lanes": lanes}
    variant |= {"a_along": a_along, "b_along": b_along, "tile": tile}
    arguments |= {"down": down, "across": across}
    tiles, depth = matrices * down * across, min(k, arguments["depth"])
    work = tiles * tile * (depth * (tile + left.work + right.work) + tile * (last.work + WORD))
    if is_skinny:
        team, takes_turns = team_for(batch, m, n, k), (a_along if m > n else b_along) != "depth"
        teams.launch_teams("matmul_skinny", tiles, team, variant, arguments, work, takes_turns)
    else:
        launch("matmul_tiled", tiles * 2 * tile, variant, arguments, work, workgroup=2 * tile)


def _operand(name: str, x: Expr, ranks: tuple[int, int], repeats: int) -> tuple[Access, str]:
    """The access to an operand, and the axis of its vectors, if it has any.

    An expression is computed once for each tile that reads it, so a costly one is stored first.
    """
    batch_rank, depth_rank = ranks
    outer, depth = x.shape[-1 - depth_rank], x.shape[-1]
    arrays = [
        each.table if isinstance(each, Lookup) else each
        for each in nodes([x])
        if isinstance(each, Array | Lookup)
    ]
    lies_outward = any(
        x.layout.strides[-1 - depth_rank] == 1 != x.layout.strides[-1] for x in arrays
    )
    along = "" if outer % 4 else "outer"
    if not depth % 4 and not (along and lies_outward):
        along = "depth"
    groups = batch_rank, len(x.shape) - batch_rank - depth_rank, depth_rank
    access = Access(name, [x], groups, 1 if along == "outer" else 2)
    if not isinstance(x, Array) and (not along or (repeats > 2 and access.work > CHEAP_WORK)):
        return _operand(name, realize(x), ranks, repeats)
    return access, along
