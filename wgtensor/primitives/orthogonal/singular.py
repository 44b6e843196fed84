"""The singular value decomposition."""

from __future__ import annotations

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from typing import Any

from wgtensor.core.primitive import bind, output
from wgtensor.core.value import Spec, Typed, Value
from wgtensor.dtypes import int32
from wgtensor.kernels import eigenvalues, householder
from wgtensor.kernels.array import constant
from wgtensor.kernels.layout import row_major
from wgtensor.primitives import elementwise as ew
from wgtensor.primitives.matmul import matmul, transposed
from wgtensor.primitives.orthogonal.common import (
    Decomposition,
    as_column,
    as_row,
    check_phase,
    columns,
    expression,
    largest_of,
    over_gaps,
    require_at_most,
    rows,
    scaled_down,
    scaled_up,
    unless_finite,
    with_diagonal,
)
from wgtensor.primitives.orthogonal.qr import orthonormalised, reflected
from wgtensor.primitives.orthogonal.tridiagonal import scratch_for, solve_tridiagonal
from wgtensor.primitives.triangular import adjoint, diagonal, identity, on_diagonal, triangle
from wgtensor.primitives.views import concatenate, narrow, permute, reshape, resized, strided, zeros


@dataclass(slots=True, unsafe_hash=True)
class SVD(Decomposition):
    """`info` and the values, and then `U` and `Vᴴ` if it has vectors."""

    has_vectors: bool
    is_full: bool = False

    def specs(self, a: Typed) -> Sequence[Spec]:
        *batch, m, n = a.shape
        k = min(m, n)
        require_at_most(a, k, eigenvalues.SECULAR_SIZE // 2, "singular values")
        require_at_most(a, max(m, n), householder.LONGEST_LINE, "rows or columns")
        specs = [Spec(tuple(batch), int32), Spec((*batch, k), a.dtype.real)]
        shapes = [(m, m), (n, n)] if self.is_full else [(m, k), (k, n)]
        return specs + [Spec((*batch, *own), a.dtype) for own in shapes if self.has_vectors]

    def scratch(self, a: Typed) -> int:
        k, long = sorted(a.shape[-2:])
        if long <= eigenvalues.JACOBI_SIZE:
            return long * (long + k) * a.dtype.itemsize
        return max(max(long, 2 * k) * k * a.dtype.itemsize, scratch_for(2 * k, a))

    def factors(self, a: Value) -> Sequence[Value]:
        _, m, n = a.shape
        if m < n:
            info, values, *vectors = self.factors(transposed(a))
            return [info, values, *map(transposed, reversed(vectors))]
        if m <= eigenvalues.JACOBI_SIZE:
            return self._of_small(a)
        largest = largest_of(a)
        a = scaled_down(largest, a)
        info, values, *vectors = self._of_tall(a) if m > n else self._of_square(a)
        return [unless_finite(largest, info), scaled_up(largest, values), *vectors]

    def _of_small(self, a: Value) -> Sequence[Value]:
        _, m, n = a.shape
        values, both, info = eigenvalues.jacobi(expression(a), False, self.has_vectors)
        if not self.has_vectors:
            return [info, values]
        u = orthonormalised(rows(both, 0, m), m if self.is_full else n)
        return [info, values, u, adjoint(rows(both, m, n))]

    def _of_tall(self, a: Value) -> Sequence[Value]:
        batch, m, n = a.shape
        packed, tau = householder.triangular(expression(a))
        r = triangle(rows(packed, 0, n), upper=True)
        found = list(self._of_small(r) if n <= eigenvalues.JACOBI_SIZE else self._of_square(r))
        if self.has_vectors:
            u = found[2]
            if self.is_full:
                rest = columns(identity((batch, m, m), a.dtype), n, m - n)
                u = concatenate([resized(u, -2, m), rest], 2)
            found[2] = reflected(packed, tau, u)
        return found

    def _of_square(self, a: Value) -> Sequence[Value]:
        """A bidiagonal matrix's singular values are the larger half of the eigenvalues of a
        tridiagonal one, which has its elements in turn beside a diagonal of zeros. Each eigenvector
        has a right and a left singular vector in turn."""
        batch, n, _ = a.shape
        packed, taus = householder.bidiagonal(expression(a))
        lines = [diagonal(packed), resized(diagonal(columns(packed, 1, n - 1)), -1, n)]
        in_turn = concatenate([as_column(ew.real(line)) for line in lines], 2)
        beside = columns(reshape(in_turn, (batch, 2 * n)), 0, 2 * n - 1)
        nothing = constant(0, beside.dtype, (batch, 2 * n))
        values, vectors, info = solve_tridiagonal(nothing, beside, n, self.has_vectors)
        values = ew.maximum(_reversed(values), 0)
        if not self.has_vectors:
            return [info, values]
        # A value near 0 mixes with its negative, which spoils the halves' orthogonality. Restoring
        # it changes a vector by about eps over its value, so the product changes only by eps.
        halves = permute(reshape(_reversed(vectors), (batch, n, 2, n)), (2, 0, 1, 3))
        both = ew.cast(orthonormalised(reshape(halves, (2 * batch, n, n)), n), a.dtype)
        u = reflected(packed, columns(taus, 0, n), narrow(both, 0, batch, batch))
        v = reflected(
            transposed(packed), columns(taus, n, n - 1), narrow(both, 0, 0, batch), skip=1
        )
        return [info, values, u, transposed(v)]

    def saves(self, position: int) -> Collection[int]:
        return (output(1), output(2), output(3)) if self.has_vectors else (0,)

    def gradients(self, wanted: Any, gs: Any, outs: Any, a: Any) -> Sequence[Value | None]:
        """As in PyTorch, the vectors that only a full decomposition has take no part."""
        (m, n), k = a.shape[-2:], min(a.shape[-2:])
        _, s, u, vh = outs if self.has_vectors else bind(SVD(True), a)
        u, vh = columns(u, 0, k), rows(vh, 0, k)
        if all(g is None for g in gs[2:]):
            return [matmul(ew.mul(u, as_row(gs[1], u)), vh)]
        gu = zeros(u) if gs[2] is None else columns(gs[2], 0, k)
        gvh = zeros(vh) if gs[3] is None else rows(gs[3], 0, k)
        left, right = matmul(adjoint(u), gu), matmul(vh, adjoint(gvh))
        together, opposed = ew.add(left, right), ew.sub(left, right)
        check_phase(together)
        sums = ew.add(as_row(s), as_column(s))
        sums = ew.where(ew.logical_and(on_diagonal(sums.shape), ew.eq(sums, 0)), 1, sums)
        inner = ew.add(
            over_gaps(_skew(together), s), ew.div(_skew(opposed), ew.cast(sums, u.dtype))
        )
        inner = with_diagonal(inner, gs[1])
        if m < n and gs[3] is not None:
            outside = ew.div(ew.sub(gvh, matmul(adjoint(right), vh)), as_column(s, u))
            return [matmul(u, ew.add(matmul(inner, vh), outside))]
        inner = matmul(u, inner)
        if m > n and gs[2] is not None:
            inner = ew.add(inner, ew.div(ew.sub(gu, matmul(u, left)), as_row(s, u)))
        return [matmul(inner, vh)]


def _reversed(x: Value) -> Value:
    return strided(x, row_major(x.shape).flip(len(x.shape) - 1))


def _skew(x: Value) -> Value:
    return ew.mul(ew.sub(x, adjoint(x)), 0.5)
