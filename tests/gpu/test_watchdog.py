"""No submit holds more than a set amount of work, and cutting an op up changes none of its bits."""

import pytest

import wgtensor as wt
from tests.gpu.support import bits, counted, random_floats, random_ids
from wgtensor.gpu import device, grid, stream
from wgtensor.gpu.plan import Placeholder, Recording
from wgtensor.kernels.array import Array
from wgtensor.kernels.launch import call_recording
from wgtensor.kernels.layout import row_major
from wgtensor.kernels.matmul import matmul
from wgtensor.kernels.reduce import reduce

pytestmark = pytest.mark.kernel

MAX_WORK = 2**22  # A little more than the longest workgroup here.
ROWS = 20_000
doubled = wt.kernel("out[i] = 2.0 * x[i];", inputs=["x"], outputs=["out"])


def written_in_place(x, ids):
    target = x * 2
    return target.index_add_(0, ids[:4000] + 0, x[:4000])


LONG_OPS = {
    "elementwise": lambda x, ids: x.sin(),
    "fused": lambda x, ids: wt.nn.functional.gelu(x),
    "matmul": lambda x, ids: x @ x[:32].T,
    "narrow matmul": lambda x, ids: x @ x[:3].T,
    "sum": lambda x, ids: x.sum(),
    "sum of columns": lambda x, ids: x.sum(0),
    "scan": lambda x, ids: x.flatten().cumsum(0),
    "softmax": lambda x, ids: x.softmax(1),
    "sort": lambda x, ids: x.flatten()[:20_000].argsort(),
    "sort of short rows": lambda x, ids: x.argsort(1),
    "search": lambda x, ids: wt.searchsorted(wt.arange(-3, 3, 0.01), x),
    "gather": lambda x, ids: x[ids + 0],
    "scatter": lambda x, ids: wt.segment_sum(x, ids % 40, ROWS),
    "scatter into few rows": lambda x, ids: wt.segment_sum(x, ids % 2, 2),
    "int32 scatter": lambda x, ids: wt.zeros_like(x.int()).index_add(0, ids + 0, x.int()),
    "scatter in place": written_in_place,
    "user's kernel": lambda x, ids: doubled(x, out=x),
}


@pytest.fixture
def submitted(monkeypatch):
    """The estimated work of each submit."""
    found, submit = [], stream.Stream._submit

    def record(self, *arguments):
        found.append(self._batches[0].work)
        return submit(self, *arguments)

    monkeypatch.setattr(stream.Stream, "_submit", record)
    return found


def lower_the_limit(monkeypatch, submitted):
    wt.synchronize()
    submitted.clear()
    for name, value in {"max_work": MAX_WORK, "_capacity": MAX_WORK, "_budget": None}.items():
        monkeypatch.setattr(device.get().stream, name, value)


def inputs():
    return wt.tensor(random_floats(ROWS, 32)), wt.tensor(random_ids(ROWS, ROWS))


@pytest.mark.parametrize("name", LONG_OPS)
def test_a_long_op_is_split_and_gives_the_same_bits(name, monkeypatch, submitted):
    x, ids = inputs()
    with counted() as whole:
        expected = bits(LONG_OPS[name](x, ids))
    lower_the_limit(monkeypatch, submitted)
    with counted() as split:
        found = bits(LONG_OPS[name](x, ids))
    assert found == expected
    assert split.dispatches > whole.dispatches and split.pipelines == 0
    assert max(submitted) <= MAX_WORK


def test_a_plan_is_split_and_profiled(monkeypatch, submitted):
    step = wt.compile(
        lambda x, ids: wt.segment_sum((x @ x[:32].T)[ids].sigmoid(), ids, ROWS).sum(0)
    )
    x, ids = inputs()
    expected = bits(step(x, ids))
    with counted() as whole:
        step(x, ids)
    lower_the_limit(monkeypatch, submitted)
    with counted() as split:
        assert bits(step(x, ids)) == expected
    assert split.dispatches > 4 * whole.dispatches and max(submitted) <= MAX_WORK
    if "timestamp-query" in device.get().features:
        with wt.profile() as profile:
            step(x, ids)
        assert len(profile.events) == split.dispatches


def test_many_ops_share_the_limit(monkeypatch, submitted):
    x = wt.zeros(40_000)
    lower_the_limit(monkeypatch, submitted)
    with counted() as cost:
        for _ in range(40):
            x = x + 1
        assert x[-1].item() == 40
    assert cost.dispatches == 40 and max(submitted) <= MAX_WORK < sum(submitted) / 4


def test_an_interrupt_cannot_tear_a_split_write(monkeypatch, submitted):
    def interrupted():
        raise KeyboardInterrupt

    x = wt.zeros(2**20)
    lower_the_limit(monkeypatch, submitted)
    with monkeypatch.context() as patch, counted() as cost, pytest.raises(KeyboardInterrupt):
        patch.setattr(device.get().stream, "advance", interrupted)
        x[1:] = 1
    assert x[1:].unique().tolist() == [1] and cost.dispatches > 1


def estimated(launcher, *shapes):
    """The work of a launcher's dispatches, which are recorded and never run."""
    arrays = [Array(Placeholder(4), wt.float32, row_major(shape)) for shape in shapes]
    call_recording(recording := Recording(), launcher, *arrays)
    return sum(dispatch.grid[1] for dispatch in recording.dispatches)


def test_estimates_follow_the_arithmetic_and_the_traffic():
    products = 4096 * 2048 * 4096
    assert products < estimated(matmul, (4096, 2048), (2048, 4096)) < 3 * products
    words = 2**26
    assert 8 * words < estimated(lambda x: reduce("add", x, (0,)), (words,)) < 16 * words


@pytest.mark.parametrize("workgroups", [1, 7, 65_535, 65_536, 2**25])
@pytest.mark.parametrize("work", [0, 2**32 + 1, 2**43])
def test_pieces_cover_the_grid_and_fit_the_limits(workgroups, work):
    covered = 0
    for first, (count, share) in grid.pieces((workgroups, work), 2**32):
        assert first == covered and 0 < count <= grid.MAX_WORKGROUPS
        assert share <= 2**32 or count == 1
        covered += count
    assert covered == workgroups


def test_the_limit_is_measured_on_a_gpu_unless_the_variable_fixes_it(monkeypatch):
    monkeypatch.delenv("WGTENSOR_BATCH_WORK", raising=False)
    assert grid.fixed_batch_work(is_software=False) is None
    assert grid.fixed_batch_work(is_software=True) == grid.BATCH_WORK
    monkeypatch.setenv("WGTENSOR_BATCH_WORK", "1000")
    assert grid.fixed_batch_work(is_software=False) == 1000
    for nonsense in ("0", "-1", "lots"):
        monkeypatch.setenv("WGTENSOR_BATCH_WORK", nonsense)
        with pytest.raises(ValueError, match=f"WGTENSOR_BATCH_WORK={nonsense} must be"):
            grid.fixed_batch_work(is_software=False)
