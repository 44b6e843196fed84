"""Exported transforms, solvers and special functions give SciPy's results in the page."""

import numpy as np
import pytest
import scipy.special
from playwright.sync_api import Error

import wgtensor as wt
from tests.browser.support import assert_matches, exported


def test_a_transform_a_solve_eigenvalues_and_a_special_function(page, tmp_path):
    def analyse(a, b):
        spectrum = wt.view_as_real(wt.fft.rfft(b))
        return spectrum, wt.linalg.solve(a, b), wt.linalg.eigh(a)[0], wt.special.gammaln(b * b)

    size, random = 4, np.random.default_rng(0)
    run = exported(page, tmp_path, analyse, wt.eye(size), wt.ones(size))
    noise, b = np.float32(random.normal(size=(size, size))), np.float32(random.normal(size=size))
    a = (noise + noise.T) / 20 + np.eye(size, dtype=np.float32) * 2
    spectrum, logs = np.fft.rfft(b).view(np.float32).reshape(-1, 2), scipy.special.gammaln(b * b)
    assert_matches(run(a, b), [spectrum, np.linalg.solve(a, b), np.linalg.eigvalsh(a), logs])
    with pytest.raises(Error, match="singular"):
        run(np.ones_like(a), b)
