"""The table, and the ways to enter an op in it."""

from __future__ import annotations

import functools
import itertools
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import torch

import wgtensor as wt
from wgtensor.compiler.dynamic import run_dynamic
from wgtensor.core.state import state
from wgtensor.errors import FunctionT
from wgtensor.ops.halves import in_float32
from wgtensor.tensor import Tensor
from wgtensor.torch.tensors import KEY

Function = Callable[..., Any]


class Entry(NamedTuple):
    """`function` gets the arguments of the op's functional form, in its schema's order."""

    function: Function
    update: Function | None = None  # Writes to its first argument, and can skip a copy.
    takes_dtype: bool = False  # Whether it gets the dtype of the tensor that it is to fill.
    is_checked: bool = False  # Whether it checks arguments and promotes dtypes as PyTorch does.
    is_raw: bool = False  # Whether it takes PyTorch's tensors, and does its own writing.


TABLE: dict[tuple[str, str], Entry] = {}  # By the op's name and the dispatch key.


def implements(
    names: str, keys: Sequence[str] = (KEY,), **options: Any
) -> Callable[[FunctionT], FunctionT]:
    """Enter a function on wgtensor's tensors, under names with spaces between them."""

    def enter(function: FunctionT) -> FunctionT:
        for place in itertools.product(names.split(), keys):
            assert place not in TABLE, place
            TABLE[place] = Entry(function, **options)
        return function

    return enter


def raw(names: str, keys: Sequence[str] = (KEY,)) -> Callable[[FunctionT], FunctionT]:
    """Enter a function on PyTorch's tensors."""
    return implements(names, keys, is_raw=True)


def differentiated(names: str) -> Callable[[FunctionT], FunctionT]:
    """Enter a function of PyTorch's ops above autograd, which then finds its gradient."""
    return raw(names, (KEY, f"Autograd{KEY}"))


def borrowed(name: str, key: str) -> Function:
    """PyTorch's kernel for another dispatch key. It must read no data."""
    keys = torch._C.DispatchKeySet(getattr(torch._C.DispatchKey, key))
    return functools.partial(torch.library.get_kernel(f"aten::{name}", key).call_boxed, keys)


def same_as_ours(names: str, **options: Any) -> None:
    """Enter ops that wgtensor has under the same name, with the same arguments."""
    for name in names.split():
        implements(name, is_checked=True, **options)(getattr(wt, name.partition(".")[0]))


def elementwise(function: FunctionT) -> FunctionT:
    """A formula that runs as one dispatch, and keeps float32 between its steps."""
    return wt.compiler.fuse(in_float32(function))


def as_one_graph(function: FunctionT) -> FunctionT:
    """A function whose ops are fused, and which computes only what its results need."""

    @functools.wraps(function)
    def fusing(*args: Any, **kwargs: Any) -> Any:
        if state.base_level is not None:
            return function(*args, **kwargs)
        return run_dynamic(lambda: function(*args, **kwargs))

    return fusing  # type: ignore[return-value]


@as_one_graph
def pullback(
    function: Function, grad: Tensor, inputs: Sequence[Any], wanted: Sequence[bool] = (True,)
) -> list[Any]:
    """A backward op, from wgtensor's gradient of the forward one. Unwanted gradients are None."""
    places = [place for place, want in enumerate(wanted) if want and inputs[place] is not None]

    def of_wanted(*chosen: Tensor) -> Any:
        given = dict(zip(places, chosen, strict=True))
        return function(*[given.get(place, each) for place, each in enumerate(inputs)])

    if not places:
        return [None] * len(inputs)
    output, pull = wt.func.vjp(of_wanted, *[inputs[place] for place in places])
    found = dict(zip(places, pull(grad.to(output.dtype)), strict=True))
    return [found.get(place) for place in range(len(inputs))]
