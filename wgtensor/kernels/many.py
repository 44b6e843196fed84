"""One formula over many small float32 tensors, in as few dispatches as the bindings allow.

A formula is expressions over `variable`s. It has no shape, so it is built once and serves them all.
"""

from __future__ import annotations

from collections.abc import Hashable, Iterator, Sequence
from itertools import accumulate
from math import prod
from typing import Any, NamedTuple, TypeVar

from wgtensor.dtypes import WORD_MASK, DType, float32
from wgtensor.gpu import device as devices
from wgtensor.kernels import teams, tuning
from wgtensor.kernels.access import Access
from wgtensor.kernels.array import Array
from wgtensor.kernels.elementwise import fill, packed
from wgtensor.kernels.expression import Apply, Expr, Supplied, nodes, substituted
from wgtensor.kernels.launch import as_part, empty, launch
from wgtensor.kernels.layout import Layout, merged
from wgtensor.kernels.reduce import reduce
from wgtensor.kernels.work import SCATTERED_WORD, WORD

T = TypeVar("T")

MOST_SLOTS = 16  # Each adds a branch that every invocation may have to test.
FEWEST_JOBS = 3  # For fewer, looking for a common formula costs more than it saves.


def variable(number: int, dtype: DType = float32) -> Supplied:
    return Supplied(number, (4,), dtype, varies=True)


class Job(NamedTuple):
    """The variables' values, and whole arrays to fill. An input may be one of the outputs."""

    inputs: Sequence[Array]
    outputs: Sequence[Array]


def _is_small(array: Array) -> bool:
    fits = array.buffer is None or not array.buffer.oversized
    return fits and 0 < prod(array.shape) <= tuning.current().batched_elements


def _runs_of(items: Sequence[T], most: int) -> Iterator[Sequence[T]]:
    """As few as possible, and of nearly one length, so that they tend to share a pipeline."""
    length = -(-len(items) // -(-len(items) // min(most, MOST_SLOTS)))
    return (items[start : start + length] for start in range(0, len(items), length))


def map_many(formula: Sequence[Expr], jobs: Sequence[Job]) -> None:
    """An input has the shape of its job's outputs, or none."""
    alike: dict[tuple[Any, ...], list[Job]] = {}
    for job in jobs:
        kinds = tuple([_kind_of(x, job.outputs) for x in job.inputs])
        if None in kinds or not _is_small(job.outputs[0]):
            _run_alone(formula, job)
        else:
            alike.setdefault(kinds, []).append(job)
    for kinds, own in alike.items():
        singles = sum([type(kind) is tuple for kind in kinds])
        each = len(formula) + kinds.count("whole") + kinds.count("matrix")
        for run in _runs_of(own, (devices.get().max_bindings - singles) // each):
            _launch(formula, kinds, run)


def _kind_of(x: Array, outputs: Sequence[Array]) -> Hashable:
    """How the kernel reads an input, if it can. One element is told by its buffer and its place."""
    if x.buffer is None:
        return "constant" if x.dtype.words == 1 else None
    for number, output in enumerate(outputs):
        if x.buffer is output.buffer:
            return number
    if x.dtype is not float32 or x.buffer.oversized:
        return None
    if x.shape == outputs[0].shape and x.is_whole():
        return "whole"
    if not any(x.layout.strides):
        return x.buffer, x.layout.offset
    return "matrix" if len(merged(x.layout.dims())) <= 2 else None


def _run_alone(formula: Sequence[Expr], job: Job) -> None:
    values = [x.seen_as(x.layout.broadcast(job.outputs[0].shape)) for x in job.inputs]
    in_place = any(x.buffer is y.buffer for x in job.inputs for y in job.outputs)
    fill(job.outputs, substituted(formula, values), whole=True, in_place=in_place)


def _launch(formula: Sequence[Expr], kinds: tuple[Any, ...], jobs: Sequence[Job]) -> None:
    arguments: dict[str, Any] = {}
    threads, names = 0, list(kinds)
    for slot, (_, outputs) in enumerate(jobs):
        size = prod(outputs[0].shape)
        threads = arguments[f"end{slot}"] = threads + (size + 3) // 4
        arguments[f"last{slot}"] = size - 1
        for n, output in enumerate(outputs):
            arguments[f"output{n}_{slot}"] = output.buffer
    for n, kind in enumerate(kinds):
        column = [job.inputs[n] for job in jobs]
        if type(kind) is tuple:
            names[n], (arguments[f"input{n}"], arguments[f"offset{n}"]) = "single", kind
        elif kind == "constant" and len({x.bits for x in column}) == 1:
            names[n], arguments[f"input{n}_0"] = "shared", column[0].bits
        elif type(kind) is str:
            for slot, x in enumerate(column):
                arguments[f"input{n}_{slot}"] = x.buffer or x.bits
                if kind == "matrix":
                    arguments |= _matrix_parameters(f"input{n}_{slot}", x.layout)
    access = Access("formula", formula, (1,))
    variant: dict[str, Any] = {"accessors": access.reader(arguments, 4), "inputs": tuple(names)}
    variant |= {"outputs": len(formula), "slots": len(jobs)}
    work = access.work + 2 * len(formula) * WORD + kinds.count("matrix") * SCATTERED_WORD
    launch("map_many", threads, variant, arguments, 4 * threads * work)


def _matrix_parameters(name: str, layout: Layout) -> dict[str, int]:
    (_, down), (columns, across) = [(1, 0), (1, 0), *merged(layout.dims())][-2:]
    numbers = {"offset": layout.offset, "columns": columns, "down": down, "across": across}
    return {f"{name}_{label}": number & WORD_MASK for label, number in numbers.items()}


class Group(NamedTuple):
    """The arguments of a `fill` of whole targets."""

    targets: Sequence[Array]
    exprs: Sequence[Expr]
    in_place: bool = False


@as_part
def fill_groups(groups: Sequence[Group]) -> None:
    """No group may read what another writes. Small ones of one formula share dispatches."""
    alike: dict[Hashable, list[tuple[Group, list[Expr]]]] = {}
    for group in groups:
        parts = nodes(group.exprs) if len(groups) >= FEWEST_JOBS else []
        alike.setdefault(_outline(group, parts), []).append((group, parts))
    for outline, own in alike.items():
        if outline is None or len(own) < FEWEST_JOBS:
            for (targets, exprs, in_place), _ in own:
                fill(targets, exprs, whole=True, in_place=in_place)
            continue
        jobs = [Job([x for x in parts if type(x) is Array], group.targets) for group, parts in own]
        map_many(_formula_of(*own[0]), jobs)


def _outline(group: Group, parts: list[Expr]) -> Hashable:
    """What groups of one formula have in common; None for one that must run alone."""
    if not parts or not all(x.dtype is float32 and _is_small(x) for x in group.targets):
        return None
    if any(node.dtype.is_wide for node in parts):
        return None
    numbers = {node: number for number, node in enumerate(parts)}
    steps: list[Hashable] = []
    for node in parts:
        if type(node) is Apply:
            steps.append((node.function, node.dtype, *[numbers[x] for x in node.operands]))
        elif type(node) is Array:
            steps.append(node.dtype)
        else:
            return None
    return *steps, *[numbers[expr] for expr in group.exprs]


def _formula_of(group: Group, parts: list[Expr]) -> list[Expr]:
    arrays = [node for node in parts if type(node) is Array]
    done: dict[Expr, Expr] = {x: variable(number, x.dtype) for number, x in enumerate(arrays)}
    for node in parts:
        if type(node) is Apply:
            done[node] = Apply(node.function, node.dtype, *[done[x] for x in node.operands])
    return [done[expr] for expr in group.exprs]


def reduce_many(combine: str, term: Expr, arrays: Sequence[Array]) -> Array:
    """Combine a formula of one variable over float32 arrays. Zero bits must change no total."""
    tuned = tuning.current()
    small = [packed(_in_memory_order(x)) for x in arrays if _is_small(x)]
    large = [x for x in arrays if not _is_small(x)]
    span = tuned.team * tuned.reduce_chunk
    counts = [-(-prod(x.shape) // (4 * span)) for x in small]
    partials = empty((sum(counts) + len(large),), term.dtype)
    if partials.buffer is not None and partials.buffer.oversized:
        small, large, partials = [], list(arrays), empty((len(arrays),), term.dtype)
    for place, x in enumerate(large):
        total = reduce(combine, substituted([term], [x])[0], tuple(range(len(x.shape))))
        fill([partials.seen_as(Layout((), (), place))], [total])
    access, start = Access("formula", [term], (1,)), len(large)
    for run in _runs_of(list(zip(small, counts)), devices.get().max_bindings - 1) if small else ():
        arguments: dict[str, Any] = {"partials": partials.buffer, "start": start, "span": span}
        ends = list(accumulate(count for _, count in run))
        for slot, ((x, _), end) in enumerate(zip(run, ends, strict=True)):
            arguments |= {f"input{slot}": x.buffer, f"size{slot}": prod(x.shape), f"end{slot}": end}
        variant: dict[str, Any] = {"accessors": access.reader(arguments, 4), "combine": combine}
        variant |= {"slots": len(run), "type": term.dtype.wgsl}
        work = ends[-1] * 4 * span * (access.work + WORD)
        teams.launch_teams("reduce_many", ends[-1], tuned.team, variant, arguments, work)
        start += ends[-1]
    return reduce(combine, partials, (0,))


def _in_memory_order(x: Array) -> Array:
    """A transposed gradient is then all of its buffer, and needs no copy."""
    axes = sorted(range(len(x.shape)), key=lambda axis: -x.layout.strides[axis])
    return x.seen_as(x.layout.permute(axes))
