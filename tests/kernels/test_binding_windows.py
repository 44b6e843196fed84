"""Tensors past the binding limit, which kernels see a window at a time."""

import tempfile
from pathlib import Path

import numpy as np
import pytest

import wgtensor as wt
from tests.gpu.support import (
    OPTIMIZED,
    assert_close,
    assert_equal,
    counted,
    in_new_process,
    random_ids,
    summed_rows,
    whole_numbers,
)
from tests.ops.compare import salvaged, tensor32
from wgtensor.gpu import device

LIMIT = 2**15
with_low_limit = in_new_process(WGTENSOR_MAX_BINDING=str(LIMIT))
with_usual_limit = in_new_process(WGTENSOR_MAX_BINDING=str(2**27), WGTENSOR_POISON="0", **OPTIMIZED)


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
    assert_equal(salvaged(picked), [table[2] + 1, np.zeros(64)])


def both_layouts(data):
    return tensor32(data), tensor32(data.T.copy()).T


@pytest.mark.kernel
@with_low_limit
def test_matmul_cut_along_each_axis():
    for m, k, n in [(3001, 12, 5), (5, 3001, 12), (3, 12, 3001), (130, 130, 130), (70, 2500, 70)]:
        a, b = whole_numbers(m, k), whole_numbers(k, n)
        for left, right in zip(both_layouts(a), both_layouts(b)):
            assert_equal(left @ right, a @ b, (m, k, n))
    a, b = whole_numbers(6, 7, 30, 20), whole_numbers(7, 6, 20, 16)
    assert_equal(wt.tensor(a).transpose(0, 1) @ wt.tensor(b), a.swapaxes(0, 1) @ b)


@pytest.mark.kernel
@with_low_limit
def test_scans_and_softmax_along_long_and_short_axes():
    rng = np.random.default_rng(0)
    for shape in [(3001, 12), (2, 20_001)]:
        data, factors = whole_numbers(*shape), rng.choice([-1.0, 1.0], shape)
        factors[1, :3], factors[-1, -5] = 2, 0
        for x, y in zip(both_layouts(data), both_layouts(factors)):
            for dim in (0, 1):
                assert_equal(x.cumsum(dim), data.cumsum(dim), (shape, dim))
                assert_equal(y.cumprod(dim), factors.cumprod(dim), (shape, dim))
                weights = np.exp(data.astype(np.float64))
                assert_close(x.softmax(dim), weights / weights.sum(dim, keepdims=True))
    x = wt.tensor(data, requires_grad=True)
    backwards = data[:, ::-1].cumsum(1)[:, ::-1]
    assert_equal(wt.autograd.grad(x.cumsum(1), x, wt.tensor(data))[0], backwards)


@pytest.mark.kernel
@with_low_limit
def test_sorts_are_stable_across_runs_and_searches_count_every_run():
    for shape in [(3001, 12), (40, 700), (2, 30_001)]:
        data = whole_numbers(*shape)
        data[1, ::7], data[0, ::11] = np.nan, -np.inf
        values, order = wt.tensor(data).sort()
        assert_equal(order, data.argsort(kind="stable"), shape)
        np.testing.assert_array_equal(values.numpy(), np.sort(data))
    data = whole_numbers(30_001)
    assert_equal(wt.tensor(data).argsort(descending=True), (-data).argsort(kind="stable"))
    for side in ("left", "right"):
        found = wt.searchsorted(wt.tensor(np.sort(data)), wt.tensor(data), side=side)
        assert_equal(found, np.sort(data).searchsorted(data, side), side)
    assert_equal(wt.tensor(data).unique(), np.unique(data))


@pytest.mark.kernel
@with_low_limit
def test_indices_past_the_limit():
    count = 30_001
    for size in (3, 20_000):
        ids, values = random_ids(size, count), whole_numbers(count, 2)
        for index, is_sorted in [(ids, False), (np.sort(ids), True)]:
            totals = wt.segment_sum(
                values, wt.tensor(index) + 0, size, indices_are_sorted=is_sorted
            )
            assert_equal(totals, summed_rows(values, index, size), size)
        last = np.zeros((size, 2), np.float32)
        last[ids] = values
        assert_equal(wt.zeros(size, 2).index_copy(0, wt.tensor(ids), wt.tensor(values)), last, size)
    table, rows, columns = whole_numbers(300, 200), random_ids(300, count), random_ids(200, count)
    for x in both_layouts(table):
        assert_equal(x[wt.tensor(rows), wt.tensor(columns - 200)], table[rows, columns])
    assert_equal(wt.tensor(table).nonzero(), np.argwhere(table))
    wt.segment_sum(values, wt.arange(count).roll(9000), count, indices_are_sorted=True)
    with pytest.raises(ValueError, match="segment_sum: .*sorted"):
        wt.synchronize()


@with_low_limit
def test_a_reused_index_is_grouped_once_for_each_piece():
    rows, index = wt.tensor(whole_numbers(6000, 12)), wt.tensor(random_ids(50, 6000))
    with counted() as first:
        wt.segment_sum(rows, index, 50)
    with counted() as again:
        wt.segment_sum(rows, index, 50)
    # Nine pieces, each with a tree of one level and its rows, after the base is made and copied.
    assert again.dispatches <= 2 * 9 + 2
    assert first.dispatches >= again.dispatches + 9  # Each piece is grouped.


@pytest.mark.kernel
@with_low_limit
def test_user_kernels():
    data = whole_numbers(3001, 12)
    body = "out[i] = x[ i ] * scales[i % 3u] + f32(i); atomicAdd(&total[0], i32(x[i]));"
    kernel = wt.kernel(body, ["x", "scales"], ["out", "total"], atomic=["total"])
    for x, (size, threads) in zip(both_layouts(data), [(50_000, 45_000), (20_000, 50_000)]):
        out, total = kernel(x, [1.0, 2.0, 3.0], out=(size, float), total=(1, int), threads=threads)
        i = np.arange(50_000)
        expected = np.pad(data.ravel(), (0, len(i) - data.size)) * (i % 3 + 1) + i
        assert_equal(out, np.where(i < threads, expected, 0)[:size])
        assert_equal(total, [data.sum()])

    mirror = wt.kernel("out[i] = x[x_size - 1u - i];", ["x"], name="mirror")
    assert_equal(wt.vmap(lambda row: mirror(row, out=row))(x), data[:, ::-1])
    shadowing = wt.kernel("{ let i = 0u; out[i] = x[i]; }", ["x"], name="mirror")
    for refused in (mirror, shadowing):
        with pytest.raises(wt.OutOfMemoryError, match=f"mirror: x passes .* of {LIMIT:,} bytes"):
            refused(x, out=x)


@with_low_limit
def test_a_compiled_function_matches_eager_and_repeats_its_bits():
    def step(x, weight, ids):
        hidden = (x[ids] @ weight).softmax(1).cumsum(0)
        return wt.segment_sum(hidden, ids, len(x)).flatten().sort().values

    def results(function):
        value = function(x, weight, ids)
        return [each.numpy() for each in (value, *wt.autograd.grad(value.sum(), [x, weight]))]

    x, weight = wt.randn(1500, 12, requires_grad=True), wt.randn(12, 8, requires_grad=True)
    ids, compiled = wt.tensor(random_ids(1500, 2000)), wt.compile(step)
    for eager, first, second in zip(results(step), results(compiled), results(compiled)):
        np.testing.assert_allclose(first, eager, rtol=0, atol=1e-4 * np.abs(eager).max())
        assert first.tobytes() == second.tobytes()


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
@with_usual_limit
def test_table_as_large_as_gpt2s():
    assert device.get().max_binding < 4 * 50_257 * 768
    train_a_table(50_257, 768)


@pytest.mark.slow
@with_usual_limit
def test_linear_on_600_000_rows_with_backward():
    data = np.resize(whole_numbers(10_007), (600_000, 64))
    layer, x = wt.nn.Linear(64, 64), wt.tensor(data, requires_grad=True)
    weight, bias = layer.weight.detach().numpy(), layer.bias.detach().numpy()
    y = layer(x)
    y.backward(x.detach())
    np.testing.assert_allclose(y.detach().numpy()[::7], data[::7] @ weight.T + bias, atol=1e-4)
    np.testing.assert_allclose(x.grad.numpy()[::7], data[::7] @ weight, atol=1e-4)
    assert_equal(layer.weight.grad, data.T @ data)
    assert_equal(layer.bias.grad, data.sum(0))


@pytest.mark.slow
@with_usual_limit
def test_cdist_of_6000_points():
    data = whole_numbers(6000, 3)
    x, gaps = wt.tensor(data), data[::7, None] - data
    for p in (1, 2):
        with counted() as cost:
            found = wt.cdist(x, x, p)
        assert_close(found[::7], np.linalg.norm(gaps, p, axis=-1))
        assert cost.peak_bytes < 3 * 4 * found.numel()


@pytest.mark.kernel
@in_new_process(WGTENSOR_MAX_BINDING="4096")
def test_elements_of_every_width():
    """Odd sizes make pieces share words. Partial results stay wide, so halves round only once."""
    data, ids = whole_numbers(1501, 7) + 4, random_ids(1501, 5001)
    index = wt.tensor(ids.astype(np.int64))
    for name in ("int8", "float16", "int64"):
        x, exact = wt.tensor(data.astype(name)), data.astype(np.int64)
        totals = summed_rows(data[ids], ids % 3, 3).astype(np.int64)
        pairs = [
            (x.T + x.T, 2 * exact.T),
            (x[index], exact[ids]),
            (x.sum(0), exact.sum(0)),
            (x.cumsum(0), exact.cumsum(0)),
            (x.T @ x, exact.T @ exact),
            (x.flatten().sort().values, np.sort(exact.ravel())),
            (wt.zeros_like(x[:3]).index_add(0, index % 3, x[index]), totals),
            ((x > 4).T.contiguous(), exact.T > 4),
        ]
        for number, (found, expected) in enumerate(pairs):
            assert_equal(found, expected.astype(found.numpy().dtype), (name, number))
