"""Rank 1 is killed between two steps. Rank 0 writes down the errors that it gets."""

import json
import os
import signal
from pathlib import Path

import torch
import torch.distributed as dist

import wgtensor.torch  # noqa: F401


def error_of(call):
    try:
        call()
    except RuntimeError as problem:
        return str(problem)


def main():
    # The launcher would otherwise end this rank, whether or not it hung.
    signal.signal(signal.SIGTERM, signal.SIG_IGN)
    dist.init_process_group()
    model = torch.nn.parallel.DistributedDataParallel(torch.nn.Linear(2, 2).to("webgpu"))
    x = torch.ones(2, 2, device="webgpu")
    for _ in range(2):  # DDP settles its buckets in the second step.
        model(x).sum().backward()
    dist.barrier()
    if dist.get_rank() == 1:
        os.kill(os.getpid(), signal.SIGKILL)
    calls = [
        lambda: model(x).sum().backward(),
        lambda: dist.all_reduce(x),
        lambda: dist.broadcast(x, 1, async_op=True).wait(),
        lambda: dist.all_reduce(x, async_op=True).get_future().wait(),
        lambda: dist.recv(x, 1),
    ]
    Path("errors.json").write_text(json.dumps([error_of(call) for call in calls]))


if __name__ == "__main__":
    main()
