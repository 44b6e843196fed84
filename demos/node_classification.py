"""Classify the nodes of a graph from a few labels, with a two-layer graph network.

The default graph links scikit-learn's digit images to their nearest neighbours, and needs no
download. The models are GCN (Kipf and Welling, 2017) and GAT (Velickovic et al., 2018).
"""

import numpy as np

import common
import graphs
import wgtensor as wt
import wgtensor.nn.functional as F
from wgtensor import nn


class DeviceGraph:
    """A graph's arrays as tensors. The features stay sparse: rows, columns and values."""

    def __init__(self, graph):
        self.node_count, self.feature_count = graph.features.shape
        self.class_count = int(graph.labels.max()) + 1
        entries = graph.features.tocoo()
        self.rows, self.columns, self.values = map(
            wt.tensor, (entries.row, entries.col, entries.data)
        )
        self.sources, self.targets = map(wt.tensor, graph.edges)
        degrees = wt.segment_sum(wt.ones(len(self.targets)), self.targets, self.node_count)
        self.edge_weights = (degrees[self.sources] * degrees[self.targets]).rsqrt()
        self.splits = {}
        for name in ("train", "validation", "test"):
            nodes = getattr(graph, name)
            nodes = nodes[graph.labels[nodes] != graphs.NO_LABEL]
            self.splits[name] = wt.tensor(nodes), wt.tensor(graph.labels[nodes])

    def project(self, weight, dropout):
        """Return `dropout(features) @ weight`, touching only the features that are not zero."""
        terms = weight.index_select(0, self.columns) * dropout(self.values).unsqueeze(-1)
        return wt.segment_sum(terms, self.rows, self.node_count)

    def pass_messages(self, x, edge_weights):
        """Gather each edge's source, weigh it, and add it into the edge's target."""
        messages = x.index_select(0, self.sources) * edge_weights.unsqueeze(-1)
        return wt.segment_sum(messages, self.targets, self.node_count)

    def score(self, logits, split):
        nodes, labels = self.splits[split]
        logits = logits.index_select(0, nodes)
        return F.cross_entropy(logits, labels), (logits.argmax(1) == labels).float().mean()


def glorot(rows, columns):
    return nn.Parameter(nn.init.xavier_uniform_(wt.empty(rows, columns)))


class GCN(nn.Module):
    epochs, patience = 200, 10

    def __init__(self, graph, hidden=16):
        super().__init__()
        self.first = glorot(graph.feature_count, hidden)
        self.second = glorot(hidden, graph.class_count)
        self.dropout = nn.Dropout(0.5)

    def forward(self, graph):
        x = graph.pass_messages(graph.project(self.first, self.dropout), graph.edge_weights)
        return graph.pass_messages(self.dropout(F.relu(x)) @ self.second, graph.edge_weights)

    def optimizer(self):
        groups = [{"params": [self.first], "weight_decay": 5e-4}, {"params": [self.second]}]
        return wt.optim.Adam(groups, lr=0.01)


class Attention(nn.Module):
    """Averages each node's neighbours with learnt weights, one set for each head."""

    def __init__(self, heads, width):
        super().__init__()
        self.source_scorer = glorot(heads, width)
        self.target_scorer = glorot(heads, width)
        self.bias = nn.Parameter(wt.zeros(heads * width))
        self.dropout = nn.Dropout(0.6)

    def forward(self, graph, x):
        x = x.reshape(graph.node_count, *self.source_scorer.shape)
        scores = (x * self.source_scorer).sum(-1).index_select(0, graph.sources)
        scores = scores + (x * self.target_scorer).sum(-1).index_select(0, graph.targets)
        weights = wt.segment_softmax(F.leaky_relu(scores, 0.2), graph.targets, graph.node_count)
        return graph.pass_messages(self.dropout(x), self.dropout(weights)).flatten(1) + self.bias


class GAT(nn.Module):
    epochs, patience = 1000, 100

    def __init__(self, graph, heads=8, hidden=8):
        super().__init__()
        self.first = glorot(graph.feature_count, heads * hidden)
        self.first_attention = Attention(heads, hidden)
        self.second = glorot(heads * hidden, graph.class_count)
        self.second_attention = Attention(1, graph.class_count)
        self.dropout = nn.Dropout(0.6)

    def forward(self, graph):
        x = self.first_attention(graph, graph.project(self.first, self.dropout))
        return self.second_attention(graph, self.dropout(F.elu(x)) @ self.second)

    def optimizer(self):
        return wt.optim.Adam(self.parameters(), lr=0.005, weight_decay=5e-4)


MODELS = {"gcn": GCN, "gat": GAT}


def train(model_class, graph, seed, epochs, eager=False):
    """Return the test accuracy at the lowest validation loss, and four curves by epoch."""
    wt.manual_seed(seed)
    model = model_class(graph)
    optimizer = model.optimizer()

    def step():
        loss, _ = graph.score(model(graph), "train")
        optimizer.step(grads=wt.autograd.gradients(loss))

    def evaluate():
        with wt.no_grad():
            logits = model(graph)
            return wt.stack([*graph.score(logits, "train"), *graph.score(logits, "validation")])

    if not eager:
        step, evaluate = wt.compile(step), wt.compile(evaluate)
    curves, best_epoch, best_weights = [], 0, None
    progress = common.progress(range(epochs), desc=f"seed {seed}", unit="epoch")
    for epoch in progress:
        model.train()
        step()
        model.eval()
        curves.append(evaluate().tolist())
        progress.set_postfix_str(f"validation {curves[-1][3]:.1%}", refresh=False)
        if epoch == 0 or curves[epoch][2] < curves[best_epoch][2]:
            best_epoch, best_weights = epoch, {k: v.clone() for k, v in model.state_dict().items()}
        elif epoch - best_epoch >= model.patience:
            break
    model.load_state_dict(best_weights)
    with wt.no_grad():
        return graph.score(model(graph), "test")[1].item(), np.array(curves)


def plot(runs, title, path):
    figure, (losses, accuracies) = common.new_figure(2)
    for run, curves in enumerate(runs):
        epochs = np.arange(1, len(curves) + 1)
        for column, name, colour in ((0, "train", "C0"), (2, "validation", "C1")):
            style = {"color": colour, "linewidth": 1, "label": None if run else name}
            losses.plot(epochs, curves[:, column], **style)
            accuracies.plot(epochs, 100 * curves[:, column + 1], **style)
    losses.set(xlabel="epoch", ylabel="cross entropy")
    accuracies.set(xlabel="epoch", ylabel="accuracy (%)")
    losses.legend()
    figure.suptitle(title)
    common.save_figure(figure, path)


def main(argv=None):
    parser = common.new_parser(__doc__, plot="node_classification.png")
    parser.add_argument("--dataset", choices=["digits", *graphs.PLANETOID_GRAPHS], default="digits")
    parser.add_argument("--data", metavar="DIR", help="Planetoid's files (default: download them)")
    parser.add_argument("--url", default=graphs.PLANETOID_URL, help="where to download them from")
    parser.add_argument("--model", choices=MODELS, default="gcn")
    parser.add_argument("--runs", type=common.at_least(1), default=1, help="seeds to average over")
    parser.add_argument("--epochs", type=common.at_least(1), help="at most (GCN: 200, GAT: 1000)")
    parser.add_argument("--eager", action="store_true", help="run without wt.compile")
    args = parser.parse_args(argv)
    if args.dataset == "digits" and args.data:
        parser.error(f"--data needs --dataset, one of {', '.join(graphs.PLANETOID_GRAPHS)}")

    print(f"Adapter: {wt.adapter_info()}")
    bundled = args.dataset == "digits"
    data = graphs.digits() if bundled else graphs.planetoid(args.dataset, args.data, args.url)
    graph, model_class = DeviceGraph(data), MODELS[args.model]
    print(
        f"{args.dataset}: {graph.node_count:,} nodes, {len(graph.sources):,} edges with loops, "
        f"{len(data.train):,} training labels"
    )

    accuracies, runs = [], []
    for seed in range(args.seed, args.seed + args.runs):
        epochs = args.epochs or model_class.epochs
        accuracy, curves = train(model_class, graph, seed, epochs, args.eager)
        accuracies.append(accuracy)
        runs.append(curves)
        print(f"seed {seed}: test accuracy {accuracy:.1%}, {len(curves)} epochs", flush=True)
    summary = f"{args.model.upper()} on {args.dataset}: test accuracy {np.mean(accuracies):.1%}"
    if args.runs > 1:
        summary += f" (standard deviation {100 * np.std(accuracies, ddof=1):.1f}, {args.runs} runs)"
    print(summary)
    plot(runs, summary, args.plot)


if __name__ == "__main__":
    common.run(main)
