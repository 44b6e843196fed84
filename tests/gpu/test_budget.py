"""The limit on a submit's work follows measured times. Every clock here is made up."""

import itertools

import pytest

import wgtensor as wt
import wgtensor.nn.functional as F
from tests.gpu import mock
from tests.gpu.support import QUICK, ROOT, bits, counted, on_mock_gpu, random_floats
from wgtensor.gpu import budget, device, waits
from wgtensor.gpu.grid import BATCH_WORK, pieces
from wgtensor.gpu.stopwatch import Stopwatch

WATCHDOG_SECONDS = 2


class Kernel:
    """`rate` is the estimated work that it really does in a second."""

    def __init__(self, rate, template="matmul"):
        self.rate, self.template = rate, template


class Simulation:
    """A GPU that runs its submits in turn, and a host that polls it every so often."""

    def __init__(self):
        self.budget, self.now, self.ends = budget.Budget(), 0.0, []
        self.stopwatch = Stopwatch(self.budget.learn)
        self.stopwatch.clock = lambda: self.now

    def finished(self):
        return sum(end <= self.now for end in self.ends)

    def submit(self, works, delay=0.0):
        seconds = delay + sum(work / kernel.rate for kernel, work in works.items())
        self.ends.append(max([self.now, *self.ends[-1:]]) + seconds)
        self.stopwatch.start(len(self.ends), works, self.now, self.finished())
        return seconds

    def wait(self, pause=0.001):
        while self.stopwatch.running:
            self.now += pause
            self.stopwatch.look(self.finished(), self.now)

    def run(self, kernel, work):
        """The seconds of each piece of one dispatch."""
        cut = pieces((2**15, work), self.budget.limit(kernel))
        seconds = [self.submit({kernel: share}) for _, (_, share) in cut]
        self.wait()
        return seconds


@pytest.mark.parametrize("rate", [2**32, 2**34, 2**37, 2**40, 2**44])
def test_submits_settle_near_the_target_on_any_gpu(rate):
    gpu, kernel = Simulation(), Kernel(rate)
    calls = [gpu.run(kernel, rate) for _ in range(3)]
    assert max(map(max, calls)) < WATCHDOG_SECONDS
    shortest = min(budget.TARGET_SECONDS / 2, budget.MOST_WORK / rate)
    assert shortest <= max(calls[-1]) <= budget.SLOW_SECONDS


def test_one_kernel_does_not_vouch_for_another():
    gpu, overrated, underrated = Simulation(), Kernel(2**44), Kernel(2**33)
    gpu.run(overrated, 2**38)
    for _ in range(5):
        gpu.submit({overrated: 2**36, underrated: 2**24})
        gpu.wait()
    assert gpu.budget.limit(overrated) == budget.MOST_WORK
    assert gpu.budget.limit(underrated) == gpu.budget.limit(Kernel(1)) == BATCH_WORK


@pytest.mark.parametrize(("work", "template"), [(2**26, "matmul"), (2**32, "user")])
def test_little_work_or_lucky_data_proves_nothing(work, template):
    gpu, kernel = Simulation(), Kernel(2**50, template)
    for _ in range(100):
        gpu.submit({kernel: work})
        gpu.wait(pause=1e-5)
    assert gpu.budget.limit(kernel) == BATCH_WORK


def test_the_unpredictable_templates_exist():
    assert {each.stem for each in ROOT.glob("shaders/*.wgsl")} > budget.UNPREDICTABLE_TEMPLATES


def test_one_slow_submit_lowers_the_limit_and_its_like_do_not_compound():
    gpu, kernel = Simulation(), Kernel(2**42)
    gpu.run(kernel, 2**36)
    kernel.rate, limits = 2**38, []
    for _ in range(3):
        gpu.submit({kernel: 2**38})
        gpu.wait()
        limits.append(gpu.budget.limit(kernel))
    assert limits == pytest.approx([budget.TARGET_SECONDS * kernel.rate] * 3, rel=0.01)


@pytest.mark.parametrize("rate", [2**35, 2**44])
def test_a_host_that_polls_late_learns_nothing(rate):
    gpu, kernel = Simulation(), Kernel(rate)
    for _ in range(8):
        gpu.submit({kernel: BATCH_WORK})
    gpu.wait(pause=5)
    assert gpu.budget.limit(kernel) == gpu.budget.lowest == BATCH_WORK


def test_a_submit_that_hides_behind_a_long_one_gets_neither_its_blame_nor_much_credit():
    gpu, slow, hidden = Simulation(), Kernel(2**32), Kernel(2**50)
    gpu.submit({slow: BATCH_WORK})
    gpu.submit({hidden: BATCH_WORK})  # As if it had run beside the first.
    gpu.wait()
    assert gpu.budget.limit(hidden) == BATCH_WORK > 8 * gpu.budget.limit(slow)


def test_a_driver_that_compiles_in_a_submit_costs_one_call():
    gpu, kernel = Simulation(), Kernel(2**42)
    gpu.submit({kernel: 2**20}, delay=1.5)
    gpu.wait()
    assert gpu.budget.lowest == budget.LEAST_WORK
    gpu.run(kernel, 2**30)
    assert gpu.budget.limit(kernel) == gpu.budget.lowest == BATCH_WORK


def test_it_remembers_a_bounded_number_of_kernels(monkeypatch):
    monkeypatch.setattr(budget, "MAX_KERNELS", 2)
    gpu, slow = Simulation(), Kernel(2**32)
    gpu.run(slow, 2**32)
    for _ in range(2):
        assert gpu.budget.lowest < BATCH_WORK
        gpu.run(Kernel(2**42), 2**32)
    assert gpu.budget.limit(slow) == gpu.budget.lowest == BATCH_WORK


def tick(seconds):
    """The mock finishes a submit after some 270 polls, so this sets how long each one takes."""
    stopwatch = device.get().stream.stopwatch
    stopwatch.clock = itertools.count(stopwatch.clock(), seconds / 540).__next__


@on_mock_gpu(WGTENSOR_BATCH_WORK=None, WGTENSOR_POISON=None, **QUICK)
def test_a_slow_gpu_gets_the_same_bits_in_pieces_and_a_fast_one_whole_grids():
    gpu, x = mock.state(), wt.tensor(random_floats(2**20))
    gpu.busy, waits.LONGEST_PAUSE = True, 0
    step = wt.compile(lambda: x.pow(x))
    tick(1)
    with counted() as first:
        expected = bits(step())
    with counted() as second:
        assert bits(step()) == expected
    assert first.dispatches == 1 < second.dispatches <= second.submits

    gpu.skips_kernels = True
    tick(0.004)
    q, k, v = (wt.empty(1, 12, 4096, 64).requires_grad_() for _ in range(3))
    costs = []
    for _ in range(3):
        result = F.scaled_dot_product_attention(q, k, v)
        wt.synchronize()
        with counted() as cost:
            wt.autograd.grad(result, (q, k, v), q.detach())
            wt.synchronize()
        costs.append(cost)
    assert costs[0].submits > 16 and costs[-1].submits <= 4 and costs[-1].dispatches <= 6
