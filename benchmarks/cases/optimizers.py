"""Optimizer steps on large tables: what they cost beside the table's size."""

import functools

import numpy as np

import wgtensor as wt
from benchmarks import libraries
from benchmarks.cases.common import floats, integers
from benchmarks.harness import WARM_UP_CALLS, Case, Ratio

WIDTH, TOUCHED, RATE = 32, 3_000, 0.01
MODES = {"eager": lambda step: step, "compiled": wt.compile}


def _stepping(rows, sparse, transform):
    table, ids = floats(0, rows, WIDTH), integers(1, rows, TOUCHED)
    weight, index = wt.tensor(table, requires_grad=True), wt.tensor(ids)
    optimizer = (wt.optim.SparseAdam if sparse else wt.optim.Adam)([weight], lr=RATE)

    @transform
    def step(index):
        optimizer.zero_grad()
        wt.nn.functional.embedding(index, weight, sparse=sparse).sum().backward()
        optimizer.step()

    def run():
        step(index + 0)  # A new index, as in training, so each step sorts it.
        return (weight,)

    # Under a constant gradient, each of Adam's steps is as long as the rate.
    contender = libraries.wgtensor.contender(run, [np.full((TOUCHED, WIDTH), WARM_UP_CALLS * RATE)])
    contender.read = lambda _: [table[ids] - weight.detach()[index].numpy()]
    return contender


def sparse_adam():
    sizes = {"2M rows": 2_000_000, "20,000 rows": 20_000}
    contenders = {
        f"{mode}, {size}": functools.partial(_stepping, rows, True, transform)
        for mode, transform in MODES.items()
        for size, rows in sizes.items()
    }
    ratios = [Ratio(f"{mode}, 2M rows", f"{mode}, 20,000 rows", 2) for mode in MODES]
    ratios += [Ratio(f"{mode}, 2M rows", "table and moments", 1.1, of="memory") for mode in MODES]
    sizes = {"table and moments": 3 * 4 * 2_000_000 * WIDTH}
    return Case("a SparseAdam step on 3,000 rows of width 32", contenders, ratios, sizes=sizes)


def dense_adam():
    contenders = {
        mode: functools.partial(_stepping, 1_000_000, False, transform)
        for mode, transform in MODES.items()
    }
    ratios = [Ratio(mode, "parameters", 5, of="memory") for mode in MODES]
    sizes = {"parameters": 4 * 1_000_000 * WIDTH}
    return Case("an Adam step on a 1,000,000x32 table", contenders, ratios, sizes=sizes)


CASES = {case.__name__: case for case in (sparse_adam, dense_adam)}
