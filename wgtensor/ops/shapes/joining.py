"""Joining several tensors."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from wgtensor.cells.base import require_rank, wrap
from wgtensor.core.value import Value
from wgtensor.errors import error
from wgtensor.kernels.layout import replaced, without
from wgtensor.ops.arguments import (
    TensorLike,
    axis_of,
    one_of,
    promoted,
    tensor_of,
)
from wgtensor.ops.declaration import op
from wgtensor.primitives import views
from wgtensor.symbols import shortcuts
from wgtensor.transforms.history import ignoring

if TYPE_CHECKING:
    from wgtensor.tensor import Tensor


def _pieces(tensors: Sequence[TensorLike]) -> list[Value]:
    if not isinstance(tensors, Sequence):
        raise error(TypeError, f"needs a sequence of tensors, not {type(tensors).__name__}")
    if not tensors:
        raise error(ValueError, "needs at least one tensor")
    return promoted(*tensors)


def _require_alike(pieces: Sequence[Value], axis: int) -> None:
    first = pieces[0].shape
    for piece in pieces:
        if len(piece.shape) != len(first) or without(piece.shape, axis) != without(first, axis):
            raise error(ValueError, f"shapes {first} and {piece.shape} differ outside dim {axis}")


@op()
@shortcuts
def cat(tensors: Sequence[TensorLike], dim: int = 0) -> Tensor:
    """Join tensors along an existing dim.

    >>> wt.cat([wt.zeros(1), wt.ones(2)])
    tensor([0., 1., 1.])
    """
    given = _pieces(tensors)
    pieces = [piece for piece in given if piece.shape != (0,)]  # PyTorch lets these join anything.
    if not pieces:
        return wrap(ignoring(*given))
    first = pieces[0].shape
    if not first:
        raise error(ValueError, "cannot join 0-d tensors; use stack")
    axis = axis_of(dim, len(first))
    _require_alike(pieces, axis)
    empty = [piece for piece in given if piece.shape == (0,)]
    return wrap(ignoring(views.concatenate(pieces, axis), *empty))


@op()
def concat(tensors: Sequence[TensorLike], dim: int = 0) -> Tensor:
    """Another name for `cat`.

    >>> wt.concat([wt.zeros(1), wt.ones(2)])
    tensor([0., 1., 1.])
    """
    return cat(tensors, dim)


@op()
def concatenate(tensors: Sequence[TensorLike], dim: int = 0) -> Tensor:
    """Another name for `cat`.

    >>> wt.concatenate([wt.zeros(1), wt.ones(2)])
    tensor([0., 1., 1.])
    """
    return cat(tensors, dim)


@op()
def stack(tensors: Sequence[TensorLike], dim: int = 0) -> Tensor:
    """Join tensors of one shape along a new dim.

    >>> wt.stack([wt.zeros(3), wt.ones(3)], 1).shape
    (3, 2)
    """
    pieces = _pieces(tensors)
    first = pieces[0].shape
    require_rank(len(first) + 1)
    axis = axis_of(dim, len(first) + 1)
    for piece in pieces:
        if piece.shape != first:
            raise error(ValueError, f"shapes {first} and {piece.shape} differ")
    return wrap(views.concatenate([views.unsqueeze(piece, axis) for piece in pieces], axis))


def _with_rank(x: Value, rank: int) -> Tensor:
    return wrap(views.reshape(x, (1,) * (rank - len(x.shape)) + x.shape))


@op()
def hstack(tensors: Sequence[TensorLike]) -> Tensor:
    """Join along dim 1, or vectors end to end.

    >>> wt.hstack([wt.zeros(2, 1), wt.ones(2, 3)]).shape
    (2, 4)
    """
    pieces = [_with_rank(piece, 1) for piece in _pieces(tensors)]
    return cat(pieces, 0 if pieces[0].ndim == 1 else 1)


@op()
def vstack(tensors: Sequence[TensorLike]) -> Tensor:
    """Join along dim 0, where a vector counts as one row.

    >>> wt.vstack([wt.zeros(3), wt.ones(2, 3)]).shape
    (3, 3)
    """
    return cat([_with_rank(piece, 2) for piece in _pieces(tensors)])


@op()
def column_stack(tensors: Sequence[TensorLike]) -> Tensor:
    """Join along dim 1, where a vector counts as one column.

    >>> wt.column_stack([[1, 2], [3, 4]]).tolist()
    [[1, 3], [2, 4]]
    """
    pieces = [_with_rank(piece, 1) for piece in _pieces(tensors)]
    return cat([piece.unsqueeze(1) if piece.ndim == 1 else piece for piece in pieces], 1)


@op()
def meshgrid(*tensors: TensorLike, indexing: str = "ij") -> tuple[Tensor, ...]:
    """Views that repeat each vector along the others' dims. "xy" swaps the first two dims.

    >>> [grid.tolist() for grid in wt.meshgrid(wt.arange(2), wt.arange(3))]
    [[[0, 0, 0], [1, 1, 1]], [[0, 1, 2], [0, 1, 2]]]
    """
    one_of(indexing, "indexing", ("ij", "xy"))
    listed = len(tensors) == 1 and isinstance(tensors[0], (list, tuple))
    given: Any = tensors[0] if listed else tensors
    vectors = [tensor_of(each) for each in given]
    if not vectors or any(each.ndim > 1 for each in vectors):
        raise error(ValueError, f"needs vectors, not shapes {[each._shape for each in vectors]}")
    if any(each.dtype is not vectors[0].dtype for each in vectors):
        raise error(TypeError, f"needs one dtype, not {[each.dtype.name for each in vectors]}")
    shape, ones = [each.numel() for each in vectors], (1,) * len(vectors)
    grids = [
        each.reshape(replaced(ones, axis, shape[axis])).expand(shape)
        for axis, each in enumerate(vectors)
    ]
    swapped = indexing == "xy" and len(grids) > 1
    return tuple(grid.transpose(0, 1) if swapped else grid for grid in grids)
