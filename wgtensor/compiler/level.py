"""The base level under which primitives only join a graph, while all the Python really runs.

Tensors hold ops that have not run yet, so every write, hook and host read means what it does in
eager code. Part of the graph runs when the host reads a value, and the rest when the call ends.
"""

from __future__ import annotations

import weakref
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from functools import partial
from itertools import compress, count
from math import prod
from typing import Any, TypeVar

from wgtensor.cells.cell import Storage, trimmed, write_lock
from wgtensor.cells.recovery import note_written
from wgtensor.compiler.graph import (
    Flat,
    Graph,
    PendingOp,
    Result,
    finished,
    flattened,
    in_order,
    waiting_parts,
)
from wgtensor.compiler.journal import Journal
from wgtensor.compiler.plans import SHARED, run_graph
from wgtensor.core.modes import call_on_level
from wgtensor.core.primitive import MultiPrimitive, Operation, Primitive, bind
from wgtensor.core.state import state
from wgtensor.core.value import BaseLevel, Spec, Typed, Value, computed
from wgtensor.dtypes import float32
from wgtensor.errors import as_one_call
from wgtensor.gpu import buffer as buffers
from wgtensor.gpu import device as devices
from wgtensor.gpu.buffer import Buffer
from wgtensor.gpu.faults import waiting_checks
from wgtensor.interrupts import uninterrupted
from wgtensor.kernels.array import Array
from wgtensor.kernels.plans import PlanCache
from wgtensor.transforms.donation import held_elsewhere

T = TypeVar("T")

# A longer graph is run in parts. So is one that pins more bytes than this beyond its results'.
MAX_PENDING_OPS = 4096
SPARE_BYTES = 2**20

_CALL = Spec((), float32)  # Of the op that stands for a call with several results.


class LazyGraph(BaseLevel):
    keeps_held = True  # See `Graph.held`.
    is_bounded = True

    def __init__(self, plans: PlanCache = SHARED) -> None:
        super().__init__()
        self.plans = plans
        self.fuse_backward = (lambda part: LazyGraph().call(part)) if self.keeps_held else None
        self.checks: list[PendingOp] = []  # They run with the next plan, though nothing uses them.
        self._owners: list[weakref.ref[Storage]] = []  # Those made or written on this level.
        self._in_place: list[weakref.ref[Storage]] = []
        self._journal = Journal()
        self._runs = self._largest_checked = 0
        self._start_part()

    def _start_part(self) -> None:
        self._ops = 0
        # The buffers made since this part began that the graph may be pinning, as an upload is.
        self._first_serial = next(buffers.serials)
        self._new_buffers: dict[int, weakref.ref[Buffer]] = {}
        self._unreviewed_bytes = 0

    def call(self, function: Callable[[], T]) -> T:
        """If the function raises, its writes so far are made, as in eager code.

        After Ctrl-C, or if the graph fails to run, each tensor that waits goes back to the last
        value that it had. One that never had any can still be computed when it is read.
        """
        return as_one_call(partial(self._call, function))

    def _call(self, function: Callable[[], T]) -> T:
        outer_checks = waiting_checks.run
        try:  # Not a `with` block, whose exit Ctrl-C could skip.
            state.base_level, waiting_checks.run = self, self._run_checks
            try:
                returned = function()
            except BaseException as problem:
                if not isinstance(problem, KeyboardInterrupt):
                    self._settle(self._journal.owners())  # The traceback still holds every local.
                raise
            self._settle(self.live_owners())
            return returned
        finally:
            state.base_level, waiting_checks.run = None, outer_checks
            self.alive, self.checks, self.plans = False, [], SHARED
            if self._journal.last_values or self._journal.undos:
                with write_lock, uninterrupted():
                    self._journal.roll_back()

    def process(self, primitive: Any, args: Sequence[Value]) -> Any:
        if (running := state.base_level) is not self:  # It has left an argument pending.
            if isinstance(running, LazyGraph):
                return running.process(primitive, args)
            return bind(primitive, *computed(args))
        if not isinstance(primitive, Primitive):
            return self._process_multi(primitive, args)
        is_view = primitive.is_view
        if is_view or primitive.is_immediate:
            args = [finished(arg) for arg in args]
            if type(x := args[0]) is Array:
                if not is_view:
                    return call_on_level(None, bind, primitive, *args)
                if (view := x.layout.compose(primitive.layout)) is not None:  # type: ignore[attr-defined]
                    return x.seen_as(view)
        spec = primitive.spec(*args)
        if not primitive.is_cheap and not primitive.is_immediate:
            self._require_room(spec)
        op = self._add(spec, primitive, self._operands(args))
        if primitive.has_effect:
            self.checks.append(op)
        return op

    def _process_multi(self, primitive: MultiPrimitive, args: Sequence[Value]) -> Any:
        specs = primitive.specs(*args)
        self._require_room(*specs)
        call = self._add(_CALL, primitive, self._operands(args))
        results = [self._add(spec, Result(number), [call]) for number, spec in enumerate(specs)]
        call.results = [weakref.ref(result) for result in results]
        return results

    def _add(self, spec: Typed, primitive: Operation, args: list[Any]) -> PendingOp:
        self._ops += 1
        return PendingOp(self, spec, primitive, args)

    def _require_room(self, *specs: Typed) -> None:
        """A result that can never be stored is refused at its op, before later writes need it."""
        for spec in specs:
            if (nbytes := prod(spec.shape) * spec.dtype.itemsize) > self._largest_checked:
                devices.get().require_room(nbytes)
                devices.get().pool.require_budget(nbytes)
                self._largest_checked = nbytes

    def _operands(self, args: Sequence[Any]) -> list[Any]:
        """The arguments as arrays, or as ops that have not run."""
        is_due = self._ops >= MAX_PENDING_OPS or self._unreviewed_bytes > SPARE_BYTES
        if is_due and self.is_bounded:
            self._review()
        operands = []
        for arg in args:
            if type(arg) is not PendingOp or arg.data is not None:
                if type(arg) is not Array:
                    (arg,) = computed([arg])
                if (buffer := arg.buffer) is not None:
                    if buffer.serial > self._first_serial:
                        self._note_buffer(buffer)
                    if buffer.doubt is not None:  # A gradient need not be computed from it.
                        devices.inherit_doubt(buffer)
            operands.append(arg)
        return operands

    def _note_buffer(self, buffer: Buffer) -> None:
        if buffer.serial not in self._new_buffers:
            self._new_buffers[buffer.serial] = weakref.ref(buffer)
            self._unreviewed_bytes += buffer.nbytes

    def _review(self) -> None:
        """Run the graph if it is long, or if that would free more memory than it takes.

        A loop that adds up uploads thus holds only a few. But one index is no reason to store the
        rows that it gathers.
        """
        alive = {key: buffer for key, ref in self._new_buffers.items() if (buffer := ref())}
        self._new_buffers = {key: self._new_buffers[key] for key in alive}
        self._unreviewed_bytes = 0
        pinned = sum([buffer.nbytes for buffer in alive.values()])
        del alive
        waiting = sum([prod(x.shape) * x.dtype.itemsize for x in _waiting(self.live_owners())])
        if self._ops >= MAX_PENDING_OPS or pinned > SPARE_BYTES + waiting:
            self._settle(self.live_owners())

    def adopt(self, owner: Storage) -> None:
        self._owners.append(weakref.ref(owner))

    def live_owners(self) -> list[Storage]:
        owners = dict.fromkeys([owner for ref in self._owners if (owner := ref()) is not None])
        self._owners = list(map(weakref.ref, owners))
        return list(owners)

    def note_write(self, owner: Storage) -> None:
        self.adopt(owner)
        self._journal.note_write(owner)

    def note_in_place(self, owner: Storage) -> None:
        self._in_place.append(weakref.ref(owner))

    def if_lost(
        self, owner: Storage | None, undo: Callable[[], object], replaced: Storage | None
    ) -> None:
        if owner is not None:
            self._journal.if_lost(owner, undo, replaced)

    def _run_checks(self) -> None:
        if self.checks:
            self.compute([])

    def _settle(self, owners: list[Storage]) -> None:
        """Run the checks, and give concrete data to these of the level's storages."""
        with write_lock:
            self.compute(_waiting(owners))
            call_on_level(None, _take_data, owners)
            if devices.get().faults.is_active:
                for owner in [owner for ref in self._in_place if (owner := ref())]:
                    note_written(owner)
            self._owners, self._in_place = [], []
            self._journal.forget_computed()
        self._start_part()

    def compute(self, wanted: list[PendingOp]) -> None:
        """Run the plan that gives these ops their data. Any thread may call it, at any time."""
        # The checks and the journal belong to the thread that is running this level.
        is_own = waiting_checks.run == self._run_checks
        with devices.get().lock:
            if is_own:  # All the writes so far go together, so a failure never leaves half a step.
                wanted = [*wanted, *_waiting(self._journal.written())]
            if ops := in_order([*wanted, *self.checks] if is_own else wanted, self):
                call_on_level(None, self._run, ops, wanted, is_own)

    def _run(self, ops: list[PendingOp], wanted: list[PendingOp], is_own: bool) -> None:
        steps, leaves, places, uses = flat = flattened(ops)
        outputs = {places[op] for op in wanted if op.data is None}
        if is_own:
            uses.update([places[check] for check in self.checks if check.data is None])
        is_held = held_elsewhere(ops, [uses[place] + 1 for place in range(len(ops))])
        held = [n for n in compress(count(), is_held) if n not in outputs and not ops[n].results]
        graph = Graph(steps, tuple(sorted(outputs)), tuple(held), self.keeps_held or not is_own)
        donated = _donated(flat, self._journal.last_values.values() if is_own else ())

        def commit(results: dict[int, Array]) -> None:
            for place, array in results.items():
                ops[place].data, ops[place].args = array, []
                if array.buffer is not None and array.buffer not in donated and is_own:
                    self._note_buffer(array.buffer)
            if is_own:
                self.checks = []
                self._journal.forget_computed()

        self._runs += is_own
        if self.plans is not SHARED:
            self.plans.per_call = max(self.plans.per_call, self._runs)
        run_graph(self.plans if is_own else SHARED, graph, leaves, donated, commit)


def _take_data(owners: Sequence[Storage]) -> None:
    for owner in owners:
        if type(owner.data) is PendingOp:
            owner.data = trimmed(owner.data.data)


def _waiting(owners: Sequence[Storage]) -> list[PendingOp]:
    return [op for owner in owners for op in waiting_parts(owner.data)]


def _donated(flat: Flat, replaced: Iterable[Any]) -> set[Buffer]:
    """The leaves' buffers that only this graph refers to, or the journal as it is about to go."""
    # A leaf is also in `places` and in `leaves`. The further 1s are for the counters' own keys.
    known = Counter({x: flat.uses[~n] + 2 for n, x in enumerate(flat.leaves) if x.buffer})
    known.update([x for x in replaced if type(x) is Array and x.buffer])
    arrays = list(known)
    is_held = held_elsewhere(arrays, [own + 1 for own in known.values()])
    views = Counter([x.buffer for x in arrays])
    own: list[Any] = list(views)
    is_shared = held_elsewhere(own, [uses + 1 for uses in views.values()])
    return set(own).difference(
        compress(own, is_shared), [x.buffer for x in compress(arrays, is_held)]
    )
