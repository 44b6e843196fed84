"""`wt.fft` against NumPy: values, gradients, transforms of functions, and bad input."""

import numpy as np
import pytest

import wgtensor as wt
from tests.gpu.support import python

ALONG_ONE = ("fft", "ifft", "rfft", "irfft", "hfft", "ihfft")
NORMS = (None, "backward", "forward", "ortho")


def data_for(name, *shape, seed=0):
    real, imag = np.random.default_rng(seed).standard_normal((2, *shape))
    return real if name.startswith(("rfft", "ihfft")) else real + 1j * imag


def assert_near(tensor, expected, tolerance=1e-12):
    assert (tuple(tensor.shape), tensor.dtype.name) == (expected.shape, expected.dtype.name)
    np.testing.assert_allclose(tensor.numpy(), expected, rtol=0, atol=tolerance)


def along_many(name, x, s, axes, norm=None):
    """NumPy has no `hfftn` or `ihfftn`."""
    other = {None: "forward", "forward": "backward"}.get(norm, norm)
    if name == "hfft":
        return np.fft.irfftn(x.conj(), s, axes, other)
    if name == "ihfft":
        return np.fft.rfftn(x, s, axes, other).conj()
    return getattr(np.fft, f"{name}n")(x, s, axes, norm)


@pytest.mark.parametrize("name", ALONG_ONE)
def test_lengths_dims_and_norms(name):
    x, ours, theirs = data_for(name, 3, 6, 5), getattr(wt.fft, name), getattr(np.fft, name)
    for n, norm in zip((None, 1, 2, 4, 9, 11, 22, None), NORMS * 2):
        for dim in (1, -1):
            assert_near(ours(wt.tensor(x), n, dim, norm), theirs(x, n, dim, norm))
    assert_near(ours(wt.tensor(x), axis=0), theirs(x, axis=0))


@pytest.mark.parametrize("name", ALONG_ONE)
def test_several_dims(name):
    x, over_two, over_all = data_for(name, 3, 6, 5), *(getattr(wt.fft, name + n) for n in "2n")
    tensor = wt.tensor(x)
    assert_near(over_two(tensor), along_many(name, x, None, (1, 2)))
    assert_near(over_all(tensor, norm="ortho"), along_many(name, x, None, (0, 1, 2), "ortho"))
    assert_near(over_all(tensor, (4, 7)), along_many(name, x, (4, 7), (1, 2)))
    expected = along_many(name, x, (5, 4), (2, 0), "forward")
    assert_near(over_two(tensor, (-1, 4), (2, 0), "forward"), expected)


@pytest.mark.parametrize("name", ["fft", "rfft", "irfft"])
def test_views_and_empty_batches(name):
    x, ours, theirs = data_for(name, 4, 3, 9), getattr(wt.fft, name), getattr(np.fft, name)
    for view in (
        lambda x: x[:, :, 1:],
        lambda x: x[1:, 1:, :8],
        lambda x: x[::2, 0, 1::2],
        lambda x: x[0].T,
        lambda x: x[:0],
    ):
        assert_near(ours(view(wt.tensor(x))), theirs(view(x)))
    assert_near(ours(wt.tensor(x).flip(0, 2)), theirs(x[::-1, :, ::-1]))
    assert_near(ours(wt.tensor(x).conj()), theirs(x.conj()))
    assert_near(ours(wt.tensor(x[0, 0, :1]).expand(2, 4)), theirs(np.full((2, 4), x[0, 0, 0])))


def test_a_result_is_never_its_input():
    x = wt.tensor([1j])
    for result in (wt.fft.fft(x), wt.fft.fftn(x, dim=()), wt.fft.fftshift(x)):
        result.zero_()
    assert x.tolist() == [1j]


def test_a_real_signal_has_real_end_frequencies():
    for length, ends in ((22, [0, 11]), (11, [0])):
        x = data_for("rfft", length)
        spectrum = wt.fft.rfft(wt.tensor(x)).numpy()
        assert not spectrum[ends].imag.any()
        spectrum[ends] += 1e30j
        assert_near(wt.fft.irfft(wt.tensor(spectrum), length), x)


def test_a_nan_stays_in_its_row():
    x = np.ones((3, 12), np.complex64)
    x[1, 5] = np.nan
    assert np.isnan(wt.fft.fft(wt.tensor(x)).numpy()).sum(1).tolist() == [0, 12, 0]


def test_dtypes():
    for given in ([True, False], [1, 0], [1.0, 0.0], wt.tensor([1, 0], wt.int8)):
        assert_near(wt.fft.fft(given), np.ones(2, np.complex64), 0)
    assert wt.fft.irfft([1, 0]).dtype is wt.float32
    assert wt.fft.fft(wt.ones(2, dtype=wt.float64)).dtype is wt.complex128


@pytest.mark.parametrize("length", [5, 6])
@pytest.mark.parametrize("name", ALONG_ONE)
def test_the_gradient_is_the_adjoint(name, length):
    """Against the Jacobian that NumPy gives, a column at a time. Its gradient is the transform."""
    x, options = data_for(name, 2, 4), ((3, length), (0, 1), "forward")
    y = along_many(name, x, *options)
    g = data_for("fft" if y.dtype.kind == "c" else "rfft", *y.shape, seed=1)
    expected = np.zeros_like(x)
    for at in np.ndindex(x.shape):
        for unit in (1, 1j) if x.dtype.kind == "c" else (1,):
            basis = np.zeros_like(x)
            basis[at] = unit
            expected[at] += unit * np.vdot(g, along_many(name, basis, *options)).real
    leaf, weights = wt.tensor(x, requires_grad=True), wt.tensor(g, requires_grad=True)
    result = getattr(wt.fft, f"{name}n")(leaf, *options)
    (gradient,) = wt.autograd.grad(result, leaf, weights, create_graph=True)
    assert_near(gradient.detach(), expected)
    assert_near(wt.autograd.grad(gradient, weights, wt.tensor(x))[0], y)


@pytest.mark.parametrize("name", ["fft", "rfft", "irfft"])
def test_vmap(name):
    x, ours = data_for(name, 4, 3, 6), getattr(wt.fft, f"{name}2")
    expected = along_many(name, x.transpose(1, 0, 2), None, (1, 2))
    assert_near(wt.vmap(ours, 1)(wt.tensor(x)), expected)


def smoothed(x, library=wt):
    return library.fft.irfft(library.fft.rfft(x) * 0.5, x.shape[-1]) + x


def test_a_compiled_function_takes_new_sizes():
    compiled = wt.compile(smoothed)
    for shape in [(2, 8), (3, 8), (5, 8), (5, 12), (4, 11), (3, 22), (6, 8), (7, 12)]:
        x = data_for("rfft", *shape)
        assert_near(compiled(wt.tensor(x)), smoothed(x, np))


def test_export(tmp_path):
    wt.export(smoothed, wt.zeros(3, 22), tmp_path / "model")
    assert any("params.stages" in each.read_text() for each in tmp_path.rglob("*.js"))


def test_frequencies_and_shifts():
    for n in (1, 6, 7):
        for name in ("fftfreq", "rfftfreq"):
            ours, expected = getattr(wt.fft, name), getattr(np.fft, name)(n, 0.3)
            assert_near(ours(n, 0.3, dtype=wt.float64), expected, 1e-15)
            assert_near(ours(n, 0.3), expected.astype(np.float32), 1e-6)
    assert wt.fft.fftfreq(0).shape == (0,)
    x = np.arange(20.0).reshape(4, 5)
    for name in ("fftshift", "ifftshift"):
        for dim in (None, 1, (0, -1)):
            assert_near(getattr(wt.fft, name)(wt.tensor(x), dim), getattr(np.fft, name)(x, dim), 0)


@pytest.mark.parametrize(
    ("name", "arguments", "kind", "message"),
    [
        ("fft", (1.0,), IndexError, "a 0-d tensor has no dim"),
        ("fft", ([1.0], None, 1), IndexError, "dim 1 is out of range"),
        ("fft", ([1.0], -1), ValueError, "n must be at least 1"),
        ("fft", ([1.0], 2.0), TypeError, "n must be an int"),
        ("fft", ([],), ValueError, "cannot transform 0 points"),
        ("fft", ([1.0], None, 0, "unitary"), ValueError, "norm must be one of"),
        ("fft", (np.ones(2, np.float16),), TypeError, "no complex dtype goes with float16"),
        ("rfft", ([1j],), TypeError, "needs real numbers"),
        ("irfft", ([1j],), ValueError, "cannot transform 0 points"),
        ("fft2", ([1.0],), IndexError, "dim -2 is out of range"),
        ("fftn", ([[1.0]], None, (0, -2)), ValueError, "dims .* name an axis twice"),
        ("fftn", ([1.0], (1, 1)), ValueError, "got 2 lengths for a tensor of rank 1"),
        ("fftn", ([[1.0]], (1,), (0, 1)), ValueError, "got 1 lengths for 2 dims"),
        ("rfftn", ([1.0], None, ()), ValueError, "needs at least one dim"),
        ("fftfreq", (-1,), ValueError, "n must be at least 0"),
    ],
)
def test_bad_input(name, arguments, kind, message):
    with pytest.raises(kind, match=f"^{name}: {message}"):
        getattr(wt.fft, name)(*arguments)


def test_nothing_is_loaded_until_it_is_used():
    loaded = "[x for x in sys.modules if x.startswith('wgtensor') and 'fft' in x]"
    assert python("-c", f"import sys, wgtensor; print({loaded})").stdout.strip() == "[]"
