"""What the watch must know of other libraries' objects, since it does not read their code."""

from __future__ import annotations

import functools
import io
import queue
import random
import sys
import time
import types
import weakref
from collections import ChainMap, UserDict, UserList
from collections.abc import ItemsView, KeysView, ValuesView
from gc import get_referents
from typing import Any

from wgtensor.compiler.code_names import is_library
from wgtensor.compiler.holders import Variable

WITH_UNREPEATABLE_EXPORTS = ("numpy", "numpy.random", "random", "time", "torch")

_CLOCKS = (time.time, time.time_ns, time.monotonic, time.perf_counter)
_PYTORCH_DRAWS = ("bernoulli", "multinomial", "normal", "rand")
_THREAD_STARTS = {"Thread.start", "ThreadPoolExecutor.submit", "Executor.map", "Pool.map"}
_VIEWS = (types.MappingProxyType, ItemsView, KeysView, ValuesView)
_WITH_DATA = (UserDict, UserList, weakref.WeakKeyDictionary, weakref.WeakValueDictionary)


def fixed_parts(value: Any) -> list[Any] | None:
    """For a wrapper that nobody changes, such as a partial or a transform, what it wraps."""
    if is_unrepeatable(value):
        return None
    if isinstance(value, types.BuiltinMethodType):
        return [] if isinstance(value.__self__, types.ModuleType) else [value.__self__]
    if isinstance(value, functools.partial):
        return [value.func, *value.args, *value.keywords.values()]
    if isinstance(value, property):
        return [value.fget, value.fset]
    if isinstance(value, weakref.ref):
        return [value()]
    if isinstance(value, _VIEWS):
        return get_referents(value)  # Nothing else gives the dict behind a view.
    if isinstance(value, types.FunctionType):
        if not is_library(value.__globals__.get("__name__")):
            return None
        contents = [Variable(cell).get(None) for cell in value.__closure__ or ()]
        overloads = vars(value).get("registry", {}).values()  # Of `functools.singledispatch`.
        return [each for each in (*contents, *overloads) if callable(each)]
    is_ours = getattr(type(value), "_watched_as", None) == "wrapper"
    return (
        [value.__wrapped__] if is_ours or isinstance(value, (staticmethod, classmethod)) else None
    )


def contents_attribute(value: Any) -> str | None:
    """Where a library's container keeps its items."""
    if isinstance(value, _WITH_DATA):
        return "data"
    if isinstance(value, ChainMap):
        return "maps"
    return "iterable" if _is_instance(value, "tqdm", "tqdm") else None


def is_unrepeatable(value: Any) -> bool:
    """Whether it is a clock, or gives random numbers on the host."""
    if isinstance(value, (types.BuiltinMethodType, types.MethodType)):
        if getattr(value, "__module__", None) == "torch":
            return value.__name__.startswith(_PYTORCH_DRAWS)
        return value in _CLOCKS or is_unrepeatable(value.__self__)
    if isinstance(value, random.Random) or _is_instance(value, "torch", "Generator"):
        return True
    return any(_is_instance(value, "numpy.random", name) for name in ("Generator", "RandomState"))


def is_stream(value: Any) -> bool:
    if isinstance(value, (type, io.IOBase)):
        return False
    return (
        hasattr(type(value), "__next__")
        or isinstance(value, (queue.Queue, queue.SimpleQueue))
        or _is_instance(value, "torch.utils.data", "DataLoader")
    )


def starts_a_thread(frame: types.FrameType) -> bool:
    """A capture cannot see what that would read. A library's own threads are no concern."""
    if frame.f_code.co_qualname not in _THREAD_STARTS or frame.f_back is None:
        return False
    return not is_library(frame.f_back.f_globals.get("__name__"))


def seeds_from_the_system(frame: types.FrameType) -> bool:
    """As `np.random.default_rng()` does, which is compiled code and has no frame of its own."""
    return frame.f_code.co_qualname == "SystemRandom.getrandbits"


def _is_instance(value: Any, module: str, name: str) -> bool:
    """One can exist only if the program has imported its module."""
    return isinstance(value, getattr(sys.modules.get(module), name, ()))
