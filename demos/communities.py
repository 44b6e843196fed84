"""web_demo.py's model: PyG's own GCN, which spreads a few painted colours through communities."""

import torch
import torch.nn.functional as F
from torch_geometric.nn import GCN, LabelPropagation
from torch_geometric.utils import remove_self_loops, to_undirected

import common
import wgtensor as wt
import wgtensor.torch

DEVICE, COLOURS = "webgpu", 4


def random_graph(communities):
    """Return each node's paint, the edges, and the colour of each node's community.

    A node links to two earlier ones of its community, and one in four to any node besides. One in
    ten is painted.
    """
    sizes = torch.randint(5, 60, (communities,))
    community = torch.repeat_interleave(sizes)
    nodes, first = torch.arange(len(community)), (sizes.cumsum(0) - sizes)[community]
    earlier = first + (torch.rand(2, len(nodes)) * (nodes - first)).long()
    straying = nodes[torch.rand(len(nodes)) < 0.25]
    sources = torch.cat([nodes, nodes, straying])
    targets = torch.cat([*earlier, torch.randint_like(straying, len(nodes))])
    edge_index, _ = remove_self_loops(to_undirected(torch.stack([sources, targets])))
    colours = torch.randint(COLOURS, (communities,))[community]
    paint = F.one_hot(colours, COLOURS).float() * (torch.rand(len(nodes), 1) < 0.1)
    return paint, edge_index, colours


def new_model():
    # Without biases, a node that no paint reaches favours no colour.
    return GCN(COLOURS, 16, num_layers=6, out_channels=COLOURS, act="tanh", bias=False)


def train(steps):
    model = new_model().to(DEVICE)
    optimizer = torch.optim.Adam(model.parameters(), lr=0.02)
    for _ in common.progress(range(steps)):
        paint, edge_index, colours = (each.to(DEVICE) for each in random_graph(16))
        optimizer.zero_grad()
        F.cross_entropy(model(paint, edge_index), colours).backward()
        optimizer.step()
    return model.eval()


@torch.no_grad()
def report_accuracy(model):
    paint, edge_index, colours = (each.to(DEVICE) for each in random_graph(200))
    unpainted, baseline = paint.sum(1) == 0, LabelPropagation(num_layers=30, alpha=0.9)
    print(f"Accuracy on the {unpainted.sum().item():,} unpainted nodes of a held-out graph:")
    for name, method in {"GCN": model, "label propagation": baseline}.items():
        is_right = method(paint, edge_index).argmax(1) == colours
        print(f"  {name}: {is_right[unpainted].float().mean().item():.1%}")


def export(model, folder):
    def spread(paint, links):
        """The page gives each edge once, as a pair of nodes."""
        edge_index = torch.cat([links, links.flip(1)]).T
        return {"chances": model(paint, edge_index).softmax(1)}

    paint, edge_index, _ = random_graph(2)
    example = paint.to(DEVICE), edge_index.T.contiguous().to(DEVICE)
    wt.export(spread, example, folder, dynamic_shapes=({0: "nodes"}, {0: "edges"}))


def train_and_export(folder, steps, seed):
    torch.manual_seed(seed)
    model = train(steps)
    report_accuracy(model)
    export(model, folder)
    return model
