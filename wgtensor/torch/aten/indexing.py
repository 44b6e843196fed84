"""Gathers, scatters, masks, and ops that only move elements."""

from __future__ import annotations

from typing import Any

import torch

import wgtensor as wt
from wgtensor.compiler import fuse
from wgtensor.nn import functional
from wgtensor.tensor import Tensor
from wgtensor.torch import planning, tensors
from wgtensor.torch.aten.table import as_element, implements, raw, same_as_ours

same_as_ours("index_select take masked_select nonzero nonzero_static tril triu cat")
same_as_ours("flip", keeps_order=True)
same_as_ours("arange linspace", takes_dtype=True)


@raw("arange.default arange.start arange.start_step")
def _arange(*numbers: Any, dtype: Any = None, device: Any = None, **options: Any) -> Any:
    """PyTorch would resize an empty result, which no plan can do."""
    tensors.require_only_device(device)
    if options.get("pin_memory"):
        raise RuntimeError("only dense CPU tensors can be pinned")
    is_whole = all(isinstance(each, int) for each in numbers)
    dtype = dtype or (torch.int64 if is_whole else torch.get_default_dtype())
    try:
        return planning.call(_range, (dtype, *numbers))[0]
    except (OverflowError, ValueError) as problem:
        raise RuntimeError(str(problem)) from problem


@implements("range", takes_dtype=True)
def _range_with_end(start: float, end: float, step: float, dtype: wt.dtype) -> Tensor:
    if not step or (end - start) * step < 0:
        raise ValueError(f"cannot go from {start} to {end} in steps of {step}")
    exact = wt.float64 if dtype.is_inexact else wt.long
    return (wt.arange(int((end - start) / step) + 1, dtype=exact) * step + start).to(dtype)


def _range(dtype: wt.dtype, *numbers: Any) -> list[Tensor]:
    return [wt.arange(*numbers, dtype=dtype)]


implements("eye", takes_dtype=True)(wt.eye)

for (
    _name
) in "scatter_add scatter_reduce index_add index_copy index_reduce put masked_scatter".split():  # noqa: SIM905
    same_as_ours(_name, update=getattr(Tensor, f"{_name}_"))


def _filling(function: Any) -> Any:
    """For an op that may be given a number to write."""

    def fill(x: Tensor, dim: int, index: Tensor, source: Any, **options: Any) -> Any:
        return function(x, dim, index, as_element(source, x.dtype), **options)

    return fill


for _name in ("scatter", "index_fill"):
    _update = _filling(getattr(Tensor, f"{_name}_"))
    implements(_name, is_checked=True, update=_update)(_filling(getattr(wt, _name)))


@implements("gather")
def _gather(x: Tensor, dim: int, index: Tensor, sparse_grad: bool = False) -> Tensor:
    return x.gather(dim, index if index.numel() else index.long())


@implements("roll")
def _roll(x: Tensor, shifts: list[int], dims: list[int]) -> Tensor:
    return x.roll(shifts, dims or None)


@implements("repeat.default")
def _repeat(x: Tensor, repeats: list[int]) -> Tensor:
    return x.repeat(repeats)


@implements("index")
def _index(x: Tensor, indices: list[Tensor | None]) -> Tensor:
    return x[tuple([slice(None) if each is None else each for each in indices])]


def _index_put_in_place(
    x: Tensor, indices: Any, values: Tensor, accumulate: bool, unsafe: bool
) -> None:
    x.index_put_(indices, values if values.ndim else values.to(x.dtype), accumulate)


implements("_index_put_impl_.default", update=_index_put_in_place)(_index_put_in_place)


@implements("embedding.default")
def _embedding(weight: Tensor, indices: Tensor, *for_backward: Any) -> Tensor:
    if weight.dtype.is_floating_point or weight.ndim != 2:
        return functional.embedding(indices, weight)
    return weight.index_select(0, indices.flatten()).reshape(*indices.shape, weight.shape[1])


@implements("embedding_dense_backward")
@fuse
def _embedding_backward(
    grad: Tensor, indices: Tensor, count: int, padding_idx: int, scales_by_frequency: bool
) -> Tensor:
    ids = indices.flatten()
    rows = grad.reshape(ids.shape[0], grad.shape[-1])
    if padding_idx >= 0:
        ids = ids.masked_fill(ids == padding_idx, -1)
    return (wt.segment_mean if scales_by_frequency else wt.segment_sum)(rows, ids, count)


def _renormalise(weight: Tensor, indices: Tensor, max_norm: float, norm_type: float) -> None:
    functional.embedding(indices, weight, max_norm=max_norm, norm_type=norm_type)


implements("embedding_renorm_.default", update=_renormalise)(_renormalise)


def _triangle(function: Any) -> Any:
    def indices(rows: int, columns: int, offset: int, dtype: Any = None) -> Any:
        return function(rows, columns, offset, dtype=dtype)

    return indices


implements("tril_indices")(_triangle(wt.tril_indices))
implements("triu_indices")(_triangle(wt.triu_indices))
