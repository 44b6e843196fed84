"""Recognise handwritten digits from graphs of their inked pixels, with a graph network.

Each of scikit-learn's 8 x 8 images becomes a graph: a node for each inked pixel, linked to those
that it touches. The model is GIN (Xu et al., 2019). No two mini-batches have the same numbers of
nodes and edges, and `wt.compile` follows them.
"""

import math
from typing import NamedTuple

import numpy as np

import common
import wgtensor as wt
import wgtensor.nn.functional as F
from wgtensor import nn

SIDE, CLASSES, FULL_INK = 8, 10, 16
TOUCHING = 1.5  # Pixels this near share a side or a corner.


class Batch(NamedTuple):
    """Several graphs as one."""

    features: wt.Tensor  # For each node: its row and column from -1 to 1, and its ink from 0 to 1.
    edges: wt.Tensor
    graph_ids: wt.Tensor  # For each node.


def as_graphs(images):
    graph_ids, rows, columns = images.nonzero(as_tuple=True)
    places = wt.stack([rows, columns], 1).float()
    ink = images[graph_ids, rows, columns].unsqueeze(1) / FULL_INK
    features = wt.cat([places * 2 / (SIDE - 1) - 1, ink], 1)
    return Batch(features, wt.graph.radius_graph(places, TOUCHING, graph_ids), graph_ids)


def perceptron(inputs, width):
    layers = nn.Linear(inputs, width), nn.BatchNorm1d(width), nn.ReLU(), nn.Linear(width, width)
    return nn.Sequential(*layers, nn.BatchNorm1d(width), nn.ReLU())


class GIN(nn.Module):
    def __init__(self, width=64, depth=2):
        super().__init__()
        self.embed = perceptron(3, width)
        self.layers = nn.ModuleList(perceptron(width, width) for _ in range(depth))
        self.head = nn.Sequential(nn.BatchNorm1d(width), nn.Dropout(0.1), nn.Linear(width, CLASSES))

    def forward(self, features, edges, graph_ids, graph_count):
        x = self.embed(features)
        for layer in self.layers:
            x = x + layer(x + wt.segment_sum(x[edges[0]], edges[1], len(x)))
        return self.head(wt.segment_mean(x, graph_ids, graph_count))


def load_digits():
    """The images and labels to train on, and a fifth of them held out."""
    from sklearn import datasets

    images, labels = datasets.load_digits(return_X_y=True)
    held_out, kept = np.split(np.random.default_rng(0).permutation(len(labels)), [len(labels) // 5])
    images = images.reshape(-1, SIDE, SIDE).astype(np.float32)
    return [(wt.tensor(images[part]), wt.tensor(labels[part])) for part in (kept, held_out)]


def train(images, labels, epochs, batch_size=32, eager=False):
    """Return the model, and the mean loss of each epoch."""
    model, batches = GIN(), math.ceil(len(labels) / batch_size)
    optimizer = wt.optim.AdamW(model.parameters(), lr=0.01)
    schedule = wt.optim.lr_scheduler.CosineAnnealingLR(optimizer, epochs * batches)

    def step(chosen):
        loss = F.cross_entropy(model(*as_graphs(images[chosen]), len(chosen)), labels[chosen])
        optimizer.step(grads=wt.autograd.gradients(loss))
        schedule.step()
        return loss.detach()

    if not eager:
        step = wt.compile(step)
    order = (part for _ in range(epochs) for part in wt.randperm(len(labels)).tensor_split(batches))
    losses = wt.stack([step(part) for part in common.progress(order, total=epochs * batches)])
    return model.eval(), [part.mean().item() for part in losses.split(batches)]


def plot(losses, images, predictions, title, path):
    figure, (curve, digits) = common.new_figure(2)
    curve.plot(np.arange(1, len(losses) + 1), losses)
    curve.set(xlabel="epoch", ylabel="training loss", yscale="log")
    features, edges, graph_ids = (each.numpy() for each in as_graphs(images[:12]))
    x, y = features[:, 1] + 2 * (graph_ids % 4), -features[:, 0] - 3 * (graph_ids // 4)
    digits.plot(x[edges], y[edges], color="0.8", linewidth=0.5, zorder=1)
    digits.scatter(x, y, 30 * features[:, 2], zorder=2)
    for number, digit in enumerate(predictions[:12].tolist()):
        digits.text(2 * (number % 4), 1.25 - 3 * (number // 4), digit, ha="center")
    digits.set_axis_off()
    figure.suptitle(title)
    common.save_figure(figure, path)


def main(argv=None):
    parser = common.new_parser(__doc__, plot="graph_classification.png")
    parser.add_argument("--epochs", type=common.at_least(1), default=8, help="(default: 8)")
    parser.add_argument("--eager", action="store_true", help="run without wt.compile")
    args = parser.parse_args(argv)

    print(f"Adapter: {wt.adapter_info()}")
    wt.manual_seed(args.seed)
    training, (images, labels) = load_digits()
    model, losses = train(*training, args.epochs, eager=args.eager)
    with wt.inference_mode():
        predictions = model(*as_graphs(images), len(labels)).argmax(1)
    accuracy = (predictions == labels).float().mean().item()
    summary = f"Accuracy on {len(labels)} held-out digits: {accuracy:.1%}"
    print(summary)
    plot(losses, images, predictions, summary, args.plot)


if __name__ == "__main__":
    common.run(main)
