"""Checking and converting the arguments of ops."""

from __future__ import annotations

import operator
from collections.abc import Sequence
from itertools import starmap
from typing import TYPE_CHECKING, Any, TypeAlias

import numpy as np

from wgtensor.cells.base import TensorBase, require_rank, wrap
from wgtensor.cells.host import from_host, is_double
from wgtensor.core.value import Typed, Value
from wgtensor.dtypes import (
    INTEGER,
    NUMBERS,
    DType,
    Number,
    as_dtype,
    bool_,
    float32,
    float64,
    int32,
    int64,
    promote,
    scalar_dtype,
    uint8,
)
from wgtensor.errors import error
from wgtensor.kernels.array import constant, wide_constant
from wgtensor.kernels.launch import require_countable
from wgtensor.kernels.layout import Shape, can_broadcast
from wgtensor.primitives.elementwise import cast
from wgtensor.primitives.indexing import as_index
from wgtensor.primitives.views import broadcast, flat
from wgtensor.symbols import Symbolic

if TYPE_CHECKING:
    import numpy.typing as npt

    from wgtensor.tensor import Tensor

TensorLike: TypeAlias = "Tensor | Number | Sequence[Any] | npt.NDArray[Any] | np.generic"
Sizes: TypeAlias = int | Sequence[int]
Dims: TypeAlias = int | Sequence[int] | None


def as_scalar(x: object) -> Any:
    """A Python number, or None if it is no number."""
    if type(x) is int or type(x) is float:
        return x
    if isinstance(x, np.generic):
        x = x.item()
    return x if isinstance(x, NUMBERS) else None


def value_of(x: object) -> Value:
    if isinstance(x, TensorBase):
        return x._value()
    scalar = as_scalar(x)
    return from_host(x) if scalar is None else constant(scalar, scalar_dtype(scalar))


def tensor_of(x: object) -> Tensor:
    return x if isinstance(x, TensorBase._tensor_class) else wrap(value_of(x))


def tensor_beside(x: object, other: object) -> Tensor:
    """`tensor_of(x)`, except that Python's floats keep their digits if the other is double."""
    if isinstance(x, TensorBase._tensor_class):
        return x
    own = value_of(x)
    if own.dtype.is_inexact and not isinstance(x, np.ndarray) and is_double(other):
        own = value_as(x, promote(own.dtype, float64))
    return wrap(own)


def value_as(x: object, dtype: DType) -> Value:
    """`x`, converted to `dtype` whatever its own is."""
    if isinstance(x, TensorBase):
        return cast(x._value(), dtype)
    scalar = as_scalar(x)
    return from_host(x, dtype) if scalar is None else constant(scalar, dtype)


def source_for(x: object, dtype: DType, name: str = "the source") -> Value:
    """Data to write into a tensor of `dtype`. A tensor must match it; host data is converted."""
    if isinstance(x, TensorBase) and x._dtype is not dtype:
        raise error(TypeError, f"{name} is {x._dtype.name}, but the tensor is {dtype.name}")
    return value_as(x, dtype)


def promoted(*operands: object, at_least: DType = bool_, wide: bool = False) -> list[Value]:
    """The operands in their common dtype. With `wide`, Python numbers become `wide_constant`s.

    `at_least` is bool, int32 or float32, and stands for its kind. If no operand is of that kind or
    a higher one, the result has the dtype that a Python number of that kind would.
    """
    if len(operands) == 2:  # The hot path of eager mode: two tensors that already agree.
        a, b = operands
        if (
            isinstance(a, TensorBase)
            and isinstance(b, TensorBase)
            and a._dtype is b._dtype
            and a._dtype.category >= at_least.category
        ):
            return [a._value(), b._value()]
    items: list[Any] = []
    for operand in operands:
        if isinstance(operand, TensorBase):
            items.append(operand._value())
        else:
            scalar = as_scalar(operand)
            items.append(from_host(operand) if scalar is None else scalar)
    dtype = common_dtype(items, int64 if at_least is int32 else at_least)
    if dtype.real is float64:  # A list of Python floats must not pass through float32.
        pairs = zip(operands, items, strict=True)
        items = [from_host(x, dtype) if isinstance(x, (list, tuple)) else own for x, own in pairs]
    from_scalar = wide_constant if wide else constant
    return [from_scalar(x, dtype) if isinstance(x, NUMBERS) else cast(x, dtype) for x in items]


def common_dtype(items: Sequence[Typed | Number], dtype: DType = bool_) -> DType:
    """PyTorch's rule: the highest kind wins. Within it, a 0-d tensor counts only if there is no
    tensor with dims, and a Python number only if there is no tensor. Complex numbers and floats
    compete as one kind for the width."""
    standing, is_complex = 0, False
    for item in items:
        if isinstance(item, NUMBERS):
            own, rank = scalar_dtype(item), 0
        else:
            own, rank = item.dtype, 2 if item.shape else 1
        if own.is_complex:
            own, is_complex = own.real, True
        if own.category > dtype.category or (own.category == dtype.category and rank > standing):
            dtype, standing = own, rank
        elif rank == standing and own is not dtype:
            dtype = promote(dtype, own)
    return dtype.to_complex() if is_complex else dtype


def float_of(x: object) -> Value:
    value = value_of(x)
    if not value.dtype.is_floating_point:
        raise error(TypeError, f"needs floats, not {value.dtype.name}")
    return value


def only_real(x: Value) -> Value:
    if x.dtype.is_complex:
        raise error(TypeError, f"needs real numbers, not {x.dtype.name}")
    return x


def part_dtype(dtype: DType) -> DType:
    """One that the parts of a complex number can have."""
    if dtype is not float32 and dtype is not float64:
        raise error(TypeError, f"needs float32 or float64, not {dtype.name}")
    return dtype


def inexact_of(x: object) -> Value:
    value = value_of(x)
    if not value.dtype.is_inexact:
        raise error(TypeError, f"needs floats, not {value.dtype.name}")
    return value


def real_of(x: object) -> Value:
    """For an op that needs an order."""
    return only_real(value_of(x))


def as_float(x: object) -> Value:
    """Floats and complex numbers as they are, and anything else as float32."""
    value = x._value() if isinstance(x, TensorBase) else promoted(x, at_least=float32)[0]
    return value if value.dtype.is_inexact else cast(value, float32)


def long_tensor(indices: Value) -> Tensor:
    """Indices or counts, which kernels make as int32, as an int64 tensor."""
    return wrap(cast(indices, int64))


def mask_of(x: object) -> Value:
    value = value_of(x)
    if value.dtype is not bool_:
        raise error(TypeError, f"the mask must be bool, not {value.dtype.name}")
    return value


def index_or_mask_of(x: object) -> Value:
    """A mask, or else an index as int32."""
    value = x._value() if isinstance(x, TensorBase) else from_host(x, as_index=True)
    if value.dtype is uint8:  # PyTorch takes it for a mask, and NumPy for integers.
        raise error(
            TypeError, "uint8 could be a mask or an index; convert it with bool() or long()"
        )
    return value if value.dtype is bool_ else _as_int32(value)


def index_of(x: object) -> Value:
    """An index as int32, whatever its width."""
    value = x._value() if isinstance(x, TensorBase) else from_host(x, as_index=True)
    return _as_int32(value)


def _as_int32(index: Value) -> Value:
    if index.dtype.category != INTEGER:
        raise error(TypeError, f"an index must hold integers, not {index.dtype.name}")
    return index if index.dtype is int32 else as_index(index)


def int_of(x: Any, name: str, low: int | None = None) -> int:
    if isinstance(x, TensorBase) and x._dtype.category != INTEGER:
        raise error(TypeError, f"{name} must be an int, not a {x._dtype.name} tensor")
    try:
        number: Any = x if isinstance(x, Symbolic) and isinstance(x, int) else operator.index(x)
    except TypeError:
        raise error(TypeError, f"{name} must be an int, not {x!r}") from None
    if low is not None and number < low:
        raise error(ValueError, f"{name} must be at least {low}, not {number}")
    return number  # type: ignore[no-any-return]


def _is_list(x: object) -> bool:
    return isinstance(x, Sequence) or (isinstance(x, np.ndarray) and x.ndim > 0)


def ints_of(items: Any, name: str) -> tuple[int, ...]:
    """Ints that were given one by one, as one sequence, or as a single int."""
    if isinstance(items, (tuple, list)) and len(items) == 1 and _is_list(items[0]):
        items = items[0]
    if not _is_list(items):
        items = [items]
    return tuple([int_of(item, name) for item in items])


def shape_of(size: Any) -> Shape:
    shape = ints_of(size, "a size")
    if any(length < 0 for length in shape):
        raise error(ValueError, f"shape {shape} has a negative size")
    require_rank(len(shape))
    require_countable(shape)
    return shape


def axis_of(dim: object, rank: int) -> int:
    """A dim as an axis from 0. As in PyTorch, a 0-d tensor accepts 0 and -1."""
    axis, bound = int_of(dim, "dim"), max(rank, 1)
    if not -bound <= axis < bound:
        raise error(IndexError, f"dim {axis} is out of range for a tensor of rank {rank}")
    return axis % bound


def axes_of(dims: Any, rank: int) -> tuple[int, ...]:
    """Distinct dims as axes, in the order given."""
    given = ints_of(dims, "dim")
    axes = tuple([axis_of(dim, rank) for dim in given])
    if len(set(axes)) < len(axes):
        raise error(ValueError, f"dims {given} name an axis twice")
    return axes if rank else ()


def broadcast_into(value: Value, shape: Shape, name: str) -> Value:
    pairs = zip(reversed(value.shape), reversed(shape), strict=False)
    if len(value.shape) > len(shape) or not all(starmap(can_broadcast, pairs)):
        raise error(ValueError, f"{name} of shape {value.shape} does not broadcast to {shape}")
    return broadcast(value, shape)


def one_of(given: object, name: str, choices: Sequence[object]) -> None:
    if given not in choices:
        listed = ", ".join(map(repr, choices))
        raise error(ValueError, f"{name} must be one of {listed}, not {given!r}")


def reduced_axes(dim: Dims, x: Value) -> tuple[int, ...]:
    rank = len(x.shape)
    return (
        tuple(sorted(axes_of(dim, rank) or range(rank))) if dim is not None else tuple(range(rank))
    )


def require_elements(x: Value, axes: tuple[int, ...]) -> None:
    if 0 in [x.shape[axis] for axis in axes]:
        raise error(ValueError, f"cannot reduce the empty dims {axes} of shape {x.shape}")


def rows_along(x: Value, dim: int) -> tuple[Value, int]:
    return (x if x.shape else flat(x)), axis_of(dim, len(x.shape))


def sum_dtype(x: Value, dtype: DType | None) -> DType:
    """The dtype of a sum or a product. Unless it is given, integers become int64."""
    if dtype is not None:
        return as_dtype(dtype)
    return x.dtype if x.dtype.is_inexact else promote(x.dtype, int64)


def summable(input: TensorLike, dtype: DType | None) -> Value:
    x = value_of(input)
    return cast(x, sum_dtype(x, dtype))


def float_tensor(input: TensorLike, dtype: DType | None = None) -> Tensor:
    x = tensor_of(input).to(dtype)
    float_of(x)
    return x


def floats_as(input: TensorLike, dtype: DType | None) -> Value:
    return float_of(input if dtype is None else tensor_of(input).to(dtype))


def inexact_as(input: TensorLike, dtype: DType | None) -> Value:
    return inexact_of(input if dtype is None else tensor_of(input).to(dtype))


def real_axis(dim: object, shape: Shape) -> int:
    if not shape:
        raise error(IndexError, f"a 0-d tensor has no dim {dim}")
    return axis_of(dim, len(shape))


def position_in(index: int, axis: int, size: int) -> int:
    if not -size <= index < size:
        raise error(IndexError, f"index {index} is out of range for dim {axis} of size {size}")
    return index % size
