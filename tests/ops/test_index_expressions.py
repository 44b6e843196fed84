"""Random index expressions, read and written, against NumPy."""

import math

import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st

import wgtensor as wt
from tests.ops.compare import assert_equals, leaf
from tests.ops.table.indexing import assign

shapes = st.lists(st.sampled_from([0, 1, 2, 2, 3, 3, 4, 4]), max_size=4).map(tuple)
bounds = st.none() | st.integers(-5, 5)
slices = st.builds(slice, bounds, bounds, st.sampled_from([None, 1, 2, 3, -1, -2]))
generators = st.integers(0, 2**16).map(np.random.default_rng)


def broadcastable_to(draw, shape):
    kept = shape[draw(st.integers(0, len(shape))) :]
    return tuple(draw(st.sampled_from([size, size, 1])) for size in kept)


@st.composite
def expressions(draw):
    """A shape and an index into it on which NumPy and PyTorch agree.

    They differ on an int beside an index array, so an expression has one or the other.
    """
    shape, rng = draw(shapes), draw(generators)
    kinds = draw(st.sampled_from([("int",), ("array", "array"), ("mask",), ("mask", "array")]))
    # Next to a mask, an index array must broadcast with any count of true elements.
    common = (1,) if "mask" in kinds else tuple(draw(st.lists(st.integers(0, 3), max_size=2)))
    parts, axis = [], 0
    while axis < len(shape):
        size, kind, covered = shape[axis], draw(st.sampled_from([*kinds, "slice"])), 1
        if kind == "int" and size:
            parts.append(draw(st.integers(-size, size - 1)))
        elif kind == "array" and size:
            parts.append(rng.integers(-size, size, broadcastable_to(draw, common) or (1,)))
        elif kind == "mask":
            covered = draw(st.integers(1, len(shape) - axis))
            parts.append(rng.random(shape[axis : axis + covered]) < 0.6)
            kinds = kinds[1:]
        else:
            parts.append(draw(slices))
        axis += covered
    start = draw(st.integers(0, len(parts)))
    match draw(st.sampled_from(["whole", "shorter", "ellipsis"])):
        case "shorter":
            del parts[start:]
        case "ellipsis" if start < len(parts):
            parts[start : draw(st.integers(start + 1, len(parts)))] = [...]
    for _ in range(draw(st.integers(0, 2))):
        parts.insert(draw(st.integers(0, len(parts))), None)
    return shape, tuple(parts)


def as_tensor(array):
    return wt.tensor(array)


def as_computed_tensor(array):
    return ~wt.tensor(~array)


def as_list(array):
    return array.tolist() if array.size else array


spellings = st.sampled_from([np.asarray, as_tensor, as_computed_tensor, as_list])


def spelled(key, spell):
    return tuple(spell(part) if isinstance(part, np.ndarray) else part for part in key)


def numbered(shape, start=0):
    return np.arange(start, start + math.prod(shape)).reshape(shape)


def weights(shape):
    return np.asarray((numbered(shape) * 5 % 11 - 4.5), np.float32)


def sums_by_position(positions, values, shape):
    return np.bincount(np.ravel(positions), np.ravel(values), math.prod(shape)).reshape(shape)


@settings(max_examples=250)
@given(expressions(), spellings)
def test_read(expression, spell):
    shape, key = expression
    expected = numbered(shape)[key]
    x, upstream = leaf(numbered(shape)), weights(expected.shape)
    out = x[spelled(key, spell)]
    assert_equals(out, expected)
    out.backward(wt.tensor(upstream))
    assert_equals(x.grad, sums_by_position(expected, upstream, shape))


@settings(max_examples=250)
@given(expressions(), spellings, st.data())
def test_write(expression, spell, data):
    shape, key = expression
    value_shape = broadcastable_to(data.draw, numbered(shape)[key].shape)
    # Each element holds its own number, so the result says where its gradient belongs.
    size = math.prod(shape)
    expected = assign(numbered(shape), key, numbered(value_shape, size))
    base, value, upstream = leaf(numbered(shape)), leaf(numbered(value_shape, size)), weights(shape)
    out = base.clone()
    out[spelled(key, spell)] = value
    assert_equals(out, expected)
    out.backward(wt.tensor(upstream))
    sums = sums_by_position(expected, upstream, (size + math.prod(value_shape),))
    assert_equals(base.grad, sums[:size].reshape(shape))
    assert_equals(value.grad, sums[size:].reshape(value_shape))


@settings(max_examples=100)
@given(expressions(), spellings)
def test_augmented_write_of_a_scalar(expression, spell):
    shape, key = expression
    expected = numbered(shape, 2**24)
    x = wt.tensor(expected)
    expected[key] += 1
    x[spelled(key, spell)] += 1
    assert_equals(x, expected)


@settings(max_examples=100)
@given(expressions(), st.integers(0, 4))
def test_read_under_vmap(expression, axis):
    shape, key = expression
    entries = numbered((3, *shape))
    axis %= len(shape) + 1
    out = wt.vmap(lambda x: x[key], axis)(wt.tensor(np.moveaxis(entries, 0, axis)))
    assert_equals(out, np.stack([entries[i, ...][key] for i in range(3)]))
