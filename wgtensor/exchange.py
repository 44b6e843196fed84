"""Data to and from other libraries: by DLPack through the host, or by wgpu's buffers."""

from __future__ import annotations

from collections.abc import Sequence
from math import prod
from typing import Any

from wgtensor import ops
from wgtensor.cells import dlpack
from wgtensor.cells.base import wrap
from wgtensor.cells.host import concrete
from wgtensor.core.export import refuse_export
from wgtensor.dtypes import DType, as_dtype, bool_, float32, uint8
from wgtensor.errors import error, named
from wgtensor.gpu import device as devices
from wgtensor.gpu.foreign import require_range
from wgtensor.kernels.elementwise import packed
from wgtensor.kernels.launch import empty
from wgtensor.nn.pytorch import type_name
from wgtensor.ops.arguments import int_of
from wgtensor.tensor import Tensor


@named
def from_dlpack(ext_tensor: Any) -> Tensor:
    """A copy of any library's array, or of a capsule. Its dtype is as for `wt.tensor`.

    >>> wt.from_dlpack(np.array([1.5, 2.5], np.float32))
    tensor([1.5, 2.5])
    """
    if isinstance(ext_tensor, Tensor):
        return ext_tensor.detach().clone()
    refuse_export("it takes data from another library")
    if str(getattr(ext_tensor, "device", "")).startswith("webgpu"):
        ext_tensor = ext_tensor.cpu()  # PyTorch has no DLPack code for its device of ours.
    if type(ext_tensor).__name__ == "PyCapsule":
        capsule = ext_tensor
    elif not hasattr(ext_tensor, "__dlpack__"):
        raise error(TypeError, f"{type(ext_tensor).__name__} does not support DLPack")
    else:
        is_on_host = ext_tensor.__dlpack_device__()[0] == dlpack.CPU[0]
        options = {} if is_on_host else {"dl_device": dlpack.CPU, "copy": True}
        try:
            capsule = ext_tensor.__dlpack__(max_version=dlpack.newest_version(), **options)
        except TypeError:  # It predates those options.
            capsule = ext_tensor.__dlpack__()
    return ops.tensor(dlpack.from_capsule(capsule))


@named
def copy_to_wgpu(tensor: Tensor, buffer: Any, offset: int = 0) -> None:
    """Copy a tensor, in row-major order, into a buffer of `wt.wgpu_device()`.

    The copy is submitted at once, so whatever you submit next sees it.

    >>> buffer = wt.wgpu_device().create_buffer(size=8, usage="COPY_SRC|COPY_DST")
    >>> wt.copy_to_wgpu(wt.tensor([1.0, 2.0]), buffer)
    >>> wt.from_wgpu(buffer, (2,))
    tensor([1., 2.])
    """
    if not isinstance(tensor, Tensor):
        raise error(TypeError, f"expected a wgtensor.Tensor, not {type_name(tensor)}")
    refuse_export("it copies to a wgpu buffer")
    start, nbytes = int_of(offset, "offset", low=0), tensor.numel() * tensor.dtype.itemsize
    require_range(buffer, "COPY_DST", start, nbytes)
    array = packed(concrete(tensor._value(), "cannot copy a value", "; return it instead"))
    if array.buffer is not None:
        devices.get().copy_out(array.buffer, buffer, start, nbytes)


@named
def from_wgpu(buffer: Any, shape: Sequence[int], dtype: DType = float32, offset: int = 0) -> Tensor:
    """A copy of part of a buffer of `wt.wgpu_device()`, after all that you have submitted."""
    refuse_export("it copies from a wgpu buffer")
    sizes, own = tuple(ops.empty(shape).shape), as_dtype(dtype)
    start, nbytes = int_of(offset, "offset", low=0), prod(sizes) * own.itemsize
    require_range(buffer, "COPY_SRC", start, nbytes + -nbytes % 4)
    array = empty(sizes, uint8 if own is bool_ else own)
    if array.buffer is not None:
        devices.get().copy_in(buffer, start, array.buffer)
    return wrap(array) != 0 if own is bool_ else wrap(array)
