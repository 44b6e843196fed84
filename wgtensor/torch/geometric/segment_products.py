"""pyg-lib's products of groups of rows, with gradients of any order.

A custom op cannot follow `torch.func`: `jvp` would take its tangent for zero. So under those
transforms, as on the CPU, `segment_matmul` is a loop of ordinary products.
"""

from __future__ import annotations

from itertools import pairwise
from typing import Any

import torch

import wgtensor as wt
from wgtensor.cells.base import wrap
from wgtensor.compiler import fuse
from wgtensor.ops.arguments import index_of
from wgtensor.primitives.segment_products import Tiles, segment_outer_products
from wgtensor.tensor import Tensor
from wgtensor.torch import private, symbolic_ops
from wgtensor.torch.geometric.serving import served
from wgtensor.torch.tensors import KEY, NAME

_LIBRARY = torch.library.Library("wgtensor", "FRAGMENT")


@fuse
def _outer_products(x: Tensor, pointers: Tensor, y: Tensor) -> Tensor:
    return wrap(
        segment_outer_products(x._value(), y._value(), Tiles.of(index_of(pointers), len(x)))
    )


def _save(ctx: Any, inputs: tuple[torch.Tensor, ...], output: torch.Tensor) -> None:
    ctx.save_for_backward(*inputs)


def _product_gradients(ctx: Any, g: torch.Tensor) -> Any:
    (x, pointers, matrices), (wants_x, _, wants_matrices) = ctx.saved_tensors, ctx.needs_input_grad
    of_x = torch.ops.wgtensor.segment_matmul(g, pointers, matrices.mT) if wants_x else None
    return of_x, None, torch.ops.wgtensor.segment_outer(x, pointers, g) if wants_matrices else None


def _outer_gradients(ctx: Any, g: torch.Tensor) -> Any:
    (x, pointers, y), (wants_x, _, wants_y) = ctx.saved_tensors, ctx.needs_input_grad
    of_x = torch.ops.wgtensor.segment_matmul(y, pointers, g.mT) if wants_x else None
    return of_x, None, torch.ops.wgtensor.segment_matmul(x, pointers, g) if wants_y else None


def _empty_product(x: torch.Tensor, pointers: torch.Tensor, matrices: torch.Tensor) -> Any:
    return x.new_empty((x.shape[0], matrices.shape[2]))


def _empty_outer(x: torch.Tensor, pointers: torch.Tensor, y: torch.Tensor) -> Any:
    return x.new_empty((pointers.shape[0] - 1, x.shape[1], y.shape[1]))


def _runs(x: torch.Tensor, pointers: torch.Tensor) -> Any:
    """The rows before the first segment, those of each segment, and those after the last."""
    return x.split([end - start for start, end in pairwise([0, *map(int, pointers), len(x)])])


def _product_by_loop(x: torch.Tensor, pointers: torch.Tensor, matrices: torch.Tensor) -> Any:
    before, *runs, after = _runs(x, pointers)
    products = [rows @ matrix for rows, matrix in zip(runs, matrices, strict=True)]
    first, last = [x.new_zeros((len(rows), matrices.shape[2])) for rows in (before, after)]
    return torch.cat([first, *products, last])


def _outer_by_loop(x: torch.Tensor, pointers: torch.Tensor, y: torch.Tensor) -> Any:
    pairs = zip(_runs(x, pointers), _runs(y, pointers), strict=True)
    return torch.stack([left.mT @ right for left, right in pairs])[1:-1]


def segment_matmul(x: torch.Tensor, pointers: torch.Tensor, matrices: torch.Tensor) -> Any:
    if x.is_cpu or private.is_transformed():
        return _product_by_loop(x, pointers, matrices)
    if torch.is_autocast_enabled(NAME) and x.dtype != torch.float64:
        dtype = torch.get_autocast_dtype(NAME)
        x, matrices = x.to(dtype), matrices.to(dtype)
    return torch.ops.wgtensor.segment_matmul(x, pointers.to(x.device), matrices)


def grouped_matmul(inputs: list[torch.Tensor], others: list[torch.Tensor]) -> list[torch.Tensor]:
    return [x @ other for x, other in zip(inputs, others, strict=True)]


def _define(name: str, function: Any, gradients: Any, empty: Any, by_loop: Any) -> None:
    _LIBRARY.define(f"{name}(Tensor input, Tensor ptr, Tensor other) -> Tensor")
    _LIBRARY.impl(name, kernel := served(name, function), KEY)
    symbolic_ops.TAKING_SIZES[getattr(torch.ops.wgtensor, name).default] = kernel
    _LIBRARY.impl(name, by_loop, "FuncTorchDynamicLayerFrontMode")
    torch.library.register_fake(f"wgtensor::{name}", empty, lib=_LIBRARY)
    torch.library.register_autograd(
        f"wgtensor::{name}", gradients, setup_context=_save, lib=_LIBRARY
    )


# Each of the two ops is part of the other's gradient.
_define("segment_matmul", wt.segment_matmul, _product_gradients, _empty_product, _product_by_loop)
_define("segment_outer", _outer_products, _outer_gradients, _empty_outer, _outer_by_loop)
