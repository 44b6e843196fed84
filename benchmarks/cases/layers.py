"""The kernels of everyday layers, against ONNX Runtime's on the same adapter."""

import functools

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from scipy import special

from benchmarks import onnx_runtime
from benchmarks.cases.common import against_torch, floats, with_torch
from benchmarks.harness import Case, Ratio
from benchmarks.libraries import TORCH_CPU, WGTENSOR
from benchmarks.onnx_runtime import ONNX_RUNTIME

AT_MOST = 0.6
VOCABULARY, WIDTH, HEADS = 50_257, 768, 12


def _case(title, function, arrays, expected, nodes, constants=(), at_most=AT_MOST):
    """`function(api, *tensors)` gives a tuple. The nodes say the same in ONNX."""
    contenders = with_torch(function, arrays, expected)
    if onnx_runtime.is_available():
        peer = functools.partial(onnx_runtime.contender, nodes, arrays, expected, constants)
        contenders[ONNX_RUNTIME] = peer
    ratios = [Ratio(WGTENSOR, ONNX_RUNTIME, at_most), *against_torch()]
    return Case(title, contenders, ratios, sum(each.nbytes for each in (*arrays, *expected)))


def _topk(rows, length, k):
    # Distinct values, since libraries order ties differently.
    ranks = np.random.default_rng(0).permuted(np.tile(np.arange(length), (rows, 1)), axis=1)
    x, order = ranks.astype(np.float32), np.argsort(-ranks, 1)[:, :k]
    return _case(
        f"topk({k}) of {rows:,}x{length:,}",
        lambda api, x: tuple(x.topk(k)),
        [x],
        [np.take_along_axis(x, order, 1), order],
        [("TopK", "in0 fixed0", "out0 out1")],
        constants=[np.array([k])],
    )


def topk():
    return _topk(8, VOCABULARY, 50)


def topk_of_many_rows():
    case = _topk(4096, 4096, 16)
    case.contenders.pop(ONNX_RUNTIME, None)
    case.sizes["the input"] = 4 * 4096 * 4096
    # The peak counts the input too, so this allows scratch of a quarter of it.
    case.ratios = [Ratio(WGTENSOR, TORCH_CPU, 5), Ratio(WGTENSOR, "the input", 1.25, of="memory")]
    return case


def layer_norm():
    x, weight, bias = floats(0, 2048, WIDTH), floats(1, WIDTH), floats(2, WIDTH)
    expected = (x - x.mean(1, keepdims=True)) / np.sqrt(x.var(1, keepdims=True) + 1e-5)
    return _case(
        f"layer_norm, 2,048x{WIDTH}",
        lambda api, x, *affine: (api.nn.functional.layer_norm(x, (WIDTH,), *affine),),
        [x, weight, bias],
        [expected * weight + bias],
        [("LayerNormalization", "in0 in1 in2", "out0")],
    )


def softmax():
    x = floats(0, 64, VOCABULARY)
    title = f"softmax, 64x{VOCABULARY:,}"
    return _case(
        title,
        lambda api, x: (x.softmax(1),),
        [x],
        [special.softmax(x, 1)],
        [("Softmax", "in0", "out0")],
    )


def attention():
    """ONNX Runtime's own fused op gives wrong results on lavapipe, so it gets the three steps."""
    query, value = floats(0, HEADS, 512, 64) / 8, floats(1, HEADS, 512, 64)
    key = floats(2, HEADS, 64, 512)  # Already transposed, which spares the peer a step.
    return _case(
        f"attention, {HEADS} heads of 64, length 512",
        lambda api, q, k, v: (api.nn.functional.scaled_dot_product_attention(q, k.mT, v, scale=1),),
        [query, key, value],
        [special.softmax(query @ key, 2) @ value],
        [("MatMul", "in0 in1", "s"), ("Softmax", "s", "w"), ("MatMul", "w in2", "out0")],
    )


def skinny_matmul():
    x, y = floats(0, 8, WIDTH), floats(1, WIDTH, 4 * WIDTH)
    return _case(
        "matmul, 8x768x3072",
        lambda api, x, y: (x @ y,),
        [x, y],
        [x @ y],
        [("MatMul", "in0 in1", "out0")],
    )


def matrix_vector():
    x, weight = floats(0, 1, 896), floats(1, 896, 896)
    return _case(
        "a vector times 896x896, as in nn.Linear",
        lambda api, x, weight: (x @ weight.T,),
        [x, weight],
        [x @ weight.T],
        [("Gemm", "in0 in1", "out0", {"transB": 1})],
        at_most=None,
    )


def convolution():
    x, weight = floats(0, 1, 64, 56, 56), floats(1, 64, 64, 3, 3)
    windows = sliding_window_view(np.pad(x[0], [(0, 0), (1, 1), (1, 1)]), (3, 3), (1, 2))
    return _case(
        "3x3 convolution, 64 to 64 channels of 56x56",
        lambda api, x, weight: (api.nn.functional.conv2d(x, weight, padding=1),),
        [x, weight],
        [np.einsum("chwij,ocij->ohw", windows, weight, optimize=True)[None]],
        [("Conv", "in0 in1", "out0", {"pads": [1, 1, 1, 1]})],
        at_most=0.5,
    )


CASES = {
    case.__name__: case
    for case in (
        topk,
        topk_of_many_rows,
        layer_norm,
        softmax,
        attention,
        skinny_matmul,
        matrix_vector,
        convolution,
    )
}
