"""Elements that share a word: their rounding, their accumulation, and writes that must not race."""

import numpy as np
import pytest

import wgtensor as wt

pytestmark = pytest.mark.kernel

HALVES = [wt.float16, wt.bfloat16]
NARROW = [wt.bool, wt.uint8, wt.int8, wt.int16, *HALVES]


def over(dtypes):
    return pytest.mark.parametrize("dtype", dtypes, ids=lambda dtype: dtype.name)


def drawn(dtype, *shape, seed=0):
    values = np.random.default_rng(seed).integers(0, 2 if dtype is wt.bool else 100, shape)
    return values.astype(dtype.numpy)


def assert_same(tensor, expected):
    actual = tensor.numpy()
    assert (actual.dtype, actual.shape) == (expected.dtype, expected.shape)
    assert actual.tobytes() == expected.tobytes()


@over([*NARROW, wt.float32])
def test_an_element_takes_its_own_width(dtype):
    before = wt.memory.stats().active_bytes
    x = wt.ones(2**16, dtype=dtype)
    assert wt.memory.stats().active_bytes - before == 2**16 * x.element_size()
    assert x.element_size() == dtype.numpy.itemsize


@over(HALVES)
def test_every_half_widens_exactly_and_survives_a_copy(dtype):
    every = np.arange(2**16, dtype=np.uint16).view(dtype.numpy)
    x = wt.tensor(every, dtype)
    assert_same(x.flip(0).contiguous(), every[::-1])
    with np.errstate(invalid="ignore"):
        np.testing.assert_array_equal(x.float().numpy(), every.astype(np.float32))


@over(HALVES)
def test_rounding_to_a_half_goes_to_the_nearest_even(dtype):
    with np.errstate(all="ignore"):
        bits = np.arange(2**16, dtype=np.uint16).view(dtype.numpy).astype(np.float32).view("u4")
        # Each half, the ties between neighbours, and the floats on either side of those.
        middles = bits[:-1] // 2 + bits[1:] // 2
        ties = (bits.view("f4")[:-1] / 2 + bits.view("f4")[1:] / 2).view("u4")
        near = [
            each + np.uint32(1) - np.uint32(n) for each in (bits, middles, ties) for n in range(3)
        ]
        others = np.float32([65519.99, 65520, 2.0**-25, 2.0**-25 * 1.001, 1e-30, 3.4e38])
        floats = np.concatenate([np.concatenate(near).view("f4"), others, -others])
        expected = floats.astype(dtype.numpy).astype(np.float32)
        actual = wt.tensor(floats).to(dtype).numpy().astype(np.float32)
    np.testing.assert_array_equal(actual, expected)


@over([wt.uint8, wt.int8, wt.int16])
def test_small_integers_wrap_after_every_step(dtype):
    values = np.linspace(dtype.lowest, dtype.highest, 256).astype(dtype.numpy)
    a, b = values[:, None], values[None]

    def steps(a, b):
        return ((a * b + a) // 3 - b) >> 1

    x, y = wt.tensor(a, dtype), wt.tensor(b, dtype)
    assert_same(steps(x, y), steps(a, b))
    assert_same(wt.compile(steps)(x, y), steps(a, b))


@over(HALVES)
def test_fused_steps_round_as_separate_ones_do(dtype):
    def steps(x):
        return ((x * 1.1 + 1000) - 1000).exp() / 3

    x = wt.randn(1001).to(dtype)
    assert_same(wt.compile(steps)(x), steps(x).numpy())


@over(HALVES)
def test_halves_accumulate_in_float32(dtype):
    """Adding 1 to a half stops at 2,048 or 256."""
    ones, total = wt.ones(8192, dtype=dtype), 8192
    assert ones.sum().item() == ones.cumsum(0)[-1].item() == (ones @ ones).item() == total
    assert ones.reshape(2048, 4).sum(0).tolist() == [2048] * 4
    assert (ones.expand(20, -1) @ ones.expand(20, -1).T).unique().tolist() == [total]
    assert wt.segment_sum(ones, np.zeros(total, int), 1).tolist() == [total]
    assert ones.softmax(0).unique().tolist() == [1 / total]
    table = wt.zeros(1, dtype=dtype, requires_grad=True)
    table[np.zeros(total, int)].backward(ones)
    assert table.grad.tolist() == [total]


@over(NARROW)
def test_strided_writes_leave_their_neighbours(dtype):
    expected = drawn(dtype, 301, 67)
    x = wt.tensor(expected, dtype)
    keys = [np.s_[:, 1::2], np.s_[1::3, 5:-1], np.s_[::-1, ::-3], np.s_[7], np.s_[:, 66]]
    for seed, key in enumerate(keys, 1):
        kept, before = (x.clone() if seed % 2 else None), expected.copy()  # Else it is donated.
        expected[key] = drawn(dtype, *expected[key].shape, seed=seed)
        x[key] = wt.tensor(expected[key], dtype)
        assert_same(x, expected)
        if kept is not None:
            assert_same(kept, before)
    pieces = [expected[:, :3], expected[:, 3:4], expected[:, 4:].copy()]
    assert_same(wt.cat([wt.tensor(piece, dtype) for piece in pieces], 1), expected)


@over(NARROW)
@pytest.mark.parametrize("width", [1, 3, 8])
def test_scattered_writes_leave_their_neighbours(dtype, width):
    rng = np.random.default_rng(0)
    expected = drawn(dtype, 20_001, width)
    x = wt.tensor(expected, dtype)
    for count in (2000, 15_000):  # Invocations follow the positions, and then the rows.
        ids, rows = rng.integers(0, 20_001, count), drawn(dtype, count, width, seed=count)
        x[ids], expected[ids] = wt.tensor(rows, dtype), rows
        assert_same(x, expected)
    ids = rng.integers(0, 20_001, 9000)
    x[ids] = expected[ids] = 1  # One constant needs no order, so these writes collide.
    assert_same(x, expected)
    rows = drawn(dtype, 9000, width, seed=1)
    np.maximum.at(expected, ids, rows)
    assert_same(x.index_reduce_(0, ids, wt.tensor(rows, dtype), "amax"), expected)


@over(NARROW)
def test_reads_start_and_end_anywhere_in_a_word(dtype):
    values = drawn(dtype, 11)
    x = wt.tensor(values, dtype)
    for start in range(5):
        for end in range(start, 12):
            assert_same(x[start:end], values[start:end])
        assert_same(x[start:].clone(), values[start:])


@over([wt.float16, wt.int8])
@pytest.mark.parametrize("sizes", [(5, 7, 3), (64, 300, 68), (130, 33, 131)], ids=str)
def test_products_read_and_write_narrow_elements(dtype, sizes):
    m, k, n = sizes
    a, b = drawn(dtype, m, k) % 4, drawn(dtype, k, n, seed=1) % 4
    expected = (a.astype(np.int64) @ b.astype(np.int64)).astype(dtype.numpy)
    x, y = wt.tensor(a, dtype), wt.tensor(b, dtype)
    assert_same(x @ y, expected)
    assert_same(x.T.contiguous().T @ y.T.contiguous().T, expected)
