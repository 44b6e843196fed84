"""The special functions that PyTorch also has at its top level. `wt.special` has the rest."""

from __future__ import annotations

import math
from typing import TYPE_CHECKING, Self

from wgtensor.cells.base import TensorBase, wrap
from wgtensor.cells.cell import write_lock
from wgtensor.core.lazy import fused
from wgtensor.core.value import Value
from wgtensor.dtypes import float32
from wgtensor.errors import error, named
from wgtensor.gpu.library import require_function
from wgtensor.ops.arguments import TensorLike, as_float, int_of, promoted, tensor_of
from wgtensor.ops.declaration import op
from wgtensor.ops.inplace import assign
from wgtensor.primitives import elementwise as ew
from wgtensor.primitives import special
from wgtensor.primitives.reductions import reduce
from wgtensor.primitives.views import iota, reshape

if TYPE_CHECKING:
    from wgtensor.tensor import Tensor

MOST_ORDER = 100  # Of `polygamma`. Its function in WGSL takes 126, which leaves room for gradients.


def applied(function: str, *inputs: TensorLike) -> Tensor:
    """A real function of `shaders/lib/`, on the inputs in their common float dtype."""
    operands = promoted(*inputs, at_least=float32)
    require_function(f"{function}_{operands[0].dtype.wgsl}")
    return wrap(ew.apply(function, *operands))


@op(method=True, in_place=True)
def lgamma(input: TensorLike) -> Tensor:
    """The logarithm of the gamma function's absolute value.

    >>> wt.lgamma([1.0, 5.0])
    tensor([0.    , 3.1781])
    """
    return applied("lgamma", input)


@op(method=True, in_place=True)
def digamma(input: TensorLike) -> Tensor:
    """The derivative of `lgamma`.

    >>> wt.digamma(1.0)
    tensor(-0.5772)
    """
    return applied("digamma", input)


@op()
def polygamma(n: int, input: TensorLike) -> Tensor:
    """The derivative of `digamma` of order `n`, from 0 to 100.

    >>> wt.polygamma(1, 1.0)
    tensor(1.6449)
    """
    order = int_of(n, "n", low=0)
    if order > MOST_ORDER:
        raise error(ValueError, f"n must be at most {MOST_ORDER}, not {order}")
    x = as_float(input)
    require_function(f"polygamma_{x.dtype.wgsl}")
    return wrap(special.polygamma(order, x))


@op(method=True, in_place=True)
def mvlgamma(input: TensorLike, p: int) -> Tensor:
    """The logarithm of the multivariate gamma function in `p` dimensions.

    >>> wt.mvlgamma(3.0, 2)
    tensor(1.5502)
    """
    x = as_float(input)
    require_function(f"lgamma_{x.dtype.wgsl}")
    return wrap(_multivariate(x, int_of(p, "p", low=1)))


@fused
def _multivariate(x: Value, p: int) -> Value:
    wide = ew.widened(reshape(x, (*x.shape, 1)))
    terms = ew.apply("lgamma", ew.sub(wide, ew.mul(ew.cast(iota((p,), 0), wide.dtype), 0.5)))
    total = reduce("add", terms, (len(x.shape),))
    return ew.cast(ew.add(total, p * (p - 1) * math.log(math.pi) / 4), x.dtype)


@op(method=True, in_place=True)
def igamma(input: TensorLike, other: TensorLike) -> Tensor:
    """The chance that a gamma variable of shape `input` is below `other`.

    >>> wt.igamma(1.0, 2.0)
    tensor(0.8647)
    """
    return applied("igamma", input, other)


@op(method=True, in_place=True)
def igammac(input: TensorLike, other: TensorLike) -> Tensor:
    """`1 - igamma(input, other)`, accurate where that is small.

    >>> wt.igammac(1.0, 2.0)
    tensor(0.1353)
    """
    return applied("igammac", input, other)


@op(method=True, in_place=True)
def erfinv(input: TensorLike) -> Tensor:
    """The inverse of `erf`.

    >>> wt.erfinv([0.5, 1.0])
    tensor([0.4769,    inf])
    """
    return applied("erfinv", input)


@op(method=True, in_place=True)
def i0(input: TensorLike) -> Tensor:
    """The modified Bessel function of the first kind and order 0.

    >>> wt.i0([0.0, 1.0])
    tensor([1.    , 1.2661])
    """
    return applied("i0", input)


@op(method=True, in_place=True)
def sinc(input: TensorLike) -> Tensor:
    """`sin(pi * x) / (pi * x)`, and 1 at 0.

    >>> wt.sinc([0.0, 0.5])
    tensor([1.    , 0.6366])
    """
    x = as_float(input)
    return wrap(_complex_sinc(x) if x.dtype.is_complex else ew.apply("sinc", x))


@fused
def _complex_sinc(z: Value) -> Value:
    """Near 0 it is the series, which has the right derivatives there."""
    angle = ew.mul(z, math.pi)
    is_near = ew.lt(ew.absolute(angle), 2.0**-8)
    square, far = ew.mul(angle, angle), ew.where(is_near, 1, angle)
    series = ew.add(ew.mul(square, ew.sub(ew.mul(square, 1 / 120), 1 / 6)), 1)
    return ew.where(is_near, series, ew.div(ew.apply("sin", far), far))


class SpecialMethods(TensorBase):
    __slots__ = ()

    @named
    def polygamma(self, n: int) -> Tensor:
        """`wt.polygamma(n, self)`.

        >>> wt.ones(1).polygamma(1)
        tensor([1.6449])
        """
        return polygamma(n, tensor_of(self))

    @named
    def polygamma_(self, n: int) -> Self:
        """The in-place form of `polygamma`."""
        with write_lock:
            self._require_writable()
            assign(tensor_of(self), self.polygamma(n)._value())
        return self
