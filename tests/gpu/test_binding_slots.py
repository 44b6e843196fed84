"""No kernel binds more buffers, or takes more parameters, than its back end has room for."""

import numpy as np
import pytest

import wgtensor as wt
from tests.gpu.support import assert_equal, on_mock_gpu
from wgtensor.gpu import adapter, context, device, pipelines

METAL_SLOTS = 31


def adding_kernel(count):
    names = [f"x{n}" for n in range(count)]
    return wt.kernel(f"out[i] = {' + '.join(f'{name}[i]' for name in names)};", names)


@on_mock_gpu(WGTENSOR_BASELINE=None)
def test_metal_keeps_slots_for_the_parameters_and_the_lengths():
    context.describe = lambda found: adapter.describe(found)._replace(backend="Metal")
    assert adapter.choose_adapter().limits["max-storage-buffers-per-shader-stage"] >= METAL_SLOTS
    rows, ids = [wt.full((6,), float(n)) for n in range(40)], wt.tensor([0, 1, 1, 2, 2, 2])
    total = np.full(6, sum(range(40)))
    consumers = {
        "elementwise": (lambda x: x, total),
        "reduction": (lambda x: x.sum(), total.sum()),
        "scan": (lambda x: x.cumsum(0), total.cumsum()),
        "scatter": (lambda x: wt.segment_sum(x, ids, 3), total[:3] * [1, 2, 3]),
    }
    for name, (consume, expected) in consumers.items():
        fused = wt.compile(lambda rows, consume=consume: consume(sum(rows[12:], sum(rows[:12]))))
        assert_equal(fused(rows), expected, name)

    assert adding_kernel(28)(*rows[:28], out=rows[0]).tolist() == [sum(range(28))] * 6
    with pytest.raises(ValueError, match="30 tensors pass the adapter's limit of 29"):
        adding_kernel(29)(*rows[:29], out=rows[0])
    compiled = device.get().pipelines._pipelines.values()
    widest = max(len(each.buffers) for each in compiled if each.name != "kernel")
    assert widest + 2 == METAL_SLOTS


def test_a_kernel_with_too_many_parameters_is_refused():
    names = [f"s{n}" for n in range(pipelines.UNIFORM_BYTES // 8 + 1)]
    many = wt.kernel("out[i] = s0;", scalars=dict.fromkeys(names, float))
    with pytest.raises(ValueError, match="sizes, strides and scalars pass the limit of 1024"):
        many(out=wt.ones(2), **dict.fromkeys(names, 1.0))
    assert wt.ones(2).tolist() == [1, 1]
