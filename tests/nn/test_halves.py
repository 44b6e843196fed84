"""Modules, optimizers and files in float16 and bfloat16."""

import copy

import numpy as np
import pytest

import wgtensor as wt
from wgtensor import nn

over_halves = pytest.mark.parametrize("dtype", [wt.float16, wt.bfloat16], ids=str)


def network():
    model = nn.Sequential(nn.Embedding(9, 8), nn.LayerNorm(8), nn.GELU(), nn.Linear(8, 9))
    model[3].weight = model[0].weight
    model.register_buffer("scale", wt.ones(2))
    model.register_buffer("steps", wt.arange(2))
    return model


def loss_of(model):
    ids = wt.arange(9)
    return nn.functional.cross_entropy(model(ids), ids.roll(1))


@over_halves
def test_a_module_converts_its_floats_in_place(dtype):
    model = network()
    parameters, expected = list(model.parameters()), loss_of(model)
    expected.backward()
    assert model.to(dtype).to("cpu") is model
    assert all(a is b for a, b in zip(parameters, model.parameters(), strict=True))
    assert {(p.dtype, p.grad.dtype, p.requires_grad) for p in parameters} == {(dtype, dtype, True)}
    assert (model.scale.dtype, model.steps.dtype) == (dtype, wt.long)
    assert loss_of(model).dtype is dtype
    assert loss_of(model).item() == pytest.approx(expected.item(), rel=0.02)
    assert {p.dtype for p in model.half().bfloat16().float().parameters()} == {wt.float32}


@over_halves
@pytest.mark.parametrize("wrap", [lambda f: f, wt.compile], ids=["eager", "compiled"])
def test_training_follows_float32(dtype, wrap):
    def losses(model):
        optimizer = wt.optim.Adam(model.parameters(), lr=0.05)

        @wrap
        def step():
            optimizer.zero_grad(set_to_none=False)
            loss = loss_of(model)
            loss.backward()
            nn.utils.clip_grad_norm_(model.parameters(), 1.0)
            optimizer.step()
            return loss.detach()

        return [step().item() for _ in range(6)]

    model = network()
    found, expected = losses(copy.deepcopy(model).to(dtype)), losses(model)
    assert expected[-1] < 0.8 * expected[0]
    np.testing.assert_allclose(found, expected, rtol=0.03)


def test_moments_are_float32_so_small_gradients_count():
    weight = nn.Parameter(wt.ones(2, dtype=wt.half))
    weight.grad = wt.tensor([1e-5, 0], wt.half)
    optimizer = wt.optim.Adam([weight], lr=0.25)
    optimizer.step()
    assert weight.tolist() == pytest.approx([0.75, 1], abs=1e-3)
    assert optimizer.state[weight]["exp_avg_sq"].dtype is wt.float32


def test_clipping_takes_a_norm_beyond_float16():
    weight = nn.Parameter(wt.ones(4, dtype=wt.half))
    weight.grad = wt.full((4,), 60_000.0, dtype=wt.half)
    assert nn.utils.clip_grad_norm_([weight], 1.0).item() == pytest.approx(120_000)
    assert weight.grad.tolist() == [0.5] * 4


@over_halves
def test_loading_in_a_half_never_holds_float32(tmp_path, dtype):
    wt.save(nn.Linear(512, 512, bias=False).state_dict() | {"ids": wt.arange(3)}, tmp_path / "w")
    model = nn.Linear(512, 512, bias=False)
    wt.memory.reset_peak()
    before = wt.memory.stats().active_bytes
    state = wt.load(tmp_path / "w", dtype=dtype)
    assert wt.memory.stats().peak_bytes - before <= 2 * 512 * 512 + 256
    assert state.pop("ids").dtype is wt.long
    model.load_state_dict(state, assign=True)
    assert wt.equal(model.weight, wt.load(tmp_path / "w")["weight"].to(dtype))
    assert model.weight.dtype is dtype


def test_a_product_need_fit_float16_only_after_its_scale():
    x = wt.full((1, 1, 2), 256.0, dtype=wt.float16)
    for found in (
        x[..., :1].baddbmm(x, x.mT, beta=0, alpha=0.25),
        x[0, 0, 0].addmm(x[0], x[0].T, beta=0.0, alpha=0.25),
    ):
        assert (found.dtype, found.item()) == (wt.float16, 2.0**15)
