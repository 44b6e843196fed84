"""Fourier transforms beyond op_db's samples, on the device and in wgtensor's own API."""

import itertools

import numpy as np
import pytest
import torch
from transformers import WhisperFeatureExtractor

import wgtensor as wt
from tests.parity.device.comparison import DEVICE

pytestmark = pytest.mark.filterwarnings(
    "ignore:.*(window was not provided|return_complex=False|length of signal)"
)


def outcome(call):
    try:
        return call().cpu().resolve_conj().numpy()
    except (RuntimeError, TypeError, ValueError):
        return None


def assert_all_agree(name, x, window, **options):
    """Both APIs give what the CPU does, or refuse what it refuses. Gives whether it ran."""

    def on(device):
        weights = None if window is None else window.to(device)
        return getattr(torch, name)(x.to(device), 8, window=weights, **options)

    def own():
        weights = None if window is None else wt.tensor(window.numpy())
        return getattr(wt, name)(wt.tensor(x.numpy()), 8, window=weights, **options)

    expected = outcome(lambda: on("cpu"))
    for found in (outcome(lambda: on(DEVICE)), outcome(own)):
        assert (found is None) == (expected is None), options
        if expected is not None:
            assert (found.shape, found.dtype) == (expected.shape, expected.dtype), options
            np.testing.assert_allclose(found, expected, 1e-5, 1e-5, err_msg=str(options))
    return expected is not None


def combinations(**choices):
    return [dict(zip(choices, each)) for each in itertools.product(*choices.values())]


WINDOWS = [(None, None), (None, 6), (torch.hamming_window(6), 6), (torch.rand(8) + 1j, 8)]
THREE_WAYS = (None, False, True)


@pytest.mark.parametrize("dtype", [torch.float32, torch.complex64], ids=str)
def test_the_options_of_stft(dtype):
    x = torch.randn(2, 23, dtype=dtype)
    choices = combinations(
        center=(False, True),
        onesided=THREE_WAYS,
        return_complex=THREE_WAYS,
        align_to_window=(None, True),
    )
    ran = [
        assert_all_agree("stft", x, window, hop_length=3, win_length=width, **options)
        for window, width in WINDOWS
        for options in choices
    ]
    assert any(ran) and not all(ran)


@pytest.mark.parametrize("frequencies", [5, 8])
def test_the_options_of_istft(frequencies):
    x = torch.randn(2, frequencies, 6, dtype=torch.complex64)
    choices = combinations(
        center=(False, True),
        onesided=THREE_WAYS,
        return_complex=(False, True),
        length=(None, 9, 30),
    )
    ran = [
        assert_all_agree("istft", x, window, hop_length=3, win_length=width, **options)
        for window, width in WINDOWS
        for options in choices
    ]
    assert any(ran) and not all(ran)


@pytest.mark.parametrize("dtype", [torch.float32, torch.float64], ids=str)
def test_windows_and_frequencies(dtype):
    names = "hann", "hamming", "blackman", "bartlett", "kaiser"
    windows = [getattr(torch, f"{name}_window") for name in names]
    for function in (*windows, torch.fft.fftfreq, torch.fft.rfftfreq):
        for length in (1, 6, 7):
            found = function(length, dtype=dtype, device=DEVICE)
            torch.testing.assert_close(found.cpu(), function(length, dtype=dtype))
    found = torch.kaiser_window(7, False, 3.0, dtype=dtype, device=DEVICE)
    torch.testing.assert_close(found.cpu(), torch.kaiser_window(7, False, 3.0, dtype=dtype))


def test_whispers_features():
    time = np.arange(16_000) / 16_000
    noise = np.random.default_rng(0).standard_normal(len(time))
    audio = np.sin(2 * np.pi * (200 + 1500 * time) * time) + 0.05 * noise
    extract = WhisperFeatureExtractor(chunk_length=2)
    expected, found = (
        extract([audio, audio[:5000]], sampling_rate=16_000, device=device).input_features
        for device in ("cpu", DEVICE)
    )
    np.testing.assert_allclose(found, expected, rtol=0, atol=1e-4)
