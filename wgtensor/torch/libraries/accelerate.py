"""accelerate finds the device through `torch.accelerator`, but only for a single process.

It also tells a lack of memory by the words of other devices' errors.
"""

from __future__ import annotations

import os
from typing import Any

import torch
import wrapt

from wgtensor.torch.libraries.wrappers import or_out_of_memory, wrap_everywhere
from wgtensor.torch.tensors import NAME


def adapt_state(module: Any) -> None:
    """Under a launcher, each process would train alone on all the data, and give no sign of it.

    accelerate's kind of job for CPUs is plain DDP over gloo, and so it serves this device too.
    """
    kinds = module.DistributedType

    def backend(prepare: Any, state: Any, args: Any, kwargs: Any) -> Any:
        name, kind = prepare(*args, **kwargs)
        is_launched = int(os.environ.get("LOCAL_RANK", -1)) != -1
        if kind != kinds.NO or not is_launched or state.default_device.type != NAME:
            return name, kind
        state.device = state.device or torch.device(NAME)
        return name or "gloo", kinds.MULTI_CPU

    def checked(init: Any, state: Any, args: Any, kwargs: Any) -> None:
        """That kind of job would take these options, and run DDP all the same."""
        init(*args, **kwargs)
        if state.distributed_type != kinds.MULTI_CPU or state.device.type != NAME:
            return
        mesh = kwargs.get("parallelism_config")
        is_sharded = mesh is not None and (mesh.dp_shard_enabled or mesh.cp_enabled)
        if is_sharded or kwargs.get("fsdp_plugin") or kwargs.get("megatron_lm_plugin"):
            raise NotImplementedError(
                "accelerate and Trainer run DDP on the webgpu device, and no FSDP, context "
                "parallelism or Megatron-LM. To shard a model, use PyTorch's fully_shard."
            )

    wrapt.wrap_function_wrapper(module.PartialState, "_prepare_backend", backend)
    wrapt.wrap_function_wrapper(module.AcceleratorState, "__init__", checked)


def adapt_accelerator(module: Any) -> None:
    """In a job for CPUs it would give DDP a frozen model too, and ignore `join_uneven_inputs`."""
    theirs = module.Accelerator.multi_device

    def multi_device(self: Any) -> bool:
        return bool(theirs.fget(self) or (self.use_distributed and self.device.type == NAME))

    module.Accelerator.multi_device = property(multi_device, doc=theirs.__doc__)


def adapt_memory(module: Any) -> None:
    wrap_everywhere(module, "should_reduce_batch_size", or_out_of_memory)
