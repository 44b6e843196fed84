"""Each software variant against the one for GPUs, on this adapter, whose own must be faster."""

import functools

import numpy as np
from scipy import special

import wgtensor as wt
from benchmarks import libraries
from benchmarks.cases.common import floats, tuned
from benchmarks.harness import Case, Ratio
from wgtensor.kernels import tuning

F = wt.nn.functional


def _standardised(x):
    return (x - x.mean(1, keepdims=True)) / np.sqrt(x.var(1, keepdims=True) + 1e-5)


def _attended(x):
    return special.softmax(x @ x.swapaxes(1, 2) / 8, 2) @ x


# A shape, the op, and the same in NumPy.
KERNELS = {
    "sum": ((1024, 1024), lambda x: x.sum(1), lambda x: x.sum(1)),
    "scan": ((2**20,), lambda x: x.cumsum(0), lambda x: x.cumsum()),
    "softmax": ((1024, 1024), lambda x: x.softmax(1), lambda x: special.softmax(x, 1)),
    "layer_norm": ((1024, 768), lambda x: F.layer_norm(x, (768,)), _standardised),
    "sort": ((2**18,), lambda x: x.sort().values, np.sort),
    "sort_rows": ((256, 1024), lambda x: x.sort().values, np.sort),
    "topk": ((256, 4096), lambda x: x.topk(16).values, lambda x: -np.sort(-x)[:, :16]),
    "matmul": ((256, 256), lambda x: x @ x, lambda x: x @ x),
    "attention": ((4, 256, 64), lambda x: F.scaled_dot_product_attention(x, x, x), _attended),
}


def _contender(name, function, array, expected):
    x = wt.tensor(array)

    def run():
        with tuned(name):
            return (function(x),)

    return libraries.wgtensor.contender(run, [expected])


def _case(kernel):
    shape, function, reference = KERNELS[kernel]
    array = floats(0, *shape)
    expected = reference(array.astype(np.float64))
    contenders = {
        name: functools.partial(_contender, name, function, array, expected)
        for name in tuning.TABLE
    }
    own, other = ("hardware", "software") if libraries.on_hardware() else ("software", "hardware")
    title = f"{kernel} of {'x'.join(f'{size:,}' for size in shape)}, by tuning"
    return Case(title, contenders, [Ratio(own, other, 1)])


CASES = {f"variants_{kernel}": functools.partial(_case, kernel) for kernel in KERNELS}
