"""How to build and call each module of `torch_geometric.nn`."""

import torch
from torch import nn
from torch_geometric import nn as pyg
from torch_geometric.data import Data
from torch_geometric.nn import attention, models
from torch_geometric.utils import sort_edge_index, to_dense_adj, to_undirected

NODES, WIDTH = 12, 4
_random = torch.Generator().manual_seed(0)


def floats(*shape):
    return torch.randn(shape, generator=_random).requires_grad_()


def integers(high, *shape):
    return torch.randint(high, shape, generator=_random)


# Two graphs of 6 nodes. Each is a ring, with chords that give the nodes several degrees.
_ring = torch.tensor([[0, 1, 2, 3, 4, 5, 0, 0], [1, 2, 3, 4, 5, 0, 2, 3]])
edges = to_undirected(torch.cat([_ring, _ring + 6], 1))
batch = torch.arange(NODES) // 6
x, other, pos, attr = floats(NODES, WIDTH), floats(NODES, WIDTH), floats(NODES, 3), floats(32, 2)
node_types, edge_types, atoms = integers(2, NODES), integers(2, 32), 1 + integers(8, NODES)
labels, is_known, degrees = (
    integers(3, NODES),
    integers(2, NODES).bool(),
    torch.tensor([0, 0, 6, 4, 2]),
)
rows, adjacency = floats(2, 6, WIDTH), to_dense_adj(edges, batch)
relations = [("a", "to", "b"), ("b", "to", "a")]
metadata, x_dict = (["a", "b"], relations), {"a": x, "b": other}
edges_dict = dict.fromkeys(relations, edges)
graph, triples = (x, edges), (edges[0], edge_types, edges[1])


def mlp(inputs=WIDTH, outputs=WIDTH):
    return nn.Sequential(nn.Linear(inputs, outputs), nn.Tanh())


def gcn():
    return pyg.GCNConv(WIDTH, WIDTH)


class _Variational(nn.Module):
    def __init__(self):
        super().__init__()
        self.mean, self.spread = gcn(), gcn()

    def forward(self, *inputs):
        return self.mean(*inputs), self.spread(*inputs)


class _Call(nn.Module):
    """For a module whose work is in a method other than `forward`, or in several."""

    def __init__(self, module, work):
        super().__init__()
        self.module, self.work = module, work

    def forward(self, *inputs):
        return self.work(self.module, *inputs)


class _EdgeModel(nn.Module):
    def forward(self, source, target, attr, *_):
        return torch.cat([source * target, attr], 1)


def _remembered(memory, sources, targets, times, messages):
    memory.update_state(sources, targets, times, messages)
    return memory(sources)


def _with_features(layer, x, edges, batch):
    return layer(
        Data(
            x=x, edge_index=edges, batch=batch, y=x.new_zeros(NODES, 51), y_graph=x.new_zeros(2, 11)
        )
    )[0]


def _with_sorted_edges(layer, *inputs):
    """The CPU's sparse product leaves each row's columns in no order."""
    x, edges, *others = layer(*inputs)
    return x, sort_edge_index(edges), others


def _on_default_device(layer, x, edges):
    """MeshCNNConv makes a tensor without naming a device, so it fails on CUDA too."""
    with x.device:
        return layer(x, edges)


def _events(layer, nodes, kinds):
    history = {"": nodes, "_t": kinds, "_batch": nodes % 4}
    fields = {f"h_{end}{name}": x for end in ("sub", "obj") for name, x in history.items()}
    return layer(Data(sub=nodes[:4], rel=kinds[:4], obj=nodes[4:8], **fields))


LAYERS = {}  # By name: a function that builds the module, and the arguments of a call.


def add(names, inputs, *args, work=None, **kwargs):
    """An argument that is a function is called as the module is built."""
    for name in names.split():
        kind = next(getattr(each, name) for each in (pyg, models, attention) if hasattr(each, name))

        def build(kind=kind):
            module = kind(*[arg() if callable(arg) else arg for arg in args], **kwargs)
            return _Call(module, work) if work else module

        LAYERS[name] = build, inputs


add("AGNNConv LGConv SimpleConv WLConvContinuous", graph)
add(
    """ARMAConv ClusterGCNConv FeaStConv FiLMConv GCNConv GENConv GeneralConv GraphConv
    HypergraphConv LEConv MFConv MixHopConv ResGatedGraphConv SAGEConv SGConv TAGConv RECT_L""",
    graph,
    WIDTH,
    WIDTH,
)
add("GATConv GATv2Conv TransformerConv", (x, edges, attr), WIDTH, 2, heads=2, edge_dim=2)
add("SuperGATConv", graph, WIDTH, 2, heads=2)
add("AntiSymmetricConv CGConv", graph, WIDTH)
add("APPNP", graph, 2, 0.1)
add("ChebConv", graph, WIDTH, WIDTH, 3)
add("SSGConv", graph, WIDTH, WIDTH, 0.1)
add("EGConv", graph, WIDTH, 8, ["symnorm", "max", "std"])
add("DNAConv", (floats(NODES, 2, WIDTH), edges), WIDTH, heads=2)
add("DirGNNConv", graph, gcn)
add("EdgeConv", graph, lambda: mlp(8))
add("GINConv", graph, mlp, train_eps=True)
add("GINEConv", (x, edges, attr), mlp, edge_dim=2)
add("FAConv", (x, other, edges), WIDTH)
add("GCN2Conv", (x, other, edges), WIDTH, 0.1)
add("RGCNConv FastRGCNConv RGATConv", (x, edges, edge_types), WIDTH, WIDTH, 2)
add("SplineConv", (x, edges, attr.detach().sigmoid()), WIDTH, WIDTH, 2, 3)
add("GMMConv", (x, edges, attr), WIDTH, WIDTH, 2, 3)
add("GPSConv", (x, edges, batch), WIDTH, gcn, heads=2)
add("GatedGraphConv", graph, WIDTH, 2)
add("HANConv HGTConv", (x_dict, edges_dict), WIDTH, WIDTH, metadata, heads=2)
add("HEATConv", (x, edges, node_types, edge_types, attr), WIDTH, WIDTH, 2, 2, 2, 2, 2)
add("HeteroConv", (x_dict, edges_dict), lambda: {r: pyg.SAGEConv(WIDTH, 2) for r in relations})
_mesh = torch.stack([integers(NODES, 48), torch.arange(48) // 4])
add("MeshCNNConv", (x, _mesh), WIDTH, 2, work=_on_default_device)
add("NNConv", (x, edges, attr), WIDTH, 2, lambda: mlp(2, 8))
add("PDNConv", (x, edges, attr), WIDTH, WIDTH, 2, 4)
add("PNAConv", graph, WIDTH, WIDTH, ["mean", "max", "var"], ["amplification"], degrees)
add("PPFConv", (x, pos, floats(NODES, 3), edges), add_self_loops=False)
add("PointGNNConv", (x, pos, edges), lambda: mlp(WIDTH, 3), lambda: mlp(7), mlp)
add("PointNetConv", (x, pos, edges), lambda: mlp(7))
add("PointTransformerConv", (x, pos, edges), WIDTH, WIDTH)
add("SignedConv", (x, edges[:, ::2], edges[:, 1::2]), WIDTH, WIDTH, True)
add("WLConv", (labels, edges))
add("DynamicEdgeConv", (x, batch), lambda: mlp(8), 3)
add("GravNetConv", (x, batch), WIDTH, WIDTH, 2, 2, 3)
add("XConv", (x, pos, batch), WIDTH, WIDTH, 3, 2)

grouped = x, batch
add(
    """MaxAggregation MeanAggregation MedianAggregation MinAggregation MulAggregation StdAggregation
    SumAggregation VarAggregation VariancePreservingAggregation""",
    grouped,
)
add("SoftmaxAggregation PowerMeanAggregation", grouped, learn=True)
add("AttentionalAggregation GlobalAttention", grouped, lambda: mlp(WIDTH, 1))
add("DeepSetsAggregation", grouped, mlp, mlp)
add("DegreeScalerAggregation", grouped, ["sum", "min"], ["attenuation", "linear"], degrees)
add("EquilibriumAggregation", grouped, WIDTH, 2, [4], grad_iter=2)
add("GRUAggregation LSTMAggregation LCMAggregation", grouped, WIDTH, WIDTH)
add("GraphMultisetTransformer Set2Set", grouped, WIDTH, 2)
add("MLPAggregation", grouped, WIDTH, WIDTH, 6, num_layers=1)
add("MultiAggregation", grouped, ["sum", "mean", "max", "std"])
add("PatchTransformerAggregation", grouped, WIDTH, WIDTH, 2, WIDTH)
add("QuantileAggregation", grouped, [0.3, 0.9])
add("SetTransformerAggregation", grouped, WIDTH)
add("SortAggregation", grouped, 3)

add("BatchNorm", (x,), WIDTH)
add("DiffGroupNorm", (x,), WIDTH, 2)
add("GraphNorm InstanceNorm LayerNorm", grouped, WIDTH)
add("GraphSizeNorm MeanSubtractionNorm PairNorm", grouped)
add("HeteroBatchNorm HeteroLayerNorm", (x, node_types), WIDTH, 2)
add("MessageNorm", (x, other), True)

add("SAGPooling TopKPooling", graph, WIDTH)
add("ASAPooling", graph, WIDTH, work=_with_sorted_edges)
add("ClusterPooling EdgePooling", (x, edges, batch), WIDTH, work=lambda m, *a: m(*a)[:3])
add("MemPooling", grouped, WIDTH, WIDTH, 2, 2)
add(
    "DMoNPooling DenseGATConv DenseGCNConv DenseGraphConv DenseSAGEConv",
    (rows, adjacency),
    WIDTH,
    2,
)
add("DenseGINConv", (rows, adjacency), mlp)
add("Linear", (x,), -1, WIDTH)
add("HeteroLinear", (x, node_types), WIDTH, WIDTH, 2)
add("HeteroDictLinear", (x_dict,), WIDTH, WIDTH, ["a", "b"])
add("PositionalEncoding TemporalEncoding", (floats(NODES),), WIDTH)
add("Reshape", (x,), 6, -1)
add("Sequential", graph, "x, e", lambda: [(gcn(), "x, e -> x"), nn.ReLU()])
add("PerformerAttention PolynormerAttention", (rows,), WIDTH, 2, 2)
add("SGFormerAttention", (rows,), WIDTH, 2, 2)
add("QFormer", (rows,), WIDTH, WIDTH, WIDTH, 2, 1)
add("ComplEx DistMult RotatE TransE", triples, NODES, 2, WIDTH)

add("EdgeCNN GAT GCN GIN GraphSAGE", graph, WIDTH, WIDTH, 2, jk="cat")
add("PNA", graph, WIDTH, WIDTH, 2, aggregators=["min"], scalers=["linear"], deg=degrees)
add("GAE", graph, gcn, work=lambda m, x, e: m.decode(m.encode(x, e), e))
add("ARGA", graph, gcn, mlp, work=lambda m, x, e: m.reg_loss(m.encode(x, e)))
add("VGAE", graph, _Variational, work=lambda m, x, e: (m.encode(x, e), m.kl_loss()))
add("ARGVA", graph, _Variational, mlp, work=lambda m, x, e: m.reg_loss(m.encode(x, e)))
add("InnerProductDecoder", graph)
add("ARLinkPredictor", graph, WIDTH, WIDTH)
add("AttentiveFP", (x, edges, attr, batch), WIDTH, WIDTH, 2, 2, 2, 2)
add(
    "CorrectAndSmooth",
    (floats(NODES, 3).softmax(1).detach(), labels[is_known], is_known, edges),
    *(2, 0.5, 2, 0.5),
    work=lambda m, soft, *known: m.smooth(m.correct(soft, *known), *known),
)
add("DeepGCNLayer", graph, gcn, lambda: nn.LayerNorm(WIDTH), nn.ReLU)
add(
    "DeepGraphInfomax",
    graph,
    *(WIDTH, gcn, lambda: lambda z, *_: z.mean(0), lambda: lambda x, e: (x.flip(0), e)),
    work=lambda m, *inputs: m.loss(*m(*inputs)),
)
add("GPSE", (floats(NODES, 20), edges, batch), 20, 2, WIDTH, layers_mp=2, work=_with_features)
add("GPSENodeEncoder", (x, pos), 6, 3, 2, expand_x=False)
add("GraphUNet", graph, WIDTH, WIDTH, 2, 2)
add("GroupAddRev", graph, lambda: pyg.GCNConv(2, 2), num_groups=2, disable=True)
add("JumpingKnowledge", ([x, other],), "lstm", WIDTH, 2)
add("HeteroJumpingKnowledge", ({"a": [x, other]},), ["a"], "max")
add("LINKX", graph, NODES, WIDTH, WIDTH, 2, 2)
add("LabelPropagation", (labels, edges, is_known), 2, 0.5)
add("LightGCN", (edges,), NODES, WIDTH, 2)
add("MLP", (x,), [WIDTH, WIDTH, 2])
add("MaskLabel", (x, labels, is_known), 3, WIDTH)
add("MetaLayer", (x, edges, attr), _EdgeModel)
walks = integers(NODES, 5, 3), integers(NODES, 5, 3)
add("MetaPath2Vec", walks, edges_dict, WIDTH, relations, 2, 2, work=lambda m, *w: m.loss(*w))
add("Node2Vec", walks, edges, WIDTH, 3, 2, work=lambda m, *w: m.loss(*w))
add("NeuralFingerprint", (x, edges, batch), WIDTH, WIDTH, 2, 2)
add("PMLP", graph, WIDTH, WIDTH, 2, 2)
add("Polynormer", (x, edges, batch), WIDTH, WIDTH, 2, 1, 1)
add("SGFormer", (x, edges, batch), WIDTH, WIDTH, 2)
add("RENet", (torch.arange(NODES), node_types), NODES, 2, WIDTH, 2, work=_events)
add("SignedGCN", (x, edges[:, ::2], edges[:, 1::2]), WIDTH, WIDTH, 2)
add("SchNet", (atoms, pos, batch), 8, 8, 1, 4)
add("ViSNet", (atoms, pos, batch), num_heads=2, num_layers=1, hidden_channels=8, num_rbf=4)
add(
    "TGNMemory",
    (batch * 3, labels + 6, torch.arange(NODES), attr[:NODES].detach()),
    *(NODES, 2, WIDTH, WIDTH, lambda: models.tgn.IdentityMessage(2, WIDTH, WIDTH)),
    models.tgn.MeanAggregator,
    work=_remembered,
)
add(
    "LPFormer",
    (edges[:, :5], x, edges, (to_dense_adj(edges)[0] / 4).to_sparse()),
    *(WIDTH, 8),
    gcn_cache=False,
)

# None of these runs on a plain CPU install.
ABSENT = {
    "Aggregation MessagePassing KGEModel": "abstract",
    "CuGraphGATConv CuGraphRGCNConv CuGraphSAGEConv FusedGATConv DataParallel": "needs CUDA",
    "PANConv PANPooling DimeNet DimeNetPlusPlus GNNFF": "needs torch_sparse",
}
