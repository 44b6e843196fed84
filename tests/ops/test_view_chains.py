"""Random chains of views and in-place writes, run in step with NumPy."""

import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st

import wgtensor as wt
from tests.ops.compare import assert_equals, leaf, tensor32
from tests.ops.layouts import swap

SHAPE = (2, 3, 4)
MOST_DIMS = 5

choices = st.integers(0, 59)


def sliced(x, a, b):
    if x.ndim == 0:
        return x[...]
    parts = [slice(1, None), slice(None, -1), slice(None, None, 2), slice(None, None, -1)]
    return x[(slice(None),) * (a % x.ndim) + (parts[b % 4],)]


def selected(x, a, b):
    if 0 in x.shape or x.ndim == 0:
        return x[...]
    axis = a % x.ndim
    return x[(slice(None),) * axis + (b % x.shape[axis], ...)]


def transposed(x, a, b):
    return swap(x, a % x.ndim, b % x.ndim) if x.ndim else x[...]


def unsqueezed(x, a, _):
    return x[(slice(None),) * (a % (x.ndim + 1)) + (None,)] if x.ndim < MOST_DIMS else x[...]


def reshaped(x, a, _):
    """A view where the strides allow one and a copy elsewhere, in both libraries."""
    size = int(np.prod(x.shape))
    rows = [n for n in (1, 2, 3, 4, 6) if size % n == 0]
    return x.reshape(rows[a % len(rows)], size // rows[a % len(rows)])


def diagonal(x, a, _):
    if x.ndim < 2:
        return x[...]
    view = x.diagonal(a % 3 - 1, 0, x.ndim - 1)
    if isinstance(view, np.ndarray):
        view.setflags(write=True)
    return view


def copied(x, *_):
    return x.copy() if isinstance(x, np.ndarray) else x.clone()


def before_the_write(x):
    return x.copy() if isinstance(x, np.ndarray) else x


def fill(x, a, _):
    x[...] = a - 30


def shift(x, a, _):
    x += a - 30


def negate(x, *_):
    x *= -1


def add_own_mirror_image(x, *_):
    x += before_the_write(x[..., ::-1] if x.ndim else x)


def roll_rows(x, *_):
    if x.ndim:
        x[1:] = before_the_write(x[:-1])


def copy_rows_by_index(x, a, b):
    if x.ndim and len(x) > 1:
        x[[a % len(x), (a + 1) % len(x)]] = x[[b % len(x), 0]]


def repeat_first_row(x, *_):
    if x.ndim and len(x):
        x[...] = before_the_write(x[:1])


def add_rows_by_index(x, a, b):
    if x.ndim == 0 or len(x) < 2:
        return
    rows = [a % len(x), b % len(x)]
    if isinstance(x, np.ndarray):
        np.add.at(x, rows, x[:2].copy())
    else:
        x.index_add_(0, rows, x[:2])


def fill_by_mask(x, a, _):
    x[np.arange(np.prod(x.shape, dtype=int)).reshape(x.shape) % 3 == a % 3] = 7


VIEWS = [sliced, selected, transposed, unsqueezed, reshaped, diagonal, copied]
WRITES = [fill, shift, negate, add_own_mirror_image, roll_rows, copy_rows_by_index, fill_by_mask]
WRITES += [repeat_first_row, add_rows_by_index]

programs = st.lists(
    st.tuples(st.sampled_from(VIEWS + WRITES), st.integers(1, 3), choices, choices),
    min_size=4,
    max_size=12,
)


def run(program, base):
    """Each step takes one of the latest tensors. Returns all that were made."""
    made = [base]
    for step, age, a, b in program:
        result = step(made[-min(age, len(made))], a, b)
        if step in VIEWS:
            made.append(result)
    return made


def start():
    return np.arange(np.prod(SHAPE), dtype=float).reshape(SHAPE)


@settings(max_examples=200)
@given(programs)
def test_every_view_sees_every_write(program):
    for tensor, array in zip(run(program, tensor32(start())), run(program, start()), strict=True):
        assert_equals(tensor, array)


def loss_weights(array):
    return (np.arange(array.size) * 3 % 7 - 2.5).reshape(array.shape)


@settings(max_examples=100)
@given(programs)
def test_gradient(program):
    """Every step is affine, so a step of 1 in each element gives the exact gradient."""

    def loss(base):
        return sum((array * loss_weights(array)).sum() for array in run(program, base))

    steps = np.eye(np.prod(SHAPE)).reshape(-1, *SHAPE)
    expected = np.reshape([loss(start() + step) for step in steps], SHAPE) - loss(start())
    x = leaf(start())
    pairs = zip(run(program, x.clone()), run(program, start()))
    sum((tensor * tensor32(loss_weights(array))).sum() for tensor, array in pairs).backward()
    assert_equals(x.grad, expected)


@settings(max_examples=100)
@given(programs, st.integers(0, 3))
def test_under_vmap(program, axis):
    entries = [start(), 100 - start()]
    batch = tensor32(np.stack(entries, axis))
    made = wt.vmap(lambda x: tuple(run(program, x.clone())), axis)(batch)
    for tensor, *arrays in zip(made, *(run(program, entry) for entry in entries), strict=True):
        assert_equals(tensor, np.stack(arrays))
