"""Random numbers. The caller has made the right generator the default."""

from __future__ import annotations

from typing import Any

import wgtensor as wt
from wgtensor.compiler import fuse
from wgtensor.ops.elementwise.special import applied
from wgtensor.tensor import Tensor
from wgtensor.torch.aten.table import elementwise, implements, same_as_ours

same_as_ours("multinomial")
same_as_ours("randperm", takes_dtype=True)

for _name in ("uniform_", "normal_", "exponential_", "bernoulli_"):
    implements(_name, update=getattr(Tensor, _name))(getattr(Tensor, _name))
for _name in ("log_normal_", "cauchy_", "geometric_"):
    _fill = fuse(getattr(Tensor, _name))
    implements(f"{_name}.default", update=_fill)(_fill)
implements("bernoulli.out")(wt.bernoulli)
implements("poisson")(wt.poisson)
implements("binomial")(wt.binomial)
implements("_standard_gamma")(wt.standard_gamma)
implements("_sample_dirichlet")(wt.sample_dirichlet)


@implements("_standard_gamma_grad")
def _gamma_slope(shape: Tensor, draws: Tensor) -> Tensor:
    return applied("gamma_slope", shape, draws)


@implements("_dirichlet_grad")
def _dirichlet_slope(draws: Tensor, concentration: Tensor, total: Tensor) -> Tensor:
    return applied("dirichlet_slope", draws, concentration, total)


@implements("normal.Tensor_float normal.float_Tensor normal.Tensor_Tensor")
@implements("normal.Tensor_float_out normal.float_Tensor_out normal.Tensor_Tensor_out")
def _normal(mean: Any, std: Any) -> Tensor:
    return wt.normal(mean, std)


@implements("random_.from")
def _integers(x: Tensor, low: int, high: int | None) -> Tensor:
    if high is None:  # As far as the dtype holds every integer.
        is_float = x.dtype.is_floating_point
        high = (int(2 / wt.finfo(x.dtype).eps) if is_float else x.dtype.highest) + 1
    return wt.randint(low, high, x.shape, dtype=x.dtype)


@implements("random_.to")
def _integers_below(x: Tensor, high: int) -> Tensor:
    return _integers(x, 0, high)


@implements("random_.default")
def _any_integers(x: Tensor) -> Tensor:
    return _integers(x, 0, None)


@implements("native_dropout")
@fuse
def _dropout(x: Tensor, p: float, train: bool | None) -> tuple[Tensor, Tensor]:
    if train is False:
        return x.clone(), wt.ones_like(x, dtype=wt.bool)
    is_kept = wt.rand(x.shape) >= p
    return _dropped(x, is_kept, 1 / (1 - p) if p < 1 else 0.0), is_kept


@implements("native_dropout_backward")
@elementwise
def _dropped(x: Tensor, is_kept: Tensor, scale: float) -> Tensor:
    return x * is_kept * scale
