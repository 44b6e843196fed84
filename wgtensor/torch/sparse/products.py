"""Products with sparse matrices. None stores a row for each entry, or a dense gradient."""

from __future__ import annotations

from typing import Any

import torch
from torch import Tensor

from wgtensor.compiler import fuse
from wgtensor.torch.sparse.arithmetic import with_forms
from wgtensor.torch.sparse.structure import (
    COMPRESSED,
    COO,
    coalesced,
    coo,
    entries,
    in_layout,
    matches,
    sparse,
    with_values,
)
from wgtensor.torch.tensors import KEY

_ABOVE_AUTOGRAD = (f"Autograd{KEY}", COO, COMPRESSED)


@fuse
def _spread(values: Tensor, rows: Tensor, columns: Tensor, dense: Tensor, count: int) -> Tensor:
    messages = values.unsqueeze(1) * dense.index_select(0, columns)
    return dense.new_zeros(count, dense.shape[1]).index_add_(0, rows, messages)


@fuse
def _sampled(left: Tensor, right: Tensor, rows: Tensor, columns: Tensor) -> Tensor:
    """`(left @ right.T)[rows, columns]`."""
    return (left.index_select(0, rows) * right.index_select(0, columns)).sum(1)


class _Product(torch.autograd.Function):  # type: ignore[misc]
    """Autograd by itself would save each entry's row of the dense matrix."""

    @staticmethod
    def forward(
        ctx: Any, values: Tensor, rows: Tensor, columns: Tensor, dense: Tensor, count: int
    ) -> Tensor:
        ctx.save_for_backward(values, rows, columns, dense)
        return _spread(values, rows, columns, dense, count)

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> Any:
        values, rows, columns, dense = ctx.saved_tensors
        wanted = ctx.needs_input_grad
        of_values = _sampled(grad, dense.conj(), rows, columns) if wanted[0] else None
        of_dense = _spread(values.conj(), columns, rows, grad, len(dense)) if wanted[3] else None
        return of_values, None, None, of_dense, None


def _require_product(left: Tensor, right: Tensor) -> None:
    if left.dim() != 2 or right.dim() != 2 or left.shape[1] != right.shape[0]:
        raise RuntimeError(f"cannot multiply the shapes {list(left.shape)} and {list(right.shape)}")
    if left.dtype != right.dtype:
        raise RuntimeError(f"expected one dtype, but found {left.dtype} and {right.dtype}")
    if any(x.layout != torch.strided and x.dense_dim() for x in (left, right)):
        raise RuntimeError("a product needs sparse matrices whose values are numbers")


def _tracked_entries(x: Tensor) -> tuple[Tensor, Tensor]:
    """`entries`, with values that carry the matrix's gradient."""
    if not (x.requires_grad and torch.is_grad_enabled()):
        return entries(x)
    x = coalesced(x)
    return entries(x.detach())[0], x.values()


def _mm(left: Tensor, right: Tensor) -> Tensor:
    _require_product(left, right)
    if left.layout == torch.strided:
        return _mm(right.t(), left.t()).t().contiguous()
    (rows, inner), values = entries(left)
    if right.layout == torch.strided:
        return _spread(values, rows, inner, right, len(left))
    (others, columns), factors = entries(right)
    first, second = matches(inner, others)
    indices, shape = torch.stack([rows[first], columns[second]]), (len(left), right.shape[1])
    product = coo(indices, values[first] * factors[second], shape, False).coalesce()
    return in_layout(product, left.layout)


def _plus(x: Tensor, product: Tensor, beta: Any, alpha: Any) -> Tensor:
    if x.layout == torch.strided and product.layout != torch.strided:
        product = product.to_dense()
    product = product if alpha == 1 else product * alpha
    return product if beta == 0 else product + x * beta


def _addmm(x: Tensor, left: Tensor, right: Tensor, beta: Any = 1, alpha: Any = 1) -> Tensor:
    product = left @ right if left.layout == right.layout == torch.strided else _mm(left, right)
    return _plus(x, product, beta, alpha)


def _addmv(x: Tensor, matrix: Tensor, vector: Tensor, beta: Any = 1, alpha: Any = 1) -> Tensor:
    return _plus(x, _mv(matrix, vector), beta, alpha)


@sparse("mv")
def _mv(matrix: Tensor, vector: Tensor) -> Tensor:
    return _mm(matrix, vector.unsqueeze(1)).flatten().clone()


with_forms(_mm, "mm _sparse_sparse_matmul", out="mm.out")
with_forms(_addmm, "addmm", "addmm_", "addmm.out")
with_forms(_addmv, "addmv", out="addmv.out")


@sparse("bmm", [COO])
def _bmm(left: Tensor, right: Tensor) -> Tensor:
    """The batch is one block-diagonal matrix."""
    if left.dim() != 3 or right.dim() != 3 or left.shape[::2] != right.shape[:2]:
        raise RuntimeError(f"cannot multiply the shapes {list(left.shape)} and {list(right.shape)}")
    (batch, rows, columns), values = entries(left)
    count, height, width = left.shape
    indices = torch.stack([batch * height + rows, batch * width + columns])
    blocks = coo(indices, values, (count * height, count * width), False)
    return _mm(blocks, right.flatten(0, 1)).unflatten(0, (count, height)).clone()


@sparse("_sparse_addmm", _ABOVE_AUTOGRAD)
def _sparse_addmm(x: Tensor, left: Tensor, right: Tensor, beta: Any = 1, alpha: Any = 1) -> Tensor:
    """`torch.sparse.mm`. PyTorch's own gradient for a COO matrix goes through a dense one."""
    if left.layout == torch.strided or right.layout != torch.strided:
        return torch.addmm(x, left, right, beta=beta, alpha=alpha)
    return _plus(x, _reduced(left, right, "sum")[0], beta, alpha)


@sparse("_sparse_mm_reduce_impl", _ABOVE_AUTOGRAD)
def _reduced(matrix: Tensor, dense: Tensor, reduce: str) -> tuple[Tensor, Tensor]:
    _require_product(matrix, dense)
    (rows, columns), values = _tracked_entries(matrix)
    count, unused = len(matrix), rows.new_empty(0)
    if reduce in ("amax", "amin", "max", "min"):
        winners = _winners(values.detach(), rows, columns, dense.detach(), count, "a" + reduce[-3:])
        # An empty row points past the entries, at a 0.
        values, columns = (torch.cat([x, x.new_zeros(1)]) for x in (values, columns))
        padded = torch.where(winners < len(rows), dense.gather(0, columns[winners]), 0)
        return values[winners] * padded, unused
    if reduce not in ("sum", "mean"):
        raise RuntimeError(f"reduce must be sum, mean, amax or amin, not {reduce!r}")
    total = _Product.apply(values, rows, columns, dense, count)
    if reduce == "mean":
        degrees = rows.new_zeros(count).index_add_(0, rows, torch.ones_like(rows))
        total = total / degrees.clamp_min(1).unsqueeze(1)
    return total, unused


def _winners(
    values: Tensor, rows: Tensor, columns: Tensor, dense: Tensor, count: int, reduce: str
) -> Tensor:
    """For each element of the result, the first entry that gives it."""
    messages = values.unsqueeze(1) * dense.index_select(0, columns)
    shape, total = (count, dense.shape[1]), len(rows)
    ids = rows.unsqueeze(1).expand_as(messages)
    best = messages.new_zeros(shape).scatter_reduce_(0, ids, messages, reduce, include_self=False)
    places = torch.arange(total, device=rows.device).unsqueeze(1)
    turns = torch.where((messages == best[rows]) | messages.isnan(), places, total)
    return rows.new_full(shape, total).scatter_reduce_(0, ids, turns, "amin")


def _sampled_addmm(x: Tensor, left: Tensor, right: Tensor, beta: Any = 1, alpha: Any = 1) -> Tensor:
    (rows, columns), values = entries(x)
    _require_product(left, right)
    if x.shape != (len(left), right.shape[1]):
        raise RuntimeError(f"a mask of shape {list(x.shape)} does not fit the product")
    return with_values(x, _plus(values, _sampled(left, right.t(), rows, columns), beta, alpha))


with_forms(_sampled_addmm, "sparse_sampled_addmm", out="sparse_sampled_addmm.out")
