"""Elementwise work and sums on sparse tensors."""

from __future__ import annotations

from functools import partial
from typing import Any

import torch
from torch import Tensor

from wgtensor.torch.dispatch import overload_named
from wgtensor.torch.sparse.structure import (
    COMPRESSED,
    COO,
    coalesced,
    coo,
    entries,
    in_layout,
    lookup,
    sparse,
    with_values,
)


def _is_sparse(x: Any) -> bool:
    return isinstance(x, Tensor) and x.layout != torch.strided


def _assigned(target: Tensor, result: Tensor) -> Tensor:
    if not torch.can_cast(result.dtype, target.dtype):
        raise RuntimeError(f"result type {result.dtype} can't be cast to {target.dtype}")
    if _is_sparse(target) != _is_sparse(result):
        result = in_layout(result, target.layout) if _is_sparse(target) else result.to_dense()
    if not _is_sparse(target):
        target.resize_(result.shape)
    elif not target.is_sparse:
        target.resize_as_sparse_(result := in_layout(result, target.layout))
    return target.copy_(result.to(target.dtype))


def with_forms(function: Any, functional: str, in_place: str = "", out: str = "") -> None:
    """Enter an op, and the forms of it that write their result."""
    sparse(functional)(function)
    sparse(in_place)(lambda x, *args, **kwargs: _assigned(x, function(x, *args, **kwargs)))
    sparse(out)(lambda *args, out, **kwargs: _assigned(out, function(*args, **kwargs)))


def _on_values(name: str) -> Any:
    """For a function that takes 0 to 0."""

    def function(x: Tensor, *args: Any, **kwargs: Any) -> Tensor:
        x = coalesced(x)
        return with_values(x, overload_named(name)(x.values(), *args, **kwargs))

    return function


def _on_own_values(name: str, x: Tensor, *args: Any) -> Tensor:
    """The write must reach every tensor that shares the values, such as `x.data`."""
    if x.is_sparse and not x.is_coalesced() and name != "neg_":
        raise RuntimeError(f"{name} requires coalesced input")
    overload_named(name)(entries(x)[1], *args)
    return x


for _name in """
    abs neg sign sgn ceil floor trunc round frac relu sqrt expm1 log1p erf erfinv nan_to_num
    sin tan sinh tanh asin atan asinh atanh deg2rad rad2deg conj_physical
    """.split():  # noqa: SIM905
    with_forms(_on_values(_name), _name, out=f"{_name}.out")
    sparse(f"{_name}_")(partial(_on_own_values, f"{_name}_"))
for _name in ("isnan", "isinf", "isposinf", "isneginf", "signbit"):
    with_forms(_on_values(_name), _name)


@sparse("pow.Tensor_Scalar")
def _pow(x: Tensor, exponent: Any) -> Any:
    if exponent == 0:
        raise RuntimeError("pow: a sparse tensor to the power of 0 would be dense")
    return _on_values("pow.Tensor_Scalar")(x, exponent)


@sparse("threshold_backward")
def _threshold_backward(grad: Tensor, x: Tensor, threshold: Any) -> Tensor:
    x = coalesced(x)
    indices, values = entries(x)
    return with_values(x, lookup(grad, indices)[0].masked_fill(values <= threshold, 0))


def _add(x: Tensor, other: Tensor, alpha: Any = 1) -> Tensor:
    if not _is_sparse(other):
        if x.is_sparse or not isinstance(other, Tensor):
            raise RuntimeError(
                "add(sparse, dense) is not supported. Use add(dense, sparse) instead."
            )
        return x.to_dense().add(other, alpha=alpha)
    if x.shape != other.shape:
        raise RuntimeError(f"add: the shapes {list(x.shape)} and {list(other.shape)} differ")
    dtype = torch.promote_types(x.dtype, other.dtype)
    if not _is_sparse(x):
        return _add_in_place(x.to(dtype, copy=True), other, alpha)
    (indices, values), (more_indices, more) = entries(x), entries(other)
    both = torch.cat([values, more if alpha == 1 else more * alpha])
    total = coo(torch.cat([indices, more_indices], 1), both, x.shape, False)
    return in_layout(total.coalesce(), x.layout)


def _add_in_place(x: Tensor, other: Tensor, alpha: Any = 1) -> Tensor:
    """Into a dense tensor it costs only the entries, which is the point of a sparse gradient."""
    if _is_sparse(x) or x.shape != other.shape or not torch.can_cast(other.dtype, x.dtype):
        return _assigned(x, _add(x, other, alpha))
    indices, values = entries(other)
    if not len(indices):
        return x.add_(other.to_dense(), alpha=alpha)
    return x.index_put_(
        tuple(indices), (values if alpha == 1 else values * alpha).to(x.dtype), True
    )


def _mul(x: Any, other: Any) -> Tensor:
    x, other = (x, other) if _is_sparse(x) else (other, x)
    if not isinstance(other, Tensor) or (not other.dim() and not _is_sparse(other)):
        return with_values(x, entries(x)[1] * other)
    if not _is_sparse(other):
        shape = torch.broadcast_shapes(x.shape, other.shape)
        x = x if shape == x.shape else torch.ops.aten._sparse_broadcast_to(x, shape)
        indices, values = entries(x)
        return with_values(x, values * lookup(other.expand(shape), indices)[0])
    if x.shape != other.shape:
        raise RuntimeError(f"mul: the shapes {list(x.shape)} and {list(other.shape)} differ")
    indices, values = entries(in_layout(x, torch.sparse_coo).coalesce())
    factors, is_shared = lookup(other, indices)
    return in_layout(
        coo(indices[:, is_shared], (values * factors)[is_shared], x.shape, True), x.layout
    )


def _div(x: Tensor, other: Any, rounding_mode: str | None = None) -> Tensor:
    if isinstance(other, Tensor) and (other.dim() or _is_sparse(other)):
        raise RuntimeError("a sparse tensor can only be divided by a number or a 0-d dense tensor")
    x = coalesced(x) if rounding_mode else x
    return with_values(x, entries(x)[1].div(other, rounding_mode=rounding_mode))


def _scale(name: str, function: Any, x: Tensor, other: Any, **options: Any) -> Tensor:
    """In place. By a number it writes to the values, except in PyTorch's product for COO."""
    is_number = not isinstance(other, Tensor) or (not other.dim() and not _is_sparse(other))
    is_linear = not options.get("rounding_mode") or not x.is_sparse or x.is_coalesced()
    if not (_is_sparse(x) and is_number and is_linear) or (x.is_sparse and name == "mul_"):
        return _assigned(x, function(x, other, **options))
    getattr(entries(x)[1], name)(other, **options)
    return x


def _sub(x: Tensor, other: Tensor, alpha: Any = 1) -> Tensor:
    return _add(x, other, -alpha)


with_forms(_add, "add.Tensor", out="add.out")
with_forms(_sub, "sub.Tensor", out="sub.out")
sparse("add_.Tensor")(_add_in_place)
sparse("sub_.Tensor")(lambda x, other, alpha=1: _add_in_place(x, other, -alpha))
with_forms(_mul, "mul.Tensor mul.Scalar", out="mul.out")
with_forms(_div, "div.Tensor div.Tensor_mode", out="div.out div.out_mode")
sparse("mul_.Tensor mul_.Scalar")(partial(_scale, "mul_", _mul))
sparse("div_.Tensor div_.Tensor_mode")(partial(_scale, "div_", _div))


@sparse("sum")
def _total(x: Tensor, dtype: Any = None) -> Tensor:
    return entries(x)[1].sum(dtype=dtype)


@sparse("any", [COO])
def _any(x: Tensor) -> Tensor:
    return x.coalesce().values().any()


@sparse("sum.dim_IntList")
@sparse("_sparse_csr_sum.dim_dtype", [COMPRESSED])
def _sum(x: Tensor, dims: list[int] | None, keepdim: bool = False, dtype: Any = None) -> Tensor:
    if not x.is_sparse and not keepdim:
        raise RuntimeError("a sum over the dims of a compressed tensor needs keepdim=True")
    torch.empty(x.shape, device="meta").sum(dims)  # It checks the dims.
    summed = {dim % max(x.dim(), 1) for dim in dims or range(x.dim())}
    indices, values = entries(x)
    values, count = values.unsqueeze(-1).sum(-1, dtype=dtype), len(indices)
    if dense := [dim - count + 1 for dim in summed if dim >= count]:
        values = values.sum(dense, keepdim, dtype=values.dtype)
    kept = [dim for dim in range(x.dim()) if keepdim or dim not in summed]
    rows = [indices[dim] * (dim not in summed) for dim in kept if dim < count]
    shape = [1 if dim in summed else x.shape[dim] for dim in kept]
    total = coo(torch.stack(rows) if rows else indices[:0], values, shape, False).coalesce()
    return in_layout(total, x.layout)


@sparse("_sparse_sum_backward", [COO])
def _sum_backward(grad: Tensor, x: Tensor, dims: list[int]) -> Tensor:
    summed = sorted(dim % x.dim() for dim in dims)
    (indices, values), count = entries(x := x.coalesce()), x.sparse_dim()
    found = lookup(grad, indices[[dim for dim in range(count) if dim not in summed]])[0]
    for dim in summed:
        found = found.unsqueeze(dim - count + 1) if dim >= count else found
    return with_values(x, found.expand_as(values).contiguous())


@sparse("norm.ScalarOpt_dim native_norm", [COO])
def _norm(x: Tensor, p: Any = 2, dims: Any = (), keepdim: bool = False) -> Tensor:
    if keepdim or len(dims) not in (0, x.dim()):
        raise RuntimeError("the norm of a sparse tensor is over all of its dims, without keepdim")
    return x.coalesce().values().norm(2 if p is None else p)
