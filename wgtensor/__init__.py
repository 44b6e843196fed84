"""wgtensor: tensors on WebGPU, with PyTorch's API. Importing it opens no device."""

import importlib as _importlib
from typing import TYPE_CHECKING as _TYPE_CHECKING
from typing import Any as _Any

from wgtensor import autograd, compiler, func, graph, memory, nn, ops, optim, utils
from wgtensor.autograd import (
    GradientStore,
    enable_grad,
    inference_mode,
    is_grad_enabled,
    no_grad,
    set_grad_enabled,
)
from wgtensor.compiling import compile
from wgtensor.dtypes import DType as dtype
from wgtensor.dtypes import (
    bfloat16,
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
from wgtensor.dtypes import bool_ as bool
from wgtensor.einops_backend import serve_einops as _serve_einops
from wgtensor.errors import DeviceLostError, NoAdapterError, OutOfMemoryError
from wgtensor.exchange import copy_to_wgpu, from_dlpack, from_wgpu
from wgtensor.exporting import export
from wgtensor.func import vmap
from wgtensor.func.user_kernel import kernel
from wgtensor.gpu.device import (
    adapter_info,
    adapters,
    counters,
    synchronize,
    use_wgpu_device,
    wgpu_device,
)
from wgtensor.gpu.profile import profile
from wgtensor.moved import register_old_paths as _register_old_paths
from wgtensor.serialization import load, save
from wgtensor.tensor import Tensor

# Last, so that the function `tensor` replaces the module of that name as an attribute.
from wgtensor.ops import *  # isort: skip

if _TYPE_CHECKING:
    from wgtensor import array_api as array_api
    from wgtensor import distributed as distributed
    from wgtensor import fft as fft
    from wgtensor import linalg as linalg
    from wgtensor import special as special
    from wgtensor import testing as testing

__version__ = "0.3.0"

_register_old_paths()
_serve_einops()

cdouble = complex128
cfloat = complex64
double = float64
float = float32
half = float16
int = int32
long = int64
short = int16

__all__ = [
    "DeviceLostError",
    "GradientStore",
    "NoAdapterError",
    "OutOfMemoryError",
    "Tensor",
    "adapter_info",
    "adapters",
    "autograd",
    "bfloat16",
    "bool",
    "cdouble",
    "cfloat",
    "compile",
    "compiler",
    "complex64",
    "complex128",
    "copy_to_wgpu",
    "counters",
    "double",
    "dtype",
    "enable_grad",
    "export",
    "fft",
    "float",
    "float16",
    "float32",
    "float64",
    "from_dlpack",
    "from_wgpu",
    "func",
    "graph",
    "half",
    "inference_mode",
    "int",
    "int8",
    "int16",
    "int32",
    "int64",
    "is_grad_enabled",
    "kernel",
    "linalg",
    "load",
    "long",
    "memory",
    "nn",
    "no_grad",
    "optim",
    "profile",
    "save",
    "set_grad_enabled",
    "short",
    "special",
    "synchronize",
    "uint8",
    "use_wgpu_device",
    "utils",
    "vmap",
    "wgpu_device",
]
__all__ += ops.__all__


def __getattr__(name: str) -> _Any:
    if name in ("array_api", "distributed", "fft", "linalg", "special", "testing"):
        return _importlib.import_module(f"wgtensor.{name}")
    raise AttributeError(f"module 'wgtensor' has no attribute {name!r}")
