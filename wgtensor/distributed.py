"""Data-parallel training over MPI: one process per adapter, with gradients averaged each step.

WebGPU cannot pass buffers between processes, so values travel through host memory. Every function
that communicates must be called by all ranks, and raises on all of them if it fails on one.
"""

from __future__ import annotations

import functools
import math
import os
import sys
from collections.abc import Callable, Iterable
from typing import Any, TypeVar

import numpy as np

from wgtensor import ops
from wgtensor.autograd import GradientStore, no_grad
from wgtensor.errors import error
from wgtensor.gpu import device
from wgtensor.gpu.adapter import AdapterInfo
from wgtensor.nn import Module
from wgtensor.nn.utils import gradients_of, set_gradients
from wgtensor.tensor import Tensor

__all__ = [
    "average_gradients",
    "barrier",
    "broadcast_parameters",
    "get_rank",
    "get_world_size",
    "init",
]

T = TypeVar("T")


@functools.cache
def _mpi() -> Any:
    try:
        from mpi4py import MPI
    except (ImportError, RuntimeError) as cause:
        advice = "`pip install mpi4py mpich` installs both"
        raise error(ImportError, f"mpi4py and an MPI library are needed; {advice}") from cause
    return MPI


def init() -> None:
    """Give each rank on a machine its own GPU, and let an uncaught error end the whole job.

    Call it on every rank before the first tensor is made. `WGTENSOR_ADAPTER` overrides the choice.

    >>> wt.distributed.init()
    >>> wt.distributed.get_rank(), wt.distributed.get_world_size()
    (0, 1)
    """
    mpi = _mpi()
    if get_world_size() == 1:
        return
    _abort_on_uncaught_error()
    machine = mpi.COMM_WORLD.Split_type(mpi.COMM_TYPE_SHARED)
    local_rank = machine.Get_rank()
    machine.Free()
    if os.environ.get("WGTENSOR_ADAPTER"):
        return
    if device.is_open():
        raise error(RuntimeError, "the device is already open; call init() before making a tensor")
    if available := device.adapters():
        os.environ["WGTENSOR_ADAPTER"] = f"#{_adapter_position(available, local_rank)}"


def _adapter_position(available: list[AdapterInfo], local_rank: int) -> int:
    """Deal out the adapters like the best one, which is first. Others may be the same GPU again."""
    best = available[0].kind, available[0].backend
    peers = [i for i, info in enumerate(available) if (info.kind, info.backend) == best]
    return peers[local_rank % len(peers)]


@functools.cache
def _abort_on_uncaught_error() -> None:
    report = sys.excepthook

    def report_and_abort(*details: Any) -> None:
        report(*details)
        sys.stderr.flush()
        # A normal exit would wait for the other ranks, while they wait for this one.
        _mpi().COMM_WORLD.Abort(1)

    sys.excepthook = report_and_abort


def get_rank() -> int:
    """Return this process's number, which is 0 outside `mpiexec`."""
    return int(_mpi().COMM_WORLD.Get_rank())


def get_world_size() -> int:
    """Return the number of processes, which is 1 outside `mpiexec`."""
    return int(_mpi().COMM_WORLD.Get_size())


def barrier() -> None:
    """Wait until every rank has called this."""
    _mpi().COMM_WORLD.Barrier()


def broadcast_parameters(parameters: Module | Iterable[Tensor], src: int = 0) -> None:
    """Overwrite tensors, or a module's parameters and buffers, with their values on rank `src`.

    >>> wt.distributed.broadcast_parameters(wt.nn.Linear(2, 2))
    """
    if isinstance(parameters, Module):
        parameters = [*parameters.parameters(), *parameters.buffers()]
    tensors = [parameters] if isinstance(parameters, Tensor) else list(parameters)

    def fetch() -> list[np.ndarray[Any, Any]]:
        if not 0 <= src < get_world_size():
            raise error(ValueError, f"src must be a rank below {get_world_size()}, not {src}")
        if get_rank() == src:
            return [tensor.detach().numpy() for tensor in tensors]
        return [np.empty(tensor.shape, tensor.dtype.numpy) for tensor in tensors]

    arrays = _on_all_ranks(fetch, tensors)
    for array in arrays:
        _mpi().COMM_WORLD.Bcast(array, root=src)
    if get_rank() != src:
        with no_grad():
            for tensor, value in zip(tensors, [ops.tensor(a) for a in arrays], strict=True):
                tensor.copy_(value)


def average_gradients(
    parameters: Iterable[Tensor], *, grads: GradientStore | None = None, weight: float = 1.0
) -> None:
    """Replace the parameters' gradients, in `grads` or else in `.grad`, by their mean over ranks.

    With batches of different sizes, pass each rank's size as `weight`. A gradient that only some
    ranks have counts as zero on the others, and one that none has stays absent.

    >>> w = wt.tensor([3.0], requires_grad=True)
    >>> grads = wt.autograd.gradients((w * w).sum())
    >>> wt.distributed.average_gradients([w], grads=grads)
    >>> grads[w].tolist()
    [6.0]
    """
    tensors = [parameters] if isinstance(parameters, Tensor) else list(parameters)

    def fetch() -> dict[Tensor, np.ndarray[Any, Any]]:
        if not 0 <= weight < math.inf:
            raise error(ValueError, f"weight must be finite and not negative, got {weight}")
        found = gradients_of(tensors, grads)
        # A rank without samples has nothing to add, and its mean loss may well be NaN.
        return {p: g.detach().numpy() for p, g in found.items()} if weight else {}

    local = _on_all_ranks(fetch, tensors)
    mpi = _mpi()
    tally = np.array([weight, *(tensor in local for tensor in tensors)], dtype=np.float64)
    mpi.COMM_WORLD.Allreduce(mpi.IN_PLACE, tally)
    if not tally[0]:
        raise error(ValueError, "weight is 0 on every rank")

    means = {}
    for tensor, holders in zip(tensors, tally[1:], strict=True):
        if holders:
            share = np.zeros(tensor.shape, np.float32)
            if tensor in local:
                np.multiply(local[tensor], np.float32(weight / tally[0]), out=share)
            mpi.COMM_WORLD.Allreduce(mpi.IN_PLACE, share)
            means[tensor] = share
    set_gradients({tensor: ops.tensor(mean) for tensor, mean in means.items()}, grads)


def _on_all_ranks(work: Callable[[], T], tensors: list[Tensor]) -> T:
    """Run local `work`, then raise everywhere if a rank failed or has other shapes or dtypes."""
    world = _mpi().COMM_WORLD
    try:
        result = work()
        layout = [f"{tensor.dtype.name}{list(tensor.shape)}" for tensor in tensors]
    except Exception as failure:
        world.allgather(repr(failure))
        raise
    reports = world.allgather(layout)
    for rank, report in enumerate(reports):
        if isinstance(report, str):
            raise error(RuntimeError, f"rank {rank} failed with {report}")
    for rank, report in enumerate(reports):
        if report != reports[0]:
            raise error(ValueError, f"rank {rank} has tensors {report}, rank 0 has {reports[0]}")
    return result
