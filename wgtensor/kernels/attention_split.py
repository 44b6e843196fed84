"""Attention for a few queries, whose keys are split among workgroups so that they fill a GPU."""

from __future__ import annotations

from math import prod
from typing import Any

from wgtensor.dtypes import DType, float32
from wgtensor.gpu import device as devices
from wgtensor.kernels import tuning
from wgtensor.kernels.access import Access
from wgtensor.kernels.array import Array
from wgtensor.kernels.attention import FEWEST_QUERIES, TILE, Operands
from wgtensor.kernels.expression import Expr
from wgtensor.kernels.launch import empty, launch
from wgtensor.kernels.splitting import fits
from wgtensor.kernels.work import FUNCTION

WIDEST = 256  # Each of a workgroup's 8 lines stores 32 columns.
ENOUGH_WORKGROUPS = 512
MOST_UNSPLIT_KEYS = 256  # Walking these takes about as long as a second dispatch would.
SHORTEST_SPAN = 16
LONGEST_SPAN = 4096  # This bounds an invocation's loop, and the rounding of its sums.


def is_usable(query: Expr, key: Expr, value: Expr, mask: Expr) -> bool:
    (*batch, queries, key_width), (keys, value_width) = query.shape, value.shape[-2:]
    rows = prod(batch) * queries
    if tuning.current().team == 1 or queries >= FEWEST_QUERIES or not rows * keys:
        return False
    if query.dtype.is_wide:
        return False
    if any(width % 4 or not 0 < width <= WIDEST for width in (key_width, value_width)):
        return False
    most_states = rows * -(-keys // LONGEST_SPAN) + ENOUGH_WORKGROUPS
    can_bind = 4 * most_states * _state_words(value_width) <= devices.get().max_binding
    return can_bind and all(map(fits, (query, key, value, mask)))


def _state_words(value_width: int) -> int:
    """The largest score and the total in one vector, and then the weighted values."""
    return 4 + -(-value_width // TILE) * TILE


def forward(operands: Operands, dtype: DType) -> Array:
    """Without dropout. The order of the sums follows from the sizes alone."""
    query, key, value, bias, _, _ = operands
    (*batch, queries, key_width), (keys, value_width) = query.shape, value.shape[-2:]
    rows, ranks = prod(batch) * queries, (len(batch), 1, 1)
    span = keys
    if keys > MOST_UNSPLIT_KEYS:
        even_share = -(-keys // -(-ENOUGH_WORKGROUPS // rows))
        span = min(LONGEST_SPAN, -(-even_share // SHORTEST_SPAN) * SHORTEST_SPAN)
    spans = -(-keys // span)
    state_words, is_split = _state_words(value_width), spans > 1
    out = empty((*batch, queries, value_width), dtype)
    partials = empty((rows * spans * state_words if is_split else 4,), float32)
    arguments: dict[str, Any] = {"queries": queries, "keys": keys, "partials": partials.buffer}
    arguments |= {"key_width": key_width, "value_width": value_width}
    sources = {"query": query, "key": key, "value": value}
    vectors = [Access(name, [x], ranks) for name, x in sources.items()]
    pairs = Access("bias", [bias], ranks)
    code = [access.reader(arguments, 4) for access in vectors]
    code += pairs.reader(arguments), Access("sink", [out], ranks).writer(arguments, 4)
    variant: dict[str, Any] = {"accessors": "\n".join(code)}
    variant |= {"key_chunks": -(-key_width // TILE), "value_chunks": -(-value_width // TILE)}

    def run(spans: int, span: int, joined: int, steps: int) -> None:
        each = key_width * vectors[1].work + value_width * vectors[2].work
        work = rows * spans * max(steps, TILE) * (each + 8 * (pairs.work + FUNCTION))
        given = arguments | {"spans": spans, "span": span, "joined": joined}
        launch("attention_split", rows * spans * 64, variant, given, work, workgroup=64)

    run(spans, span, joined=0, steps=span)
    if is_split:
        run(1, 0, joined=spans, steps=spans)
    return out
