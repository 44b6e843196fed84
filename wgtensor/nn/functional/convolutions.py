"""Convolutions, and their transposed forms."""

from __future__ import annotations

from collections.abc import Sequence

from wgtensor.cells.base import wrap
from wgtensor.core.primitive import bind
from wgtensor.core.value import Value
from wgtensor.dtypes import bool_
from wgtensor.errors import error, named
from wgtensor.kernels.windows import Slide
from wgtensor.nn.functional.arguments import per_dim, spatial
from wgtensor.ops.arguments import Sizes, int_of, one_of, shape_of, value_of
from wgtensor.primitives import elementwise as ew
from wgtensor.primitives.convolution import INPUTS, OUTPUTS, Convolution
from wgtensor.primitives.views import reshape
from wgtensor.tensor import Tensor


def padding_pairs(
    padding: str | Sizes, taps: Sequence[int], stride: Sequence[int], dilation: Sequence[int]
) -> list[tuple[int, int]]:
    """The padding before and after, for each dim."""
    if not isinstance(padding, str):
        return [(amount, amount) for amount in per_dim(padding, "padding", len(taps), 0)]
    one_of(padding, "padding", ("valid", "same"))
    if padding == "same" and max(stride) > 1:
        raise error(ValueError, f"padding='same' needs a stride of 1, not {tuple(stride)}")
    totals = [(n - 1) * step * (padding == "same") for n, step in zip(taps, dilation, strict=True)]
    return [(total // 2, total - total // 2) for total in totals]


def convolve(
    rank: int,
    input: Tensor,
    weight: Tensor,
    bias: Tensor | None,
    stride: Sizes,
    padding: str | Sizes,
    dilation: Sizes,
    groups: int,
    output_padding: Sizes | None = None,
) -> Tensor:
    """In any number of dims. With `output_padding`, it is transposed."""
    x, w, groups = spatial(input, rank), value_of(weight), int_of(groups, "groups", low=1)
    if w.dtype is not x.dtype or x.dtype is bool_:
        found = f"{x.dtype.name} and {w.dtype.name}"
        raise error(TypeError, f"input and weight must be numbers of one dtype, not {found}")
    if len(w.shape) != rank + 2 or 0 in w.shape[2:] or w.shape[0] % groups:
        wanted = f"{rank + 2} dims, a kernel, and a first dim that {groups} groups can share"
        raise error(ValueError, f"a weight of shape {w.shape} must have {wanted}")
    taps, lengths, batch = w.shape[2:], x.shape[-rank:], x.shape[: -rank - 1]
    channels = [w.shape[1] * groups, w.shape[0]][:: 1 if output_padding is None else -1]
    if x.shape[-rank - 1] != channels[0]:
        given = f"a weight of shape {w.shape} with groups={groups}"
        raise error(ValueError, f"{given} needs {channels[0]} channels, but the input is {x.shape}")
    if 0 in lengths and 0 not in x.shape[:-rank]:
        raise error(ValueError, f"the input of shape {x.shape} is empty along a sliding dim")
    strides, dilations = per_dim(stride, "stride", rank, 1), per_dim(dilation, "dilation", rank, 1)
    dims = zip(lengths, taps, strides, dilations, padding_pairs(padding, taps, strides, dilations))
    x = reshape(x, (*(batch or (1,)), groups, channels[0] // groups, *lengths))
    w = reshape(w, (groups, w.shape[0] // groups, *w.shape[1:]))
    if output_padding is None:
        slides = tuple(_slide(*dim) for dim in dims)
        shape = shape_of((*batch, channels[1], *[s.windows for s in slides]))
        result = bind(Convolution(OUTPUTS, slides), x, w)
    else:
        extras = per_dim(output_padding, "output_padding", rank, 0)
        slides = tuple(_transposed_slide(*dim, extra) for dim, extra in zip(dims, extras))
        shape = shape_of((*batch, channels[1], *[s.length for s in slides]))
        result = bind(Convolution(INPUTS, slides), w, x)
    return wrap(_with_bias(reshape(result, shape), bias, rank))


def _slide(length: int, taps: int, stride: int, dilation: int, padding: tuple[int, int]) -> Slide:
    reach, room = (taps - 1) * dilation + 1, length + sum(padding)
    if reach > room:
        raise error(ValueError, f"the kernel spans {reach}, but the padded input only {room}")
    return Slide(length, taps, (room - reach) // stride + 1, stride, dilation, padding[0])


def _transposed_slide(
    count: int, taps: int, stride: int, dilation: int, padding: tuple[int, int], extra: int
) -> Slide:
    if extra >= max(stride, dilation):
        raise error(ValueError, f"output_padding={extra} must be below the stride or the dilation")
    slide = Slide(0, taps, count, stride, dilation, padding[0])
    if (length := slide.extent - sum(padding) + extra) < 1:
        raise error(ValueError, f"padding={padding[0]} leaves an output of length {length}")
    return slide._replace(length=length)


def _with_bias(result: Value, bias: Tensor | None, rank: int) -> Value:
    if bias is None:
        return result
    added, channels = value_of(bias), result.shape[-rank - 1]
    if added.dtype is not result.dtype:
        raise error(TypeError, f"bias is {added.dtype.name}, but the weight is {result.dtype.name}")
    if added.shape != (channels,):
        raise error(ValueError, f"bias must have shape {(channels,)}, not {added.shape}")
    return ew.add(result, reshape(added, (channels,) + (1,) * rank))


@named
def conv1d(
    input: Tensor,
    weight: Tensor,
    bias: Tensor | None = None,
    stride: Sizes = 1,
    padding: str | Sizes = 0,
    dilation: Sizes = 1,
    groups: int = 1,
) -> Tensor:
    """Slide a weight `(out, C / groups, k)` over an input `(N, C, L)` or `(C, L)`.

    >>> wt.nn.functional.conv1d(wt.tensor([[1.0, 2.0, 4.0]]), wt.tensor([[[-1.0, 1.0]]])).tolist()
    [[1.0, 2.0]]
    """
    return convolve(1, input, weight, bias, stride, padding, dilation, groups)


@named
def conv2d(
    input: Tensor,
    weight: Tensor,
    bias: Tensor | None = None,
    stride: Sizes = 1,
    padding: str | Sizes = 0,
    dilation: Sizes = 1,
    groups: int = 1,
) -> Tensor:
    """Slide a weight `(out, C / groups, kH, kW)` over an input `(N, C, H, W)` or `(C, H, W)`.

    >>> wt.nn.functional.conv2d(wt.ones(1, 2, 3), wt.ones(1, 1, 3, 3), padding="same").tolist()
    [[[4.0, 6.0, 4.0], [4.0, 6.0, 4.0]]]
    """
    return convolve(2, input, weight, bias, stride, padding, dilation, groups)


@named
def conv_transpose1d(
    input: Tensor,
    weight: Tensor,
    bias: Tensor | None = None,
    stride: Sizes = 1,
    padding: Sizes = 0,
    output_padding: Sizes = 0,
    groups: int = 1,
    dilation: Sizes = 1,
) -> Tensor:
    """The gradient of `conv1d` for its input. The weight is `(C, out / groups, k)`.

    >>> x, weight = wt.tensor([[1.0, 2.0]]), wt.tensor([[[1.0, 10.0]]])
    >>> wt.nn.functional.conv_transpose1d(x, weight, stride=2).tolist()
    [[1.0, 10.0, 2.0, 20.0]]
    """
    padding = per_dim(padding, "padding", 1, 0)
    return convolve(1, input, weight, bias, stride, padding, dilation, groups, output_padding)


@named
def conv_transpose2d(
    input: Tensor,
    weight: Tensor,
    bias: Tensor | None = None,
    stride: Sizes = 1,
    padding: Sizes = 0,
    output_padding: Sizes = 0,
    groups: int = 1,
    dilation: Sizes = 1,
) -> Tensor:
    """The gradient of `conv2d` for its input. The weight is `(C, out / groups, kH, kW)`.

    >>> wt.nn.functional.conv_transpose2d(wt.ones(1, 1, 2), wt.ones(1, 1, 2, 2)).tolist()
    [[[1.0, 2.0, 1.0], [1.0, 2.0, 1.0]]]
    """
    padding = per_dim(padding, "padding", 2, 0)
    return convolve(2, input, weight, bias, stride, padding, dilation, groups, output_padding)
