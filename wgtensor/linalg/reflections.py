"""Householder reflections, in LAPACK's form."""

from __future__ import annotations

from typing import NamedTuple

from wgtensor.cells.base import wrap
from wgtensor.core.primitive import bind
from wgtensor.core.value import Value
from wgtensor.errors import error, named
from wgtensor.linalg.arguments import matrices_of
from wgtensor.ops.arguments import TensorLike, source_for
from wgtensor.primitives.orthogonal.qr import Reflections, product_of_reflections, reflected
from wgtensor.primitives.triangular import adjoint
from wgtensor.tensor import Tensor


class Reflectors(NamedTuple):
    a: Tensor
    tau: Tensor


def _factors_of(tau: TensorLike, a: Value) -> Value:
    factors = source_for(tau, a.dtype, "tau")
    if not factors.shape or factors.shape[:-1] != a.shape[:-2]:
        raise error(ValueError, f"tau of shape {factors.shape} does not suit the shape {a.shape}")
    if factors.shape[-1] > min(a.shape[-2:]):
        raise error(ValueError, f"shape {a.shape} has no room for {factors.shape[-1]} reflections")
    return factors


def reflectors_of(input: TensorLike) -> Reflectors:
    return Reflectors(*map(wrap, bind(Reflections(), matrices_of(input, "input"))))


@named
def householder_product(A: TensorLike, tau: TensorLike) -> Tensor:
    """The first columns of the product of the reflections that `geqrf` gives.

    >>> wt.linalg.householder_product([[9.0], [1.0]], [1.0]).tolist()
    [[0.0], [-1.0]]
    """
    a = matrices_of(A)
    if a.shape[-2] < a.shape[-1]:
        raise error(ValueError, f"needs at least as many rows as columns, not shape {a.shape}")
    return wrap(product_of_reflections(a, _factors_of(tau, a), a.shape[-1]))


def apply_reflectors(
    input: TensorLike, tau: TensorLike, other: TensorLike, left: bool, transpose: bool
) -> Tensor:
    a = matrices_of(input, "input")
    factors, x = _factors_of(tau, a), source_for(other, a.dtype, "other")
    if len(x.shape) < 2 or (*x.shape[:-2], x.shape[-2 if left else -1]) != a.shape[:-1]:
        raise error(ValueError, f"other of shape {x.shape} does not suit the shape {a.shape}")
    if left:
        return wrap(reflected(a, factors, x, bool(transpose)))
    return wrap(adjoint(reflected(a, factors, adjoint(x), not transpose)))
