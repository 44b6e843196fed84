"""The buffer pool's figures and limits."""

from wgtensor.errors import error, named
from wgtensor.gpu import device as _devices
from wgtensor.gpu.pool import Limits, Stats

__all__ = ["empty_cache", "reset_peak", "set_limits", "stats"]


@named
def stats() -> Stats:
    """The pool's `active_bytes`, `cached_bytes`, `peak_bytes`, `hits` and `misses`.

    >>> x = wt.zeros(1024)
    >>> wt.memory.stats().active_bytes >= 4096
    True
    """
    if not _devices.is_open():
        return Stats(0, 0, 0, 0, 0)
    device = _devices.get()
    with device.lock:
        return device.pool.stats()


@named
def reset_peak() -> None:
    """Start `peak_bytes` again from the bytes now in use.

    >>> wt.memory.reset_peak()
    """
    device = _devices.get()
    with device.lock:
        device.pool.reset_peak()


@named
def empty_cache() -> None:
    """Free every buffer that is kept for reuse.

    >>> wt.memory.empty_cache()
    >>> wt.memory.stats().cached_bytes
    0
    """
    device = _devices.get()
    with device.lock:
        device.pool.empty_cache()


@named
def set_limits(
    *,
    cached_bytes: int | None = None,
    per_bucket: int | None = None,
    total_bytes: int | None = None,
) -> Limits:
    """Change the limits that are given, and return all three as they were.

    A release past `cached_bytes`, or past `per_bucket` buffers of its size, frees the buffer. An
    allocation past `total_bytes` empties the cache, then raises `wt.OutOfMemoryError`. The first
    two start as `sys.maxsize`, which lets the cache follow the workload.

    >>> before = wt.memory.set_limits(cached_bytes=0)
    >>> wt.memory.set_limits(**before._asdict()).cached_bytes
    0
    """
    given = {"cached_bytes": cached_bytes, "per_bucket": per_bucket, "total_bytes": total_bytes}
    changes = {name: limit for name, limit in given.items() if limit is not None}
    for name, limit in changes.items():
        if not isinstance(limit, int):
            raise error(TypeError, f"{name} must be an int, not {limit!r}")
        if limit < 0:
            raise error(ValueError, f"{name} must be 0 or more, not {limit}")
    device = _devices.get()
    with device.lock:
        previous = device.pool.limits
        device.pool.set_limits(previous._replace(**changes))
    return previous
