"""Smaller weights, and tensors past a browser's limits. tests/browser runs both in a page."""

import math
import tracemalloc

import numpy as np
import pytest

import wgtensor as wt
import wgtensor.nn.functional as F
from tests.sharing.test_export_contents import files_of, shipped
from wgtensor.gpu.browser import Browser
from wgtensor.gpu.context import WINDOW_MARGIN

BINDING = 2**14


def normal(*shape, seed=0):
    return np.random.default_rng(seed).standard_normal(shape, np.float32)


def restored(arrays, name):
    return arrays[name].astype(np.float32) * arrays.get(f"{name}.scale", 1)


def lower_the_limits(monkeypatch):
    monkeypatch.setattr(Browser, "max_binding", BINDING)
    monkeypatch.setattr(Browser, "max_span", BINDING - WINDOW_MARGIN)
    monkeypatch.setattr(Browser, "max_buffer", 2 * BINDING)


def stored_dtypes(report):
    return {x.name: x.dtype.name for x in report.tensors}


@pytest.mark.parametrize("weights", ["float16", wt.float16, np.float16, "int8", wt.int8])
def test_the_report_has_the_stored_bytes_and_the_error_of_the_files_weights(weights, tmp_path):
    rows = normal(48, 32) * np.geomspace(1e-3, 10, 48, dtype=np.float32)[:, None]
    weight, bias, x = wt.tensor(rows), wt.tensor(normal(48)), normal(5, 32, seed=1)
    report = wt.export(
        lambda x: {"y": F.linear(x, weight, bias), "sum": x.sum()}, x, tmp_path, weights=weights
    )
    arrays, is_int8 = shipped(tmp_path), "int8" in str(weights)
    assert {x.name: (x.dtype, x.shape, x.nbytes) for x in report.tensors} == {
        "weight": (wt.int8, (48, 32), 48 * 36) if is_int8 else (wt.float16, (48, 32), 48 * 64),
        "bias": (wt.float32, (48,), 48 * 4),
    }
    assert sum(x.nbytes for x in arrays.values()) == sum(x.nbytes for x in report.tensors)
    gaps = restored(arrays, "weight") - rows
    assert (abs(gaps).max(1) <= abs(rows).max(1) / (253 if is_int8 else 2**11)).all()
    largest, size = abs(x @ gaps.T).max(), abs(x @ rows.T + normal(48)).max()
    assert report.errors[0][0] == "y" and report.errors[1] == ("sum", 0, 0)
    assert report.errors[0][1:] == pytest.approx((largest, largest / size), rel=2e-3)
    assert f"{report.errors[0].relative:.1e}" in repr(report)


@pytest.mark.parametrize("weights", ["int4", "float32", wt.uint8, True, 8])
def test_another_dtype_is_refused(weights, tmp_path):
    with pytest.raises(ValueError, match='weights must be "float16", "int8" or None'):
        wt.export(lambda x: x, wt.ones(1), tmp_path, weights=weights)


def test_what_a_dtype_cannot_hold_stays_as_it_is(tmp_path):
    plain, huge, tiny, endless = (wt.tensor(normal(32, 32) * x) for x in (1, 1e5, 1e-6, 1))
    endless[0, 0] = -math.inf

    def function(x):
        return x @ plain, x @ huge, x @ tiny, x @ endless

    report = wt.export(function, wt.ones(2, 32), tmp_path, weights="float16")
    halves = {"plain": "float16", "huge": "float32", "tiny": "float32", "endless": "float16"}
    assert stored_dtypes(report) == halves
    assert [0 < x.relative < 1e-3 for x in report.errors] == [True, False, False, True]
    report = wt.export(function, wt.ones(2, 32), tmp_path, weights="int8")
    assert stored_dtypes(report) == dict.fromkeys(halves, "int8") | {"endless": "float16"}
    assert all(0 < x.relative < 1e-2 for x in report.errors)


USES = {
    "on the right": (lambda x, w: x @ w, (1, 32)),
    "transposed": (lambda x, w: x[:, :32] @ w.T, (64, 1)),
    "on the left": (lambda x, w: w @ x[:, :32].T, (64, 1)),
    "both ways": (lambda x, w: (x @ w) @ w.T, (1, 32)),
    "rows": (lambda x, w: w[x.long().abs()], (64, 1)),
    "tied": (lambda x, w: w[x[:, 0].long().abs()] @ w.T, (64, 1)),
    "bags": (lambda x, w: F.embedding_bag(x.long().abs(), w), (64, 1)),
    "convolution": (lambda x, w: F.conv1d(x.view(3, 8, 8), w.view(64, 8, 4)), (64, 1)),
    "its transpose": (lambda x, w: F.conv_transpose1d(x[..., None], w.view(64, 32, 1)), (1, 32)),
    "also added": (lambda x, w: x @ w + (x.sum() + w).sum(0), None),
    "as one row": (lambda x, w: x.sum() * x.repeat(1, 32) @ w.view(-1, 1), None),
}


@pytest.mark.parametrize("use", USES)
def test_int8_has_a_scale_for_each_channel_and_leaves_other_uses_to_float16(use, tmp_path):
    (function, scales), w, x = USES[use], wt.tensor(normal(64, 32)), wt.tensor(normal(3, 64))
    report = wt.export(lambda x: function(x, w), x, tmp_path, weights="int8")
    arrays = shipped(tmp_path)
    expected = {"w": (64, 32)} | ({"w.scale": scales} if scales else {})
    assert {name: x.shape for name, x in arrays.items()} == expected
    assert stored_dtypes(report) == {"w": "int8" if scales else "float16"}
    gaps = function(x, wt.tensor(restored(arrays, "w"))) - function(x, w)
    assert report.errors[0].absolute == pytest.approx(gaps.abs().max().item(), rel=2e-2)


def test_a_tensor_that_decides_something_is_not_rounded(tmp_path):
    edges, ids = wt.arange(4000.0) / 3, wt.arange(4000.0)

    def function(x):
        return wt.searchsorted(edges, x), x * ids + ids.long()

    report = wt.export(function, wt.ones(4000), tmp_path, weights="float16")
    assert set(stored_dtypes(report).values()) == {"float32"}


def test_state_is_not_rounded_and_measuring_leaves_it_alone(tmp_path):
    frozen, layer = wt.tensor(normal(32, 32)), wt.nn.Linear(32, 32)
    optimizer = wt.optim.SGD(layer.parameters(), lr=0.1)

    def step(x):
        optimizer.zero_grad()
        (loss := F.dropout(layer(x @ frozen)).square().mean()).backward()
        optimizer.step()
        return loss

    before, draws = layer.weight.detach().numpy(), wt.get_rng_state().tolist()
    report = wt.export(step, wt.ones(4, 32), tmp_path, weights="int8")
    assert stored_dtypes(report).items() >= {("frozen", "int8"), ("weight", "float32")}
    assert 0 < report.errors[0].relative < 1e-2
    np.testing.assert_array_equal(shipped(tmp_path)["weight"], before)
    np.testing.assert_array_equal(layer.weight.detach().numpy(), before)
    assert wt.get_rng_state().tolist() == draws


@pytest.mark.parametrize("weights", ["float16", "int8"])
def test_elements_that_do_not_ship_leave_no_trace_in_a_scale_or_a_dtype(weights, tmp_path):
    def exported(secret):
        table = wt.tensor(normal(80, 64))
        table[::2], table[:, 60:] = secret, secret
        report = wt.export(
            lambda x: (x @ table.T[:60])[:, 1::2], wt.ones(2, 60), tmp_path, weights=weights
        )
        assert report.tensors[0].dtype.name == weights and 0 < report.errors[0].relative < 1e-2
        return files_of(tmp_path)

    assert exported(0.5) == exported(1e9)


@pytest.mark.parametrize("count", [0, 1, 5])
def test_the_error_is_measured_with_the_sizes_of_the_example_and_its_data(count, tmp_path):
    weight, x = wt.tensor(normal(32, 32)), abs(normal(7, 32))
    x[count:] *= -1

    def function(x):
        rows = x[x.sum(1) > 0]
        return (rows @ weight) / len(x) * (100 if rows.shape[0] > 3 else 1)

    report = wt.export(function, x, tmp_path, dynamic_shapes={0: "rows"}, weights="int8")
    gaps = x[:count] @ (restored(shipped(tmp_path), "weight") - normal(32, 32)) / 7
    expected = abs(gaps).max(initial=0) * (100 if count > 3 else 1)
    assert report.errors[0].absolute == pytest.approx(expected, rel=1e-3)


@pytest.mark.parametrize("search", [wt.graph.knn_graph, wt.graph.radius_graph])
def test_the_error_is_measured_through_a_search(search, tmp_path):
    weight, x = wt.tensor(normal(32, 32)), wt.tensor(normal(9, 32))

    def function(x, weight):
        return (x @ weight)[search(x.narrow(1, 0, 2), 2)[0]]

    report = wt.export(lambda x: function(x, weight), x, tmp_path, weights="int8")
    gaps = function(x, wt.tensor(restored(shipped(tmp_path), "weight")) - weight)
    assert report.errors[0].absolute == pytest.approx(gaps.abs().max().item(), rel=1e-3)


def test_an_output_whose_shape_the_rounding_changes_has_an_infinite_error(tmp_path):
    table = wt.full((1024,), 1.0001) + wt.arange(1024)
    report = wt.export(lambda x: x[x * table > 1], wt.ones(1024), tmp_path, weights="float16")
    assert report.errors == (("output", math.inf, math.inf),)


def test_a_bad_index_in_the_example_is_an_error(tmp_path):
    table = wt.tensor(normal(64, 32))
    with pytest.raises(IndexError, match="64"):
        wt.export(lambda ids: table[ids], wt.tensor([64]), tmp_path, weights="int8")
    assert not list(tmp_path.iterdir()) and table.sum().isfinite().item()


@pytest.mark.parametrize("weights", [None, "float16", "int8"])
def test_a_large_tied_table_ships_once_in_shards_and_is_one_tensor(weights, tmp_path, monkeypatch):
    lower_the_limits(monkeypatch)
    table = wt.tensor(normal(700, 32))
    report = wt.export(lambda ids: table[ids] @ table.T, wt.tensor([3]), tmp_path, weights=weights)
    arrays = shipped(tmp_path)
    nbytes = [x.nbytes for x in arrays.values()]
    assert [(x.name, x.kind, x.shape, x.nbytes) for x in report.tensors] == [
        ("table", "whole", (700, 32), sum(nbytes))
    ]
    assert max(nbytes) <= BINDING
    arrays["table"] = np.concatenate([arrays[x] for x in sorted(arrays) if ".shard" in x])
    tolerance = {None: 0, "float16": 2e-3, "int8": 2e-2}[weights]
    np.testing.assert_allclose(restored(arrays, "table"), normal(700, 32), 0, tolerance)


def test_another_use_of_a_tensor_past_a_buffer_is_refused(tmp_path, monkeypatch):
    lower_the_limits(monkeypatch)
    table, smaller = wt.tensor(normal(700, 32)), wt.tensor(normal(200, 32))
    with pytest.raises(RuntimeError, match=rf"'table' has 89,600 bytes.*one piece; see {__file__}"):
        wt.export(lambda x: (table - x).sum(0), wt.ones(32), tmp_path)
    with pytest.raises(RuntimeError, match=r"'table' has 89,600 bytes.*it is a result"):
        wt.export(lambda x: table, wt.ones(32), tmp_path)
    wt.export(lambda x: (smaller - x).sum(0), wt.ones(32), tmp_path)
    assert list(shipped(tmp_path)) == ["smaller"]


def test_the_host_holds_one_copy_of_the_weights(tmp_path):
    def peak(rows):
        table = wt.rand(rows, 1024)
        tracemalloc.start()
        try:
            wt.export(lambda ids: table[ids], wt.tensor([0]), tmp_path)
            return tracemalloc.get_traced_memory()[1]
        finally:
            tracemalloc.stop()

    peak(4)
    assert 2**24 < peak(2**12) < 1.2 * 2**24


def test_no_float32_copy_of_a_rounded_tensor_is_kept_between_calls(tmp_path):
    """A page keeps what its setup makes, as it does the float copy of a user's own halves."""
    filters = wt.tensor(normal(64, 8, 4))
    halves, x = filters.half(), wt.ones(1, 8, 4)
    wt.export(lambda x: F.conv1d(x, halves.float()), x, tmp_path)
    assert '[["setup",' in (tmp_path / "model.js").read_text()
    wt.export(lambda x: F.conv1d(x, filters), x, tmp_path, weights="float16")
    assert '[["setup",' not in (tmp_path / "model.js").read_text()
