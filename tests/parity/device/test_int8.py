"""Products with int8 weights."""

import pytest
import torch

from tests.gpu.support import counted
from tests.parity.device.comparison import DEVICE, assert_same, moved


def integers(*shape, dtype=torch.int8):
    limits, generator = torch.iinfo(dtype), torch.Generator().manual_seed(0)
    return torch.randint(limits.min, limits.max + 1, shape, dtype=dtype, generator=generator)


@pytest.mark.parametrize("dtype", [torch.float32, torch.float16, torch.bfloat16])
def test_weights_with_scales(dtype):
    """The sums pass float16's range, and fit only once they are scaled."""
    x, weight, scales = integers(3, 64).to(dtype), integers(8, 64), torch.arange(1, 9) / 1024
    arguments = x, weight, scales.to(dtype)
    found = torch._weight_int8pack_mm(*moved(arguments))
    assert_same(found, torch._weight_int8pack_mm(*arguments))


@pytest.mark.parametrize("dtype", [torch.int8, torch.uint8])
@pytest.mark.parametrize(("m", "k", "n"), [(18, 301, 17), (2, 0, 3)])
def test_integer_products_are_exact(dtype, m, k, n):
    a, b = integers(m, k, dtype=dtype), integers(k, n)
    found = torch._int_mm(*moved((a, b)))
    assert found.dtype == torch.int32 and torch.equal(found.cpu(), a.int() @ b.int())


def test_the_weights_are_not_copied():
    weight = integers(512, 256).to(DEVICE)
    x, scales, row = moved((torch.ones(1, 256), torch.ones(512), integers(1, 256)))
    with counted() as cost:
        torch._weight_int8pack_mm(x, weight, scales)
        torch._int_mm(row, weight.t())
    assert cost.dispatches and cost.peak_bytes < weight.numel() / 8


def test_bad_arguments():
    x, weight, scales = moved((torch.ones(2, 4), integers(3, 4), torch.ones(3)))
    for arguments, problem in [
        ((x, weight.float(), scales), "times int8, not float32 times float32"),
        ((x, weight, scales[:2]), "a scale for each row"),
        ((x, weight, scales.half()), "the scales are float16"),
        ((x[:, :3], weight, scales), "cannot multiply shapes"),
    ]:
        with pytest.raises(RuntimeError, match=problem):
            torch._weight_int8pack_mm(*arguments)
    with pytest.raises(RuntimeError, match="needs int8 or uint8"):
        torch._int_mm(x, weight.t())
