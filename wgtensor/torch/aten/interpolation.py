"""`interpolate`, one axis at a time: each result is a weighted sum of a few taps."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import wgtensor as wt
from wgtensor.compiler import fuse
from wgtensor.nn.functional.arguments import floats
from wgtensor.tensor import Tensor
from wgtensor.torch.aten.table import implements, pullback, widened

Taps = list[tuple[Tensor, Tensor]]  # Each is a whole position, as a float, and its weight.

_SHARPNESS = -0.75  # The slope of the cubic kernel, one pixel from its centre.


def linear_taps(place: Tensor) -> Taps:
    before = place.floor()
    return [(before, 1 - (place - before)), (before + 1, place - before)]


def cubic_taps(place: Tensor) -> Taps:
    """Keys' kernel (1981), in factors, so that it is exactly 0 at the other pixels."""
    before = place.floor()
    ahead, behind = place - before, 1 - (place - before)

    def inner(gap: Tensor) -> Tensor:
        return (1 - gap) * (1 + gap - (_SHARPNESS + 2) * gap * gap)

    outer = _SHARPNESS * ahead * behind
    weights = outer * behind, inner(ahead), inner(behind), outer * ahead
    return [(before + step, weight) for step, weight in enumerate(weights, -1)]


def _step(length: int, size: int, scale: float | None) -> float:
    """How far apart two results lie in the input."""
    return 1 / scale if scale and scale > 0 else length / size


@fuse
def _nearest(offset: float, x: Tensor, sizes: Sequence[int], *scales: float | None) -> Tensor:
    # On the CPU, only a small image takes a scale that just misses 1 or 2 for that number.
    is_small = len(sizes) == 2 and sum(sizes) <= 128
    snaps = is_small and not offset
    # The CPU finds the places in float32, though for other float64 inputs it rounds only once.
    dtype = wt.float64 if x.dtype is wt.float64 and not is_small else wt.float32
    for axis, (size, scale) in enumerate(zip(sizes, scales, strict=True), 2):
        length = x.shape[axis]
        step = _step(length, size, None if snaps and size in (length, 2 * length) else scale)
        places = ((wt.arange(size).to(dtype) + offset) * step).float()
        x = x.index_select(axis, places.int().clamp_max(length - 1))
    return x


@fuse
def _blended(
    taps_at: Callable[[Tensor], Taps],
    x: Tensor,
    sizes: Sequence[int],
    aligns_corners: bool,
    *scales: float | None,
) -> Tensor:
    is_image = x.dtype is wt.uint8 and len(sizes) == 2
    out = widened(x if is_image else floats(x))
    for axis, (size, scale) in reversed(list(enumerate(zip(sizes, scales, strict=True), 2))):
        length, places = x.shape[axis], wt.arange(size).to(out.dtype)
        if size == length and taps_at is linear_taps:
            continue
        if aligns_corners:
            places = places * _step(length - 1, max(size - 1, 1), None)
        else:
            places = (places + 0.5) * _step(length, size, scale) - 0.5
        if taps_at is linear_taps:
            places = places.clamp(0, length - 1)
        terms = [_term(out, axis, *tap) for tap in taps_at(places)]
        out = sum(terms[1:], terms[0])
        if is_image:
            out = _as_pixels(out)
    return out.to(x.dtype)


def _term(x: Tensor, axis: int, places: Tensor, weights: Tensor) -> Tensor:
    """A tap without weight adds nothing, even if it is infinite."""
    weights = weights.reshape(-1, *[1] * (x.ndim - 1 - axis))
    taken = x.index_select(axis, places.int().clamp(0, x.shape[axis] - 1))
    return wt.where(weights == 0, 0.0, taken) * weights


def _triangle(gap: Tensor) -> Tensor:
    return (1 - gap).relu()


def _catmull_rom(gap: Tensor) -> Tensor:
    """Keys' kernel with the slope -1/2, which PIL uses."""
    outer = -0.5 * (gap - 1) * (2 - gap).relu().square()
    return wt.where(gap < 1, (1 - gap) * (1 + gap - 1.5 * gap * gap), outer)


def _lanczos(gap: Tensor) -> Tensor:
    angle = gap * math.pi
    lobes = 3 * angle.sin() * (angle / 3).sin() / (angle * angle)
    return wt.where(gap == 0, 1.0, wt.where(gap < 3, lobes, 0.0))


@fuse
def _antialiased(
    kernel: Callable[[Tensor], Tensor],
    radius: int,
    x: Tensor,
    sizes: Sequence[int],
    aligns_corners: bool,
    *scales: float | None,
) -> Tensor:
    """The kernel widens as the image shrinks, so that every pixel counts.

    Its weights add up to 1 over the taps that lie inside the image.
    """
    out = widened(x if x.dtype is wt.uint8 else floats(x))
    for axis, (size, scale) in reversed(list(enumerate(zip(sizes, scales, strict=True), 2))):
        length = x.shape[axis]
        if size == length:
            continue
        step = _step(length, size, scale)
        if aligns_corners:
            step = _step(length - 1, size - 1, None) if size > 1 else 0.0
        width = max(step, 1.0)
        centres = (wt.arange(size).to(out.dtype).unsqueeze(1) + 0.5) * step
        first = (centres - radius * width + 0.5).int().clamp_min(0)
        taps = first + wt.arange(min(length, 2 * math.ceil(radius * width) + 1), dtype=wt.int32)
        weights = wt.where(taps < length, kernel(((taps - centres + 0.5) / width).abs()), 0.0)
        total = weights.sum(1, keepdim=True)
        weights = weights / wt.where(total == 0, 1.0, total)
        terms = _term(out, axis, taps.flatten(), weights.flatten())
        out = terms.unflatten(axis, taps.shape).sum(axis + 1)
        if x.dtype is wt.uint8:
            out = _as_pixels(out)
    return out.to(x.dtype)


def _as_pixels(x: Tensor) -> Tensor:
    return (x + 0.5).floor().clamp(0, 255)


def _backward(forward: Any, grad: Tensor, sizes: Any, shape: list[int], *options: Any) -> Tensor:
    """The forward op is linear, so any input serves. No partial sum is rounded to a half."""
    anything = wt.zeros(shape, dtype=grad.dtype.compute)
    (found,) = pullback(lambda x: forward(x, sizes, *options), grad, [anything])
    return found.to(grad.dtype)  # type: ignore[no-any-return]


_FORWARD = {
    "upsample_nearest1d upsample_nearest2d upsample_nearest3d": partial(_nearest, 0.0),
    "_upsample_nearest_exact1d _upsample_nearest_exact2d _upsample_nearest_exact3d": partial(
        _nearest, 0.5
    ),
    "upsample_linear1d upsample_bilinear2d upsample_trilinear3d": partial(_blended, linear_taps),
    "upsample_bicubic2d": partial(_blended, cubic_taps),
    "_upsample_bilinear2d_aa": partial(_antialiased, _triangle, 1),
    "_upsample_bicubic2d_aa": partial(_antialiased, _catmull_rom, 2),
    "_upsample_lanczos2d_aa": partial(_antialiased, _lanczos, 3),
}
for _names, _function in _FORWARD.items():
    for _name in _names.split():
        implements(_name)(_function)
        implements(f"{_name}_backward")(partial(_backward, _function))
