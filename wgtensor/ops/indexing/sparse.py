"""The methods of a row-sparse gradient, and what optimizers and checkpoints need of one."""

from __future__ import annotations

from typing import TYPE_CHECKING

from wgtensor.cells.base import wrap
from wgtensor.core.value import Value
from wgtensor.dtypes import int64
from wgtensor.errors import error
from wgtensor.kernels.layout import Shape
from wgtensor.ops.arguments import TensorLike, index_of, tensor_of, value_of
from wgtensor.ops.declaration import op
from wgtensor.ops.indexing.masks import true_positions
from wgtensor.ops.inplace import PlannedScatter
from wgtensor.primitives import elementwise as ew
from wgtensor.primitives.indexing import PLAIN, Scatter, gather
from wgtensor.primitives.sparse import SparseRows, dense
from wgtensor.primitives.views import flat, narrow, reshape
from wgtensor.transforms.history import detached

if TYPE_CHECKING:
    from wgtensor.tensor import Tensor


def sparse_rows(input: TensorLike) -> SparseRows:
    value = detached(value_of(input))
    if not isinstance(value, SparseRows):
        raise error(TypeError, "needs a sparse gradient, not a dense tensor")
    return value


def from_rows(shape: Shape, ids: TensorLike, rows: TensorLike) -> Tensor:
    values = value_of(rows)
    return wrap(SparseRows(shape, reshape(index_of(ids), (values.shape[0], 1)), values))


def read_rows(table: Tensor, ids: Value) -> Tensor:
    return wrap(gather(table._value(), ids, 0))


def write_rows(table: Tensor, ids: Value, rows: Tensor) -> None:
    """For the ids of a coalesced gradient, which never collide."""
    PlannedScatter(table, Scatter("unique", 0, PLAIN), ids, rows._value(), table._shape).write()


def _used_rows(input: TensorLike) -> tuple[Value, Value]:
    sparse = sparse_rows(input).coalesced()
    count = true_positions(flat(ew.le(0, sparse.ids))).shape[0]
    return narrow(sparse.ids, 0, 0, count), narrow(sparse.rows, 0, 0, count)


@op(method=True, export=False)
def to_dense(input: TensorLike) -> Tensor:
    """A sparse gradient with its zeros filled in. Any other tensor is returned as it is.

    >>> table = wt.nn.Embedding(3, 1, sparse=True)
    >>> table(wt.tensor([2, 2])).sum().backward()
    >>> table.weight.grad.to_dense().tolist()
    [[0.0], [0.0], [2.0]]
    """
    x = tensor_of(input)
    return wrap(dense(detached(x._value()))) if x.is_sparse else x


@op(method=True, export=False)
def coalesce(input: TensorLike) -> Tensor:
    """A sparse gradient with the rows of each index added up. It does not wait for the device.

    >>> table = wt.nn.Embedding(3, 1, sparse=True)
    >>> table(wt.tensor([2, 2])).sum().backward()
    >>> table.weight.grad.coalesce().is_sparse
    True
    """
    return wrap(sparse_rows(input).coalesced())


@op(method=True, export=False)
def indices(input: TensorLike) -> Tensor:
    """The distinct rows that a sparse gradient has, in order, as a 1 x n tensor. It waits for n.

    >>> table = wt.nn.Embedding(3, 1, sparse=True)
    >>> table(wt.tensor([2, 0, 2])).sum().backward()
    >>> table.weight.grad.indices().tolist()
    [[0, 2]]
    """
    ids = _used_rows(input)[0]
    return wrap(ew.cast(reshape(ids, (1, ids.shape[0])), int64))


@op(method=True, export=False)
def values(input: TensorLike) -> Tensor:
    """A copy of the rows at a sparse gradient's `indices()`.

    >>> table = wt.nn.Embedding(3, 1, sparse=True)
    >>> table(wt.tensor([2, 0, 2])).sum().backward()
    >>> table.weight.grad.values().tolist()
    [[1.0], [2.0]]
    """
    return wrap(_used_rows(input)[1])
