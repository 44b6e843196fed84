import numpy as np
import pytest
from numpy import inf, nan

import wgtensor as wt
from wgtensor.testing import assert_close


def test_default_tolerances():
    x = wt.tensor([0.0, 1000.0])
    assert_close(x, [9e-6, 1000.001])
    for expected in ([2e-5, 1000.0], [0.0, 1000.002]):
        with pytest.raises(AssertionError, match="1 of 2 elements"):
            assert_close(x, expected)


def test_relative_tolerance_scales_with_expected():
    assert_close(wt.tensor(1.0), 2.0, rtol=0.5, atol=0)
    with pytest.raises(AssertionError):
        assert_close(wt.tensor(2.0), 1.0, rtol=0.5, atol=0)


def test_integers_are_exact_by_default():
    with pytest.raises(AssertionError, match=f"{2**30}, expected {2**30 + 1}"):
        assert_close(wt.tensor(2**30), 2**30 + 1)
    assert_close(wt.tensor(2**30), 2**30 + 1, rtol=0, atol=1)


def test_report_names_the_worst_element_that_is_out_of_tolerance():
    actual, expected = wt.tensor([[1e9, 1], [2, 3]]), np.array([[1e9 + 100, 1.5], [9, 3]])
    with pytest.raises(AssertionError, match=r"^step 3: 2 of 4 .* \(1, 0\): 2.0, expected 9.0"):
        assert_close(actual, expected, msg="step 3")


def test_nan_and_infinity():
    assert_close(wt.tensor([inf, -inf, nan]), [inf, -inf, nan], equal_nan=True)
    for actual, expected in [(nan, nan), (inf, -inf), (1.0, inf), (nan, 1.0)]:
        with pytest.raises(AssertionError):
            assert_close(wt.tensor(actual), expected)


def test_shapes_do_not_broadcast():
    with pytest.raises(AssertionError, match=r"shape is \(1,\), expected \(\)"):
        assert_close(wt.ones(1), 1.0)
    assert_close(wt.ones(0, 2), np.ones((0, 2)))


def test_dtype_check():
    with pytest.raises(AssertionError, match="dtype is float32, expected int64"):
        assert_close(wt.ones(2), [1, 1])
    assert_close(wt.ones(2), [1, 1], check_dtype=False)


@pytest.mark.parametrize(("number", "dtype"), [(1.0, wt.float64), (1j, wt.complex128)], ids=str)
def test_double_precision_has_tight_tolerances(number, dtype):
    x = wt.tensor([0, 1000 * number], dtype)
    for form in (list, np.array, lambda values: wt.tensor(values, dtype)):
        assert_close(x, form([9e-8 * number, 1000.00009 * number]))
        with pytest.raises(AssertionError, match=r"2 of 2 .*rtol=1e-07, atol=1e-07"):
            assert_close(x, form([2e-7 * number, 1000.0002 * number]))


@pytest.mark.parametrize("number", [1.0, 1j])
def test_a_reference_on_the_host_may_be_wider_but_a_tensor_may_not(number):
    x, reference = wt.tensor([number]), np.array([1.000005 * number])
    for actual in (x, x.numpy(), x.tolist()):
        assert_close(actual, reference)
        assert_close(reference, actual)
    for actual in (x, x.numpy()):
        with pytest.raises(AssertionError, match="the dtype is"):
            assert_close(actual, wt.tensor(reference))


def test_complex_numbers():
    with pytest.raises(AssertionError, match=r"\(1\+2j\), expected \(1-2j\)"):
        assert_close(wt.tensor(1 + 2j), 1 - 2j)
    with pytest.raises(AssertionError, match="complex64, expected float64"):
        assert_close(wt.tensor([1 + 0j]), np.ones(1))
    with pytest.raises(AssertionError, match="differ"):
        assert_close(wt.ones(1), [1 + 1j], check_dtype=False)


def test_containers():
    actual = {"weights": [wt.ones(2, requires_grad=True), wt.zeros(())], "step": 3}
    assert_close(actual, {"step": 3, "weights": (np.ones(2), 0.0)})
    with pytest.raises(AssertionError, match=r"\['weights'\]\[1\]: 1 of 1"):
        assert_close(actual, {"step": 3, "weights": (np.ones(2), 1.0)})
    for expected in ({"step": 3}, {"step": 3, "weights": [np.ones(2)]}):
        with pytest.raises(AssertionError, match="items"):
            assert_close(actual, expected)


def test_bad_arguments():
    with pytest.raises(ValueError, match=r"assert_close.*both"):
        assert_close(1.0, 1.0, rtol=0.1)
    with pytest.raises(ValueError, match="0 or more"):
        assert_close(1.0, 1.0, rtol=-1, atol=0)
    with pytest.raises(TypeError, match=r"assert_close.*NoneType"):
        assert_close(None, wt.ones(1))
