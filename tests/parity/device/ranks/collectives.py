"""Collectives, sends and receives on the device, against the same calls on the CPU."""

import gc
import weakref
from datetime import timedelta

import pytest
import torch
import torch.distributed as dist
from torch.distributed import _functional_collectives as functional

import wgtensor as wt
from tests.parity.device.comparison import DEVICE

DTYPES = [
    *(torch.float32, torch.float64, torch.float16, torch.bfloat16, torch.complex64),
    *(torch.complex128, torch.int64, torch.int32, torch.int8, torch.uint8, torch.bool),
]


def only_on(rank, tensors):
    return tensors if dist.get_rank() == rank else None


def exchange(sent, received, source, async_op):
    other = 1 - dist.get_rank()
    sending = dist.isend(sent, other, tag=3)
    if async_op:
        dist.irecv(received, source, tag=3).wait()
    else:
        assert dist.recv(received, source, tag=3) == other
    sending.wait()


def exchange_in_batch(sent, received, async_op):
    other = 1 - dist.get_rank()
    ops = [dist.P2POp(dist.isend, sent, other), dist.P2POp(dist.irecv, received, other)]
    for work in dist.batch_isend_irecv(ops):
        work.wait()


def deal_unevenly(sent, received, async_op):
    rows = 1 + dist.get_rank()  # From each rank.
    splits = [rows, rows], [1, 2]
    return dist.all_to_all_single(received[: 2 * rows], sent[:3], *splits, async_op=async_op)


# Each takes four tensors of the shape [2, 3], and one of [4, 3].
CALLS = {
    "broadcast": lambda a, b, c, d, ab, **how: dist.broadcast(a, 1, **how),
    "all_reduce": lambda a, b, c, d, ab, **how: dist.all_reduce(a, **how),
    "max": lambda a, b, c, d, ab, **how: dist.all_reduce(a, dist.ReduceOp.MAX, **how),
    "all_reduce_coalesced": lambda a, b, c, d, ab, **how: dist.all_reduce_coalesced([a, b], **how),
    "reduce": lambda a, b, c, d, ab, **how: dist.reduce(a if dist.get_rank() else a + a, 1, **how),
    "all_gather": lambda a, b, c, d, ab, **how: dist.all_gather([a, b], c, **how),
    "all_gather_into": lambda a, b, c, d, ab, **how: dist.all_gather_into_tensor(ab, a, **how),
    "all_gather_coalesced": lambda a, b, c, d, ab, **how: dist.all_gather_coalesced(
        [[a], [b]], [c], **how
    ),
    "gather": lambda a, b, c, d, ab, **how: dist.gather(c, only_on(1, [a, b]), 1, **how),
    "scatter": lambda a, b, c, d, ab, **how: dist.scatter(c, only_on(0, [a, b]), 0, **how),
    "reduce_scatter": lambda a, b, c, d, ab, **how: dist.reduce_scatter(c, [a, b], **how),
    "reduce_scatter_from": lambda a, b, c, d, ab, **how: dist.reduce_scatter_tensor(a, ab, **how),
    "all_to_all": lambda a, b, c, d, ab, **how: dist.all_to_all([a, b], [c, d], **how),
    "all_to_all_single": lambda a, b, c, d, ab, **how: dist.all_to_all_single(a, b, **how),
    "uneven_all_to_all": lambda a, b, c, d, ab, **how: deal_unevenly(torch.cat([a, b]), ab, **how),
    "recv": lambda a, b, c, d, ab, **how: exchange(a, b, 1 - dist.get_rank(), **how),
    "recv_from_any": lambda a, b, c, d, ab, **how: exchange(a, b, None, **how),
    "recv_less": lambda a, b, c, d, ab, **how: exchange(a, ab, None, **how),
    "batch": lambda a, b, c, d, ab, **how: exchange_in_batch(a, b, **how),
}


def outcome(call, tensors, async_op):
    """The tensors afterwards, or the type of the error."""
    try:
        if (work := call(*tensors, async_op=async_op)) is not None:
            work.wait()
    except (RuntimeError, ValueError) as problem:
        return type(problem)
    return [x.tolist() for x in tensors]


def samples(rank, dtype):
    values = (torch.arange(36).reshape(12, 3) * (rank + 2)) % 7
    return (values + 1j * values.flip(0) if dtype.is_complex else values).to(dtype)


def parts(whole):
    return whole.split([2, 2, 2, 2, 4])


def check_every_call_in_every_dtype(rank):
    for number, dtype in enumerate(DTYPES):
        for name, call in CALLS.items():
            own = [x.clone() for x in parts(samples(rank, dtype))]
            moved = [x.to(DEVICE) for x in own]
            expected = outcome(call, own, async_op=number % 2)
            assert outcome(call, moved, async_op=number % 2) == expected, (name, dtype)
            if dtype is torch.float32 and name != "all_to_all":  # Only a newer gloo has that.
                assert isinstance(expected, list), name


def check_every_call_on_views_with_gaps(rank):
    for name, call in CALLS.items():
        values = samples(rank, torch.float32)
        base = torch.stack([values.T, -values.T], dim=2).to(DEVICE)
        expected = outcome(call, parts(values), async_op=False)
        assert outcome(call, parts(base[:, :, 0].T), async_op=True) == expected, name
        assert base[:, :, 1].tolist() == (-samples(rank, torch.float32).T).tolist(), name


def check_odd_tensors(rank):
    scalar, empty = torch.tensor(2**40 + rank, device=DEVICE), torch.ones(0, 2, device=DEVICE)
    leaf = torch.full((2,), rank + 1.0, device=DEVICE, requires_grad=True)
    with torch.inference_mode():
        inferred = torch.full((2,), rank + 1.0, device=DEVICE)
    for x in (scalar, empty, leaf, inferred):
        dist.all_reduce(x, async_op=True).get_future().wait()
    assert (scalar.item(), leaf.tolist(), inferred.tolist()) == (2**41 + 1, [3, 3], [3, 3])
    assert leaf.is_leaf

    whole = torch.full((4,), rank + 1, device=DEVICE)
    dist.all_gather_into_tensor(whole, whole[2 * rank : 2 * rank + 2])
    assert whole.tolist() == [1, 1, 2, 2]

    sparse = torch.eye(3)[[0, 1 + rank]].to_sparse().to(DEVICE)
    dist.all_reduce(sparse)
    assert sparse.to_dense().tolist() == [[2, 0, 0], [0, 1, 1]]

    with pytest.raises(RuntimeError, match="single memory location"):
        dist.all_reduce(torch.ones(1, device=DEVICE).expand(3), async_op=True).wait()


def check_only_what_travels_is_copied(rank):
    x, gathered = torch.ones(3, device=DEVICE), torch.ones(6, device=DEVICE)
    for call, reads, uploads in [
        (lambda: dist.broadcast(x, 0), 1 - rank, rank),
        (lambda: dist.reduce(x, 0), 1, 1 - rank),
        (lambda: dist.all_gather_into_tensor(gathered, x), 1, 1),
    ]:
        x.cumsum_(0), gathered.cumsum_(0)
        before = wt.counters()
        call()
        after = wt.counters()
        assert after.readbacks - before.readbacks == reads
        assert after.uploads - before.uploads == uploads


def check_async_work_waits_for_nobody(rank):
    x = torch.tensor([rank + 1.0], device=DEVICE)
    if rank == 1:  # It joins in only when rank 0 has gone past the call.
        dist.recv(torch.zeros(1), 0)
    work = dist.all_reduce(x, async_op=True)
    if rank == 0:
        assert not work.is_completed()
        with pytest.raises(RuntimeError, match="timed out"):
            work.wait(timedelta(milliseconds=1))
        dist.send(torch.zeros(1), 1)
    while not work.is_completed():
        pass
    assert x.item() == 3
    assert work.get_future().wait()[0] is work.result()[0] is x

    dist.all_reduce(x, async_op=True)
    dist.barrier()  # As on the CPU, this finishes the work before it.
    assert x.item() == 6


def check_finished_work_holds_no_tensor(rank):
    x = torch.ones(3, device=DEVICE)
    dist.all_reduce(x)
    storage = weakref.ref(x.untyped_storage())
    del x
    gc.collect()
    assert storage() is None


def check_objects_barriers_and_subgroups(rank):
    gathered = [None, None]
    dist.all_gather_object(gathered, {"x": torch.tensor([rank], device=DEVICE)})
    assert [(each["x"].item(), each["x"].device.type) for each in gathered] == [
        (0, DEVICE),
        (1, DEVICE),
    ]
    dist.gather_object(rank, only_on(0, gathered))
    dist.broadcast_object_list(gathered, device=torch.device(DEVICE, rank))
    assert gathered == [0, 1]
    dist.scatter_object_list(mine := [None], only_on(0, ["a", "b"]))
    assert mine == ["ab"[rank]]
    if rank:
        dist.recv_object_list(mine, 0, device=torch.device(DEVICE))
    else:
        dist.send_object_list(mine, 1, device=torch.device(DEVICE))
    assert mine == ["a"]

    both, second = dist.new_group(backend="gloo"), dist.new_group([1])
    dist.barrier(device_ids=[rank])
    dist.barrier(both, async_op=True).wait()
    dist.monitored_barrier(both)
    x = torch.tensor([rank + 1], device=DEVICE)
    if rank == 1:  # It is rank 0 of that group.
        dist.broadcast(x, 1, second)
        dist.all_reduce(x, group=second)
    dist.all_reduce(x, dist.ReduceOp.PRODUCT, both)
    assert x.item() == 2


def check_functional_collectives(rank):
    x, world = torch.tensor([rank + 1.0, 5], device=DEVICE), dist.group.WORLD
    assert (functional.all_reduce(x, "sum", world) + 1).tolist() == [4, 11]
    assert functional.all_gather_tensor(x, 0, world).tolist() == [1, 5, 2, 5]
    assert functional.reduce_scatter_tensor(x, "sum", 0, world).tolist() == [[3], [10]][rank]


def check_a_rank_may_name_only_its_own_device(rank):
    torch.accelerator.set_device_index(rank)
    with torch.accelerator.device_index(rank):
        made = [torch.ones(2, device=f"{DEVICE}:{rank}"), torch.ones(2).to(rank)]
    assert [x.device for x in made] == [torch.device(DEVICE, 0)] * 2
    for name in (torch.accelerator.set_device_index, torch.ones(2).to):
        with pytest.raises(RuntimeError, match=f"no device webgpu:{rank + 1}.*torchrun"):
            name(rank + 1)
