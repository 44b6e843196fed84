"""Eigenvalues and eigenvectors. The results are `info`, the values, and the vectors if wanted."""

from __future__ import annotations

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from typing import Any

from wgtensor.core.primitive import bind, output
from wgtensor.core.value import Spec, Typed, Value
from wgtensor.dtypes import DType, int32
from wgtensor.kernels import eigenvalues, householder
from wgtensor.primitives import elementwise as ew
from wgtensor.primitives.elimination import factor_lu, solve
from wgtensor.primitives.matmul import matmul
from wgtensor.primitives.orthogonal.common import (
    Decomposition,
    as_row,
    check_phase,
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
from wgtensor.primitives.orthogonal.qr import reflected
from wgtensor.primitives.orthogonal.tridiagonal import scratch_for, solve_tridiagonal
from wgtensor.primitives.triangular import adjoint, depths, diagonal
from wgtensor.primitives.views import iota, zeros


@dataclass(slots=True, unsafe_hash=True)
class _Eigen(Decomposition):
    has_vectors: bool

    def _specs(self, a: Typed, of_values: DType, of_vectors: DType) -> Sequence[Spec]:
        specs = [Spec(a.shape[:-2], int32), Spec(a.shape[:-1], of_values)]
        return [*specs, Spec(a.shape, of_vectors)] if self.has_vectors else specs

    def saves(self, position: int) -> Collection[int]:
        return (output(1), output(2)) if self.has_vectors else (0,)

    def _saved(self, outs: Sequence[Value], a: Value) -> Sequence[Value]:
        """The values and the vectors, which are found only now if nothing else wanted them."""
        return (outs if self.has_vectors else bind(type(self)(True), a))[1:]


@dataclass(slots=True, unsafe_hash=True)
class HermitianEigen(_Eigen):
    """It reads the lower triangle. As in PyTorch, the gradient is Hermitian."""

    def specs(self, a: Typed) -> Sequence[Spec]:
        require_at_most(a, a.shape[-1], eigenvalues.SECULAR_SIZE, "rows")
        return self._specs(a, a.dtype.real, a.dtype)

    def scratch(self, a: Typed) -> int:
        n = a.shape[-1]
        copies = 2 if n <= eigenvalues.JACOBI_SIZE else 1
        return max(copies * n * n * a.dtype.itemsize, scratch_for(n, a))

    def factors(self, a: Value) -> Sequence[Value]:
        values: Value
        vectors: Value
        info: Value
        if a.shape[-1] <= eigenvalues.JACOBI_SIZE:
            values, vectors, info = eigenvalues.jacobi(expression(a), True, self.has_vectors)
            return [info, values, vectors] if self.has_vectors else [info, values]
        depth = depths(a.shape)
        upper = ew.where(ew.eq(depth, 0), ew.cast(ew.real(a), a.dtype), adjoint(a))
        whole = ew.where(ew.lt(0, depth), a, upper)
        largest = largest_of(whole)
        packed, tau = householder.hessenberg(expression(scaled_down(largest, whole)), True)
        beside = ew.real(diagonal(rows(packed, 1, a.shape[-1] - 1)))
        own = ew.real(diagonal(packed))
        values, vectors, info = solve_tridiagonal(own, beside, 0, self.has_vectors)
        found = [unless_finite(largest, info), scaled_up(largest, values)]
        if self.has_vectors:
            found.append(reflected(packed, tau, ew.cast(vectors, a.dtype), skip=1))
        return found

    def gradients(self, wanted: Any, gs: Any, outs: Any, a: Any) -> Sequence[Value | None]:
        values, v = self._saved(outs, a)
        if not self.has_vectors or gs[2] is None:
            return [matmul(ew.mul(v, as_row(gs[1], v)), adjoint(v))]
        projected = matmul(adjoint(v), gs[2])
        check_phase(projected)
        inner = over_gaps(ew.mul(ew.sub(projected, adjoint(projected)), 0.5), values)
        return [matmul(matmul(v, with_diagonal(inner, gs[1])), adjoint(v))]


@dataclass(slots=True, unsafe_hash=True)
class GeneralEigen(_Eigen):
    def specs(self, a: Typed) -> Sequence[Spec]:
        require_at_most(a, a.shape[-1], eigenvalues.SCHUR_SIZE, "rows")
        return self._specs(a, a.dtype.to_complex(), a.dtype.to_complex())

    def scratch(self, a: Typed) -> int:
        return max(2 * a.shape[-1] ** 2, 8) * a.dtype.to_complex().itemsize

    def factors(self, a: Value) -> Sequence[Value]:
        n, is_real = a.shape[-1], not a.dtype.is_complex
        both = eigenvalues.balanced(expression(a), self.has_vectors)
        largest, is_basis = largest_of(rows(both, 0, n)), ew.le(n, iota(both.shape, 1))
        scaled = ew.where(is_basis, both, scaled_down(largest, both))
        packed = householder.hessenberg(expression(scaled), False)[0]
        is_kept = ew.logical_or(is_basis, ew.le(depths(both.shape), 1))
        start = ew.cast(ew.where(is_kept, packed, 0), a.dtype.to_complex())
        form, info = eigenvalues.schur(expression(start), is_real)
        found = [unless_finite(largest, info), scaled_up(largest, diagonal(form))]
        return [*found, eigenvalues.schur_vectors(form, is_real)] if self.has_vectors else found

    def gradients(self, wanted: Any, gs: Any, outs: Any, a: Any) -> Sequence[Value | None]:
        values, v = self._saved(outs, a)
        inner, vh = zeros(v), adjoint(v)
        if self.has_vectors and gs[2] is not None:
            projected = matmul(vh, gs[2])
            check_phase(projected)
            # Each vector keeps its length, so the part of its gradient along it has no effect.
            along = ew.mul(matmul(vh, v), as_row(ew.real(diagonal(projected)), v))
            inner = over_gaps(ew.sub(projected, along), ew.conj(values))
        lu, pivots, _ = factor_lu(vh)
        g = solve(vh, lu, pivots, matmul(with_diagonal(inner, gs[1]), vh))
        return [g if a.dtype.is_complex else ew.real(g)]
