"""`torch.autocast("webgpu")`: products in half precision, and sensitive ops in float32."""

from __future__ import annotations

from typing import Any

import torch

from wgtensor.torch import private
from wgtensor.torch.casts import shared_cast
from wgtensor.torch.dispatch import LIBRARY, as_kernel, overload_named
from wgtensor.torch.private import trees
from wgtensor.torch.tensors import KEY, NAME

_KEY = f"Autocast{KEY}"
_FALLBACKS = torch.library.Library("_", "IMPL")

# The ops are those that PyTorch's manual lists for CUDA, with CTC loss and the sparse products.
_IN_HALF = """
    addbmm addmm addmv addr baddbmm bmm chain_matmul linalg_multi_dot linalg_vecdot einsum
    matmul mm mv _sparse_mm _sparse_addmm
    conv1d conv2d conv3d conv1d.padding conv2d.padding conv3d.padding convolution
    conv_transpose1d conv_transpose2d.input conv_transpose3d.input
    linear prelu scaled_dot_product_attention gru_cell lstm_cell rnn_relu_cell rnn_tanh_cell
"""
_IN_FLOAT32 = """
    acos asin cosh erfinv exp expm1 log log10 log1p log2 reciprocal rsqrt sinh tan softplus
    pow.Tensor_Scalar pow.Tensor_Tensor pow.Scalar
    layer_norm native_layer_norm group_norm rms_norm cosine_similarity dist pdist cdist renorm
    logsumexp softmax.int log_softmax.int sum sum.dim_IntList prod prod.dim_int cumsum cumprod
    linalg_vector_norm linalg_matrix_norm norm.Scalar norm.ScalarOpt_dim
    binary_cross_entropy binary_cross_entropy_with_logits cosine_embedding_loss hinge_embedding_loss
    cross_entropy_loss ctc_loss.IntList ctc_loss.Tensor
    huber_loss kl_div l1_loss margin_ranking_loss mse_loss multi_margin_loss multilabel_margin_loss
    nll_loss nll_loss2d poisson_nll_loss smooth_l1_loss soft_margin_loss triplet_margin_loss
"""
_IN_WIDEST = """
    addcdiv addcmul atan2 bilinear cross dot vdot grid_sampler index_put scatter_add tensordot
    embedding_bag embedding_bag.padding_idx
"""
_WIDEST_PRODUCTS = "_sparse_mm.reduce sparse_sampled_addmm"


def _is_eligible(x: object) -> bool:
    """As on CUDA, float64 is never cast."""
    is_ours = isinstance(x, torch.Tensor) and x.device.type == NAME
    return is_ours and x.is_floating_point() and x.dtype != torch.float64  # type: ignore[attr-defined]


def _half(args: Any) -> torch.dtype:
    return torch.get_autocast_dtype(NAME)


def _widest(args: Any) -> torch.dtype:
    found = {x.dtype for x in trees.tree_leaves(args) if _is_eligible(x)}
    return found.pop() if len(found) == 1 else torch.float32


def _cast(args: Any, dtype: torch.dtype) -> Any:
    return trees.tree_map(lambda x: shared_cast(x, dtype) if _is_eligible(x) else x, args)


def _casting(op: Any, choose_dtype: Any, is_product: bool) -> Any:
    autocast = private.key_set(_KEY)

    def kernel(*args: Any, **kwargs: Any) -> Any:
        dtype = choose_dtype(args)
        sparse = [x for x in args if is_product and _is_eligible(x) and x.layout != torch.strided]
        with private.without_keys(autocast):
            if not sparse:
                return op(*_cast(args, dtype), **kwargs)
            # Autograd cannot take a dense gradient back through the cast of a sparse matrix.
            result = op(*_cast(args, sparse[0].dtype), **kwargs)
            return result.to(dtype) if result.layout == torch.strided else result

    return as_kernel(kernel)


def compute_in_float32(op: Any) -> None:
    """For another library's op, whose results then have the dtype of its first argument."""
    widened = _casting(op, lambda args: torch.float32, False)

    def kernel(*args: Any, **kwargs: Any) -> Any:
        results = widened(*args, **kwargs)
        return trees.tree_map_only(_is_eligible, lambda x: x.to(args[0].dtype), results)

    torch.library.impl(op.name(), _KEY, as_kernel(kernel))


def register() -> None:
    _FALLBACKS.fallback(torch.library.fallthrough_kernel, _KEY)
    for names, choose_dtype, are_products in [
        (_IN_HALF, _half, True),
        (_IN_FLOAT32, lambda args: torch.float32, False),
        (_IN_WIDEST, _widest, False),
        (_WIDEST_PRODUCTS, _widest, True),
    ]:
        for op in filter(None, map(overload_named, names.split())):
            LIBRARY.impl(op, _casting(op, choose_dtype, are_products), _KEY)
