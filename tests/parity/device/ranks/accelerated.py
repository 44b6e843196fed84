"""accelerate on two ranks, against one process on the CPU that takes the whole batch."""

import torch
from accelerate import Accelerator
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
