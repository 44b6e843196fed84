"""PyG's loaders with forked workers. A process of its own imports this too."""

import torch
from torch_geometric import nn, transforms
from torch_geometric.data import Data
from torch_geometric.loader import DataLoader, LinkNeighborLoader, NeighborLoader

from tests.parity.device.comparison import DEVICE, assert_same
from wgtensor.gpu.device import is_open


class _Clouds(list):
    def __getitem__(self, index):
        data = transforms.GridSampling(0.1)(Data(pos=super().__getitem__(index)))
        data.pos = data.pos[nn.fps(data.pos, random_start=False)]
        return transforms.KNNGraph(2)(transforms.RadiusGraph(0.5)(data))


def workers_give_what_the_parent_does(moved):
    """`moved` names the attributes of the graph that are on the device."""
    edges = (torch.rand(20, 20) < 0.25).nonzero().t()
    data = Data(torch.rand(20, 1), edges, time=torch.randperm(20))
    data.update({name: data[name].to(DEVICE) for name in moved})
    last = {"time_attr": "time", "temporal_strategy": "last", "batch_size": 10}
    clouds, ring = _Clouds(torch.rand(2, 12, 2)), torch.arange(6)
    model = nn.Node2Vec(torch.stack([ring, ring.roll(1)]), 2, 3, 2, q=2)

    def batches(workers):
        options = {"num_workers": workers, "multiprocessing_context": "fork" if workers else None}
        loaders = (
            NeighborLoader(data, [2, 2], **last, **options),
            LinkNeighborLoader(data, [-1], batch_size=64, **options),
            DataLoader(clouds, **options),
        )
        walks = [positive.tolist() for positive, _ in model.loader(batch_size=3, **options)]
        found = [batch.to_dict() for each in loaders for batch in each]
        return walks, found

    assert_same(batches(1), batches(0))


def sample_without_a_device():
    workers_give_what_the_parent_does([])
    assert not is_open()
