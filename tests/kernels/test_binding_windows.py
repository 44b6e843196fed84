"""Tensors past the binding limit, which kernels see a window at a time."""

import tempfile
from pathlib import Path

import numpy as np
import pytest

import wgtensor as wt
from tests.gpu.support import (
    assert_close,
    assert_equal,
    in_new_process,
    random_ids,
    summed_rows,
    whole_numbers,
)
from wgtensor.gpu import device

LIMIT = 2**15
with_low_limit = in_new_process(WGTENSOR_MAX_BINDING=str(LIMIT))


@pytest.mark.kernel
@with_low_limit
def test_transfers_elementwise_ops_and_sums():
    assert device.get().max_binding == LIMIT
    for size in (LIMIT // 4 - 1, LIMIT // 4, LIMIT // 4 + 1, LIMIT // 2, 5 * LIMIT // 4 + 3):
        data = whole_numbers(size)
        x = wt.tensor(data)
        assert_equal(x, data, size)
        assert_equal(x * x + 1, data * data + 1, size)
        assert_equal(x.sum(), data.sum(), size)
    assert_equal(x[-5:], data[-5:])
    assert_equal(wt.arange(size), np.arange(size))
    x[size - 9 :] = 7
    data[size - 9 :] = 7
    with tempfile.TemporaryDirectory() as folder:
        wt.save({"x": x}, Path(folder, "x.safetensors"))
        assert_equal(wt.load(Path(folder, "x.safetensors"))["x"], data)
    table = whole_numbers(3001, 12)
    for dim in (0, 1):
        assert_equal(wt.tensor(table).sum(dim), table.sum(dim), dim)


@pytest.mark.kernel
@with_low_limit
def test_row_gather_and_scatter_add_with_gradients():
    table = whole_numbers(3001, 12)
    for count in (100, 2000):  # With 2,000, the rows that move are past the limit too.
        ids, rows = random_ids(3001, count), whole_numbers(count, 12)
        ids[:3] = 0, 3000, 3000
        x, source = wt.tensor(table, requires_grad=True), wt.tensor(rows, requires_grad=True)
        picked = x[wt.tensor(ids - 3001)]
        assert_equal(picked, table[ids], count)
        assert_equal(wt.autograd.grad(picked, x, source)[0], summed_rows(rows, ids, 3001), count)
        added = x.index_add(0, wt.tensor(ids), source)
        assert_equal(added, table + summed_rows(rows, ids, 3001), count)
        assert_equal(wt.autograd.grad(added, source, x)[0], table[ids], count)


@with_low_limit
def test_every_row_is_reached_and_bad_indices_are_still_reported():
    for width in (1, 3, 64):
        table = np.arange(LIMIT // width * width, dtype=np.float32).reshape(-1, width)
        x, ids = wt.tensor(table), np.arange(len(table))[::-1]
        for part in np.array_split(ids, 5):
            assert_equal(x.index_select(0, part), table[part], width)
            x.index_add_(0, part, wt.ones(len(part), width))
        assert_equal(x, table + 1, width)
    picked = x.index_select(0, wt.tensor([1, len(table) - 1]) + 1)
    with pytest.raises(IndexError, match=f"index_select: index {len(table)} "):
        wt.synchronize()
    assert_equal(picked, [table[2] + 1, np.zeros(64)])


@with_low_limit
def test_other_ops_name_the_limit_and_lose_nothing():
    data = whole_numbers(3001, 12)
    x = wt.tensor(data)
    ops = {
        "matmul": lambda: wt.matmul(x, wt.ones(12, 2)),
        "cumsum": lambda: x.cumsum(0),
        "sort": lambda: x.view(-1).sort(),
        "softmax": lambda: x.softmax(1),
    }
    for name, op in ops.items():
        with pytest.raises(wt.OutOfMemoryError, match=f"{name}: .*limit of {LIMIT:,} bytes"):
            op()
    assert_equal(x[2500:] @ wt.ones(12, 2), data[2500:] @ np.ones((12, 2)))


def train_a_table(rows, width, wrap=lambda step: step):
    """Two steps of Adam on the first, a middle and the last row."""
    data = np.resize(whole_numbers(10_007), (rows, width))
    table, ids = wt.nn.Parameter(wt.tensor(data)), [0, rows // 2, rows - 1, rows - 1]
    optimizer, index = wt.optim.Adam([table], lr=0.25), wt.tensor(ids)

    @wrap
    def step():
        optimizer.zero_grad()
        wt.nn.functional.embedding(index, table).sum().backward()
        optimizer.step()

    step()
    step()
    assert table.grad.sum().item() == 4 * width
    assert_close(table[ids], data[ids] - 0.5)  # A constant gradient moves Adam by its rate.
    found = table.numpy()
    found[ids] = data[ids]
    assert np.array_equal(found, data)


@with_low_limit
def test_optimizer_steps_eager_and_compiled():
    train_a_table(3001, 12)
    train_a_table(3001, 12, wt.compile)


@pytest.mark.slow
@in_new_process(WGTENSOR_MAX_BINDING=str(2**27), WGTENSOR_POISON="0")
def test_table_as_large_as_gpt2s():
    assert device.get().max_binding < 4 * 50_257 * 768
    train_a_table(50_257, 768)
