"""What PyTorch Geometric would ask pyg-lib for."""

import copy

import pytest
import torch
from torch.autograd import forward_ad
from torch_geometric import nn
from torch_geometric.data import Data, HeteroData
from torch_geometric.loader import DataLoader, LinkNeighborLoader, NeighborLoader, PrefetchLoader

from tests.gpu.support import counted
from tests.parity.device.comparison import DEVICE, assert_same, gradients, moved
from wgtensor.torch.geometric import cpu_searches

pytestmark = pytest.mark.filterwarnings("ignore")
on_either = pytest.mark.parametrize("device", [DEVICE, "cpu"])


@pytest.fixture(autouse=True)
def _seeded():
    torch.manual_seed(0)


def pairs(edges):
    return set(map(tuple, edges.t().tolist()))


def random_graph(nodes=40):
    edges = (torch.rand(nodes, nodes) < 0.15).nonzero().t()
    return Data(x=torch.arange(nodes).float().unsqueeze(1), edge_index=edges)


@on_either
def test_searches_agree_with_all_distances(device):
    x, batch = torch.rand(30, 3), torch.arange(30) // 18
    distances = torch.cdist(x, x).masked_fill(batch[:, None] != batch, torch.inf)
    distances.fill_diagonal_(torch.inf)
    nearest = torch.stack([distances.topk(3, largest=False)[1].flatten(), torch.arange(90) // 3])
    x, batch = x.to(device), batch.to(device)
    found = nn.knn_graph(x, 3, batch)
    assert found.device.type == device and pairs(found) == pairs(nearest)
    assert pairs(nn.radius_graph(x, 0.4, batch)) == pairs((distances < 0.4).nonzero().t())
    assert nn.nearest(x + 1e-4, x, batch, batch).tolist() == [*range(30)]


@pytest.mark.parametrize("cosine", [False, True])
def test_searches_give_the_same_order_on_both_devices(cosine):
    def results(x, y, batch_x, batch_y):
        near = nn.radius(x, y, 2, batch_x, batch_y, max_num_neighbors=3)
        return nn.knn(x, y, 4, batch_x, batch_y, cosine), near, nn.radius_graph(x, 2, batch_x)

    x = torch.randn(20, 2) if cosine else torch.randint(4, (20, 2)).float()  # With ties.
    inputs = x, x[5:].flip(0), torch.arange(20) // 17 * 2, torch.arange(15) // 5
    assert_same(results(*moved(inputs)), results(*inputs))


@pytest.mark.parametrize("name", ["knn", "cosine", "radius"])
def test_a_search_on_the_cpu_leaves_out_far_pairs_and_no_near_one(name, monkeypatch):
    x = torch.randint(60, (2000, 2)) if name != "cosine" else torch.randn(2000, 2)  # With ties.
    x, measured, blocks = x.float(), [], cpu_searches._blocks

    def search():
        if name == "radius":
            return nn.radius_graph(x, 3, max_num_neighbors=8)
        return nn.knn(x, x[:1500].flip(1), 4, cosine=name == "cosine")

    def counted(*args):
        found = list(blocks(*args))
        measured.append(sum(len(rows) * len(columns) for rows, columns in found))
        return found

    monkeypatch.setattr(cpu_searches, "_blocks", counted)
    found, pairs_measured = search(), measured[-1]
    monkeypatch.setattr(cpu_searches, "_SLACK", 1e9)
    assert torch.equal(found, search())
    assert pairs_measured < 0.75 * measured[-1]


@on_either
def test_a_bad_search_is_refused(device):
    x = torch.ones(3, 2, device=device)
    for search in (lambda: nn.knn(x, x, -1), lambda: nn.radius(x, x, -1.0)):
        with pytest.raises(ValueError, match="must be at least 0"):
            search()
    with pytest.raises(ValueError, match="finite"):
        nn.knn(x / 0, x, 1)


@on_either
def test_farthest_points(device):
    x = torch.tensor([[0.0], [1.0], [9.0], [4.0], [20.0], [21.0]], device=device)
    batch = torch.tensor([0, 0, 0, 0, 1, 1], device=device)
    assert nn.fps(x, batch, 0.75, random_start=False).tolist() == [0, 2, 3, 4, 5]


def test_node2vec_walks_along_edges():
    edges = random_graph().edge_index
    model = nn.Node2Vec(edges, 4, walk_length=5, context_size=2, q=0.5).to(DEVICE)
    positive, negative = next(iter(model.loader(batch_size=40)))
    assert pairs(positive.t()) <= pairs(edges) and len(positive) == 40 * 4
    assert model.loss(positive.to(DEVICE), negative.to(DEVICE)).isfinite()


@on_either
@pytest.mark.parametrize("disjoint", [False, True])
def test_neighbor_loader_gives_subgraphs(device, disjoint):
    data = random_graph()
    degrees = data.edge_index[1].bincount(minlength=40)
    loader = NeighborLoader(data.clone().to(device), [3, 2], batch_size=16, disjoint=disjoint)
    for start, batch in zip(range(0, 40, 16), loader, strict=True):
        batch = batch.cpu()
        seeds = batch.n_id[: batch.batch_size]
        assert seeds.tolist() == [*range(start, min(40, start + 16))]
        assert torch.equal(batch.n_id[batch.edge_index], data.edge_index[:, batch.e_id])
        assert torch.equal(batch.x.flatten().long(), batch.n_id)
        assert batch.num_sampled_edges[0] == degrees[seeds].clamp_max(3).sum()
        if disjoint:
            assert torch.equal(*batch.batch[batch.edge_index])
        else:
            assert len(batch.n_id.unique()) == batch.num_nodes


def test_link_loader_on_several_types():
    data, relation = HeteroData(), ("user", "likes", "item")
    data["user"].num_nodes = data["item"].num_nodes = 40
    edges = data[relation].edge_index = random_graph().edge_index
    data["item", "liked_by", "user"].edge_index = edges.flip(0)
    batch = next(iter(LinkNeighborLoader(data, [2, -1], relation, batch_size=8)))

    def in_graph(local):
        return torch.stack([batch["user"].n_id[local[0]], batch["item"].n_id[local[1]]])

    assert torch.equal(in_graph(batch[relation].edge_index), edges[:, batch[relation].e_id])
    assert torch.equal(in_graph(batch[relation].edge_label_index), edges[:, :8])


def test_an_empty_slice_of_a_long_index_takes_nothing():
    order = torch.arange(64).to(DEVICE)
    assert torch.ones(2, 64, device=DEVICE)[:, order[5:5]].shape == (2, 0)


def test_a_layer_comes_back_from_a_package(tmp_path):
    layer = torch.nn.Linear(2, 3).to(DEVICE)
    with torch.package.PackageExporter(tmp_path / "layer.pt") as exporter:
        exporter.save_pickle("layers", "linear", layer)
    loaded = torch.package.PackageImporter(tmp_path / "layer.pt").load_pickle("layers", "linear")
    assert loaded.weight.device.type == DEVICE
    assert_same([*loaded.parameters()], [*layer.parameters()])


def test_batches_are_wholly_on_the_device():
    graphs = [random_graph(5) for _ in range(2)]
    prefetched = PrefetchLoader(DataLoader(graphs, 2), DEVICE)
    collated = DataLoader([each.clone().to(DEVICE) for each in graphs], 2, follow_batch=["x"])
    for (batch,) in (prefetched, collated):
        assert {x.device.type for _, x in batch} == {DEVICE}


def test_seeds_that_numpy_changes_are_read_again():
    pointers, targets, seeds = torch.arange(4), torch.arange(3), torch.tensor([0])
    for node in (0, 2):
        seeds.numpy()[0] = node
        assert torch.ops.pyg.random_walk(pointers, targets, seeds, 1, 1, 1).tolist() == [[node] * 2]


def test_segment_matmul_to_second_order():
    def by_loop(x, pointers, matrices):
        return torch.cat([rows @ each for rows, each in zip(x.split([4, 0, 5]), matrices)])

    def results(function, x, pointers, matrices):
        out = function(x, pointers, matrices)
        first = torch.autograd.grad(out.square().sum(), (x, matrices), create_graph=True)
        return out, first, gradients(first, (x, matrices))

    x, matrices = torch.randn(9, 4, requires_grad=True), torch.randn(3, 4, 4, requires_grad=True)
    pointers = torch.tensor([0, 4, 4, 9])  # pyg-lib lets it stay on the CPU.
    found = results(torch.ops.pyg.segment_matmul, moved(x), pointers, moved(matrices))
    assert_same(found, results(by_loop, x, pointers, matrices))


def test_segment_matmul_under_torch_func():
    def by_loop(x, matrices):
        products = [x[1:4] @ matrices[0], x[4:8] @ matrices[2]]
        return torch.nn.functional.pad(torch.cat(products), (0, 0, 1, 1))

    def by_op(x, matrices):
        return torch.ops.pyg.segment_matmul(x, torch.tensor([1, 4, 4, 8]), matrices)

    def results(function, *inputs):
        def tangent(*inputs):
            return torch.func.jvp(function, inputs, inputs)[1]

        out = function(*inputs)
        rows = torch.stack([out, -out]).detach()
        pulled = torch.vmap(lambda g: torch.autograd.grad(out, inputs, g))(rows)
        return torch.func.jvp(tangent, inputs, inputs), pulled

    inputs = torch.randn(9, 4, requires_grad=True), torch.randn(3, 4, 4, requires_grad=True)
    assert_same(results(by_op, *moved(inputs)), results(by_loop, *inputs))


def typed_layer(name, types, **options):
    """A layer and its inputs."""
    x = torch.randn(12, 4, requires_grad=True)
    if name == "HeteroLinear":
        return nn.HeteroLinear(4, 4, types), (x, torch.arange(12) % 3)
    edges, kinds = torch.randint(12, (2, 40)), torch.randint(3, (40,))
    return nn.RGCNConv(4, 4, types, **options), (x, edges, kinds)


@pytest.mark.parametrize(
    ("name", "options"),
    [("HeteroLinear", {}), ("RGCNConv", {}), ("RGCNConv", {"aggr": "add", "num_bases": 2})],
)
def test_typed_layers_match_the_cpu_and_do_not_loop(name, options):
    def step(layer, inputs):
        out = layer(*inputs)
        return out, gradients(out, [inputs[0], *layer.parameters()])

    counts = []
    for types in (3, 24):
        layer, inputs = typed_layer(name, types, **options)
        with counted() as on_cpu:
            expected = step(layer, inputs)
        layer, inputs = copy.deepcopy(layer).to(DEVICE), moved(inputs)
        with counted() as cost:
            found = step(layer, inputs)
        assert_same(found, expected)
        assert not on_cpu.dispatches
        counts.append(cost.dispatches + cost.readbacks)
    # The sum of the matrices' gradients is a tree, which may gain a level.
    assert counts[1] <= counts[0] + 1, counts


@pytest.mark.parametrize("name", ["HeteroLinear", "RGCNConv"])
def test_typed_layers_can_still_be_scripted(name):
    layer, inputs = typed_layer(name, 3)
    expected = layer(*inputs)  # PyG sets an attribute here, which the script needs.
    assert_same(torch.jit.script(layer)(*inputs), expected)


@pytest.mark.parametrize("name", ["HeteroLinear", "RGCNConv"])
def test_typed_layers_have_tangents_and_work_under_torch_func(name):
    def results(layer, x, *others):
        with forward_ad.dual_level():
            dual = forward_ad.unpack_dual(layer(forward_ad.make_dual(x, x), *others))
        tangent = torch.func.jvp(lambda x: layer(x, *others), (x,), (x,))[1]
        return dual.tangent, tangent, torch.func.grad(lambda x: layer(x, *others).sum())(x)

    layer, inputs = typed_layer(name, 3)
    expected = results(layer, *inputs)
    assert_same(results(layer.to(DEVICE), *moved(inputs)), expected)


def test_relations_may_stay_on_the_cpu():
    layer, (x, edges, kinds) = typed_layer("RGCNConv", 3)
    expected = layer(x, edges, kinds)
    assert_same(layer.to(DEVICE)(moved(x), moved(edges), kinds), expected)


def test_an_unknown_relation_is_refused():
    layer, (x, edges, kinds) = typed_layer("RGCNConv", 2)
    with pytest.raises(IndexError, match="index 2 is out of range"):
        layer.to(DEVICE)(*moved((x, edges, kinds))).cpu()
