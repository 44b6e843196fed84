"""The matrix product."""

from __future__ import annotations

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from math import prod
from typing import Any

from wgtensor.core.primitive import EVERY_ARGUMENT, Primitive, bind
from wgtensor.core.value import Spec, Typed, Value
from wgtensor.kernels import matmul as matmul_kernel
from wgtensor.kernels.expression import Expr
from wgtensor.kernels.layout import Shape, inverse
from wgtensor.primitives.elementwise import broadcast_shapes, cast
from wgtensor.primitives.views import all_mapped, move_axis, permute, reshape


@dataclass(slots=True, unsafe_hash=True)
class MatMul(Primitive):
    """Its operands have the same batch axes.

    If it `widens`, `b` may be narrower than `a`, and the result stays in the compute dtype of `a`.
    """

    widens: bool = False
    inlined = EVERY_ARGUMENT

    def spec(self, a: Typed, b: Typed) -> Spec:
        return Spec((*a.shape[:-1], b.shape[-1]), a.dtype.compute if self.widens else a.dtype)

    def run(self, a: Expr, b: Expr) -> Expr:
        return matmul_kernel.matmul(a, b, self.spec(a, b).dtype)

    def saves(self, position: int) -> Collection[int]:
        return (1 - position,)

    def gradient(self, position: int, g: Value, out: Any, a: Any, b: Any) -> Value:
        if self.widens:  # Only `a` can be of floats.
            return cast(bind(self, g, transposed(b)), a.dtype)
        return matmul(transposed(a), g) if position else matmul(g, transposed(b))

    def batch(self, size: int, mapped: Sequence[bool], a: Value, b: Value) -> Value:
        return bind(self, *all_mapped(size, mapped, (a, b))) if self.widens else matmul(a, b)


def transposed(x: Value) -> Value:
    return move_axis(x, len(x.shape) - 1, len(x.shape) - 2)


def matmul(a: Value, b: Value) -> Value:
    """For operands of rank 2 or more, whose batch axes broadcast."""
    if len(a.shape) > 2 == len(b.shape):
        # One tall product, so that b's gradient is never stored once per batch entry.
        tall = matmul(reshape(a, (prod(a.shape[:-1]), a.shape[-1])), b)
        return reshape(tall, (*a.shape[:-1], b.shape[-1]))
    if len(b.shape) > 2 == len(a.shape):
        return transposed(matmul(transposed(b), transposed(a)))
    if a.shape[:-2] == b.shape[:-2]:
        return bind(MatMul(), a, b)
    return _broadcast_product(a, b, broadcast_shapes(a.shape[:-2], b.shape[:-2]))


def _broadcast_product(a: Value, b: Value, batch: Shape) -> Value:
    """A batch axis that only `a` has joins its rows, and one that only `b` has joins its columns.

    Repeating an operand instead would store it, and its gradient, once for each batch entry.
    """
    a, b = (reshape(x, (1,) * (len(batch) + 2 - len(x.shape)) + x.shape) for x in (a, b))
    m, n = len(batch), len(batch) + 1
    shared = [axis for axis in range(m) if a.shape[axis] == b.shape[axis]]
    rows = [axis for axis in range(m) if axis not in shared and b.shape[axis] == 1]
    columns = [axis for axis in range(m) if axis not in shared + rows]
    shape, depth = (*batch, a.shape[m], b.shape[n]), a.shape[n]
    outer, order = tuple(shape[axis] for axis in shared), (*shared, *rows, m, *columns, n)
    height, width = (prod(shape[axis] for axis in axes) for axes in ((*rows, m), (*columns, n)))
    left = reshape(permute(a, order), (*outer, height, depth))
    right = reshape(permute(b, order), (*outer, depth, width))
    product = reshape(bind(MatMul(), left, right), tuple(shape[axis] for axis in order))
    return permute(product, inverse(order))
