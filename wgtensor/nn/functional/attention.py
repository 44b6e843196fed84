"""Scaled dot-product attention."""

from __future__ import annotations

import math

from wgtensor.cells.base import wrap
from wgtensor.core.primitive import bind
from wgtensor.core.state import state
from wgtensor.core.value import Value
from wgtensor.dtypes import bool_, float32, int32
from wgtensor.errors import error, named
from wgtensor.kernels.array import constant
from wgtensor.kernels.layout import row_major
from wgtensor.nn.functional.arguments import as_precise_as, broadcasts_to, floats, probability
from wgtensor.nn.functional.layers import dropout
from wgtensor.ops.arguments import tensor_beside
from wgtensor.ops.factories.generator import new_key
from wgtensor.primitives.attention import Attention
from wgtensor.primitives.elementwise import broadcast_shapes, cast, widened
from wgtensor.primitives.matmul import matmul
from wgtensor.primitives.views import broadcast, reshape
from wgtensor.tensor import Tensor
from wgtensor.transforms.batching import Batching


@named
def scaled_dot_product_attention(
    query: Tensor,
    key: Tensor,
    value: Tensor,
    attn_mask: Tensor | None = None,
    dropout_p: float = 0.0,
    is_causal: bool = False,
    *,
    scale: float | None = None,
    enable_gqa: bool = False,
) -> Tensor:
    """Return `softmax(query @ key.mT * scale + mask) @ value`.

    A bool mask is true where attention is allowed, and a float mask is added to the scores.
    A query that may attend to nothing gives zeros.

    >>> x, value = wt.zeros(2, 4), wt.tensor([[2.0], [4.0]])
    >>> wt.nn.functional.scaled_dot_product_attention(x, x, value, is_causal=True).tolist()
    [[2.0], [3.0]]
    """
    query, key, value = floats(query, "query"), floats(key, "key"), floats(value, "value")
    if not query.dtype is key.dtype is value.dtype:
        found = ", ".join(x.dtype.name for x in (query, key, value))
        raise error(TypeError, f"query, key and value must have one dtype, not {found}")
    probability("dropout_p", dropout_p)
    if (
        min(query.ndim, key.ndim, value.ndim) < (3 if enable_gqa else 2)
        or query.shape[-1] != key.shape[-1]
        or key.shape[-2] != value.shape[-2]
    ):
        found = ", ".join(str(tuple(x.shape)) for x in (query, key, value))
        raise error(ValueError, f"expected shapes (..., L, E), (..., S, E), (..., S, V): {found}")
    if is_causal and attn_mask is not None:
        raise error(ValueError, "give either attn_mask or is_causal=True, not both")
    if scale is None:
        scale = 1 / math.sqrt(max(query.shape[-1], 1))
    elif isinstance(scale, Tensor):
        query, scale = (query * scale).to(key.dtype), 1.0
    mask = None if attn_mask is None else tensor_beside(attn_mask, query)
    if mask is not None and mask.dtype != bool_:
        mask = as_precise_as(query, mask, "an attn_mask that is not bool")
    operands = [query._value(), key._value(), value._value()]
    heads = [(query._shape[-3],) if enable_gqa else x._shape[-3:-2] for x in (query, key, value)]
    batch = broadcast_shapes(*[x.shape[:-3] + own for x, own in zip(operands, heads, strict=True)])
    scores = (*batch, query._shape[-2], key._shape[-2])
    if mask is not None:
        broadcasts_to("attn_mask", mask, scores)
    operands.append(constant(0, float32) if mask is None else mask._value())
    operands = [reshape(x, (1,) * (len(scores) - len(x.shape)) + x.shape) for x in operands]
    operands[0] = broadcast(operands[0], (*batch, *query._shape[-2:]))
    if enable_gqa:
        operands = _in_groups(*operands)
    output = _attend(operands, float(scale), is_causal, dropout_p)
    return wrap(reshape(output, (*scores[:-1], value._shape[-1])))


def _attend(operands: list[Value], scale: float, is_causal: bool, dropout_p: float) -> Value:
    query, key, value, mask = operands
    counters = row_major((*query.shape[:-1], key.shape[-2]))
    attention = Attention(scale, 0 if is_causal else None, float(dropout_p), counters)
    if dropout_p and any(isinstance(level, Batching) for level in state.levels):
        # Here each entry may need its own draws, which only `dropout` knows how to give it.
        weights = dropout(wrap(attention.weights(query, key, mask)), dropout_p)
        return cast(matmul(weights._value(), widened(value)), query.dtype)
    words = new_key() if dropout_p else [constant(0, int32)] * 2
    return bind(attention, *operands, *words)[0]


def _in_groups(query: Value, key: Value, value: Value, mask: Value) -> list[Value]:
    """Splits the heads' axis, so that a shared head broadcasts over a run of the query's."""
    heads, shared = query.shape[-3], [x.shape[-3] for x in (key, value)]
    for count in shared:
        if count == 0 or heads % count:
            raise error(ValueError, f"{heads} query heads cannot share {count} heads evenly")
    groups = math.lcm(*shared)

    def split(x: Value, first: int, second: int) -> Value:
        return reshape(x, (*x.shape[:-3], first, second, *x.shape[-2:]))

    def by_group(x: Value) -> Value:
        own = x.shape[-3]
        repeated = (*x.shape[:-3], own, groups // own, *x.shape[-2:])
        return reshape(
            broadcast(split(x, own, 1), repeated), (*x.shape[:-3], groups, 1, *x.shape[-2:])
        )

    runs = groups, heads // groups
    mask = split(mask, *runs) if mask.shape[-3] != 1 else split(mask, 1, 1)
    return [split(query, *runs), by_group(key), by_group(value), mask]
