"""Reading by an index tensor."""

from __future__ import annotations

from math import prod
from typing import TYPE_CHECKING

from wgtensor.cells.base import wrap
from wgtensor.core.value import Value
from wgtensor.errors import error
from wgtensor.kernels.layout import replaced, row_major
from wgtensor.ops.arguments import TensorLike, axis_of, index_of, value_of
from wgtensor.ops.declaration import op
from wgtensor.ops.indexing.checks import along, check_index, rule_for, unexpanded
from wgtensor.primitives import indexing
from wgtensor.primitives.elementwise import broadcast_shapes
from wgtensor.primitives.views import broadcast, flat, reshape, strided

if TYPE_CHECKING:
    from wgtensor.tensor import Tensor


def at_least_1d(x: Value) -> Value:
    return x if x.shape else flat(x)


def corner(x: Value, shape: tuple[int, ...]) -> Value:
    """The first elements along every axis."""
    return strided(x, row_major(x.shape)._replace(shape=shape))


def vector_index(index: TensorLike) -> Value:
    ids = index_of(index)
    if len(ids.shape) > 1:
        raise error(ValueError, f"the index must be a vector, not of shape {ids.shape}")
    return ids


def require_within(index: Value, other: Value, name: str, skip: int | None) -> None:
    sizes = enumerate(zip(index.shape, other.shape, strict=False))
    if len(index.shape) != len(other.shape) or any(a > b for axis, (a, b) in sizes if axis != skip):
        raise error(
            ValueError,
            f"an index of shape {index.shape} does not fit {name} of shape {other.shape}",
        )


@op(method=True)
def index_select(input: TensorLike, dim: int, index: TensorLike) -> Tensor:
    """The slices along `dim` that a vector of indices names.

    >>> wt.index_select(wt.tensor([5, 6, 7]), 0, [2, 0, 2]).tolist()
    [7, 5, 7]
    """
    x, ids = value_of(input), vector_index(index)
    rows, axis = at_least_1d(x), axis_of(dim, len(x.shape))
    if not x.shape and prod(ids.shape) != 1:
        raise error(ValueError, f"a 0-d tensor takes one index, not shape {ids.shape}")
    check_index(ids, rows.shape[axis], axis)
    result = indexing.gather(rows, along(ids, axis, len(rows.shape)), axis, rule_for())
    return wrap(result if x.shape else reshape(result, ()))


@op(method=True)
def gather(input: TensorLike, dim: int, index: TensorLike) -> Tensor:
    """For `dim=1`, `out[i][j] = input[i][index[i][j]]`.

    >>> wt.gather(wt.tensor([[1, 2], [3, 4]]), 1, [[0, 0], [1, 0]]).tolist()
    [[1, 1], [4, 3]]
    """
    x, given = value_of(input), index_of(index)
    rows, ids, axis = at_least_1d(x), at_least_1d(given), axis_of(dim, len(x.shape))
    if 0 in ids.shape:
        return wrap(strided(x, row_major(ids.shape)))
    require_within(ids, rows, "the input", axis)
    rows = corner(rows, replaced(ids.shape, axis, rows.shape[axis]))
    ids = unexpanded(ids, index, axis)
    check_index(ids, rows.shape[axis], axis)
    return wrap(reshape(indexing.gather(rows, ids, axis, rule_for()), given.shape))


@op(method=True)
def take(input: TensorLike, index: TensorLike) -> Tensor:
    """Index the elements in row-major order. Negative indices count from the end.

    >>> wt.take([[1, 2], [3, 4]], [2, -1])
    tensor([3, 4])
    """
    x, ids = at_least_1d(value_of(input)), index_of(index)
    check_index(ids, prod(x.shape), None, wraps=True)
    taken = indexing.gather(x, flat(ids), 0, rule_for(wraps=True), span=len(x.shape))
    return wrap(reshape(taken, ids.shape))


@op(method=True)
def take_along_dim(input: TensorLike, indices: TensorLike, dim: int | None = None) -> Tensor:
    """Like `gather`, but the other dims broadcast, and negative indices count from the end.

    >>> wt.take_along_dim([[1, 2], [3, 4]], [[-1], [0]], 1).tolist()
    [[2], [3]]
    """
    if dim is None:
        return take(input, wrap(flat(index_of(indices))))
    x, given = value_of(input), index_of(indices)
    if len(x.shape) != len(given.shape):
        raise error(ValueError, f"shapes {x.shape} and {given.shape} differ in rank")
    rows, ids, axis = at_least_1d(x), at_least_1d(given), axis_of(dim, len(x.shape))
    shape = broadcast_shapes(rows.shape, replaced(ids.shape, axis, 1))
    ids = unexpanded(ids, indices, axis)
    check_index(ids, shape[axis], axis, wraps=True)
    taken = indexing.gather(broadcast(rows, shape), ids, axis, rule_for(wraps=True))
    return wrap(taken if x.shape else reshape(taken, ()))
