"""Tell PyTorch that the device exists."""

from typing import Any

import torch

from wgtensor.errors import OutOfMemoryError
from wgtensor.torch import accelerator, device_module, generators, private, streams
from wgtensor.torch.guard import Guard
from wgtensor.torch.patching import redirect
from wgtensor.torch.tensors import NAME

_LIBRARY = torch.library.Library("aten", "IMPL")


class _Hooks(private.DeviceHooks):  # type: ignore[misc]
    def is_available(self) -> bool:
        return True

    def is_built(self) -> bool:
        return True

    def has_primary_context(self, index: int) -> bool:
        return True


_GUARD = Guard()
_HOOKS = _Hooks()


def _formatting_on_host(formatter: Any) -> Any:
    """Printing works out its column widths element by element, with a read for each."""
    return lambda x: formatter(x.cpu() if x.device.type == NAME else x)


def _hidden_from_data_parallel(find: Any) -> Any:
    """With no device to spread over, `DataParallel` just calls its module."""
    return lambda: None if (found := find()) == NAME else found


def print_from_host() -> None:
    private.replace(private.FORMATTER, _formatting_on_host)


def _profiled_activities() -> set[Any]:
    """PyTorch's profiler gets no times from the device, so it has no activity to offer for it."""
    return private.profiler_activities() - {torch.profiler.ProfilerActivity.PrivateUse1}  # type: ignore[no-any-return]


def register() -> None:
    taken = private.added_device_name()
    if taken != "privateuseone":
        raise ImportError(f"PyTorch has room for one added device, and {taken!r} has taken it")
    private.add_device(NAME, device_module, _HOOKS, _GUARD)
    # Memory can run out in an op, in a wait or as a graph ends, so no one place could convert it.
    OutOfMemoryError.__bases__ += (torch.OutOfMemoryError,)
    # For a lazily negated or conjugated view PyTorch would first make a copy, which is this very
    # op, until the stack overflowed.
    for key in ("Negative", "Conjugate"):
        _LIBRARY.impl("_copy_from", torch.library.fallthrough_kernel, key)
    streams.register()
    generators.register()
    accelerator.register()
    # Transformer layers look here for the devices that have their one-kernel inference path.
    private.replace(private.FAST_PATH_DEVICE, lambda _: taken)
    private.replace(private.DATA_PARALLEL_DEVICE, _hidden_from_data_parallel)
    # Uploads gain nothing from it, and a loader on the CPU would copy each batch, on a new thread.
    setattr(*private.LOADER_PINS, property(lambda _: False, lambda _, wanted: None))
    redirect(torch.profiler.supported_activities, _profiled_activities)
