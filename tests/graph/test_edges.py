"""`coalesce` and `to_undirected`, beyond their rows in the op table."""

import numpy as np
import pytest

import wgtensor as wt
from tests.gpu.support import assert_equal, counted

LARGEST = 2**31 - 2


@pytest.mark.parametrize("nodes", [46_342, 10**6, LARGEST + 1])
def test_exact_for_any_node_count(nodes):
    rng = np.random.default_rng(nodes)
    edges = rng.choice(np.append(rng.integers(0, nodes, 60), [0, nodes - 1]), (2, 5000))
    with counted() as cost:
        found = wt.graph.coalesce(edges, num_nodes=nodes)
    assert found.dtype is wt.long and cost.peak_bytes < 20 * edges.nbytes
    assert_equal(found, np.unique(edges, axis=1))
    assert_equal(wt.graph.coalesce(edges, sort_by_row=False), np.unique(edges[::-1], axis=1)[::-1])
    assert_equal(wt.graph.to_undirected(edges), np.unique(np.hstack([edges, edges[::-1]]), axis=1))


def test_a_node_beyond_int32_is_an_error():
    with pytest.raises(IndexError, match="coalesce: node of 2147483647 or more"):
        wt.graph.coalesce(wt.tensor([[0], [2**40]]))


@pytest.mark.parametrize(
    "reduce, merged", [("mean", 3), ("min", 2), ("max", 4), ("mul", 8), ("any", 4), ("add", 6)]
)
def test_ways_to_merge(reduce, merged):
    attributes = [wt.tensor([4.0, 7.0, 2.0]), wt.tensor([[4], [7], [2]])]
    _, found = wt.graph.coalesce([[1, 0, 1], [2, 5, 2]], attributes, reduce=reduce)
    assert [each.tolist() for each in found] == [[7, merged], [[7], [merged]]]


def test_the_mean_of_integers_is_a_float():
    edges, counts = [[0, 0], [1, 1]], wt.tensor([1, 2])
    assert wt.graph.coalesce(edges, counts, reduce="mean")[1].tolist() == [1.5]
    assert wt.graph.to_undirected(edges, counts, reduce="mean")[1].tolist() == [1.5, 1.5]


def test_the_forms_of_the_result():
    edges = wt.tensor([[0, 0, 1], [1, 1, 0]])
    assert wt.graph.coalesce(edges, None)[1] is None and wt.graph.coalesce(edges, [])[1] == []
    assert wt.graph.coalesce(edges, is_sorted=True).tolist() == [[0, 1], [1, 0]]
    for count in (2, np.int64(2)):
        assert wt.graph.to_undirected(edges, count).tolist() == [[0, 1], [1, 0]]
    empty, weights = wt.graph.to_undirected(edges[:, :0], wt.zeros(0, 3))
    assert empty.shape == (2, 0) and weights.shape == (0, 3)


def test_a_write_to_the_edges_is_seen_and_an_error_repeats():
    edges = wt.tensor([[0, 1], [1, 2]]) + 0
    assert wt.graph.random_walk(edges, [0], 2, num_nodes=3).tolist() == [[0, 1, 2]]
    edges[1, 1] = 9
    assert wt.graph.random_walk(edges, [0], 2).tolist() == [[0, 1, 9]]
    for _ in range(2):
        with pytest.raises(IndexError, match="node 9 of edge_index is out of range for 3 nodes"):
            wt.graph.random_walk(edges, [0], 2, num_nodes=3)
