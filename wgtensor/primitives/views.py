"""Rearranging elements: one primitive that reads through a layout, and one that writes."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import accumulate
from math import prod
from typing import Any, NamedTuple

from wgtensor.core.primitive import EVERY_ARGUMENT, Primitive, Update, bind
from wgtensor.core.value import Spec, Typed, Value
from wgtensor.dtypes import DType, int32
from wgtensor.kernels import elementwise
from wgtensor.kernels.array import Array, constant
from wgtensor.kernels.expression import Expr, NotAViewError, Position, relayout
from wgtensor.kernels.launch import require_countable
from wgtensor.kernels.layout import Layout, Shape, inserted, moved_axes, replaced, row_major
from wgtensor.symbols import cached_by_sizes, shortcuts


class Patch(NamedTuple):
    """A gradient that is zero outside a region. The sweep adds these up at the regions' cost."""

    shape: Shape
    region: Layout
    value: Value


@dataclass(slots=True, unsafe_hash=True)
class Strided(Primitive):
    """The argument's elements at a layout's positions, counting them in row-major order."""

    layout: Layout
    is_cheap = is_view = True
    inlined = EVERY_ARGUMENT

    def spec(self, x: Typed) -> Spec:
        return Spec(self.layout.shape, x.dtype)

    def run(self, x: Expr) -> Expr:
        if isinstance(x, Array) and (direct := x.layout.compose(self.layout)):
            return x.seen_as(direct)
        try:
            return relayout(x, lambda layout: layout.compose(self.layout))
        except NotAViewError:
            return elementwise.copy(x).seen_as(self.layout)

    def gradient(self, position: int, g: Value, out: Any, x: Typed) -> Value | Patch:
        from wgtensor.primitives import indexing, reductions  # They are built on this module.

        if 0 in g.shape:
            return zeros(x)
        region = self.layout.unexpanded()
        g = reductions.sum_to(g, region.shape)
        if (undo := _undoing(region, prod(x.shape))) is not None:
            return reshape(strided(g, undo), x.shape)
        if not region.may_overlap():
            return Patch(x.shape, region, g)
        total = constant(0, x.dtype, (prod(x.shape),))
        return reshape(indexing.scatter("add", total, flat(positions(region)), flat(g), 0), x.shape)

    def batch(self, size: int, mapped: Sequence[bool], x: Value) -> Value:
        return strided(x, _for_each_entry(self.layout, x.shape))


@dataclass(slots=True, unsafe_hash=True)
class Place(Update):
    """A base with a source written over a region, which must not overlap itself."""

    region: Layout
    inlined = EVERY_ARGUMENT

    def run(self, base: Expr, source: Expr) -> Expr:
        if covers(self.region, base.shape):
            return Strided(row_major(base.shape)).run(source)
        return elementwise.place(base, self.region, source)

    def run_donated(self, base: Array, source: Expr) -> Array:
        layout = base.layout.compose(self.region)
        if layout is None:
            return elementwise.place(base, self.region, source)
        elementwise.fill([base.seen_as(layout)], [source])
        return base

    def gradient(self, position: int, g: Value, out: Any, base: Typed, source: Typed) -> Value:
        return strided(g, self.region) if position else place(g, self.region, zeros(source))

    def batch(self, size: int, mapped: Sequence[bool], *args: Value) -> Value:
        base, source = all_mapped(size, mapped, args)
        return bind(Place(_for_each_entry(self.region, base.shape)), base, source)


@dataclass(slots=True, unsafe_hash=True)
class Ignore(Primitive):
    """Its first argument. The others take part only to get a gradient, of zeros."""

    is_cheap = True
    inlined = EVERY_ARGUMENT

    def run(self, kept: Expr, *ignored: Expr) -> Expr:
        return kept

    def gradient(self, position: int, g: Value, out: Any, *args: Typed) -> Value:
        return zeros(args[position]) if position else g

    def batch(self, size: int, mapped: Sequence[bool], kept: Value, *ignored: Value) -> Value:
        return bind(self, *all_mapped(size, mapped[:1], [kept]), *ignored)


@dataclass(slots=True, unsafe_hash=True)
class Concatenate(Primitive):
    axis: int
    starts: tuple[int, ...]  # Of each piece, and then the end.
    inlined = range(4)  # Weighing more pieces against the binding limit is not worth it.

    def spec(self, *pieces: Typed) -> Spec:
        return Spec(replaced(pieces[0].shape, self.axis, self.starts[-1]), pieces[0].dtype)

    def run(self, *pieces: Expr) -> Expr:
        return elementwise.concatenate(pieces, self.axis, self.spec(*pieces).shape)

    def gradient(self, position: int, g: Value, out: Any, *pieces: Typed) -> Value:
        return narrow(g, self.axis, self.starts[position], pieces[position].shape[self.axis])

    def batch(self, size: int, mapped: Sequence[bool], *pieces: Value) -> Value:
        return concatenate(all_mapped(size, mapped, pieces), self.axis + 1)


@dataclass(slots=True, unsafe_hash=True)
class Reinterpret(Primitive):
    """A copy of the stored bytes as another dtype. A change of width resizes the last axis."""

    dtype: DType

    def spec(self, x: Typed) -> Spec:
        last = [size * x.dtype.itemsize // self.dtype.itemsize for size in x.shape[-1:]]
        return Spec((*x.shape[:-1], *last), self.dtype)

    def run(self, x: Array) -> Expr:
        shape = self.spec(x).shape
        require_countable(shape)
        return Array(elementwise.copy(x).buffer, self.dtype, row_major(shape))

    def batch(self, size: int, mapped: Sequence[bool], x: Value) -> Value:
        return bind(self, x)


@dataclass(slots=True, unsafe_hash=True)
class Positions(Primitive):
    """Each element's position in a layout, as int32."""

    layout: Layout
    is_cheap = True

    def spec(self) -> Spec:
        return Spec(self.layout.shape, int32)

    def run(self) -> Expr:
        return Position(self.layout)


def _for_each_entry(layout: Layout, batched_shape: Shape) -> Layout:
    size, entry = batched_shape[0], prod(batched_shape[1:])
    return Layout((size, *layout.shape), (entry, *layout.strides), layout.offset)


@cached_by_sizes(1024)
def _undoing(region: Layout, size: int) -> Layout | None:
    """If the region only reorders `size` elements, the layout that puts them back in order."""
    undo = row_major(region.shape)
    for axis, stride in enumerate(region.strides):
        if stride < 0:
            region, undo = region.flip(axis), undo.flip(axis)
    axes = sorted(range(len(region.shape)), key=lambda axis: -region.strides[axis])
    return (
        undo.permute(axes) if region.size == size and region.permute(axes).is_contiguous() else None
    )


def all_mapped(size: int, mapped: Sequence[bool], args: Sequence[Value]) -> list[Value]:
    """The arguments of a batching rule, each with a batch axis."""
    pairs = zip(args, mapped, strict=True)
    return [arg if has_axis else broadcast(arg, (size, *arg.shape)) for arg, has_axis in pairs]


def zeros(like: Typed) -> Value:
    return constant(0, like.dtype, like.shape)


@shortcuts
def strided(x: Value, layout: Layout) -> Value:
    return x if layout == row_major(x.shape) else bind(Strided(layout), x)


@shortcuts
def covers(region: Layout, shape: Shape) -> bool:
    """Whether the region is all of an array of that shape, in order."""
    return region.size == prod(shape) and region.is_contiguous()


def place(base: Value, region: Layout, source: Value) -> Value:
    """A base that is wholly covered drops out. `history.ignoring` gives it a gradient."""
    if covers(region, base.shape):
        return reshape(source, base.shape)
    return bind(Place(region), base, source)


def concatenate(pieces: Sequence[Value], axis: int) -> Value:
    starts = tuple(accumulate((piece.shape[axis] for piece in pieces), initial=0))
    return pieces[0] if len(pieces) == 1 else bind(Concatenate(axis, starts), *pieces)


def positions(layout: Layout) -> Value:
    return bind(Positions(layout))


def iota(shape: Shape, axis: int) -> Value:
    """0, 1, 2, ... along one axis of `shape`."""
    return positions(Layout(shape, replaced((0,) * len(shape), axis, 1)))


@shortcuts
def reshape(x: Value, shape: Shape) -> Value:
    return x if x.shape == shape else bind(Strided(row_major(shape)), x)


def flat(x: Value) -> Value:
    return reshape(x, (prod(x.shape),))


def unsqueeze(x: Value, axis: int) -> Value:
    return reshape(x, inserted(x.shape, axis, 1))


@shortcuts
def broadcast(x: Value, shape: Shape) -> Value:
    return x if x.shape == shape else bind(Strided(row_major(x.shape).broadcast(shape)), x)


def permute(x: Value, axes: Sequence[int]) -> Value:
    return strided(x, row_major(x.shape).permute(axes))


def move_axis(x: Value, source: int, destination: int) -> Value:
    return permute(x, moved_axes(len(x.shape), source, destination))


def narrow(x: Value, axis: int, start: int, length: int) -> Value:
    return strided(x, row_major(x.shape).narrow(axis, start, length))


def resized(x: Value, axis: int, length: int, fill: float = 0) -> Value:
    """Cut, or padded at the end. A negative axis counts from the last."""
    axis %= len(x.shape)
    if length <= x.shape[axis]:
        return narrow(x, axis, 0, length)
    require_countable(replaced(x.shape, axis, length))
    rest = constant(fill, x.dtype, replaced(x.shape, axis, length - x.shape[axis]))
    return concatenate([x, rest], axis)


def roll(x: Value, axis: int, shift: int) -> Value:
    size = x.shape[axis]
    if not size or not shift % size:
        return x
    cut = size - shift % size
    return concatenate([narrow(x, axis, cut, size - cut), narrow(x, axis, 0, cut)], axis)
