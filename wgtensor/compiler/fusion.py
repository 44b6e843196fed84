"""Decides which of a graph's values to store, and inlines the rest into their consumers."""

from __future__ import annotations

from collections.abc import Collection, Sequence
from functools import lru_cache, partial
from itertools import compress, count
from math import prod
from typing import Any, NamedTuple

from wgtensor.compiler import epilogues, row_totals
from wgtensor.compiler.duplicates import without_duplicates
from wgtensor.compiler.epilogues import ATTENTION, JOIN, RESHAPE, STEP, WaitingProduct
from wgtensor.compiler.graph import Graph, Result, Step
from wgtensor.compiler.in_place import buffers_read, free_base, free_buffers, realize_over
from wgtensor.compiler.row_totals import WaitingTotal
from wgtensor.core.inlining import fits_one_kernel, inlinable, realize_all
from wgtensor.core.primitive import MultiPrimitive, MultiUpdate, Update
from wgtensor.dtypes import int64
from wgtensor.gpu import device as devices
from wgtensor.gpu.plan import Recording
from wgtensor.kernels import gather
from wgtensor.kernels.array import Array, padded_bytes
from wgtensor.kernels.elementwise import copy, realize
from wgtensor.kernels.expression import Apply, Expr, Lookup, bindings_of, nodes
from wgtensor.primitives.averages import Average
from wgtensor.primitives.elementwise import Elementwise
from wgtensor.primitives.reductions import Reduce
from wgtensor.primitives.views import Concatenate, Strided
from wgtensor.symbols import preferences

MAX_REPEATED_LOADS = 2  # An expression with more is stored if several kernels use it.
MAX_REPEATED_NODES = 8
# The longest chain of cheap ops that is left pending. Without a limit, a loop that reads its
# result in every turn would compute all of its earlier turns again.
MAX_PENDING_DEPTH = 16

_WAITING = (WaitingProduct, WaitingTotal)


class _Decision(NamedTuple):
    """What to do with one step."""

    is_stored: bool
    is_shared: bool  # Several kernels would compute it, so it is stored unless that is cheap.
    last_uses: tuple[int, ...]  # The arguments that nothing after this step needs.
    has_epilogue: bool  # It is a product that waits for the elementwise work after it.
    is_lookup: bool  # It is a concatenation or a reshape whose one reader can do without a copy.
    waits: bool = False  # It is a total, or work after one, that a later step's kernel will do.

    @property
    def is_put_off(self) -> bool:
        return self.has_epilogue or self.is_lookup or self.waits


class _Fusion(NamedTuple):
    decisions: Sequence[_Decision]
    kept: Collection[int]  # The steps that are stored for the sake of the held ones.
    pinned: Collection[int]  # The leaves that steps which stay pending will read.


# A step without its sizes: whether it is cheap, whether it is a view, its arguments, the steps
# among those that it cannot inline, and its role in an epilogue.
_Outline = tuple[bool, bool, tuple[int, ...], tuple[int, ...], int]


def _outlines(steps: Sequence[Step], leaves: Sequence[Array]) -> tuple[_Outline, ...]:
    shapes = [shape for _, _, shape in steps] + [x.shape for x in reversed(leaves)]
    outlines: list[_Outline] = []
    for primitive, args, _ in steps:
        if type(primitive) is Result:
            outlines.append((False, False, args, args, epilogues.OTHER))
            continue
        role = epilogues.role_of(primitive, shapes[args[0]] if args else ())
        # Beneath a broadcast, or as a key, an inlined value would be computed many times.
        rereads = role in (epilogues.SPREAD, ATTENTION)
        in_memory: tuple[int, ...] = ()
        for place, arg in enumerate(args):
            if arg >= 0 and (
                rereads or place not in primitive.inlined or place in primitive.compares()
            ):
                in_memory += (arg,)
        outlines.append((primitive.is_cheap, type(primitive) is Strided, args, in_memory, role))
    return tuple(outlines)


@lru_cache(maxsize=256)
def _decide(
    graph: tuple[_Outline, ...],
    outputs: tuple[int, ...],
    held: tuple[int, ...],
    keeps_held: bool,
    may_overwrite: bool,
) -> _Fusion:
    """This depends on a graph's structure and not on its sizes, so new sizes find it cached."""
    stored: set[int] = set()
    bases: list[int] = []  # For a view, it is its base that is stored.
    readers: list[set[int]] = [set() for _ in graph]
    for reader, (_, is_view, args, in_memory, _) in enumerate(graph):
        bases.append(bases[args[0]] if is_view and args[0] >= 0 else reader)
        for position in args:
            if position >= 0:
                readers[position].add(reader)
        for position in in_memory:
            stored.add(bases[position])
    roles = [role for *_, role in graph]
    ends = epilogues.find(roles, readers, {*stored, *outputs, *held})
    stored.update(ends.values())
    kept, pinned = _keeping(graph, stored, set(outputs), held, keeps_held)
    stored |= kept
    # For each value, the kernels that would compute it inline. The results count as one kernel.
    users: dict[int, set[int | None]] = {result: {None} for result in (*outputs, *kept)}
    multiplied: set[int] = set()  # The steps that a product would compute inline.
    lookups: set[int] = set()
    backwards = []
    for position in reversed(range(len(graph))):
        is_cheap, is_view, args, _, role = graph[position]
        own = users.get(position, set())
        # A product reads an element many times, so it inlines only what nothing else needs.
        if position in multiplied and len(own) > 1 and not is_view:
            stored.add(position)
        if len(readers[position]) == 1 and position not in kept and position not in outputs:
            (reader,) = readers[position]
            is_key = roles[reader] == ATTENTION and position in graph[reader][2][1:3]
            # Such a reshape may repeat a shared head for each of the query's.
            if role == RESHAPE and (is_key or (roles[reader] == RESHAPE and reader in lookups)):
                lookups.add(position)
            is_read_once = len(own) == 1 and position not in multiplied and position not in stored
            if role == JOIN and roles[reader] == STEP and is_read_once:
                lookups.add(position)
        is_inlined = (is_cheap or position in lookups) and position not in stored
        if role == epilogues.PRODUCT or (is_inlined and position in multiplied):
            multiplied.update(args)
        last_uses = tuple({arg for arg in args if arg not in users})
        if position not in users:  # A check, or a result of a call that nothing reads.
            last_uses += (position,)
        for arg in args:
            known = users.setdefault(arg, set())
            if len(known) < 2:  # Only "more than one" matters.
                known |= own if is_inlined else {position}
        kinds = position in ends, position in lookups
        backwards.append(_Decision(position in stored, len(own) > 1, last_uses, *kinds))
    decisions = backwards[::-1]
    is_busy = [not outline[0] or position in stored for position, outline in enumerate(graph)]
    if not may_overwrite:  # Otherwise an output waits for the end, to take an input's buffer.
        last_busy = max(compress(count(), is_busy), default=0)
        stored.update([position for position in outputs if position > last_busy])
    for position in ends.values():  # An epilogue needs its other operands, which cannot wait.
        roles[position] = epilogues.OTHER
    for *way, end in row_totals.find(roles, readers, is_busy, stored, {*outputs, *held, *kept}):
        for position in way:
            decisions[position] = decisions[position]._replace(waits=True)
        decisions[end] = decisions[end]._replace(is_stored=True)
    return _Fusion(decisions, kept, pinned)


def _keeping(
    graph: Sequence[_Outline],
    stored: set[int],
    outputs: set[int],
    held: Collection[int],
    keeps_held: bool,
) -> tuple[set[int], set[int]]:
    """The steps to keep and the leaves to pin, so that every held step has or can get its value.

    A cheap one stays pending, and what it is made from is held in its place. So a backward pass
    gathers a layer's rows again, and they are stored in neither direction.
    """
    depths = [0] * len(graph)  # Of the chain of inlined work that each step ends.
    for position, (is_cheap, is_view, args, _, _) in enumerate(graph):
        if is_cheap and position not in stored:
            before = max([depths[arg] for arg in args if arg >= 0], default=0)
            depths[position] = before + (not is_view)
    needed, kept = set(held), set()
    for position in reversed(range(len(graph))):
        if position in needed and position not in outputs:
            is_cheap, _, args, _, _ = graph[position]
            is_costly = position in stored or not is_cheap
            if keeps_held and (is_costly or depths[position] > MAX_PENDING_DEPTH):
                kept.add(position)
            else:
                needed.update(args)
    return kept, {place for place in needed if place < 0}


def launch_graph(graph: Graph, leaves: Sequence[Array], recording: Recording) -> dict[int, Array]:
    """Launch the kernels into the recording. Gives the outputs and the kept steps, by place."""
    steps = without_duplicates(graph)
    may_overwrite = not recording.read_only.issuperset(recording.inputs)
    outlines = _outlines(steps, leaves)
    fusion = _decide(outlines, graph.outputs, graph.held, graph.keeps_held, may_overwrite)
    values: dict[int, Any] = {~number: leaf for number, leaf in enumerate(leaves)}
    recording.read_only.update([values[place].buffer for place in fusion.pinned])
    outputs = set(graph.outputs)
    last_writes: dict[Any, int] = {}
    for position, decision in enumerate(fusion.decisions):
        primitive, places, _ = steps[position]
        args = list(map(values.__getitem__, places))
        for place in decision.last_uses:
            values.pop(place, None)
        recording.op = type(primitive).__name__
        if places and places[0] in values and _needs_packing(primitive, args[0], decision):
            values[places[0]] = args[0] = copy(args[0])  # Its later views then need no copy.
        if type(primitive) is Result:
            result: Any = args[0][primitive.number]
        elif isinstance(primitive, Update) and free_base(args, values, last_writes, recording):
            last_writes[args[0].buffer] = position
            result = recording.step(position, partial(_update, primitive, args), args[0])
        elif isinstance(primitive, MultiUpdate):
            result = _update_several(primitive, args, values.values(), recording)
        else:
            launch = partial(_run_step, primitive, args, decision, position in outputs)
            result = recording.step(position, launch)
        if position not in decision.last_uses:
            values[position] = result
    recording.op = "elementwise"
    places = (*graph.outputs, *fusion.kept)
    return dict(zip(places, realize_over([values[x] for x in places], recording), strict=True))


def _needs_packing(primitive: Any, x: Any, decision: _Decision) -> bool:
    is_view_of_array = type(primitive) is Strided and type(x) is Array and not decision.is_lookup
    return is_view_of_array and not (x.layout.compose(primitive.layout) or x.layout.may_overlap())


def _update(primitive: Update, args: list[Any]) -> Array:
    return primitive.run_donated(args[0], *inlinable(primitive, args)[1:])


def _update_several(
    primitive: MultiUpdate, args: list[Any], later: Collection[Any], recording: Recording
) -> Any:
    args[:] = inlinable(primitive, args)
    olds = [args[place] for place in primitive.replaces(len(args))]
    free = free_buffers(olds, [*args, *later], recording)
    for buffer in free:
        recording.overwrite(buffer)
    return list(primitive.run_donated(free, *args))


def _run_step(primitive: Any, args: Sequence[Any], decision: _Decision, is_output: bool) -> Any:
    """The step's expression, which is an array if it is stored; or a call's several arrays."""
    if isinstance(primitive, MultiPrimitive):
        return realize_all(primitive.run(*inlinable(primitive, args)))
    if decision.has_epilogue:
        return WaitingProduct.of(primitive, *inlinable(primitive, args))
    if decision.waits and isinstance(primitive, Reduce | Average):
        args = inlinable(primitive, args)
        if total := WaitingTotal.of(primitive, *args):
            return total
    for arg in args:
        if type(arg) in _WAITING:
            if longer := arg.followed_by(primitive, args):
                return longer.run() if decision.is_stored and not decision.waits else longer
            result = arg.given_up()
            args = [result if each is arg else each for each in args]
            break
    if decision.is_lookup and (found := _without_a_copy(primitive, args)) is not None:
        return found
    is_copy = type(primitive) is Elementwise and primitive.function == "copy"
    if is_copy and args[0].dtype is primitive.dtype:
        expr = args[0]
        if is_output and type(expr) is Array and not expr.is_whole():
            return Apply("copy", expr.dtype, expr)  # A clone of a slice must not pin its base.
    else:
        expr = primitive.run(*inlinable(primitive, args))
    if decision.is_stored or (decision.is_shared and not _worth_repeating(expr)):
        return realize(expr)
    return expr


@preferences
def _without_a_copy(primitive: Strided | Concatenate, args: Sequence[Expr]) -> Expr | None:
    if isinstance(primitive, Strided):
        x = args[0]
        return gather.repeated(x, primitive.layout.shape) if type(x) is Array else None
    found = gather.concatenated(args, primitive.axis, primitive.spec(*args).shape)
    if found is None or not fits_one_kernel(nodes([found]), devices.get().max_bindings // 2):
        return None
    # Small slices are copied, which lets their buffers go.
    held = sum([buffer.nbytes for buffer in set(buffers_read(found)) if buffer is not None])
    return found if held <= padded_bytes(prod(found.shape), found.dtype) else None


def _worth_repeating(expr: Expr) -> bool:
    """Gathered rows always are: storing them is the edges x features tensor that fusion avoids.

    An int64 never is. It is mostly an index, whose uses share one sort if they share a buffer.
    """
    if type(expr) is Array or expr.dtype is int64:
        return False
    parts = nodes([expr])
    if any(isinstance(part, Lookup) for part in parts):
        return True
    return len(parts) <= MAX_REPEATED_NODES and bindings_of(parts) <= MAX_REPEATED_LOADS
