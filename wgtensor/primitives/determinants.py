"""Determinants, with gradients that hold at a singular matrix too.

Each value is worked out from an LU factorization that has no history. A primitive then hands it
on, and gives it the gradient of the matrix.
"""

from __future__ import annotations

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from math import nan
from typing import Any

from wgtensor.core.primitive import MultiPrimitive, Primitive, bind, output
from wgtensor.core.value import Spec, Typed, Value
from wgtensor.dtypes import int32
from wgtensor.kernels.array import constant
from wgtensor.kernels.expression import Expr
from wgtensor.kernels.layout import Layout, row_major
from wgtensor.kernels.teams import power_of_two
from wgtensor.primitives import elementwise as ew
from wgtensor.primitives.elimination import factor_lu, solve
from wgtensor.primitives.matmul import matmul, transposed
from wgtensor.primitives.orthogonal.singular import SVD
from wgtensor.primitives.reductions import reduce
from wgtensor.primitives.scans import product_of_others
from wgtensor.primitives.triangular import (
    adjoint,
    diagonal,
    identity,
    on_diagonal,
    solve_triangular,
    stacked,
    swap_rows,
    triangle,
)
from wgtensor.primitives.views import (
    all_mapped,
    broadcast,
    concatenate,
    iota,
    narrow,
    place,
    reshape,
    strided,
    unsqueeze,
    zeros,
)


class _OfMatrix(Primitive):
    """Its first argument, as a function of the second. The others are that matrix's factors."""

    __slots__ = ()
    is_cheap = True
    inlined = (0,)

    def run(self, value: Expr, *matrix: Expr) -> Expr:
        return value

    def batch(self, size: int, mapped: Sequence[bool], *args: Value) -> Value:
        return bind(self, *all_mapped(size, mapped, args))


@dataclass(slots=True, unsafe_hash=True)
class Determinant(_OfMatrix):
    def saves(self, position: int) -> Collection[int]:
        return 1, 2, 3

    def gradient(self, position: int, g: Value, out: Any, value: Typed, *matrix: Value) -> Value:
        a, lu, pivots = matrix
        cofactors = reshape(_cofactors(stacked(lu), stacked(pivots, 1)), a.shape)
        return ew.mul(_as_matrices(g), bind(Cofactors(), cofactors, a))


@dataclass(slots=True, unsafe_hash=True)
class Cofactors(_OfMatrix):
    """The determinant's first derivative."""

    def saves(self, position: int) -> Collection[int]:
        return (1,)

    def gradient(self, position: int, g: Value, out: Any, value: Typed, a: Value) -> Value:
        """Between its singular vectors the matrix is diagonal. There, a second derivative is the
        product of all the singular values but two, which takes no division."""
        info, values, u, vh = bind(SVD(has_vectors=True), a)
        last, turned = len(a.shape) - 1, matmul(matmul(adjoint(u), g), adjoint(vh))
        is_diagonal = on_diagonal(a.shape)
        but_one = ew.where(is_diagonal, 1, unsqueeze(values, last - 1))
        but_two = ew.cast(ew.where(is_diagonal, 0, _others(but_one)), a.dtype)
        summed = matmul(but_two, unsqueeze(diagonal(turned), last))
        second = ew.where(is_diagonal, summed, ew.neg(ew.mul(but_two, transposed(turned))))
        phase = ew.where(ew.eq(info, 0), _product(*factor_lu(matmul(u, vh))[:2]), nan)
        return ew.mul(_as_matrices(phase), matmul(matmul(ew.conj(u), second), ew.conj(vh)))


@dataclass(slots=True, unsafe_hash=True)
class LogDeterminant(MultiPrimitive):
    """A sign and a logarithm, as functions of the matrix that follows them with its factors."""

    def specs(self, sign: Typed, log: Typed, *matrix: Typed) -> Sequence[Spec]:
        return Spec(sign.shape, sign.dtype), Spec(log.shape, log.dtype)

    def run(self, sign: Expr, log: Expr, *matrix: Expr) -> Sequence[Expr]:
        return sign, log

    def saves(self, position: int) -> Collection[int]:
        return 2, 3, 4, output(0)

    def gradients(
        self, wanted: Sequence[bool], gs: Any, outs: Any, *args: Any
    ) -> Sequence[Value | None]:
        (of_sign, of_log), (a, lu, pivots) = gs, args[2:]
        scale = zeros(outs[1]) if of_log is None else of_log
        if a.dtype.is_complex:
            turn = 0 if of_sign is None else ew.imag(ew.mul(of_sign, ew.conj(outs[0])))
            scale = ew.make_complex(scale, turn)
        elif of_log is None:  # A real sign is constant, even where there is no inverse.
            return None, None, zeros(a), None, None
        inverse = solve(a, lu, pivots, identity(a.shape, a.dtype))
        return None, None, ew.mul(_as_matrices(scale), adjoint(inverse)), None, None

    def batch(self, size: int, mapped: Sequence[bool], *args: Value) -> Sequence[Value]:
        return bind(self, *all_mapped(size, mapped, args))


def determinant(a: Value, lu: Value, pivots: Value) -> Value:
    return bind(Determinant(), _product(lu, pivots), a, lu, pivots)


def log_determinant(a: Value, lu: Value, pivots: Value) -> Sequence[Value]:
    own, last = diagonal(lu), len(pivots.shape) - 1
    # The sign of NaN is 0, as in PyTorch, and the logarithm shows it.
    sign = ew.mul(reduce("mul", ew.sgn(own), (last,)), _parity(lu, pivots))
    log = reduce("add", ew.log(ew.absolute(own)), (last,))
    return bind(LogDeterminant(), ew.sgn(sign) if a.dtype.is_complex else sign, log, a, lu, pivots)


def _as_matrices(x: Value) -> Value:
    return reshape(x, (*x.shape, 1, 1))


def _parity(lu: Typed, pivots: Value) -> Value:
    """The determinant of the swaps."""
    last = len(pivots.shape) - 1
    is_swap = ew.ne(pivots, ew.add(iota(pivots.shape, last), 1))
    return ew.cast(reduce("mul", ew.where(is_swap, -1, constant(1, int32)), (last,)), lu.dtype)


def _product(lu: Value, pivots: Value) -> Value:
    own, last, sign = diagonal(lu), len(pivots.shape) - 1, _parity(lu, pivots)
    if lu.dtype.is_complex:  # Only a real product keeps its range on the way.
        own, sign = ew.absolute(own), ew.mul(reduce("mul", ew.sgn(own), (last,)), sign)
    return ew.mul(ew.cast(reduce("mul", own, (last,)), lu.dtype), sign)


def _others(x: Value) -> Value:
    last = len(x.shape) - 1
    return product_of_others(x, ew.eq(iota(x.shape, last), 0), last)


def _cofactors(lu: Value, pivots: Value) -> Value:
    """The adjugate of `P L D V` is `± adj(V) adj(D) L⁻¹ Pᵀ`. `D` has the pivots that are not zero,
    and ones for the rest, which leaves ones and zeros on the diagonal of `V`."""
    if 0 in lu.shape:
        return lu
    own = diagonal(lu)
    scales = ew.where(ew.eq(own, 0), 1, own)
    upper = ew.div(triangle(lu, True), unsqueeze(scales, 2))
    weights = ew.mul(_others(scales), unsqueeze(_parity(lu, pivots), 1))
    adjugate = ew.mul(_triangular_adjugate(upper), unsqueeze(weights, 1))
    cofactors = solve_triangular(transposed(lu), transposed(adjugate), True, is_unit=True)
    return swap_rows(cofactors, pivots, reverse=True)


def _triangular_adjugate(upper: Value) -> Value:
    """Joins neighbouring blocks of the diagonal, level by level, and never divides:

    adj [[A, B], [0, C]] = [[det(C) adj(A), -adj(A) B adj(C)], [0, det(A) adj(C)]]
    """
    batch, n, _ = upper.shape
    size, width = power_of_two(n), 1
    shape = (batch, size, size)
    region = row_major(shape).narrow(1, 0, n).narrow(2, 0, n)
    upper = place(identity(shape, upper.dtype), region, upper)
    dets = _as_matrices(diagonal(upper))
    adjugates = broadcast(constant(1, upper.dtype), dets.shape)
    while width < size:
        (a, c), (det_a, det_c) = _in_pairs(adjugates), _in_pairs(dets)
        b = strided(upper, Layout(a.shape, (size * size, 2 * width * (size + 1), size, 1), width))
        top = concatenate([ew.mul(a, det_c), ew.neg(matmul(matmul(a, b), c))], 3)
        bottom = concatenate([zeros(c), ew.mul(c, det_a)], 3)
        adjugates, dets, width = concatenate([top, bottom], 2), ew.mul(det_a, det_c), 2 * width
    return narrow(narrow(reshape(adjugates, shape), 1, 0, n), 2, 0, n)


def _in_pairs(blocks: Value) -> list[Value]:
    layout = row_major(blocks.shape)
    return [strided(blocks, layout.narrow(1, start, blocks.shape[1] // 2, 2)) for start in (0, 1)]
