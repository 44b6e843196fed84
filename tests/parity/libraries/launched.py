"""`Trainer` under `torchrun`. `make libraries` runs this, and each rank runs it as a script."""

import subprocess
import sys
from pathlib import Path

import pytest
import torch

from tests.parity.device.comparison import DEVICE, assert_same
from tests.parity.libraries import tiny


def run(device, folder, batch_size):
    """Each step takes all the rows, so their order does not matter."""
    trainer = tiny.trainer(tiny.llama(), device, folder, per_device_train_batch_size=batch_size)
    trainer.train()
    assert tiny.devices_of(trainer.model) == {device}
    assert trainer.args.world_size * batch_size == len(tiny.ROWS)
    loss = torch.tensor(trainer.evaluate()["eval_loss"])
    return loss, [x.detach().cpu() for x in trainer.model.parameters()]


@pytest.mark.filterwarnings("ignore")
def test_two_ranks_match_one_process_on_the_whole_batch(tmp_path):
    launcher = [sys.executable, "-m", "torch.distributed.run", "--nproc-per-node=2"]
    local = ["--rdzv-backend=c10d", "--rdzv-endpoint=127.0.0.1:0", "--local-addr=127.0.0.1"]
    command = [*launcher, *local, "-m", "tests.parity.libraries.launched", tmp_path]
    root = Path(__file__).parents[3]
    done = subprocess.run(command, capture_output=True, text=True, timeout=600, cwd=root)
    assert done.returncode == 0, done.stderr
    expected = run("cpu", tmp_path, 8)
    for rank in range(2):
        assert_same(torch.load(tmp_path / f"{rank}.pt"), expected)


if __name__ == "__main__":
    folder = Path(sys.argv[1])
    torch.save(run(DEVICE, folder, 4), folder / f"{torch.distributed.get_rank()}.pt")
    torch.distributed.destroy_process_group()
