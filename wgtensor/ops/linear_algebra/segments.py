"""Matrix products for consecutive runs of rows."""

from __future__ import annotations

from typing import TYPE_CHECKING

from wgtensor.cells.base import wrap
from wgtensor.dtypes import bool_
from wgtensor.errors import error
from wgtensor.ops.arguments import TensorLike, index_of, shape_of, source_for, value_of
from wgtensor.ops.declaration import op
from wgtensor.ops.indexing.ragged import check_offsets
from wgtensor.primitives.segment_products import Tiles, segment_products

if TYPE_CHECKING:
    from wgtensor.tensor import Tensor


@op()
def segment_matmul(
    inputs: TensorLike, ptr: TensorLike, other: TensorLike, bias: TensorLike | None = None
) -> Tensor:
    """`inputs[ptr[i]:ptr[i + 1]] @ other[i] + bias[i]` for each `i`, as in pyg-lib.

    A row that lies in no segment gives zeros. The host does not wait for `ptr`.

    >>> wt.segment_matmul([[1, 2], [3, 4], [5, 6]], [0, 1, 3], [[[1], [0]], [[0], [10]]]).tolist()
    [[1], [40], [60]]
    """
    x, offsets = value_of(inputs), index_of(ptr)
    matrices = source_for(other, x.dtype, "the matrices")
    biases = None if bias is None else source_for(bias, x.dtype, "the bias")
    if x.dtype is bool_:
        raise error(TypeError, "needs numbers, not bool")
    if len(x.shape) != 2 or len(matrices.shape) != 3 or x.shape[1] != matrices.shape[1]:
        shapes = f"{x.shape} and {matrices.shape}"
        raise error(ValueError, f"needs shapes (rows, k) and (segments, k, n), not {shapes}")
    segments, _, width = matrices.shape
    if offsets.shape != (segments + 1,):
        wanted = f"{segments + 1} offsets for {segments} matrices"
        raise error(ValueError, f"ptr must have {wanted}, not shape {offsets.shape}")
    if biases is not None and biases.shape != (segments, width):
        raise error(ValueError, f"bias must have shape {(segments, width)}, not {biases.shape}")
    check_offsets(offsets, x.shape[0])
    tiles = Tiles.of(offsets, x.shape[0])
    shape_of((tiles.rows.shape[0], max(x.shape[1], width)))
    return wrap(segment_products(x, matrices, biases, tiles))
