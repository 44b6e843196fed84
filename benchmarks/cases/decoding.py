"""A real language model on the PyTorch device, token by token, beside llama.cpp."""

import copy
import functools
import sys

import numpy as np

import wgtensor as wt
from benchmarks import llama_cpp
from benchmarks.harness import Case, Contender, Ratio
from benchmarks.libraries import TORCH_CPU
from benchmarks.llama_cpp import LLAMA_CPP

MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"
PROMPT = "The capital of France"
TOKENS = 3
CACHE_LENGTH = 256  # llama.cpp's shortest.
EAGER, COMPILED = "PyTorch device", "torch.compile"


def _exactly(tokens):
    """As bits, since the harness's tolerance would let a neighbouring id pass."""
    return [np.unpackbits(np.array(tokens, np.int32).view(np.uint8)).astype(int)]


def _generator(model, prompt, is_compiled=False):
    """A function that gives the greedy tokens. It runs the model once for each, on one token."""
    import torch
    import transformers

    cache = transformers.DynamicCache(config=model.config)

    def step(tokens):
        return model(tokens, cache=cache).logits[:, -1].argmax(-1, keepdim=True)

    if is_compiled:
        cache = transformers.StaticCache(model.config, max_cache_len=CACHE_LENGTH)
    ids = torch.tensor([prompt], device=model.device)
    with torch.no_grad():
        step(ids[:, :-1])
    decode = torch.compile(step, backend="wgtensor", fullgraph=True) if is_compiled else step

    @torch.no_grad()
    def generate():
        token, found = ids.new_tensor([prompt[-1:]]), []
        for _ in range(TOKENS):
            token = decode(token)
            found.append(token.item())
        cache.crop(-TOKENS)
        return found

    return generate


def smollm2_token():
    title = "a token of SmolLM2-135M in float32"
    ratios = [Ratio(name, peer) for name in (EAGER, COMPILED) for peer in (LLAMA_CPP, TORCH_CPU)]
    try:
        import torch
        import transformers

        model = transformers.AutoModelForCausalLM.from_pretrained(MODEL, dtype=torch.float32)
        tokenizer = transformers.AutoTokenizer.from_pretrained(MODEL)
    except (ImportError, OSError) as problem:
        print(f"{MODEL} is left out: {problem}", file=sys.stderr)
        return Case(title, {}, ratios)
    prompt = tokenizer(PROMPT).input_ids
    on_cpu = _generator(model, prompt)
    expected = _exactly(on_cpu())

    @functools.cache
    def moved():
        import wgtensor.torch  # noqa: F401

        return copy.deepcopy(model).to("webgpu")

    def on_device(is_compiled):
        generate = _generator(moved(), prompt, is_compiled)
        return Contender(generate, wt.synchronize, _exactly, expected)

    def peer():
        server = llama_cpp.Server(model, tokenizer, CACHE_LENGTH)
        return Contender(
            run=lambda: server.generate(prompt, TOKENS),
            wait=lambda: None,
            read=lambda output: _exactly(output[0]),
            expected=expected,
            own_seconds=lambda output: output[1],
        )

    contenders = {
        EAGER: functools.partial(on_device, False),
        COMPILED: functools.partial(on_device, True),
        TORCH_CPU: lambda: Contender(on_cpu, lambda: None, _exactly, expected),
    }
    try:
        llama_cpp.command()
        contenders[LLAMA_CPP] = peer
    except llama_cpp.UnavailableError as problem:
        print(f"{LLAMA_CPP} is left out: {problem}", file=sys.stderr)
    return Case(title, contenders, ratios, ops_per_call=dict.fromkeys(contenders, TOKENS))


CASES = {smollm2_token.__name__: smollm2_token}
