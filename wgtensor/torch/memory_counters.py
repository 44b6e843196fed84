"""The pool's figures, under the names that `torch.cuda` and `torch.accelerator` give them.

Only `get_memory_info` opens the device. Libraries call the others in programs that never use it.
"""

from __future__ import annotations

from collections import OrderedDict
from typing import Any

import wgtensor as wt
from wgtensor.errors import warn
from wgtensor.gpu import device as devices
from wgtensor.gpu.pool import UNLIMITED, default_limits
from wgtensor.torch.tensors import require_our_device

__all__ = [
    *("empty_cache", "empty_host_cache", "get_memory_info", "memory_stats"),
    *("memory_allocated", "max_memory_allocated", "memory_reserved", "max_memory_reserved"),
    *("reset_peak_memory_stats", "reset_accumulated_memory_stats"),
]

_uncounted = {"allocation.all.allocated": 0, "num_device_alloc": 0}  # From before the last reset.


def empty_cache() -> None:
    if devices.is_open():
        wt.memory.empty_cache()


def empty_host_cache() -> None:
    """No memory is pinned, so there is none to free."""


def get_memory_info(device: Any = None) -> tuple[int, int]:
    """The free bytes of the pool's budget, and all of them."""
    require_our_device(device)
    total = devices.get().pool.limits.total_bytes
    if total == UNLIMITED:
        total = default_limits("integrated").total_bytes
        warn(
            f"WebGPU does not tell this GPU's memory, so it is taken for {total:,} bytes, as if it "
            "shared the host's. Give its size to wgtensor.memory.set_limits(total_bytes=)."
        )
    return max(0, total - memory_reserved()), total


def memory_stats(device: Any = None) -> OrderedDict[str, int]:
    require_our_device(device)
    found = {key: count - _uncounted[key] for key, count in _running_totals().items()}
    for kind in ("active", "allocated"):
        found[f"{kind}_bytes.all.current"] = memory_allocated()
        found[f"{kind}_bytes.all.peak"] = max_memory_allocated()
    found["reserved_bytes.all.current"] = memory_reserved()
    found["reserved_bytes.all.peak"] = max_memory_reserved()
    return OrderedDict(sorted(found.items()))


def _running_totals() -> dict[str, int]:
    stats = wt.memory.stats()
    return {"allocation.all.allocated": stats.hits + stats.misses, "num_device_alloc": stats.misses}


def memory_allocated(device: Any = None) -> int:
    require_our_device(device)
    return wt.memory.stats().active_bytes


def max_memory_allocated(device: Any = None) -> int:
    require_our_device(device)
    return wt.memory.stats().peak_bytes


def memory_reserved(device: Any = None) -> int:
    require_our_device(device)
    stats = wt.memory.stats()
    return stats.active_bytes + stats.cached_bytes


def max_memory_reserved(device: Any = None) -> int:
    require_our_device(device)
    return devices.get().pool.peak_reserved if devices.is_open() else 0


def reset_peak_memory_stats(device: Any = None) -> None:
    require_our_device(device)
    if devices.is_open():
        wt.memory.reset_peak()


def reset_accumulated_memory_stats(device: Any = None) -> None:
    require_our_device(device)
    _uncounted.update(_running_totals())
