"""The functions of probability and statistics."""

from __future__ import annotations

from wgtensor import ops
from wgtensor.cells.base import wrap
from wgtensor.core.lazy import fused
from wgtensor.core.value import Value
from wgtensor.dtypes import float32
from wgtensor.errors import named
from wgtensor.ops.arguments import TensorLike, promoted
from wgtensor.ops.elementwise.special import applied
from wgtensor.ops.halves import in_float32
from wgtensor.primitives import elementwise as ew
from wgtensor.tensor import Tensor


@named
def gammaln(input: TensorLike) -> Tensor:
    """Another name for `wt.lgamma`.

    >>> wt.special.gammaln(5.0)
    tensor(3.1781)
    """
    return ops.lgamma(input)


@named
def psi(input: TensorLike) -> Tensor:
    """Another name for `wt.digamma`.

    >>> wt.special.psi(1.0)
    tensor(-0.5772)
    """
    return ops.digamma(input)


@named
def multigammaln(input: TensorLike, p: int) -> Tensor:
    """Another name for `wt.mvlgamma`.

    >>> wt.special.multigammaln(3.0, 2)
    tensor(1.5502)
    """
    return ops.mvlgamma(input, p)


@named
def gammainc(input: TensorLike, other: TensorLike) -> Tensor:
    """Another name for `wt.igamma`.

    >>> wt.special.gammainc(1.0, 2.0)
    tensor(0.8647)
    """
    return ops.igamma(input, other)


@named
def gammaincc(input: TensorLike, other: TensorLike) -> Tensor:
    """Another name for `wt.igammac`.

    >>> wt.special.gammaincc(1.0, 2.0)
    tensor(0.1353)
    """
    return ops.igammac(input, other)


@named
def expit(input: TensorLike) -> Tensor:
    """Another name for `wt.sigmoid`.

    >>> wt.special.expit(0.0)
    tensor(0.5)
    """
    return ops.sigmoid(input)


@named
def zeta(input: TensorLike, other: TensorLike) -> Tensor:
    """Hurwitz's zeta function: the sum of `(other + k) ** -input` for k from 0 on.

    >>> wt.special.zeta(2.0, 1.0)
    tensor(1.6449)
    """
    return applied("zeta", input, other)


@named
def erfcx(input: TensorLike) -> Tensor:
    """`exp(x * x) * erfc(x)`, which does not underflow.

    >>> wt.special.erfcx([0.0, 100.0])
    tensor([1.    , 0.0056])
    """
    return applied("erfcx", input)


@named
def ndtr(input: TensorLike) -> Tensor:
    """The chance that a standard normal variable is below the input.

    >>> wt.special.ndtr([0.0, 1.0])
    tensor([0.5   , 0.8413])
    """
    return applied("ndtr", input)


@named
def log_ndtr(input: TensorLike) -> Tensor:
    """The logarithm of `ndtr`, accurate in both tails.

    >>> wt.special.log_ndtr(-20.0)
    tensor(-203.9172)
    """
    return applied("log_ndtr", input)


@named
def ndtri(input: TensorLike) -> Tensor:
    """The inverse of `ndtr`.

    >>> wt.special.ndtri([0.5, 0.975])
    tensor([0.  , 1.96])
    """
    return applied("ndtri", input)


@named
def entr(input: TensorLike) -> Tensor:
    """`-x * log(x)`, which is 0 at 0, and minus infinity below.

    >>> wt.special.entr([0.0, 0.5])
    tensor([0.    , 0.3466])
    """
    return applied("entr", input)


@named
@in_float32
def xlog1py(input: TensorLike, other: TensorLike) -> Tensor:
    """`input * log1p(other)`, but 0 where `input` is 0.

    >>> wt.special.xlog1py([0.0, 2.0], [-1.0, 1.0])
    tensor([0.    , 1.3863])
    """
    return wrap(_times_log1p(*promoted(input, other, at_least=float32)))


@fused
def _times_log1p(x: Value, y: Value) -> Value:
    vanishes = ew.logical_and(ew.eq(x, 0), ew.logical_or(ew.le(y, -1), ew.eq(y, float("inf"))))
    return ew.mul(x, ew.apply("log1p", ew.where(vanishes, 0, y)))
