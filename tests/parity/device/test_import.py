"""What `import wgtensor.torch` needs, and what it leaves as it was."""

import json

import pytest
import torch

from tests.gpu.support import python
from wgtensor.torch import autocast
from wgtensor.torch.aten import TABLE
from wgtensor.torch.dispatch import overload_named


def test_a_cpu_program_has_the_same_results_errors_and_calls_and_loads_no_driver():
    runs = [python("-m", "tests.parity.device.cpu_program", *x) for x in ([], ["--with-device"])]
    assert [each.returncode for each in runs] == [0, 0], runs[0].stderr + runs[1].stderr
    (expected, plain_calls, _), (found, calls, has_driver) = (json.loads(x.stdout) for x in runs)
    for name in ("training", "random_numbers", "files", "compiling", "profiling"):
        assert isinstance(expected[name][0], list), expected[name]  # It raised no error.
    assert found == expected and not has_driver
    # An optimizer asks whether the accelerator is available, as it would of any.
    assert calls <= plain_calls + 6


NEEDS = """
import sys, pytest, wgtensor
from unittest import mock
assert "torch" not in sys.modules

def refusal():
    return str(pytest.raises(ImportError, __import__, "wgtensor.torch").value)

with mock.patch.dict(sys.modules, torch=None):
    assert refusal().endswith('needs torch: pip install "torch>=2.12"')
import torch
for name, owner in dict(_acc=torch._C, _is_tracing=torch._C, _Formatter=torch._tensor_str).items():
    kept = getattr(owner, name)
    delattr(owner, name)
    assert name in refusal() and f"torch {torch.__version__} lacks" in refusal()
    setattr(owner, name, kept)
assert not hasattr(torch, "webgpu")
torch.__version__ = type(torch.__version__)("2.99.0")
import wgtensor.torch
x = torch.ones(3, device="webgpu", requires_grad=True)
(x * x).sum().backward()  # The process must also end well, with work queued.
"""


def test_only_the_device_imports_torch_and_it_takes_any_that_has_the_names():
    done = python("-W", "error::UserWarning", "-c", NEEDS)
    assert done.returncode == 0, done.stderr


@pytest.mark.skipif(not torch.__version__.startswith("2.13."), reason="others may lack an op")
def test_no_name_of_an_op_is_misspelt():
    """The import passes over an op that PyTorch lacks, since a later version may drop one."""
    casts = autocast._IN_HALF, autocast._IN_FLOAT32, autocast._IN_WIDEST, autocast._WIDEST_PRODUCTS
    names = [name for name, _ in TABLE if "." in name] + " ".join(casts).split()
    assert [name for name in names if overload_named(name) is None] == []
