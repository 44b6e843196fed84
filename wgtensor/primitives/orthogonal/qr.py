"""QR, and products of Householder reflections.

A column's scale changes only that column of `R`, so each has a lift of its own. float64 needs that
too, since a reflection takes denormals for zeros.
"""

from __future__ import annotations

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from typing import Any

from wgtensor.core.primitive import bind, output
from wgtensor.core.value import Spec, Typed, Value
from wgtensor.dtypes import float32
from wgtensor.errors import error
from wgtensor.kernels import householder
from wgtensor.primitives import elementwise as ew
from wgtensor.primitives.lifting import column_lifts, lifted, lowered
from wgtensor.primitives.matmul import matmul
from wgtensor.primitives.orthogonal.common import (
    Decomposition,
    as_column,
    as_row,
    columns,
    expression,
    require_at_most,
    rows,
)
from wgtensor.primitives.triangular import (
    adjoint,
    depths,
    diagonal,
    identity,
    on_diagonal,
    over_adjoint,
    solve_triangular,
    triangle,
    upper_lifted,
)
from wgtensor.primitives.views import concatenate, resized, zeros

FEW_ROWS = 16
SHORT_SUM = 8  # Terms, whose rounding errors cannot add up to much.


def reflected(packed: Value, tau: Value, x: Value, undoes: bool = False, skip: int = 0) -> Value:
    """`Q x`, or `Qᴴ x` if it `undoes`, for the reflections below the `skip`th subdiagonal.

    Rows that `x` lacks count as zeros. With the vectors as the columns of `V`, the reflections'
    product is `I - V (I + tau U)⁻¹ tau Vᴴ`, where `U` is the strict upper triangle of `VᴴV`.
    """
    whole = resized(x, -2, packed.shape[-2])
    if not tau.shape[-1]:
        return whole
    packed = columns(packed, 0, tau.shape[-1])
    depth = depths(packed.shape)
    v = ew.where(ew.lt(skip, depth), packed, ew.cast(ew.eq(depth, skip), packed.dtype))
    factors = as_column(ew.conj(tau) if undoes else tau)
    overlaps = ew.mul(factors, _overlaps(v))
    shares = ew.mul(factors, matmul(adjoint(rows(v, 0, x.shape[-2])), x))
    return ew.sub(whole, matmul(v, solve_triangular(overlaps, shares, not undoes, is_unit=True)))


def _overlaps(v: Value) -> Value:
    """`VᴴV`, on which the product's orthogonality depends.

    A long sum of equal terms, as a matrix of ones gives, rounds the same way at each step. So `V`
    is split into its leading digits, whose products add up exactly, and a small rest.
    """
    if v.shape[-2] <= SHORT_SUM:
        return matmul(adjoint(v), v)
    unit = 2.0**11 if v.dtype.real is float32 else 2.0**25
    parts = [ew.real(v), ew.imag(v)] if v.dtype.is_complex else [v]
    parts = [ew.mul(ew.apply("round", ew.mul(part, unit)), 1 / unit) for part in parts]
    leading = ew.make_complex(*parts) if v.dtype.is_complex else parts[0]
    mixed = matmul(adjoint(ew.mul(ew.add(v, leading), 0.5)), ew.sub(v, leading))
    return ew.add(matmul(adjoint(leading), leading), ew.add(mixed, adjoint(mixed)))


def product_of_reflections(packed: Value, tau: Value, count: int) -> Value:
    """Its first `count` columns."""
    start = identity((*packed.shape[:-2], count, count), packed.dtype)
    return reflected(packed, tau, start)


def _with_basis(a: Value, count: int) -> tuple[Value, Value]:
    """`R` above the reflections' vectors, and the first `count` columns of `Q`."""
    batch, m, n = a.shape
    if m > FEW_ROWS:
        packed, tau = householder.triangular(expression(a))
        return packed, product_of_reflections(packed, tau, count)
    # The same dispatch turns an identity beside a small matrix into the adjoint of Q.
    both = concatenate([a, identity((batch, m, m), a.dtype)], 2)
    both = householder.triangular(expression(both), min(m, n))[0]
    return columns(both, 0, n), adjoint(rows(columns(both, n, m), 0, count))


def orthonormalised(x: Value, count: int) -> Value:
    """`count` orthonormal columns, of which the first are along those of `x` as far as can be.

    Each is made orthogonal to those before it, so the most accurate should come first.
    """
    packed, q = _with_basis(x, count)
    is_flipped = ew.lt(resized(ew.real(diagonal(packed)), -1, count), 0)
    return ew.where(as_row(is_flipped), ew.neg(q), q)


def require_short_lines(a: Typed) -> None:
    require_at_most(a, a.shape[-2], householder.LONGEST_LINE, "rows")


@dataclass(slots=True, unsafe_hash=True)
class Reflections(Decomposition):
    """LAPACK's geqrf: `R` with the reflections' vectors below it, and their factors."""

    def specs(self, a: Typed) -> Sequence[Spec]:
        require_short_lines(a)
        return [Spec(a.shape, a.dtype), Spec((*a.shape[:-2], min(a.shape[-2:])), a.dtype)]

    def factors(self, a: Value) -> Sequence[Value]:
        twos = column_lifts(a)
        packed, tau = householder.triangular(expression(lifted(a, twos)))
        return upper_lifted(packed, ew.neg(twos)), tau

    def gradients(self, *_: Any, **__: Any) -> Sequence[Value | None]:
        raise error(NotImplementedError, "geqrf has no gradient; linalg.qr has one")


@dataclass(slots=True, unsafe_hash=True)
class QR(Decomposition):
    """`R`, and then `Q` unless the mode is "r"."""

    mode: str

    def specs(self, a: Typed) -> Sequence[Spec]:
        require_short_lines(a)
        *batch, m, n = a.shape
        inner = m if self.mode == "complete" else min(m, n)
        both = [Spec((*batch, inner, n), a.dtype), Spec((*batch, m, inner), a.dtype)]
        return both[: 1 if self.mode == "r" else 2]

    def scratch(self, a: Typed) -> int:
        m, n = a.shape[-2:]
        return m * (n + m if m <= FEW_ROWS else n) * a.dtype.itemsize

    def factors(self, a: Value) -> Sequence[Value]:
        inner, twos = self.specs(a)[0].shape[1], column_lifts(a)
        packed: Value
        if self.mode == "r":
            packed, q = householder.triangular(expression(lifted(a, twos)))[0], None
        else:
            packed, q = _with_basis(lifted(a, twos), inner)
        r = lowered(triangle(rows(packed, 0, inner), upper=True), twos)
        return [r] if q is None else [r, q]

    def saves(self, position: int) -> Collection[int]:
        return (0,) if self.mode == "r" else (output(0), output(1))

    def gradients(self, wanted: Any, gs: Any, outs: Any, a: Any) -> Sequence[Value | None]:
        m, n = a.shape[-2:]
        if self.mode == "complete" and m > n:
            problem = "the complete QR of a tall matrix is not unique, so it has no gradient"
            raise error(RuntimeError, problem)
        r, q = bind(QR("reduced"), a) if self.mode == "r" else outs
        gr, gq = (zeros(x) if g is None else g for g, x in zip((*gs, None), (r, q)))
        mixed = ew.sub(matmul(gr, adjoint(r)), matmul(adjoint(q), gq))
        is_own = on_diagonal(mixed.shape)
        real_part = ew.cast(ew.real(mixed), mixed.dtype)
        if m >= n:
            upper = triangle(mixed, upper=True, is_strict=True)
            hermitian = ew.where(is_own, real_part, ew.add(upper, adjoint(upper)))
            return [over_adjoint(ew.add(matmul(q, hermitian), gq), r)]
        lower = triangle(ew.sub(adjoint(mixed), mixed), upper=False)
        lower = ew.where(is_own, ew.sub(real_part, mixed), lower)
        leading = over_adjoint(matmul(q, lower), columns(r, 0, m))
        return [ew.add(resized(leading, -1, n), matmul(q, gr))]
