"""Nearest neighbours in up to 3 dims, through a k-d tree for each cloud.

A node is a run of places, which is halved along its widest axis. So a tree is balanced however its
points cluster, and its shape needs no pointers (`shaders/kd_shape.wgsl`). The points are first
sorted along each axis. A node's box is then at the ends of its runs in those lists, and its median
in the middle of one. Each level splits all the runs stably, with a scan, which keeps them sorted.

A node also knows its lowest index. A search can then skip equally near points that would lose the
tie, so duplicates cost no more than other points.
"""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any, NamedTuple

from wgtensor.dtypes import int32
from wgtensor.gpu import device as devices
from wgtensor.kernels.array import Array, constant
from wgtensor.kernels.clouds import (
    Clouds,
    column_walks,
    in_order,
    indexed_columns,
    indices_in,
    side_by_side,
    sorting_order,
)
from wgtensor.kernels.elementwise import concatenate, copy
from wgtensor.kernels.expression import Expr, narrowed, permuted
from wgtensor.kernels.gather import gather
from wgtensor.kernels.launch import empty, launch, state
from wgtensor.kernels.layout import row_major
from wgtensor.kernels.rounds import joined_indices, new_counter, repeated, runs, until_finished
from wgtensor.kernels.scan import scan
from wgtensor.kernels.sort import keys_of
from wgtensor.kernels.transfer import download
from wgtensor.kernels.work import FUNCTION, SCATTERED_WORD

LEAF = 8  # The most points in a leaf.
STEPS = 1024  # Distances for each query and dispatch.
_TASK_WORDS = _BOX_WORDS = 8


class Trees(NamedTuple):
    points: Array  # In the order of the leaves.
    boxes: Array
    order: Array  # Those points' indices.


def can_bind(size: int, k: int) -> bool:
    """Whether one binding holds the trees of that many points, and one query's neighbours."""
    return 4 * max(_BOX_WORDS * _box_rows(size), 2 * k) <= devices.get().max_binding


def _box_rows(size: int) -> int:
    return size // (LEAF // 4) + 1


def build(points: Array, starts: Array, ends: Array, longest: int, are_several: bool) -> Trees:
    """`starts` and `ends` are columns with the bounds of each point's cloud.

    No cloud has more points than `longest`.
    """
    size, dims = points.shape
    lists = _sorted_lists(points, starts if are_several else None)
    rows, bounds = side_by_side(indexed_columns(points)), side_by_side([starts, ends])
    boxes = empty((_box_rows(size), _BOX_WORDS), int32)
    arguments: dict[str, Any] = {"size": size, "dims": dims, "boxes": boxes.buffer}
    arguments |= {"points": rows.buffer, "bounds": bounds.buffer}

    def run(phase: str, threads: int, lists: Array, **given: Any) -> None:
        given |= arguments | {"lists": lists.buffer}
        work = threads * (4 * SCATTERED_WORD + 2 * FUNCTION)
        launch("kd_build", threads, {"phase": phase, "leaf": LEAF}, given, work)

    def split(level: int, lists: Array) -> Array:
        run("boxes", size, lists, level=level)
        lefts = empty((dims * size,), int32)
        run("sides", dims * size, lists, level=level, lefts=lefts.buffer)
        lefts, moved = scan("add", [lefts], 0), empty((dims, size), int32)
        run("move", dims * size, lists, level=level, lefts=lefts.buffer, new_lists=moved.buffer)
        return moved

    depth = ((longest - 1) // LEAF).bit_length()
    lists = repeated(depth, split, lists)
    run("boxes", size, lists, level=depth)
    ordered = empty(rows.shape, int32)
    run("leaves", size, lists, ordered=ordered.buffer)
    return Trees(ordered, boxes, lists.seen_as(row_major((size,))))


def _sorted_lists(points: Array, starts: Array | None) -> Array:
    """For each axis, the points' indices by cloud, by that axis, by the next ones, and by index.

    With the other axes in the order, a split through equal coordinates still divides space.
    """
    size, dims = points.shape
    shape, along = (dims, size), slice(1, 2)
    by_axis = keys_of(permuted(points, (1, 0)), descending=False)
    twice = concatenate([by_axis, by_axis], 0, (2 * dims, size))
    rounds = [(twice.seen_as(twice.layout.narrow(0, turn, dims)), 32) for turn in range(dims)]
    if starts is not None:
        by_cloud = starts.seen_as(starts.layout.permute((1, 0)).broadcast(shape))
        rounds.insert(0, (by_cloud, size.bit_length()))

    def sorted_again(lists: Array, keys: Array, bits: int) -> Array:
        order = sorting_order(lambda: gather(keys, lists, along, False, shape), bits, shape)
        return joined_indices(lambda: [copy(gather(lists, order, along, False, shape))], shape)[0]

    last_keys, last_bits = rounds.pop()
    lists = sorting_order(lambda: last_keys, last_bits, shape)
    for keys, bits in reversed(rounds):
        lists = sorted_again(lists, keys, bits)
    return lists


def nearest(
    trees: Trees, queries: Array, clouds: Clouds, k: int, are_points: bool, skips_self: bool
) -> Iterator[tuple[int, Array]]:
    """For runs of queries: the first one's index, and a row for each with its `k` nearest points.

    A row ends in -1 if its cloud has too few. `are_points` says that the queries are the points.
    """
    count = queries.shape[0]
    most = devices.get().max_binding // (4 * max(_TASK_WORDS, 2 * k))
    columns: list[Expr] = [*indexed_columns(queries), clouds.first, clouds.end]
    columns.append(constant(0, int32, (count, 2)))
    for first, length in runs(count, most):
        tasks = side_by_side([narrowed(each, 0, first, length) for each in columns])
        if are_points and length == count:  # Neighbouring invocations then walk together.
            tasks = in_order(tasks, trees.order)
        found = empty((length, k, 2), int32)
        arguments: dict[str, Any] = {"points": trees.points.buffer, "boxes": trees.boxes.buffer}
        arguments |= {"found": found.buffer, "k": k, "first_query": first}
        arguments |= {"steps": STEPS, "skips_self": int(skips_self)}
        for places, column, kept in column_walks(k):
            _walk(tasks, places, arguments | {"column": column, "kept": kept})
        yield first, indices_in(found)


def _walk(tasks: Array, places: int, arguments: dict[str, Any]) -> None:
    """Dispatch the unfinished tasks until there are none."""

    def search(count: int, **given: Any) -> None:
        variant: dict[str, Any] = {
            "places": places,
            "leaf": LEAF,
            "compacts": "unfinished" in given,
        }
        work = count * STEPS * (SCATTERED_WORD + 4 * places)
        launch("kd_search", count, variant, arguments | given, work)

    count = tasks.shape[0]
    if state.recording is not None:  # A page repeats the very same dispatch.
        own = copy(tasks).buffer
        until_finished(lambda counter: search(count, tasks=own, unfinished_count=counter))
        return
    while count:
        left, counter = empty((count, _TASK_WORDS), int32), new_counter()
        search(count, tasks=tasks.buffer, unfinished=left.buffer, unfinished_count=counter.buffer)
        tasks, count = left, int(download(counter)[0])
