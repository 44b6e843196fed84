"""Max, average and adaptive average pooling."""

from __future__ import annotations

from collections.abc import Sequence
from math import prod
from typing import Any

from wgtensor.cells.base import wrap
from wgtensor.core.lazy import fused
from wgtensor.core.primitive import bind
from wgtensor.core.value import Value
from wgtensor.dtypes import INT_MAX, DType, bool_, int32, int64
from wgtensor.errors import error, named
from wgtensor.kernels.array import constant
from wgtensor.kernels.layout import replaced
from wgtensor.kernels.totals import MEAN
from wgtensor.kernels.windows import Slide
from wgtensor.nn.functional.arguments import per_dim, spatial
from wgtensor.ops.arguments import Sizes, float_tensor, int_of, long_tensor, shape_of
from wgtensor.ops.indexing.checks import along
from wgtensor.primitives import elementwise as ew
from wgtensor.primitives.averages import average
from wgtensor.primitives.convolution import OUTPUTS, Convolution, MaxPool, Winners
from wgtensor.primitives.indexing import gather
from wgtensor.primitives.views import broadcast, iota, reshape
from wgtensor.tensor import Tensor
from wgtensor.transforms.history import detached


def pooling_slides(
    lengths: Sequence[int],
    kernel_size: Sizes,
    stride: Sizes | None,
    padding: Sizes,
    dilation: Sizes,
    ceil_mode: bool,
) -> tuple[Slide, ...]:
    rank, slides = len(lengths), []
    kernel = per_dim(kernel_size, "kernel_size", rank, 1)
    is_default = stride is None or (isinstance(stride, Sequence) and not stride)
    strides = kernel if is_default else per_dim(stride, "stride", rank, 1)
    pads, dilations = per_dim(padding, "padding", rank, 0), per_dim(dilation, "dilation", rank, 1)
    for length, taps, step, pad, apart in zip(lengths, kernel, strides, pads, dilations):
        if 2 * pad > taps:
            raise error(ValueError, f"padding={pad} is more than half of kernel_size={taps}")
        slide = Slide(length, taps, 0, step, apart, pad)
        count = (length + 2 * pad - slide.reach + (step - 1) * bool(ceil_mode)) // step + 1
        if (count - 1) * step >= length + pad:  # The last window must start before the end.
            count -= 1
        if count < 1 or not length:
            raise error(ValueError, f"a window spans {slide.reach}, but the input only {length}")
        slides.append(slide._replace(windows=count))
    return tuple(slides)


def max_pool(
    rank: int,
    input: Tensor,
    kernel_size: Sizes,
    stride: Sizes | None,
    padding: Sizes,
    dilation: Sizes,
    ceil_mode: bool,
    return_indices: bool,
) -> Any:
    x = spatial(input, rank)
    if x.dtype is bool_ or x.dtype.is_complex:
        kind = "real numbers" if x.dtype.is_complex else "numbers"
        raise error(TypeError, f"needs {kind}, not {x.dtype.name}")
    if not x.shape[-rank - 1]:
        raise error(ValueError, f"the input of shape {x.shape} has no channels")
    slides = pooling_slides(x.shape[-rank:], kernel_size, stride, padding, dilation, ceil_mode)
    largest = bind(MaxPool(slides), x)
    if not return_indices:
        return wrap(largest)
    won = bind(Winners(slides), detached(x), detached(largest))
    return wrap(largest), long_tensor(fused(_none_as_minus_one)(won))


def _none_as_minus_one(won: Value) -> Value:
    return ew.where(ew.eq(won, INT_MAX), -1, won)


def avg_pool(
    rank: int,
    input: Tensor,
    kernel_size: Sizes,
    stride: Sizes | None,
    padding: Sizes,
    ceil_mode: bool,
    count_include_pad: bool,
    divisor_override: int | None = None,
) -> Tensor:
    """The sums are a convolution of each channel with ones."""
    x = spatial(float_tensor(input), rank)
    outer, lengths = x.shape[:-rank], x.shape[-rank:]
    slides = pooling_slides(lengths, kernel_size, stride, padding, 1, ceil_mode)
    if divisor_override is not None and not int_of(divisor_override, "divisor_override"):
        raise error(ValueError, "divisor_override must not be 0")
    ones = constant(1, x.dtype.compute, (1, 1, 1, *[s.taps for s in slides]))
    channels = reshape(ew.widened(x), (prod(outer), 1, 1, *lengths))
    totals = bind(Convolution(OUTPUTS, slides), channels, ones)
    totals = reshape(totals, (*outer, *totals.shape[3:]))
    divisor = divisor_override or _window_sizes(slides, count_include_pad, totals.dtype)
    return wrap(ew.cast(ew.div(totals, divisor), x.dtype))


def _window_sizes(slides: Sequence[Slide], counts_padding: bool, dtype: DType) -> Value | int:
    if all(
        s.extent <= s.length + 2 * s.padding and (counts_padding or not s.padding) for s in slides
    ):
        return prod(s.taps for s in slides)
    return _clipped_sizes(slides, counts_padding, dtype)


@fused
def _clipped_sizes(slides: Sequence[Slide], counts_padding: bool, dtype: DType) -> Value:
    sizes: Value = constant(1, int32)
    for axis, s in enumerate(slides):
        margin, shape = s.padding * counts_padding, replaced((1,) * len(slides), axis, s.windows)
        first = ew.sub(ew.mul(iota(shape, axis), s.stride), s.padding)
        end = ew.minimum(ew.add(first, s.taps), s.length + margin)
        sizes = ew.mul(sizes, ew.sub(end, ew.maximum(first, -margin)))
    return ew.cast(sizes, dtype)


def adaptive_avg_pool(rank: int, input: Tensor, output_size: int | Sequence[int | None]) -> Tensor:
    x = spatial(float_tensor(input), rank)
    outer, lengths = x.shape[:-rank], x.shape[-rank:]
    if isinstance(output_size, Sequence) and len(output_size) == rank:
        output_size = [old if new is None else new for old, new in zip(lengths, output_size)]
    sizes = per_dim(output_size, "output_size", rank, 0)
    shape = shape_of((*outer, *sizes))
    if 0 in lengths:
        raise error(ValueError, f"the input of shape {x.shape} is empty along a pooled dim")
    result = ew.widened(x)
    if all(sizes) and not any(length % size for length, size in zip(lengths, sizes)):
        blocks = [n for length, size in zip(lengths, sizes) for n in (size, length // size)]
        axes = tuple(range(len(outer) + 1, len(outer) + 2 * rank, 2))
        result = average(MEAN, reshape(result, (*outer, *blocks)), axes, prod(blocks[1::2]))
    else:
        for axis in range(len(outer), len(shape)):
            result = _averaged_along(result, axis, shape[axis])
    return wrap(ew.cast(result, x.dtype))


@fused
def _averaged_along(x: Value, axis: int, size: int) -> Value:
    """Window `n` is from `floor(n * length / size)` to `ceil((n + 1) * length / size)`."""
    length, rank = x.shape[axis], len(x.shape)
    widest = min(length, -(-length // max(size, 1)) + 1)
    scaled = ew.mul(ew.cast(iota((size, 1), 0), int64), length)
    bounds = scaled, ew.add(scaled, length + size - 1)
    first, end = (ew.cast(ew.apply("floor_divide", bound, size), int32) for bound in bounds)
    places = ew.add(first, iota((1, widest), 1))
    taps = gather(x, along(ew.where(ew.lt(places, end), places, -1), axis, rank), axis)
    taps = reshape(taps, (*x.shape[:axis], size, widest, *x.shape[axis + 1 :]))
    counts = along(ew.cast(ew.sub(end, first), x.dtype), axis, rank)
    return average(MEAN, taps, (axis + 1,), broadcast(counts, replaced(x.shape, axis, size)))


@named
def max_pool1d(
    input: Tensor,
    kernel_size: Sizes,
    stride: Sizes | None = None,
    padding: Sizes = 0,
    dilation: Sizes = 1,
    ceil_mode: bool = False,
    return_indices: bool = False,
) -> Any:
    """The maximum of each window of `(N, C, L)` or `(C, L)`, and on request its place.

    >>> wt.nn.functional.max_pool1d(wt.tensor([[1.0, 3.0, 2.0, 0.0]]), 2).tolist()
    [[3.0, 2.0]]
    """
    return max_pool(1, input, kernel_size, stride, padding, dilation, ceil_mode, return_indices)


@named
def max_pool2d(
    input: Tensor,
    kernel_size: Sizes,
    stride: Sizes | None = None,
    padding: Sizes = 0,
    dilation: Sizes = 1,
    ceil_mode: bool = False,
    return_indices: bool = False,
) -> Any:
    """The maximum of each window of `(N, C, H, W)` or `(C, H, W)`, and on request its place.

    >>> wt.nn.functional.max_pool2d(wt.tensor([[[1.0, 2.0], [4.0, 3.0]]]), 2, return_indices=True)
    (tensor([[[4.]]]), tensor([[[2]]]))
    """
    return max_pool(2, input, kernel_size, stride, padding, dilation, ceil_mode, return_indices)


@named
def avg_pool1d(
    input: Tensor,
    kernel_size: Sizes,
    stride: Sizes | None = None,
    padding: Sizes = 0,
    ceil_mode: bool = False,
    count_include_pad: bool = True,
) -> Tensor:
    """The mean of each window of `(N, C, L)` or `(C, L)`.

    >>> wt.nn.functional.avg_pool1d(wt.tensor([[1.0, 3.0, 2.0, 0.0]]), 2).tolist()
    [[2.0, 1.0]]
    """
    return avg_pool(1, input, kernel_size, stride, padding, ceil_mode, count_include_pad)


@named
def avg_pool2d(
    input: Tensor,
    kernel_size: Sizes,
    stride: Sizes | None = None,
    padding: Sizes = 0,
    ceil_mode: bool = False,
    count_include_pad: bool = True,
    divisor_override: int | None = None,
) -> Tensor:
    """The mean of each window of `(N, C, H, W)` or `(C, H, W)`.

    >>> wt.nn.functional.avg_pool2d(wt.tensor([[[1.0, 2.0], [4.0, 3.0]]]), 2).tolist()
    [[[2.5]]]
    """
    options = ceil_mode, count_include_pad, divisor_override
    return avg_pool(2, input, kernel_size, stride, padding, *options)


@named
def adaptive_avg_pool1d(input: Tensor, output_size: Sizes) -> Tensor:
    """The means of `output_size` windows that cover the last dim.

    >>> wt.nn.functional.adaptive_avg_pool1d(wt.tensor([[1.0, 3.0, 7.0]]), 2).tolist()
    [[2.0, 5.0]]
    """
    return adaptive_avg_pool(1, input, output_size)


@named
def adaptive_avg_pool2d(input: Tensor, output_size: int | Sequence[int | None]) -> Tensor:
    """The means of a grid of windows that cover the last two dims. None keeps a dim's size.

    >>> wt.nn.functional.adaptive_avg_pool2d(wt.ones(3, 5, 7), (1, None)).shape
    (3, 1, 7)
    """
    return adaptive_avg_pool(2, input, output_size)
