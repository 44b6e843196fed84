"""Reading and replacing parameters' gradients, in `.grad` or in a `GradientStore`."""

from __future__ import annotations

import inspect
from collections.abc import Iterable, Iterator
from typing import Any

from wgtensor import ops
from wgtensor.autograd import GradientStore
from wgtensor.errors import error, warn
from wgtensor.interrupts import uninterrupted
from wgtensor.nn import pytorch
from wgtensor.ops.indexing.sparse import from_rows
from wgtensor.tensor import Tensor


def listed(parameters: Tensor | Iterable[Any]) -> list[Any]:
    """One tensor or many as a list. Only a generator shows whether it is used up or just empty."""
    if isinstance(parameters, Tensor) or pytorch.is_tensor(parameters):
        return [parameters]
    if inspect.isgenerator(parameters) and parameters.gi_frame is None:
        raise error(ValueError, "the generator of parameters is used up; keep a list instead")
    found = list(parameters)
    if not found and isinstance(parameters, Iterator):
        warn("the iterator of parameters is empty; if it was used before, keep a list instead")
    return found


def gradients_of(parameters: list[Tensor], grads: GradientStore | None) -> dict[Tensor, Tensor]:
    """Map each parameter that has a gradient to it, from `grads` or else from `.grad`."""
    if grads is not None and not isinstance(grads, GradientStore):
        raise error(TypeError, f"grads must be a GradientStore, not {type(grads).__name__}")
    found = {}
    for parameter in parameters:
        if not isinstance(parameter, Tensor):
            raise error(
                TypeError, f"parameters must be tensors, not {pytorch.type_name(parameter)}"
            )
        gradient = parameter.grad if grads is None else grads.get(parameter)
        if gradient is not None:
            found[parameter] = gradient
    return found


@uninterrupted()
def set_gradients(gradients: dict[Tensor, Tensor], grads: GradientStore | None) -> None:
    """Make these the parameters' gradients, in `grads` or else in `.grad`."""
    for parameter, gradient in gradients.items():
        if grads is None:
            parameter._update_grad(gradient)
        elif parameter in grads:
            grads.replace(parameter, gradient)
        else:
            grads.accumulate(parameter, gradient)


def clear_gradients(parameters: Iterable[Tensor], set_to_none: bool) -> None:
    """Drop each `.grad`, or replace those that exist with zeros."""
    cleared = [
        (parameter, None if set_to_none or parameter.grad is None else _zeros_like(parameter.grad))
        for parameter in parameters
    ]
    with uninterrupted():
        for parameter, gradient in cleared:
            parameter._update_grad(gradient)


def _zeros_like(gradient: Tensor) -> Tensor:
    if not gradient.is_sparse:
        return ops.zeros_like(gradient)
    return from_rows(gradient._shape, [], ops.zeros(0, gradient.shape[1], dtype=gradient.dtype))
