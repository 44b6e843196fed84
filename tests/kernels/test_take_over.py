"""A small write into a large tensor reuses its buffer, but only when nobody could notice."""

import threading
from functools import partial

import pytest

import wgtensor as wt
from tests.gpu.support import assert_equal, bits, counted, random_floats, random_ids
from wgtensor.cells.base import wrap
from wgtensor.transforms import donation

ROWS, WIDTH = 20_000, 4
BASE, IDS, VALUES = random_floats(ROWS, WIDTH), random_ids(30, 100) * 600, random_floats(100, WIDTH)


def wide(index):
    return index[:, None].expand(100, WIDTH)


WRITES = {
    "x[index] = v": lambda x, index, v: x.__setitem__(index, v),
    "x[index] = 0": lambda x, index, v: x.__setitem__(index, 0.0),
    "x[index] += v": lambda x, index, v: x.__setitem__(index, x[index].add_(v)),
    "x[index, 1] = v": lambda x, index, v: x.__setitem__((index, 1), v[:, 0]),
    "x[5:105] = v": lambda x, index, v: x.__setitem__(slice(5, 105), v),
    "x[5:105].add_": lambda x, index, v: x[5:105].add_(v),
    "x[1:].index_add_": lambda x, index, v: x[1:].index_add_(0, index, v),
    "index_add_": lambda x, index, v: x.index_add_(0, index, v),
    "index_copy_": lambda x, index, v: x.index_copy_(0, index, v),
    "index_fill_": lambda x, index, v: x.index_fill_(0, index, 7.0),
    "index_put_": lambda x, index, v: x.index_put_((index,), v, accumulate=True),
    "index_reduce_": lambda x, index, v: x.index_reduce_(0, index, v, "amax"),
    "scatter_": lambda x, index, v: x.scatter_(0, wide(index), v),
    "scatter_add_": lambda x, index, v: x.scatter_add_(0, wide(index), v),
    "put_": lambda x, index, v: x.put_(index, v[:, 0]),
}


def write(x, name="index_add_"):
    WRITES[name](x, wt.tensor(IDS), wt.tensor(VALUES))


@pytest.mark.kernel
@pytest.mark.parametrize("name", WRITES)
def test_unshared_buffer_is_reused_with_the_same_bits(name):
    alone, shared = wt.tensor(BASE), wt.tensor(BASE)
    sharer = shared.clone()
    with counted() as taking:
        write(alone, name)
    with counted() as copying:
        write(shared, name)
    assert taking.peak_bytes < BASE.nbytes / 10 and copying.peak_bytes >= BASE.nbytes
    assert bits(alone) == bits(shared) != BASE.tobytes()
    assert_equal(sharer, BASE)


def test_views_do_not_prevent_it_and_see_the_write():
    x = wt.tensor(BASE)
    column, detached = x[:, 1], x.detach()
    with counted() as cost:
        write(x)
    assert cost.peak_bytes < BASE.nbytes / 10
    assert bits(x) == bits(detached) != BASE.tobytes()
    assert_equal(column, x.numpy()[:, 1])


def test_it_resumes_once_the_other_holder_is_gone():
    x = wt.tensor(BASE)
    snapshot = x.clone()
    del snapshot
    with counted() as cost:
        write(x)
    assert cost.peak_bytes < BASE.nbytes / 10


def saved_for_backward(x, multiply=wt.mul):
    weight = wt.ones(ROWS, WIDTH, requires_grad=True)
    loss = multiply(weight, x).sum()
    return lambda: wt.autograd.grad(loss, weight)[0]


class Multiply(wt.autograd.Function):
    @staticmethod
    def forward(ctx, weight, x):
        ctx.save_for_backward(x)
        return weight * x

    @staticmethod
    def backward(ctx, g):
        return g * ctx.saved_tensors[0], None


def in_a_vjp(x):
    _, pull = wt.func.vjp(lambda weight: weight * x, wt.ones(ROWS, WIDTH))
    return lambda: pull(wt.ones(ROWS, WIDTH))[0]


def in_a_store(x):
    store, key = wt.GradientStore(), wt.zeros(ROWS, WIDTH, requires_grad=True)
    store.accumulate(key, x)
    return lambda: store[key]


def as_a_gradient(x):
    leaf = wt.zeros(ROWS, WIDTH, requires_grad=True)
    (leaf + 0).backward(x)
    return lambda: leaf.grad


def copied_by(copy):
    return lambda x: copy(x).clone


copied_into = wt.compile(lambda target, source: target.copy_(source))


def copied_into_a_closure(x):
    target = wt.empty(ROWS, WIDTH)
    wt.compile(lambda source: target.copy_(source))(x)
    return target


def assigned_as_data(x):
    target = wt.empty(ROWS, WIDTH)
    target.data = x.clone()
    return target


def pending_in_a_fused_backward(x):
    weight = wt.ones(ROWS, WIDTH, requires_grad=True)
    loss = wt.compiler.fuse(lambda x: (weight * x.neg().neg()).sum())(x)
    return lambda: wt.autograd.grad(loss, weight)[0]


HOLDERS = {
    "clone": copied_by(wt.clone),
    "copy_": copied_by(lambda x: wt.empty(ROWS, WIDTH).copy_(x)),
    "wt.tensor": copied_by(wt.tensor),
    "two flips": copied_by(lambda x: x.flip(0).flip(0)),
    "clone of a view": copied_by(lambda x: x.T.clone().T),
    "cat of one": copied_by(lambda x: wt.cat([x])),
    "compiled result": copied_by(wt.compile(wt.clone)),
    "compiled copy_": copied_by(lambda x: copied_into(wt.empty(ROWS, WIDTH), x)),
    "compiled copy_ into a closure": copied_by(copied_into_a_closure),
    "fused result": copied_by(wt.compiler.fuse(wt.clone)),
    "assigned .data": copied_by(assigned_as_data),
    "pending work": pending_in_a_fused_backward,
    "an unregistered reference to the array": lambda x: partial(wrap, x._value()),
    "an unregistered view of the buffer": lambda x: partial(wrap, x.T.T.flip(0).flip(0)._value()),
    "vmap result": copied_by(wt.vmap(wt.clone)),
    "saved value": saved_for_backward,
    "saved view": lambda x: saved_for_backward(x.T.T),
    "saved by a Function": lambda x: saved_for_backward(x, Multiply.apply),
    "saved by compile": lambda x: saved_for_backward(x, wt.compile(wt.mul)),
    "saved under vmap": lambda x: saved_for_backward(x, wt.vmap(wt.mul)),
    "vjp": in_a_vjp,
    "store": in_a_store,
    ".grad": as_a_gradient,
}


@pytest.mark.parametrize("name", ["index_add_", "x[5:105] = v"])
@pytest.mark.parametrize("holder", HOLDERS)
def test_no_holder_sees_the_write(holder, name):
    x = wt.tensor(BASE)
    old_value = HOLDERS[holder](x)
    write(x, name)
    assert bits(x) != BASE.tobytes()
    assert_equal(old_value(), BASE)


def test_saved_index_is_not_overwritten():
    x, index = wt.ones(3, requires_grad=True), wt.tensor([0, 0, 2] + [1] * 500)
    picked = x[index]
    index[[0, 1]] = wt.tensor([2, 2])
    picked.sum().backward()
    assert x.grad.tolist() == [2, 500, 1]


def test_base_that_the_write_itself_saves_is_not_overwritten():
    leaf, factor = wt.tensor(BASE, requires_grad=True), wt.tensor([[2.0] * 4], requires_grad=True)
    x = leaf * 1
    x.index_reduce_(0, [9], factor, "prod")
    x.sum().backward()
    assert_equal(factor.grad, BASE[9:10])


def test_source_and_index_inside_the_target_are_read_first():
    x = wt.arange(1000)
    x[x[1:4]] = x[2:5]
    assert x[:6].tolist() == [0, 2, 3, 4, 4, 5]
    x[1:4] = x[0:3]
    assert x[:6].tolist() == [0, 0, 2, 3, 4, 5]


@pytest.mark.parametrize("name", ["x[index] = v", "index_add_", "x[5:105] = v"])
def test_write_to_one_copy_of_a_repeated_value_reaches_no_other(name):
    # The result is not mapped, so its two entries may share their memory.
    both, alone = wt.vmap(lambda _: wt.tensor(BASE))(wt.zeros(2)), wt.tensor(BASE)
    write(both[1], name)
    write(alone, name)
    assert_equal(both, [BASE, alone.numpy()])


def test_write_to_one_row_of_a_sums_gradient_reaches_no_other():
    x = wt.zeros(2, 3, requires_grad=True)
    x.sum(0).backward(wt.tensor([1.0, 2.0, 3.0]) + 0)
    x.grad[1:, [0]] = 9
    assert x.grad.tolist() == [[1, 2, 3], [9, 2, 3]]


def test_earlier_queued_reads_see_the_old_values():
    x = wt.tensor(BASE)
    doubled = x * 2
    write(x)
    assert_equal(doubled, BASE * 2)


def test_a_write_in_a_compiled_call_leaves_the_value_that_it_replaced():
    outer = wt.tensor([0.0, 0.0])

    @wt.compile
    def overwrite():
        constant = wt.tensor([1.0, 2.0])
        outer.data = constant.clone()
        outer[0] = 9
        return constant

    assert (overwrite().tolist(), outer.tolist()) == ([1, 2], [9, 2])


def test_a_mapped_source_is_not_written_into_a_plain_tensor():
    x = wt.tensor([1.0, 2.0])
    with pytest.raises(RuntimeError, match="belongs to vmap"):
        wt.vmap(lambda value: x.index_add_(0, [0], value))(wt.ones(3, 1))
    assert x.tolist() == [1, 2]


def test_a_mapped_value_that_only_its_tensor_holds_is_written_without_a_buffer():
    def first_cleared(row):
        doubled = row * 2
        doubled[0] = 0
        return doubled

    assert wt.vmap(first_cleared)(wt.ones(2, 2)).tolist() == [[0, 2], [0, 2]]


def test_tracked_writes_reuse_the_buffer_and_keep_their_gradients():
    leaf, values = wt.tensor(BASE, requires_grad=True), wt.tensor(VALUES, requires_grad=True)
    x = leaf * 2
    with counted() as cost:
        x.index_add_(0, wt.tensor(IDS), values)
        x[:1] = 0
    assert cost.peak_bytes < BASE.nbytes / 10
    x.sum().backward()
    assert leaf.grad[:2, 0].tolist() == [0, 2]
    assert values.grad[:, 0].tolist() == (IDS != 0).tolist()


def test_what_was_cached_on_the_buffer_is_dropped():
    ids, ones = wt.tensor([0, 0, 1]), wt.ones(3)
    assert wt.segment_sum(ones, ids, 2).tolist() == [2, 1]
    ids[1] = 1
    assert wt.segment_sum(ones, ids, 2).tolist() == [1, 2]


def test_the_sum_of_slice_gradients_does_not_write_to_a_given_gradient():
    x, given = wt.zeros(4, requires_grad=True), wt.tensor([1.0, 2.0, 3.0, 4.0])
    wt.autograd.backward([x + 0, x[:1]], [given, wt.ones(1)])
    assert (given.tolist(), x.grad.tolist()) == ([1, 2, 3, 4], [2, 2, 3, 4])


def write_with_a_reader_just_after_the_count(monkeypatch, x, read):
    count, reader = donation.is_sole_owner_of_data, threading.Thread(target=read)

    def count_then_read(owner):
        verdict = count(owner)
        reader.start()
        reader.join(1)  # It finishes this early only if the write lets it through.
        return verdict

    monkeypatch.setattr(donation, "is_sole_owner_of_data", count_then_read)
    x[0] = 9
    reader.join()


def test_another_threads_clone_does_not_change_after_it_is_read(monkeypatch):
    x, seen = wt.tensor([1, 2]), {}

    def read():
        seen["clone"] = x.clone()
        seen["values"] = seen["clone"].tolist()

    write_with_a_reader_just_after_the_count(monkeypatch, x, read)
    assert seen["values"] == seen["clone"].tolist()


def test_another_thread_checks_the_index_that_it_then_uses(monkeypatch):
    index, table, seen = wt.tensor([0, 1]), wt.tensor([5, 6]), []

    def read():
        try:
            seen.append(table[index].tolist())
        except IndexError:
            seen.append("refused")

    write_with_a_reader_just_after_the_count(monkeypatch, index, read)
    assert seen == ["refused"]


def test_a_copy_is_skipped_only_for_a_source_that_is_the_very_region():
    x, other = wt.tensor([1, 2, 3]), wt.tensor([4, 5, 6])
    shared = x.clone()
    with counted() as cost:
        x[1:] = x[1:]
    assert cost.dispatches == 0
    x[1:] = other[1:]
    assert (x.tolist(), shared.tolist()) == ([1, 5, 6], [1, 2, 3])
    leaf = wt.zeros(2, requires_grad=True)
    (wt.slice_scatter(leaf, wt.ones(1), 0, 0, 1)).sum().backward()  # Two constants, no buffers.
    assert leaf.grad.tolist() == [0, 1]


@pytest.mark.parametrize("write", ["x[4] = x[3]", "x[4].copy_(x[3])", "x[[4]] = x[3]"])
def test_a_write_from_another_row_costs_a_row(write):
    x = wt.arange(256 * 256).view(256, 256).clone()
    wt.synchronize()
    wt.memory.reset_peak()
    before = wt.memory.stats().active_bytes
    exec(write, {"x": x})
    assert x[3:6, 1].tolist() == [769, 769, 1281]
    assert wt.memory.stats().peak_bytes - before < 16 * 256 * x.dtype.itemsize


def test_refused_write_changes_nothing():
    x = wt.tensor(BASE)
    with pytest.raises(IndexError):
        x.index_add_(0, [0, ROWS], wt.ones(2, WIDTH))
    with pytest.raises(ValueError):
        x[[0, 1]] = wt.ones(3, WIDTH)
    assert_equal(x, BASE)
