"""Ops written with PyTorch's own, whose gradients autograd works out step by step."""

from __future__ import annotations

from functools import partial
from typing import Any

import torch
from torch import Tensor

from wgtensor.torch.aten.table import differentiated, raw


def _decomposition(name: str) -> Any:
    def decomposed(*args: Any, **kwargs: Any) -> Any:
        from torch._decomp import decomposition_table  # It is slow to import.

        result = decomposition_table[getattr(torch.ops.aten, name).default](*args, **kwargs)
        return result.clone() if result is args[0] else result

    return decomposed


# PyTorch decomposes these, but not their backward ops.
for _name in """
    upsample_nearest1d upsample_nearest2d upsample_nearest3d
    _upsample_nearest_exact1d _upsample_nearest_exact2d _upsample_nearest_exact3d
    upsample_linear1d upsample_bilinear2d upsample_bicubic2d upsample_trilinear3d
    replication_pad1d replication_pad2d replication_pad3d
    grid_sampler_2d multi_margin_loss _weight_norm_interface
    """.split():  # noqa: SIM905
    differentiated(f"{_name}.default")(_decomposition(_name))


@differentiated("multilabel_margin_loss_forward.default")
def _multilabel_margin_loss(x: Tensor, target: Tensor, reduction: int) -> tuple[Tensor, Tensor]:
    loss, is_target = _decomposition("multilabel_margin_loss_forward")(x, target, reduction)
    return loss if x.dim() == 2 else loss.sum(), is_target  # It would give one row a dim.


@raw("_nested_tensor_from_mask_left_aligned.default")
def _is_left_aligned(x: Tensor, mask: Tensor) -> bool:
    return not (mask[:, 1:] > mask[:, :-1]).any()


@differentiated("rrelu_with_noise.default")
def _rrelu(
    x: Tensor,
    noise: Tensor,
    low: float = 1 / 8,
    high: float = 1 / 3,
    training: bool = False,
    generator: Any = None,
) -> Tensor:
    if not training:
        return torch.nn.functional.leaky_relu(x, (low + high) / 2)
    return x * noise.uniform_(low, high, generator=generator).masked_fill_(x > 0, 1)


@differentiated("rrelu_with_noise_.default")
def _rrelu_in_place(x: Tensor, *args: Any) -> Tensor:
    return x.copy_(_rrelu(x.clone(), *args))


@differentiated("renorm.default")
def _renorm(x: Tensor, p: float, dim: int, most: float) -> Tensor:
    """PyTorch's gradient formula is in float64."""
    if x.dim() < 2 or p <= 0 or most < 0:
        raise RuntimeError("renorm: needs 2 dims or more, a positive p, and a maxnorm of 0 or more")
    rows = x.movedim(dim, 0)
    norms = torch.linalg.vector_norm(rows, p, list(range(1, x.dim())), keepdim=True)
    scale = torch.where(norms > most, most / (norms + 1e-7), 1.0)
    return x * scale.movedim(0, dim)


@differentiated("batch_norm.default")
def _batch_norm(x: Tensor, weight: Tensor | None, bias: Tensor | None, *options: Any) -> Tensor:
    """For an empty batch, PyTorch would make statistics in float64."""
    if x.numel():
        implicit = torch._C.DispatchKey.CompositeImplicitAutograd
        return torch.ops.aten.batch_norm.default._op_dk(implicit, x, weight, bias, *options)
    return sum([each.sum() for each in (weight, bias) if each is not None], x.clone())


def _packed_rnn(op: Any, data: Tensor, batch_sizes: Tensor, *args: Any) -> Any:
    """PyTorch would read the sizes through their false address."""
    if not batch_sizes.is_cpu:
        raise RuntimeError("batch_sizes must be on the CPU")
    return op._op_dk(torch._C.DispatchKey.CompositeImplicitAutograd, data, batch_sizes, *args)


for _name in ("lstm", "gru", "rnn_tanh", "rnn_relu"):
    differentiated(f"{_name}.data")(partial(_packed_rnn, getattr(torch.ops.aten, _name).data))


def _refuse(name: str, *args: Any, **kwargs: Any) -> None:
    raise NotImplementedError(f"aten::{name} is not implemented on the webgpu device")


# These read memory themselves, on any device.
for _name in """
    _sobol_engine_draw _sobol_engine_ff_ _sobol_engine_scramble_ _sobol_engine_initialize_state_
    _rowwise_prune _saturate_weight_to_fp16 choose_qparams_optimized
    fbgemm_linear_quantize_weight fbgemm_pack_quantized_matrix fbgemm_pack_gemm_matrix_fp16
    fbgemm_linear_int8_weight fbgemm_linear_int8_weight_fp32_activation
    fbgemm_linear_fp16_weight fbgemm_linear_fp16_weight_fp32_activation
    """.split():  # noqa: SIM905
    differentiated(f"{_name}.default")(partial(_refuse, _name))


def _biased(gates: Tensor, bias: Tensor | None) -> Tensor:
    return gates if bias is None else gates + bias


@differentiated("_thnn_fused_lstm_cell.default")
def _lstm_cell(
    inputs: Tensor, hidden: Tensor, cell: Tensor, input_bias: Any = None, hidden_bias: Any = None
) -> tuple[Tensor, Tensor, Tensor]:
    gates = _biased(inputs, input_bias) + _biased(hidden, hidden_bias)
    admit, keep, _, emit = gates.sigmoid().chunk(4, 1)
    cell = keep * cell + admit * gates.chunk(4, 1)[2].tanh()
    return emit * cell.tanh(), cell, gates


@differentiated("_thnn_fused_gru_cell.default")
def _gru_cell(
    inputs: Tensor, hidden: Tensor, state: Tensor, input_bias: Any = None, hidden_bias: Any = None
) -> tuple[Tensor, Tensor]:
    inputs, hidden = _biased(inputs, input_bias), _biased(hidden, hidden_bias)
    reset, keep, _ = (inputs + hidden).sigmoid().chunk(3, 1)
    candidate = (inputs.chunk(3, 1)[2] + reset * hidden.chunk(3, 1)[2]).tanh()
    return candidate + keep * (state - candidate), inputs


@differentiated("_embedding_bag.default _embedding_bag_forward_only.default")
def _embedding_bag(
    weight: Tensor,
    indices: Tensor,
    offsets: Tensor,
    scales_by_frequency: bool = False,
    mode: int = 0,
    sparse: bool = False,
    sample_weights: Tensor | None = None,
    has_last_offset: bool = False,
    padding_idx: int = -1,
) -> tuple[Tensor, ...]:
    if weight.dim() != 2 or indices.dim() != 1 or offsets.dim() != 1:
        raise RuntimeError(
            "embedding_bag: needs a matrix of weights, and vectors of indices and offsets"
        )
    count, places = len(offsets) - has_last_offset, torch.arange(len(indices), device=weight.device)
    # One more bag takes the padding, and whatever lies after the last offset.
    bags = torch.searchsorted(offsets.long(), places, right=True) - 1
    bags = bags.masked_fill(indices == padding_idx, count) if len(offsets) else places * 0
    rows = torch.embedding(weight, indices, padding_idx, scales_by_frequency, sparse)
    if sample_weights is not None:
        rows = rows * sample_weights.unsqueeze(1)
    empty, ids = weight.new_zeros(count + 1, weight.shape[1]), bags.unsqueeze(1).expand_as(rows)
    if mode == 2:  # Of equal values, the first alone gets the gradient.
        largest = empty.scatter_reduce(0, ids, rows.detach(), "amax", include_self=False)
        wins = (rows == largest[bags]) | rows.isnan()
        turns = torch.where(wins, places.unsqueeze(1), len(indices))
        first = torch.full_like(empty, len(indices), dtype=torch.long).scatter_reduce(
            0, ids, turns, "amin"
        )
        rows = rows.masked_fill(places.unsqueeze(1) != first[bags], 0)
    totals = empty.index_add(0, bags, rows)
    sizes = bags.new_zeros(count + 1).index_add(0, bags, torch.ones_like(bags))
    if mode == 1:
        totals = totals / sizes.clamp_min(1).unsqueeze(1)
    return totals[:count].clone(), bags, sizes[:count].clone(), sizes.new_empty(0)


@raw("_amp_foreach_non_finite_check_and_unscale_.default")
def _unscale(grads: list[Tensor], found_inf: Tensor, inverse_scale: Tensor) -> None:
    for grad in grads:
        found_inf.masked_fill_(~grad.isfinite().all(), 1)
        grad.mul_(inverse_scale.reshape(()))
