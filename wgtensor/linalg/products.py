"""Products, and the diagonal, as `linalg` spells them."""

from __future__ import annotations

from collections.abc import Sequence
from itertools import pairwise

from wgtensor import ops
from wgtensor.cells.base import wrap
from wgtensor.compiler import fuse
from wgtensor.errors import error, named
from wgtensor.ops.arguments import TensorLike, source_for, tensor_of
from wgtensor.ops.declaration import with_numpy_spellings
from wgtensor.ops.halves import in_float32
from wgtensor.primitives import elementwise as ew
from wgtensor.tensor import Tensor


@named
def matmul(input: TensorLike, other: TensorLike) -> Tensor:
    """The same as `wt.matmul`.

    >>> wt.linalg.matmul([[1, 2]], [10, 1]).tolist()
    [12]
    """
    return ops.matmul(input, other)


@named
def diagonal(A: TensorLike, *, offset: int = 0, dim1: int = -2, dim2: int = -1) -> Tensor:
    """`wt.diagonal`, by default of the last two dims.

    >>> wt.linalg.diagonal([[[1, 2], [3, 4]]]).tolist()
    [[1, 4]]
    """
    return ops.diagonal(A, offset, dim1, dim2)


@named
@with_numpy_spellings
def vecdot(x: TensorLike, y: TensorLike, *, dim: int = -1) -> Tensor:
    """The sum of `conj(x) * y` along `dim`, after broadcasting.

    >>> wt.linalg.vecdot([[1.0, 2.0], [3.0, 4.0]], [10.0, 1.0]).tolist()
    [12.0, 34.0]
    """
    first = tensor_of(x)
    return _vecdot(first, wrap(source_for(y, first.dtype, "y")), dim)


@fuse
@in_float32
def _vecdot(x: Tensor, y: Tensor, dim: int) -> Tensor:
    return (wrap(ew.conj(x._value())) * y).sum(dim, dtype=x.dtype)


@named
def multi_dot(tensors: Sequence[TensorLike]) -> Tensor:
    """The product of two or more matrices, in the cheapest order. Either end may be a vector.

    >>> wt.linalg.multi_dot([wt.ones(2), wt.ones(2, 3), wt.ones(3, 2)]).tolist()
    [6.0, 6.0]
    """
    chain = [tensor_of(x) for x in tensors]
    if len(chain) < 2:
        raise error(ValueError, f"needs at least 2 tensors, not {len(chain)}")
    given, shape = [x._shape for x in chain], chain[0]._shape[:-1] + chain[-1]._shape[1:]
    chain[0] = chain[0].unsqueeze(0) if chain[0].ndim == 1 else chain[0]
    chain[-1] = chain[-1].unsqueeze(1) if chain[-1].ndim == 1 else chain[-1]
    if any(x.ndim != 2 for x in chain) or any(a.size(1) != b.size(0) for a, b in pairwise(chain)):
        raise error(ValueError, f"shapes {given} are no chain of matrices")
    cuts = _cheapest_cuts([chain[0].size(0), *[x.size(1) for x in chain]])

    def product(start: int, end: int) -> Tensor:
        if end - start == 1:
            return chain[start]
        return product(start, cuts[start, end]) @ product(cuts[start, end], end)

    return product(0, len(chain)).reshape(shape)


def _cheapest_cuts(sizes: Sequence[int]) -> dict[tuple[int, int], int]:
    """For each run of the chain, where its last product joins two shorter ones."""
    costs, cuts = {(n, n + 1): 0 for n in range(len(sizes) - 1)}, {}
    for length in range(2, len(sizes)):
        for start, end in enumerate(range(length, len(sizes))):
            costs[start, end], cuts[start, end] = min(
                (costs[start, cut] + costs[cut, end] + sizes[start] * sizes[cut] * sizes[end], cut)
                for cut in range(start + 1, end)
            )
    return cuts
