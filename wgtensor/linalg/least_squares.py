"""What depends on a matrix's numerical rank: least squares and the pseudoinverse."""

from __future__ import annotations

from typing import NamedTuple, TypeAlias

from wgtensor.cells.base import wrap
from wgtensor.core.primitive import bind
from wgtensor.core.value import Value
from wgtensor.dtypes import int32, int64
from wgtensor.errors import error, named
from wgtensor.kernels.array import constant
from wgtensor.linalg.arguments import matrices_of, square_of
from wgtensor.linalg.decompositions import NO_CONVERGENCE, eigvalsh, svdvals
from wgtensor.linalg.failures import require_success
from wgtensor.ops.arguments import (
    TensorLike,
    broadcast_into,
    long_tensor,
    one_of,
    source_for,
    value_as,
)
from wgtensor.ops.limits import finfo
from wgtensor.primitives import elementwise as ew
from wgtensor.primitives.lifting import column_lifts, lifted, lowered
from wgtensor.primitives.matmul import matmul
from wgtensor.primitives.orthogonal.least_squares import (
    LeastSquares,
    Pseudoinverse,
    count_significant,
    normalised,
)
from wgtensor.primitives.orthogonal.qr import QR
from wgtensor.primitives.reductions import reduce
from wgtensor.primitives.triangular import (
    adjoint,
    diagonal,
    for_each_matrix,
    solve_triangular,
    stacked,
)
from wgtensor.primitives.views import flat, reshape
from wgtensor.tensor import Tensor
from wgtensor.transforms.history import detached

Tolerance: TypeAlias = "TensorLike | None"

NOT_FULL_RANK = (
    "The least squares solution could not be computed because the input matrix does not have "
    "full rank."
)


class Fit(NamedTuple):
    solution: Tensor
    residuals: Tensor
    rank: Tensor
    singular_values: Tensor


def _tolerances(a: Value, atol: Tolerance, rtol: Tolerance) -> list[Value]:
    """Both, for each matrix. The relative one has its default unless the other is positive."""
    dtype = a.dtype.real
    absolute = value_as(0 if atol is None else atol, dtype)
    relative = value_as(finfo(dtype).eps * max(a.shape[-2:]) if rtol is None else rtol, dtype)
    if rtol is None and atol is not None:
        relative = ew.where(ew.lt(0, absolute), 0, relative)
    both = {"atol": absolute, "rtol": relative}
    return [broadcast_into(detached(x), a.shape[:-2], name) for name, x in both.items()]


@named
def matrix_rank(
    A: TensorLike, *, atol: Tolerance = None, rtol: Tolerance = None, hermitian: bool = False
) -> Tensor:
    """How many singular values are above both `atol` and `rtol` times the largest.

    By default `rtol` is the dtype's `eps` times the longer side.

    >>> wt.linalg.matrix_rank([[1.0, 2.0], [2.0, 4.0]]).item()
    1
    """
    a = detached(square_of(A) if hermitian else matrices_of(A))
    absolute, relative = _tolerances(a, atol, rtol)
    a, absolute, _ = normalised(a, absolute, bool(hermitian))
    values = (eigvalsh if hermitian else svdvals)(wrap(a))._value()
    return long_tensor(count_significant(values, absolute, relative))


@named
def pinv(
    A: TensorLike,
    rcond: Tolerance = None,
    hermitian: bool = False,
    *,
    atol: Tolerance = None,
    rtol: Tolerance = None,
) -> Tensor:
    """The pseudoinverse, at the rank that `matrix_rank` finds. `rcond` is NumPy's name for `rtol`.

    >>> wt.linalg.pinv([[2.0, 0.0, 0.0], [0.0, 0.0, 0.0]]).tolist()
    [[0.5, 0.0], [0.0, 0.0], [0.0, 0.0]]
    """
    if rcond is not None and rtol is not None:
        raise error(TypeError, "takes rcond or rtol, not both")
    a = square_of(A) if hermitian else matrices_of(A)
    limits = _tolerances(a, atol, rtol if rcond is None else rcond)
    inverse, info = bind(Pseudoinverse(bool(hermitian)), a, *limits)
    require_success(info, NO_CONVERGENCE)
    return wrap(inverse)


@named
def lstsq(
    A: TensorLike, B: TensorLike, rcond: float | None = None, *, driver: str | None = None
) -> Fit:
    """The `X` of least norm among those that minimise the norm of `A @ X - B`.

    Singular values up to `rcond` times the largest count as 0. A negative `rcond` stands for half
    the dtype's `eps`, as in LAPACK. The driver "gels" instead needs full rank, and takes only a QR.
    As in PyTorch, the driver also decides which other results are empty: "gelsy", the default,
    gives the rank, "gels" the residuals, and "gelsd" and "gelss" all three.

    >>> wt.linalg.lstsq([[2.0, 0.0], [0.0, 0.0]], [4.0, 1.0]).solution.tolist()
    [2.0, 0.0]
    """
    one_of(driver, "driver", (None, "gels", "gelsy", "gelsd", "gelss"))
    a = matrices_of(A)
    b, (m, n) = source_for(B, a.dtype, "B"), a.shape[-2:]
    is_vector = len(b.shape) == 1 or b.shape == a.shape[:-1]
    if not b.shape or b.shape[-1 if is_vector else -2] != m:
        raise error(ValueError, f"shapes {a.shape} of A and {b.shape} of B do not suit A @ X = B")
    b = reshape(b, (*b.shape, 1)) if is_vector else b
    residuals: Value = constant(0, a.dtype.real, (0,))
    rank: Value = constant(0, int64, (0,))
    values = residuals
    has_residuals = m > n and driver not in (None, "gelsy")
    if driver == "gels":
        x = _through_qr(a, b)
    else:
        is_negative = rcond is not None and rcond < 0
        limits = _tolerances(a, None, finfo(a.dtype.real).eps / 2 if is_negative else rcond)
        x, singular_values, rank = _through_svd(a, b, limits)
        if driver in ("gelsd", "gelss"):
            values = singular_values
        has_residuals = has_residuals and bool((wrap(rank) == n).all())
    if has_residuals:
        misses = ew.sub(matmul(a, x), b)
        residuals = reduce("add", ew.real(ew.mul(misses, ew.conj(misses))), (len(x.shape) - 2,))
    return Fit(*map(wrap, (reshape(x, x.shape[:-1]) if is_vector else x, residuals, rank, values)))


def _through_svd(a: Value, b: Value, limits: list[Value]) -> tuple[Value, Value, Value]:
    others: list[Value] = []

    def solve(own: Value) -> Value:
        x, *others[:] = bind(LeastSquares(), stacked(a), own, *map(flat, limits))
        return x

    x, batch = for_each_matrix(a.shape[:-2], b, solve), a.shape[:-2]
    values, rank, info = others
    require_success(reshape(info, batch), NO_CONVERGENCE)
    values = reshape(detached(values), (*batch, values.shape[1]))
    return x, values, ew.cast(reshape(rank, batch), int64)


def _through_qr(a: Value, b: Value) -> Value:
    is_tall = a.shape[-2] >= a.shape[-1]
    r, q = bind(QR("reduced"), a if is_tall else adjoint(a))
    is_zero = ew.cast(ew.eq(diagonal(r), 0), int32)
    require_success(reduce("add", is_zero, (len(a.shape) - 2,)), NOT_FULL_RANK)
    if is_tall:
        return solve_triangular(r, _turned(adjoint(q), b), upper=True)
    return _turned(q, solve_triangular(adjoint(r), b, upper=False))


def _turned(q: Value, x: Value) -> Value:
    twos = column_lifts(detached(x))
    return lowered(matmul(q, lifted(x, twos)), twos)
