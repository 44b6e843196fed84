"""Ops, compiled graphs and optimizers on the device each find one plan, whatever the sizes."""

import copy

import pytest
import torch
from torch import nn
from torch.nn import functional as F
from torch_geometric.nn import GIN

from tests.gpu.support import QUICK, counted, in_new_process
from tests.parity.device.comparison import DEVICE, assert_same, gradients, moved
from wgtensor.kernels import plans
from wgtensor.torch import graphs

pytestmark = pytest.mark.filterwarnings("ignore")


@pytest.fixture(autouse=True)
def _fresh():
    torch.manual_seed(0)
    torch.compiler.reset()


@pytest.fixture
def runs(monkeypatch):
    """The cache of each plan that runs, but for those that another one runs ahead of itself."""
    found, run, depth = [], plans.PlanCache.run, [0]

    def counting(cache, *args):
        if not depth[0]:
            found.append(cache)
        depth[0] += 1
        try:
            return run(cache, *args)
        finally:
            depth[0] -= 1

    monkeypatch.setattr(plans.PlanCache, "run", counting)
    return found


@pytest.fixture
def only_plans(monkeypatch):
    """A compiled graph that ran op by op would hide a fault in its plan."""
    monkeypatch.setattr(graphs, "fuse", lambda _: lambda *args: pytest.fail("it has no plan"))


def forbid_traces(monkeypatch):
    monkeypatch.setattr(plans, "_recorded", lambda key: pytest.fail(f"traced {key}"))


@pytest.mark.parametrize(
    "transform", [lambda model: model, torch.compile], ids=["eager", "compiled"]
)
def test_a_new_mini_batch_needs_no_new_plan(transform, monkeypatch, only_plans):
    reference = GIN(8, 8, 2)
    model = transform(copy.deepcopy(reference).to(DEVICE))
    for nodes in range(132, 196, 4):
        if nodes == 184:
            forbid_traces(monkeypatch)
        x, edges = torch.randn(nodes, 8), torch.randint(nodes, (2, nodes + 8))
        found, expected = model(*moved((x, edges))), reference(x, edges)
        own, theirs = (list(each.parameters()) for each in (model, reference))
        assert_same([found, *gradients(found, own)], [expected, *gradients(expected, theirs)], 1e-4)


def test_a_changing_number_needs_no_new_plan(monkeypatch):
    x = torch.randn(4)
    own = x.to(DEVICE)
    for step in range(2, 20):
        if step == 12:
            forbid_traces(monkeypatch)
        found = own.add(own, alpha=step / 7).mul_(step + 0.5)
        assert_same(found, x.add(x, alpha=step / 7).mul_(step + 0.5))


def test_numbers_that_compare_equal_are_told_apart():
    x = torch.tensor([True])
    for factor in [1, 1.0, True, 2, 2.0, 0.0, -0.0, float("nan")] * 2:
        assert repr((x.to(DEVICE) * factor).cpu()) == repr(x * factor)


@pytest.mark.parametrize("transform", [lambda f: f, torch.compile], ids=["eager", "compiled"])
def test_each_run_of_a_plan_draws_anew(transform, only_plans):
    x = torch.ones(1, 1, 16, 4, device=DEVICE, requires_grad=True)

    @transform
    def dropped(x):
        even = torch.zeros_like(x)
        return F.dropout(x, 0.5), F.scaled_dot_product_attention(even, even, x, dropout_p=0.5)

    def draws():
        torch.manual_seed(1)
        found = []
        for _ in range(3):
            for each in dropped(x):  # Both are linear, so the gradient must meet the same draws.
                (grad,) = torch.autograd.grad(each.sum(), x, retain_graph=True)
                assert grad.sum().item() == pytest.approx(each.sum().item())
                found.append(tuple(each.flatten().tolist()))
        return found

    assert (first := draws()) == draws() and len(set(first)) == 6


@pytest.mark.parametrize("mode", [None, "reduce-overhead", "max-autotune"])
def test_plain_torch_compile_runs_one_plan_for_each_graph(mode, runs, only_plans):
    reference = nn.Sequential(nn.Linear(4, 4), nn.GELU(), nn.LayerNorm(4))
    model, x = torch.compile(copy.deepcopy(reference).to(DEVICE), mode=mode), torch.randn(8, 4)
    own, upstream = moved((x, x + 1))
    runs.clear()
    (found := model(own)).backward(upstream)
    assert [cache.label for cache in runs if cache is not plans.EAGER] == ["compile"] * 2
    (expected := reference(x)).backward(x + 1)
    assert_same([found, next(model.parameters()).grad], [expected, reference[0].weight.grad])


def test_inductor_still_gets_the_graphs_on_the_cpu(monkeypatch):
    seen = []
    monkeypatch.setattr(
        "torch._inductor.compile_fx.compile_fx", lambda graph, *_, **__: seen.append(1) or graph
    )
    assert torch.compile(lambda x: x + 1)(torch.ones(1)).item() == 2 and seen == [1]


def _parts(x, y):
    z = x.new_zeros(x.shape[0] + 2, 4)
    z[1:-1] = x
    z[:, 1] += 1
    first, second = z.split([1, 3], 1)
    return second[::2].sum() + first.mean(), torch.stack(y.unbind(1)).t()[-3:, None].squeeze(1)


def _indices(x, y):
    ids = torch.arange(x.shape[0], device=x.device) // 2
    return x[ids], y.index_put((ids,), x, True), torch.full_like(x, 2) / x.shape[0] - y.half()


GRAPHS = {
    "parts": _parts,
    "indices": _indices,
    "by the dispatcher": lambda x, y: (x.unfold(1, 2, 1) * 2, y.diagonal().exp(), x.repeat(2, 1)),
    "orders": lambda x, y: ((x.t() * 2).t().view(-1), y.t().clone(), (1 - x).permute(1, 0)),
}


@pytest.mark.parametrize("name", GRAPHS)
def test_compiled_graphs_match_at_every_size(name, only_plans):
    function = torch.compile(GRAPHS[name], dynamic=True)
    for rows in (6, 10, 14, 7, 18):
        given = [torch.randn(rows, 4, requires_grad=True) for _ in range(2)]
        found, expected = function(*(own := moved(given))), GRAPHS[name](*given)
        assert [x.stride() for x in found] == [x.stride() for x in expected]
        assert_same([*found, *gradients(found, own)], [*expected, *gradients(expected, given)])


def test_a_compiled_graph_keeps_aliases_and_writes_in_place(only_plans):
    @torch.compile
    def step(cache, place, row):
        cache.index_copy_(0, place, row)
        doubled = row * 2
        return cache[1:], doubled, doubled.t()

    cache, row = torch.rand(10_000, 4).to(DEVICE), torch.ones(1, 4).to(DEVICE)
    for place in (1, 2):
        place = torch.tensor([place], device=DEVICE)
        with counted() as cost:
            tail, doubled, turned = step(cache, place, row)
        assert cost.peak_bytes < cache.nbytes / 4
    snapshot = cache.clone()
    step(cache, place + 1, row * 3)
    tail[0], doubled[0, 0] = 5, 7
    assert cache[1:4, 0].tolist() == [5, 1, 3] and turned[:2, 0].tolist() == [7, 2]
    assert snapshot[3, 0] < 1
    with pytest.raises(IndexError, match="index 10000"):
        step(cache, torch.tensor([10_000], device=DEVICE), row)


def _replaces_data(x):
    x.data = x * 2
    return x + 1


def _strides_over_its_storage(x):
    x[1:3] *= 2
    return x.as_strided((2, 2), (4, 1), 5) + 1


@pytest.mark.parametrize("function", [_replaces_data, _strides_over_its_storage])
def test_a_compiled_graph_may_use_a_views_storage(function):
    x = torch.randn(4, 4)[1:, 1:]
    own = moved(x)
    assert_same([torch.compile(function)(own), own], [function(x), x])


def with_gradients(count):
    parameters = [nn.Parameter(torch.randn(3, n + 1).to(DEVICE)) for n in range(count)]
    for each in parameters:
        each.grad = torch.randn(each.shape).to(DEVICE)
    return parameters


OPTIONS = [
    ("Adam", {}),
    ("Adam", {"amsgrad": True, "weight_decay": 0.1, "maximize": True}),
    ("AdamW", {"fused": True}),
    ("SGD", {"momentum": 0.9, "dampening": 0.1, "weight_decay": 0.1}),
    ("SGD", {"momentum": 0.9, "nesterov": True, "fused": True}),
    ("RMSprop", {}),
    ("NAdam", {}),
]


@pytest.mark.parametrize(("name", "options"), OPTIONS)
def test_an_optimizers_step_is_one_plan(name, options, runs, monkeypatch):
    def train(parameters):
        optimizer = getattr(torch.optim, name)(parameters, lr=0.1, **options)
        for step in range(4):
            optimizer.param_groups[0]["lr"] *= 0.9
            kept, parameters[0].grad = parameters[0].grad, parameters[0].grad if step != 1 else None
            runs.clear()
            optimizer.step()
            parameters[0].grad = kept
        return parameters, optimizer.state_dict()["state"]

    own = with_gradients(6)
    theirs = [nn.Parameter(x.detach().cpu()) for x in own]
    for x, y in zip(theirs, own):
        x.grad = y.grad.cpu()
    expected, found = train(theirs), train(own)
    assert len(runs) == 1
    assert_same(found[0], expected[0])
    for number, state in expected[1].items():
        torch.testing.assert_close(found[1][number], state, check_device=False)


def test_parameters_that_view_bytes_still_take_their_steps():
    found = []
    for device in (DEVICE, "cpu"):
        flat = torch.arange(1.0, 7).view(torch.uint8).to(device)
        parameters = [nn.Parameter(x.view(torch.float32)) for x in flat.chunk(2)]
        for each in parameters:
            each.grad = flat.clone()[:12].view(torch.float32)
        nn.utils.clip_grad_norm_(parameters, 1.0)
        torch.optim.SGD(parameters, lr=0.5).step()
        found.append(flat.view(torch.float32))
    assert_same(*found)


def test_a_state_that_does_not_fit_its_parameter_is_refused():
    narrow, wide = with_gradients(2)
    first, second = torch.optim.Adam([narrow]), torch.optim.Adam([wide])
    first.step()
    second.load_state_dict(first.state_dict())
    with pytest.raises(RuntimeError, match=r"step: .* shape \(3, 2\) .* shape \(3, 1\)"):
        second.step()
    first.state[narrow]["exp_avg"] = torch.zeros(3, 1)
    with pytest.raises(RuntimeError, match="same device"):
        first.step()


def test_a_repeated_parameter_and_a_momentum_that_ends_are_as_on_the_cpu():
    def train(device):
        weight = nn.Parameter(torch.ones(4).to(device))
        optimizer = torch.optim.SGD([weight], lr=0.1, momentum=0.9, nesterov=True)
        for momentum in (0.9, 0):
            weight.grad = torch.arange(4.0).to(device)
            optimizer.param_groups[0]["momentum"] = momentum
            nn.utils.clip_grad_norm_([weight, weight], 1.0)
            optimizer.step()
        return weight

    assert_same(train(DEVICE), train("cpu"))


def test_a_step_between_forward_and_backward_is_still_noticed():
    (weight,) = with_gradients(1)
    loss = (weight * weight).sum()
    torch.optim.Adam([weight]).step()
    with pytest.raises(RuntimeError, match="modified by an inplace operation"):
        loss.backward()


@pytest.mark.parametrize(
    "clip",
    [
        lambda x: nn.utils.clip_grad_norm_(x, 0.5),
        lambda x: nn.utils.clip_grad_norm_(iter(x), max_norm=0.5, norm_type="inf"),
        lambda x: nn.utils.clip_grad_value_(x, 0.5) or torch.zeros(()).to(x[0].device),
    ],
)
def test_clipping_is_one_plan(clip, runs):
    own = with_gradients(6)
    theirs = [nn.Parameter(x.detach().cpu()) for x in own]
    for x, y in zip(theirs, own):
        x.grad = y.grad.cpu()
    runs.clear()
    found = clip(own)
    assert len(runs) == 1
    assert_same([found, *[x.grad for x in own]], [clip(theirs), *[x.grad for x in theirs]])


@pytest.mark.slow
@in_new_process(WGTENSOR_TUNING="hardware", WGTENSOR_BASELINE="1", **QUICK)
def test_adam_takes_at_most_one_dispatch_a_tensor():
    for options in ({}, {"fused": True}):
        for kind in (torch.optim.Adam, torch.optim.AdamW):
            optimizer = kind(with_gradients(12), **options)
            for _ in range(3):
                with counted() as cost:
                    optimizer.step()
                assert cost.dispatches <= 12 and not cost.readbacks
