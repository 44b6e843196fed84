"""Two MPI ranks on this machine, against one process."""

import sys

import numpy as np
import pytest

import wgtensor as wt
from tests.demos.processes import run_python
from wgtensor import distributed, nn

pytestmark = pytest.mark.skipif(sys.platform == "win32", reason="PyPI has no MPI for Windows")

SAMPLES = 11


def train(seed, rows, after_init=None, after_backward=None):
    rng = np.random.default_rng(0)
    tokens, labels = rng.integers(0, 9, (2, 10, SAMPLES))
    wt.manual_seed(seed)
    model = nn.Sequential(nn.Embedding(9, 8), nn.Tanh(), nn.Linear(8, 9))
    model.register_buffer("origin", wt.tensor(seed))
    if after_init:
        after_init(model)
    optimizer = wt.optim.Adam(model.parameters(), lr=0.05)
    for x, y in zip(tokens[:, rows], labels[:, rows]):
        store = wt.autograd.gradients(nn.functional.cross_entropy(model(x), y))
        if after_backward:
            after_backward(model.parameters(), grads=store, weight=len(x))
        optimizer.step(grads=store)
    return model.state_dict()


def failure_of(call):
    try:
        call()
    except Exception as failure:
        return f"{type(failure).__name__}: {failure}"


def one_rank():
    distributed.init()
    rank, average = distributed.get_rank(), distributed.average_gradients
    rows = slice(0, 7) if rank == 0 else slice(7, SAMPLES)
    report = {"model": train(rank, rows, distributed.broadcast_parameters, average)}

    both, second_only, neither = leaves = [wt.zeros((), requires_grad=True) for _ in range(3)]
    (both * 3 + second_only * 8 if rank else both * 1).backward()
    average(leaves)
    report["uneven"] = [both.grad.item(), second_only.grad.item(), neither.grad]

    weight = wt.full((3,), rank + 1.0, dtype=wt.bfloat16, requires_grad=True)
    distributed.broadcast_parameters([weight], src=1)
    weight.grad = wt.full_like(weight, rank + 1.0)
    average([weight])
    report["halves"] = [weight.tolist(), weight.grad.tolist(), weight.grad.dtype.name]

    report["wide"] = []
    for number in (1 / 3, 1 / 3 + 1j / 7):
        weight = wt.tensor(np.array(number * rank), requires_grad=True)
        distributed.broadcast_parameters([weight], src=1)
        weight.grad = wt.tensor(np.array(number * rank))
        average([weight])
        report["wide"] += [weight.item(), weight.grad.item()]

    rows_only, mixed = tables = [wt.zeros(4, 1, requires_grad=True) for _ in range(2)]
    nn.functional.embedding([3, rank, 3], rows_only, sparse=True).sum().backward()
    nn.functional.embedding([rank], mixed, sparse=not rank).sum().backward()
    average(tables)
    report["sparse"] = [[x.grad.is_sparse, x.grad[:, 0].tolist()] for x in tables]

    report["shapes"] = failure_of(lambda: average([wt.zeros(2 + rank)]))
    wt.ones(2)[wt.tensor([1]) + rank]
    report["index"] = failure_of(lambda: average(leaves))
    report["calls"] = failure_of(lambda: average([]) if rank else distributed.barrier())
    report["source"] = failure_of(lambda: distributed.broadcast_parameters(leaves, src=rank))
    report["weight"] = failure_of(lambda: average(leaves, weight=0))
    with pytest.warns(UserWarning, match="average_gradients: the iterator of parameters is empty"):
        average(iter([]))
    average([both], weight=rank)
    report["after"] = both.grad.item()
    if rank == 0:  # Rank 1 exits meanwhile, which must not stop this one.
        report["alone"] = [failure_of(call) for call in (distributed.barrier, lambda: average([]))]
    wt.save(report, f"rank{rank}")


@pytest.fixture(scope="module")
def reports(tmp_path_factory):
    folder = tmp_path_factory.mktemp("ranks")
    run_python(__file__, cwd=folder, ranks=2)
    return [wt.load(folder / f"rank{rank}") for rank in range(2)]


def test_two_ranks_match_one_process_on_the_whole_batch(reports):
    for name, expected in train(0, slice(None)).items():
        first, second = (report["model"][name].numpy() for report in reports)
        print(f"{name}: largest difference {np.abs(first - expected.numpy()).max():.1e}")
        np.testing.assert_array_equal(first, second)
        np.testing.assert_allclose(first, expected, rtol=0, atol=1e-5, equal_nan=False)


def test_a_gradient_that_a_rank_lacks_counts_as_zero(reports):
    assert [report["uneven"] for report in reports] == [[2, 4, None]] * 2


def test_halves_travel_in_their_own_dtype(reports):
    assert [report["halves"] for report in reports] == [[[2] * 3, [1.5] * 3, "bfloat16"]] * 2


def test_float64_and_complex_numbers_keep_every_bit(reports):
    x, z = 1 / 3, 1 / 3 + 1j / 7
    assert [report["wide"] for report in reports] == [[x, x / 2, z, z / 2]] * 2


def test_an_error_on_one_rank_is_raised_on_all_and_the_next_call_works(reports):
    for report in reports:
        assert "rank 1 has tensors ['float32[3]'], rank 0 has ['float32[2]']" in report["shapes"]
        assert report["after"] == 2
    assert reports[0]["index"].startswith(
        "RuntimeError: average_gradients: rank 1 failed with Index"
    )
    assert reports[1]["index"].startswith("IndexError")


def test_a_crash_on_one_rank_ends_the_job(tmp_path):
    script = "from wgtensor.distributed import *; init(); 1 / get_rank(); barrier()"
    result = run_python("-c", script, cwd=tmp_path, ranks=2, check=False)
    assert result.returncode != 0
    assert "ZeroDivisionError" in result.stderr


def test_ranks_that_disagree_about_the_call_all_raise(reports):
    for report in reports:
        assert "rank 1 called average_gradients(), rank 0 barrier()" in report["calls"]
        assert "rank 1 called broadcast_parameters(src=1)" in report["source"]
        assert "weight is 0 on every rank" in report["weight"]


def test_a_rank_may_finish_first_but_cannot_be_waited_for(reports):
    assert reports[0]["alone"] == [
        "RuntimeError: barrier: rank 1 has exited",
        "RuntimeError: average_gradients: rank 1 has exited",
    ]


IN_MID_EXCHANGE = """
init()
if get_rank():
    wt.distributed._dense_sum = lambda *args: sys.exit("bad config")
w = wt.ones(1, requires_grad=True)
w.sum().backward()
average_gradients([w])
"""
DIRECT = "from mpi4py import MPI; get_rank() and sys.exit('bad config'); MPI.COMM_WORLD.Barrier()"


@pytest.mark.parametrize(
    ("runner", "script"),
    [
        ([], "init(); get_rank() and sys.exit('bad config'); barrier()"),
        ([], "get_rank() and sys.exit('bad config'); barrier()"),
        ([], IN_MID_EXCHANGE),
        (["-m", "mpi4py"], DIRECT),
    ],
    ids=["at a barrier", "without init", "in mid-exchange", "under mpi4py's runner"],
)
def test_a_rank_that_exits_ends_the_job(runner, script, tmp_path):
    imports = "import sys, numpy as np, wgtensor as wt; from wgtensor.distributed import *\n"
    result = run_python(*runner, "-c", imports + script, cwd=tmp_path, ranks=2, check=False)
    assert result.returncode != 0
    assert "bad config" in result.stderr


if __name__ == "__main__":
    one_rank()


def test_a_mean_of_sparse_gradients_is_sparse_unless_one_rank_has_a_dense_one(reports):
    for report in reports:
        assert report["sparse"] == [[True, [0.5, 0.5, 0, 2]], [False, [0.5, 0.5, 0, 0]]]
