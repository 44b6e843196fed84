"""The pseudoinverse, and the solution of least norm that it gives.

Their gradients are written with the pseudoinverse itself, since those of the singular vectors are
infinite where values repeat. Each takes `atol` and `rtol`, with the shape of its batch.
"""

from __future__ import annotations

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from typing import Any

from wgtensor.core.lazy import as_expressions
from wgtensor.core.primitive import MultiPrimitive, bind, output
from wgtensor.core.value import Spec, Typed, Value
from wgtensor.dtypes import int32
from wgtensor.kernels.expression import Expr
from wgtensor.primitives import elementwise as ew
from wgtensor.primitives.lifting import largest_exponent, lifted, lowered
from wgtensor.primitives.matmul import matmul
from wgtensor.primitives.orthogonal.common import as_column, as_row
from wgtensor.primitives.orthogonal.eigen import HermitianEigen
from wgtensor.primitives.orthogonal.singular import SVD
from wgtensor.primitives.reductions import reduce
from wgtensor.primitives.triangular import adjoint, triangle
from wgtensor.primitives.views import all_mapped, reshape


def normalised(a: Value, atol: Value, is_hermitian: bool = False) -> tuple[Value, Value, Value]:
    """Each matrix scaled to about 1, its tolerance at that scale, and the exponent that it had.

    Then no singular value overflows, and no tolerance or inverse of one underflows.
    """
    twos = largest_exponent(triangle(a, upper=False) if is_hermitian else a, (-2, -1))
    return lowered(a, twos), lowered(atol, reshape(twos, atol.shape)), twos


def count_significant(values: Value, atol: Value, rtol: Value) -> Value:
    counted = ew.cast(_is_significant(values, atol, rtol), int32)
    return reduce("add", counted, (len(values.shape) - 1,))


def _is_significant(values: Value, atol: Value, rtol: Value) -> Value:
    """Which singular values, or eigenvalues, count towards the rank."""
    sizes = ew.absolute(values)
    largest = reduce("maximum", sizes, (len(sizes.shape) - 1,))
    return ew.lt(as_column(ew.maximum(atol, ew.mul(rtol, largest))), sizes)


def _inverses(values: Value, atol: Value, rtol: Value) -> Value:
    return ew.where(_is_significant(values, atol, rtol), ew.div(1, values), 0)


class _Formula(MultiPrimitive):
    __slots__ = ()

    def results(self, *args: Any, **_: Any) -> Sequence[Value]:
        raise NotImplementedError

    def run(self, *args: Any, **_: Any) -> Sequence[Expr]:
        return as_expressions(self.results, *args)

    def batch(self, size: int, mapped: Sequence[bool], *args: Value) -> Sequence[Value]:
        return bind(self, *all_mapped(size, mapped, args))


@dataclass(slots=True, unsafe_hash=True)
class Pseudoinverse(_Formula):
    """It also gives `info`."""

    is_hermitian: bool

    def specs(self, a: Typed, atol: Typed, rtol: Typed) -> Sequence[Spec]:
        *batch, m, n = a.shape
        return [Spec((*batch, n, m), a.dtype), Spec(tuple(batch), int32)]

    def results(self, a: Value, atol: Value, rtol: Value) -> Sequence[Value]:
        a, atol, twos = normalised(a, atol, self.is_hermitian)
        if self.is_hermitian:
            info, values, u = bind(HermitianEigen(True), a)
            v = u
        else:
            info, values, u, vh = bind(SVD(True), a)
            v = adjoint(vh)
        inverse = matmul(ew.mul(v, as_row(_inverses(values, atol, rtol), v)), adjoint(u))
        return [lowered(inverse, twos), info]

    def saves(self, position: int) -> Collection[int]:
        return (0, output(0))

    def gradients(self, wanted: Any, gs: Any, outs: Any, a: Value, *_: Any) -> list[Value | None]:
        if a.shape[-2] >= a.shape[-1]:
            return [_of_tall(a, outs[0], gs[0]), None, None]
        return [adjoint(_of_tall(adjoint(a), adjoint(outs[0]), adjoint(gs[0]))), None, None]


def _of_tall(a: Value, p: Value, g: Value) -> Value:
    """`(I - AP) gᴴ P Pᴴ + Pᴴ P gᴴ (I - PA) - Pᴴ g Pᴴ`, with no product as large as `AP`."""
    ph, gh = adjoint(p), adjoint(g)
    outer, inner = matmul(gh, matmul(p, ph)), matmul(p, gh)
    past_columns = ew.sub(outer, matmul(a, matmul(p, outer)))
    past_rows = ew.sub(inner, matmul(inner, matmul(p, a)))
    return ew.add(past_columns, matmul(ph, ew.sub(past_rows, adjoint(inner))))


@dataclass(slots=True, unsafe_hash=True)
class LeastSquares(_Formula):
    """The solution, the singular values, the rank and `info`. Only the solution has a gradient.

    The factors are applied one by one. A product with the pseudoinverse would leave a residual that
    grows with the condition number.
    """

    def specs(self, a: Typed, b: Typed, atol: Typed, rtol: Typed) -> Sequence[Spec]:
        info, values = SVD(False).specs(a)
        return [Spec((*info.shape, a.shape[-1], b.shape[-1]), a.dtype), values, info, info]

    def results(self, a: Value, b: Value, atol: Value, rtol: Value) -> Sequence[Value]:
        (a, atol, of_a), of_b = normalised(a, atol), largest_exponent(b, (-2,))
        info, values, u, vh = bind(SVD(True), a)
        inverses = as_column(_inverses(values, atol, rtol), a)
        x = matmul(adjoint(vh), ew.mul(inverses, matmul(adjoint(u), lowered(b, of_b))))
        found = lifted(x, ew.sub(of_b, of_a)), lifted(values, reshape(of_a, of_a.shape[:-1]))
        return [*found, count_significant(values, atol, rtol), info]

    def saves(self, position: int) -> Collection[int]:
        return (0, 2, 3) if position else (0, 1, 2, 3, output(0))

    def gradients(
        self, wanted: Any, gs: Any, outs: Any, a: Value, b: Value, *limits: Value
    ) -> list[Value | None]:
        p, g, x = bind(Pseudoinverse(False), a, *limits)[0], gs[0], outs[0]
        of_b = matmul(adjoint(p), g)
        if not wanted[0]:
            return [None, of_b, None, None]
        residual, unseen = ew.sub(b, matmul(a, x)), ew.sub(g, matmul(adjoint(a), of_b))
        of_a = ew.sub(matmul(residual, adjoint(matmul(p, of_b))), matmul(of_b, adjoint(x)))
        of_a = ew.add(of_a, matmul(matmul(adjoint(p), x), adjoint(unseen)))
        return [of_a, of_b if wanted[1] else None, None, None]
