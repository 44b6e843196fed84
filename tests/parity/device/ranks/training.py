"""DDP on the device, against one process on the CPU that takes the whole batch."""

from contextlib import nullcontext

import torch
from torch import nn
from torch.distributed.algorithms.ddp_comm_hooks.default_hooks import fp16_compress_hook
from torch.nn.parallel import DistributedDataParallel

import wgtensor as wt
from tests.parity.device.comparison import DEVICE


def perceptron():
    return nn.Sequential(nn.Linear(4, 4), nn.Tanh(), nn.Linear(4, 4))


def pair(build, rank, **options):
    """The one process's model, and the ranks'. DDP must give rank 1 the weights of rank 0."""
    torch.manual_seed(rank)
    own = nn.SyncBatchNorm.convert_sync_batchnorm(build()).to(f"{DEVICE}:{rank}")
    torch.manual_seed(0)
    return build(), DistributedDataParallel(own, **options)


def train(model, batches, loss_of=lambda model, x: model(x).square().mean(), wrap=lambda f: f):
    optimizer = torch.optim.SGD(model.parameters(), lr=0.1)

    @wrap
    def step(batch):
        optimizer.zero_grad()
        loss_of(model, batch).backward()
        optimizer.step()

    for batch in batches:
        step(batch)


def assert_same_state(ranks, alone, tolerance=1e-6):
    state = {name: x.cpu() for name, x in ranks.module.state_dict().items()}
    torch.testing.assert_close(state, dict(alone.state_dict()), atol=tolerance, rtol=0)


def share(batches, rank):
    return batches.chunk(2, dim=1)[rank].to(DEVICE)


def check_ddp_matches_one_process(rank):
    for options in [
        {"device_ids": [rank], "output_device": rank},
        {"bucket_cap_mb": 1e-5},  # A bucket for each parameter.
        {"gradient_as_bucket_view": True},
        {"static_graph": True},
    ]:
        alone, ranks = pair(perceptron, rank, **options)
        batches = torch.randn(3, 8, 4)
        train(alone, batches)
        train(ranks, share(batches, rank))
        assert_same_state(ranks, alone)


def check_compiled_ddp(rank):
    for compile_model, compile_step in [(torch.compile, lambda f: f), (lambda m: m, wt.compile)]:
        alone, ranks = pair(perceptron, rank)
        batches = torch.randn(3, 8, 4)
        train(alone, batches)
        train(compile_model(ranks), share(batches, rank), wrap=compile_step)
        assert_same_state(ranks, alone)


def check_no_sync_accumulates(rank):
    alone, ranks = pair(perceptron, rank, gradient_as_bucket_view=True)
    batches = torch.randn(4, 8, 4)
    for step, (whole, own) in enumerate(zip(batches, share(batches, rank))):
        alone(whole).square().mean().backward()
        with nullcontext() if step % 2 else ranks.no_sync():
            ranks(own).square().mean().backward()
    for found, expected in zip(ranks.parameters(), alone.parameters()):
        torch.testing.assert_close(found.grad.cpu(), expected.grad)


def check_a_hook_compresses_gradients(rank):
    alone, ranks = pair(perceptron, rank)
    ranks.register_comm_hook(None, fp16_compress_hook)
    batches = torch.randn(2, 8, 4)
    train(alone, batches)
    train(ranks, share(batches, rank))
    assert_same_state(ranks, alone, tolerance=1e-4)  # A tenth of float16's step, by the rate.


class Branches(nn.ModuleList):
    def __init__(self):
        super().__init__([nn.Linear(4, 4) for _ in range(3)])

    def forward(self, x, branch):
        return self[branch](x).square().mean()


def check_unused_parameters(rank):
    alone, ranks = pair(Branches, rank, find_unused_parameters=True)
    batches = torch.randn(2, 8, 4)
    train(alone, batches, lambda model, x: (model(x[:4], 0) + model(x[4:], 1)) / 2)
    train(ranks, share(batches, rank), lambda model, x: model(x, rank))
    assert_same_state(ranks, alone)
    assert ranks.module[2].weight.grad is None


def check_sparse_embeddings(rank):
    alone, ranks = pair(lambda: nn.Sequential(nn.Embedding(9, 4, sparse=True), perceptron()), rank)
    batches = torch.randint(9, (2, 8))
    train(alone, batches)
    train(ranks, share(batches, rank))
    assert_same_state(ranks, alone)
    assert ranks.module[0].weight.grad.is_sparse


def check_buffers_follow_rank_0(rank):
    ranks = DistributedDataParallel(nn.BatchNorm1d(4).to(DEVICE))
    ranks.module.running_mean.fill_(rank + 1)
    ranks.module.num_batches_tracked.fill_(2**40 + rank)
    ranks.eval()(torch.ones(2, 4, device=DEVICE))
    assert ranks.module.running_mean.tolist() == [1] * 4
    assert ranks.module.num_batches_tracked.item() == 2**40


def check_sync_batch_norm(rank):
    def build():
        layers = nn.BatchNorm2d(4), nn.Linear(4, 4), nn.Tanh(), nn.BatchNorm2d(4, affine=False)
        return nn.Sequential(*layers)

    for first in (3, 0):  # How many of the 8 samples rank 0 has.
        alone, ranks = pair(build, rank)
        batches = torch.randn(2, 8, 4, 2, 4) + torch.arange(8).reshape(8, 1, 1, 1) / 4
        own = batches.split([first, 8 - first], dim=1)[rank].to(DEVICE)
        train(alone, batches, lambda model, x: model(x).sin().sum() / 64)
        train(ranks, own, lambda model, x: model(x).sin().sum() / 32)
        assert_same_state(ranks, alone)


def check_join_takes_uneven_inputs(rank):
    alone, ranks = pair(perceptron, rank)
    batches = torch.randn(2, 8, 4)
    train(alone, [batches[0], batches[1, 4:]])
    with ranks.join(divide_by_initial_world_size=False):
        train(ranks, share(batches, rank)[: 1 + rank])
    assert_same_state(ranks, alone)
