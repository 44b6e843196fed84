"""Products with a matrix for each segment, and with int8 weights, against the plain ways."""

import functools
import itertools

import numpy as np

from benchmarks import libraries
from benchmarks.cases.common import eager, floats, integers
from benchmarks.cases.torch_device import device_library
from benchmarks.harness import Case, Ratio


def segment_matmul():
    x, matrices = floats(0, 20_000, 32), floats(1, 200, 32, 32)
    offsets = np.int32([0, *np.sort(integers(2, len(x), len(matrices) - 1)), len(x)])
    runs = [slice(*pair) for pair in itertools.pairwise(offsets.tolist())]

    def by_loop(join, x, offsets, matrices):
        return (join([x[run] @ matrices[n] for n, run in enumerate(runs)]),)

    ways = {
        "segment_matmul": lambda api, *tensors: (api.segment_matmul(*tensors),),
        "loop": lambda api, *tensors: by_loop(api.cat, *tensors),
    }
    arrays = [x, offsets, matrices]
    expected = by_loop(np.concatenate, *arrays)
    contenders = {
        name: functools.partial(eager, libraries.wgtensor, way, arrays, expected)
        for name, way in ways.items()
    }
    title = "20,000 rows in 200 segments, each times its own 32x32"
    return Case(title, contenders, [Ratio("segment_matmul", "loop")])


def int8_weights():
    x, scales = floats(0, 1, 2048), floats(1, 2048) / 128
    weight = (integers(2, 256, 2048, 2048) - 128).astype(np.int8)
    expected = [x @ weight.T * scales]

    def contender(function, *arrays):
        library = device_library()
        tensors = [library.api.from_numpy(each).to("webgpu") for each in arrays]
        return library.contender(lambda: function(library.api, *tensors), expected)

    contenders = {
        "int8": lambda: contender(
            lambda api, *own: (api._weight_int8pack_mm(*own),), x, weight, scales
        ),
        "float32": lambda: contender(lambda api, x, w: (x @ w.T,), x, weight * scales[:, None]),
    }
    ratios = [Ratio("int8", "float32"), Ratio("int8", "float32", 1 / 3, of="memory")]
    title = "a vector times 2048x2048 on the PyTorch device, by the weights' dtype"
    return Case(title, contenders if libraries.torches() else {}, ratios)


CASES = {case.__name__: case for case in (segment_matmul, int8_weights)}
