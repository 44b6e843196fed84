"""The methods and operators that the ops' declarations give to `Tensor`."""

from wgtensor.cells.base import TensorBase
from wgtensor.ops.declaration import METHODS


class OpMethods(TensorBase):
    __slots__ = ()


# Importing the package has run every declaration by now.
for name, method in METHODS.items():
    setattr(OpMethods, name, method.function)
