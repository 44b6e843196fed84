"""Lightning has a registry of accelerators, but takes any that it does not know for the CPU.

So its choices of an accelerator, a strategy's device and autocast's device are corrected too.
`Trainer` and `Fabric` each have a connector that makes them, and each comes in two packages.
"""

from __future__ import annotations

import sys
from typing import Any

import torch
import wrapt

from wgtensor.torch import device_module, memory_counters
from wgtensor.torch.libraries.wrappers import only_argument, or_out_of_memory, wrap_everywhere
from wgtensor.torch.tensors import NAME

_ADVICE = "for processes on the CPU, pass accelerator='cpu'"


class _Accelerator:
    """The methods of Lightning's `Accelerator`, of which each package has its own."""

    is_available = staticmethod(device_module.is_available)
    auto_device_count = staticmethod(device_module.device_count)

    @staticmethod
    def name() -> str:
        return NAME

    @staticmethod
    def parse_devices(devices: Any) -> list[int]:
        if devices not in (1, -1, "1", "-1", "0,", [0], (0,)):
            raise ValueError(f"Lightning takes one webgpu device, not {devices=}; {_ADVICE}")
        return [0]

    @staticmethod
    def get_parallel_devices(devices: list[int]) -> list[torch.device]:
        return [torch.device(NAME, index) for index in devices]

    def setup_device(self, device: torch.device) -> None:
        if device.type != NAME:
            raise ValueError(f"the accelerator is webgpu, but the strategy's device is {device}")

    def teardown(self) -> None:
        memory_counters.empty_cache()

    def get_device_stats(self, device: Any) -> dict[str, int]:
        names = "memory_allocated", "max_memory_allocated", "memory_reserved"
        return {name: getattr(memory_counters, name)(device) for name in names}


def _preferred(choose: Any, owner: None, args: Any, kwargs: Any) -> Any:
    return NAME if device_module.is_available() else choose(*args, **kwargs)


def _adapt_connector(module: Any, connector: type, precision: str, plugin: str) -> None:
    """`precision` and `plugin` name the connector's attributes for those two arguments."""
    single_device, mixed_precision = module.SingleDeviceStrategy, module.MixedPrecision

    def strategy(choose: Any, self: Any, args: Any, kwargs: Any) -> Any:
        found = choose(*args, **kwargs)
        if isinstance(self.accelerator, _Accelerator) and isinstance(found, single_device):
            return single_device(torch.device(NAME, 0))
        return found

    def checked_strategy(init: Any, self: Any, args: Any, kwargs: Any) -> None:
        """Lightning's other strategies call CUDA for any device that is not the CPU."""
        init(*args, **kwargs)
        if isinstance(self.accelerator, _Accelerator) and not isinstance(
            self.strategy, single_device
        ):
            name = type(self.strategy).__name__
            raise ValueError(f"Lightning takes one webgpu process, and no {name}; {_ADVICE}")

    def precision_plugin(choose: Any, self: Any, args: Any, kwargs: Any) -> Any:
        is_left_open = isinstance(self.accelerator, _Accelerator) and not getattr(self, plugin)
        if is_left_open and getattr(self, precision).endswith("-mixed"):
            return mixed_precision(getattr(self, precision), NAME)
        return choose(*args, **kwargs)

    wrapt.wrap_function_wrapper(connector, "_choose_strategy", strategy)
    wrapt.wrap_function_wrapper(connector, "_init_strategy", checked_strategy)
    wrapt.wrap_function_wrapper(connector, "_check_and_init_precision", precision_plugin)
    wrapt.wrap_function_wrapper(connector, "_choose_auto_accelerator", _preferred)
    wrapt.wrap_function_wrapper(connector, "_choose_gpu_accelerator_backend", _preferred)


def _register(registry: Any, base: type) -> None:
    accelerator = type("WebGPUAccelerator", (_Accelerator, base), {})
    registry.register(NAME, accelerator, description="WebGPU, through wgtensor")


def _collected(collect: Any, owner: None, args: Any, kwargs: Any) -> Any:
    return {**collect(*args, **kwargs), NAME: device_module.get_rng_state()}


def _restored(restore: Any, owner: None, args: Any, kwargs: Any) -> None:
    restore(*args, **kwargs)
    if NAME in (states := only_argument(args, kwargs)):
        device_module.set_rng_state(states[NAME])


def adapt_fabric(module: Any) -> None:
    _register(module.ACCELERATOR_REGISTRY, module.Accelerator)
    _adapt_connector(module, module._Connector, "_precision_input", "_precision_instance")


def adapt_trainer(module: Any) -> None:
    connector = module._AcceleratorConnector
    home = sys.modules[connector.__module__]
    _register(home.AcceleratorRegistry, home.Accelerator)
    _adapt_connector(home, connector, "_precision_flag", "_precision_plugin_flag")

    def announced(log: Any, owner: None, args: Any, kwargs: Any) -> None:
        if isinstance(args[0].accelerator, _Accelerator):
            home.rank_zero_info(f"GPU available: True ({NAME}), used: True")
        else:
            log(*args, **kwargs)

    wrapt.wrap_function_wrapper(module.setup, "_log_device_info", announced)
    # `isolate_rng` keeps the check before training from using up random numbers.
    seeds = sys.modules[module.isolate_rng.__module__]
    wrapt.wrap_function_wrapper(seeds, "_collect_rng_states", _collected)
    wrapt.wrap_function_wrapper(seeds, "_set_rng_states", _restored)


def adapt_memory(module: Any) -> None:
    wrap_everywhere(module, "is_oom_error", or_out_of_memory)
