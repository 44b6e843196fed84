"""What the GPU variants cost, in dispatches, invocations and memory."""

import numpy as np

import wgtensor as wt
import wgtensor.nn.functional as F
from tests.gpu.support import assert_equal, counted, in_new_process, whole_numbers
from wgtensor.gpu import device

# The fewest bindings that an adapter may have, which the counts must not rely on exceeding.
on_a_small_gpu = in_new_process(WGTENSOR_TUNING="hardware", WGTENSOR_BASELINE="1")
MILLION = 2**20


def cost_of(function, *arguments):
    with counted() as cost:
        function(*arguments)
    return cost


@on_a_small_gpu
def test_dispatches():
    x, logits = wt.randn(MILLION), wt.randn(8, 50_257).requires_grad_()
    rows, ids, classes = x.view(1024, 1024), wt.randint(100_000, (MILLION,)), wt.randint(9, (8,))
    parameters = [wt.nn.Parameter(wt.zeros(n + 1, 3)) for n in range(100)]
    for parameter in parameters:
        parameter.grad = wt.randn(parameter.shape)
    limits = {
        "sort": (16, x.sort),
        "sort of short rows": (3, rows[:8].sort),  # Places, values, and places as int64.
        "topk": (8, lambda: logits[0].topk(1000)),
        "scan": (3, lambda: x.cumsum(0)),
        "sum": (2, x.sum),
        "softmax": (2, lambda: logits.softmax(1)),
        "layer_norm": (1, lambda: F.layer_norm(rows[:8], (1024,), rows[0], rows[1])),
        "scatter-add": (17, lambda: wt.segment_sum(x, ids, 100_000)),
        "cross entropy": (8, lambda: F.cross_entropy(logits, classes).backward()),
        "clipping": (60, lambda: wt.nn.utils.clip_grad_norm_(parameters, 1.0)),
    }
    counts = {name: cost_of(function).dispatches for name, (_, function) in limits.items()}
    print(counts)
    assert all(0 < counts[name] <= limit for name, (limit, _) in limits.items()), counts


@on_a_small_gpu
def test_products():
    opened, launched = device.get(), []
    append = opened.stream.append

    def note(command, *others):
        launched.append(command)
        return append(command, *others)

    a, b = wt.randn(8, 768), wt.randn(768, 3072)
    opened.stream.append = note
    a @ b
    pipeline, _, _, workgroups, _ = launched[-1]
    assert pipeline.name == "matmul_skinny" and 256 * workgroups >= 16_384

    def layer(x, ids, weight, bias):
        return ((x[ids] @ weight).view(10, 20, 24) + bias).relu()

    x, weight, bias = whole_numbers(9, 32), whole_numbers(32, 24), whole_numbers(24)
    ids = np.int32([3, 8] * 100)  # An int64 index takes a dispatch to narrow, on its first use.
    tensors = [wt.tensor(each) for each in (x, ids, weight, bias)]
    with counted() as cost:
        result = wt.compile(layer)(*tensors)
    assert cost.dispatches == 1, "the product takes the gather, and then does the rest"
    assert_equal(result, (x[ids] @ weight + bias).clip(0).reshape(10, 20, 24))


def test_topk_needs_little_scratch():
    x = wt.randn(64, 4096)
    assert cost_of(x.topk, 16).peak_bytes <= 4 * x.numel() / 4
