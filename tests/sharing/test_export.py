"""What `wt.export` writes and refuses. tests/browser runs its modules."""

import inspect
import random

import numpy as np
import pytest

import wgtensor as wt
from tests.gpu.support import python

COUNTS = {"calls": 0, "kept": None}
LONG = [0] * 3000
TENSORS = {}
WEIGHT = OPTIMIZER = None


@pytest.fixture(autouse=True)
def _fresh_state():
    global WEIGHT, OPTIMIZER
    TENSORS.update(a=wt.zeros(3), b=wt.zeros(3))
    WEIGHT = wt.ones(3, requires_grad=True)
    OPTIMIZER = wt.optim.Adam([WEIGHT])


def reads_a_value(x):
    return x * x.sum().item()  # Here.


def branches_on_a_value(x):
    return x if x.sum() > 0 else -x  # Here.


def selects_by_a_mask(x):
    return x[x > 0]  # Here.


def counts_its_segments(x):
    return wt.segment_sum(x, x.int())  # Here.


def builds_a_graph(x):
    return wt.graph.knn_graph(x[:, None], 1)  # Here.


def copies_from_a_library(x):
    return x + wt.from_dlpack(np.ones(3, np.float32))  # Here.


def counts_its_calls(x):  # Here.
    COUNTS["calls"] += 1
    return x * COUNTS["calls"]


def keeps_a_tensor(x):  # Here.
    COUNTS["kept"] = x + 1
    return x


def draws_in_python(x):  # Here.
    return x * random.random()


def writes_its_argument(x):  # Here.
    return x.add_(1)


def keeps_an_alias(x):  # Here.
    TENSORS["b"] = TENSORS["a"].add_(x).detach()
    return x


def differentiates_through_its_state(x):  # Here.
    TENSORS["a"] = TENSORS["a"] * WEIGHT + x
    return wt.autograd.grad(TENSORS["a"].sum(), WEIGHT, retain_graph=True)


def writes_to_a_long_list(x):  # Here.
    LONG[1234] += 1
    return x * LONG[1234]


def reads_a_step_count(x):
    OPTIMIZER.step(grads=wt.autograd.gradients((WEIGHT * x).sum()))
    return x * OPTIMIZER.state[WEIGHT]["step"] ** 0.5  # Here.


def clears_the_moments(x):  # Here.
    OPTIMIZER.state.clear()
    OPTIMIZER.step(grads=wt.autograd.gradients((WEIGHT * x).sum()))
    return x


def returns_a_number(x):  # Here.
    return x, 3


@pytest.mark.parametrize(
    "function",
    [
        *(reads_a_value, branches_on_a_value, selects_by_a_mask, counts_its_segments),
        *(builds_a_graph, copies_from_a_library, counts_its_calls, keeps_a_tensor),
        *(draws_in_python, writes_its_argument, returns_a_number, keeps_an_alias),
        *(differentiates_through_its_state, writes_to_a_long_list, reads_a_step_count),
        clears_the_moments,
    ],
)
def test_a_refusal_names_the_line_and_changes_nothing(function, tmp_path):
    lines, first = inspect.getsourcelines(function)
    (line,) = [first + n for n, text in enumerate(lines) if "# Here." in text]
    x = wt.ones(3)
    with pytest.raises(RuntimeError, match=rf"test_export.py, line {line}\b"):
        wt.export(function, x, tmp_path)
    assert COUNTS == {"calls": 0, "kept": None} and not any(LONG)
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


def test_a_schedule_is_refused(tmp_path):
    _, optimizer, step = training_step(lambda: schedule.step())
    schedule = wt.optim.lr_scheduler.StepLR(optimizer, 1)
    with pytest.raises(RuntimeError, match="for a schedule"):
        wt.export(step, wt.randn(4, 2), tmp_path)
    assert schedule.last_epoch == 0


def test_bad_arguments(tmp_path):
    x = wt.ones(2)
    for args, kind, message in [
        ((3, x, tmp_path), TypeError, "needs a function or a module"),
        ((wt.neg, x, None), TypeError, "folder must be"),
        ((wt.neg, object(), tmp_path), TypeError, "must be a tensor or a plain value"),
        (
            (lambda d: d.update(x=d["x"] + 1), {"x": x}, tmp_path),
            RuntimeError,
            "argument's entries",
        ),
        ((lambda x: x.repeat(2**26), x, tmp_path), wt.OutOfMemoryError, "a browser's limit"),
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
