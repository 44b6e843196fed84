"""safetensors reads straight to the device, and as before to any other place."""

import pytest
import safetensors
import torch
from safetensors.torch import load_file, load_model, save_file, save_model

from tests.parity.device.comparison import DEVICE

TENSORS = {
    "matrix": torch.arange(12.0).reshape(3, 4),
    "half": torch.tensor([1.5, -2], dtype=torch.bfloat16),
    "ids": torch.tensor(2**40),
    "empty": torch.zeros(0, 2, dtype=torch.bool),
}


@pytest.fixture
def path(tmp_path):
    save_file({name: x.to(DEVICE) for name, x in TENSORS.items()}, tmp_path / "x", {"a": "b"})
    return tmp_path / "x"


def assert_uploaded(found, expected):
    assert found.device.type == DEVICE
    torch.testing.assert_close(found.cpu(), expected, rtol=0, atol=0)


@pytest.mark.parametrize("backend", ["mmap", "pread"])
@pytest.mark.parametrize("device", [DEVICE, "webgpu:0", 0, torch.device(DEVICE)], ids=repr)
def test_load_file(device, backend, path):
    found = load_file(path, device, backend=backend)
    assert found.keys() == TENSORS.keys()
    for name, x in TENSORS.items():
        assert_uploaded(found[name], x)


def test_safe_open(path):
    with safetensors.safe_open(path, "pt", DEVICE) as file:
        assert isinstance(file, safetensors.safe_open)
        assert file.keys() == sorted(TENSORS) and file.metadata() == {"a": "b"}
        assert_uploaded(file.get_tensor("half"), TENSORS["half"])
        assert file.get_slice("matrix").get_shape() == [3, 4]
        assert_uploaded(file.get_slice("matrix")[1:, :2], TENSORS["matrix"][1:, :2])
    with pytest.raises(safetensors.SafetensorError, match="closed"):
        file.get_tensor("half")


def test_a_model_with_tied_weights(tmp_path):
    def tied():
        model = torch.nn.Sequential(torch.nn.Linear(2, 2), torch.nn.Linear(2, 2)).to(DEVICE)
        model[1].weight = model[0].weight
        return model

    save_model(saved := tied(), tmp_path / "x")
    load_model(loaded := tied(), tmp_path / "x", device=DEVICE)
    assert all(map(torch.equal, loaded.parameters(), saved.parameters()))


def test_other_places_and_errors(path):
    assert torch.equal(load_file(path)["matrix"], TENSORS["matrix"])
    assert type(safetensors.safe_open(path, "pt")).__name__ == "safe_open"
    with pytest.raises(RuntimeError, match="no device webgpu:1"):
        load_file(path, "webgpu:1")
    with pytest.raises(safetensors.SafetensorError):
        safetensors.safe_open(path, "numpy", DEVICE)
