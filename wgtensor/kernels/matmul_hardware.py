"""The matrix products for GPUs, which read through expressions and store through an epilogue."""

from __future__ import annotations

from math import prod
from typing import Any

from wgtensor.dtypes import float16, int16
from wgtensor.kernels import teams
from wgtensor.kernels.access import Access, lanes_for
from wgtensor.kernels.array import Array
from wgtensor.kernels.codegen import origin_words
from wgtensor.kernels.elementwise import realize
from wgtensor.kernels.expression import Expr, Lookup, nodes, permuted
from wgtensor.kernels.launch import as_part, launch
from wgtensor.kernels.layout import moved_axes
from wgtensor.kernels.work import WORD
from wgtensor.symbols import shortcuts

TILE = 64
SKINNY = 16  # A product with fewer rows or columns than this has no use for a tile.
FEW_TILES = 64  # With fewer, a GPU would have idle cores, so the tiles are made smaller.
ENOUGH_INVOCATIONS = 128 * teams.WORKGROUP
SHORT_SUM = 16  # Steps of the depth that are not worth sharing.
CHEAP_WORK = 2 * WORD  # An element of no more work than this may be computed any number of times.


def team_for(batch: int, m: int, n: int, k: int) -> int:
    """How many invocations share the depth of each sum.

    A small result gets teams large enough to fill a GPU, down to one vector of the depth for each
    member. A large one still gets small teams, whose members load a long row side by side.
    """
    if min(m, n) >= SKINNY or k <= SHORT_SUM:
        return 1
    tiles = batch * -(-m // 4) * -(-n // 4)
    filling = min(teams.WORKGROUP, teams.power_of_two(-(-ENOUGH_INVOCATIONS // tiles)))
    return max(teams.team_for(k, 4, filling), teams.team_for(k, 4 * SHORT_SUM, teams.NEIGHBOURS))


def multiply(a: Expr, b: Expr, epilogue: Expr, out: Array, arguments: dict[str, Any]) -> None:
    """Store each part's products, of `arguments["depth"]` steps, through the epilogue."""
    rank = len(b.shape)
    columns = permuted(b, moved_axes(rank, rank - 1, rank - 2))
    contract(a, columns, (rank - 2, 1), epilogue, out, arguments, may_store=True)


@as_part
def contract(
    a: Expr,
    b: Expr,
    ranks: tuple[int, int],
    epilogue: Expr,
    out: Array,
    arguments: dict[str, Any],
    may_store: bool = False,
) -> None:
    """The operands are (batch..., outer..., depth...). `ranks` is of the batch and the depth.

    An expression is computed once for each tile that reads it. With `may_store`, a costly one is
    stored first.
    """
    arguments = dict(arguments)
    batch, m, n, k = (arguments[name] for name in ("batch", "m", "n", "k"))
    variant: dict[str, Any] = {"type": a.dtype.wgsl}
    if n == 1:  # A column lies in memory as a row does, so one kernel serves both.
        a, b, m, n = b, a, n, m
        arguments |= {"m": m, "n": n}
    matrices, is_skinny = prod(out.shape) // (m * n), min(m, n) < SKINNY
    tile = 4 if is_skinny else TILE
    if not is_skinny and matrices * -(-m // tile) * -(-n // tile) < FEW_TILES:
        tile //= 2
    down, across = -(-m // tile), -(-n // tile)
    variant |= {"a_type": a.dtype.wgsl, "b_type": b.dtype.wgsl}
    if is_skinny:
        (a, variant["a_type"]), (b, variant["b_type"]) = _as_loaded(a), _as_loaded(b)
    left, a_along = _operand("a", a, ranks, across, may_store)
    right, b_along = _operand("b", b, ranks, down, may_store)
    last, sink = (
        Access(x, [y], (len(y.shape),)) for x, y in (("epilogue", epilogue), ("sink", out))
    )
    lanes = 1 if n % 4 else lanes_for(4, last)
    code = [
        left.reader(arguments, 4 if a_along else 1, in_stages=True),
        right.reader(arguments, 4 if b_along else 1, in_stages=True),
    ]
    code += last.reader(arguments, lanes), sink.writer(arguments, lanes)
    variant |= {"accessors": "\n".join(code), "lanes": lanes}
    variant |= {"a_along": a_along, "b_along": b_along, "tile": tile}
    variant |= {"a_words": origin_words(left.kind), "b_words": origin_words(right.kind)}
    arguments |= {"down": down, "across": across}
    tiles, depth = matrices * down * across, min(k, arguments["depth"])
    work = tiles * tile * (depth * (tile + left.work + right.work) + tile * (last.work + WORD))
    if is_skinny:
        team, takes_turns = team_for(batch, m, n, k), (a_along if m > n else b_along) != "depth"
        variant["height"] = 1 if m == 1 else tile
        teams.launch_teams(
            "matmul_skinny", tiles, team, variant, arguments, work, takes_turns, shuffles=False
        )
    else:
        launch("matmul_tiled", tiles * 2 * tile, variant, arguments, work, workgroup=2 * tile)


def _as_loaded(x: Expr) -> tuple[Expr, str]:
    """A skinny product spends most of its time on loads, so it converts float16 by itself."""
    if isinstance(x, Array) and x.buffer is not None and x.dtype is float16:
        return Array(x.buffer, int16, x.layout), "half"
    return x, x.dtype.wgsl


def _operand(
    name: str, x: Expr, ranks: tuple[int, int], repeats: int, may_store: bool
) -> tuple[Access, str]:
    access, along = _vector_access(name, x, ranks)
    may_store &= not isinstance(x, Array)
    if may_store and (not along or (access.work > CHEAP_WORK and repeats > 2)):
        return _vector_access(name, realize(x), ranks)
    return access, along


@shortcuts
def _vector_access(name: str, x: Expr, ranks: tuple[int, int]) -> tuple[Access, str]:
    """The access to an operand, and the axis of its vectors, if it has any."""
    batch_rank, depth_rank = ranks
    arrays = [
        each.table if isinstance(each, Lookup) else each
        for each in nodes([x])
        if isinstance(each, Array | Lookup)
    ]
    lies_outward = any(
        x.layout.strides[-1 - depth_rank] == 1 != x.layout.strides[-1] for x in arrays
    )
    groups = batch_rank, len(x.shape) - batch_rank - depth_rank, depth_rank
    for along in ("outer", "depth") if lies_outward else ("depth", "outer"):
        access = Access(name, [x], groups, 1 if along == "outer" else 2)
        if not access.run % 4:
            return access, along
    return access, ""
