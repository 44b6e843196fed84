"""The base class of the decompositions, and the pieces that their formulas share."""

from __future__ import annotations

from collections.abc import Sequence
from math import prod
from typing import Any

from wgtensor.core.lazy import Lazy, as_expressions, expressions
from wgtensor.core.primitive import MultiPrimitive, bind
from wgtensor.core.value import Typed, Value
from wgtensor.dtypes import bool_, int32
from wgtensor.errors import OutOfMemoryError, error
from wgtensor.gpu import device as devices
from wgtensor.gpu.faults import Site
from wgtensor.kernels.array import Array, constant
from wgtensor.kernels.blocks import in_batches
from wgtensor.kernels.expression import Expr
from wgtensor.primitives import elementwise as ew
from wgtensor.primitives.indexing import Check
from wgtensor.primitives.reductions import reduce
from wgtensor.primitives.triangular import diagonal, identity, on_diagonal, stacked
from wgtensor.primitives.views import (
    all_mapped,
    narrow,
    reshape,
    unsqueeze,
    zeros,
)

_NEEDS_PHASE = Site(
    RuntimeError,
    "backward: complex eigenvectors and singular vectors are defined only up to a phase, but the "
    "loss depends on that phase",
)


class Decomposition(MultiPrimitive):
    """It takes any batch axes. Its results are a formula of primitives and of its own kernels."""

    __slots__ = ()

    def factors(self, a: Value) -> Sequence[Value]:
        """The results, for one batch axis and matrices that are not empty."""
        raise NotImplementedError

    def scratch(self, a: Typed) -> int:
        """For one matrix, the bytes of the largest buffer that a kernel binds whole."""
        return prod(a.shape[-2:]) * a.dtype.itemsize

    def run(self, a: Array) -> Sequence[Expr]:
        return as_expressions(self._of_any_batch, a)

    def _of_any_batch(self, a: Array) -> list[Value]:
        specs = self.specs(a)
        if 0 in a.shape:
            return [
                identity(x.shape, x.dtype) if len(x.shape) == len(a.shape) else zeros(x)
                for x in specs
            ]
        if (needed := self.scratch(a)) > (limit := devices.get().max_binding):
            size = f"a {a.shape[-2]} by {a.shape[-1]} matrix of {a.dtype.name} needs {needed:,}"
            raise error(OutOfMemoryError, f"{size} bytes, past the binding limit of {limit:,}")
        level, matrices = Lazy(), stacked(a)
        room = constant(0, int32, (matrices.shape[0], needed // 4))
        found = in_batches(lambda own, _: expressions(self.factors(own)), matrices, room)  # type: ignore[arg-type]
        return [reshape(level.lazy(x), spec.shape) for x, spec in zip(found, specs, strict=True)]

    def batch(self, size: int, mapped: Sequence[bool], *args: Value) -> Sequence[Value]:
        return bind(self, *all_mapped(size, mapped, args))


def expression(x: Value) -> Expr:
    """A value of `Decomposition.factors`, for a kernel."""
    return expressions([x])[0]


def require_at_most(a: Typed, size: int, most: int, what: str) -> None:
    if size > most:
        shape = f"{a.shape[-2]} by {a.shape[-1]}"
        raise error(ValueError, f"takes matrices of up to {most:,} {what}, not {shape}")


def rows(x: Value, start: int, count: int) -> Value:
    return narrow(x, len(x.shape) - 2, start, count)


def columns(x: Value, start: int, count: int) -> Value:
    return narrow(x, len(x.shape) - 1, start, count)


def as_row(x: Value, like: Typed | None = None) -> Value:
    """A vector, to multiply each column of a matrix by its element."""
    return ew.cast(unsqueeze(x, len(x.shape) - 1), (like or x).dtype)


def as_column(x: Value, like: Typed | None = None) -> Value:
    return ew.cast(unsqueeze(x, len(x.shape)), (like or x).dtype)


def largest_of(x: Value) -> Value:
    """The largest real or imaginary part of each batch entry, with all of its axes."""
    parts = ew.apply("largest_part", x, dtype=x.dtype.real)
    return reduce("maximum", parts, tuple(range(1, len(x.shape))), keepdim=True)


def scaled_down(largest: Value, x: Value) -> Value:
    """By the power of two that takes `largest_of` to just below 1. If that is not finite, 0."""
    return ew.apply("scaled_down", largest, x)


def scaled_up(largest: Value, values: Value) -> Value:
    """Back again, for a vector of each batch entry."""
    return ew.apply("scaled_up", reshape(largest, (values.shape[0], 1)), values)


def unless_finite(largest: Value, info: Value) -> Value:
    """`info`, with 1 for each matrix that held a NaN or an infinity."""
    return ew.where(ew.apply("isfinite", reshape(largest, info.shape), dtype=bool_), info, 1)


def over_gaps(x: Value, values: Value) -> Value:
    """`x[i, j] / (values[j] - values[i])`, with 0 on the diagonal."""
    is_own = on_diagonal(x.shape)
    gaps = ew.where(is_own, 1, ew.sub(as_row(values), as_column(values)))
    return ew.where(is_own, 0, ew.div(x, ew.cast(gaps, x.dtype)))


def with_diagonal(x: Value, g: Any) -> Value:
    """`x` plus a diagonal matrix of the gradient `g`, if there is one."""
    return x if g is None else ew.add(x, ew.where(on_diagonal(x.shape), as_row(g, x), 0))


def check_phase(projected: Value) -> None:
    """`projected` is `Vᴴ gV`. A loss that ignores the vectors' phases makes its diagonal real."""
    if projected.dtype.is_complex and 0 not in projected.shape:
        rank = len(projected.shape)
        size = reduce("maximum", ew.absolute(projected), (rank - 2, rank - 1))
        bound = as_column(ew.mul(ew.maximum(size, 1), 0.01))
        depends = ew.lt(bound, ew.absolute(ew.imag(diagonal(projected))))
        bind(Check(_NEEDS_PHASE, 0, 1), ew.cast(depends, int32))
