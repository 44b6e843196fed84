"""What a compiled call costs in dispatches and memory, and that it gives eager's results."""

import pytest

import wgtensor as wt
from tests.gpu.support import active_bytes, assert_close, bits, counted, random_floats, random_ids
from wgtensor.gpu import device

NODES, EDGES, WIDTH = 200, 8000, 32


def warm_cost(function, *args):
    compiled = wt.compile(function)
    compiled(*args)
    with counted() as cost:
        result = compiled(*args)
    assert_close(result, function(*args).numpy())
    return cost


def eager_cost(function, *args):
    function(*args)
    with counted() as cost:
        function(*args)
    return cost


@pytest.fixture
def x():
    return wt.tensor(random_floats(50, 8))


def test_elementwise_chain_is_one_dispatch_and_one_buffer(x):
    cost = warm_cost(lambda x, y: ((x * 2 + y).tanh() - x.abs()).masked_fill(y > 0, 3), x, x + 1)
    assert (cost.dispatches, cost.hits + cost.misses) == (1, 1)


CONSUMERS = {
    "sum": lambda x, ids: x.sum(0),
    "segment_sum": lambda x, ids: wt.segment_sum(x, ids, 5),
}


@pytest.mark.parametrize("name", CONSUMERS)
def test_chain_is_fused_into_its_consumer(x, name):
    ids, consume = wt.tensor(random_ids(5, 50)), CONSUMERS[name]
    fused = warm_cost(lambda x, ids: consume((x * 2 + 1).sin(), ids), x, ids)
    assert fused.dispatches == warm_cost(consume, x, ids).dispatches


def test_dead_work_is_dropped(x):
    def wasteful(x):
        (x.T @ x).sort()
        return 2 * (x @ x.T)

    assert warm_cost(wasteful, x).dispatches == warm_cost(lambda x: 2 * (x @ x.T), x).dispatches


def test_equal_looking_work_is_kept_apart(x):
    def distinct(x):
        before = x.sum()
        x = x.clone()
        x[0] = 5
        return wt.stack([before, x.sum(), x[1:].sum(), x[:-1].sum(), 1 / (before * 0.0).exp()])

    warm_cost(distinct, x)


def test_chain_of_more_inputs_than_a_kernel_can_bind():
    tensors = [wt.full((3,), float(n)) for n in range(70)]
    assert warm_cost(sum, tensors).dispatches < 20


def test_long_functions_are_spread_over_shaders_that_repeat():
    def chain(x):
        for _ in range(25):
            x = x.sin()
        return x

    x = wt.tensor(random_floats(7, 3))
    with counted() as first:
        wt.compile(chain)(x)
    assert first.pipelines <= 2 and warm_cost(chain, x).dispatches >= 4


def test_chain_of_2000_ops():
    def chain(x):
        for _ in range(1000):
            x = (x + 1) * -1
        return x

    assert wt.compile(chain)(wt.tensor([3.0])).item() == 3


def propagate(x, w, src, dst):
    return wt.segment_sum(x[src] * w, dst, NODES)


def with_backward(layer):
    def step(x, w, src, dst):
        x.grad = w.grad = None
        out = layer(x, w, src, dst)
        out.backward(out.detach())
        return out.detach()

    return step


def graph():
    x = wt.tensor(random_floats(NODES, WIDTH), requires_grad=True)
    w = wt.tensor(random_floats(EDGES, 1) / 8, requires_grad=True)
    return x, w, *wt.tensor(random_ids(NODES, 2, EDGES))


@pytest.mark.kernel
@pytest.mark.parametrize("backward_is", ["inside", "outside"])
def test_message_passing_never_stores_edges_times_features(backward_is):
    eager = with_backward(propagate)
    step = wt.compile(eager) if backward_is == "inside" else with_backward(wt.compile(propagate))
    fused, plain = graph(), graph()
    with counted() as cost:  # The call that makes the plan counts too.
        for _ in range(2):
            out = step(*fused)
    with counted() as unfused:
        expected = eager(*plain)
    print(f"peak bytes: {cost.peak_bytes:,} compiled, {unfused.peak_bytes:,} eager")
    assert cost.peak_bytes < 4 * EDGES * WIDTH / 2 and cost.peak_bytes < unfused.peak_bytes / 4
    for found, right in [(out, expected), *[(a.grad, b.grad) for a, b in zip(fused[:2], plain)]]:
        assert_close(found, right.numpy(), 1e-4)


def test_old_and_new_plans_give_one_set_of_bits():
    seen = set()
    for _ in range(2):
        step = wt.compile(with_backward(propagate))
        for _ in range(3):
            x, w, src, dst = graph()
            seen.add((bits(step(x, w, src, dst)), bits(x.grad), bits(w.grad)))
    assert len(seen) == 1


def test_a_warm_call_sorts_reads_compiles_and_allocates_nothing_new():
    eager, args = with_backward(propagate), graph()
    step = wt.compile(eager)
    for _ in range(3):
        with counted() as cost:
            step(*args)
    assert (cost.readbacks, cost.uploads, cost.pipelines, cost.misses) == (0, 0, 0, 0)
    assert cost.dispatches < eager_cost(eager, *args).dispatches


def test_a_backward_pass_from_outside_is_fused_between_eager_layers():
    def step(layer):
        x, w, src, dst = graph()
        with counted() as cost:
            layer(x.tanh(), w, src, dst).square().sum().backward()
        return cost.peak_bytes, x.grad.numpy()

    (peak, found), (_, right) = step(wt.compile(propagate)), step(propagate)
    assert peak < 4 * EDGES * WIDTH / 2
    assert_close(wt.tensor(found), right, 1e-4)


def test_a_backward_pass_from_outside_does_not_repeat_costly_work():
    w, x = wt.eye(8).requires_grad_(), wt.ones(8, 8)

    def layers(x):
        for _ in range(5):
            x = (x @ w).tanh()
        return x.sum()

    if "timestamp-query" not in device.get().features:
        pytest.skip("needs timestamps")
    with wt.profile() as eager:
        layers(x).backward()
    with wt.profile() as compiled:
        wt.compile(layers)(x).backward()
    products = [sum("matmul" in x.kernel for x in each.events) for each in (eager, compiled)]
    assert products[0] == products[1] > 0


def test_a_computed_index_is_sorted_once_for_all_its_uses():
    def layers(x, ids, count):
        shifted = ids + 1
        for _ in range(count):
            x = wt.segment_sum(x, shifted, len(x))
        return x

    x, ids = wt.ones(5000, 16), wt.tensor(random_ids(4000, 5000)).long()
    one, two, three = (warm_cost(layers, x, ids, count).dispatches for count in (1, 2, 3))
    assert three - two < one / 2


def test_scratch_buffers_are_shared_along_a_chain():
    def chain(x):
        for _ in range(30):
            x = x @ x
        return x

    x = wt.eye(32)
    before = active_bytes()
    with counted() as cost:
        assert wt.equal(wt.compile(chain)(x), x)
    assert cost.peak_bytes <= 3 * 4 * 32 * 32
    assert active_bytes() == before
