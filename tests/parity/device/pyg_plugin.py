"""A pytest plugin that runs PyTorch Geometric's own tests with the device as the default."""

import pytest
import torch

import wgtensor.torch  # noqa: F401


@pytest.fixture(autouse=True)
def _on_device():
    with torch.device("webgpu"):
        yield
    torch.webgpu.synchronize()
