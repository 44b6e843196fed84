"""Sorting, selection, searching and counting."""

from __future__ import annotations

import math
from typing import Any

import wgtensor as wt
from wgtensor.dtypes import INTEGER
from wgtensor.tensor import Tensor
from wgtensor.torch.aten.table import implements, same_as_ours

same_as_ours("topk kthvalue bincount")


def _comparing(function: Any) -> Any:
    """A number may be beyond the dtype of the tensor that it is compared with."""

    def compare(first: Any, second: Any, **options: Any) -> Any:
        x, number = (first, second) if isinstance(first, Tensor) else (second, first)
        is_integer = number.__class__ is int and x.dtype.category == INTEGER
        if is_integer and not x.dtype.lowest <= number <= x.dtype.highest:
            first, second = (each.long() if each is x else each for each in (first, second))
        return function(first, second, **options)

    return compare


for _name in ("searchsorted", "bucketize", "isin"):
    implements(_name, is_checked=True)(_comparing(getattr(wt, _name)))


@implements("histc")
def _histc(x: Tensor, bins: int, low: Any, high: Any) -> Tensor:
    """As on CUDA it takes integers, which transformers' mixtures of experts rely on."""
    if x.dtype.is_inexact:
        return wt.histc(x, bins, low, high)
    if bins < 1 or low > high:
        raise ValueError(f"cannot make {bins} bins from {low} to {high}")
    values, low, high = x.flatten().long(), int(low), int(high)
    if low == high and x.numel():
        low, high = wt.stack(list(values.aminmax())).tolist()
    low, high = (low - 1, high + 1) if low == high else (low, high)
    places = ((values - low) * bins // (high - low)).clamp_max(bins - 1)
    places = places.masked_fill((values < low) | (values > high), -1)
    return wt.segment_sum(wt.ones_like(values), places, bins).to(x.dtype)


@implements("sort")
def _sort(x: Tensor, stable: bool | None, dim: int = -1, descending: bool = False) -> Any:
    return wt.sort(x, dim, descending, stable=True)


@implements("repeat_interleave")
def _repeated_positions(repeats: Tensor, output_size: int | None = None) -> Tensor:
    return wt.repeat_interleave(repeats, output_size=output_size).to(repeats.dtype)


def _with_gaps(found: Any, *wanted: bool) -> tuple[Tensor, ...]:
    """ATen gives an empty tensor in the place of each result that was not asked for."""
    values, *others = found if any(wanted) else [found]
    return values, *[others.pop(0) if want else wt.zeros(0, dtype=wt.long) for want in wanted]


@implements("_unique")
def _unique(x: Tensor, is_sorted: bool, inverse: bool) -> Any:
    return _with_gaps(wt.unique(x, True, inverse), inverse)


@implements("_unique2")
def _unique_with_counts(x: Tensor, is_sorted: bool, inverse: bool, counts: bool) -> Any:
    return _with_gaps(wt.unique(x, True, inverse, counts), inverse, counts)


@implements("unique_dim")
def _unique_slices(x: Tensor, dim: int, is_sorted: bool, inverse: bool, counts: bool) -> Any:
    return wt.unique(x, True, True, True, dim)


@implements("unique_consecutive")
def _runs(x: Tensor, inverse: bool, counts: bool, dim: int | None) -> Any:
    return _with_gaps(wt.unique_consecutive(x, inverse, counts, dim), inverse, counts)


@implements("unique_dim_consecutive")
def _runs_of_slices(x: Tensor, dim: int, inverse: bool, counts: bool) -> Any:
    return wt.unique_consecutive(x, True, True, dim)


def _picked(ordered: Any, place: Tensor, dim: int, keepdim: bool) -> tuple[Tensor, ...]:
    found = [each.gather(dim, place) for each in ordered]
    return tuple([each if keepdim else each.squeeze(dim) for each in found])


def _require_elements(x: Tensor, dim: int) -> None:
    if x.ndim and not x.size(dim):
        raise IndexError(f"expected the reduction dim {dim} to have a size other than 0")


@implements("median", is_checked=True)
def _median(x: Tensor, *dim_and_keepdim: Any) -> Any:
    if x.dtype.is_floating_point and not (x.numel() or dim_and_keepdim):
        return x.new_full((), math.nan)
    return wt.median(x, *dim_and_keepdim)


@implements("nanmedian")
def _nanmedian(x: Tensor, dim: int | None = None, keepdim: bool = False) -> Any:
    if dim is None:
        return _nanmedian(x.flatten(), 0)[0] if x.numel() else _median(x)
    _require_elements(x, dim)
    count = (~x.isnan()).sum(dim, keepdim=True)  # NaNs are sorted last.
    return _picked(x.sort(dim), (count - 1).clamp_min(0) // 2, dim, keepdim)


@implements("mode")
def _mode(x: Tensor, dim: int, keepdim: bool) -> Any:
    """As on the CPU: the smallest of the commonest values, and its last position."""
    _require_elements(x, dim)
    ordered = x.sort(dim)
    if not x.ndim:
        return ordered
    rows = ordered[0].movedim(dim, -1)
    places = wt.arange(rows.shape[-1])
    starts = wt.where(rows != rows.roll(1, -1), places, 0).cummax(-1)[0]
    return _picked(ordered, (places - starts).argmax(-1, True).movedim(-1, dim), dim, keepdim)


@implements("_convert_indices_from_coo_to_csr")
def _row_pointers(rows: Tensor, size: int, out_int32: bool = False) -> Tensor:
    return wt.searchsorted(rows, wt.arange(size + 1, dtype=rows.dtype), out_int32=out_int32)


@implements("_convert_indices_from_csr_to_coo")
def _row_numbers(
    pointers: Tensor, columns: Tensor, out_int32: bool = False, transpose: bool = False
) -> Tensor:
    places = wt.arange(columns.shape[-1], dtype=pointers.dtype).expand(columns.shape)
    rows = wt.searchsorted(pointers, places, right=True) - 1
    pair = [rows.flatten(), columns.flatten().long()]
    return wt.stack(pair[::-1] if transpose else pair)
