"""The one table that chooses kernel variants and sizes by the kind of adapter."""

from __future__ import annotations

import functools
import os
from typing import TYPE_CHECKING, NamedTuple

from wgtensor.gpu import device as devices

if TYPE_CHECKING:
    from wgtensor.gpu.context import Device

# lavapipe silently stops a shader's loops after 65,535 iterations in all, counted over 8 lanes.
# Every size here keeps an invocation far below that; longer work is split over dispatches.
SEGMENT_FANOUT = 32  # Elements per block, at each level of a segment reduction's tree.
RANK_SORT_LENGTH = 64  # In software, rows up to this length are sorted by counting.
MATMUL_DEPTH = 2048  # The most products that one invocation adds up for one element.
SMALL_MATMUL = 2**19  # Below this many products, a large tile costs more to compile than it saves.


class Tuning(NamedTuple):
    name: str
    workgroup: int
    wide_words: bool  # Move vectors as 64-bit words: lavapipe pays per component, not per byte.
    row_lanes: int  # Elements of an indexed row per invocation, which share one index load.
    team: int  # The most invocations that share a row or a chunk. With 1, none cooperate.
    reduce_chunk: int  # Steps per invocation and pass.
    scan_chunk: int
    softmax_chunk: int
    sort_chunk: int  # Keys per invocation of a radix sort.
    bitonic_keys: int  # The most keys in all, of short rows, to sort in workgroup memory.
    most_selected: int  # For more of a row's first keys than this, it is sorted whole.
    radix_select_length: int  # The shortest row in which to find a rank without sorting.
    row_steps: int  # A row of a norm or a loss is shared out once it has more steps than this.
    batched_elements: int  # The largest tensor that shares a dispatch with others: see many.py.
    atomic_width: int  # The widest row for which atomics beat grouping a fresh index.
    code_size: int  # The most code of long functions to fuse into one shader: see code_size.py.


TABLE = {
    "software": Tuning(
        name="software",
        workgroup=64,
        wide_words=True,
        row_lanes=16,
        team=1,
        reduce_chunk=64,
        scan_chunk=64,
        softmax_chunk=4096,
        sort_chunk=512,
        bitonic_keys=2048,
        most_selected=64,
        radix_select_length=2**16,
        row_steps=2048,
        batched_elements=2**14,
        atomic_width=8,
        code_size=900,
    ),
    "hardware": Tuning(
        name="hardware",
        workgroup=64,
        wide_words=False,
        row_lanes=4,
        team=256,
        reduce_chunk=16,
        scan_chunk=16,
        softmax_chunk=16,
        sort_chunk=16,
        bitonic_keys=2**31,
        most_selected=1024,
        radix_select_length=2049,
        row_steps=4,
        batched_elements=2**20,
        atomic_width=2**31,
        code_size=3000,
    ),
}


def current() -> Tuning:
    return for_device(devices.get())


@functools.lru_cache(maxsize=2)  # The device, and an export's stand-in for a browser's.
def for_device(device: Device) -> Tuning:
    kind = "software" if device.info.kind == "software" else "hardware"
    if device.info.backend != "WebGPU":  # An export plans for both kinds of browser.
        kind = os.environ.get("WGTENSOR_TUNING") or kind
    if kind not in TABLE:
        raise ValueError(f"WGTENSOR_TUNING={kind} must be one of {', '.join(TABLE)}")
    tuning = TABLE[kind]
    usable = "shader-int64" in device.features and device.info.backend == "Vulkan"
    return tuning._replace(wide_words=tuning.wide_words and usable)
