"""Exports whose sizes are left to the page. `page.py` follows their plans without a browser."""

import collections
import inspect
import itertools
import json
import math
import random

import numpy as np
import pytest

import wgtensor as wt
import wgtensor.nn.functional as F
from tests.ops.table import OPS
from tests.sharing import page, sweep
from tests.sharing.test_export_contents import found_in

ROWS = ({0: "rows"},)
KEPT = {}


@pytest.fixture(autouse=True)
def _nothing_kept():
    KEPT.clear()
    KEPT.update(row=None, large=False)


def models(folder, function, *examples, shapes=ROWS, **options):
    wt.export(function, examples, folder, dynamic_shapes=shapes, **options)
    return [page.Model(folder, tuning) for tuning in page.TUNINGS]


def assert_same(model, function, *arrays):
    expected = function(*map(wt.tensor, arrays))
    expected = expected if isinstance(expected, tuple) else (expected,)
    for found, wanted in zip(model(*arrays), expected, strict=True):
        assert found.shape == wanted.shape
        np.testing.assert_allclose(found, wanted.detach().numpy(), rtol=1e-5, atol=1e-5)


def rows(count, width=3):
    return np.random.default_rng(count).normal(size=(count, width)).astype(np.float32)


@pytest.mark.parametrize("op", [x for x in OPS if x.samples[0].operands][::40], ids=str)
def test_an_op_and_its_gradient_at_other_sizes(op, tmp_path):
    assert sweep.faults_of_op(op, op.samples[0], tmp_path) == []


def written_through_a_new_axis(x):
    pairs = (x[1:, None] * x[1:])[..., 0]
    pairs.unsqueeze(1).add_(1)
    return pairs[:, None]


def writes_to_what_may_be_a_view(x):
    a, b = x.clone(), x[x[:, 0] > 0]
    a.T.reshape(-1).add_(1)
    column = b[:, 0].contiguous()
    b.mul_(2)
    return a, column


FUNCTIONS = {
    "writes to what may be a view": writes_to_what_may_be_a_view,
    "a new axis in a square": written_through_a_new_axis,
    "a new axis after at most one row": lambda x: wt.ones(3, 3)[len(x) :, 1:][:2][:, None],
    "a square product of no depth": lambda x: (x[1:, :0] @ x[1:, :0].T + 1).sum(0),
    "padding by a size": lambda x: F.pad(x, (1, len(x))),
    "a branch": lambda x: x * 2 if 100 < len(x) < 103 else x - 1,
    "a branch on one size": lambda x: x * 2 if x.shape[0] == 101 else x - 1,
    "a branch on a remainder": lambda x: x[len(x) % 3 :] if len(x) % 2 else x.flip(0),
    "the size as a number": lambda x: (x / (len(x) + 1), x * len(x) ** 0.5, x.double() * -len(x)),
    "negative int64": lambda x: (x.long() + (50 - len(x)), wt.arange(-len(x), 2)),
    "a share of the rows": lambda x: x[: math.ceil(0.3 * len(x))],
    "slices from the end": lambda x: (x[-2:], x[1:-1:2], x[:100]),
    "a slice of a transpose": lambda x: x.T.flatten()[:2],
    "padding up to a size": lambda x: F.pad(x, (0, 0, 0, max(0, 3 - len(x)))).sum(1),
    "a dim of 1 that is squeezed": lambda x: x.squeeze(),
    "a mask of a mask": lambda x: (y := x[x[:, 0] > 0])[y[:, 1] > 0].cumsum(0),
    "a count from data": lambda x: wt.ones((x > 0).sum().item() + 1) * len(x),
    "a branch on such a count": lambda x: x if len(x[x > 0]) > 4 else -x,
    "repeats from data": lambda x: x.repeat_interleave((x[:, 0] > 0) + 1, 0),
    "segments from data": lambda x: wt.segment_sum(x, (x[:, 0] * 2).int() - 1),
    "distinct values": lambda x: (x * 3).long().unique(),
    "uploaded numbers": lambda x: wt.tensor([1.0, 2.0, 3.0]).expand(len(x), 3) * x,
}


@pytest.mark.parametrize("name", FUNCTIONS)
def test_python_and_the_page_agree_at_every_size(name, tmp_path):
    for model in models(tmp_path, FUNCTIONS[name], wt.ones(6, 3)):
        for count in (0, 1, 2, 3, 100, 101, 102, 103):
            assert_same(model, FUNCTIONS[name], rows(count))


@pytest.mark.parametrize("example", [0, 1])
def test_the_example_may_be_empty_or_one_row(example, tmp_path):
    layer = wt.nn.Linear(3, 2)
    assert_same(models(tmp_path, layer, wt.ones(example, 3))[0], layer, rows(5))


def test_every_size_within_the_limits_has_a_plan(tmp_path):
    layer = wt.nn.Linear(4, 8)

    def attend(x, edges):
        h, (source, target) = layer(x), edges[:, edges[0] != edges[1]]
        weights = wt.segment_softmax(h[source].sum(1), target, len(x))
        return wt.segment_sum(h[source] * weights[:, None], target, len(x)).mean(0)

    shapes = {0: "nodes"}, {1: "edges"}
    wt.export(attend, (wt.ones(3, 4), wt.ones(2, 5).long()), tmp_path, dynamic_shapes=shapes)
    plan, rng = page.plan_in(tmp_path), random.Random(0)
    for _ in range(1500):
        nodes, edges = (
            max(0, rng.choice([int(2 ** rng.uniform(0, 25)), 2 ** rng.randrange(25)]) + offset)
            for offset in rng.choices([-1, 0, 0, 1, 4], k=2)
        )
        kept = rng.choice([0, edges, min(nodes, edges), rng.randint(0, edges)])
        for tuning in page.TUNINGS:
            steps, _ = page.steps_for(plan, tuning, [nodes, edges, kept])
            assert list(steps)[-1][0] == "results"


def test_small_sizes_that_conditions_tie_together_have_a_plan(tmp_path):
    def tied(x, y, z):
        a, b, c = len(x), len(y), len(z)
        if a >= b and a % 4 and a - b != 1 and c == 1 and a < 2:
            return x + 1
        return x * 2 if a * a + b * b == 5 * a * b - 25 * c else x - 1

    wt.export(
        tied, [wt.ones(n, 3) for n in (9, 2, 3)], tmp_path, dynamic_shapes=[{0: x} for x in "abc"]
    )
    plan = page.plan_in(tmp_path)
    for sizes in itertools.product(range(9), repeat=3):
        assert list(page.steps_for(plan, "hardware", sizes)[0])[-1][0] == "results"


def test_the_same_mask_is_read_once_and_a_gather_stays_fused(tmp_path):
    def twice(x, ids):
        return wt.segment_sum(x[ids[ids > 0]], ids[ids > 0], len(x))

    shapes, ids = ({0: "rows"}, {0: "ids"}), np.arange(5000) % 7
    for model in models(tmp_path, twice, wt.ones(3, 64), wt.ones(4).long(), shapes=shapes):
        assert_same(model, twice, rows(7, 64), ids)
        steps, value = page.steps_for(model.plan, model.tuning, [7, 5000, 4285])
        largest = max(value(step[2]) for step in steps if step[0] == "new")
        assert model.reads == 1 and largest < 4285 * 64


def test_state_lasts_through_calls_that_take_other_branches(tmp_path):
    KEPT.update(total=wt.zeros(3), last=wt.zeros(3))

    def step(x):
        if len(x) > 2:
            KEPT["total"].add_(x.sum(0))
            KEPT["last"] = x[-1] * 1
        return KEPT["total"] + KEPT["last"]

    model = models(tmp_path, step, wt.ones(2, 3))[0]
    for count in (1, 5, 2, 0, 3, 1):
        assert_same(model, step, rows(count))


def test_a_training_step_on_batches_of_any_size(tmp_path):
    layers = wt.nn.Sequential(wt.nn.Linear(3, 4), wt.nn.Dropout(0.2), wt.nn.LayerNorm(4))
    optimizer = wt.optim.Adam(layers.parameters(), 0.1)

    def step(x):
        optimizer.zero_grad()
        loss = (layers(x)[:, :3] - x).square().mean()
        loss.backward()
        optimizer.step()
        return loss

    model = models(tmp_path, step, wt.ones(6, 3))[1]
    for count in (4, 1, 300, 17):
        assert_same(model, step, rows(count))


def test_sizes_at_which_the_function_raises_are_errors_in_the_page(tmp_path):
    def largest(x):
        assert len(x) <= 10, "too many"
        return x.amax(0)

    report = wt.export(largest, wt.ones(6, 3), tmp_path, dynamic_shapes=ROWS)
    assert "rows = 11: AssertionError: too many" in str(report)
    for count, message in [(11, "AssertionError: too many"), (0, "cannot reduce the empty")]:
        with pytest.raises(page.PageError, match=message):
            page.Model(tmp_path, "software")(rows(count))
    with pytest.raises(AssertionError, match="too many"):
        wt.export(largest, wt.ones(11, 3), tmp_path, dynamic_shapes=ROWS)


def reshapes_to_its_example(x):
    return x.view(2, 9)  # Here.


def adds_a_table(x):
    y = x * 2
    return y + wt.ones(6, 3)  # Here.


def loops_over_its_rows(x):
    return sum(x[n] for n in range(len(x)))  # Here.


def looks_its_size_up(x):
    return x * {6: 2}.get(len(x), 1)  # Here.


def makes_an_int(x):
    return wt.ones(int((x > 0).sum()))  # Here.


def counts_up_to_its_size(x):
    n = 0
    while n < len(x):  # Here.
        n += 1
    return x * n


def keeps_its_first_size(x):
    return x * KEPT.setdefault("size", len(x))  # Here.


def transforms_along_it(x):
    return wt.fft.rfft(x, dim=0)  # Here.


def keeps_a_large_input(x):  # Here.
    if len(x) > 50:
        KEPT["row"] = x[0] * 1
        return x
    return x if KEPT["row"] is None else x + KEPT["row"]


def remembers_a_large_call(x):  # Here.
    KEPT["large"] = KEPT["large"] or len(x) > 50
    return x * KEPT["large"]


@pytest.mark.parametrize(
    "function",
    [
        *(reshapes_to_its_example, adds_a_table, loops_over_its_rows, looks_its_size_up),
        *(makes_an_int, counts_up_to_its_size, keeps_its_first_size, transforms_along_it),
        *(remembers_a_large_call, keeps_a_large_input),
    ],
)
def test_a_size_that_the_function_fixes_is_refused_with_the_line(function, tmp_path):
    lines, first = inspect.getsourcelines(function)
    (line,) = [first + n for n, text in enumerate(lines) if "# Here." in text]
    with pytest.raises(RuntimeError, match=rf"test_export_sizes.py, line {line}\b"):
        wt.export(function, wt.ones(6, 3), tmp_path, dynamic_shapes=ROWS)
    assert not list(tmp_path.iterdir()) and len(wt.ones(2)) == 2 and inspect.isbuiltin(len)


@pytest.mark.parametrize(
    ("shapes", "error", "message"),
    [
        (({0: "n"},), ValueError, "one entry for each of the arguments, 3 in all"),
        ("n", TypeError, "a tuple or a dict"),
        ({"z": {0: "n"}}, ValueError, r"'z', which is none of \['x', 'pair', 'scale'\]"),
        ({"x": {2: "n"}}, ValueError, r"dim 2 of x, whose shape is \(6, 3\)"),
        ({"x": {0: 6}}, TypeError, "must name dim 0 of x by a string"),
        ({"x": ["n"]}, ValueError, "each of the dims of x, 2 in all"),
        ({"x": {0: "n", 1: "n"}}, ValueError, "'n' is 6, but 3 as dim 1 of x"),
        ({"scale": {0: "n"}}, ValueError, "scale, which is no tensor"),
        ({"pair": {0: "n"}}, ValueError, "each of pair, 2 in all"),
    ],
)
def test_bad_dynamic_shapes(shapes, error, message, tmp_path):
    args = wt.ones(6, 3), (wt.ones(2), wt.ones(2)), 2.0
    with pytest.raises(error, match=message):
        wt.export(lambda x, pair, scale: x, args, tmp_path, dynamic_shapes=shapes)


def test_names_come_from_the_parameters_and_the_containers(tmp_path):
    Found = collections.namedtuple("Found", "values length")

    def function(x, graph, *others):
        return {"best": Found(x, x), "x": [x, None]}

    args = wt.ones(2), {"x": wt.ones(2), "edges": wt.ones(3)}, wt.ones(1)
    wt.export(function, args, tmp_path, dynamic_shapes={"graph": {"edges": [" */ "]}})
    plan = page.plan_in(tmp_path)
    assert [x["name"] for x in plan["inputs"]] == ["x", "graph.x", "edges", "input2"]
    assert [x["name"] for x in plan["outputs"]] == ["values", "length_", "output.x.0"]
    assert f"{json.dumps(' */ ')}?: number" in (tmp_path / "model.d.ts").read_text()


TRAIN = np.random.default_rng(0).normal(size=(40, 3)).astype(np.float32)
IS_CHOSEN = np.arange(40) % 3 == 0


@pytest.mark.parametrize(
    ("function", "shipped"),
    [
        (lambda x, t: x - t.mean(0), np.s_[:0]),
        (lambda x, t: x - t[wt.tensor(IS_CHOSEN)].mean(0), np.s_[:0]),
        (lambda x, t: x * t[7], np.s_[7]),
        (lambda x, t: x[:10] + t[5:15][: len(x)], np.s_[5:15]),
        (lambda x, t: x[:10] + t[5:15][-len(x) :], np.s_[5:15]),
        (lambda x, t: x[:40, :2] + t[: len(x), 1:], np.s_[:, 1:]),
        (lambda x, t: (x[:40] + t[: len(x)])[:, 1:], np.s_[:, 1:]),
        (lambda x, t: (x @ t.T).view(-1, 10, 4)[:, :2].flatten(1), np.s_[:8]),
    ],
)
def test_only_what_some_size_needs_is_shipped(function, shipped, tmp_path):
    train, expected = wt.tensor(TRAIN), np.zeros(TRAIN.shape, bool)
    expected[shipped] = True
    model = models(tmp_path, lambda x: function(x, train), wt.ones(6, 3))[1]
    assert (found_in(tmp_path, TRAIN) == expected).all()
    for count in (1, 9, 45):
        assert_same(model, lambda x: function(x, train), rows(count))


def test_a_variable_that_was_empty_is_left_so(tmp_path):
    def logs(x):
        KEPT["row"] = x * 2
        return x if len(x) > 3 else -x

    def caches(x):
        KEPT["row"] = x * 2 if KEPT["row"] is None else KEPT["row"]
        return KEPT["row"]

    models(tmp_path, logs, wt.ones(6, 3))
    assert KEPT["row"] is None
    with pytest.raises(RuntimeError, match="cannot run in a page"):
        models(tmp_path, caches, wt.ones(6, 3))
    assert KEPT["row"] is None


def test_a_size_from_fixed_data_needs_no_read_and_leaves_state_its_name(tmp_path):
    chosen = wt.tensor([True, False, True])
    KEPT["total"] = wt.zeros(2)

    def step(x):
        KEPT["total"] = KEPT["total"] + x[:, chosen].sum(0)
        return KEPT["total"]

    model = models(tmp_path, step, wt.ones(6, 3))[0]
    for count in (4, 1):
        assert_same(model, step, rows(count))
    assert model.reads == 0 and model.plan["weights"][0]["name"] == "KEPT['total']"
