"""Distributed checkpoints of tensors on the device, and the ways to start a process group."""

import copy

import torch
import torch.distributed as dist
import torch.distributed.checkpoint as dcp
from torch.distributed.checkpoint.state_dict import get_state_dict, set_state_dict
from torch.distributed.fsdp import fully_shard

from tests.parity.device.comparison import DEVICE
from tests.parity.device.ranks.training import pair, perceptron, share, train


def trained(rank, steps):
    model = pair(perceptron, rank)[1]
    optimizer = torch.optim.Adam(model.parameters())
    for _ in range(steps):
        model(torch.full((4, 4), rank + 1.0, device=DEVICE)).square().mean().backward()
        optimizer.step()
    return model, optimizer


def state_of(model, optimizer):
    return dict(zip(["model", "optimizer"], get_state_dict(model, optimizer)))


def check_a_checkpoint_restores_a_model_and_its_optimizer(rank):
    saved, resumed = trained(rank, 2), trained(rank, 1)
    dcp.save(state_of(*saved), checkpoint_id="training")
    dcp.load(state := state_of(*resumed), checkpoint_id="training")
    set_state_dict(*resumed, model_state_dict=state["model"], optim_state_dict=state["optimizer"])
    for found, expected in [
        (resumed[0].state_dict(), saved[0].state_dict()),
        (resumed[1].state_dict()["state"], saved[1].state_dict()["state"]),
    ]:
        torch.testing.assert_close(found, expected, atol=0, rtol=0)


def check_a_sharded_model_trains_and_its_checkpoint_loads_whole(rank):
    torch.manual_seed(0)
    alone, batches = perceptron(), torch.randn(2, 8, 4)
    sharded = fully_shard(copy.deepcopy(alone).to(DEVICE))
    train(alone, batches)
    train(sharded, share(batches, rank))
    dcp.save(sharded.state_dict(), checkpoint_id="sharded")
    dcp.load(whole := dict(perceptron().state_dict()), checkpoint_id="sharded")
    torch.testing.assert_close(whole, dict(alone.state_dict()), atol=1e-6, rtol=0)


def round_trips(name):
    whole = torch.arange(12.0).reshape(3, 4)
    expected = {"view": whole.T[1:], "long": whole.long() + 2**40, "half": whole.bfloat16()}
    for save in (dcp.save, dcp.async_save):
        state = {key: x.to(DEVICE) for key, x in expected.items()}
        state["view"] = whole.to(DEVICE).T[1:]
        saving = save(state, checkpoint_id=f"{name}-{save.__name__}")
        for x in state.values():  # Training goes on while the files are written.
            x.zero_()
        if save is dcp.async_save:
            saving.result()
        dcp.load(state, checkpoint_id=f"{name}-{save.__name__}")
        assert all(x.device.type == DEVICE for x in state.values())
        torch.testing.assert_close(state, expected, atol=0, rtol=0, check_device=False)


def check_checkpoints_with_a_group_and_without(rank):
    round_trips("together")
    dist.destroy_process_group()
    round_trips(f"alone{rank}")
    start("after-checkpoints", rank)


def start(name, rank, **options):
    dist.init_process_group(
        store=dist.FileStore(f"{name}.store", 2), rank=rank, world_size=2, **options
    )


def check_each_way_to_name_the_backend(rank):
    for number, options in enumerate(
        [
            {"backend": dist.get_default_backend_for_device(DEVICE)},
            {"backend": f"{DEVICE}:gloo"},
            {"backend": "cpu:gloo"},
            {"device_id": rank},
            {"backend": "gloo", "device_id": torch.device(DEVICE, rank)},
        ]
    ):
        dist.destroy_process_group()
        start(f"way{number}", rank, **options)
        for device in (DEVICE, "cpu"):
            dist.all_reduce(x := torch.tensor([rank + 1], device=device), group=dist.new_group())
            assert x.item() == 3, options
        dist.barrier()
