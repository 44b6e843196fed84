"""Cholesky, LU and what stands on them, on the device."""

import pytest
import torch
import transformers
from torch.distributions import MultivariateNormal

import wgtensor as wt
from tests.gpu.support import EXHAUSTIVE, counted
from tests.parity.device import databases
from tests.parity.device.comparison import DEVICE, assert_same, gradients, moved

pytestmark = pytest.mark.filterwarnings("ignore")

ENTRIES = [
    "linalg.det",
    "linalg.solve_ex",
    "linalg.cholesky_ex",
    "linalg.slogdet",
    "triangular_solve",
    "matrix_exp",
    "cholesky",
    "cholesky_inverse",
    "cholesky_solve",
    "linalg.cholesky",
    "logdet",
    "linalg.inv",
    "linalg.inv_ex",
    "linalg.lu",
    "linalg.lu_factor",
    "linalg.lu_factor_ex",
    "linalg.lu_solve",
    "lu",
    "lu_solve",
    "lu_unpack",
    "linalg.solve",
    "linalg.solve_triangular",
    "linalg.matrix_power",
    "linalg.tensorinv",
    "linalg.tensorsolve",
]
DTYPES = torch.float32, torch.float64, torch.complex64


@pytest.mark.parametrize("dtype", DTYPES[: None if EXHAUSTIVE else 1], ids=str)
@pytest.mark.parametrize("name", ENTRIES[: None if EXHAUSTIVE else 6])
def test_pytorchs_samples(name, dtype):
    databases.check_op(name, dtype)


@pytest.mark.parametrize(
    "function",
    [torch.linalg.cholesky, torch.linalg.inv, lambda a: torch.linalg.solve(a, a)],
    ids=["cholesky", "inv", "solve"],
)
def test_a_failure_raises_pytorchs_error_at_the_call(function):
    batch = torch.tensor([[1.0, 1], [1, 0]]).diag_embed()
    for a in (batch, batch[1]):
        messages = []
        for device in (DEVICE, "cpu"):
            with pytest.raises(torch.linalg.LinAlgError) as caught:
                function(a.to(device))
            messages.append(str(caught.value))
        assert messages[0] == messages[1]
    for compiled in (wt.compile(function), torch.compile(function, backend="wgtensor")):
        assert_same(compiled(batch[:1].to(DEVICE)), function(batch[:1]))
        with pytest.raises(torch.linalg.LinAlgError):
            compiled(batch[1:].to(DEVICE)).cpu()


@pytest.mark.parametrize("row", [0, 35, 39])
def test_cholesky_takes_an_infinite_diagonal(row):
    a = 50 * torch.eye(40) + 1
    a[row, row] = torch.inf
    assert_same(torch.linalg.cholesky(a.to(DEVICE)), torch.linalg.cholesky(a))


def test_only_a_check_waits():
    a = -torch.eye(2, device=DEVICE)
    with counted() as cost:
        info = torch.linalg.cholesky_ex(a).info
    assert (cost.readbacks, info.item()) == (0, 1)
    with pytest.raises(torch.linalg.LinAlgError, match="minor of order 1"):
        torch.linalg.cholesky_ex(a, check_errors=True)


def test_multivariate_normal():
    torch.manual_seed(0)
    given = [torch.randn(shape, requires_grad=True) for shape in ((2, 3), (2, 3, 3), (5, 2, 3))]

    def run(mean, root, points):
        matrix = root @ root.mT + torch.eye(3, device=root.device)
        p, q = MultivariateNormal(mean, matrix), MultivariateNormal(mean, precision_matrix=matrix)
        results = p.log_prob(points), p.precision_matrix, torch.distributions.kl_divergence(p, q)
        assert p.rsample([4]).shape == (4, 2, 3)
        return results, gradients(results, [mean, root, points])

    assert_same(*[run(*moved(given, device)) for device in (DEVICE, "cpu")])


def test_new_token_embeddings_are_drawn_about_the_old_mean():
    config = transformers.GPT2Config(vocab_size=50, n_embd=8, n_layer=1, n_head=1, n_positions=4)
    model = transformers.GPT2Model(config).to(DEVICE)
    old = model.wte.weight.detach().cpu()
    new = model.resize_token_embeddings(53).weight.detach().cpu()
    assert torch.equal(new[:50], old) and not torch.equal(new[50], new[51])
    torch.testing.assert_close(new[50:], old.mean(0).expand(3, 8), atol=1e-5, rtol=0)
