"""Single ops whose cost is one kernel's."""

import numpy as np

from benchmarks.cases.common import against_torch, floats, integers, with_tinygrad, with_torch
from benchmarks.harness import Case, Ratio
from benchmarks.libraries import TINYGRAD, WGTENSOR

# Each against tinygrad, and their geometric mean.
EACH_AT_MOST = 1.1
MEAN_AT_MOST = 0.85


def _case(title, function, arrays, expected, in_tinygrad=None, bytes_moved=None):
    contenders = with_torch(lambda api, *tensors: (function(*tensors),), arrays, [expected])
    in_tinygrad = in_tinygrad or function
    contenders |= with_tinygrad(lambda *tensors: (in_tinygrad(*tensors),), arrays, [expected])
    ratios = [Ratio(WGTENSOR, TINYGRAD, EACH_AT_MOST), *against_torch()]
    return Case(title, contenders, ratios, bytes_moved)


def add():
    x, y = floats(0, 1 << 22), floats(1, 1 << 22)
    return _case("add, 4M", lambda x, y: x + y, [x, y], x + y, bytes_moved=3 * x.nbytes)


def index_select():
    table, ids = floats(0, 50_000, 64), integers(1, 50_000, 100_000)
    expected = table[ids]
    return _case(
        "index_select, 100,000 ids in 50,000x64",
        lambda table, ids: table.index_select(0, ids),
        [table, ids],
        expected,
        in_tinygrad=lambda table, ids: table[ids],
        bytes_moved=2 * expected.nbytes + ids.nbytes,
    )


def gather():
    x, ids = floats(0, 2048, 1024), integers(1, 1024, 2048, 1024)
    return _case(
        "gather along dim 1, 2048x1024",
        lambda x, ids: x.gather(1, ids),
        [x, ids],
        np.take_along_axis(x, ids, 1),
        bytes_moved=3 * x.nbytes,
    )


def masked_fill():
    x, mask = floats(0, 1 << 22), floats(1, 1 << 22) > 0
    return _case(
        "masked_fill, 4M",
        lambda x, mask: x.masked_fill(mask, -1.0),
        [x, mask],
        np.where(mask, -1.0, x),
        bytes_moved=2 * x.nbytes + mask.nbytes,
    )


def matmul():
    x, y = floats(0, 512, 512), floats(1, 512, 512)
    return _case("matmul, 512x512x512", lambda x, y: x @ y, [x, y], x.astype(np.float64) @ y)


CASES = {case.__name__: case for case in (add, index_select, gather, masked_fill, matmul)}
