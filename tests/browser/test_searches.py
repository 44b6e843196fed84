"""A page's searches give the pairs that eager code gives, for any number of points."""

import copy

import numpy as np
import pytest
import torch
from playwright.sync_api import Error
from torch_geometric import nn

import wgtensor as wt
import wgtensor.torch
from tests.browser.support import TUNINGS, assert_matches, exported, loaded

DEVICE = "webgpu"
POINTS, QUERIES = {0: "points"}, {0: "queries"}
SIZES = 0, 1, 5, 2100
_COUNT_SUBMITS = """() => {
    const { submit } = GPUQueue.prototype;
    globalThis.submits = 0;
    GPUQueue.prototype.submit = function (list) { submits++; submit.call(this, list) };
}"""


@pytest.fixture(autouse=True)
def _seeded():
    torch.manual_seed(0)


def cloud(size, dims, side=8):
    """On a lattice, so that every driver rounds alike, and there are ties and duplicates."""
    return np.float32(np.random.default_rng(size).integers(-side, side, (size, dims)) / 8)


def examples(size):
    """Each is about three times the one before, and some numbers have no points."""
    return 2 * np.log1p(np.arange(size)).astype(np.int64)


def assert_matches_eager_code(page, folder, function, shapes, example, calls, tunings=(None,)):
    wt.export(function, [wt.tensor(x) for x in example], folder, dynamic_shapes=shapes)
    expected = [function(*map(wt.tensor, inputs)) for inputs in calls]
    for tuning in tunings:
        run = loaded(page, folder, tuning)
        for inputs, pairs in zip(calls, expected, strict=True):
            assert_matches(run(*inputs), pairs)


@pytest.mark.parametrize(("dims", "tunings"), [(2, TUNINGS), (5, [None])])
def test_graphs_of_batches(page, tmp_path, dims, tunings):
    def graphs(x, batch):
        near = wt.graph.radius_graph(x, 0.25 * dims, batch, loop=True, max_num_neighbors=7)
        return wt.graph.knn_graph(x, 6, batch), near

    example, *calls = [(cloud(size, dims), examples(size)) for size in (20, *SIZES)]
    assert_matches_eager_code(page, tmp_path, graphs, (POINTS, POINTS), example, calls, tunings)


@pytest.mark.parametrize("dims", [3, 4])
def test_queries_that_take_several_dispatches_and_walks(page, tmp_path, dims):
    def searches(x, y):
        return wt.graph.knn(x, y, 33 if dims > 3 else 5), wt.graph.radius(x, y, 1.0)

    sizes = (20, 6), (0, 3), (3, 0), (40, 70), (3000, 3)
    example, *calls = [(cloud(size, dims), cloud(count, dims, 5)) for size, count in sizes]
    # From its centre, the tree can rule out no part of a sphere.
    sphere = np.float32(np.random.default_rng(0).normal(size=(3000, dims)))
    if dims == 3:
        calls.append(
            (2 * sphere / np.linalg.norm(sphere, axis=1, keepdims=True), cloud(3, 3, 1) / 64)
        )
    huge = cloud(50, dims)
    huge[-2:] = [[3e38], [-3e38]]
    calls.append((huge, huge[::7]))
    assert_matches_eager_code(page, tmp_path, searches, (POINTS, QUERIES), example, calls)


def test_cosines_with_and_without_a_zero_vector(page, tmp_path):
    angles = np.random.default_rng(0).permutation(40) ** 2 / 601
    x = np.float32(np.stack([np.cos(angles), np.sin(angles)], 1) * np.arange(1, 41)[:, None])
    calls = [[x], [x[:0]], [x[:1]], [np.float32([[-1, 0], [0, 0], [9, 9], [1e-30, 0], [-1, 3]])]]
    assert_matches_eager_code(
        page, tmp_path, lambda x: wt.graph.knn_graph(x, 2, cosine=True), (POINTS,), [x], calls
    )


def test_fixed_sizes_and_fixed_points(page, tmp_path):
    fixed = wt.tensor(cloud(30, 2))

    def searches(x):
        among_fixed = wt.graph.knn_graph(fixed, 3), wt.graph.radius_graph(fixed, 0.5)
        return wt.graph.knn(fixed, x, 3), wt.graph.radius_graph(x, 0.5), *among_fixed

    x = cloud(40, 2)
    assert_matches_eager_code(page, tmp_path, searches, None, [x], [[x * 2], [x[::-1].copy()]])


def test_a_known_number_of_pairs_is_not_read(page, tmp_path):
    x = wt.tensor(cloud(4, 3))
    run = exported(page, tmp_path, lambda x: wt.graph.knn_graph(x, 6), x, tuning=None)
    assert page.evaluate("run.outputs[0].shape") == [2, 12]
    page.evaluate(_COUNT_SUBMITS)
    assert_matches(run(x), wt.graph.knn_graph(x, 6))
    assert page.evaluate("submits") == 2  # For the unfinished walks, and for the result.


@pytest.mark.parametrize("name", ["knn_graph", "radius_graph"])
def test_bad_points_and_batches_are_errors_that_name_the_input(page, tmp_path, name):
    def search(x, batch):
        return getattr(wt.graph, name)(x, 1, batch)

    x, batch = cloud(90, 2), examples(90)
    given = wt.tensor(x), wt.tensor(batch)
    run = exported(page, tmp_path, search, *given, dynamic_shapes=(POINTS, POINTS), tuning=None)
    for value in (np.nan, -np.inf):
        with pytest.raises(Error, match=f'{name}: the coordinates must be finite.* from "x"'):
            run(np.where(x == x[4, 1], value, x), batch)
    with pytest.raises(Error, match='batch must be sorted.* from "batch"'):
        run(x, batch[::-1])
    with pytest.raises(Error, match="batch has -1"):
        run(x, batch - 1)
    if name == "knn_graph":
        with pytest.raises(Error, match="cannot rank the distances"):
            run(np.float32(np.where(x > 0, 3e38, 1e-35)), batch)
    assert_matches(run(x, batch), search(*given))


def test_a_radius_graph_of_100_000_points(page, tmp_path):
    def search(x):
        return wt.graph.radius_graph(x, 0.5).int()

    calls = [[cloud(100_000, 3, 100)]]
    assert_matches_eager_code(page, tmp_path, search, (POINTS,), [cloud(9, 3)], calls)


def test_fps_starts_anew_in_each_call_and_then_picks_as_eager_code_does(page, tmp_path):
    def sample(x):
        return wt.graph.fps(x, ratio=0.05)

    x = np.float32(np.random.default_rng(0).permutation(600) ** 1.5 // 4).reshape(-1, 1)
    wt.export(sample, [wt.ones(5, 1)], tmp_path, dynamic_shapes=(POINTS,))
    starts = set()
    for tuning in TUNINGS:
        run = loaded(page, tmp_path, tuning)
        assert run(x[:0])[0].shape == (0,) and run(x[:1])[0].tolist() == [0]
        for (picks,) in (run(x), run(x)):
            starts.add(picks[0])
            order = np.r_[picks[0], np.delete(np.arange(600), picks[0])]
            assert_matches([picks], order[wt.graph.fps(x[order], None, 0.05, False).numpy()])
    assert len(starts) > 1


class OnNearestNeighbours(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.layers = nn.EdgeCNN(3, 4, 2)

    def forward(self, x):
        return self.layers(x, nn.knn_graph(x, 4))


def test_edge_cnn_on_a_knn_graph_matches_the_cpu_at_every_size(page, tmp_path):
    model = OnNearestNeighbours().eval()
    example = torch.randn(6, 3).to(DEVICE)
    wt.export(copy.deepcopy(model).to(DEVICE), [example], tmp_path, dynamic_shapes=(POINTS,))
    clouds = [torch.randn(size, 3) for size in (0, 1, 2, 5, 700, 100_000)]
    with torch.no_grad():
        expected = [model.double()(x.double()).float() for x in clouds]
    for tuning in TUNINGS:
        run = loaded(page, tmp_path, tuning)
        for x, wanted in zip(clouds, expected, strict=True):
            assert_matches(run(x), wanted)


class Dynamic(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.conv = nn.DynamicEdgeConv(torch.nn.Linear(10, 2), k=3)

    def forward(self, x, batch):
        near = nn.radius_graph(x[:, :2], 0.5, batch, max_num_neighbors=4)
        return self.conv(x, batch), near, nn.fps(x, batch, 0.3, random_start=False)


def test_pygs_searches_in_batches(page, tmp_path):
    def inputs(size):
        return [torch.tensor(x).to(DEVICE) for x in (cloud(size, 5), examples(size))]

    model, shapes = Dynamic().to(DEVICE), (POINTS, POINTS)
    run = exported(page, tmp_path, model, *inputs(30), dynamic_shapes=shapes, tuning=None)
    for size in (0, 1, 300):
        assert_matches(run(*inputs(size)), model(*inputs(size)))
    x, batch = inputs(30)
    with pytest.raises(Error, match='must be sorted.* from "batch"'):
        run(x, batch.flip(0))
