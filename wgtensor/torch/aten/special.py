"""Special functions. PyTorch builds the rest of `torch.special` from these and simpler ops."""

from __future__ import annotations

import math

import wgtensor as wt
from wgtensor import special
from wgtensor.nn.functional.arguments import floats
from wgtensor.tensor import Tensor
from wgtensor.torch.aten.table import elementwise, implements

for _name in ["lgamma", "digamma", "polygamma", "igamma", "igammac", "erfinv", "i0", "sinc"]:
    implements(_name)(getattr(wt, _name))

for _name in special.__all__:
    if "bessel" in _name or "polynomial" in _name:
        implements(f"special_{_name}")(getattr(special, _name))
for _name in [
    "airy_ai",
    "entr",
    "erfcx",
    "i0e",
    "i1",
    "i1e",
    "log_ndtr",
    "ndtri",
    "xlog1py",
    "zeta",
]:
    implements(f"special_{_name}")(getattr(special, _name))


@implements("logaddexp2")
@elementwise
def _logaddexp2(a: Tensor, b: Tensor) -> Tensor:
    gap = wt.where(a == b, 0.0, floats(a - b).abs())  # Equal infinities have no gap.
    return wt.maximum(a, b) + (-gap).exp2().log1p() / math.log(2)
