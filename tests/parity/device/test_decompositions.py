"""QR, eigenvalues, singular values and least squares on the device."""

import pytest
import torch

from tests.gpu.support import EXHAUSTIVE
from tests.parity.device import databases
from tests.parity.device.comparison import DEVICE, assert_same

pytestmark = pytest.mark.filterwarnings("ignore")

ENTRIES = ["linalg.qr", "linalg.eigh", "linalg.eig", "linalg.svd", "linalg.lstsq", "geqrf"]
MORE_ENTRIES = """
    qr ormqr svd svd_lowrank pca_lowrank pinverse norm.nuc linalg.cond linalg.eigvals
    linalg.eigvalsh linalg.householder_product linalg.lstsq.grad_oriented linalg.norm
    linalg.matrix_norm linalg.matrix_rank linalg.matrix_rank.hermitian linalg.pinv
    linalg.pinv.singular linalg.pinv.hermitian linalg.svdvals
"""
DTYPES = [torch.float32, torch.float64, torch.complex64] if EXHAUSTIVE else [torch.float32]


@pytest.mark.parametrize("dtype", DTYPES, ids=str)
@pytest.mark.parametrize("name", ENTRIES + MORE_ENTRIES.split() * EXHAUSTIVE)
def test_entries_of_op_db(name, dtype):
    databases.check_op(name, dtype)


def test_orthogonal_weights():
    weight = torch.nn.init.orthogonal_(torch.empty(20, 30, device=DEVICE), gain=2)
    assert_same(weight @ weight.T, 4 * torch.eye(20))


def test_randomised_methods_find_a_low_rank():
    torch.manual_seed(0)
    a = torch.randn(30, 3) @ torch.randn(3, 12)
    for method, expected in ((torch.svd_lowrank, a), (torch.pca_lowrank, a - a.mean(0))):
        u, values, v = method(a.to(DEVICE), q=4)
        assert_same(u * values @ v.T, expected)


@pytest.mark.parametrize("name", ["eigh", "eigvalsh", "svd", "eig", "eigvals", "pinv"])
def test_nan_raises_pytorchs_error_at_the_call(name):
    with pytest.raises(torch.linalg.LinAlgError, match="non-finite"):
        getattr(torch.linalg, name)(torch.full((3, 3), torch.nan, device=DEVICE))


def test_results_go_to_out():
    a = torch.randn(5, 3, generator=torch.Generator().manual_seed(0))
    outs = [torch.empty(0, device=DEVICE) for _ in range(3)]
    torch.linalg.qr(a.to(DEVICE), out=outs[:2])
    torch.linalg.svdvals(a.to(DEVICE), out=outs[2])
    assert_same(outs, [*torch.linalg.qr(a), torch.linalg.svdvals(a)])


def test_a_compiled_graph():
    def spectra(a):
        return torch.linalg.eigh(a @ a.T)[0] + torch.linalg.svd(a)[1], torch.linalg.qr(a)[0] * 2

    a = torch.randn(4, 4, generator=torch.Generator().manual_seed(0))
    assert_same(torch.compile(spectra, backend="wgtensor")(a.to(DEVICE)), spectra(a))
