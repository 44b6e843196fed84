"""The graph networks reach their accuracies."""

import os
import re
from pathlib import Path

import numpy as np
import pytest
import scipy.sparse

import graphs
import node_classification as demo
import wgtensor as wt
from tests.ops.compare import tensor32

PLANETOID = Path(os.environ.get("PLANETOID_DIR", Path.home() / ".cache/wgtensor/planetoid"))


def accuracies(capsys, tmp_path, *arguments):
    demo.main([*arguments, "--plot", str(tmp_path / "curves.png")])
    output = capsys.readouterr().out
    assert str(wt.adapter_info()) in output
    assert (tmp_path / "curves.png").read_bytes().startswith(b"\x89PNG")
    return [float(found) for found in re.findall(r"test accuracy ([\d.]+)%", output)]


@pytest.mark.slow
def test_digits(capsys, tmp_path):
    assert accuracies(capsys, tmp_path, "--epochs", "40")[0] >= 90


@pytest.mark.slow
@pytest.mark.skipif(not PLANETOID.is_dir(), reason=f"Planetoid's files are not in {PLANETOID}")
def test_one_seed_of_the_gcn_on_cora(capsys, tmp_path):
    accuracy, _ = accuracies(capsys, tmp_path, "--dataset", "cora", "--data", str(PLANETOID))
    # The published mean is 81.5, and single seeds scatter around it by about 0.7.
    assert accuracy == pytest.approx(81.5, abs=2)


@pytest.fixture
def small_graph():
    rng = np.random.default_rng(0)
    labels = np.arange(24) % 3
    features = np.eye(3, dtype="f4")[labels].repeat(4, axis=1) * (rng.random((24, 12)) < 0.8)
    edges = graphs.undirected_with_loops(np.arange(21), np.arange(3, 24), 24)
    labels[-1] = graphs.NO_LABEL
    splits = np.split(np.arange(24), [9, 15])
    return graphs.Graph(scipy.sparse.csr_matrix(features), edges, labels, *splits)


def dense(graph):
    adjacency = np.zeros((24, 24))
    adjacency[tuple(graph.edges)] = 1
    return graph.features.toarray(), adjacency


def test_the_gcn_equals_its_dense_formula(small_graph):
    graph, (x, adjacency) = demo.DeviceGraph(small_graph), dense(small_graph)
    model = demo.GCN(graph).eval().requires_grad_(False)
    mix = adjacency / np.sqrt(np.outer(adjacency.sum(0), adjacency.sum(0)))
    expected = mix @ np.maximum(mix @ x @ model.first.numpy(), 0) @ model.second.numpy()
    np.testing.assert_allclose(model(graph), expected, atol=1e-5)


def test_attention_equals_its_dense_formula(small_graph):
    layer, (_, adjacency) = demo.Attention(2, 4).eval().requires_grad_(False), dense(small_graph)
    x = np.random.default_rng(1).standard_normal((24, 2, 4))
    scores = (x * layer.target_scorer.numpy()).sum(-1)[:, None]
    scores = scores + (x * layer.source_scorer.numpy()).sum(-1)
    weights = np.exp(np.maximum(scores, 0.2 * scores)) * adjacency[..., None]
    expected = np.einsum("tsh,shw->thw", weights / weights.sum(1, keepdims=True), x)
    result = layer(demo.DeviceGraph(small_graph), tensor32(x))
    np.testing.assert_allclose(result, expected.reshape(24, 8), atol=1e-5)


def test_the_gat_learns_over_several_runs(small_graph, monkeypatch, capsys, tmp_path):
    monkeypatch.setattr(graphs, "digits", lambda: small_graph)
    options = "--model", "gat", "--runs", "2", "--epochs", "60"
    first, second, mean = accuracies(capsys, tmp_path, *options)
    assert mean == pytest.approx((first + second) / 2, abs=0.1)
    assert mean >= 85


def test_a_warm_step_of_the_gcn_reads_compiles_and_allocates_nothing():
    graph = demo.DeviceGraph(graphs.digits())
    model = demo.GCN(graph)
    optimizer = model.optimizer()
    for _ in range(4):
        wt.synchronize()
        before, misses = wt.counters(), wt.memory.stats().misses
        optimizer.step(grads=wt.autograd.gradients(graph.score(model(graph), "train")[0]))
    after = wt.counters()
    assert (after.readbacks, after.pipelines) == (before.readbacks, before.pipelines)
    assert wt.memory.stats().misses == misses
    wt.synchronize()
    assert 1 <= wt.counters().submits - before.submits <= 4
