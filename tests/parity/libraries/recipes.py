"""Twenty jobs that the libraries' manuals describe. `make libraries` runs them all."""

import copy

import accelerate
import diffusers
import lightning
import numpy as np
import peft
import pytest
import timm.data.loader
import timm.loss
import timm.optim
import timm.utils
import torch
import torchmetrics
import transformers
from PIL import Image
from torchvision import tv_tensors
from torchvision.transforms import v2

import wgtensor as wt
from tests.parity.device.comparison import DEVICE, assert_same, without_dropout
from tests.parity.libraries import tiny
from tests.parity.libraries.test_loops import QUIET, Regression, batches

pytestmark = pytest.mark.filterwarnings("ignore")

PIXELS = (tiny.noise(2, 3, 16, 16).sigmoid() * 255).to(torch.uint8)
GREEDY = {"max_new_tokens": 4, "min_new_tokens": 4, "do_sample": False}


def assert_on_device_as_on_cpu(job, tolerance=None):
    """For a job that brings its results to the host, and checks the model's place itself."""
    found, expected = (torch.as_tensor(np.array(job(x))) for x in (DEVICE, "cpu"))
    assert_same(found.float(), expected.float(), tolerance)


def test_translation_with_beams_label_smoothing_and_adafactor(tmp_path):
    def job(device):
        sizes = {"d_model": 16, "d_kv": 4, "d_ff": 32, "num_layers": 1, "num_heads": 2}
        sizes |= {**tiny.SPECIAL, "dropout_rate": 0.0}
        model = tiny.model("T5ForConditionalGeneration", **sizes, decoder_start_token_id=0)
        options = {"predict_with_generate": True, "label_smoothing_factor": 0.1}
        kind = transformers.Seq2SeqTrainingArguments
        trainer = transformers.Seq2SeqTrainer(
            model,
            tiny.arguments(device, tmp_path, kind, optim="adafactor", **options),
            transformers.DataCollatorForSeq2Seq(tiny.tokenizer(), model),
            [{name: x.tolist() for name, x in row.items()} for row in tiny.ROWS],
        )
        trainer.train()
        found = trainer.predict(trainer.train_dataset[:2], num_beams=2, max_length=4)
        assert tiny.devices_of(model) == {device}
        return [found.metrics["test_loss"], *found.predictions.ravel()]

    assert_on_device_as_on_cpu(job)


def test_classification_with_checkpointing_metrics_and_the_best_model(tmp_path):
    def job(device):
        model = without_dropout(tiny.model("BertForSequenceClassification", **tiny.ENCODER))
        rows = [{"input_ids": x, "labels": int(x[0] % 2)} for x in tiny.TOKENS]
        steps = {"eval_strategy": "steps", "save_strategy": "steps", "eval_steps": 1}
        options = {"save_steps": 1, "load_best_model_at_end": True, "eval_accumulation_steps": 1}
        trainer = transformers.Trainer(
            model,
            tiny.arguments(device, tmp_path, gradient_checkpointing=True, **steps, **options),
            train_dataset=rows,
            eval_dataset=rows,
            compute_metrics=lambda x: {"margin": np.diff(x.predictions).mean()},
            callbacks=[transformers.EarlyStoppingCallback(2)],
        )
        trainer.train()
        found = trainer.evaluate()
        assert tiny.devices_of(model) == {device}
        return [found["eval_loss"], found["eval_margin"], trainer.state.best_global_step]

    assert_on_device_as_on_cpu(job)


def test_trainer_finds_a_batch_size_that_fits(tmp_path):
    options = {"auto_find_batch_size": True, "per_device_train_batch_size": 8}
    trainer = tiny.trainer(tiny.llama(), DEVICE, tmp_path, **options)
    sizes = []

    def take_a_mebibyte_a_row(module, args, result):
        sizes.append(len(result))
        torch.ones(len(result), 2**18, device=DEVICE).add(1).cpu()

    trainer.model.lm_head.register_forward_hook(take_a_mebibyte_a_row)
    before = wt.memory.set_limits(total_bytes=wt.memory.stats().active_bytes + 7 * 2**20)
    try:
        assert trainer.train().global_step == 2
    finally:
        wt.memory.set_limits(**before._asdict())
    assert sizes[0] == 8 > sizes[-1]


def test_trainer_with_torch_compile(tmp_path):
    def job(device):
        trainer = tiny.trainer(tiny.llama(), device, tmp_path, torch_compile=device == DEVICE)
        trainer.train()
        return list(trainer.model.parameters())

    tiny.assert_job_matches(job)


def test_trainer_reports_the_devices_memory(tmp_path):
    metrics = (
        tiny.trainer(tiny.llama(), DEVICE, tmp_path, skip_memory_metrics=False).train().metrics
    )
    weights = sum(x.nbytes for x in tiny.llama().parameters())
    # Adam keeps two moments, and the gradients come and go.
    assert (
        metrics["train_mem_gpu_alloc_delta"] + metrics["train_mem_gpu_peaked_delta"] > 2 * weights
    )


def test_decoding_strategies():
    def job(device):
        model, prompt = tiny.llama().to(device), tiny.TOKENS[:1].repeat(1, 2).to(device)
        strategies = [
            {"assistant_model": tiny.llama(intermediate_size=16).to(device)},
            {"prompt_lookup_num_tokens": 2},
            {"cache_implementation": "static"},
            {"num_beams": 2, "no_repeat_ngram_size": 2, "repetition_penalty": 1.2},
            {"do_sample": True, "top_k": 3, "top_p": 0.01, "min_p": 0.1},
            {"watermarking_config": transformers.WatermarkingConfig(bias=0.0)},
        ]
        return [model.generate(prompt, **GREEDY | options) for options in strategies]

    tiny.assert_job_matches(job)


def test_a_cache_that_is_offloaded_to_the_cpu():
    def job(device):
        options = {"cache_implementation": "offloaded"} if device == DEVICE else {}
        model = tiny.llama(num_hidden_layers=2).to(device)
        return model.generate(tiny.TOKENS[:1].to(device), **GREEDY, **options)

    tiny.assert_job_matches(job)


def test_pipelines_for_images_and_masks():
    def job(device):
        model = tiny.model("ViTForImageClassification", **tiny.ENCODER, image_size=8, patch_size=4)
        processor = transformers.ViTImageProcessor(size={"height": 8, "width": 8})
        images = [Image.fromarray(x.permute(1, 2, 0).numpy()) for x in PIXELS]
        classify = transformers.pipeline(
            "image-classification", model.eval(), image_processor=processor, device=device
        )
        model = tiny.model("BertForMaskedLM", **tiny.ENCODER, **tiny.SPECIAL).eval()
        fill = transformers.pipeline("fill-mask", model, tokenizer=tiny.tokenizer(), device=device)
        answers = [*classify(images, batch_size=2), fill("a <mask> c")]
        assert classify.model.device.type == fill.model.device.type == device
        # The CPU resizes bytes in fixed point, and the device in floats.
        pixels = processor(images, device=device, return_tensors="pt").pixel_values
        assert pixels.device.type == device
        assert (
            pixels.cpu() - processor(images, return_tensors="pt").pixel_values
        ).abs().max() < 0.01
        return [x["score"] for answer in answers for x in answer]

    assert_on_device_as_on_cpu(job)


def test_a_model_that_is_split_among_the_device_the_cpu_and_the_disk(tmp_path):
    model = tiny.llama(num_hidden_layers=4)
    model.save_pretrained(tmp_path)
    budget = sum(x.nbytes for x in model.parameters()) // 2  # Each keeps room for one layer.
    split = transformers.AutoModelForCausalLM.from_pretrained(
        tmp_path, device_map="auto", max_memory={0: budget, "cpu": budget}
    )
    assert set(split.hf_device_map.values()) == {0, "cpu", "disk"}
    found = split(tiny.TOKENS.to(DEVICE)).logits
    assert found.device.type == DEVICE
    assert_same(found, model(tiny.TOKENS).logits)


def test_other_kinds_of_adapter():
    causal = {"task_type": "CAUSAL_LM"}
    targets = {"target_modules": ["q_proj", "v_proj"]}
    configs = [
        peft.LoraConfig(use_dora=True, r=2, **causal),
        peft.IA3Config(**causal),
        peft.PrefixTuningConfig(num_virtual_tokens=2, **causal),
        peft.PromptEncoderConfig(num_virtual_tokens=2, encoder_hidden_size=8, **causal),
        peft.OFTConfig(oft_block_size=4, **targets, **causal),
        peft.LoKrConfig(r=2, **targets, **causal),
        peft.VeraConfig(r=2, **targets, **causal),
        peft.FourierFTConfig(n_frequency=8, **targets, **causal),
    ]

    def job(device):
        results = []
        for config in configs:
            model = peft.get_peft_model(tiny.llama(), copy.deepcopy(config)).to(device)
            loss = model(**{name: x[None].to(device) for name, x in tiny.ROWS[0].items()}).loss
            results += (
                loss,
                torch.autograd.grad(loss, [x for x in model.parameters() if x.requires_grad]),
            )
        return results

    tiny.assert_job_matches(job)


def test_adapters_from_an_svd_and_their_mixture(tmp_path):
    def job(device):
        tokens = tiny.TOKENS[:2].to(device)
        config = peft.LoraConfig(r=2, init_lora_weights="pissa")
        principal = peft.get_peft_model(tiny.llama().to(device), config)
        with principal.disable_adapter():
            residual = principal(tokens).logits
        drawn = peft.get_peft_model(tiny.llama(), peft.LoraConfig(r=2, init_lora_weights=False))
        drawn.save_pretrained(tmp_path)
        model = peft.PeftModel.from_pretrained(tiny.llama().to(device), tmp_path, "first")
        model.load_adapter(tmp_path, "second")
        results = [residual, principal(tokens).logits]
        for kind in ("svd", "ties"):
            model.add_weighted_adapter(["first", "second"], [0.7, 0.2], kind, kind, density=0.5)
            model.set_adapter(kind)
            results.append(model(tokens).logits)
        return results, model.eval()(tokens, adapter_names=["first", "__base__"]).logits

    tiny.assert_job_matches(job)


def test_accelerate_saves_and_restores_a_run_in_half_precision(tmp_path):
    accelerator = accelerate.Accelerator(mixed_precision="fp16")
    model = torch.nn.Sequential(torch.nn.Dropout(), Regression())
    optimizer = torch.optim.Adam(model.parameters())
    model, optimizer, loader = accelerator.prepare(model, optimizer, batches())

    def epoch():
        for batch in loader:
            optimizer.zero_grad()
            accelerator.backward(model(batch))
            optimizer.step()
        return [x.detach().clone() for x in model.parameters()]

    first = epoch()
    accelerator.save_state(tmp_path)
    second = epoch()
    accelerator.load_state(tmp_path)
    assert all(map(torch.equal, epoch(), second)) and not any(map(torch.equal, first, second))
    assert model[1].seen == {(DEVICE, torch.float16)}


def test_accelerate_loads_a_checkpoint_into_an_empty_model(tmp_path):
    def new_model():
        return torch.nn.Sequential(*[torch.nn.Linear(4, 4) for _ in range(3)])

    model, x = new_model(), tiny.noise(2, 4)
    accelerate.Accelerator().save_model(model, tmp_path)
    for device_map in ("auto", {"0": 0, "1": "cpu", "2": "disk"}):
        with accelerate.init_empty_weights():
            empty = new_model()
        loaded = accelerate.load_checkpoint_and_dispatch(
            empty, str(tmp_path), device_map, offload_folder=tmp_path / "offloaded"
        )
        assert loaded[0].weight.device.type == DEVICE
        assert_same(loaded(x.to(DEVICE)), model(x))


def test_training_a_diffusion_model_and_sampling_from_its_average():
    def job(device):
        model, scheduler = tiny.unet().to(device), diffusers.DDPMScheduler()
        average = diffusers.training_utils.EMAModel(model.parameters(), foreach=True)
        optimizer = torch.optim.SGD(model.parameters(), 0.1)
        images, noise = tiny.noise(2, 2, 3, 8, 8).to(device)
        times = torch.tensor([10, 500], device=device)
        predicted = model(scheduler.add_noise(images, noise, times), times).sample
        weights = diffusers.training_utils.compute_snr(scheduler, times).clamp(max=5)
        ((predicted - noise).square().mean((1, 2, 3)) * weights).mean().backward()
        optimizer.step()
        average.step(model.parameters())
        average.copy_to(model.parameters())
        pipeline = diffusers.DDPMPipeline(model, scheduler)
        assert pipeline.device.type == device
        return pipeline(1, torch.Generator().manual_seed(0), 2, output_type="np").images

    assert_on_device_as_on_cpu(job, 1e-3)


def _stable_diffusion():
    torch.manual_seed(0)
    sizes = {"block_out_channels": (8,), "norm_num_groups": 4, "layers_per_block": 1}
    unet = diffusers.UNet2DConditionModel(
        sample_size=8,
        down_block_types=("CrossAttnDownBlock2D",),
        up_block_types=("CrossAttnUpBlock2D",),
        cross_attention_dim=16,
        attention_head_dim=2,
        **sizes,
    )
    return diffusers.StableDiffusionPipeline(
        diffusers.AutoencoderKL(**sizes),
        tiny.model("CLIPTextModel", **tiny.ENCODER, **tiny.SPECIAL),
        tiny.tokenizer(),
        unet,
        diffusers.EulerDiscreteScheduler(steps_offset=1),
        safety_checker=None,
        feature_extractor=None,
        requires_safety_checker=False,
    )


def _picture(pipeline, generator="cpu"):
    generator = torch.Generator(generator).manual_seed(0)
    return pipeline("a b", num_inference_steps=2, generator=generator, output_type="pt").images


def test_text_to_image_with_an_adapter_and_the_devices_generator(tmp_path):
    pipeline = _stable_diffusion()
    pipeline.save_pretrained(tmp_path)
    config = peft.LoraConfig(r=2, target_modules=["to_q"], init_lora_weights=False)
    pipeline.unet.add_adapter(config)
    layers = peft.get_peft_model_state_dict(pipeline.unet)
    pipeline.save_lora_weights(tmp_path, layers, unet_lora_adapter_metadata=config.to_dict())

    loaded = diffusers.DiffusionPipeline.from_pretrained(tmp_path, device_map=DEVICE)
    loaded.load_lora_weights(tmp_path, weight_name="pytorch_lora_weights.safetensors")
    loaded.fuse_lora()
    found = _picture(loaded)
    assert found.device.type == DEVICE
    assert_same(found, _picture(pipeline), 1e-3)
    assert torch.equal(_picture(loaded, DEVICE), _picture(loaded, DEVICE))


def test_offloading_a_diffusion_pipeline():
    expected = _picture(_stable_diffusion())
    for offload in [
        lambda x: x.enable_model_cpu_offload(),
        lambda x: x.enable_sequential_cpu_offload(),
        lambda x: x.enable_group_offload(torch.device(DEVICE), offload_type="leaf_level"),
    ]:
        offload(pipeline := _stable_diffusion())
        found = _picture(pipeline)
        assert found.device.type == DEVICE
        assert_same(found, expected, 1e-3)


class _Classifier(Regression):
    def __init__(self):
        super().__init__()
        kinds = torchmetrics.Accuracy, torchmetrics.F1Score, torchmetrics.AUROC
        self.metrics = torchmetrics.MetricCollection(
            [x("multiclass", num_classes=3) for x in kinds]
        )

    def validation_step(self, batch):
        self.metrics(self.layer(batch), batch.argmax(1))
        self.log_dict(self.metrics)
        self.log("loss", self(batch))


def test_lightning_with_metrics_callbacks_and_resuming(tmp_path):
    callbacks = lightning.pytorch.callbacks

    def fit(device, epochs, checkpoint=None):
        trainer = lightning.Trainer(
            accelerator=device,
            max_epochs=epochs,
            gradient_clip_val=0.1,
            default_root_dir=tmp_path / device,
            callbacks=[callbacks.EarlyStopping("loss"), callbacks.DeviceStatsMonitor()],
            log_every_n_steps=1,
            **QUIET | {"logger": lightning.pytorch.loggers.CSVLogger(tmp_path / device)},
        )
        trainer.fit(model := _Classifier(), batches(), batches(), ckpt_path=checkpoint)
        return trainer, model

    def job(device):
        checkpoint = fit(device, 1)[0].checkpoint_callback.best_model_path
        trainer, model = fit(device, 2, checkpoint)
        scores = {name: x.to(device) for name, x in trainer.callback_metrics.items()}
        return model.final, scores, list(_Classifier.load_from_checkpoint(checkpoint).parameters())

    tiny.assert_job_matches(job)


def test_lightning_finds_a_batch_size_that_fits(tmp_path):
    class Hungry(Regression):
        batch_size = 2

        def training_step(self, batch):
            torch.ones(len(batch), 2**18, device=self.device).cpu()
            return self(batch)

        def train_dataloader(self):
            return torch.utils.data.DataLoader(tiny.noise(64, 3), self.batch_size)

    trainer = lightning.Trainer(default_root_dir=tmp_path, max_epochs=1, **QUIET)
    before = wt.memory.set_limits(total_bytes=wt.memory.stats().active_bytes + 14 * 2**20)
    try:
        size = lightning.pytorch.tuner.Tuner(trainer).scale_batch_size(Hungry(), steps_per_trial=1)
    finally:
        wt.memory.set_limits(**before._asdict())
    assert 2 < size < 16


def test_timms_training_recipe():
    def job(device):
        np.random.seed(0)
        sizes = {"layers": (1, 1, 1, 1), "channels": (8, 8, 8, 8), "num_classes": 3}
        model = timm.models.ResNet(timm.models.resnet.BasicBlock, output_stride=8, **sizes)
        model = model.to(device, memory_format=torch.channels_last)
        average = timm.utils.ModelEmaV3(model, 0.5)
        optimizer = timm.optim.create_optimizer_v2(model, "lamb", 0.01, eps=1e-2)
        mix = timm.data.Mixup(cutmix_alpha=1.0, num_classes=3)
        loader = [(PIXELS, torch.tensor([0, 2]))] * 2
        loader = timm.data.loader.PrefetchLoader(loader, device=torch.device(device))
        for images, labels in loader:
            images, targets = mix(images, labels)
            optimizer.zero_grad()
            timm.loss.SoftTargetCrossEntropy()(model(images), targets).backward()
            timm.utils.dispatch_clip_grad(list(model.parameters()), 0.1, "agc")
            optimizer.step()
            average.update(model)
        logits = average.module(images)
        return logits, timm.utils.accuracy(logits, labels, (1, 2))

    tiny.assert_job_matches(job, 1e-3)


def test_torchvisions_augmentations():
    transforms = [
        v2.RandomResizedCrop(12),
        v2.RandomHorizontalFlip(1),
        v2.ColorJitter(0.3, 0.3, 0.3, 0.1),
        v2.RandomAffine(20, interpolation=v2.InterpolationMode.BILINEAR),
        v2.RandomPerspective(p=1),
        v2.ElasticTransform(10.0, 1.0),
        v2.GaussianBlur(3),
        v2.RandomAdjustSharpness(2, 1),
        v2.RandomAutocontrast(1),
        v2.RandomEqualize(1),
        v2.RandomPosterize(3, 1),
        v2.RandomSolarize(0.5, 1),
        v2.RandomErasing(1),
        v2.Pad(2),
        v2.Grayscale(),
    ]
    boxes = tv_tensors.BoundingBoxes([[2.0, 3, 9, 12]], format="XYXY", canvas_size=(16, 16))
    for transform in transforms:
        for images, tolerance in (PIXELS / 255, 1e-4), (PIXELS, 1):  # Bytes may round either way.
            results = []
            for device in (DEVICE, "cpu"):
                torch.manual_seed(0)
                results.append(transform(tv_tensors.Image(images.to(device)), boxes.to(device)))
            (found, found_boxes), (expected, expected_boxes) = results
            assert found.device.type == found_boxes.device.type == DEVICE
            assert found.dtype == expected.dtype
            assert (found.cpu().float() - expected.float()).abs().max() <= tolerance, transform
            assert_same(found_boxes.data, expected_boxes.data)
