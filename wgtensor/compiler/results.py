"""How each call makes the tensors that the function returned or stored, with eager's aliasing.

Most are new tensors around an output of the executable. But one that shares its data with an
argument, with a tensor from outside or with another result must share it in every call, or a later
write would reach the one and not the other.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Sequence
from typing import NamedTuple

from wgtensor.cells.base import assemble, wrap
from wgtensor.cells.cell import Cell, Storage, StoredCell
from wgtensor.compiler.capture import CallCapture
from wgtensor.core.capture import Unreplayable
from wgtensor.core.state import grad_mode
from wgtensor.core.value import Value
from wgtensor.dtypes import DType
from wgtensor.kernels.layout import Layout, Shape
from wgtensor.primitives.sparse import SparseRows
from wgtensor.primitives.views import strided
from wgtensor.tensor import Tensor


class Output(NamedTuple):
    """A new tensor around one of the executable's results."""

    number: int
    is_leaf: bool = False  # The function made it require grad.


class _Input(NamedTuple):
    number: int  # Among the capture's inputs.


class _Outer(NamedTuple):
    """All of a cell from outside, where the function reached it through some other tensor."""

    cell: StoredCell
    dtype: DType


class _Sparse(NamedTuple):
    shape: Shape
    ids: Output
    rows: Output


class _Alias(NamedTuple):
    base: Recipe
    is_detached: bool
    layout: Layout | None
    read_only: bool


Recipe = Output | _Input | _Outer | _Alias | _Sparse | Tensor


def recipes(
    capture: CallCapture, tensors: Sequence[Tensor], output: Callable[[Value], Output]
) -> list[Recipe]:
    """For distinct tensors. `output` makes a value a result of the executable."""
    bases: dict[Storage, tuple[Cell, Recipe]] = {}
    for cell in capture.outer_cells():
        bases.setdefault(capture.storage_of(cell), (cell, _Outer(cell, cell.storage.data.dtype)))
    inputs: dict[int, Recipe] = {}
    for number, given in enumerate(capture.inputs):
        if (stand_in := capture.stand_ins.get(given)) is not None:
            inputs[id(stand_in)] = _Input(number)
            bases[capture.storage_of(stand_in._cell)] = stand_in._cell, _Input(number)
    sharers: dict[Storage, list[Tensor]] = defaultdict(list)
    for tensor in tensors:
        sharers[capture.storage_of(tensor._cell)].append(tensor)
    for storage, own in sharers.items():
        if storage not in bases and len(own) > 1:
            shared = max((tensor._cell for tensor in own), key=lambda cell: len(cell.history))
            bases[storage] = shared, output(shared.read())

    def recipe(tensor: Tensor) -> Recipe:
        cell, view = tensor._cell, tensor._view
        if id(tensor) in inputs:
            return inputs[id(tensor)]
        if cell.capture is not capture and (view is None or capture.watch.existed(tensor)):
            return tensor
        if type(tensor) is not Tensor or vars(tensor) or tensor._grad is not None:
            raise Unreplayable("it makes a parameter, or a tensor with a .grad, that outlives it")
        if isinstance(value := tensor._value(), SparseRows):
            return _Sparse(value.shape, output(value.ids), output(value.rows))
        base_cell: Cell
        base: Recipe | None
        if cell.capture is not capture and isinstance(cell, StoredCell):
            base_cell, base = cell, _Outer(cell, tensor._dtype)
        else:
            base_cell, base = bases.get(capture.storage_of(cell), (cell, None))
        has_own_history = tensor._history() and (cell is not base_cell or not cell.history)
        if base is None or has_own_history:
            return output(tensor._value())
        if cell is base_cell and view is None:
            return base
        layout, read_only = (None, False) if view is None else (view.layout, view.read_only)
        return _Alias(base, cell is not base_cell, layout, read_only)

    return [recipe(tensor) for tensor in tensors]


class Maker:
    """Follows the recipes in one call."""

    def __init__(self, values: Sequence[Value], inputs: Sequence[Tensor]) -> None:
        self._values, self._inputs = values, inputs
        self._outputs: dict[int, Tensor] = {}

    def make(self, recipe: Recipe) -> Tensor:
        if isinstance(recipe, Output):
            if recipe.number not in self._outputs:
                new = self._outputs[recipe.number] = wrap(self._values[recipe.number])
                if recipe.is_leaf:
                    new.requires_grad_()
            return self._outputs[recipe.number]
        if isinstance(recipe, _Sparse):
            ids, rows = self._values[recipe.ids.number], self._values[recipe.rows.number]
            return wrap(SparseRows(recipe.shape, ids, rows))
        if isinstance(recipe, _Input):
            return self._inputs[recipe.number]
        if isinstance(recipe, _Outer):
            return assemble(recipe.cell, None, recipe.cell.shape, recipe.dtype)
        return self._alias(recipe) if isinstance(recipe, _Alias) else recipe

    def _alias(self, recipe: _Alias) -> Tensor:
        base, inner = self.make(recipe.base), recipe.layout
        base = base._detached() if recipe.is_detached else base
        if inner is None:
            return base
        with grad_mode(True):
            if base._layout().compose(inner) is None:  # Strides cannot express it for this call.
                return wrap(strided(base._value(), inner))
            return base._viewed(lambda outer: outer.compose(inner) or inner, recipe.read_only)
