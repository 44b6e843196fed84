"""Bessel functions of the orders 0 and 1, and Airy's function."""

from __future__ import annotations

from wgtensor.errors import named
from wgtensor.ops.arguments import TensorLike
from wgtensor.ops.elementwise.special import applied
from wgtensor.tensor import Tensor


@named
def bessel_j0(input: TensorLike) -> Tensor:
    """The Bessel function of the first kind and order 0.

    >>> wt.special.bessel_j0(1.0)
    tensor(0.7652)
    """
    return applied("bessel_j0", input)


@named
def bessel_j1(input: TensorLike) -> Tensor:
    """The Bessel function of the first kind and order 1.

    >>> wt.special.bessel_j1(1.0)
    tensor(0.4401)
    """
    return applied("bessel_j1", input)


@named
def bessel_y0(input: TensorLike) -> Tensor:
    """The Bessel function of the second kind and order 0.

    >>> wt.special.bessel_y0(1.0)
    tensor(0.0883)
    """
    return applied("bessel_y0", input)


@named
def bessel_y1(input: TensorLike) -> Tensor:
    """The Bessel function of the second kind and order 1.

    >>> wt.special.bessel_y1(1.0)
    tensor(-0.7812)
    """
    return applied("bessel_y1", input)


@named
def spherical_bessel_j0(input: TensorLike) -> Tensor:
    """`sin(x) / x`, and 1 at 0.

    >>> wt.special.spherical_bessel_j0([0.0, 1.0])
    tensor([1.    , 0.8415])
    """
    return applied("spherical_bessel_j0", input)


@named
def i0e(input: TensorLike) -> Tensor:
    """`exp(-abs(x)) * i0(x)`, which does not overflow.

    >>> wt.special.i0e(100.0)
    tensor(0.0399)
    """
    return applied("i0e", input)


@named
def i1(input: TensorLike) -> Tensor:
    """The modified Bessel function of the first kind and order 1.

    >>> wt.special.i1(1.0)
    tensor(0.5652)
    """
    return applied("i1", input)


@named
def i1e(input: TensorLike) -> Tensor:
    """`exp(-abs(x)) * i1(x)`, which does not overflow.

    >>> wt.special.i1e(100.0)
    tensor(0.0397)
    """
    return applied("i1e", input)


@named
def modified_bessel_i0(input: TensorLike) -> Tensor:
    """Another name for `i0`.

    >>> wt.special.modified_bessel_i0(1.0)
    tensor(1.2661)
    """
    return applied("i0", input)


@named
def modified_bessel_i1(input: TensorLike) -> Tensor:
    """Another name for `i1`.

    >>> wt.special.modified_bessel_i1(1.0)
    tensor(0.5652)
    """
    return applied("i1", input)


@named
def modified_bessel_k0(input: TensorLike) -> Tensor:
    """The modified Bessel function of the second kind and order 0.

    >>> wt.special.modified_bessel_k0(1.0)
    tensor(0.421)
    """
    return applied("k0", input)


@named
def modified_bessel_k1(input: TensorLike) -> Tensor:
    """The modified Bessel function of the second kind and order 1.

    >>> wt.special.modified_bessel_k1(1.0)
    tensor(0.6019)
    """
    return applied("k1", input)


@named
def scaled_modified_bessel_k0(input: TensorLike) -> Tensor:
    """`exp(x) * modified_bessel_k0(x)`, which does not underflow.

    >>> wt.special.scaled_modified_bessel_k0(100.0)
    tensor(0.1252)
    """
    return applied("k0e", input)


@named
def scaled_modified_bessel_k1(input: TensorLike) -> Tensor:
    """`exp(x) * modified_bessel_k1(x)`, which does not underflow.

    >>> wt.special.scaled_modified_bessel_k1(100.0)
    tensor(0.1258)
    """
    return applied("k1e", input)


@named
def airy_ai(input: TensorLike) -> Tensor:
    """Airy's function Ai.

    >>> wt.special.airy_ai([0.0, 1.0])
    tensor([0.355 , 0.1353])
    """
    return applied("airy_ai", input)
