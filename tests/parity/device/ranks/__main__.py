"""Run every check on this rank, and write a report in the working directory."""

import json
import os
from datetime import timedelta
from pathlib import Path

import torch
import torch.distributed as dist
import torch.distributed.checkpoint as dcp

RANK = int(os.environ["RANK"])
TIMEOUT = timedelta(seconds=120)


def cpu_program(backend, name):
    """All that a program on the CPU sees of a process group, as lists and strings."""
    store = dist.FileStore(f"{name}.store", 2)
    dist.init_process_group(backend, store=store, rank=RANK, world_size=2, timeout=TIMEOUT)
    torch.manual_seed(RANK)
    model = torch.nn.parallel.DistributedDataParallel(torch.nn.Linear(3, 2))
    model(torch.randn(4, 3)).square().sum().backward()
    work = dist.all_reduce(total := torch.tensor([RANK + 1]), async_op=True)
    seen = [dist.get_backend(), type(dist.group.WORLD).__name__, work.wait(), work.is_completed()]
    dist.barrier(device_ids=[RANK])
    dcp.save(model.state_dict(), checkpoint_id=name)
    loaded = {key: torch.zeros_like(x) for key, x in model.state_dict().items()}
    dcp.load(loaded, checkpoint_id=name)
    seen += [x.tolist() for x in (total, model.module.weight.grad, *loaded.values())]
    del model  # PyTorch can deadlock if a DDP model is its group's last owner.
    dist.destroy_process_group()
    return seen


def main():
    backends = [None, "gloo"]
    report = {"before": [cpu_program(each, f"before-{each}") for each in backends]}
    import wgtensor.torch

    report["after"] = [cpu_program(each, f"after-{each}") for each in backends]
    report["opened_device"] = wgtensor.gpu.device.is_open()

    from tests.parity.device.ranks.checks import CHECKS

    dist.init_process_group(timeout=TIMEOUT)
    for check in CHECKS:
        check(RANK)
        report.setdefault("passed", []).append(check.__name__)
    dist.destroy_process_group()
    Path(f"rank{RANK}.json").write_text(json.dumps(report))


if __name__ == "__main__":
    main()
