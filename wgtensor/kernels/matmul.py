"""Batched matrix products: how they are split, and which kernel runs them."""

from __future__ import annotations

from math import prod
from typing import Any

from wgtensor.dtypes import DType
from wgtensor.gpu import device as devices
from wgtensor.kernels import matmul_hardware, matmul_software, matmul_wide, tuning
from wgtensor.kernels.array import Array, from_bits
from wgtensor.kernels.elementwise import assembled, copy, realize
from wgtensor.kernels.expression import (
    Apply,
    Expr,
    Supplied,
    bindings_of,
    converted,
    has_loop,
    nodes,
    substituted,
)
from wgtensor.kernels.launch import empty
from wgtensor.kernels.layout import Shape, row_major
from wgtensor.kernels.reduce import reduce
from wgtensor.kernels.splitting import Limit, Piece, capacity, fits, pieces
from wgtensor.symbols import is_left_to_page

SMALL_OUTPUT = 2**14  # Smaller results split the depth further, for more invocations.
SHORT_DEPTH = 256
MAX_PARTIALS = 2**23  # Elements.


def product_in_epilogue(shape: Shape, dtype: DType) -> Expr:
    """Stands for a product, in row-major order, within the elementwise work that follows it."""
    return converted(Supplied(0, shape, dtype.compute, varies=True), dtype)


def _dtype_of_product(epilogue: Expr) -> DType:
    """The one that `product_in_epilogue` was given, or one that the epilogue rounds to at once."""
    parts = nodes([epilogue])
    users = [x for x in parts if isinstance(x, Apply) and Supplied in map(type, x.operands)]
    if users and all(x.function == "convert" and x.dtype is users[0].dtype for x in users):
        return users[0].dtype
    return next(x.dtype for x in parts if isinstance(x, Supplied))


def matmul(a: Expr, b: Expr, dtype: DType | None = None, epilogue: Expr | None = None) -> Array:
    """(batch..., M, K) times (batch..., K, N), stored as `dtype`, by default that of `a`.

    If `a` is of floats, `b` may be of halves or narrow integers, converted as they are loaded.
    With an expression of `product_in_epilogue`, the result is that expression instead.
    """
    dtype = (dtype or a.dtype) if epilogue is None else _dtype_of_product(epilogue)
    is_hardware = tuning.current().team > 1 and dtype.words == 1
    *batch_shape, m, k = a.shape
    n, batch = b.shape[-1], prod(batch_shape)
    shape, size, limit = (*batch_shape, m, n), batch * m * n, devices.get().max_binding
    if not size or not k:
        return _finished(from_bits(0, dtype, shape), epilogue)
    if size * dtype.itemsize > limit or not (_is_bindable(a, limit) and _is_bindable(b, limit)):
        return _finished(_in_pieces(realize(a), realize(b), dtype), epilogue)
    longest = longest_part(batch, m, n, k) if is_hardware else _longest_sum(size)
    parts = -(-k // longest)
    may_halve = not is_left_to_page(k * size)  # Each depth would need a plan of its own.
    most_partials = min(MAX_PARTIALS, limit // dtype.compute.itemsize)
    if may_halve and parts > 1 and parts * size > most_partials:
        return _finished(_in_halves(realize(a), realize(b), dtype), epilogue)

    if is_hardware and bindings_of(nodes([a]) + nodes([b])) >= devices.get().max_bindings:
        a, b = realize(a), realize(b)
    arguments: dict[str, Any] = {"batch": batch, "m": m, "n": n, "k": k}
    arguments["depth"] = -(-k // (16 * parts)) * 16
    parts = -(-k // arguments["depth"])
    if is_hardware and parts == 1 and epilogue is not None and _can_fuse(a, b, epilogue):
        result = empty(epilogue.shape, epilogue.dtype)
        matmul_hardware.multiply(a, b, epilogue, result, arguments)
        return result
    result = empty((parts, size), dtype.compute) if parts > 1 else empty(shape, dtype)
    if is_hardware:
        plain = product_in_epilogue(result.shape, result.dtype)
        matmul_hardware.multiply(a, b, plain, result, arguments)
    elif dtype.words > 1:
        matmul_wide.multiply(realize(a), realize(converted(b, dtype)), result, arguments)
    else:
        matmul_software.multiply(realize(a), realize(b), result, arguments)
    if parts > 1:
        result = reduce("add", result, (0,), dtype).seen_as(row_major(shape))
    return _finished(result, epilogue)


def longest_part(batch: int, m: int, n: int, k: int) -> int:
    """How much of the depth one partial result may cover."""
    depth = _longest_sum(batch * m * n)
    return depth * matmul_hardware.team_for(batch, m, n, k) if tuning.current().team > 1 else depth


def _longest_sum(results: int) -> int:
    """How much of the depth one invocation may cover."""
    return SHORT_DEPTH if results <= SMALL_OUTPUT else tuning.MATMUL_DEPTH


def _can_fuse(a: Expr, b: Expr, epilogue: Expr) -> bool:
    device, bindings = devices.get(), sum(bindings_of(nodes([x])) for x in (a, b, epilogue))
    can_store = prod(epilogue.shape) * epilogue.dtype.itemsize <= device.max_binding
    return (
        can_store and fits(epilogue) and not has_loop(epilogue) and bindings < device.max_bindings
    )


def _finished(product: Array, epilogue: Expr | None) -> Array:
    if epilogue is None:
        return product
    layout = product.layout.reshape(epilogue.shape)
    assert layout is not None
    return realize(substituted([epilogue], [product.seen_as(layout)])[0])


def _is_bindable(operand: Expr, limit: int) -> bool:
    if prod(operand.shape) * operand.dtype.itemsize > limit:
        return isinstance(operand, Array) and not _needs_packing(operand) and fits(operand)
    return fits(operand)


def _needs_packing(operand: Array) -> bool:
    """The software kernel has one batch axis, so an operand is copied if its own do not merge."""
    return operand.layout.reshape((prod(operand.shape[:-2]), *operand.shape[-2:])) is None


def _in_pieces(a: Array, b: Array, dtype: DType) -> Array:
    """The box is (batch..., M, N, K)."""
    *batch, m, n, k = range(len(a.shape) + 1)
    shape, a_axes, b_axes = (*a.shape[:-1], b.shape[-1]), (*batch, m, k), (*batch, k, n)
    operands = [(a, a_axes), (b, b_axes)]
    limits = [Limit(axes, capacity(x.dtype)) for x, axes in operands if _needs_packing(x)]
    limits.append(Limit((*batch, m, n), capacity(dtype.compute)))

    def run(piece: Piece) -> Array:
        return matmul(piece.of(a, a_axes), piece.of(b, b_axes), dtype.compute)

    return assembled(shape, dtype, pieces((*shape, a.shape[-1]), operands, limits), run, "add")


def _in_halves(a: Array, b: Array, dtype: DType) -> Array:
    """Halve the depth, at a multiple of 16 if possible, which keeps vector loads aligned."""
    axis, depth = len(a.shape) - 2, a.shape[-1]
    first = depth // 32 * 16 or depth // 2
    products = []
    for half in ((0, first), (first, depth - first)):
        left, right = a.layout.narrow(axis + 1, *half), b.layout.narrow(axis, *half)
        products.append(matmul(a.seen_as(left), b.seen_as(right), dtype.compute))
    return copy(Apply("add", dtype, *products))
