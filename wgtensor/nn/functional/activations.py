"""Elementwise nonlinearities and softmax."""

from __future__ import annotations

import math

from wgtensor import compiler, ops
from wgtensor.dtypes import DType
from wgtensor.errors import error, named
from wgtensor.nn.functional.arguments import floats, result_for
from wgtensor.ops.arguments import one_of
from wgtensor.ops.halves import in_float32
from wgtensor.tensor import Tensor


@named
def relu(input: Tensor, inplace: bool = False) -> Tensor:
    """Return `max(x, 0)`.

    >>> wt.nn.functional.relu(wt.tensor([-1.0, 2.0])).tolist()
    [0.0, 2.0]
    """
    return result_for(input, ops.relu(input), inplace)


@named
def leaky_relu(input: Tensor, negative_slope: float = 0.01, inplace: bool = False) -> Tensor:
    """Return `x` where it is positive and `negative_slope * x` elsewhere.

    >>> wt.nn.functional.leaky_relu(wt.tensor([-1.0, 2.0]), 0.25).tolist()
    [-0.25, 2.0]
    """
    x = floats(input)
    return result_for(x, ops.where(x > 0, x, x * negative_slope), inplace)


@named
def elu(input: Tensor, alpha: float = 1.0, inplace: bool = False) -> Tensor:
    """Return `x` where it is positive and `alpha * (exp(x) - 1)` elsewhere.

    >>> wt.nn.functional.elu(wt.tensor([-100.0, 2.0])).tolist()
    [-1.0, 2.0]
    """
    x = floats(input)
    positive = x > 0
    # The unused branch must not overflow, or its zero gradient would become NaN.
    curve = x.masked_fill(positive, 0.0).expm1() * alpha
    return result_for(x, ops.where(positive, x, curve), inplace)


@named
@in_float32
def gelu(input: Tensor, approximate: str = "none") -> Tensor:
    """Return `x` times the normal distribution function of `x`, or its `"tanh"` approximation.

    >>> round(wt.nn.functional.gelu(wt.tensor(1.0)).item(), 5)
    0.84134
    """
    one_of(approximate, "approximate", ("none", "tanh"))
    return (_exact_gelu if approximate == "none" else _tanh_gelu)(floats(input))


@compiler.fuse
def _exact_gelu(x: Tensor) -> Tensor:
    # erfc keeps the left tail, which 1 + erf would round to zero.
    return 0.5 * x * (x * -math.sqrt(0.5)).erfc()


@compiler.fuse
def _tanh_gelu(x: Tensor) -> Tensor:
    # (1 + tanh(u)) / 2 is sigmoid(2u), which does not cancel.
    return x * (math.sqrt(8 / math.pi) * (x + 0.044715 * x * x * x)).sigmoid()


@named
def silu(input: Tensor, inplace: bool = False) -> Tensor:
    """Return `x * sigmoid(x)`.

    >>> round(wt.nn.functional.silu(wt.tensor(1.0)).item(), 4)
    0.7311
    """
    x = floats(input)
    return result_for(x, x * x.sigmoid(), inplace)


@named
@in_float32
def softplus(input: Tensor, beta: float = 1.0, threshold: float = 20.0) -> Tensor:
    """Return `log(1 + exp(beta * x)) / beta`, or `x` once `beta * x` passes `threshold`.

    >>> round(wt.nn.functional.softplus(wt.tensor(0.0)).item(), 4)
    0.6931
    """
    if beta == 0:
        raise error(ValueError, "beta must not be 0")
    x = floats(input)
    scaled = x * beta
    return ops.where(scaled > threshold, x, ops.logaddexp(scaled, ops.zeros(())) / beta)


@named
def logsigmoid(input: Tensor) -> Tensor:
    """Return `log(sigmoid(x))` without underflow.

    >>> wt.nn.functional.logsigmoid(wt.tensor(-200.0)).item()
    -200.0
    """
    return -ops.logaddexp(-floats(input), 0.0)


@named
def sigmoid(input: Tensor) -> Tensor:
    """Return `1 / (1 + exp(-x))`.

    >>> wt.nn.functional.sigmoid(wt.tensor(0.0)).item()
    0.5
    """
    return ops.sigmoid(input)


@named
def tanh(input: Tensor) -> Tensor:
    """Return the hyperbolic tangent.

    >>> wt.nn.functional.tanh(wt.tensor(100.0)).item()
    1.0
    """
    return ops.tanh(input)


@named
def softmax(input: Tensor, dim: int | None = None, *, dtype: DType | None = None) -> Tensor:
    """Exponentiate and normalise along `dim`, which only a vector or a matrix may omit.

    >>> wt.nn.functional.softmax(wt.zeros(2), dim=0).tolist()
    [0.5, 0.5]
    """
    return ops.softmax(input, _softmax_dim(input, dim), dtype)


@named
def log_softmax(input: Tensor, dim: int | None = None, *, dtype: DType | None = None) -> Tensor:
    """Return the logarithm of `softmax`, without underflow.

    >>> wt.nn.functional.log_softmax(wt.tensor([0.0, -200.0]), dim=0).tolist()
    [0.0, -200.0]
    """
    return ops.log_softmax(input, _softmax_dim(input, dim), dtype)


def _softmax_dim(input: Tensor, dim: int | None) -> int:
    if dim is not None:
        return dim
    if len(shape := tuple(ops.as_tensor(input).shape)) > 2:
        raise error(ValueError, f"dim is needed for an input of shape {shape}")
    return -1
