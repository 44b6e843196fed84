"""Sizes and scalars travel as parameters, so new ones compile nothing."""

import pytest

import wgtensor as wt
from tests.gpu.support import counted

OPS = {
    "add": lambda x, index, n: x + x[0] * (n / 7),
    "slice": lambda x, index, n: x[n // 8 * 2 :, 1:].exp(),
    "sum": lambda x, index, n: (x.sum(0), x.sum(1)),
    "cumsum": lambda x, index, n: x.cumsum(0),
    "softmax": lambda x, index, n: x.softmax(1),
    "matmul": lambda x, index, n: x[: n // 8 + 9] @ x[: n // 8 + 1].T,
    "sort": lambda x, index, n: index.sort(),
    "gather": lambda x, index, n: x[index],
    "scatter": lambda x, index, n: wt.segment_sum(x, index, n),
    "fill": lambda x, index, n: x.masked_fill(x > 0, float(n)),
    "random": lambda x, index, n: wt.randn(n),
}


@pytest.mark.parametrize("name", OPS)
def test_new_sizes_of_one_layout_class_need_no_pipeline(name):
    def run(n, width):
        x, index = wt.ones(n, width), wt.arange(n).flip(0)
        with counted() as cost:
            OPS[name](x, index, n)
        assert cost.dispatches
        return cost.pipelines

    run(1057, 67)
    assert [run(n, width) for n, width in [(1089, 71), (1121, 75), (1153, 79)]] == [0, 0, 0]
