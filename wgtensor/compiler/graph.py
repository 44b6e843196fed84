"""Ops that have not run, and the flat description of some of them by which a plan is found."""

from __future__ import annotations

import itertools
import weakref
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from operator import attrgetter
from typing import TYPE_CHECKING, Any, NamedTuple

from wgtensor.core.primitive import Operation, Primitive
from wgtensor.core.state import state
from wgtensor.core.value import Pending, Typed, Value, innermost
from wgtensor.kernels.array import Array
from wgtensor.kernels.layout import Shape

if TYPE_CHECKING:
    from wgtensor.compiler.level import LazyGraph

_numbers = itertools.count()


@dataclass(slots=True, unsafe_hash=True)
class Result(Primitive):
    """One result of its argument, which is the call of a `MultiPrimitive`."""

    number: int


class PendingOp(Pending):
    """A call of a primitive. Once it has data it lets go of its arguments, as eager code would.

    A `MultiPrimitive` has one for the call, which no other code sees, and one for each result.
    """

    __slots__ = ("__weakref__", "args", "data", "number", "primitive", "results")

    level: LazyGraph

    def __init__(
        self, level: LazyGraph, spec: Typed, primitive: Operation, args: list[Any]
    ) -> None:
        self.level = level
        self.shape, self.dtype = spec.shape, spec.dtype
        self.primitive = primitive
        self.args = args  # Arrays and other pending ops.
        self.data: Any = None
        self.results: Sequence[weakref.ref[PendingOp]] = ()
        self.number = next(_numbers)  # Above its arguments'.

    @staticmethod
    def compute_all(values: Sequence[Any]) -> list[Array]:
        if waiting := [each for each in values if each.data is None]:
            # A running graph can take in older ops, and has checks and writes of its own to mind.
            getattr(state.base_level, "compute", waiting[0].level.compute)(waiting)
        return [each.data for each in values]


def finished(value: Any) -> Any:
    """The array of an op that has run, and any other value as it is."""
    return value.data if type(value) is PendingOp and value.data is not None else value


def waiting_parts(value: Value) -> Sequence[PendingOp]:
    if type(value) is PendingOp:
        return (value,) if value.data is None else ()
    if type(value) is Array:
        return ()
    return [x for x in innermost(value) if type(x) is PendingOp and x.data is None]


def in_order(roots: Iterable[PendingOp], level: LazyGraph) -> list[PendingOp]:
    """The ops that the roots need, in program order. The results of one call come together.

    What an earlier level left pending, such as a value that a tape saved, comes just before its
    first use. Otherwise a backward pass would begin by computing all of those again.
    """
    found: set[PendingOp] = set()
    stack: list[Any] = list(roots)
    while stack:
        op = stack.pop()
        if type(op) is PendingOp and op.data is None and op not in found:
            found.add(op)
            stack += op.args
            if op.results:
                stack += [result() for result in op.results]
    ops = sorted(found, key=attrgetter("number"))
    if {op.level for op in ops} <= {level}:
        return ops
    due: dict[PendingOp, int] = {}
    for op in reversed(ops):
        own = due[op] = op.number if op.level is level else due.get(op, ops[-1].number)
        for arg in op.args:
            due[arg] = min(own, due.get(arg, own))
    return sorted(ops, key=due.__getitem__)


# A primitive, its arguments and its result's shape. An argument is the position of an earlier
# step, or `~n` for the n-th leaf. So it also indexes a list of the steps and then, in reverse,
# the leaves.
Step = tuple[Operation, tuple[int, ...], Shape]


class Graph(NamedTuple):
    """Some ops without their data. The arrays that they read are its *leaves*."""

    steps: tuple[Step, ...]
    outputs: tuple[int, ...]
    # The steps that something else still refers to, such as a tape. Each is either kept in memory,
    # or left pending so that it can be computed later from what is.
    held: tuple[int, ...] = ()
    keeps_held: bool = True  # If not, all of them are left pending.


class Flat(NamedTuple):
    steps: tuple[Step, ...]
    leaves: list[Array]
    places: dict[Any, int]  # Of each op and leaf, as an argument.
    uses: Counter[int]  # How often each place is an argument.


def flattened(ops: Sequence[PendingOp]) -> Flat:
    """Only `places` and `leaves` refer to ops and arrays, so that references can be counted."""
    places: dict[Any, int] = {op: position for position, op in enumerate(ops)}
    steps: list[Step] = []
    leaves: list[Array] = []
    for op in ops:
        own = []
        for number, arg in enumerate(op.args):
            if arg not in places:
                op.args[number] = arg = finished(arg)
                if arg not in places:
                    places[arg] = ~len(leaves)
                    leaves.append(arg)
            own.append(places[arg])
        steps.append((op.primitive, tuple(own), op.shape))
    uses = Counter(itertools.chain.from_iterable([step[1] for step in steps]))
    return Flat(tuple(steps), leaves, places, uses)
