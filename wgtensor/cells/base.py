"""`TensorBase`: a cell, or a view of one. The ops are written on its underscored methods."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING, ClassVar

from wgtensor.cells.cell import Cell, Storage, StoredCell, trimmed, write_lock
from wgtensor.core.state import is_grad_enabled, is_recording, state, tapes_paused_below
from wgtensor.core.value import AMBIENT_RANK, Value
from wgtensor.dtypes import DType
from wgtensor.errors import error
from wgtensor.kernels.array import Array
from wgtensor.kernels.layout import Layout, Shape, row_major
from wgtensor.primitives.elementwise import apply
from wgtensor.primitives.views import strided
from wgtensor.transforms.history import History, claim, join, split

if TYPE_CHECKING:
    from wgtensor.tensor import Tensor

MAX_RANK = 8


class View:
    """Which of a cell's elements a tensor shows. It never holds a buffer."""

    __slots__ = ("epoch", "history", "layout", "outer", "paused_below", "read_only")

    def __init__(self, layout: Layout, history: History, epoch: int, read_only: bool) -> None:
        self.layout = layout  # Over the cell's value in row-major order.
        self.history = history  # Valid for as long as the cell's epoch stays.
        self.epoch = epoch
        self.paused_below = state.paused_below  # The grad mode that it was made in.
        self.read_only = read_only
        # Under vmap, the layout that it would have in a loop over the caller's tensor.
        self.outer: Layout | None = None


class TensorBase:
    __slots__ = ("__weakref__", "_cell", "_dtype", "_grad", "_shape", "_view")

    _tensor_class: ClassVar[type[Tensor]]  # Set where `Tensor` is assembled.

    _cell: Cell
    _view: View | None
    _shape: Shape
    _dtype: DType
    _grad: Tensor | None

    def _become(
        self, cell: Cell, view: View | None, shape: Shape, dtype: DType, grad: Tensor | None = None
    ) -> None:
        if len(shape) > MAX_RANK:
            require_rank(len(shape))
        self._cell = cell
        self._view = view
        self._shape = shape
        self._dtype = dtype
        self._grad = grad

    def _value(self) -> Value:
        """The current value, with its history."""
        view, cell = self._view, self._cell
        if view is None:
            return cell.read()
        # The epoch is read first. If another thread writes meanwhile, the view is then stale
        # again, where the other order would pass an old history off as the current one.
        if view.epoch != (epoch := cell.epoch):
            with tapes_paused_below(view.paused_below):
                view.history = claim(split(cell.read_at(view.layout))[1])
            view.epoch = epoch
        return join(cell.data_at(view.layout), view.history)

    def _history(self) -> History:
        if self._view is None:
            return tuple(entry for entry in self._cell.history if entry[0].alive)
        if self._view.epoch == self._cell.epoch and not self._view.history:
            return ()
        return split(self._value())[1]

    def _layout(self) -> Layout:
        """The logical layout, which decides `view` and `stride`, whatever the buffer's is."""
        return row_major(self._shape) if self._view is None else self._view.layout

    def _viewed(self, step: Callable[[Layout], Layout], read_only: bool = False) -> Tensor:
        """The view that `step` describes. It must work on any layout of this shape."""
        layout, cell = step(self._layout()), self._cell
        if not is_grad_enabled():
            cell = cell.detached()
        epoch = cell.epoch
        history: History = ()
        if is_grad_enabled() and self._history():
            history = claim(split(strided(self._value(), step(row_major(self._shape))))[1])
        own = self._view
        view = View(layout, history, epoch, read_only or (own is not None and own.read_only))
        if own is not None and own.outer and (outer := step(own.outer)).shape == layout.shape:
            view.outer = outer
        return assemble(cell, view, layout.shape, self._dtype)

    def _layouts(self) -> list[Layout]:
        """`reshape` and `contiguous` copy unless all of these allow a view."""
        outer = self._view and self._view.outer
        return [self._layout(), outer] if outer else [self._layout()]

    def _detached(self) -> Tensor:
        cell, view = self._cell.detached(), None
        if self._view is not None:
            view = View(self._view.layout, (), cell.epoch, self._view.read_only)
            view.outer = self._view.outer
        return assemble(cell, view, self._shape, self._dtype)

    def _shared(self) -> Tensor:
        """The data for another tensor to take as its own, with writes shared where they can be."""
        if isinstance(self._cell, StoredCell) and not self._layout().may_overlap():
            return self._detached()
        return wrap(apply("copy", split(self._value())[0]))

    def _is_writable(self) -> bool:
        view = self._view
        return (
            view is None or not (view.read_only or view.layout.expanded_axes()) or 0 in self._shape
        )

    def _require_writable(self) -> None:
        if not self._is_writable():
            raise error(
                RuntimeError,
                "cannot write to an expanded or as_strided view, whose elements may share a "
                "place; clone() it first",
            )
        if self._cell.is_leaf and is_recording(AMBIENT_RANK):
            raise error(
                RuntimeError,
                "cannot write to a leaf that requires grad, or to its view, outside no_grad",
            )

    def _assign(self, value: Value) -> None:
        """Write a value of this tensor's shape and dtype, for all views to see."""
        with write_lock:
            self._require_writable()
            if self._view is None:
                data, history = split(value)
                self._cell.write(join(trimmed(data), history))
            else:
                self._cell.write_at(self._view.layout, value)


def require_rank(rank: int) -> None:
    if rank > MAX_RANK:
        raise error(ValueError, f"rank {rank} passes the limit of {MAX_RANK} dims")


def assemble(cell: Cell, view: View | None, shape: Shape, dtype: DType) -> Tensor:
    tensor = object.__new__(TensorBase._tensor_class)
    tensor._become(cell, view, shape, dtype)
    return tensor


def cell_of(value: Value) -> StoredCell:
    if type(value) is Array:
        return StoredCell(Storage(trimmed(value)))
    data, history = split(value)
    return StoredCell(Storage(trimmed(data)), claim(history))


def wrap(value: Value) -> Tensor:
    """A new tensor that holds the value."""
    return assemble(cell_of(value), None, value.shape, value.dtype)
