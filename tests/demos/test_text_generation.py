"""The key-value cache, on a tiny GPT-2 with random weights. tests/parity runs the real one."""

import pytest

import text_generation as demo
import wgtensor as wt

CONFIG = {"vocab_size": 50, "n_positions": 16, "n_embd": 16, "n_head": 2, "n_layer": 2}


@pytest.mark.parametrize("compiled", [False, True])
def test_the_cache_gives_what_reading_the_whole_text_again_would(compiled):
    model, text = demo.GPT2(CONFIG | {"layer_norm_epsilon": 1e-5}), [3, 1, 4]
    for block in model.h:  # So that attention outweighs the embeddings.
        wt.nn.init.normal_(block.attn.c_attn.weight, std=0.3)
        wt.nn.init.normal_(block.attn.c_proj.weight)
    for token, probability in demo.generate(model, list(text), 4, 10.0, compiled):
        with wt.no_grad():
            logits = model(wt.tensor(text), wt.arange(len(text)), model.new_cache(8))
        assert probability == pytest.approx(logits.softmax(0)[token].item(), rel=1e-3)
        text.append(token)
    assert len(text) == 7
