"""Running expressions: into fresh arrays, or into part of one."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from math import prod
from typing import Any

from wgtensor.dtypes import DType
from wgtensor.gpu import device as devices
from wgtensor.kernels import tuning
from wgtensor.kernels.access import Access, lanes_for
from wgtensor.kernels.array import Array, padded_bytes
from wgtensor.kernels.expression import Apply, Expr, converted
from wgtensor.kernels.launch import as_part, empty, launch, require_countable
from wgtensor.kernels.layout import Layout
from wgtensor.kernels.plans import planned
from wgtensor.kernels.splitting import Piece, grouped, pieces


@as_part
def fill(
    targets: Sequence[Array], exprs: Sequence[Expr], whole: bool = False, in_place: bool = False
) -> None:
    """Write each expression into its target, in one dispatch where the buffers can be bound.

    `whole` promises that each target is all of its buffer, whose padding may then be written.
    With `in_place`, the targets have one dtype, which is not narrow, and are read only at the
    positions written.
    """
    shape = exprs[0].shape
    size = prod(shape)
    if not size:
        return
    source = Access("source", exprs, (len(shape),), written=targets if in_place else ())
    target = Access("sink", targets, (len(shape),))
    if not (source.fits and target.fits):
        for piece in pieces(shape, [(each, range(len(shape))) for each in (*exprs, *targets)]):
            fill(piece.of_all(targets), piece.of_all(exprs), in_place=in_place)
        return
    if whole and source.kind.may_overrun:
        lanes = 4
    else:
        indexes_rows = source.kind.has_lookup and len(source.kind.groups) > 1
        lanes = lanes_for(tuning.current().row_lanes if indexes_rows else 4, source, target)
    # A lone narrow element needs atomics, so an invocation takes four even if they lie apart.
    repeats = whole and lanes == 1 and size > 1 and any(x.dtype.itemsize < 4 for x in targets)
    stored = 4 if repeats else lanes
    arguments: dict[str, Any] = {"last": size - 1}
    code = f"{source.reader(arguments, lanes)}\n{target.writer(arguments, stored)}"
    widths = tuple([each.dtype.words for each in targets]) if repeats else ()
    variant: dict[str, Any] = {"accessors": code, "lanes": stored, "repeated": widths}
    launch("map", -(-size // stored), variant, arguments, size * (source.work + target.work))


def compute(exprs: Sequence[Expr]) -> list[Array]:
    """Fresh row-major arrays for expressions of one shape."""
    results = [empty(expr.shape, expr.dtype) for expr in exprs]
    fill(results, exprs, whole=True)
    return results


def copy(expr: Expr) -> Array:
    return planned(_copy, None, [expr])[0][0] if type(expr) is Array else compute([expr])[0]


def _copy(_: None, arrays: list[Array]) -> tuple[list[Array], None]:
    return compute(arrays), None


def realize(expr: Expr) -> Array:
    return expr if isinstance(expr, Array) else copy(expr)


def in_memory(expr: Expr) -> Array:
    """An array that has a buffer. A constant needs only one word of it."""
    array = realize(expr)
    if array.buffer is not None or 0 in array.shape:
        return array
    return copy(array.seen_as(Layout((), ()))).seen_as(array.layout._replace(offset=0))


def packed(expr: Expr) -> Array:
    """A row-major array that is all of its buffer."""
    return expr if isinstance(expr, Array) and expr.is_whole() else copy(expr)


def place(base: Expr, region: Layout, source: Expr) -> Array:
    """`base` with `source` written over a region, given in base's row-major positions."""
    if isinstance(base, Array) and isinstance(source, Array) and _is_region(source, base, region):
        return base
    result = copy(base)
    fill([result.seen_as(region)], [source])
    return result


def _is_region(source: Array, base: Array, region: Layout) -> bool:
    """As after a write through a view that has already updated the base's buffer."""
    shares_buffer = source.buffer is not None and source.buffer is base.buffer
    return shares_buffer and source.layout == base.layout.compose(region)


def concatenate(parts: Sequence[Expr], axis: int, shape: tuple[int, ...]) -> Array:
    require_countable(shape)
    result = empty(shape, parts[0].dtype)
    start = 0
    for piece in parts:
        fill([result.seen_as(result.layout.narrow(axis, start, piece.shape[axis]))], [piece])
        start += piece.shape[axis]
    return result


def assembled(
    shape: tuple[int, ...],
    dtype: DType,
    parts: Iterator[Piece],
    run: Callable[[Piece], Expr],
    combine: str,
) -> Array:
    """Put together what `run` gives for each piece of a box that starts with the axes `shape`.

    Pieces that differ only along the box's later axes are combined, in order.
    """
    devices.get().require_room(padded_bytes(prod(shape), dtype))
    result = None
    for first, *others in grouped(parts, len(shape)):
        total = run(first)
        for piece in others:
            total = Apply(combine, total.dtype, realize(total), run(piece))
        if total.shape == shape:
            return packed(converted(total, dtype))
        result = result or empty(shape, dtype)
        fill([first.of(result)], [converted(total, dtype)])
        del total  # The next piece can reuse its buffer.
    assert result is not None
    return result
