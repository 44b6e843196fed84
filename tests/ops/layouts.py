"""Ways to hold an operand in memory. Each is a base array and a view of it."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np


@dataclass(frozen=True)
class Held:
    """`view` takes the base, as an array or as a tensor, to the operand."""

    base: np.ndarray
    view: Callable = lambda base: base


def swap(x, a, b):
    """Exchange two axes of an array or a tensor."""
    return x.swapaxes(a, b) if isinstance(x, np.ndarray) else x.transpose(a, b)


def contiguous(array):
    return Held(array)


def transposed(array):
    if array.ndim < 2:
        return Held(array)
    return Held(array.swapaxes(0, -1).copy(), lambda base: swap(base, 0, -1))


def offset(array):
    """Row-major, but one element into its buffer, which misaligns vector loads."""
    padding = np.ones(1, array.dtype)
    base = np.concatenate([padding, array.ravel(), padding])
    return Held(base, lambda base: base[1:-1].reshape(array.shape))


def backwards(array):
    """The last axis steps by -2."""
    if array.ndim == 0:
        return Held(array)
    return Held(np.repeat(array[..., ::-1], 2, axis=-1), lambda base: base[..., ::-2])


def expanded(array):
    """The first row, repeated with stride 0."""
    if array.ndim == 0:
        return Held(array)

    def view(base):
        if isinstance(base, np.ndarray):
            return np.broadcast_to(base, array.shape)
        return base.expand(array.shape)

    return Held(array[:1].copy(), view)


LAYOUTS = (contiguous, transposed, offset, backwards, expanded)


def hold(sample, layout, dtype="float32"):
    """Draw the sample's operands and lay each of them out."""
    return [
        layout(array) if operand.expandable or layout is not expanded else Held(array)
        for operand, array in zip(sample.operands, sample.draw(dtype))
    ]


def views(held, bases):
    return [each.view(base) for each, base in zip(held, bases)]
