"""A user's kernel as a primitive."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

from wgtensor.core.primitive import MultiPrimitive, bind
from wgtensor.core.value import Spec, Typed, Value
from wgtensor.errors import error
from wgtensor.kernels import user
from wgtensor.kernels.array import Array
from wgtensor.kernels.expression import Expr
from wgtensor.kernels.layout import Shape
from wgtensor.primitives.views import all_mapped


@dataclass(slots=True, unsafe_hash=True)
class UserKernel(MultiPrimitive):
    source: user.Source
    outputs: tuple[Spec, ...]  # Of one batch entry.
    grid: Shape  # The threads along x, y and z.
    batch_shape: Shape = ()

    def specs(self, *operands: Typed) -> Sequence[Spec]:
        return [Spec(self.batch_shape + shape, dtype) for shape, dtype in self.outputs]

    def run(self, *operands: Array) -> Sequence[Expr]:
        return user.run(self.source, operands, self.outputs, self.grid, self.batch_shape)

    def gradients(
        self, wanted: Sequence[bool], gs: Sequence[Value | None], outs: Sequence[Any], *_: Any
    ) -> Sequence[Value | None]:
        raise error(
            RuntimeError,
            f"the kernel {self.source.name!r} has no gradient; "
            "give it one with wt.autograd.Function",
        )

    def batch(self, size: int, mapped: Sequence[bool], *operands: Value) -> Sequence[Value]:
        widened = replace(self, batch_shape=(size, *self.batch_shape))
        return bind(widened, *all_mapped(size, mapped, operands))
