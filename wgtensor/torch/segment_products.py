"""pyg-lib's `segment_matmul` as a PyTorch op, with gradients of any order.

A custom op cannot follow `torch.func`: `jvp` would take its tangent for zero. So under those
transforms it is a loop of ordinary products.
"""

from __future__ import annotations

from collections.abc import Callable
from itertools import pairwise
from typing import Any

import torch

import wgtensor as wt
from wgtensor.cells.base import wrap
from wgtensor.compiler import fuse
from wgtensor.ops.arguments import index_of
from wgtensor.primitives.segment_products import Tiles, segment_outer_products
from wgtensor.tensor import Tensor


@fuse
def _outer_products(x: Tensor, pointers: Tensor, y: Tensor) -> Tensor:
    return wrap(
        segment_outer_products(x._value(), y._value(), Tiles.of(index_of(pointers), len(x)))
    )


def _save(ctx: Any, inputs: tuple[torch.Tensor, ...], output: torch.Tensor) -> None:
    ctx.save_for_backward(*inputs)


def _product_gradients(ctx: Any, g: torch.Tensor) -> Any:
    (x, pointers, matrices), (wants_x, _, wants_matrices) = ctx.saved_tensors, ctx.needs_input_grad
    of_x = torch.ops.pyg.segment_matmul(g, pointers, matrices.mT) if wants_x else None
    return of_x, None, torch.ops.pyg.segment_outer(x, pointers, g) if wants_matrices else None


def _outer_gradients(ctx: Any, g: torch.Tensor) -> Any:
    (x, pointers, y), (wants_x, _, wants_y) = ctx.saved_tensors, ctx.needs_input_grad
    of_x = torch.ops.pyg.segment_matmul(y, pointers, g.mT) if wants_x else None
    return of_x, None, torch.ops.pyg.segment_matmul(x, pointers, g) if wants_y else None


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


def define(library: Any, served: Callable[[str, Callable[..., Any]], Any]) -> None:
    """Each of the two ops is part of the other's gradient."""
    for name, function, gradients, empty, by_loop in (
        ("segment_matmul", wt.segment_matmul, _product_gradients, _empty_product, _product_by_loop),
        ("segment_outer", _outer_products, _outer_gradients, _empty_outer, _outer_by_loop),
    ):
        library.define(f"{name}(Tensor input, Tensor ptr, Tensor other) -> Tensor")
        library.impl(name, served(name, function), "CompositeExplicitAutograd")
        library.impl(name, by_loop, "FuncTorchDynamicLayerFrontMode")
        torch.library.register_fake(f"pyg::{name}", empty, lib=library)
        torch.library.register_autograd(f"pyg::{name}", gradients, setup_context=_save, lib=library)
