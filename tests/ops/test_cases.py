"""Small inputs that have broken other tensor libraries, each with its right result."""

from itertools import permutations

import numpy as np
import pytest
from numpy import inf, nan

import wgtensor as wt
from tests.ops.compare import assert_equals, assert_matches, floats, leaf

pytestmark = pytest.mark.kernel

ids = wt.tensor

READS = {
    "subscript": lambda x, i: x[i],
    "index_select": lambda x, i: x.index_select(0, i),
    "gather": lambda x, i: x.gather(0, i),
    "take": wt.take,
    "take_along_dim": lambda x, i: x.take_along_dim(i, 0),
}


def assigned(x, i, values):
    out = x.clone()
    out[i] = values
    return out


WRITES = {
    "subscript": assigned,
    "scatter": lambda x, i, values: x.scatter(0, i, values),
    "index_copy": lambda x, i, values: x.index_copy(0, i, values),
    "index_put": lambda x, i, values: x.index_put((i,), values),
    "put": wt.put,
}

each_read = pytest.mark.parametrize("read", READS.values(), ids=READS)
each_write = pytest.mark.parametrize("write", WRITES.values(), ids=WRITES)
each_order = pytest.mark.parametrize("ordered", [False, True], ids=["unsorted", "sorted"])


@each_read
def test_repeated_reads_add_their_gradients(read):
    x = leaf([5, 6, 7])
    out = read(x, ids([2, 0, 2, 2]))
    out.backward(floats([1, 2, 3, 4]))
    assert_equals(out, [7, 5, 7, 7])
    assert_equals(x.grad, [2, 0, 8])


@each_write
def test_only_the_last_write_gets_gradient(write):
    base, values = leaf([9, 9, 9]), leaf([4, 5, 6])
    out = write(base, ids([1, 1, 2]), values)
    out.backward(floats([1, 10, 100]))
    assert_equals(out, [9, 5, 6])
    assert_equals(values.grad, [0, 10, 100])
    assert_equals(base.grad, [1, 0, 0])


@pytest.mark.parametrize(
    "write",
    [assigned, WRITES["index_put"], lambda x, i, value: x.index_fill(0, i, value)],
    ids=["subscript", "index_put", "index_fill"],
)
def test_value_written_three_times_to_one_element_counts_once(write):
    value = leaf(7)
    write(wt.zeros(3), ids([1, 1, 1]), value).backward(floats([1, 10, 100]))
    assert_equals(value.grad, 10)


@each_write
def test_last_write_wins_even_when_it_is_zero(write):
    assert_equals(write(floats([3, 3, 3]), ids([2, 2]), floats([8, 0])), [3, 3, 0])


def test_scatter_add_with_an_index_shorter_than_the_source():
    source = leaf([4, 5, 6])
    out = wt.zeros(3).scatter_add(0, ids([2, 0]), source)
    out.backward(floats([1, 10, 100]))
    assert_equals(out, [5, 0, 4])
    assert_equals(source.grad, [100, 1, 0])


PRODUCTS = {
    "unsorted": lambda x, i, n: wt.segment_prod(x, i, n),
    "sorted": lambda x, i, n: wt.segment_prod(x, i, n, indices_are_sorted=True),
    "lengths": lambda x, i, n: wt.segment_reduce(x, "prod", lengths=wt.bincount(i)),
    "scatter_reduce": lambda x, i, n: wt.ones(n).scatter_reduce(0, i, x, "prod"),
    "index_reduce": lambda x, i, n: wt.ones(n).index_reduce(0, i, x, "prod"),
    "scatter": lambda x, i, n: wt.ones(n).scatter(0, i, x, reduce="multiply"),
}
WHOLE_PRODUCTS = {
    **{
        name: lambda x, product=product: product(x, ids([0] * len(x)), 1)[0]
        for name, product in PRODUCTS.items()
    },
    "prod": wt.prod,
    "cumprod": lambda x: x.cumprod(0)[-1],
}
each_whole_product = pytest.mark.parametrize("product", WHOLE_PRODUCTS.values(), ids=WHOLE_PRODUCTS)


@pytest.mark.parametrize("product", PRODUCTS.values(), ids=PRODUCTS)
def test_products_with_one_zero_two_zeros_and_none(product):
    x = leaf([4, 0, 5, 0, 7, 0, 2, 3])
    out = product(x, ids([0, 0, 0, 1, 1, 1, 2, 2]), 3)
    out.sum().backward()
    assert_equals(out, [0, 0, 6])
    assert_equals(x.grad, [0, 20, 0, 0, 0, 0, 3, 2])


@each_whole_product
def test_gradient_of_a_product_that_underflows(product):
    x = leaf([1e-30, 1e-30])
    product(x).backward()
    assert_equals(x.grad, [1e-30, 1e-30])


@each_whole_product
def test_hessian_of_a_product_at_a_zero(product):
    x = leaf([0, 3, 5])
    (gradient,) = wt.autograd.grad(product(x), x, create_graph=True)
    rows = [wt.autograd.grad(entry, x, retain_graph=True)[0] for entry in gradient]
    assert_equals(wt.stack(rows), [[0, 5, 3], [5, 0, 0], [3, 0, 0]])


@each_order
def test_tied_maxima_share_a_negative_gradient(ordered):
    x = leaf([5, 2, 5, 5])
    wt.segment_max(x, ids([0, 0, 0, 0]), 1, ordered).backward(floats([-6]))
    assert_matches(x.grad, [-2.0, 0, -2, -2], tolerance=1e-6)


@pytest.mark.parametrize("name", ["scatter_reduce", "index_reduce"])
def test_excluded_base_that_ties_with_the_maximum_gets_nothing(name):
    base, source = leaf([0]), leaf([0, -3])
    getattr(base, name)(0, ids([0, 0]), source, "amax", include_self=False).sum().backward()
    assert_equals(source.grad, [1, 0])
    assert_equals(base.grad, [0])


@each_order
def test_negative_values_and_an_empty_segment(ordered):
    arguments = floats([-4, -2, -7]), ids([0, 0, 2]), None, ordered
    assert_equals(wt.segment_sum(*arguments), [-6, 0, -7])
    assert_equals(wt.segment_prod(*arguments), [8, 1, -7])
    assert_equals(wt.segment_mean(*arguments), [-3, 0, -7])
    assert_equals(wt.segment_max(*arguments), [-2, -inf, -7])


@each_order
def test_negative_id_is_padding(ordered):
    x = leaf([3, 4, 5])
    out = wt.segment_sum(x, ids([0, -1, 0]), 2, ordered)
    out.sum().backward()
    assert_equals(out, [8, 0])
    assert_equals(x.grad, [1, 0, 1])


@each_order
def test_nan_wins_max_and_min_in_every_order(ordered):
    x = floats(list(permutations([2, 6, nan]))).flatten()
    segments = ids(np.repeat(np.arange(6), 3))
    assert_equals(wt.segment_max(x, segments, 6, ordered), [nan] * 6)
    assert_equals(wt.segment_min(x, segments, 6, ordered), [nan] * 6)


@each_order
def test_logsumexp_of_infinite_empty_and_large_segments(ordered):
    out = wt.segment_logsumexp(floats([-inf, -inf, 500, 500]), ids([0, 0, 2, 2]), 3, ordered)
    assert_matches(out, [-inf, -inf, 500 + np.log(2)], tolerance=2e-7)


def test_masks_select_and_never_multiply():
    x, first_two = floats([-inf, nan, inf, 2]), wt.tensor([True, True, False, False])
    assert_equals(x.masked_fill(first_two, 7), [7, 7, inf, 2])
    assert_equals(wt.where(first_two, 7, x), [7, 7, inf, 2])
    assert_equals(assigned(x, first_two, 7), [7, 7, inf, 2])


@each_read
def test_reads_ignore_the_elements_beside_them(read):
    assert_equals(read(floats([inf, 3, nan]), ids([1, 1])), [3, 3])


def test_tanh_pow_and_remainder_where_drivers_go_wrong():
    np.testing.assert_allclose(floats([-200, 45, 95, 1e-6]).tanh().numpy(), [-1, 1, 1, 1e-6], 1e-6)
    for make in (floats, wt.tensor, lambda values: wt.tensor(values, wt.int32)):
        assert_equals(make([-3, -2, 0]) ** make([2, 3, 0]), [9, -8, 1])
        assert_equals(make([-1, -7, 9]) % 5, [4, 3, 4])


def test_write_through_a_transpose_reaches_the_base():
    base = floats([[1, 2, 3], [4, 5, 6]])
    base.T[[0, 2], [1, 0]] = 0
    assert_equals(base, [[1, 2, 0], [0, 5, 6]])


def test_masked_select_follows_logical_order():
    transposed = floats([[1, 2, 3], [4, 5, 6]]).T
    assert_equals(transposed.masked_select(wt.ones(3, 2, dtype=wt.bool)), [1, 4, 2, 5, 3, 6])


def test_overlapping_right_hand_side_is_read_before_the_write():
    x = floats([[1, 2, 3, 4]])
    x[:, 1:] += x[:, :-1]
    assert_equals(x, [[1, 3, 5, 7]])


@pytest.mark.parametrize("position", [3, -4, 2**32 + 1])
@pytest.mark.parametrize("form", [int, lambda i: [i], lambda i: np.array([i])])
def test_read_out_of_range_is_an_error_and_the_next_op_works(position, form):
    x = floats([10, 20, 30])
    with pytest.raises(IndexError, match=str(position)):
        x[form(position)]
    assert_equals(x + 1, [11, 21, 31])


@pytest.mark.parametrize(
    "select",
    [
        lambda x: x[[]],
        lambda x: x[wt.zeros(3, dtype=wt.bool)],
        lambda x: x.index_select(0, wt.zeros(0, dtype=wt.long)),
        lambda x: x[2:2],
    ],
    ids=["list", "mask", "index_select", "slice"],
)
def test_no_rows_selected(select):
    x = leaf(np.ones((3, 2)))
    out = select(x)
    out.sum().backward()
    assert out.shape == (0, 2)
    assert_equals(x.grad, np.zeros((3, 2)))


def test_vmap_of_index_select_with_0d_indices():
    select = wt.vmap(lambda row, i: row.index_select(0, i))
    assert_equals(select(floats([[1, 2, 3], [4, 5, 6]]), ids([2, 0])), [[3], [4]])


def test_vmap_of_index_add_into_new_zeros():
    add = wt.vmap(lambda row: wt.zeros(2).index_add_(0, ids([0, 1, 1]), row))
    assert_equals(add(floats([[1, 2, 3], [4, 5, 6]])), [[1, 5], [4, 11]])


def test_scatter_add_of_200003_ones_into_one_slot():
    count = 200_003
    out = wt.zeros(1).scatter_add(0, wt.zeros(count, dtype=wt.long), wt.ones(count))
    assert_equals(out, [count])


def test_elementwise_op_past_the_largest_one_dimensional_grid():
    out = (wt.zeros(16_777_259) + 1).numpy()
    assert out.shape == (16_777_259,)
    assert (out == 1).all()


def test_integers_never_pass_through_a_float():
    count = wt.arange(2**24 + 2)
    assert count[2**24 + 1].item() == 16_777_217
    assert count[ids([2**24 + 1])].tolist() == [16_777_217]
