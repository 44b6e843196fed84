"""The eigenvalues of real symmetric tridiagonal matrices, by divide and conquer.

A matrix is cut into equal small blocks, which Jacobi's method solves. Each level then joins them in
pairs, all at once, with a secular equation for the values and a matrix product for the vectors.
"""

from __future__ import annotations

from wgtensor.core.value import Typed, Value
from wgtensor.kernels import eigenvalues
from wgtensor.kernels.elementwise import packed
from wgtensor.kernels.layout import row_major
from wgtensor.primitives import elementwise as ew
from wgtensor.primitives.matmul import matmul
from wgtensor.primitives.orthogonal.common import (
    as_column,
    as_row,
    columns,
    expression,
    largest_of,
    rows,
    scaled_down,
    scaled_up,
)
from wgtensor.primitives.reductions import reduce
from wgtensor.primitives.triangular import depths
from wgtensor.primitives.views import iota, reshape, resized, roll, strided

LARGEST_LEAF = 8
# The diagonal of the rows that fill the last blocks. No eigenvalue of a scaled matrix reaches it,
# so theirs come last.
FILLER = 4


def leaves_of(size: int) -> tuple[int, int]:
    """The number of blocks, a power of two, and the rows in each."""
    count = 1
    while count * LARGEST_LEAF < size:
        count *= 2
    return count, -(-size // count)


def scratch_for(size: int, a: Typed) -> int:
    count, leaf = leaves_of(size)
    return (count * leaf) ** 2 * a.dtype.real.itemsize


def solve_tridiagonal(
    diagonal: Value, beside: Value, first: int, has_vectors: bool
) -> tuple[Value, Value, Value]:
    """The rising eigenvalues from the `first` on, their vectors if it has any, and `info`.

    The matrices must be finite, and larger than a leaf.
    """
    (batch, size), (count, leaf) = diagonal.shape, leaves_of(diagonal.shape[1])
    largest = ew.maximum(largest_of(diagonal), largest_of(beside))
    diagonal = resized(scaled_down(largest, diagonal), -1, count * leaf, FILLER)
    couplings = packed(expression(resized(scaled_down(largest, beside), -1, count * leaf)))
    leaves = _torn_apart(diagonal, couplings, (batch * count, leaf))
    values, found, info = eigenvalues.jacobi(expression(leaves), True, has_vectors=True)
    vectors: Value = found
    while (halves := values.shape[0]) > batch:
        span, is_last = values.shape[1], halves == 2 * batch
        has_mixes = has_vectors or not is_last
        if not has_vectors:  # The next level reads only the first row and the last.
            edges = row_major(vectors.shape).narrow(1, 0, 2, vectors.shape[1] - 1)
            vectors = strided(vectors, edges)
        own = expression(vectors)
        values, mixes = eigenvalues.merge_halves(values, own, couplings, info, has_mixes)
        if has_mixes:
            wanted = reshape(mixes, (halves, span, 2 * span))
            vectors = matmul(vectors, columns(wanted, first, size - first) if is_last else wanted)
            vectors = reshape(vectors, (halves // 2, 2 * vectors.shape[1], vectors.shape[2]))
    return (
        scaled_up(largest, columns(values, first, size - first)),
        rows(vectors, 0, size * has_vectors),
        reduce("maximum", reshape(info, (batch, count)), (1,)),
    )


def _torn_apart(diagonal: Value, couplings: Value, shape: tuple[int, int]) -> Value:
    """The blocks' lower triangles. The term that joins two is taken off their nearest corners."""
    place, last = iota(shape, 1), shape[1] - 1
    before, after = reshape(roll(couplings, 1, 1), shape), reshape(couplings, shape)
    cut = ew.where(ew.eq(place, 0), before, ew.where(ew.eq(place, last), after, 0))
    own = ew.sub(reshape(diagonal, shape), ew.absolute(cut))
    depth = depths((shape[1], shape[1]))
    return ew.where(ew.eq(depth, 0), as_column(own), ew.where(ew.eq(depth, 1), as_row(after), 0))
