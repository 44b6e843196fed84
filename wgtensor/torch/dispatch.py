"""Register the table with PyTorch's dispatcher, and carry each call across.

A name in the table covers the op's overloads and its in-place and `out=` forms, except for those
that PyTorch builds from other ops. Most of its functional ops check the arguments, allocate the
result and call the `out=` form. So errors, dtypes and strides are PyTorch's own. That takes two
calls into Python, so an entry that needs no such help serves every form itself.
"""

from __future__ import annotations

import functools
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import torch

from wgtensor.cells.base import wrap
from wgtensor.cells.cell import write_lock
from wgtensor.compiler.function import CompiledCall
from wgtensor.core.state import state
from wgtensor.dtypes import INTEGER, DType, int64
from wgtensor.errors import named_as
from wgtensor.ops.factories.generator import drawing_from
from wgtensor.primitives.elementwise import cast
from wgtensor.tensor import Tensor
from wgtensor.torch import private, tensors
from wgtensor.torch.aten import TABLE, Entry
from wgtensor.torch.backward import note_compiled_op
from wgtensor.torch.randomness import generator_for
from wgtensor.torch.strides import elementwise_order, is_channels_last
from wgtensor.torch.transfers import uploaded

Function = Callable[..., Any]

LIBRARY = torch.library.Library("aten", "IMPL")
_COMPOSITE_KEYS = ("CompositeImplicitAutograd", "CompositeExplicitAutograd")
_THROUGH_OUT_KEY = "CompositeExplicitAutogradNonFunctional"
_PLACEMENT = ("layout", "device", "pin_memory", "memory_format")
_KEEPING_CHANNELS_LAST = ("convolution", "native_batch_norm", "_adaptive_avg_pool2d")
_WRAPPING_NUMBERS = (
    *("add", "sub", "mul", "remainder", "bitwise_and", "bitwise_or", "bitwise_xor"),
    *("eq", "ne", "lt", "le", "gt", "ge"),
)


def as_kernel(function: Function) -> Function:
    """The function, run out of sight of tensor subclasses and Dynamo."""

    def kernel(*args: Any, **kwargs: Any) -> Any:
        if type(state.base_level) is CompiledCall:
            note_compiled_op()
        previous = state.in_torch_kernel
        try:
            state.in_torch_kernel = True
            with private.without_torch_function():
                return function(*args, **kwargs)
        finally:
            state.in_torch_kernel = previous

    return kernel


def own_argument(given: Any) -> Any:
    if isinstance(given, torch.Tensor):
        if not given.is_cpu:
            return tensors.unwrapped(given)
        if given.dim():
            raise mixed_devices_error()
        return tensors.cpu_scalar(given)
    if type(given) is list:
        return [own_argument(each) for each in given]
    return tensors.own_dtype(given) if type(given) is torch.dtype else given


def mixed_devices_error() -> RuntimeError:
    return RuntimeError(
        "Expected all tensors to be on the same device, but found at least two devices, "
        "webgpu:0 and cpu!"
    )


def _with_indices_on_device(indices: list[Any]) -> list[Any]:
    """Subscripts may be on the CPU. PyTorch takes uint8 for a mask."""
    found = []
    for index in indices:
        if index is not None and index.dtype == torch.uint8:
            index = index.bool()
        if index is not None and index.is_cpu:
            dtype = tensors.own_dtype(index.dtype) if index.numel() else int64
            found.append(wrap(uploaded(index, dtype)))
        else:
            found.append(own_argument(index))
    return found


class _Call:
    """One overload of an op whose entry takes wgtensor's tensors."""

    def __init__(self, op: Any, entry: Entry) -> None:
        schema = private.schema_of(op)
        name = schema.name.partition("::")[2]
        positional = [each for each in schema.arguments if not each.kwarg_only]
        self.entry = entry
        self.function = entry.function if entry.is_checked else named_as(name)(entry.function)
        self.update = entry.update and named_as(name)(entry.update)
        self.defaults = tuple(each.default_value for each in positional)
        self.converters = [
            _with_indices_on_device if str(each.type) == "List[Optional[Tensor]]" else own_argument
            for each in positional
        ]
        self.outs = [each.name for each in schema.arguments if each.is_out]
        self.is_in_place = (name.endswith("_") and not name.startswith("__")) or name[:3] == "__i"
        self.is_in_place &= bool(schema.returns)  # An op on lists does its own writing.
        self.is_pointwise = torch.Tag.pointwise in op.tags or entry.keeps_order
        self.keeps_channels_last = entry.keeps_channels_last or name in _KEEPING_CHANNELS_LAST
        self.wraps_numbers = name.removesuffix("_") in _WRAPPING_NUMBERS
        self.is_random = torch.Tag.nondeterministic_seeded in op.tags
        self.returns_nothing = not schema.returns

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        targets: Any = [kwargs.pop(name) for name in self.outs] if self.outs else None
        if self.is_in_place:
            targets = args[:1]
        try:
            if self.is_random:
                with drawing_from(generator_for(kwargs.pop("generator", None))):
                    return self._run(args, kwargs, targets)
            return self._run(args, kwargs, targets)
        except (ArithmeticError, TypeError, ValueError) as problem:
            if "webgpu device does not support" in str(problem):
                raise
            raise RuntimeError(str(problem)) from problem  # What PyTorch's kernels raise.

    def _run(self, args: tuple[Any, ...], kwargs: dict[str, Any], targets: Any) -> Any:
        own: list[Any] = [convert(given) for convert, given in zip(self.converters, args)]
        own += self.defaults[len(own) :]
        if self.wraps_numbers and type(own[1]) is int and type(own[0]) is Tensor:
            own[1] = _wrapped_around(own[1], own[0]._dtype)
        if kwargs:
            tensors.require_only_device(kwargs.get("device"))
            kwargs = {k: own_argument(v) for k, v in kwargs.items() if k not in _PLACEMENT}
        if targets is None:
            result = self.function(*own, **kwargs)
            if self.keeps_channels_last and is_channels_last(args[0]):
                return _torch_result(result, args[:1])
            return _torch_result(result, args if self.is_pointwise else ())
        if targets[0].is_cpu:
            raise mixed_devices_error()
        if self.update and targets[0] is args[0]:
            with write_lock:
                self.update(*own, **kwargs)
                tensors.write_back(args[0], own[0])
            return args[0]
        if self.entry.takes_dtype:
            kwargs["dtype"] = tensors.own_dtype(targets[0].dtype)
        with write_lock:  # No other thread's write may come between the read and this one.
            result = self.function(*own, **kwargs)
            if len(targets) == 1:
                _store(result, targets[0], self.is_in_place)
                return None if self.returns_nothing else targets[0]
            for each, target in zip(result, targets, strict=True):
                _store(each, target, False)
        return tuple(targets)


def _wrapped_around(number: int, dtype: DType) -> int:
    """PyTorch casts a number to an integer tensor's dtype, where wgtensor would refuse it."""
    if dtype.kind != INTEGER:
        return number
    return int((number - dtype.lowest) % 256**dtype.itemsize + dtype.lowest)


def _store(result: Tensor, target: torch.Tensor, is_in_place: bool) -> None:
    value, dtype = result._value(), tensors.own_dtype(target.dtype)
    if value.dtype.kind > dtype.kind and value.dtype.kind > 0:
        found = tensors.TORCH_DTYPES[value.dtype]
        raise RuntimeError(f"result type {found} can't be cast to the output type {target.dtype}")
    if value.shape != target.shape:
        if is_in_place:
            shapes = f"{list(target.shape)} doesn't match the broadcast shape {list(value.shape)}"
            raise RuntimeError(f"output with shape {shapes}")
        target.resize_(value.shape)
    tensors.write(target, cast(value, dtype))


def _torch_result(result: Any, operands: Sequence[Any] = ()) -> Any:
    """The operands decide the order of the result's axes in memory."""
    if isinstance(result, Tensor):
        rank = len(result._shape)
        for x in operands:
            if isinstance(x, torch.Tensor) and not x.is_contiguous() and x.dim() <= rank:
                known = [x for x in operands if isinstance(x, torch.Tensor)]
                return tensors.wrapped(result._value(), elementwise_order(known, rank))
        return tensors.wrapped(result._value())
    if isinstance(result, (tuple, list)):
        return tuple([_torch_result(each, operands) for each in result])
    return result


def overload_named(name: str) -> Any:
    base, _, overload = name.partition(".")
    return getattr(getattr(torch.ops.aten, base), overload or "default")


def _needs_kernel(op: Any, entry: Entry) -> bool:
    has_kernel = functools.partial(private.has_kernel_for, op.name())
    if not private.has_kernel(op.name()) or any(map(has_kernel, _COMPOSITE_KEYS)):
        return False
    return entry.is_checked or not has_kernel(_THROUGH_OUT_KEY)


def _overloads(name: str, entry: Entry) -> Iterator[Any]:
    """A name with a dot means that one overload, even if PyTorch could build it from others."""
    if "." in name:
        yield overload_named(name)
        return
    for packet in filter(
        None, [getattr(torch.ops.aten, each, None) for each in (name, name + "_")]
    ):
        for op in map(functools.partial(getattr, packet), packet.overloads()):
            if _needs_kernel(op, entry):
                yield op


def register() -> None:
    # At a graph break Dynamo would trace each Python function that it sees start.
    private.hide_from_dynamo(as_kernel(print).__code__)
    entries = {}
    # Single overloads come last, so that they replace what their op's name gave them.
    for (name, key), entry in sorted(TABLE.items(), key=lambda item: "." in item[0][0]):
        entries.update({(op, key): entry for op in _overloads(name, entry)})
    for (op, key), entry in entries.items():
        LIBRARY.impl(op, as_kernel(entry.function if entry.is_raw else _Call(op, entry)), key)
