"""Maxima and minima, and where they are."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any, NamedTuple, overload

from wgtensor.cells.base import TensorBase, wrap
from wgtensor.core.lazy import fused
from wgtensor.core.value import Value
from wgtensor.dtypes import INT_MAX
from wgtensor.ops.arguments import (
    Dims,
    TensorLike,
    axis_of,
    long_tensor,
    real_of,
    reduced_axes,
    require_elements,
)
from wgtensor.ops.declaration import op
from wgtensor.ops.elementwise import arithmetic
from wgtensor.primitives import elementwise as ew
from wgtensor.primitives.indexing import gather
from wgtensor.primitives.reductions import reduce
from wgtensor.primitives.views import flat, iota, reshape
from wgtensor.transforms.history import detached

if TYPE_CHECKING:
    from wgtensor.tensor import Tensor


class Selected(NamedTuple):
    """Values, and where along the dim each was found."""

    values: Tensor
    indices: Tensor


def _extreme(combine: str, input: TensorLike, dim: Dims, keepdim: bool) -> Tensor:
    x = real_of(input)
    axes = reduced_axes(dim, x)
    require_elements(x, axes)
    return wrap(reduce(combine, x, axes, keepdim))


@op(method=True)
def amax(input: TensorLike, dim: Dims = None, keepdim: bool = False) -> Tensor:
    """The maximum. Ties share the gradient evenly, and NaN wins.

    >>> wt.amax([[1, 5], [3, 2]], 1)
    tensor([5, 3])
    """
    return _extreme("maximum", input, dim, keepdim)


@op(method=True)
def amin(input: TensorLike, dim: Dims = None, keepdim: bool = False) -> Tensor:
    """The minimum. Ties share the gradient evenly, and NaN wins.

    >>> wt.amin([[1, 5], [3, 2]], 1)
    tensor([1, 2])
    """
    return _extreme("minimum", input, dim, keepdim)


class Range(NamedTuple):
    """The smallest and the largest values."""

    min: Tensor
    max: Tensor


@op(method=True)
def aminmax(input: TensorLike, *, dim: int | None = None, keepdim: bool = False) -> Range:
    """Both `amin` and `amax`.

    >>> wt.aminmax([4, 1, 5])
    Range(min=tensor(1), max=tensor(5))
    """
    return Range(amin(input, dim, keepdim), amax(input, dim, keepdim))


@fused
def _first_extreme(x: Value, combine: str, axis: int) -> Value:
    wins = ew.same(x, reduce(combine, x, (axis,), keepdim=True))
    return reduce("minimum", ew.where(wins, iota(x.shape, axis), INT_MAX), (axis,), keepdim=True)


def _selected(
    combine: str, input: TensorLike, dim: int | None, keepdim: bool
) -> tuple[Value, Value, int, Any]:
    x = real_of(input)
    axis = 0 if dim is None else axis_of(dim, len(x.shape))
    rows = flat(x) if dim is None or not x.shape else x
    require_elements(rows, (axis,))
    index = _first_extreme(detached(rows), combine, axis)
    if dim is None or not x.shape:
        shape = (1,) * len(x.shape) if keepdim else ()
    else:
        shape = index.shape if keepdim else x.shape[:axis] + x.shape[axis + 1 :]
    return rows, index, axis, shape


@op(method=True)
def argmax(input: TensorLike, dim: int | None = None, keepdim: bool = False) -> Tensor:
    """The position of the first maximum.

    >>> wt.argmax([1, 5, 5])
    tensor(1)
    """
    _, index, _, shape = _selected("maximum", input, dim, keepdim)
    return long_tensor(reshape(index, shape))


@op(method=True)
def argmin(input: TensorLike, dim: int | None = None, keepdim: bool = False) -> Tensor:
    """The position of the first minimum.

    >>> wt.argmin([4, 1, 1])
    tensor(1)
    """
    _, index, _, shape = _selected("minimum", input, dim, keepdim)
    return long_tensor(reshape(index, shape))


def _max_or_min(combine: str, input: TensorLike, dim: Any, keepdim: bool) -> Any:
    if dim is None:
        return _extreme(combine, input, None, keepdim)
    if isinstance(dim, TensorBase):
        return getattr(arithmetic, combine)(input, dim)
    rows, index, axis, shape = _selected(combine, input, dim, keepdim)
    return Selected(
        wrap(reshape(gather(rows, index, axis), shape)), long_tensor(reshape(index, shape))
    )


@overload
def max(input: TensorLike, dim: Tensor | None = None, keepdim: bool = False) -> Tensor: ...
@overload
def max(input: TensorLike, dim: int, keepdim: bool = False) -> Selected: ...
@op(method=True)
def max(input: TensorLike, dim: int | Tensor | None = None, keepdim: bool = False) -> Any:
    """The maximum; with a dim, `(values, indices)`; with a second tensor, `maximum`.

    >>> wt.max([[1, 5], [3, 2]], 1).indices
    tensor([1, 0])
    """
    return _max_or_min("maximum", input, dim, keepdim)


@overload
def min(input: TensorLike, dim: Tensor | None = None, keepdim: bool = False) -> Tensor: ...
@overload
def min(input: TensorLike, dim: int, keepdim: bool = False) -> Selected: ...
@op(method=True)
def min(input: TensorLike, dim: int | Tensor | None = None, keepdim: bool = False) -> Any:
    """The minimum; with a dim, `(values, indices)`; with a second tensor, `minimum`.

    >>> wt.min([[1, 5], [3, 2]], 1).values
    tensor([1, 2])
    """
    return _max_or_min("minimum", input, dim, keepdim)
