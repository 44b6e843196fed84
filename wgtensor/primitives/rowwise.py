"""Primitives that are a formula of elementwise work and totals over rows, run as one kernel.

The formula is written with other primitives, and serves three ways. Traced, it is the fused kernel.
Where rows are too long for that, it runs as a reduction for each total. And under a transform, the
formula of a gradient runs op by op, which gives higher derivatives without further rules.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any

from wgtensor.core.lazy import Lazy, LazyExpr, as_expressions, expressions
from wgtensor.core.modes import call_on_level
from wgtensor.core.primitive import MultiPrimitive, Primitive, bind
from wgtensor.core.state import state
from wgtensor.core.value import BASE_RANK, Spec, Tracer, Typed, Value
from wgtensor.kernels.array import Array
from wgtensor.kernels.expression import Expr
from wgtensor.kernels.rows import RowProgram
from wgtensor.primitives import elementwise as ew
from wgtensor.primitives.reductions import Reduce, reduce
from wgtensor.primitives.views import Strided, all_mapped, reshape, unsqueeze


@dataclass(slots=True, unsafe_hash=True)
class RowKernel(MultiPrimitive):
    """All arguments have the rank of the first, and broadcast to its shape."""

    axes: tuple[int, ...]

    def formula(self, *args: Any, **_: Any) -> Sequence[Value]:
        """Each result has the first argument's shape, or one element for each of its rows."""
        raise NotImplementedError

    def total(self, x: Value, combine: str = "add") -> Value:
        return reduce(combine, x, self.axes, keepdim=True)

    def total_again(self, x: Value, differs: Value, earlier: Callable[[], Value]) -> Value:
        """A total that is `earlier()` but for the rare row that `differs`, which alone pays."""
        level = state.base_level
        if type(level) is not _RowLevel:
            return self.total(x)
        terms, is_needed = expressions([x, differs])
        found = LazyExpr(level, level.program.total("add", terms, is_needed))
        return ew.where(differs, reshape(found, differs.shape), earlier())

    def row_spec(self, x: Typed) -> Spec:
        shape = tuple(1 if axis in self.axes else n for axis, n in enumerate(x.shape))
        return Spec(shape, x.dtype.compute)

    def run(self, *args: Array) -> Sequence[Expr]:
        program = RowProgram(args[0].shape, self.axes)
        if program.is_usable and not any(x.dtype.is_wide for x in args):
            results = call_on_level(_RowLevel(program), self.formula, *args)
            if arrays := program.run(expressions(results)):
                return arrays
        return as_expressions(self.formula, *args)

    def batch(self, size: int, mapped: Sequence[bool], *args: Value) -> Sequence[Value]:
        shifted = replace(self, axes=tuple(axis + 1 for axis in self.axes))
        return bind(shifted, *with_leading_axis(size, mapped, args))


def with_leading_axis(size: int, mapped: Sequence[bool], args: Sequence[Value]) -> list[Value]:
    """The first argument with the batch axis, and the others with one that broadcasts to it."""
    others = [x if own else unsqueeze(x, 0) for x, own in zip(args[1:], mapped[1:], strict=True)]
    return all_mapped(size, mapped[:1], args[:1]) + others


def is_transformed(args: Sequence[Value]) -> bool:
    return any(isinstance(x, Tracer) and x.level.rank > BASE_RANK for x in args)


def fused_unless_transformed(kernel: RowKernel, *args: Value) -> Sequence[Value]:
    """For a kernel that has no gradient rule."""
    return kernel.formula(*args) if is_transformed(args) else bind(kernel, *args)


class _RowLevel(Lazy):
    def __init__(self, program: RowProgram) -> None:
        super().__init__()
        self.program = program

    def process(self, primitive: Primitive, args: Sequence[Value]) -> Value:
        exprs, program = expressions(args), self.program
        if type(primitive) is Reduce:
            return LazyExpr(self, program.total(primitive.combine, exprs[0]))
        if type(primitive) is Strided and primitive.layout.shape == program.shape:
            is_constant = type(exprs[0]) is Array and exprs[0].buffer is None
            if exprs[0].shape == program.row_shape and not is_constant:
                exprs = [program.keep(exprs[0])]
        return self.lazy(primitive.run(*exprs))
