"""PyTorch's ops for Householder reflections. Each loads `linalg` only when it is called."""

from __future__ import annotations

from typing import TYPE_CHECKING

from wgtensor.ops.arguments import TensorLike
from wgtensor.ops.declaration import op

if TYPE_CHECKING:
    from wgtensor.linalg.reflections import Reflectors
    from wgtensor.tensor import Tensor


@op(method=True)
def geqrf(input: TensorLike) -> Reflectors:
    """A QR factorization: `R` with the reflections' vectors below it, and their factors `tau`.

    >>> [each.tolist() for each in wt.geqrf([[0.0], [2.0]])]
    [[[-2.0], [1.0]], [1.0]]
    """
    from wgtensor.linalg.reflections import reflectors_of

    return reflectors_of(input)


@op(method=True)
def orgqr(input: TensorLike, tau: TensorLike) -> Tensor:
    """`linalg.householder_product`.

    >>> wt.orgqr(*wt.geqrf([[0.0], [2.0]])).tolist()
    [[0.0], [-1.0]]
    """
    from wgtensor.linalg.reflections import householder_product

    return householder_product(input, tau)


@op(method=True)
def ormqr(
    input: TensorLike,
    tau: TensorLike,
    other: TensorLike,
    left: bool = True,
    transpose: bool = False,
) -> Tensor:
    """`Q @ other`, or `other @ Q`, for the `Q` of `geqrf` or its adjoint. It never forms `Q`.

    >>> wt.ormqr(*wt.geqrf([[0.0], [2.0]]), [[3.0], [4.0]]).tolist()
    [[-4.0], [-3.0]]
    """
    from wgtensor.linalg.reflections import apply_reflectors

    return apply_reflectors(input, tau, other, left, transpose)
