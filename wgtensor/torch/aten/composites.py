"""Ops written with PyTorch's own, whose gradients autograd works out step by step."""

from __future__ import annotations

from functools import partial
from typing import Any

import torch
from torch import Tensor

from wgtensor.compiler import fuse
from wgtensor.torch import private
from wgtensor.torch.aten.table import FLOAT_FORMATS, differentiated, raw, widened
from wgtensor.torch.tensors import TORCH_DTYPES, own_dtype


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


def _widened(x: Tensor) -> Tensor:
    """A half's norm may not fit a half, and nor may the parts of its gradient."""
    if not (x.is_floating_point() or x.is_complex()):
        raise RuntimeError(f"weight_norm: needs floats, not {x.dtype}")
    return widened(x)


def _slice_norms(x: Tensor, dim: int) -> Tensor:
    others = [axis for axis in range(x.dim()) if axis != range(x.dim())[dim]]
    return torch.linalg.vector_norm(x, 2, others, keepdim=True) if others else x.abs()


@differentiated("_weight_norm_interface.default")
def _weight_and_norms(v: Tensor, g: Tensor, dim: int = 0) -> tuple[Tensor, Tensor]:
    norms = _slice_norms(wide := _widened(v), dim)
    return (wide / norms * g.reshape(norms.shape)).to(v.dtype), norms.detach().reshape(g.shape)


@differentiated("_weight_norm.default")
def _weight_norm(v: Tensor, g: Tensor, dim: int = 0) -> Tensor:
    """The dim -1 stands for the whole tensor."""
    wide = _widened(v)
    norms = torch.linalg.vector_norm(wide) if dim == -1 else _slice_norms(wide, dim)
    return (wide / norms * g).to(v.dtype)


@differentiated("ldexp.Tensor")
@fuse
def _ldexp(x: Tensor, powers: Tensor) -> Tensor:
    """A power of 2 may be out of range where the product is not, so it comes in three factors."""
    dtype = torch.result_type(x, powers)
    dtype = dtype if dtype.is_floating_point or dtype.is_complex else torch.get_default_dtype()
    if powers.is_complex():
        return (x * powers.exp2()).to(dtype)
    x = x.to(torch.promote_types(dtype, torch.float32))
    rest = powers.to(real := x.dtype.to_real(), copy=True)
    integers, bias, digits = FLOAT_FORMATS[own_dtype(real)]
    # This much already takes any float out of range. The gradient must not see the bound.
    bound = 2 * (bias + digits)
    (hidden := rest.detach()).copy_(hidden.where(hidden.isinf(), hidden.clamp(-bound, bound)))
    for count in (3, 2, 1):
        whole = (rest.detach() / count).nan_to_num(0, 0, 0).to(TORCH_DTYPES[integers])
        x, rest = x * ((whole + bias) << digits).view(real), rest - whole
    return (x * rest.exp2() if powers.is_floating_point() else x).to(dtype)


def _written(function: Any, *args: Any, out: Tensor) -> Tensor:
    """The `out=` form of a function."""
    result = function(*args)
    if not torch.can_cast(result.dtype, out.dtype):
        raise RuntimeError(f"result type {result.dtype} can't be cast to {out.dtype}")
    return out.resize_(result.shape).copy_(result)


@raw("ldexp_.default")
def _ldexp_in_place(x: Tensor, powers: Tensor) -> Tensor:
    return _written(_ldexp, x, powers.expand(x.shape), out=x)


raw("ldexp.out")(partial(_written, _ldexp))
raw("mvlgamma.out")(partial(_written, torch.mvlgamma))
raw("narrow_copy.out")(partial(_written, torch.narrow))


def _packed_rnn(op: Any, data: Tensor, batch_sizes: Tensor, *args: Any) -> Any:
    """PyTorch would read the sizes through their false address."""
    if not batch_sizes.is_cpu:
        raise RuntimeError("batch_sizes must be on the CPU")
    return private.call_composite(op, data, batch_sizes, *args)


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


@raw("_amp_foreach_non_finite_check_and_unscale_.default")
def _unscale(grads: list[Tensor], found_inf: Tensor, inverse_scale: Tensor) -> None:
    for grad in grads:
        found_inf.masked_fill_(~grad.isfinite().all(), 1)
        grad.mul_(inverse_scale.reshape(()))
