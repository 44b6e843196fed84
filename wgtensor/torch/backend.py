"""Tell PyTorch that the device exists."""

import sys
from typing import Any

import torch
from torch.utils import backend_registration

from wgtensor.torch import device_module
from wgtensor.torch.guard import Guard
from wgtensor.torch.tensors import NAME


class _Hooks(torch._C._acc.PrivateUse1Hooks):  # type: ignore[misc]
    def is_available(self) -> bool:
        return True

    def is_built(self) -> bool:
        return True

    def has_primary_context(self, index: int) -> bool:
        return True


_GUARD = Guard()
_HOOKS = _Hooks()


def _format_on_host() -> None:
    """Printing works out its column widths in float64, from the elements that it shows."""
    formatter = torch._tensor_str._Formatter
    torch._tensor_str._Formatter = lambda x: formatter(x.cpu() if x.device.type == NAME else x)


def _hide_from_data_parallel() -> None:
    """With no device to spread over, `DataParallel` just calls its module."""
    module: Any = sys.modules["torch.nn.parallel.data_parallel"]
    find = module._get_available_device_type
    module._get_available_device_type = lambda: None if (found := find()) == NAME else found


def register() -> None:
    taken = torch._C._get_privateuse1_backend_name()
    if taken != "privateuseone":
        raise ImportError(f"PyTorch has room for one added device, and {taken!r} has taken it")
    backend_registration._setup_privateuseone_for_python_backend(
        NAME, device_module, _HOOKS, _GUARD
    )
    # Transformer layers look here for the devices that have their one-kernel inference path.
    backend_registration._privateuse1_backend_name = taken
    _format_on_host()
    _hide_from_data_parallel()
    # These ask for a stream or an allocator, which a device in Python cannot have.
    for name in device_module.ACCELERATOR_FUNCTIONS:
        for module in (torch.accelerator, torch.accelerator.memory):
            if hasattr(module, name):
                setattr(module, name, getattr(device_module, name))
