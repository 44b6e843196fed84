"""Multi-head attention."""

from __future__ import annotations

import math
from typing import Any

from wgtensor import ops
from wgtensor.dtypes import bool_
from wgtensor.errors import error, named_as, named_methods
from wgtensor.nn import functional, init
from wgtensor.nn.functional.arguments import floats, has_shape, probability
from wgtensor.nn.layers import Linear, new_parameter
from wgtensor.nn.module import Module
from wgtensor.ops.arguments import int_of
from wgtensor.ops.halves import widened
from wgtensor.tensor import Tensor

_PROJECTIONS = ("q_proj_weight", "k_proj_weight", "v_proj_weight")


@named_methods
class MultiheadAttention(Module):
    """Attention with learnt projections. Its arguments and its state are PyTorch's.

    A bool mask is true where attention is *not* allowed, and a float mask is added to the scores.
    With `need_weights=False`, the scores are never stored.

    >>> attention, x = wt.nn.MultiheadAttention(8, 2, batch_first=True), wt.ones(3, 5, 8)
    >>> [each.shape for each in attention(x, x, x)]
    [(3, 5, 8), (3, 5, 5)]
    """

    def __init__(
        self,
        embed_dim: int,
        num_heads: int,
        dropout: float = 0.0,
        bias: bool = True,
        add_bias_kv: bool = False,
        add_zero_attn: bool = False,
        kdim: int | None = None,
        vdim: int | None = None,
        batch_first: bool = False,
        device: Any = None,
        dtype: Any = None,
    ) -> None:
        super().__init__()
        if int_of(embed_dim, "embed_dim", low=1) % int_of(num_heads, "num_heads", low=1):
            raise error(ValueError, f"{num_heads} heads cannot share {embed_dim} features evenly")
        probability("dropout", dropout)
        self.embed_dim, self.num_heads, self.head_dim = embed_dim, num_heads, embed_dim // num_heads
        self.kdim, self.vdim = (embed_dim if width is None else width for width in (kdim, vdim))
        self.dropout, self.add_zero_attn, self.batch_first = dropout, add_zero_attn, batch_first
        widths = embed_dim, self.kdim, self.vdim
        is_joint = len(set(widths)) == 1
        for name, shape, is_wanted in (
            ("in_proj_weight", (3 * embed_dim, embed_dim), is_joint),
            *[(name, (embed_dim, n), not is_joint) for name, n in zip(_PROJECTIONS, widths)],
            ("in_proj_bias", (3 * embed_dim,), bias),
            ("bias_k", (1, 1, embed_dim), add_bias_kv),
            ("bias_v", (1, 1, embed_dim), add_bias_kv),
        ):
            value = new_parameter(shape, device, dtype) if is_wanted else None
            self.register_parameter(name, value)
            if value is not None and len(shape) > 1:
                (init.xavier_uniform_ if len(shape) == 2 else init.xavier_normal_)(value)
        self.out_proj = Linear(embed_dim, embed_dim, bias, device, dtype)
        if self.out_proj.bias is not None:
            init.zeros_(self.out_proj.bias)

    @named_as("MultiheadAttention")
    def _attend(
        self,
        inputs: list[Tensor],
        key_padding_mask: Tensor | None,
        attn_mask: Tensor | None,
        is_causal: bool,
        need_weights: bool,
    ) -> tuple[Tensor, Tensor | None]:
        """The heads' joined results, as (batch, length, features), and their weights."""
        query, key, value = self._projected(inputs)
        batch, length, sources = query.shape[0], query.shape[1], key.shape[1]
        if key_padding_mask is not None and inputs[0].ndim == 2:
            key_padding_mask = ops.unsqueeze(key_padding_mask, 0)
        extras = [(self.bias_k, self.bias_v)] if self.bias_k is not None else []
        extras += [(key.new_zeros(1, 1, self.embed_dim),) * 2] * self.add_zero_attn
        # With a mask, `is_causal` only describes it.
        is_causal = is_causal and attn_mask is None
        if is_causal and (need_weights or extras or key_padding_mask is not None):
            is_causal, attn_mask = False, ops.ones(length, sources, dtype=bool_).triu(1)
        mask = self._joint_mask(key_padding_mask, attn_mask, (batch, length, sources))
        for pair in extras:
            key, value = (
                ops.cat([x, y.expand(batch, 1, -1)], 1) for x, y in zip((key, value), pair)
            )
        if mask is not None and extras:
            mask = functional.pad(mask, (0, len(extras)))
        heads = self.num_heads, self.head_dim
        query, key, value = (x.unflatten(2, heads).transpose(1, 2) for x in (query, key, value))
        rate, weights = self.dropout if self.training else 0.0, None
        if need_weights:
            scores = (widened(query) / math.sqrt(self.head_dim)) @ widened(key).mT
            weights = (scores if mask is None else scores + mask).softmax(-1).to(query.dtype)
            out = (weights := functional.dropout(weights, rate)) @ value
        else:
            out = functional.scaled_dot_product_attention(query, key, value, mask, rate, is_causal)
        return out.transpose(1, 2).flatten(2), weights

    def _projected(self, inputs: list[Tensor]) -> list[Tensor]:
        query, key, value = tensors = [
            floats(x, name) for x, name in zip(inputs, ("query", "key", "value"))
        ]
        axis = 0 if self.batch_first else 1
        if (
            not query.ndim == key.ndim == value.ndim
            or query.ndim not in (2, 3)
            or key.shape[:-1] != value.shape[:-1]
            or (query.ndim == 3 and query.shape[axis] != key.shape[axis])
            or [x.shape[-1] for x in tensors] != [self.embed_dim, self.kdim, self.vdim]
        ):
            layout = "(N, {}, {})" if self.batch_first else "({}, N, {})"
            wanted = ", ".join(map(layout.format, "LSS", (self.embed_dim, self.kdim, self.vdim)))
            found = ", ".join(str(tuple(x.shape)) for x in tensors)
            raise error(ValueError, f"expected shapes {wanted}, with or without N, not {found}")
        joint, bias = self.in_proj_weight, self.in_proj_bias
        if joint is not None and query is key is value:
            results = list(functional.linear(query, joint, bias).chunk(3, -1))
        else:
            weights = (
                [getattr(self, name) for name in _PROJECTIONS] if joint is None else joint.chunk(3)
            )
            biases = [None] * 3 if bias is None else bias.chunk(3)
            results = list(map(functional.linear, tensors, weights, biases))
        return [x.movedim(axis, 0) if x.ndim == 3 else x.unsqueeze(0) for x in results]

    def _joint_mask(
        self, padding: Tensor | None, pairs: Tensor | None, sizes: tuple[int, int, int]
    ) -> Tensor | None:
        """What to add to the scores, which are (batch, heads, length, sources)."""
        (batch, length, sources), masks = sizes, []
        if padding is not None:
            has_shape("key_padding_mask", mask := _additive(padding), (batch, sources))
            masks.append(mask.reshape(batch, 1, 1, sources))
        if pairs is not None:
            per_head = (batch * self.num_heads,) * ((mask := _additive(pairs)).ndim == 3)
            has_shape("attn_mask", mask, (*per_head, length, sources))
            masks.append(mask.unflatten(0, (batch, self.num_heads)) if per_head else mask)
        return masks[0] + masks[1] if len(masks) == 2 else next(iter(masks), None)

    def forward(
        self,
        query: Tensor,
        key: Tensor,
        value: Tensor,
        key_padding_mask: Tensor | None = None,
        need_weights: bool = True,
        attn_mask: Tensor | None = None,
        average_attn_weights: bool = True,
        is_causal: bool = False,
    ) -> tuple[Tensor, Tensor | None]:
        inputs = [ops.as_tensor(x) for x in (query, key, value)]
        out, weights = self._attend(inputs, key_padding_mask, attn_mask, is_causal, need_weights)
        if weights is not None and average_attn_weights:
            weights = weights.mean(1)
        if inputs[0].ndim == 2:
            return self.out_proj(out[0]), None if weights is None else weights[0]
        return self.out_proj(out if self.batch_first else out.transpose(0, 1)), weights


def _additive(mask: Tensor) -> Tensor:
    mask = ops.as_tensor(mask)
    if mask.dtype is bool_:
        return ops.where(mask, -math.inf, 0.0)
    return floats(mask, "a mask that is not bool")
