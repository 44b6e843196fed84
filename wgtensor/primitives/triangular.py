"""Triangular solves and row swaps, and the helpers that gradients of matrix functions share.

The primitives take one batch axis, and the functions here any that broadcast.
"""

from __future__ import annotations

from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass
from math import prod
from typing import Any

from wgtensor.core.lazy import as_expressions, launched
from wgtensor.core.primitive import OUTPUT, MultiPrimitive, Primitive, bind
from wgtensor.core.value import Spec, Typed, Value
from wgtensor.dtypes import DType
from wgtensor.kernels import substitution
from wgtensor.kernels.array import Array
from wgtensor.kernels.expression import Expr
from wgtensor.kernels.layout import Layout, Shape, inverse, replaced, row_major
from wgtensor.primitives import elementwise as ew
from wgtensor.primitives.lifting import (
    exponents,
    largest_exponent,
    lift_for,
    lifted,
    lowered,
    may_flush,
)
from wgtensor.primitives.matmul import matmul, transposed
from wgtensor.primitives.reductions import reduce
from wgtensor.primitives.views import (
    all_mapped,
    broadcast,
    iota,
    narrow,
    permute,
    positions,
    reshape,
    strided,
    unsqueeze,
)

Combine = Callable[[Value, Value], Value]


def adjoint(x: Value) -> Value:
    return ew.conj(transposed(x))


def depths(shape: Shape) -> Value:
    """How far each element of a matrix lies below the diagonal."""
    return positions(Layout(shape[-2:], (1, -1)))


def on_diagonal(shape: Shape) -> Value:
    return ew.eq(depths(shape), 0)


def triangle(x: Value, upper: bool, is_strict: bool = False) -> Value:
    depth = depths(x.shape)
    is_kept = ew.le(depth, -is_strict) if upper else ew.le(int(is_strict), depth)
    return ew.where(is_kept, x, 0)


def identity(shape: Shape, dtype: DType) -> Value:
    return broadcast(ew.cast(on_diagonal(shape), dtype), shape)


def diagonal(x: Value) -> Value:
    (*batch, rows, columns), (*strides, down, across), _ = row_major(x.shape)
    return strided(x, Layout((*batch, min(rows, columns)), (*strides, down + across)))


def stacked(x: Value, rank: int = 2) -> Value:
    """With one batch axis before the last `rank`."""
    return reshape(x, (prod(x.shape[:-rank]), *x.shape[-rank:]))


def upper_lifted(x: Value, twos: Value) -> Value:
    """For packed factors, of which only the upper triangle has the matrix's scale."""
    return lifted(x, ew.where(ew.le(depths(x.shape), 0), twos, 0))


def solved_in_range(solve: Combine, a: Value, b: Value, lift_matrix: Combine | None) -> Value:
    """`solve(a, b)` for a triangle, with no step that underflows. A unit one has no `lift_matrix`.

    A column of `b` is lifted if it is tiny, or if a huge diagonal would make its solution so.
    """
    if not may_flush(b):
        return solve(a, b)
    sizes = largest_exponent(b, (-2,))
    if lift_matrix is None:
        return lowered(solve(a, lifted(b, lift_for(sizes))), lift_for(sizes))
    # One reduction finds the diagonal's largest exponent, and the negative of its smallest.
    own, signs = unsqueeze(exponents(diagonal(a)), 1), ew.sub(1, ew.mul(iota((2, 1), 0), 2))
    ends = reduce("maximum", ew.mul(own, signs), (2,), keepdim=True)
    of_a = lift_for(narrow(ends, 1, 0, 1))
    of_b = lift_for(ew.add(sizes, ew.minimum(narrow(ends, 1, 1, 1), 0)))
    return lowered(solve(lift_matrix(a, of_a), lifted(b, of_b)), ew.sub(of_b, of_a))


@dataclass(slots=True, unsafe_hash=True)
class TriangularSolve(MultiPrimitive):
    """`a⁻¹ b`. It is a `MultiPrimitive` since both gradients come from one solve."""

    upper: bool
    is_unit: bool

    def specs(self, a: Typed, b: Typed) -> Sequence[Spec]:
        return [Spec(b.shape, b.dtype)]

    def run(self, a: Array, b: Array) -> Sequence[Expr]:
        return as_expressions(self._solved, a, b)

    def _solved(self, a: Value, b: Value) -> Sequence[Value]:
        def solve(a: Value, b: Value) -> Value:
            return launched(substitution.solve_triangular, a, b, self.upper, self.is_unit)[0]

        return [solved_in_range(solve, a, b, None if self.is_unit else lifted)]

    def saves(self, position: int) -> Collection[int]:
        return (0,) if position else (0, OUTPUT)

    def gradients(
        self, wanted: Sequence[bool], gs: Any, outs: Any, a: Value, b: Typed
    ) -> Sequence[Value | None]:
        of_b = solve_triangular(adjoint(a), gs[0], not self.upper, self.is_unit)
        if not wanted[0]:
            return None, of_b
        of_a = triangle(ew.neg(matmul(of_b, adjoint(outs[0]))), self.upper, self.is_unit)
        return of_a, of_b if wanted[1] else None

    def batch(self, size: int, mapped: Sequence[bool], a: Value, b: Value) -> Sequence[Value]:
        return [solve_triangular(a, b, self.upper, self.is_unit)]


@dataclass(slots=True, unsafe_hash=True)
class SwapRows(Primitive):
    """Makes the swaps of an LU factorization or, with `reverse`, undoes them."""

    reverse: bool

    def run(self, x: Array, pivots: Array) -> Expr:
        return substitution.with_rows_swapped(x, pivots, self.reverse)

    def saves(self, position: int) -> Collection[int]:
        return (1,)

    def gradient(self, position: int, g: Value, out: Any, x: Typed, pivots: Value) -> Value:
        return swap_rows(g, pivots, not self.reverse)

    def batch(self, size: int, mapped: Sequence[bool], *args: Value) -> Value:
        x, pivots = all_mapped(size, mapped, args)
        return swap_rows(x, pivots, self.reverse)


def solve_triangular(a: Value, b: Value, upper: bool, is_unit: bool = False) -> Value:
    """Only one triangle of `a` is read, and with `is_unit` its diagonal counts as ones."""
    primitive = TriangularSolve(upper, is_unit)
    return for_each_matrix(a.shape[:-2], b, lambda own: bind(primitive, stacked(a), own)[0])


def over_adjoint(b: Value, upper: Value) -> Value:
    """`b` times the inverse of an upper triangle's adjoint."""
    return adjoint(solve_triangular(upper, adjoint(b), upper=True))


def swap_rows(x: Value, pivots: Value, reverse: bool = False) -> Value:
    primitive = SwapRows(reverse)
    return for_each_matrix(
        pivots.shape[:-1], x, lambda own: bind(primitive, own, stacked(pivots, 1))
    )


def for_each_matrix(batch: Shape, b: Value, solve: Callable[[Value], Value]) -> Value:
    """Apply a batch of matrices to `b`, through a function that takes one batch axis.

    An axis that only `b` has joins its columns. Repeating the matrices instead would store their
    gradient once for each entry.
    """
    whole = ew.broadcast_shapes(batch, b.shape[:-2])
    rank, own = len(whole), (1,) * (len(whole) - len(batch)) + batch
    joined = [axis for axis in range(rank) if own[axis] != whole[axis]]
    order = (*[axis for axis in range(rank) if axis not in joined], rank, *joined, rank + 1)
    moved = permute(broadcast(b, (*whole, *b.shape[-2:])), order)
    columns = prod(whole[axis] for axis in joined) * b.shape[-1]
    x = solve(reshape(moved, (prod(batch), b.shape[-2], columns)))
    shape = replaced(moved.shape, rank - len(joined), x.shape[1])
    return permute(reshape(x, shape), inverse(order))
