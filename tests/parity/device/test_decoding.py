"""What a GPU launches for a token of transformers' decoders."""

import copy

import torch
import transformers

import wgtensor as wt
from tests.gpu.support import QUICK, counted, in_new_process
from tests.parity.device.comparison import DEVICE

_SIZES = {"hidden_size": 32, "intermediate_size": 64, "vocab_size": 30}
_HEADS = {"num_attention_heads": 4, "num_key_value_heads": 2}
MOST_DISPATCHES = 18  # For a layer.


def _decoded(model, compiler):
    """The logits of two tokens after a prompt, and the dispatches of the second."""
    cache = transformers.StaticCache(model.config, max_cache_len=16)
    prompt, *tokens = (torch.tensor([ids], device=model.device) for ids in ([1, 2, 3], [4], [5]))
    model(prompt, cache=cache)
    step, logits = compiler(lambda token: model(token, cache=cache).logits), []
    for token in tokens:
        with counted() as cost:
            logits.append(step(token))
    return torch.cat(logits).cpu(), cost.dispatches


def _with_dynamo(function):
    torch.compiler.reset()
    return torch.compile(function, backend="wgtensor", fullgraph=True)


@in_new_process(WGTENSOR_TUNING="hardware", WGTENSOR_BASELINE=None, **QUICK)
def test_a_compiled_layer_takes_few_dispatches():
    torch.manual_seed(0)
    torch.set_grad_enabled(False)
    for kind in (transformers.LlamaForCausalLM, transformers.Qwen2ForCausalLM):
        counts = []
        for layers in (2, 4):
            model = kind(kind.config_class(num_hidden_layers=layers, **_SIZES, **_HEADS)).eval()
            moved = copy.deepcopy(model).to(DEVICE)
            eager, _ = _decoded(moved, lambda step: step)
            torch.testing.assert_close(eager, _decoded(model, lambda step: step)[0])
            runs = [_decoded(moved, compiler) for compiler in (wt.compile, _with_dynamo)]
            assert all(torch.equal(logits, eager) for logits, _ in runs)
            counts.append([dispatches for _, dispatches in runs])
        each = [(deep - shallow) / 2 for shallow, deep in zip(*counts, strict=True)]
        print(kind.__name__, each)
        assert 0 < min(each) <= max(each) <= MOST_DISPATCHES


def test_rms_norm_is_fused():
    x, weight = torch.randn(3, 16), torch.randn(16)
    expected, moved = torch.rms_norm(x, [16], weight), (x.to(DEVICE), [16], weight.to(DEVICE))

    def plain(*args):
        return torch.nn.functional.rms_norm(*args)

    def with_scale(*args):
        return torch._fused_rms_norm(*args, None)[0]

    for norm, most in [(plain, 1), (_with_dynamo(plain), 1), (with_scale, 3)]:
        with counted() as cost:
            found = norm(*moved)
        torch.testing.assert_close(found.cpu(), expected)
        assert 0 < cost.dispatches <= most
    leaves = x.requires_grad_(), moved[0].requires_grad_()
    with_scale(x, [16], weight).sum().backward()
    with_scale(*moved).sum().backward()
    torch.testing.assert_close(leaves[1].grad.cpu(), leaves[0].grad)
