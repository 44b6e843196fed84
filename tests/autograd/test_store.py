"""GradientStore and autograd.gradients."""

import gc

import pytest

import wgtensor as wt
from tests.ops.compare import assert_equals, floats, leaf

SIZE = 4096


@pytest.fixture
def store():
    return wt.GradientStore()


def active_bytes():
    gc.collect()
    wt.synchronize()
    return wt.memory.stats().active_bytes


def test_gradients_holds_the_leaves_that_were_used_and_leaves_grad_alone():
    a, b, unused, constant = leaf([1, 2]), leaf([3, 4]), leaf([5]), floats([2, 2])
    a.grad = floats([100, 100])
    inner = a * b
    inner.retain_grad()
    store = wt.autograd.gradients((inner * constant).sum())
    assert isinstance(store, wt.GradientStore)
    assert len(store) == 2
    assert_equals(store[a], [6, 8])
    assert_equals(store[b], [2, 4])
    assert not any(tensor in store for tensor in (inner, unused, constant))
    assert_equals(a.grad, [100, 100])
    assert b.grad is inner.grad is None


def test_keys_are_identities(store):
    a, twin = leaf([1, 2]), leaf([1, 2])
    store.accumulate(a, floats([5, 6]))
    assert a in store
    assert twin not in store
    assert a.detach() not in store
    with wt.no_grad():
        a += 1
    [(key, gradient)] = store.items()
    assert key is a
    assert_equals(gradient, [5, 6])


def test_dropped_key_is_not_mistaken_for_a_new_tensor(store):
    for _ in range(20):
        key = leaf([0])
        assert key not in store
        store.accumulate(key, floats([1]))
        del key


def test_absent_key(store):
    x = leaf([1])
    assert store.get(x) is store.remove(x) is None
    with pytest.raises(KeyError):
        store[x]
    assert len(store) == 0


def test_replace_and_remove(store):
    x = leaf([1])
    store.accumulate(x, floats([2]))
    store.replace(x, floats([7]))
    assert_equals(store.get(x), [7])
    assert_equals(store.remove(x), [7])
    assert x not in store


def test_first_accumulate_shares_the_buffer_and_later_ones_make_a_new_one(store):
    x, gradient = wt.zeros(SIZE), wt.arange(float(SIZE))
    before, dispatches = active_bytes(), wt.counters().dispatches
    store.accumulate(x, gradient)
    assert (active_bytes(), wt.counters().dispatches) == (before, dispatches)
    held = store[x]
    store.accumulate(x, gradient)
    assert active_bytes() >= before + 4 * SIZE
    assert (store[x][3].item(), held[3].item(), gradient[3].item()) == (6, 3, 3)


@pytest.mark.parametrize("put", ["accumulate", "replace"])
def test_entry_is_a_writable_tensor_of_its_own(store, put):
    a, b, gradient = leaf([0, 0]), leaf([0, 0]), floats([1])
    for key in (a, b):
        getattr(store, put)(key, gradient.expand(2))
    store[a][0] = 5
    gradient += 1
    assert_equals(store[a], [5, 1])
    assert_equals(store[b], [1, 1])


@pytest.mark.parametrize("put", ["accumulate", "replace"])
@pytest.mark.parametrize("shape", [(3, 2), (6,), (3,), ()], ids=str)
def test_other_shape_is_refused_and_changes_nothing(store, put, shape):
    present, absent = wt.zeros(2, 3), wt.zeros(2, 3)
    store.accumulate(present, wt.ones(2, 3))
    for key in (present, absent):
        with pytest.raises(ValueError) as raised:
            getattr(store, put)(key, wt.ones(shape))
        assert "(2, 3)" in str(raised.value)
        assert str(shape) in str(raised.value)
    assert len(store) == 1
    assert_equals(store[present], [[1] * 3] * 2)


def test_replaced_buffer_returns_to_the_pool_when_its_last_holder_lets_go(store):
    x = wt.zeros(SIZE)
    store.accumulate(x, wt.rand(SIZE))
    with_one, held = active_bytes(), store[x]
    store.replace(x, wt.rand(SIZE))
    assert active_bytes() >= with_one + 4 * SIZE
    del held
    assert active_bytes() == with_one
