"""Costs that should not depend on the amount of data."""

import functools
import os
import subprocess
import sys

import numpy as np

from benchmarks import libraries, raw
from benchmarks.cases.common import against_torch, floats, integers, with_torch
from benchmarks.harness import Case, Contender, Ratio
from benchmarks.libraries import TINYGRAD, TORCH_CPU, WGTENSOR

CHAIN = 1_000
# tinygrad submits each op on its own, so a longer chain would only make the run slower.
TINYGRAD_CHAIN = 50
READS = 100


def tiny_op():
    # Small integers, so that a thousand additions are exact.
    start, step = (1 + integers(seed, 9, 16).astype(np.float32) for seed in (0, 1))
    expected = [start + CHAIN * step]

    def chain(api, x, step):
        for _ in range(CHAIN):
            x = x + step
        return (x,)

    def in_tinygrad(peer):
        first, increment = peer.tensor(start), peer.tensor(step)
        add = peer.api.TinyJit(lambda x, y: (x + y).realize())

        def run():
            x = first
            for _ in range(TINYGRAD_CHAIN):
                x = add(x, increment)
            return (x,)

        return peer.contender(run, [start + TINYGRAD_CHAIN * step])

    contenders = with_torch(chain, [start, step], expected)
    contenders["raw wgpu"] = lambda: raw.chain_of_adds(start, step, CHAIN, expected)
    if peer := libraries.tinygrad():
        contenders[peer.name] = lambda: in_tinygrad(peer)
    ratios = [Ratio(WGTENSOR, "raw wgpu", 2.5), Ratio(WGTENSOR, TINYGRAD), *against_torch()]
    lengths = dict.fromkeys(contenders, CHAIN) | {TINYGRAD: TINYGRAD_CHAIN}
    return Case("one tiny eager op, in a chain of 1,000", contenders, ratios, ops_per_call=lengths)


def readback():
    data = floats(0, 16)

    def in_wgtensor():
        x = libraries.wgtensor.tensor(data)

        def run():
            return [x.numpy() for _ in range(READS)]

        return Contender(run, lambda: None, lambda found: found[-1:], [data])

    contenders = {WGTENSOR: in_wgtensor, "raw wgpu": lambda: raw.readbacks(data, READS)}
    ratios, counts = [Ratio(WGTENSOR, "raw wgpu", 2)], dict.fromkeys(contenders, READS)
    return Case("reading 16 floats back", contenders, ratios, ops_per_call=counts)


def sparse_write():
    def contender(rows):
        table, values = floats(0, rows, 16), floats(1, 100, 16)
        ids = np.random.default_rng(2).choice(rows, 100, replace=False).astype(np.int32)
        on_device, index, update = map(libraries.wgtensor.tensor, (table, ids, values))
        table[ids] = values

        def run():
            on_device[index] = update
            return (on_device,)

        return libraries.wgtensor.contender(run, [table])

    contenders = {
        "1,000,000x16": lambda: contender(1_000_000),
        "10,000x16": lambda: contender(10_000),
    }
    return Case("writing 100 rows", contenders, [Ratio("1,000,000x16", "10,000x16", 2)])


def process_start():
    imports = {WGTENSOR: "from wgtensor import tensor"}
    if libraries.tinygrad():
        imports[TINYGRAD] = "from tinygrad import Tensor as tensor"
    if libraries.torches():
        imports[TORCH_CPU] = "from torch import tensor"

    # pip compiles the peers' bytecode as it installs them; a checkout needs to write its own.
    environment = os.environ | {"PYTHONDONTWRITEBYTECODE": ""}

    def contender(first_line):
        # os._exit leaves the shutdown, which comes after the first result, out of the time.
        script = f"{first_line}\nprint(*(tensor([1.0, 2.0]) + 1).tolist(), flush=True)\n"
        command = [sys.executable, "-c", script + "import os; os._exit(0)"]
        return Contender(
            run=lambda: subprocess.check_output(command, env=environment, text=True),
            wait=lambda: None,
            read=lambda printed: [np.array(printed.split(), np.float32)],
            expected=[np.array([2.0, 3.0])],
        )

    # The floor: wgpu has cffi parse its C header in every process.
    imports["importing wgpu"] = (
        "import wgpu.backends.wgpu_native; from numpy import array as tensor"
    )
    contenders = {name: functools.partial(contender, line) for name, line in imports.items()}
    ratios = [Ratio(WGTENSOR, other) for other in ("importing wgpu", TINYGRAD, TORCH_CPU)]
    return Case("process start to first result", contenders, ratios)


CASES = {case.__name__: case for case in (tiny_op, readback, sparse_write, process_start)}
