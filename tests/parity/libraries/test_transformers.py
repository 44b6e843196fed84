"""`Trainer`, `pipeline`, `device_map` and PEFT use the device, unless asked for the CPU."""

import peft
import pytest
import torch
import transformers

import wgtensor as wt
from tests.parity.device.comparison import DEVICE, assert_same
from tests.parity.libraries import tiny

pytestmark = pytest.mark.filterwarnings("ignore")


@pytest.fixture(scope="module")
def saved(tmp_path_factory):
    folder = tmp_path_factory.mktemp("llama")
    tiny.llama().save_pretrained(folder)
    tiny.tokenizer().save_pretrained(folder)
    return folder


def logits(model):
    return model(tiny.TOKENS[:2].to(model.device)).logits


def test_trainer_trains_evaluates_and_predicts(tmp_path):
    def job(device):
        trainer = tiny.trainer(tiny.llama(), device, tmp_path, gradient_accumulation_steps=2)
        assert trainer.args.n_gpu == (device == DEVICE)
        losses = [trainer.train().training_loss, trainer.evaluate()["eval_loss"]]
        found = losses, trainer.predict(tiny.ROWS[:2]).predictions
        return [torch.tensor(x, device=device) for x in found], list(trainer.model.parameters())

    tiny.assert_job_matches(job)


@pytest.mark.parametrize(("option", "dtype"), [("bf16", torch.bfloat16), ("fp16", torch.float16)])
def test_trainer_in_mixed_precision(option, dtype, tmp_path):
    reference = tiny.trainer(tiny.llama(), "cpu", tmp_path, learning_rate=0.05)
    before = reference.evaluate()["eval_loss"]
    reference.train()
    gain = before - reference.evaluate()["eval_loss"]

    trainer = tiny.trainer(tiny.llama(), DEVICE, tmp_path, learning_rate=0.05, **{option: True})
    seen = set()
    trainer.model.lm_head.register_forward_hook(lambda *x: seen.add((x[2].device.type, x[2].dtype)))
    trainer.train()
    assert before - trainer.evaluate()["eval_loss"] == pytest.approx(gain, rel=0.05)
    assert seen == {(DEVICE, dtype)}


class _Stop(transformers.TrainerCallback):
    def on_save(self, args, state, control, **kwargs):
        control.should_training_stop = True


@pytest.mark.parametrize("options", [{}, {"fp16": True}], ids=["fp32", "fp16"])
def test_a_resumed_run_with_dropout_ends_on_the_same_bits(options, tmp_path):
    """It stops within the first epoch, and ends in the second."""

    def new_trainer(**more):
        model = tiny.llama(attention_dropout=0.5)
        return tiny.trainer(model, DEVICE, tmp_path, max_steps=5, **options, **more)

    def resumed():
        trainer = new_trainer()
        trainer.train(resume_from_checkpoint=True)
        return list(trainer.model.parameters())

    whole = new_trainer()
    whole.train()
    stopped = new_trainer(save_strategy="steps", save_steps=2)
    stopped.add_callback(_Stop())
    assert stopped.train().global_step == 2
    assert tiny.devices_of(whole.model) == {DEVICE}
    assert all(map(torch.equal, resumed(), whole.model.parameters()))

    (state,) = tmp_path.rglob("rng_state_webgpu_*")
    state.unlink()  # As in a checkpoint from another device. It shows that the dropout counts.
    assert not all(map(torch.equal, resumed(), whole.model.parameters()))


def test_each_trainer_has_its_own_arguments_device_whichever_were_made_last(tmp_path):
    made = {device: tiny.arguments(device, tmp_path, max_steps=1) for device in (DEVICE, "cpu")}
    for device, arguments in made.items():
        trainer = transformers.Trainer(tiny.llama(), arguments, train_dataset=tiny.ROWS)
        trainer.train()
        assert tiny.devices_of(trainer.model) == {device}


def test_use_cpu_takes_no_memory_on_the_device(tmp_path):
    wt.memory.reset_peak()
    before = wt.memory.stats().peak_bytes
    options = {"bf16": True, "save_strategy": "steps", "save_steps": 2}
    trainer = tiny.trainer(tiny.llama(), "cpu", tmp_path, **options)
    trainer.train()
    assert tiny.devices_of(trainer.model) == {"cpu"} and not list(tmp_path.rglob("*webgpu*"))
    assert wt.memory.stats().peak_bytes == before


@pytest.mark.parametrize("device_map", [DEVICE, "auto", 0, {"": "webgpu:0"}], ids=str)
def test_device_map(device_map, saved):
    model = transformers.AutoModelForCausalLM.from_pretrained(saved, device_map=device_map)
    assert tiny.devices_of(model) == {DEVICE}
    assert_same(logits(model.train()), logits(tiny.llama()))


def test_a_model_that_was_loaded_on_the_cpu_changes_its_mode_on_the_device(saved):
    model = transformers.AutoModelForCausalLM.from_pretrained(saved)
    assert tiny.devices_of(model) == {"cpu"}
    assert_same(logits(model.to(DEVICE).train()), logits(tiny.llama()))


@pytest.mark.parametrize(
    ("options", "device"),
    [
        ({}, DEVICE),
        ({"device": 0}, DEVICE),
        ({"device": DEVICE}, DEVICE),
        ({"device_map": "auto"}, DEVICE),
        ({"device_map": {"model": 0, "lm_head": "cpu"}}, DEVICE),
        ({"device": "cpu"}, "cpu"),
        ({"device": -1}, "cpu"),
        ({"device_map": "cpu"}, "cpu"),
    ],
    ids=str,
)
def test_pipeline(options, device, saved):
    pipeline = transformers.pipeline("text-generation", str(saved), **options)
    assert pipeline.device.type == pipeline.model.device.type == device
    settings = {"max_new_tokens": 2, "do_sample": False}
    found = pipeline("a b c", return_tensors=True, **settings)[0]["generated_token_ids"]
    assert [found] == tiny.llama().generate(torch.tensor([[3, 4, 5]]), **settings).tolist()


def test_a_pipeline_leaves_a_model_on_the_device_and_refuses_a_second_device():
    parts = {"model": tiny.llama().to(DEVICE), "tokenizer": tiny.tokenizer()}
    assert transformers.pipeline("text-generation", **parts).model.device.type == DEVICE
    with pytest.raises(RuntimeError, match="no device webgpu:1"):
        transformers.pipeline("text-generation", **parts, device=1)


def test_an_adapter_is_trained_saved_loaded_and_merged(tmp_path):
    def job(device):
        model = peft.get_peft_model(tiny.llama(), peft.LoraConfig(task_type="CAUSAL_LM", r=2))
        tiny.trainer(model, device, tmp_path).train()
        model.save_pretrained(tmp_path / "adapter")
        loaded = peft.PeftModel.from_pretrained(tiny.llama().to(device), tmp_path / "adapter")
        assert torch.equal(logits(loaded), logits(model))
        assert not torch.equal(logits(loaded), logits(tiny.llama().to(device)))
        return logits(loaded), logits(loaded.merge_and_unload())

    tiny.assert_job_matches(job)


@pytest.mark.parametrize("device", ["cpu", DEVICE])
def test_peft_takes_the_device_only_once_it_is_open(device, tmp_path, monkeypatch):
    monkeypatch.setattr("wgtensor.torch.libraries.peft.is_open", lambda: device == DEVICE)
    peft.get_peft_model(tiny.llama(), peft.LoraConfig()).save_pretrained(tmp_path)
    assert {x.device.type for x in peft.load_peft_weights(tmp_path).values()} == {device}


def test_an_adapter_for_a_model_on_the_cpu_never_visits_the_device(tmp_path):
    model = peft.get_peft_model(tiny.llama(), peft.LoraConfig(init_lora_weights=False))
    model.save_pretrained(tmp_path)
    wt.memory.reset_peak()
    before = wt.memory.stats().peak_bytes
    assert torch.equal(
        logits(peft.PeftModel.from_pretrained(tiny.llama(), tmp_path)), logits(model)
    )
    assert wt.memory.stats().peak_bytes == before
