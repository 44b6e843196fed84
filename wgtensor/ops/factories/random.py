"""Random tensors, generated on the device."""

from __future__ import annotations

from collections.abc import Sequence
from math import inf, sqrt
from sys import float_info
from typing import TYPE_CHECKING, Any

from wgtensor.cells.base import wrap
from wgtensor.core.lazy import fused
from wgtensor.core.value import Value
from wgtensor.dtypes import INT_MAX, INT_MIN, DType, float32, float64, int32, int64, overflow_error
from wgtensor.errors import error
from wgtensor.kernels.array import constant
from wgtensor.kernels.layout import Shape
from wgtensor.ops.arguments import (
    Sizes,
    TensorLike,
    as_float,
    as_scalar,
    broadcast_into,
    float_of,
    int_of,
    long_tensor,
    promoted,
    shape_of,
    tensor_of,
    value_as,
)
from wgtensor.ops.conversion import Device
from wgtensor.ops.declaration import op
from wgtensor.ops.factories.bounds import FLOAT_MAX, at_least, at_most, halves_within
from wgtensor.ops.factories.creation import chosen, leaf
from wgtensor.ops.factories.draws import between, each_part, floats, precision_of, rounded_within
from wgtensor.ops.factories.generator import Generator, draw
from wgtensor.ops.indexing.checks import require
from wgtensor.ops.limits import finfo
from wgtensor.primitives import elementwise as ew
from wgtensor.primitives.indexing import gather
from wgtensor.primitives.reductions import reduce
from wgtensor.primitives.scans import scan
from wgtensor.primitives.sorting import argsort, search
from wgtensor.primitives.views import iota, narrow
from wgtensor.transforms.history import detached

if TYPE_CHECKING:
    from wgtensor.tensor import Tensor

_EXACT_INTEGERS = 2**24  # float32 holds every integer up to this one.


@op()
def rand(
    size: Sizes = (),
    *more: int,
    generator: Generator | None = None,
    dtype: DType | None = None,
    device: Device = None,
    requires_grad: bool = False,
) -> Tensor:
    """Uniform on [0, 1), in each part of a complex number.

    >>> bool((wt.rand(100) < 1).all())
    True
    """
    shape, result = shape_of((size, *more)), chosen(dtype, float32)
    draws = each_part(lambda: floats("uniform", shape, generator, result), result)
    return leaf(rounded_within(draws, 0, 1, result), device, requires_grad)


@op()
def randn(
    size: Sizes = (),
    *more: int,
    generator: Generator | None = None,
    dtype: DType | None = None,
    device: Device = None,
    requires_grad: bool = False,
) -> Tensor:
    """Standard normal. Each part of a complex number has the variance 1/2.

    >>> wt.randn(2, 3).shape
    (2, 3)
    """
    result = chosen(dtype, float32)
    draws = _standard_normal(shape_of((size, *more)), generator, result)
    return leaf(ew.cast(draws, result), device, requires_grad)


def _standard_normal(shape: Shape, generator: Generator | None, dtype: DType) -> Value:
    if not dtype.is_complex:
        return floats("normal", shape, generator, dtype)
    return each_part(lambda: ew.mul(floats("normal", shape, generator, dtype), sqrt(0.5)), dtype)


@op()
def randint(
    low: int = 0,
    high: int | Sequence[int] | None = None,
    size: Sequence[int] | None = None,
    *,
    generator: Generator | None = None,
    dtype: DType | None = None,
    device: Device = None,
    requires_grad: bool = False,
) -> Tensor:
    """Uniform integers on [low, high). As in PyTorch, `low` may be left out.

    >>> wt.randint(3, 5, (100,)).unique()
    tensor([3, 4])
    """
    if size is None and isinstance(high, Sequence):
        size, high = high, None
    low, top = (
        (0, int_of(low, "high")) if high is None else (int_of(low, "low"), int_of(high, "high"))
    )
    if low >= top:
        raise error(ValueError, f"low must be below high, but they are {low} and {top}")
    dtype = chosen(dtype, int64)
    if dtype.is_complex:
        raise error(TypeError, f"needs real numbers, not {dtype.name}")
    holder = int64 if dtype.is_floating_point else dtype
    if low < holder.lowest or top > holder.highest + 1:
        raise overflow_error(f"the range from {low} to {top}", holder)
    least, most = at_least(low, precision_of(dtype)), at_most(top - 1, precision_of(dtype))
    if dtype.is_half:
        least, most = halves_within(low, top, dtype)
    if dtype.is_floating_point and least > most:
        raise error(ValueError, f"the range from {low} to {top} holds no {dtype.name}")
    # Wherever int32 will do, a seed gives the same numbers whatever the dtype.
    drawn = int32 if low >= INT_MIN and top <= INT_MAX + 1 else int64
    width = (top - low - drawn.lowest) % 256**drawn.itemsize + drawn.lowest
    value = draw("random_below", drawn, shape_of(size), generator, constant(width, drawn))
    value = ew.add(value, low) if low else value
    if dtype.is_half:
        value = rounded_within(ew.cast(value, float32), low, top, dtype)
    value = ew.cast(value, dtype)
    if dtype in (float32, float64) and max(-low, top) > _EXACT_INTEGERS:
        value = ew.minimum(ew.maximum(value, least), most)  # Rounding could leave the range.
    return leaf(value, device, requires_grad)


@op()
def rand_like(input: TensorLike, *, dtype: DType | None = None, **options: Any) -> Tensor:
    """`rand`, with the input's shape.

    >>> wt.rand_like(wt.zeros(2, 3)).shape
    (2, 3)
    """
    like = tensor_of(input)
    return rand(like._shape, dtype=chosen(dtype, like._dtype), **options)


@op()
def randn_like(input: TensorLike, *, dtype: DType | None = None, **options: Any) -> Tensor:
    """`randn`, with the input's shape.

    >>> wt.randn_like(wt.zeros(2, 3)).shape
    (2, 3)
    """
    like = tensor_of(input)
    return randn(like._shape, dtype=chosen(dtype, like._dtype), **options)


@op()
def randint_like(
    input: TensorLike,
    low: int = 0,
    high: int | None = None,
    *,
    dtype: DType | None = None,
    **options: Any,
) -> Tensor:
    """`randint`, with the input's shape and dtype.

    >>> wt.randint_like(wt.zeros(100), 2).unique()
    tensor([0., 1.])
    """
    like = tensor_of(input)
    return randint(low, high, like._shape, dtype=chosen(dtype, like._dtype), **options)


@op()
def normal(
    mean: TensorLike = 0.0,
    std: TensorLike = 1.0,
    size: Sizes | None = None,
    *,
    generator: Generator | None = None,
    dtype: DType | None = None,
    device: Device = None,
    requires_grad: bool = False,
) -> Tensor:
    """Normal draws around `mean`. No gradient flows to `mean` or `std`.

    A tensor `std` with a negative or NaN element is reported like an index error.

    >>> wt.normal(wt.tensor([1.0, 5.0]), 0.0)
    tensor([1., 5.])
    """
    number = as_scalar(std)
    if number is not None and not number >= 0:
        raise error(ValueError, f"std must not be negative or NaN, but is {std}")
    given = promoted(mean, std, at_least=float32, wide=True)
    result = chosen(dtype, given[0].dtype)
    working = result if result.is_complex else precision_of(result)
    if result.is_complex and number is not None and isinstance(as_scalar(mean), (int, float)):
        mean = complex(mean, mean)  # type: ignore[arg-type]  # As in PyTorch, it moves both parts.
    centre, spread = (
        value_as(x, working) if as_scalar(x) is not None else ew.cast(detached(value), working)
        for x, value in zip((mean, std), given, strict=True)
    )
    shape = ew.broadcast_shapes(centre.shape, spread.shape) if size is None else shape_of(size)
    shift, scale = broadcast_into(centre, shape, "mean"), broadcast_into(spread, shape, "std")
    noise = _standard_normal(shape, generator, result)
    if number is None:
        require(ew.le(0, ew.real(spread)), "std must not be negative or NaN")
    draws = ew.add(shift, ew.mul(scale, noise))
    return leaf(ew.cast(draws, result), device, requires_grad)


@op(method=True)
def bernoulli(
    input: TensorLike, p: TensorLike | None = None, *, generator: Generator | None = None
) -> Tensor:
    """1 with the probability `p`, which defaults to the input itself; else 0.

    A tensor of probabilities with an element outside [0, 1] is reported like an index error.

    >>> wt.bernoulli(wt.tensor([0.0, 1.0]))
    tensor([0., 1.])
    """
    number = as_scalar(p)
    if number is not None and not 0 <= number <= 1:
        raise error(ValueError, f"p must be between 0 and 1, not {p}")
    like = tensor_of(input)
    if number is None:
        given = ew.widened(detached(float_of(like) if p is None else as_float(p)))
    else:
        given = constant(number, precision_of(like._dtype))
    chance = broadcast_into(given, like._shape, "p")
    levels = floats("fine_uniform", like._shape, generator, given.dtype)
    if number is None:
        require(between(given, 0, 1), "probabilities must be between 0 and 1")
    return wrap(ew.cast(ew.lt(levels, chance), like._dtype))


@op()
def randperm(
    n: int, *, generator: Generator | None = None, dtype: DType | None = None, device: Device = None
) -> Tensor:
    """The integers below `n`, in a random order.

    >>> wt.randperm(4).sort().values
    tensor([0, 1, 2, 3])
    """
    shape, dtype = shape_of(int_of(n, "n", low=0)), chosen(dtype, int64)
    if shape[0] - 1 > (2 / finfo(dtype).eps if dtype.is_floating_point else dtype.highest):
        raise error(OverflowError, f"{dtype.name} cannot hold every integer below {n}")
    # Ties between 32-bit keys keep their order, so a second shuffle removes that bias.
    first, second = (argsort(draw("random_below", int32, shape, generator, 0), 0) for _ in range(2))
    return leaf(ew.cast(gather(first, second, 0), dtype), device, False)


@fused
def _rescaled(weights: Value, largest: Value) -> Value:
    """The weights, rescaled in rows whose total could overflow or be flushed to zero.

    float32 divides through logarithms, which read denormal numbers correctly on every driver.
    """
    if weights.dtype is float64:
        return ew.div(weights, largest)
    is_ordinary = between(largest, 2.0**-100, FLOAT_MAX / (2 * weights.shape[-1]))
    return ew.where(is_ordinary, weights, ew.exp(ew.sub(ew.log(weights), ew.log(largest))))


@op(method=True)
def multinomial(
    input: TensorLike,
    num_samples: int,
    replacement: bool = False,
    *,
    generator: Generator | None = None,
) -> Tensor:
    """Draw indices from each row of weights. Bad weights are reported like an index error.

    >>> wt.multinomial(wt.tensor([0.0, 0.0, 3.0]), 2, replacement=True)
    tensor([2, 2])
    """
    weights = ew.widened(detached(float_of(input)))
    count = int_of(num_samples, "num_samples", low=1)
    if len(weights.shape) not in (1, 2) or not weights.shape[-1]:
        raise error(ValueError, f"needs a vector or a matrix of weights, not shape {weights.shape}")
    axis, size = len(weights.shape) - 1, weights.shape[-1]
    if not replacement and count > size:
        raise error(ValueError, f"cannot draw {count} of {size} without replacement")
    is_single = weights.dtype is float32
    if replacement and is_single and size > _EXACT_INTEGERS:  # One draw could not reach them all.
        raise error(ValueError, f"draws with replacement from at most 2**24 weights, not {size}")
    positive = ew.lt(0, weights)
    checked = ew.where(
        between(weights, 0, FLOAT_MAX if is_single else float_info.max), weights, inf
    )
    largest = reduce("maximum", checked, (axis,), keepdim=True)
    is_valid = ew.logical_and(ew.lt(0, largest), ew.lt(largest, inf))
    require(is_valid, "weights must be finite, not negative, and not all zero")
    if not replacement:
        if count > 1:
            enough = ew.le(count, reduce("add", ew.cast(positive, int32), (axis,)))
            require(enough, "without replacement, each sample needs a weight above zero")
        # The first arrivals of exponential clocks whose rates are the weights. A wait of 0 would
        # win whatever its weight, so these draws are the fine ones.
        levels = floats("fine_uniform", weights.shape, generator, weights.dtype)
        waits = ew.neg(ew.apply("log1p", ew.neg(levels)))
        times = ew.where(positive, ew.sub(ew.log(waits), ew.log(weights)), inf)
        return long_tensor(ew.apply("copy", narrow(argsort(times, axis), axis, 0, count)))
    # A chunked sum can waver by a rounding, which must not give a zero weight any width.
    totals = scan("add", _rescaled(weights, largest), axis)
    running = scan("maximum", ew.where(positive, totals, 0), axis)
    total = narrow(running, axis, size - 1, 1)
    levels = floats("uniform", (*weights.shape[:-1], count), generator, weights.dtype)
    targets = ew.mul(levels, total)
    last = reduce(
        "maximum", ew.where(positive, iota(weights.shape, axis), 0), (axis,), keepdim=True
    )
    return long_tensor(ew.minimum(search(running, targets, right=True), last))
