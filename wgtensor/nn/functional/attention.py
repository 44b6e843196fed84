"""Scaled dot-product attention."""

from __future__ import annotations

import math

from wgtensor import ops
from wgtensor.dtypes import bool_
from wgtensor.errors import error, named
from wgtensor.nn.functional.arguments import broadcasts_to, floats, probability
from wgtensor.nn.functional.layers import dropout
from wgtensor.tensor import Tensor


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
    dtype = query.dtype
    if dtype.is_half:  # Scores can pass float16's range, and softmax magnifies their rounding.
        query, key, value = query.float(), key.float(), value.float()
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
    times = _times_shared_heads if enable_gqa else ops.matmul
    if scale is None:
        scale = 1 / math.sqrt(max(query.shape[-1], 1))

    scores = times(query * scale, key.transpose(-2, -1))
    if attn_mask is not None:
        weights = _masked_softmax(scores, ops.as_tensor(attn_mask))
    elif is_causal:
        future = ops.arange(key.shape[-2]) > ops.arange(query.shape[-2]).unsqueeze(-1)
        weights = scores.masked_fill(future, -math.inf).softmax(-1)
    else:
        weights = scores.softmax(-1)
    output = times(dropout(weights, dropout_p), value)
    return output.to(dtype) if dtype.is_half else output


def _masked_softmax(scores: Tensor, mask: Tensor) -> Tensor:
    broadcasts_to("attn_mask", mask, scores.shape)
    if mask.dtype == bool_:
        hidden = ~mask
    else:
        hidden = floats(mask, "an attn_mask that is not bool") == -math.inf
        scores = scores + mask
    # A row of -inf has no softmax, so a fully hidden row goes through as zeros instead.
    blind = hidden.all(-1, keepdim=True)
    filler = ops.where(blind, 0.0, -math.inf)
    return ops.where(hidden, filler, scores).softmax(-1).masked_fill(blind, 0.0)


def _times_shared_heads(x: Tensor, shared: Tensor) -> Tensor:
    """Each head of `shared` serves a run of the heads of `x`, without being copied for each."""
    query_heads, heads = x.shape[-3], shared.shape[-3]
    if heads == 0 or query_heads % heads:
        raise error(ValueError, f"{query_heads} query heads cannot share {heads} heads evenly")
    return (x.unflatten(-3, (heads, query_heads // heads)) @ shared.unsqueeze(-3)).flatten(-4, -3)
