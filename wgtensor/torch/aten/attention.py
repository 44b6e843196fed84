"""Scaled dot-product attention, by the kernels that store no scores."""

from __future__ import annotations

from contextlib import nullcontext
from typing import Any

import torch

from wgtensor.core.state import state
from wgtensor.nn.functional import scaled_dot_product_attention
from wgtensor.ops.factories.generator import Generator, drawing_from
from wgtensor.torch import randomness
from wgtensor.torch.aten.table import differentiated, pullback, raw
from wgtensor.torch.strides import elementwise_order
from wgtensor.torch.tensors import unwrapped, wrapped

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
    # The fused op passes its dropout's seed through the host, so an export cannot use that.
    is_frozen = dropout_p and state.capture is not None
    if is_frozen or not _can_fuse(
        query, key, value, mask, is_causal, options.get("enable_gqa", False)
    ):
        op = torch.ops.aten.scaled_dot_product_attention.default
        implicit = torch._C.DispatchKey.CompositeImplicitAutograd
        return op._op_dk(implicit, query, key, value, mask, dropout_p, is_causal, **options)
    if mask is not None and mask.dtype == torch.bool:
        mask = torch.zeros_like(mask, dtype=query.dtype).masked_fill(~mask, -torch.inf)
    fused = getattr(torch.ops.aten, _FUSED)
    return fused(query, key, value, mask, dropout_p, is_causal, scale=options.get("scale"))[0]


def _can_fuse(
    query: Any, key: Any, value: Any, mask: Any, is_causal: bool, shares_heads: bool
) -> bool:
    """The fused op has no rule for `torch.func` or for forward mode, and checks less."""
    operands = [query, key, value] + ([] if mask is None else [mask])
    return (
        torch._C._get_overrideable_sdp_enabled()
        and not torch._C._are_functorch_transforms_active()
        and torch.autograd.forward_ad._current_level < 0
        and all(x.device == query.device and x.numel() for x in operands)
        and query.dim() == key.dim() == value.dim() == 4
        and query.dtype == key.dtype == value.dtype
        and query.is_floating_point()
        and (mask is None or not mask.requires_grad)
        and query.shape[0] == key.shape[0] == value.shape[0]
        and (shares_heads or query.shape[1] == key.shape[1] == value.shape[1])
        and (
            mask is None
            or (not is_causal and mask.dtype in (torch.bool, torch.float32, query.dtype))
        )
    )


def _attended(seed: Any, operands: Any, dropout_p: float, is_causal: bool, scale: Any) -> Any:
    query, key, value, mask = operands
    with drawing_from(Generator().manual_seed(int(seed))) if dropout_p else nullcontext():
        try:
            return scaled_dot_product_attention(
                query, key, value, mask, dropout_p, is_causal, scale=scale, enable_gqa=True
            )
        except (TypeError, ValueError) as problem:
            raise RuntimeError(str(problem)) from problem


def _own(*operands: torch.Tensor | None) -> list[Any]:
    return [None if each is None else unwrapped(each) for each in operands]


@raw(f"{_FUSED}.default")
def _fused(
    query: torch.Tensor,
    key: torch.Tensor,
    value: torch.Tensor,
    mask: torch.Tensor | None = None,
    dropout_p: float = 0.0,
    is_causal: bool = False,
    return_debug_mask: bool = False,
    scale: float | None = None,
) -> Any:
    """The backward op works the weights out again, and needs only the seed of the dropout."""
    low, high = randomness.GENERATOR._next_key() if dropout_p else (0, 0)
    seed = torch.tensor(low | high >> 1 << 32, device="cpu")
    out = _attended(seed, _own(query, key, value, mask), dropout_p, is_causal, scale)
    unused = query.new_empty(query.shape[:3], dtype=torch.float32)
    lengths = query.shape[2], key.shape[2]
    return (
        wrapped(out._value(), elementwise_order([query], 4)),
        unused,
        None,
        None,
        *lengths,
        seed,
        seed.clone(),
        None,
    )


@raw(f"{_FUSED}_backward.default")
def _fused_backward(grad: torch.Tensor, *args: Any, scale: float | None = None) -> Any:
    wanted, (dropout_p, is_causal, seed, _) = args[4], args[-4:]

    def forward(*operands: Any) -> Any:
        return _attended(seed, operands, dropout_p, is_causal, scale)

    found = pullback(forward, unwrapped(grad), _own(*args[:4]), wanted)
    return tuple([None if each is None else wrapped(each._value()) for each in found])
