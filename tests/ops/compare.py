"""Comparisons of tensors with NumPy. They do not use wt.testing, which has tests of its own."""

from contextlib import contextmanager

import numpy as np

import wgtensor as wt

# Relative and absolute, for operands of order 1.
VALUE_TOLERANCE = 1e-5
GRADIENT_TOLERANCE = 5e-5
SECOND_ORDER_TOLERANCE = 3e-4


def assert_matches(tensor, expected, tolerance=VALUE_TOLERANCE):
    """Check shape, dtype and values. Floats must be float32, and all else just as expected."""
    expected = np.asarray(expected)
    actual = tensor.numpy()
    assert tuple(tensor.shape) == actual.shape == expected.shape
    assert actual.dtype.name == ("float32" if expected.dtype.kind == "f" else expected.dtype.name)
    if expected.dtype.kind == "f":
        # The call that explains a difference takes longer than most of the ops.
        if not np.allclose(actual, expected, tolerance, tolerance, equal_nan=True):
            np.testing.assert_allclose(actual, expected, rtol=tolerance, atol=tolerance)
    elif not np.array_equal(actual, expected):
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


def narrowed(array):
    """References are worked out in double precision, and most tests are of single precision."""
    array = np.asarray(array)
    single = {"float64": np.float32, "complex128": np.complex64}.get(array.dtype.name)
    with np.errstate(over="ignore"):
        return array.astype(single) if single else array


def tensor32(array, dtype=None, requires_grad=False):
    """Like `wt.tensor`, but with floats of 32 bits unless `dtype` is given."""
    return wt.tensor(array if dtype else narrowed(array), dtype, requires_grad=requires_grad)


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


def salvaged(failed):
    """What ran despite an error that has been raised. The failed result would raise it again."""
    return wt.zeros_like(failed).copy_(failed.detach())
