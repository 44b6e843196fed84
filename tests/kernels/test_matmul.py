"""Every variant of the matrix product, around its tile sizes. Whole numbers make it exact."""

import itertools

import numpy as np
import pytest

import wgtensor as wt
from tests.gpu.support import assert_equal, whole_numbers
from wgtensor.cells.base import wrap
from wgtensor.core.primitive import bind
from wgtensor.gpu import device
from wgtensor.kernels import matmul, matmul_hardware, tuning
from wgtensor.primitives.matmul import MatMul

pytestmark = pytest.mark.kernel

LAYOUTS = {
    "rows": wt.tensor,
    "columns": lambda data: wt.tensor(data.swapaxes(-1, -2)).transpose(-1, -2),
    "unaligned": lambda data: wt.tensor(np.append(np.float32(np.nan), data))[1:].view(data.shape),
    "reversed": lambda data: wt.tensor(data[..., ::-1, ::-1])[..., ::-1, ::-1],
}
# One layout for each way in which the shader loads an operand.
LAYOUT_PAIRS = list(itertools.product(["rows", "columns", "unaligned"], repeat=2))


def check(m, k, n, left="rows", right="rows", batch=()):
    a, b = whole_numbers(*batch, m, k), whole_numbers(*batch, k, n, seed=1)
    assert_equal(LAYOUTS[left](a) @ LAYOUTS[right](b), a @ b, (batch, m, k, n))


def deep_enough(m, n):
    """A depth, in whole vectors, at which the product gets the large tile."""
    return -(-tuning.SMALL_MATMUL // (4 * m * n)) * 4


@pytest.mark.parametrize(("left", "right"), LAYOUT_PAIRS)
def test_small_tile_in_each_layout(left, right):
    for m, k, n in [(4, 4, 4), (8, 12, 4), (12, 8, 20)]:
        check(m, k, n, left, right)
    check(8, 8, 12, left, right, batch=(3,))


@pytest.mark.parametrize(("left", "right"), LAYOUT_PAIRS)
def test_large_tile_in_each_layout(left, right):
    for m, n in itertools.product((60, 64, 68), repeat=2):
        check(m, deep_enough(m, n), n, left, right)
    check(20, deep_enough(20, 132), 132, left, right, batch=(2,))


def test_small_tile_edges():
    for m, k, n in itertools.product((1, 3, 4, 5), repeat=3):
        check(m, k, n, "unaligned", "reversed")


def test_large_tile_edges():
    edges = [matmul_hardware.TILE + step for step in (-1, 0, 1)]
    for m, n in itertools.product([15, 16, 17, *edges], [57, *edges]):
        check(m, deep_enough(m, n) + m % 3, n, "unaligned", "reversed")


@pytest.mark.parametrize(
    "shapes",
    [
        pytest.param([(113, 9), (127, 15), (128, 17), (129, 55)], id="tall"),
        pytest.param([(9, 5), (17, 7), (111, 9), (112, 55)], id="neither tall nor wide"),
        pytest.param([(1, 63), (7, 65), (8, 129)], id="a few rows"),
        pytest.param([(127, 1), (128, 3), (129, 3)], id="a few columns"),
    ],
)
def test_tiles_for_skinny_products(shapes):
    for m, n in shapes:
        check(m, deep_enough(m, n), n, "unaligned", "unaligned")


def test_size_at_which_the_tile_grows():
    for step in (-4, 0, 4):
        check(64, deep_enough(64, 64) + step, 64)


@pytest.mark.parametrize("step", [-4, -1, 0, 1, 4])
def test_depth_at_which_the_sum_is_split(step):
    layout = "unaligned" if step % 4 else "rows"
    for depth in (16, matmul.SHORT_DEPTH, 2 * matmul.SHORT_DEPTH):
        check(4, depth + step, 8, layout, layout)
    check(matmul.SMALL_OUTPUT // 128 + 1, tuning.MATMUL_DEPTH + step, 128, layout, layout)


def test_output_size_at_which_the_split_changes():
    for step in (-1, 0, 1):
        check(matmul.SMALL_OUTPUT // 128 + step, matmul.SHORT_DEPTH + 4, 128)


def test_depth_past_the_loop_cap():
    check(3, 140_003, 2, "unaligned", "unaligned")


def test_product_with_too_many_partial_sums_is_halved(monkeypatch):
    monkeypatch.setattr(matmul, "MAX_PARTIALS", 100)
    check(5, 8 * matmul.SHORT_DEPTH + 1, 7, "unaligned", "unaligned", batch=(2,))


def test_batches_that_broadcast():
    a, b = whole_numbers(2, 1, 5, 3), whole_numbers(3, 3, 7)
    assert_equal(wt.tensor(a) @ wt.tensor(b), a @ b)


@pytest.mark.parametrize("dtype", [np.int32, np.int64])
def test_integers_past_the_precision_of_floats(dtype):
    a = (whole_numbers(17, 5) * 4001).astype(dtype)
    assert_equal(wt.tensor(a) @ wt.tensor(a.T), a @ a.T)


@pytest.mark.parametrize(("m", "k", "n"), [(3, 40, 5), (20, 8, 24), (17, 300, 18)])
def test_expressions_before_and_after_a_product(m, k, n):
    def layer(x, ids, weight, bias):
        return ((x[ids] @ -weight).flatten() * 2 + bias).relu() > 4, (x @ weight).half() + 1

    x, ids = whole_numbers(7, k), np.arange(m) % 7
    weight, bias = whole_numbers(k, n), whole_numbers(m * n)
    found = wt.compile(layer)(*map(wt.tensor, (x, ids, weight, bias)))
    assert_equal(found[0], (x[ids] @ -weight).ravel() * 2 + bias > 4)
    assert_equal(found[1], x @ weight + 1)


def test_enough_tiles_for_the_largest():
    rows = matmul_hardware.FEW_TILES * matmul_hardware.TILE
    check(rows + 1, 17, 67, "unaligned", "unaligned")
    check(rows + 4, 20, 68, "rows", "rows")
    check(rows + 4, 20, 68, "columns", "columns")


def test_an_epilogue_ends_at_a_reshape_that_is_no_view_and_at_the_binding_limit():
    def layer(x, weight, bias, *terms):
        return (x @ weight + bias).flatten() * 2, sum(terms, -(x @ -weight))

    x, weight, bias = whole_numbers(5, 3), whole_numbers(3, 4), whole_numbers(4)
    terms = whole_numbers(min(device.get().max_bindings, 10), 5, 4)
    found = wt.compile(layer)(*map(wt.tensor, (x, weight, bias, *terms)))
    assert_equal(found[0], (x @ weight + bias).ravel() * 2)
    assert_equal(found[1], x @ weight + terms.sum(0))


@pytest.mark.parametrize("layout", ["rows", "columns"])
def test_a_matrix_times_a_vector_on_either_side(layout):
    for k, n in [(20, 8), (896, 36), (1100, 520)]:
        check(1, k, n, "rows", layout)
        check(n, k, 1, layout, "rows")
    check(1, 132, 128, "rows", layout, batch=(3,))
    check(128, 132, 1, layout, "rows", batch=(3,))


@pytest.mark.parametrize(
    ("dtype", "m", "k", "n"),
    [("float16", 1, 900, 20), ("float32", 17, 33, 19), ("int8", 20, 300, 24)],
)
def test_int8_weights_are_read_as_they_lie(dtype, m, k, n):
    a = (whole_numbers(m, k) * 42).astype(dtype)
    weight = np.random.default_rng(0).integers(-128, 128, (n, k), np.int8)

    def layer(a, weight):
        return wrap(bind(MatMul(widens=True), a._value(), weight.t()._value())) + 1

    assert_equal(wt.compile(layer)(wt.tensor(a), wt.tensor(weight)), a.astype(int) @ weight.T + 1)


def test_every_half_reaches_a_skinny_product_exactly():
    halves = np.arange(2**16, dtype=np.uint16).view(np.float16)
    found = wt.tensor(halves[:, None]) @ wt.ones(1, 1, dtype=wt.float16)
    assert_equal(found, halves[:, None])
