"""Data-parallel training over MPI: one process per adapter, with gradients averaged each step.

WebGPU cannot pass buffers between processes, so values travel through host memory. Every function
that communicates must be called by all ranks, and raises on all of them if it fails on one.

Each such function opens with a roll call, in which every rank says what it is about to do. A rank
that is exiting answers roll calls too, until all the others are exiting. So a rank may finish long
before the rest, but one that waits for it gets an error instead of waiting for ever.
"""

from __future__ import annotations

import atexit
import functools
import math
import os
import sys
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from typing import Any, NamedTuple, TypeVar

import numpy as np

from wgtensor import ops
from wgtensor.autograd import GradientStore
from wgtensor.errors import error, named
from wgtensor.gpu import device
from wgtensor.gpu.adapter import position_for_rank
from wgtensor.interrupts import uninterrupted
from wgtensor.nn import Module
from wgtensor.nn.gradients import gradients_of, listed, set_gradients
from wgtensor.nn.loading import copy_all
from wgtensor.ops.indexing.sparse import from_rows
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


class _Answer(NamedTuple):
    """What a rank says in a roll call."""

    call: str | None  # None from a rank that is exiting.
    layout: tuple[str, ...] = ()
    failure: str | None = None


class _Progress:
    # Still set at exit if an exception cut an exchange short, which leaves the ranks out of step.
    in_exchange = False
    has_left = False


@functools.cache
def _mpi() -> Any:
    try:
        from mpi4py import MPI
    except (ImportError, RuntimeError) as cause:
        advice = "`pip install mpi4py mpich` installs both"
        raise error(ImportError, f"mpi4py and an MPI library are needed; {advice}") from cause
    # Under `python -m mpi4py`, a failing exit ends the job, but only after the exit handlers.
    if MPI.Is_initialized() and MPI.COMM_WORLD.Get_size() > 1 and "mpi4py.run" not in sys.modules:
        leave = functools.partial(_leave, os.getpid())
        atexit.register(leave)
        # The program may call `MPI.Finalize` itself, which first deletes COMM_SELF's attributes.
        MPI.COMM_SELF.Set_attr(MPI.Comm.Create_keyval(delete_fn=lambda *_: leave()), None)
    return MPI


@functools.cache
def _world() -> Any:
    """A communicator of our own, so that no roll call is matched with the program's MPI calls."""
    return _mpi().COMM_WORLD.Dup()


def _leave(process: int) -> None:
    # A forked child inherits the exit handler, but is not a rank.
    if os.getpid() != process or _Progress.has_left or _mpi().Is_finalized():
        return
    _Progress.has_left = True
    if _Progress.in_exchange:
        _abort()
    while any(answer.call for answer in _world().allgather(_Answer(None))):
        pass


def _abort() -> None:
    for stream in (sys.stdout, sys.stderr):
        with suppress(Exception):
            stream.flush()
    time.sleep(0.5)  # The launcher drops output that it has not passed on when the job ends.
    _mpi().COMM_WORLD.Abort(1)


@named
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
    with _exchange("init()", lambda: None, []):
        machine = _world().Split_type(mpi.COMM_TYPE_SHARED)
        local_rank = machine.Get_rank()
        machine.Free()
    if os.environ.get("WGTENSOR_ADAPTER"):
        return
    if device.is_open():
        raise error(RuntimeError, "the device is already open; call init() before making a tensor")
    if available := device.adapters():
        os.environ["WGTENSOR_ADAPTER"] = f"#{position_for_rank(available, local_rank)}"


@functools.cache
def _abort_on_uncaught_error() -> None:
    report = sys.excepthook

    def report_and_abort(*details: Any) -> None:
        report(*details)
        # A normal exit would wait until the other ranks next communicate, which may be never.
        _abort()

    sys.excepthook = report_and_abort


@named
def get_rank() -> int:
    """Return this process's number, which is 0 outside `mpiexec`."""
    return int(_mpi().COMM_WORLD.Get_rank())


@named
def get_world_size() -> int:
    """Return the number of processes, which is 1 outside `mpiexec`."""
    return int(_mpi().COMM_WORLD.Get_size())


@named
def barrier() -> None:
    """Wait until every rank has called this. It raises if one has exited instead."""
    with _exchange("barrier()", lambda: None, []):
        pass


@named
def broadcast_parameters(parameters: Module | Iterable[Tensor], src: int = 0) -> None:
    """Overwrite tensors, or a module's parameters and buffers, with their values on rank `src`.

    >>> wt.distributed.broadcast_parameters(wt.nn.Linear(2, 2))
    """
    if isinstance(parameters, Module):
        parameters = [*parameters.parameters(), *parameters.buffers()]
    tensors = listed(parameters)

    def fetch() -> list[np.ndarray[Any, Any]]:
        if not 0 <= src < get_world_size():
            raise error(ValueError, f"src must be a rank below {get_world_size()}, not {src}")
        if get_rank() == src:
            return [tensor.detach().numpy() for tensor in tensors]
        return [np.empty(tensor.shape, tensor.dtype.numpy) for tensor in tensors]

    with _exchange(f"broadcast_parameters(src={src})", fetch, tensors) as arrays:
        for array in arrays:
            _world().Bcast(array.reshape(-1).view(np.uint8), root=src)  # MPI has no halves.
    if get_rank() != src:
        values = [ops.tensor(array, own.dtype) for array, own in zip(arrays, tensors, strict=True)]
        with uninterrupted():
            copy_all(zip(tensors, values, strict=True))


@named
def average_gradients(
    parameters: Iterable[Tensor], *, grads: GradientStore | None = None, weight: float = 1.0
) -> None:
    """Replace the parameters' gradients, in `grads` or else in `.grad`, by their mean over ranks.

    With batches of different sizes, pass each rank's size as `weight`. A gradient that only some
    ranks have counts as zero on the others, and one that none has stays absent. If all that have
    it have it sparse, only its rows are exchanged.

    >>> w = wt.tensor([3.0], requires_grad=True)
    >>> grads = wt.autograd.gradients((w * w).sum())
    >>> wt.distributed.average_gradients([w], grads=grads)
    >>> grads[w].tolist()
    [6.0]
    """
    tensors = listed(parameters)

    def fetch() -> dict[Tensor, _HostGradient]:
        if not 0 <= weight < math.inf:
            raise error(ValueError, f"weight must be finite and not negative, got {weight}")
        found = gradients_of(tensors, grads)
        # A rank without samples has nothing to add, and its mean loss may well be NaN.
        return {p: _on_host(g) for p, g in found.items()} if weight else {}

    means = {}
    with _exchange("average_gradients()", fetch, tensors) as local:
        kinds = [(x in local, x in local and local[x].rows is None) for x in tensors]
        tally = np.array([(weight, 0), *kinds], dtype=np.float64)
        _world().Allreduce(_mpi().IN_PLACE, tally)
        for tensor, (holders, dense_holders) in zip(tensors, tally[1:], strict=True):
            if holders:
                own = local.get(tensor)
                share = own and own._replace(values=own.values * float(weight / tally[0, 0]))
                means[tensor] = _dense_sum(share, tensor) if dense_holders else _all_rows(share)
    if not tally[0, 0]:
        raise error(ValueError, "weight is 0 on every rank")
    set_gradients({p: _on_device(mean, p) for p, mean in means.items()}, grads)


class _HostGradient(NamedTuple):
    values: np.ndarray[Any, Any]
    rows: np.ndarray[Any, Any] | None = None  # Where the values of a sparse one belong.


def _on_host(gradient: Tensor) -> _HostGradient:
    dtype = gradient.dtype.compute  # Halves add up in float32.
    if not gradient.is_sparse:
        return _HostGradient(gradient.detach().to(dtype).numpy())
    gradient = gradient.coalesce()
    return _HostGradient(gradient.values().to(dtype).numpy(), gradient.indices().numpy()[0])


def _on_device(gradient: _HostGradient, parameter: Tensor) -> Tensor:
    values = ops.tensor(gradient.values, parameter.dtype)
    return values if gradient.rows is None else from_rows(parameter._shape, gradient.rows, values)


def _dense_sum(share: _HostGradient | None, parameter: Tensor) -> _HostGradient:
    total = np.zeros(parameter.shape, parameter.dtype.compute.numpy)
    if share is not None:
        total[... if share.rows is None else share.rows] = share.values
    _world().Allreduce(_mpi().IN_PLACE, total)
    return _HostGradient(total)


def _all_rows(share: _HostGradient | None) -> _HostGradient:
    """Every rank gets the rows in the order of the ranks, so all add them up to the same bits."""
    shares = [each for each in _world().allgather(share) if each is not None]
    return _HostGradient(*map(np.concatenate, zip(*shares, strict=True)))


@contextmanager
def _exchange(call: str, prepare: Callable[[], T], tensors: list[Tensor]) -> Iterator[T]:
    """Run `prepare` here, and enter the block only if every rank is ready for the same exchange."""
    try:
        prepared = prepare()
        layout = tuple(f"{tensor.dtype.name}{list(tensor.shape)}" for tensor in tensors)
    except Exception as failure:
        _roll_call(_Answer(call, failure=repr(failure)))
        _Progress.in_exchange = False
        raise
    if objection := _objection(_roll_call(_Answer(call, layout))):
        _Progress.in_exchange = False
        raise objection
    yield prepared
    _Progress.in_exchange = False


def _roll_call(answer: _Answer) -> list[_Answer]:
    _Progress.in_exchange = True
    return list(_world().allgather(answer))


def _objection(answers: list[_Answer]) -> Exception | None:
    first = answers[0]
    for rank, answer in enumerate(answers):
        if answer.call is None:
            return error(RuntimeError, f"rank {rank} has exited")
        if answer.failure:
            return error(RuntimeError, f"rank {rank} failed with {answer.failure}")
    for rank, answer in enumerate(answers):
        if answer.call != first.call:
            return error(RuntimeError, f"rank {rank} called {answer.call}, rank 0 {first.call}")
        if answer.layout != first.layout:
            found = f"rank {rank} has tensors {list(answer.layout)}"
            return error(ValueError, f"{found}, rank 0 has {list(first.layout)}")
    return None
