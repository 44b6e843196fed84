"""Float sums give the same bits by default, and scatters use atomics only on request."""

import numpy as np
import pytest

import wgtensor as wt
from tests.gpu.support import (
    assert_equal,
    bits,
    counted,
    limits,
    random_floats,
    random_ids,
    summed_rows,
    whole_numbers,
)
from tests.ops.compare import salvaged, tensor32
from wgtensor.cells.base import wrap
from wgtensor.gpu import device
from wgtensor.kernels import tuning
from wgtensor.kernels.reduce import reduce

pytestmark = pytest.mark.kernel


@pytest.fixture
def atomics_allowed():
    wt.use_deterministic_algorithms(False)
    yield
    wt.use_deterministic_algorithms(True)


@pytest.mark.parametrize("width", [1, 16])
def test_twenty_colliding_scatters_give_one_set_of_bits(width):
    data = random_floats(20_000, width) * 10.0 ** random_ids(6, 20_000, 1)
    ids, seen = random_ids(7, 20_000), set()
    x, reused = tensor32(data), wt.tensor(ids)
    for run in range(20):
        with limits(cached_bytes=2**30 * (run % 3 > 0)):  # Varies what the buffers held before.
            index = reused if run % 2 else wt.tensor(ids)
            seen.add(bits(wt.zeros(7, width).index_add(0, index, x)))
    assert len(seen) == 1
    # The data can tell orders apart, so one set of bits does mean one order.
    assert bits(wt.zeros(7, width).index_add(0, reused.flip(0), x.flip(0))) not in seen
    sums = np.frombuffer(seen.pop(), np.float32).reshape(7, width)
    assert (abs(sums - summed_rows(data, ids, 7)) < 1e-6 * summed_rows(abs(data), ids, 7)).all()


def test_bits_do_not_depend_on_where_submits_fall():
    def run(pause):
        x = wt.tensor(random_floats(50, 4), requires_grad=True)
        y = x
        for seed in range(3):
            ids = random_ids(50, 2, 3000, seed=seed)
            y = wt.segment_sum(y[ids[0]], ids[1], 50)
            pause()
        y.sum().backward()
        return bits(y), bits(x.grad)

    assert run(lambda: None) == run(wt.synchronize)


@pytest.mark.parametrize("width", [1, 3, 16])
def test_atomic_scatter_loses_nothing(atomics_allowed, width):
    data, ids = whole_numbers(140_003 // width, width), random_ids(2, 140_003 // width)
    base = whole_numbers(3, width)
    sums = wt.tensor(base).index_add(0, wt.tensor(ids), wt.tensor(data))
    assert_equal(sums, base + summed_rows(data, ids, 3))


def test_atomic_scatter_drops_padding_and_bad_ids(atomics_allowed):
    sums = wt.segment_sum(wt.tensor([1.0, 2, 4, 8]), wt.tensor([1, -1, 2, 1]) + 0, 2)
    with pytest.raises(IndexError, match="segment_sum"):
        wt.synchronize()
    assert salvaged(sums).tolist() == [0, 9]


def test_atomics_replace_the_sort_where_the_adapter_has_them(atomics_allowed):
    def dispatches():
        x, index = wt.ones(20_000), wt.tensor(random_ids(100, 20_000))
        with counted() as cost:
            wt.segment_sum(x, index, 100)
        return cost.dispatches

    relaxed = dispatches()
    wt.use_deterministic_algorithms(True)
    if "shader-float32-atomic" in device.get().features:
        assert relaxed <= 3 < dispatches()
    else:
        assert relaxed == dispatches()


def test_subgroups_give_the_bits_of_the_core_path(monkeypatch):
    """For teams from 2 members, which share a subgroup, to 256."""
    opened = device.get()
    if "subgroup" not in opened.features:
        pytest.skip("the device has no subgroups")
    monkeypatch.setattr(tuning, "current", lambda: tuning.TABLE["hardware"])
    cases = [random_floats(3, length) for length in (17, 65, 257, 4001)]

    def sums():
        return [wrap(reduce("add", wt.tensor(x)._value(), (1,))).numpy() for x in cases]

    shuffled = sums()
    monkeypatch.setattr(opened, "features", opened.features - {"subgroup"})
    for found, core, x in zip(shuffled, sums(), cases, strict=True):
        assert found.tobytes() == core.tobytes()
        np.testing.assert_allclose(found, x.sum(1, float), atol=1e-4)
