"""Powers of matrices, and their exponential."""

from __future__ import annotations

from math import factorial, nan

from wgtensor import ops
from wgtensor.cells.base import wrap
from wgtensor.compiler import fuse
from wgtensor.core.state import state
from wgtensor.core.value import computed, innermost
from wgtensor.dtypes import bool_, float32, int32
from wgtensor.errors import error, named
from wgtensor.kernels.launch import refuse_eager_plan
from wgtensor.kernels.transfer import download
from wgtensor.linalg.arguments import square_of
from wgtensor.linalg.solvers import inv
from wgtensor.ops.arguments import TensorLike, int_of, tensor_of
from wgtensor.ops.halves import in_float32
from wgtensor.ops.indexing.checks import require
from wgtensor.primitives.triangular import identity
from wgtensor.tensor import Tensor
from wgtensor.transforms.history import ignoring

# A graph cannot ask how many squarings its data needs. It makes this many, of which each matrix
# keeps those that it needs.
SQUARINGS_IN_GRAPH = 32


@named
def matrix_power(A: TensorLike, n: int) -> Tensor:
    """`A` multiplied by itself `n` times, by repeated squaring. A negative `n` inverts it first.

    >>> wt.linalg.matrix_power([[1, 1], [1, 0]], 10).tolist()
    [[89, 55], [55, 34]]
    """
    a, n = tensor_of(A), int_of(n, "n")
    if a.ndim < 2 or a._shape[-1] != a._shape[-2]:
        raise error(ValueError, f"A must hold square matrices, but has shape {a._shape}")
    if n == 0:
        return wrap(ignoring(identity(a._shape, a.dtype), a._value()))
    if n == 1:
        return a.clone()
    square = result = inv(a) if n < 0 else a
    for bit in f"{abs(n):b}"[1:]:
        result = result @ result
        result = result @ square if bit == "1" else result
    return result


@named
@in_float32
def matrix_exp(A: TensorLike) -> Tensor:
    """The sum of `Aᵏ / k!`: a Taylor polynomial of `A / 2ˢ`, squared `s` times.

    >>> wt.linalg.matrix_exp([[0.0, 2.0], [0.0, 0.0]]).tolist()
    [[1.0, 2.0], [0.0, 1.0]]
    """
    a = wrap(square_of(A))
    if not a.numel() or a._shape[-1] == 1:
        return a.exp()
    counts, is_finite = _squarings(a.detach())
    steps = _most(counts)
    # Adding the identity would round a small part away, which the squarings could then not bring
    # back. So each 1 on the diagonal is kept apart, for as long as that element stays large.
    rest, is_apart = _scaled_series(a, counts), is_finite.expand(*a._shape[:-1], 1)
    for step in range(steps):
        rest, is_apart = _squared_where(counts > step, rest, is_apart)
    return _joined(rest, is_apart, is_finite)


def _norm(a: Tensor) -> Tensor:
    return a.abs().sum(-2, keepdim=True).amax(-1, keepdim=True)


@fuse
def _squarings(a: Tensor) -> tuple[Tensor, Tensor]:
    """The norms of the third and fourth powers bound those of all from the sixth on.

    For a matrix that is far from normal that bound is far below its own norm's, and each needless
    squaring loses accuracy (Al-Mohy and Higham, 2009). Where the powers overflow, the norm serves.
    """
    square, size = a @ a, _norm(a).log2()
    bound = ops.maximum(_norm(square @ a).log2() / 3, _norm(square @ square).log2() / 4)
    is_finite = a.isfinite().all(-2, keepdim=True).all(-1, keepdim=True)
    largest = 160 if a.dtype.real is float32 else 1056  # For a norm that overflows.
    counts = ops.where(bound < size, bound, size).ceil().clamp(0, largest)
    return ops.where(is_finite, counts, 0).to(int32), is_finite


def _most(counts: Tensor) -> int:
    refuse_eager_plan()
    if state.base_level is None:
        (array,) = computed(innermost(counts._value()))
        return int(download(array).max(initial=0))  # type: ignore[arg-type]
    problem = f"in a compiled or exported function, a norm must be below 2**{SQUARINGS_IN_GRAPH}"
    require((counts <= SQUARINGS_IN_GRAPH)._value(), problem)
    return SQUARINGS_IN_GRAPH


@fuse
def _scaled_series(a: Tensor, counts: Tensor) -> Tensor:
    """All terms but the identity, to a degree that is enough for a norm of 1.

    It is Horner's rule in the fourth power, whose coefficients are cubics.
    """
    for half in (counts // 2, counts - counts // 2):  # The whole factor could underflow.
        a = a * (-half).to(a.dtype.real).exp2()
    square = a @ a
    cube, fourth = square @ a, square @ square

    def three_terms(start: int) -> Tensor:
        first, second, third = (float(factorial(start + k)) for k in (1, 2, 3))
        return cube / third + square / second + a / first

    last = 8 if a.dtype.real is float32 else 16
    total = three_terms(last)
    for start in range(last, 0, -4):
        total = _plus_diagonal(total, 1 / factorial(start)) @ fourth + three_terms(start - 4)
    return total


def _plus_diagonal(x: Tensor, column: Tensor | float) -> Tensor:
    return ops.where(wrap(identity(x._shape, bool_)), x + column, x)


@fuse
def _squared_where(is_due: Tensor, rest: Tensor, is_apart: Tensor) -> tuple[Tensor, Tensor]:
    due = ops.where(is_due, rest, 0)  # A square that is not kept must not overflow either.
    ones = is_apart.to(rest.dtype)
    rest = ops.where(is_due, due @ due + due * (ones + ones.mT), rest)
    joins = is_apart & ((rest.detach().diagonal(0, -2, -1).unsqueeze(-1) + 1).abs() < 0.5)
    return _plus_diagonal(rest, joins), is_apart & ~joins


@fuse
def _joined(rest: Tensor, is_apart: Tensor, is_finite: Tensor) -> Tensor:
    return ops.where(is_finite, _plus_diagonal(rest, is_apart), nan)


@named
def vander(x: TensorLike, N: int | None = None) -> Tensor:
    """The powers of each element from 0 to `N - 1`, along a new last dim.

    >>> wt.linalg.vander([2, 3], 4).tolist()
    [[1, 2, 4, 8], [1, 3, 9, 27]]
    """
    points = tensor_of(x)
    points = points if points.ndim else points.unsqueeze(0)
    count = points._shape[-1] if N is None else int_of(N, "N", low=0)
    if points.dtype is bool_:
        raise error(TypeError, "needs numbers, not bool")
    is_first = ops.arange(count) == 0
    return ops.where(is_first, 1, points.unsqueeze(-1)).cumprod(-1)
