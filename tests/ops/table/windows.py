"""Convolutions and pooling."""

from functools import partial

import numpy as np

from tests.ops.rows import FLOAT, NUMBERS, Bad, Op, Sample, data


def _each(value, rank):
    return np.broadcast_to(value, rank)


def _taps(kernel, counts, stride, dilation):
    """Each tap, and the slices of a padded input that it meets."""
    for tap in np.ndindex(*kernel):
        dims = zip(tap, counts, _each(stride, len(kernel)), _each(dilation, len(kernel)))
        yield tap, (..., *[slice(k * d, k * d + (n - 1) * s + 1, s) for k, n, s, d in dims])


def _with_bias(out, bias, rank):
    return out if bias is None else out + bias.reshape(-1, *[1] * rank)


def convolution(x, weight, bias=None, stride=1, padding=0, dilation=1, groups=1):
    rank, kernel = weight.ndim - 2, np.array(weight.shape[2:])
    reach = (kernel - 1) * _each(dilation, rank)
    pads = (
        zip(reach // 2, reach - reach // 2)
        if padding == "same"
        else zip(*[_each(padding, rank)] * 2)
    )
    x = np.pad(x, [(0, 0)] * (x.ndim - rank) + list(pads))
    batch, counts = x.shape[: -rank - 1], (x.shape[-rank:] - reach - 1) // _each(stride, rank) + 1
    weights = weight.reshape(groups, len(weight) // groups, *weight.shape[1:])
    out = 0
    for tap, met in _taps(kernel, counts, stride, dilation):
        seen = x[met].reshape(*batch, groups, weight.shape[1], counts.prod())
        out = out + weights[(..., *tap)] @ seen
    return _with_bias(out.reshape(*batch, len(weight), *counts), bias, rank)


def transposed(x, weight, bias=None, stride=1, padding=0, output_padding=0, groups=1, dilation=1):
    rank, kernel = weight.ndim - 2, np.array(weight.shape[2:])
    batch, counts, pads = x.shape[: -rank - 1], np.array(x.shape[-rank:]), _each(padding, rank)
    extent = (counts - 1) * stride + (kernel - 1) * dilation + 1 + output_padding
    weights = weight.reshape(groups, len(weight) // groups, *weight.shape[1:])
    out = np.zeros((*batch, groups * weight.shape[1], *extent), x.dtype)
    for tap, met in _taps(kernel, counts, stride, dilation):
        given = x.reshape(*batch, groups, len(weight) // groups, counts.prod())
        out[met] += (weights[(..., *tap)].swapaxes(1, 2) @ given).reshape(out[met].shape)
    return _with_bias(out[(..., *map(slice, pads, extent - pads))], bias, rank)


def _windows(x, rank, kernel, stride, padding, dilation, ceil_mode, margin, beyond):
    """The taps along a new first axis. `margin` fills the padding, and `beyond` the rest."""
    kernel, pads, lengths = _each(kernel, rank), _each(padding, rank), np.array(x.shape[-rank:])
    stride = kernel if stride is None else _each(stride, rank)
    counts = (
        lengths + 2 * pads - (kernel - 1) * dilation - 1 + (stride - 1) * ceil_mode
    ) // stride + 1
    counts -= (counts - 1) * stride >= lengths + pads
    outer = [(0, 0)] * (x.ndim - rank)
    x = np.pad(x, outer + list(zip(pads, pads)), constant_values=margin)
    x = np.pad(x, outer + [(0, step) for step in stride], constant_values=beyond)
    return np.stack([x[met] for _, met in _taps(kernel, counts, stride, dilation)])


def max_pool(
    rank, x, kernel, stride=None, padding=0, dilation=1, ceil_mode=False, return_indices=False
):
    options = rank, kernel, stride, padding, dilation, ceil_mode
    lowest = -np.inf if x.dtype.kind == "f" else -(2**31)
    values = _windows(x, *options, lowest, lowest)
    if not return_indices:
        return values.max(0)
    places = np.broadcast_to(np.arange(np.prod(x.shape[-rank:])).reshape(x.shape[-rank:]), x.shape)
    return values.max(0), np.take_along_axis(
        _windows(places, *options, -1, -1), values.argmax(0)[None], 0
    )[0]


def avg_pool(
    rank,
    x,
    kernel,
    stride=None,
    padding=0,
    ceil_mode=False,
    count_include_pad=True,
    divisor_override=None,
):
    options = rank, kernel, stride, padding, 1, ceil_mode
    sizes = _windows(np.ones_like(x), *options, count_include_pad, 0).sum(0)
    return _windows(x, *options, 0, 0).sum(0) / (divisor_override or sizes)


def adaptive_avg_pool(rank, x, sizes):
    for axis, size in enumerate(_each(sizes, rank), x.ndim - rank):
        length = x.shape[axis]
        size = size or length
        spans = [range(n * length // size, -(-(n + 1) * length // size)) for n in range(size)]
        x = np.stack([x.take(span, axis).mean(axis) for span in spans], axis)
    return x


def row(name, reference, samples, dtypes=FLOAT, bad=()):
    return Op(name, reference, samples, dtypes, list(bad), home="functional")


OPS = [
    row(
        "conv1d",
        convolution,
        [
            Sample(data(2, 2, 5), data(2, 2, 2), data(2), padding=1),
            Sample(data(2, 7), data(2, 1, 3), None, 2, 0, 2, 2),
            Sample(data(1, 2, 4), data(2, 2, 2), padding="same"),
            Sample(data(0, 2, 5), data(2, 2, 2)),
        ],
        NUMBERS,
        [
            Bad(ValueError, data(1, 3, 5), data(2, 2, 2), mentions=("2 channels",)),
            Bad(ValueError, data(1, 2, 2), data(2, 2, 3), mentions=("spans 3",)),
            Bad(ValueError, data(5), data(2, 2, 2)),
            Bad(ValueError, data(1, 2, 5), data(2, 2, 2), data(3), mentions=("bias",)),
            Bad(ValueError, data(1, 2, 5), data(2, 2, 2), stride=0, mentions=("stride",)),
            Bad(ValueError, data(1, 2, 5), data(2, 2, 2), stride=2, padding="same"),
            Bad(ValueError, data(1, 2, 5), data(3, 1, 2), groups=2),
            Bad(TypeError, data(1, 2, 5), data(2, 2, 2, dtype="int32")),
        ],
    ),
    row(
        "conv2d",
        convolution,
        [Sample(data(1, 3, 4, 3), data(2, 3, 2, 2), stride=(2, 1), padding=(1, 0))],
        bad=[Bad(ValueError, data(1, 1, 3, 3), data(1, 1, 2, 2), padding=(1, 1, 1))],
    ),
    row(
        "conv_transpose1d",
        transposed,
        [
            Sample(data(2, 2, 3), data(2, 2, 3), data(2), 2, 1, 1),
            Sample(data(2, 3), data(2, 1, 2), groups=2),
        ],
        bad=[
            Bad(ValueError, data(1, 2, 3), data(2, 2, 2), output_padding=1),
            Bad(ValueError, data(1, 2, 3), data(2, 2, 2), padding=2),
        ],
    ),
    row("conv_transpose2d", transposed, [Sample(data(1, 2, 2, 3), data(2, 2, 2, 2), stride=2)]),
    row(
        "max_pool1d",
        partial(max_pool, 1),
        [Sample(data(2, 7), 3, 2, 1), Sample(data(1, 2, 8), 3, 1, 0, 2, return_indices=True)],
        NUMBERS,
        [
            Bad(ValueError, data(2, 7), 3, padding=2, mentions=("half",)),
            Bad(ValueError, data(2, 2), 3),
            Bad(ValueError, data(2, 7), 0, mentions=("kernel_size",)),
        ],
    ),
    row(
        "max_pool2d",
        partial(max_pool, 2),
        [
            Sample(data(1, 3, 5), 2, ceil_mode=True, return_indices=True),
            Sample(data(0, 1, 4, 4), 2),
        ],
    ),
    row(
        "avg_pool1d",
        partial(avg_pool, 1),
        [Sample(data(2, 6), 3, 2, 1, True), Sample(data(2, 6), 3, 2, 1, count_include_pad=False)],
        bad=[Bad(TypeError, data(2, 6, dtype="int32"), 2)],
    ),
    row(
        "avg_pool2d",
        partial(avg_pool, 2),
        [Sample(data(1, 4, 4), 2), Sample(data(1, 4, 4), 2, divisor_override=3)],
        bad=[Bad(ValueError, data(1, 4, 4), 2, divisor_override=0)],
    ),
    row(
        "adaptive_avg_pool1d",
        partial(adaptive_avg_pool, 1),
        [Sample(data(2, 7), 3), Sample(data(2, 2), 5)],
        bad=[Bad(ValueError, data(2, 0), 3), Bad(ValueError, data(2, 4), -1)],
    ),
    row("adaptive_avg_pool2d", partial(adaptive_avg_pool, 2), [Sample(data(1, 4, 3), (2, None))]),
]
