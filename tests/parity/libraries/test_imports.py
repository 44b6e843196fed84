"""Each library is adapted whether it is imported before or after the device, and never broken."""

import importlib
import subprocess
import sys
import types

import pytest

from wgtensor.torch import libraries

AFTER_THE_LIBRARIES = """
import multiprocessing, sys, warnings
from safetensors import safe_open
from safetensors.torch import load_file, save_file
from diffusers.utils.torch_utils import get_device
import torch

assert get_device() == "cpu"
warnings.filterwarnings("error", "wgtensor.torch does not fit")
import wgtensor.torch

assert not {"lightning", "transformers.trainer"} & set(sys.modules)
assert get_device() == "webgpu"
if sys.platform == "linux":  # diffusers has asked for the device, which must not load its driver.
    child = multiprocessing.get_context("fork").Process(target=lambda: torch.ones(1).to(0).item())
    child.start()
    child.join()
    assert child.exitcode == 0
save_file({"x": torch.ones(2)}, sys.argv[1])
assert load_file(sys.argv[1], "webgpu")["x"].device.type == "webgpu"
assert safe_open(sys.argv[1], "pt", "webgpu").get_tensor("x").device.type == "webgpu"
"""


def test_names_that_were_imported_before_the_device(tmp_path):
    command = [sys.executable, "-c", AFTER_THE_LIBRARIES, tmp_path / "x"]
    done = subprocess.run(command, capture_output=True, text=True, timeout=300)
    assert done.returncode == 0, done.stderr


@pytest.mark.parametrize("name", libraries.ADAPTERS)
def test_each_adapted_module_exists(name):
    """pyproject.toml makes the warning of a module that does not fit an error."""
    assert importlib.import_module(name).__name__ == name


@pytest.mark.parametrize("adapter", sorted(set(libraries.ADAPTERS.values())))
def test_a_version_that_does_not_fit_warns(adapter):
    with pytest.warns(RuntimeWarning, match="does not fit this version of changed"):
        libraries._adapt(adapter, types.ModuleType("changed"))
