"""Elementwise work that has not run yet. A kernel that reads an expression computes it inline."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence

from wgtensor.dtypes import DType, int32
from wgtensor.gpu import library
from wgtensor.kernels.array import Array, constant, from_bits
from wgtensor.kernels.layout import Layout, row_major

# These take and return raw words, so that NaN payloads and denormals pass unchanged.
WORD_FUNCTIONS = {"copy", "select_word", "merge_words", "convert"}


class Position:
    """Each element is its own position in a layout."""

    __slots__ = ("layout", "shape")
    dtype = int32

    def __init__(self, layout: Layout) -> None:
        self.layout = layout
        self.shape = layout.shape


class Apply:
    """A function of `shaders/lib/`, applied to operands of one shape."""

    __slots__ = ("dtype", "function", "operands", "shape")

    def __init__(self, function: str, dtype: DType, *operands: Expr) -> None:
        self.function = function
        self.dtype = dtype
        self.operands = operands
        self.shape: tuple[int, ...] = operands[0].shape

    @property
    def library_name(self) -> str:
        return f"{self.function}_{self.operands[-1].dtype.wgsl}"


class Lookup:
    """`table`, with each element moved `index` steps along `axis`; 0 where that is out of range.

    `axis` is the (size, stride) pairs of the indexed axes, which count as one in row-major order.
    """

    __slots__ = ("axis", "dtype", "index", "shape", "table")

    def __init__(self, table: Array, index: Expr, axis: tuple[tuple[int, int], ...]) -> None:
        self.table = table
        self.index = index
        self.axis = axis
        self.dtype = table.dtype
        self.shape = table.shape


class Supplied:
    """A value that the kernel works out itself, and leaves in its variable `supplied<number>`.

    If it `varies`, that is a vector with a word for each lane. Otherwise one word serves them all.
    """

    __slots__ = ("dtype", "layout", "number", "shape", "varies")

    def __init__(
        self, number: int, shape: tuple[int, ...], dtype: DType, varies: bool = False
    ) -> None:
        self.number = number
        self.shape = shape
        self.dtype = dtype
        self.varies = varies
        self.layout = Layout(shape, (0,) * len(shape))


Expr = Array | Position | Apply | Lookup | Supplied
Change = Callable[[Layout], Layout | None]


class NotAViewError(Exception):
    """Strides cannot express the change for some part of the expression."""


def relayout(expr: Expr, change: Change) -> Expr:
    """A view of an expression is the same expression over views."""
    return _relaid(expr, change, {})


def relayout_all(exprs: Sequence[Expr], change: Change) -> list[Expr]:
    """Nodes that the expressions share stay shared, so together they need no more bindings."""
    done: dict[int, Expr] = {}
    return [_relaid(expr, change, done) for expr in exprs]


def _relaid(node: Expr, change: Change, done: dict[int, Expr]) -> Expr:
    if id(node) not in done:
        if isinstance(node, Apply):
            operands = [_relaid(operand, change, done) for operand in node.operands]
            done[id(node)] = Apply(node.function, node.dtype, *operands)
        elif (layout := change((node.table if isinstance(node, Lookup) else node).layout)) is None:
            raise NotAViewError
        elif isinstance(node, Lookup):
            index = _relaid(node.index, change, done)
            done[id(node)] = Lookup(node.table.seen_as(layout), index, node.axis)
        elif isinstance(node, Supplied):
            done[id(node)] = Supplied(node.number, layout.shape, node.dtype, node.varies)
        else:
            done[id(node)] = node.seen_as(layout) if isinstance(node, Array) else Position(layout)
    return done[id(node)]


def substituted(exprs: Sequence[Expr], values: Sequence[Expr]) -> list[Expr]:
    """The expressions, with each supplied value replaced by the one of its number.

    Constants take the values' shape, so a formula serves for any.
    """
    done: dict[Expr, Expr] = {}
    for node in nodes(exprs):
        if isinstance(node, Apply):
            done[node] = Apply(node.function, node.dtype, *[done[x] for x in node.operands])
        elif isinstance(node, Lookup):
            done[node] = Lookup(node.table, done[node.index], node.axis)
        elif isinstance(node, Array) and node.buffer is None:
            done[node] = from_bits(node.bits, node.dtype, values[0].shape)
        else:
            done[node] = values[node.number] if isinstance(node, Supplied) else node
    return [done[expr] for expr in exprs]


def permuted(expr: Expr, axes: Sequence[int]) -> Expr:
    if tuple(axes) == tuple(range(len(axes))):
        return expr
    return relayout(expr, lambda layout: layout.permute(axes))


def narrowed(expr: Expr, axis: int, start: int, length: int) -> Expr:
    return relayout(expr, lambda layout: layout.narrow(axis, start, length))


def positions(shape: tuple[int, ...]) -> Position:
    return Position(row_major(shape))


def with_ints(function: str, dtype: DType, *operands: Expr | int) -> Apply:
    """`Apply`, where later operands may be Python ints."""
    first = operands[0]
    assert not isinstance(first, int)
    exprs = [constant(x, int32, first.shape) if isinstance(x, int) else x for x in operands]
    return Apply(function, dtype, *exprs)


def cast_function(old: DType, new: DType) -> str:
    return "convert" if old.compute is new.compute else f"to_{new.compute.name}"


def converted(expr: Expr, dtype: DType) -> Expr:
    return expr if expr.dtype is dtype else Apply(cast_function(expr.dtype, dtype), dtype, expr)


def nodes(exprs: Iterable[Expr]) -> list[Expr]:
    """Every distinct node, each after its operands."""
    found: dict[Expr, None] = {}
    _collect(exprs, found)
    return list(found)


def _collect(exprs: Iterable[Expr], found: dict[Expr, None]) -> None:
    for node in exprs:
        if node not in found:
            if type(node) is Apply:
                _collect(node.operands, found)
            elif type(node) is Lookup:
                _collect((node.index,), found)
            found[node] = None


def has_loop(expr: Expr) -> bool:
    """Such work must not run inside a kernel's own loop, where it could pass lavapipe's cap."""
    applied = [n for n in nodes([expr]) if type(n) is Apply and n.function not in WORD_FUNCTIONS]
    return any(library.has_loop(n.library_name) for n in applied)


def bindings_of(distinct_nodes: Iterable[Expr]) -> int:
    """One for each array that they read."""
    arrays = [node.table if isinstance(node, Lookup) else node for node in distinct_nodes]
    return sum(isinstance(array, Array) and array.buffer is not None for array in arrays)
