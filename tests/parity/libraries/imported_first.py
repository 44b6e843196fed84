"""The libraries are imported before the device, in a process of their own."""

import subprocess
import sys
from pathlib import Path

PROGRAM = """
import sys, warnings
from pathlib import Path

import pytorch_lightning, torch
from diffusers import DDPMPipeline, DDPMScheduler
from lightning import Fabric
from peft import LoraConfig, PeftModel, get_peft_model
from transformers import Trainer, pipeline

warnings.filterwarnings("error", "wgtensor.torch does not fit")
assert "wgtensor" not in sys.modules
from tests.parity.libraries import tiny

folder = Path(sys.argv[1])
model = get_peft_model(tiny.llama(), LoraConfig(task_type="CAUSAL_LM"))
tiny.trainer(model, "webgpu", folder, bf16=True).train()
model.save_pretrained(folder)
DDPMPipeline(tiny.unet(), DDPMScheduler()).save_pretrained(folder)
devices = [
    model.device,
    PeftModel.from_pretrained(tiny.llama().to("webgpu"), folder).device,
    pipeline("text-generation", tiny.llama(), tokenizer=tiny.tokenizer()).device,
    DDPMPipeline.from_pretrained(folder, device_map="webgpu").device,
    Fabric().device,
    pytorch_lightning.Trainer(logger=False).strategy.root_device,
]
assert {x.type for x in devices} == {"webgpu"}, devices
"""


def test_each_still_takes_the_device(tmp_path):
    command, root = [sys.executable, "-c", PROGRAM, tmp_path], Path(__file__).parents[3]
    done = subprocess.run(command, capture_output=True, text=True, timeout=600, cwd=root)
    assert done.returncode == 0, done.stderr
