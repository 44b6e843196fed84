"""The LoRA demo, on a tiny model."""

import peft
import pytest
import torch

import lora_finetune
from tests.parity.device.comparison import DEVICE
from tests.parity.libraries import tiny

pytestmark = pytest.mark.filterwarnings("ignore")


def test_help(capsys):
    with pytest.raises(SystemExit, match="0"):
        lora_finetune.main(["--help"])
    assert "--seed" in capsys.readouterr().out


def test_it_trains_on_the_device_and_saves_the_adapter(tmp_path):
    tiny.model("BertModel", **tiny.ENCODER, **tiny.SPECIAL).save_pretrained(tmp_path)
    tiny.tokenizer().save_pretrained(tmp_path)
    out = str(tmp_path / "adapter")
    trainer = lora_finetune.main(["--model", str(tmp_path), "--out", out, "--epochs", "0.05"])
    assert tiny.devices_of(trainer.model) == {DEVICE}
    saved, trained = peft.load_peft_weights(out), peft.get_peft_model_state_dict(trainer.model)
    assert all(torch.equal(saved[name], x) for name, x in trained.items())
    assert [bool(x.any()) for name, x in saved.items() if "lora_B" in name] == [True, True]
