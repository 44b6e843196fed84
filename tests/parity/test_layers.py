"""Layers and schedules against PyTorch's, from PyTorch's own state."""

import itertools

import numpy as np
import pytest
import torch

import wgtensor as wt
from tests.gpu.support import random_floats

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning:torch")


def assert_agree(name, options, arrays, calls=(True,), **call):
    """Outputs, gradients and state, after a call in each of the modes `calls`."""
    torch.manual_seed(0)
    theirs, ours = (getattr(lib.nn, name)(**options) for lib in (torch, wt))
    for parameter in theirs.parameters():
        parameter.data.normal_(std=0.5)
    assert list(ours.state_dict()) == list(theirs.state_dict())
    ours.load_state_dict(theirs.state_dict())
    results = []
    for lib, layer in ((wt, ours), (torch, theirs)):
        inputs = [lib.tensor(x, requires_grad=True) for x in arrays]
        given = {key: lib.tensor(x) if isinstance(x, np.ndarray) else x for key, x in call.items()}
        outputs = [layer.train(mode)(*inputs, **given) for mode in calls]
        outputs = (
            [x for x in outputs[-1] if x is not None] if type(outputs[-1]) is tuple else outputs
        )
        sum(x.sin().sum() for x in outputs).backward()
        grads = [x.grad for x in (*inputs, *layer.parameters())]
        results.append([x.detach().numpy() for x in (*outputs, *grads, *layer.buffers())])
    for found, expected in zip(*results, strict=True):
        np.testing.assert_allclose(
            found, expected, rtol=2e-4, atol=2e-4, err_msg=f"{options} {call}"
        )


CONVOLUTION = {"in_channels": 4, "out_channels": 6, "kernel_size": 3}
LAYERS = [
    (
        "Conv1d",
        CONVOLUTION | {"padding": "same", "kernel_size": 4, "padding_mode": "reflect"},
        (2, 4, 9),
    ),
    (
        "Conv2d",
        CONVOLUTION | {"padding": (1, 2), "groups": 2, "padding_mode": "circular"},
        (4, 6, 5),
    ),
    ("ConvTranspose1d", CONVOLUTION | {"stride": 3, "output_padding": 2, "bias": False}, (2, 4, 5)),
    ("ConvTranspose2d", CONVOLUTION | {"stride": 2, "padding": 1, "groups": 2}, (1, 4, 3, 4)),
    ("MaxPool1d", {"kernel_size": 2}, (2, 3, 7)),
    ("MaxPool2d", {"kernel_size": 3, "stride": 2, "padding": 1, "ceil_mode": True}, (2, 3, 6, 7)),
    ("AvgPool1d", {"kernel_size": 3, "padding": 1, "count_include_pad": False}, (2, 3, 7)),
    ("AvgPool2d", {"kernel_size": (2, 3), "ceil_mode": True}, (2, 3, 5, 7)),
    ("AdaptiveAvgPool1d", {"output_size": 3}, (2, 3, 7)),
    ("AdaptiveAvgPool2d", {"output_size": (1, 4)}, (2, 3, 5, 7)),
    ("RMSNorm", {"normalized_shape": (3, 4)}, (2, 3, 4)),
    ("BatchNorm1d", {"num_features": 3}, (5, 3)),
    ("BatchNorm1d", {"num_features": 3, "momentum": None, "affine": False}, (5, 3, 2)),
    ("BatchNorm2d", {"num_features": 3, "track_running_stats": False}, (2, 3, 2, 2)),
]


@pytest.mark.parametrize("name, options, shape", LAYERS)
def test_layer(name, options, shape):
    assert_agree(name, options, [random_floats(*shape)], calls=(True, True, False))


def test_loss_layers():
    chances = [np.random.default_rng(seed).random((2, 3), np.float32) for seed in range(2)]
    assert_agree("BCELoss", {"reduction": "sum"}, chances)
    assert_agree("SmoothL1Loss", {"beta": 0.3}, chances)


def test_a_wholly_wrong_probability_has_pytorchs_loss_and_gradient():
    results = []
    for lib in (wt, torch):
        x = lib.tensor([0.0, 1.0, 0.0, 1.0], requires_grad=True)
        loss = lib.nn.functional.binary_cross_entropy(x, lib.tensor([1.0, 0.0, 0.0, 1.0]))
        loss.backward()
        results.append([loss.item(), *x.grad.tolist()])
    np.testing.assert_allclose(*results, rtol=1e-6)


@pytest.mark.parametrize("need_weights", [True, False])
def test_multihead_attention(need_weights):
    def check(options, shapes, **call):
        arrays = [random_floats(*shape, seed=seed) for seed, shape in enumerate(shapes)]
        options = {"embed_dim": 8, "num_heads": 2, **options}
        assert_agree("MultiheadAttention", options, arrays, need_weights=need_weights, **call)

    padding, causal = np.arange(5) >= np.array([[5], [3], [1]]), ~np.tri(4, 5, dtype=bool)
    check({}, [(4, 3, 8), (5, 3, 8), (5, 3, 8)], key_padding_mask=padding, attn_mask=causal)
    check({"bias": False}, [(4, 8), (5, 8), (5, 8)], attn_mask=causal, is_causal=True)
    check(
        {"kdim": 3, "vdim": 6, "batch_first": True, "add_bias_kv": True, "add_zero_attn": True},
        [(3, 4, 8), (3, 5, 3), (3, 5, 6)],
        attn_mask=random_floats(6, 4, 5),
        average_attn_weights=False,
    )


def sequence(lr, optimizer):
    parts = [
        lr.LinearLR(optimizer, 0.1, total_iters=3),
        lr.CosineAnnealingLR(optimizer, 4, 0.01),
        lr.LambdaLR(optimizer, lambda epoch: 1 / (epoch + 2)),
        lr.LinearLR(optimizer, 0.5, 0.0, 2),
    ]
    return lr.SequentialLR(optimizer, parts, [3, 6, 9])


SCHEDULES = {
    "linear": lambda lr, optimizer: lr.LinearLR(optimizer, 0.25, 0.75, 6),
    "sequence": sequence,
    "plateau": lambda lr, optimizer: lr.ReduceLROnPlateau(
        optimizer, patience=1, cooldown=2, min_lr=0.02
    ),
    "rising": lambda lr, optimizer: lr.ReduceLROnPlateau(optimizer, "max", 0.5, 0, 0.5, "abs"),
}
METRICS = [5, 4, 4, 4.2, 3, 3, 3, 3, float("nan"), 6, 6.2, 7, 7, 7]


@pytest.mark.parametrize("name, resumed_at", list(itertools.product(SCHEDULES, [0, 4, 9])))
def test_schedule_and_resuming_it_from_either_library(name, resumed_at, tmp_path):
    def new(lib):
        optimizer = lib.optim.SGD([lib.zeros(1, requires_grad=True)], lr=0.5)
        return SCHEDULES[name](lib.optim.lr_scheduler, optimizer)

    def rates(schedule, metrics):
        takes_metric = name in ("plateau", "rising")
        steps = (schedule.step(*[metric] * takes_metric) for metric in metrics)
        return [schedule.optimizer.param_groups[0]["lr"] for _ in steps]

    expected, theirs, ours = rates(new(torch), METRICS), new(torch), new(wt)
    for schedule in (theirs, ours):
        assert rates(schedule, METRICS[:resumed_at]) == pytest.approx(expected[:resumed_at])
    wt.save(ours.state_dict(), tmp_path / "state")
    for state in (theirs.state_dict(), wt.load(tmp_path / "state")):
        (resumed := new(wt)).load_state_dict(state)
        assert rates(resumed, METRICS[resumed_at:]) == pytest.approx(expected[resumed_at:])
