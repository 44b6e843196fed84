"""Random tensors, generated on the device."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, Self

from wgtensor.cells.base import TensorBase, wrap
from wgtensor.core.primitive import bind
from wgtensor.core.value import Value
from wgtensor.dtypes import INT_MAX, INT_MIN, DType, float32, int32
from wgtensor.errors import called_op, error
from wgtensor.gpu.faults import Site
from wgtensor.kernels.layout import Shape
from wgtensor.ops.arguments import (
    Sizes,
    TensorLike,
    broadcast_into,
    float_of,
    int_of,
    promoted,
    shape_of,
    tensor_of,
)
from wgtensor.ops.conversion import Device
from wgtensor.ops.creation import chosen, leaf
from wgtensor.ops.generator import Generator, draw
from wgtensor.primitives import elementwise as ew
from wgtensor.primitives.indexing import Check, gather
from wgtensor.primitives.reductions import reduce
from wgtensor.primitives.scans import scan
from wgtensor.primitives.sorting import argsort, search
from wgtensor.primitives.views import iota, narrow
from wgtensor.transforms.history import detached

if TYPE_CHECKING:
    from wgtensor.tensor import Tensor


def _floats(
    kind: str, shape: Shape, generator: Generator | None, dtype: DType | None = None
) -> Value:
    if chosen(dtype, float32) is not float32:
        raise error(TypeError, f"draws float32, not {dtype}")
    return draw(f"random_{kind}", float32, shape, generator)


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
    return leaf(
        _floats("uniform", shape_of((size, *more)), generator, dtype), device, requires_grad
    )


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
    return leaf(_floats("normal", shape_of((size, *more)), generator, dtype), device, requires_grad)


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
    if low < INT_MIN or top > INT_MAX + 1:
        raise error(OverflowError, f"the range from {low} to {top} does not fit int32")
    width = (top - low - INT_MIN) % 2**32 + INT_MIN
    value = draw("random_below", int32, shape_of(size), generator, width)
    value = ew.add(value, low) if low else value
    return leaf(ew.cast(value, chosen(dtype, int32)), device, requires_grad)


def rand_like(input: TensorLike, *, dtype: DType | None = None, **options: Any) -> Tensor:
    """`rand`, with the input's shape.

    >>> wt.rand_like(wt.zeros(2, 3)).shape
    (2, 3)
    """
    like = tensor_of(input)
    return rand(like._shape, dtype=chosen(dtype, like._dtype), **options)


def randn_like(input: TensorLike, *, dtype: DType | None = None, **options: Any) -> Tensor:
    """`randn`, with the input's shape.

    >>> wt.randn_like(wt.zeros(2, 3)).shape
    (2, 3)
    """
    like = tensor_of(input)
    return randn(like._shape, dtype=chosen(dtype, like._dtype), **options)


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

    >>> wt.normal(wt.tensor([1.0, 5.0]), 0.0)
    tensor([1., 5.])
    """
    if isinstance(std, (int, float)) and std < 0:
        raise error(ValueError, f"std must not be negative, but is {std}")
    centre, spread = map(detached, promoted(mean, std, at_least=float32))
    shape = ew.broadcast_shapes(centre.shape, spread.shape) if size is None else shape_of(size)
    centre, spread = broadcast_into(centre, shape, "mean"), broadcast_into(spread, shape, "std")
    noise = _floats("normal", shape, generator, dtype)
    return leaf(ew.add(centre, ew.mul(spread, noise)), device, requires_grad)


def bernoulli(
    input: TensorLike, p: TensorLike | None = None, *, generator: Generator | None = None
) -> Tensor:
    """1 with the probability `p`, which defaults to the input itself; else 0.

    >>> wt.bernoulli(wt.tensor([0.0, 1.0]))
    tensor([0., 1.])
    """
    if isinstance(p, (int, float)) and not 0 <= p <= 1:
        raise error(ValueError, f"p must be between 0 and 1, not {p}")
    like = tensor_of(input)
    chance = float_of(like) if p is None else promoted(p, at_least=float32)[0]
    chance = broadcast_into(chance, like._shape, "p")
    return wrap(ew.cast(ew.lt(_floats("uniform", like._shape, generator), chance), like._dtype))


def randperm(
    n: int, *, generator: Generator | None = None, dtype: DType | None = None, device: Device = None
) -> Tensor:
    """The integers below `n`, in a random order.

    >>> wt.randperm(4).sort().values
    tensor([0, 1, 2, 3])
    """
    shape = shape_of(int_of(n, "n", low=0))
    # Ties between 32-bit keys keep their order, so a second shuffle removes that bias.
    first, second = (argsort(draw("random_below", int32, shape, generator, 0), 0) for _ in range(2))
    return leaf(ew.cast(gather(first, second, 0), chosen(dtype, int32)), device, False)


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
    weights, count = detached(float_of(input)), int_of(num_samples, "num_samples", low=1)
    if len(weights.shape) not in (1, 2) or not weights.shape[-1]:
        raise error(ValueError, f"needs a vector or a matrix of weights, not shape {weights.shape}")
    axis, size = len(weights.shape) - 1, weights.shape[-1]
    if not replacement and count > size:
        raise error(ValueError, f"cannot draw {count} of {size} without replacement")
    positive = ew.lt(0, weights)
    usable = ew.logical_and(ew.le(0, weights), ew.lt(weights, float("inf")))
    valid = ew.logical_and(reduce("minimum", usable, (axis,)), reduce("maximum", positive, (axis,)))
    problem = f"{called_op()}: weights must be finite, not negative, and not all zero"
    bind(Check(Site(ValueError, problem), 1, 2), ew.cast(valid, int32))
    if not replacement:
        # The first arrivals of exponential clocks whose rates are the weights.
        waits = ew.neg(ew.apply("log1p", ew.neg(_floats("uniform", weights.shape, generator))))
        times = ew.where(positive, ew.sub(ew.log(waits), ew.log(weights)), float("inf"))
        return wrap(ew.apply("copy", narrow(argsort(times, axis), axis, 0, count)))
    # A chunked sum can waver by a rounding, which must not give a zero weight any width.
    running = scan("maximum", ew.where(positive, scan("add", weights, axis), 0), axis)
    total = narrow(running, axis, size - 1, 1)
    targets = ew.mul(_floats("uniform", (*weights.shape[:-1], count), generator), total)
    last = reduce(
        "maximum", ew.where(positive, iota(weights.shape, axis), 0), (axis,), keepdim=True
    )
    return wrap(ew.minimum(search(running, targets, right=True), last))


class RandomMethods(TensorBase):
    __slots__ = ()

    bernoulli = bernoulli
    multinomial = multinomial

    def uniform_(
        self, a: float = 0.0, b: float = 1.0, *, generator: Generator | None = None
    ) -> Self:
        """Fill with draws that are uniform between `a` and `b`.

        >>> bool((wt.empty(100).uniform_(2, 3) >= 2).all())
        True
        """
        if a > b:
            raise error(ValueError, f"the range from {a} to {b} is empty")
        self._require_writable()
        self._assign(
            ew.add(ew.mul(_floats("uniform", self._shape, generator, self._dtype), b - a), a)
        )
        return self

    def normal_(
        self, mean: float = 0.0, std: float = 1.0, *, generator: Generator | None = None
    ) -> Self:
        """Fill with normal draws.

        >>> wt.empty(2).normal_(5.0, 0.0)
        tensor([5., 5.])
        """
        self._require_writable()
        float_of(self)
        self._assign(normal(mean, std, self._shape, generator=generator)._value())
        return self

    def bernoulli_(self, p: TensorLike = 0.5, *, generator: Generator | None = None) -> Self:
        """Fill with 1 with the probability `p`, else with 0.

        >>> wt.empty(2).bernoulli_(1.0)
        tensor([1., 1.])
        """
        self._require_writable()
        self._assign(bernoulli(tensor_of(self), p, generator=generator)._value())
        return self

    def exponential_(self, lambd: float = 1.0, *, generator: Generator | None = None) -> Self:
        """Fill with exponential draws of rate `lambd`, none of them 0.

        >>> bool((wt.empty(100).exponential_() > 0).all())
        True
        """
        if not lambd > 0:
            raise error(ValueError, f"lambd must be positive, not {lambd}")
        self._require_writable()
        # Half of the uniform draw's smallest step stands in for 0, whose logarithm callers take.
        uniform = ew.maximum(_floats("uniform", self._shape, generator, self._dtype), 2.0**-25)
        self._assign(ew.div(ew.apply("log1p", ew.neg(uniform)), -lambd))
        return self
