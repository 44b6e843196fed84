"""The `Work` of a collective that runs on the host. It is done once the device has the results."""

from __future__ import annotations

import functools
import threading
from contextlib import suppress
from datetime import timedelta
from typing import Any
from weakref import WeakKeyDictionary

import torch
import torch.distributed as dist

from wgtensor.interrupts import Lock
from wgtensor.torch import private

Copies = list[tuple[torch.Tensor, torch.Tensor]]  # Each target, with its source on the host.


class _StagedWork(dist.Work):  # type: ignore[misc]
    def __init__(self, on_host: Any, copies: Copies, outputs: list[torch.Tensor]) -> None:
        super().__init__()
        self.on_host, self._copies, self._outputs = on_host, copies, outputs
        self._lock = Lock()

    def _upload(self) -> list[torch.Tensor]:
        """Either gloo's thread or the caller's may come first. After a failure, the other tries."""
        with self._lock, private.below_autograd(), private.without_torch_function():
            for target, source in self._copies:
                target.copy_(source)
            self._copies = []
        return self._outputs

    def _upload_after(self, future: Any) -> list[torch.Tensor]:
        future.value()  # This raises the collective's error.
        return self._upload()

    def wait(self, timeout: timedelta = timedelta(0)) -> bool:
        _latest.handle = None
        if is_done := bool(self.on_host.wait(timeout)):
            self._upload()
        return is_done

    def get_future(self) -> Any:
        _latest.handle = None
        return self.on_host.get_future().then(self._upload_after)

    def is_completed(self) -> bool:
        if not self.on_host.is_completed():
            return False
        with suppress(RuntimeError):  # Work that has failed is complete too, and `wait` raises.
            self.wait()
        return True

    def result(self) -> list[torch.Tensor]:
        self.on_host.result()  # This raises if it is too early.
        return self._upload()


class _Holder(dist.ProcessGroup):  # type: ignore[misc]
    """Makes a handle in C++ that owns a `Work` in Python.

    C++ callers, such as DDP, keep only a work's C++ half, and would wait for ever once the other
    had gone. But PyTorch puts what a group in Python returns in a handle, which keeps both.
    """

    def __init__(self, work: _StagedWork) -> None:
        super().__init__(0, 1)
        self._work = work

    def barrier(self, options: Any) -> _StagedWork:
        return self._work


# A handle passes on only `wait` and `get_future`. Its other methods find their work here.
_works: WeakKeyDictionary[Any, _StagedWork] = WeakKeyDictionary()
_latest = threading.local()  # Keeps a handle in `_works` on its way through C++ to the caller.


def start(on_host: Any, copies: Copies, outputs: list[torch.Tensor], is_async: bool) -> Any:
    """The work to give the caller, in place of that on the host."""
    work = _StagedWork(on_host, copies, outputs)
    if is_async and copies:
        # The results then arrive even if nobody waits. Work without a future runs only in `wait`.
        with suppress(RuntimeError):
            work.get_future()
    _latest.handle = handle = dist.ProcessGroup.barrier(_Holder(work), dist.BarrierOptions())
    _works[handle] = work
    return handle


def _pass_on(name: str) -> None:
    original = getattr(dist.Work, name)

    @functools.wraps(original)
    def method(handle: Any) -> Any:
        if (work := _works.get(handle)) is None:
            return original(handle)
        return getattr(work if name in vars(_StagedWork) else work.on_host, name)()

    setattr(dist.Work, name, method)


def register() -> None:
    for name in ("is_completed", "result", "is_success", "exception", *private.SOURCE_RANK_METHODS):
        if hasattr(dist.Work, name):  # Some are deprecated.
            _pass_on(name)
