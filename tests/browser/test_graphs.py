"""PyG's own models, each exported once, on graphs of any size."""

import copy

import pytest
import torch
from playwright.sync_api import Error
from torch_geometric.data import Batch, Data, HeteroData
from torch_geometric.nn import GAT, GCN, GIN, SAGEConv, global_add_pool, global_mean_pool, to_hetero

import wgtensor as wt
import wgtensor.torch
from tests.browser.support import TUNINGS, assert_matches, exported, loaded

DEVICE = "webgpu"
NODES, EDGES = {0: "nodes"}, {1: "edges"}
# Some sizes equal each other or a layer's width, and others lie on both sides of a kernel's limit.
SIZES = [(1, 0), (1, 1), (2, 1), (8, 8), (17, 300), (700, 20), (2049, 8193), (100_000, 400_003)]


@pytest.fixture(autouse=True)
def _seeded():
    torch.manual_seed(0)


def graph(nodes, edges):
    """Some edges are loops, and the last node of a large graph has thousands."""
    pairs = torch.randint(max(1, nodes), (2, edges))
    pairs[0, ::7], pairs[1, 1::50] = pairs[1, ::7], nodes - 1
    return torch.randn(nodes, 4), pairs


def on_device(*values):
    return [copy.deepcopy(value).to(DEVICE) for value in values]


class Pooled(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.layers = GIN(4, 8, 2)

    def forward(self, x, edge_index, batch):
        return global_mean_pool(self.layers(x, edge_index), batch)


def in_batches(nodes, edges):
    return *graph(nodes, edges), torch.arange(nodes) // 37


MODELS = {
    "GCN": (lambda: GCN(4, 8, 2, 3), graph, (NODES, EDGES)),
    "GAT": (lambda: GAT(4, 8, 2, 3, heads=2), graph, (NODES, EDGES)),
    "GIN with pooling": (Pooled, in_batches, (NODES, EDGES, NODES)),
}


@pytest.mark.parametrize("name", MODELS)
def test_a_stock_model_matches_the_cpu_at_every_size(page, tmp_path, name):
    new_model, inputs_for, shapes = MODELS[name]
    model = new_model().eval()
    wt.export(*on_device(model), on_device(*inputs_for(6, 11)), tmp_path, dynamic_shapes=shapes)
    exact = copy.deepcopy(model).double()
    for tuning in TUNINGS:
        run = loaded(page, tmp_path, tuning)
        for sizes in [(0, 0), *SIZES]:
            x, *others = inputs_for(*sizes)
            assert_matches(run(x, *others), exact(x.double(), *others).float())


def test_self_loops_cost_one_read_for_all_layers(page, tmp_path):
    model, inputs = GAT(4, 4, 3).eval(), graph(5, 9)
    run = exported(
        page, tmp_path, *on_device(model, *inputs), dynamic_shapes=(NODES, EDGES), tuning=None
    )
    page.evaluate("""() => {
        const { submit } = GPUQueue.prototype;
        globalThis.submits = 0;
        GPUQueue.prototype.submit = function (list) { submits++; submit.call(this, list) };
    }""")
    assert_matches(run(*inputs), model(*inputs))
    assert page.evaluate("submits") == 2  # Each ends in a read: of the size, and of the result.


def test_a_batch_is_an_argument_whose_fields_have_names(page, tmp_path):
    def batch_of(*sizes):
        graphs = [Data(*graph(nodes, 3 * nodes), y=torch.ones(1), title="a") for nodes in sizes]
        return Batch.from_data_list(graphs)

    def pool(data):
        totals = global_add_pool(model(data.x, data.edge_index), data.batch, data.num_graphs)
        return {"totals": totals, "means": totals / data.num_nodes}

    model, given = GCN(4, 4, 1), batch_of(4, 1, 9)
    expected = pool(given)
    model.to(DEVICE)
    shapes = ({"x": NODES, "edge_index": EDGES, "batch": NODES},)
    exported(page, tmp_path, pool, batch_of(2, 3).to(DEVICE), dynamic_shapes=shapes, tuning=None)
    call = """async ([x, edges, batch]) => {
        const given = { edge_index: Int32Array.from(edges), batch: Int32Array.from(batch) };
        const { totals, means } = await run({ x: Float32Array.from(x), ...given });
        return [[...totals], [...means], means.shape, run.inputs.map((x) => x.name)];
    }"""
    fields = [given[name].flatten().tolist() for name in ("x", "edge_index", "batch")]
    *found, shape, names = page.evaluate(call, fields)
    assert_matches([torch.tensor(x).view(shape).numpy() for x in found], list(expected.values()))
    assert sorted(names) == ["batch", "edge_index", "x", "y"]
    fields[1][0] = 14
    with pytest.raises(Error, match='RangeError: .* 14 is out of range .* from "edge_index"'):
        page.evaluate(call, fields)


def test_a_graph_with_two_kinds_of_node(page, tmp_path):
    def typed(users, items, edges):
        data, pairs = HeteroData(), [torch.randint(n, (edges,)) for n in (users, items)]
        data["user"].x, data["item"].x = torch.randn(users, 4), torch.randn(items, 4)
        data["user", "rates", "item"].edge_index = torch.stack(pairs)
        data["item", "suits", "user"].edge_index = torch.stack(pairs[::-1])
        return data

    class Layer(torch.nn.Module):
        def __init__(self):
            super().__init__()
            self.conv = SAGEConv(4, 2)

        def forward(self, x, edge_index):
            return self.conv(x, edge_index)

    example, given = typed(3, 4, 5), typed(1, 30, 12)
    model = to_hetero(Layer(), example.metadata())
    expected = model(given.x_dict, given.edge_index_dict)
    shapes = {kind: {"x": {0: kind}} for kind in example.node_types}
    shapes |= {kind: {"edge_index": EDGES} for kind in example.edge_types}
    model.to(DEVICE)
    run = exported(
        page,
        tmp_path,
        lambda data: model(data.x_dict, data.edge_index_dict),
        example.to(DEVICE),
        dynamic_shapes=(shapes,),
        tuning=None,
    )
    inputs = [*given.x_dict.values(), *given.edge_index_dict.values()]
    assert_matches(run(*inputs), list(expected.values()))
