"""Row-sparse gradients: their values, their cost, and the optimizers that take them."""

import copy
from functools import partial

import numpy as np
import pytest

import wgtensor as wt
import wgtensor.nn.functional as F
from tests.gpu.support import assert_close, assert_equal, bits, counted, random_floats, random_ids
from wgtensor import nn, optim

MODES = {"eager": lambda f: f, "compiled": wt.compile}
ROWS, WIDTH = 12, 4
IDS = [7, 2, 7, 0, 11, 2, 7]

LOOKUPS = {
    "plain": lambda w, **kw: F.embedding(IDS, w, **kw),
    "padding": lambda w, **kw: F.embedding(IDS, w, padding_idx=2, **kw),
    "by frequency": lambda w, **kw: F.embedding(IDS, w, scale_grad_by_freq=True, **kw),
    "twice": lambda w, **kw: F.embedding(IDS, w, **kw)[:2] * F.embedding([3, 7], w, **kw),
    "no rows": lambda w, **kw: F.embedding([], w, **kw),
    "scaled table": lambda w, **kw: F.embedding(IDS, w * 3, **kw),
    "mapped": lambda w, **kw: wt.vmap(lambda i: F.embedding(i, w, **kw))(wt.tensor([IDS, IDS])),
    "bag": lambda w, **kw: F.embedding_bag(IDS, w, [0, 3, 3], mode="mean", padding_idx=0, **kw),
}


def table(rows=ROWS, width=WIDTH):
    return nn.Parameter(wt.tensor(random_floats(rows, width)))


@pytest.mark.parametrize("mode", MODES)
@pytest.mark.parametrize("name", LOOKUPS)
def test_it_equals_the_dense_gradient(name, mode):
    def gradient(sparse):
        w = table()
        forward = MODES[mode](lambda: LOOKUPS[name](w, sparse=sparse).square().sum())
        forward().backward(), forward().backward()
        return w.grad

    found = gradient(sparse=True)
    assert found.is_sparse and not found.to_dense().is_sparse and found.shape == (ROWS, WIDTH)
    assert_close(found, gradient(sparse=False).numpy())


@pytest.mark.kernel
def test_indices_and_values_are_coalesced():
    w = table()
    F.embedding(IDS, w, padding_idx=11, sparse=True).sum().backward()
    assert w.grad.indices().tolist() == [[0, 2, 7]]
    assert w.grad.coalesce().values()[:, 0].tolist() == [1, 2, 3]
    assert repr(w.grad) == "tensor(<sparse rows>, size=(12, 4))"
    with pytest.raises(TypeError, match="indices: needs a sparse gradient"):
        w.indices()


def test_other_ops_and_transforms_see_the_dense_matrix():
    w = table()
    (F.embedding(IDS, w, sparse=True).sum() + w.sum()).backward()
    expected = np.ones((ROWS, WIDTH)) + np.bincount(IDS, minlength=ROWS)[:, None]
    assert not w.grad.is_sparse
    assert_equal(w.grad, expected)
    sparse = wt.autograd.gradients(F.embedding(IDS, w, sparse=True).sum())[w]
    assert_equal(sparse + 1, expected)
    assert all(each.is_sparse for each in (sparse / 2, sparse.clone(), copy.deepcopy(sparse)))

    def loss(w, ids, sparse):
        return (F.embedding(ids, w, sparse=sparse) ** 3).sum()

    for transform in (wt.func.hessian, lambda f: wt.vmap(wt.func.grad(f), (None, 0, None))):
        found, right = (transform(loss)(w.detach(), wt.tensor(IDS), s) for s in (True, False))
        assert_close(found, right.numpy())


def sparse_adam(value, mean, square, g, step):
    mean, square = 0.9 * mean + 0.1 * g, 0.999 * square + 0.001 * g * g
    size = 0.1 * np.sqrt(1 - 0.999**step) / (1 - 0.9**step)
    return value - size * mean / (np.sqrt(square) + 1e-8), mean, square


def adagrad(value, _, total, g, step):
    return value - 0.1 * g / (np.sqrt(total + g * g) + 1e-10), 0, total + g * g


RULES = {
    "SparseAdam": sparse_adam,
    "Adagrad": adagrad,
    "SGD": lambda value, a, b, g, step: (value - 0.1 * g, a, b),
}


def training_step(name, w, mode, clip=None):
    optimizer = getattr(optim, name)([w], lr=0.1)

    def step(ids):
        optimizer.zero_grad()
        loss = F.embedding(ids, w, sparse=True).square().sum()
        loss.backward()
        if clip:
            nn.utils.clip_grad_norm_(w, clip)
        optimizer.step()
        return loss.detach()

    return MODES[mode](step), optimizer


@pytest.mark.kernel
@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("mode", MODES)
@pytest.mark.parametrize("name", RULES)
def test_steps_follow_float64_and_move_only_their_rows(name, mode):
    w = table(200)
    state = np.stack([w.detach().numpy().astype(float), *np.zeros((2, 200, WIDTH))])
    step, _ = training_step(name, w, mode, clip=3.0)
    for count in range(1, 5):
        ids = random_ids(9, 8, seed=count)
        step(wt.tensor(ids))
        rows, uses = np.unique(ids, return_counts=True)
        g = 2 * state[0, rows] * uses[:, None]
        g *= min(1, 3 / (np.linalg.norm(g) + 1e-6))
        for part, new in zip(state, RULES[name](*state[:, rows], g, count)):
            part[rows] = new
    assert w.grad.is_sparse
    assert_close(w.detach(), state[0])


@pytest.mark.parametrize("mode", MODES)
def test_a_step_costs_its_rows_reads_nothing_and_spares_a_snapshot(mode):
    w, ids = table(50_000), wt.tensor(random_ids(50_000, 64))
    step, _ = training_step("SparseAdam", w, mode)
    step(ids), step(ids)
    with counted() as cost:
        step(ids)
    assert cost.peak_bytes < 50_000 * WIDTH * 4 / 10 and cost.readbacks == 0
    snapshot = w.detach().clone()
    before = bits(snapshot)
    step(ids)
    assert bits(snapshot) == before != bits(w.detach())


@pytest.mark.parametrize("mode", MODES)
def test_dense_adam_overwrites_its_tensors_unless_they_are_shared(mode):
    w, ids = table(16384), wt.tensor([1, 2])
    optimizer = optim.Adam([w], lr=0.5)

    @MODES[mode]
    def step():
        optimizer.zero_grad()
        w[ids].sum().backward()
        optimizer.step()

    step(), step()
    with counted() as cost:
        step()
    assert cost.peak_bytes < 16384 * WIDTH * 4 / 2
    snapshots = [w.detach().clone(), optimizer.state[w]["exp_avg"].clone()]
    before = [bits(each) for each in snapshots]
    step()
    assert [bits(each) for each in snapshots] == before
    assert_close(w.detach()[1], random_floats(16384, WIDTH)[1] - 2)


def test_a_compiled_call_reads_a_tensor_before_it_overwrites_it():
    x, y = wt.tensor(random_floats(64, 64)), wt.tensor(random_floats(64, 64, seed=1))

    def step(x, y):
        early_rows, whole = x[wt.tensor([0])] * 2, y.T + 1
        x[0] = 7
        x.add_(x.flip(0))
        y.mul_(2)
        return early_rows, whole, x * 1, y * 1

    expected = step(x.clone() + 0, y.clone() + 0)
    for found, right in zip(wt.compile(step)(x, y), expected):
        assert wt.equal(found, right)


def test_clipping_and_clearing_keep_it_sparse():
    w = table()
    F.embedding(IDS, w, sparse=True).sum().backward()
    nn.utils.clip_grad_value_(w, 1.5)
    assert w.grad.values()[:, 0].tolist() == [1, 1.5, 1.5, 1]
    optim.SGD([w], 0.1).zero_grad(set_to_none=False)
    assert w.grad.is_sparse and w.grad.indices().shape == (1, 0)
    F.embedding([3], w, sparse=True).sum().backward()
    assert w.grad.indices().tolist() == [[3]]


def test_momentum_and_weight_decay_move_every_row_as_with_a_dense_gradient():
    def trained(make, sparse):
        w = table()
        optimizer = make([w])
        for ids in ([1], [2]):
            optimizer.step(grads=wt.autograd.gradients(F.embedding(ids, w, sparse=sparse).sum()))
        return w.detach().numpy()

    for make in (partial(optim.SGD, lr=0.1, momentum=0.5), partial(optim.Adagrad, weight_decay=1)):
        np.testing.assert_allclose(trained(make, True), trained(make, False), rtol=1e-6)


def test_a_refused_step_changes_nothing():
    sparse, dense = table(), table()
    (F.embedding(IDS, sparse, sparse=True).sum() + dense.sum()).backward()
    for kind, advice in ((optim.Adam, "use SparseAdam"), (optim.SparseAdam, "use Adam")):
        optimizer = kind([sparse, dense])
        with pytest.raises(TypeError, match=f"step: .*{advice}"):
            optimizer.step()
        assert bits(sparse.detach()) == bits(dense.detach()) == bits(table().detach())
        assert not optimizer.state


@pytest.mark.parametrize("name", RULES)
def test_a_checkpoint_keeps_the_gradient_sparse_and_resumes_on_the_same_bits(name, tmp_path):
    w, resumed, ids = table(1000), table(1000), wt.tensor(IDS)
    (step, optimizer), (go_on, second) = (training_step(name, x, "eager") for x in (w, resumed))
    step(ids)
    wt.save({"w": w, "optimizer": optimizer.state_dict(), "grad": w.grad}, tmp_path / "state")
    saved = wt.load(tmp_path / "state")
    assert saved["grad"].is_sparse and bits(saved["grad"]) == bits(w.grad.coalesce())
    resumed.data = saved["w"]
    second.load_state_dict(saved["optimizer"])
    step(ids), go_on(ids)
    assert bits(w.detach()) == bits(resumed.detach())


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("mode", MODES)
def test_it_stays_sparse_when_a_tensor_scales_it(mode):
    w = table()

    @MODES[mode]
    def gradient(count):
        w.grad = None
        F.embedding(IDS, w, sparse=True).sum().backward()
        w.grad /= count + 1
        return count.reshape(1) * w.grad

    for count in (1.0, 3.0):
        found = gradient(wt.tensor(count))
        assert found.is_sparse and w.grad.is_sparse
        uses = np.bincount(IDS, minlength=ROWS)[:, None].repeat(WIDTH, 1)
        assert_close(found, uses * count / (count + 1))


def test_a_half_gradient_stays_sparse_under_a_float32_scale():
    table = wt.nn.Embedding(4, 1, sparse=True).half()
    table(wt.tensor([1])).sum().backward()
    scaled = table.weight.grad / wt.tensor(2.0**17) * wt.tensor(2.0**18)
    assert scaled.is_sparse and scaled.dtype is wt.float16
    assert scaled.to_dense().flatten().tolist() == [0, 2, 0, 0]


@pytest.mark.parametrize("name", LOOKUPS)
def test_a_step_takes_the_sparse_gradient_of_every_lookup(name):
    results = []
    for sparse in (False, True):
        weight = nn.Parameter(wt.tensor(random_floats(ROWS, WIDTH)))
        LOOKUPS[name](weight, sparse=sparse).square().sum().backward()
        optim.SGD([weight], lr=0.5).step()
        results.append(weight.detach())
    assert_close(results[1], results[0].numpy())
