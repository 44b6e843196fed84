"""Making sparse tensors, and converting between layouts."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor

from wgtensor.errors import FunctionT
from wgtensor.torch.aten.table import borrowed, raw
from wgtensor.torch.tensors import KEY, require_only_device

aten = torch.ops.aten

COO, COMPRESSED = KEYS = f"Sparse{KEY}", f"SparseCsr{KEY}"


def sparse(names: str, keys: Sequence[str] = KEYS) -> Callable[[FunctionT], FunctionT]:
    """Enter a function on PyTorch's tensors in the table, for sparse layouts."""
    overloads = [name if "." in name else f"{name}.default" for name in names.split()]
    return raw(" ".join(overloads), keys)


def _borrow(names: str, key: str) -> None:
    """The CPU's kernels for these read no data: they call dense ops, or touch only metadata."""
    for name in names.split():
        sparse(name, [key])(_on_the_only_device(borrowed(name, key.replace(KEY, "CPU"))))


def _on_the_only_device(kernel: Callable[..., Any]) -> Callable[..., Any]:
    def checked(*args: Any, **kwargs: Any) -> Any:
        require_only_device(kwargs.get("device"))
        return kernel(*args, **kwargs)

    return checked


_SHARED = """sparse_dim dense_dim _nnz values clone copy_ empty.memory_format empty_like zero_
    resize_as_sparse_"""
_borrow(
    f"""{_SHARED} _sparse_coo_tensor_with_dims _sparse_coo_tensor_with_dims_and_tensors
    _dimI _dimV _indices _values indices is_coalesced _coalesced_ copy_sparse_to_sparse_
    sparse_resize_ sparse_resize_and_clear_ zeros.out permute unsqueeze narrow_copy cat
    _sparse_broadcast_to view_as_real view_as_complex""",
    COO,
)
_borrow(
    f"{_SHARED} crow_indices col_indices ccol_indices row_indices resize_ select.int fill_.Scalar",
    COMPRESSED,
)


def coo(indices: Tensor, values: Tensor, shape: Sequence[int], is_coalesced: bool) -> Tensor:
    return torch.sparse_coo_tensor(
        indices,
        values,
        shape,
        device=values.device,
        is_coalesced=is_coalesced,
        check_invariants=False,
    )


def pointers_and_indices(x: Tensor) -> tuple[Tensor, Tensor]:
    if x.layout not in (torch.sparse_csr, torch.sparse_csc) or x.dim() != 2 + x.dense_dim():
        raise NotImplementedError(
            "batched and block sparse layouts are not implemented on the webgpu device"
        )
    if x.layout == torch.sparse_csr:
        return x.crow_indices(), x.col_indices()
    return x.ccol_indices(), x.row_indices()


def compressed(
    pointers: Tensor, indices: Tensor, values: Tensor, shape: Sequence[int], layout: Any
) -> Tensor:
    return torch.sparse_compressed_tensor(
        pointers,
        indices,
        values,
        shape,
        layout=layout,
        device=values.device,
        check_invariants=False,
    )


def entries(x: Tensor) -> tuple[Tensor, Tensor]:
    """The indices and the values, in the order stored. A COO tensor may repeat an index."""
    if x.is_sparse:
        return aten._indices(x), aten._values(x)
    is_by_column = x.layout == torch.sparse_csc
    indices = aten._convert_indices_from_csr_to_coo(
        *pointers_and_indices(x), transpose=is_by_column
    )
    return indices, x.values()


def with_values(x: Tensor, values: Tensor) -> Tensor:
    if x.is_sparse:
        shape = (*x.shape[: x.sparse_dim()], *values.shape[1:])
        return coo(aten._indices(x).clone(), values, shape, x.is_coalesced())
    pointers, indices = pointers_and_indices(x)
    return compressed(pointers.clone(), indices.clone(), values, x.shape, x.layout)


def coalesced(x: Tensor) -> Tensor:
    return x.coalesce() if x.is_sparse else x


def positions(indices: Tensor, shape: Sequence[int]) -> Tensor:
    """Each index as one int64, in row-major order."""
    joined = indices.new_zeros(indices.shape[1])
    for row, size in zip(indices, shape):
        joined = joined * size + row
    return joined


@sparse("_coalesce", [COO])
def _coalesce(x: Tensor) -> Tensor:
    indices, values = entries(x)
    keys, slots = positions(indices, x.shape).unique(return_inverse=True)
    totals = values.new_zeros(len(keys), *values.shape[1:]).index_add_(0, slots, values)
    return coo(
        indices.new_zeros(len(indices), len(keys)).index_copy_(1, slots, indices),
        totals,
        x.shape,
        True,
    )


@sparse("_to_dense")
def _to_dense(x: Tensor, dtype: Any = None, masked_grad: Any = None) -> Tensor:
    indices, values = entries(x)
    if not len(indices):
        return values.sum(0, dtype=values.dtype)
    return values.new_zeros(x.shape).index_put_(tuple(indices), values, accumulate=True)


def _from_dense(x: Tensor, sparse_dim: int) -> Tensor:
    if not 0 < sparse_dim <= x.dim() and not sparse_dim == x.dim() == 0:
        raise RuntimeError(f"sparse_dim must be from 1 to {x.dim()}, not {sparse_dim}")
    is_stored = (x != 0).unsqueeze(-1).flatten(sparse_dim).any(-1)
    indices = is_stored.nonzero().t().contiguous()
    return coo(indices, x[tuple(indices)] if x.dim() else x[is_stored], x.shape, True)


def in_layout(x: Tensor, layout: Any, dense_dim: int | None = None) -> Tensor:
    if x.layout == layout:
        return x
    if x.layout == torch.strided:
        x = _from_dense(x, x.dim() - (dense_dim or 0))
    elif not x.is_sparse:
        indices, values = entries(x)
        x = coo(indices, values.clone(), x.shape, x.layout == torch.sparse_csr)
    if layout == torch.sparse_coo:
        return x.coalesce()
    if layout not in (torch.sparse_csr, torch.sparse_csc) or x.sparse_dim() > 2:
        raise NotImplementedError(
            "batched and block sparse layouts are not implemented on the webgpu device"
        )
    if x.sparse_dim() < 2:
        raise RuntimeError(f"{layout} needs 2 sparse dims, not {x.sparse_dim()}")
    ordered = (x if layout == torch.sparse_csr else x.transpose(0, 1)).coalesce()
    (major, minor), values = entries(ordered)
    pointers = aten._convert_indices_from_coo_to_csr(major, ordered.shape[0])
    return compressed(pointers, minor.clone(), values.clone(), x.shape, layout)


_ANY_LAYOUT = (KEY, *KEYS)


@sparse("_to_sparse", _ANY_LAYOUT)
def _to_sparse(
    x: Tensor, layout: Any = None, blocksize: Any = None, dense_dim: Any = None
) -> Tensor:
    return in_layout(x, layout or torch.sparse_coo, dense_dim)


@sparse("_to_sparse.sparse_dim", _ANY_LAYOUT)
def _to_coo(x: Tensor, sparse_dim: int) -> Tensor:
    if x.layout != torch.strided and sparse_dim != x.sparse_dim():
        raise RuntimeError(f"cannot change sparse_dim from {x.sparse_dim()} to {sparse_dim}")
    return in_layout(x, torch.sparse_coo, x.dim() - sparse_dim)


@sparse("_to_sparse_csr", _ANY_LAYOUT)
def _to_csr(x: Tensor, dense_dim: int | None = None) -> Tensor:
    return in_layout(x, torch.sparse_csr, dense_dim)


@sparse("_to_sparse_csc", _ANY_LAYOUT)
def _to_csc(x: Tensor, dense_dim: int | None = None) -> Tensor:
    return in_layout(x, torch.sparse_csc, dense_dim)


@sparse("_validate_compressed_sparse_indices", [KEY])
def _validate(
    is_by_row: bool, pointers: Tensor, indices: Tensor, rows: int, columns: int, count: int
) -> None:
    ends_fit = (pointers[..., 0] == 0).all() & (pointers[..., -1] == count).all()
    if not ends_fit & (pointers.diff() >= 0).all():
        raise RuntimeError(f"the compressed indices must rise from 0 to {count}")
    places = torch.arange(count, device=indices.device, dtype=pointers.dtype).expand_as(indices)
    keys = torch.searchsorted(pointers, places, right=True) * columns + indices
    if not ((indices >= 0) & (indices < columns)).all() & (keys.diff() > 0).all():
        raise RuntimeError(f"the indices of each run must rise, and be from 0 to {columns - 1}")


def lookup(x: Tensor, indices: Tensor) -> tuple[Tensor, Tensor]:
    """The values of a tensor of any layout at some indices, and whether it stores each."""
    if x.layout == torch.strided:
        values = x[tuple(indices)] if len(indices) else x.expand(indices.shape[1], *x.shape)
        return values, indices.new_ones(indices.shape[1], dtype=torch.bool)
    own, values = entries(in_layout(x, torch.sparse_coo).coalesce())
    keys, wanted = positions(own, x.shape), positions(indices, x.shape)
    places = torch.searchsorted(keys, wanted)
    is_stored = torch.cat([keys, keys.new_full((1,), -1)])[places] == wanted
    padded = torch.cat([values, values.new_zeros(1, *values.shape[1:])])
    return padded[places.masked_fill(~is_stored, len(keys))], is_stored


@sparse("sparse_mask")
def _sparse_mask(x: Tensor, mask: Tensor) -> Tensor:
    if x.shape != mask.shape:
        raise RuntimeError(f"sparse_mask: the shapes {list(x.shape)} and {list(mask.shape)} differ")
    return with_values(mask, lookup(x, entries(mask)[0])[0].contiguous())


@sparse("_sparse_mask_projection", [COO])
def _projection(x: Tensor, mask: Tensor, counts_matches: bool = False) -> Tensor:
    indices, values = entries(x)
    ones = torch.ones(aten._nnz(mask), device=values.device, dtype=values.dtype)
    counts = lookup(coo(aten._indices(mask), ones, mask.shape[: len(indices)], False), indices)[0]
    counts = counts if counts_matches else counts.clamp_max(1)
    return with_values(x, values * counts.view(-1, *[1] * x.dense_dim()))


@sparse("index_select", [COO])
def _index_select(x: Tensor, dim: int, index: Tensor) -> Tensor:
    size, (indices, values), dim = x.size(dim), entries(x), dim % x.dim()
    if dim >= x.sparse_dim():
        return with_values(x, values.index_select(dim - x.sparse_dim() + 1, index))
    if ((index < -size) | (index >= size)).any():
        raise IndexError(f"index_select: an index is out of range for dim {dim} of size {size}")
    owners, places = matches(index.long().flatten() % max(size, 1), indices[dim])
    indices = indices[:, places]
    indices[dim] = owners
    return coo(indices, values[places], (*x.shape[:dim], index.numel(), *x.shape[dim + 1 :]), False)


def matches(left: Tensor, right: Tensor) -> tuple[Tensor, Tensor]:
    """Every pair of places at which the two vectors hold the same number."""
    ordered, order = right.sort(stable=True)
    first = torch.searchsorted(ordered, left)
    counts = torch.searchsorted(ordered, left, right=True) - first
    owners = torch.repeat_interleave(counts)
    shifts = (first - (counts.cumsum(0) - counts))[owners]
    return owners, order[shifts + torch.arange(len(owners), device=owners.device)]
