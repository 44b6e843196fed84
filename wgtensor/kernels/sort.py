"""Stable sorting, and searching in sorted rows."""

from __future__ import annotations

from math import prod
from typing import Any

from wgtensor.dtypes import INT_MAX, INT_MIN, int32, int64
from wgtensor.kernels import tuning
from wgtensor.kernels.access import Access
from wgtensor.kernels.array import Array
from wgtensor.kernels.elementwise import copy
from wgtensor.kernels.expression import Apply, Expr, with_ints
from wgtensor.kernels.launch import empty, launch
from wgtensor.kernels.scan import scan
from wgtensor.kernels.work import SCATTERED_WORD, WORD


def sort_keys(unsorted: Expr, bits: int) -> tuple[Array, Array]:
    """Sort unsigned keys below `2**bits` along the last axis. Gives them, and where each was."""
    keys = copy(unsorted)
    shape, tuned = keys.shape, tuning.current()
    if 0 in shape:
        return keys, keys
    rows, length = prod(shape[:-1]), shape[-1]
    if length <= tuning.RANK_SORT_LENGTH:
        ordered, order = empty(shape, int32), empty(shape, int32)
        buffers = {"keys": keys.buffer, "new_keys": ordered.buffer, "new_order": order.buffer}
        work = rows * length * (length + 2) * WORD
        launch("rank_sort", rows * length, {}, buffers | {"length": length}, work)
        return ordered, order

    passes = -(-bits // min(tuned.sort_bits, length.bit_length() - 1))
    digit_bits = -(-bits // passes)
    chunks = -(-length // tuned.sort_chunk)
    key_work = rows * length * SCATTERED_WORD  # Of one access for each key.
    order = keys
    for shift in range(0, bits, digit_bits):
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
        phase = "move" if shift else "first_move"
        launch("radix_sort", rows * chunks, {"phase": phase}, arguments, 5 * key_work, workgroup=16)
    return keys, order


def argsort(values: Expr, descending: bool) -> Array:
    """Along the last axis. NaN counts as the largest value."""
    key = Apply("sort_key", int32, values)
    unsigned = with_ints("bitwise_xor", int32, key, INT_MAX if descending else INT_MIN)
    return sort_keys(unsigned, 32)[1]


def search(haystack: Expr, needles: Expr, right: bool) -> Array:
    """For each needle, the count of its sorted row's values below it; with `right`, up to it."""
    result = empty(needles.shape, int32)
    if 0 in needles.shape:
        return result
    arguments: dict[str, Any] = {"out": result.buffer, "right": int(right)}
    arguments |= {"length": haystack.shape[-1], "count": needles.shape[-1]}
    ranks = (len(needles.shape) - 1, 1)
    key = int64 if haystack.dtype is int64 else int32
    keys = Access("haystack", [Apply("sort_key", key, haystack)], ranks)
    sought = Access("needles", [Apply("sort_key", key, needles)], ranks)
    code = f"{keys.reader(arguments)}\n{sought.reader(arguments)}"
    probes = haystack.shape[-1].bit_length()
    work = prod(needles.shape) * (sought.plan.work + probes * SCATTERED_WORD + WORD)
    launch("search", prod(needles.shape), {"accessors": code, "type": key.wgsl}, arguments, work)
    return result
