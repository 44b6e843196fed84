"""Scaled dot-product attention, by the kernels that store no scores."""

from __future__ import annotations

from functools import partial
from typing import Any

import torch

import wgtensor as wt
from wgtensor.cells.base import wrap
from wgtensor.nn.functional import scaled_dot_product_attention
from wgtensor.ops.factories.generator import Generator, drawing_from, word_value
from wgtensor.tensor import Tensor
from wgtensor.torch import private, randomness
from wgtensor.torch.aten.table import (
    differentiated,
    implements,
    pullback,
    raw,
    recorded_pullback,
    saveable,
    widened,
)
from wgtensor.torch.tensors import KEY, own_dtype, unwrapped, wrapped

_FUSED = "_scaled_dot_product_fused_attention_overrideable"


@differentiated("scaled_dot_product_attention.default")
def _attention(
    query: torch.Tensor,
    key: torch.Tensor,
    value: torch.Tensor,
    mask: torch.Tensor | None = None,
    dropout_p: float = 0.0,
    is_causal: bool = False,
    **options: Any,
) -> torch.Tensor:
    """PyTorch chooses a fused kernel through a C++ hook, so the choice is made here instead."""
    shares_heads = options.get("enable_gqa", False)
    if not _can_fuse(query, key, value, mask, is_causal, shares_heads):
        op = torch.ops.aten.scaled_dot_product_attention.default
        return private.call_composite(op, query, key, value, mask, dropout_p, is_causal, **options)
    fused = partial(getattr(torch.ops.aten, _FUSED), scale=options.get("scale"))
    is_saved = query.requires_grad or key.requires_grad or value.requires_grad
    if is_saved and mask is not None and mask.dtype == torch.bool:
        mask = saveable(mask)  # PyTorch saves a float form, so the caller may write to this one.
    own = -3 if shares_heads else -2  # The dims from here on do not broadcast.
    batches = [x.shape[:own] for x in (query, key, value)]
    if query.dim() == 4 and batches[0] == batches[1] == batches[2]:
        return fused(query, key, value, mask, dropout_p, is_causal)[0]
    if is_saved:  # Here PyTorch saves only scaled copies.
        query, key = saveable(query), saveable(key)
    batch = torch.broadcast_shapes(*batches)
    query, key, value = (x.expand(*batch, *x.shape[own:]) for x in (query, key, value))
    if mask is not None and mask.dim() > 3 and query.dim() > 4:
        is_shared = mask.shape[:-3].numel() == 1
        mask = _with_four_dims(mask if is_shared else mask.expand(*query.shape[:-3], -1, -1, -1))
    out = fused(*map(_with_four_dims, (query, key, value)), mask, dropout_p, is_causal)[0]
    # The fused op saves its result. The caller may still write to this one, as on the CPU.
    return out.reshape(*query.shape[:-1], -1).clone(memory_format=torch.contiguous_format)


def _with_four_dims(x: torch.Tensor) -> torch.Tensor:
    return x[None, None].flatten(0, -4)


def _can_fuse(
    query: Any, key: Any, value: Any, mask: Any, is_causal: bool, shares_heads: bool
) -> bool:
    """The fused op checks less than PyTorch's composite does, and has no rule for transforms."""
    operands = [query, key, value] + ([] if mask is None else [mask])
    ranks = [x.dim() for x in operands[:3]]
    return (
        private.is_fused_attention_enabled()
        and not private.is_transformed()
        and all(x.device == query.device and x.numel() for x in operands)
        and min(ranks) >= 2 + shares_heads
        and query.dtype == key.dtype == value.dtype
        and query.is_floating_point()
        and (
            mask is None
            or (
                not (is_causal or mask.requires_grad)
                and mask.dim() <= max(ranks)
                and mask.dtype in (torch.bool, torch.float32, query.dtype)
            )
        )
    )


class _GivenKey(Generator):
    """Gives one key again and again, so that the backward op drops what the forward one did."""

    def __init__(self, *words: Tensor) -> None:
        self._words = words

    def _next_key(self) -> Any:
        return self._words


def _attended(words: Any, operands: Any, dropout_p: float, is_causal: bool, scale: Any) -> Any:
    query, key, value, mask = operands
    with drawing_from(_GivenKey(*words)):
        return scaled_dot_product_attention(
            query, key, value, mask, dropout_p, is_causal, scale=scale, enable_gqa=True
        )


@implements(f"{_FUSED}.default", is_checked=True, keeps_order=True)
def _fused(
    query: Tensor,
    key: Tensor,
    value: Tensor,
    mask: Tensor | None,
    dropout_p: float,
    is_causal: bool,
    return_debug_mask: bool,
    scale: float | None = None,
) -> Any:
    """The backward op works the weights out again, and needs only the key of the dropout.

    Its two words stand in for PyTorch's seed and offset. As constants, they cost no dispatch.
    """
    words = [
        wrap(word_value(x)) for x in (randomness.GENERATOR._next_key() if dropout_p else (0, 0))
    ]
    out = _attended(words, (query, key, value, mask), dropout_p, is_causal, scale)
    lengths = query._shape[2], key._shape[2]
    return out, wt.zeros(query._shape[:3]), None, None, *lengths, *words, None


@implements(f"{_FUSED}_backward.default", is_checked=True)
def _fused_backward(grad: Tensor, *args: Any, scale: float | None = None) -> Any:
    wanted, (dropout_p, is_causal, *words) = args[4], args[-4:]

    def forward(*operands: Any) -> Any:
        return _attended(words, operands, dropout_p, is_causal, scale)

    return pullback(forward, grad, args[:4], wanted)


@raw(f"{_FUSED}_backward.default", [f"Autograd{KEY}"])
def _differentiable_backward(grad: Any, *args: Any, scale: float | None = None) -> Any:
    """A second derivative needs the weights, so then they are stored after all."""
    if grad is None:  # Autograd may leave a gradient of zeros undefined.
        return (None,) * 4
    if not torch.is_grad_enabled():
        with private.below_autograd():
            return getattr(torch.ops.aten, f"{_FUSED}_backward")(grad, *args, scale=scale)
    wanted, (dropout_p, is_causal, *words) = args[4], args[-4:]

    def forward(query: Any, key: Any, value: Any, mask: Any) -> Any:
        if mask is not None and mask.dtype == torch.bool:
            mask = torch.where(mask, 0.0, -torch.inf)
        operands = widened(query), widened(key), widened(value), mask
        out, weights = torch.ops.aten._scaled_dot_product_attention_math(
            *operands, 0.0, is_causal, scale=scale, enable_gqa=True
        )
        if dropout_p:
            values = widened(value).repeat_interleave(query.shape[1] // value.shape[1], 1)
            out = (weights * _dropout_factors(weights, words, dropout_p)) @ values
        return out.to(query.dtype)

    return tuple(recorded_pullback(forward, grad, args[:4], wanted))


def _dropout_factors(weights: torch.Tensor, words: Any, dropout_p: float) -> torch.Tensor:
    """What the fused op multiplied each weight by. Even weights on unit vectors show it."""
    count = weights.shape[-1]
    units = wt.eye(count, dtype=own_dtype(weights.dtype))[None]
    operands = units.new_zeros(*weights.shape[:-1], 1), units.new_zeros(1, count, 1), units, None
    shares = _attended(map(unwrapped, words), operands, dropout_p, False, 1.0)
    return wrapped((shares * count)._value())
