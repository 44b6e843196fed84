"""A user's kernel as primitives: one that runs it, and one that picks each of its outputs."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

from wgtensor.core.primitive import Primitive, bind
from wgtensor.core.value import Spec, Typed, Value
from wgtensor.dtypes import float32
from wgtensor.errors import error
from wgtensor.kernels import user
from wgtensor.kernels.array import Array
from wgtensor.kernels.expression import Expr
from wgtensor.kernels.layout import Shape, row_major
from wgtensor.primitives.views import all_mapped


class _Outputs(Array):
    """All of a call's outputs as one value, whose shape is just the batch's."""

    __slots__ = ("arrays",)

    def __init__(self, arrays: list[Array], batch: Shape) -> None:
        super().__init__(None, float32, row_major(batch))
        self.arrays = arrays


@dataclass(slots=True, unsafe_hash=True)
class UserKernel(Primitive):
    source: user.Source
    outputs: tuple[Spec, ...]
    threads: int
    batch_shape: Shape = ()

    def spec(self, *operands: Typed) -> Spec:
        return Spec(self.batch_shape, float32)

    def run(self, *operands: Array) -> Expr:
        arrays = user.run(self.source, operands, self.outputs, self.threads, self.batch_shape)
        return _Outputs(arrays, self.batch_shape)

    def batch(self, size: int, mapped: Sequence[bool], *operands: Value) -> Value:
        widened = replace(self, batch_shape=(size, *self.batch_shape))
        return bind(widened, *all_mapped(size, mapped, operands))


@dataclass(slots=True, unsafe_hash=True)
class Pick(Primitive):
    name: str
    number: int
    output: Spec

    def spec(self, outputs: Typed) -> Spec:
        return Spec(outputs.shape + self.output.shape, self.output.dtype)

    def run(self, outputs: _Outputs) -> Expr:
        return outputs.arrays[self.number]

    def gradient(self, position: int, g: Value, out: Any, outputs: Typed) -> Value:
        raise error(
            RuntimeError,
            f"the kernel {self.name!r} has no gradient; give it one with wt.autograd.Function",
        )

    def batch(self, size: int, mapped: Sequence[bool], outputs: Value) -> Value:
        return bind(self, outputs)
