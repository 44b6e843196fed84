"""The table, and the ways to enter an op in it."""

from __future__ import annotations

import functools
import itertools
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, TypeVar

import torch

import wgtensor as wt
from wgtensor.compiler import fuse
from wgtensor.dtypes import INTEGER
from wgtensor.errors import FunctionT
from wgtensor.ops.halves import in_float32
from wgtensor.ops.indexing.checks import require
from wgtensor.tensor import Tensor
from wgtensor.torch import private
from wgtensor.torch.tensors import KEY, TORCH_DTYPES

Function = Callable[..., Any]
AnyTensor = TypeVar("AnyTensor", bound=Any)

# The integers of a float's size, its exponent's bias, and the bits of its fraction.
FLOAT_FORMATS = {wt.float32: (wt.int32, 127, 23), wt.float64: (wt.int64, 1023, 52)}
_WIDE = {each for own, theirs in TORCH_DTYPES.items() if own.is_wide for each in (own, theirs)}


class Entry(NamedTuple):
    """`function` gets the arguments of the op's functional form, in its schema's order."""

    function: Function
    update: Function | None = None  # Writes to its first argument, and can skip a copy.
    takes_dtype: bool = False  # Whether it gets the dtype of the tensor that it is to fill.
    is_checked: bool = False  # Whether it checks arguments and promotes dtypes as PyTorch does.
    keeps_order: bool = False  # Whether its result lies in memory as its operands do.
    keeps_channels_last: bool = False  # Whether it does so only for that order.
    is_raw: bool = False  # Whether it takes PyTorch's tensors, and does its own writing.
    is_borrowed: bool = False  # Whether it is raw, and PyTorch's own C++.
    when_traced: Function | None = None  # For an op that `torch.jit.trace` does not record.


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
    keys = private.key_set(key)
    return functools.partial(torch.library.get_kernel(f"aten::{name}", key).call_boxed, keys)


def same_as_ours(names: str, **options: Any) -> None:
    """Enter ops that wgtensor has under the same name, with the same arguments."""
    for name in names.split():
        implements(name, is_checked=True, **options)(getattr(wt, name.partition(".")[0]))


def widened(x: AnyTensor) -> AnyTensor:
    """Either library's tensor as float32, unless it is float64 or complex."""
    wide: AnyTensor = x if x.dtype in _WIDE else x.float()
    return wide


def elementwise(function: FunctionT) -> FunctionT:
    """A formula that runs as one dispatch, and keeps float32 between its steps."""
    return fuse(in_float32(function))


@fuse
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


def recorded_pullback(
    function: Function, grad: torch.Tensor, inputs: Sequence[Any], wanted: Sequence[bool]
) -> list[Any]:
    """`pullback` for a function of PyTorch's ops. In grad mode, its results have gradients too."""
    is_recorded = torch.is_grad_enabled()
    with torch.enable_grad():
        # A tensor that is given twice must get each of its two gradients once.
        inputs = [x.view_as(x) if want else x for x, want in zip(inputs, wanted, strict=True)]
        chosen = list(itertools.compress(inputs, wanted))
        found = iter(torch.autograd.grad(function(*inputs), chosen, grad, create_graph=is_recorded))
    return [next(found) if want else None for want in wanted]


def saveable(x: torch.Tensor) -> torch.Tensor:
    """A copy for autograd to save. It shares the buffer, so it costs memory only after a write."""
    if not torch.is_grad_enabled():
        return x
    if 0 not in x.stride():
        return x.clone()
    # A gradient cannot pass through the cut, but an expanded tensor cannot be written either.
    cut = tuple([slice(None if stride else 1) for stride in x.stride()])
    return x if x.requires_grad else x[cut].clone().expand(x.shape)


def as_element(given: Any, dtype: wt.dtype) -> Any:
    """A value to fill with. It must fit, except that a small negative one wraps into uint8."""
    if dtype.category != INTEGER:
        return given
    lowest = dtype.lowest if dtype.is_signed else -dtype.highest
    if not isinstance(given, Tensor):
        return (
            given % (dtype.highest + 1)
            if isinstance(given, int) and lowest <= given < dtype.lowest
            else given
        )
    if given.ndim == 0 and given.dtype is not dtype:
        wide = widened(given) if given.dtype.is_inexact else given.long()
        fits = (wide >= lowest) & (wide <= dtype.highest)
        require(fits._value(), f"the value cannot be converted to {dtype.name} without overflow")
    return given
