"""Run the function once, and find its graph, the tensors that it reads and those that it writes."""

from __future__ import annotations

import gc
import inspect
import traceback
from collections.abc import Callable, Hashable, Iterator, Sequence
from contextlib import AbstractContextManager, ExitStack, contextmanager
from functools import partial
from operator import is_, itemgetter
from typing import Any, NamedTuple, cast

import numpy as np

from wgtensor import trees
from wgtensor.cells.base import wrap
from wgtensor.cells.cell import Storage
from wgtensor.cells.host import concrete, users_line
from wgtensor.compiler.capture import CallCapture
from wgtensor.compiler.python_state import keeping_modes, undo
from wgtensor.compiler.records import Change, Policy
from wgtensor.compiler.tracing import Traced
from wgtensor.core.capture import Unreplayable
from wgtensor.core.state import on_base_level
from wgtensor.core.value import Value
from wgtensor.dtypes import DType
from wgtensor.errors import error, user_code
from wgtensor.exporting import second_call
from wgtensor.exporting.guests import GUESTS, Guest
from wgtensor.exporting.late import LateWords
from wgtensor.kernels.array import Array, from_bits
from wgtensor.nn import pytorch
from wgtensor.nn.module import Module
from wgtensor.ops.arguments import tensor_of
from wgtensor.primitives.sparse import dense
from wgtensor.tensor import Tensor
from wgtensor.transforms.history import detached
from wgtensor.transforms.tape import Node

_FIXED = (bool, int, float, str, type(None), DType, np.generic)


class Held(NamedTuple):
    """A tensor from outside the function."""

    name: str
    node: Traced
    data: Array
    next_value: Value | None  # If the function writes it.


class TracedCall(NamedTuple):
    inputs: list[Traced]
    outputs: list[Value]
    held: list[Held]
    checks: list[Traced]
    late: list[dict[str, Any]]


class _Capture(CallCapture):
    is_export = True

    def __init__(self) -> None:
        super().__init__()
        self.late = LateWords()
        self.watch.is_exact = True
        self.differentiates = False

    def note_sweep(self, reached: Sequence[Node]) -> None:
        self.differentiates = True
        super().note_sweep(reached)

    def note_host_work(self, source: object) -> None:
        self.late.add(source)


def traces(function: Callable[..., Any], args: tuple[Any, ...]) -> Iterator[TracedCall]:
    """One trace or, where the watch cannot see all that happens, two that ought to agree.

    Trials come before them, until the function replaces nothing that has not been prepared for.
    """
    prepared: set[Hashable] = set()
    with ExitStack() as stack:
        while True:
            guests = [make() for make in GUESTS]
            with _traced(function, args, guests) as (call, traced):
                needed = {key: x for key, x in call.preparations.items() if key not in prepared}
                if not needed:
                    yield traced
                    break
            prepared |= needed.keys()
            for prepare in needed.values():
                stack.enter_context(prepare())
        if any(guest.was_used for guest in guests):
            with _traced(function, args, guests) as (_, traced):
                yield traced


@contextmanager
def _traced(function: Any, args: Any, guests: list[Guest]) -> Iterator[tuple[_Call, TracedCall]]:
    call = _Call(guests)
    try:
        yield call, call.trace(function, args)
    except Unreplayable as reason:
        frames = list(traceback.walk_tb(reason.__traceback__))
        raise refusal(function, str(reason), users_line(reversed(frames))) from None
    finally:
        call.capture.close()


def refusal(function: Any, reason: str, line: str | None = None) -> RuntimeError:
    if line is None:
        code = getattr(inspect.unwrap(getattr(function, "forward", function)), "__code__", None)
        line = f"{code.co_filename}, line {code.co_firstlineno}" if code else "an unknown line"
    return error(RuntimeError, f"the function cannot run in a page, since {reason}; see {line}")


class _Call:
    def __init__(self, guests: Sequence[Guest]) -> None:
        self.capture, self._guests = _Capture(), guests
        self.preparations: dict[Hashable, Callable[[], AbstractContextManager[None]]] = {}

    def trace(self, function: Callable[..., Any], args: tuple[Any, ...]) -> TracedCall:
        capture = self.capture
        leaves, structure = trees.flatten(args)
        examples = {n: self._example(x) for n, x in enumerate(leaves) if not isinstance(x, _FIXED)}
        with on_base_level(capture, capture):
            for place, example in examples.items():
                leaves[place] = self._stand_in(example, leaves[place])
            given = list(capture.inputs)
            passed = trees.unflatten(structure, leaves)
            outputs, written = self._run(function, passed)
            after, other = trees.flatten(passed)
            if other != structure or not all(map(is_, after, leaves)):
                raise Unreplayable(
                    "it changes an argument's entries, which the caller would not see"
                )
            for each in given:
                if capture.read(cast(Any, capture.stand_ins[each]._cell)) is not each.traced:
                    raise Unreplayable("it writes to an argument, which the caller would not see")
            self._require_repeatable(list(examples.values()))
        names = self._names()
        for state in capture.late.counted:
            self.preparations[id(state)] = partial(second_call.hidden_count, state)
        held = [
            Held(names.get(storage, "tensor"), x.traced, _data_of(storage), written.get(storage))
            for storage, x in capture.closed_over.items()
        ]
        del leaves, passed, after
        capture.forget_tensors()
        gc.collect()
        if capture.live_owners():
            raise Unreplayable("it stores a new tensor outside itself; write into one with copy_")
        inputs = [cast(Traced, each.traced) for each in given]
        return TracedCall(inputs, outputs, held, capture.device_effects, capture.late.described())

    def _own(self, value: Any) -> Tensor | None:
        found = [value if isinstance(value, Tensor) else None]
        found += [guest.inward(value) for guest in self._guests]
        return next((each for each in found if each is not None), None)

    def _example(self, value: Any) -> Tensor:
        own = tensor_of(value) if isinstance(value, np.ndarray) else self._own(value)
        if own is None:
            problem = f"an argument must be a tensor or a plain value, not {type(value).__name__}"
            hint = 'needs a dense tensor on "webgpu"' if pytorch.is_tensor(value) else problem
            raise error(TypeError, hint)
        blank = wrap(from_bits(0, own._dtype, own._shape))
        return blank.requires_grad_(own.requires_grad)

    def _stand_in(self, example: Tensor, like: Any) -> Any:
        stand_in = self.capture.stand_in(itemgetter(len(self.capture.inputs)), example)
        assert stand_in is not None
        owners = [guest for guest in self._guests if guest.inward(like) is not None]
        return owners[0].outward(stand_in, like) if owners else stand_in

    def _run(self, function: Any, args: Any) -> tuple[list[Value], dict[Storage, Value]]:
        capture, watch = self.capture, self.capture.watch
        root = function, getattr(function, "__name__", "self"), Policy.FROZEN
        try:
            with ExitStack() as stack:
                for guest in self._guests:
                    stack.enter_context(guest.tracing(watch))
                with keeping_modes(), watch.following([root]):
                    returned = user_code(function)(*args)
                outputs = [self._output(x) for x in trees.flatten(returned)[0] if x is not None]
        finally:
            undo(changes := watch.changes(), everything=True)
        replaced = self._replaced(changes)
        for cell, storage in capture.rebound.items():
            if cell.capture is not capture:
                self.preparations[cell] = partial(second_call.own_storage, cell)
                replaced[cell.storage] = storage, capture.read(cell)
        closed = capture.closed_over.items()
        in_place = {key: x.value for key, x in closed if x.value is not x.traced}
        for old, (new, _) in replaced.items():
            if old in in_place:
                raise Unreplayable("it both writes to a tensor and replaces it")
            if new in in_place:
                raise Unreplayable("it keeps a second name for a tensor that it writes; clone it")
        return outputs, in_place | {old: value for old, (_, value) in replaced.items()}

    def _output(self, value: Any) -> Value:
        if (own := self._own(value)) is None:
            raise Unreplayable(f"its result of type {type(value).__name__} is no device tensor")
        return dense(detached(own._value()))

    def _replaced(self, changes: list[Change]) -> dict[Storage, tuple[Storage, Value]]:
        """A variable that gets a new tensor of the same kind is state, like one that is written."""
        differentiates = self.capture.differentiates
        for guest in self._guests:
            changes, guest.replaced = [*changes, *guest.replaced], []
            differentiates |= guest.differentiates
        found = {}
        for slot, label, before, after, *_ in changes:
            (olds, structure), (news, other) = trees.flatten(before), trees.flatten(after)
            for old, new in zip(map(self._own, olds or [None]), map(self._own, news or [None])):
                if old is None or new is None or structure != other:
                    raise Unreplayable(
                        f"it changes {label}, and only tensors last from call to call; if that "
                        f"happens just once, call the function before you export it"
                    )
                if (old._shape, old._dtype) != (new._shape, new._dtype):
                    raise Unreplayable(f"it replaces {label} by another shape or dtype")
                self.capture.read(cast(Any, old._cell))  # It is state even if nothing reads it.
                found[old._cell.storage] = self.capture.storage_of(new._cell), self._output(new)
            if differentiates and any(each.grad_fn is not None for each in news):
                raise Unreplayable(f"a gradient may go into the call before; detach() {label}")
            self.preparations[slot.identity()] = partial(second_call.own_tensors, slot)
        return found

    def _require_repeatable(self, examples: list[Tensor]) -> None:
        capture = self.capture
        if capture.reads_on_host:
            raise Unreplayable("it reads a value on the host, and catches the error")
        for name in capture.watch.unrepeatable:
            if not (name.startswith("torch.") and self._guests):  # A guest checks those itself.
                raise Unreplayable(f"it uses {name}")
        for slot in capture.grads.values():
            is_outer = slot.was_read and all(slot.original is not x for x in examples)
            if is_outer and (slot.original._grad is not None or slot.tensor is not None):
                raise Unreplayable("it keeps a .grad from call to call; first set those to None")

    def _names(self) -> dict[Storage, str]:
        modules = self.capture.watch.found(Module)
        pairs: list[tuple[str, Any]] = [
            pair for each in modules for pair in (*each.named_parameters(), *each.named_buffers())
        ]
        pairs += [pair for guest in self._guests for pair in guest.names]
        for record in self.capture.watch.records.values():  # Other tensors go by their variables.
            entries = [(k, x) for k, x in record.before.items() if record.is_watched(k, x)]
            pairs += [(record.holder.label(record.name, key), x) for key, x in entries]
        owned = [(name, self._own(x)) for name, x in reversed(pairs)]  # The outermost name wins.
        return {x._cell.storage: name for name, x in owned if x is not None}


def _data_of(storage: Storage) -> Array:
    return concrete(storage.data, "cannot save a value", "", "")
