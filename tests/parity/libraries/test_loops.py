"""Training loops of accelerate and Lightning use the device, unless they are asked for the CPU."""

import accelerate
import lightning
import pytest
import torch

from tests.parity.device.comparison import DEVICE
from tests.parity.libraries import tiny

pytestmark = pytest.mark.filterwarnings("ignore")

QUIET = {"logger": False, "enable_progress_bar": False, "enable_model_summary": False}
MIXED = [("bf16-mixed", torch.bfloat16), ("16-mixed", torch.float16)]


class Regression(lightning.LightningModule):
    def __init__(self):
        super().__init__()
        self.layer, self.seen = torch.nn.Linear(3, 3), set()

    def forward(self, x):
        y = self.layer(x)
        self.seen.add((y.device.type, y.dtype))
        return torch.nn.functional.mse_loss(y, x)

    def training_step(self, batch):
        return self(batch)

    def on_train_end(self):  # Lightning then moves the module back to the CPU.
        self.final = [x.detach().clone() for x in self.parameters()]

    def configure_optimizers(self):
        return torch.optim.SGD(self.parameters(), 0.1)


def batches():
    return torch.utils.data.DataLoader(tiny.noise(8, 3) / 8, 2)


def fitted(**options):
    model = Regression()
    lightning.Trainer(max_epochs=1, enable_checkpointing=False, **QUIET, **options).fit(
        model, batches()
    )
    return model


def test_accelerate():
    def job(device):
        accelerate.state.AcceleratorState._reset_state(reset_partial_state=True)
        accelerator = accelerate.Accelerator(cpu=device == "cpu", gradient_accumulation_steps=2)
        model = Regression()
        model, optimizer, loader = accelerator.prepare(
            model, model.configure_optimizers(), batches()
        )
        for batch in loader:
            with accelerator.accumulate(model):
                accelerator.backward(model(batch))
                accelerator.clip_grad_norm_(model.parameters(), 0.1)
                optimizer.step()
                optimizer.zero_grad()
        return list(model.parameters()), accelerator.gather_for_metrics(batch)

    tiny.assert_job_matches(job)


@pytest.mark.parametrize("name", [DEVICE, "auto", "gpu"])
def test_lightning(name):
    tiny.assert_job_matches(lambda x: fitted(accelerator=name if x == DEVICE else x).final)


@pytest.mark.parametrize(("precision", "dtype"), MIXED)
def test_lightning_in_mixed_precision(precision, dtype):
    assert fitted(precision=precision).seen == {(DEVICE, dtype)}
    tiny.assert_job_matches(
        lambda x: fitted(accelerator=x, precision=precision if x == DEVICE else 32).final, 2e-2
    )


@pytest.mark.parametrize(("precision", "dtype"), [("32-true", torch.float32), *MIXED])
def test_fabric(precision, dtype):
    def job(device):
        options = {"precision": precision} if device == DEVICE else {"accelerator": device}
        fabric, module = lightning.Fabric(**options), Regression()
        model, optimizer = fabric.setup(module, module.configure_optimizers())
        for batch in fabric.setup_dataloaders(batches()):
            optimizer.zero_grad()
            fabric.backward(model(batch))
            optimizer.step()
        assert module.seen == {(device, dtype if device == DEVICE else torch.float32)}
        return list(model.parameters())

    tiny.assert_job_matches(job, None if dtype == torch.float32 else 2e-2)


def test_lightning_refuses_what_would_not_run_on_the_device():
    with pytest.raises(ValueError, match="one webgpu device, not devices=2"):
        lightning.Trainer(devices=2)
    for kind in (lightning.Trainer, lightning.Fabric):
        with pytest.raises(ValueError, match="one webgpu process, and no DDPStrategy"):
            kind(strategy="ddp")
    with pytest.raises(ValueError, match="the strategy's device is cpu"):
        fitted(accelerator=DEVICE, strategy=lightning.pytorch.strategies.SingleDeviceStrategy())
    assert lightning.Trainer(accelerator="cpu", devices=2).num_devices == 2


def test_lightning_isolates_the_devices_random_numbers():
    with lightning.pytorch.utilities.seed.isolate_rng():
        inside = torch.rand(3, device=DEVICE)
    assert torch.equal(torch.rand(3, device=DEVICE), inside)
