"""The spectral solver agrees with the harmonic oscillator's exact solutions."""

import re

import pytest

import schrodinger


@pytest.mark.slow
def test_levels_waves_and_the_fitted_frequency(capsys, tmp_path):
    schrodinger.main(["--points", "64", "--steps", "200", "--plot", str(tmp_path / "p.png")])
    output = capsys.readouterr().out
    levels, at_once, stepped, probability = map(float, re.findall(r" by (\S+)", output))
    assert max(levels, at_once, probability) < 1e-12
    assert stepped < (schrodinger.DURATION / 200) ** 2
    frequency, uncertainty = map(float, re.search(r"frequency (\S+) \+- (\S+);", output).groups())
    assert abs(frequency - schrodinger.TRUE_FREQUENCY) < 4 * uncertainty < 0.01
    assert (tmp_path / "p.png").exists()
