"""The matrix product."""

from __future__ import annotations

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from math import prod
from typing import Any

from wgtensor.core.primitive import Primitive, bind
from wgtensor.core.value import Spec, Typed, Value
from wgtensor.kernels import matmul as matmul_kernel
from wgtensor.kernels.array import Array
from wgtensor.kernels.expression import Expr
from wgtensor.primitives.elementwise import broadcast_shapes
from wgtensor.primitives.views import broadcast, move_axis, reshape


@dataclass(slots=True, unsafe_hash=True)
class MatMul(Primitive):
    """Its operands have the same batch axes."""

    def spec(self, a: Typed, b: Typed) -> Spec:
        return Spec((*a.shape[:-1], b.shape[-1]), a.dtype)

    def run(self, a: Array, b: Array) -> Expr:
        return matmul_kernel.matmul(a, b)

    def saves(self, position: int) -> Collection[int]:
        return (1 - position,)

    def gradient(self, position: int, g: Value, out: Any, a: Any, b: Any) -> Value:
        return matmul(transposed(a), g) if position else matmul(g, transposed(b))

    def batch(self, size: int, mapped: Sequence[bool], a: Value, b: Value) -> Value:
        return matmul(a, b)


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
    batch = broadcast_shapes(a.shape[:-2], b.shape[:-2])
    return bind(MatMul(), broadcast(a, batch + a.shape[-2:]), broadcast(b, batch + b.shape[-2:]))
