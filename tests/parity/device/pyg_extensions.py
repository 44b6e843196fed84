"""Jobs for a process in which pyg-lib and torch_scatter are installed, or mocks of them.

`python -m tests.parity.device.pyg_extensions FILE` checks torch_scatter's ops against its CPU
kernels, and saves each job's results on the device.
"""

import sys

import pytest
import torch
from torch_geometric import nn, utils
from torch_geometric.data import Data, HeteroData
from torch_geometric.loader import NeighborLoader
from torch_geometric.utils._scatter import scatter_argmax

from tests.parity.device.comparison import DEVICE, assert_same, gradients, moved, tensors_in


def results(device):
    torch.manual_seed(0)
    x, edges = torch.rand(12, 3, requires_grad=True), torch.randint(12, (2, 30))
    pseudo, kinds, batch = torch.rand(30, 2), torch.arange(30) % 3, torch.arange(12) // 7
    pointers, ring = torch.tensor([0, 5, 5, 12]), torch.arange(13)
    inputs = moved((x, edges, pseudo, kinds, batch, pointers, ring), device)
    x, edges, pseudo, kinds, batch, pointers, ring = inputs
    many = {f"type{number}": x for number in range(10)}
    typed = HeteroData(a={"x": x}, a__to__a={"edge_index": edges})

    def trained(layer, *args, **kwargs):
        out = layer.to(device)(*args, **kwargs)
        return out, gradients(out, [x, *layer.parameters()])

    def sampled(data, seeds):
        found = next(iter(NeighborLoader(data, [-1], seeds, batch_size=4)))
        return in_order(found.node_stores[0].n_id.to(device)[found.edge_stores[0].edge_index])

    def in_order(pairs):
        return (pairs[0] * 12 + pairs[1]).sort().values

    return {
        "knn_graph": in_order(nn.knn_graph(x, 3, batch)),
        "radius_graph": in_order(nn.radius_graph(x, 0.5, batch)),
        "fps": nn.fps(x, batch, random_start=False),
        "nearest": nn.nearest(x, x[:4]),
        "defaults": torch.ops.pyg.knn(x, y=x + 0.01),
        "voxel_grid": nn.voxel_grid(x, 0.3, batch),
        "softmax_csr": torch.ops.pyg.softmax_csr(x, pointers),
        "HeteroLinear": trained(nn.HeteroLinear(3, 2, 3), x, kinds[:12]),
        "HeteroDictLinear": trained(nn.HeteroDictLinear(3, 2, list(many)), many),
        "RGCNConv": trained(nn.RGCNConv(3, 2, 3), x, edges, kinds),
        "SplineConv": trained(nn.SplineConv(3, 2, 2, 3), x, edges, pseudo),
        "ptr": trained(
            nn.MultiAggregation(["sum", "mean", "min", "max", "softmax"]), x, ptr=pointers
        ),
        "segment": utils.segment(x, pointers, "max"),
        "argmax": scatter_argmax(x[:, 0].detach(), batch, dim_size=2),
        "NeighborLoader": sampled(Data(x, edges), None),
        "heterogeneous": sampled(typed, "a"),
        # On the CPU these draw from the generator that fills the layers, so they come last.
        "graclus": nn.graclus(torch.stack([ring[:12], ring[:12] ^ 1])),
        "random_walk": torch.ops.pyg.random_walk(ring, ring[1:] % 12, ring[:3], 4, 1, 1),
    }


def _scatter_calls(dtype):
    src = torch.randint(-4, 5, (2, 6, 3)).to(dtype)  # With ties.
    src = src.masked_fill(src == 0, 2).requires_grad_(dtype.is_floating_point)
    index, pointers = torch.tensor([0, 0, 2, 2, 2, 3]), torch.tensor([[1, 3, 3, 5], [0, 1, 4, 6]])
    for reduce in ("sum", "mean", "min", "max", "mul"):
        yield f"scatter_{reduce}", (src, index.flip(0), -2, None, 5)
        yield f"scatter_{reduce}", (src, torch.randint(3, src.shape), 2, None, None)
        yield f"scatter_{reduce}", (src.detach(), index, 1, torch.ones_like(src), None)
        if reduce != "mul":
            yield f"segment_{reduce}_coo", (src, index.repeat(2, 1), None, None)
            yield f"segment_{reduce}_csr", (src[0], pointers[1], None)
            # torch_scatter leaves the gradient unset before the first pointer and after the last.
            yield f"segment_{reduce}_csr", (src.detach(), pointers, None)
    yield "gather_coo", (src, index.repeat(2, 1), None)
    yield "gather_csr", (src[0, :3], pointers[1], None)
    if dtype.is_floating_point:
        odd = torch.tensor([-torch.inf, -torch.inf, torch.nan, 1, 0, torch.inf])
        yield "scatter_max", (odd, index, 0, None, None)


def check_torch_scatter():
    for dtype in (torch.float32, torch.int64):
        for name, args in _scatter_calls(dtype):
            outcomes = []
            for own in (moved(args), moved(args, "cpu")):
                out = getattr(torch.ops.torch_scatter, name)(*own)
                outcomes.append((out, own, gradients(out, own[:1])))
            assert_same(*outcomes)


def check_the_cpu_keeps_pyg_libs_kernels():
    x, ops = torch.rand(3, 3), torch.ops.pyg
    for call in (
        lambda: ops.knn(x, x),
        lambda: ops.segment_matmul(x, torch.tensor([0, 3]), x[None]),
        lambda: ops.hetero_neighbor_sample(["a"], [], {}, {}, {"a": torch.arange(2)}, {}),
    ):
        with pytest.raises(RuntimeError, match="pyg-lib's own kernel ran"):
            call()


if __name__ == "__main__":
    found = results(DEVICE)
    assert {x.device.type for x in tensors_in(found)} == {DEVICE}
    torch.save(moved(found, "cpu"), sys.argv[1])
    with torch.inference_mode():
        ones, pointers = torch.ones(3, device=DEVICE), torch.tensor([0, 3], device=DEVICE)
        assert utils.segment(ones, pointers).item() == 3
    check_torch_scatter()
    check_the_cpu_keeps_pyg_libs_kernels()
