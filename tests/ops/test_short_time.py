"""`stft`, `istft` and the windows, against their definitions in NumPy."""

import numpy as np
import pytest

import wgtensor as wt
from tests.ops.test_fft import assert_near, data_for

NUMPY_MODES = {
    "reflect": "reflect",
    "constant": "constant",
    "replicate": "edge",
    "circular": "wrap",
}


def spectra_of(x, size, hop, window, transform=np.fft.rfft, norm=None):
    before = (size - len(window)) // 2
    window = np.pad(window, (before, size - len(window) - before))
    starts = range(0, x.shape[-1] - size + 1, hop)
    return np.stack([transform(x[..., at : at + size] * window, norm=norm) for at in starts], -1)


@pytest.mark.parametrize("mode", NUMPY_MODES)
def test_stft_of_a_centred_signal(mode):
    x, window = data_for("rfft", 2, 30), data_for("rfft", 5)
    expected = spectra_of(np.pad(x, ((0, 0), (4, 4)), NUMPY_MODES[mode]), 8, 3, window)
    found = wt.stft(wt.tensor(x), 8, 3, 5, wt.tensor(window), pad_mode=mode, return_complex=True)
    assert_near(found, expected)


def test_the_other_options_of_stft():
    x, z, ones = data_for("rfft", 30), data_for("fft", 30), np.ones(8)

    def stft(signal, **options):
        return wt.tensor(signal).stft(8, center=False, **options)

    plain = spectra_of(x, 8, 2, ones)
    assert_near(stft(x, return_complex=False), np.stack([plain.real, plain.imag], -1))
    assert_near(stft(z, normalized=True), spectra_of(z, 8, 2, ones, np.fft.fft, "ortho"))
    assert_near(stft(x, window=wt.tensor(z[:8])), spectra_of(x, 8, 2, z[:8], np.fft.fft))
    both_sides = stft(x, onesided=False, return_complex=True)
    assert_near(both_sides, spectra_of(x, 8, 2, ones, np.fft.fft))
    aligned = stft(x, win_length=4, align_to_window=True, return_complex=True)
    assert_near(aligned, spectra_of(np.pad(x, 2), 8, 2, ones[:4]))
    assert stft(np.zeros((0, 30)), return_complex=True).shape == (0, 5, 12)


@pytest.mark.parametrize(("size", "hop", "count"), [(8, 2, 9), (8, 3, 2), (7, 7, 3), (9, 1, 1)])
def test_istft_is_the_weighted_mean_of_the_frames(size, hop, count):
    spectra, window = data_for("fft", 2, size // 2 + 1, count), 3 + data_for("rfft", size) / 2
    total, weights = np.zeros((2, size + hop * (count - 1))), np.zeros(size + hop * (count - 1))
    for frame in range(count):
        total[:, frame * hop :][:, :size] += np.fft.irfft(spectra[..., frame], size) * window
        weights[frame * hop :][:size] += window**2
    whole, arguments = total / weights, (wt.tensor(spectra), size, hop, size, wt.tensor(window))
    assert_near(wt.istft(*arguments, center=False), whole)
    assert_near(wt.istft(*arguments), whole[:, size // 2 : -(size // 2)])
    longer = np.pad(whole[:, size // 2 :], ((0, 0), (0, 40)))[:, :40]
    assert_near(wt.istft(*arguments, length=40), longer)


def round_trip(x, window):
    options = {"window": window, "normalized": True, "win_length": 6}
    spectra = wt.stft(x, 8, return_complex=True, **options)
    return wt.istft(spectra, 8, length=x.shape[-1], return_complex=x.dtype.is_complex, **options)


def test_a_round_trip_under_each_transform():
    window = wt.hann_window(6, dtype=wt.float64, requires_grad=True)
    for x in (data_for("rfft", 2, 21), data_for("fft", 2, 21)):
        leaf = wt.tensor(x, requires_grad=True)
        gradient, of_window = wt.autograd.grad(round_trip(leaf, window), (leaf, window), leaf)
        assert_near(gradient, x)
        assert_near(of_window, np.zeros(6))  # The two directions' gradients must cancel.
    x = data_for("rfft", 2, 21)
    for function in (wt.vmap(round_trip, (0, None)), wt.compile(round_trip)):
        assert_near(function(wt.tensor(x), window.detach()), x)


def test_windows_that_leave_a_gap_are_refused():
    with pytest.raises(ValueError, match=r"^istft: the windows leave a gap"):
        wt.istft(wt.ones(5, 3, dtype=wt.complex64), 8, 8, window=wt.hann_window(8)).tolist()


@pytest.mark.parametrize(
    ("function", "reference"),
    [
        (wt.hann_window, np.hanning),
        (wt.hamming_window, np.hamming),
        (wt.blackman_window, np.blackman),
        (wt.bartlett_window, np.bartlett),
        (wt.kaiser_window, lambda length: np.kaiser(length, 12)),
    ],
)
def test_windows(function, reference):
    for length in (0, 1, 2, 7, 400):
        assert_near(function(length, False, dtype=wt.float64), reference(length), 1e-14)
        periodic = reference(length + 1)[:-1] if length > 1 else np.ones(length)
        assert_near(function(length), periodic.astype(np.float32), 1e-6)
    with pytest.raises(TypeError, match="needs a float dtype"):
        function(4, dtype=wt.int64)


def test_a_large_beta_does_not_overflow_kaisers_window():
    expected = np.kaiser(101, 300).astype(np.float32)
    assert_near(wt.kaiser_window(101, False, 300), expected, 1e-6)


SIGNAL, SPECTRA = np.ones(8, np.float32), np.ones((3, 2), np.complex64)


@pytest.mark.parametrize(
    ("name", "x", "options", "kind", "message"),
    [
        ("stft", [1, 2, 3, 4], {}, TypeError, "needs floats or complex numbers"),
        ("stft", [[SIGNAL]], {}, ValueError, "needs a signal or a batch"),
        ("stft", SIGNAL, {"return_complex": None}, ValueError, "a real signal needs"),
        ("stft", SIGNAL, {"hop_length": 0}, ValueError, "hop_length must be at least 1"),
        ("stft", SIGNAL, {"win_length": 5}, ValueError, "win_length must be at most"),
        ("stft", SIGNAL, {"window": SIGNAL}, ValueError, "the window must have shape"),
        ("stft", SIGNAL, {"pad_mode": "edge"}, ValueError, "pad_mode must be one of"),
        ("stft", SIGNAL, {"align_to_window": True}, ValueError, "align_to_window is only"),
        ("stft", SIGNAL[:2], {}, ValueError, "the reflect padding"),
        ("stft", SIGNAL[:3], {"center": False}, ValueError, "a frame of 4 does not fit"),
        ("stft", SIGNAL * 1j, {"onesided": True}, ValueError, "a complex signal or window"),
        ("istft", SPECTRA.real, {}, TypeError, "needs complex spectra"),
        ("istft", SPECTRA[0], {}, ValueError, "needs shape"),
        ("istft", SPECTRA[:2], {}, ValueError, "n_fft=4 needs 3 frequencies"),
        ("istft", SPECTRA, {"hop_length": 5}, ValueError, "hop_length must be at most"),
        ("istft", SPECTRA, {"return_complex": True}, ValueError, "a one-sided spectrum"),
        ("istft", SPECTRA, {"window": SIGNAL[:4] * 1j}, ValueError, "a complex window needs"),
    ],
)
def test_bad_input(name, x, options, kind, message):
    with pytest.raises(kind, match=f"^{name}: {message}"):
        getattr(wt, name)(x, 4, **{"return_complex": name == "stft"} | options)
