"""NumPy's spellings, dtypes and functions with tensors, and tensors as text and in plots."""

import inspect
import re

import numpy as np
import pytest

import wgtensor as wt
from tests.gpu.support import assert_close, assert_equal, counted, random_floats

DATA = random_floats(2, 3, 4)
REDUCTIONS = np.sum, np.prod, np.mean, np.std, np.var, np.max, np.amin, np.any, np.all


def test_axis_and_keepdims_are_dim_and_keepdim():
    x = wt.tensor(DATA)
    assert_close(x.sum(axis=(0, 2), keepdims=True), DATA.sum((0, 2), keepdims=True))
    assert_close(wt.linalg.norm(x, axis=1), np.linalg.norm(DATA, axis=1))
    assert_equal(x.max(axis=1).indices, DATA.argmax(1))
    assert_equal(wt.stack([x, x], axis=-1), np.stack([DATA, DATA], -1))
    assert_equal(wt.roll(x.flip(axis=0), 1, axis=2), np.roll(DATA[::-1], 1, 2))
    assert_close(x.cumsum_(axis=1), DATA.cumsum(1))
    with pytest.raises(TypeError, match="sum: got both axis= and dim="):
        x.sum(axis=0, dim=1)
    with pytest.raises(TypeError, match="keepdims"):
        x.cumsum(0, keepdims=True)


def test_every_op_with_a_dim_takes_axis():
    functions = [getattr(owner, name) for owner in (wt, wt.linalg) for name in owner.__all__]
    functions = [x for x in functions if inspect.isfunction(x)]
    with_dim = [x for x in functions if "dim" in inspect.signature(x).parameters]
    assert len(with_dim) > 50
    for function in with_dim:
        with pytest.raises(TypeError, match="both axis= and dim="):
            function(axis=0, dim=0)


def test_dtypes_serve_both_ways():
    x = wt.ones(2)
    assert wt.zeros(2, dtype=np.int16).dtype is wt.int16
    assert x.to(np.dtype("float16")).dtype is wt.float16
    assert x.sum(dtype=np.int32).dtype is wt.int32
    assert wt.tensor([2], np.bool_).dtype is wt.bool
    assert x.view(np.int32).tolist() == [0x3F800000] * 2
    assert np.zeros(2, x.char().dtype).dtype == np.int8
    assert x.dtype == np.float32 and x.dtype == np.dtype("f4") and np.dtype("f4") == x.dtype
    assert x.dtype not in (np.float64, np.int32, np.dtype("f2"), wt.float16, None)
    for lacking in (np.uint32, np.dtype("U1"), np.floating):
        with pytest.raises(TypeError, match="zeros: "):
            wt.zeros(2, dtype=lacking)


@pytest.mark.parametrize("function", REDUCTIONS)
def test_reductions_have_numpys_meaning_and_read_nothing(function):
    for data, options in [
        *[(DATA, {"axis": axis}) for axis in (None, -1, (0, 2), ())],
        (DATA, {"axis": 1, "keepdims": True}),
        (DATA, {"axis": (), "keepdims": True}),
        (DATA[0, 0, 0], {"keepdims": True}),
        (DATA > 0, {"axis": 0}),
        (np.uint8([200, 100]), {}),
    ]:
        x, expected = wt.tensor(data), function(data, **options)
        with counted() as cost:
            found = function(x, **options)
        assert not cost.readbacks and (found.dtype is wt.bool) == (expected.dtype == bool)
        assert_close(found, expected)


def test_other_reductions_and_options():
    x = wt.tensor(DATA)
    for call in [
        *(np.argmax, np.cumsum, lambda x: np.cumprod(x, 1), lambda x: np.std(x, 1, None, None, 1)),
        *(lambda x: np.cumsum(x, dtype="f4"), lambda x: np.var(x, dtype="float32")),
        *(lambda x: np.argmin(x, keepdims=True), lambda x: np.argmax(a=x, axis=-2)),
        *(lambda x: np.sum(x > 0, dtype=np.float32), lambda x: np.cumsum(x[0, 0, 0])),
    ]:
        assert_close(call(x), call(DATA))
    with counted() as cost:
        assert (np.shape(x), np.ndim(x), np.size(x), np.size(x, -1)) == ((2, 3, 4), 3, 24, 4)
    assert not cost.readbacks
    with pytest.raises(IndexError, match="sum: "):
        np.sum(x, axis=3)


@pytest.mark.parametrize("dtype", [np.int32, np.int64])
def test_the_spread_of_large_integers_keeps_their_differences(dtype):
    ends = np.iinfo(dtype).min, np.iinfo(dtype).max
    data = np.array([1_700_000_000 + np.array([1, 2, 4]), [*ends, 0], [-5, 0, 2]], dtype)
    for function in (np.std, np.var):
        found = function(wt.tensor(data), axis=1).numpy()
        np.testing.assert_allclose(found, function(data, axis=1), rtol=1e-14)


@pytest.mark.parametrize("function", [np.mean, np.std, np.var])
def test_averages_have_numpys_dtype(function):
    for data in (np.array([2**40 + 1, 2**40 + 3, 2**40 + 8]), np.array([1, 2, 2]) / 3):
        found = function(wt.tensor(data))
        assert found.dtype is wt.float64 and found.item() == pytest.approx(function(data), 1e-14)
    assert function(wt.tensor(DATA), dtype=float).dtype is wt.float64


def test_complex_numbers_are_reduced_on_the_device_and_ordered_in_numpy():
    data = np.complex64([1 + 2j, 1 + 3j, -4j])
    for function in (np.sum, np.mean, np.var, np.cumsum, np.max, np.argmin):
        found, expected = function(wt.tensor(data)), function(data)
        assert wt.is_tensor(found) == (function not in (np.max, np.argmin))
        assert found.dtype == expected.dtype
        np.testing.assert_allclose(found, expected, rtol=1e-6)


def test_reductions_have_gradients_and_map():
    found = wt.vmap(wt.func.grad(np.var))(wt.tensor(DATA))
    assert_close(found, (DATA - DATA.mean((1, 2), keepdims=True)) / 6)


def test_all_else_runs_in_numpy():
    for call in [
        *(np.nonzero, np.transpose, np.flip, np.median, np.ptp, np.nanmax, np.unique, np.argsort),
        *(lambda x: np.concatenate([x, DATA]), lambda x: np.where(DATA > 0, x, 0)),
        *(lambda x: np.sum(x, dtype=np.longdouble), lambda x: np.max(x, initial=9)),
        *(lambda x: np.mean(x, where=x > 0), lambda x: np.sum(x, 0, out=np.empty((3, 4), "f4"))),
        *(np.nan_to_num, lambda x: np.mean(x * 100, 0, int)),
        *(lambda x: np.moveaxis(x, 0, -1), lambda x: np.clip(a=x, a_min=0, a_max=1)),
    ]:
        found, expected = call(wt.tensor(DATA)), call(DATA)
        assert type(found) is type(expected)
        np.testing.assert_array_equal(found, expected)
    np.copyto(dst=(copy := np.empty_like(DATA)), src=wt.tensor(DATA))
    np.testing.assert_array_equal(copy, DATA)


def test_a_write_that_would_be_lost_raises():
    x, ones = wt.zeros(2, 2), np.ones((2, 2), np.float32)
    for call in [
        *(lambda: np.copyto(x, 1), lambda: np.fill_diagonal(a=x, val=1), lambda: np.put(x, 0, 1)),
        *(lambda: np.putmask(x, ones > 0, 1), lambda: np.place(x, ones > 0, 1)),
        *(lambda: np.nan_to_num(x, False), lambda: np.nan_to_num(x=x, copy=False)),
        *(lambda: np.copyto(dst=x, src=1), lambda: np.place(arr=x, mask=ones > 0, vals=1)),
        *(lambda: np.clip(ones, 0, 1, x), lambda: np.dot(ones, ones, out=x)),
        *(lambda: np.sum(ones, 0, out=x[0]), lambda: np.cumsum(x, 0, None, x)),
    ]:
        with pytest.raises(TypeError):
            call()


@pytest.mark.parametrize("dtype", [wt.float32, wt.float16, wt.bfloat16])
def test_repr_gives_each_value_back(dtype):
    rng = np.random.default_rng(0)
    wide = np.ldexp(rng.standard_normal(200), rng.integers(-20, 12, 200))
    for data in (wide, rng.uniform(0.001, 0.01, 200), [1.00001, 60_000.1, 0, -np.inf]):
        x = wt.tensor(data, dtype)
        numbers = re.search(r"\[(.*)\]", repr(x), re.DOTALL)[1].split(",")
        assert wt.tensor(list(map(float, numbers)), dtype).equal(x)
    assert repr(wt.tensor([0.1, 3], dtype)).startswith("tensor([0.1, 3. ]")
    assert repr(wt.tensor(0.1, dtype)).startswith("tensor(0.1")


def test_repr_follows_numpys_precision():
    with np.printoptions(precision=2):
        assert repr(wt.tensor([1 / 3])) == "tensor([0.33])"


def test_matplotlib_reads_a_tensor_once():
    from matplotlib.figure import Figure

    axes = Figure().subplots()
    x, image = wt.tensor(DATA.ravel(), requires_grad=True), wt.tensor(DATA[0])
    for name, *tensors in [
        *[("plot", x), ("plot", x, x), ("plot", image), ("hist", x), ("step", x, x)],
        *[("imshow", image), ("contour", image), ("boxplot", x), ("quiver", image, image)],
    ]:
        with counted() as cost:
            getattr(axes, name)(*tensors)
        assert cost.readbacks == len(tensors), name
    np.testing.assert_array_equal(axes.lines[0].get_ydata(), x.to_numpy())
