"""What the device's tensors cost, and what happens when they do not fit."""

import random
from contextlib import contextmanager

import pytest
import torch
from torch import nn
from torch.nn import functional as F

import wgtensor as wt
import wgtensor.torch
from tests.parity.device.comparison import DEVICE
from wgtensor.gpu import device as devices

MIB = 2**20


def peak_of(function):
    """The most bytes that it adds to those in use."""
    wt.synchronize()
    wt.memory.reset_peak()
    before = wt.memory.stats().active_bytes
    function()
    wt.synchronize()
    return wt.memory.stats().peak_bytes - before


@contextmanager
def room_for(nbytes):
    before = wt.memory.set_limits(total_bytes=wt.memory.stats().active_bytes + nbytes)
    try:
        yield
    finally:
        wt.memory.set_limits(**before._asdict())


def test_a_tensor_past_the_limit_is_both_libraries_error():
    with pytest.raises(torch.OutOfMemoryError) as caught:
        torch.empty(max(10**9, devices.get().max_buffer), device=DEVICE)
    assert isinstance(caught.value, wt.OutOfMemoryError) and isinstance(caught.value, MemoryError)


@pytest.mark.parametrize("place", ["op", "upload", "backward", "end of a compiled call"])
def test_any_lack_of_memory_is_pytorchs_error(place):
    x = torch.rand(MIB, device=DEVICE, requires_grad=True)
    loss = x.sin().sum()
    work = {
        "op": x.cos,
        "upload": lambda: torch.ones(MIB).to(DEVICE),
        "backward": loss.backward,
        "end of a compiled call": wt.compile(x.cos),
    }[place]
    with room_for(MIB), pytest.raises(torch.OutOfMemoryError):
        work()


@pytest.mark.parametrize("is_compiled", [False, True])
@pytest.mark.parametrize("use", ["layer", "frozen layer", "transposed view"])
def test_autocast_keeps_one_copy_of_a_weight(use, is_compiled):
    layer = nn.Linear(512, 512, device=DEVICE).requires_grad_(use != "frozen layer")
    step = (lambda x: x @ layer.weight.T) if use == "transposed view" else layer

    def forward():
        x = torch.ones(1, 512, device=DEVICE, requires_grad=True)
        with torch.autocast(DEVICE):
            for _ in range(10):
                x = step(x)
        return x

    before = wt.memory.stats().active_bytes
    result = (wt.compile(forward) if is_compiled else forward)()
    assert wt.memory.stats().active_bytes - before < MIB  # A copy takes half of that.
    del result
    assert wt.memory.stats().active_bytes <= before


def test_autocast_sees_every_write_and_gives_every_gradient():
    weight = nn.Parameter(torch.ones(4, 4, device=DEVICE))
    x, results = torch.ones(1, 4, device=DEVICE, requires_grad=True), []
    with torch.autocast(DEVICE):
        for write in (lambda: weight.data.mul_(2), lambda: weight.data[0].add_(1), lambda: None):
            with torch.no_grad():
                results.append(x @ weight)
            results.append(x @ weight)
            torch.einsum("ij->ij", weight.detach()).zero_()  # This is a view of the copy.
            write()
        results.append(x @ weight)
    assert [each[0, 0].item() for each in results] == [4, 4, 8, 8, 9, 9, 9]
    sum(results).sum().backward()
    assert weight.grad.unique().tolist() == [4]


@pytest.mark.parametrize("dtype", [torch.int32, torch.uint8, torch.int64], ids=str)
def test_a_view_as_another_dtype_costs_only_its_own_elements(dtype):
    view = torch.rand(1024, 1024, device=DEVICE).view(dtype)
    for part in (view[3, 5:9], view[:, 1]):
        assert peak_of(part.cpu) < MIB / 16
        assert peak_of(lambda part=part: part.add_(1)) < MIB / 16


@pytest.mark.parametrize("seed", range(12))
def test_views_as_other_dtypes_read_and_write_the_cpus_bytes(seed):
    rng = random.Random(seed)
    stored, seen = rng.sample([torch.uint8, torch.int16, torch.int32, torch.int64], 2)
    data = torch.tensor(list(rng.randbytes(6 * 32)), dtype=torch.uint8).view(6, 32).view(stored)
    found, expected = (x.view(seen) for x in (data.to(DEVICE), data))
    for _ in range(4):
        rows, columns = (slice(rng.randrange(3), None, rng.randint(1, 3)) for _ in range(2))
        parts = [x[rows, columns].T for x in (found, expected)]
        windows = [x.flatten()[1:].unfold(0, 3, 2).expand(2, -1, -1) for x in (found, expected)]
        for own, theirs in (parts, windows):
            assert torch.equal(own.cpu(), theirs)
        for part in parts:
            part.copy_(~part.cpu())
        assert torch.equal(found.cpu(), expected)


@pytest.mark.parametrize("loss", [F.mse_loss, F.smooth_l1_loss])
def test_a_mean_loss_holds_only_its_number(loss):
    x = torch.ones(1000, device=DEVICE)
    assert loss(x, x).untyped_storage().nbytes() == 4


def integers(api, high, *shape):
    return api.randint(high, shape, **({"device": DEVICE} if api is torch else {}))


# The shape of the input, and the layer for either library.
LAYERS = {
    "pairwise cosine_similarity": (
        (500, 64),
        lambda api, x: api.nn.functional.cosine_similarity(x[:, None], x[None], -1),
    ),
    "attention on 3 dims": (
        (1, 2048, 2),
        lambda api, x: api.nn.functional.scaled_dot_product_attention(x, x, x),
    ),
    "embedding_bag": (
        (100, 256),
        lambda api, x: api.nn.functional.embedding_bag(integers(api, 100, 10, 2000), x),
    ),
    "rms_norm": ((1024, 1024), lambda api, x: api.nn.functional.rms_norm(x, (1024,))),
    "cross_entropy": (
        (1024, 1024),
        lambda api, x: api.nn.functional.cross_entropy(x, integers(api, 1024, 1024)),
    ),
}


@pytest.mark.parametrize("layer", LAYERS)
def test_a_layer_takes_no_more_memory_than_in_wgtensors_own_api(layer):
    shape, run = LAYERS[layer]
    theirs = torch.randn(shape, device=DEVICE, requires_grad=True)
    ours = wt.randn(shape, requires_grad=True)
    native = peak_of(lambda: run(wt, ours).sum().backward())
    assert peak_of(lambda: run(torch, theirs).sum().backward()) <= 1.25 * native + MIB
