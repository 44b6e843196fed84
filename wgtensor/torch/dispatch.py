"""Register the table with PyTorch's dispatcher, and carry each call across.

A name in the table covers the op's overloads and its in-place and `out=` forms, except for those
that PyTorch builds from other ops. Most of its functional ops check the arguments, allocate the
result and call the `out=` form. So errors, dtypes and strides are PyTorch's own. That takes two
calls into Python, so an entry that needs no such help serves every form itself.
"""

from __future__ import annotations

import functools
from collections.abc import Callable, Collection, Iterator, Sequence
from typing import Any

import torch

from wgtensor.cells.base import wrap
from wgtensor.cells.cell import write_lock
from wgtensor.compiler.function import CompiledCall
from wgtensor.core.state import state
from wgtensor.core.value import Value
from wgtensor.dtypes import INTEGER, DType, bool_, int64, uint8
from wgtensor.errors import named_as, put_name_first, running_call
from wgtensor.gpu.plan import Unplannable
from wgtensor.kernels.plans import EAGER
from wgtensor.ops.factories.generator import drawing_from
from wgtensor.tensor import Tensor
from wgtensor.torch import private, tensors
from wgtensor.torch.aten import TABLE, Entry
from wgtensor.torch.backward import note_compiled_op
from wgtensor.torch.planning import EVERY_DTYPE, call_planned
from wgtensor.torch.randomness import generator_for
from wgtensor.torch.strides import is_channels_last, order_like
from wgtensor.torch.tensors import mixed_devices_error, own_argument
from wgtensor.torch.transfers import uploaded

Function = Callable[..., Any]

LIBRARY = torch.library.Library("aten", "IMPL")
_COMPOSITE_KEYS = ("CompositeImplicitAutograd", "CompositeExplicitAutograd")
_THROUGH_OUT_KEY = "CompositeExplicitAutogradNonFunctional"
PLACEMENT = ("layout", "device", "pin_memory", "memory_format")
_WRAPPING_NUMBERS = (
    *("add", "sub", "mul", "remainder", "bitwise_and", "bitwise_or", "bitwise_xor"),
    *("eq", "ne", "lt", "le", "gt", "ge"),
)


def as_kernel(function: Function, name: str | None = None) -> Function:
    """The function, run out of sight of tensor subclasses and Dynamo, and `named_as` the name."""

    def kernel(*args: Any, **kwargs: Any) -> Any:
        if type(state.base_level) is CompiledCall:
            note_compiled_op()
        previous, call = state.in_torch_kernel, running_call()
        is_outermost = name and call.name is None
        try:
            state.in_torch_kernel = True
            if is_outermost:
                call.name = name
            with private.without_torch_function():
                return function(*args, **kwargs) if kwargs else function(*args)
        finally:
            state.in_torch_kernel = previous
            if is_outermost:
                call.name = None
                if not call.keeps_doubt:
                    call.doubt = None

    return kernel


def _with_indices_on_device(indices: list[Any]) -> list[Any]:
    """Subscripts may be on the CPU."""
    found = []
    for index in indices:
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
        # The samplers take their generator as a last positional argument, and others by keyword.
        self.ends_in_generator = bool(positional) and positional[-1].name == "generator"
        positional = positional[: len(positional) - self.ends_in_generator]
        self.name, self.entry = name, entry
        self.function = entry.function if entry.is_checked else named_as(name)(entry.function)
        self.update = entry.update and named_as(name)(entry.update)
        self.defaults = tuple(each.default_value for each in positional)
        self.subscripts = [
            place for place, x in enumerate(positional) if str(x.type) == "List[Optional[Tensor]]"
        ]
        self.outs = [each.name for each in schema.arguments if each.is_out]
        self.is_in_place = (name.endswith("_") and not name.startswith("__")) or name[:3] == "__i"
        self.is_in_place &= bool(schema.returns)  # An op on lists does its own writing.
        self.written_lists = [
            place
            for place, x in enumerate(positional)
            if x.alias_info and x.alias_info.is_write and str(x.type) == "List[Tensor]"
        ]
        self.is_pointwise = torch.Tag.pointwise in op.tags or entry.keeps_order
        self.wraps_numbers = name.removesuffix("_") in _WRAPPING_NUMBERS
        self.is_random = torch.Tag.nondeterministic_seeded in op.tags
        self.promotes = torch.Tag.pointwise in op.tags and not self.is_random
        # PyTorch resolves lazy conjugates and negations, except for views and the ops that opt out.
        self.lazy_dtypes: Collection[torch.dtype] = ()
        if op.is_view or private.has_kernel_for(op.name(), "Negative"):
            self.lazy_dtypes = EVERY_DTYPE
        elif private.has_kernel_for(op.name(), "Conjugate"):
            self.lazy_dtypes = {x for x in EVERY_DTYPE if x.is_complex}
        self.is_through_out = private.has_kernel_for(op.name(), _THROUGH_OUT_KEY)
        self.returns = len(schema.returns)
        self.gives_list = any(str(each.type) == "List[Tensor]" for each in schema.returns)
        self._traced, self._traced_with_options = self._trace, self.on_own_tensors

    def run(self, *args: Any, **kwargs: Any) -> Any:
        if self.ends_in_generator and len(args) > len(self.defaults):
            args, kwargs["generator"] = args[:-1], args[-1]
        targets: Any = args[:1] if self.is_in_place else ()
        if self.outs:
            targets = [kwargs.pop(name) for name in self.outs]
        results: Any
        written = targets
        if self.written_lists:
            written = [x for place in self.written_lists for x in args[place]]
        try:
            try:
                if kwargs or self.outs:
                    given = args, targets, list(kwargs), list(kwargs.values())
                    results = call_planned(
                        self._traced_with_options, given, written, EAGER, self.lazy_dtypes
                    )
                else:
                    results = call_planned(self._traced, args, written, EAGER, self.lazy_dtypes)
            except Unplannable:
                results = None
            if results is None:
                results = self._run_by_itself(args, kwargs, targets)
        except (ArithmeticError, TypeError, ValueError) as problem:
            if "webgpu device does not support" in str(problem):
                raise
            put_name_first(self.name, problem)
            raise RuntimeError(str(problem)) from problem  # What PyTorch's kernels raise.
        if self.returns == 1 and not self.gives_list:
            return (targets or results)[0]
        return tuple(targets or results) if self.returns else None

    def _trace(self, *own: Any) -> Sequence[Any]:
        return self.on_own_tensors(list(own), own[:1] if self.is_in_place else (), [], [])

    def on_own_tensors(self, own: Any, targets: Any, names: Any, values: Any) -> Sequence[Any]:
        options = _without_placement(dict(zip(names, values, strict=True)))
        if not targets:
            return self._new_results(own, options)
        if self.update and self.is_in_place:
            self.computed(own, options, self.update)
            return ()
        for value, target in self._values_for(targets, own, options):
            if value.shape != target._shape:  # Only PyTorch can resize it.
                raise Unplannable
            tensors.assign(target, value)
        return ()

    def _run_by_itself(
        self, args: tuple[Any, ...], kwargs: dict[str, Any], targets: Any
    ) -> Sequence[Any]:
        own: list[Any] = [
            _with_indices_on_device(x) if place in self.subscripts else own_argument(x)
            for place, x in enumerate(args)
        ]
        options = {key: own_argument(x) for key, x in _without_placement(kwargs).items()}
        if not targets:
            results = self._new_results(own, options)
            return [tensors.as_torch(x) if isinstance(x, Tensor) else x for x in results]
        if targets[0].is_cpu:
            raise mixed_devices_error()
        with write_lock:  # No other thread's write may come between the read and this one.
            if self.update and targets[0] is args[0]:
                self.computed(own, options, self.update)
                tensors.write_back(args[0], own[0])
                return ()
            for value, target in self._values_for(targets, own, options):
                if value.shape != target.shape:
                    target.resize_(value.shape)
                tensors.write(target, value)
        return ()

    def computed(self, own: list[Any], options: dict[str, Any], function: Any = None) -> Any:
        """What the entry gives for arguments that are already wgtensor's."""
        own = [*own, *self.defaults[len(own) :]]
        if self.wraps_numbers and isinstance(own[1], int) and type(own[0]) is Tensor:
            own[1] = _wrapped_around(own[1], own[0]._dtype)
        for place in self.subscripts:  # PyTorch takes uint8 for a mask.
            own[place] = [x if x is None or x.dtype is not uint8 else x.bool() for x in own[place]]
        if self.promotes and not function and torch.get_default_dtype() is torch.float64:
            return _with_double_default(self.function, own, options)
        if not self.is_random:
            return (function or self.function)(*own, **options)
        with drawing_from(generator_for(options.pop("generator", None))):
            return (function or self.function)(*own, **options)

    def _new_results(self, own: list[Any], options: dict[str, Any]) -> list[Any]:
        """The operands decide the order of each result's axes in memory."""
        operands: Sequence[Any] = own if self.is_pointwise else ()
        if self.entry.keeps_channels_last and is_channels_last(own[0]._layout()):
            operands = own[:1]
        layouts = [x._layout() for x in operands if isinstance(x, Tensor)]
        result = self.computed(own, options)
        return [
            tensors.laid_out(x._value(), order_like(layouts, len(x._shape)))
            if isinstance(x, Tensor)
            else x
            for x in (result if isinstance(result, (tuple, list)) else [result])
        ]

    def _values_for(self, targets: Any, own: list[Any], options: Any) -> list[tuple[Value, Any]]:
        """Each result with its target, which may be either library's tensor."""
        dtypes = [own_argument(target.dtype) for target in targets]
        if self.entry.takes_dtype:
            options["dtype"] = dtypes[0]
        result = self.computed(own, options)
        values = [x._value() for x in ([result] if len(targets) == 1 else result)]
        for value, dtype in zip(values, dtypes, strict=True):
            if value.dtype.category > dtype.category and value.dtype.category > 0:
                found, wanted = tensors.TORCH_DTYPES[value.dtype], tensors.TORCH_DTYPES[dtype]
                raise RuntimeError(f"result type {found} can't be cast to the output type {wanted}")
        if self.is_in_place and values[0].shape != own[0]._shape:
            shapes = f"{list(own[0]._shape)} doesn't match the broadcast shape"
            raise RuntimeError(f"output with shape {shapes} {list(values[0].shape)}")
        return list(zip(values, targets, strict=True))


def _with_double_default(function: Function, own: list[Any], options: dict[str, Any]) -> Any:
    """Where wgtensor makes float32 of integers, PyTorch makes its default dtype of them."""
    result = function(*own, **options)
    if type(result) is not Tensor or any(type(x) is Tensor and x.dtype.is_inexact for x in own):
        return result
    compares_floats = result.dtype is bool_ and len(own) == 2 and type(own[1]) is float
    if not (result.dtype.is_inexact or compares_floats):
        return result
    return function(*[x.double() if type(x) is Tensor else x for x in own], **options)


def _without_placement(options: dict[str, Any]) -> dict[str, Any]:
    tensors.require_only_device(options.get("device"))
    return {key: x for key, x in options.items() if key not in PLACEMENT}


def _wrapped_around(number: int, dtype: DType) -> int:
    """PyTorch casts a number to an integer tensor's dtype, where wgtensor would refuse it."""
    if dtype.category != INTEGER or dtype.lowest <= number <= dtype.highest:
        return number
    return int((number - dtype.lowest) % 256**dtype.itemsize + dtype.lowest)


def overload_named(name: str) -> Any:
    """None if this version of PyTorch lacks it."""
    base, _, overload = name.partition(".")
    return getattr(getattr(torch.ops.aten, base, None), overload or "default", None)


def _overloads(name: str) -> Iterator[Any]:
    """A name with a dot means that one overload, even if PyTorch could build it from others."""
    if "." in name:
        yield from filter(None, [overload_named(name)])
        return
    for packet in filter(
        None, [getattr(torch.ops.aten, each, None) for each in (name, name + "_")]
    ):
        for op in map(functools.partial(getattr, packet), packet.overloads()):
            has_kernel = functools.partial(private.has_kernel_for, op.name())
            if private.has_kernel(op.name()) and not any(map(has_kernel, _COMPOSITE_KEYS)):
                yield op


def _unless_traced(usual: Function, traced: Function) -> Function:
    return lambda *args: (traced if private.is_tracing() else usual)(*args)


CALLS: dict[Any, _Call] = {}  # By their ops, for a traced graph or an export.


def register() -> None:
    # At a graph break Dynamo would trace each Python function that it sees start.
    private.hide_from_dynamo(as_kernel(print).__code__)
    entries = {}
    # Single overloads come last, so that they replace what their op's name gave them.
    for (name, key), entry in sorted(TABLE.items(), key=lambda item: "." in item[0][0]):
        entries.update({(op, key): (entry, "." in name) for op in _overloads(name)})
    for (op, key), (entry, is_named) in entries.items():
        if entry.is_raw:
            kernel = entry.function if entry.is_borrowed else as_kernel(entry.function)
        else:
            call = CALLS[op] = _Call(op, entry)
            run = _unless_traced(call.run, entry.when_traced) if entry.when_traced else call.run
            kernel = as_kernel(run, call.name)
        if is_named or entry.is_checked or not private.has_kernel_for(op.name(), _THROUGH_OUT_KEY):
            LIBRARY.impl(op, kernel, key)
