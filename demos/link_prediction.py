"""Predict a graph's missing edges with GraphSAGE (Hamilton et al., 2017).

Each step samples the neighbourhoods of a batch of edges, and of as many pairs that are no edges.
The graph is generated, or Cora, or your own edge list, and counts as undirected. A tenth of its
edges is held out. The AUC is the chance that one of those scores above a pair that is no edge.
"""

import argparse

import numpy as np

import common
import edge_lists
import graphs
import wgtensor as wt
import wgtensor.nn.functional as F
from wgtensor import nn

FANOUTS = [10, 5]
FEWEST_EDGES = 20
SUPERVISING_SHARE = 0.3
UPDATE_SCALE = 0.1  # A layer then starts out close to the mean of the neighbours.


def communities(count=40, size=50, degree=12, strangers=0.1):
    """Nodes link within their own community, except for a share of links to anyone."""
    rng = np.random.default_rng(0)
    sources = np.arange(count * size).repeat(degree // 2)
    friends = sources // size * size + rng.integers(0, size, len(sources))
    anyone = rng.integers(0, count * size, len(sources))
    return np.stack([sources, np.where(rng.random(len(sources)) < strangers, anyone, friends)])


def load(args):
    """The graph's name, its edges, and its nodes' features if it has any."""
    if args.edges:
        found = edge_lists.read(
            args.edges, args.header, args.encoding, args.delimiter, args.columns
        )
        print(*found.notes, sep="\n")
        return args.edges, found.edges, None
    if args.dataset == "communities":
        return args.dataset, communities(), None
    data = graphs.planetoid(args.dataset, args.data)
    return args.dataset, data.edges, F.normalize(wt.tensor(data.features.toarray()))


class SAGE(nn.Module):
    """Without features, each node starts from a learnt vector."""

    def __init__(self, node_count, features, width=64):
        super().__init__()
        self.features = features
        if features is None:
            self.start = nn.Embedding(node_count, width)
            nn.init.normal_(self.start.weight, std=0.1)
        else:
            self.start = nn.Linear(features.shape[1], width)
        self.layers = nn.ModuleList(nn.Linear(2 * width, width) for _ in FANOUTS)
        self.scale, self.bias = nn.Parameter(wt.tensor(5.0)), nn.Parameter(wt.tensor(-2.0))

    def forward(self, edges, pairs):
        """A logit for each pair of nodes, from their neighbourhoods along `edges`."""
        seeds, places = pairs.unique(return_inverse=True)
        sample = wt.graph.sample_neighbors(edges, seeds, FANOUTS)
        x = self.start(sample.n_id if self.features is None else self.features[sample.n_id])
        x = F.dropout(x, 0.5, self.training)
        sources, targets = sample.edge_index
        for layer in self.layers:
            around = wt.segment_mean(x[sources], targets, len(x))
            x = around + UPDATE_SCALE * layer(wt.cat([x, around], 1))
        return F.cosine_similarity(x[places[0]], x[places[1]]) * self.scale + self.bias


def split(edges, share):
    """That share of the edges, at random, and the rest."""
    order, count = wt.randperm(edges.shape[1]), max(1, round(share * edges.shape[1]))
    return edges[:, order[:count]], edges[:, order[count:]]


def train(model, edges, node_count, epochs, batch_size=512):
    """Return each epoch's mean loss."""
    optimizer, losses = wt.optim.Adam(model.parameters(), lr=0.01), []
    known = wt.graph.to_undirected(edges)

    @wt.compile
    def step(passing, positives):
        negatives = wt.graph.negative_sampling(known, node_count, positives.shape[1])
        logits = model(passing, wt.cat([positives, negatives], 1))
        labels = (wt.arange(len(logits)) < positives.shape[1]).float()
        loss = F.binary_cross_entropy_with_logits(logits, labels)
        optimizer.step(grads=wt.autograd.gradients(loss))
        return loss.detach()

    for _ in common.progress(range(epochs), unit="epoch"):
        # An edge that is to be predicted must not carry messages, or the model learns to spot it.
        supervising, passing = split(edges, SUPERVISING_SHARE)
        passing = wt.graph.to_undirected(passing)
        parts = [step(passing, batch) for batch in supervising.split(batch_size, 1)]
        losses.append(wt.stack(parts).mean().item())
    return losses


@wt.inference_mode()
def scores(model, edges, pairs, batch_size=4096):
    return wt.cat([model.eval()(edges, batch) for batch in pairs.split(batch_size, 1)]).numpy()


def report(name, losses, positives, negatives, path):
    from sklearn import metrics

    labels = np.arange(len(positives) + len(negatives)) < len(positives)
    logits = np.concatenate([positives, negatives])
    summary = (
        f"AUC on {len(positives):,} held-out edges: {metrics.roc_auc_score(labels, logits):.3f}"
    )
    print(summary)
    figure, (curve, rates) = common.new_figure(2)
    curve.plot(np.arange(1, len(losses) + 1), losses)
    curve.set(xlabel="epoch", ylabel="training loss")
    rates.plot(*metrics.roc_curve(labels, logits)[:2])
    rates.set(xlabel="false positive rate", ylabel="true positive rate")
    figure.suptitle(f"{name}\n{summary}", parse_math=False)
    common.save_figure(figure, path)


def main(argv=None):
    parser = common.new_parser(__doc__, plot="link_prediction.png")
    source = parser.add_mutually_exclusive_group()
    names = ["communities", *graphs.PLANETOID_GRAPHS]
    source.add_argument("--dataset", choices=names, default=names[0])
    source.add_argument("--edges", metavar="FILE", help="your own edge list, as CSV or TSV")
    either = argparse.BooleanOptionalAction
    parser.add_argument("--header", action=either, help="whether it has one (default: guess)")
    parser.add_argument("--delimiter", help="a character, or tab or space (default: guess)")
    ends = "the columns of the two ends, counted from 1 (default: guess)"
    parser.add_argument("--columns", type=int, nargs=2, metavar="N", help=ends)
    parser.add_argument("--encoding", help="its text encoding (default: UTF-8, UTF-16 or UTF-32)")
    parser.add_argument("--data", metavar="DIR", help="Planetoid's files (default: download them)")
    parser.add_argument("--epochs", type=common.at_least(1), default=10, help="(default: 10)")
    args = parser.parse_args(argv)
    if args.data and args.dataset == names[0]:
        parser.error(f"--data needs --dataset, one of {', '.join(names[1:])}")

    name, pairs, features = load(args)
    print(f"Adapter: {wt.adapter_info()}")
    wt.manual_seed(args.seed)
    node_count, both_ways = int(pairs.max()) + 1, wt.graph.to_undirected(pairs)
    edges = both_ways[:, both_ways[0] < both_ways[1]]
    print(f"{name}: {node_count:,} nodes, {edges.shape[1]:,} edges without loops and repeats")
    if edges.shape[1] < FEWEST_EDGES:
        raise common.InputError(f"{name} needs at least {FEWEST_EDGES} such edges")
    held_out, kept = split(edges, 0.1)
    negatives = wt.graph.negative_sampling(both_ways, node_count, held_out.shape[1])
    if not negatives.shape[1]:
        raise common.InputError(f"in {name} every node links to every other, so none is missing")

    model = SAGE(node_count, features)
    losses, passing = train(model, kept, node_count, args.epochs), wt.graph.to_undirected(kept)
    report(name, losses, *[scores(model, passing, x) for x in (held_out, negatives)], args.plot)


if __name__ == "__main__":
    common.run(main)
