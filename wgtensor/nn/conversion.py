"""`Module.to`: all of a module changes its float dtype, or none of it does."""

from __future__ import annotations

from typing import TYPE_CHECKING

from wgtensor.cells.cell import write_lock
from wgtensor.dtypes import DType
from wgtensor.interrupts import uninterrupted
from wgtensor.tensor import Tensor

if TYPE_CHECKING:
    from wgtensor.nn.module import Module


def convert(module: Module, dtype: DType) -> None:
    def converted(tensor: Tensor) -> Tensor:
        return tensor.detach().to(dtype)

    def is_due(tensor: Tensor) -> bool:
        """A real dtype leaves complex tensors alone, since they would lose a part."""
        own = tensor.dtype
        return own.is_inexact and own.category <= dtype.category and own is not dtype

    with write_lock:
        # Only this part can run out of memory.
        parameters = [
            (each, converted(each), None if each.grad is None else converted(each.grad))
            for each in filter(is_due, module.parameters())
        ]
        buffers = {each: converted(each) for each in filter(is_due, module.buffers())}
        with uninterrupted():
            for parameter, data, grad in parameters:
                parameter.data = data
                parameter.grad = grad
            for owner in module.modules():
                for name, buffer in list(
                    owner.named_buffers(recurse=False, remove_duplicate=False)
                ):
                    if buffer in buffers:
                        setattr(owner, name, buffers[buffer])
