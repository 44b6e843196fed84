"""An export's sizes as PyTorch's `SymInt` and its kin, and the tensors that have such sizes."""

from __future__ import annotations

import functools
import inspect
import math
import operator
from collections.abc import Callable, Iterator, Sequence
from typing import Any
from unittest import mock

import torch

from wgtensor.cells.cell import StoredCell
from wgtensor.core.export import Unexportable
from wgtensor.exporting.sizes import Pinned, Size, has_sizes, with_sizes
from wgtensor.kernels.layout import Layout
from wgtensor.symbols import shortcuts
from wgtensor.tensor import Tensor
from wgtensor.torch import private, tensors


def _arithmetic(function: Any) -> Any:
    return lambda *nodes: _Number(function(*[node.value for node in nodes]))


def _larger(a: Any, b: Any) -> Any:
    if isinstance(a, float) or isinstance(b, float) or Size not in (type(a), type(b)):
        return max(a, b)
    return a.at_least(b) if type(a) is Size else b.at_least(a)


def _comparison(function: Callable[[Any, Any], bool]) -> Any:
    return lambda a, b: _Question(lambda ask: ask(function, a.value, b.value))


class _Node:
    """What a `SymInt`, `SymFloat` or `SymBool` holds. PyTorch calls these methods by name."""

    shape_env = fx_node = constant = None

    def wrap_int(self, value: Any) -> _Number:
        return _Number(value)

    wrap_float = wrap_int

    def wrap_bool(self, value: bool) -> _Question:
        return _Question(lambda ask: value)

    def is_nested_int(self) -> bool:
        return False

    is_int = is_float = is_bool = is_constant = is_nested_int

    def is_symbolic(self) -> bool:
        return True

    has_hint = is_symbolic

    def clone(self) -> _Node:
        return self

    def is_contiguous(self, sizes: Sequence[Any], strides: Sequence[Any]) -> _Question:
        return self.wrap_bool(_layout(sizes, strides).is_contiguous())

    def is_non_overlapping_and_dense(self, sizes: Sequence[Any], strides: Sequence[Any]) -> Any:
        return _Question(lambda ask: tensors.memory_order(_layout(sizes, strides)) is not None)

    def is_channels_last_contiguous_2d(self, sizes: Any, strides: Any, rank: int = 4) -> _Question:
        order, layout = (0, *range(2, rank), 1), _layout(sizes, strides)
        return self.wrap_bool(len(sizes) == rank and layout.permute(order).is_contiguous())

    def is_channels_last_contiguous_3d(self, sizes: Any, strides: Any) -> _Question:
        return self.is_channels_last_contiguous_2d(sizes, strides, 5)

    def is_channels_last_strides_2d(self, sizes: Any, strides: Any, rank: int = 4) -> _Question:
        if _layout(sizes, strides).is_contiguous():
            return self.wrap_bool(False)
        return self.is_channels_last_contiguous_2d(sizes, strides, rank)

    def is_channels_last_strides_3d(self, sizes: Any, strides: Any) -> _Question:
        return self.is_channels_last_strides_2d(sizes, strides, 5)


def _layout(sizes: Sequence[Any], strides: Sequence[Any]) -> Layout:
    return Layout(tuple(x.value for x in sizes), tuple(x.value for x in strides))


class _Number(_Node):
    def __init__(self, value: Any) -> None:
        self.value = value

    def is_int(self) -> bool:
        return isinstance(self.value, int)

    def is_float(self) -> bool:
        return isinstance(self.value, float)

    def is_constant(self) -> bool:
        return type(self.value) is int  # PyTorch has no way to take the value of a constant float.

    def maybe_as_int(self) -> int | None:
        return self.value if type(self.value) is int else None

    def guard_int(self, *place: Any) -> int:
        return int(self.value)

    def guard_float(self, *place: Any) -> float:
        return float(self.value)

    int_ = guard_int

    def __repr__(self) -> Any:
        return repr(self.value)

    str = _graph_repr = __repr__

    add, sub, mul = map(_arithmetic, (operator.add, operator.sub, operator.mul))
    truediv = int_truediv = float_truediv = _arithmetic(operator.truediv)
    floordiv = int_floordiv = _arithmetic(operator.floordiv)
    pow = float_pow = pow_by_natural = _arithmetic(operator.pow)
    mod, neg, pos, abs = map(_arithmetic, (operator.mod, operator.neg, operator.pos, operator.abs))
    lshift, rshift = _arithmetic(operator.lshift), _arithmetic(operator.rshift)
    bitwise_and, bitwise_or = _arithmetic(operator.and_), _arithmetic(operator.or_)
    floor, ceil, trunc = map(_arithmetic, (math.floor, math.ceil, math.trunc))
    sym_max, sym_min = _arithmetic(_larger), _arithmetic(lambda a, b: -_larger(-a, -b))
    sym_float, sym_sqrt = _arithmetic(lambda x: x * 1.0), _arithmetic(lambda x: x**0.5)
    eq, ne, lt = map(_comparison, (operator.eq, operator.ne, operator.lt))
    le, gt, ge = map(_comparison, (operator.le, operator.gt, operator.ge))

    def round(self, digits: int | None = None) -> _Number:
        return _Number(round(self.value, digits))

    def sym_sum(self, nodes: Sequence[_Number]) -> _Number:
        return _Number(sum(node.value for node in nodes))


def _exactly(function: Any, a: Any, b: Any) -> Any:
    return function(a, b)


@shortcuts
def _in_general(function: Any, a: Any, b: Any) -> Any:
    return function(a, b)


def _if_certain(function: Any, a: Any, b: Any) -> Any:
    return function(*with_sizes((a, b), Size.without_questions))


class _Question(_Node):
    """It is put only once its answer is wanted, since each may add a case."""

    def __init__(self, answer: Callable[[Any], Any]) -> None:
        self.answer = answer

    def is_bool(self) -> bool:
        return True

    # A comparison in Python then gives a plain bool, which any function takes.
    is_constant = is_bool

    def guard_bool(self, *place: Any) -> bool:
        return bool(self.answer(_exactly))

    bool_ = expect_true = guard_bool

    def guard_size_oblivious(self, *place: Any) -> bool:
        return bool(self.answer(_in_general))

    def guard_or_false(self, *place: Any, default: bool = False) -> bool:
        """PyTorch asks so where the default is right for all sizes."""
        try:
            return bool(self.answer(_if_certain))
        except Pinned:
            return default

    statically_known_true = guard_or_false
    guard_or_true = functools.partialmethod(guard_or_false, default=True)

    def sym_not(self) -> _Question:
        return _Question(lambda ask: not self.answer(ask))

    def sym_and(self, other: _Question) -> _Question:
        return _Question(lambda ask: self.answer(ask) and other.answer(ask))

    def sym_or(self, other: _Question) -> _Question:
        return _Question(lambda ask: self.answer(ask) or other.answer(ask))

    and_, or_ = sym_and, sym_or

    def eq(self, other: _Question) -> _Question:
        return _Question(lambda ask: self.answer(ask) == other.answer(ask))

    def ne(self, other: _Question) -> _Question:
        return self.eq(other).sym_not()

    def sym_ite(self, if_true: Any, if_false: Any) -> Any:
        return if_true if self.guard_bool() else if_false

    def __repr__(self) -> Any:
        return "a condition on sizes"

    str = _graph_repr = __repr__


def their_number(x: Any) -> Any:
    if type(x) is not Size:
        return x
    return (torch.SymInt if isinstance(x, int) else torch.SymFloat)(_Number(x))


def own_number(x: Any) -> Any:
    return bool(x) if type(x) is torch.SymBool else x.node.value


def _attribute(number: Any, name: str) -> Any:
    """`isinstance` asks for `__class__` once the real type has failed its test."""
    if name == "__class__" and type(number.node) is _Number:
        caller: Any = inspect.currentframe().f_back  # type: ignore[union-attr]
        if caller.f_globals.get("__name__") == "abc":
            caller = caller.f_back
        if caller.f_globals.get("__name__", "").partition(".")[0] not in ("torch", "wgtensor"):
            return int if type(number) is torch.SymInt else float
    return object.__getattribute__(number, name)


def passing_for_numbers() -> Iterator[Any]:
    """Patches that make `isinstance(size, int)` true, so that a model goes its usual way.

    PyTorch and the device still see the difference, since they handle the two kinds apart.
    """
    for kind in (torch.SymInt, torch.SymFloat):
        yield mock.patch.object(kind, "__getattribute__", _attribute)


class SizedTensor(torch.Tensor):  # type: ignore[misc]
    """PyTorch has its sizes and strides, and `own` everything else. It has no storage of ours."""

    own: Tensor
    __torch_function__ = private.no_torch_function

    @classmethod
    def __torch_dispatch__(cls, op: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        raise RuntimeError(f"{op} cannot take a tensor whose sizes an export has left to the page")

    def untyped_storage(self) -> Any:
        raise Unexportable("it needs the storage of a tensor whose size is left to the page")

    @property
    def nbytes(self) -> Any:
        return self.numel() * self.element_size()

    def __deepcopy__(self, memo: Any) -> Any:
        return self.detach().clone().requires_grad_(self.requires_grad)

    def __repr__(self) -> str:
        return f"tensor(..., size={self.own.shape}, dtype={self.dtype})"


def their_tensor(x: Tensor) -> torch.Tensor:
    is_plain = type(x._cell) is StoredCell and not has_sizes((x._layout(), x._cell.shape))
    return tensors.as_torch(x) if is_plain else sized(x)


def sized(x: Tensor, device: Any = tensors.DEVICE) -> SizedTensor:
    layout = x._layout()
    shape, strides = ([their_number(each) for each in part] for part in layout[:2])
    offset, dtype = their_number(layout.offset), tensors.TORCH_DTYPES[x.dtype]
    tensor: SizedTensor = private.tensor_of_subclass(
        SizedTensor, shape, strides, offset, dtype=dtype, device=device
    )
    tensor.own = x
    return tensor


def own_tensor(x: torch.Tensor) -> Any:
    return x.own if isinstance(x, SizedTensor) else tensors.own_argument(x)
