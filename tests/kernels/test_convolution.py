"""Convolutions at sizes that take each kernel, and max pooling's gradient."""

import itertools

import numpy as np
import pytest

import wgtensor as wt
import wgtensor.nn.functional as F
from tests.gpu.support import assert_equal, counted, whole_numbers
from tests.ops.table import windows


def check(x_shape, weight_shape, **options):
    """The output against NumPy. The gradients must then satisfy <conv(a, w), g> = <a, dx>."""
    x, weight = whole_numbers(*x_shape), whole_numbers(*weight_shape)
    leaves = [wt.tensor(each, requires_grad=True) for each in (x, weight)]
    out = (F.conv1d if x.ndim == 3 else F.conv2d)(*leaves, **options)
    assert_equal(out, windows.convolution(x, weight, **options), options)
    g = whole_numbers(*out.shape, seed=1)
    of_x, of_weight = (each.numpy() for each in wt.autograd.grad(out, leaves, wt.tensor(g)))
    a, b = (np.random.default_rng(0).integers(-999, 999, each.shape) for each in (x, weight))
    assert (a * of_x).sum() == (windows.convolution(a, weight, **options) * g).sum(), options
    assert (b * of_weight).sum() == (windows.convolution(x, b, **options) * g).sum(), options


@pytest.mark.kernel
@pytest.mark.parametrize(
    "x, weight, options",
    [
        ((2, 16, 16, 16), (32, 16, 3, 3), {"padding": 1}),
        ((2, 6, 19, 17), (18, 3, 5, 3), {"stride": 2, "padding": 2, "groups": 2}),
    ],
)
def test_tiles(x, weight, options):
    check(x, weight, **options)


@pytest.mark.kernel
def test_padding_is_zeros_in_every_layout():
    x, weight = whole_numbers(2, 4, 5, 6), whole_numbers(3, 4, 3, 3)
    expected = windows.convolution(x, weight, padding=(1, 2))
    amid_nan = wt.tensor(np.pad(x, 1, constant_values=np.nan))[1:-1, 1:-1, 1:-1, 1:-1]
    channels_last = wt.tensor(x.transpose(0, 2, 3, 1).copy()).permute(0, 3, 1, 2)
    for each in (amid_nan, channels_last, wt.tensor(x[..., ::-1].copy())[..., ::-1]):
        assert_equal(F.conv2d(each, wt.tensor(weight), padding=(1, 2)), expected)


def test_depthwise_pointwise_and_patches():
    check((2, 5, 9, 9), (5, 1, 3, 3), groups=5, padding=1, stride=2)
    check((2, 8, 6, 6), (4, 8, 1, 1), stride=2)
    check((1, 3, 16, 17), (4, 3, 8, 8), stride=8)


def test_every_small_combination_of_taps_stride_dilation_and_padding():
    for taps, stride, dilation, padding in itertools.product(
        (1, 2, 5), (1, 2, 3, 4), (1, 2, 3), (0, 4)
    ):
        check((1, 1, 14), (1, 1, taps), stride=stride, dilation=dilation, padding=padding)


def test_a_nan_reaches_only_the_elements_that_its_taps_meet():
    x = np.array([[[1, np.nan, 1, 1]]], np.float32).repeat(2, 1)
    out = F.conv_transpose1d(wt.tensor(x), wt.ones(2, 2, 3), stride=2)
    assert np.isnan(out.numpy()[0, 0]).nonzero()[0].tolist() == [2, 3, 4]


def test_no_windows_are_stored():
    x, weight = wt.randn(2, 8, 48, 48, requires_grad=True), wt.randn(8, 8, 7, 7, requires_grad=True)
    with counted() as cost:
        F.conv2d(x, weight, padding=3).sum().backward()
    assert cost.peak_bytes < 8 * 4 * x.numel()  # The windows alone would be 49 times the input.


@pytest.mark.parametrize("kernel, stride, dilation", [(3, 2, 1), (2, 3, 1), (6, 1, 1), (3, 1, 3)])
def test_the_first_maximum_of_each_window_gets_its_gradient(kernel, stride, dilation):
    data = whole_numbers(2, 11, 12)
    x, options = wt.tensor(data, requires_grad=True), (kernel, stride, 1, dilation, True, True)
    out, places = F.max_pool2d(x, *options)
    assert_equal(places, windows.max_pool(2, data, *options)[1])
    g = whole_numbers(*out.shape)
    out.backward(wt.tensor(g))
    sums = [np.bincount(p.ravel(), own.ravel(), 132) for p, own in zip(places.numpy(), g)]
    assert_equal(x.grad, np.reshape(sums, data.shape))


def test_max_pooling_keeps_nan_and_never_picks_the_padding():
    out, places = F.max_pool1d(
        wt.tensor([[-np.inf, -np.inf, 1, np.nan]]), 3, 2, 1, return_indices=True
    )
    assert_equal(out, [[-np.inf, np.nan]])
    assert places.tolist() == [[0, 3]]
