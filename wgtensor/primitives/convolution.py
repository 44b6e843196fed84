"""Convolution and max pooling, over any number of trailing axes."""

from __future__ import annotations

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from math import prod
from typing import Any

from wgtensor.core.primitive import OUTPUT, Primitive, bind
from wgtensor.core.value import Spec, Typed, Value
from wgtensor.dtypes import int32
from wgtensor.kernels import convolution, pooling
from wgtensor.kernels.array import Array, constant
from wgtensor.kernels.expression import Expr
from wgtensor.kernels.layout import Shape
from wgtensor.kernels.windows import Slide
from wgtensor.primitives.indexing import gather, scatter
from wgtensor.primitives.views import all_mapped, move_axis, reshape

# The three tensors of a convolution, by their leading axes: the batch, the groups, and each
# group's input and output channels.
INPUTS, WEIGHTS, OUTPUTS = _ROLES = "ngc", "goc", "ngo"
_KERNELS = {
    INPUTS: convolution.input_gradient,
    WEIGHTS: convolution.weight_gradient,
    OUTPUTS: convolution.output,
}


@dataclass(slots=True, unsafe_hash=True)
class Convolution(Primitive):
    """Gives one of the three tensors from the other two, which come in the order above.

    `sum(outputs * convolve(inputs, weights))` is linear in each of them, and each form is its
    gradient for one. So the gradient of any form is another form.
    """

    wanted: str
    slides: tuple[Slide, ...]

    def given(self) -> list[str]:
        return [role for role in _ROLES if role != self.wanted]

    def spec(self, a: Typed, b: Typed) -> Spec:
        sizes = dict(zip("".join(self.given()), a.shape[:3] + b.shape[:3], strict=True))
        extents = [(s.length, s.taps, s.windows)[_ROLES.index(self.wanted)] for s in self.slides]
        return Spec((*[sizes[axis] for axis in self.wanted], *extents), a.dtype)

    def run(self, a: Array, b: Array) -> Expr:
        return _KERNELS[self.wanted](a, b, self.slides)

    def saves(self, position: int) -> Collection[int]:
        return (1 - position,)

    def gradient(self, position: int, g: Value, out: Any, *args: Any) -> Value:
        given = self.given()
        known = {given[1 - position]: args[1 - position], self.wanted: g}
        form = Convolution(given[position], self.slides)
        return bind(form, *[known[role] for role in form.given()])

    def batch(self, size: int, mapped: Sequence[bool], *args: Value) -> Value:
        """The entries join the axis that the mapped tensors and the result have, and no other."""
        given = self.given()
        roles = [role for role, is_mapped in zip(given, mapped, strict=True) if is_mapped]
        (label,) = "g" if all(mapped) else set(roles[0]) & set(self.wanted) - {"g"}
        folded = list(args)
        for place, (role, x) in enumerate(zip(given, args, strict=True)):
            if mapped[place]:
                axis = role.index(label)
                each = x.shape[axis + 1]
                shape = (*x.shape[1 : axis + 1], size * each, *x.shape[axis + 2 :])
                folded[place] = reshape(move_axis(x, 0, axis), shape)
        result, axis = bind(self, *folded), self.wanted.index(label)
        shape = (*result.shape[:axis], size, each, *result.shape[axis + 1 :])
        return move_axis(reshape(result, shape), axis, 0)


@dataclass(slots=True, unsafe_hash=True)
class _Pooling(Primitive):
    slides: tuple[Slide, ...]

    def _with_extents(self, x: Typed, extents: Sequence[int]) -> Shape:
        return (*x.shape[: -len(self.slides)], *extents)

    def batch(self, size: int, mapped: Sequence[bool], *args: Value) -> Value:
        return bind(self, *all_mapped(size, mapped, args))


@dataclass(slots=True, unsafe_hash=True)
class MaxPool(_Pooling):
    """As in PyTorch, only the first of equal values gets the gradient."""

    def spec(self, x: Typed) -> Spec:
        return Spec(self._with_extents(x, [s.windows for s in self.slides]), x.dtype)

    def run(self, x: Array) -> Expr:
        return pooling.maxima(x, self.slides)

    def compares(self) -> Collection[int]:
        return (0,)

    def saves(self, position: int) -> Collection[int]:
        return (0, OUTPUT)

    def gradient(self, position: int, g: Value, out: Value, x: Value) -> Value:
        return spread_to_winners(g, bind(Winners(self.slides), x, out), self.slides)


@dataclass(slots=True, unsafe_hash=True)
class Winners(_Pooling):
    """Where each window's maximum lies."""

    def spec(self, x: Typed, largest: Typed) -> Spec:
        return Spec(largest.shape, int32)

    def run(self, x: Array, largest: Array) -> Expr:
        return pooling.winners(x, largest, self.slides)

    def compares(self) -> Collection[int]:
        return (0,)


@dataclass(slots=True, unsafe_hash=True)
class _Spread(_Pooling):
    def spec(self, g: Typed, winners: Typed) -> Spec:
        return Spec(self._with_extents(g, [s.length for s in self.slides]), g.dtype)

    def run(self, g: Array, winners: Array) -> Expr:
        return pooling.spread(g, winners, self.slides)

    def saves(self, position: int) -> Collection[int]:
        return (1,)

    def gradient(self, position: int, g: Value, out: Any, given: Typed, winners: Value) -> Value:
        rank = len(self.slides)
        found = gather(g, _flattened(winners, rank), len(g.shape) - rank, span=rank)
        return reshape(found, winners.shape)


def _flattened(x: Value, rank: int) -> Value:
    return reshape(x, (*x.shape[:-rank], prod(x.shape[-rank:])))


def spread_to_winners(g: Value, winners: Value, slides: tuple[Slide, ...]) -> Value:
    """The gradient of max pooling."""
    if pooling.windows_per_element(slides) <= 4 ** len(slides):
        return bind(_Spread(slides), g, winners)
    # Wide windows that overlap, where a scatter does less work.
    rank, lengths = len(slides), [s.length for s in slides]
    base = constant(0, g.dtype, (*g.shape[:-rank], prod(lengths)))
    total = scatter(
        "add", base, _flattened(winners, rank), _flattened(g, rank), len(g.shape) - rank
    )
    return reshape(total, (*g.shape[:-rank], *lengths))
