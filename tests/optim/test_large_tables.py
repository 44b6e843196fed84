"""An embedding table beyond the binding limit is built, trained, saved and loaded."""

import os
import subprocess
import sys
from pathlib import Path

import numpy as np
from safetensors.numpy import load_file

SCRIPT = """
import sys
import wgtensor as wt
from wgtensor import nn, optim

wt.manual_seed(0)
model = nn.Sequential(nn.Embedding(5003, 12, padding_idx=4000), nn.Linear(12, 3))
bags = nn.EmbeddingBag(5003, 12)
bags.weight = model[0].weight
tokens = wt.tensor([0, 5002, 4000, 1365, 1366, 0, 2731, 4999])
optimizers = [
    optim.AdamW(model.parameters(), lr=0.1),
    optim.SGD(model.parameters(), lr=0.1, momentum=0.9, weight_decay=0.1),
]

def step(optimizer):
    optimizer.zero_grad()
    (nn.functional.cross_entropy(model(tokens), tokens % 3) + bags(tokens[None]).sum()).backward()
    nn.utils.clip_grad_norm_(model.parameters(), 0.5)
    optimizer.step()

for optimizer in optimizers:
    for run in (step, wt.compile(step)):
        run(optimizer)
        wt.save([model.state_dict(), optimizer.state_dict()], sys.argv[1])
        nn.init.zeros_(model[0].weight)
        for part, state in zip((model, optimizer), wt.load(sys.argv[1])):
            part.load_state_dict(state)
"""


def test_gives_what_a_table_within_the_limit_gives(tmp_path):
    def train(name, **limit):
        command, root = [sys.executable, "-c", SCRIPT, tmp_path / name], Path(__file__).parents[2]
        subprocess.run(command, cwd=root, env={**os.environ, **limit}, check=True, timeout=300)
        return load_file(tmp_path / name)

    whole, windowed = train("whole"), train("windowed", WGTENSOR_MAX_BINDING="65536")
    assert whole["0.0.weight"].nbytes > 3 * 65536
    assert whole.keys() == windowed.keys()
    for name in whole:
        np.testing.assert_allclose(windowed[name], whole[name], atol=1e-5, equal_nan=False)
