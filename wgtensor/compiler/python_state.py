"""The Python side of one capture: what it assumed of variables and containers, and did to them.

A replay stands for the function's Python. It applies only while the state that the function could
reach is as it was, and it then makes the changes that the function made, with this call's tensors.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from functools import partial
from itertools import groupby
from typing import Any, NamedTuple

from wgtensor import ops
from wgtensor.cells.cell import write_lock
from wgtensor.compiler.capture import CallCapture, HostEffect
from wgtensor.compiler.guards import plain_key
from wgtensor.compiler.holders import Holder, Slot, Summary, is_host_array, is_sequence
from wgtensor.compiler.records import Change, Policy, Record
from wgtensor.compiler.templates import Arguments, Builder, Outcome, Template, blank_like, holder_of
from wgtensor.core.capture import Unreplayable
from wgtensor.core.state import state, tapes_paused_below
from wgtensor.errors import error, user_code
from wgtensor.tensor import Tensor

_REMEDY = "or compile with dynamic=True"


class _Write(NamedTuple):
    where: Holder | int  # An int is the number of a container among the arguments.
    entries: list[tuple[Any, Template]]


class PythonState:
    def __init__(self) -> None:
        self.writes: list[_Write] = []
        self._records: list[Record] = []
        self._replay_warnings: list[str] = []

    @contextmanager
    def capturing(
        self,
        capture: CallCapture,
        function: Callable[..., Any],
        arguments: Arguments,
        slots: Sequence[Slot],
        stand_ins: Sequence[Any],
    ) -> Iterator[list[Tensor]]:
        """Run the function, and give the tensors that it returned or stored.

        The block may trace the backward pass, which runs the user's hooks. At its end, the changes
        that the first replay will make are undone. So are all others, if the capture is given up.
        """
        watch, builder = capture.watch, Builder(stand_ins, arguments.containers)
        args, kwargs, *rebound = [builder.build(template) for template in arguments.templates]
        for container in builder.containers:
            watch.ignore(container)
        copies = [_record_of(container) for container in builder.containers]
        attributes = [_record_of(vars(tensor)) for tensor in stand_ins]
        roots = [(function, getattr(function, "__name__", "the function"), Policy.FROZEN)]
        roots += [(each, _name_of(each), _policy_of(each)) for each in arguments.objects]
        with _holding(slots, rebound):
            try:
                with keeping_modes(), watch.following(roots):
                    returned = user_code(function)(*args, **kwargs)
                    with watch.paused():
                        changes = watch.changes()
                        tensors = self._describe(capture, returned, changes, copies)
                    del returned
                    yield tensors
                if any(list(record.changes()) for record in attributes):
                    raise Unreplayable("it sets an attribute of a tensor argument")
                self._check(capture, arguments, changes)
            except BaseException as failure:
                undo(watch.changes(), everything=isinstance(failure, Unreplayable))
                raise
            undo(changes, everything=False)
            self._finish(capture, changes, slots)

    def _describe(
        self, capture: CallCapture, returned: Any, changes: list[Change], copies: list[Record]
    ) -> list[Tensor]:
        outcome = Outcome([record.holder.target for record in copies], capture.watch.existed)

        def described(own: Any) -> list[tuple[Any, Template]]:
            return [(change.slot.key, outcome.describe(change.new)) for change in own]

        self._result = outcome.describe(returned)
        for number, record in enumerate(copies):
            if entries := described(record.changes()):
                self.writes.append(_Write(number, entries))
        for holder, own in groupby(_replayed(changes), key=lambda change: change.slot.holder):
            self.writes.append(_Write(holder, described(own)))
        if any(key._cell.capture is capture for key in outcome.keyed_tensors):
            raise Unreplayable("it keeps something under a key that is a new tensor or an argument")
        self._models = [None] * len(copies) + [*map(blank_like, outcome.containers[len(copies) :])]
        capture.note_option_writes()
        # A function that `scalars` reads may look at a module, and must find it up to date.
        capture.host_steps[:0] = [
            HostEffect(partial(change.slot.holder.store_all, [(change.slot.key, change.new)]))
            for change in _replayed(changes)
            if change.policy is Policy.FOLLOWED and _is_setting(change)
        ]
        return outcome.tensors

    def _check(self, capture: CallCapture, arguments: Arguments, changes: list[Change]) -> None:
        if capture.reads_on_host:
            raise Unreplayable("it reads a value on the host, and catches the error")
        watch = capture.watch
        known = {(change.slot.identity(), id(change.new)) for change in changes}
        for change in watch.changes():
            if (
                change.slot.holder.can_store
                and (change.slot.identity(), id(change.new)) not in known
            ):
                raise Unreplayable(f"its backward pass changes {change.label}")
        given = set(map(id, arguments.tensors))
        if any(id(key) in given for key in (*arguments.keyed_tensors, *watch.keyed_tensors)):
            raise Unreplayable("one of its tensor arguments is also the key of a dict or a store")
        for target, key in capture.late_changes:
            record = watch.records.get(id(target))
            if record is not None and record.is_watched(key, None):
                label = record.holder.label(record.name, key)
                raise Unreplayable(f"it uses {label}, which a step inside it also changes")

    def _finish(self, capture: CallCapture, changes: list[Change], slots: Sequence[Slot]) -> None:
        watch, replayed = capture.watch, set(map(id, _replayed(changes)))
        skipped = list(slots)
        for change in changes:
            if id(change) in replayed and is_sequence(change.slot.holder):
                watch.records[id(change.slot.holder.target)].policy = Policy.FOLLOWED
            elif id(change) not in replayed and not change.is_followed:
                skipped.append(change.slot)
                self._replay_warnings.append(
                    f"changed {change.label} when it was captured, but a replay does not; "
                    f"change it through wt.compiler.effect, {_REMEDY}"
                )
        self._replay_warnings += [
            f"uses {name}, but a replay keeps the values from the capture; pass them as tensors, "
            f"read them through wt.compiler.scalars, {_REMEDY}"
            for name in watch.unrepeatable
        ]
        # The function may have used only the shape or the dtype, which a new `.data` can change.
        unread = [x for x in watch.found(Tensor) if x._cell.capture is not capture]
        if unread := [x for x in unread if not capture.has_read(x)]:
            capture.guard(partial(_specs_of, unread))
        self._records = watch.finish(capture.has_read, skipped)
        self._targets = {id(record.holder.target) for record in self._records}

    def changes(self) -> list[Change]:
        """How the state differs now from what the capture saw."""
        return [change for record in self._records for change in record.later_changes()]

    def warnings(self, frozen: Sequence[Change]) -> list[str]:
        """Why a replay may not give eager's answer, given the changes that it ignores."""
        return self._replay_warnings + [
            f"keeps the value that {change.label} had when it was captured, though that has "
            f"changed; pass it as an argument, read it through wt.compiler.guard, {_REMEDY}"
            for change in frozen
        ]

    def has_aliased_writes(self, arguments: Arguments) -> bool:
        """Whether an argument's container, which the capture copied, is reached another way too."""
        return bool(self.writes) and not self._targets.isdisjoint(map(id, arguments.containers))

    def finish_call(self, arguments: Arguments, tensors: Sequence[Tensor]) -> Any:
        """Make the function's changes, and give its result."""
        builder = Builder(tensors, self._models, arguments.containers)
        result = builder.build(self._result)
        for where, entries in self.writes:
            holder = holder_of(arguments.containers[where]) if isinstance(where, int) else where
            assert holder is not None
            holder.store_all([(key, builder.build(template)) for key, template in entries])
        return result


def _specs_of(tensors: Sequence[Tensor]) -> list[object]:
    return [(x._shape, x._dtype) for x in tensors]


def _record_of(container: Any) -> Record:
    holder = holder_of(container)
    assert holder is not None
    return Record(holder, "an argument", Policy.FOLLOWED, lambda key, value: True)


def _name_of(argument: Any) -> str:
    return f"the {type(argument).__name__} argument"


def _policy_of(argument: Any) -> Policy:
    is_data = is_host_array(argument) or isinstance(argument, set)
    return Policy.FOLLOWED if is_data else Policy.FROZEN


def _is_setting(change: Change) -> bool:
    is_plain = plain_key(change.new, with_containers=False) is not None
    return is_plain and not is_sequence(change.slot.holder)


def _replayed(changes: Sequence[Change]) -> list[Change]:
    """A list is replayed whole or not at all, because its entries go by position."""
    lists = {
        id(each.slot.holder)
        for each in changes
        if each.is_followed and is_sequence(each.slot.holder)
    }
    return [
        each
        for each in changes
        if each.slot.holder.can_store and (each.is_followed or id(each.slot.holder) in lists)
    ]


def undo(changes: Sequence[Change], everything: bool) -> None:
    undone = changes if everything else _replayed(changes)
    for holder, own in groupby(undone, key=lambda change: change.slot.holder):
        if holder.can_store:
            holder.store_all([(change.slot.key, change.old) for change in own])
    for change in undone:
        holder = change.slot.holder
        if isinstance(holder, Summary) and holder.backup is not None:
            holder.target[...] = holder.backup
        elif not holder.can_store:
            raise error(
                RuntimeError,
                f"the function can be neither replayed nor run again, since it has changed "
                f"{change.label}; compile it with dynamic=True",
            )


@contextmanager
def _holding(slots: Sequence[Slot], values: Sequence[Any]) -> Iterator[None]:
    """Put stand-ins where the function will look for the tensors that keep being rebound."""
    with ExitStack() as stack:
        if slots:
            stack.enter_context(write_lock)
        for (holder, key), value in zip(slots, values, strict=True):
            stack.callback(holder.store_all, [(key, holder.get(key))])
            holder.store_all([(key, value)])
        yield


@contextmanager
def keeping_modes() -> Iterator[None]:
    def switches() -> tuple[bool, bool]:
        return ops.are_deterministic_algorithms_enabled(), ops.are_pytorch_dtypes_enabled()

    grad_mode, before = state.paused_below, switches()
    with tapes_paused_below(grad_mode):
        yield
        now = state.paused_below, switches()
    if now != (grad_mode, before):
        ops.use_deterministic_algorithms(before[0])
        ops.use_pytorch_dtypes(before[1])
        raise Unreplayable("it leaves the grad mode or the choice of algorithms or dtypes changed")
