"""accelerate on two ranks, against one process on the CPU that takes the whole batch."""

import os
from unittest import mock

import pytest
import torch
from accelerate import Accelerator, FullyShardedDataParallelPlugin, ParallelismConfig
from torch.utils.data import DataLoader

from tests.parity.device.comparison import DEVICE
from tests.parity.device.ranks.training import assert_same_state, perceptron, train


def check_accelerate_shares_out_the_batches(rank):
    accelerator = Accelerator()
    assert (accelerator.device.type, accelerator.process_index) == (DEVICE, rank)
    torch.manual_seed(0)
    alone, own, rows = perceptron(), perceptron(), torch.randn(16, 4)
    own.load_state_dict(alone.state_dict())
    ranks, loader = accelerator.prepare(own, DataLoader(rows, batch_size=4))
    train(alone, rows.split(8))
    train(ranks, loader)
    assert_same_state(ranks, alone)
    gathered = torch.cat([accelerator.gather_for_metrics(x) for x in loader])
    assert gathered.tolist() == rows.tolist()

    frozen = perceptron().requires_grad_(False)  # Such as a teacher, which DDP would refuse.
    assert accelerator.prepare(frozen) is frozen


def check_accelerate_refuses_to_shard(rank):
    for options in (
        lambda: {"fsdp_plugin": FullyShardedDataParallelPlugin(fsdp_version=2)},
        lambda: {"parallelism_config": ParallelismConfig(dp_shard_size=2)},
    ):
        # accelerate keeps these options in the environment.
        with mock.patch.dict(os.environ), pytest.raises(NotImplementedError, match="no FSDP"):
            Accelerator(**options())
