"""Times a function's first call, in a process that has built none of its shaders.

python -m benchmarks.first_calls sines compiled
"""

import json
import sys
import time
from pathlib import Path

import numpy as np

import wgtensor as wt

ANGLES = np.linspace(-3, 3, 4096, dtype=np.float32)
DISTILGPT2 = {"vocab_size": 50257, "n_positions": 1024, "n_embd": 768, "n_head": 12, "n_layer": 6}
MODES = {
    "eager": lambda function: function,
    "compiled": wt.compile,
}


def sines():
    def chain(x):
        for _ in range(25):
            x = x.sin()
        return x

    return chain, [wt.tensor(ANGLES)]


def decoding_step():
    """The weights are random, which spares the download and changes no shader."""
    sys.path.append(str(Path(__file__).parents[1] / "demos"))
    import text_generation

    wt.manual_seed(0)
    model = text_generation.GPT2(DISTILGPT2 | {"layer_norm_epsilon": 1e-5}).eval()
    wt.nn.init.normal_(model.wte.weight, std=0.02)
    step = text_generation.decoding_step(model, model.new_cache(40))
    return lambda *args: step(*args)[1], [wt.tensor([464]), wt.tensor([0])]


def main(name, mode):
    function, arguments = {"sines": sines, "decoding_step": decoding_step}[name]()
    wt.synchronize()
    started = time.perf_counter()
    result = MODES[mode](function)(*arguments).numpy()
    print(json.dumps({"seconds": time.perf_counter() - started, "result": result.tolist()}))


if __name__ == "__main__":
    main(*sys.argv[1:])
