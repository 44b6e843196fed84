"""`torch.distributed`'s collectives, sends and receives, staged through the host.

WebGPU cannot pass a buffer to another process. So each call copies what it sends to the host, runs
the group's own kernel for the CPU, and uploads what arrives.
"""

from __future__ import annotations

import warnings
from functools import partial
from typing import Any, NamedTuple

import torch
import torch.distributed as dist

from wgtensor.torch import private, tensors, work
from wgtensor.torch.dispatch import as_kernel
from wgtensor.torch.private import trees

_LIBRARY = torch.library.Library("c10d", "IMPL")


class _Roles(NamedTuple):
    """What an op does with its first argument. It only reads any other tensors."""

    is_read: bool
    is_written: bool


_SOURCE, _TARGET, _BOTH = _Roles(True, False), _Roles(False, True), _Roles(True, True)

# On the op's root, if it has one, and on the other ranks.
_ROLES = {
    "broadcast_": (_SOURCE, _TARGET),
    "reduce_": (_BOTH, _SOURCE),
    "send": (_SOURCE, _SOURCE),
    # A message may be shorter than the tensor that receives it, which then keeps the rest.
    **dict.fromkeys(("recv_", "recv_any_source_"), (_BOTH, _BOTH)),
    **dict.fromkeys(("allreduce_", "allreduce_coalesced_"), (_BOTH, _BOTH)),
    **dict.fromkeys(
        (
            *("allgather_", "_allgather_base_"),
            *("allgather_coalesced_", "allgather_into_tensor_coalesced_"),
            *("reduce_scatter_", "_reduce_scatter_base_", "reduce_scatter_tensor_coalesced_"),
            *("gather_", "scatter_", "alltoall_", "alltoall_base_"),
        ),
        (_TARGET, _TARGET),
    ),
}


def _on_host(x: torch.Tensor, is_read: bool = True) -> torch.Tensor:
    """Always contiguous, since gloo takes a tensor's memory as it lies."""
    if not tensors.is_on_device(x):
        return x
    if x.layout != torch.strided:
        return x.cpu()
    host = torch.empty(x.shape, dtype=x.dtype, device="cpu")
    return host.copy_(x) if is_read else host


def _staged(name: str, op: Any, /, *args: Any) -> Any:
    parameters = private.schema_of(op).arguments
    given = {each.name: each.default_value for each in parameters}
    given.update(zip(list(given), args))
    is_root = given.get("root_rank") == dist.ProcessGroup.unbox(given["process_group"]).rank()
    roles = _ROLES[name][not is_root]
    with private.below_autograd():
        first = trees.tree_map_only(torch.Tensor, partial(_on_host, is_read=roles.is_read), args[0])
        result = op(first, *trees.tree_map_only(torch.Tensor, _on_host, args[1:]))
    gives_tensors = isinstance(result, tuple)
    outputs = trees.tree_leaves(args[0])
    pairs = zip(outputs, trees.tree_leaves(first), strict=True)
    copies = [(x, host) for x, host in pairs if roles.is_written and x is not host]
    on_host = dist.Work.unbox(result[1] if gives_tensors else result)
    handle = work.start(on_host, copies, outputs, bool(given.get("async_op"))).boxed()
    return (args[0], handle) if gives_tensors else handle


def register() -> None:
    work.register()
    with warnings.catch_warnings():
        # PyTorch has kernels here, which would hand the device's tensors to gloo.
        warnings.filterwarnings("ignore", "(?s).*Overriding a previously registered kernel")
        for name in _ROLES:
            op = getattr(torch.ops.c10d, name).default
            for key in (tensors.KEY, f"Sparse{tensors.KEY}"):
                _LIBRARY.impl(op, as_kernel(partial(_staged, name, op)), key)
