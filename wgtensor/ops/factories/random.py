"""Random tensors, generated on the device."""

from __future__ import annotations

from collections.abc import Sequence
from math import inf
from typing import TYPE_CHECKING, Any, Self

from wgtensor.cells.base import TensorBase, wrap
from wgtensor.core.lazy import fused
from wgtensor.core.value import Value
from wgtensor.dtypes import INT_MAX, INT_MIN, DType, float16, float32, int32, int64, overflow_error
from wgtensor.errors import error, named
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
)
from wgtensor.ops.conversion import Device
from wgtensor.ops.declaration import op
from wgtensor.ops.factories.bounds import (
    FLOAT_MAX,
    FLOAT_TINY,
    finite_number,
    float32_at_least,
    float32_at_most,
    float32_before,
    halves_within,
    nearest_float32,
)
from wgtensor.ops.factories.creation import chosen, leaf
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


def _floats(
    kind: str, shape: Shape, generator: Generator | None, dtype: DType | None = None
) -> Value:
    """Draws as float32, for a result of `dtype`."""
    if not chosen(dtype, float32).is_floating_point:
        raise error(TypeError, f"draws floats, not {dtype}")
    return draw(f"random_{kind}", float32, shape, generator)


def _rounded_within(draws: Value, low: float, high: float, dtype: DType) -> Value:
    """float32 draws as `dtype`. Rounding to a half must not take them out of [low, high)."""
    if not dtype.is_half:
        return draws
    if max(-low, high) > finfo(dtype).max:
        raise error(ValueError, f"the range from {low} to {high} does not fit {dtype.name}")
    least, most = halves_within(low, high, dtype)
    return ew.cast(ew.minimum(ew.maximum(draws, least), most) if least <= most else draws, dtype)


@fused
def _between(x: Value, low: float, high: float) -> Value:
    """False for NaN."""
    return ew.logical_and(ew.le(low, x), ew.le(x, high))


@op()
def rand(
    size: Sizes = (),
    *more: int,
    generator: Generator | None = None,
    dtype: DType | None = None,
    device: Device = None,
    requires_grad: bool = False,
) -> Tensor:
    """Uniform on [0, 1).

    >>> bool((wt.rand(100) < 1).all())
    True
    """
    draws = _floats("uniform", shape_of((size, *more)), generator, dtype)
    return leaf(_rounded_within(draws, 0, 1, chosen(dtype, float32)), device, requires_grad)


@op()
def randn(
    size: Sizes = (),
    *more: int,
    generator: Generator | None = None,
    dtype: DType | None = None,
    device: Device = None,
    requires_grad: bool = False,
) -> Tensor:
    """Standard normal.

    >>> wt.randn(2, 3).shape
    (2, 3)
    """
    draws = _floats("normal", shape_of((size, *more)), generator, dtype)
    return leaf(ew.cast(draws, chosen(dtype, float32)), device, requires_grad)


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
    holder = int64 if dtype.is_floating_point else dtype
    if low < holder.lowest or top > holder.highest + 1:
        raise overflow_error(f"the range from {low} to {top}", holder)
    least, most = float32_at_least(low), float32_at_most(top - 1)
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
        value = _rounded_within(ew.cast(value, float32), low, top, dtype)
    value = ew.cast(value, dtype)
    if dtype is float32 and max(-low, top) > _EXACT_INTEGERS:  # Rounding could leave the range.
        value = ew.minimum(ew.maximum(value, least), most)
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
    centre, spread = (ew.widened(detached(x)) for x in given)
    shape = ew.broadcast_shapes(centre.shape, spread.shape) if size is None else shape_of(size)
    shift, scale = broadcast_into(centre, shape, "mean"), broadcast_into(spread, shape, "std")
    noise = _floats("normal", shape, generator, dtype)
    if number is None:
        require(ew.le(0, spread), "std must not be negative or NaN")
    draws = ew.add(shift, ew.mul(scale, noise))
    return leaf(ew.cast(draws, chosen(dtype, given[0].dtype)), device, requires_grad)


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
    given = ew.widened(detached(float_of(like) if p is None else as_float(p)))
    chance = broadcast_into(given, like._shape, "p")
    levels = _floats("fine_uniform", like._shape, generator)
    if number is None:
        require(_between(given, 0, 1), "probabilities must be between 0 and 1")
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

    It divides through logarithms, which read denormal numbers correctly on every driver.
    """
    is_ordinary = _between(largest, 2.0**-100, FLOAT_MAX / (2 * weights.shape[-1]))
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
    if replacement and size > _EXACT_INTEGERS:  # One float32 draw could not reach them all.
        raise error(ValueError, f"draws with replacement from at most 2**24 weights, not {size}")
    positive = ew.lt(0, weights)
    checked = ew.where(_between(weights, 0, FLOAT_MAX), weights, inf)
    largest = reduce("maximum", checked, (axis,), keepdim=True)
    is_valid = ew.logical_and(ew.lt(0, largest), ew.lt(largest, inf))
    require(is_valid, "weights must be finite, not negative, and not all zero")
    if not replacement:
        if count > 1:
            enough = ew.le(count, reduce("add", ew.cast(positive, int32), (axis,)))
            require(enough, "without replacement, each sample needs a weight above zero")
        # The first arrivals of exponential clocks whose rates are the weights. A wait of 0 would
        # win whatever its weight, so these draws are the fine ones.
        waits = ew.neg(ew.apply("log1p", ew.neg(_floats("fine_uniform", weights.shape, generator))))
        times = ew.where(positive, ew.sub(ew.log(waits), ew.log(weights)), inf)
        return long_tensor(ew.apply("copy", narrow(argsort(times, axis), axis, 0, count)))
    # A chunked sum can waver by a rounding, which must not give a zero weight any width.
    totals = scan("add", _rescaled(weights, largest), axis)
    running = scan("maximum", ew.where(positive, totals, 0), axis)
    total = narrow(running, axis, size - 1, 1)
    targets = ew.mul(_floats("uniform", (*weights.shape[:-1], count), generator), total)
    last = reduce(
        "maximum", ew.where(positive, iota(weights.shape, axis), 0), (axis,), keepdim=True
    )
    return long_tensor(ew.minimum(search(running, targets, right=True), last))


@fused
def _placed_in_range(offsets: Value, low: float, high: float) -> Value:
    """`low + offsets`, kept within [low, high).

    Rounding to nearest gives each end half the share of the values between. So the draws that
    round up to `high` go to `low`, which evens that out.
    """
    most = float32_before(nearest_float32(high))
    least = float32_at_least(low)
    if least > most:  # The range is empty, or narrower than float32's steps.
        least = most = least if least < high else nearest_float32(low)
    draws = ew.add(offsets, low)
    return ew.where(_between(draws, least, most), draws, least)


class RandomMethods(TensorBase):
    __slots__ = ()

    @named
    def uniform_(
        self, a: float = 0.0, b: float = 1.0, *, generator: Generator | None = None
    ) -> Self:
        """Fill with draws that are uniform on [a, b).

        >>> bool((wt.empty(100).uniform_(2, 3) >= 2).all())
        True
        """
        a, b = finite_number(a, "a"), finite_number(b, "b")
        if a > b:
            raise error(ValueError, f"the range from {a} to {b} is empty")
        self._require_writable()
        levels = _floats("uniform", self._shape, generator, self._dtype)
        if b - a <= FLOAT_MAX:
            draws = _placed_in_range(ew.mul(levels, b - a), a, b)
        else:  # The width overflows, but half of it does not.
            halves = _placed_in_range(ew.mul(levels, min((b - a) / 2, FLOAT_MAX)), a / 2, b / 2)
            draws = ew.mul(halves, 2)
        self._assign(_rounded_within(draws, a, b, self._dtype))
        return self

    @named
    def normal_(
        self, mean: float = 0.0, std: float = 1.0, *, generator: Generator | None = None
    ) -> Self:
        """Fill with normal draws.

        >>> wt.empty(2).normal_(5.0, 0.0)
        tensor([5., 5.])
        """
        self._require_writable()
        float_of(self)
        self._assign(
            normal(mean, std, self._shape, generator=generator, dtype=self._dtype)._value()
        )
        return self

    @named
    def bernoulli_(self, p: TensorLike = 0.5, *, generator: Generator | None = None) -> Self:
        """Fill with 1 with the probability `p`, else with 0.

        >>> wt.empty(2).bernoulli_(1.0)
        tensor([1., 1.])
        """
        self._require_writable()
        self._assign(bernoulli(tensor_of(self), p, generator=generator)._value())
        return self

    @named
    def exponential_(self, lambd: float = 1.0, *, generator: Generator | None = None) -> Self:
        """Fill with exponential draws of rate `lambd`, none of them 0.

        >>> bool((wt.empty(100).exponential_() > 0).all())
        True
        """
        if not lambd > 0:
            raise error(ValueError, f"lambd must be positive, not {lambd}")
        if lambd < FLOAT_TINY:
            raise error(ValueError, f"lambd={lambd} gives draws too large for float32")
        self._require_writable()
        # Half of the uniform draw's smallest step stands in for 0, whose logarithm callers take.
        uniform = ew.maximum(_floats("uniform", self._shape, generator, self._dtype), 2.0**-25)
        draws = ew.div(ew.apply("log1p", ew.neg(uniform)), -float(lambd))
        if 2.0**100 < lambd < inf:  # The smallest draws underflow.
            draws = ew.where(ew.le(draws, 0), FLOAT_TINY, draws)
        if self._dtype is float16:
            draws = ew.maximum(draws, 2.0**-24)  # Anything smaller would be rounded to 0.
        self._assign(ew.cast(draws, self._dtype))
        return self
