"""Process groups and DDP: gloo serves the device, and a rank's own index stands for it."""

from __future__ import annotations

import functools
import inspect
from typing import Any

import torch
import torch.distributed as dist
from torch.nn.parallel import DistributedDataParallel

from wgtensor.torch import private
from wgtensor.torch.tensors import NAME, is_on_device, require_only_device


def _with_host_backend(configure: Any) -> Any:
    """Given no backend, PyTorch makes one for the accelerator alone. Ours works on the CPU's."""

    @functools.wraps(configure)
    def configured(config: Any, backend: Any) -> None:
        configure(config, backend)
        backends = config.device_backend_map
        if NAME in backends:
            config.device_backend_map = {"cpu": backends[NAME], **backends}

    return configured


def _with_only_device(init_process_group: Any) -> Any:
    """PyTorch would refuse a `device_id` of 1 or more, since it counts one device."""
    signature = inspect.signature(init_process_group)

    @functools.wraps(init_process_group)
    def init(*args: Any, **kwargs: Any) -> Any:
        call = signature.bind(*args, **kwargs)
        device = call.arguments.get("device_id")
        if isinstance(device, int) or getattr(device, "type", None) == NAME:
            require_only_device(device)
            call.arguments["device_id"] = torch.device(NAME, 0)
        return init_process_group(*call.args, **call.kwargs)

    return init


def _as_only_index(index_of: Any) -> Any:
    """DDP moves its inputs to `device_ids[0]`, on a stream that it looks up by that index."""

    def only_index(*args: Any, **kwargs: Any) -> int:
        require_only_device(index_of(*args, **kwargs))
        return 0

    return only_index


def _counting_on_host(join_device: Any) -> property:
    """`join` counts the ranks that still work. DDP's C++ could not get that from a staged work."""

    def device(model: Any) -> Any:
        found = join_device.fget(model)
        return torch.device("cpu") if found.type == NAME else found

    return property(device)


def _with_use_counts_on_host(set_up: Any) -> Any:
    """To find unused parameters, DDP's reducer adds up each one's uses over the ranks.

    It would take these counts from the host to the device, through pinned memory that we lack.
    """

    def method(reducer: Any, *args: Any, **kwargs: Any) -> None:
        set_up(reducer, *args, **kwargs)
        counts = private.use_counts_of(reducer)
        if counts is not None and is_on_device(counts):
            counts.data = torch.zeros_like(counts, device="cpu")

    return method


def register() -> None:
    if not dist.is_available():  # PyTorch can be built without it, and then lacks its classes.
        return
    from wgtensor.torch import collectives

    dist.Backend.default_device_backend_map[NAME] = dist.Backend.GLOO
    dist.Backend.backend_capability[dist.Backend.GLOO].append(NAME)
    private.replace((dist.BackendConfig, "__init__"), _with_host_backend)
    private.replace(private.inside_logger(dist.init_process_group), _with_only_device)
    private.replace(private.DDP_DEVICE_INDEX, _as_only_index)
    private.replace((DistributedDataParallel, "join_device"), _counting_on_host)
    for name in private.REDUCER_SET_UP_METHODS:
        private.replace((dist.Reducer, name), _with_use_counts_on_host)
    collectives.register()
