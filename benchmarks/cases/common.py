"""What the cases share: seeded data, and the line-up for a function of a few arrays."""

import contextlib
import functools
import os

import numpy as np

from benchmarks import libraries
from benchmarks.harness import Ratio
from benchmarks.libraries import TORCH_CPU, TORCH_CUDA, WGTENSOR
from wgtensor.kernels import tuning


def floats(seed, *shape):
    return np.random.default_rng(seed).standard_normal(shape, np.float32)


def integers(seed, below, *shape):
    return np.random.default_rng(seed).integers(below, size=shape, dtype=np.int32)


def add_rows(rows, ids, count):
    """The float64 reference for a scatter-add."""
    columns = [np.bincount(ids, column, count) for column in rows.T.astype(np.float64)]
    return np.stack(columns, axis=1)


def eager(library, function, arrays, expected):
    """A contender that calls `function(api, *tensors)`, written in PyTorch's API."""
    tensors = [library.tensor(array) for array in arrays]
    return library.contender(lambda: function(library.api, *tensors), expected)


def with_torch(function, arrays, expected):
    """wgtensor and PyTorch, running the same code."""
    return {
        library.name: functools.partial(eager, library, function, arrays, expected)
        for library in [libraries.wgtensor, *libraries.torches()]
    }


def with_tinygrad(function, arrays, expected):
    """tinygrad, if it is installed, calling `function(*tensors)` under TinyJit."""
    peer = libraries.tinygrad()
    if peer is None:
        return {}
    return {peer.name: lambda: peer.contender(peer.jit(function, *arrays), expected)}


def against_torch(subject=WGTENSOR):
    return [Ratio(subject, TORCH_CPU), Ratio(subject, TORCH_CUDA)]


@contextlib.contextmanager
def tuned(name):
    """Use the kernel variants for software or for hardware, whatever the adapter is."""

    def retune(name):
        os.environ["WGTENSOR_TUNING"] = name
        tuning.for_device.cache_clear()

    before = os.environ.get("WGTENSOR_TUNING", "")
    retune(name)
    try:
        yield
    finally:
        retune(before)
