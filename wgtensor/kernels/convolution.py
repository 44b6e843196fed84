"""A convolution and its two gradients, each as a product that reads the windows where they lie.

With G groups, the input is (N, G, C, lengths...), the weight (G, O, C, taps...) and the output
(N, G, O, counts...).

A GPU reads both operands as they are, and tests each tap for the padding. A software driver pays
for each load, so there one copy of each puts the channels side by side, in whole vectors.
"""

from __future__ import annotations

import itertools
import math
from collections.abc import Sequence
from typing import NamedTuple

from wgtensor.kernels import tuning
from wgtensor.kernels.array import Array, constant, from_bits
from wgtensor.kernels.contraction import contract
from wgtensor.kernels.elementwise import copy, fill
from wgtensor.kernels.expression import permuted
from wgtensor.kernels.launch import require_countable
from wgtensor.kernels.layout import Layout, inserted, moved_axes, replaced
from wgtensor.kernels.windows import Slide, padded, sliding, windows, windows_in_place


def output(x: Array, weight: Array, slides: Sequence[Slide]) -> Array:
    result = _correlated(x, weight, slides)
    return _permuted(result, (2, 0, 1, *range(3, len(result.shape))))


def weight_gradient(x: Array, y: Array, slides: Sequence[Slide]) -> Array:
    rank, channels = len(slides), x.shape[2]
    if 0 in x.shape or 0 in y.shape:
        return from_bits(0, x.dtype, (*y.shape[1:3], channels, *[s.taps for s in slides]))
    counts, taps = range(3, 3 + rank), range(3 + rank, 3 + 2 * rank)
    left = _permuted(y, (1, 2, 0, *counts))
    if tuning.current().team > 1:
        return contract(
            left, permuted(windows_in_place(x, slides), (1, 2, *taps, 0, *counts)), 1 + rank
        )
    patches = _permuted(_patches(x, slides, y.shape[2]), (1, *taps, 2, 0, *counts))
    result = _permuted(contract(left, patches, 1 + rank), moved_axes(3 + rank, 2 + rank, 2))
    return result.seen_as(result.layout.narrow(2, 0, channels))


def _permuted(x: Array, axes: Sequence[int]) -> Array:
    return x.seen_as(x.layout.permute(axes))


def _correlated(x: Array, weight: Array, slides: Sequence[Slide]) -> Array:
    """The weight may have several axes for O. The result is (G, O..., N, counts...)."""
    rank = len(slides)
    outer = weight.shape[: -1 - rank]
    if 0 in x.shape or 0 in weight.shape or not all(s.windows for s in slides):
        return from_bits(0, x.dtype, (*outer, x.shape[0], *[s.windows for s in slides]))
    if tuning.current().team > 1:
        return _correlated_in_place(x, weight, slides)
    patches = _patches(x, slides, math.prod(outer[1:]))
    order = moved_axes(len(weight.shape), len(outer), len(weight.shape) - 1)
    if patches.shape[2] > 1 and math.prod(outer[1:]) > 1 and math.prod(weight.shape[-rank:]) > 1:
        weight = padded(weight, replaced(weight.shape, len(outer), patches.shape[2]), (), 0, order)
    patches = _permuted(patches, (1, 0, *range(3, 3 + 2 * rank), 2))
    return contract(_permuted(weight, order), patches, 1 + rank)


def _correlated_in_place(x: Array, weight: Array, slides: Sequence[Slide]) -> Array:
    """The depth is (C / 4, taps..., 4). Four channels then share a tap's coordinates and its test,
    and neighbouring steps still read neighbouring weights."""
    rank, channels = len(slides), x.shape[2]
    outer, together = len(weight.shape) - 1 - rank, 1 if channels % 4 else 4
    weight = _in_runs(weight, outer, together)
    weight = _permuted(weight, moved_axes(len(weight.shape), outer + 1, len(weight.shape) - 1))
    counts, taps = range(4, 4 + rank), range(4 + rank, 4 + 2 * rank)
    patches = windows_in_place(_in_runs(x, 2, together), slides)
    return contract(weight, permuted(patches, (1, 0, *counts, 2, *taps, 3)), 2 + rank)


def _in_runs(x: Array, axis: int, length: int) -> Array:
    """With an axis split in two, of which the second has this length."""
    layout = x.layout.narrow(axis, 0, x.shape[axis] // length, length)
    shape = inserted(layout.shape, axis + 1, length)
    strides = inserted(layout.strides, axis + 1, x.layout.strides[axis])
    return x.seen_as(Layout(shape, strides, layout.offset))


def _patches(x: Array, slides: Sequence[Slide], outputs: int) -> Array:
    """(N, G, C, counts..., taps...), where C may have grown by channels of zeros."""
    channels = x.shape[2]
    if channels == 1 or outputs == 1 or all(s.taps == 1 for s in slides):
        return windows(x, slides)
    channels = -(-channels // 4) * 4 if channels > 2 else channels
    shape = (*x.shape[:2], channels, *[s.extent for s in slides])
    order = moved_axes(len(shape), 2, len(shape) - 1)
    x = padded(x, shape, [s.padding for s in slides], 0, order)
    return sliding(x, [s._replace(padding=0) for s in slides])


class _Phases(NamedTuple):
    """Along one axis, the taps `first + phase + j * period`, for `size` phases.

    Taps that lie `period` apart reach the same input elements, from windows further and further
    back. So each phase is a convolution of the output with stride 1, whose result belongs at every
    `stride`th element of the input. Phases with equally many taps run as one product, as further
    channels. Unlike spreading the output out with zeros, that multiplies nothing in vain.
    """

    first: int
    size: int
    period: int
    slide: Slide  # Over the output.
    start: int  # The input element that the first result of the first phase belongs at.


def _phases(along: Slide) -> list[_Phases]:
    common = math.gcd(along.stride, along.dilation)
    period, back = along.stride // common, along.dilation // common
    taps, longer = divmod(along.taps, period)
    found = []
    for first, count, own in ((0, longer, taps + 1), (longer, period - longer, taps)):
        start = first * along.dilation - along.padding
        lowest = -((start + (count - 1) * along.dilation) // along.stride)
        results = (along.length - 1 - start) // along.stride - lowest + 1
        if count and own and results > 0:
            slide = Slide(along.windows, own, results, 1, back, (own - 1) * back - lowest)
            found.append(_Phases(first, count, period, slide, start + lowest * along.stride))
    return found


def input_gradient(weight: Array, y: Array, slides: Sequence[Slide]) -> Array:
    """This is also the transposed convolution of `y`."""
    rank, (batch, groups, _, *_), channels = len(slides), y.shape, weight.shape[2]
    shape = (batch, groups, channels, *[s.length for s in slides])
    phases = [_phases(each) for each in slides]
    if 0 in shape or 0 in y.shape or not all(phases):
        return from_bits(0, y.dtype, shape)
    to_input = (2 + rank, 0, 1, *[n for axis in range(rank) for n in (3 + rank + axis, 2 + axis)])
    blocks = (
        (own, _permuted(_correlated(y, _taps_of(weight, own), [p.slide for p in own]), to_input))
        for own in itertools.product(*phases)
    )
    if all(each.stride == 1 for each in slides):
        ((_, block),) = blocks
        layout = block.layout.reshape(shape)
        assert layout is not None
        return block.seen_as(layout)

    # A block's first and last results may lie outside the input, so the buffer has a margin.
    margins = [(min(s.taps, s.stride) - 1) * s.dilation for s in slides]
    whole = (*shape[:3], *[s.length + 2 * margin for s, margin in zip(slides, margins)])
    require_countable(whole)
    result = copy(constant(0, y.dtype, whole))
    inside = result.layout
    for axis, (along, margin) in enumerate(zip(slides, margins), 3):
        inside = inside.narrow(axis, margin, along.length)
    steps = inside.strides[3:]
    strides = [x * step for s, step in zip(slides, steps) for x in (s.stride, s.dilation)]
    for own, block in blocks:
        offset = inside.offset + sum(p.start * step for p, step in zip(own, steps))
        fill(
            [result.seen_as(Layout(block.shape, (*inside.strides[:3], *strides), offset))], [block]
        )
    return result.seen_as(inside)


def _taps_of(weight: Array, phases: Sequence[_Phases]) -> Array:
    """(G, C, phases..., O, taps...), with the taps in reverse."""
    (groups, outputs, channels, *_), (group, out, channel, *steps), offset = weight.layout
    pairs = list(zip(phases, steps, strict=True))
    offset += sum((p.first + (p.slide.taps - 1) * p.period) * step for p, step in pairs)
    shape = (groups, channels, *[p.size for p in phases], outputs, *[p.slide.taps for p in phases])
    strides = (group, channel, *steps, out, *[-p.period * step for p, step in pairs])
    return weight.seen_as(Layout(shape, strides, offset))
