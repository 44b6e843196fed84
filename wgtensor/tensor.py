"""`Tensor`, assembled from each family's methods."""

from __future__ import annotations

from wgtensor.cells.base import TensorBase, cell_of
from wgtensor.dtypes import float32
from wgtensor.ops.arguments import TensorLike
from wgtensor.ops.arithmetic import ArithmeticMethods
from wgtensor.ops.conversion import ConversionMethods
from wgtensor.ops.creation import CreationMethods, copied
from wgtensor.ops.diagonals import DiagonalMethods
from wgtensor.ops.extremes import ExtremeMethods
from wgtensor.ops.gathers import GatherMethods
from wgtensor.ops.logic import LogicMethods
from wgtensor.ops.masks import MaskMethods
from wgtensor.ops.moments import MomentMethods
from wgtensor.ops.printing import PrintingMethods
from wgtensor.ops.products import ProductMethods
from wgtensor.ops.random import RandomMethods
from wgtensor.ops.rearrange import RearrangeMethods
from wgtensor.ops.reductions import ReductionMethods
from wgtensor.ops.running import RunningMethods
from wgtensor.ops.scatters import ScatterMethods
from wgtensor.ops.sorting import SortingMethods
from wgtensor.ops.splitting import SplitMethods
from wgtensor.ops.subscript import SubscriptMethods
from wgtensor.ops.unary import UnaryMethods
from wgtensor.ops.uniqueness import UniquenessMethods
from wgtensor.ops.views import ViewMethods


class Tensor(
    ArithmeticMethods,
    ConversionMethods,
    CreationMethods,
    DiagonalMethods,
    ExtremeMethods,
    GatherMethods,
    LogicMethods,
    MaskMethods,
    MomentMethods,
    PrintingMethods,
    ProductMethods,
    RandomMethods,
    RearrangeMethods,
    ReductionMethods,
    RunningMethods,
    ScatterMethods,
    SortingMethods,
    SplitMethods,
    SubscriptMethods,
    UnaryMethods,
    UniquenessMethods,
    ViewMethods,
):
    """An array of float32, int32 or bool on the device. `wt.tensor` is the usual way to make one.

    As in PyTorch, this constructor makes lists float32. Arrays and tensors keep their dtype.

    >>> wt.Tensor([1, 2])
    tensor([1., 2.])
    """

    def __init__(self, data: TensorLike = (), requires_grad: bool = False) -> None:
        if isinstance(data, int):
            raise TypeError(
                f"Tensor: for a size, use wt.zeros({data}); for a value, wt.tensor({data})"
            )
        value = copied(data, None if hasattr(data, "dtype") else float32)
        self._become(cell_of(value), None, value.shape, value.dtype)
        if requires_grad:
            self.requires_grad_()


TensorBase._tensor_class = Tensor
