"""What `wt.export` writes and refuses. tests/browser runs its modules."""

import collections
import contextlib
import inspect
import itertools
import random

import numpy as np
import pytest

import wgtensor as wt
from tests.gpu.support import python

COUNTS = {"calls": 0}
LOG = []
TENSORS = {}
WEIGHT = OPTIMIZER = None


@pytest.fixture(autouse=True)
def _fresh_state():
    global WEIGHT, OPTIMIZER
    LOG.clear()
    TENSORS.update(a=wt.zeros(3), b=wt.zeros(3))
    WEIGHT = wt.ones(3, requires_grad=True)
    OPTIMIZER = wt.optim.Adam([WEIGHT])


def reads_a_value(x):
    return x * x.sum().item()  # Here.


def branches_on_a_value(x):
    return x if x.sum() > 0 else -x  # Here.


def builds_a_graph(x):
    return wt.graph.to_undirected(x.long().expand(2, 3))  # Here.


def copies_from_a_library(x):
    return x + wt.from_dlpack(np.ones(3, np.float32))  # Here.


def counts_its_calls(x):  # Here.
    COUNTS["calls"] += 1
    return x * COUNTS["calls"]


def branches_on_a_count(x):  # Here.
    COUNTS["calls"] += 1
    return x if COUNTS["calls"] < 10**6 else -x


def keeps_every_tensor(x):  # Here.
    LOG.append(x + 1)
    return x


def draws_in_python(x):  # Here.
    return x if random.random() < 2 else -x


def writes_its_argument(x):  # Here.
    return x.add_(1)


def keeps_an_alias(x):  # Here.
    total = TENSORS["a"].add_(x) + TENSORS["b"]
    TENSORS["b"] = TENSORS["a"].detach()
    return total


def differentiates_through_its_state(x):  # Here.
    TENSORS["b"] = TENSORS["b"] * WEIGHT + x
    return wt.autograd.grad(TENSORS["b"].sum(), WEIGHT, retain_graph=True)


def takes_the_next_row(x):  # Here.
    COUNTS["calls"] += 1
    return x * TENSORS["a"][COUNTS["calls"] % 3]


def adds_to_its_gradient(x):  # Here.
    TENSORS["a"].add_(WEIGHT * x)
    (WEIGHT * x).sum().backward()
    return x


def sets_a_seed(x):
    wt.manual_seed(1)  # Here.
    return x + wt.rand(3)


def grows_its_state(x):  # Here.
    TENSORS["b"] = wt.cat([TENSORS["b"], x])
    return x


def returns_a_number(x):  # Here.
    return x, 3


@pytest.mark.parametrize(
    "function",
    [
        *(reads_a_value, branches_on_a_value),
        *(builds_a_graph, copies_from_a_library, counts_its_calls, keeps_every_tensor),
        *(draws_in_python, writes_its_argument, returns_a_number, keeps_an_alias),
        *(differentiates_through_its_state, takes_the_next_row),
        *(branches_on_a_count, adds_to_its_gradient, sets_a_seed, grows_its_state),
    ],
)
def test_a_refusal_names_the_line_and_changes_no_tensor(function, tmp_path):
    lines, first = inspect.getsourcelines(function)
    (line,) = [first + n for n, text in enumerate(lines) if "# Here." in text]
    x = wt.ones(3)
    with pytest.raises(RuntimeError, match=rf"test_export.py, line {line}\b"):
        wt.export(function, x, tmp_path)
    assert WEIGHT.grad is None and not TENSORS["a"].requires_grad
    assert TENSORS["a"].tolist() == [0, 0, 0] and WEIGHT.tolist() == [1, 1, 1]
    assert x.tolist() == [1, 1, 1] and not list(tmp_path.iterdir())


def training_step(extra=lambda: None):
    model = wt.nn.Sequential(wt.nn.Linear(2, 2), wt.nn.BatchNorm1d(2), wt.nn.Dropout())
    optimizer = wt.optim.Adam(model.parameters())

    def step(x):
        optimizer.zero_grad()
        loss = model(x).square().mean()
        loss.backward()
        optimizer.step()
        extra()
        return loss

    return model, optimizer, step


def test_an_export_trains_nothing_and_draws_nothing(tmp_path):
    model, _, step = training_step()
    x = wt.randn(4, 2)
    before, draws = {k: v.tolist() for k, v in model.state_dict().items()}, wt.get_rng_state()
    wt.export(step, x, tmp_path)
    saved = wt.load(tmp_path / "model.safetensors")
    for found in (model.state_dict(), saved):
        assert {name: found[name].tolist() for name in before} == before
    assert wt.equal(wt.get_rng_state(), draws)


def test_calls_that_differ_are_refused_with_the_line_of_the_op(tmp_path):
    line = counts_its_calls.__code__.co_firstlineno + 2
    with pytest.raises(RuntimeError, match=rf"another number or tensor at \S+, line {line}\b"):
        wt.export(counts_its_calls, wt.ones(3), tmp_path)


def test_a_refusal_cannot_be_caught(tmp_path):
    def guarded(x):
        with contextlib.suppress(Exception):
            x = x * x.sum().item()
        return x

    with pytest.raises(RuntimeError, match="the host cannot read"):
        wt.export(guarded, wt.ones(3), tmp_path)


def recurrences():
    """Functions whose state lies in variables, each with a way to make it afresh."""
    held = {"h": wt.ones(3), "window": [wt.zeros(3)] * 3, "pair": (wt.ones(3), wt.zeros(3))}
    held |= {"rows": wt.arange(6.0).view(2, 3), "ring": [wt.ones(3) * n for n in range(3)]}
    layer = wt.nn.Linear(3, 3)

    def replaces(x):
        held["h"] = held["h"] * 0.5 + x
        return held["h"]

    def slides(x):
        held["window"] = [*held["window"][1:], x * 2]
        return held["window"][0] + x

    def swaps(x):
        a, b = held["pair"]
        held["pair"] = b.add_(a * x), a
        return a + 0

    def descends(x):
        layer.bias.data = layer.bias.data - x
        return layer.bias * 1

    def keeps_a_slice(x):
        held["rows"] = wt.cat([held["rows"], x[None]])[-2:]
        return held["rows"][0] + x

    def keeps_the_first_rows(x):
        oldest = held["rows"][1] * held["rows"][0]
        held["rows"] = wt.cat([x[None], held["rows"]])[:2]
        return oldest

    def keeps_a_transpose(x):
        result = held["rows"].expand(4, 2, 3) * x
        held["rows"] = (result[0].T + 1).T
        return result

    def rotates(x):
        held["ring"] = [*held["ring"][1:], held["ring"][0]]
        return held["ring"][0].add_(x) + 0

    functions = replaces, slides, swaps, descends, rotates
    views = keeps_a_slice, keeps_the_first_rows, keeps_a_transpose
    return {each.__name__: each for each in (*functions, *views)}


RECURRENCES = [
    *("replaces", "slides", "swaps", "descends", "rotates"),
    *("keeps_a_slice", "keeps_the_first_rows", "keeps_a_transpose"),
]


@pytest.mark.parametrize("name", RECURRENCES)
def test_python_goes_on_as_if_there_had_been_no_export(name, tmp_path):
    results = []
    for is_exported in (False, True):
        wt.manual_seed(0)
        function = recurrences()[name]
        if is_exported:
            wt.export(function, wt.full((3,), 100.0), tmp_path, keep_state=True)
        results.append([function(x).tolist() for x in wt.randn(5, 3)])
    assert results[0] == results[1]


class Counting(wt.nn.Module):
    _calls = 0

    def forward(self, x):
        self._calls += 1
        return x if self._calls < 100 else -x


def counting(ticks):
    return lambda x: x if next(ticks) < 100 else -x


HIDDEN_COUNTS = {
    "a private attribute": Counting,
    "a compiled module": lambda: wt.compile(Counting()),
    "a compiled function": lambda: wt.compile(branches_on_a_count),
    "a counter": lambda: counting(itertools.count()),
    "a list's iterator": lambda: counting(iter([0] * 50)),
    "a generator": lambda: counting(n for n in range(50)),
}


@pytest.mark.parametrize("place", HIDDEN_COUNTS)
def test_a_count_is_found_wherever_it_is_kept(place, tmp_path):
    with pytest.raises(RuntimeError, match=r"it changes \S+ in every call"):
        wt.export(HIDDEN_COUNTS[place](), wt.ones(3), tmp_path)


def test_weights_that_take_turns_are_refused_and_put_back(tmp_path):
    order = [TENSORS["a"], TENSORS["a"], WEIGHT]
    ring = collections.deque(order)

    def takes_turns(x):
        ring.rotate(-1)
        return x + ring[-1]

    with pytest.raises(RuntimeError, match="uses another number or tensor"):
        wt.export(takes_turns, wt.ones(3), tmp_path)
    assert list(map(id, ring)) == list(map(id, order))


def test_a_refused_function_leaves_its_variables_their_tensors(tmp_path):
    TENSORS["b"] = wt.ones(3)
    weights, history = (wt.ones(3), wt.ones(3)), [wt.ones(3)]
    before = [*TENSORS.values(), weights, *history]

    def merges(x):
        nonlocal weights
        weights = weights[0] - x, weights[1] * 2
        history.append(weights[0])
        TENSORS["a"] = TENSORS["b"] = TENSORS["a"] * TENSORS["b"] + x
        return x.sum().item()

    with pytest.raises(RuntimeError, match="the host cannot read"):
        wt.export(merges, wt.ones(3), tmp_path)
    assert list(map(id, [*TENSORS.values(), weights, *history])) == list(map(id, before))


def test_one_tensor_for_variables_that_differ_is_refused(tmp_path):
    TENSORS["b"] = wt.ones(3)

    def merges(x):
        TENSORS["a"] = TENSORS["b"] = TENSORS["a"] * TENSORS["b"] + x
        return x

    with pytest.raises(RuntimeError, match="different values"):
        wt.export(merges, wt.ones(3), tmp_path)
    assert [x.tolist() for x in TENSORS.values()] == [[0, 0, 0], [1, 1, 1]]


def test_a_tensor_that_the_function_only_replaces_is_not_lost(tmp_path):
    class Recording(wt.nn.Module):
        def forward(self, x):
            self.last = x * 2
            return x

    model = Recording()
    model(wt.ones(2))
    wt.export(model, wt.zeros(2), tmp_path)
    assert model.last.tolist() == [2, 2]


def test_a_compiled_function_keeps_the_names_of_its_weights(tmp_path):
    layer = wt.nn.Linear(3, 2)
    wt.export(wt.compile(lambda x: layer(x).relu()), wt.ones(3), tmp_path)
    assert sorted(wt.load(tmp_path / "model.safetensors")) == ["bias", "weight"]


def test_a_schedule_is_refused(tmp_path):
    _, optimizer, step = training_step(lambda: schedule.step())
    schedule = wt.optim.lr_scheduler.StepLR(optimizer, 1)
    with pytest.raises(RuntimeError, match="for a schedule"):
        wt.export(step, wt.randn(4, 2), tmp_path)
    assert schedule.last_epoch == 0


def test_bad_arguments(tmp_path):
    x = wt.ones(2)
    with pytest.raises(TypeError, match="keep_state must be a bool"):
        wt.export(wt.neg, x, tmp_path, keep_state="no")
    for args, kind, message in [
        ((3, x, tmp_path), TypeError, "needs a function or a module"),
        ((wt.neg, x, None), TypeError, "folder must be"),
        ((wt.neg, object(), tmp_path), TypeError, "must be a tensor or a plain value"),
        (
            (lambda d: d.update(x=d["x"] + 1), {"x": x}, tmp_path),
            RuntimeError,
            "argument's entries",
        ),
        (
            (lambda x: x.repeat(2**26), x, tmp_path),
            wt.OutOfMemoryError,
            "a browser's largest",
        ),
    ]:
        with pytest.raises(kind, match=message):
            wt.export(*args)


@pytest.mark.slow
def test_the_exporting_adapter_leaves_no_trace(tmp_path):
    script = (
        "import sys, wgtensor as wt; x = wt.ones(70, 70); "
        "function = lambda x, ids: wt.segment_sum((x @ x).sort()[0], ids, 9); "
        "wt.export(function, (x, x[0].int()), sys.argv[1])"
    )
    limited = {"WGTENSOR_TUNING": "software", "WGTENSOR_MAX_BINDING": "4096"}
    for name, environment in [("a", limited), ("b", {"WGTENSOR_BASELINE": "1"})]:
        assert python("-c", script, str(tmp_path / name), **environment).returncode == 0
    first, second = ((tmp_path / name / "model.js").read_text() for name in "ab")
    assert first == second and "var<workgroup>" in first
