"""`torch.Generator("webgpu")`.

PyTorch's C++ cannot make a generator for a device in Python. So this one is a CPU generator to C++,
with a stream of wgtensor's beside it. The device's ops draw from that stream, and the CPU's, as in
a `DataLoader`, from the CPU generator. A seed or a state covers both.
"""

from __future__ import annotations

import inspect
from typing import Any, Self

import torch

from wgtensor.core.export import refuse_export
from wgtensor.ops.factories.generator import Generator
from wgtensor.torch import private, randomness
from wgtensor.torch.patching import constructor_of, set_method
from wgtensor.torch.tensors import NAME, require_only_device

_construct = constructor_of(torch.Generator)


class DeviceGenerator(torch.Generator):  # type: ignore[misc]
    stream: Generator
    device: torch.device = None  # It hides PyTorch's own, which is read-only and names the CPU.

    def __new__(cls, device: Any = NAME) -> Self:
        require_only_device(device)
        self: Self = _construct(cls, (), {})
        self.device, self.stream = torch.device(device), Generator()
        randomness.DEVICE_GENERATORS[private.identity_of(self)] = self
        return self.manual_seed(torch.Generator.initial_seed(self))

    def manual_seed(self, seed: int) -> Self:
        super().manual_seed(seed)
        self.stream.manual_seed(super().initial_seed())
        return self

    def seed(self) -> int:
        return self.manual_seed(super().seed()).initial_seed()

    def initial_seed(self) -> int:
        return self.stream.initial_seed()

    def get_state(self) -> torch.Tensor:
        refuse_export("it reads the state of a random generator")
        return torch.cat([randomness.saved_state(self.stream), super().get_state()])

    def set_state(self, new_state: torch.Tensor) -> Self:
        """It also takes `torch.webgpu.get_rng_state()`, which has no part for the CPU."""
        if not isinstance(new_state, torch.Tensor):
            raise TypeError(f"expected a torch.ByteTensor, but got {type(new_state).__name__}")
        randomness.restore_state(self.stream, new_state)
        if len(new_state) == randomness.STATE_BYTES:
            super().manual_seed(self.initial_seed())
        else:  # The CPU's reads from the start of the storage.
            super().set_state(new_state[randomness.STATE_BYTES :].to("cpu", copy=True))
        return self

    def get_offset(self) -> int:
        """How many draws the device has made since the seed."""
        return self.stream._position()[1] % 2**64

    def set_offset(self, offset: int) -> Self:
        self.stream._restart(self.initial_seed(), offset)
        return self

    def clone_state(self) -> Self:
        return type(self)(self.device).set_state(self.get_state())

    def __reduce__(self) -> tuple[Any, ...]:
        return torch.Generator, (self.device,), self.get_state()

    def __setstate__(self, state: torch.Tensor) -> None:
        self.set_state(state)


def _new(cls: type, /, *args: Any, **kwargs: Any) -> Any:
    try:
        return _construct(cls, args, kwargs)
    except NotImplementedError:  # So PyTorch has checked the arguments, and they name a device.
        (device,) = *args, *kwargs.values()
        if cls is not torch.Generator or torch.device(device).type != NAME:
            raise
    return DeviceGenerator(device)


def register() -> None:
    for function in (_new, DeviceGenerator.__new__, *vars(DeviceGenerator).values()):
        if inspect.isfunction(function):
            private.hide_from_dynamo(function.__code__)
    set_method(torch.Generator, "__new__", staticmethod(_new))
