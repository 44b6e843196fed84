"""What blocked factorizations share. They work in place, on blocks of a copy of their input.

Arrays here are (batch, rows, columns).
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from math import prod

from wgtensor.errors import OutOfMemoryError, error
from wgtensor.gpu import device as devices
from wgtensor.kernels.array import Array
from wgtensor.kernels.elementwise import concatenate, copy, fill, realize
from wgtensor.kernels.expression import Apply, Expr, narrowed, permuted
from wgtensor.kernels.layout import replaced
from wgtensor.kernels.matmul import matmul

BLOCK = 32  # The most rows of a triangle, or columns of a panel, that one dispatch works through.

Span = tuple[int, int]  # A start and an end.


def block(x: Array, rows: Span, columns: Span) -> Array:
    layout = x.layout.narrow(1, rows[0], rows[1] - rows[0])
    return x.seen_as(layout.narrow(2, columns[0], columns[1] - columns[0]))


def transposed(x: Array) -> Array:
    return x.seen_as(x.layout.permute((0, 2, 1)))


def conjugated(x: Array) -> Expr:
    return Apply("conj", x.dtype, x) if x.dtype.is_complex else x


def copy_by_columns(x: Expr) -> Array:
    """Neighbouring invocations own neighbouring rows, so those are to be neighbours in memory."""
    return transposed(copy(permuted(x, (0, 2, 1))))


def middle(span: Span) -> int:
    """Where to halve more than one block, so that all blocks but the last are whole."""
    return span[0] + -(-(span[1] - span[0]) // (2 * BLOCK)) * BLOCK


def subtract_product(target: Array, a: Expr, b: Expr) -> None:
    """`target -= a @ b`. The factors may be other blocks of the target's buffer."""
    if 0 in target.shape:
        return
    if target.layout.strides[1] == 1:  # The product comes out in the target's order.
        target, a, b = transposed(target), permuted(b, (0, 2, 1)), permuted(a, (0, 2, 1))
    fill([target], [Apply("sub", target.dtype, target, matmul(a, b))], in_place=True)


def can_bind(x: Expr) -> bool:
    """Whether a kernel could bind a copy of it whole."""
    return prod(x.shape) * x.dtype.itemsize <= devices.get().max_binding


def bindable(x: Array) -> Array:
    return copy(x) if x.buffer is not None and x.buffer.oversized else x


def in_batches(run: Callable[..., Sequence[Expr]], *arrays: Expr) -> Sequence[Expr]:
    """`run(*arrays)`, on as many entries at a time as can be bound, or else on one."""
    size = arrays[0].shape[0]
    if size == 1 or all(map(can_bind, arrays)):
        return run(*arrays)
    largest = max(prod(x.shape[1:]) * x.dtype.itemsize for x in arrays)
    step = max(1, devices.get().max_binding // largest)
    parts = [
        list(map(realize, run(*[narrowed(x, 0, at, min(step, size - at)) for x in arrays])))
        for at in range(0, size, step)
    ]
    return [concatenate(own, 0, replaced(own[0].shape, 0, size)) for own in zip(*parts)]


def require_bindable(matrices: Expr) -> None:
    (*_, rows, columns), limit = matrices.shape, devices.get().max_binding
    if rows * columns * matrices.dtype.itemsize > limit:
        size = f"a {rows} by {columns} matrix of {matrices.dtype.name}"
        raise error(OutOfMemoryError, f"{size} passes the adapter's binding limit, {limit:,} bytes")
