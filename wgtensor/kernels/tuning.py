"""The one table that chooses kernel variants and sizes by the kind of adapter."""

from __future__ import annotations

import functools
import os
from typing import NamedTuple

from wgtensor.gpu import device as devices

# lavapipe silently stops a shader's loops after 65,535 iterations in all, counted over 8 lanes.
# Every size here keeps an invocation far below that; longer work is split over dispatches.
SEGMENT_FANOUT = 32  # Elements per block, at each level of a segment reduction's tree.
RANK_SORT_LENGTH = 64  # Rows up to this length are sorted by counting, in one dispatch.
SOFTMAX_LENGTH = 4096  # Rows up to this length take one dispatch.
MATMUL_DEPTH = 2048  # The most products that one invocation adds up for one element.
SMALL_MATMUL = 2**19  # Below this many products, a large tile costs more to compile than it saves.


class Tuning(NamedTuple):
    workgroup: int
    wide_words: bool  # Move vectors as 64-bit words: lavapipe pays per component, not per byte.
    row_lanes: int  # Elements of an indexed row per invocation, which share one index load.
    reduce_chunk: int  # Steps per invocation and pass.
    interleave: bool  # Neighbouring invocations reduce neighbouring elements, so loads coalesce.
    scan_chunk: int
    sort_chunk: int
    sort_bits: int  # Per radix pass.
    matmul_tile: tuple[int, int] | None  # In registers; None means tiles in workgroup memory.
    softmax_team: int  # Invocations that share a row.
    atomic_width: int  # The widest row for which atomics beat grouping a fresh index.
    code_size: int  # The most code of long functions to fuse into one shader: see code_size.py.


TABLE = {
    "software": Tuning(64, True, 16, 64, False, 64, 512, 8, (16, 8), 1, 8, 900),
    "hardware": Tuning(128, False, 4, 16, True, 16, 32, 4, None, 64, 2**31, 3000),
}


@functools.cache
def current() -> Tuning:
    device = devices.get()
    kind = "software" if device.info.kind == "software" else "hardware"
    kind = os.environ.get("WGTENSOR_TUNING") or kind
    if kind not in TABLE:
        raise ValueError(f"WGTENSOR_TUNING={kind} must be one of {', '.join(TABLE)}")
    tuning = TABLE[kind]
    usable = "shader-int64" in device.features and device.info.backend == "Vulkan"
    return tuning._replace(wide_words=tuning.wide_words and usable)
