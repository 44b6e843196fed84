"""vmap's arguments, writes in place under it, and its errors. The op table covers each op."""

from collections import namedtuple

import numpy as np
import pytest

import wgtensor as wt
from tests.ops.compare import assert_equals, floats, leaf, on_device, salvaged

CUBE = np.arange(24, dtype=np.float32).reshape(2, 3, 4)
ROWS = np.array([[1.0, 2, 3], [4, 5, 6]])


@pytest.mark.parametrize("in_dim", [0, 1, 2, -1])
@pytest.mark.parametrize("out_dim", [0, 1, 2, -1, -3])
def test_in_dims_and_out_dims(in_dim, out_dim):
    out = wt.vmap(lambda x: x * 2, in_dim, out_dim)(wt.tensor(CUBE))
    assert_equals(out, np.moveaxis(CUBE * 2, in_dim, out_dim))


def test_function_sees_one_entry_and_runs_once():
    seen = []

    def look(x):
        seen.append((x.shape, x.ndim, len(x), x.numel(), x.dtype))
        return x

    wt.vmap(look, 1)(wt.tensor(CUBE))
    assert seen == [((2, 4), 2, 2, 8, wt.float32)]


def test_nested_containers_in_and_out():
    Pair = namedtuple("Pair", "low high")

    def function(params, pair, label, *, scale):
        total = params["w"] * params["rest"][0] * scale
        return {label: Pair(total + pair.low, [pair.high])}

    mapped = wt.vmap(function, ({"w": 0, "rest": None}, 1, None), {"out": Pair(0, 1)})
    pair = Pair(floats(ROWS.T), floats(-ROWS.T))
    out = mapped({"w": floats(ROWS), "rest": [floats(10)]}, pair, "out", scale=2)["out"]
    assert isinstance(out, Pair)
    assert_equals(out.low, 21 * ROWS)
    assert_equals(out.high[0], -ROWS.T)


def test_named_results_keep_their_fields():
    out = wt.vmap(lambda x: x.max(0))(floats(ROWS))
    assert_equals(out.values, [3, 6])
    assert_equals(out.indices, [2, 2])


def test_unmapped_result_is_repeated_unless_its_out_dim_is_none():
    repeated, single = wt.vmap(lambda _: (wt.arange(3), wt.arange(3)), 0, (1, None))(wt.zeros(2))
    assert_equals(repeated, [[0, 0], [1, 1], [2, 2]])
    assert_equals(single, [0, 1, 2])


@pytest.mark.parametrize("size", [0, 1])
def test_batches_of_none_and_one(size):
    def function(x, ids):
        return wt.segment_sum(x[ids].reshape(-1), ids, 3).softmax(0).sum()

    out = wt.vmap(function)(wt.ones(size, 3), wt.zeros(size, 2, dtype=wt.long))
    np.testing.assert_allclose(out.numpy(), np.ones(size), rtol=1e-6)
    assert out.shape == (size,)


@pytest.mark.parametrize(("chunk_size", "calls"), [(1, 4), (3, 2), (4, 1), (9, 1)])
def test_chunk_size(chunk_size, calls):
    seen = []

    def function(x, shared):
        seen.append(x.shape)
        return x * shared, x.sum()

    x = leaf(CUBE)
    scaled, sums = wt.vmap(function, (2, None), (1, 0), chunk_size=chunk_size)(x, floats(2))
    assert seen == [(2, 3)] * calls
    assert_equals(scaled, np.moveaxis(2 * CUBE, 2, 1))
    sums.backward(floats([1, -2, 3, 4]))
    assert_equals(x.grad, np.broadcast_to([1, -2, 3, 4], CUBE.shape))


DRAWS = {
    "rand": lambda x: wt.rand(16),
    "randn_like": wt.randn_like,
    "randint": lambda x: wt.randint(1000, (16,)),
    "randperm": lambda x: wt.randperm(16),
    "bernoulli": wt.bernoulli,
    "multinomial": lambda x: x.multinomial(8),
    "uniform_": lambda x: x.clone().uniform_(),
    "normal_ into new zeros": lambda x: wt.zeros(16).normal_(),
    "dropout": lambda x: wt.nn.functional.dropout(x, 0.5),
}


@pytest.mark.parametrize("draw", DRAWS.values(), ids=DRAWS)
@pytest.mark.parametrize("chunk_size", [None, 3])
def test_randomness(draw, chunk_size):
    def distinct_rows(**options):
        out = wt.vmap(draw, chunk_size=chunk_size, **options)(wt.full((4, 16), 0.5))
        return len(np.unique(out.numpy(), axis=0))

    assert distinct_rows(randomness="different") == 4
    assert distinct_rows(randomness="same") == 1
    with pytest.raises(RuntimeError, match="randomness"):
        distinct_rows()


@pytest.mark.parametrize(
    ("outer", "inner", "distinct"),
    [
        ("same", "same", 1),
        ("different", "same", 2),
        ("same", "different", 3),
        ("different", "different", 6),
    ],
)
def test_each_level_has_its_own_randomness(outer, inner, distinct):
    draw = wt.vmap(wt.vmap(wt.rand_like, randomness=inner), randomness=outer)
    assert len(np.unique(draw(wt.zeros(2, 3)).numpy())) == distinct


def test_inner_function_may_use_an_outer_entry():
    table = wt.vmap(lambda a: wt.vmap(lambda b: a * 10 + b)(wt.arange(3)))(wt.arange(2))
    assert_equals(table, [[0, 1, 2], [10, 11, 12]])


def test_backward_through_vmap_reaches_mapped_and_captured_leaves():
    x, weight = leaf(ROWS), leaf([1, 10, 100])
    picked = wt.vmap(lambda row, i: (row * weight)[i])(x, wt.tensor([[2, 2], [0, 1]]))
    picked.backward(floats([[1, 2], [-3, 4]]))
    assert_equals(x.grad, [[0, 0, 300], [-3, 40, 0]])
    assert_equals(weight.grad, [-12, 20, 9])


def test_write_to_a_mapped_argument_reaches_the_caller():
    x = floats(ROWS)
    wt.vmap(lambda column, i: column.index_fill_(0, i, 0), (1, 0))(x, wt.tensor([[0], [1], [1]]))
    assert_equals(x, [[0, 2, 3], [4, 0, 0]])


def test_mapped_write_shows_in_earlier_views_of_a_tensor_made_inside():
    def function(row):
        made = wt.zeros(2, 3)
        column = made[:, 1]
        made[1] += row
        return column

    assert_equals(wt.vmap(function)(floats(ROWS)), [[0, 2], [0, 5]])


@pytest.mark.parametrize(
    "write",
    [
        lambda target, row: target.add_(row),
        lambda target, row: target.copy_(row),
        lambda target, row: target[1:].mul_(row[0]),
        lambda target, row: target.detach().add_(row),
        lambda target, row: target.masked_fill_(row > 2, 0),
        lambda target, row: target.index_fill_(0, row.argmax(), 0),
    ],
    ids=["add_", "copy_", "view", "detached", "mapped mask", "mapped index"],
)
def test_mapped_write_to_a_tensor_from_outside_is_refused(write):
    outside = wt.ones(3)
    with pytest.raises(RuntimeError, match="vmap"):
        wt.vmap(lambda row: write(outside, row))(floats(ROWS))
    with pytest.raises(RuntimeError, match="vmap"):
        wt.vmap(write, (None, 0))(outside, floats(ROWS))
    assert_equals(outside, [1, 1, 1])


def test_inner_entry_cannot_be_written_to_a_tensor_of_the_outer_level():
    def outer(row):
        made = wt.zeros(())
        return wt.vmap(made.add_)(row)

    with pytest.raises(RuntimeError, match="vmap"):
        wt.vmap(outer)(floats(ROWS))


def test_unmapped_write_to_a_tensor_from_outside_happens_once():
    count = wt.zeros(())
    assert_equals(wt.vmap(lambda x: x + count.add_(1))(wt.zeros(3)), [1, 1, 1])
    assert_equals(count, 1)


@pytest.mark.parametrize(
    "select", [lambda x: x[x > 2], lambda x: x.masked_select(x > 2), wt.nonzero, wt.where]
)
def test_mapped_mask_points_to_the_ops_with_a_fixed_shape(select):
    with pytest.raises(RuntimeError, match=r"where.*nonzero_static|nonzero_static.*where"):
        wt.vmap(select)(floats(ROWS))


@pytest.mark.parametrize("read", [float, int, bool, np.asarray, wt.Tensor.item, wt.Tensor.tolist])
def test_reading_a_mapped_value_is_refused(read):
    with pytest.raises(RuntimeError, match="vmap"):
        wt.vmap(lambda x: x * read(x))(wt.ones(2))


def test_unmapped_value_can_be_read_and_a_mapped_one_printed():
    scale, printed = floats(3) + 1, []

    def function(x):
        printed.append(repr(x))
        return x * scale.item()

    assert_equals(wt.vmap(function)(wt.ones(2, 1)), [[4], [4]])
    assert "(1,)" in printed[0]


@pytest.mark.parametrize("use", [lambda x: x + 1, wt.Tensor.numpy, wt.vmap(wt.neg)])
def test_entry_that_escaped_is_refused(use):
    escaped = []
    wt.vmap(lambda x: escaped.append(x * 2) or x)(floats(ROWS))
    with pytest.raises(RuntimeError, match="vmap"):
        use(escaped[0])
    with pytest.raises(RuntimeError, match="vmap"):
        wt.vmap(lambda x: x + escaped[0])(floats(ROWS))


@pytest.mark.parametrize(
    ("options", "arguments", "error", "words"),
    [
        ({}, [(2, 3), (5, 3)], ValueError, "2.*5"),
        ({}, [(), ()], (ValueError, IndexError), "0"),
        ({"in_dims": (0,)}, [(2,), (2,)], ValueError, "in_dims"),
        ({"in_dims": None}, [(2,), (2,)], ValueError, ""),
        ({"in_dims": 2}, [(2, 3), (2, 3)], (ValueError, IndexError), "2"),
        ({"out_dims": 2}, [(2, 3), (2, 3)], (ValueError, IndexError), "2"),
        ({"out_dims": (0, 0)}, [(2,), (2,)], ValueError, "out_dims"),
        ({"out_dims": None}, [(2,), (2,)], ValueError, "out_dims"),
        ({"chunk_size": 0}, [(2,), (2,)], ValueError, "chunk_size"),
        ({"randomness": "some"}, [(2,), (2,)], ValueError, "some"),
    ],
)
def test_bad_arguments(options, arguments, error, words):
    with pytest.raises(error, match=f"vmap.*{words}"):
        wt.vmap(wt.add, **options)(*map(wt.ones, arguments))


def test_only_tensors_can_be_mapped_or_returned():
    with pytest.raises((TypeError, ValueError), match="vmap"):
        wt.vmap(wt.add)(wt.ones(2), "text")
    with pytest.raises((TypeError, ValueError), match="vmap"):
        wt.vmap(lambda x: "text")(wt.ones(2))


def test_exception_in_the_function_leaves_no_level_behind():
    with pytest.raises(ZeroDivisionError):
        wt.vmap(wt.func.grad(lambda x: 1 / 0))(wt.ones(2))
    assert wt.rand(3).numpy().shape == (3,)


# What each op gives for the rows [1, 2, 3] and [4, 5, 6] when only the second index, 1, is good.
NEIGHBOURS = {
    "index": (lambda x, i: x[i], [[0], [5]]),
    "gather": (lambda x, i: x.gather(0, i), [[0], [5]]),
    "index_select": (lambda x, i: x.index_select(0, i), [[0], [5]]),
    "take": (wt.take, [[0], [5]]),
    "index_fill": (lambda x, i: x.index_fill(0, i, 9), [[1, 2, 3], [4, 9, 6]]),
    "scatter": (lambda x, i: x.scatter(0, i, 9), [[1, 2, 3], [4, 9, 6]]),
    "index_add": (lambda x, i: x.index_add(0, i, wt.ones(1)), [[1, 2, 3], [4, 6, 6]]),
    "index_put": (lambda x, i: x.index_put((i,), floats(9)), [[1, 2, 3], [4, 9, 6]]),
    "segment_sum": (lambda x, i: wt.segment_sum(x[:1], i, 3), [[0, 0, 0], [0, 4, 0]]),
}


@pytest.mark.kernel
@pytest.mark.parametrize("name", NEIGHBOURS)
def test_bad_index_in_one_entry_never_reaches_its_neighbour(name):
    function, expected = NEIGHBOURS[name]
    out = wt.vmap(function)(floats(ROWS), on_device([[3], [1]]))
    with pytest.raises(IndexError, match=rf"{name}.* 3 .*3"):
        wt.synchronize()
    assert_equals(salvaged(out), expected)
    if name != "segment_sum":
        out = wt.vmap(function)(floats(ROWS[::-1]), on_device([[1], [-4]]))
        with pytest.raises(IndexError, match=rf"{name}.* -4 .*3"):
            wt.synchronize()
        assert_equals(salvaged(out), expected[::-1])


def test_overwriting_a_mapped_tensor_keeps_a_zero_gradient():
    x = wt.ones(3, 2, requires_grad=True)
    wt.vmap(lambda row: (row * 2).fill_(5.0))(x).sum().backward()
    assert x.grad.tolist() == [[0, 0]] * 3


@pytest.mark.parametrize("flatten", [lambda x: x.reshape(-1), lambda x: x.contiguous()])
def test_a_strided_entry_is_copied_where_a_loop_would_copy_it(flatten):
    x = wt.zeros(2, 3, 2)
    wt.vmap(lambda entry: flatten(entry).add_(1), in_dims=1)(x)
    assert x.sum().item() == 0
    wt.vmap(lambda entry: flatten(entry).add_(1), in_dims=0)(x)
    assert x.sum().item() == 12
