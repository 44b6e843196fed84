"""The buffer pool: size classes, both caps on the cache, the budget, its figures and poison."""

import numpy as np
import pytest

import wgtensor as wt
from tests.gpu.support import active_bytes, counted, in_new_process, in_threads, limits
from wgtensor.gpu import device, pool
from wgtensor.gpu.buffer import Block

KIB, MIB, GIB = 2**10, 2**20, 2**30


@pytest.fixture(autouse=True)
def empty_cache():
    active_bytes()
    wt.memory.empty_cache()


def allocate(nbytes):
    return wt.ones(nbytes // 4)


def cached():
    return wt.memory.stats().cached_bytes


def test_size_classes_are_few_and_waste_at_most_a_quarter():
    size_class = device.get().pool.size_class
    sizes = np.unique(np.geomspace(64, 2**25, 3000).astype(int) * 4).tolist()
    assert all(size <= size_class(size) <= 1.25 * size for size in sizes)
    assert len({size_class(size) for size in sizes}) == 4 * 19 + 1


def test_no_size_class_pushes_a_tensor_over_a_limit():
    opened = device.get()
    for limit in (opened.max_binding, opened.max_buffer):
        assert opened.pool.size_class(limit - 4) <= limit


def test_figures_follow_allocation_release_and_reuse():
    wt.memory.reset_peak()
    start = wt.memory.stats()

    def change():
        return tuple(now - before for now, before in zip(wt.memory.stats(), start))

    assert start._fields == ("active_bytes", "cached_bytes", "peak_bytes", "hits", "misses")
    first, second = allocate(8 * KIB), allocate(8 * KIB)
    assert change() == (16 * KIB, 0, 16 * KIB, 0, 2)
    del first
    assert change() == (8 * KIB, 8 * KIB, 16 * KIB, 0, 2)
    second = second[1:] + 1  # Smaller, but of the same class.
    assert change() == (8 * KIB, 8 * KIB, 16 * KIB, 1, 2)
    wt.memory.reset_peak()
    wt.memory.empty_cache()
    assert change() == (8 * KIB, 0, 8 * KIB, 1, 2)
    assert second.sum().item() == 2 * (2 * KIB - 1)


def test_buffer_returns_when_its_last_holder_lets_go():
    x = allocate(8 * KIB)
    view, clone = x[:3], x.clone()
    del x, clone
    assert cached() == 0
    del view
    assert cached() == 8 * KIB


@pytest.mark.parametrize(("cap", "kept"), [(24 * KIB, 3), (24 * KIB - 1, 2), (0, 0)])
def test_byte_cap_refuses_the_release_that_would_pass_it(cap, kept):
    with limits(cached_bytes=cap):
        tensors = [allocate(8 * KIB) for _ in range(5)]
        for released in range(1, 6):
            tensors.pop()
            assert cached() == min(released, kept) * 8 * KIB


@pytest.mark.parametrize("cap", [0, 2])
def test_bucket_cap_refuses_the_release_that_would_pass_it(cap):
    with limits(per_bucket=cap):
        tensors, others = [allocate(8 * KIB) for _ in range(4)], [allocate(KIB) for _ in range(4)]
        for released in range(1, 5):
            del tensors[-1], others[-1]
            assert cached() == min(released, cap) * 9 * KIB


def test_lowering_a_cap_trims_the_cache():
    tensors = [allocate(8 * KIB) for _ in range(4)]
    tensors.clear()
    with limits(cached_bytes=20 * KIB):
        assert cached() == 16 * KIB


def test_budget_empties_the_cache_and_only_then_raises():
    with limits(total_bytes=active_bytes() + 96 * KIB):
        allocate(64 * KIB)
        first = allocate(32 * KIB)
        assert cached() == 64 * KIB
        second = allocate(48 * KIB)
        assert cached() == 0
        with pytest.raises(wt.OutOfMemoryError, match=r"ones: 32,768 more bytes.*budget"):
            allocate(32 * KIB)
        del second
        assert (first + first).sum().item() == 2 * 8 * KIB


def test_budget_also_binds_a_request_that_the_cache_could_meet():
    allocate(64 * KIB)
    with limits(total_bytes=active_bytes() + 32 * KIB), pytest.raises(wt.OutOfMemoryError):
        allocate(64 * KIB)


def test_set_limits_returns_the_old_ones_and_refuses_nonsense():
    before = wt.memory.set_limits()
    with limits(per_bucket=3):
        assert wt.memory.set_limits() == before._replace(per_bucket=3)
    with pytest.raises(ValueError, match="set_limits: total_bytes"):
        wt.memory.set_limits(per_bucket=1, total_bytes=-1)
    with pytest.raises(TypeError, match="set_limits: cached_bytes"):
        wt.memory.set_limits(cached_bytes="1 GiB")
    assert wt.memory.set_limits() == before


def test_warm_loop_never_misses():
    x = allocate(8 * KIB)
    for _ in range(2):
        with counted() as cost:
            for _ in range(20):
                x = (x + x) * 0.5
    assert (cost.misses, cost.hits) == (0, 40)


def test_buffers_released_in_other_threads_all_come_back():
    before, tensors = active_bytes(), [allocate(KIB) for _ in range(400)]
    in_threads(lambda _: [(tensors.pop() + 1).shape for _ in range(100)], 4)
    assert active_bytes() == before


def pool_without_memory(**changes):
    """A GPU's pool whose blocks are only sizes, so that a test may ask for gigabytes."""
    budget = pool.default_limits("discrete")._replace(**changes)
    return pool.Pool(budget, 2**31, 2**31, lambda size: Block(None, size), lambda block: None)


def take_together(empty, count, nbytes):
    return len([empty.take(nbytes) for _ in range(count)])


def test_cache_grows_to_hold_a_large_step():
    empty, misses = pool_without_memory(), []
    for _ in range(3):
        take_together(empty, 24, 256 * MIB)
        take_together(empty, 50, 96 * MIB)
        take_together(empty, 3000, KIB)
        misses.append(empty.stats().misses)
    assert empty.stats().peak_bytes == 6 * GIB and misses == [3074] * 3


def test_changing_shapes_leave_the_pool_within_twice_the_peak_and_the_allowance():
    empty, rng = pool_without_memory(), np.random.default_rng(0)
    for nbytes in np.exp2(rng.uniform(20, 28, 500)).astype(int).tolist():
        take_together(empty, 2 * GIB // empty.size_class(nbytes), nbytes)
        take_together(empty, 1, 12345)
        assert empty.stats().cached_bytes <= 2 * (2 * GIB) + pool.ALLOWED_BYTES
    before = empty.stats().misses
    take_together(empty, 1, 12345)  # What every step uses is never the one to go.
    assert empty.stats().misses == before


@pytest.mark.parametrize(("cap", "kept"), [(pool.UNLIMITED, GIB), (8 * GIB, 6 * GIB)])
def test_a_past_peak_is_freed_unless_a_cap_allows_it(monkeypatch, cap, kept):
    monkeypatch.setattr(pool, "PERIOD", 100)
    empty = pool_without_memory(cached_bytes=cap)
    take_together(empty, 24, 256 * MIB)
    for _ in range(300):
        empty.take(KIB)
    assert kept - 256 * MIB < empty.stats().cached_bytes <= kept + KIB
    assert (empty.stats().misses, empty.recent_peak()) == (25, KIB)


def test_a_past_peak_is_freed_though_a_plan_keeps_to_a_newer_block(monkeypatch):
    monkeypatch.setattr(pool, "PERIOD", 100)
    empty, habits = pool_without_memory(), pool.Habits()
    peak = [empty.take(256 * MIB) for _ in range(24)]
    for _ in range(150):
        empty.take(256 * MIB, habits, 0)
        empty.take(KIB, habits, 1)
        peak.clear()
    assert empty.stats().cached_bytes <= GIB + KIB
    assert empty.stats().misses == 26


def test_habits_forget_the_blocks_that_a_slot_has_left():
    empty, habits = pool_without_memory(), pool.Habits()
    kept = [empty.take(4, habits, 0) for _ in range(10)]
    assert habits.claims == {kept[-1].block.key: 1}


def recycled_words():
    wt.ones(1000, dtype=wt.int32)
    opened = device.get()
    return opened.read(opened.allocate(4000), 0, 4000)


@in_new_process(WGTENSOR_POISON="1")
def test_poison_fills_new_and_recycled_buffers_with_nan():
    opened = device.get()
    for words in (opened.read(opened.allocate(260), 0, 260), recycled_words()):
        assert np.isnan(words.view(np.float32)).all()


@in_new_process(WGTENSOR_POISON=None)
def test_without_poison_a_recycled_buffer_is_left_as_it_was():
    assert (recycled_words() == 1).all()
