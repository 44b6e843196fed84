"""`wt.compile`, for functions and for modules."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any, overload

from wgtensor.compiler.function import Compiled
from wgtensor.errors import named
from wgtensor.nn.compiled import CompiledModule
from wgtensor.nn.module import Module


@overload
def compile(fn: Module, *, cache_size: int = 8, dynamic: bool | None = None) -> CompiledModule: ...  # type: ignore[overload-overlap]
@overload
def compile(
    fn: Callable[..., Any], *, cache_size: int = 8, dynamic: bool | None = None
) -> Compiled: ...
@overload
def compile(*, cache_size: int = 8, dynamic: bool | None = None) -> Callable[[Any], Compiled]: ...
@named
def compile(
    fn: Callable[..., Any] | None = None, *, cache_size: int = 8, dynamic: bool | None = None
) -> Any:
    """Fuse a function, a module or a whole training step.

    Its Python runs in every call, so sizes, numbers, branches and host reads may all vary. The
    plans for `cache_size` kinds of call are kept. `dynamic` is PyTorch's option, and has no effect.

    >>> @wt.compile
    ... def propagate(x, src, dst):
    ...     return wt.segment_sum(x[src] * 2, dst, 2)
    >>> propagate(wt.tensor([1.0, 2.0]), wt.tensor([0, 1, 1]), wt.tensor([1, 1, 0])).tolist()
    [4.0, 6.0]
    >>> wt.compile(lambda x: x[x > 0] * len(x))(wt.tensor([-1, 2])).tolist()
    [4]
    """
    if fn is None:
        return functools.partial(compile, cache_size=cache_size, dynamic=dynamic)
    compiled = Compiled(fn, cache_size, dynamic)
    return CompiledModule(fn, compiled) if isinstance(fn, Module) else compiled
