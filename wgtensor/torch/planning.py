"""Calls a function of wgtensor's tensors with PyTorch's, through a plan.

The plan is found by a description of the arguments, so a call that has one builds no tensor of
ours, and runs none of the function.
"""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterable, Sequence
from typing import Any

import torch

from wgtensor.cells.cell import Storage, StoredCell
from wgtensor.compiler.calls import run_planned
from wgtensor.core.state import state
from wgtensor.core.value import Value
from wgtensor.dtypes import float32, float64
from wgtensor.gpu.plan import Unplannable
from wgtensor.kernels.array import constant
from wgtensor.kernels.families import from_number_key, number_key
from wgtensor.kernels.layout import Layout
from wgtensor.kernels.plans import EAGER, PlanCache
from wgtensor.tensor import Tensor
from wgtensor.torch import tensors

Function = Callable[..., Sequence[Any]]

_TorchTensor, _default_dtype = torch.Tensor, torch.get_default_dtype
_AS_THEY_ARE = {int, str, type(None), torch.dtype, torch.device, torch.layout, torch.memory_format}
EVERY_DTYPE = frozenset(tensors.TORCH_DTYPES.values())
# What a result is.
_NEW, _VIEW_OF_RESULT, _VIEW_OF_ARGUMENT = "new", "view of a result", "view of an argument"
_ARGUMENT, _OTHER = "argument", "no tensor"


class Changing(float):
    """A number that is new in most calls. The function gets a 0-d tensor, and the key no value."""

    dtype = float32


class ChangingDouble(Changing):
    dtype = float64


class Fixed:
    """Any hashable argument, to be handed on as it is."""

    __slots__ = ("value",)

    def __init__(self, value: Any) -> None:
        self.value = value


def call_planned(
    function: Function,
    args: Sequence[Any],
    written: Iterable[torch.Tensor] = (),
    cache: PlanCache = EAGER,
    lazy_dtypes: Collection[torch.dtype] = EVERY_DTYPE,
) -> list[Any]:
    """The function's results, which keep their layouts and what they share with other tensors.

    Raises `Unplannable`, having changed nothing, if it has to run by itself. Only tensors of the
    `lazy_dtypes` are asked for a lazy conjugate or negation, since asking is slow.
    """
    if state.base_level is not None or state.levels:
        raise Unplannable
    places: dict[Storage, int] = {}
    description = function, _described(args, places, lazy_dtypes), _default_dtype()
    try:
        targets = written and [x.untyped_storage().cell.storage for x in written]
    except AttributeError:  # It is on the CPU.
        raise Unplannable from None
    arrays, forms = run_planned(cache, _run_function, description, list(places), targets)  # type: ignore[arg-type]
    results: list[Any] = []
    for kind, source, layout in forms:
        if kind is _NEW:
            results.append(tensors.holding(arrays[source], layout))
        elif kind is _OTHER:
            results.append(source)
        elif kind is _ARGUMENT:
            results.append(args[source])
        else:
            results.append(
                (results if kind is _VIEW_OF_RESULT else args)[source].as_strided(*layout)
            )
    return results


def call(function: Function, args: Sequence[Any], written: Sequence[Any] = ()) -> list[Any]:
    """`call_planned`, or else the function itself. Its results must be new tensors.

    It still raises `Unplannable` for a write that would be lost: one to a tensor on the CPU, or to
    a view that changes the values.
    """
    try:
        return call_planned(function, args, written)
    except Unplannable:
        for x in written:
            if x.is_cpu or tensors.unwrapped(x)._cell is not x.untyped_storage().cell:
                raise
    own = [_own(x) for x in args]
    results = function(*own)
    return [tensors.as_torch(x) if isinstance(x, Tensor) else x for x in results]


def _own(x: Any) -> Any:
    if type(x) is list or type(x) is tuple:
        return [_own(each) for each in x]
    return x.value if type(x) is Fixed else tensors.own_argument(x)


def _described(
    args: Iterable[Any], places: dict[Storage, int], lazy_dtypes: Collection[torch.dtype]
) -> tuple[Any, ...]:
    """A tensor is its storage's place, layout, dtype and bits. Other tuples start with a type."""
    found: list[Any] = []
    for x in args:
        kind = type(x)
        if kind in _AS_THEY_ARE:
            found.append(x)
        elif kind is _TorchTensor or isinstance(x, _TorchTensor):
            try:
                cell = x.untyped_storage().cell
            except AttributeError:
                cell = None
            if type(cell) is StoredCell and not cell.history:
                place, dtype = places.setdefault(cell.storage, len(places)), x.dtype
                if dtype in lazy_dtypes and (x.is_neg() or (dtype.is_complex and x.is_conj())):
                    found.append((place, *tensors.layout_of(x), dtype, x.is_conj(), x.is_neg()))
                else:
                    found.append((place, x.size(), x.stride(), x.storage_offset(), dtype))
            elif x.is_cpu and not x.dim():
                found.append(_scalar(tensors.cpu_scalar(x)._cell.storage, places))
            else:
                raise Unplannable
        elif kind is list or kind is tuple or kind is torch.Size:
            found.append((list, _described(x, places, lazy_dtypes)))
        elif kind is float or kind is bool:
            found.append(number_key(x))
        elif kind is Changing or kind is ChangingDouble:
            found.append(_scalar(Storage(constant(float(x), x.dtype)), places))
        elif kind is complex:
            found.append((complex, _described((x.real, x.imag), places, ())))
        elif kind is Fixed:
            found.append((Fixed, x.value))
        else:
            raise Unplannable
    return tuple(found)


def _scalar(storage: Storage, places: dict[Storage, int]) -> tuple[Any, ...]:
    place = places.setdefault(storage, len(places))
    return place, (), (), 0, tensors.TORCH_DTYPES[storage.data.dtype]


def _rebuilt(x: Any, cells: Sequence[StoredCell], copies: dict[Storage, Value]) -> Any:
    """A view that changes the values becomes a copy, which may be neither written nor viewed."""
    if type(x) is not tuple:
        return tensors.own_dtype(x) if type(x) is torch.dtype else x
    if len(x) == 2:
        if x[0] is not list and x[0] is not complex:
            return from_number_key(x)
        items = [_rebuilt(each, cells, copies) for each in x[1]]
        return items if x[0] is list else complex(*items)
    place, shape, strides, offset, dtype, *bits = x
    cell, own = cells[place], tensors.own_dtype(dtype)
    layout = Layout(tuple(shape), strides, offset)
    found = tensors.seen_through(cell, layout, own)
    if (stored := cell.storage.data.dtype) is not own:
        if stored.real is not own.real:  # Untyped bytes have yet to take their dtype.
            raise Unplannable
        found = tensors.seen_through(*tensors.copy_as_dtype(cell.data(), layout, own), own)
    if bits:
        found = tensors.resolved(found, *bits)
    if found._cell is not cell:
        copies[found._cell.storage] = found._cell.storage.data
    return found


def _run_function(description: Any, cells: list[StoredCell]) -> tuple[list[Value], list[Any]]:
    """The new storages' values. For each result, its kind, where it comes from, and its layout."""
    function, described, _ = description
    copies: dict[Storage, Value] = {}
    args = [_rebuilt(x, cells, copies) for x in described]
    tensor_places = [n for n, x in enumerate(args) if isinstance(x, Tensor)]
    given = {id(args[n]): n for n in tensor_places}
    bases = {args[n]._cell.storage: (_VIEW_OF_ARGUMENT, n) for n in tensor_places}
    values: list[Value] = []
    forms: list[Any] = []
    for x in function(*args):
        if not isinstance(x, Tensor):
            forms.append((_OTHER, x, None))
        elif id(x) in given:
            forms.append((_ARGUMENT, given[id(x)], None))
        elif (storage := x._cell.storage) in copies:
            raise Unplannable
        elif storage in bases:
            forms.append((*bases[storage], x._layout()))
        else:
            bases[storage] = _VIEW_OF_RESULT, len(forms)
            forms.append((_NEW, len(values), x._view and x._view.layout))
            values.append(storage.data)
    if any(storage.data is not data for storage, data in copies.items()):
        raise Unplannable
    return values, forms
