"""PyG's samplers and clusterings against plain references, on both devices and in workers."""

import itertools
from collections import Counter

import pytest
import torch
from torch_geometric import nn
from torch_geometric.data import Data, HeteroData
from torch_geometric.loader import LinkNeighborLoader, NeighborLoader

from tests.gpu.support import counted
from tests.parity.device.comparison import DEVICE
from tests.parity.device.pyg_workers import (
    sample_without_a_device,
    workers_give_what_the_parent_does,
)
from tests.parity.device.test_traps import PROCESSES

pytestmark = pytest.mark.filterwarnings("ignore")
on_either = pytest.mark.parametrize("device", [DEVICE, "cpu"])
DRAWS = 4000
LONG_AGO = 2**60  # Times that differ only in their last bits.


@pytest.fixture(autouse=True)
def _seeded():
    torch.manual_seed(0)


def random_edges(nodes=20):
    edges = (torch.rand(nodes, nodes) < 0.25).nonzero().t()
    return edges[:, torch.randperm(edges.shape[1])]


def reached(edges, times, seed, limit, counts):
    """The latest edges up to the limit, hop by hop from one seed."""
    found, seen, frontier = [], {seed}, {seed}
    for count in counts:
        hop = []
        for node in frontier:
            early = [e for e, (_, to) in enumerate(edges) if to == node and times[e] <= limit]
            hop += sorted(early, key=times.__getitem__)[-count if count > 0 else 0 :]
        frontier = {edges[e][0] for e in hop} - seen
        seen |= frontier
        found += hop
    return sorted(found)


def edges_by_seed(store, subgraphs, seeds):
    own = subgraphs[store.edge_index[1]]
    return [sorted(store.e_id[own == seed].tolist()) for seed in range(seeds)]


@on_either
@pytest.mark.parametrize("level", ["node", "edge"])
@pytest.mark.parametrize(("strategy", "counts"), [("last", [2, 3]), ("uniform", [-1, 50])])
def test_temporal_sampling_takes_no_later_edge(device, level, strategy, counts):
    edges = random_edges()
    time = LONG_AGO + torch.randperm(20 if level == "node" else edges.shape[1])
    data = Data(edge_index=edges, num_nodes=20, **{f"{level}_time": time})
    limits = time[:8] if level == "node" else time[-8:]
    options = {"time_attr": f"{level}_time", "temporal_strategy": strategy, "batch_size": 8}
    given = None if level == "node" else limits.to(device)
    loader = NeighborLoader(data.to(device), counts, torch.arange(8), given, **options)
    with counted() as cost:
        sample = loader.node_sampler.sample_from_nodes(loader.input_data[torch.arange(8)])
    assert bool(cost.dispatches) == (device == DEVICE)
    batch = loader.filter_fn(sample)
    batch, times = batch.cpu(), (time[edges[0]] if level == "node" else time).tolist()
    expected = [reached(edges.t().tolist(), times, *x, counts) for x in enumerate(limits.tolist())]
    assert edges_by_seed(batch, batch.batch, 8) == expected
    assert torch.equal(batch.n_id[batch.edge_index], edges[:, batch.e_id])


@on_either
@pytest.mark.parametrize("level", ["node", "edge"])
def test_temporal_links_between_two_types(device, level):
    edges, forth, back = random_edges(), ("user", "likes", "item"), ("item", "liked", "user")
    data, count = HeteroData(), edges.shape[1]
    data["user"].num_nodes = data["item"].num_nodes = 20
    data[forth].edge_index, data[back].edge_index = edges, edges.flip(0)
    if level == "edge":
        data[forth].time = data[back].time = time = torch.randperm(count)
        times = time.repeat(2)
    else:
        data["user"].time, data["item"].time = torch.randperm(20), torch.randperm(20)
        times = torch.cat([data["user"].time[edges[0]], data["item"].time[edges[1]]])
    limits = times[:4]
    options = {"time_attr": "time", "temporal_strategy": "last", "batch_size": 4}
    links = {"edge_label_index": (forth, edges[:, :4]), "edge_label_time": limits}
    batch = next(iter(LinkNeighborLoader(data.to(device), [2, 2], **links, **options))).cpu()
    batch[back].e_id += count
    found = [edges_by_seed(batch[each], batch[each[2]].batch, 4) for each in (forth, back)]
    # As one graph, with the items after the users. A link's two ends share a subgraph's number.
    joined = edges + torch.tensor([[0], [20]])
    both = torch.cat([joined, joined.flip(0)], 1).t().tolist()
    for link, limit in enumerate(limits.tolist()):
        expected = [reached(both, times.tolist(), end, limit, [2, 2]) for end in both[link]]
        assert sorted(found[0][link] + found[1][link]) == sorted(expected[0] + expected[1])


def assert_drawn_as(draws, chances):
    """Within five standard deviations."""
    counts = Counter(draws)
    assert set(counts) <= set(chances)
    for outcome, chance in chances.items():
        spread = (len(draws) * chance * (1 - chance)) ** 0.5
        assert abs(counts[outcome] - len(draws) * chance) <= 5 * spread, outcome


@on_either
@pytest.mark.parametrize("replace", [False, True])
@pytest.mark.parametrize("kind", ["plain", "edge_time", "edge_weight"])
def test_each_pair_of_neighbors_has_its_chance(device, replace, kind):
    weights = {"plain": [1] * 5, "edge_time": [1, 1, 1, 1, 0], "edge_weight": [1, 0, 2, 5, 2]}[kind]
    options = {
        "edge_time": {"edge_time": torch.arange(5), "seed_time": torch.full([DRAWS], 3)},
        "edge_weight": {"edge_weight": torch.tensor(weights) * 1e-30},
    }.get(kind, {})
    graph = torch.tensor([0, 5], device=device), torch.arange(5, device=device)
    seeds = torch.zeros(DRAWS, dtype=torch.long)
    out = torch.ops.pyg.neighbor_sample(
        *graph, seeds, [2], replace=replace, disjoint=True, **options
    )
    chances, total = Counter(), sum(weights)
    for a, b in itertools.product(range(5), repeat=2):
        if replace or a != b:
            left = total if replace else total - weights[a]
            chances[min(a, b), max(a, b)] += weights[a] / total * weights[b] / left
    assert_drawn_as([tuple(sorted(pair)) for pair in out[3].view(-1, 2).tolist()], chances)


@on_either
def test_a_weighted_loader_on_several_types(device):
    data, edges = HeteroData(), torch.tensor([[0, 1, 2, 3], [1, 0, 1, 0]])
    data["a"].num_nodes, data["b"].num_nodes = 4, 2
    data["a", "to", "b"].update({"edge_index": edges, "weight": torch.tensor([0.0, 1, 3, 0])})
    loader = NeighborLoader(data.to(device), [1], "b", weight_attr="weight", batch_size=2)
    assert next(iter(loader))["a"].n_id.tolist() == [1, 2]


@on_either
@pytest.mark.parametrize(
    ("seed", "options", "problem"),
    [
        (-1, {}, "negative or too large"),
        (1, {}, "out of range"),
        (0, {"edge_weight": torch.tensor([1, -1.0])}, "finite and not negative"),
        (0, {"edge_weight": torch.zeros(2), "replace": True}, "the weight 0"),
        (0, {"edge_time": torch.arange(2)}, "the seeds' times"),
        (0, {"node_time": torch.tensor([2, 1])}, "non-sorted"),
        (0, {"temporal_strategy": "first"}, "'uniform' or 'last'"),
    ],
)
def test_a_bad_sample_is_refused(device, seed, options, problem):
    graph = torch.tensor([0, 2], device=device), torch.arange(2, device=device)
    with pytest.raises((ValueError, IndexError, RuntimeError), match=problem):
        torch.ops.pyg.neighbor_sample(*graph, torch.tensor([seed]), [1], disjoint=True, **options)


@on_either
def test_a_walk_weighs_its_steps_by_p_and_q(device):
    pointers = torch.tensor([0, 2, 5, 5, 5], device=device)
    targets = torch.tensor([1, 2, 3, 0, 2], device=device)
    seeds = torch.zeros(DRAWS, dtype=torch.long)
    walks = torch.ops.pyg.random_walk(pointers, targets, seeds, 2, 0.5, 0.2).tolist()
    chances = {(0, 2, 2): 1 / 2, (0, 1, 0): 2 / 16, (0, 1, 2): 1 / 16, (0, 1, 3): 5 / 16}
    assert_drawn_as([*map(tuple, walks)], chances)


@on_either
@pytest.mark.parametrize("is_weighted", [False, True])
def test_graclus_pairs_nodes_as_a_loop_would(device, is_weighted):
    edges = (torch.rand(60, 60) < 0.08).nonzero().t()
    weights = torch.randint(-1, 4, edges.shape[1:]).float()
    torch.manual_seed(1)
    found = nn.graclus(edges.to(device), weights.to(device) if is_weighted else None, 60)
    torch.manual_seed(1)
    labels, listed = {}, [*zip(weights.tolist(), *edges.tolist())]
    for node in torch.randperm(60, device=device).tolist():
        if node not in labels:
            free = [(w, b) for w, a, b in listed if a == node and b not in labels]
            if is_weighted:
                other = max([*free, (-0.5, node)])[1]
            else:
                other = next((b for _, b in free if b != node), node)
            labels[node] = labels[other] = min(node, other)
    assert found.device.type == device and found.tolist() == [labels[node] for node in range(60)]


@on_either
def test_voxel_grid_numbers_the_cells(device):
    pos, batch = torch.randint(8, (30, 2)), torch.arange(30) // 20
    pos[0], pos[1] = 0, 7
    expected = [x // 2 + 4 * (y // 3) + 12 * b for (x, y), b in zip(pos.tolist(), batch.tolist())]
    pos, batch = (pos - 1.5).to(device), batch.to(device)
    assert nn.voxel_grid(pos, [2, 3], batch).tolist() == expected
    assert nn.voxel_grid(pos[2:], [2, 3], batch[2:], start=-1.5, end=5.5).tolist() == expected[2:]
    with pytest.raises(ValueError, match="must be positive"):
        nn.voxel_grid(pos, 0)


@pytest.mark.parametrize("moved", [[], ["x"], ["x", "edge_index", "time"]], ids=str)
def test_workers_sample_while_the_device_is_in_use(moved):
    assert torch.ones(2, device=DEVICE).sum() == 2
    workers_give_what_the_parent_does(moved)


def test_a_graph_on_the_cpu_opens_no_device():
    process = PROCESSES.Process(target=sample_without_a_device)
    process.start()
    process.join(300)
    process.kill()
    assert process.exitcode == 0
