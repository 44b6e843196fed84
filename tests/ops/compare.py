"""Comparisons of tensors with NumPy. They do not use wt.testing, which has tests of its own."""

from contextlib import contextmanager

import numpy as np

import wgtensor as wt

# Relative and absolute, for operands of order 1.
VALUE_TOLERANCE = 1e-5
GRADIENT_TOLERANCE = 5e-5
SECOND_ORDER_TOLERANCE = 3e-4

_DTYPE_OF_KIND = {"f": np.float32, "i": np.int32, "u": np.int32, "b": np.bool_}


def assert_matches(tensor, expected, tolerance=VALUE_TOLERANCE):
    """Check shape, dtype and values. Integers and booleans must be equal."""
    expected = np.asarray(expected)
    actual = tensor.numpy()
    assert tuple(tensor.shape) == actual.shape == expected.shape
    assert actual.dtype == _DTYPE_OF_KIND[expected.dtype.kind]
    if expected.dtype.kind == "f":
        np.testing.assert_allclose(actual, expected, rtol=tolerance, atol=tolerance)
    else:
        np.testing.assert_array_equal(actual, expected)


def assert_all_match(tensors, expected, tolerance=VALUE_TOLERANCE):
    assert len(tensors) == len(expected)
    for tensor, array in zip(tensors, expected):
        assert_matches(tensor, array, tolerance)


def assert_equals(tensor, expected):
    """Check shape and exact values, after rounding `expected` to the tensor's dtype."""
    actual = tensor.numpy()
    expected = np.asarray(expected, np.float32 if actual.dtype == np.float32 else None)
    assert actual.shape == expected.shape
    np.testing.assert_array_equal(actual, expected)


def bits(tensor):
    return tensor.numpy().tobytes()


def floats(values, requires_grad=False):
    return wt.tensor(np.asarray(values, np.float32), requires_grad=requires_grad)


def leaf(values):
    return floats(values, requires_grad=True)


def on_device(values):
    """A tensor whose values the host does not know, so indices in it are checked on the device."""
    return ~wt.tensor(~np.asarray(values))


@contextmanager
def noting(*context):
    """Say which of a test's many inputs failed."""
    try:
        yield
    except BaseException as failure:
        failure.add_note(" ".join(getattr(part, "__name__", None) or str(part) for part in context))
        raise
