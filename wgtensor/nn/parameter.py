"""The tensor subclass that modules register and optimizers train."""

from __future__ import annotations

from wgtensor import ops
from wgtensor.errors import named_methods
from wgtensor.tensor import Tensor


@named_methods
class Parameter(Tensor):
    """A leaf tensor that a `Module` registers when it is assigned to an attribute.

    It shares `data`, so a write to either changes both.

    >>> wt.nn.Parameter(wt.zeros(2)).requires_grad
    True
    """

    def __init__(self, data: Tensor | None = None, requires_grad: bool = True) -> None:
        super().__init__(ops.zeros(0) if data is None else data, requires_grad=requires_grad)

    def __repr__(self) -> str:
        return f"Parameter containing:\n{super().__repr__()}"
