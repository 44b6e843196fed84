"""`Tensor`, assembled from the declared ops and the methods that have no function."""

from __future__ import annotations

from wgtensor.cells.base import TensorBase, wrap
from wgtensor.dtypes import float32
from wgtensor.errors import error, named
from wgtensor.ops.arguments import TensorLike
from wgtensor.ops.conversion import ConversionMethods
from wgtensor.ops.elementwise.logic import LogicMethods
from wgtensor.ops.elementwise.special import SpecialMethods
from wgtensor.ops.elementwise.unary import UnaryMethods
from wgtensor.ops.factories.creation import CreationMethods, copied
from wgtensor.ops.factories.fills import RandomMethods
from wgtensor.ops.indexing.masks import MaskMethods
from wgtensor.ops.indexing.subscripts import SubscriptMethods
from wgtensor.ops.methods import OpMethods
from wgtensor.ops.printing import PrintingMethods
from wgtensor.ops.shapes.complex_views import ComplexMethods
from wgtensor.ops.shapes.diagonals import DiagonalMethods
from wgtensor.ops.shapes.rearrange import RearrangeMethods
from wgtensor.ops.shapes.splitting import SplitMethods
from wgtensor.ops.shapes.views import ViewMethods
from wgtensor.ops.standard import StandardMethods


class Tensor(
    OpMethods,
    ComplexMethods,
    ConversionMethods,
    CreationMethods,
    DiagonalMethods,
    LogicMethods,
    MaskMethods,
    PrintingMethods,
    RandomMethods,
    RearrangeMethods,
    SpecialMethods,
    SplitMethods,
    StandardMethods,
    SubscriptMethods,
    UnaryMethods,
    ViewMethods,
):
    """An array on the device. `wt.tensor` is the usual way to make one.

    As in PyTorch, this constructor makes lists float32. Arrays keep their dtype, and a tensor
    shares its data with the new one.

    >>> wt.Tensor([1, 2])
    tensor([1., 2.])
    """

    @named
    def __init__(self, data: TensorLike = (), requires_grad: bool = False) -> None:
        if isinstance(data, int):
            raise error(
                TypeError, f"for a size, use wt.zeros({data}); for a value, wt.tensor({data})"
            )
        if isinstance(data, TensorBase):
            own = data._shared()
        else:
            own = wrap(copied(data, None if hasattr(data, "dtype") else float32))
        self._become(own._cell, own._view, own._shape, own._dtype)
        if requires_grad:
            self.requires_grad_()


TensorBase._tensor_class = Tensor
