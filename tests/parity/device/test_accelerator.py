"""`torch.accelerator`, and the tools that watch a program: the profiler and the tracer."""

import warnings

import pytest
import torch
from torch import accelerator, nn
from torch.nn import functional as F
from torch.profiler import ProfilerActivity, profile

import wgtensor as wt
from tests.parity.device.comparison import DEVICE, assert_same
from wgtensor.gpu.pool import UNLIMITED

MIB = 2**20


def test_it_names_the_one_device():
    assert accelerator.is_available() and accelerator.current_accelerator(True).type == DEVICE
    assert (accelerator.device_count(), accelerator.current_device_index()) == (1, 0)
    dtypes = accelerator.get_device_capability()["supported_dtypes"]
    assert {torch.float64, torch.bfloat16} <= dtypes and torch.float8_e4m3fn not in dtypes
    with torch.Stream() as stream, torch.webgpu.stream(stream):
        accelerator.set_stream(stream)
        assert accelerator.current_stream() == torch.webgpu.current_stream() == stream
    with pytest.raises(ValueError, match="expected a webgpu device, not cpu"):
        accelerator.memory_stats("cpu")


def test_the_counters_follow_a_tensor():
    def counters():
        kinds = ("memory_allocated", "max_memory_allocated", "memory_reserved")
        return [getattr(accelerator, kind)() for kind in (*kinds, "max_memory_reserved")]

    def growth():
        accelerator.synchronize()
        return [(now - then) // MIB for now, then in zip(counters(), before)]

    accelerator.synchronize()
    accelerator.empty_cache()
    accelerator.reset_peak_memory_stats()
    accelerator.reset_accumulated_memory_stats()
    before, (free, total) = counters(), accelerator.get_memory_info()
    assert accelerator.memory_stats()["allocation.all.allocated"] == 0
    x = torch.arange(MIB, dtype=torch.int32, device=DEVICE).add_(1)
    assert growth()[0] == 4 and (held := growth()[2]) >= 4
    assert accelerator.get_memory_info() == (free - (counters()[2] - before[2]), total)
    stats = accelerator.memory_stats()
    keys = [f"{a}_bytes.all.{b}" for a in ("allocated", "reserved") for b in ("current", "peak")]
    assert [stats[key] for key in keys] == counters() and stats["allocation.all.allocated"] > 0
    del x
    assert growth()[::2] == [0, held]
    accelerator.empty_cache()
    assert growth()[2:] == [0, held]


def test_a_gpu_that_has_no_budget_says_that_its_size_is_a_guess():
    before = wt.memory.set_limits(total_bytes=UNLIMITED)
    try:
        with pytest.warns(UserWarning, match="set_limits"):
            free, total = accelerator.get_memory_info()
    finally:
        wt.memory.set_limits(**before._asdict())
    assert 0 < free <= total < 2**48


@pytest.mark.parametrize("activities", [None, [ProfilerActivity.CPU, ProfilerActivity.PrivateUse1]])
def test_the_profiler_shows_the_hosts_time_for_each_op_and_says_nothing(activities, capfd):
    def said(device, activities):
        x = torch.ones(2, 2, device=device, requires_grad=True)
        with warnings.catch_warnings(record=True, action="always") as seen:
            with profile(activities=activities, record_shapes=True, profile_memory=True) as found:
                (x @ x).sum().backward()
            counts = {each.key: each.count for each in found.key_averages()}
        assert counts["aten::matmul"] == counts["MmBackward0"] == 1
        assert "WEBGPU" not in found.key_averages().table()
        return len(seen), len("".join(capfd.readouterr()).splitlines())

    said("cpu", [ProfilerActivity.CPU])  # Some of PyTorch's own notes come only once.
    assert said(DEVICE, activities) == said("cpu", [ProfilerActivity.CPU])


class Mixed(nn.Module):
    """It has an op of each kind that the tracer records only by the ops inside it."""

    def __init__(self):
        super().__init__()
        self.first = nn.Conv1d(2, 2, 2)
        self.layers = nn.Sequential(nn.ConvTranspose1d(2, 2, 2), nn.GELU(), nn.LayerNorm(4))
        self.lstm, self.gru = nn.LSTMCell(4, 3), nn.GRUCell(3, 3)

    def forward(self, x):
        x = self.layers(self.first(x))
        y = F.scaled_dot_product_attention(x, x, x).clone()
        y[:, 0].copy_(x[:, 1].detach())
        return F.rms_norm(self.gru(self.lstm(y.mean(1))[0]), (3,)).double().float()


@pytest.mark.skipif(not hasattr(torch.jit, "script"), reason="this PyTorch has no TorchScript")
@pytest.mark.filterwarnings("ignore:.*deprecated", "error::torch.jit.TracerWarning")
def test_a_traced_model_trains_and_is_saved(tmp_path):
    def with_gradient(y):
        return y, torch.autograd.grad(y[:, 0].sum(), model.first.weight)

    torch.manual_seed(0)
    model, x = Mixed(), torch.randn(3, 2, 4)
    expected = with_gradient(model(x))
    traced = torch.jit.trace(model.to(DEVICE), torch.randn(1, 2, 4, device=DEVICE))
    for _ in range(3):  # The executor profiles a graph, and then optimizes it.
        assert_same(with_gradient(traced(x.to(DEVICE))), expected)
    traced.save(path := str(tmp_path / "model.pt"))
    assert_same(torch.jit.load(path)(x.to(DEVICE)), expected[0])
