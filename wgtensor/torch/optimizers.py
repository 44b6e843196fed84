"""Makes a step of `torch.optim`, and the clipping before it, one plan each.

PyTorch's `foreach` steps call an op for each tensor on any device but CUDA. For tensors on this
device, Adam, AdamW and SGD run wgtensor's rule instead, and the others' ops are fused as a graph.
The options and the state stay PyTorch's.
"""

from __future__ import annotations

import functools
import struct
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import suppress
from typing import Any

import torch

from wgtensor.cells.cell import write_lock
from wgtensor.compiler import fuse
from wgtensor.core.export import is_exporting
from wgtensor.dtypes import float32
from wgtensor.errors import error, named_as
from wgtensor.gpu.plan import Unplannable
from wgtensor.interrupts import uninterrupted
from wgtensor.kernels.array import Array, constant
from wgtensor.nn.utils import clipped_by_norm
from wgtensor.optim import rules
from wgtensor.optim.updates import ParameterStep, apply_updates
from wgtensor.tensor import Tensor
from wgtensor.torch import planning, private, tensors
from wgtensor.torch.dispatch import as_kernel
from wgtensor.torch.planning import Changing, ChangingDouble, Fixed

Function = Callable[..., Any]
Tensors = Sequence[torch.Tensor]

_NUMBERS: dict[Any, type[Changing]] = dict.fromkeys((torch.double, torch.cdouble), ChangingDouble)


def _are_ours(given: Iterable[torch.Tensor]) -> bool:
    """Dynamo, a transform and an export each have to see PyTorch's own ops."""
    return (
        not torch.compiler.is_compiling()
        and all(
            type(x) in (torch.Tensor, torch.nn.Parameter) and tensors.is_on_device(x) for x in given
        )
        and not (private.is_observed() or is_exporting())
    )


def _stepping(by_rule: Function | None, original: Function) -> Function:
    """`by_rule` gives whether it took the step."""
    fused = fuse(original)

    @functools.wraps(original)
    def step(parameters: Tensors, grads: Tensors, *states: Any, **options: Any) -> Any:
        if not parameters or not _are_ours(parameters):
            return original(parameters, grads, *states, **options)
        is_plain = not any(isinstance(x, torch.Tensor) for x in options.values()) and not any(
            map(options.get, ("capturable", "differentiable", "has_complex", "has_sparse_grad"))
        )
        with suppress(Unplannable):
            if by_rule and is_plain and by_rule(options, parameters, grads, *states):
                return None
        return fused(parameters, grads, *states, **options)

    return step


def _adam(options: Any, parameters: Tensors, grads: Tensors, *states: Any) -> bool:
    *moments, counts = states
    options = {**options, "betas": (options["beta1"], options["beta2"])}
    with write_lock, uninterrupted():
        taken = [_count_in(each) for each in counts]
        _apply(rules.adam, options, taken, grads, [parameters, *filter(None, moments)])
        if counts[0].is_cpu:
            private.add_to_each(counts, torch.ones((), device="cpu"), alpha=1)
        else:
            for count, steps in zip(counts, taken, strict=True):
                tensors.write(count, constant(steps + 1, float32))
    return True


def _count_in(count: torch.Tensor) -> float:
    """With `fused=True` it is on the device. As a constant it costs no dispatch and no read."""
    if not count.is_cpu:
        data = tensors.cell_in(count.untyped_storage()).data()
        if type(data) is Array and data.buffer is None and data.dtype is float32:
            return float(struct.unpack("<f", struct.pack("<I", data.bits))[0])
    return float(count.item())


def _sgd(options: Any, parameters: Tensors, grads: Tensors, velocities: Sequence[Any]) -> bool:
    moments = [velocities] if options["momentum"] else []
    if any(x is None for each in moments for x in each):  # PyTorch makes them in its first step.
        return False
    _apply(rules.sgd, options, [1] * len(parameters), grads, [parameters, *moments])
    return True


@as_kernel
@named_as("step")
def _apply(
    rule_for: Callable[[rules.Options, Any], rules.Rule],
    options: Mapping[str, Any],
    taken: Sequence[float],
    grads: Tensors,
    targets: Sequence[Tensors],
) -> None:
    """`targets` has the parameters, and then a list for each moment."""
    kinds = [(n, _NUMBERS.get(x.dtype, Changing)) for n, x in zip(taken, targets[0], strict=True)]
    places = {kind: place for place, kind in enumerate(dict.fromkeys(kinds))}
    found = [(rule_for(options, steps), number) for steps, number in places]
    numbers = [list(map(number, rule.coefficients)) for rule, number in found]
    chosen = Fixed((found[0][0].formula, *map(places.__getitem__, kinds)))
    written = [x for each in targets for x in each]
    planning.call(_step, (chosen, numbers, grads, targets), written)
    torch.autograd.graph.increment_version(written)


def _step(chosen: Any, numbers: Any, grads: Sequence[Tensor], targets: Any) -> tuple[()]:
    formula, *places = chosen
    found = [rules.Rule(formula, tuple(each)) for each in numbers]
    steps = list(zip(places, grads, *targets, strict=True))
    for _, grad, parameter, *moments in steps:  # `load_state_dict` does not compare them.
        for other in (grad, *moments):
            if other._shape != parameter._shape:
                shapes = f"{parameter._shape} has a gradient or a state of shape {other._shape}"
                raise error(RuntimeError, f"a parameter of shape {shapes}")
    apply_updates([ParameterStep(found[place], grad, own, False) for place, grad, *own in steps])
    return ()


def _plain_grads(parameters: Any) -> list[torch.Tensor] | None:
    """The gradients, if there are some, and all are distinct, dense, float32 and on the device."""
    grads = [x.grad for x in parameters if x.grad is not None]
    is_plain = all(x.dtype == torch.float32 and x.layout == torch.strided for x in grads)
    is_plain &= len(set(map(id, grads))) == len(grads)  # PyTorch scales a repeated one twice.
    return grads if grads and is_plain and _are_ours(grads) else None


def _clipping(by_plan: Function, original: Function) -> Function:
    """`by_plan` gives a result in a list, or None for arguments that it leaves to PyTorch."""

    @functools.wraps(original)
    def clip(parameters: Any, *args: Any, **kwargs: Any) -> Any:
        listed = [parameters] if isinstance(parameters, torch.Tensor) else list(parameters)
        with suppress(Unplannable):
            if (grads := _plain_grads(listed)) and (results := by_plan(grads, *args, **kwargs)):
                torch.autograd.graph.increment_version(grads)
                return results[0]
        return original(listed or parameters, *args, **kwargs)  # It warns of an empty generator.

    return clip


@as_kernel
@named_as("clip_grad_norm_")
def _clip_norm(
    grads: Tensors,
    max_norm: float,
    norm_type: float = 2.0,
    error_if_nonfinite: bool = False,
    foreach: bool | None = None,
) -> list[Any] | None:
    if error_if_nonfinite or not float(norm_type) > 0:
        return None
    return planning.call(_scale, (grads, Changing(max_norm), float(norm_type)), grads)


@fuse
def _scale(grads: list[Tensor], max_norm: Any, order: float) -> list[Tensor]:
    total, scaled = clipped_by_norm(grads, max_norm, order)
    for grad, new in zip(grads, scaled, strict=True):
        tensors.assign(grad, new._value())
    return [total]


@as_kernel
@named_as("clip_grad_value_")
def _clip_value(grads: Tensors, clip_value: float, foreach: bool | None = None) -> list[Any]:
    return planning.call(_clamp, (grads, Changing(-clip_value), Changing(clip_value)), grads)


@fuse
def _clamp(grads: list[Tensor], low: Any, high: Any) -> list[None]:
    for grad in grads:
        tensors.assign(grad, grad.clamp(low, high)._value())
    return [None]


def register() -> None:
    by_rule = {"adam": _adam, "sgd": _sgd}
    for name, place in private.OPTIMIZER_STEPS:
        private.replace(place, functools.partial(_stepping, by_rule.get(name)))
    for public, by_plan in [
        (torch.nn.utils.clip_grad_norm_, _clip_norm),
        (torch.nn.utils.clip_grad_value_, _clip_value),
    ]:
        private.replace(private.inside_no_grad(public), functools.partial(_clipping, by_plan))
