"""A tensor's type, changing it, and reading its data on the host."""

from __future__ import annotations

import builtins
import copy
import warnings
from collections.abc import Callable
from math import prod
from typing import TYPE_CHECKING, Any, Self

from wgtensor.cells import dlpack
from wgtensor.cells.base import TensorBase, wrap
from wgtensor.cells.gradients import GradientMethods
from wgtensor.cells.host import from_host, to_host
from wgtensor.core.export import in_place_of_view, is_exporting
from wgtensor.core.value import Value
from wgtensor.dtypes import (
    INTEGER,
    DType,
    as_dtype,
    bfloat16,
    bool_,
    complex64,
    complex128,
    float16,
    float32,
    float64,
    int8,
    int16,
    int32,
    int64,
    uint8,
)
from wgtensor.errors import error, named
from wgtensor.kernels.array import Array
from wgtensor.ops.arguments import (
    TensorLike,
    broadcast_into,
    real_axis,
    tensor_of,
    value_as,
    value_of,
)
from wgtensor.ops.declaration import op
from wgtensor.ops.indexing.checks import size_in
from wgtensor.ops.inplace import apart_from
from wgtensor.ops.numpy_functions import array_function
from wgtensor.ops.sizes import Size as Size
from wgtensor.ops.sizes import SizeAttribute
from wgtensor.ops.ufuncs import array_ufunc
from wgtensor.primitives.elementwise import apply, cast, real
from wgtensor.transforms.history import detached

if TYPE_CHECKING:
    import numpy.typing as npt

    from wgtensor.tensor import Tensor


class device:
    """The one device. `"cpu"` and `"cuda"` name it too, so that ported code runs.

    >>> wt.device("cpu") == wt.zeros(1).device
    True
    """

    type = "webgpu"

    @named
    def __init__(self, name: str | device = "webgpu") -> None:
        if str(name).partition(":")[0] not in ("webgpu", "cpu", "cuda"):
            raise error(ValueError, f"unknown device {name!r}; there is one, 'webgpu'")

    def __eq__(self, other: object) -> bool:
        return isinstance(other, device)

    def __hash__(self) -> int:
        return hash(self.type)

    def __str__(self) -> str:
        return self.type

    def __repr__(self) -> str:
        return f"device({self.type!r})"


Device = device | str | None
_DEVICE = device()


def require_device(name: Device) -> None:
    if name is not None:
        device(name)


def compact(value: Value) -> Value:
    """The value in a buffer of just its size. Buffers are immutable, so that may be its own."""
    data = detached(value)
    return value if isinstance(data, Array) and data.is_whole() else apply("copy", value)


@op(method=True)
def clone(input: TensorLike) -> Tensor:
    """A tensor of its own with the same values, through which gradients flow.

    >>> wt.clone(wt.arange(3))
    tensor([0, 1, 2])
    """
    return wrap(compact(value_of(input)))


@op()
def detach(input: TensorLike) -> Tensor:
    """A view without gradient history.

    >>> wt.detach(wt.ones(2, requires_grad=True)).requires_grad
    False
    """
    return tensor_of(input).detach()


@op(method=True)
def numel(input: TensorLike) -> int:
    """The number of elements.

    >>> wt.numel(wt.zeros(2, 3))
    6
    """
    return prod(tensor_of(input)._shape)


@op()
def is_tensor(obj: object) -> bool:
    """Whether the object is a tensor.

    >>> wt.is_tensor(wt.zeros(1)), wt.is_tensor([0.0])
    (True, False)
    """
    return isinstance(obj, TensorBase)


@op(method=True)
def is_floating_point(input: TensorLike) -> bool:
    """Whether the dtype is float64, float32, float16 or bfloat16.

    >>> wt.is_floating_point(wt.arange(3))
    False
    """
    return tensor_of(input)._dtype.is_floating_point


def _converted(x: Value, dtype: DType) -> Value:
    """Only a conversion that the user asks for may drop an imaginary part, as in PyTorch."""
    if x.dtype.is_complex and not dtype.is_complex and dtype is not bool_:
        warnings.warn(f"converting to {dtype.name} drops the imaginary part", stacklevel=4)
        x = real(x)
    return cast(x, dtype)


def _rebuild(cls: type[Tensor], data: Any, requires_grad: bool) -> Tensor:
    if not isinstance(data, TensorBase):
        data = wrap(from_host(data))
    tensor = object.__new__(cls)
    TensorBase._tensor_class.__init__(tensor, data, requires_grad=requires_grad)
    return tensor


def _converter(name: str, dtype: DType) -> Callable[[ConversionMethods], Tensor]:
    def convert(self: ConversionMethods) -> Tensor:
        return self.to(dtype)

    convert.__name__, convert.__qualname__ = name, f"ConversionMethods.{name}"
    convert.__doc__ = f"The same as `to({dtype})`."
    return named(convert)


class ConversionMethods(GradientMethods):
    __slots__ = ()
    __array_ufunc__, __array_function__ = array_ufunc, array_function

    nelement, size = numel, SizeAttribute()

    @property
    def shape(self) -> Size:
        return Size(self._shape)

    @property
    def dtype(self) -> DType:
        return self._dtype

    @property
    def ndim(self) -> builtins.int:
        return len(self._shape)

    @property
    def device(self) -> Any:
        return _DEVICE

    def dim(self) -> builtins.int:
        """The number of dims."""
        return len(self._shape)

    @named
    def stride(self, dim: builtins.int | None = None) -> Any:
        """The logical strides, in elements, or that of one dim."""
        strides = self._layouts()[-1].strides
        return strides if dim is None else strides[real_axis(dim, self._shape)]

    def element_size(self) -> builtins.int:
        """The bytes that an element takes on the device."""
        return self._dtype.itemsize

    def storage_offset(self) -> builtins.int:
        """Where a view starts among its base's elements."""
        return self._layout().offset

    def is_contiguous(self) -> builtins.bool:
        """Whether the logical strides are row-major."""
        return all(layout.is_contiguous() for layout in self._layouts())

    @named
    def contiguous(self) -> Tensor:
        """This tensor if it is contiguous, else a row-major copy."""
        if self.is_contiguous():
            return tensor_of(self)
        return in_place_of_view(self, wrap(compact(self._value())))

    @named
    def to(
        self,
        *targets: Device | DType | Tensor,
        device: Device = None,
        dtype: DType | None = None,
        non_blocking: builtins.bool = False,
        copy: builtins.bool = False,
    ) -> Tensor:
        """Convert to a dtype, or to another tensor's. A device is accepted, and changes nothing.

        >>> wt.arange(2).to("cpu", wt.float32)
        tensor([0., 1.])
        """
        require_device(device)
        wanted = self._dtype if dtype is None else as_dtype(dtype)
        for target in targets:
            if target is None or isinstance(target, (str, type(_DEVICE))):
                require_device(target)
            else:
                wanted = target._dtype if isinstance(target, TensorBase) else as_dtype(target)
        if wanted is self._dtype and not copy:
            return tensor_of(self)
        return wrap(_converted(self._value(), wanted))

    @named
    def type_as(self, other: Tensor) -> Tensor:
        """Convert to another tensor's dtype."""
        return self.to(tensor_of(other))

    @named
    def type(self, dtype: DType) -> Tensor:
        """Convert to a dtype."""
        return self.to(dtype=as_dtype(dtype))

    def cpu(self) -> Self:
        """This tensor. There is one device; `numpy` reads data to the host."""
        return self

    cuda = cpu

    @named
    def copy_(self, src: TensorLike, non_blocking: builtins.bool = False) -> Self:
        """Write `src`, broadcast and converted, over this tensor.

        >>> wt.zeros(2).copy_(wt.tensor(7))
        tensor([7., 7.])
        """
        value = apart_from(tensor_of(self), value_as(src, self._dtype))
        value = broadcast_into(value, self._shape, "the source")
        self._assign(compact(value) if self._view is None else value)
        return self

    @named
    def numpy(self) -> npt.NDArray[Any]:
        """Wait for the data, and copy it to the host.

        >>> wt.arange(2).numpy()
        array([0, 1])
        """
        return to_host(self._value())

    to_numpy = numpy  # Matplotlib asks for this, and would otherwise read element by element.

    @named
    def __dlpack__(
        self,
        *,
        stream: Any = None,
        max_version: tuple[builtins.int, builtins.int] | None = None,
        dl_device: tuple[builtins.int, builtins.int] | None = None,
        copy: builtins.bool | None = None,
    ) -> Any:
        """A copy in host memory, for another library's `from_dlpack`.

        >>> np.from_dlpack(wt.ones(2))
        array([1., 1.], dtype=float32)
        """
        if copy is False or (dl_device is not None and tuple(dl_device) != dlpack.CPU):
            raise error(BufferError, "a tensor can only be copied, and only to the host")
        return dlpack.to_capsule(self.numpy(), max_version)

    def __dlpack_device__(self) -> tuple[builtins.int, builtins.int]:
        return dlpack.CPU

    @named
    def tolist(self) -> Any:
        """Wait for the data, and return it as nested lists.

        >>> wt.arange(2).tolist()
        [0, 1]
        """
        return self.numpy().tolist()

    @named
    def item(self) -> Any:
        """Wait for the only element, and return it as a Python number.

        >>> wt.ones(1, 1).item()
        1.0
        """
        if prod(self._shape) != 1:
            raise error(ValueError, f"needs exactly one element, not shape {self._shape}")
        if is_exporting() and self._dtype.category == INTEGER:
            return size_in(self._value())
        return self.numpy().item()

    @named
    def __array__(self, dtype: Any = None, copy: builtins.bool | None = None) -> npt.NDArray[Any]:
        if copy is False:
            raise error(ValueError, "reading a tensor always copies it")
        return self.numpy() if dtype is None else self.numpy().astype(dtype, copy=False)

    @named
    def __bool__(self) -> builtins.bool:
        return builtins.bool(self.item())

    @named
    def __int__(self) -> builtins.int:
        return builtins.int(self.item())

    @named
    def __float__(self) -> builtins.float:
        return builtins.float(self.item())

    @named
    def __complex__(self) -> builtins.complex:
        return builtins.complex(self.item())

    @named
    def __index__(self) -> builtins.int:
        if self._dtype.is_inexact or prod(self._shape) != 1:
            raise error(TypeError, "only an integer tensor of one element can stand for an int")
        return builtins.int(self.item())

    @named
    def __len__(self) -> builtins.int:
        if not self._shape:
            raise error(TypeError, "a 0-d tensor has no length")
        return self._shape[0]

    @named
    def __reduce__(self) -> tuple[Any, ...]:
        arguments = type(self), self.numpy(), self.requires_grad
        return _rebuild, arguments, getattr(self, "__dict__", None) or None

    @named
    def __copy__(self) -> Tensor:
        twin = _rebuild(type(tensor_of(self)), self, self.requires_grad)
        if hasattr(self, "__dict__"):
            vars(twin).update(vars(self))
        return twin

    @named
    def __deepcopy__(self, memo: dict[builtins.int, Any]) -> Tensor:
        tensor = tensor_of(self)
        twin = memo[id(self)] = _rebuild(type(tensor), clone(tensor.detach()), self.requires_grad)
        twin.grad = copy.deepcopy(self.grad, memo)
        if hasattr(self, "__dict__"):
            vars(twin).update(copy.deepcopy(vars(self), memo))
        return twin

    double = _converter("double", float64)
    cfloat, cdouble = _converter("cfloat", complex64), _converter("cdouble", complex128)
    float, half = _converter("float", float32), _converter("half", float16)
    bfloat16, bool = _converter("bfloat16", bfloat16), _converter("bool", bool_)
    long, int = _converter("long", int64), _converter("int", int32)
    short, char = _converter("short", int16), _converter("char", int8)
    byte = _converter("byte", uint8)
