"""torch_scatter's ops, which pyg-lib has too, from PyTorch's own.

A minimum or maximum comes with the place of the first element that has it, which gets the whole
gradient. Where no element counts, the value is 0 and the place is the length of the dim.
"""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import Any

import torch
from torch import Tensor


def _aligned(index: Tensor, src: Tensor, dim: int) -> Tensor:
    """With as many dims as `src`. A vector lies along `dim`."""
    leading = (1,) * dim if index.dim() == 1 else ()
    return index.reshape(*leading, *index.shape, *(1,) * (src.dim() - len(leading) - index.dim()))


def _with_length(x: Tensor, dim: int, length: int) -> tuple[int, ...]:
    return (*x.shape[:dim], length, *x.shape[dim + 1 :])


def _extremes(
    reduce: str, src: Tensor, index: Tensor, dim: int, start: Tensor, is_given: bool
) -> Any:
    """An element counts if it beats `start`, or else the dtype's limit. So NaN never does."""
    limits = (torch.finfo if src.is_floating_point() else torch.iinfo)(src.dtype)
    worst, beats = (limits.min, torch.gt) if reduce == "max" else (limits.max, torch.lt)
    values, length = src.detach(), src.shape[dim]
    floor = start.detach() if is_given else torch.full_like(start, worst)
    counts = beats(values, floor.gather(dim, index) if is_given else worst)
    best = floor.scatter_reduce(dim, index, values.masked_fill(~counts, worst), f"a{reduce}")
    places = _aligned(torch.arange(length, device=src.device), src, dim)
    places = torch.where(counts & (values == best.gather(dim, index)), places, length)
    first = torch.full_like(start, length, dtype=torch.long).scatter_reduce(
        dim, index, places, "amin"
    )
    found = src.gather(dim, first.clamp_max(length - 1)) if length else src.sum(dim, keepdim=True)
    return torch.where(first < length, found.to(src.dtype), start), first


def _into(out: Tensor | None, result: Any) -> Any:
    if out is None:
        return result
    return (out.copy_(result[0]), result[1]) if isinstance(result, tuple) else out.copy_(result)


def _scatter(
    reduce: str,
    src: Tensor,
    index: Tensor,
    dim: int = -1,
    out: Tensor | None = None,
    dim_size: int | None = None,
    rounding: str = "floor",
) -> Any:
    dim += src.dim() * (dim < 0)
    narrow = _aligned(index, src, dim)
    index = narrow.expand_as(src)
    if out is not None:
        start = out.clone()
    else:
        if dim_size is None:
            dim_size = int(narrow.max()) + 1 if narrow.numel() else 0
        start = src.new_full(_with_length(src, dim, dim_size), int(reduce == "mul"))
    if reduce in ("min", "max"):
        return _into(out, _extremes(reduce, src, index, dim, start, out is not None))
    if reduce == "mul":
        return _into(out, start.scatter_reduce(dim, index, src, "prod"))
    total = start.scatter_add(dim, index, src)
    if reduce == "mean":
        narrow = narrow.expand(_with_length(narrow, dim, src.shape[dim]))
        counts = narrow.new_zeros(_with_length(narrow, dim, start.shape[dim]))
        counts = counts.scatter_add(dim, narrow, torch.ones_like(narrow)).clamp_min(1)
        mode = None if src.is_floating_point() else rounding
        total = total.div(counts, rounding_mode=mode).to(src.dtype)
    return _into(out, total)


def _segment_coo(
    reduce: str, src: Tensor, index: Tensor, out: Tensor | None = None, dim_size: int | None = None
) -> Any:
    return _scatter(reduce, src, index, index.dim() - 1, out, dim_size, "trunc")


def _passed(indptr: Tensor, length: int) -> Tensor:
    """How many pointers lie at or before each place, which is one more than its segment."""
    places = torch.arange(length, dtype=indptr.dtype, device=indptr.device)
    places = places.expand(*indptr.shape[:-1], length).contiguous()
    return torch.searchsorted(indptr.contiguous(), places, right=True)


def _segment_csr(reduce: str, src: Tensor, indptr: Tensor, out: Tensor | None = None) -> Any:
    """Elements before the first pointer and after the last go to two segments that are dropped."""
    dim, count = indptr.dim() - 1, max(indptr.shape[-1] - 1, 0)
    found = _segment_coo(reduce, src, _passed(indptr, src.shape[dim]), None, count + 2)
    if isinstance(found, tuple):
        return _into(out, tuple(each.narrow(dim, 1, count).contiguous() for each in found))
    return _into(out, found.narrow(dim, 1, count).contiguous())


def _gather_coo(src: Tensor, index: Tensor, out: Tensor | None = None) -> Any:
    dim = index.dim() - 1
    index = _aligned(index, src, dim).expand(_with_length(src, dim, index.shape[-1]))
    return _into(out, src.gather(dim, index))


def _gather_csr(src: Tensor, indptr: Tensor, out: Tensor | None = None) -> Any:
    dim = indptr.dim() - 1
    if out is not None:
        length = out.shape[dim]
    else:
        length = int(indptr.flatten()[-1]) if src.numel() else 0
    index = _passed(indptr, length) - 1
    kept = index.clamp(0, max(src.shape[dim] - 1, 0))
    is_inside = _aligned(index == kept, src, dim)
    return _into(out, torch.where(is_inside, _gather_coo(src, kept), 0 if out is None else out))


def softmax_csr(src: Tensor, ptr: Tensor, dim: int = 0) -> Tensor:
    index, size = _passed(ptr.to(src.device), src.shape[dim]), len(ptr) + 1
    greatest, _ = _scatter("max", src.detach(), index, dim, None, size)
    powers = (src - greatest.index_select(dim, index)).exp()
    shares: Tensor = powers / _scatter("sum", powers, index, dim, None, size).index_select(
        dim, index
    )
    is_outside = _aligned((index == 0) | (index == len(ptr)), src, dim % src.dim())
    return shares.masked_fill(is_outside, 0)


_REDUCTIONS = "sum", "mean", "min", "max"
KERNELS: dict[str, Callable[..., Any]] = {
    **{f"scatter_{reduce}": partial(_scatter, reduce) for reduce in (*_REDUCTIONS, "mul")},
    **{f"segment_{reduce}_coo": partial(_segment_coo, reduce) for reduce in _REDUCTIONS},
    **{f"segment_{reduce}_csr": partial(_segment_csr, reduce) for reduce in _REDUCTIONS},
    "gather_coo": _gather_coo,
    "gather_csr": _gather_csr,
}
