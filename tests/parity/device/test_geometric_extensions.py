"""The device beside pyg-lib and torch_scatter, and the ops that stand in for pyg-lib's."""

import itertools
import os
import subprocess
import sys
from pathlib import Path

import pytest
import torch
from scipy.interpolate import BSpline

from tests.parity.device import pyg_extensions
from tests.parity.device.comparison import DEVICE, assert_same, gradients, moved
from tests.parity.device.pyg_mocks import pyg_lib
from wgtensor.torch import private

pytestmark = pytest.mark.filterwarnings("ignore")


def test_with_both_installed_the_device_gives_what_the_cpu_does_without(tmp_path):
    paths = [os.environ.get("PYTHONPATH", ""), str(Path(pyg_lib.__file__).parent)]
    command = [sys.executable, "-m", pyg_extensions.__name__, tmp_path / "results.pt"]
    environment = os.environ | {"PYTHONPATH": os.pathsep.join(paths)}
    subprocess.run(command, env=environment, cwd=Path(__file__).parents[3], check=True)
    assert_same(torch.load(tmp_path / "results.pt"), pyg_extensions.results("cpu"))


def test_our_ops_have_pyg_libs_schemas():
    for schema in itertools.chain(*pyg_lib.SCHEMAS.values()):
        ours = private.schema_of(getattr(torch.ops.pyg, schema.partition("(")[0]).default)
        assert ours == torch._C.parse_schema("pyg::" + " ".join(schema.split()))


def test_softmax_by_pointers():
    x, pointers = torch.randn(2, 7) * 50, torch.tensor([0, 3, 3, 7])
    expected = torch.cat([part.softmax(1) for part in x.split([3, 4], 1)], 1)
    assert_same(torch.ops.pyg.softmax_csr(moved(x), moved(pointers), -1), expected)


@pytest.mark.parametrize("degree", [1, 2, 3])
def test_splines_weigh_the_matrices_as_scipys_do(degree):
    torch.manual_seed(0)
    sizes, is_open = torch.tensor([5, 4]), torch.tensor([1, 0], dtype=torch.uint8)
    pseudo, x, weight = torch.rand(9, 2), torch.randn(9, 3), torch.randn(20, 3, 2)
    pseudo[0], pseudo[1] = 0, 1
    # An open dim has five splines over its knots. A closed one has four, which wrap around.
    spline = BSpline.basis_element(range(-degree, 2), extrapolate=False)
    first = spline(pseudo[:, :1].double() * (5 - degree) - torch.arange(5))
    second = spline((pseudo[:, 1:].double() * 4 - torch.arange(4) + degree) % 4 - degree)
    shares = [torch.from_numpy(each).float().nan_to_num() for each in (first, second)]
    expected = torch.einsum("ea,eb,ei,baio->eo", *shares, x, weight.view(4, 5, 3, 2))

    def results(device):
        inputs = [each.detach().to(device).requires_grad_() for each in (pseudo, x, weight)]
        basis = torch.ops.pyg.spline_basis(inputs[0], sizes.to(device), is_open.to(device), degree)
        out = torch.ops.pyg.spline_weighting(*inputs[1:], *basis)
        return out, gradients(out, inputs)

    found = results(DEVICE)
    assert_same(found[0], expected)
    assert_same(found, results("cpu"))
