"""An export holds only what its results need. tests/browser checks that this is enough."""

import pickle
import re

import numpy as np
import pytest

import wgtensor as wt
import wgtensor.nn.functional as F
from tests.sharing import programs
from wgtensor import nn

TRAIN = np.random.default_rng(0).uniform(1, 2, (50, 4)).astype(np.float32)
X = np.ones(4, np.float32)


def files_of(folder):
    """safetensors writes its metadata in a random order, so that is sorted."""
    order = rb'("mark":"\w+"),("format":"pt")', rb"\2,\1"
    return {path.name: re.sub(*order, path.read_bytes()) for path in folder.iterdir()}


def shipped(folder):
    return {name: x.numpy() for name, x in wt.load(folder / "model.safetensors").items()}


def found_in(folder, values):
    """For each value, whether a file has its bytes, or its bits as a kernel's parameter."""
    content = b"".join(files_of(folder).values())
    return np.reshape(
        [x.tobytes() in content or b"%d" % x.view(np.uint32) in content for x in values.ravel()],
        values.shape,
    )


def export_with(function, table, folder):
    table = wt.tensor(table)
    wt.export(lambda x: function(x, table), wt.ones(()), folder)
    return files_of(folder)


@pytest.mark.parametrize("seed", range(40))
def test_a_part_that_is_sliced_away_is_nowhere_in_the_files(seed, tmp_path):
    function, table = programs.slicing(seed), TRAIN[: programs.SHAPE[0]]
    spots = np.eye(table.size, dtype=bool).reshape(-1, *table.shape)
    matters = [np.isnan(function(0, np.where(spot, np.nan, table))).any() for spot in spots]
    matters = np.reshape(matters, table.shape)
    files = export_with(function, table, tmp_path)
    assert not found_in(tmp_path, table[~matters]).any()
    # Nor is anything that was computed from it.
    assert export_with(function, np.where(matters, table, table + 1), tmp_path) == files


def test_complex_views_ship_only_the_rows_that_are_used(tmp_path):
    def function(x, table):
        z = wt.view_as_complex(table.view(50, 2, 2)).conj() * x
        return wt.view_as_real(z)[3], z.imag[7]

    export_with(function, TRAIN, tmp_path)
    assert np.flatnonzero(found_in(tmp_path, abs(TRAIN)).any(1)).tolist() == [3, 7]


@pytest.mark.parametrize("seed", range(12))
def test_a_tensor_that_is_only_summarised_is_nowhere_in_the_files(seed, tmp_path):
    function = programs.summarising(seed)
    table = np.random.default_rng(seed).integers(200, 400, programs.SHAPE).astype(np.float32)
    table[2, 1] = planted = np.float32(137)
    files = export_with(function, table, tmp_path)
    assert not found_in(tmp_path, planted)
    assert export_with(function, np.roll(table, 1, 0), tmp_path) == files


IDS = np.array([7, 3])
# Each function of an input and the table, with the one tensor that it ships.
FUNCTIONS = {
    "a mean": (lambda x, t: x - t.mean(0), TRAIN.mean(0)),
    "two rows": (lambda x, t: x + t[:2], TRAIN[:2]),
    "rows of a product": (lambda x, t: x + (t * 2)[:2], TRAIN[:2] * 2),
    "gathered rows": (lambda x, t: x + t[wt.tensor(IDS)], TRAIN[IDS]),
    "a mean's copies": (lambda x, t: x + t.mean(0).expand(99, 4).contiguous(), TRAIN.mean(0)),
    "a large intermediate": (
        lambda x, t: x + (t[:, None] - t).abs().mean((0, 1)),
        np.abs(TRAIN[:, None] - TRAIN).mean((0, 1)),
    ),
    "a summary's summary": (lambda x, t: x + t.mean(0).max(), TRAIN.mean(0).max()),
    "rows of a sum": (lambda x, t: (x + t)[3:5], TRAIN[3:5]),
    "some scores": (lambda x, t: F.linear(x, t)[:2], TRAIN[:2]),
    "some distances": (lambda x, t: wt.cdist(x[None], t)[:, :2], TRAIN[:2]),
    "some deviations": (lambda x, t: (x * t).std(1)[:2], TRAIN[:2]),
    "some segments' means": (
        lambda x, t: wt.segment_mean(x * t, wt.arange(50) // 2, 25)[0],
        TRAIN[:2],
    ),
    "normalized rows": (lambda x, t: F.layer_norm(x * t, (4,))[:2], TRAIN[:2]),
    "some channels": (lambda x, t: F.conv1d(x.view(1, 1, 4), t[:, None])[:, :2], TRAIN[:2]),
    "some queries": (
        lambda x, t: F.scaled_dot_product_attention(t[None], *[x.expand(1, 3, 4)] * 2)[:, :2],
        TRAIN[:2],
    ),
    "some segments": (
        lambda x, t: wt.segment_sum(x * t, wt.arange(50) // 2, 25)[0],
        TRAIN[:2],
    ),
    "an expanded row": (lambda x, t: x + t[1].expand(99, 4), TRAIN[1]),
    "overlapping windows": (lambda x, t: x + t[:2].view(-1).unfold(0, 4, 1), TRAIN[:2].ravel()),
    "a view twice": (lambda x, t: (x + t[:2]) @ t[:2].T, TRAIN[:2]),
    "a result that is a view": (lambda x, t: t[:, 1], TRAIN[:, 1]),
    "a bound for a check": (lambda x, t: x[x.long() + t.amin().long()], TRAIN.min()),
    "a mean of bytes": (lambda x, t: x + t[:2].to(wt.uint8).float().mean(0), np.ones(4)),
}


@pytest.mark.parametrize("name", FUNCTIONS)
def test_only_the_needed_values_ship(name, tmp_path):
    (function, expected), train = FUNCTIONS[name], wt.tensor(TRAIN)
    wt.export(lambda x: function(x, train), X, tmp_path)
    (found,) = shipped(tmp_path).values()
    np.testing.assert_allclose(found, expected, rtol=1e-5)


def test_host_data_that_the_function_uploads_is_summarised_too(tmp_path):
    wt.export(lambda x: x - wt.tensor(TRAIN).mean(0), X, tmp_path)
    assert [x.shape for x in shipped(tmp_path).values()] == [(4,)]


def test_a_larger_result_is_left_to_the_page(tmp_path):
    codes, scales = wt.ones(8, 4, dtype=wt.int8), wt.rand(8, 1)
    wt.export(lambda x: F.linear(x, codes.float() * scales), X, tmp_path)
    assert sorted(shipped(tmp_path)) == ["codes", "scales"]


def test_a_check_of_fixed_values_is_made_by_the_export(tmp_path):
    ids = wt.arange(50) * 1
    wt.export(lambda x: x.repeat(13)[ids][:2], X, tmp_path)
    assert [x.tolist() for x in shipped(tmp_path).values()] == [[0, 1]]
    with pytest.raises(IndexError, match="out of range"):
        wt.export(lambda x: x[ids + 1][:2], X, tmp_path / "bad")
    assert not (tmp_path / "bad").exists()


class Tied(nn.Module):
    def __init__(self):
        super().__init__()
        self.embed, self.head = nn.Embedding(9, 4), nn.Linear(4, 9, bias=False)
        self.head.weight = self.embed.weight
        self.thirds, self.window = nn.Parameter(wt.randn(12, 4)), nn.Parameter(wt.randn(9, 4)[:2])

    def forward(self, ids):
        x = self.embed(ids) + self.window
        for third in self.thirds.chunk(3):
            x = x @ third.T.contiguous()
        return self.head(x), x.half() @ self.head.weight.half().T


def test_tied_and_divided_weights_ship_once_under_their_keys(tmp_path):
    model = Tied()
    wt.export(model, wt.tensor([1, 2]), tmp_path)
    expected = {name: x.tolist() for name, x in model.named_parameters()}
    assert {name: x.tolist() for name, x in shipped(tmp_path).items()} == expected


def test_the_report_lists_the_file(tmp_path):
    train, scale, total = wt.tensor(TRAIN), wt.ones(4).half(), wt.zeros(2, 4)
    report = wt.export(lambda x: total.add_(x * scale + train[:2] - train.mean(0)), X, tmp_path)
    assert {x.name: (x.shape, x.nbytes) for x in report.tensors} == {
        name: (x.shape, x.nbytes) for name, x in shipped(tmp_path).items()
    }
    assert str(report).splitlines() == [
        "tensor         kind                 dtype    shape   bytes",
        "total          blank state          float32  (2, 4)     32",
        "scale          whole                float16  (4,)        8",
        "part of train  part                 float32  (2, 4)     32",
        "computed       computed from train  float32  (4,)       16",
        "in all                                                  88",
    ]


def test_the_names_of_what_is_only_summarised_are_in_no_file(tmp_path):
    patients = {"Ada Q": wt.ones(4), "Bo R": wt.zeros(4)}
    report = wt.export(lambda x: x - wt.stack(list(patients.values())).mean(0), X, tmp_path)
    assert "Ada Q" in str(report)
    assert not any(b"Ada Q" in path.read_bytes() for path in tmp_path.iterdir())


def test_listed_state_ships_while_other_state_is_still_refused(tmp_path):
    weights, cache = wt.arange(4.0), wt.arange(4.0) + 7

    def step(x):
        return weights.add_(x[0]) + cache.add_(x[1])

    with pytest.raises(RuntimeError, match="the state cache may hold"):
        wt.export(step, X, tmp_path, keep_state=[weights])
    cache.zero_()
    wt.export(step, X, tmp_path, keep_state=[weights])
    assert shipped(tmp_path)["weights"].tolist() == [0, 1, 2, 3]


@pytest.mark.parametrize(
    ("view", "is_whole"),
    [
        (wt.conj, True),
        (wt.view_as_real, True),
        (lambda z: z.view(wt.int32), True),
        (wt.real, False),
    ],
)
def test_a_listed_view_of_another_kind_allows_only_what_it_shows(view, is_whole, tmp_path):
    z = wt.view_as_complex(wt.tensor(TRAIN[:2]).view(2, 2, 2)).clone()

    def export(kept):
        return wt.export(lambda x: z.add_(x[0]).sum(), X, tmp_path, keep_state=[kept])

    for kept in [view(z[0]), view(z)[0], *([] if is_whole else [view(z)])]:
        with pytest.raises(RuntimeError, match="the state .* may hold"):
            export(kept)
    if is_whole:
        export(view(z))
        assert found_in(tmp_path, TRAIN[:2]).all()


class Settings:
    optimizer = None


def test_an_optimizer_that_is_a_class_attribute_ships_its_state(tmp_path, monkeypatch):
    layer = nn.Linear(4, 2)
    monkeypatch.setattr(Settings, "optimizer", wt.optim.SGD(layer.parameters(), 0.1, momentum=0.9))

    def step(x):
        Settings.optimizer.zero_grad()
        layer(x).square().sum().backward()
        Settings.optimizer.step()

    step(X + wt.arange(4.0))
    assert sum(x.kind == "state" for x in wt.export(step, X, tmp_path).tensors) >= 4


class Cached(nn.Module):
    def __init__(self):
        super().__init__()
        self.register_buffer("keys", wt.zeros(50, 4))

    def forward(self, x, rows):
        return self.keys.index_copy_(0, rows, x).sum(0)


def test_a_used_cache_ships_only_on_request(tmp_path):
    model, example = Cached(), (wt.ones(1, 4), wt.tensor([5]))
    model(wt.tensor(TRAIN[:5]), wt.arange(5))
    with pytest.raises(RuntimeError, match=r"the state keys may hold .* keep_state=True"):
        wt.export(model, example, tmp_path)
    assert not files_of(tmp_path)
    wt.export(model, example, tmp_path, keep_state=True)
    assert np.array_equal(shipped(tmp_path)["keys"][:6], [*TRAIN[:5], [0] * 4])
    model.keys.zero_()
    wt.export(model, example, tmp_path)
    assert not found_in(tmp_path, TRAIN).any()


@pytest.mark.parametrize("start", [TRAIN[0], TRAIN[0, :1]], ids=["a vector", "one number"])
def test_a_variable_that_has_seen_data_is_refused(start, tmp_path):
    hidden = wt.tensor(start)

    def step(x):
        nonlocal hidden
        hidden = hidden + x.sum()
        return hidden

    with pytest.raises(RuntimeError, match="the state hidden may hold"):
        wt.export(step, X, tmp_path)
    assert hidden.tolist() == start.tolist()


def test_state_that_no_call_reads_ships_as_zeros(tmp_path):
    log, last, peak = wt.tensor(TRAIN), wt.tensor(TRAIN[0]), wt.full((4,), -np.inf) * 1
    log[:2] = 0

    def step(x):
        return log[:2].add_(x), last.copy_(x), peak.copy_(peak.maximum(x))

    wt.export(step, X, tmp_path)
    assert not found_in(tmp_path, TRAIN).any() and shipped(tmp_path)["peak"].max() == -np.inf


def test_a_training_step_ships_its_model_but_no_gradient_or_neighbour(tmp_path):
    weight, norm = nn.Parameter(wt.tensor(TRAIN)[0]), nn.BatchNorm1d(4)
    optimizer = wt.optim.Adam([weight, *norm.parameters()])

    def step(x):
        optimizer.zero_grad(set_to_none=False)
        (norm(x) * weight).exp().sum().backward()
        optimizer.step()
        return x

    step(wt.randn(3, 4))
    wt.export(step, wt.ones(3, 4), tmp_path)
    for kept in (weight.detach(), norm.running_mean, optimizer.state[weight]["exp_avg"]):
        assert found_in(tmp_path, kept.numpy()).all()
    assert not found_in(tmp_path, np.vstack([weight.grad.numpy(), TRAIN[1:]])).any()


def test_a_saved_or_pickled_view_has_only_its_own_elements(tmp_path):
    view = wt.tensor(TRAIN)[:2, 1:]
    wt.save({"view": view}, tmp_path / "view.safetensors")
    (tmp_path / "view.pickle").write_bytes(pickle.dumps(view))
    assert np.array_equal(TRAIN[found_in(tmp_path, TRAIN)], TRAIN[:2, 1:].ravel())


def test_complex_state_ships_only_if_it_is_one_number(tmp_path):
    field, weight = wt.full((2,), 1j, dtype=wt.complex128), wt.tensor([1 / 3], wt.float64)

    def step(x):
        return field.mul_(x * weight)

    wt.export(step, wt.ones(2, dtype=wt.float64), tmp_path)
    loaded = wt.load(tmp_path / "model.safetensors")
    assert {name: x.tolist() for name, x in loaded.items()} == {
        "field": [1j, 1j],
        "weight": [1 / 3],
    }
    assert (
        'Shaped<Float64Array<ArrayBuffer>>, // "output": complex128'
        in (tmp_path / "model.d.ts").read_text()
    )
    field[1] = 2j
    with pytest.raises(RuntimeError, match="field may hold data"):
        wt.export(step, wt.ones(2, dtype=wt.float64), tmp_path)
