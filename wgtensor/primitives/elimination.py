"""The Cholesky and LU factorizations, and the solve that stands on LU.

The primitives take one batch axis, and the functions here any number.
"""

from __future__ import annotations

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from wgtensor.core.lazy import as_expressions, launched
from wgtensor.core.primitive import OUTPUT, MultiPrimitive, bind, output
from wgtensor.core.value import Spec, Typed, Value
from wgtensor.dtypes import int32
from wgtensor.kernels import elimination, substitution
from wgtensor.kernels.array import Array
from wgtensor.kernels.expression import Expr
from wgtensor.primitives import elementwise as ew
from wgtensor.primitives.lifting import (
    column_lifts,
    exponents,
    lift_for,
    lifted,
    lowered,
    may_flush,
)
from wgtensor.primitives.matmul import matmul, transposed
from wgtensor.primitives.triangular import (
    adjoint,
    diagonal,
    for_each_matrix,
    identity,
    over_adjoint,
    solve_triangular,
    solved_in_range,
    stacked,
    swap_rows,
    triangle,
    upper_lifted,
)
from wgtensor.primitives.views import all_mapped, concatenate, narrow, reshape, unsqueeze


class Factors(NamedTuple):
    """An LU factorization, in LAPACK's form."""

    lu: Value
    pivots: Value
    info: Value


@dataclass(slots=True, unsafe_hash=True)
class Cholesky(MultiPrimitive):
    """The lower factor and `info`. As in PyTorch, the gradient is Hermitian."""

    def specs(self, a: Typed) -> Sequence[Spec]:
        return Spec(a.shape, a.dtype), Spec(a.shape[:1], int32)

    def run(self, a: Array) -> Sequence[Expr]:
        return as_expressions(self._factored, a) if may_flush(a) else elimination.cholesky(a)

    def _factored(self, a: Value) -> Sequence[Value]:
        """A row and its column each take half of the lift that their diagonal element needs."""
        twos = ew.apply("shift_right", lift_for(exponents(ew.real(diagonal(a)))), 1)
        of_rows = unsqueeze(twos, 2)
        factor, info = launched(
            elimination.cholesky, lifted(a, ew.add(of_rows, unsqueeze(twos, 1)))
        )
        return lowered(factor, of_rows), info

    def saves(self, position: int) -> Collection[int]:
        return (OUTPUT,)

    def gradients(self, wanted: Sequence[bool], gs: Any, outs: Any, a: Typed) -> Sequence[Value]:
        upper = adjoint(outs[0])
        half = ew.mul(matmul(upper, gs[0]), 0.5)
        middle = ew.add(triangle(half, False), adjoint(triangle(half, False, is_strict=True)))
        return [over_adjoint(solve_triangular(upper, middle, True), upper)]

    def batch(self, size: int, mapped: Sequence[bool], a: Value) -> Sequence[Value]:
        return cholesky(a)


@dataclass(slots=True, unsafe_hash=True)
class LowerUpper(MultiPrimitive):
    """Gives `Factors`."""

    swaps: bool

    def specs(self, a: Typed) -> Sequence[Spec]:
        pivots = Spec((a.shape[0], min(a.shape[1:])), int32)
        return Spec(a.shape, a.dtype), pivots, Spec(a.shape[:1], int32)

    def run(self, a: Array) -> Sequence[Expr]:
        return as_expressions(self._factored, a) if may_flush(a) else elimination.lu(a, self.swaps)

    def _factored(self, a: Value) -> Sequence[Value]:
        """A column's scale changes neither the pivots nor the lower factor."""
        twos = column_lifts(a)
        packed, *others = launched(elimination.lu, lifted(a, twos), self.swaps)
        return upper_lifted(packed, ew.neg(twos)), *others

    def saves(self, position: int) -> Collection[int]:
        return OUTPUT, output(1)

    def gradients(self, wanted: Sequence[bool], gs: Any, outs: Any, a: Typed) -> Sequence[Value]:
        """Beyond the leading square, the factors are a solve with the square's."""
        (_, rows, columns), (packed, pivots, _) = a.shape, outs
        size, axis = min(rows, columns), 1 if rows > columns else 2
        square, g = (narrow(x, axis, 0, size) for x in (packed, gs[0]))
        rest, of_rest = (narrow(x, axis, size, abs(rows - columns)) for x in (packed, gs[0]))
        of_lower = of_upper = g
        if rows > columns:
            of_rest = over_adjoint(of_rest, square)
            of_upper = ew.sub(g, matmul(adjoint(rest), of_rest))
        elif rows < columns:
            of_rest = solve_triangular(adjoint(square), of_rest, True, is_unit=True)
            of_lower = ew.sub(g, matmul(of_rest, adjoint(rest)))
        lower, upper = unpacked(square)
        middle = ew.add(
            triangle(matmul(adjoint(lower), of_lower), False, is_strict=True),
            triangle(matmul(of_upper, adjoint(upper)), True),
        )
        found = solve_triangular(adjoint(square), over_adjoint(middle, square), True, True)
        found = found if rows == columns else concatenate([found, of_rest], axis)
        return [swap_rows(found, pivots, reverse=True)]

    def batch(self, size: int, mapped: Sequence[bool], a: Value) -> Sequence[Value]:
        return factor_lu(a, self.swaps)


@dataclass(slots=True, unsafe_hash=True)
class Solve(MultiPrimitive):
    """`a⁻¹ b`, or the same with the transpose of `a`, from its factors.

    `a` is there for the gradient, which thus need not pass through the factorization.
    """

    is_transposed: bool

    def specs(self, a: Typed, lu: Typed, pivots: Typed, b: Typed) -> Sequence[Spec]:
        return [Spec(b.shape, b.dtype)]

    def run(self, a: Array, lu: Array, pivots: Array, b: Array) -> Sequence[Expr]:
        def substitute(lu: Value, b: Value) -> Value:
            return launched(substitution.solve_factored, lu, b, pivots, self.is_transposed)[0]

        return as_expressions(lambda: [solved_in_range(substitute, lu, b, upper_lifted)])

    def saves(self, position: int) -> Collection[int]:
        return (0, 1, 2) if position else (0, 1, 2, OUTPUT)

    def gradients(
        self, wanted: Sequence[bool], gs: Any, outs: Any, *args: Any
    ) -> Sequence[Value | None]:
        a, lu, pivots, _ = args
        of_b = ew.conj(solve(a, lu, pivots, ew.conj(gs[0]), not self.is_transposed))
        of_a = None
        if wanted[0]:
            of_a = ew.neg(matmul(of_b, adjoint(outs[0])))
            of_a = transposed(of_a) if self.is_transposed else of_a
        return of_a, None, None, of_b if wanted[3] else None

    def batch(self, size: int, mapped: Sequence[bool], *args: Value) -> Sequence[Value]:
        *matrix, b = args
        a, lu, pivots = all_mapped(size, mapped[:3], matrix) if any(mapped[:3]) else matrix
        return [solve(a, lu, pivots, b, self.is_transposed)]


def cholesky(a: Value) -> tuple[Value, Value]:
    factor, info = bind(Cholesky(), stacked(a))
    return reshape(factor, a.shape), reshape(info, a.shape[:-2])


def factor_lu(a: Value, swaps: bool = True) -> Factors:
    lu, pivots, info = bind(LowerUpper(swaps), stacked(a))
    batch = a.shape[:-2]
    pivots = reshape(pivots, (*batch, pivots.shape[1]))
    return Factors(reshape(lu, a.shape), pivots, reshape(info, batch))


def unpacked(lu: Value) -> tuple[Value, Value]:
    """The lower factor, with ones on its diagonal, and the upper one."""
    rank, size = len(lu.shape), min(lu.shape[-2:])
    lower = triangle(narrow(lu, rank - 1, 0, size), False, is_strict=True)
    upper = triangle(narrow(lu, rank - 2, 0, size), True)
    return ew.add(lower, identity(lower.shape, lu.dtype)), upper


def solve(a: Value, lu: Value, pivots: Value, b: Value, is_transposed: bool = False) -> Value:
    """The factors are those of `a`, and must have no history."""
    matrix = stacked(a), stacked(lu), stacked(pivots, 1)
    return for_each_matrix(a.shape[:-2], b, lambda own: bind(Solve(is_transposed), *matrix, own)[0])
