"""diffusers looks for an accelerator once, as it is imported, which may be before this one came."""

from __future__ import annotations

from typing import Any

from wgtensor.torch.tensors import NAME


def adapt_detection(module: Any) -> None:
    module.TorchDeviceBackend._detect_device_type.cache_clear()


def adapt_pipelines(module: Any) -> None:
    if NAME not in module.SUPPORTED_DEVICE_MAP:
        module.SUPPORTED_DEVICE_MAP.append(NAME)
