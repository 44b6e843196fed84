"""The samplers draw only what they may, evenly, and the same again from a seed."""

import itertools
from collections import Counter

import numpy as np
import pytest
from scipy import stats

import wgtensor as wt
from tests.gpu.support import counted

LARGEST = 2**31 - 2


def assert_follows(draws, weights):
    """`weights` has every possible outcome. The seeds are fixed, so the verdict never varies."""
    counts = Counter(draws)
    assert set(counts) <= set(weights)
    expected = np.array(list(weights.values()), float)
    observed = [counts[outcome] for outcome in weights]
    assert stats.chisquare(observed, expected / expected.sum() * len(draws)).pvalue > 1e-4


def pairs_of(edges):
    return list(map(tuple, (edges.numpy() if isinstance(edges, wt.Tensor) else edges).T.tolist()))


def random_edges(nodes, count):
    return np.random.default_rng(nodes).integers(0, nodes, (2, count))


@pytest.mark.parametrize("nodes", [1, 2, 7, 8])
def test_asked_for_too_many_negatives_it_gives_every_one(nodes):
    edges = random_edges(nodes, nodes + 3)
    taken, everything = set(pairs_of(edges)), set(itertools.product(range(nodes), repeat=2))
    free = {pair for pair in everything - taken if pair[0] != pair[1]}
    found = wt.graph.negative_sampling(edges, nodes, 1000)
    assert found.dtype is wt.long and sorted(pairs_of(found)) == sorted(free)
    found = wt.graph.negative_sampling(edges, nodes, 1000, force_undirected=True)
    assert sorted(pairs_of(found)) == sorted(pair for pair in free if pair[::-1] in free)
    wider = set(itertools.product(range(nodes), range(nodes + 2)))
    found = wt.graph.negative_sampling(edges, (nodes, nodes + 2), 1000)
    assert sorted(pairs_of(found)) == sorted(wider - taken)


def test_negatives_are_uniform_and_so_are_pairs_of_them():
    edges = wt.tensor([[0, 1, 1], [1, 0, 1]])
    draws = [tuple(pairs_of(wt.graph.negative_sampling(edges, 3, 2))) for _ in range(400)]
    assert_follows(
        draws, dict.fromkeys(itertools.permutations([(0, 2), (1, 2), (2, 0), (2, 1)], 2), 1)
    )


@pytest.mark.kernel
@pytest.mark.parametrize("undirected", [False, True])
def test_negatives_among_two_billion_nodes(undirected):
    edges = [[0, LARGEST], [LARGEST, 5]]
    found = wt.graph.negative_sampling(edges, None, 4000.0, force_undirected=undirected).numpy()
    assert len(set(pairs_of(found))) == 8000 and found.min() >= 0 and (found[0] != found[1]).all()
    half = found[:, :4000] if not undirected else np.sort(found[:, :4000], 0)
    cells = itertools.combinations_with_replacement(range(4), 2) if undirected else np.ndindex(4, 4)
    assert_follows(pairs_of(half >> 29), {(a, b): 1 + (undirected and a != b) for a, b in cells})


def stars(count, degree):
    """Each of `count` centres has edges from `degree` leaves of its own."""
    leaves = np.arange(count * degree)
    return np.stack([count + leaves, leaves // degree])


@pytest.mark.kernel
@pytest.mark.parametrize("degree, count, replace", [(5, 3, False), (3, 2, True), (300, 1, False)])
def test_every_choice_of_neighbours_is_as_likely(degree, count, replace):
    centres = 3000
    found = wt.graph.sample_neighbors(
        stars(centres, degree), np.arange(centres), [count], replace=replace
    )
    draws = map(tuple, (found.e_id.numpy().reshape(centres, count) % degree).tolist())
    choices = (
        itertools.product(range(degree), repeat=count)
        if replace
        else itertools.permutations(range(degree), count)
    )
    assert_follows(list(draws), dict.fromkeys(choices, 1))


@pytest.mark.parametrize("counts", [[2, 3, 1], [-1, -1], [0, 4], []])
def test_a_subgraph_is_relabelled_hop_by_hop(counts):
    names = np.append(np.random.default_rng(0).choice(LARGEST, 59, replace=False), LARGEST)
    edges, seeds = names[random_edges(60, 200)], names[[59, 3, 17, 3]]
    found = wt.graph.sample_neighbors(edges, seeds, counts)
    assert {each.dtype for each in found[:3]} == {wt.long}
    nodes, links, ids = (each.numpy() for each in found[:3])
    assert nodes[:4].tolist() == seeds.tolist() and len(set(nodes)) == len(nodes) - 1
    assert np.array_equal(nodes[links], edges[:, ids])
    node_ends, edge_ends = (np.cumsum([0, *sizes]) for sizes in found[3:])
    assert (node_ends[-1], edge_ends[-1]) == (len(nodes), len(ids))
    for hop, count in enumerate(counts):
        own = slice(*edge_ends[hop : hop + 2])
        assert set(links[1, own]) <= set(range(*node_ends[hop : hop + 2]))
        assert set(links[0, own]) >= set(range(*node_ends[hop + 1 : hop + 3]))
        for target in range(*node_ends[hop : hop + 2]):
            degree, taken = (edges[1] == nodes[target]).sum(), ids[own][links[1, own] == target]
            assert len(set(taken)) == len(taken) == (degree if count < 0 else min(degree, count))


def test_a_batch_costs_the_same_in_a_larger_graph():
    costs = []
    for centres in (100, 30_000):
        edges, seeds = wt.tensor(stars(centres, 4)), wt.arange(50)
        wt.graph.sample_neighbors(edges, seeds, [2, 2])
        with counted() as cost:
            wt.graph.sample_neighbors(edges, seeds, [2, 2])
        costs.append((cost.dispatches, cost.peak_bytes))
    assert costs[0] == costs[1]


def test_no_edges_no_seeds_and_a_bad_seed():
    none = np.zeros((2, 0), int)
    assert wt.graph.sample_neighbors(none, [4], [2]).n_id.tolist() == [4]
    assert wt.graph.sample_neighbors([[0], [1]], [], [2]).edge_index.shape == (2, 0)
    assert wt.graph.random_walk(none, [4], 2, q=2).tolist() == [[4, 4, 4]]
    assert wt.graph.negative_sampling(none, 2, 5).shape == (2, 2)
    with pytest.raises(IndexError, match="sample_neighbors: node 4 of input_nodes .* 2 nodes"):
        wt.graph.sample_neighbors([[0], [1]], wt.tensor([2]) * 2, [2], num_nodes=2)
    with pytest.raises(IndexError, match="random_walk: node -1 of start"):
        wt.graph.random_walk([[0], [1]], [-1], 2)


KITE = np.array([[0, 0, 1, 1, 1, 1, 2, 2, 3, 4], [1, 2, 0, 2, 3, 4, 0, 1, 1, 1]])


@pytest.mark.parametrize("p, q", [(1, 1), (0.5, 3), (100, 50), (0.02, 0.01)])
def test_walks_follow_their_weights(p, q):
    start = wt.zeros(6000, dtype=wt.int32)
    walks, taken = wt.graph.random_walk(KITE[:, ::-1], start, 2, p, q, return_edge_indices=True)
    walks = walks.numpy()
    assert np.array_equal(KITE[:, ::-1][:, taken.numpy()], [walks[:, :-1], walks[:, 1:]])
    assert_follows(walks[:, 1].tolist(), {1: 1, 2: 1})
    assert_follows(walks[walks[:, 1] == 1, 2].tolist(), {0: 1 / p, 2: 1, 3: 1 / q, 4: 1 / q})


def test_a_walk_ends_however_unlikely_its_only_step_is():
    assert wt.graph.random_walk([[0, 1], [1, 0]], [0], 3, p=1e300).tolist() == [[0, 1, 0, 1]]
    walks, taken = wt.graph.random_walk([[LARGEST], [1]], [LARGEST], 2, return_edge_indices=True)
    assert walks.tolist() == [[LARGEST, 1, 1]] and taken.tolist() == [[0, -1]]


SAMPLERS = {
    "negatives": lambda **given: wt.graph.negative_sampling(random_edges(50, 99), **given),
    "neighbours": lambda **given: wt.graph.sample_neighbors(stars(9, 9), [1, 2], [4], **given).n_id,
    "walks": lambda **given: wt.graph.random_walk(KITE, [0, 1, 2], 5, 2, 0.5, **given),
    "fps": lambda **given: wt.graph.fps(wt.arange(90.0), np.arange(90) // 30, 0.1, **given),
}


@pytest.mark.parametrize("name", SAMPLERS)
def test_a_seed_repeats_the_draws(name):
    draw = SAMPLERS[name]
    first, second = draw().tolist(), draw().tolist()
    assert first != second
    assert draw(generator=wt.Generator().manual_seed(0)).tolist() == first
    wt.manual_seed(0)
    assert wt.compile(draw)().tolist() == first
    with pytest.raises(RuntimeError, match="randomness='same'"):
        wt.vmap(lambda _: draw(), randomness="different")(wt.zeros(2))
