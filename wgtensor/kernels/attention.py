"""Attention in tiles, which keeps its scores in registers. The operands share their batch axes."""

from __future__ import annotations

from math import prod
from typing import Any, NamedTuple

from wgtensor.dtypes import DType, float32, to_bits
from wgtensor.gpu import device as devices
from wgtensor.kernels import tuning
from wgtensor.kernels.access import Access
from wgtensor.kernels.array import Array
from wgtensor.kernels.expression import Expr
from wgtensor.kernels.launch import empty, launch
from wgtensor.kernels.layout import Shape
from wgtensor.kernels.splitting import fits
from wgtensor.kernels.work import FUNCTION

TILE = 32
WIDEST = 128  # A wider head's sums would not fit an invocation's registers.
FEWEST_QUERIES = 16  # Fewer would leave most of a tile idle: see attention_split.py.
LOOP_CAP = 60_000  # lavapipe's, which all loops here share, since every invocation keeps in step.


def is_tiled(batch: Shape, *operands: Expr) -> bool:
    """Whether these kernels can take a query, a key, a value and any further arrays."""
    (queries, key_width), (keys, value_width) = operands[0].shape[-2:], operands[2].shape[-2:]
    if tuning.current().team == 1 or queries < FEWEST_QUERIES or not keys * prod(batch):
        return False
    if operands[0].dtype.is_wide:
        return False
    if any(width % 4 or not 0 < width <= WIDEST for width in (key_width, value_width)):
        return False
    widest, longest = max(key_width, value_width), max(queries, keys)
    loops = -(-longest // TILE) * (16 + 96 * -(-widest // TILE))
    can_bind = 4 * prod(batch) * longest * widest <= devices.get().max_binding
    is_capped = loops > LOOP_CAP and devices.get().info.kind == "software"
    return can_bind and not is_capped and all(map(fits, operands))


class Operands(NamedTuple):
    query: Expr  # Already scaled.
    key: Expr
    value: Expr
    bias: Expr  # For each pair. Minus infinity hides it.
    kept: Expr  # For each pair, what dropout multiplies its weight by.
    is_causal: bool  # Whether the bias hides all later keys, so that their tiles can be skipped.


def forward(operands: Operands, dtype: DType) -> Array:
    out = empty((*operands.query.shape[:-1], operands.value.shape[-1]), dtype)
    _launch("forward", operands, {}, {"sink": out}, {})
    return out


def backward(operands: Operands, upstream: Expr, scale: float, dtype: DType) -> list[Array]:
    """The gradients of the query before its scaling, of the key and of the value."""
    grads = [empty(x.shape, dtype) for x in operands[:3]]
    statistics = empty((*operands.query.shape[:-1], 4), float32)
    arguments = {"statistics": statistics.buffer, "scale": to_bits(scale, float32)}
    given = {"upstream": upstream}
    _launch("queries", operands, given, {"sink": grads[0]}, arguments)
    _launch("keys", operands, given, {"key_sink": grads[1], "value_sink": grads[2]}, arguments)
    return grads


def _launch(
    phase: str,
    operands: Operands,
    further: dict[str, Expr],
    results: dict[str, Array],
    arguments: dict[str, Any],
) -> None:
    query, key, value, bias, kept, is_causal = operands
    *batch, queries, key_width = query.shape
    (keys, value_width), ranks = value.shape[-2:], (len(batch), 1, 1)
    tiles = -(-(keys if phase == "keys" else queries) // TILE)
    arguments = arguments | {"queries": queries, "keys": keys, "tiles": tiles}
    arguments |= {"key_width": key_width, "value_width": value_width, "causal": int(is_causal)}
    pairs = Access("pairs", [bias, kept], ranks)
    sources = {"query": query, "key": key, "value": value, **further}
    code = [Access(name, [x], ranks).reader(arguments, 4) for name, x in sources.items()]
    code += [Access(name, [x], ranks).writer(arguments, 4) for name, x in results.items()]
    variant: dict[str, Any] = {"accessors": "\n".join([*code, pairs.reader(arguments)])}
    variant |= {"key_chunks": -(-key_width // TILE), "value_chunks": -(-value_width // TILE)}
    variant["phase"] = phase
    each = (1 if phase == "forward" else 3) * (
        2 * (key_width + value_width) + pairs.work + FUNCTION
    )
    work = prod(batch) * max(queries, TILE) * max(keys, TILE) * each
    launch("attention", prod(batch) * tiles * 64, variant, arguments, work, workgroup=64)
