"""In the default mode, int32 arithmetic that wraps warns once, and what fits never does."""

import warnings

import numpy as np
import pytest

import wgtensor as wt
from tests.ops.compare import on_device
from wgtensor.gpu import device

pytestmark = pytest.mark.kernel

LOWEST, HIGHEST = -(2**31), 2**31 - 1


@pytest.fixture(autouse=True)
def _as_if_never_warned():
    wt.synchronize()
    opened = device.get()
    with opened.lock:
        opened.stream.clear(opened.overflow.buffer.block)
    opened.overflow.has_warned = False


def warns(function):
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        function().numpy()
    assert all("use_pytorch_dtypes" in str(x.message) and x.filename == __file__ for x in caught)
    return len(caught)


ROWS = {
    "uploaded": lambda top: wt.tensor([0, top - 1, 5]),
    "drawn": lambda top: wt.randint(top - 10, top, (7,)),
    "gathered": lambda top: wt.arange(top)[on_device([1, top - 1])],
}


@pytest.mark.parametrize("wrap", [lambda f: f, wt.compile], ids=["eager", "compiled"])
@pytest.mark.parametrize("source", ROWS)
def test_an_edge_key_warns_once(source, wrap):
    key = wrap(lambda row, col: row * 100_000 + col)
    small, large = ROWS[source](20_000), ROWS[source](200_000)
    assert warns(lambda: key(small, small)) == 0
    assert warns(lambda: key(large, large)) == 1
    assert warns(lambda: key(large, large)) == 0


ONE_ID = [0]
# Each function, the last operand with which it fits, and the next.
BORDERS = {
    "add": (lambda x: x + 5, HIGHEST - 5, HIGHEST - 4),
    "sub": (lambda x: -5 - x, HIGHEST - 4, HIGHEST - 3),
    "alpha": (lambda x: wt.add(LOWEST, x, alpha=3), (2**32 - 1) // 3, (2**32 - 1) // 3 + 1),
    "mul": (lambda x: x * -65536, 32768, 32769),
    "mul to 0": (lambda x: x * 65536, 32767, 65536),
    "in place": (lambda x: x.clone().mul_(2), 2**30 - 1, 2**30),
    "addcmul": (lambda x: wt.addcmul(x, x, x), 46340, 46341),
    "square": (wt.square, 46340, 46341),
    "pow": (lambda x: x**3, -1290, -1291),
    "exponent": (lambda x: (-2) ** x, 31, 32),
    "shift": (lambda x: 1 << x, 30, 31),
    "neg": (wt.neg, LOWEST + 1, LOWEST),
    "abs": (wt.abs, LOWEST + 1, LOWEST),
    "outer": (lambda x: wt.outer(x, x), 46340, 46341),
    "dot": (lambda x: x.expand(4) @ wt.tensor([2, 2, 2, -4]), 2**30 - 1, 2**30),
    "matmul": (lambda x: x.expand(3, 2) @ wt.tensor([[65535], [1]]), 32767, 32768),
    "sum": (lambda x: x.expand(1024).sum(), 2**21 - 1, 2**21),
    "cumsum": (lambda x: x.expand(1024).cumsum(0), 2**21 - 1, 2**21),
    "prod": (lambda x: wt.cat([x, wt.ones(999, dtype=wt.long), x]).prod(), 46340, 46341),
    "prod to the lowest": (lambda x: wt.cat([x, wt.tensor([-2, 2**15])]).prod(), 2**15, -(2**15)),
    "cumprod": (lambda x: x.expand(31).cumprod(0), -2, 2),
    "segment_sum": (lambda x: wt.segment_sum(x.expand(1024), ONE_ID * 1024, 1), 2**21 - 1, 2**21),
    "segment_prod": (lambda x: wt.segment_prod(x.expand(3), ONE_ID * 3, 1), 1290, 1291),
    "scatter_add": (lambda x: x.scatter_add(0, ONE_ID * 2, x.expand(2)), 715827882, 715827883),
    "index_add_": (lambda x: x.repeat(99, 4).index_add_(0, [7], x.expand(1, 4)), 2**30 - 1, 2**30),
    "index_add's alpha": (lambda x: (0 * x).index_add(0, ONE_ID, x, alpha=4), 2**29 - 1, 2**29),
    "index_reduce": (lambda x: x.index_reduce(0, ONE_ID, x, "prod"), -46340, -46341),
    "index_put": (lambda x: x.index_put([ONE_ID], x, accumulate=True), 2**30 - 1, 2**30),
    "index_put by mask": (lambda x: x.index_put([x > 0], x[0], accumulate=True), LOWEST, 2**30),
    "floor_divide": (lambda x: x // -1, LOWEST + 1, LOWEST),
    "copy_": (lambda x: x.clone().copy_(x * 256.0), -(2**23), 2**23),
    "sum of floats": (lambda x: (x * 256.0).expand(2).sum(dtype=wt.long), -(2**22), 2**22),
    "long": (lambda x: (x * 256.0).long(), -(2**23), 2**23),
}


@pytest.mark.parametrize("name", BORDERS)
def test_the_warning_starts_exactly_where_the_result_stops_fitting(name):
    function, fits, passes = BORDERS[name]
    assert warns(lambda: function(wt.tensor([fits]))) == 0
    assert warns(lambda: function(wt.tensor([passes]))) == 1


def test_what_lies_beyond_a_view_does_not_count():
    x = wt.tensor([1, 2, 3, 4, 5, HIGHEST, HIGHEST, HIGHEST])
    assert warns(lambda: x[:5] * 1000) == 0


def test_partial_sums_may_wrap_if_the_results_fit():
    assert warns(wt.tensor([HIGHEST] * 300 + [-HIGHEST] * 300).sum) == 0
    climb = np.zeros(200, int)
    climb[[0, 100, 101]] = LOWEST, HIGHEST, HIGHEST
    assert warns(lambda: wt.tensor(climb).cumsum(0)) == 0


def test_a_product_may_wrap_before_a_zero():
    x = wt.tensor([HIGHEST] * 100 + [0])
    assert warns(x.prod) == warns(lambda: wt.segment_prod(x, ONE_ID * 101, 1)) == 0


def test_partial_sums_by_an_index_may_wrap_too():
    x = wt.tensor([HIGHEST] * 300 + [-HIGHEST] * 300)
    assert warns(lambda: wt.segment_sum(x, ONE_ID * 600, 1)) == 0


def test_a_sum_of_constants_by_an_index():
    def total(each):
        return wt.zeros(1, dtype=wt.long).index_add(0, ONE_ID * 4, wt.full((4,), each))

    assert warns(lambda: total(2**29 - 1)) == 0
    assert warns(lambda: total(2**29)) == 1


def test_a_mean_is_right_where_its_sum_would_overflow():
    x = wt.tensor([HIGHEST, HIGHEST - 2])
    assert wt.segment_mean(x, ONE_ID * 2, 1).tolist() == [HIGHEST - 1]
    assert x[:1].scatter_reduce(0, ONE_ID, x[1:], "mean").tolist() == [HIGHEST - 1]


def test_the_librarys_own_wrapping_is_silent():
    assert warns(lambda: wt.randint(LOWEST, HIGHEST, (100,))) == 0
    assert warns(lambda: wt.linspace(LOWEST, HIGHEST, 100_001, dtype=wt.int32)) == 0


def test_dtypes_that_were_asked_for_wrap_silently(pytorch_dtypes):
    assert warns(lambda: wt.tensor([HIGHEST], wt.int32) * 2) == 0
    assert warns(lambda: wt.tensor([200], wt.uint8) * 2) == 0


def test_watching_costs_no_dispatch_and_no_read():
    def cost(x):
        wt.synchronize()
        before = wt.counters()
        (x * 3 + x).numpy()
        return np.subtract(wt.counters(), before)[:3].tolist()

    assert cost(wt.arange(9)) == cost(wt.arange(9.0))
