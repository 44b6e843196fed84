"""`interpolate`, one axis at a time: each result is a weighted sum of a few taps."""

from __future__ import annotations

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
            out = (out + 0.5).floor().clamp(0, 255)
    return out.to(x.dtype)


def _term(x: Tensor, axis: int, places: Tensor, weights: Tensor) -> Tensor:
    """A tap without weight adds nothing, even if it is infinite."""
    weights = weights.reshape(-1, *[1] * (x.ndim - 1 - axis))
    taken = x.index_select(axis, places.int().clamp(0, x.shape[axis] - 1))
    return wt.where(weights == 0, 0.0, taken) * weights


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
}
for _names, _function in _FORWARD.items():
    for _name in _names.split():
        implements(_name)(_function)
        implements(f"{_name}_backward")(partial(_backward, _function))
