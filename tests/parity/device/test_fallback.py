"""Ops that the device lacks. No other test lets them run on the CPU."""

import warnings
from contextlib import suppress

import numpy as np
import pytest
import torch

import wgtensor as wt
from tests.parity.device.comparison import DEVICE, assert_same, moved
from wgtensor.torch import fallback

pytestmark = pytest.mark.filterwarnings("ignore:.*runs on the CPU")


@pytest.fixture(autouse=True)
def _by_default(monkeypatch):
    monkeypatch.delenv("WGTENSOR_TORCH_FALLBACK")
    monkeypatch.setattr(fallback, "_warned", set())


@torch.library.custom_op("wgtensor_test::sine", mutates_args=(), device_types="cpu")
def sine(x: torch.Tensor, phase: float = 0.0) -> torch.Tensor:
    return torch.from_numpy(np.sin(x.detach().numpy() + phase))


sine.register_fake(lambda x, phase=0.0: torch.empty_like(x))
sine.register_autograd(
    lambda ctx, grad: (grad * sine(ctx.saved_tensors[0], ctx.phase + np.pi / 2), None),
    setup_context=lambda ctx, inputs, output: (
        ctx.save_for_backward(inputs[0]),
        setattr(ctx, "phase", inputs[1]),
    ),
)


@torch.library.custom_op("wgtensor_test::accumulate", mutates_args=["totals"], device_types="cpu")
def accumulate(totals: list[torch.Tensor], x: torch.Tensor) -> None:
    for total in totals:
        total.numpy()[...] += x.numpy()


LIBRARY = torch.library.Library("wgtensor_test", "FRAGMENT")
LIBRARY.define("only_on_cuda(Tensor x) -> Tensor")
LIBRARY.impl("only_on_cuda", torch.clone, "CUDA")
LIBRARY.define("first(Tensor(a) x) -> Tensor(a)")
LIBRARY.impl("first", lambda x: x[0], "CPU")


def with_gradient(function):
    def run(x):
        y = function(x.requires_grad_())
        return y, torch.autograd.grad(y.square().sum(), x)

    return run


def quantized(x):
    return torch.fake_quantize_per_tensor_affine(x, 0.25, 0, -2, 2)


def in_place_on_a_view(x):
    part = x[:, 1]
    assert torch.ops.aten._add_relu_(part, x[:, 0]) is part
    return x


def into_an_empty_out(x):
    out = x.new_empty(0)
    assert torch.ops.aten._add_relu.out(x, x, out=out) is out
    return out


def written_twice(x):
    accumulate([total := x * 2, total], x)
    return total + 1


def written_once(x):
    accumulate([total := x * 2], x)
    return total + 1


def written_without_a_word_in_the_schema(x):
    running = x.new_zeros(3), x.new_ones(3)
    torch.batch_norm_update_stats(x, *running, 0.5)
    return running


def under_the_cpus_autocast(x):
    with torch.autocast("cpu", enabled=not x.is_cpu):
        return torch.ops.wgtensor_test.gram(x)


LIBRARY.define("gram(Tensor x) -> Tensor")
LIBRARY.impl("gram", lambda x: x @ x.T, "CPU")

CALLS = {
    "PyTorch's op": with_gradient(quantized),
    "a custom op": with_gradient(sine),
    "in place": in_place_on_a_view,
    "out=": into_an_empty_out,
    "one tensor twice": written_twice,
    "an undeclared write": written_without_a_word_in_the_schema,
    "autocast": under_the_cpus_autocast,
    "wt.compile": with_gradient(wt.compile(lambda x: sine(x * 2) + quantized(x))),
}
COMPILED = {
    "gradients": lambda compiled: with_gradient(compiled(lambda x: sine(x * 2) + quantized(x))),
    "a write": lambda compiled: compiled(written_once),
}


def assert_same_on_device(on_device, on_cpu):
    x = torch.linspace(-1, 1, 6).view(2, 3)
    found = on_device(moved(x))
    assert_same(found, on_cpu(x))
    assert (found[0] if isinstance(found, tuple) else found).device.type == DEVICE


@pytest.mark.parametrize("name", CALLS)
def test_it_gives_the_cpus_results_on_the_device(name):
    assert_same_on_device(CALLS[name], CALLS[name])
    assert fallback._warned


@pytest.mark.parametrize("name", COMPILED)
def test_it_runs_in_a_compiled_graph(name):
    compiled = torch.compile(fullgraph=True, options={"epilogue_fusion": True})
    assert_same_on_device(COMPILED[name](compiled), COMPILED[name](lambda function: function))


def test_torchvisions_detection_ops():
    with suppress(ImportError, RuntimeError):
        import torchvision
    if not hasattr(torch.ops.torchvision, "roi_align"):
        pytest.skip("needs torchvision's compiled ops, as in `make torch-versions`")
    ops = torchvision.ops
    boxes = torch.tensor([[0.0, 0, 3, 3], [0, 0, 3, 2.9], [2, 2, 4, 4]])

    def detected(image, boxes):
        kept = ops.nms(boxes, boxes[:, 3], 0.5)
        return kept, with_gradient(lambda x: ops.roi_align(x, [boxes[kept]], 2))(image)

    image = torch.randn(1, 2, 5, 5)
    assert_same(found := detected(*moved((image, boxes))), detected(image, boxes))
    assert found[0].device.type == DEVICE and found[0].tolist() == [2, 0]

    half = image.half()
    with torch.autocast(DEVICE):
        found = detected(*moved((half, boxes)))
    kept, (pooled, (gradient,)) = detected(half.float(), boxes)
    assert_same(found, (kept, (pooled.half(), (gradient.half(),))), 1e-2)


def test_an_argument_that_the_op_only_reads_is_not_written():
    x = torch.tensor([torch.nan], device=DEVICE).expand(2, 2)  # A write to it would raise.
    assert sine(x).isnan().all()


def test_each_op_warns_once_in_all_its_forms():
    x = torch.ones(2, 2, device=DEVICE)
    with warnings.catch_warnings(record=True, action="always") as seen:
        for call in (sine, into_an_empty_out, in_place_on_a_view, sine):
            call(x)
    names = [str(each.message).split(" runs on the CPU")[0].split()[-1] for each in seen]
    assert names == ["wgtensor_test::sine", "aten::_add_relu"]


def test_a_warning_that_is_an_error_comes_before_the_write():
    x = torch.ones(2, device=DEVICE)
    for _ in range(2):
        with warnings.catch_warnings(action="error"), pytest.raises(UserWarning):
            accumulate([x], x)
    assert x.tolist() == [1, 1]


@pytest.mark.parametrize("name", ["only_on_cuda", "first"])
def test_what_the_cpu_cannot_stand_in_for_is_refused(name):
    with pytest.raises(NotImplementedError, match=f"{name} is not implemented on the webgpu"):
        getattr(torch.ops.wgtensor_test, name)(torch.ones(2, device=DEVICE))
    assert not fallback._warned


def test_the_variable_refuses_it(monkeypatch):
    monkeypatch.setenv("WGTENSOR_TORCH_FALLBACK", "0")
    with pytest.raises(NotImplementedError, match="sine is not .* WGTENSOR_TORCH_FALLBACK=0"):
        sine(torch.ones(2, device=DEVICE))


def test_an_export_refuses_it(tmp_path):
    with pytest.raises(RuntimeError, match="sine is not implemented on the webgpu device"):
        wt.export(lambda x: sine(x), (torch.ones(2, device=DEVICE),), tmp_path)
