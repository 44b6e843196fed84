"""The classical orthogonal polynomials. A degree is cut to a whole number; below 0 it gives 0."""

from __future__ import annotations

from wgtensor.cells.base import wrap
from wgtensor.core.lazy import fused
from wgtensor.core.value import Value
from wgtensor.dtypes import float32, int32
from wgtensor.errors import error, named
from wgtensor.gpu.library import require_function
from wgtensor.kernels.array import constant
from wgtensor.ops.arguments import TensorLike, as_scalar, promoted
from wgtensor.ops.indexing.checks import require
from wgtensor.primitives import elementwise as ew
from wgtensor.tensor import Tensor
from wgtensor.transforms.history import detached

MOST_DEGREE = 1024  # The bound of the loop in shaders/lib/orthogonal.wgsl.


def _polynomial(family: int, input: TensorLike, n: TensorLike) -> Tensor:
    """`family` is the number by which the shader knows it."""
    x, degree = map(ew.widened, given := promoted(input, n, at_least=float32, wide=True))
    require_function(f"orthogonal_polynomial_{x.dtype.wgsl}")
    degree, problem = detached(degree), f"n must be at most {MOST_DEGREE}"
    if (number := as_scalar(n)) is None:
        require(_is_within_limit(degree), problem)
    elif number >= MOST_DEGREE + 1:
        raise error(ValueError, f"{problem}, not {number}")
    values = ew.apply("orthogonal_polynomial", constant(family, int32), x, degree)
    return wrap(ew.cast(values, given[0].dtype))


@fused
def _is_within_limit(degree: Value) -> Value:
    return ew.logical_not(ew.le(MOST_DEGREE + 1, degree))


@named
def chebyshev_polynomial_t(input: TensorLike, n: TensorLike) -> Tensor:
    """Chebyshev's polynomial of the first kind and degree `n`.

    >>> wt.special.chebyshev_polynomial_t(2.0, [0, 1, 2])
    tensor([1., 2., 7.])
    """
    return _polynomial(0, input, n)


@named
def chebyshev_polynomial_u(input: TensorLike, n: TensorLike) -> Tensor:
    """Chebyshev's polynomial of the second kind and degree `n`.

    >>> wt.special.chebyshev_polynomial_u(2.0, [0, 1, 2])
    tensor([ 1.,  4., 15.])
    """
    return _polynomial(1, input, n)


@named
def chebyshev_polynomial_v(input: TensorLike, n: TensorLike) -> Tensor:
    """Chebyshev's polynomial of the third kind and degree `n`.

    >>> wt.special.chebyshev_polynomial_v(2.0, [0, 1, 2])
    tensor([ 1.,  3., 11.])
    """
    return _polynomial(2, input, n)


@named
def chebyshev_polynomial_w(input: TensorLike, n: TensorLike) -> Tensor:
    """Chebyshev's polynomial of the fourth kind and degree `n`.

    >>> wt.special.chebyshev_polynomial_w(2.0, [0, 1, 2])
    tensor([ 1.,  5., 19.])
    """
    return _polynomial(3, input, n)


@named
def shifted_chebyshev_polynomial_t(input: TensorLike, n: TensorLike) -> Tensor:
    """`chebyshev_polynomial_t(2 * input - 1, n)`.

    >>> wt.special.shifted_chebyshev_polynomial_t(2.0, [0, 1, 2])
    tensor([ 1.,  3., 17.])
    """
    return _polynomial(4, input, n)


@named
def shifted_chebyshev_polynomial_u(input: TensorLike, n: TensorLike) -> Tensor:
    """`chebyshev_polynomial_u(2 * input - 1, n)`.

    >>> wt.special.shifted_chebyshev_polynomial_u(2.0, [0, 1, 2])
    tensor([ 1.,  6., 35.])
    """
    return _polynomial(5, input, n)


@named
def shifted_chebyshev_polynomial_v(input: TensorLike, n: TensorLike) -> Tensor:
    """`chebyshev_polynomial_v(2 * input - 1, n)`.

    >>> wt.special.shifted_chebyshev_polynomial_v(2.0, [0, 1, 2])
    tensor([ 1.,  5., 29.])
    """
    return _polynomial(6, input, n)


@named
def shifted_chebyshev_polynomial_w(input: TensorLike, n: TensorLike) -> Tensor:
    """`chebyshev_polynomial_w(2 * input - 1, n)`.

    >>> wt.special.shifted_chebyshev_polynomial_w(2.0, [0, 1, 2])
    tensor([ 1.,  7., 41.])
    """
    return _polynomial(7, input, n)


@named
def legendre_polynomial_p(input: TensorLike, n: TensorLike) -> Tensor:
    """Legendre's polynomial of degree `n`.

    >>> wt.special.legendre_polynomial_p(2.0, [0, 1, 2])
    tensor([1. , 2. , 5.5])
    """
    return _polynomial(8, input, n)


@named
def laguerre_polynomial_l(input: TensorLike, n: TensorLike) -> Tensor:
    """Laguerre's polynomial of degree `n`.

    >>> wt.special.laguerre_polynomial_l(2.0, [0, 1, 2])
    tensor([ 1., -1., -1.])
    """
    return _polynomial(9, input, n)


@named
def hermite_polynomial_h(input: TensorLike, n: TensorLike) -> Tensor:
    """The physicists' Hermite polynomial of degree `n`.

    >>> wt.special.hermite_polynomial_h(2.0, [0, 1, 2])
    tensor([ 1.,  4., 14.])
    """
    return _polynomial(10, input, n)


@named
def hermite_polynomial_he(input: TensorLike, n: TensorLike) -> Tensor:
    """The probabilists' Hermite polynomial of degree `n`.

    >>> wt.special.hermite_polynomial_he(2.0, [0, 1, 2])
    tensor([1., 2., 3.])
    """
    return _polynomial(11, input, n)
