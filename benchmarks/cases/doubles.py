"""What float64 costs over float32, with `shader-f64` and without it, beside NumPy."""

import contextlib
import functools

import numpy as np

import wgtensor as wt
from benchmarks import libraries
from benchmarks.cases.common import integers
from benchmarks.harness import Case, Contender, Ratio
from wgtensor.gpu import device as devices

SINGLE, NATIVE, EMULATED = "float32", "float64, shader-f64", "float64, emulated"
NUMPY = "NumPy, float64"
SIZE, ROWS = 2**20, 2**14


def _formula(x, _):
    return (x * x + 0.5) / (x + 10)


# A shape, the op, and the same in NumPy. Each takes the data and an index.
KERNELS = {
    "formula": ((SIZE,), _formula, _formula),
    "exp": ((SIZE,), lambda x, _: x.exp(), lambda x, _: np.exp(x)),
    "sum": ((SIZE,), lambda x, _: x.sum(), lambda x, _: x.sum()),
    "scatter_add": (
        (SIZE,),
        lambda x, ids: wt.segment_sum(x, ids, ROWS),
        lambda x, ids: np.bincount(ids, x, ROWS),
    ),
    "matmul": ((256, 256), lambda x, _: x @ x, lambda x, _: x @ x),
}


@contextlib.contextmanager
def _without_the_feature(built):
    """Build shaders as for an adapter that lacks it, and keep their pipelines apart, in `built`."""
    pipelines = devices.get().pipelines
    before = pipelines._has_float64, pipelines._pipelines
    pipelines._has_float64, pipelines._pipelines = False, built
    try:
        yield
    finally:
        pipelines._has_float64, pipelines._pipelines = before


def _contender(function, array, ids, expected, is_emulated=False):
    """A compiled function has plans of its own, so none runs another contender's pipelines."""
    compiled, tensors, built = wt.compile(function), (wt.tensor(array), wt.tensor(ids)), {}

    def run():
        with _without_the_feature(built) if is_emulated else contextlib.nullcontext():
            return (compiled(*tensors),)

    return libraries.wgtensor.contender(run, [expected])


def _case(kernel):
    shape, function, reference = KERNELS[kernel]
    array, ids = np.random.default_rng(0).standard_normal(shape), integers(1, ROWS, SIZE)
    expected = reference(array, ids)
    ours = functools.partial(_contender, function, ids=ids, expected=expected)
    contenders = {
        SINGLE: functools.partial(ours, array.astype(np.float32)),
        EMULATED: functools.partial(ours, array, is_emulated=True),
        NUMPY: lambda: Contender(lambda: [reference(array, ids)], lambda: None, list, [expected]),
    }
    if devices.get().has_float64():
        contenders[NATIVE] = functools.partial(ours, array)
    ratios = [Ratio(own, other) for other in (SINGLE, NUMPY) for own in (NATIVE, EMULATED)]
    title = f"{kernel} of {'x'.join(f'{size:,}' for size in shape)}, by precision"
    return Case(title, contenders, ratios)


CASES = {f"doubles_{kernel}": functools.partial(_case, kernel) for kernel in KERNELS}
