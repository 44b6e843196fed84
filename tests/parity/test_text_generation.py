"""The text generation demo against transformers. It downloads the model on first use."""

import numpy as np
import torch
import transformers

import text_generation as demo
import wgtensor as wt
from tests.gpu.support import OPTIMIZED, in_new_process
from wgtensor.gpu import device


@in_new_process(
    WGTENSOR_MAX_BINDING=str(2**27), WGTENSOR_POISON="0", PYTHONPATH="demos", **OPTIMIZED
)
def test_distilgpt2_generates_pytorchs_tokens_past_the_binding_limit():
    model, tokenizer = demo.load(demo.DEFAULT_MODEL)
    table = model.wte.weight
    assert table.dtype == wt.float32 and 4 * table.numel() > device.get().max_binding
    prompt, count = tokenizer.encode(demo.DEFAULT_PROMPT).ids, 20

    reference = transformers.AutoModelForCausalLM.from_pretrained(demo.DEFAULT_MODEL)
    with torch.no_grad():
        ids = reference.generate(torch.tensor([prompt]), max_new_tokens=count, do_sample=False)
        logits = reference(ids).logits[0, len(prompt) - 1 : -1]
    expected = ids[0, len(prompt) :].tolist()
    for compiled in (False, True):
        tokens, probabilities = zip(*demo.generate(model, prompt, count, compiled=compiled))
        assert list(tokens) == expected
        np.testing.assert_allclose(probabilities, logits.softmax(1).amax(1), atol=1e-4)

    with wt.no_grad():
        found = model(wt.tensor(prompt), wt.arange(len(prompt)), model.new_cache(len(prompt)))
    print(f"largest difference {np.abs(found.numpy() - logits[0].numpy()).max():.1e}")
    np.testing.assert_allclose(found.numpy(), logits[0], rtol=0, atol=1e-3)


@in_new_process(WGTENSOR_POISON="0", PYTHONPATH="demos", **OPTIMIZED)
def test_distilgpt2_in_float16_takes_half_the_memory():
    def run(dtype):
        before = wt.memory.stats().active_bytes
        model, tokenizer = demo.load(demo.DEFAULT_MODEL, dtype)
        held = wt.memory.stats().active_bytes - before
        prompt = tokenizer.encode(demo.DEFAULT_PROMPT).ids
        with wt.no_grad():
            logits = model(wt.tensor(prompt), wt.arange(len(prompt)), model.new_cache(len(prompt)))
        return held, logits.float().numpy()

    (whole, exact), (half, rounded) = run(wt.float32), run(wt.float16)
    print(f"{whole:,} bytes, then {half:,}; logits differ by {np.abs(rounded - exact).max():.2f}")
    assert 2 * half == whole
    # Tokens could differ, since the two likeliest are closer than float16's steps.
    np.testing.assert_allclose(rounded, exact, rtol=4 * wt.finfo(wt.float16).eps)
