"""`torch.sparse.softmax` and `log_softmax`, for which an element that is not stored is -inf."""

from __future__ import annotations

from functools import partial

import torch
from torch import Tensor

from wgtensor.torch.aten.table import widened
from wgtensor.torch.sparse.structure import COO, entries, lookup, positions, sparse, with_values


class _Pools:
    """The groups of a coalesced tensor's values that differ only in their place along one dim."""

    def __init__(self, x: Tensor, dim: int) -> None:
        x.size(dim)  # It checks the dim.
        indices, dim = entries(x)[0].clone(), dim % x.dim()
        self._dense_dim = dim - len(indices) + 1
        if self._dense_dim < 1:
            indices[dim] = 0
            self._ids = positions(indices, x.shape).unique(return_inverse=True)[1]

    def total(self, values: Tensor) -> Tensor:
        if self._dense_dim >= 1:
            return values.sum(self._dense_dim, keepdim=True)
        return torch.zeros_like(values).index_add_(0, self._ids, values)[self._ids]

    def largest(self, values: Tensor) -> Tensor:
        if self._dense_dim >= 1:
            return values.amax(self._dense_dim, keepdim=True)
        ids = self._ids.view(-1, *[1] * (values.dim() - 1)).expand_as(values)
        return values.scatter_reduce(0, ids, values, "amax", include_self=False)[self._ids]


def _softmax(is_log: bool, x: Tensor, dim: int, half_to_float: bool) -> Tensor:
    if not x.is_floating_point():
        raise RuntimeError(f"softmax: needs floats, not {x.dtype}")
    pools, values = _Pools(x := x.coalesce(), dim), widened(x.values())
    shifted = values - pools.largest(values) if values.numel() else values
    totals = pools.total(weights := shifted.exp())
    found = shifted - totals.log() if is_log else weights / totals
    return with_values(x, found if half_to_float else found.to(x.dtype))


def _backward(is_log: bool, grad: Tensor, y: Tensor, dim: int, x: Tensor) -> Tensor:
    pools, (indices, values) = _Pools(y := y.coalesce(), dim), entries(y)
    slopes, values = widened(lookup(grad, indices)[0]), widened(values)
    if is_log:
        return with_values(y, (slopes - values.exp() * pools.total(slopes)).to(x.dtype))
    return with_values(y, (values * (slopes - pools.total(slopes * values))).to(x.dtype))


for _name, _is_log in [("_sparse_softmax", False), ("_sparse_log_softmax", True)]:
    sparse(_name, [COO])(partial(_softmax, _is_log))
    sparse(f"{_name}_backward_data", [COO])(partial(_backward, _is_log))
