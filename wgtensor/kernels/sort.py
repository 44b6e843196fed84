"""Stable sorting, and searching in sorted rows."""

from __future__ import annotations

from math import prod
from typing import Any

from wgtensor.dtypes import INT_MAX, INT_MIN, int32, int64
from wgtensor.gpu import device as devices
from wgtensor.kernels import bitonic, teams, tuning
from wgtensor.kernels.access import Access
from wgtensor.kernels.array import Array
from wgtensor.kernels.elementwise import assembled, copy, fill, realize
from wgtensor.kernels.expression import Apply, Expr, positions, with_ints
from wgtensor.kernels.launch import empty, launch
from wgtensor.kernels.scan import scan
from wgtensor.kernels.splitting import Limit, Piece, capacity, fits, grouped, pieces
from wgtensor.kernels.work import SCATTERED_WORD, WORD

FEW_BLOCKS = 128  # With fewer, a GPU would have idle cores, so the blocks are made smaller.
SUMMED_BLOCKS = 64  # Up to here each workgroup adds up the blocks' counts, which saves their scan.
LONGEST_COUNTED = 8192  # Each owner of a range of values reads all the keys, so they must be few.
_COUNTING_INVOCATIONS = 8  # A software driver runs that many in step, for the price of one.


def sort_keys(unsorted: Expr, bits: int) -> tuple[Array, Array]:
    """Sort unsigned keys below `2**bits` along the last axis. Gives them, and where each was."""
    if prod(unsorted.shape) * int32.itemsize > devices.get().max_binding:
        return _sort_in_pieces(unsorted, bits)
    shape, tuned = unsorted.shape, tuning.current()
    if 0 in shape:
        return (empty(shape, int32),) * 2
    rows, length = prod(shape[:-1]), shape[-1]
    shortest = 1 if tuned.team > 1 else tuning.RANK_SORT_LENGTH + 1
    if shortest <= length <= bitonic.LONGEST and rows * length <= tuned.bitonic_keys:
        keys = unsorted if fits(unsorted) else copy(unsorted)
        return bitonic.sort_segments(keys, bitonic.columns(shape), length)
    if tuned.team > 1:
        return _by_workgroups(copy(unsorted), bits)
    return _by_invocations(copy(unsorted), bits)


def sort_by_counting(unsorted: Expr, values: int) -> tuple[Array, Array, Array]:
    """Sort all the keys, each below `values`, in one dispatch. There are about as many of both.

    Gives them, where each was, and where each value starts.
    """
    length, cooperates = prod(unsorted.shape), tuning.current().team > 1
    keys, order, offsets = [empty((size,), int32) for size in (length, length, values)]
    arguments: dict[str, Any] = {"new_keys": keys.buffer, "new_order": order.buffer}
    arguments |= {"offsets": offsets.buffer, "length": length, "values": values}
    source = Access("source", [unsorted], (len(unsorted.shape),))
    variant: dict[str, Any] = {"accessors": source.reader(arguments), "cooperates": cooperates}
    if cooperates:
        size, owners = teams.WORKGROUP, -(-values // teams.WORKGROUP)
    else:
        size = owners = _COUNTING_INVOCATIONS
        arguments["each"] = -(-values // owners)
    work = length * (2 * owners * (source.work + SCATTERED_WORD) + 2 * SCATTERED_WORD)
    launch("counting_sort", owners * size if cooperates else owners, variant, arguments, work, size)
    return keys, order, offsets


def _by_workgroups(keys: Array, bits: int) -> tuple[Array, Array]:
    shape, size = keys.shape, teams.WORKGROUP
    rows, length = prod(shape[:-1]), shape[-1]
    block = size * tuning.current().sort_chunk
    if rows * length < FEW_BLOCKS * block:
        block //= 4
    blocks = -(-length // block)
    threads, work, order = rows * blocks * size, rows * length * SCATTERED_WORD, keys
    for shift in [8 * byte for byte in range(-(-bits // 8))]:
        counts = empty((rows * 256, blocks), int32)
        arguments: dict[str, Any] = {"length": length, "block": block, "blocks": blocks}
        arguments |= {"shift": shift, "keys": keys.buffer, "order": order.buffer}
        arguments["counts"] = counts.buffer
        launch("radix_sort_shared", threads, {"phase": "count"}, arguments, work, size)
        arguments["is_scanned"] = int(blocks > SUMMED_BLOCKS)
        if arguments["is_scanned"]:
            arguments["counts"] = scan("add", [counts], 1).buffer
        keys, order = empty(shape, int32), empty(shape, int32)
        arguments |= {"new_keys": keys.buffer, "new_order": order.buffer}
        phase = "move" if shift else "first_move"
        launch("radix_sort_shared", threads, {"phase": phase}, arguments, 4 * work, size)
    return keys, order


def _by_invocations(keys: Array, bits: int) -> tuple[Array, Array]:
    shape, tuned = keys.shape, tuning.current()
    rows, length = prod(shape[:-1]), shape[-1]
    if length <= tuning.RANK_SORT_LENGTH:
        ordered, order = empty(shape, int32), empty(shape, int32)
        buffers = {"keys": keys.buffer, "new_keys": ordered.buffer, "new_order": order.buffer}
        work = rows * length * (length + 2) * WORD
        launch("rank_sort", rows * length, {}, buffers | {"length": length}, work)
        return ordered, order

    passes = -(-bits // min(8, length.bit_length() - 1))
    digit_bits = -(-bits // passes)
    chunks = -(-length // tuned.sort_chunk)
    key_work = rows * length * SCATTERED_WORD  # Of one access for each key.
    order = keys
    for digit in range(passes):
        shift = digit * digit_bits
        arguments: dict[str, Any] = {"length": length, "chunks": chunks, "chunk": tuned.sort_chunk}
        arguments |= {"shift": shift, "radix": 1 << digit_bits}
        arguments |= {"keys": keys.buffer, "order": order.buffer}
        counts = empty((rows * chunks << digit_bits,), int32)
        arguments["counts"] = counts.buffer
        work = 2 * key_work + counts.layout.size * WORD
        launch("radix_sort", rows * chunks, {"phase": "count"}, arguments, work, workgroup=16)
        arguments["counts"] = scan("add", [counts], 0).buffer
        keys, order = empty(shape, int32), empty(shape, int32)
        arguments |= {"new_keys": keys.buffer, "new_order": order.buffer}
        phase = "move" if digit else "first_move"
        launch("radix_sort", rows * chunks, {"phase": phase}, arguments, 5 * key_work, workgroup=16)
    return keys, order


def _sort_in_pieces(unsorted: Expr, bits: int) -> tuple[Array, Array]:
    """A piece has whole rows if one fits. Otherwise it is a run, and a row's runs are merged."""
    shape, last = unsorted.shape, len(unsorted.shape) - 1
    keys, order = empty(shape, int32), empty(shape, int32)
    for runs in grouped(pieces(shape, limits=[Limit(range(last + 1), capacity(int32))]), last):
        ordered = [sort_keys(run.of(unsorted), bits) for run in runs]
        targets = runs[0].of_all([keys, order], range(last))
        if len(runs) == 1:
            fill(targets, ordered[0])
            continue
        for number, (run, (own_keys, own_order)) in enumerate(zip(runs, ordered, strict=True)):
            origins = with_ints("add", int32, own_order, run.starts[last])
            places = _merged_places([each for each, _ in ordered], number)
            _move([own_keys, origins], places, targets)
    return keys, order


def _merged_places(runs: list[Array], number: int) -> Array:
    """Where a sorted run's keys go: after all smaller keys, and equal ones of earlier runs."""
    signed = [with_ints("bitwise_xor", int32, run, INT_MIN) for run in runs]
    places: Expr = positions(runs[number].shape)
    for other, rivals in enumerate(signed):
        if other != number:
            before = search(rivals, signed[number], right=other < number)
            places = copy(Apply("add", int32, places, before))
    return realize(places)


def _move(sources: list[Expr], places: Array, targets: list[Array]) -> None:
    """Store each source at distinct places of its target. All are a single row."""
    box = range(len(places.shape))
    ranks = (len(box), 0)
    for piece in pieces(targets[0].shape, [(each, box) for each in targets]):
        local = with_ints("sub", int32, places, piece.starts[-1])
        rows = with_ints("row_number", int32, local, piece.shape[-1], 0, -1)
        arguments: dict[str, Any] = {"columns": 1}
        code = [
            Access("keys", [rows], ranks[:1]).reader(arguments),
            Access("source", sources, ranks).reader(arguments),
            Access("sink", piece.of_all(targets), ranks).writer(arguments),
        ]
        variant: dict[str, Any] = {"accessors": "\n".join(code), "lanes": 1}
        variant |= {"atomic": False, "combine": ""}
        count = places.shape[-1]
        launch("scatter_direct", count, variant, arguments, count * (3 * WORD + 2 * SCATTERED_WORD))


def keys_of(values: Expr, descending: bool) -> Expr:
    """Unsigned keys in the values' order. NaN counts as the largest value."""
    key = Apply("sort_key", int32, values)
    return with_ints("bitwise_xor", int32, key, INT_MAX if descending else INT_MIN)


def search(haystack: Expr, needles: Expr, right: bool) -> Array:
    """For each needle, the count of its sorted row's values below it; with `right`, up to it."""
    is_oversized = prod(needles.shape) * int32.itemsize > devices.get().max_binding
    if 0 not in needles.shape and (is_oversized or not (fits(haystack) and fits(needles))):
        return _search_in_pieces(haystack, needles, right)
    result = empty(needles.shape, int32)
    if 0 in needles.shape:
        return result
    arguments: dict[str, Any] = {"out": result.buffer, "right": int(right)}
    arguments |= {"length": haystack.shape[-1], "count": needles.shape[-1]}
    ranks = (len(needles.shape) - 1, 1)
    key = int64 if haystack.dtype.words > 1 else int32
    keys = Access("haystack", [Apply("sort_key", key, haystack)], ranks)
    sought = Access("needles", [Apply("sort_key", key, needles)], ranks)
    code = f"{keys.reader(arguments)}\n{sought.reader(arguments)}"
    probes = haystack.shape[-1].bit_length()
    work = prod(needles.shape) * (sought.work + probes * SCATTERED_WORD + WORD)
    launch("search", prod(needles.shape), {"accessors": code, "type": key.wgsl}, arguments, work)
    return result


def _search_in_pieces(haystack: Expr, needles: Expr, right: bool) -> Array:
    """The box is (rows..., needles, values). The counts in each stretch of a row add up."""
    own = range(len(needles.shape))
    along = (*own[:-1], len(own))
    box, limit = (*needles.shape, haystack.shape[-1]), Limit(own, capacity(int32))

    def run(piece: Piece) -> Array:
        return search(piece.of(haystack, along), piece.of(needles), right)

    parts = pieces(box, [(haystack, along), (needles, own)], [limit])
    return assembled(needles.shape, int32, parts, run, "add")
