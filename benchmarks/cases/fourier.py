"""Fourier transforms beside NumPy's: how their time grows with the length, and short ones."""

import functools

import numpy as np

import wgtensor as wt
from benchmarks import libraries
from benchmarks.cases.common import floats
from benchmarks.harness import Case, Contender, Ratio
from benchmarks.libraries import WGTENSOR

NUMPY = "NumPy"
TENFOLD_AT_MOST = 15

# A length, and one of its kind that is ten times as long. A power of two gains a factor of 5.
LENGTHS = {
    "power_of_two": (2**16, 10 * 2**16),
    "smooth": (63_000, 630_000),
    "prime": (20_011, 200_117),
}


def _signal(*shape):
    return floats(0, *shape) + 1j * floats(1, *shape)


def _pair(suffix, name, array):
    """wgtensor and NumPy, each calling its function of that name."""
    in_numpy = getattr(np.fft, name)
    expected = [in_numpy(array.astype(np.result_type(array, np.float64)))]

    def on_device():
        x, transform = wt.tensor(array), getattr(wt.fft, name)
        return libraries.wgtensor.contender(lambda: (transform(x),), expected)

    def on_host():
        return Contender(lambda: [in_numpy(array)], lambda: None, list, expected)

    return {WGTENSOR + suffix: on_device, NUMPY + suffix: on_host}


def _case(title, pairs, ratios):
    contenders = {}
    for suffix, (name, array) in pairs.items():
        contenders |= _pair(suffix, name, array)
    return Case(title, contenders, [*ratios, *[Ratio(WGTENSOR + x, NUMPY + x) for x in pairs]])


def _tenfold(short, long):
    return _case(
        f"fft of {short:,} and of {long:,} complex64",
        {"": ("fft", _signal(short)), ", 10x": ("fft", _signal(long))},
        [Ratio(f"{WGTENSOR}, 10x", WGTENSOR, TENFOLD_AT_MOST), Ratio(f"{NUMPY}, 10x", NUMPY)],
    )


def fft_batch():
    x = _signal(4096, 256)
    return _case(
        "4,096 FFTs of 256: complex64, real, and complex128",
        {"": ("fft", x), ", real": ("rfft", x.real.copy()), ", double": ("fft", x.astype(complex))},
        [Ratio(f"{WGTENSOR}, real", WGTENSOR), Ratio(f"{WGTENSOR}, double", WGTENSOR)],
    )


CASES = {f"fft_{kind}": functools.partial(_tenfold, *sizes) for kind, sizes in LENGTHS.items()}
CASES["fft_batch"] = fft_batch
