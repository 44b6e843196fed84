"""The libraries under test, each behind the same few methods. A peer that is missing is None."""

import contextlib
import ctypes
import functools
import importlib.util
import os
import platform
import sys
from pathlib import Path

import numpy as np

import wgtensor as wt
from benchmarks.harness import Contender

WGTENSOR = "wgtensor"
TINYGRAD = "tinygrad"
TORCH_CPU = "PyTorch CPU"
TORCH_CUDA = "PyTorch CUDA"


class Library:
    """`api` is the library's module. Results are tuples of its tensors."""

    def contender(self, run, expected, **options):
        return Contender(run, self.wait, self.read, expected, **options)

    one_thread = staticmethod(contextlib.nullcontext)

    def read(self, tensors):
        return [tensor.detach().cpu().numpy() for tensor in tensors]


class Wgtensor(Library):
    name = WGTENSOR
    api = wt
    wait = staticmethod(wt.synchronize)

    def tensor(self, array, requires_grad=False):
        return wt.tensor(array, requires_grad=requires_grad)


class Torch(Library):
    def __init__(self, name, device):
        import torch

        self.name, self.device, self.api = name, device, torch

    def tensor(self, array, requires_grad=False):
        dtype = self.api.int64 if array.dtype.kind == "i" else None
        return self.api.tensor(array, dtype=dtype, device=self.device, requires_grad=requires_grad)

    @contextlib.contextmanager
    def one_thread(self):
        threads = self.api.get_num_threads()
        self.api.set_num_threads(1)
        try:
            yield
        finally:
            self.api.set_num_threads(threads)

    def wait(self):
        if self.device == "cuda":
            self.api.cuda.synchronize()


class Tinygrad(Library):
    name = TINYGRAD

    def __init__(self):
        import tinygrad

        self.api = tinygrad
        self.wait = tinygrad.Device["WEBGPU"].synchronize

    def tensor(self, array):
        return self.api.Tensor(np.array(array)).realize()

    def read(self, tensors):
        return [tensor.numpy() for tensor in tensors]

    def jit(self, function, *arrays):
        """A call that runs `function` on the arrays under TinyJit."""
        tensors = [self.tensor(array) for array in arrays]

        @self.api.TinyJit
        def realized(*tensors):
            outputs = [output.contiguous() for output in function(*tensors)]
            self.api.Tensor.realize(*outputs)
            return outputs

        return lambda: realized(*tensors)


wgtensor = Wgtensor()


@functools.cache
def torches():
    """PyTorch on the CPU, and on CUDA where wgtensor has a hardware GPU too."""
    if not importlib.util.find_spec("torch"):
        return []
    _keep_freed_memory()
    found = [Torch(TORCH_CPU, "cpu")]
    if on_hardware() and found[0].api.cuda.is_available():
        found.append(Torch(TORCH_CUDA, "cuda"))
    return found


@functools.cache
def tinygrad():
    """tinygrad on Dawn, with the back end that wgtensor uses."""
    dawn = importlib.util.find_spec("pydawn")
    backend = wt.adapter_info().backend
    if not dawn or not importlib.util.find_spec("tinygrad") or backend == "OpenGL":
        return None
    os.environ["DEV"] = "WEBGPU"
    os.environ["WEBGPU_BACKEND"] = f"WGPUBackendType_{backend}"
    folder = Path(dawn.submodule_search_locations[0], "lib")
    os.environ.setdefault("WEBGPU_PATH", str(folder / _dawn_library()))
    return Tinygrad()


def on_hardware():
    return wt.adapter_info().kind in ("discrete", "integrated")


def _keep_freed_memory():
    """Stops glibc returning each result's pages, which costs PyTorch more than the op does.

    The other contenders reuse their buffers too.
    """
    if platform.libc_ver()[0] == "glibc":
        trim_threshold, mmap_threshold = -1, -3  # from malloc.h
        mallopt = ctypes.CDLL(None).mallopt
        mallopt(trim_threshold, 1 << 30)
        mallopt(mmap_threshold, 32 << 20)


def _dawn_library():
    if sys.platform == "win32":
        return "libwebgpu_dawn.dll"
    suffix = "dylib" if sys.platform == "darwin" else "so"
    return f"libwebgpu_dawn_{platform.machine()}.{suffix}"
