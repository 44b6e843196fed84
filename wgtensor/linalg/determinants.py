"""Determinants."""

from __future__ import annotations

from typing import NamedTuple

from wgtensor.cells.base import wrap
from wgtensor.compiler import fuse
from wgtensor.errors import named
from wgtensor.linalg.arguments import square_of
from wgtensor.ops.arguments import TensorLike
from wgtensor.primitives.determinants import determinant, log_determinant
from wgtensor.primitives.elimination import factor_lu
from wgtensor.tensor import Tensor
from wgtensor.transforms.history import detached


class SignedLog(NamedTuple):
    sign: Tensor
    logabsdet: Tensor


@named
@fuse
def det(A: TensorLike) -> Tensor:
    """The determinant. Its gradients are right at a singular matrix too.

    >>> wt.linalg.det([[1.0, 3.0], [2.0, 4.0]])
    tensor(-2.)
    """
    a = square_of(A)
    return wrap(determinant(a, *factor_lu(detached(a))[:2]))


@named
@fuse
def slogdet(A: TensorLike) -> SignedLog:
    """The determinant's sign, and the logarithm of its size, which neither overflow nor underflow.

    >>> wt.linalg.slogdet([[0.0, 1.0], [1.0, 0.0]])
    SignedLog(sign=tensor(-1.), logabsdet=tensor(0.))
    """
    a = square_of(A)
    return SignedLog(*map(wrap, log_determinant(a, *factor_lu(detached(a))[:2])))
