"""transformers asks `kernels` for faster layers, and it refuses a device that it does not know.

It has none for this device, so past that check every layer keeps its own `forward`.
"""

from __future__ import annotations

from typing import Any

import wrapt

from wgtensor.torch.tensors import NAME


def _validated(validate: Any, owner: None, args: Any, kwargs: Any) -> None:
    if args != (NAME,):
        validate(*args, **kwargs)


def adapt(module: Any) -> None:
    wrapt.wrap_function_wrapper(module, "_validate_device_type", _validated)
