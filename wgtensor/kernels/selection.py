"""Finding some places of a stable sort along the last axis, without sorting all of it."""

from __future__ import annotations

from math import prod
from typing import Any

from wgtensor.dtypes import WORD_MASK, int32
from wgtensor.gpu import device as devices
from wgtensor.kernels import bitonic, teams, tuning
from wgtensor.kernels.access import Access, lanes_for
from wgtensor.kernels.array import Array
from wgtensor.kernels.elementwise import copy, realize
from wgtensor.kernels.expression import Expr, narrowed, relayout
from wgtensor.kernels.gather import gather
from wgtensor.kernels.launch import empty, launch
from wgtensor.kernels.reduce import reduce
from wgtensor.kernels.sort import sort_keys
from wgtensor.kernels.splitting import fits
from wgtensor.kernels.work import WORD

FEW_SPAN = 4096  # Keys per invocation, in select_few.wgsl.
SELECT_BLOCK = 16384  # Keys per workgroup, in radix_select.wgsl.
_MOST_BLOCKS = 256  # Whose counts one invocation adds up.


def _can_bind(keys: Expr) -> bool:
    return 0 < 4 * prod(keys.shape) <= devices.get().max_binding and fits(keys)


def first_positions(keys: Expr, count: int) -> Array:
    """Where each row's `count` least unsigned keys are, in order."""
    tuned, axis = tuning.current(), len(keys.shape) - 1
    if not (0 < count <= tuned.most_selected and _can_bind(keys)):
        return copy(narrowed(sort_keys(keys, 32)[1], axis, 0, count))
    choose = bitonic.sort_segments if tuned.team > 1 else _least_of_segments
    keys, origins = choose(keys, bitonic.columns(keys.shape), count)
    while keys.shape[-1] > count:
        keys, origins = choose(keys, origins, count)
    return origins


def _least_of_segments(keys: Expr, origins: Expr, kept: int) -> tuple[Array, Array]:
    *outer, length = keys.shape
    segments = -(-length // FEW_SPAN)
    shape = (*outer, segments * kept)
    new_keys, new_order = empty(shape, int32), empty(shape, int32)
    arguments: dict[str, Any] = {"new_keys": new_keys.buffer, "new_order": new_order.buffer}
    arguments |= {"length": length, "segments": segments, "span": FEW_SPAN, "kept": kept}
    source = Access("source", [keys, origins], (len(outer), 1))
    lanes, places = lanes_for(4, source), max(4, teams.power_of_two(kept))
    variant: dict[str, Any] = {"accessors": source.reader(arguments, lanes), "lanes": lanes}
    variant["places"] = places
    work = prod(keys.shape) * (source.work + 4 * places)
    launch("select_few", prod(outer) * segments, variant, arguments, work, workgroup=8)
    return new_keys, new_order


def position_of_rank(keys: Expr, ranks: Array) -> Array:
    """Where the unsigned key of each row's rank is. `ranks` is 1 long on the last axis."""
    *outer, length = keys.shape
    if length < tuning.current().radix_select_length or not _can_bind(keys):
        axes = slice(len(outer), len(outer) + 1)
        return realize(gather(sort_keys(keys, 32)[1], ranks, axes, False, (*outer, 1)))
    rows, blocks = prod(outer), -(-length // SELECT_BLOCK)
    states = copy(relayout(ranks, lambda layout: layout.broadcast((*outer, 4))))
    source = Access("source", [keys], (len(outer), 1))
    arguments: dict[str, Any] = {"length": length, "block": SELECT_BLOCK}
    code, size = source.reader(arguments), teams.WORKGROUP
    for by_position, bits in ((False, 32), (True, (length - 1).bit_length())):
        for shift in reversed(range(0, bits, 8)):
            known = WORD_MASK & -256 << shift if shift + 8 < bits else 0
            arguments["key_mask"] = WORD_MASK if by_position else known
            arguments["position_mask"] = known if by_position else 0
            counts = empty((rows, blocks, 256), int32)
            arguments |= {"by_position": int(by_position), "shift": shift, "blocks": blocks}
            arguments |= {"states": states.buffer, "counts": counts.buffer}
            work = rows * length * (source.work + WORD)
            counting: dict[str, Any] = {"phase": "count", "accessors": code}
            launch("radix_select", rows * blocks * size, counting, arguments, work, size)
            if blocks > _MOST_BLOCKS:
                counts = reduce("add", counts, (1,))
                arguments |= {"counts": counts.buffer, "blocks": 1}
            states = empty(states.shape, int32)
            arguments["new_states"] = states.buffer
            work = counts.layout.size * WORD
            launch("radix_select", rows * size, {"phase": "pick"}, arguments, work, size)
    return copy(narrowed(states, len(outer), 1, 1))
