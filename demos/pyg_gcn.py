"""An ordinary PyTorch Geometric script: a two-layer GCN, as in Kipf and Welling (2017).

Only the two marked lines know of wgtensor.
"""

import argparse
import copy

import torch
import torch.nn.functional as F
from torch_geometric.datasets import KarateClub, Planetoid
from torch_geometric.nn import GCNConv
from torch_geometric.transforms import NormalizeFeatures

import wgtensor.torch  # noqa: F401  (the first line)

DEVICE = "webgpu"  # (the second line)


class GCN(torch.nn.Module):
    def __init__(self, features, classes, width=16):
        super().__init__()
        self.first = GCNConv(features, width, cached=True)
        self.second = GCNConv(width, classes, cached=True)

    def forward(self, x, edge_index):
        x = self.first(F.dropout(x, 0.5, self.training), edge_index).relu()
        return self.second(F.dropout(x, 0.5, self.training), edge_index)


def load(name, root):
    if name != "karate":
        return Planetoid(root, name, transform=NormalizeFeatures())[0]
    data = KarateClub()[0]
    others = ~data.train_mask
    data.val_mask = others & (torch.arange(data.num_nodes) % 3 == 0)
    data.test_mask = others & ~data.val_mask
    return data


@torch.no_grad()
def accuracy(model, data, mask):
    is_right = model.eval()(data.x, data.edge_index).argmax(1) == data.y
    return is_right[mask].float().mean().item()


def train(data, epochs):
    """Return the model as it was when it did best on the validation nodes."""
    model = GCN(data.num_features, int(data.y.max()) + 1).to(DEVICE)
    groups = [
        {"params": model.first.parameters(), "weight_decay": 5e-4},
        {"params": model.second.parameters()},
    ]
    optimizer = torch.optim.Adam(groups, lr=0.01)
    best, most_right = model, 0.0
    for epoch in range(1, epochs + 1):
        optimizer.zero_grad()
        logits = model.train()(data.x, data.edge_index)
        loss = F.cross_entropy(logits[data.train_mask], data.y[data.train_mask])
        loss.backward()
        optimizer.step()
        if (right := accuracy(model, data, data.val_mask)) >= most_right:
            best, most_right = copy.deepcopy(model), right
        if epoch % 50 == 0:
            print(f"Epoch {epoch}: loss {loss.item():.3f}, validation accuracy {right:.1%}")
    return best


def main(argv=None):
    parser = argparse.ArgumentParser(description=__doc__)
    names = ["Cora", "CiteSeer", "PubMed", "karate"]
    parser.add_argument("--dataset", choices=names, default="Cora", help="karate is no download")
    parser.add_argument("--root", default="data", help="where PyG keeps the dataset")
    parser.add_argument("--epochs", type=int, default=200)
    parser.add_argument("--seed", type=int, default=0)
    args = parser.parse_args(argv)

    torch.manual_seed(args.seed)
    data = load(args.dataset, args.root).to(DEVICE)
    model = train(data, args.epochs)
    print(f"Test accuracy: {accuracy(model, data, data.test_mask):.1%}")
    return model


if __name__ == "__main__":
    main()
