"""What the in-place form of an op does: compute the result, then reassign the tensor."""

from __future__ import annotations

from typing import TYPE_CHECKING, NamedTuple

from wgtensor.cells.cell import trimmed
from wgtensor.core.primitive import bind
from wgtensor.core.value import Value
from wgtensor.errors import error
from wgtensor.kernels.array import Array
from wgtensor.kernels.layout import Shape, inverse
from wgtensor.primitives.elementwise import cast
from wgtensor.primitives.indexing import Scatter
from wgtensor.primitives.views import permute, reshape
from wgtensor.transforms.donation import bind_update

if TYPE_CHECKING:
    from wgtensor.tensor import Tensor


class PlannedScatter(NamedTuple):
    """A scatter into a tensor, checked but not yet run.

    An op that ends in a scatter returns this, so that its in-place form can run the scatter after
    the op's own references to the tensor's data are gone. The buffer may then be donated.
    """

    tensor: Tensor
    primitive: Scatter
    ids: Value
    source: Value
    shape: Shape  # Of the scatter's base, which is the tensor permuted and then reshaped.
    order: tuple[int, ...] | None = None

    def result(self) -> Value:
        return self._restored(bind(self.primitive, self._base(), self.ids, self.source))

    def write(self) -> None:
        storage = self.tensor._cell.storage
        with self.tensor._cell.keeping_history_whole(self.source):
            written = bind_update(storage, self._base, self.primitive, self.ids, self.source)
            self.tensor._assign(self._restored(written))

    def _base(self) -> Value:
        x = self.tensor._value()
        return reshape(x if self.order is None else permute(x, self.order), self.shape)

    def _restored(self, scattered: Value) -> Value:
        shape = self.tensor._shape
        if self.order is None:
            return reshape(scattered, shape)
        moved = reshape(scattered, tuple(shape[axis] for axis in self.order))
        return permute(moved, inverse(self.order))


def assign(tensor: Tensor, value: Value) -> None:
    if value.shape != tensor._shape:
        raise error(ValueError, f"a result of shape {value.shape} does not fit {tensor._shape}")
    if value.dtype.category > tensor._dtype.category:
        raise error(TypeError, f"a {value.dtype.name} result does not fit {tensor._dtype.name}")
    tensor._assign(cast(value, tensor._dtype))


def apart_from(tensor: Tensor, source: Value) -> Value:
    """The source for a write, as a copy if it is a small piece of the tensor's own buffer.

    Otherwise it would keep that buffer from being donated, and `x[4] = x[3]` would copy all of `x`.
    """
    data = tensor._cell.storage.data
    if type(source) is not Array or type(data) is not Array or source.buffer is not data.buffer:
        return source
    is_the_target = type(own := tensor._value()) is Array and own.layout == source.layout
    return source if is_the_target else trimmed(source)


def write(tensor: Tensor, outcome: PlannedScatter | Tensor) -> None:
    if isinstance(outcome, PlannedScatter):
        outcome.write()
    else:
        assign(tensor, outcome._value())
