"""Making complex numbers, and taking them apart. `shapes/complex_views.py` has the views."""

from __future__ import annotations

import math
from typing import TYPE_CHECKING

from wgtensor.cells.base import TensorBase, wrap
from wgtensor.core.lazy import fused
from wgtensor.core.value import Value
from wgtensor.dtypes import bool_, float32
from wgtensor.errors import error
from wgtensor.kernels.array import constant
from wgtensor.ops.arguments import TensorLike, as_float, part_dtype, promoted, tensor_of, value_of
from wgtensor.ops.declaration import op
from wgtensor.primitives import elementwise as ew

if TYPE_CHECKING:
    from wgtensor.tensor import Tensor


def _parts(first: TensorLike, second: TensorLike) -> list[Value]:
    dtypes = [part_dtype(x._dtype) for x in (first, second) if isinstance(x, TensorBase)]
    if len(set(dtypes)) > 1:
        raise error(TypeError, f"needs one dtype, not {dtypes[0].name} and {dtypes[1].name}")
    values = promoted(first, second, at_least=float32)
    part_dtype(values[0].dtype)
    return values


@op()
def complex(real: TensorLike, imag: TensorLike) -> Tensor:
    """`real + imag * 1j`, from parts that are both float32 or both float64.

    >>> wt.complex([1.0, 0.0], [2.0, 3.0]).tolist()
    [(1+2j), 3j]
    """
    return wrap(ew.make_complex(*_parts(real, imag)))


@op()
def polar(abs: TensorLike, angle: TensorLike) -> Tensor:
    """The complex numbers of these sizes and angles.

    >>> wt.polar([2.0], [0.0]).tolist()
    [(2+0j)]
    """
    return wrap(_from_polar(*_parts(abs, angle)))


@fused
def _from_polar(size: Value, angle: Value) -> Value:
    return ew.make_complex(*[ew.mul(size, ew.apply(name, angle)) for name in ("cos", "sin")])


@op(method=True)
def angle(input: TensorLike) -> Tensor:
    """The angle from the positive real axis, between -pi and pi.

    >>> wt.angle([1j, -1])
    tensor([1.5708, 3.1416])
    """
    return wrap(_angle(as_float(input)))


@fused
def _angle(x: Value) -> Value:
    if x.dtype.is_complex:
        return ew.apply("atan2", ew.imag(x), ew.real(x))
    return ew.where(ew.ne(x, x), x, ew.mul(ew.cast(ew.lt(x, 0), x.dtype), math.pi))


@op(method=True, in_place=True)
def sgn(input: TensorLike) -> Tensor:
    """`input / abs(input)`, and 0 for 0. For real numbers that is `sign`.

    >>> wt.sgn([4j, 0]).tolist()
    [1j, 0j]
    """
    x = value_of(input)
    return wrap(x if x.dtype is bool_ else _sgn(x))


@fused
def _sgn(x: Value) -> Value:
    return ew.sgn(x)


@op(method=True, in_place=True)
def conj_physical(input: TensorLike) -> Tensor:
    """The complex conjugates, in a tensor of their own. A real tensor is returned as it is.

    >>> wt.conj_physical([1 + 2j]).tolist()
    [(1-2j)]
    """
    x = tensor_of(input)
    return wrap(ew.conj(x._value())) if x._dtype.is_complex else x


@op(method=True)
def isreal(input: TensorLike) -> Tensor:
    """Whether each element's imaginary part is 0.

    >>> wt.isreal([1, 1j]).tolist()
    [True, False]
    """
    x = value_of(input)
    return wrap(_is_real(x) if x.dtype.is_complex else constant(True, bool_, x.shape))


@fused
def _is_real(z: Value) -> Value:
    return ew.eq(ew.imag(z), 0)


@op(method=True)
def is_complex(input: TensorLike) -> bool:
    """Whether the dtype is complex64 or complex128.

    >>> wt.is_complex(wt.tensor([1j]))
    True
    """
    return tensor_of(input)._dtype.is_complex
