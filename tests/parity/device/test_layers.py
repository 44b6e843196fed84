"""Layers and functions of which PyTorch's samples leave out options, lengths or edges."""

import math

import pytest
import torch
from torch.nn import functional as F

from tests.gpu.support import counted
from tests.parity.device.comparison import DEVICE, assert_same, gradients, moved, tensors_in

pytestmark = pytest.mark.filterwarnings("ignore")


@pytest.fixture(autouse=True)
def _seeded():
    torch.manual_seed(0)


def assert_matches(function, *args, **kwargs):
    def run(device):
        inputs = moved((args, kwargs), device)
        result = function(*inputs[0], **inputs[1])
        return result, gradients(result, tensors_in(inputs))

    assert_same(run(DEVICE), run("cpu"))


@pytest.mark.parametrize("mode", ["bilinear", "bicubic", "lanczos"])
def test_antialiasing(mode):
    x = torch.rand(2, 2, 19, 6, requires_grad=True)
    for options in [
        {"size": (4, 11)},
        {"scale_factor": (0.37, 1.0)},
        {"size": (1, 4), "align_corners": mode != "lanczos"},
    ]:
        assert_matches(F.interpolate, x, mode=mode, antialias=True, **options)


def test_antialiasing_of_bytes_is_within_the_cpus_fixed_point_rounding():
    x = torch.randint(256, (1, 3, 19, 16), dtype=torch.uint8)
    found, expected = (
        F.interpolate(x.to(device), (7, 5), mode="bilinear", antialias=True).cpu()
        for device in (DEVICE, "cpu")
    )
    assert found.dtype == torch.uint8 and (found.int() - expected).abs().max() <= 1


@pytest.mark.parametrize(
    ("pool", "shape", "kernel", "sizes"),
    [
        (F.fractional_max_pool2d, (2, 3, 11, 9), (3, 2), (5, 7)),
        (F.fractional_max_pool2d, (3, 6, 7), (2, 2), (1, 4)),
        (F.fractional_max_pool3d, (2, 2, 7, 9, 8), (2, 3, 2), (4, 3, 5)),
    ],
)
def test_fractional_pooling_takes_the_cpus_windows(pool, shape, kernel, sizes):
    x = torch.randint(5, shape).float().requires_grad_()  # With many ties.
    samples = torch.rand(2, shape[-len(sizes) - 1], len(sizes))
    assert_matches(pool, x, kernel, sizes, return_indices=True, _random_samples=samples)


@pytest.mark.parametrize("zero_infinity", [False, True])
@pytest.mark.parametrize("is_joined", [False, True])
def test_ctc_loss_of_ragged_empty_and_impossible_targets(is_joined, zero_infinity):
    x = torch.randn(7, 6, 4).log_softmax(2).requires_grad_()
    targets = torch.tensor([[1, 1, 3], [3, 0, -100], [-100] * 3, [1, 1, 1], [0] * 3, [3] * 3])
    frames, lengths = [7, 4, 5, 4, 0, 1], [3, 2, 0, 3, 0, 1]
    if is_joined:
        targets = torch.cat([row[:length] for row, length in zip(targets, lengths)])
    assert_matches(F.ctc_loss, x, targets, frames, lengths, 2, "none", zero_infinity)


def test_ctc_loss_takes_few_dispatches_for_each_frame():
    def dispatches(frames):
        x, targets = torch.zeros(frames, 2, 4, device=DEVICE), torch.ones(2, 3).long().to(DEVICE)
        with counted() as counts:
            F.ctc_loss(x, targets, [frames] * 2, [3, 2]).item()
        return counts.dispatches

    assert dispatches(60) - dispatches(20) <= 4 * 40


@pytest.mark.parametrize(
    ("frames", "lengths", "blank"),
    [([6], [2], 0), ([5], [3], 0), ([5], [-1], 0), ([5, 5], [2, 2], 0), ([5], [2], 4)],
)
def test_ctc_loss_refuses_bad_lengths(frames, lengths, blank):
    x, targets = torch.zeros(5, 1, 4, device=DEVICE), torch.ones(1, 2).long().to(DEVICE)
    with pytest.raises(RuntimeError, match="ctc_loss"):
        F.ctc_loss(x, targets, frames, lengths, blank)


def test_histograms_at_their_edges():
    x = torch.tensor([0.0, 0.25, 0.5, 1.0, 1.0, -0.1, 1.1, math.nan, math.inf])
    assert_matches(torch.histogram, x, 4, range=(0, 1))
    assert_matches(torch.histogram, x, torch.tensor([0, 0.25, 1]), weight=x, density=True)
    assert_matches(torch.histogram, torch.ones(3), 3)
    assert_matches(torch.histogramdd, torch.rand(40, 2), [3, 2], range=[0, 0.9, 0.2, 1])
    with pytest.raises(RuntimeError, match="not finite"):
        torch.histogram(x.to(DEVICE), 4)[0].tolist()


@pytest.mark.parametrize("dtype", [torch.float32, torch.float64, torch.float16], ids=str)
def test_frexp_and_ldexp_over_the_whole_range(dtype):
    info = torch.finfo(dtype)
    normal = torch.tensor([0, -0.0, 1, -3.7, info.max, info.tiny, math.inf, math.nan], dtype=dtype)
    x = torch.cat([normal, torch.tensor([info.eps, -0.3], dtype=dtype) * info.tiny])
    found = torch.frexp(x.to(DEVICE))
    torch.testing.assert_close(moved(found, "cpu"), x.frexp(), rtol=0, atol=0, equal_nan=True)
    back = torch.ldexp(*found)[: len(normal)].cpu()
    torch.testing.assert_close(back, normal, rtol=0, atol=0, equal_nan=True)


@pytest.mark.parametrize("dtype", [torch.int64, torch.int32, torch.uint8], ids=str)
def test_gcd_and_lcm(dtype):
    info = torch.iinfo(dtype)
    root = math.isqrt(info.max)
    a, b, common = torch.randint(-root * (info.min < 0), root, (3, 200), dtype=dtype)
    assert_matches(torch.gcd, a * common, b * common)
    assert_matches(torch.lcm, a, b)
    ends = torch.tensor([0, 1, 6, info.max, info.max - 1, info.max // 2 + 1], dtype=dtype)
    assert_matches(torch.gcd, ends[:, None], ends)


@pytest.mark.parametrize("function", [torch.sparse.softmax, torch.sparse.log_softmax])
@pytest.mark.parametrize("dim", [0, 1, 2])
def test_sparse_softmax(function, dim):
    indices, values = torch.randint(4, (2, 9)), torch.randn(9, 3) * 5
    x = torch.sparse_coo_tensor(indices, values, (5, 4, 3)).requires_grad_()
    assert_matches(function, x, dim)
    x = moved(x)  # The CPU's gradient is wrong for a negative dim.
    assert_same(*[gradients(function(x, each), [x]) for each in (dim - 3, dim)])


def test_ranges():
    assert_matches(lambda device: torch.range(1, 2, 0.25, device=device), "cpu")
    assert_matches(lambda device: torch.logspace(0, 9, 10, dtype=torch.long, device=device), "cpu")
