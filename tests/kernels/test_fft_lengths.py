"""The Fourier kernels at each kind of length: their accuracy, their cost and their limits."""

import numpy as np
import pytest

import wgtensor as wt
from tests.gpu.support import EXHAUSTIVE, active_bytes, counted, in_new_process

# Each radix, both sides of a tile's size, and large prime factors.
LENGTHS = [2, 3, 4, 5, 7, 8, 11, 210, 512, 1024, 1215, 2048, 2018]
if EXHAUSTIVE:
    LENGTHS += [*range(6, 130), 4099, 3**9, 5**7, 7**6, 2 * 65521]


def noise(dtype, *shape):
    real, imag = np.random.default_rng(shape).standard_normal((2, *shape))
    return (real + 1j * imag).astype(dtype)


@pytest.mark.kernel
@pytest.mark.parametrize("dtype", ["complex64", "complex128"])
def test_errors_are_within_ten_times_numpys(dtype):
    for length in LENGTHS:
        z = noise(dtype, max(1, 2000 // length), length)
        for name, x in (("fft", z), ("rfft", z.real.copy()), ("irfft", z)):
            theirs = getattr(np.fft, name)
            exact = theirs(x.astype(np.result_type(x, np.longdouble)), length)
            found = getattr(wt.fft, name)(wt.tensor(x), length).numpy()
            own, numpys = (np.linalg.norm(each - exact) for each in (found, theirs(x, length)))
            # Where long doubles are doubles, NumPy's error would seem to be 0.
            rounding = np.finfo(dtype).eps / 5 * np.linalg.norm(exact)
            assert own <= 10 * max(numpys, rounding), (name, length, own / numpys)


def test_a_prime_whose_square_passes_32_bits():
    z = noise("complex64", 70_001)
    exact = np.fft.fft(z.astype(complex))
    own = np.linalg.norm(wt.fft.fft(wt.tensor(z)).numpy() - exact)
    assert own <= 10 * np.linalg.norm(np.fft.fft(z) - exact)


def cost_of(function, *shape, dtype=wt.complex64):
    x = wt.zeros(shape, dtype=dtype)
    with counted() as cost:
        function(x)
    return cost


def test_new_lengths_need_no_new_pipeline():
    for length in (2 * 3 * 5 * 7, 32, 11):
        cost_of(wt.fft.fft, 3, length)
    for length in (6, 64, 250, 343, 13, 97, 1009):
        assert cost_of(wt.fft.fft, 5, length).pipelines == 0, length


def test_no_table_outlives_its_call():
    x = wt.zeros(1009, dtype=wt.complex64)
    before = active_bytes()
    wt.fft.fft(x)
    assert active_bytes() == before


def test_a_compiled_function_makes_each_table_once():
    def there_and_back(x):
        return wt.fft.ifft(wt.fft.fft(x))

    eager, compiled = (cost_of(f, 64) for f in (there_and_back, wt.compile(there_and_back)))
    assert compiled.dispatches == eager.dispatches - 1


@pytest.mark.kernel
@in_new_process(WGTENSOR_TUNING="hardware", WGTENSOR_BASELINE="1")
def test_a_gpu_takes_few_passes():
    """One dispatch makes the table of roots."""
    for dtype, tile in (("complex64", 1024), ("complex128", 512)):
        for shape, dim, passes in [
            ((37, 12), 1, 1),
            ((3, tile), 1, 1),
            ((2, 210, 5), 1, 1),
            ((2, 630, 3), 1, 2),
            ((1, 2**14), 1, 2),
            ((1, 2**7 * 525), 1, 3),
        ]:
            x = noise(dtype, *shape)
            tensor = wt.tensor(x)
            with counted() as cost:
                found = wt.fft.ifft(tensor, dim=dim, norm="ortho")
            assert cost.dispatches == 1 + passes, shape
            expected = np.fft.ifft(x.astype(complex), axis=dim, norm="ortho")
            np.testing.assert_allclose(found.numpy(), expected, 0, 20 * np.finfo(dtype).eps)
    for length, passes in ((4, 1), (400, 1), (2048, 1), (2**13, 3)):
        z = noise("complex64", 7, length)
        real, half = z.real.copy(), z[:, : length // 2 + 1]
        for name, x in (("rfft", real), ("ihfft", real), ("irfft", half), ("hfft", half)):
            tensor = wt.tensor(x)
            with counted() as cost:
                found = getattr(wt.fft, name)(tensor, norm="ortho")
            assert cost.dispatches == 1 + passes, (name, length)
            expected = getattr(np.fft, name)(x, norm="ortho")
            np.testing.assert_allclose(found.numpy(), expected, 0, 3e-6)


@in_new_process(WGTENSOR_MAX_BINDING=str(2**15))
def test_a_batch_past_the_binding_limit_is_split():
    for shape, dim in (((300, 64), 1), ((64, 300), 0), ((7, 11, 130), 1), ((3, 3072), 1)):
        z = noise("complex64", *shape)
        for name, x in (("fft", z), ("rfft", z.real.copy()), ("irfft", z)):
            options = {"n": shape[dim], "axis": dim, "norm": "ortho"}
            found = getattr(wt.fft, name)(wt.tensor(x), **options).numpy()
            np.testing.assert_allclose(found, getattr(np.fft, name)(x, **options), 0, 1e-5)
    for length in (8192, 2039):
        with pytest.raises(wt.OutOfMemoryError, match=r"^fft: .* that this adapter can bind"):
            wt.fft.fft(wt.zeros(length))
