"""The steps of `torch.optim` with `fused=True`, which is the default of transformers' trainer."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import Any

from wgtensor.compiler import fuse
from wgtensor.optim import rules
from wgtensor.tensor import Tensor
from wgtensor.torch.aten.table import implements, widened


def _as_wide(number: Any, like: Tensor) -> Any:
    return number.to(like.dtype.real) if isinstance(number, Tensor) else number


@fuse
def _step(
    rule_for: Callable[[rules.Options, Any], rules.Rule],
    parameters: list[Tensor],
    grads: list[Tensor],
    *states: list[Tensor],
    grad_scale: Tensor | None = None,
    found_inf: Tensor | None = None,
    **options: Any,
) -> None:
    """The step counts come last among the states, and already count this step. SGD has none."""
    options["betas"] = options.get("beta1"), options.get("beta2")
    for parameter, grad, *moments in zip(parameters, grads, *filter(None, states), strict=True):
        writes, slope, olds = [], widened(grad), moments
        # A count and a rate that are tensors are float32, and would round the coefficients.
        own = {**options, "lr": _as_wide(options["lr"], slope)}
        if grad_scale is not None:
            slope = slope / grad_scale.reshape(())
            writes.append((grad, slope))
        if rule_for is not rules.sgd:
            steps = _as_wide(moments.pop(), slope) - 1
        elif not (steps := int(not options["is_first_step"])):
            olds = [each.new_zeros(each.shape) for each in moments]  # They are not yet filled.
        news = rule_for(own, steps).next_values(parameter, slope, *olds)
        for target, new in (*writes, *zip((parameter, *moments), news, strict=True)):
            target.copy_(new if found_inf is None else target.where(found_inf.any(), new))


_STEPS = {
    "adam": partial(_step, rules.adam, decoupled_weight_decay=False),
    "adamw": partial(_step, rules.adam, decoupled_weight_decay=True),
    "sgd": partial(_step, rules.sgd),
    "adagrad": partial(_step, rules.adagrad),
}
for _name, _function in _STEPS.items():
    implements(f"_fused_{_name}_.default _fused_{_name}_.tensor_lr")(_function)
