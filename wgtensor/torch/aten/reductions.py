"""Reductions and running totals."""

from __future__ import annotations

import math
from typing import Any

import wgtensor as wt
from wgtensor.cells.base import wrap
from wgtensor.compiler import fuse
from wgtensor.nn.functional.arguments import floats
from wgtensor.ops.arguments import axis_of
from wgtensor.primitives.scans import recurrence
from wgtensor.tensor import Tensor
from wgtensor.torch.aten.table import elementwise, implements, pullback, same_as_ours, widened

same_as_ours("sum mean cumsum cumprod prod nansum", takes_dtype=True)
same_as_ours("amax amin aminmax argmax argmin max min trace")
implements("linalg_vector_norm")(wt.linalg.vector_norm)


@implements("all")
def _all(x: Tensor, dim: Any = None, keepdim: bool = False) -> Tensor:
    return x.bool() if dim == [] else x.all(dim, keepdim)


@implements("any")
def _any(x: Tensor, dim: Any = None, keepdim: bool = False) -> Tensor:
    return x.bool() if dim == [] else x.any(dim, keepdim)


# PyTorch would reduce one dim at a time.
implements("all.dims_out")(_all)
implements("any.dims_out")(_any)


@implements("count_nonzero")
def _count_nonzero(x: Tensor, dim: list[int]) -> Tensor:
    return x.count_nonzero(dim or None)


@implements("norm")
def _norm(x: Tensor, p: Any, dim: list[int], keepdim: bool, dtype: Any = None) -> Tensor:
    return wt.linalg.vector_norm(x, 2 if p is None else p, dim or None, keepdim, dtype=dtype)


@implements("renorm")
@elementwise
def _renorm(x: Tensor, p: float, dim: int, most: float) -> Tensor:
    others = [axis for axis in range(x.ndim) if axis != axis_of(dim, x.ndim)]
    norms = wt.linalg.vector_norm(x, p, others, keepdim=True)
    return x * wt.where(norms > most, most / (norms + 1e-7), 1.0)


def _moments(function: Any) -> Any:
    def moments(x: Tensor, dim: Any, correction: Any = None, keepdim: bool = False) -> Any:
        return function(
            x, dim or None, None, keepdim, correction=1 if correction is None else correction
        )

    return moments


for _name in ("var", "std", "var_mean", "std_mean"):
    implements(_name)(_moments(getattr(wt, _name)))


def _running(function: Any) -> Any:
    def fill(x: Tensor, values: Tensor, indices: Tensor, dim: int) -> None:
        for target, found in zip((values, indices), function(x, dim), strict=True):
            target.copy_(found)

    return fill


implements("_cummax_helper")(_running(wt.cummax))
implements("_cummin_helper")(_running(wt.cummin))


@implements("_logcumsumexp")
def _logcumsumexp(x: Tensor, dim: int) -> Tensor:
    """Each total is kept relative to the maximum so far, so no exponential can overflow."""
    axis_of(dim, (x if x.dtype.is_complex else floats(x)).ndim)
    if not x.ndim or not x.numel():
        return x.clone()
    rows = widened(x).movedim(dim, -1)
    largest = rows.real.cummax(-1)[0]
    shift = wt.where(largest.isfinite(), largest, 0.0)
    decay = wt.where(largest.isfinite(), (largest.roll(1, -1) - shift).clamp_max(0).exp(), 0.0)
    starts = (wt.arange(rows.shape[-1]) == 0).expand(rows.shape)
    terms = decay.nan_to_num().to(rows.dtype), (rows - shift).exp(), starts
    logs = _recurrence(*terms).log() + shift
    if x.dtype.is_complex:
        logs = wt.complex(logs.real, _phases(rows, logs, starts))
    return wt.where(largest.isfinite(), logs, largest).movedim(-1, dim).to(x.dtype)


def _recurrence(factors: Tensor, terms: Tensor, starts: Tensor) -> Tensor:
    return wrap(recurrence(factors._value(), terms._value(), starts._value(), terms.ndim - 1))


def _phases(rows: Tensor, logs: Tensor, starts: Tensor) -> Tensor:
    """PyTorch's branch of each logarithm: the nearest to the larger of the two that it adds."""
    before = logs.roll(1, -1)
    leads = starts | (rows.real > before.real)
    turn = logs.imag - wt.where(leads, rows.imag, before.imag)
    turn = turn - (turn / math.tau).round() * math.tau
    return _recurrence(wt.ones_like(turn), wt.where(leads, rows.imag + turn, turn), leads)


@implements("segment_reduce")
def _segment_reduce(data: Tensor, reduce: str, indices: Any = None, **options: Any) -> Tensor:
    if indices is not None:
        raise ValueError("segment_reduce takes lengths or offsets, not indices")
    return wt.segment_reduce(data, reduce.removeprefix("a"), **options)  # "amax" is "max".


@implements("_segment_reduce_backward")
def _segment_reduce_backward(
    grad: Tensor, out: Tensor, data: Tensor, reduce: str, **options: Any
) -> Any:
    return pullback(lambda x: _segment_reduce(x, reduce, unsafe=True, **options), grad, [data])[0]


@implements("_cdist_forward")
def _cdist(a: Tensor, b: Tensor, p: float, compute_mode: int | None) -> Tensor:
    return wt.cdist(a, b, p, "donot_use_mm_for_euclid_dist")


@implements("_cdist_backward")
def _cdist_backward(grad: Tensor, a: Tensor, b: Tensor, p: float, distances: Tensor) -> Any:
    a = a.expand(*grad.shape[:-1], a.shape[-1])
    return pullback(lambda x: _cdist(x, b, p, None), grad, [a])[0]


@implements("_pdist_forward")
@fuse
def _pdist(x: Tensor, p: float) -> Tensor:
    first, second = wt.triu_indices(x.shape[0], x.shape[0], 1)
    return _cdist(x, x, p, None)[first, second]


@implements("_pdist_backward")
def _pdist_backward(grad: Tensor, x: Tensor, p: float, distances: Tensor) -> Any:
    return pullback(lambda x: _pdist(x, p), grad, [x])[0]
