"""Views of complex tensors: their parts, their conjugates, and pairs of real numbers."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import TYPE_CHECKING

from wgtensor.cells.base import TensorBase, View, assemble, wrap
from wgtensor.cells.cell import Cell
from wgtensor.cells.converted import MirrorCell, PairsCell, PartsCell
from wgtensor.core.state import is_grad_enabled
from wgtensor.core.value import Value
from wgtensor.dtypes import DType
from wgtensor.errors import error, named
from wgtensor.kernels.layout import Layout
from wgtensor.ops.arguments import TensorLike, part_dtype, tensor_of
from wgtensor.ops.declaration import op
from wgtensor.ops.shapes.views import transpose
from wgtensor.primitives import elementwise as ew
from wgtensor.primitives import pairs
from wgtensor.transforms.history import History, claim, split

if TYPE_CHECKING:
    from wgtensor.tensor import Tensor


def _converted(
    x: Tensor,
    cell: Cell,
    dtype: DType,
    step: Callable[[Layout], Layout | None],
    convert: Callable[[Value], Value],
) -> Tensor:
    """A view in another cell, which `step` moves a layout to. Its value is `convert` of x's."""
    layout, own, epoch = step(x._layout()), x._view, cell.epoch
    assert layout is not None
    history: History = ()
    if not is_grad_enabled():
        cell = cell.detached()
        epoch = cell.epoch
    elif x._history():
        history = claim(split(convert(x._value()))[1])
    view = View(layout, history, epoch, own is not None and own.read_only)
    view.outer = step(own.outer) if own is not None and own.outer else None
    return assemble(cell, view, layout.shape, dtype)


def _is_mirrored(x: TensorBase, function: str) -> bool:
    return isinstance(x._cell, MirrorCell) and x._cell.function == function


def _mirror(x: Tensor, function: str) -> Tensor:
    cell, layout = x._cell, x._layout()
    if isinstance(cell, MirrorCell) and cell.function == function:
        return _converted(x, cell.base, x._dtype, lambda same: same, partial(ew.apply, function))
    mirror = MirrorCell(cell, function, layout)
    convert = partial(mirror.mirrored, layout=layout)
    return _converted(x, mirror, x._dtype, lambda same: same, convert)


def _in_parts(
    z: Tensor, step: Callable[[Layout], Layout], convert: Callable[[Value], Value]
) -> Tensor:
    if not z._dtype.is_complex:
        raise error(TypeError, f"needs complex numbers, not {z._dtype.name}")
    cell = z._cell.base if isinstance(z._cell, PairsCell) else PartsCell(z._cell)
    return _converted(z, cell, z._dtype.real, step, convert)


def _part(z: Tensor, number: int) -> Tensor:
    if is_conj(z):
        part = _part(conj(z), number)
        return _mirror(part, "neg") if number else part
    return _in_parts(z, partial(pairs.of_part, number=number), partial(pairs.part, number=number))


@op()
def real(input: TensorLike) -> Tensor:
    """The real parts, as a view. A real tensor is its own.

    >>> wt.real([1 + 2j, 3j])
    tensor([1., 0.])
    """
    x = tensor_of(input)
    return _part(x, 0) if x._dtype.is_complex else x


@op()
def imag(input: TensorLike) -> Tensor:
    """The imaginary parts of a complex tensor, as a view.

    >>> wt.imag([1 + 2j, 3j])
    tensor([2., 3.])
    """
    return _part(tensor_of(input), 1)


@op()
def view_as_real(input: TensorLike) -> Tensor:
    """A view of a complex tensor with a new last dim, for the real and the imaginary part.

    >>> wt.view_as_real([1 + 2j, 3j]).tolist()
    [[1.0, 2.0], [0.0, 3.0]]
    """
    return _in_parts(tensor_of(input), pairs.of_parts, pairs.as_real)


@op()
def view_as_complex(input: TensorLike) -> Tensor:
    """The inverse of `view_as_real`. The last dim must have size 2 and stride 1.

    >>> wt.view_as_complex([[1.0, 2.0], [0.0, 3.0]]).tolist()
    [(1+2j), 3j]
    """
    x = tensor_of(input)
    dtype, layout = part_dtype(x._dtype).to_complex(), x._layout()
    if x._shape[-1:] != (2,):
        raise error(ValueError, f"needs a last dim of size 2, not shape {x._shape}")
    if pairs.of_pairs(layout) is None:
        raise error(
            ValueError,
            f"strides {layout.strides} from offset {layout.offset} are not those of complex "
            "numbers; clone() the tensor first",
        )
    cell = x._cell.base if isinstance(x._cell, PartsCell) else PairsCell(x._cell)
    return _converted(x, cell, dtype, pairs.of_pairs, pairs.as_complex)


@op(method=True)
def conj(input: TensorLike) -> Tensor:
    """The complex conjugates, as a view. A real tensor is its own.

    >>> wt.conj([1 + 2j]).tolist()
    [(1-2j)]
    """
    x = tensor_of(input)
    return _mirror(x, "conj") if x._dtype.is_complex else x


@op(method=True)
def adjoint(input: TensorLike) -> Tensor:
    """A conjugate view with the last two dims swapped.

    >>> wt.adjoint([[1 + 2j, 3 + 4j]]).tolist()
    [[(1-2j)], [(3-4j)]]
    """
    x = tensor_of(input)
    if len(x._shape) == 1:
        raise error(ValueError, f"needs a matrix or a batch of them, not shape {x._shape}")
    return conj(transpose(x, -2, -1) if x._shape else x)


@op(method=True)
def is_conj(input: TensorLike) -> bool:
    """Whether it is a view that conjugates its base.

    >>> wt.is_conj(wt.conj([1j]))
    True
    """
    return _is_mirrored(tensor_of(input), "conj")


@op(method=True)
def is_neg(input: TensorLike) -> bool:
    """Whether it is a view that negates its base.

    >>> wt.is_neg(wt.conj([1j]).imag)
    True
    """
    return _is_mirrored(tensor_of(input), "neg")


@op(method=True)
def resolve_conj(input: TensorLike) -> Tensor:
    """A copy of a conjugate view, and any other tensor itself.

    >>> wt.resolve_conj(wt.conj([1j])).is_conj()
    False
    """
    x = tensor_of(input)
    return wrap(x._value()) if is_conj(x) else x


@op(method=True)
def resolve_neg(input: TensorLike) -> Tensor:
    """A copy of a view that negates its base, and any other tensor itself.

    >>> wt.resolve_neg(wt.conj([1j]).imag).is_neg()
    False
    """
    x = tensor_of(input)
    return wrap(x._value()) if is_neg(x) else x


class ComplexMethods(TensorBase):
    __slots__ = ()

    @property
    @named
    def real(self) -> Tensor:
        """The real parts, as a view. Assigning to it writes them."""
        return real(tensor_of(self))

    @real.setter
    @named
    def real(self, parts: TensorLike) -> None:
        real(tensor_of(self)).copy_(parts)

    @property
    @named
    def imag(self) -> Tensor:
        """The imaginary parts of a complex tensor, as a view. Assigning to it writes them."""
        return imag(tensor_of(self))

    @imag.setter
    @named
    def imag(self, parts: TensorLike) -> None:
        imag(tensor_of(self)).copy_(parts)

    @property
    @named
    def H(self) -> Tensor:
        """The conjugate transpose of a matrix, as a view."""
        if len(self._shape) not in (0, 2):
            raise error(ValueError, f"needs a matrix, not shape {self._shape}; use mH for a batch")
        return adjoint(tensor_of(self))

    @property
    @named
    def mH(self) -> Tensor:
        """A conjugate view with the last two dims swapped."""
        return adjoint(tensor_of(self))
