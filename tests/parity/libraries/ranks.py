"""transformers' `Trainer` on two ranks. This file is also the program that they run."""

import os
from pathlib import Path

import torch
import torch.distributed as dist

from tests.parity.device.comparison import DEVICE
from tests.parity.device.ranks.launching import torchrun
from tests.parity.libraries import tiny

FOLDER = Path()


def test_trainer_on_two_ranks(tmp_path):
    status, errors = torchrun("tests.parity.libraries.ranks", tmp_path)
    assert status == 0, errors
    assert len(list(tmp_path.glob("passed*"))) == 2


def matches_one_process():
    """Every batch holds all the rows, so their order does not matter."""
    alone = tiny.llama()
    options = {"optim": "sgd", "lr_scheduler_type": "constant", "max_grad_norm": 0}
    trainer = tiny.trainer(tiny.llama(), DEVICE, FOLDER, gradient_accumulation_steps=2, **options)
    trainer.train()
    assert trainer.args.world_size == 2 and tiny.devices_of(trainer.model) == {DEVICE}
    optimizer = torch.optim.SGD(alone.parameters(), trainer.args.learning_rate)
    for _ in range(trainer.args.max_steps):
        optimizer.zero_grad()
        alone(tiny.TOKENS, labels=tiny.TOKENS).loss.backward()
        optimizer.step()
    for found, expected in zip(trainer.model.parameters(), alone.parameters(), strict=True):
        torch.testing.assert_close(found.cpu(), expected, atol=1e-6, rtol=0)
    logits = torch.from_numpy(trainer.predict(tiny.ROWS[:5]).predictions)
    torch.testing.assert_close(logits, alone(tiny.TOKENS[:5]).logits)


def resumes_on_the_same_bits():
    def weights(resume_from, **options):
        model = tiny.llama(attention_dropout=0.5)
        tiny.trainer(model, DEVICE, FOLDER, max_steps=4, fp16=True, **options).train(resume_from)
        return list(model.parameters())

    whole = weights(None, save_strategy="steps", save_steps=1)
    assert all(map(torch.equal, weights(str(FOLDER / DEVICE / "checkpoint-1")), whole))


if __name__ == "__main__":
    matches_one_process()
    resumes_on_the_same_bits()
    Path(f"passed{os.environ['RANK']}").touch()
    dist.destroy_process_group()
