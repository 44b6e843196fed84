"""Linear maps, dropout and unit vectors."""

from __future__ import annotations

from math import prod

from wgtensor import ops
from wgtensor.cells.base import wrap
from wgtensor.core.lazy import fused
from wgtensor.core.value import Value
from wgtensor.errors import error, named
from wgtensor.kernels.layout import replaced
from wgtensor.nn.functional.arguments import (
    broadcasts_to,
    floats,
    inexact,
    probability,
    result_for,
)
from wgtensor.nn.functional.norms import layer_norm as layer_norm  # Pickles look for it here.
from wgtensor.ops.arguments import axis_of, reduced_axes
from wgtensor.ops.halves import in_float32
from wgtensor.primitives import elementwise as ew
from wgtensor.primitives.reductions import reduce
from wgtensor.tensor import Tensor
from wgtensor.transforms.history import detached


@named
def linear(input: Tensor, weight: Tensor, bias: Tensor | None = None) -> Tensor:
    """Return `input @ weight.T + bias`.

    >>> wt.nn.functional.linear(wt.ones(2), wt.tensor([[1.0, 2.0]]), wt.ones(1)).tolist()
    [4.0]
    """
    x, weight = inexact(input), inexact(weight, "weight")
    if weight.ndim not in (1, 2) or x.ndim == 0 or x.shape[-1] != weight.shape[-1]:
        shapes = f"input of shape {tuple(x.shape)} and weight of shape {tuple(weight.shape)}"
        raise error(ValueError, f"{shapes} must end in the same number of features")
    output = x @ weight.t()
    if bias is None:
        return output
    bias = inexact(bias, "bias")
    if bias.dtype is not output.dtype:
        raise error(TypeError, f"bias is {bias.dtype.name}, but the weight is {weight.dtype.name}")
    broadcasts_to("bias", bias, output.shape)
    return output + bias


@named
def dropout(input: Tensor, p: float = 0.5, training: bool = True, inplace: bool = False) -> Tensor:
    """In training, zero each element with probability `p` and scale the rest by `1 / (1 - p)`.

    >>> sorted(set(wt.nn.functional.dropout(wt.ones(100), 0.5).tolist()))
    [0.0, 2.0]
    """
    probability("p", p)
    if not training or p == 0:
        return input
    x = floats(input)
    scale = 1 / (1 - p) if p < 1 else 0.0
    return result_for(x, ops.where(ops.rand(x.shape) >= p, x * scale, 0.0), inplace)


@named
@in_float32
def normalize(
    input: Tensor, p: float = 2.0, dim: int | tuple[int, ...] = 1, eps: float = 1e-12
) -> Tensor:
    """Divide by the `p`-norm along `dim`, or by `eps` where that is larger.

    >>> wt.nn.functional.normalize(wt.tensor([[0.0, 4.0], [0.0, 0.0]])).tolist()
    [[0.0, 1.0], [0.0, 0.0]]
    """
    x = inexact(input)
    if not x.numel() or (isinstance(p, (int, float)) and p <= 0):
        return x / x.norm(p, dim, keepdim=True).clamp(min=eps)
    # The norm itself may overflow, though the quotient never does.
    scale = wrap(_scale_for(detached(x._value()), reduced_axes(dim, x._value())))
    x = x * scale
    return x / x.norm(p, dim, keepdim=True).clamp(min=scale * eps)


@fused
def _scale_for(x: Value, axes: tuple[int, ...]) -> Value:
    return ew.safe_scale(reduce("maximum", ew.absolute(x), axes, keepdim=True))


@named
@in_float32
def cosine_similarity(x1: Tensor, x2: Tensor, dim: int = 1, eps: float = 1e-8) -> Tensor:
    """Return the cosine of the angle between vectors along `dim`.

    >>> wt.nn.functional.cosine_similarity(wt.tensor([[2.0, 0.0]]), wt.eye(2)).tolist()
    [1.0, 0.0]
    """
    x1, x2 = floats(x1, "x1", x2), floats(x2, "x2", x1)
    shape = ops.broadcast_tensors(x1, x2)[0].shape
    axis = axis_of(dim, len(shape))
    # Each is normalised at its own size. Only `dim` itself has to be broadcast first.
    a, b = (x.reshape((1,) * (len(shape) - x.ndim) + tuple(x.shape)) for x in (x1, x2))
    if shape:
        a, b = (x.expand(replaced(tuple(x.shape), axis, shape[axis])) for x in (a, b))
    a, b = normalize(a, 2.0, axis, eps), normalize(b, 2.0, axis, eps)
    if prod(shape) <= max(a.numel(), b.numel()):
        return (a * b).sum(axis)
    # Every vector meets many others, so a matrix product saves storing each pair's products.
    return (a.movedim(axis, -1).unsqueeze(-2) @ b.movedim(axis, -1).unsqueeze(-1))[..., 0, 0]
