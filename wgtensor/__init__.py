"""wgtensor: tensors on WebGPU, with PyTorch's API. Importing it opens no device."""

import importlib as _importlib
from typing import TYPE_CHECKING as _TYPE_CHECKING
from typing import Any as _Any

from wgtensor import autograd, compiler, func, memory, nn, ops, optim
from wgtensor.autograd import GradientStore, enable_grad, is_grad_enabled, no_grad, set_grad_enabled
from wgtensor.compiler.compiled import compile
from wgtensor.dtypes import DType as dtype
from wgtensor.dtypes import bool_ as bool
from wgtensor.dtypes import float32, int32
from wgtensor.dtypes import unsupported_dtype as _unsupported_dtype
from wgtensor.errors import DeviceLostError, NoAdapterError, OutOfMemoryError
from wgtensor.func import vmap
from wgtensor.func.user_kernel import kernel
from wgtensor.gpu.device import adapter_info, adapters, counters, synchronize
from wgtensor.gpu.profile import profile
from wgtensor.moved import register_old_paths as _register_old_paths
from wgtensor.serialization import load, save
from wgtensor.tensor import Tensor

# Last, so that the function `tensor` replaces the module of that name as an attribute.
from wgtensor.ops import *  # isort: skip

if _TYPE_CHECKING:
    from wgtensor import distributed as distributed
    from wgtensor import testing as testing

__version__ = "0.1.0"

_register_old_paths()

float = float32
int = long = int64 = int32

__all__ = [
    "DeviceLostError",
    "GradientStore",
    "NoAdapterError",
    "OutOfMemoryError",
    "Tensor",
    "adapter_info",
    "adapters",
    "autograd",
    "bool",
    "compile",
    "compiler",
    "counters",
    "dtype",
    "enable_grad",
    "float",
    "float32",
    "func",
    "int",
    "int32",
    "int64",
    "is_grad_enabled",
    "kernel",
    "load",
    "long",
    "memory",
    "nn",
    "no_grad",
    "optim",
    "profile",
    "save",
    "set_grad_enabled",
    "synchronize",
    "vmap",
]
__all__ += ops.__all__

_OTHER_DTYPES = {"float64", "double", "float16", "half", "bfloat16", "int16", "int8", "uint8"}


class _NoSuchDTypeError(AttributeError, TypeError):
    """An `AttributeError`, so that `hasattr` works, and the `TypeError` of any bad dtype."""


def __getattr__(name: str) -> _Any:
    if name in ("distributed", "testing"):
        return _importlib.import_module(f"wgtensor.{name}")
    if name in _OTHER_DTYPES:
        raise _NoSuchDTypeError(*_unsupported_dtype(name).args)
    raise AttributeError(f"module 'wgtensor' has no attribute {name!r}")
